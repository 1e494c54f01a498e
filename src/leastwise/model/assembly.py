"""Putting a model together from an estimator, a sample and a covariance, and changing that covariance."""

from dataclasses import replace

import numpy as np

from ..core.errors import Note, Unsupported, counted, listed
from ..core.front import options, spelt
from ..dataset.absorbed_levels import without_singletons
from ..dataset.dataset import Dataset
from ..dataset.opening import NewData
from ..dataset.options import ClusterOption, ColumnOption, RowOptions, is_named, row_options
from ..dataset.sample import Sample
from ..formula.frame import shown
from ..formula.time_advice import dynamic_panel_notes
from ..inference.abilities import Ability
from ..inference.choice import CLUSTERED, choose_covariance, survey_covariance
from ..inference.covariance import Covariance, KenwardRoger, Lags
from ..inference.few_clusters import ClusteredByDefault
from ..inference.solution import Solution
from ..numerics.block import Rows
from .effects import AbsorbedState
from .estimator import Estimator
from .fitted import FittedModel
from .rows import ABSENT_ROWS, rows_for_formula, training_rows, working_rows


def with_remedies(model: FittedModel) -> FittedModel:
    """The covariance's note on few clusters, if it has one, with the remedies that this model's estimator offers."""

    def advised(note: Note) -> Note:
        return replace(note, message=" ".join([note.message, *_remedies(model)]))

    notes = tuple(advised(note) if note.code == "few_clusters" else note for note in model.vcov.notes)
    return replace(model, vcov=replace(model.vcov, notes=notes))


def _remedies(model: FittedModel) -> list[str]:
    remedies = []
    if model.can(Ability.LEVERAGE) or model.estimator.own_covariance("cr2", model.options.clusters):
        remedies.append(f"Use {options(errors='cr2')}, or the jackknife, {options(errors='cr3')}.")
    testable = np.flatnonzero(model.std_error > 0)
    if model.can(Ability.WILD_BOOTSTRAP) and testable.size:
        first_slope = testable[min(int(model.design.intercept), testable.size - 1)]
        hypothesis = f"{model.terms[first_slope]} = 0"
        call = spelt(f".test({hypothesis!r}, bootstrap=9999)", options(test=hypothesis, bootstrap=9999))
        remedies.append(f"For the wild bootstrap, use {call}.")
    counts = model.vcov.errors.clusters
    if remedies and counts and len(counts) > 1:
        fewest = model.options.clusters[int(np.argmin(counts))]
        one_way = f", such as {options(cluster=fewest)}" if is_named(fewest) else ""
        remedies.append(f"These take one way of clustering{one_way}.")
    return remedies


def covariance_for(estimator: Estimator, options: RowOptions, errors: str | None, lags: Lags) -> Covariance | None:
    """The one that was asked for, or None for the estimator's own. A pair that does not work is refused."""
    clusters = tuple(map(shown, options.clusters))
    if options.is_survey and (of_design := survey_covariance(errors, clusters, lags, bool(options.strata))):
        return of_design
    if errors == "nid" == estimator.default_covariance.kind:
        errors = None
    if errors is None and lags is None and not options.clusters:
        return estimator.safe_covariance
    if lags is None and (own := estimator.own_covariance(errors, clusters)):
        return own
    covariance = choose_covariance(
        errors,
        clusters=clusters,
        lags=lags,
        order=shown(options.order) if options.order else None,
        panel=shown(options.panel) if options.panel else None,
        frequencies=options.frequency is not None,
        has_leverage=estimator.can(Ability.LEVERAGE),
    )
    for ability in Ability:
        if covariance and ability in covariance.needs and (refusal := estimator.refusal(ability)):
            if ability is Ability.KENWARD_ROGER:
                raise refusal
            raise Unsupported(
                f"Robust standard errors of the kind {covariance.kind!r}", refusal.setting, refusal.remedy
            )
    return covariance


def fit_model(
    estimator: Estimator, sample: Sample, covariance: Covariance | None = None, level: float = 0.95
) -> FittedModel:
    estimator.require_takes(sample.design.formula, sample.options)
    return model_of_solution(estimator, sample, estimator.solve(sample), covariance, level)


def model_of_solution(
    estimator: Estimator, sample: Sample, solution: Solution, covariance: Covariance | None = None, level: float = 0.95
) -> FittedModel:
    options = sample.options
    if held := solution.held:
        solution = replace(solution, held=())
    separated = solution.state.innermost.separated_rows
    if sample.dataset and separated is not None and isinstance(solution.state, AbsorbedState):
        sample = replace(
            sample, dataset=without_singletons(sample.dataset, solution.state.absorption.levels, separated)
        )
    if options.panel:
        absorbed = solution.state.absorbed_parameters
        notes = dynamic_panel_notes(sample.design, options.order, options.panel, solution.goodness.n, absorbed)
        solution = replace(solution, notes=(*solution.notes, *notes))
    model = FittedModel(
        design=estimator.design_of(sample.design),
        options=sample.options,
        estimator=estimator,
        solution=solution,
        vcov=estimator.default_covariance.estimate(solution, sample.dataset or ABSENT_ROWS),
        dataset=sample.dataset and replace(sample.dataset, held=()),
        n_dropped=sample.n_dropped,
        rows_checksum=sample.rows_checksum,
        level=level,
        sample_notes=sample.notes,
    )
    if sample.dataset is None:
        return with_covariance(model, covariance, ABSENT_ROWS)
    return with_covariance(model, covariance, sample.dataset.with_precision(model.exact_columns).holding(held))


def covariance_of(model: FittedModel) -> Covariance | None:
    """The one that gave a model its errors; None for its estimator's own."""
    errors = model.vcov.errors
    if not (errors.robust or errors.kind == KenwardRoger.kind):
        return None
    return covariance_for(model.estimator, model.options, errors.kind, errors.lags_option)


def with_covariance(model: FittedModel, covariance: Covariance | None, rows: Rows) -> FittedModel:
    """Put another covariance in place of the estimator's own, unless there are no residuals to learn from."""
    if model.vcov.errors.kind == "none" or not model.solution.goodness.variance > 0:
        return model
    covariance, reasons = covariance.chosen_for(model.solution) if covariance else (None, [])
    if covariance:
        if covariance.kind in ("hc2", "hc3") and isinstance(rows, Dataset):
            rows = rows.counted()  # a second pass finds the rows of high leverage by their positions
        vcov = covariance.estimate(model.solution, working_rows(model.solution, rows))
        model = replace(model, vcov=vcov.between(model.solution.state.innermost.k_class_bread))
        model = _with_notes(model, [*reasons, *_on_undefined(model)])
        model = replace(model, vcov=model.vcov.lacking(model.solution.state.unestimated))  # its notes say why
        if not isinstance(covariance, ClusteredByDefault):  # which has found the remedies beyond their limits
            model = with_remedies(model)
    in_use = covariance_of(model) or model.estimator.default_covariance
    tests, notes = model.estimator.own_tests(model.design, model.solution, in_use, rows)
    return _with_notes(replace(model, own_tests=tests), notes) if tests else model


def auxiliary_fits(model: FittedModel) -> dict[str, FittedModel]:
    """The estimator's auxiliary regressions, on the model's rows and with its kind of errors."""
    if model.auxiliary_fits is not None:
        return dict(model.auxiliary_fits)
    fits = {}
    for name, (formula, estimator) in model.estimator.auxiliary_regressions(model.design).items():
        sample = estimator.sample(rows_for_formula(training_rows(model), formula))
        fits[name] = fit_model(estimator, sample, covariance_of(model), model.level)
    return fits


def _with_notes(model: FittedModel, notes: list[Note]) -> FittedModel:
    """Add notes that depend on the covariance, and so go when it is changed."""
    return replace(model, vcov=replace(model.vcov, notes=(*model.vcov.notes, *notes))) if notes else model


def _on_undefined(model: FittedModel) -> list[Note]:
    notes = []
    kind = model.vcov.errors.kind
    terms = model.terms
    lost = [terms[j] for j in np.flatnonzero(np.isnan(model.std_error) & ~np.isnan(model.coef))]
    if lost:
        alone = {"driscoll-kraay": "a single period"}.get(kind, "a row of leverage 1")
        if model.options.clusters:
            alone = "a single cluster"
        cause = "comes out as zero or negative" if model.vcov.unestimated is None else f"rests on {alone}"
        names = listed(lost, 2) if model.design.staggered else listed(lost)  # its terms are many, with long names
        message = f"The {kind} errors of {names} cannot be estimated: the variance {cause}."
        notes.append(Note("undefined_errors", message, warn=True))
    test = model.overall_test
    if test.df and np.isnan(test.f) and not model.design.staggered:  # whose many parts are not printed
        restrictions = counted(test.df, "restriction")
        message = f"The F test is undefined: the {kind} covariance lacks the rank for {restrictions}."
        notes.append(Note("undefined_test", message))
    return notes


def with_errors(
    model: FittedModel,
    errors: str | None,
    cluster: ClusterOption,
    lags: Lags,
    order: ColumnOption,
    panel: ColumnOption,
    data: NewData | None,
) -> FittedModel:
    """The order, the panel's units and, for errors that need them, the clusters are kept, unless others are given."""
    keys, arrays = row_options(cluster=cluster, order=order, panel=panel)
    needs_clusters = model.options.is_survey if errors is None else str(errors).lower() in (*CLUSTERED, "design")
    clusters = keys.clusters or (model.options.clusters if needs_clusters else ())
    options = model.options.with_keys(clusters, keys.order or model.options.order, panel=keys.panel)
    model.estimator.require_takes(model.design.formula, options)
    covariance = covariance_for(model.estimator, options, errors, lags)
    rows = None
    if (
        (covariance and covariance.reads_rows and covariance.chosen_for(model.solution)[0])
        or model.dataset
        or data is not None
    ):
        rows = training_rows(model, data).with_keys(options.clusters, options.order, arrays, panel=options.panel)
    vcov = model.estimator.default_covariance.estimate(model.solution, rows or ABSENT_ROWS)
    model = replace(model, options=options, vcov=vcov, dataset=rows, auxiliary_fits=None)
    return with_covariance(model, covariance, rows or ABSENT_ROWS)
