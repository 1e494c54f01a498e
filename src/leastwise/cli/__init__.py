"""The `leastwise` command."""

import dataclasses
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NoReturn

from ..core.errors import LeastwiseError, LeastwiseWarning
from ..core.front import command_front


def main() -> None:
    """Run the command as a process of its own."""
    _prepare_process()
    try:
        run(sys.argv[1:])
    finally:
        _drop_unwritable_output()
        gc.freeze()  # spares the exit a sweep over all of Numba


def run(arguments: list[str]) -> None:
    """Exit with 0 for a result, 2 for bad input, 3 for no convergence, 4 for an alarm and 130 when interrupted."""
    try:
        from .app import build_app

        # Notes are printed in place of warnings.
        with command_front(), warnings.catch_warnings(action="ignore", category=LeastwiseWarning):
            # Given the arguments, Typer leaves globs to us. On Windows it would expand even a quoted one, or a formula.
            build_app(arguments)(arguments, prog_name="leastwise")
    except (LeastwiseError, OSError) as error:
        _fail(str(error))
    except UnicodeEncodeError as error:
        _fail(f"Cannot write {error.object[:60]!a}, which is not valid Unicode. Correct it in the data or the flag.")
    except MemoryError:
        _fail("The model needs more memory than there is. Use fewer terms or levels.")
    except KeyboardInterrupt:
        sys.exit(130)


def _prepare_process() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(500_000)  # imports make many objects and no garbage
    # Compiling our dataclasses' methods would take a third of a small run. Python 3.13 has a quicker way of its own.
    if create := vars(dataclasses).get("_create_fn"):
        vars(dataclasses)["_create_fn"] = partial(_DeferredMethod, create)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own reserves 1 GB, which `ulimit -v` counts
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


class _DeferredMethod:
    """A method that `dataclasses` writes, compiled when it is first used. Most never are."""

    def __init__(self, create: Callable[..., Any], name: str, *arguments: object, **options: object) -> None:
        self.__name__ = name
        self._function = cache(partial(create, name, *arguments, **options))

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self._function().__get__(instance, owner)

    def __call__(self, *arguments: object) -> object:
        return self._function()(*arguments)


def _fail(message: str) -> NoReturn:
    with suppress(OSError):  # standard error may be on the same full disk
        print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)


def _drop_unwritable_output() -> None:
    """Python would try to write it once more on exit, print a traceback and change the exit code."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
