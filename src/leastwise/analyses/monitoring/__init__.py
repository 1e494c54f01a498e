"""Monitoring: whether new rows are like those that a model was fitted to, and whether it still predicts them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...core.errors import Note, counted, listed
from ...core.front import option
from ...core.notation import is_defined, p_value
from ...core.page import Part, Verdict
from ...core.result import Columns, Result, columns_of
from ...data.combined_keys import with_combined_keys
from ...data.opening import ColumnLike
from ...dataset.dataset import Dataset
from ...dataset.opening import NewData
from ...dataset.options import ColumnOption, RowOptions, is_named
from ...model.finding import Finding
from ...model.fitted import FittedModel
from ...model.rows import rows_to_predict, rows_to_score
from .accuracy import judge_accuracy
from .drift import Inputs
from .sizes import has_relative_weights


@dataclass(frozen=True, repr=False, kw_only=True)
class Monitoring(Result):
    """A finding for each way in which a model can stop fitting, from `Fit.monitor`: by name, or by iterating.

    Attributes:
        verdict: The worst of the findings': "ok", "caution" or "fail". It is no better than "caution" if the new
            rows lack the fit's precision weights, without which little can be tested.
        advice: The one thing to do first.
        n: How many new rows the model can predict.
        missing_values: Whether more rows lack a usable value than in training. It adds `share` and `reasons`.
        new_levels: Whether rows have levels that the model has not seen. It adds `share` and `reasons`.
        drift: Whether a column's mean or spread has moved. It adds those that `drifted`, and all `columns`.
        bias: Whether predictions are too high or too low. Its statistic is the mean of observed less predicted.
        error_size: Whether the errors have grown. Its statistic is their mean square, or deviance, over that expected.
        coverage: Whether 95% prediction intervals hold too few responses. Its statistic is the share that they hold.
        notes: Remarks on the checks.
    """

    verdict: str
    advice: str
    n: int
    missing_values: Finding
    new_levels: Finding
    drift: Finding
    bias: Finding
    error_size: Finding
    coverage: Finding
    notes: tuple[Note, ...]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._findings().values())

    def _findings(self) -> dict[str, Finding]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Finding)}

    def _title(self) -> str:
        return f"Monitoring of {counted(self.n, 'new row')} that the model can predict"

    def _columns(self) -> Columns:
        return {
            "check": list(self._findings()),
            **columns_of(list(self), "test", "statistic", "p", "verdict", "advice"),
        }

    def _parts(self) -> list[Part]:
        def entry(name: str, found: Finding) -> Verdict:
            evidence = f"{found.test}, p {p_value(found.p)}" if is_defined(found.p) else "not tested"
            return Verdict(name.replace("_", " ").capitalize(), found.verdict, evidence, found.summary)

        return [self.advice, *(entry(name, found) for name, found in self._findings().items())]

    def _record(self) -> dict[str, object]:
        keys = ("test", "statistic", "p", "verdict", "summary", "advice")
        return dict(super()._record()) | {
            name: {key: getattr(found, key) for key in keys} | found.details for name, found in self._findings().items()
        }


def monitor(
    model: FittedModel, new: NewData, y: ColumnLike | None, weights: ColumnOption, subset: ColumnOption
) -> Monitoring:
    """The predictors are judged in all rows, and the predictions in those whose response is known."""
    design = model.design
    rows = _as_in_training(model, rows_to_predict(model, new, weights, unseen="nan", subset=subset))
    lacking = [name for name in design.formula.observed if name != "pi" and not rows.source.has(name)]
    observed = None
    if y is not None or not (lacking or design.from_arrays):
        observed = _as_in_training(model, rows_to_score(model, new, y, weights, unseen="nan", subset=subset))
    no_response = f"It needs {'y' if design.from_arrays else listed(lacking)}, which the new rows lack."
    no_weights = ""
    if model.options.weights and not (rows.options.weights or has_relative_weights(model)):
        no_weights = f"The fit is weighted, so this needs the new rows' weights. Give them with {option('weights')}."

    # The training means are weighted by any trials, which come with the response.
    inputs = Inputs.of(model, observed if observed and design.formula.has_trials else rows)
    findings = {
        "missing_values": inputs.missing_values(),
        "new_levels": inputs.new_levels(),
        "drift": inputs.drift(no_weights or (no_response if design.formula.has_trials and not observed else "")),
        **judge_accuracy(model, None if no_weights else observed, no_weights or no_response),
    }
    flagged = [found for verdict in ("fail", "caution") for found in findings.values() if found.verdict == verdict]
    advice = "These checks found no sign that the model has stopped fitting."
    if inputs.n < 30:
        advice = "These checks found nothing, but so few rows could hide much."
    elif findings["bias"].verdict == "undefined":
        advice = "These checks found nothing, but the predictions were not tested."
    notes = list(model.failures)
    if (model.options.clusters and not rows.options.clusters) or not design.formula.by_level:
        message = "Without the fit's groups, the new rows are taken as independent, and false alarms are likelier."
        notes.append(Note("no_groups", message, warn=True))
    verdict = "ok"
    if flagged:
        verdict, advice = flagged[0].verdict, flagged[0].advice
    elif no_weights:
        verdict, advice = "caution", f"Drift and the predictions were not tested. {no_weights}"
    return Monitoring(verdict=verdict, advice=advice, n=inputs.n, **findings, notes=tuple(notes))


def _as_in_training(model: FittedModel, rows: Dataset) -> Dataset:
    """The rows with the fit's weights, frequencies and groups, as far as they have the columns."""
    fitted = model.options
    if fitted.strata and fitted.clusters:  # the same label in two strata is two clusters
        nested = [*RowOptions(strata=fitted.strata).roles, *fitted.clusters]
        fitted = replace(fitted, clusters=(":".join(nested),) if all(map(is_named, nested)) else ())
    source = with_combined_keys(rows.source, fitted.keys)

    def is_there(name: str) -> bool:
        return is_named(name) and (name == "pi" or all(map(source.has, source.combined.get(name, [name]))))

    options = rows.options
    weighting = ("weights", "weights_are_expression", "weight_unit")
    others = (["frequency"], ["clusters"], ["panel"], ["variance_by"], ["visits"])
    for fields in others if options.weights else (weighting, *others):
        own = {name: getattr(fitted, name) for name in fields}
        if all(map(is_there, RowOptions(**own).roles)):
            options = replace(options, **own)
    return replace(rows, source=source).with_reader(replace(rows.reader, options=options))
