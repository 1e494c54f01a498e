"""What commands write: results to standard output, notes and progress to standard error, the rest to files."""

import json
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from typer import Exit

from ..core.errors import DataError, OptionError
from ..core.notation import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    import leastwise as lw

    from ..core.page import Page
    from ..core.result import Json, Result

_PATIENCE = 1.0  # seconds before a bar appears
_DOCUMENTS = (".docx", ".tex", ".md", ".html")


def show_result(result: "Result", as_json: bool, output: str | None = None, **parts: "Result | None") -> None:
    """Print a result, and then any further ones, whose names are their keys in its JSON.

    A document at `output` gets them all, and a file of numbers the last.
    """
    from ..core.result import page_of, plain

    results = [each for each in (result, *parts.values()) if each is not None]
    pages = list(map(page_of, results))
    if output:
        save_table(results[-1], pages, output)
    show_pages(result.to_dict() | plain(parts), pages, as_json)


def show_pages(record: "Json", pages: Sequence["Page"], as_json: bool) -> None:
    """Print the record as JSON or else the pages as text, and then the pages' notes."""
    from ..core.page import as_text

    if as_json:
        print_result(json.dumps(record, indent=2, allow_nan=False))
    else:
        print_result("\n\n".join(as_text(page, notes=False) for page in pages))
    print_notes(note for page in pages for note in page.notes)


def print_result(text: str) -> None:
    with writing_standard_output():
        print(text)


def print_notes(messages: Iterable[str]) -> None:
    for message in dict.fromkeys(messages):
        print(f"Note: {printable(message)}", file=sys.stderr)


@contextmanager
def writing_standard_output() -> Iterator[None]:
    """A failure to write, as on a full disk, becomes one message. A reader that stops early is no failure."""
    if sys.stdout is None:
        raise DataError("Cannot write to standard output: it is closed.")
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"Cannot write to standard output: {error.strerror or error}.") from None


def is_document(path: str) -> bool:
    """Whether --output asks for a table as it is printed, or for its numbers."""
    from ..data.table_writing import format_of

    is_printed = path.lower().endswith(_DOCUMENTS)
    if not is_printed and format_of(path) not in ("csv", "parquet"):
        raise OptionError(f"--output writes {', '.join(_DOCUMENTS)}, .csv or .parquet, not {path}.")
    return is_printed


def save_table(result: "Result", pages: Sequence["Page"], path: str) -> None:
    """Write the pages as one document, or else the result's numbers."""
    from ..core.page import as_docx, as_html, as_latex, as_markdown
    from ..core.writing import atomically
    from ..data.table_writing import write_tables

    if path == "-":
        raise OptionError("This command's --output takes the name of a file. To print the numbers, use --json.")
    if not is_document(path):
        write_tables(iter([result.to_frame("pyarrow")]), path, inputs=())  # the destination was checked before any work
        return
    first, *others = pages
    parts = [*first.parts, *(part for page in others for part in (page.title, *page.parts))]
    joined = replace(first, parts=parts, notes=list(dict.fromkeys(note for page in pages for note in page.notes)))
    markup = {"tex": as_latex, "md": as_markdown, "html": as_html}.get(path.rpartition(".")[2].lower())
    with atomically(path) as file:
        file.write(markup(joined).encode() if markup else as_docx(joined))


def save_figure(figure: "Figure", path: str) -> None:
    from ..core.writing import atomically

    with atomically(path) as file:
        figure.savefig(file, format=path.rpartition(".")[2].lower(), dpi=130)


def save_report(model: "lw.Fit", path: str) -> None:
    model.report(path, command=shlex.join(["leastwise", *sys.argv[1:]]))


def save_model(model: "lw.Fit | lw.Classifier", path: str, *, converged: bool) -> None:
    if converged:
        model.save(path)
    else:
        print_notes([f"{path} was not written, because the solver did not converge."])


def exit_unless(converged: bool) -> None:
    if not converged:
        raise Exit(3)


@contextmanager
def showing_progress() -> Iterator[None]:
    """On a terminal, show a bar for a pass that takes long, until that pass ends."""
    from ..numerics.parallel import progress

    began = time.monotonic()
    shown = ""

    def draw(done: float) -> None:
        nonlocal shown
        is_long = shown or (done < 0.9 and time.monotonic() > began + _PATIENCE)
        bar = f"Reading [{'#' * int(30 * done):30}] {done:4.0%}" if is_long and done < 1 else ""
        if bar != shown:
            print(f"\r{bar:{len(shown) + 1}}\r", end="", file=sys.stderr, flush=True)
            shown = bar

    if sys.stderr and sys.stderr.isatty():
        progress.set(draw)
    try:
        yield
    finally:
        draw(1)
