"""From a batch of named columns to a block of numbers, with its weights and keys."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import DataError
from ..core.lazy import lazy
from ..data.columns import Batch, Needs, is_missing, rounding
from ..data.keys import fingerprints, joint_fingerprints, key_of
from ..formula.categories import CATEGORIES, without_impute
from ..formula.design import CLASSES, TRIALS, Design
from ..formula.evaluate import Evaluator
from ..formula.frame import Frame, shown
from ..formula.functions import key_operands
from ..formula.row_filter import RowFilter
from ..formula.syntax import COMPARISONS, MEMBERSHIP, Chain, Name, children, is_call, walk
from ..formula.terms import Formula
from ..formula.values import high
from ..numerics.block import Block
from ..numerics.types import Array
from .options import RowOptions
from .strata import Strata
from .timeline import local_days, order_keys

BATCH_CELLS = 1 << 18
GROUP = "group"  # these are among a block's keys
VARIANCE_GROUP = "variance group"
VISIT = "visit"


def carried_key(label: str) -> str:
    """Where a block's keys hold a carried column, which may itself be named "order", "unit" or "visit"."""
    return f"carried {label}"


class MissingKey(DataError):
    """A key has no usable value in one of the fit's rows. That is no sign that the data has changed."""


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns batches into blocks. It holds no rows, so it can be sent to wherever they are."""

    design: Design
    options: RowOptions
    exact: bool = False  # form powers and products in double-double
    response: bool = True
    skip_unseen: bool = False
    carry: tuple[str, ...] = ()  # columns to keep, as numbers or codes, among a block's keys
    added_keys: tuple[str, ...] = ()  # key columns that came after the rows were chosen, and so may drop none
    kept: tuple[str, ...] = ()  # columns to read as well, whose gaps drop no rows
    strata: Strata | None = None  # of a survey, once they are counted

    @lazy
    def needs(self) -> Needs:
        return {**self._used, **{name: "key" for name in self.kept if name not in self._used}}

    @lazy
    def _used(self) -> Needs:
        formula = self.design.formula
        observed = formula.observed if self.response else ()
        roles = {name: role for name, role in self.options.roles.items() if name != "pi"}
        roles.update((name, role) for name, role in self.design.roles.items() if role != "key" or name not in roles)
        wanted = (*observed, *formula.predictors, *self.options.roles)
        return {name: roles[name] for name in wanted if name in roles}

    @lazy
    def hidden_from_moments(self) -> list[str]:
        """The columns whose missing values would not show in a block's moments."""
        return [name for name in self.needs if name in self.options.roles or name in self.design.formula.side_columns]

    @lazy
    def _row_filter(self) -> RowFilter | None:
        """The filter for the subset and for undefined expressions; None if the model has neither."""
        options = self.options
        if self.plain and not options.weights_expression:
            return None
        weights = None if options.weights_expression else options.weights
        return RowFilter(
            design=self.design,
            subset=options.condition,
            weights=options.weights_expression,
            response=self.response,
            refuses_outside=self.response and not (self.skip_unseen or self.design.cuts_drop_rows),
            required=tuple(replace(options, subset=None, weights=weights).roles),
        )

    @property
    def optional(self) -> frozenset[str]:
        """The columns that a row may miss and still be used."""
        return self._row_filter.optional if self._row_filter else frozenset()

    @property
    def plain(self) -> bool:
        """Whether a block is just columns of the data, so that any NaN or infinity would show in its moments."""
        return self.design.plain and not self.options.subset

    @property
    def batch_rows(self) -> int:
        """Few enough to stay in cache, and enough to outweigh the work on each batch's square of moments."""
        width = self.design.width + 2
        return max(BATCH_CELLS // width, min(4 * width, 8192))

    @property
    def long_batch_rows(self) -> int:
        """Enough to outweigh the Python of each batch, at which threads take turns, in some tens of megabytes."""
        return min(16 * self.batch_rows, max(16 * BATCH_CELLS // (self.design.width + 2), self.batch_rows))

    def __call__(self, batch: Batch) -> Block | None:
        frame = self.frame(batch)
        return self.block(frame) if frame.size else None

    def frame(self, batch: Batch, trust: bool = False) -> Frame:
        """The rows to use. With `trust`, the model's own columns are not searched for missing values."""
        if batch.doubts and self.response:
            self._refuse_doubts(batch)
        frame = Frame(batch)
        options = self.options
        row_filter = self._row_filter
        searched: Iterable[str] = self.hidden_from_moments if trust else frame.columns
        if row_filter:
            row_filter.apply_subset(frame)
            searched = [name for name in searched if name not in row_filter.optional]
        if self.kept:
            searched = [name for name in searched if name in self._used]
        maybe_infinite = frame.drop_missing(name for name in searched if name not in self.added_keys)
        if row_filter:
            row_filter.drop_undefined(frame)
        if options.weights and options.weights_expression:
            weights = Evaluator(frame, {}).numbers(options.weights_expression)
            frame.columns = {**frame.columns, options.weights: weights}
        if options.weights:
            frame.drop(frame.weights(options.weights, whole=False) == 0, "weightless")
        if options.frequency:
            frame.drop(frame.weights(options.frequency, whole=True) == 0, "weightless")
        self._refuse_missing_keys(frame)
        frame.refuse_infinity([*maybe_infinite, *self.added_keys])
        if self.response and self.design.formula.has_trials:
            _, trials = Evaluator(frame, self.design.state).successes_and_trials(self.design.formula.response)
            frame.drop(trials == 0, "weightless")
        if self.skip_unseen:
            self._drop_unseen(frame)
        return frame

    def counts(self, frame: Frame) -> Array | None:
        """How many observations each row stands for."""
        return frame.weights(self.options.frequency, whole=True) if self.options.frequency else None

    def masses(self, frame: Frame) -> Array:
        """Each row's weight times its frequency."""
        weights = frame.weights(self.options.weights, whole=False) if self.options.weights else np.ones(frame.size)
        counts = self.counts(frame)
        return weights / self.options.weight_unit * (1.0 if counts is None else counts)

    def block(self, frame: Frame) -> Block:
        options = self.options
        block = self.design.block(frame, self.exact, self.response)
        block.rounding = self._rounding(frame, block)
        block.counts = self.counts(frame)
        if options.weights:
            weights = frame.weights(options.weights, whole=False)
            block.weights = weights if options.weight_unit == 1 else weights / options.weight_unit
        if TRIALS in block.keys:
            block.weights = block.keys[TRIALS] * (1.0 if block.weights is None else block.weights)
        for way, name in enumerate(options.clusters):
            block.keys[f"cluster {way}"] = fingerprints(frame.columns[name])
        if self.strata:
            block.keys.update(self.strata.keys_of(frame, options))
        if options.by:
            block.keys[GROUP] = joint_fingerprints([frame.columns[name] for name in options.by])
        if options.folds:
            block.keys["fold"] = key_of(frame.columns[options.folds])
        if options.order:
            block.keys["order"] = order_keys(frame.columns[options.order], options.order, frame.where, MissingKey)
            if (days := local_days(frame.columns[options.order])) is not None:
                block.keys["day"] = days
        for key, column in (("unit", options.panel), (VARIANCE_GROUP, options.variance_by), (VISIT, options.visits)):
            if column:
                block.keys[key] = fingerprints(frame.columns[column])
        for label in self.carry:
            block.keys[carried_key(label)] = self._carried(frame, label)
        return block

    def _rounding(self, frame: Frame, block: Block) -> Array | None:
        """Each column's rounding, as float32 has; None if all came as doubles or exactly.

        It is known only for stored values, alone or within a category's levels, and not for functions of them.
        """
        if not any(map(rounding, frame.columns.values())):
            return None
        design = self.design
        by_column = np.zeros(block.width)
        if design.matrix_width is not None:
            by_column[: design.matrix_width] = rounding(frame.matrix)
            return by_column
        for term, slots in design.slots:
            numeric = [design.formula.variables[part.label] for part in term.parts if part.skip is None]
            if len(numeric) == 1 and isinstance(numeric[0], Name) and numeric[0].name in frame.columns:
                by_column[slots.start - 1 : slots.stop - 1] = rounding(frame.columns[numeric[0].name])
        return by_column

    def _carried(self, frame: Frame, label: str) -> Array:
        evaluator = Evaluator(frame, self.design.state)
        if label in self.design.levels:
            return self.design.codes(evaluator, label)
        return high(evaluator.numbers(Name(label)))

    def _refuse_doubts(self, batch: Batch) -> None:
        """Refuse a column that could be meant in two ways, unless the model is the same in both."""
        formula = self.design.formula
        for name, doubt in batch.doubts.items():
            if doubt.kind == "century" and name not in formula.roles and name not in self.options.conditions:
                continue  # an order is the same in either century
            if doubt.kind == "late codes" and name not in possible_categories(formula, self.options):
                continue
            if doubt.refusal and name in self.needs:
                raise (MissingKey if name in self.added_keys else DataError)(doubt.refusal)

    def _refuse_missing_keys(self, frame: Frame) -> None:
        for name in self.added_keys:
            missing = is_missing(frame.columns[name])
            if missing.any():
                raise MissingKey(
                    f"{shown(name)!r} has missing values, as in {frame.where(int(np.argmax(missing)))}, which the "
                    "fit uses. Fill them in, or give the column to lw.fit, which leaves such rows out."
                )

    def _drop_unseen(self, frame: Frame) -> None:
        formula = self.design.formula
        for node in (formula.nodes if self.response else formula.predictor_nodes) if formula.means else ():
            frame.drop_unseen(Evaluator(frame, self.design.state, skips_unseen=True).missing(node), str(node))
        for label in self.design.categories(self.response):
            codes = self.design.codes(Evaluator(frame, self.design.state), label, strict=False)
            frame.drop_unseen(codes < 0, self.design.response if label == CLASSES else label)


def possible_categories(formula: Formula, options: RowOptions) -> set[str]:
    """The columns that stand alone in a term, and that neither the formula nor the weights compute with."""
    numeric = [formula.response, *formula.offsets]
    for node in (node for expression in formula.nodes for node in walk(expression)):
        is_comparison = isinstance(node, Chain) and node.operator in COMPARISONS + MEMBERSHIP
        if not (is_comparison or is_call(node, "impute", *CATEGORIES)):
            numeric.extend(part for part in children(node) if part not in key_operands(node))
    alone = {node.name for node in map(without_impute, formula.variables.values()) if isinstance(node, Name)}
    return alone - {node.name for node in numeric if isinstance(node, Name)} - {options.weights, options.frequency}
