"""Expressions of the coefficients: hypotheses such as "g[b] = 2 * g[c]", and functions such as "-x / z"."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ..core.errors import FormulaError, OptionError, listed, nearest
from ..numerics.types import Array
from .derivative import Dual, chain_rule
from .functions import ELEMENTWISE
from .syntax import (
    ARITHMETIC,
    Call,
    Chain,
    Name,
    Node,
    Parser,
    constant,
    error_at,
    is_chain,
    names_in,
    parse_expression,
    walk,
)


def _loosely(name: str) -> str:
    return "".join(name.split()).replace("**", "^").replace("`", "").replace('"', "'")


def find_term(name: str, names: Sequence[str]) -> int | None:
    """The index of a coefficient, however its name is spaced."""
    if name in names:
        return names.index(name)
    return next((i for i, other in enumerate(names) if _loosely(other) == _loosely(name)), None)


def no_such_term(name: str, names: Sequence[str]) -> str:
    return f"The model has no term {name!r}.{nearest(name, names)} Its terms are {listed(names, 12)}."


def require_term(name: object, names: Sequence[str]) -> int:
    """The index of a coefficient that has to exist."""
    index = find_term(str(name), names)
    if index is None:
        raise OptionError(no_such_term(str(name), list(dict.fromkeys(names))))
    return index


@dataclass(frozen=True, kw_only=True)
class CoefficientNames:
    """The names that an expression of coefficients can use."""

    terms: Sequence[str]
    first_slot: int  # 1 in a model with no intercept, whose slot stays empty
    references: Sequence[str] = ()  # those of reference levels, which count as 0
    whole_terms: Sequence[str] = ()  # those that stand for several coefficients, and so have no value

    @property
    def slots(self) -> int:
        return self.first_slot + len(self.terms)

    def slot(self, name: Name, text: str) -> int | None:
        """The slot of a coefficient; None for a reference level."""
        if (index := find_term(name.name, self.terms)) is not None:
            return self.first_slot + index
        if find_term(name.name, self.references) is not None:
            return None
        message = no_such_term(name.name, self.terms)
        if find_term(name.name, self.whole_terms) is not None:
            message = f"{name.name} is not one coefficient. Name its own, or test it whole with test({name.name!r})."
            message += f" The terms are {listed(self.terms, 12)}."
        raise error_at(text, name.at, message)

    def quoted(self, text: str, unless: Callable[[str], bool] = lambda name: False) -> str:
        """The text with backticks around the names that would not parse without them."""
        names = (name for name in (*self.terms, *self.references, *self.whole_terms) if name in text)
        odd = [name for name in names if "`" not in name and not name.isidentifier() and not unless(name)]
        if not odd:
            return text
        longest_first = "|".join(map(re.escape, sorted(odd, key=len, reverse=True)))
        pattern = rf"`[^`]*`|(?<![\w.])({longest_first})(?![\w.])"
        return re.sub(pattern, lambda found: f"`{found[1]}`" if found[1] else found[0], text)


@dataclass(frozen=True, eq=False)
class CoefficientFunction:
    """A smooth function of the coefficients."""

    text: str
    node: Node
    names: CoefficientNames

    def tangent(self, coef: Array) -> Array:
        """The linear function that touches it at double-double coefficients: each slot's weight, then a constant."""

        def exactly(slot: int) -> Fraction:
            high, low = coef[:, slot].tolist()
            return Fraction(high) + Fraction(low) if low else Fraction(high)

        def dual_of(node: Node) -> Dual:
            if found := chain_rule(node, dual_of):
                return found
            gradient = np.zeros(coef.shape[1])
            if isinstance(node, Name) and (slot := self.names.slot(node, self.text)) is not None:
                gradient[slot] = 1.0
                return Dual(exactly(slot), gradient)
            return Dual(Fraction(constant(node) or 0), gradient)  # a reference level is 0

        try:
            with np.errstate(all="raise", under="ignore"):
                found = dual_of(self.node)
                slots = np.logical_and(found.slope, coef[0]).nonzero()[0].tolist()
                linear = sum(Fraction(found.slope[slot]) * exactly(slot) for slot in slots)
                return np.append(found.slope, float(found.value - linear))
        except ArithmeticError:
            raise FormulaError(
                f"{self.text!r} has no finite value or slope at these estimates, as after a division by 0 or the "
                "logarithm of a negative number."
            ) from None


def parse_hypothesis(text: str, names: CoefficientNames) -> Array:
    """The weight of each slot and then a constant, which together sum to zero under a linear hypothesis."""
    if not isinstance(text, str):
        raise FormulaError(f"A hypothesis must be text such as 'x = 0', not a {type(text).__name__}.")
    text = names.quoted(text)
    parser = Parser(text)
    node = parser.expression()
    if parser.accept("="):
        node = Chain(node, (("-", parser.expression(), node.at),))
    elif isinstance(node, Chain) and node.marks == ["=="]:
        node = Chain(node.first, (("-", node.rest[0][1], node.at),))
    parser.expect("", "Give each equation as an argument of its own.")
    for part in walk(node):
        if problem := _problem(part):
            raise error_at(text, part.at, f"{problem} The terms are {listed(names.terms, 12)}.")
        if not _keeps_linear(part):
            advice = "For other functions of the coefficients, use estimate."
            raise error_at(text, part.at, f"A hypothesis has to be a linear equation, such as 'x = 2 * z'. {advice}")
    row = CoefficientFunction(text, node, names).tangent(np.zeros((2, names.slots)))
    if not row[:-1].any():
        raise FormulaError(f"The hypothesis {text!r} says nothing about any coefficient.")
    return row


def _keeps_linear(node: Node) -> bool:
    """Whether an operation on linear functions of the coefficients gives another."""
    if isinstance(node, Chain) and node.operator in ("*", "/"):
        marks = [mark for mark, operand, _ in (("*", node.first, 0), *node.rest) if names_in(operand)]
        return marks in ([], ["*"])
    is_curved = node.function in ELEMENTWISE if isinstance(node, Call) else is_chain(node, "^")
    return not (is_curved and names_in(node))


def parse_function(text: str, names: CoefficientNames) -> CoefficientFunction:
    """Parse a function of the coefficients.

    A term such as g[b] or x:z needs no backticks. One such as x^2, which is also arithmetic, does.
    """
    if not isinstance(text, str):
        raise FormulaError(f"An expression must be text such as 'x / z', not a {type(text).__name__}.")
    quoted = names.quoted(text, unless=lambda name: _is_arithmetic(name, names))
    parser = Parser(quoted)
    node = parser.expression()
    if parser.accept("="):
        raise FormulaError(f"Give an expression, not an equation such as {text!r}. For 'x = z', estimate 'x - z'.")
    parser.expect("")
    for part in walk(node):
        if isinstance(part, Call | Chain) and find_term(str(part), names.terms) is not None:
            advice = f"For its coefficient write `{part}`; for arithmetic, put what it acts on in brackets: (x)^2."
            raise error_at(quoted, part.at, f"{part} is also the name of a term. {advice}")
        if problem := _problem(part):
            raise error_at(quoted, part.at, problem)
    if not names_in(node):
        raise FormulaError(f"The expression {text!r} has no coefficient in it.")
    return CoefficientFunction(quoted, node, names)


def _is_arithmetic(name: str, names: CoefficientNames) -> bool:
    """Whether a term's name could also be read as a function of coefficients."""
    try:
        node = parse_expression(name)
    except FormulaError:
        return False
    if any(map(_problem, walk(node))):
        return False
    used = names_in(node)
    return is_chain(node, "^") or (bool(used) and all(one in names.terms for one in used))


def _problem(node: Node) -> str | None:
    if not isinstance(node, Name | Call | Chain) and type(constant(node)) not in (float, int):
        return "Expected a term or a number."
    if isinstance(node, Chain) and node.operator not in ARITHMETIC:
        return "An expression can use + - * / and ^. Put the name of a term in backticks."
    if isinstance(node, Call) and node.function not in ("", "+", "-", *ELEMENTWISE):
        name = node.function
        return f"There is no function {name!r}.{nearest(name, ELEMENTWISE)} There are {listed(ELEMENTWISE, 20)}."
    if isinstance(node, Call) and (len(node.arguments) != 1 or node.options):
        return f"{node.function}() takes one value."
    return None
