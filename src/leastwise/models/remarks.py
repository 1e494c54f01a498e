"""The wording of the notes on a fit."""

import math

import numpy as np

from ..errors import Note, counted, listed
from ..formula.design import Design
from ..inference.goodness import Goodness
from ..numerics.factor import Factor
from ..numerics.profile import FAINT, Profile
from ..numerics.types import Array
from ..solvers.driver import Solver

FRAGILE = Note(
    "imprecise",
    "Columns with little or no penalty are dependent, or too nearly so for this method: their coefficients, and the "
    "errors, may be far off. Penalise them more, centre the variables, or use poly().",
    warn=True,
)


def imprecise(doubt: float, has_rows: bool) -> Note:
    digits = f"only about {10 - math.log10(doubt):.0f} digits" if doubt < 1e9 else "none of their digits"
    remedy = "Centre the variables, or use poly()." if has_rows else "More precision needs the old rows: fit all again."
    return Note("imprecise", f"The fit is so nearly singular or exact that its numbers keep {digits}. {remedy}", True)


def diverged(name: str, count: int, solver: Solver | None) -> Note:
    step = getattr(solver, "step", None)
    remedy = f"Use a smaller step than {step:g}, or the default." if step else "Use less momentum or a smaller step."
    return Note(
        "diverged", f"{name} diverged after {counted(count, 'iteration')}, so there are no estimates. {remedy}", True
    )


def out_of_iterations(name: str, count: int, solver: Solver | None) -> Note:
    remedy = "Raise max_iter or tol, or use the default solver." if solver else "Use a larger penalty."
    if name == "gd" and not getattr(solver, "momentum", 0):
        remedy = "Raise max_iter, add momentum=0.9, or use the default solver."
    message = f"{name} did not converge in {counted(count, 'iteration')}; these are its last values, not the solution."
    return Note("not_converged", f"{message} {remedy}", warn=True)


def stalled(name: str, share: float) -> Note:
    size = f"{share:.1%}" if share < 10 else "far"
    message = f"{name} met its stopping rule but did not converge: its objective is {size} above the minimum."
    return Note("not_converged", f"{message} Lower tol, raise the step, or use the default solver.", warn=True)


def approximate(name: str, distance: float) -> Note:
    message = f"{name} stopped near the minimum: estimates may be up to {distance:.2g} standard errors from it."
    return Note("approximate", f"{message} A lower tol gets closer.", warn=distance > 0.5)


def _equation(column: int, alias: Array, names: tuple[str, ...]) -> str:
    parts = []
    for j in [*np.flatnonzero(alias[1:]) + 1, 0]:
        if j != column and alias[j]:
            size = f"{abs(alias[j]):.{7 if j else 13}g}"
            parts.append(
                ("- " if alias[j] > 0 else "+ ") + (size if not j else f"{size}*{names[j]}".removeprefix("1*"))
            )
    return f"{names[column]} = {' '.join(parts).removeprefix('+ ') or '0'}"


def on_columns(design: Design, profile: Profile, factor: Factor | None, penalised: bool) -> list[Note]:
    notes = []
    if factor and len(factor.aliased) and not penalised:
        equations = [_equation(j, alias, design.names) for j, alias in zip(factor.aliased[:8], factor.aliases)]
        message = (
            f"Not estimable, and left out: {listed(design.names[j] for j in factor.aliased)}. In these rows "
            f"{'; '.join(equations)}. No term in such an equation can be read alone."
        )
        notes.append(Note("aliased", message, warn=True))
    if profile.ordinary:
        return notes
    spread = profile.spread(design.intercept)
    if penalised and not spread[:-1].all():
        names = listed(design.names[j + 1] for j in np.flatnonzero(spread[:-1] == 0)[:1000])
        notes.append(Note("constant_column", f"Constant in these rows, so with coefficient 0: {names}."))
    if (faint := np.flatnonzero((spread > 0) & (spread < FAINT * np.abs(profile.mean)))).size:
        names = listed((*design.names[1:], design.response)[j] for j in faint)
        message = f"{names} varies only in its last few digits, so rounding in the data limits the result."
        notes.append(Note("few_digits", message, warn=True))
    return notes


def on_fit(design: Design, goodness: Goodness) -> list[Note]:
    notes = []
    if goodness.df_resid <= 0:
        message = (
            f"There are no residual degrees of freedom in {counted(goodness.n, 'row')}, so inference is undefined."
        )
        notes.append(Note("no_residual_df", message, warn=True))
    elif goodness.rss + goodness.explained == 0:
        message = f"{design.response} is constant, so R-squared and the tests are undefined."
        notes.append(Note("constant_response", message, warn=True))
    elif goodness.rss == 0:
        message = "The fit is exact to within rounding: standard errors are 0, and tests and checks are undefined."
        notes.append(Note("exact_fit", message, warn=True))
    elif goodness.rss > 0 and math.isnan(goodness.df_model):
        message = "The problem is too large to count effective degrees of freedom, so sigma and AIC are undefined."
        notes.append(Note("unknown_df", message))
    if not goodness.centred:
        message = "With no intercept, R-squared is uncentred: it is not comparable with that of a model that has one."
        notes.append(Note("uncentred", message))
    return notes


def log_scale(design: Design, what: str) -> Note:
    message = (
        f"{what} on the scale of {design.response}. For the original units, pass back_transform='median' or 'mean'"
    )
    return Note("log_scale", f"{message} (--back-transform).", warn=True)
