"""Sums and products with their rounding errors, and from them a fused multiply-add, which Python and NumPy lack."""

import math
from typing import Any, TypeVar

import numpy as np

from ..types import Array

Part = TypeVar("Part", bound=Any)  # a double, an array of them, or a register


def two_sum(a: Part, b: Part) -> tuple[Part, Part]:
    """a + b and its rounding error (Knuth)."""
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


def fma(a: Part, b: Part, c: Part) -> Any:
    """a·b + c with one rounding, for which kernels have an instruction. Arrays get two, unless a·b and c cancel."""
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray) or isinstance(c, np.ndarray):
        product, rounding = exact_products(a, b)
        return product + c + rounding
    product, rounding = _exact_product(float(a), float(b))
    if not math.isfinite(product + rounding + c):
        return np.float64(product + c)
    return np.float64(math.fsum((product, rounding, c)))


def halves(value: Part) -> tuple[Part, Part]:
    """Cut a double into two of 26 bits, whose products are exact (Veltkamp)."""
    scaled = value * (2.0**27 + 1)
    upper = scaled - (scaled - value)
    return upper, value - upper


def _exact_product(a: Any, b: Any) -> tuple[Any, Any]:
    """a·b and its rounding error (Dekker)."""
    a_high, a_low = halves(a)
    b_high, b_low = halves(b)
    product = a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def exact_products(a: Part, b: Part) -> tuple[Array, Array]:
    """Products of arrays and their rounding errors, which are left at 0 near overflow."""
    product, rounding = _exact_product(a, b)
    return product, np.where(np.isfinite(rounding), rounding, 0.0)
