"""Handing functions to Numba, keeping what it compiles on disk, and telling a user who is kept waiting."""

import gc
import hashlib
import inspect
import os
import pickle
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numba
from numba.core import event, serialize
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.codegen import CPUCodegen, JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUContext
from numba.core.runtime import rtsys
from numba.core.typing.builtins import Range
from numba.core.typing.templates import infer_global
from numba.extending import typeof_impl

from . import instructions  # noqa: F401  (Numba must know them before it compiles)
from .lanes import LANES

ArgumentTypes = tuple[numba.types.Type, ...]
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

PATIENCE = 1.0  # seconds of compiling, over all kernels


@cache
def _sources_digest(own_file: Path) -> bytes:
    """A digest of what a kernel is compiled from: its own file, this folder and the one above, and Numba."""
    digest = hashlib.sha256(numba.__version__.encode())
    kernels = Path(__file__).parent
    for path in [own_file, *sorted(kernels.glob("*.py")), *sorted(kernels.parent.glob("*.py"))]:
        digest.update(path.read_bytes())
    return digest.digest()


class _Packing(CompileResultCacheImpl):
    """Numba's way to turn machine code into bytes and back, without its demand for a folder that can be written."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._lineno = function.__code__.co_firstlineno


class KernelCache(NullCache):
    """The cache of one function, as Numba's dispatcher calls it.

    Numba's own stops the program at a damaged file or a full disk, ignores a folder that it cannot write, and does not
    notice that a helper in another file has changed. Here each signature and target has one file, which is used only
    if its checksum fits both its contents and the present sources. Anything else is a miss.
    """

    on_unsaved: ClassVar[Callable[[list[Path]], None] | None] = None  # is told of folders that all refused a kernel

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._source = Path(inspect.getfile(function))
        self._packing = _Packing(function)

    def load_overload(self, signature: ArgumentTypes, context: CPUContext) -> CompileResult | None:
        name = self._file_name(signature, context.codegen())
        for folder in self._folders():
            try:
                contents = (folder / name).read_bytes()
            except OSError:
                continue
            payload = contents[_CHECKSUM_BYTES:]
            if contents[:_CHECKSUM_BYTES] == self._checksum(name, payload):
                rtsys.initialize(context)  # all that compiled code needs; the rest of Numba is slow to load
                return self._packing.rebuild(context, pickle.loads(payload))
        return None

    def save_overload(self, signature: ArgumentTypes, compiled: CompileResult) -> None:
        if not self._packing.check_cachable(compiled):
            return
        name = self._file_name(signature, compiled.codegen)
        payload = serialize.dumps(self._packing.reduce(compiled))
        for folder in self._folders():
            with suppress(OSError):
                return _write(folder / name, self._checksum(name, payload) + payload)
        if KernelCache.on_unsaved:
            KernelCache.on_unsaved(self._folders())

    def _folders(self) -> list[Path]:
        """Beside the source, or under NUMBA_CACHE_DIR; and the user's cache, for when that cannot be written."""
        beside = self._source.parent
        of_install = f"{beside.name}_{hashlib.sha256(bytes(beside)).hexdigest()[:16]}"
        chosen: str = vars(numba.config)["CACHE_DIR"]  # set from the environment, so unknown to type checkers
        first = Path(chosen, of_install) if chosen else beside / "__pycache__"
        users_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        return [first, Path(users_cache, "numba", of_install)]

    def _file_name(self, signature: ArgumentTypes, codegen: CPUCodegen) -> str:
        target = (codegen.magic_tuple(), LANES, sys.implementation.cache_tag)  # the processor, its features, Python
        key = repr(([str(kind) for kind in signature], target))
        return f"{self._source.stem}.{self._function.__name__}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"

    def _checksum(self, name: str, payload: bytes) -> bytes:
        return hashlib.sha256(_sources_digest(self._source) + name.encode() + payload).digest()


def _write(path: Path, contents: bytes) -> None:
    """All or nothing, so that another process never reads half."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex[:12]}.tmp")
    try:
        draft.write_bytes(contents)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


class _HelperLibrary(JITCodeLibrary):
    """A helper is optimised and turned into machine code within its callers, so neither is done for it alone."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a copy
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_final_module()


class _Compiler(Compiler):
    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        if self.state.flags.forceinline:
            self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__name__)
        was_collecting = gc.isenabled()
        gc.disable()  # sweeps over Numba's many objects would take an eighth of the time
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def dispatcher_of(function: Callable[..., object], cached: bool = True, **options: object) -> Callable[..., object]:
    """The function, to be compiled for the types of the arguments that it gets."""
    njit: Any = numba.njit  # its own types omit these options
    with global_compiler_lock:  # the first dispatcher sets up LLVM, which a fork must not interrupt
        dispatcher = njit(function, pipeline_class=_Compiler, **_OPTIONS, **options)
    if cached:
        dispatcher._cache = KernelCache(function)  # Numba has no public way to choose a cache
    # Numba would compile a callee again for each constant that it is passed. LLVM folds those in anyway.
    call_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: call_template(tuple(map(numba.types.unliteral, kinds)), named)
    return dispatcher


def recognise(deferred: type, as_range: Callable[..., object]) -> None:
    """Let kernels call the instances of a class, each of which has a dispatcher as its attribute `compiled`."""
    typeof_impl.register(deferred, lambda function, _: numba.typeof(function.compiled))
    infer_global(as_range, numba.types.Function(type("AsRange", (Range,), {"key": range})))


class _Notice(event.Listener):
    """Hears each step of Numba's compiler, and counts the time of those that it takes for our kernels."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._last_heard = 0.0
        self._depth = 0  # how many of our functions are being compiled, one inside another
        self._given = False

    def on_start(self, step: event.Event) -> None:
        self._count()
        self._depth += _compiles_kernel(step)

    def on_end(self, step: event.Event) -> None:
        self._count()
        self._depth -= _compiles_kernel(step)

    def _count(self) -> None:
        now = time.monotonic()
        if self._depth:
            self._seconds += now - self._last_heard
        self._last_heard = now
        if self._seconds > PATIENCE and not self._given:
            self._given = True
            if sys.stderr and sys.stderr.isatty():
                print("leastwise is compiling kernels for this machine. Later runs reuse them.", file=sys.stderr)


def _compiles_kernel(step: event.Event) -> bool:
    return step.kind == "numba:compile" and str(step.data["dispatcher"].py_func.__module__).startswith("leastwise.")


_notice = _Notice()
event.register("numba:compile", _notice)
event.register("numba:run_pass", _notice)
