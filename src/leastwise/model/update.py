"""Adding rows to a model, by merging moments."""

from ..core.errors import Note, OptionError, Unsupported, counted, listed, require_choice
from ..data.opening import ColumnLike
from ..dataset.opening import NewData, open_observed_rows
from ..dataset.options import ColumnOption, row_options
from ..dataset.sample import MAX_COLUMNS, Sample, Summariser, left_out, survey
from ..formula.design import CLASSES, Design
from ..inference.abilities import Ability
from ..numerics.block import merge
from ..numerics.moments import Moments
from .assembly import fit_model
from .fitted import FittedModel


def update(
    model: FittedModel,
    new: NewData,
    y: ColumnLike | None,
    weights: ColumnOption,
    frequency: ColumnOption,
    errors: str | None,
) -> FittedModel:
    require_choice("errors", errors, ["classical", None])
    model.require(Ability.UPDATE)
    moments = model.solution.moments
    feature = Ability.UPDATE.value
    remedy = "That needs the old rows. Fit all rows again"
    if moments is None or CLASSES in model.design.levels:
        raise Unsupported(feature, "a classifier, or a fit of wide or sparse columns", f"{remedy}.")
    if model.options.timeline:
        raise Unsupported(feature, "lags", f"{remedy}.")
    if model.design.staggered:
        raise Unsupported(feature, "staggered()", f"{remedy}.")
    if model.vcov.errors.robust and not errors:
        raise Unsupported(feature, f"robust {model.vcov.errors.kind} errors", f"{remedy}, or pass errors='classical'.")
    sample = _merged_sample(model, moments, new, y, weights, frequency)
    return fit_model(model.estimator.started_at(None), sample, level=model.level)


def _merged_sample(
    model: FittedModel, old: Moments, new: NewData, y: ColumnLike | None, weights: ColumnOption, frequency: ColumnOption
) -> Sample:
    given, arrays = row_options(weights=weights, frequency=frequency)
    options = model.options.for_other_data(replaced=given)
    dataset = open_observed_rows(model.design, new, y, options, arrays)

    def as_precise_as_before(design: Design) -> Summariser[Moments]:
        if design.width > MAX_COLUMNS:
            raise OptionError(
                f"The new levels take the model to {design.width:,} columns; the limit is {MAX_COLUMNS:,}."
            )
        return Summariser(Moments.of, exact=old.exact)

    found = survey(dataset, as_precise_as_before, extend=True)
    design = found.dataset.design
    old_column = {name: j for j, name in enumerate(model.design.names[1:])}
    columns = [old_column.get(name, -1) for name in design.names[1:]]  # a new level's column was 0 in the old rows
    notes = [*dataset.source.notes, *left_out(found.tally), Note("updated", f"Updated with {counted(found.n, 'row')}.")]
    if added := [name for name in design.names[1:] if name not in old_column]:
        notes.append(Note("new_levels", f"The new rows brought new levels: {listed(added)}."))
    sample = Sample(
        design=design,
        options=options,
        dataset=None,
        summary=merge(old.select([*columns, model.design.layout.response()]), found.summary),
        n_dropped=model.n_dropped + found.tally.missing + found.tally.weightless,
        rows_checksum=model.rows_checksum + found.tally.checksum,
        notes=tuple(notes),
    )
    sample.refuse_extremes()
    return sample
