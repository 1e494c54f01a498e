"""Leaving out the rows that a subset rejects, or in which an expression has no value."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..core.errors import DataError, listed
from ..core.front import option
from ..core.lazy import lazy
from ..data.columns import Column, Labels, Periods, is_missing
from ..numerics.types import Array
from .design import Design
from .evaluate import FALSE, UNKNOWN, Evaluator
from .frame import Frame, shown
from .functions import is_learnt
from .staggered import STAGGERED
from .syntax import LOGIC, Call, Chain, Name, Node, children, is_call, names_in, walk


@dataclass(frozen=True, eq=False, kw_only=True)
class RowFilter:
    """The decisions on rows that expressions make.

    Call `apply_subset`, drop the rows that miss any column but the `optional` ones, and call `drop_undefined`.
    """

    design: Design
    subset: Node | None
    response: bool  # whether that is read, with the instruments
    refuses_outside: bool  # whether a value outside the edges of cut() is an error, or is missing
    required: tuple[str, ...]  # the columns that every row needs for another reason, such as weights

    @lazy
    def _expressions(self) -> tuple[Node, ...]:
        formula = self.design.formula
        if self.response:
            return formula.nodes
        return (*formula.term_variables.values(), *formula.offsets, *formula.factor_nodes)

    @lazy
    def _deciding(self) -> list[Node]:
        """The outermost parts of the formula that settle for themselves in which rows they have a value."""
        return [part for part in _outermost(self._expressions) if not isinstance(part, Name)]

    @lazy
    def optional(self) -> frozenset[str]:
        """The columns that are read only by imputes, and by conditions, which may be settled without them."""
        conditions = [node for node in self._deciding if not is_call(node, "cut")]
        if not (conditions or self.subset):
            return frozenset()
        read = {name for node in (*conditions, self.subset) if node for name in names_in(node)}
        others = (part for part in _outermost(self._expressions) if part not in conditions)
        return frozenset(read.difference(self.required, *map(names_in, others)))

    def apply_subset(self, frame: Frame) -> None:
        for name in frame.columns.keys() & self.design.untyped:
            frame.columns = {**frame.columns, name: _untyped(frame.columns[name])}
        if self.subset is None:
            return
        verdict = Evaluator(frame, {}).verdict(self.subset)
        unknown = verdict == UNKNOWN
        if unknown.any():
            frame.drop(unknown, "missing", _causes(frame, self.subset, unknown))
            verdict = verdict[~unknown]
        frame.drop(verdict == FALSE, "excluded")

    def drop_undefined(self, frame: Frame) -> None:
        for node in self._deciding:
            evaluator = Evaluator(frame, self.design.state)
            missing = evaluator.missing(node)
            if self.refuses_outside and (missing.any() or is_call(node, "impute")):
                for cut in (part for part in walk(node) if isinstance(part, Call) and part.function == "cut"):
                    _refuse_outside(evaluator if is_call(node, "impute") else evaluator.on(missing, cut), cut)
            if missing.any():
                frame.drop(missing, "missing", _causes(frame, node, missing))


def _outermost(nodes: Iterable[Node]) -> Iterator[Node]:
    """Joined conditions, cuts and imputes, and the columns outside any. What is learnt cannot decide on rows."""
    for node in nodes:
        decides = is_call(node, "cut") or (isinstance(node, Chain) and node.operator in LOGIC)
        is_learning = any(map(is_learnt, walk(node)))
        if isinstance(node, Name) or is_call(node, "impute", STAGGERED) or (decides and not is_learning):
            yield node
        else:
            yield from _outermost(children(node))


def _refuse_outside(evaluator: Evaluator, cut: Call) -> None:
    variable = cut.arguments[0]
    outside = evaluator.missing(cut) & ~evaluator.missing(variable)
    if not outside.any():
        return
    values = np.unique(evaluator.on(outside, variable).numbers(variable))
    raise DataError(
        f"{cut} has no interval for {listed((f'{value:.15g}' for value in values), 5)}, first in "
        f"{evaluator.frame.where(int(np.argmax(outside)))}. Widen the outer edges, which may be -Inf and Inf, "
        f"or leave such rows out with {option('subset')}."
    )


def _causes(frame: Frame, node: Node, rows: Array) -> Counter[str]:
    """How many of these rows miss each column. The others are put down to the expression itself."""
    gaps = {name: rows & is_missing(frame.columns[name]) for name in names_in(node) if name in frame.columns}
    causes = Counter({shown(name): int(gap.sum()) for name, gap in gaps.items()})
    causes[str(node)] += int((rows & ~np.logical_or.reduce(list(gaps.values()))).sum())
    return +causes


def _untyped(column: Column) -> Column:
    if isinstance(column, Periods):
        return Labels(column.codes, column.names, column.declared)
    return column if isinstance(column, Labels) else np.asarray(column, float)
