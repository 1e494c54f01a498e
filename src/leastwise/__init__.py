"""Regression in one tool: fit, explain, check, predict, classify and plot."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .analyses.many.fits import Fits
    from .analyses.selection.folds import Forward
    from .api.classifier import Classifier, classify
    from .api.comparison import compare
    from .api.fit import Fit
    from .api.loading import load
    from .api.many import fit_many, rolling
    from .api.pooling import pool
    from .api.race import race
    from .api.regression import fit
    from .api.selection import Path, choose_degree, path, select
    from .core.errors import DataError, FormulaError, LeastwiseError, LeastwiseWarning, ModelFileError, OptionError
    from .data.options import File, Query
    from .estimators.glm.distributions import Tweedie
    from .solvers.coordinate_descent import CoordinateDescent
    from .solvers.gradient_methods import SGD, AdaGrad, GradientDescent, Newton
    from .solvers.penalties import ElasticNet, Firth, GaussianPrior, Lasso, Ridge
    from .solvers.robust.losses import Huber, Quantile

__version__ = "0.1.0"
__all__ = [
    "SGD",
    "AdaGrad",
    "Classifier",
    "CoordinateDescent",
    "DataError",
    "ElasticNet",
    "File",
    "Firth",
    "Fit",
    "Fits",
    "FormulaError",
    "Forward",
    "GaussianPrior",
    "GradientDescent",
    "Huber",
    "Lasso",
    "LeastwiseError",
    "LeastwiseWarning",
    "ModelFileError",
    "Newton",
    "OptionError",
    "Path",
    "Quantile",
    "Query",
    "Ridge",
    "Tweedie",
    "choose_degree",
    "classify",
    "compare",
    "fit",
    "fit_many",
    "load",
    "path",
    "pool",
    "race",
    "rolling",
    "select",
]

# Names are imported on first use, so that `leastwise --help` does not wait for Numba.
_HOMES = {
    "AdaGrad": "solvers.gradient_methods",
    "Classifier": "api.classifier",
    "CoordinateDescent": "solvers.coordinate_descent",
    "DataError": "core.errors",
    "ElasticNet": "solvers.penalties",
    "File": "data.options",
    "Firth": "solvers.penalties",
    "Fit": "api.fit",
    "Fits": "analyses.many.fits",
    "FormulaError": "core.errors",
    "Forward": "analyses.selection.folds",
    "GaussianPrior": "solvers.penalties",
    "GradientDescent": "solvers.gradient_methods",
    "Huber": "solvers.robust.losses",
    "Lasso": "solvers.penalties",
    "LeastwiseError": "core.errors",
    "LeastwiseWarning": "core.errors",
    "ModelFileError": "core.errors",
    "Newton": "solvers.gradient_methods",
    "OptionError": "core.errors",
    "Path": "api.selection",
    "Quantile": "solvers.robust.losses",
    "Query": "data.options",
    "Ridge": "solvers.penalties",
    "SGD": "solvers.gradient_methods",
    "Tweedie": "estimators.glm.distributions",
    "choose_degree": "api.selection",
    "classify": "api.classifier",
    "compare": "api.comparison",
    "fit": "api.regression",
    "fit_many": "api.many",
    "load": "api.loading",
    "path": "api.selection",
    "pool": "api.pooling",
    "race": "api.race",
    "rolling": "api.many",
    "select": "api.selection",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'leastwise' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
