"""The F test of adding variables to the model, from their products with the whitened rows."""

from dataclasses import dataclass

import numpy as np

from ..inference.goodness import NAN, Goodness
from ..inference.residuals import Residuals
from ..inference.tails import f_upper
from ..numerics.types import Array


def added_sums(seen: Residuals, lines: Array) -> tuple[Array, Array, Array]:
    """For sets of candidate variables, shaped (sets, variables, rows): their products with X, e and themselves."""
    weighted = lines if seen.block.mass is None else lines * seen.block.mass
    with_model = weighted.reshape(-1, seen.block.size) @ seen.whitened.T
    own = np.einsum("sin,sjn->sij", weighted, lines)
    return with_model.reshape(*lines.shape[:2], -1), weighted @ seen.raw, own


@dataclass(frozen=True)
class Added:
    f: float
    df: int
    p: float
    share: float  # of the residual sum of squares that the variables explain


def added_test(fit: Goodness, with_model: Array, with_residual: Array, own: Array) -> Added:
    """Variables that the model and the earlier ones already span are passed over."""
    left, target = own - with_model @ with_model.T, with_residual.copy()
    gain, df = 0.0, 0
    for i in range(len(own)):
        if left[i, i] > 1e-11 * own[i, i]:
            gain, df, share = gain + target[i] ** 2 / left[i, i], df + 1, left[i] / left[i, i]
            target, left = target - share * target[i], left - np.outer(share, left[i])
    if not df or fit.df_resid <= df:
        return Added(NAN, df, NAN, NAN)
    f = float(gain / df / (max(fit.rss - gain, 1e-15 * fit.rss) / (fit.df_resid - df)))
    return Added(f, df, f_upper(f, df, fit.df_resid - df), float(min(gain / fit.rss, 1.0)))
