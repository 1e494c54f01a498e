"""How far predictions are from the responses."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import Note, OptionError, issue
from ..formula.functions import INVERSES
from ..formula.survey import tallied
from ..inference.goodness import NAN
from ..numerics.affine import residuals
from ..numerics.block import Block
from ..numerics.moments import Moments
from ..numerics.types import EPS
from . import remarks
from .fit import Fit
from .prediction import new_rows, smearing_for
from .result import Result
from .revisit import revisit
from .training import left_out


@dataclass(frozen=True, repr=False)
class Score(Result):
    """Under weights, `rss` is Σwe², and `mae` and `mse` are weighted means."""

    _kind = "score"
    n: int
    mae: float
    mse: float
    rmse: float
    rss: float
    r_squared: float
    notes: tuple[Note, ...]


def score(fit: Fit, new: Any, y: Any, weights: Any, back_transform: str | None, unseen: str) -> Score:
    coef, smearing, notes = fit._estimate.coef, smearing_for(fit, back_transform), []
    inverse = INVERSES[str(fit._design.log_response)] if back_transform else None

    def summarise(block: Block) -> Moments:
        errors, response = residuals(block, coef), np.ascontiguousarray(block.response)
        if inverse:
            logged = response + (0.0 if block.offset is None else block.offset)
            response = inverse(logged)
            errors = response - inverse(logged - errors + smearing)
        return Moments.of(
            Block([np.abs(errors), response], block.size, weights=block.weights, counts=block.counts), True
        )

    if new is None:
        if weights is not None or y is not None:
            raise OptionError("The training rows are scored under the fit's own weights. Pass new rows first.")
        moments = revisit(fit, None).reduce(summarise)
    else:
        moments, tally = tallied(new_rows(fit, new, y, True, weights, unseen), summarise)
        notes = left_out(tally)
    if fit._design.log_response and not back_transform:
        notes.append(remarks.log_scale(fit._design, "Scores are"))
    rss, total = moments.about_zero()[0].diagonal()[1:].tolist()
    if fit._estimate.goodness.centred:
        total = float(moments.cross[1, 1]) if moments.cross[1, 1] > (4 * EPS) ** 2 * total else 0.0
    issue(notes)
    mse = rss / moments.weight
    return Score(moments.n, float(moments.mean[0]), mse, mse**0.5, rss, 1 - rss / total if total else NAN, tuple(notes))


def log_smearing(fit: Fit) -> float:
    """Duan's smearing factor, the mean of the back-transformed residuals, on the response's log scale."""
    if not fit._rows:
        raise OptionError(
            "back_transform='mean' needs the residuals of all training rows. Fit them again, or use 'median'."
        )
    coef, base = fit._estimate.coef, fit._design.log_base

    def summarise(block: Block) -> float:
        return block.total(np.exp(base * residuals(block, coef)))

    return float(np.log(revisit(fit, None).reduce(summarise) / fit.n) / base)
