"""The readers of files, one module for each family of formats, and the choice among them."""

import re
from importlib import import_module

from ...core.errors import DataError, Unsupported
from ...core.front import option
from ..columns import file_option
from ..options import FORMATS
from ..source import fold
from .file import DataFile
from .table import Grid, Table

_PACKED = {
    "gz": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ",
    "zst": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK\x03\x04",
}


def open_table(file: DataFile) -> Table:
    """Open a file in its format. Its contents are compared with other formats only to explain a failure."""
    name = file.format
    module, _, reader = FORMATS[name].reader.partition(".")
    kind: type[Table] = getattr(import_module(f".{module}", __package__), reader)
    given = [each for each in ("rows", "footer", "subheader", "names", "strip_flags") if getattr(file.options, each)]
    if given and not issubclass(kind, Grid):
        raise Unsupported(
            option(given[0]),
            f"{file.title}, which is {FORMATS[name].title}",
            "It is for delimited text and workbooks: leave it out.",
        )
    if kind.spooled and file.options.scheduler:
        raise Unsupported(
            option("scheduler"), FORMATS[name].title, "One process reads it, in flat memory: leave it out."
        )
    if kind.spooled:  # opening and closing it here would release the locks of the user's own connection to it
        return kind(file)
    if file.options.table is not None:
        raise Unsupported(option("table"), f"{file.title}, which is {FORMATS[name].title}", "It is for databases.")
    try:
        table = kind(file)
    except DataError:
        _refuse_mislabelled(file, name)
        raise
    if file.wanted and file.wanted.isdisjoint(map(fold, table.names)):
        _refuse_mislabelled(file, name, signed_only=True)
    return table


def _refuse_mislabelled(file: DataFile, taken_for: str, signed_only: bool = False) -> None:
    with file.open_bytes() as (stream, _):
        start = stream.read(256).removeprefix(b"\xef\xbb\xbf")
    expected = FORMATS[taken_for]
    opening = f"{file.title} was read as {expected.title}, but looks like"
    for name, kind in FORMATS.items():
        if kind.signature and re.match(kind.signature, start, re.DOTALL):
            if kind.reader == expected.reader:
                return
            locked = " If it has a password, save it without one." if name == "xls" else ""
            raise DataError(f"{opening} {kind.title}. Read it with {file_option(format=name)}.{locked}") from None
    for ending, signature in _PACKED.items():
        if re.match(signature, start) and taken_for not in ("xlsx", "ods"):
            raise DataError(f"{opening} compressed data. Save it under a name that ends in .{ending}.") from None
    if re.match(rb"\s*<(!doctype|html|table|\?xml)", start, re.IGNORECASE):
        raise DataError(f"{opening} a web page or XML. Save its table as CSV or .xlsx.") from None
    is_text = b"\n" in start and not re.search(rb"[\0-\x08]", start)
    if is_text and expected.signature and not signed_only and not taken_for.startswith("json"):
        raise DataError(f"{opening} plain text. Read it with {file_option(format='csv')}.") from None
