"""Leaving out the rows that a subset rejects, or in which an expression has no value."""

from collections import Counter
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
from .functions import decides_rows, own_columns
from .syntax import Call, Name, Node, children, is_call, names_in, outermost, walk


@dataclass(frozen=True, eq=False, kw_only=True)
class RowFilter:
    """The decisions on rows that expressions make.

    Call `apply_subset`, drop the rows that miss any column but the `optional` ones, and call `drop_undefined`.
    """

    design: Design
    subset: Node | None
    weights: Node | None  # if they are an expression
    response: bool  # whether that is read, with the instruments
    refuses_outside: bool  # whether a value outside the edges of cut() is an error, or is missing
    required: tuple[str, ...]  # the columns that every row needs for another reason, such as weights

    @lazy
    def _parts(self) -> list[Node]:
        """The outermost expressions that settle in which rows they have a value, and the columns outside any."""
        formula = self.design.formula
        nodes = formula.nodes if self.response else formula.predictor_nodes
        return [part for node in (*nodes, self.weights) if node for part in outermost(node, decides_rows)]

    @lazy
    def _deciding(self) -> list[Node]:
        return [part for part in self._parts if not isinstance(part, Name)]

    @lazy
    def optional(self) -> frozenset[str]:
        """The columns that are read only by expressions that may have a value without them."""
        conditions = [node for node in self._deciding if not is_call(node, "cut")]
        if not (conditions or self.subset):
            return frozenset()
        read = {name for node in (*conditions, self.subset) if node for name in names_in(node)}
        others = (part for part in self._parts if part not in conditions)
        by = (part for node in conditions if is_call(node, "mean") for part in children(node)[1:])
        groups = (names_in(part) for node in by for part in outermost(node, decides_rows) if isinstance(part, Name))
        return frozenset(read.difference(self.required, *map(names_in, others), *groups))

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
            if any(name in self.design.roles and name not in frame.columns for name in own_columns(node)):
                continue  # only the keys are being read
            evaluator = Evaluator(frame, self.design.state)
            missing = evaluator.missing(node)
            if self.refuses_outside and (missing.any() or is_call(node, "impute")):
                for cut in (part for part in walk(node) if isinstance(part, Call) and part.function == "cut"):
                    _refuse_outside(evaluator if is_call(node, "impute") else evaluator.on(missing, cut), cut)
            if missing.any():
                frame.drop(missing, "missing", _causes(frame, node, missing))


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
