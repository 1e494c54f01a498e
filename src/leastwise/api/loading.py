"""`load`: a saved model as a result."""

import os

from ..analyses.classify.training import CLASSIFIER
from ..estimators.absorbed import Absorbed
from ..estimators.bounded import Bounded
from ..estimators.glm.estimator import GeneralisedLinear
from ..estimators.glm.multinomial import Multinomial
from ..estimators.gls.estimator import GeneralisedLeastSquares
from ..estimators.least_squares import LeastSquares
from ..estimators.mixed.estimator import Mixed
from ..estimators.penalised import Penalised
from ..estimators.robust.huber import HuberRegression
from ..estimators.robust.quantile import QuantileRegression
from ..estimators.survey import Surveyed
from ..estimators.two_stage.estimator import TwoStage
from ..estimators.two_stage.liml import Liml
from ..model.estimator import Estimator
from ..model.saved import FIT, opened_file
from .classifier import Classifier
from .fit import Fit

ESTIMATORS: dict[str, type[Estimator]] = {
    kind.name: kind
    for kind in (
        LeastSquares,
        Penalised,
        Bounded,
        TwoStage,
        Liml,
        Absorbed,
        QuantileRegression,
        HuberRegression,
        GeneralisedLinear,
        Multinomial,
        Mixed,
        GeneralisedLeastSquares,
        Surveyed,
    )
}


def load(path: str | os.PathLike[str]) -> Fit | Classifier:
    """Read a model that `save` wrote, in this release or an earlier one. Nothing in the file is executed.

    Args:
        path: The JSON file.

    Returns:
        The model, without its training rows.

    Examples:
        >>> lw.fit("mpg ~ wt", "examples/mtcars.csv").save("model.json")
        >>> lw.load("model.json").predict({"wt": [3.0]}).round(2)
        array([21.25])
    """
    known = {"estimators": ESTIMATORS}
    with opened_file(path) as saved:
        result = Fit(FIT.read(saved, known)) if saved["kind"] == "fit" else Classifier(CLASSIFIER.read(saved, known))
        repr(result)  # values that are each in order may still not go together
    return result
