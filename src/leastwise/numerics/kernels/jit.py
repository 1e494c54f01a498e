"""How kernels are declared. Numba is imported only when one has to be compiled or read from disk.

A kernel may call what is in its own file, in this folder and in the one above: its cache watches those sources.

Loading Numba takes far longer than a fit of a few thousand rows, and compiling longer still. So kernels first run as
Python, or give way to NumPy, until the data prove large or the process has gone on for a while. The two ways agree to
rounding. Which one a call takes depends on the sizes of the calls before it, and never on the clock, on threads or on
what is compiled already: a first run has to give the bits of a later one.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from ...core.lazy import lazy

F = TypeVar("F", bound=Callable[..., object])
Function = Callable[..., object]

_MANY_ROWS = 20_000


class _Allowance:
    """The seconds that this process may yet spend on doing without compiled kernels.

    While any are left, `thread_count` is 1, so that they are spent in one order.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def covers(self, seconds: float) -> bool:
        """Whether work that takes Python about this long should be left to it. If so, that time is spent."""
        self.seconds = max(self.seconds - seconds, 0.0)
        return self.seconds > 0

    def expect(self, rows: float | None) -> None:
        """Spend nothing on data that are known to need compiled kernels."""
        if rows and rows > _MANY_ROWS:
            self.end()

    def end(self) -> None:
        self.seconds = 0.0


python_allowance = _Allowance(seconds=1.5)


class Deferred:
    """A function that is handed to Numba, with these options, only when its compiled form is first needed."""

    by_numpy: Function | None = None

    def __init__(self, function: Function, **options: object) -> None:
        self.in_python = function
        self._options = options

    def __call__(self, *arguments: object) -> object:
        if self.by_numpy and np.ndarray in map(type, arguments):
            return self.by_numpy(*arguments)
        return self.in_python(*arguments)

    @lazy
    def compiled(self) -> Function:
        python_allowance.end()
        return _compiler().dispatcher_of(self.in_python, **self._options)


class Kernel(Deferred):
    """A function that is compiled when it is first called, unless the allowance covers its `seconds`."""

    seconds: Callable[..., float] | None = None

    def __call__(self, *arguments: object, **named: object) -> object:
        if python_allowance.seconds and self.seconds and python_allowance.covers(self.seconds(*arguments, **named)):
            with np.errstate(all="ignore"):
                return (self.by_numpy or self.in_python)(*arguments, **named)
        return self.compiled(*arguments, **named)


class _RareKernel(Kernel):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._own = _Allowance(seconds=0.05)

    def __call__(self, *arguments: object, **named: object) -> object:
        if self._own.seconds and self.seconds and self._own.covers(5e-4 + self.seconds(*arguments)):
            with np.errstate(all="ignore"):
                return self.in_python(*arguments)
        return super().__call__(*arguments)


def kernel(function: F) -> F:
    """Compile on first use and keep the result on disk. Arithmetic is strict IEEE."""
    return cast(F, Kernel(function))


def small_kernel(seconds: Callable[..., float], kind: Callable[[Any], Any] = kernel) -> Callable[[F], F]:
    """A kernel that is also sound Python, and takes that about `seconds(*arguments)`. It cannot use registers."""

    def declare(function: F) -> F:
        declared = kind(function)
        declared.seconds = seconds
        return cast(F, declared)

    return declare


def rare_kernel(seconds: Callable[..., float]) -> Callable[[F], F]:
    """A small kernel that a fit seldom calls. Python gives the same bits, and takes its first calls on any data."""
    return small_kernel(seconds, kind=_RareKernel)


def numpy_form(of: Any, seconds: Callable[..., float] | None = None) -> Callable[[F], F]:
    """Declare what Python runs in place of a helper that is given arrays, or of a kernel, in about `seconds`."""

    def declare(function: F) -> F:
        of.by_numpy = function
        of.seconds = seconds
        return function

    return declare


def at_once(start: Any, stop: Any) -> Iterable[Any]:
    """A `range` whose steps are independent. In Python it is one slice, so the loop's body runs once, on arrays."""
    return (slice(start, stop),)


def bare_kernel(function: F) -> F:
    """A kernel that allocates nothing. It skips the counting of references to arrays, over which threads contend."""
    return cast(F, Kernel(function, _nrt=False))


def loose_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, so that they vectorise."""
    return cast(F, Kernel(function, fastmath={"reassoc", "contract"}))


def helper(function: F) -> F:
    """A function that is inlined into the kernels that call it. Called from Python, it runs as Python."""
    return cast(F, Deferred(function, cached=False, no_cpython_wrapper=True, forceinline=True))


_importing = threading.RLock()
_held_over_fork = ExitStack()


@cache
def _compiler() -> ModuleType:
    # Numba logs as it compiles. Fork handlers run last to first, so ours has to follow the one that locks the logs.
    import logging  # noqa: F401

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
    with _importing:
        from . import compiler

        compiler.recognise(Deferred, as_range=at_once)
    return compiler


def _before_fork() -> None:
    """Wait for any thread that is importing Numba or compiling: in the child, it would hold its locks for ever."""
    _importing.acquire()
    _held_over_fork.callback(_importing.release)
    if lock := getattr(sys.modules.get(f"{__package__}.compiler"), "global_compiler_lock", None):
        _held_over_fork.enter_context(lock)


def _after_fork() -> None:
    with _importing:  # so that the next fork cannot begin before the stack is empty
        _held_over_fork.close()
