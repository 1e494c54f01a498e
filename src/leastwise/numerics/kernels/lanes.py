"""A SIMD register of doubles, and reads by address, for kernels.

Reading by address lets one compiled kernel serve C order, Fortran order and the separate columns of a data
frame without a copy. Explicit registers keep the order of every sum, which compensated arithmetic needs and
which rules out the compiler's own vectoriser.

Each function here stands for the one of its name in `instructions`, which describes it and needs Numba. A few
also run in Python, where a register is an array of any length and an address is a view of one.
"""

import os
from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np

from .roundoff import fma as fma


def _has_avx512() -> bool:
    """Whether the processor that Numba compiles for has AVX-512, found without Numba. A wrong answer costs speed."""
    if "NUMBA_CPU_FEATURES" in os.environ:
        return "+avx512f" in os.environ["NUMBA_CPU_FEATURES"].split(",")
    if os.environ.get("NUMBA_CPU_NAME") == "generic":
        return False
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    return not {"AVX512F", "X86_V4"}.isdisjoint([*extensions.get("baseline", []), *extensions.get("found", [])])


LANES = 8 if _has_avx512() else 4
REGISTER = 8 * LANES  # bytes


class Register(Protocol):
    """`LANES` doubles, as a kernel sees them. Arithmetic is lane by lane."""

    def __add__(self, other: Self) -> Self: ...
    def __sub__(self, other: Self) -> Self: ...
    def __mul__(self, other: Self) -> Self: ...
    def __truediv__(self, other: Self) -> Self: ...
    def __neg__(self) -> Self: ...


def _instruction(on_arrays: Callable[..., Any] | None = None) -> Callable[..., Any]:
    def in_python(*arguments: object) -> object:
        if on_arrays is None:
            raise TypeError("Only a compiled kernel has this instruction.")
        return on_arrays(*arguments)

    return in_python


add_totals = _instruction()
byte = _instruction()
gather = _instruction()
if_less = _instruction(lambda a, b, then, otherwise: np.where(a < b, then, otherwise))
lane = _instruction()
lesser = _instruction()
load = _instruction(np.copy)
magnitude = _instruction(np.abs)
peek = _instruction()
prefetch = _instruction(lambda address: None)
splat = _instruction(float)
square_root = _instruction(np.sqrt)
store = _instruction(np.copyto)
total = _instruction()
transpose = _instruction()
transpose_picked = _instruction()
transpose_shifted = _instruction()
