"""The calls that make a category: `C` of any values, `cut` of numbers, and `impute` of a category with gaps."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..data.columns import Labels
from ..numerics.types import Array
from .parameters import Misuse, Parameters, level_of
from .syntax import Call, Node, Scalar, is_call
from .values import FixedLabels

CATEGORIES = ("C", "factor")
MISSING_LEVEL = "(missing)"


@dataclass(frozen=True, kw_only=True)
class LevelOrder:
    """What `C(g, ref=..., levels=...)` says of the levels."""

    reference: str | None = None
    levels: tuple[str, ...] = ()

    @staticmethod
    def of(node: Node) -> "LevelOrder":
        node = without_impute(node)
        if not (isinstance(node, Call) and node.function in CATEGORIES):
            return LevelOrder()
        usage = f"{node.function}() takes one value, as in C(g), C(g, ref='b') or C(g, levels=['b', 'a'])."
        given = Parameters(node, usage, by_name=("ref", "levels"))
        return LevelOrder(reference=given.level("ref"), levels=given.levels("levels"))


def without_category(node: Node) -> Node:
    """`g` for `C(g)`."""
    return node.arguments[0] if isinstance(node, Call) and node.function in CATEGORIES and node.arguments else node


def without_impute(node: Node) -> Node:
    """`x` for `impute(x)`."""
    return node.arguments[0] if isinstance(node, Call) and is_call(node, "impute") and node.arguments else node


def with_missing_level(labels: Labels) -> Labels:
    """Make the missing values one more level."""
    codes = np.where(labels.codes < 0, len(labels.names), labels.codes)
    return Labels.of_codes(codes, (*labels.names, MISSING_LEVEL), labels.declared)


@dataclass(frozen=True, kw_only=True)
class Bins:
    """The intervals of `cut`. Each holds its right edge, or else its left one; both outer edges are held."""

    edges: tuple[float, ...]
    names: tuple[str, ...]
    right: bool

    @staticmethod
    def of(call: Call) -> "Bins":
        usage = "List the edges in rising order, as in cut(age, [0, 18, 65, Inf])."
        given = Parameters(call, usage, by_position=("breaks",), by_name=("labels", "right"))
        edges = given.numbers("breaks", infinite=True)
        if len(edges) < 2 or any(a >= b for a, b in pairwise(edges)):
            raise Misuse(usage)
        right = given.flag("right", default=True)
        names = given.levels("labels") or _interval_names(given.values("breaks"), right)
        if len(names) != len(edges) - 1:
            raise Misuse(f"labels= needs one name for each of the {len(edges) - 1} intervals.")
        return Bins(edges=edges, names=names, right=right)

    def labels(self, values: Array) -> FixedLabels:
        """Missing outside the edges. They are rounded to the type of the values."""
        edges = np.array(self.edges).astype(values.dtype)
        codes = np.searchsorted(edges[1:-1], values, side="left" if self.right else "right")
        codes[(values < edges[0]) | (values > edges[-1])] = -1
        return FixedLabels(codes, self.names, declared=True)


def _interval_names(edges: tuple[Scalar, ...], right: bool) -> tuple[str, ...]:
    spelt = [str(edge).title() if edge in (np.inf, -np.inf) else level_of(edge) for edge in edges]
    names = []
    for index, (low, high) in enumerate(pairwise(spelt)):
        opening = "(" if right and index > 0 else "["
        closing = ")" if not right and index < len(spelt) - 2 else "]"
        names.append(f"{opening}{low},{high}{closing}")
    return tuple(names)
