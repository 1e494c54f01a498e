"""A result laid out but not yet rendered, and how its numbers are written."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Table:
    """The first column holds names, and the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footer: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Verdict:
    name: str
    verdict: str
    evidence: str
    advice: str


@dataclass(frozen=True)
class Page:
    title: str
    parts: Sequence[str | Table | Verdict]
    notes: Sequence[str] = field(default_factory=list)


def number(value: float | None, digits: int = 6) -> str:
    if value is None:
        return "-"
    if 10**digits <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"


def count(value: float | None) -> str:
    """Whole numbers with thousands marks; effective degrees of freedom with a fraction."""
    return "-" if value is None else f"{value:,.0f}" if value == int(value) else f"{value:,.2f}"


def chance(p: float | None) -> str:
    return "-" if p is None else "<1e-300" if p < 1e-300 else f"{p:.4f}" if p >= 0.001 else f"{p:.1e}"


def share(value: float | None) -> str:
    """R², with enough digits that it does not read as 1 unless it is."""
    digits = next((d for d in (4, 6, 9, 12) if value is None or value == 1 or round(value, d) != 1), 15)
    return "-" if value is None else f"{value:.{digits}f}"
