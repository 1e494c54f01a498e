"""Linear regression in one tool: fit, explain, check, predict, classify and plot."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .data.options import File
    from .errors import DataError, FormulaError, LeastwiseError, LeastwiseWarning, ModelFileError, OptionError
    from .models.classifier import Classifier
    from .models.classifying import classify
    from .models.comparison import compare
    from .models.degree import choose_degree
    from .models.fit import Fit
    from .models.fitting import fit
    from .models.loading import load
    from .models.path import Path, path
    from .models.race import race
    from .solvers.adagrad import AdaGrad
    from .solvers.coordinate_descent import CoordinateDescent
    from .solvers.gradient_descent import GradientDescent
    from .solvers.newton import Newton
    from .solvers.penalties import ElasticNet, GaussianPrior, Lasso, Ridge
    from .solvers.sgd import SGD

__version__ = "0.1.0"
__all__ = [
    "SGD", "AdaGrad", "Classifier", "CoordinateDescent", "DataError", "ElasticNet", "File", "Fit", "FormulaError",
    "GaussianPrior", "GradientDescent", "Lasso", "LeastwiseError", "LeastwiseWarning", "ModelFileError", "Newton",
    "OptionError", "Path", "Ridge", "choose_degree", "classify", "compare", "fit", "load", "path", "race",
]  # fmt: skip

# Names are imported on first use, so that `leastwise --help` does not wait for Numba.
_HOMES = {
    "data.options": "File",
    "errors": "DataError FormulaError LeastwiseError LeastwiseWarning ModelFileError OptionError",
    "models.classifier": "Classifier",
    "models.classifying": "classify",
    "models.comparison": "compare",
    "models.degree": "choose_degree",
    "models.fit": "Fit",
    "models.fitting": "fit",
    "models.loading": "load",
    "models.path": "Path path",
    "models.race": "race",
    "solvers.adagrad": "AdaGrad",
    "solvers.coordinate_descent": "CoordinateDescent",
    "solvers.gradient_descent": "GradientDescent",
    "solvers.newton": "Newton",
    "solvers.penalties": "ElasticNet GaussianPrior Lasso Ridge",
    "solvers.sgd": "SGD",
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(import_module(f".{home}", __name__), name)
            return globals()[name]
    raise AttributeError(f"module 'leastwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
