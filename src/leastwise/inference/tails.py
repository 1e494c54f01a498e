"""Tail areas and quantiles. NaN goes through. SciPy is imported only when one is asked for."""

from typing import Any

import numpy as np


def t_two_sided(t: Any, df: float) -> Any:
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(t))


def t_critical(level: float, df: float) -> float:
    from scipy.special import stdtrit

    return float(-stdtrit(df, (1 - level) / 2))


def f_upper(f: float, df: float, df_resid: float) -> float:
    from scipy.special import fdtrc

    return float(fdtrc(df, df_resid, f))


def chi_square_upper(statistic: float, df: float) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic))
