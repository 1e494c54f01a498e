"""The check that a model with `staggered` is one of differences in differences."""

import numpy as np

from ..core.errors import DataError, Note
from ..data.columns import Batch, is_missing
from ..formula.evaluate import Evaluator
from ..formula.special_terms import AbsorbedFactor
from ..formula.staggered import STAGGERED
from ..formula.syntax import Node, is_call, names_in
from ..numerics.keyed_sums import KeyedSums
from .dataset import Dataset


def check_cohorts(dataset: Dataset) -> list[Note]:
    """Take a pass to see that some factor's levels each lie in one cohort, and some factor's each in one period."""
    reader = dataset.reader  # the closure goes to the workers, and must not take the source with it
    design = reader.design
    formula = design.formula
    staggered = design.staggered
    assert staggered
    start, period = staggered.call.arguments
    label = str(staggered.call)
    uses = [term for term in formula.terms if any(is_call(formula.variables[each], STAGGERED) for each in term)]
    if uses != [(label,)]:
        raise DataError(f"{label} has to be a term of its own, and the only staggered(). Fit each group by itself.")
    categories = {
        each for each in design.levels if not is_call(formula.variables.get(each, start), STAGGERED, "impute")
    }
    dummies = (tuple(formula.variables[each] for each in term) for term in formula.terms if set(term) <= categories)
    factors = [*formula.factors, *map(AbsorbedFactor, dummies)]

    def summarise(batch: Batch) -> tuple[KeyedSums, ...] | None:
        evaluator = Evaluator(reader.frame(batch), design.state)
        if not evaluator.frame.size:
            return None
        rows = evaluator.argument(staggered.call)
        codes = np.array([staggered.cohorts(rows), np.searchsorted(staggered.periods, rows["period"])], float)
        powers = np.vstack([np.ones(len(rows)), codes, codes**2])
        return tuple(KeyedSums.of(factor.fingerprints(evaluator, fitting=False), powers) for factor in factors)

    _require_controls_kept(dataset, start)
    units = []  # each factor that is not of periods, with the number of its levels that have several cohorts
    has_cohorts = has_periods = False
    by_factor = dataset.reduce_batches(summarise)
    for factor, sums in zip(factors, by_factor or ()):
        count, *powers = sums.unordered()
        means, mean_squares = np.split(np.array(powers) / count, 2)
        mixed_cohorts, mixed_periods = np.count_nonzero(mean_squares != means**2, axis=1)
        has_cohorts |= not mixed_cohorts
        has_periods |= not mixed_periods
        if mixed_periods:
            units.append((len(count), mixed_cohorts, factor.name))
    if units and not has_cohorts:
        levels, mixed, name = max(units)
        raise DataError(
            f"{start} varies within {mixed:,} of the {levels:,} levels of {name}. Give each unit its first treated "
            "period in all its rows, those before the start too, and absorb the units."
        )
    if not has_cohorts:
        raise DataError(f"{label} needs an effect for each unit and period. Absorb them: y ~ {label} | unit + {period}")
    message = f"No effect is fitted for each {period}, so any trend is taken for the treatment's. Absorb {period} too."
    return [] if has_periods else [Note("no_period_effects", message, warn=True)]


def _require_controls_kept(dataset: Dataset, start: Node) -> None:
    """A first period that is missing marks a control, but anywhere else in the model it would drop the row."""
    names = [name for name in names_in(start) if name in dataset.reader.needs and name not in dataset.reader.optional]

    def count_gaps(batch: Batch) -> int:
        return sum(int(is_missing(batch.columns[name]).sum()) for name in names)

    gaps = dataset.reduce_batches(count_gaps) if names else 0
    if gaps:
        raise DataError(
            f"{start} is missing for the units that are never treated, so its use outside staggered() would drop "
            "them. Give those units a first period after the last period."
        )
