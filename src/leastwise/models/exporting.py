"""Predictions streamed to CSV or Parquet, one row out for each row in."""

import os
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from ..data.columns import Batch
from ..data.parallel import ordered_map, serial_blas
from ..errors import Note, OptionError
from ..formula.rows import SourceRows
from ..numerics.block import merge
from .classifier import Classifier, class_codes
from .fit import Fit
from .prediction import Doubts, new_rows, prediction_notes, predictor
from .writing import atomically

Job = Callable[[Batch], tuple[list[Any], Doubts | None]]


def export(
    model: Fit | Classifier, data: Any, output: str | IO[bytes], interval: str | None, level: float, **options: Any
) -> tuple[Note, ...]:
    """Write the columns row, prediction and, with an interval, low and high."""
    import pyarrow as pa

    parquet = isinstance(output, str) and output.lower().endswith((".parquet", ".pq"))
    if isinstance(output, str) and not parquet and os.path.splitext(output)[1].lower() not in (".csv", ".txt", ""):
        raise OptionError(f"Predictions are written as .csv or .parquet, not as {output}.")
    if isinstance(model, Classifier):
        if interval or options["back_transform"] or options["weights"]:
            raise OptionError("A classifier predicts labels, so it takes no --interval, --back-transform or --weights.")
        rows, rule = new_rows(model.fits[0], data, None, False, None, options["unseen"]), model._rule
        labels = pa.array([label if parquet else _inert(label) for label in model.classes])
        schema = [("prediction", labels.type)]

        def job(batch: Batch) -> tuple[list[Any], Doubts | None]:
            codes = class_codes(rule, rows.reader(batch), batch)
            return [labels.take(pa.array(codes, mask=codes < 0))], None

    else:
        rows, predict = predictor(model, data, interval, level, **options)
        schema = [(name, pa.float64()) for name in ("prediction", "low", "high")[: 3 if interval else 1]]

        def job(batch: Batch) -> tuple[list[Any], Doubts | None]:
            lines, doubts = predict(batch)
            return [pa.array(line, mask=np.isnan(line)) for line in lines], doubts

    stream = _Stream(rows, job, pa.schema([("row", pa.int64()), *schema]))
    if isinstance(output, str):
        with atomically(output) as file:
            stream.write(file, parquet)
    else:
        stream.write(output, parquet)
    return () if isinstance(model, Classifier) else prediction_notes(model, predict, stream.doubts)


def _inert(label: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{label}" if isinstance(label, str) and label.startswith(("=", "+", "-", "@", "\t", "\r")) else label


class _Stream:
    def __init__(self, rows: SourceRows, job: Job, schema: Any) -> None:
        self._rows, self._job, self._schema = rows, job, schema
        self.doubts: Doubts | None = None

    def _tables(self, convert: Callable[[Any], Any]) -> Iterator[Any]:
        import pyarrow as pa

        def work(batch: Batch) -> tuple[Any, Doubts | None]:
            columns, doubts = self._job(batch)
            return convert(pa.table([np.arange(batch.size) + batch.start + 1, *columns], schema=self._schema)), doubts

        with serial_blas():
            for table, doubts in ordered_map(work, self._rows.batches()):
                self.doubts = merge(self.doubts, doubts)
                yield table

    def write(self, file: IO[bytes], parquet: bool) -> None:
        if parquet:
            from pyarrow.parquet import ParquetWriter

            with ParquetWriter(file, self._schema) as writer:
                for table in self._tables(lambda table: table):
                    writer.write_table(table)
            return
        header = ",".join(self._schema.names).encode() + b"\n"
        for text in self._tables(_as_csv):
            file.write(header + text)
            header = b""
        file.write(header)


def _as_csv(table: Any) -> bytes:
    import pyarrow as pa
    from pyarrow import csv

    sink = pa.BufferOutputStream()
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
    return bytes(sink.getvalue())
