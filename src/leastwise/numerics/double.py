"""Double-double arithmetic: a number is the unevaluated sum of a high and a low double, about 32 digits.

Kernels pass such a number as its two parts. An array of them has a leading axis of length 2, high parts first.
"""

from typing import Any

import numpy as np

from .kernels import roundoff
from .kernels.jit import at_once, helper, kernel, numpy_form, small_kernel
from .kernels.roundoff import Part, exact_products, fma
from .types import Array

two_sum = helper(roundoff.two_sum)


@helper
def add(a_high: Part, a_low: Part, b_high: Part, b_low: Part) -> tuple[Part, Part]:
    high, low = two_sum(a_high, b_high)
    return two_sum(high, low + (a_low + b_low))


@helper
def multiply(a_high: Part, a_low: Part, b_high: Part, b_low: Part) -> tuple[Part, Part]:
    """The product, with a low part that may be a few units in the last place of the high one."""
    high = a_high * b_high
    rounding = fma(a_high, b_high, -high)
    return high, fma(a_high, b_low, fma(a_low, b_high, rounding))


@numpy_form(multiply)
def _multiply_arrays(a_high: Array, a_low: Array, b_high: Array, b_low: Array) -> tuple[Array, Array]:
    high, rounding = exact_products(a_high, b_high)
    return high, rounding + a_low * b_high + a_high * b_low


@helper
def divide(a_high: Part, a_low: Part, b_high: Part, b_low: Part) -> tuple[Part, Part]:
    quotient = a_high / b_high
    remainder = fma(-quotient, b_low, fma(-quotient, b_high, a_high) + a_low)
    return two_sum(quotient, remainder / b_high)


@helper
def add_product(high: Part, low: Part, a_high: Part, a_low: Part, b_high: Part, b_low: Part) -> tuple[Part, Part]:
    """One term of a compensated dot product (Ogita, Rump and Oishi's Dot2). The sum is not normalised."""
    product_high, product_low = multiply(a_high, a_low, b_high, b_low)
    high, rounding = two_sum(high, product_high)
    return high, low + (rounding + product_low)


@helper
def add_multiple(table: Array, row: int, start: int, stop: int, by_high: float, by_low: float, source: int) -> None:
    """Add a multiple of row `source` of a table to another row, from column `start` to before `stop`."""
    high, low = table[0, row], table[1, row]
    source_high, source_low = table[0, source], table[1, source]
    for j in range(np.uint64(start), np.uint64(stop)):  # unsigned, so that the loop vectorises
        product_high, product_low = multiply(by_high, by_low, source_high[j], source_low[j])
        high[j], low[j] = add(high[j], low[j], product_high, product_low)


@numpy_form(add_multiple)
def _add_multiples(
    table: Array, rows: slice, start: Any, stop: int, by_high: Array, by_low: Array, source: int
) -> None:
    """For a slice of rows. Where each would start at its diagonal, all start at the first one's."""
    columns = slice(rows.start if start is rows else start, stop)
    products = multiply(by_high[:, None], by_low[:, None], *table[:, source, columns])
    table[:, rows, columns] = add(table[0, rows, columns], table[1, rows, columns], *products)


def widen(values: Array) -> Array:
    """Doubles as double-doubles."""
    wide = np.zeros((2, *values.shape))
    wide[0] = values
    return wide


def plus(a: Array, b: Array) -> Array:
    """The sum of two double-double arrays of one shape."""
    return _combine(a, b, product=False)


def times(a: Array, b: Array) -> Array:
    """The elementwise product of two double-double arrays of one shape."""
    return _combine(a, b, product=True)


def dot(matrix: Array, vector: Array) -> Array:
    """A double-double matrix times a double-double vector."""
    out = np.empty(matrix.shape[:2])
    _matrix_vector(for_kernel(matrix), for_kernel(vector), out)
    return out


def for_kernel(values: Array) -> Array:
    """Convert to writable doubles in C order, so that a kernel is compiled for one type only."""
    return np.require(values, float, ["C", "W"])


def _combine(a: Array, b: Array, product: bool) -> Array:
    out = np.empty(a.shape)
    _elementwise(for_kernel(a).reshape(2, -1), for_kernel(b).reshape(2, -1), product, out.reshape(2, -1))
    return out


@small_kernel(seconds=lambda a, *_: 3e-5 + 1e-8 * a.size)
def _elementwise(a: Array, b: Array, product: bool, out: Array) -> None:
    for i in at_once(0, out.shape[1]):
        if product:
            high, low = multiply(a[0, i], a[1, i], b[0, i], b[1, i])
            out[0, i], out[1, i] = two_sum(high, low)
        else:
            out[0, i], out[1, i] = add(a[0, i], a[1, i], b[0, i], b[1, i])


@kernel
def _matrix_vector(matrix: Array, vector: Array, out: Array) -> None:
    for i in range(matrix.shape[1]):
        high = low = 0.0
        for j in range(matrix.shape[2]):
            product_high, product_low = multiply(matrix[0, i, j], matrix[1, i, j], vector[0, j], vector[1, j])
            high, low = add(high, low, product_high, product_low)
        out[0, i], out[1, i] = high, low


@numpy_form(_matrix_vector, seconds=lambda matrix, *_: 1e-4 + 2e-8 * matrix.size)
def _matrix_vector_by_halves(matrix: Array, vector: Array, out: Array) -> None:
    count = matrix.shape[2]
    terms = np.zeros((2, 1 << count.bit_length(), matrix.shape[1]))
    terms[:, :count] = multiply(matrix[0].T, matrix[1].T, *vector[:, :, None])
    high, low = terms
    while half := len(high) // 2:
        high, low = add(high[:half], low[:half], high[half:], low[half:])
    out[:] = high[0], low[0]
