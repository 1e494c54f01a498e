"""Writing a file whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from .errors import DataError, OptionError


@contextmanager
def atomically(path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once the block ends well. A pipe or a device is written directly.

    `inputs` are files that it may not replace.
    """
    target = os.path.expanduser(path)
    if os.path.isfile(target) and any(os.path.exists(name) and os.path.samefile(name, target) for name in inputs):
        raise OptionError(f"Writing {os.fspath(path)} would overwrite an input: the model's data. Name another file.")
    special = os.path.exists(target) and not os.path.isfile(target)
    target = target if special else os.path.realpath(target)
    draft = os.path.join(os.path.dirname(target), f".leastwise-{secrets.token_hex(6)}")
    try:
        with open(target if special else draft, "wb" if special else "xb") as file:
            yield file
            if not special:
                file.flush()
                os.fsync(file.fileno())
        if not special:
            with suppress(FileNotFoundError):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            os.replace(draft, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from None
    except UnicodeEncodeError as error:
        raise DataError(f"Cannot write {os.fspath(path)}: {error.object[:60]!a} is not valid Unicode.") from None
    finally:
        with suppress(OSError):
            os.remove(draft)
