"""Exact derivatives of expressions by the chain rule: in a column of the data, or in the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import numpy as np

from ..core.errors import DataError, OptionError
from ..numerics.types import Array
from .evaluate import Evaluator
from .functions import ELEMENTWISE, EXTREMES, TRANSFORMS, is_basis, predictors_in
from .syntax import ARITHMETIC, Call, Chain, Name, Node, is_call
from .values import high


@dataclass(frozen=True, eq=False)
class Dual:
    """A value with its derivative: both by row, or a function of the coefficients with its gradient."""

    value: Any  # an array by row; or a Fraction, so that sums of coefficients which cancel keep their digits
    slope: Array

    @property
    def rounded(self) -> Array:
        return np.asarray(self.value, float)

    def combined(self, mark: str, other: "Dual") -> "Dual":
        if mark == "+":
            return Dual(self.value + other.value, self.slope + other.slope)
        if mark == "-":
            return Dual(self.value - other.value, self.slope - other.slope)
        if mark == "*":
            return Dual(self.value * other.value, other.rounded * self.slope + self.rounded * other.slope)
        if mark == "/":
            quotient = self.value / other.value
            return Dual(quotient, (self.slope - np.asarray(quotient, float) * other.slope) / other.rounded)
        exponent = other.rounded
        power = self.rounded**exponent
        by_base = self._chained(lambda base: exponent * base ** (exponent - (exponent != 0)))  # x^0 is flat at 0 too
        by_exponent = other._chained(lambda _: np.where(power == 0, 0.0, power * np.log(self.rounded)))
        return self._alike(power, by_base + by_exponent)

    def through(self, function: str) -> "Dual":
        smooth = ELEMENTWISE[function]
        return self._alike(smooth.value(self.rounded), self._chained(smooth.derivative))

    def _chained(self, outer_slope: Callable[[Array], Array]) -> Array:
        """Where the inner function is flat, so is the whole, even if the outer one is infinitely steep."""
        if not self.slope.any():
            return self.slope
        return np.where(self.slope == 0, 0.0, outer_slope(self.rounded) * self.slope)

    def _alike(self, value: Array, slope: Array) -> "Dual":
        return Dual(Fraction(float(value)) if isinstance(self.value, Fraction) else value, slope)


def chain_rule(node: Node, dual_of: Callable[[Node], Dual]) -> Dual | None:
    """Differentiate arithmetic or an elementwise function, given `dual_of` for its operands; None for other nodes."""
    if isinstance(node, Chain) and node.operator in ARITHMETIC:
        result = dual_of(node.first)
        for mark, operand, _ in node.rest:
            result = result.combined(mark, dual_of(operand))
        return result
    if not (isinstance(node, Call) and is_call(node, "", "I", "offset", "+", "-", *ELEMENTWISE)):
        return None
    inner = dual_of(node.arguments[0])
    if node.function in ELEMENTWISE:
        return inner.through(node.function)
    return Dual(-inner.value, -inner.slope) if node.function == "-" else inner


def variable_derivative(evaluator: Evaluator, node: Node, column: str) -> list[Array]:
    """The derivative in a column of the data, for each of a variable's columns. A date's is per day.

    At a kink, as of `abs` or `pmax`, it is the mean of the slopes on either side.
    """
    with np.errstate(all="ignore"):
        if isinstance(node, Call) and is_basis(node):
            slopes = _transform_slopes(evaluator, column, node)
        else:
            slopes = [_slope(evaluator, column, node)]
    for slope in slopes:
        if not np.isfinite(slope).all():
            where = evaluator.frame.where(int(np.argmin(np.isfinite(slope))))
            raise DataError(f"{node} has no finite slope with respect to {column} in {where}.")
    return slopes


def _dual(evaluator: Evaluator, column: str, node: Node) -> Dual:
    return Dual(high(evaluator.number_or_date(node)), _slope(evaluator, column, node))


def _slope(evaluator: Evaluator, column: str, node: Node) -> Array:
    if column not in predictors_in(node):
        return np.zeros(evaluator.frame.size)
    if isinstance(node, Name) or is_call(node, "mean"):
        return np.ones(evaluator.frame.size)
    dual_of = partial(_dual, evaluator.in_zone_for(node), column)
    if found := chain_rule(node, dual_of):
        return found.slope
    if isinstance(node, Call) and node.function in EXTREMES:
        extreme = high(evaluator.numbers(node))
        slopes = [np.where(dual.value == extreme, dual.slope, np.nan) for dual in map(dual_of, node.arguments)]
        return np.asarray((reduce(np.fmin, slopes) + reduce(np.fmax, slopes)) / 2)
    if isinstance(node, Call) and node.function == "ifelse":
        slope = np.full(evaluator.frame.size, np.nan)
        for rows, part, branch in evaluator.branches(node):
            slope[rows] = _slope(part, column, branch)
        return slope
    if isinstance(node, Call) and node.function in TRANSFORMS:
        return _transform_slopes(evaluator, column, node)[0]
    raise OptionError(f"{column} has no slope, since it enters the model through {node}, which moves in steps.")


def _transform_slopes(evaluator: Evaluator, column: str, node: Call) -> list[Array]:
    inner = _slope(evaluator.in_zone_for(node), column, node.arguments[0])
    return [outer * inner for outer in evaluator.transform(node).derivative(high(evaluator.argument(node)))]
