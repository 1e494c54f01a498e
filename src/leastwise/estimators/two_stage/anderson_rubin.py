"""The values of a coefficient that Anderson and Rubin's (1949) test accepts, however weak the instruments are.

The test of b is that of the instruments in the regression of y − bx on all exogenous columns. Their effects g are
linear in b, and their covariance Ω is quadratic. So g'Ω⁻¹g meets its critical value c only where cΩ − gg', a matrix
that is quadratic in b, is singular. Those points are eigenvalues, and no search can miss a piece of the set.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...core.errors import Note, OptionError, Unsupported, listed, require_number
from ...core.front import options
from ...core.notation import confidence_level, f_test, number
from ...core.result import Columns, Result
from ...dataset.opening import NewData
from ...formula.hypotheses import find_term
from ...inference.abilities import Ability
from ...inference.covariance import Errors, Wald
from ...inference.goodness import NAN
from ...model.assembly import covariance_of
from ...model.fitted import FittedModel
from ...model.rows import ABSENT_ROWS, training_rows
from ...numerics.types import Array
from .diagnostics import InstrumentTests

Piece = tuple[float, float]

_MEANINGS = {
    "whole line": "The instruments are too weak to rule out any value.",
    "two rays": "The instruments are too weak to bound it: only the values in between are ruled out.",
    "ray": "The instruments are too weak to bound it on both sides.",
    "several pieces": "The values between the pieces are ruled out.",
    "empty": "Every value is ruled out, so the instruments disagree: one may affect the response directly.",
    "undefined": "The fit is exact, or the covariance lacks the rank to test the instruments.",
}


@dataclass(frozen=True, repr=False, kw_only=True)
class WeakInterval(Result):
    """Anderson and Rubin's confidence set, from `Fit.weak_interval`. In JSON an infinite end is null.

    Attributes:
        term: The endogenous term.
        shape: "interval", "ray", "two rays", "whole line", "several pieces", "empty" or "undefined".
        pieces: The low and high end of each part of the set, in order.
        ci_low: The least value in the set, which may be -inf; NaN if there is none.
        ci_high: The greatest. If there are several pieces, not all values in between are in the set.
        f: The test of the coefficient being 0.
        df: The number of instruments.
        df_resid: The denominator's degrees of freedom.
        p: Of that test.
        level: Of the set.
        errors: Which standard errors it rests on.
        notes: What it means if the set is not an interval.
    """

    term: str
    shape: str
    pieces: tuple[Piece, ...]
    ci_low: float
    ci_high: float
    f: float
    df: int
    df_resid: float
    p: float
    level: float
    errors: Errors
    notes: tuple[Note, ...]

    @property
    def in_words(self) -> str:
        """The set as it is printed."""
        return _in_words(self.pieces) or ("none" if self.shape == "empty" else self.shape)

    def _title(self) -> str:
        return f"Anderson-Rubin {confidence_level(self.level)} set for {self.term} ({self.errors.kind} errors)"

    def _columns(self) -> Columns:
        lows, highs = zip(*self.pieces or [(NAN, NAN)])
        return {
            "term": [self.term] * len(lows),
            "ci_low": list(lows),
            "ci_high": list(highs),
            "p": [self.p] * len(lows),
        }

    def _parts(self) -> list[str]:
        test = f_test(f=self.f, df=self.df, df_resid=self.df_resid, p=self.p)
        return [f"Values: {self.in_words}", f"Test of {self.term} = 0: {test}"]


def _in_words(pieces: Iterable[Piece]) -> str:
    def written(low: float, high: float) -> str:
        if low == -math.inf:
            return "any" if high == math.inf else f"up to {number(high)}"
        return f"from {number(low)} upward" if high == math.inf else f"{number(low)} to {number(high)}"

    return ", and ".join(written(*piece) for piece in pieces)


def weak_interval(model: FittedModel, term: str, level: float | None, data: NewData | None) -> WeakInterval:
    feature = Ability.WEAK_INTERVAL.value
    if refusal := model.refusal(Ability.WEAK_INTERVAL):
        raise Unsupported(feature, refusal.setting, "They need instruments, as in y ~ w | x ~ z.")
    level = model.level if level is None else level
    require_number("level", level, 0, 1, ends="()")
    endogenous = [model.design.names[slot] for slot in model.design.endogenous]
    if find_term(str(term), endogenous) is None:
        raise OptionError(f"{term!r} is not endogenous in this fit. Name {listed(endogenous)}.")
    if endogenous[1:]:
        raise Unsupported(feature, "several endogenous columns", "The test is of all their coefficients at once.")
    if model.vcov.errors.lags_option == "auto":
        remedy = f"The lags would change with the value tested. Fit with a number of them, such as {options(lags=4)}."
        raise Unsupported(feature, options(lags="auto"), remedy)
    covariance = covariance_of(model)
    rows = training_rows(model, data) if covariance else ABSENT_ROWS
    tests = InstrumentTests(model.solution, covariance or model.estimator.default_covariance, rows)
    if not tests.columns.estimable:
        raise OptionError(f"{endogenous[0]} has no estimate: the other terms determine it in these rows.")
    return accepted_values(tests, endogenous[0], level)


def accepted_values(tests: InstrumentTests, term: str, level: float) -> WeakInterval:
    """The set for a fit that has one endogenous column."""
    from scipy.special import fdtri

    test = _Test.of(tests)
    at_zero = Wald(test.f(-test.centre / test.unit), test.df, test.df_resid)
    critical = fdtri(test.df, test.df_resid, level)
    spans = test.spans(critical) if test.is_defined else []
    pieces = _joined(span for span, f in spans if not f > critical)
    shape = _shape(pieces) if test.is_defined else "undefined"
    notes = [Note("weak_interval", _MEANINGS[shape], warn=True)] if shape in _MEANINGS else []
    if untested := _joined(span for span, f in spans if math.isnan(f)):
        message = f"Some values cannot be tested, since the variance comes out negative: {_in_words(untested)}."
        notes.append(Note("undefined_test", f"{message} They are in the set. Cluster one way only.", warn=True))
    return WeakInterval(
        term=term,
        shape=shape,
        pieces=tuple(pieces),
        ci_low=pieces[0][0] if pieces else NAN,
        ci_high=pieces[-1][1] if pieces else NAN,
        f=at_zero.f,
        df=test.df,
        df_resid=test.df_resid,
        p=at_zero.p,
        level=level,
        errors=test.errors,
        notes=tuple(notes),
    )


def _joined(spans: Iterable[Piece]) -> list[Piece]:
    """Spans in order, with those that touch made one."""
    pieces: list[Piece] = []
    for low, high in spans:
        pieces.append((pieces.pop()[0] if pieces and pieces[-1][1] == low else low, high))
    return pieces


def _shape(pieces: list[Piece]) -> str:
    shapes = {(0, 0): "empty", (1, 0): "interval", (1, 1): "ray", (1, 2): "whole line", (2, 2): "two rays"}
    return shapes.get((len(pieces), int(np.isinf(pieces).sum())), "several pieces")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Test:
    """The test of b = centre + unit·t, as polynomials in t. Their coefficients are then alike in size."""

    centre: float
    unit: float
    effects: Array  # g, by power of t
    covariances: Array  # Ω, likewise
    scale: float  # F over g'Ω⁻¹g
    df_resid: float
    errors: Errors

    @staticmethod
    def of(tests: InstrumentTests) -> "_Test":
        """Regress u = y − centre·x, v = unit·x and u − v. The three covariances give those at every t."""
        columns = tests.columns
        (x,) = columns.endogenous
        y = columns.layout.response()
        centre = float(columns.reduced_form.coef[0, -1])  # at which the residuals of u and x are uncorrelated
        left_of_x = columns.reduced(x).rss
        unit = math.sqrt(columns.reduced_form.rss / left_of_x) if left_of_x and columns.reduced_form.rss else 1.0
        v = unit * columns.columns([x])
        u = columns.columns([y]) - centre * columns.columns([x])
        of_u, of_v, of_difference = (tests.on_instruments(each, like=y) for each in (u, v, u - v))
        at_u = of_u.covariance
        at_v = of_v.covariance if left_of_x else np.zeros_like(at_u)
        mixed = of_difference.covariance - at_u - at_v if left_of_x else at_v
        probe = np.sqrt(at_u.diagonal())
        wald = of_u.vcov.wald(of_u.basis, probe)  # CR2 scales its F, and has df of its own
        return _Test(
            centre=centre,
            unit=unit,
            effects=np.array([of_u.effects, -of_v.effects]),
            covariances=np.array([at_u, mixed, at_v]),
            scale=wald.f / float(probe @ np.linalg.solve(at_u, probe)) if wald.f > 0 else NAN,
            df_resid=wald.df_resid,
            errors=of_u.vcov.errors,
        )

    @property
    def df(self) -> int:
        return len(self.effects[0])

    @property
    def is_defined(self) -> bool:
        return bool(np.isfinite(self.covariances).all() and self.scale > 0)

    def f(self, t: float) -> float:
        """The statistic; NaN where the covariance is not positive, as that of two-way clusters may not be."""
        effects = self.effects[0] + t * self.effects[1]
        covariance = self.covariances[0] + t * self.covariances[1] + t * t * self.covariances[2]
        if not (self.is_defined and np.linalg.eigvalsh(covariance)[0] > 0):
            return NAN
        return float(self.scale * effects @ np.linalg.solve(covariance, effects))

    def spans(self, critical: float) -> list[tuple[Piece, float]]:
        """All values of b, in spans within which the test has one outcome, each with F at a point inside it."""
        constant, slope = self.effects
        crossed = np.outer(constant, slope)
        squares = np.array([np.outer(constant, constant), crossed + crossed.T, np.outer(slope, slope)])
        roots = _singular_points(critical / self.scale * self.covariances - squares)
        ends = np.unique(np.r_[0.0, roots, _singular_points(self.covariances)])
        reach = 1 + 2 * np.abs(ends).max()
        statistics = [self.f(t) for t in (-reach, *(ends[1:] + ends[:-1]) / 2, reach)]
        spans = pairwise([-math.inf, *(self.centre + self.unit * ends).tolist(), math.inf])
        return list(zip(spans, statistics))


def _singular_points(powers: Array) -> Array:
    """Some values of t, among them all at which A + Bt + Ct² is singular. C itself may be, so this solves for 1/t."""
    size = powers.shape[1]
    companion = np.eye(2 * size, k=-size)
    companion[:size] = -np.linalg.solve(powers[0], np.c_[powers[1], powers[2]])
    inverses = np.linalg.eigvals(companion).real
    return np.asarray(1 / inverses[np.abs(inverses) > 1e-14])
