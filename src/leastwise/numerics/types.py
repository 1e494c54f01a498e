"""Shared names for arrays and rounding."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
EPS = 2.0**-52
