"""Fits that are made one by one, with any estimator and any errors, and the passes that they share."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from ...core.errors import DataError, Note
from ...data.columns import Batch, Needs, Role
from ...data.fingerprint import DataChanged
from ...data.source import Merge, Source, View
from ...dataset.dataset import Dataset
from ...inference.covariance import Covariance
from ...model.assembly import fit_model
from ...model.estimator import Estimator
from ...model.fitted import FittedModel
from ...numerics.types import Array
from .estimates import Estimates, stacked, terms_of

T = TypeVar("T")

_MOST_AT_ONCE = 128  # jobs that share a pass: each is a waiting thread, and holds its own summary
_MOST_ALIKE = 3  # notes of one kind; of more, the first stands for all


@dataclass(frozen=True, eq=False)
class Plan:
    """What one fit is to be."""

    dataset: Dataset
    estimator: Estimator
    covariance: Covariance | None
    level: float
    from_sums: bool  # whether its estimates are those that a table of sums gives, so that many can be solved at once

    @property
    def errors(self) -> str:
        return (self.covariance or self.estimator.default_covariance).kind

    def on(self, dataset: Dataset) -> "Plan":
        return replace(self, dataset=dataset)

    def model(self) -> FittedModel:
        return fit_model(self.estimator, self.estimator.sample(self.dataset), self.covariance, self.level)

    def refit(self) -> FittedModel:
        """The model in a later call, by when the data may have changed."""
        return self.on(self.dataset.reopened()).model()

    def outcome(self) -> "Outcome":
        """Fit the model. Rows that cannot be fitted give a reason, and stop nothing else."""
        try:
            model = self.model()
        except DataChanged:
            raise
        except DataError as error:
            return self.failed(error, fits=1)
        return Outcome(Estimates.of_model(model), model.notes)

    def failed(self, error: DataError, fits: int) -> "Outcome":
        return Outcome(Estimates.undefined(terms_of(self.dataset.design), fits, str(error)), failure=error)


@dataclass(frozen=True, eq=False)
class Outcome:
    """What came of one plan, or of several."""

    estimates: Estimates
    notes: tuple[Note, ...] = ()
    failure: DataError | None = None


def run_each(plans: Sequence[Plan]) -> list[Outcome]:
    return together(plans[0].dataset.source, [plan.outcome for plan in plans])


def combined(outcomes: Sequence[Outcome], name_at: Callable[[int], str], known: Sequence[Note] = ()) -> Outcome:
    """Several outcomes as one. If no fit could be made, that is an error."""
    if outcomes[0].failure and all(outcome.failure for outcome in outcomes):
        raise outcomes[0].failure
    return Outcome(stacked([outcome.estimates for outcome in outcomes]), merged_notes(outcomes, name_at, known))


def merged_notes(outcomes: Sequence[Outcome], name_at: Callable[[int], str], known: Sequence[Note]) -> tuple[Note, ...]:
    """The known notes, and then those of other kinds, each with the name of its fit unless all fits have it."""
    said = {note.code for note in known}
    by_code: dict[str, list[tuple[int, Note]]] = {}
    for index, outcome in enumerate(outcomes):
        for note in outcome.notes:
            if note.code not in said:
                by_code.setdefault(note.code, []).append((index, note))
    merged = list(known)
    for alike in by_code.values():
        counts = Counter(note for _, note in alike)
        merged += [note for note, count in counts.items() if count >= len(outcomes)]
        own = [(index, note) for index, note in alike if counts[note] < len(outcomes)]
        if len(own) > _MOST_ALIKE:
            index, note = own[0]
            merged.append(_about(name_at(index), note, f", and much the same for {len(own) - 1:,} more"))
        else:
            merged += [_about(name_at(index), note) for index, note in own]
    return tuple(merged)


@dataclass(frozen=True)
class _NoteOnSome(Note):
    """A note that holds for only some of the fits."""

    fits: str = ""
    finding: str = ""


def _about(name: str, note: Note, others: str = "") -> Note:
    """A note with the name of its fit. It may have a group's name already, to which a formula's is then added."""
    fits, finding = (f"{name} and {note.fits}", note.finding) if isinstance(note, _NoteOnSome) else (name, note.message)
    return _NoteOnSome(note.code, f"For {fits}{others}: {finding}", note.warn, fits + others, finding)


class Restricted(View):
    """Only the rows that `choose` marks. The others keep their places, but are not data."""

    def __init__(self, source: Source, needs: Needs, choose: Callable[[Batch], Array]) -> None:
        """`needs` are the columns that `choose` reads."""
        super().__init__(source)
        self.names = source.names
        self._needs = needs
        self._choose = choose

    def reopen(self) -> Source:
        return Restricted(self._source.reopen(), self._needs, self._choose)

    def _split(self, needs: Needs) -> tuple[Needs, Callable[[Batch], Batch]]:
        return {**self._needs, **needs}, partial(_restricted, self._choose, needs)


def _restricted(choose: Callable[[Batch], Array], needs: Needs, batch: Batch) -> Batch:
    others = ~choose(batch)
    return replace(with_only(batch, needs), blank=others if batch.blank is None else others | batch.blank)


class Held(Source):
    """Some rows of a batch that was read from a source, numbered anew. They keep the roles that it was read in."""

    def __init__(self, source: Source, batch: Batch, rows: Array) -> None:
        self.describe_as(source)
        self.files = ()
        self.spooled = False
        self.names = list(batch.columns)
        self.size = len(rows)
        self._batch = Batch(
            {name: column[rows] for name, column in batch.columns.items()}, len(rows), origin="its group"
        )

    def read(self, needs: Needs) -> Iterator[Batch]:
        yield with_only(self._batch, needs)

    def watch(self, needs: Needs, sampled: Collection[str] = ()) -> None:
        """The rows are a copy, which nothing changes."""


def with_only(batch: Batch, needs: Needs) -> Batch:
    """A batch of these columns alone, so that gaps in the others drop no rows."""
    return replace(
        batch,
        columns={name: batch.columns[name] for name in needs},
        doubts={name: note for name, note in batch.doubts.items() if name in needs},
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Request:
    """A job's wish for a pass. Each job has its own type of summary."""

    source: Source
    needs: Needs
    most_rows: int
    summarise: Callable[[Batch], Any]
    merge: Merge[Any]
    answer: Future[Any] = field(default_factory=Future)


# In a job's thread: where it asks for a pass, or says by None that it has ended.
_requests: ContextVar[SimpleQueue[_Request | None] | None] = ContextVar("requests", default=None)


class Shared(View):
    """Within `together`, a pass waits until every job wants one, and one read then serves them all."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.names = source.names

    def reopen(self) -> Source:
        return Shared(self._source.reopen())

    def _split(self, needs: Needs) -> tuple[Needs, Callable[[Batch], Batch]]:
        return needs, lambda batch: batch

    def head(self, needs: Needs) -> Batch | None:
        return self._source.head(needs)

    def reduce(self, needs: Needs, most_rows: int, summarise: Callable[[Batch], T], merge: Merge[T]) -> T | None:
        queue = _requests.get()
        if queue is None:
            return self._source.reduce(needs, most_rows, summarise, merge)
        request = _Request(source=self._source, needs=needs, most_rows=most_rows, summarise=summarise, merge=merge)
        queue.put(request)
        summary: T | None = request.answer.result()
        return summary


def together(source: Source, jobs: Sequence[Callable[[], T]]) -> list[T]:
    """The results of jobs that work on a source. Where passes are costly, those over a `Shared` one are shared."""
    if len(jobs) < 2 or source.in_memory:
        return [job() for job in jobs]
    waves = (jobs[first : first + _MOST_AT_ONCE] for first in range(0, len(jobs), _MOST_AT_ONCE))
    return [result for wave in waves for result in _run_wave(wave)]


def _run_wave(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Run one job at a time, until it asks for a pass or ends: a source is not for several threads to read."""
    queue: SimpleQueue[_Request | None] = SimpleQueue()
    waiting: list[_Request] = []

    def run(job: Callable[[], T]) -> T:
        _requests.set(queue)
        try:
            return job()
        finally:
            queue.put(None)

    def await_turn() -> None:
        if request := queue.get():
            waiting.append(request)

    with ThreadPoolExecutor(len(jobs)) as pool:
        results = []
        try:
            for job in jobs:
                results.append(pool.submit(run, job))
                await_turn()
            while waiting:
                for request, summary in _one_pass(waiting):
                    waiting.remove(request)
                    request.answer.set_result(summary)
                    await_turn()
        finally:
            _abandon(waiting, queue, results)
        return [result.result() for result in results]


def _abandon(waiting: list[_Request], queue: SimpleQueue[_Request | None], results: Sequence[Future[T]]) -> None:
    """After an error or an interrupt, end each job at its next wish for a pass."""
    for result in results:
        result.add_done_callback(lambda _: queue.put(None))
    for request in waiting:
        request.answer.set_exception(CancelledError())
    while not all(result.done() for result in results):
        if late := queue.get():
            late.answer.set_exception(CancelledError())


def _one_pass(waiting: Sequence[_Request]) -> list[tuple[_Request, Any]]:
    """Make one pass, for the first request and all others that read the same columns in the same roles."""
    source = waiting[0].source
    needs: dict[str, Role] = {}
    served = []
    for request in waiting:
        if request.source is source and all(needs.get(name, role) == role for name, role in request.needs.items()):
            needs.update(request.needs)
            served.append(request)
    work = [(request.needs, request.summarise) for request in served]
    merges = [request.merge for request in served]

    def summarise(batch: Batch) -> list[Any]:
        return [summary_of(with_only(batch, own)) for own, summary_of in work]

    def merge(first: list[Any] | None, second: list[Any] | None) -> list[Any] | None:
        if first is None or second is None:
            return first or second
        return [merged(a, b) for merged, a, b in zip(merges, first, second)]

    summaries = source.reduce(needs, min(request.most_rows for request in served), summarise, merge)
    return list(zip(served, summaries or [None] * len(served)))
