"""The `leastwise` command."""

import gc
import os
import signal
import sys
import warnings

from ..errors import LeastwiseError, LeastwiseWarning


def main() -> None:
    """Exit with 0 for a result, 2 for bad input, 3 for a solver that did not converge and 130 when interrupted."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.simplefilter("ignore", LeastwiseWarning)  # notes are printed instead
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own reserves 1 GB, which `ulimit -v` counts
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        from .commands import app

        app(prog_name="leastwise")
    except LeastwiseError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("Error: The model needs more memory than there is. Use fewer terms or levels.", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # spares the exit a sweep over all of Numba
