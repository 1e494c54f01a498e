"""Linear hypotheses about coefficients, such as "wt = 0" or "g[b] = 2 * g[c]"."""

import re
from collections.abc import Sequence

import numpy as np

from ..errors import FormulaError, listed, nearest
from ..numerics.types import Array
from .syntax import Call, Chain, Constant, Name, Node, Parser, error_at


def _loosely(name: str) -> str:
    return "".join(name.split()).replace("**", "^").replace("`", "").replace('"', "'")


def find_term(name: str, names: Sequence[str]) -> int | None:
    """The place of a coefficient, however its name is spaced."""
    if name in names:
        return names.index(name)
    return next((i for i, other in enumerate(names) if _loosely(other) == _loosely(name)), None)


def no_such_term(name: str, names: Sequence[str]) -> str:
    return f"The model has no term {name!r}.{nearest(name, names)} Its terms are {listed(names, 12)}."


def parse_hypothesis(text: str, names: Sequence[str]) -> Array:
    """The weights on the coefficients and then a constant, which together sum to zero under the hypothesis."""
    if not isinstance(text, str):
        raise FormulaError(f"A hypothesis must be text such as 'x = 0', not a {type(text).__name__}.")
    odd = sorted((n for n in names if n in text and "`" not in n and not n.isidentifier()), key=len, reverse=True)
    if odd:  # such names may be written without their backticks
        pattern = rf"`[^`]*`|(?<![\w.])({'|'.join(map(re.escape, odd))})(?![\w.])"
        text = re.sub(pattern, lambda found: f"`{found[1]}`" if found[1] else found[0], text)

    def linear(node: Node) -> Array:
        row = np.zeros(len(names) + 1)
        if isinstance(node, Constant) and isinstance(node.value, float):
            row[-1] = node.value
        elif isinstance(node, Name):
            if (place := find_term(node.name, names)) is None:
                raise error_at(text, node.at, no_such_term(node.name, names))
            row[place] = 1.0
        elif isinstance(node, Call) and node.function in ("", "+", "-"):
            row = linear(node.arguments[0]) * (-1 if node.function == "-" else 1)
        elif isinstance(node, Chain):
            row = linear(node.first)
            for mark, operand, at in node.rest:
                other = linear(operand)
                if mark in ("+", "-", "=="):
                    row = row + other if mark == "+" else row - other
                elif mark == "*" and not (row[:-1].any() and other[:-1].any()):
                    row = row * other[-1] if row[:-1].any() else other * row[-1]
                elif mark == "/" and other[-1] and not other[:-1].any():
                    row = row / other[-1]
                else:
                    raise error_at(text, at, "A hypothesis has to be a linear equation, such as 'x = 2 * z'.")
        else:
            raise error_at(text, node.at, f"Expected a term or a number. The terms are {listed(names, 12)}.")
        return row

    parser = Parser(text)
    with np.errstate(all="ignore"):
        row = linear(parser.expression())
        if parser.accept("="):
            row = row - linear(parser.expression())
    parser.expect("", "Give each equation as an argument of its own.")
    if not row[:-1].any() or not np.isfinite(row).all():
        raise FormulaError(f"The hypothesis {text!r} says nothing about any coefficient.")
    return row
