"""Tail areas and quantiles. NaN goes through."""

from functools import lru_cache

import numpy as np

from ..numerics.f_distribution import LARGEST_DF, t_quantiles, upper_tails
from ..numerics.kernels.jit import python_allowance
from ..numerics.types import Array

_MANY_TAILS = 5_000  # that take Python as long as importing SciPy does


def t_two_sided(t: Array | float, df: Array | float) -> Array:
    with np.errstate(over="ignore"):
        return _f_upper(np.square(t, dtype=float), 1.0, df)


def t_critical(level: float, df: Array | float) -> Array:
    """How many standard errors a two-sided interval reaches on each side."""
    if np.ndim(df) == 0:
        return np.array(_t_quantile(float(level), float(df)))
    distinct, index = np.unique(np.asarray(df, float), return_inverse=True)
    return _t_quantiles(level, distinct)[index.ravel()].reshape(np.shape(df))


@lru_cache(maxsize=64)
def _t_quantile(level: float, df: float) -> float:
    return float(_t_quantiles(level, np.array([df]))[0])


def _t_quantiles(level: float, df: Array) -> Array:
    quantiles = np.empty(df.size)
    t_quantiles(float(1 - level), df, quantiles)
    return quantiles


def f_upper(f: float, df: float, df_resid: float) -> float:
    return float(_f_upper(f, df, df_resid))


def _f_upper(f: Array | float, df: float, df_resid: Array | float) -> Array:
    arguments = np.empty((3, *np.broadcast(f, df_resid).shape))
    arguments[0], arguments[1], arguments[2] = f, df, df_resid
    if arguments[0].size > _MANY_TAILS and python_allowance.covers(0.1 + 5e-6 * arguments[0].size):
        return _by_scipy(*arguments)
    tails = np.empty(arguments.shape[1:])
    flat = arguments.reshape(3, -1)
    upper_tails(flat[0], flat[1], flat[2], tails.reshape(-1))
    return tails


@np.errstate(all="ignore")
def _by_scipy(f: Array, df: Array, df_resid: Array) -> Array:
    """The tail of F as an incomplete beta function, in whichever form keeps its digits."""
    from scipy.special import betainc, betaincc

    a = df_resid.clip(max=LARGEST_DF) / 2
    b = df / 2
    odds = np.where((a > 0) & (f >= 0), b / a * f, np.nan)
    y = odds / (1 + odds)
    lower = betainc(b, a, y)
    return np.where(lower < 0.5, 1 - lower, np.where(odds < 1, betaincc(b, a, y), betainc(a, b, 1 / (1 + odds))))


def chi_square_upper(statistic: float, df: float) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic))
