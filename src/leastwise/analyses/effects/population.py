"""The errors of a survey's means and slopes, which average over a population that was itself only sampled.

Such an average errs by the coefficients, and also by which rows were drawn (Graubard and Korn, 1999). Each row's part
in that second error joins its scores, as one more coordinate for each estimate.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...core.errors import Note
from ...core.front import option
from ...inference.contrasts import Contrasts
from ...inference.design_based import DesignBased, Sums
from ...model.assembly import covariance_of
from ...model.fitted import FittedModel
from ...numerics.types import Array
from .margins import Cases, Observed


def with_errors_of_population(
    rows: Observed, contrasts: Contrasts, influence: Callable[[Cases], Array], keys: Sequence[str] = ()
) -> tuple[FittedModel, Contrasts, list[Note]]:
    """The contrasts, and the model with a covariance that reaches them. Only a design's errors are changed."""
    model = rows.model
    vcov = model.vcov
    design = covariance_of(model)
    if not isinstance(design, DesignBased) or vcov.meat is None:
        return model, contrasts, []
    solution = model.solution  # the closure goes to the workers, and must not take the rows with it
    bread = solution.state.innermost.k_class_bread
    known = len(vcov.meat)
    added = len(contrasts.matrix)
    lone = None if vcov.unestimated is None else np.pad(vcov.unestimated, ((0, 0), (0, added)))
    padded = replace(vcov, meat=np.pad(vcov.meat, (0, added)), unestimated=lone)

    def summarise(cases: Cases) -> Sums:
        assert cases.block
        seen = solution.residuals(cases.block)
        scores = np.where(seen.weights > 0, seen.scores, 0.0)  # a separated row has none
        return design.sums(cases.block, np.vstack([scores if bread is None else bread @ scores, influence(cases)]))

    notes = []
    sizes = np.ones(known + added)
    if model.dataset or rows.data is not None:
        meat = design.meat(rows.reduce(summarise, keys))[0]
        variances = meat.diagonal()  # which are made alike, since a small one is taken for rounding
        sizes[known:] = np.sqrt(variances[known:].clip(0) / (variances[:known].max(initial=0.0) or 1.0))
        units = np.where(sizes > 0, sizes, 1.0)
        vcov = replace(padded, meat=meat / units / units[:, None])
    else:
        vcov = padded.lacking(np.diag(sizes)[known:])
        message = f"The errors of a population's averages need the training rows. Give them as {option('data')}."
        notes.append(Note("needs_rows", message, warn=True))
    further = np.diag(sizes[known:])
    further = further if contrasts.further is None else np.hstack([contrasts.further, further])
    return replace(model, vcov=vcov), replace(contrasts, further=further), notes
