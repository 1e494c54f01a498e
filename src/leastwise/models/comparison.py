"""Several models side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..errors import DataError, Note, OptionError, issue
from ..formula.syntax import Call
from ..formula.terms import label_of
from ..inference.goodness import NAN
from ..numerics.block import Block
from .fit import Fit
from .nesting import nested_test, target
from .result import Result
from .revisit import revisit
from .testing import why_undefined

if TYPE_CHECKING:
    from ..present.page import Page


@dataclass(frozen=True)
class NestedTest:
    """Of the terms by which a model and the one before it differ, under the larger one's errors."""

    smaller: str
    larger: str
    f: float
    df: int
    df_resid: float
    p: float
    errors: str


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """`aic` and `bic` are on one scale: that of the plain response, if some models take its logarithm."""

    _kind = "comparison"
    names: tuple[str, ...]
    models: tuple[Fit, ...]
    terms: tuple[str, ...]
    aic: tuple[float, ...]
    bic: tuple[float, ...]
    tests: tuple[NestedTest, ...]
    stars: bool
    notes: tuple[Note, ...]

    def _rendered(self, style: str) -> str:
        from ..present import render

        page: Page = self._page()
        return str(getattr(render, f"as_{style}")(page))

    def to_markdown(self) -> str:
        return self._rendered("markdown")

    def to_html(self) -> str:
        return self._rendered("html")

    def to_latex(self) -> str:
        """A tabular that needs no package."""
        return self._rendered("latex")


def compare(
    *fits: Fit,
    names: Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    stars: bool = False,
) -> Comparison:
    """A table of models of the same rows, with an F test between neighbours that are nested.

    keep, drop: terms or coefficients to show or to hide. stars: mark p below 0.05, 0.01 and 0.001.
    """
    if len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = tuple(fits[0])
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise OptionError("compare takes one or more results of lw.fit.")
    names = tuple(f"({i + 1})" for i in range(len(fits))) if names is None else tuple(map(str, names))
    if len(set(names)) != len(fits):
        raise OptionError(f"names must hold {len(fits)} different names, one for each model.")
    for name, fit in zip(names[1:], fits[1:]):
        _require_same_rows(names[0], fits[0], name, fit)
    shifts, notes = _jacobians(fits)
    notes += [replace(n, message=f"Model {name}: {n.message}") for name, fit in zip(names, fits) for n in fit._failures]
    tests = []
    for pair in zip(zip(names, fits), zip(names[1:], fits[1:])):
        (small, smaller), (large, larger) = sorted(pair, key=lambda named: -named[1].df_resid)
        if test := nested_test(smaller, larger):
            tests.append(NestedTest(small, large, test.f, test.df, test.df_resid, test.p, larger.errors.kind))
            notes += why_undefined(larger, {f"{large} against {small}": test})
        else:
            notes.append(Note("not_nested", f"No F test between {small} and {large}: they are not known to be nested."))
    every = list(dict.fromkeys(term for fit in fits for term in fit.terms))
    hidden = _matching(drop, every, fits)
    terms = [term for term in (every if keep is None else _matching(keep, every, fits)) if term not in hidden]
    aic, bic = (tuple(getattr(fit, name) + shift for fit, shift in zip(fits, shifts)) for name in ("aic", "bic"))
    issue(note for note in notes if note.code != "undefined_test")
    return Comparison(names, fits, tuple(terms), aic, bic, tuple(tests), bool(stars), tuple(notes))


def _matching(wanted: str | Sequence[str], every: list[str], fits: Sequence[Fit]) -> list[str]:
    from ..formula.hypotheses import find_term, no_such_term

    found: list[str] = []
    for name in [wanted] if isinstance(wanted, str) else wanted:
        own = [fit._design.names[j] for fit in fits for j in fit._design.places(name)]
        if not own and find_term(name, every) is None:
            raise OptionError(no_such_term(name, every))
        found += own or [name]
    return list(dict.fromkeys(found))


def _require_same_rows(first_name: str, first: Fit, name: str, fit: Fit) -> None:
    a, b = first._profile, fit._profile
    if a.n != b.n:
        cause = f"{a.n:,} and {b.n:,} of them"
    elif first._checksum != fit._checksum:
        cause = "they leave out different ones"
    elif not math.isclose(
        a.log_weight - a.n * math.log(a.weight), b.log_weight - a.n * math.log(b.weight), rel_tol=1e-11
    ):
        cause = "their weights differ"
    elif target(first) == target(fit) and not (
        math.isclose(a.squares[-1] / a.weight, b.squares[-1] / b.weight, rel_tol=1e-9)
        and abs(a.mean[-1] - b.mean[-1]) <= 1e-9 * a.spread(False)[-1]
    ):
        cause = "their responses have different values"
    else:
        return
    raise DataError(
        f"Models {first_name} and {name} were fitted to different rows ({cause}), so they cannot be compared. "
        "Fit both to the same rows: drop those with missing values first, or give both the same subset=."
    )


def _jacobians(fits: Sequence[Fit]) -> tuple[list[float], list[Note]]:
    """What puts each AIC on the scale of the plain response: −2 Σ log |d log(y) / dy|."""
    if len({fit._design.response for fit in fits}) == 1:
        return [0.0] * len(fits), []
    shifts, plain = [], set()
    for fit in fits:
        design, node = fit._design, fit._design.formula.response
        log_base = design.log_base
        plain.add(label_of(node.arguments[0] if design.log_response and isinstance(node, Call) else node))
        shifts.append(
            2 * (log_base * _sum_of_response(fit) + fit.n * math.log(log_base)) if design.log_response else 0.0
        )
    if len(plain) > 1 or any(map(math.isnan, shifts)):
        message = "The responses differ, so AIC and BIC cannot rank these models, and R-squared cannot either."
        return [NAN] * len(fits), [Note("different_responses", message, warn=True)]
    message = (
        f"AIC and BIC include the Jacobian, which puts all on the scale of {plain.pop()}. R-squared is not comparable."
    )
    return shifts, [Note("jacobian", message)]


def _sum_of_response(fit: Fit) -> float:
    if not (fit._design.use.weights or fit._design.formula.offsets):
        return float(fit._profile.mean[-1] * fit.n)

    def summarise(block: Block) -> float:
        return block.total(block.plus_offset(block.response))

    return revisit(fit, None).reduce(summarise) if fit._rows else NAN
