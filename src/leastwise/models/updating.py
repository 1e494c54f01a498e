"""Adding rows to a fit, by merging moments."""

from dataclasses import replace
from typing import Any

from ..errors import Note, OptionError, counted, issue, listed, require_choice
from ..formula.design import CLASSES
from ..formula.survey import Measure, survey
from ..numerics.block import merge
from .fit import Fit
from .fitting import finish
from .inputs import open_new, use_of
from .revisit import named_use
from .setting import prepare
from .training import MAX_COLUMNS, Training, left_out


def update(fit: Fit, new: Any, y: Any, weights: Any, frequency: Any, errors: str | None) -> Fit:
    require_choice("errors", errors, ["classical", None])
    old, design = fit._moments, fit._design
    if not old or CLASSES in design.levels:
        raise OptionError("A classifier, or a fit of wide or sparse columns, cannot be updated. Fit all rows again.")
    if fit.errors.robust and not errors:
        raise OptionError(
            f"The robust {fit.errors.kind} errors need the old rows, so they cannot be updated. Fit all rows again, "
            "or pass errors='classical'."
        )
    given = {option: value for option, value in (("weights", weights), ("frequency", frequency)) if value is not None}
    extra, arrays = use_of(**given)
    use = replace(named_use(design, *given), **{option: getattr(extra, option) for option in given})
    rows = open_new(design, new, y, True, use, arrays)

    def choose(grown: Any) -> Measure:
        if grown.width > MAX_COLUMNS:
            raise OptionError(
                f"The new levels take the model to {grown.width:,} columns; the limit is {MAX_COLUMNS:,}."
            )
        return Measure(exact=old.exact)

    found = survey(rows, choose, extend=True)
    grown, tally = found.rows.design, found.tally
    place = {name: j for j, name in enumerate(design.names[1:])}
    moments = merge(old.select([*(place.get(name, -1) for name in grown.names[1:]), design.width]), found.moments)
    notes = [*rows.source.notes, *left_out(tally), Note("updated", f"Updated with {counted(found.n, 'row')}.")]
    if added := [name for name in grown.names[1:] if name not in place]:
        notes.append(Note("new_levels", f"The new rows brought new levels: {listed(added)}."))
    dropped = fit.n_dropped + tally.missing + tally.weightless
    training = Training(grown, None, moments, None, dropped, fit._checksum + tally.checksum, tuple(notes))
    training.refuse_extremes()
    chosen = any(note.code == "evidence" for note in fit.notes)
    penalty: Any = replace(fit.penalty, lam=None) if chosen else fit.penalty  # type: ignore[type-var]
    result = finish(prepare(training, penalty), fit._solver and replace(fit._solver, start=None), level=fit.level)
    issue(result.notes)
    return result
