"""The levels of absorbed factors: their names, and reading only the rows whose levels a model has."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ..core.errors import DataError, Note, counted
from ..core.front import options
from ..data.columns import Batch, Labels, as_labels
from ..data.keys import Distinct, fingerprints, spelt_out
from ..formula.evaluate import Evaluator
from ..formula.frame import Frame
from ..numerics.absorption.graph import is_estimable
from ..numerics.absorption.levels import UNKNOWN, Levels, codes_of
from ..numerics.absorption.slopes import SlopeEffects
from ..numerics.block import Block
from ..numerics.types import Array
from .dataset import Dataset
from .reader import Reader

Level = int | str | tuple[int | str, ...]
_SURELY_A_NUMBER = 2**32  # a hash is this small once in two billion


@dataclass(frozen=True, eq=False)
class LevelNames:
    """What one factor's levels are called, which their fingerprints do not show."""

    variables: tuple[Array, ...]  # for each of the factor's variables: its value in each level, as in a codebook
    order: Array  # the levels' codes, sorted as a category's levels are

    def labels(self, codes: Array) -> list[list[str]]:
        """For each variable, its value in some levels."""
        return [spelt_out(values[codes]).tolist() for values in self.variables]

    def values(self, codes: Array) -> Sequence[Level]:
        """Some levels, as whole numbers where a variable has no others, and else text. An interaction's are tuples."""
        by_variable = [_whole_or_text(values)[codes].tolist() for values in self.variables]
        return by_variable[0] if len(by_variable) == 1 else list(zip(*by_variable))


def _whole_or_text(values: Array) -> Array:
    if values.dtype.kind == "i":
        return values
    text = spelt_out(values)
    keys = fingerprints(Labels(np.arange(len(text)), tuple(text)))
    return keys if all(label == str(key) for label, key in zip(text, keys)) else text


def level_names(dataset: Dataset, levels: Sequence[Levels]) -> tuple[LevelNames, ...]:
    """Name the levels of each factor. Whole numbers name themselves, and any other factors share one pass."""
    factors = dataset.design.formula.factors
    hashed = [
        i
        for i, own in enumerate(levels)
        if len(factors[i].nodes) > 1 or not -_SURELY_A_NUMBER < own.keys[0] <= own.keys[-1] < _SURELY_A_NUMBER
    ]
    reader = dataset.reader

    def summarise(batch: Batch) -> dict[int, Distinct]:
        frame = reader.frame(batch)
        return {i: Distinct.of(reader.design.factor_columns(frame, i)) for i in hashed} if frame.size else {}

    names = [LevelNames((own.keys,), order=np.arange(len(own))) for own in levels]
    for i, distinct in ((dataset.reduce_batches(summarise) if hashed else None) or {}).items():
        book = distinct.codebook()
        by_key = np.argsort(book.fingerprints)
        codes = by_key[np.searchsorted(book.fingerprints[by_key], levels[i].keys)]
        names[i] = LevelNames(book.at(codes).values, order=np.argsort(codes))
    return tuple(names)


def without_singletons(dataset: Dataset, levels: tuple[Levels, ...], positions: Array | None = None) -> Dataset:
    """The training rows less the singletons. Each takes a level with it, so they are the rows of unknown levels.

    Any rows at `positions` in the source are left out too.
    """
    if positions is not None and len(positions):
        dataset = dataset.counted()
    common = {field.name: getattr(dataset.reader, field.name) for field in fields(Reader)}
    return dataset.with_reader(_WithoutSingletons(**common, levels=levels, positions=positions))


def only_estimable(
    dataset: Dataset, levels: tuple[Levels, ...], null_vector: Array, null_slopes: tuple[SlopeEffects, ...]
) -> Dataset:
    """The new rows whose effects can be estimated. An unseen level is an error unless the reader skips such rows."""
    common = {field.name: getattr(dataset.reader, field.name) for field in fields(Reader)}
    return dataset.with_reader(
        _OnlyEstimable(**common, levels=levels, null_vector=null_vector, null_slopes=null_slopes)
    )


def on_disconnected(count: int) -> Note:
    message = (
        f"No prediction for {counted(count, 'row')} whose absorbed levels the training rows do not connect, or give "
        "no slope: the sum of their effects is not estimable."
    )
    return Note("not_estimable", message, warn=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class _LevelReader(Reader):
    levels: tuple[Levels, ...]

    def codes(self, frame: Frame) -> Array:
        evaluator = Evaluator(frame, self.design.state)
        keys = [factor.fingerprints(evaluator, fitting=False) for factor in self.design.formula.absorbed]
        return codes_of(self.levels, keys)


@dataclass(frozen=True, eq=False, kw_only=True)
class _WithoutSingletons(_LevelReader):
    positions: Array | None

    def frame(self, batch: Batch, trust: bool = False) -> Frame:
        """Nothing is taken on trust: a row with a missing value must not be counted as a singleton."""
        frame = super().frame(batch)
        if frame.size:
            frame.drop(self.codes(frame).min(axis=0) == UNKNOWN, "singletons")
        if self.positions is not None and len(self.positions):
            rows = batch.start + (np.arange(frame.size) if frame.kept is None else frame.kept)
            frame.drop(np.isin(rows, self.positions), "singletons")
        return frame


@dataclass(frozen=True, eq=False, kw_only=True)
class _OnlyEstimable(_LevelReader):
    null_vector: Array
    null_slopes: tuple[SlopeEffects, ...]

    def frame(self, batch: Batch, trust: bool = False) -> Frame:
        frame = super().frame(batch, trust)
        if not frame.size:
            return frame
        codes = self.codes(frame)
        for i, factor in enumerate(self.design.formula.absorbed):
            unseen = codes[i] == UNKNOWN
            if not unseen.any():
                continue
            if not self.skip_unseen:
                raise self._unseen_level(frame, i, int(np.argmax(unseen)))
            frame.drop_unseen(unseen, factor.name)
            codes = codes[:, ~unseen]
        variables = Block([], frame.size, keys=self.design.slope_variables(frame))
        of_slopes = sum(own(variables, codes)[0] for own in self.null_slopes)
        frame.drop(~is_estimable(self.null_vector, [len(own) for own in self.levels], codes, of_slopes), "disconnected")
        return frame

    def _unseen_level(self, frame: Frame, factor: int, row: int) -> DataError:
        values = [as_labels(column[row : row + 1]) for column in self.design.factor_columns(frame, factor)]
        level = ":".join(value.names[value.codes[0]] for value in values)
        return DataError.of(
            f"{self.design.formula.absorbed[factor].name} is {level!r}",
            frame.where(row),
            detail=", a level that the model has no effect for: it has not seen it, or left out its rows",
            advice=f"To predict NaN there, pass {options(unseen='nan')}.",
        )
