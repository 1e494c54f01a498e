"""Predictions written out, a row for each row in: to CSV, Parquet or JSON Lines, or answered line by line."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import IO, TypeVar

import numpy as np
import pyarrow as pa

from ..core.errors import DataError, Note, OptionError, Unsupported
from ..core.result import plain
from ..core.writing import atomically
from ..data.columns import Column, Dates, Integers, Labels, as_labels
from ..data.options import File
from ..data.table_writing import csv_header, csv_rows, format_of, write_parquet
from ..dataset.dataset import Dataset
from ..dataset.opening import NewData, refuse_misspelt
from ..dataset.options import NO_OPTIONS
from ..dataset.reader import Reader
from ..dataset.screening import Screened, lenient_batches, screen
from ..formula.design import CLASSES
from ..inference.abilities import Ability
from ..model.fitted import Dependencies, FittedModel
from ..model.rows import rows_to_predict
from ..numerics.parallel import ordered_map, serial_blas
from .classes import class_predictor
from .classify.training import UNCLASSIFIED, ClassifierModel
from .prediction import Caveats, Predictor, attempt, refusals
from .serving import Server

T = TypeVar("T")
AnyModel = FittedModel | ClassifierModel
Record = dict[str, object]
Output = str | IO[bytes]  # a path, or an open file


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to give for each row. The fields are the flags of `leastwise predict`."""

    interval: str | None = None
    level: float = 0.95
    weights: str | None = None
    on: str = "response"
    back_transform: str | None = None
    unseen: str = "error"
    keep: Sequence[str] = ()  # columns of the input
    keep_going: bool = False

    @property
    def results(self) -> list[str]:
        """The names of the columns that follow the row's number and the kept ones."""
        return ["prediction", *(["low", "high"] if self.interval else []), *(["reason"] if self.keep_going else [])]

    def __post_init__(self) -> None:
        if taken := [name for name in self.keep if name in ("row", *self.results)]:
            raise OptionError(f"The output has its own column {taken[0]!r}, so --keep cannot take it. Rename it.")


class Predictions:
    """The results for some rows, computed and encoded on all cores, and given in order."""

    def __init__(self, model: AnyModel, data: NewData, request: Request) -> None:
        self.request = request
        self.file = data if isinstance(data, File) else None
        self.caveats = Caveats()
        self.classifier = model if isinstance(model, ClassifierModel) else None
        if self.classifier and (request.interval or request.back_transform or request.weights):
            raise Unsupported("--interval, --back-transform and --weights", "a classifier", "It predicts labels.")
        self.model = _regression_of(model)
        rows = rows_to_predict(self.model, data, request.weights, request.unseen, request.keep_going, request.interval)
        self.rows: Dataset = rows.with_reader(replace(rows.reader, kept=tuple(request.keep)))
        self.results = request.results
        self.predictor: Predictor
        if self.model.can(Ability.CLASSES) and not request.interval:
            self.predictor = class_predictor(self.model, rows, request.back_transform, request.on)
            if not self.classifier:
                self.results[:1] = [f"prediction[{level}]" for level in self.model.design.levels[CLASSES]]
        else:
            self.predictor = Predictor.of(
                self.model, rows, request.interval, request.level, request.back_transform, request.on
            )

    @property
    def notes(self) -> tuple[Note, ...]:
        """The notes on the rows so far."""
        return tuple(self.caveats.notes) if self.classifier else self.predictor.notes(self.model, self.caveats)

    def tables(self, encode: Callable[[pa.Table], T]) -> Iterator[T]:
        def work(screened: Screened) -> tuple[T, Caveats]:
            table, caveats = self._table(screened)
            return encode(table), caveats

        going = self.request.keep_going
        batches = lenient_batches(self.rows, self.file) if going else map(Screened.of, self.rows.batches())
        with serial_blas():
            for encoded, caveats in ordered_map(work, batches):
                self.caveats = self.caveats.merge(caveats)
                yield encoded

    def _table(self, screened: Screened) -> tuple[pa.Table, Caveats]:
        whole = screened.whole
        kept = {name: _as_arrow(whole.columns[name]) for name in self.request.keep}
        needed = {name: whole.columns[name] for name in self.predictor.reader.needs}
        screened = replace(screened, whole=replace(whole, columns=needed))
        results, caveats = self._labels(screened) if self.classifier else self._numbers(screened)
        if self.request.keep_going:
            results.append(pa.array(screened.reasons, pa.string()))
        numbers = whole.start + np.arange(whole.size) + 1
        return pa.table({"row": numbers, **kept, **dict(zip(self.results, results))}), caveats

    def _numbers(self, screened: Screened) -> tuple[list[pa.Array], Caveats]:
        predictor = self.predictor
        stack, caveats = attempt(predictor, screened) if self.request.keep_going else predictor(screened.whole)
        return list(map(_as_arrow, stack)), caveats

    def _labels(self, screened: Screened) -> tuple[list[pa.Array], Caveats]:
        assert self.classifier
        reader = self.predictor.reader
        caveats = refusals(screen(reader, screened)) if self.request.keep_going else Caveats()
        codes = self.classifier.rule.of_batch(reader, screened.batch)
        return [pa.array(self.classifier.classes).take(pa.array(codes, mask=codes == UNCLASSIFIED))], caveats

    @property
    def empty(self) -> pa.Table:
        """The table of no rows."""
        types = dict.fromkeys(self.request.keep, pa.string()) | dict.fromkeys(self.results, pa.float64())
        if self.classifier:
            types["prediction"] = pa.array(self.classifier.classes).type
        if self.request.keep_going:
            types["reason"] = pa.string()
        return pa.schema({"row": pa.int64(), **types}).empty_table()


def _regression_of(model: AnyModel) -> FittedModel:
    """The regression that reads new rows for a model."""
    return model.regressions[0] if isinstance(model, ClassifierModel) else model


def _as_arrow(column: Column) -> pa.Array:
    if isinstance(column, Integers):
        return pa.array(column.values, mask=column.missing)
    if isinstance(column, Labels | Dates):
        labels = as_labels(column.local if isinstance(column, Dates) else column)
        return pa.array(labels.names, pa.string()).take(pa.array(labels.codes, mask=labels.codes < 0))
    return pa.array(column, mask=np.isnan(column))


def export(model: AnyModel, data: NewData, output: Output, request: Request, as_json: bool = False) -> tuple[Note, ...]:
    """A path's ending decides the format. Without one that does, it is CSV, or with `as_json` JSON Lines."""
    write = {"parquet": _write_parquet, "json": _write_json, "csv": _write_csv}[_format(output, as_json)]
    predictions = Predictions(model, data, request)
    if isinstance(output, str):
        with atomically(output, inputs=predictions.rows.source.files) as file:
            write(predictions, file)
    else:
        write(predictions, output)
    return predictions.notes


def _format(output: Output, as_json: bool) -> str:
    kind = format_of(output if isinstance(output, str) else "", default="json" if as_json else "csv")
    if kind is None:
        raise OptionError(f"Predictions are written as .csv or .parquet, or as JSON Lines to .jsonl, not as {output}.")
    if as_json and kind != "json":
        raise Unsupported("--json", str(output), "It writes JSON Lines: end the file's name in .jsonl.")
    return kind


def _write_parquet(predictions: Predictions, file: IO[bytes]) -> None:
    tables = predictions.tables(lambda table: table)
    write_parquet(next(tables, predictions.empty), tables, file)


def _write_csv(predictions: Predictions, file: IO[bytes]) -> None:
    parts = predictions.tables(csv_rows)
    first = next(parts, b"")  # an error in the first rows comes before any output
    file.write(csv_header(predictions.empty.column_names) + first)
    file.writelines(parts)


def _write_json(predictions: Predictions, file: IO[bytes]) -> None:
    file.writelines(predictions.tables(lambda table: b"".join(map(_json_line, table.to_pylist()))))


def _json_line(record: dict[str, object]) -> bytes:
    return json.dumps(plain(record), allow_nan=False).encode() + b"\n"


class Answerer:
    """Answers each line of JSON as it comes, for a program at the other end of a pipe.

    Each kind of note is passed to `tell` once, when a line first calls for it.
    """

    def __init__(self, model: AnyModel, request: Request, tell: Callable[[list[Note]], None]) -> None:
        fitted = _regression_of(model)
        if fitted.design.formula.shifts:
            raise Unsupported(
                "Answers line by line", "a model that has lags", "They come from other rows: give a file."
            )
        self._model = model
        self._request = request
        self._tell = tell
        self._server = Server(fitted)
        may_be_arbitrary = request.keep_going and Dependencies.of(fitted.of_columns).names
        self._is_plain = isinstance(model, FittedModel) and not (
            request.interval or may_be_arbitrary or fitted.can(Ability.CLASSES)
        )
        self._absent = dict.fromkeys(Reader(fitted.design.of_columns, NO_OPTIONS, response=False).optional)
        self._known = {*fitted.design.roles, *request.keep, *([request.weights] if request.weights else [])}

    def answers(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """Blank lines are passed over. A line is read only when the one before has been answered."""
        for row, line in enumerate(filter(bytes.strip, lines), start=1):
            record: Record = {}
            try:
                record = _parsed(line)
                results = self._results(record)
            except DataError as error:
                if not self._request.keep_going:
                    message = f"{error.finding}. {error.advice}" if error.finding else error
                    raise DataError(f"Line {row}: {message}") from None
                results = dict.fromkeys(self._request.results) | {"reason": error.finding or str(error)}
            yield _json_line({"row": row, **{name: record.get(name) for name in self._request.keep}, **results})

    def _results(self, record: Record) -> Record:
        """A key that `impute` fills in may be left out. Any other is needed, in case it was misspelt."""
        request = self._request
        refuse_misspelt(record, self._absent, self._known, "It")
        record = self._absent | record
        if self._is_plain:
            with suppress(DataError) if request.keep_going else nullcontext():
                prediction, notes = self._server.predict(record, request.back_transform, request.unseen, request.on)
                if not (request.keep_going and math.isnan(prediction)):  # which calls for a reason
                    self._tell(notes)
                    return dict.fromkeys(request.results) | {"prediction": prediction}
        predictions = Predictions(self._model, [record], replace(request, keep=()))
        ((results,),) = predictions.tables(lambda table: table.select(predictions.results).to_pylist())
        self._tell(self._server.untold(note for note in predictions.notes if note.code != "refused"))
        return dict(results)


def _parsed(line: bytes) -> Record:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        raise DataError.of("It is not JSON", "", "Write one object on each line.") from None
    if not isinstance(record, dict):
        raise DataError.of("It is not a JSON object", "", 'Write each row as {"column": value, ...}.')
    return record
