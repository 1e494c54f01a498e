"""A source read through a design: the rows that the layers of arrays work on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..data.columns import Batch, Labels, Needs
from ..data.source import Source
from ..errors import OptionError
from ..lazy import lazy
from ..numerics.block import Block, join, merge
from .design import CLASSES, Design, parse_subset
from .evaluate import Evaluator, high, key_of
from .selection import Frame
from .syntax import Name, names_in

T = TypeVar("T")
BATCH_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns batches into blocks. It holds no rows, so it can be sent to wherever they are."""

    design: Design
    exact: bool = False  # form powers and products in double-double
    response: bool = True
    skip_unseen: bool = False
    carry: tuple[str, ...] = ()  # columns to keep, as numbers or codes, among a block's keys

    @lazy
    def needs(self) -> Needs:
        design = self.design
        response = names_in(design.formula.response) if self.response else ()
        wanted = (*response, *design.formula.predictors, *design.use.roles)
        return {name: design.roles[name] for name in wanted if name in design.roles}

    def frame(self, batch: Batch, trust: bool = False) -> Frame:
        """The rows to use. With `trust`, the model's own columns are not searched for missing values."""
        frame, use = Frame(batch), self.design.use
        if use.subset:
            frame.drop_missing(name for name in use.conditions if name in frame.columns)
            frame.drop(~Evaluator(frame, {}).truth(parse_subset(use.subset)), "excluded")
        suspects = frame.drop_missing(use.roles if trust else frame.columns)
        for name, whole in ((use.weights, False), (use.frequency, True)):
            if name:
                frame.drop(frame.weights(name, whole) == 0, "weightless")
        frame.refuse_infinity(suspects)
        for label in self.design.levels if self.skip_unseen else ():
            if label != CLASSES or self.response:
                frame.drop(self.design.codes(Evaluator(frame, self.design.state), label, strict=False) < 0, "missing")
        return frame

    def block(self, frame: Frame) -> Block:
        design, use = self.design, self.design.use
        block = design.block(frame, self.exact, self.response)
        block.weights = frame.weights(use.weights, False) if use.weights else None
        block.counts = frame.weights(use.frequency, True) if use.frequency else None
        for i, name in enumerate(use.clusters):
            block.keys[f"cluster {i}"] = key_of(frame.columns[name])
        if use.folds:
            block.keys["fold"] = key_of(frame.columns[use.folds])
        if use.order:
            column = frame.columns[use.order]
            if isinstance(column, Labels):
                raise OptionError(f"order= takes numbers or dates, but {use.order!r} is text.")
            block.keys["order"] = column
        for label in self.carry:
            evaluator = Evaluator(frame, design.state)
            known = label in design.levels
            block.keys[label] = design.codes(evaluator, label) if known else high(evaluator.numbers(Name(label)))
        return block

    def __call__(self, batch: Batch) -> Block | None:
        frame = self.frame(batch)
        return self.block(frame) if frame.size else None

    @property
    def batch_rows(self) -> int:
        """Few enough to stay in cache, and enough to outweigh the work on each batch's square of moments."""
        width = self.design.width + 2
        return max(BATCH_CELLS // width, min(4 * width, 8192))


@dataclass(frozen=True, eq=False)
class SourceRows:
    source: Source
    reader: Reader

    def __post_init__(self) -> None:
        if self.source.distributed and self.design.use.order:
            raise OptionError("order= does not run on Dask. Sort the partitions beforehand, and leave it out.")

    @property
    def design(self) -> Design:
        return self.reader.design

    def reduce_batches(self, summarise: Callable[[Batch], T], scale: int = 1) -> Any:
        return self.source.reduce(self.reader.needs, scale * self.reader.batch_rows, summarise, merge)

    def reduce(self, summarise: Callable[[Block], T]) -> T:
        reader = self.reader
        result: T = self.reduce_batches(lambda batch: (block := reader(batch)) and summarise(block))
        return result

    def batches(self) -> Iterator[Batch]:
        return self.source.batches(self.reader.needs, self.reader.batch_rows)

    def blocks(self) -> Iterator[Block]:
        return filter(None, map(self.reader, self.batches()))

    def whole(self, trust: bool = False) -> Block:
        """All rows as one block, uncopied if the source is one batch in memory. `trust` is as for `Reader.frame`."""
        frames = (self.reader.frame(batch, trust) for batch in self.source.batches(self.reader.needs, 2**62))
        return join([self.reader.block(frame) for frame in frames if frame.size])

    def reading(self, **changes: Any) -> "SourceRows":
        """The same rows through a changed reader."""
        return SourceRows(self.source, replace(self.reader, **changes))
