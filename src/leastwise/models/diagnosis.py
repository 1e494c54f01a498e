"""The checks of a fit's assumptions, and the influence of each row."""

from dataclasses import dataclass, replace
from typing import Any

from ..checks.finding import Curve, Finding, Group, Subject
from ..checks.influence import measures
from ..checks.run import run_checks
from ..data.memory import Attached
from ..errors import Note, OptionError, issue
from ..formula.rows import SourceRows
from ..formula.selection import shown
from ..formula.syntax import Name
from ..numerics.types import Array
from .fit import Fit
from .fitting import finish
from .inputs import use_of, with_use
from .result import Result
from .revisit import Revisit, revisit
from .setting import prepare
from .training import Training


@dataclass(frozen=True, repr=False)
class Checks(Result):
    """A finding for each assumption, as an attribute or by name."""

    _kind = "checks"
    linearity: Finding
    zero_mean: Finding
    independence: Finding
    constant_variance: Finding
    normality: Finding
    collinearity: Finding
    influence: Finding
    notes: tuple[Note, ...]

    def _record(self) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for name, found in vars(self).items():
            if isinstance(found, Finding):
                numbers = {} if name in ("collinearity", "influence") else {"statistic": found.statistic, "p": found.p}
                record[name] = {
                    "test": found.test,
                    **numbers,
                    **found.details,
                    "verdict": found.verdict,
                    "advice": found.advice,
                }
        return record | {"notes": self.notes}


@dataclass(frozen=True, eq=False)
class Influence:
    """One value for each input row, NaN where it was dropped or has leverage 1; `dfbetas` has one for each term."""

    leverage: Array
    studentized: Array
    cooks: Array
    dffits: Array
    dfbetas: Array
    notes: tuple[Note, ...]


def least_squares(fit: Fit) -> tuple[Fit, list[Note]]:
    """The fit that the tests' distributions hold for: this one, or else plain least squares of the same terms."""
    if fit.penalty is None and fit.solver.name == "direct":
        return fit, []
    if not fit._moments or fit.n <= fit._design.width + 1:
        raise OptionError("Checks need a least-squares fit, and this model's data is too wide or sparse for one.")
    training = Training(fit._design, fit._rows, fit._moments, None, fit.n_dropped, fit._checksum, ())
    twin = finish(prepare(training, None), None)
    if fit.penalty is None and fit.solver.converged:
        return replace(twin, _covariance=fit._covariance) if fit.errors.robust else twin, []
    code, without = ("unpenalised", "the penalty") if fit.penalty else ("refitted", "the solver that did not converge")
    return twin, [Note(code, f"This describes the same terms fitted by least squares, without {without}.", warn=True)]


def _in_order(rows: SourceRows, order: Any) -> SourceRows:
    use, arrays = use_of(order=order)
    source = Attached(rows.source, arrays) if arrays else rows.source
    return replace(rows, source=source).reading(design=with_use(rows.design, replace(rows.design.use, order=use.order)))


def check(fit: Fit, data: Any, order: Any) -> Checks:
    fit, notes = least_squares(fit)
    rows, design, factor = revisit(fit, data).rows, fit._design, fit._estimate.factor
    assert fit._moments and factor
    if order is not None:
        rows = _in_order(rows, order)
    use, response = rows.design.use, design.formula.response
    loggable = isinstance(response, Name) and fit._profile.limits[0, -1] > 0
    subject = Subject(
        fit._lens,
        fit._moments,
        factor,
        fit.errors,
        [Curve(name, places[0], len(places)) for name, places in design.curves.values()],
        [Group(term.name, places, term.reads) for term, places in design.slots],
        f"log({'y' if design.from_arrays else response})" if loggable else None,
        use.order and shown(use.order),
        use.frequency is not None,
    )
    issue(notes)
    return Checks(**run_checks(subject, Revisit(rows, fit._profile)), notes=tuple(notes))


def influence(fit: Fit, data: Any) -> Influence:
    fit, notes = least_squares(fit)
    lens, factor = fit._lens, fit._estimate.factor
    assert factor
    issue(notes)
    lines = revisit(fit, data).by_row(lambda block: measures(factor, lens(block)))
    return Influence(lines[0], lines[1], lines[2], lines[3], lines[4:][fit._shown].T, tuple(notes))
