"""One file on disk: its bytes with any compression undone, and its text."""

import atexit
import bz2
import codecs
import gzip
import io
import lzma
import mmap
import os
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import PurePath
from typing import IO, Any

import numpy as np

from ...core.errors import DataError, LeastwiseError, listed
from ..columns import file_option
from ..options import BY_ENDING, FORMATS, UNREADABLE, File

STANDARD_INPUT = "/dev/stdin"
_SEARCHED = 1 << 22  # bytes at the end of a file, for a sign that it is two
LONGEST_LINE = 1 << 24  # bytes


class _JoinedStreams(io.RawIOBase):
    """Unpacks xz or bz2 streams in turn. Python's own readers end quietly at padding, or at a damaged later stream."""

    def __init__(self, start: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor], raw: IO[bytes]) -> None:
        self._start = start
        self._blocks = iter(partial(raw.read, 1 << 16), b"")
        self._stream = start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            if self._stream.eof:
                unpadded = (block.lstrip(b"\0") for block in chain([self._stream.unused_data], self._blocks))
                if not (packed := next(filter(None, unpadded), b"")):
                    return 0
                self._stream = self._start()
            elif not self._stream.needs_input:
                packed = b""
            elif not (packed := next(self._blocks, b"")):
                raise EOFError("its compressed data ends early")
            data = self._stream.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _open_zstd(raw: IO[bytes]) -> IO[bytes]:
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(raw, "zstd"))


def _open_zip(raw: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(raw)
    return archive.open(_table_in(archive))


def _table_in(archive: zipfile.ZipFile) -> str:
    """The name of an archive's one table. Hidden files and notes may lie beside it."""
    members = [PurePath(name) for name in archive.namelist() if not name.endswith("/")]
    visible = [member for member in members if not member.name.startswith(".")]
    tables = [
        member
        for member in visible
        if _ending(member.name) in BY_ENDING and member.stem.lower() not in ("readme", "license", "licence")
    ]
    found = [member.as_posix() for member in tables or visible]
    if len(found) != 1:
        raise DataError(f"{archive.filename} holds {listed(found) or 'nothing'}, not one table. Unpack one to read it.")
    return found[0]


_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gz": gzip.open,
    "bz2": lambda raw: io.BufferedReader(_JoinedStreams(bz2.BZ2Decompressor, raw)),
    "xz": lambda raw: io.BufferedReader(_JoinedStreams(lzma.LZMADecompressor, raw)),
    "zst": _open_zstd,
    "zip": _open_zip,
}


def _ending(name: str) -> str:
    return os.path.splitext(name)[1][1:].lower()


class _CheckedText(io.BufferedIOBase):
    """The bytes of text, refused as soon as a line grows too long or they hold `nul`, which a crash leaves behind."""

    def __init__(self, stream: Any, title: str, nul: bytes | None) -> None:
        self._stream = stream
        self._title = title
        self._nul = nul
        self._line_length = 0

    def readable(self) -> bool:
        return True

    def read1(self, size: int | None = -1) -> bytes:
        data: bytes = self._stream.read1(size)
        if self._nul and self._nul in data:
            raise _has_nul(self._title)
        last_end = data.rfind(b"\n") if b"\n" in data else data.rfind(b"\r")
        self._line_length = len(data) - 1 - last_end + (self._line_length if last_end < 0 else 0)
        if self._line_length > LONGEST_LINE:
            raise _long_line(self._title)
        return data


def bounded_lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Each line of a pipe, as it comes."""
    while line := stream.readline(LONGEST_LINE + 1):
        if len(line) > LONGEST_LINE:
            raise _long_line("The input")
        yield line


def _has_nul(title: str) -> DataError:
    return DataError(
        f"{title} has NUL bytes, so it is damaged, or is not text in this encoding. Copy it again, or name its "
        f"encoding, as in {file_option(encoding='utf-16')}."
    )


def _long_line(title: str) -> DataError:
    return DataError(
        f"{title} has a line of more than {LONGEST_LINE >> 20} MB, which is the limit. Write one row on each line or, "
        f"if it is in another format, name that, as in {file_option(format='json')}."
    )


def rereadable(path: str, options: File) -> str:
    """The path of a file, or of a copy of what can be read only once, such as standard input."""
    if path != STANDARD_INPUT and os.path.isfile(path):
        return path
    return spooled(path, options.format in (None, "csv", "spaces", "jsonl"))


@cache
def spooled(path: str, has_lines: bool) -> str:
    if path == STANDARD_INPUT and sys.stdin is None:
        raise DataError("Cannot read standard input: it is closed.")
    with sys.stdin.buffer if path == STANDARD_INPUT else open(path, "rb") as stream:
        return _temporary_copy(_CheckedText(stream, "The input", None) if has_lines else stream)


def _temporary_copy(stream: Any) -> str:
    """The path of a copy that is kept until the process ends."""
    descriptor, path = tempfile.mkstemp(prefix="leastwise-")
    atexit.register(os.remove, path)
    with open(descriptor, "wb") as copy:
        copy.writelines(iter(partial(stream.read1, 1 << 20), b""))
    return path


@dataclass(frozen=True)
class DataFile:
    path: str
    title: str  # what the user calls it
    options: File
    wanted: frozenset[str]  # folded names that the header should hold

    @property
    def compressed(self) -> bool:
        return _ending(self.path) in _DECOMPRESSORS

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.options.encoding or "utf-8").name in ("utf-8", "utf-8-sig")

    @property
    def format(self) -> str:
        """As the option gives it, or else by the ending: "csv" for a.csv, a.csv.gz and a .zip that holds a.csv."""
        if self.options.format:
            return self.options.format
        name = os.path.splitext(self.path)[0] if self.compressed else self.path
        if _ending(self.path) == "zip":
            with self._explained(), zipfile.ZipFile(self.path) as archive:
                name = _table_in(archive)
        if (ending := _ending(name)) in UNREADABLE:
            raise DataError(f"Cannot read .{ending} files such as {self.title}. Save it as CSV, Parquet or .xlsx.")
        return BY_ENDING.get(ending, "csv")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            cause = str(getattr(error, "strerror", None) or error).rstrip(".")
            advice = " It may be truncated, damaged, or not compressed as its name says." if self.compressed else ""
            raise DataError(f"Cannot read {self.title}: {cause}.{advice}") from None

    @contextmanager
    def open_bytes(self) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
        """The contents, and a function that gives the share of the file read so far."""
        with self._explained(), open(self.path, "rb") as raw:
            total = os.fstat(raw.fileno()).st_size or 1
            with _DECOMPRESSORS[_ending(self.path)](raw) if self.compressed else raw as stream:
                yield stream, lambda: raw.tell() / total

    @contextmanager
    def open_text(self, has_lines: bool = True) -> Iterator[tuple[io.TextIOWrapper, Callable[[], float]]]:
        """The text past the lines to skip, with any line end as a newline, and the share read so far."""
        codec = self.options.encoding if self.options.encoding and not self.is_utf8 else "utf-8-sig"
        width = len("aa".encode(codec)) - len("a".encode(codec))
        nul = bytes(2 * width - 1)  # more zeros than two neighbouring characters can have
        try:
            with self.open_bytes() as (stream, done):
                checked: Any = _CheckedText(stream, self.title, nul) if has_lines else stream
                text = io.TextIOWrapper(checked, codec)
                for _ in zip(range(self.options.skip), text):
                    pass
                yield text, done
        except UnicodeError:
            raise self.wrong_encoding() from None

    @contextmanager
    def open_lines(self, undecoded: bool) -> Iterator[tuple[Callable[[int], bytes], Callable[[], float]]]:
        """As `open_text`, with a function that reads about so many bytes as whole lines of UTF-8. 0 reads one line.

        Decoding holds the GIL, so UTF-8 can be left `undecoded`. It is then unchecked, and lines may end in CRLF.
        """
        if not undecoded:
            with self.open_text() as (text, done):
                yield lambda size: (text.read(size) + text.readline()).encode(), done
            return
        with self.open_bytes() as (stream, done):
            for _ in zip(range(self.options.skip), stream):
                pass
            yield partial(self._whole_lines, stream), done

    def _whole_lines(self, stream: IO[bytes], size: int) -> bytes:
        data = b"".join([stream.read(size), stream.readline(LONGEST_LINE + 2)])  # unlike +, join frees the GIL
        if b"\0" in data:
            raise _has_nul(self.title)
        if len(data) - 2 - data.rfind(b"\n", 0, -1) > LONGEST_LINE:
            raise _long_line(self.title)
        if b"\r" in data:
            characters = np.frombuffer(data, np.uint8)
            if (characters.take(np.flatnonzero(characters == ord("\r")) + 1, mode="clip") != ord("\n")).any():
                return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return data

    def decoded(self, lines: bytes) -> str:
        """The text of what `open_lines` read."""
        try:
            return lines.replace(b"\r", b"").decode()
        except UnicodeError:
            raise self.wrong_encoding() from None

    def unpacked(self) -> str:
        """The path of the contents, for formats that are not read from start to end."""
        if not self.compressed:
            return self.path
        plain = DataFile(self.path, self.title, File(self.path), frozenset())
        return _unpack(plain, os.stat(self.path).st_mtime_ns)

    def refuse_joined(self, seam: bytes) -> None:
        """Libraries read only one of several files that were joined end to end. `seam` is what shows at the join."""
        with open(self.unpacked(), "rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            if contents.find(seam, max(1, len(contents) - _SEARCHED)) >= 0:
                raise DataError(f"{self.title} is several files joined end to end. Keep them apart, and use a glob.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn a library's errors into a message. On a damaged file they are of every kind."""
        try:
            yield
        except LeastwiseError:
            raise
        except Exception as error:
            raise self.damaged(str(error) or type(error).__name__) from None

    def wrong_encoding(self) -> DataError:
        return DataError(
            f"{self.title} is not {self.options.encoding or 'utf-8'} text, or is damaged. Name its encoding, as in "
            f"{file_option(encoding='cp1252')}: Windows often saves cp1252 or utf-16."
        )

    def damaged(self, cause: str) -> DataError:
        kind = FORMATS[self.format].title
        return DataError(
            f"Cannot read {self.title} as {kind}: {cause.strip().rstrip('.')}. It may be truncated or damaged: "
            "copy or save it again."
        )

    def empty(self) -> DataError:
        return DataError(f"{self.title} is empty: it has no header and no rows.")


@cache
def _unpack(file: DataFile, modified: int) -> str:
    """Unpack each version of a file only once, since a fit makes several passes."""
    with file.open_bytes() as (stream, _):
        return _temporary_copy(stream)
