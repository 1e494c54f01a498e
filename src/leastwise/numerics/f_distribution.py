"""The upper tail of the F distribution, and so of t, which every table of coefficients needs.

SciPy has these, but importing `scipy.special` would take about as long as all the rest of a small fit.
The method is DiDonato and Morris's (1992) for the incomplete beta function, which keeps its digits for any df.
"""

import math

import numpy as np

from .kernels.jit import helper, rare_kernel
from .types import EPS, Array

LARGEST_DF = 1e25  # beyond this, no digit changes
_MOST_STEPS = 350  # towards a quantile, each by a factor of e at most. Then its square would overflow


@rare_kernel(seconds=lambda f, *_: 4e-5 * f.size)
def upper_tails(f: Array, df: Array, df_resid: Array, tails: Array) -> None:
    """Fill `tails` with the chance of exceeding each f. It is NaN where an argument is, or is out of range."""
    for i in range(f.size):
        tails[i] = _tail_and_slope(f[i], df[i], df_resid[i])[0]


@rare_kernel(seconds=lambda tail, df, _: 1e-4 * df.size)
def t_quantiles(tail: float, df: Array, quantiles: Array) -> None:
    """Fill `quantiles` with the t whose two tails have this area, by Newton's method on log area against log t."""
    for i in range(df.size):
        t = 2.0
        for _ in range(_MOST_STEPS):
            area, slope = _tail_and_slope(t * t, 1.0, df[i])
            step = _log(area / tail) * area / (2 * slope) if slope else 0.0
            t *= math.exp(1.0 if step > 1 else -1.0 if step < -1 else step)
            if not abs(step) > 1e-9:  # the next would be its square
                break
        quantiles[i] = np.inf if t > 1e150 else t


@helper
def _log(value: float) -> float:
    return -np.inf if value == 0 else math.log(value)


@helper
def _tail_and_slope(f: float, df: float, df_resid: float) -> tuple[float, float]:
    """The tail is I_x(a, b), and x^a·y^b / B(a, b) is how fast it falls with log f."""
    if not (f >= 0 and df > 0 and df_resid > 0):
        return np.nan, np.nan
    a = (df_resid if df_resid < LARGEST_DF else LARGEST_DF) / 2
    b = df / 2
    odds = b / a * f
    if odds == np.inf:
        return 0.0, 0.0
    x = 1 / (1 + odds)
    y = odds / (1 + odds)
    excess = b * ((f - 1) * x)  # a − (a + b)·x, without the cancellation
    log_x = math.log1p(-excess / a) if excess < a / 2 else _log(x * (a + b) / a)  # over its mean, as is y
    log_y = math.log1p(excess / b) if -excess < b / 2 else _log(y * (a + b) / b)
    stirling = _stirling_remainder(a + b) - _stirling_remainder(a) - _stirling_remainder(b)
    slope = math.sqrt(a * b / (2 * math.pi * (a + b))) * math.exp(a * log_x + b * log_y + stirling)
    if excess >= 0:
        return slope / _continued_fraction(a, b, x, y, excess), slope
    return 1 - slope / _continued_fraction(b, a, y, x, -excess), slope


@helper
def _stirling_remainder(z: float) -> float:
    """log Γ(z) less Stirling's formula."""
    remainder = 0.0
    while z < 10:
        remainder += (z + 0.5) * math.log1p(1 / z) - 1
        z += 1
    w = 1 / (z * z)
    series = 1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * (1 / 1680 - w * (1 / 1188 - w * (691 / 360360 - w / 156)))))
    return remainder + series / z


@helper
def _continued_fraction(a: float, b: float, x: float, y: float, excess: float) -> float:
    """x^a·y^b / B(a, b) over I_x(a, b), summed by Steed's method. It converges quickly for x up to its mean."""
    value = a * (excess + 1) / (a + 1)
    ratio = 0.0  # of the last two denominators of the convergents
    change = value
    m = 1.0
    while abs(change) > EPS / 8 * value:
        inner = m * (b - m) * x / (a + (2 * m - 1))
        numerator = inner * (a + (m - 1)) * (a + b + (m - 1)) * x / (a + (2 * m - 1))
        denominator = m + inner + (a + m) * (excess + 1 + m * (1 + y)) / (a + (2 * m + 1))
        next_ratio = 1 / (denominator + numerator * ratio)
        change = numerator * next_ratio * (1.0 if m == 1 else -ratio * change)
        ratio = next_ratio
        value += change
        m += 1
    return value
