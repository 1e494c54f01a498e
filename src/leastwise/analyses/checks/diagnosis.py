"""All checks of a fit: their one pass over the rows, the leading advice, and the result as it is printed."""

from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.errors import Note, OptionError, Unsupported, listed
from ...core.front import option
from ...core.notation import number, p_value
from ...core.page import Part, Verdict
from ...core.result import Columns, Json, Result, columns_of, row_numbers
from ...dataset.dataset import Dataset
from ...dataset.opening import NewData
from ...dataset.options import ColumnOption, row_options
from ...dataset.sample import Sample
from ...inference.abilities import Ability
from ...inference.cluster_leverage import MappedRows
from ...inference.goodness import NAN
from ...model.assembly import covariance_of, fit_model
from ...model.finding import Finding, Remedy
from ...model.fitted import FittedModel
from ...model.rows import training_rows
from ...numerics.block import Block
from ...numerics.parallel import serial_blas
from ...numerics.types import Array
from . import (
    collinearity,
    constant_variance,
    correlated,
    generalised,
    independence,
    influence,
    linearity,
    neighbours,
    normality,
    panels,
)
from .subject import WIDE, RowSample, Subject, overruled

_NARROW = 250  # columns; beyond them, the arithmetic on a block outweighs its set-up
_MOST_VIFS = 5
_WITHOUT_TEST = ("collinearity", "influence")  # checks that have no statistic and no p-value
_OVER_TIME = ("independence", "serial_correlation", "spurious")

# The checks that read the rows: each one's test, and its details when it cannot be made.
_ON_ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    "linearity": (linearity.TEST, {"bends": []}),
    "zero_mean": (linearity.INTERCEPT_TEST, {}),
    "independence": (independence.DURBIN_WATSON, {"p_two_sided": NAN}),
    "constant_variance": (constant_variance.TEST, {}),
    "normality": (normality.TEST, {}),
    "influence": (influence.TEST, {"max_cooks": NAN, "rows": []}),
    "serial_correlation": (independence.BREUSCH_GODFREY, {"autocorrelation": NAN}),
    "spurious": (independence.SARGAN_BHARGAVA, {"critical": NAN}),
}


@dataclass(frozen=True, repr=False, kw_only=True)
class Checks(Result):
    """A finding for each assumption, from `Fit.check`: as an attribute, by name, or by iterating.

    Attributes:
        advice: The one thing to do first, for the likeliest cause of what was found.
        remedy: The same as data: the `formula` and `options` to fit with. None if there is nothing to do.
        linearity: Whether the model lacks a curve or an interaction. Its `bends` name the predictors that need a curve.
        zero_mean: Whether the residuals average 0.
        independence: Whether neighbours have related errors, by Durbin-Watson, or rows of one group do. It adds
            `p_two_sided`.
        constant_variance: Whether their spread changes with the predictors, by Breusch-Pagan.
        normality: Whether they are normal. It adds `skewness` and `excess_kurtosis`.
        collinearity: Whether predictors overlap. It has `vif` by term and `condition_number`, and no p-value.
        influence: Whether a few rows decide the fit. It has `max_cooks`, `rows` and `outliers`, and no p-value.
        serial_correlation: Whether each residual predicts the next, by Breusch-Godfrey, which holds with a lagged
            response and within a panel's units. It adds `autocorrelation`.
        spurious: Whether the fit only matches series that wander. It adds `critical`, and has no p-value.
        link: For a fit with a `family`, whether the mean follows its link; otherwise None, as are the next five
            where they do not apply.
        dispersion: Whether the variance is the family's. Its statistic is Pearson's estimate, and it adds
            `variance_ratio`.
        excess_zeros: Whether counts are 0 too often. It adds the numbers `observed` and `expected`.
        calibration: Whether events come as often as predicted. It adds the shares `observed` and `predicted`, by tenth.
        quantile_residuals: Whether the response has its family's shape.
        separation: A failure if some terms have no finite estimate; otherwise None.
        random_effects: For a mixed model, whether the effects go with the predictors, by Mundlak's test; else None.
        effect_normality: For a mixed model, whether the predicted effects are normal.
        weak_instruments: For a two-stage fit, whether the instruments explain enough; otherwise None.
        endogeneity: For a two-stage fit, whether least squares would be biased.
        overidentification: For a two-stage fit, whether spare instruments agree.
        notes: Remarks on the checks.
    """

    advice: str
    remedy: Remedy | None
    linearity: Finding
    zero_mean: Finding
    independence: Finding
    constant_variance: Finding
    normality: Finding
    collinearity: Finding
    influence: Finding
    serial_correlation: Finding
    spurious: Finding
    link: Finding | None = None
    dispersion: Finding | None = None
    excess_zeros: Finding | None = None
    calibration: Finding | None = None
    quantile_residuals: Finding | None = None
    separation: Finding | None = None
    random_effects: Finding | None = None
    effect_normality: Finding | None = None
    weak_instruments: Finding | None = None
    endogeneity: Finding | None = None
    overidentification: Finding | None = None
    notes: tuple[Note, ...]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._findings().values())

    def _title(self) -> str:
        return "Assumption checks"

    def _columns(self) -> Columns:
        findings = self._findings()
        columns = columns_of(list(findings.values()), "test", "statistic", "p", "verdict", "advice")
        return {"check": list(findings), **columns}

    def _parts(self) -> list[Part]:
        remedy = [self.remedy.text] if self.remedy else []  # on a line of its own, to be pasted
        return [self.advice.removesuffix("".join(remedy)).rstrip(), *remedy, *verdicts(self.to_dict())]

    def _findings(self) -> dict[str, Finding]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Finding)}

    def _record(self) -> dict[str, object]:
        record: dict[str, object] = {"advice": self.advice}
        for name, finding in self._findings().items():
            numbers = {} if name in _WITHOUT_TEST else {"statistic": finding.statistic, "p": finding.p}
            record[name] = {
                "test": finding.test,
                **numbers,
                **finding.details,
                "verdict": finding.verdict,
                "summary": finding.summary,
                "advice": finding.advice,
            }
        return record | {"notes": self.notes}


@dataclass(frozen=True, eq=False, repr=False)
class Influence(Result):
    """How much each row moves the fit, from `Fit.influence`. NaN is for a row that was dropped or has leverage 1.

    Attributes:
        leverage: The share of a row's fitted value that comes from its own response.
        studentized: Its residual, in standard deviations estimated without it.
        cooks: Cook's distance: how far all fitted values move without it.
        dffits: How far its own fitted value moves, in standard errors.
        dfbetas: How far each coefficient moves, in standard errors: a column for each term.
        terms: The names of those columns.
        notes: Remarks on the measures.
    """

    leverage: Array
    studentized: Array
    cooks: Array
    dffits: Array
    dfbetas: Array
    terms: list[str]
    notes: tuple[Note, ...]

    def _title(self) -> str:
        return "Influence of each row"

    def _columns(self) -> dict[str, Array]:
        measures = {name: getattr(self, name) for name in ("leverage", "studentized", "cooks", "dffits")}
        by_term = {f"dfbetas {term}": column for term, column in zip(self.terms, self.dfbetas.T)}
        return {"row": row_numbers(len(self.leverage)), **measures, **by_term}


def check(model: FittedModel, data: NewData | None, order: ColumnOption) -> Checks:
    with serial_blas() if model.design.width <= _NARROW else nullcontext():  # its threads would move the last bits
        return _check(model, data, order)


def _check(model: FittedModel, data: NewData | None, order: ColumnOption) -> Checks:
    if model.design.by_class:
        model.require(Ability.PREDICTION)
    examined, notes = _solved_directly(model, data)
    rows = training_rows(examined, data)
    covariance = covariance_of(examined) or examined.estimator.default_covariance
    own = examined.estimator.own_checks(examined.design, examined.solution, covariance, rows)
    if order is not None:
        keys, arrays = row_options(order=order)
        rows = rows.with_keys(rows.options.clusters, keys.order, arrays)
    if examined.distribution:
        return _check_generalised(model, examined, rows, notes)
    subject = _subject(model, examined, rows)
    if examined.can(Ability.CORRELATED_CHECKS):
        return _check_correlated(examined, replace(subject, inapplicable={}), rows, own)
    found, causes = _examine(subject, _in_larger_blocks(rows))
    return _concluded(found | own, [*own.values(), *causes], _no_advice(subject), notes)


def _concluded(found: dict[str, Finding], causes: list[Finding], otherwise: str, notes: tuple[Note, ...]) -> Checks:
    """The findings, under the advice of the first cause that is flagged, or else `otherwise`."""
    for name, (_, details) in _ON_ROWS.items():
        found[name] = replace(found[name], details=deepcopy(details) | found[name].details)
    if leading := next((each for each in causes if each.flagged), None):
        return Checks(advice=leading.advice, remedy=leading.remedy, **found, notes=notes)
    return Checks(advice=otherwise, remedy=None, **found, notes=notes)


def _untested(reasons: dict[str, str]) -> dict[str, Finding]:
    return {name: Finding(_ON_ROWS[name][0], "undefined", reason) for name, reason in reasons.items()}


def _no_advice(subject: Subject) -> str:
    """What to say when nothing is flagged, which must not reassure beyond what was tested."""
    if ("linearity" if subject.distribution else "normality") in subject.inapplicable:
        return f"The residuals were not checked. {subject.inapplicable['linearity']}"
    if subject.goodness.df_resid < 15:
        return "These checks found nothing to change, but so few rows could hide much."
    if "linearity" in subject.inapplicable:
        return "These checks found nothing to change, but several do not apply to this fit."
    return "These checks found nothing to change."


def _subject(given: FittedModel, model: FittedModel, rows: Dataset) -> Subject:
    """`model` is the fit to examine, and `given` the user's own."""
    solution = model.solution
    assert solution.moments and solution.factor
    aside = {"penalty": given.solution.penalty, "solver": given.estimator.arguments().get("solver")}
    return Subject(
        design=model.design,
        options=rows.options,
        solution=solution,
        moments=solution.moments,
        factor=solution.factor,
        vcov=model.vcov,
        notes=given.notes,
        inapplicable=_inapplicable(model),
        set_aside=tuple(name for name, was_given in aside.items() if was_given),
        new_order=rows.options.order if rows.options.order != model.options.order else None,
        takes_leverage=model.can(Ability.LEVERAGE) and not solution.state.why_no_leverage,
        takes_lags=not rows.source.distributed,
        arguments=tuple(model.estimator.arguments()),
    )


def _check_generalised(given: FittedModel, model: FittedModel, rows: Dataset, notes: tuple[Note, ...]) -> Checks:
    """The checks of a fit that has a deviance. Separation comes before all else, and may leave no rows to examine."""
    untimed = f"If the rows have an order in time, name it with {option('order')}."
    reasons = {
        "independence": "No column of the data marks groups of rows.",
        "serial_correlation": "This is not tested with absorbed effects." if model.design.formula.absorbed else untimed,
        **_inapplicable(model),
    }
    found: dict[str, Finding] = {}
    causes: list[Finding] = []
    if "linearity" not in reasons:
        found, causes = generalised.examine(_subject(given, model, rows), _in_larger_blocks(rows))
    if len(model.solution.state.innermost.infinite_slots):
        message = next(note.message for note in model.solution.notes if note.code == "separation")
        found["separation"] = Finding("exact search", "fail", message)
        reason = "This is not tested under separation."
        reasons |= dict.fromkeys(["independence", "serial_correlation"], reason)
        details = {"vif": {}, "condition_number": NAN}
        found["collinearity"] = Finding(collinearity.TEST, "undefined", reason, details=details)
        return _concluded(_untested(reasons) | found, [found["separation"]], "", notes)
    subject = _subject(given, model, rows)
    found["collinearity"] = collinearity.judge(subject)
    advice = _no_advice(subject)
    if allowed := next((each for each in causes if each.details.get("allowed_for")), None):
        advice = f"These checks found nothing that harms the estimates or their errors. {allowed.summary}"
    return _concluded(_untested(reasons) | found, [*causes, found["collinearity"]], advice, notes)


def _check_correlated(model: FittedModel, subject: Subject, rows: Dataset, own: dict[str, Finding]) -> Checks:
    """The checks of a mixed model, or of generalised least squares."""
    if "correlation" in subject.arguments and model.options.order not in (None, rows.options.order):
        raise Unsupported(f"Another {option('order')}", model.estimator.title, "Leave it out: the fit has its own.")
    found, causes = correlated.examine(subject, rows, own)
    reason, advice = "This is for least squares.", _no_advice(subject)
    if "normality" not in found:
        reason, advice = "It needs more rows, or fewer frequencies.", "The residuals were not checked."
    return _concluded(_untested(dict.fromkeys(_ON_ROWS, reason)) | found, causes, advice, notes=())


def _examine(subject: Subject, rows: Dataset) -> tuple[dict[str, Finding], list[Finding]]:
    """The findings by name, and the same in the order of causes: a fault comes before those that it can mimic."""
    reasons = dict(subject.inapplicable)
    if reason := reasons.get("independence") or neighbours.why_no_neighbours(subject):
        reasons |= dict.fromkeys(_OVER_TIME, reason)
    elif subject.options.panel:
        reasons |= dict.fromkeys(["independence", "spurious"], "This is for one series. See serial correlation.")
    found = _untested(reasons) | {"collinearity": collinearity.judge(subject)}
    # Unless normality can be tested, the residuals are not those of a mean, and there is nothing to test.
    first = [] if "normality" in reasons else _examine_rows(subject, rows, found)
    return found, [*first, *(found[name] for name in ("constant_variance", "influence", "normality", "collinearity"))]


def _examine_rows(subject: Subject, rows: Dataset, found: dict[str, Finding]) -> list[Finding]:
    """Add the findings that `found` lacks, and return those that come before unequal variance among the causes."""
    wanted = set(_ON_ROWS) - set(found)
    of_model, others = panels.excerpts(subject, rows)
    if not subject.in_time_order and (subject.options.clusters or (others and others.has_groups)):
        subject = replace(subject, takes_lags=False)  # the rows may be a panel, whose lags need its units
    alternatives = linearity.Alternatives.of(subject, rows) if "linearity" in wanted else None
    sums = _sums(subject, rows, wanted, alternatives)
    sample = RowSample.of(subject, sums["sample"])
    kind = normality.response_kind(sample)

    spread = constant_variance.Spread.of(sample, subject.scaled(sample.seen))
    outliers = influence.Outliers.of(sample, sums["influence"]) if "influence" in wanted else None
    unequal = kind == "binary" or (spread.verdict != "ok" and not (outliers and outliers.explain_spread(sample)))
    if "influence" in wanted:
        found["influence"] = influence.judge(subject, sums["influence"], outliers, unequal)
    if "constant_variance" in wanted:
        found["constant_variance"] = constant_variance.breusch_pagan(subject, sums["constant_variance"])
    found["constant_variance"] = constant_variance.judge(sample, found["constant_variance"], spread, kind)

    if "serial_correlation" in wanted:
        found |= independence.judge(sample, sums["serial_correlation"])
    over_time = [found[name] for name in ("spurious", "independence", "serial_correlation")]
    groups = panels.repeated_measures(subject, of_model, others)

    logarithm = None
    if alternatives:
        found["linearity"], logarithm = linearity.judge(sample, sums["linearity"], alternatives, outliers, groups)
        found["zero_mean"] = linearity.judge_intercept(sample, sums["zero_mean"], groups)
    found["normality"] = normality.judge(sample, sums["normality"], kind, unequal, logarithm)

    form = found["linearity"]
    dynamic = panels.dynamic_panel(subject)
    staggered = panels.staggered_treatment(of_model, rows) if of_model and alternatives else None
    of_groups = "serial_correlation" if groups and groups.groups == subject.options.panel else "independence"
    for name, further in ((of_groups, groups), ("serial_correlation", dynamic), ("linearity", staggered)):
        if further:
            found[name] = overruled(found[name], further)
    serial = over_time[-1].details
    carried = serial.get("season_correlation", serial.get("autocorrelation", 0))
    explains_runs = form.details.get("share", 0) > 0.8 * carried or not any(each.flagged for each in over_time)
    causes = [  # a weak finding gives way to a strong one that could be its cause, and so some appear twice
        dynamic,
        staggered,
        found["constant_variance"] if kind == "binary" and not groups else None,
        found["zero_mean"],
        form if form.verdict == "fail" and explains_runs else None,
        *(
            over_time
            if subject.in_time_order
            else [groups if groups and groups.verdict == "fail" else None, found["spurious"]]
        ),
        form if form.verdict == "fail" or not unequal or form.details.get("p_form", 0) < spread.p else None,
        found["normality"] if logarithm else None,
        found["influence"] if found["influence"].verdict == "fail" else None,
        found["constant_variance"] if spread.p < (groups.p_groups if groups else found["independence"].p) else None,
        groups,
        *over_time,
        found["constant_variance"] if unequal else None,
        form,
        found["influence"],
    ]
    return [cause for cause in causes if cause]


def _sums(
    subject: Subject, rows: Dataset, wanted: set[str], alternatives: linearity.Alternatives | None
) -> dict[str, Any]:
    """What each check needs of the rows, and the sample. Rows that have to be sorted take a pass of their own."""
    is_sorted = not (subject.options.order or subject.options.panel)

    def summarise(block: Block) -> dict[str, object]:
        seen = subject.solution.residuals(block)
        sums: dict[str, object] = {
            "sample": RowSample.draw(subject, block, seen),
            "normality": normality.summarise(subject, seen),
        }
        if alternatives:
            sums["linearity"] = linearity.summarise(alternatives, block, seen)
            sums["zero_mean"] = linearity.summarise_intercept(subject, seen)
        if "constant_variance" in wanted:
            sums["constant_variance"] = constant_variance.summarise(subject, block, seen)
        if "influence" in wanted:
            sums["influence"] = influence.summarise(seen)
        if "serial_correlation" in wanted and is_sorted:
            sums["serial_correlation"] = neighbours.summarise(subject, seen)
        return sums

    sums = MappedRows(rows, _parts).reduce(summarise)
    if "serial_correlation" in wanted and not is_sorted:
        sums["serial_correlation"] = neighbours.summarise_sorted(subject, rows)
    return sums


def _parts(block: Block) -> Iterator[Block]:
    """The checks make several copies of a block, so a wide one is cut up."""
    if block.width <= WIDE:
        return iter([block])
    return map(block.take, np.array_split(np.arange(block.size), -(-block.size // 512)))


def _in_larger_blocks(rows: Dataset) -> Dataset:
    """The checks take many small steps for each block, during which other threads wait."""
    return replace(rows, batch_scale=2) if rows.design.width <= _NARROW else rows


def influence_of(model: FittedModel, data: NewData | None) -> Influence:
    model, notes = _solved_directly(model, data)
    solution = model.solution
    model.require(Ability.INFLUENCE)
    factor = solution.factor
    assert factor
    rows = training_rows(model, data)
    values = rows.by_row(lambda block: influence.measures(factor, solution.residuals(block)))
    leverage, studentized, cooks, dffits = values[:4]
    return Influence(leverage, studentized, cooks, dffits, values[4:][model.design.shown].T, model.terms, notes)


def _inapplicable(model: FittedModel) -> dict[str, str]:
    """The checks that do not hold for this fit, each with the reason."""
    if model.options.is_survey:
        return dict.fromkeys(_ON_ROWS, "The tests take the rows for a simple sample, and a survey's are not.")
    needs = dict.fromkeys(_ON_ROWS, Ability.RESIDUAL_CHECKS)
    needs |= {"normality": Ability.NORMALITY_CHECK, "influence": Ability.INFLUENCE}
    refusals = {name: refusal for name, ability in needs.items() if (refusal := model.refusal(ability))}
    reasons = {name: refusal.remedy or str(refusal) for name, refusal in refusals.items()}
    goodness = model.solution.goodness
    exact = dict.fromkeys(_ON_ROWS, "The fit is exact, so there are no residuals to examine.")
    if model.distribution:
        if not (goodness.df_resid > 0 and goodness.total_loss > 1e-20 * model.statistics["null_deviance"]):
            return exact
        own = dict.fromkeys(["constant_variance", "normality", "spurious"], "These are for least squares.")
        return own | {name: reason for name, reason in reasons.items() if name == "influence"}
    if model.design.formula.absorbed:
        reasons.setdefault("independence", "Absorbed effects tie a level's residuals together, so this does not apply.")
    return reasons if goodness.variance > 0 else exact


def _solved_directly(model: FittedModel, data: NewData | None) -> tuple[FittedModel, tuple[Note, ...]]:
    """The fit that the tests' distributions hold for: this one, or the same terms with no penalty or solver."""
    solution = model.solution
    estimator = model.estimator.direct
    if estimator == model.estimator:
        return model, ()
    if solution.moments is None or solution.goodness.n <= model.design.width + 1:
        raise OptionError("Checks need a fit with no penalty, and this model's data is too wide or sparse for one.")
    sample = Sample(design=model.design, options=model.options, dataset=model.dataset, summary=solution.moments)
    if not estimator.can(Ability.UPDATE):
        sample = estimator.sample(training_rows(model, data))
    refit = fit_model(estimator, sample)
    if model.statistics.get("binding"):
        without = "bounds and the penalty" if solution.penalty else "bounds"
        return refit, (Note("unbounded", f"This describes the same terms fitted without the {without}.", warn=True),)
    if solution.penalty is None and solution.convergence.converged:
        return (replace(refit, vcov=model.vcov) if model.vcov.errors.robust else refit), ()
    message = "This describes the same terms fitted without the"
    if solution.penalty:
        return refit, (Note("unpenalised", f"{message} penalty.", warn=True),)
    return refit, (Note("refitted", f"{message} solver that did not converge.", warn=True),)


def verdicts(record: Json) -> list[Verdict]:
    """An entry for each check, with what it found. The advice is given once, above them.

    Checks that only assume an order of time share an entry, and so do those that are undefined for one reason.
    """
    findings = {name: finding for name, finding in record.items() if name not in ("advice", "notes")}
    in_row_order = {name: findings.pop(name) for name in _OVER_TIME if findings.get(name, {}).get("assumes_row_order")}
    undefined: dict[str, list[str]] = {}
    for name, finding in findings.items():
        if finding["verdict"] == "undefined":
            undefined.setdefault(finding["summary"], []).append(name)
    shared = {reason: names for reason, names in undefined.items() if len(names) > 1}
    entries = [
        Verdict(name=_title([name]), verdict=found["verdict"], evidence=_evidence(name, found), advice=found["summary"])
        for name, found in findings.items()
        if found["summary"] not in shared
    ]
    if in_row_order:
        worst = max(in_row_order.values(), key=lambda found: found["verdict"] == "caution")
        evidence = "; ".join(_evidence(name, found) for name, found in in_row_order.items())
        name = "Correlation over time, if the rows are in time order"
        entries.append(Verdict(name=name, verdict=worst["verdict"], evidence=evidence, advice=worst["summary"]))
    return entries + [
        Verdict(name=_title(names), verdict="undefined", evidence="not tested", advice=reason)
        for reason, names in shared.items()
    ]


def _title(names: list[str]) -> str:
    return listed(names).replace("_", " ").capitalize()


def _evidence(name: str, finding: Json) -> str:
    if name == "collinearity":
        return _variance_inflation(finding)
    if name == "influence" and finding["max_cooks"] is not None:
        return f"largest Cook's distance {number(finding['max_cooks'], 3)}"
    if name == "spurious" and finding["statistic"] is not None:
        return f"{finding['test']} {number(finding['statistic'], 4)}, critical value {number(finding['critical'], 3)}"
    if "p_groups" in finding:
        return f"correlation within {finding['groups']}, p {p_value(finding['p_groups'])}"
    if "season" in finding:
        return f"correlation at lag {finding['season']}, p {p_value(finding['p_season'])}"
    if finding.get("dynamic_panel"):
        return "lagged response with unit effects"
    if "staggered" in finding and finding["verdict"] != "ok":
        return "staggered treatment"
    if name == "dispersion" and finding["p"] is None:
        return f"{finding['test']} {number(finding['statistic'], 4)}"
    if name == "excess_zeros":
        return f"{finding['observed']:,} zeros, {finding['expected']:,.1f} expected, p {p_value(finding['p'])}"
    if finding.get("p") is None:
        return str(finding["test"])
    statistic = f"{finding['test']} {number(finding['statistic'], 4)}"
    if "p_two_sided" in finding:
        return f"{statistic}, two-sided p {p_value(finding['p_two_sided'])}"
    further = finding.get("p_spread", finding.get("p_form"))
    if further is not None and further < 0.02 and further < finding["p"]:  # the verdict would seem to have no cause
        return f"{statistic}, p {p_value(finding['p'])}; by single terms, p {p_value(further)}"
    corrected = finding.get("p_form") or finding.get("p_robust") or 0.0
    if finding["verdict"] == "ok" and finding["p"] < 0.01 <= corrected:  # the verdict would seem to ignore the test
        return f"{statistic}, p {p_value(finding['p'])}; corrected, p {p_value(corrected)}"
    return f"{statistic}, p {p_value(finding['p'])}"


def _variance_inflation(finding: Json) -> str:
    ranked = sorted(((vif, term) for term, vif in finding["vif"].items() if vif is not None), reverse=True)
    if not ranked:
        return "VIF"
    largest = ", ".join(f"{term} {number(vif, 3)}" for vif, term in ranked[:_MOST_VIFS])
    return f"largest VIF or GVIF: {largest}; condition number {number(finding['condition_number'], 3)}"
