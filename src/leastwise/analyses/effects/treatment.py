"""The effects of a treatment that starts at different times: means of those of each cohort in each period.

Each cohort and period counts for its rows, with their weights (Sun and Abraham, 2021).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...core.canvas import Axes, Figure
from ...core.errors import Note, Unsupported, listed, require_choice
from ...core.front import option, options
from ...core.interval_plots import Series, event_figure
from ...core.notation import confidence_level, f_test, number
from ...formula.staggered import Cell, Staggered
from ...inference.abilities import Ability
from ...inference.contrasts import Contrasts
from ...model.fitted import FittedModel
from ..hypotheses import JointTest, require_tests, why_undefined
from .estimates import Family, level_for, response_name
from .predictors import Value
from .table import Estimates, table_of

_NOTES_OF_FIT = ("always_treated", "no_controls", "no_period_effects", "few_clusters", "no_design_df")
_FEW_TREATED = 10  # clusters behind one row of an event study
_TITLES = {None: "Mean effect on the treated", "time": "Event study", "cohort": "Mean effect on each cohort"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effects(Estimates):
    """A table like that of means, from `Fit.effects`.

    Attributes:
        kind: "effects".
        title: What the rows estimate.
        details: What they are measured from, and the test of the periods before.
        formula: The fit's.
        errors: Which standard errors these are.
        level: Of the intervals.
        adjust: "none": each interval is for its own row.
        rows: The estimates, labelled by "time" or "cohort".
        notes: Remarks, such as which rows were left out.
        before: For an event study, the test that all effects before the start are 0; None if it has none.
    """

    before: JointTest | None = None

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw the effects with their intervals: along the time since the start, or one above another.

        Args:
            ax: Matplotlib axes to draw in.

        Returns:
            A Matplotlib figure.
        """
        if "time" not in self.rows[0].labels:
            return super().plot(ax=ax)
        reference = max(_reference_times(_staggered(self._family.model)))
        points = {reference: (0.0, 0.0, 0.0)} | {row["time"]: (row.estimate, row.ci_low, row.ci_high) for row in self}
        times = sorted(points)
        estimate, low, high = np.array([points[time] for time in times]).T
        series = Series(x=np.array(times, float), estimate=estimate, low=low, high=high)
        title = f"Event study, {confidence_level(self.level)} intervals"
        hollow = None if reference in self["time"] else reference
        return event_figure(series, hollow, title, "Time since the start", f"Effect on {self._family.response}", ax)


def treatment_effects(model: FittedModel, by: str | None = None, level: float | None = None) -> Effects:
    require_choice("by", by, ["time", "cohort", None])
    staggered = _staggered(model)
    model.require(Ability.PREDICTION)
    require_tests(model)
    slots = cell_slots(model)
    groups: dict[float | None, list[int]] = {}
    for cell, slot in slots.items():
        if by == "time" or cell.is_treated:
            groups.setdefault({None: None, "time": staggered.time(cell), "cohort": cell.first}[by], []).append(slot)
    if not groups:
        raise Unsupported("effects()", "a fit that uses no treated row")
    keys = sorted(groups, key=lambda key: key or 0)
    family = Family(
        model=model,
        kind="effects",
        title=_TITLES[by],
        response=response_name(model, unlogged=False, on="link"),
        contrasts=_means(model, [groups[key] for key in keys]),
        labels=[{} if by is None or key is None else {by: _label(staggered, by, key)} for key in keys],
        level=level_for(model, level),
        details=_details(model, staggered),
    )
    table = table_of(family)
    notes = [note for note in model.notes if note.code in _NOTES_OF_FIT]
    notes += [_with_cause(model, staggered, note) for note in table.notes]
    effects = Effects(**vars(replace(table, notes=tuple(notes))))
    return _with_test(effects, family) if by == "time" else effects


def has_effects(model: FittedModel) -> bool:
    """Whether `treatment_effects` has an answer."""
    can = model.design.staggered and model.can(Ability.PREDICTION) and model.can(Ability.TESTS)
    return bool(can and any(cell.is_treated for cell in cell_slots(model)))


def _staggered(model: FittedModel) -> Staggered:
    if staggered := model.design.staggered:
        return staggered
    remedy = "Add it, as in y ~ staggered(first_year, year) | unit + year. For marginal effects, use slopes."
    raise Unsupported("Effects of a treatment", "a formula that has no staggered()", remedy)


def cell_slots(model: FittedModel) -> dict[Cell, int]:
    """The slot of each cohort and period that has rows in the fit."""
    staggered = _staggered(model)
    cells = {name: cell for cell, name in staggered.cells.items()}
    shares = model.solution.profile.mean
    return {
        cells[name]: slot
        for term, slots in model.design.slots
        if term.parts[0].label == str(staggered.call)
        for name, slot in zip(term.parts[0].values, slots)
        if name in cells and shares[slot - 1] > 0
    }


def _means(model: FittedModel, groups: list[list[int]]) -> Contrasts:
    """The mean of each group of coefficients. The mean of a dummy is its share of the weighted rows."""
    matrix = np.zeros((len(groups), model.design.width + 2))
    for row, slots in zip(matrix, groups):
        row[slots] = model.solution.profile.mean[np.array(slots) - 1]
    return Contrasts(matrix / matrix.sum(axis=1, keepdims=True))


def _label(staggered: Staggered, by: str, value: float) -> Value:
    if by == "cohort" and staggered.dated:
        return staggered.label(value)
    return int(value) if value.is_integer() else value


def _reference_times(staggered: Staggered) -> set[float]:
    return {staggered.time(Cell(*each)) for each in staggered.references.items()}


def _details(model: FittedModel, staggered: Staggered) -> tuple[str, ...]:
    times = listed(map(number, sorted(_reference_times(staggered))))
    details = [f"Each cohort is measured from its last period before the start (time {times})"]
    if not model.estimator.link.is_linear:
        details.append("Effects are on the scale of the link")
    elif model.estimator.statistic != "mean":
        details.append(f"Effects are on the {model.estimator.statistic}")
    return tuple(details)


def _with_cause(model: FittedModel, staggered: Staggered, note: Note) -> Note:
    """A general note on missing numbers, with the cohorts or periods that are to blame."""
    if note.code not in ("not_estimable", "undefined_errors"):
        return note
    slots = cell_slots(model)
    found = _means(model, [[slot] for slot in slots.values()]).estimate(model.solution, model.vcov)
    if note.code == "not_estimable":
        lost = listed((staggered.cells[cell] for cell, known in zip(slots, found.estimable) if not known), 4)
        cause = "The rows cannot tell it from other terms, such as a treatment's dummy or trends: leave those out."
        if model.dataset and model.dataset.keeps_levels:
            cause = f"Groups share their controls and reference periods. Fit this one alone, with {option('subset')}."
        if len(model.solution.state.innermost.infinite_slots):
            cause = f"It has no finite estimate, because of separation. Leave its rows out with {option('subset')}."
        return replace(note, message=f"Not estimable: any mean that takes in the effect of cohort {lost}. {cause}")
    cohorts = {cell.first for cell, error in zip(slots, found.std_error) if np.isnan(error)}
    if model.vcov.unestimated is None or len(cohorts) in (0, len(staggered.references)):
        return note
    start = staggered.call.arguments[0]
    names = [staggered.label(first) for first in sorted(cohorts)]
    others = f"is_missing({start}) | {start} not in [{', '.join(map(repr, names) if staggered.dated else names)}]"
    finding = f"A mean has no error if it takes in a cohort of one unit or cluster: {listed(names)}."
    return replace(note, message=f"{finding} Leave those out with {options(subset=others)}.")


def _with_test(effects: Effects, family: Family) -> Effects:
    """The event study with the joint test of its rows before the start."""
    model = family.model
    earlier = [index for index, row in enumerate(effects) if row["time"] < 0 and row.estimable]
    if not earlier:
        return effects
    wald = require_tests(model).combinations(family.contrasts.weights[earlier]).wald
    before = JointTest(
        hypotheses=tuple(f"effect at time {effects[index]['time']} = 0" for index in earlier),
        f=wald.f,
        df=wald.df,
        df_resid=wald.df_resid,
        p=wald.p,
        errors=effects.errors,
        notes=why_undefined(model, {"the effects before the start": wald}),
    )
    line = f"No effect before the start: {f_test(f=wald.f, df=wald.df, df_resid=wald.df_resid, p=wald.p)}"
    notes = (*effects.notes, *before.notes, *(_on_few_treated(family, earlier) if wald.p < 1 - family.level else ()))
    return replace(effects, before=before, details=(*effects.details, line), notes=notes)


def _on_few_treated(family: Family, tested: list[int]) -> list[Note]:
    """A joint test takes every row's variance as known, and one that rests on few clusters is often far too small."""
    model = family.model
    errors = model.vcov.errors
    if errors.kind != "cluster" or not errors.clusters:
        return []
    shares = (family.contrasts.weights[tested, 1:] > 0) @ model.solution.profile.mean[:-1]
    if shares.min() * len(_staggered(model).periods) * max(errors.clusters) >= _FEW_TREATED:
        return []
    message = "Some effects before the start rest on few clusters, so their joint test rejects far too often."
    return [Note("few_treated", f"{message} Judge by the plot.", warn=True)]
