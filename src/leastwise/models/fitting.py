"""`fit`, and the steps from an estimate to a finished result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import Note, OptionError, issue, listed, require_choice, require_count, require_number
from ..formula.selection import shown
from ..inference.covariance import Covariance, Errors
from ..inference.goodness import NAN
from ..solvers.driver import Solver
from ..solvers.penalties import GaussianPrior, Penalty
from . import remarks
from .choices import choose_penalty, choose_solver
from .estimate import estimate
from .fit import Fit
from .inputs import open_model, rows_of
from .setting import Setting, prepare
from .training import gather, gather_small


@dataclass(frozen=True)
class Wanted:
    """The standard errors that were asked for."""

    kind: str = "classical"
    lags: int | None = None


CLASSICAL = Wanted()


def fit(
    formula: Any,
    data: Any = None,
    *,
    weights: Any = None,
    frequency: Any = None,
    subset: Any = None,
    intercept: bool | None = None,
    errors: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    order: Any = None,
    penalty: Penalty | None = None,
    solver: Solver | str | None = None,
    level: float = 0.95,
) -> Fit:
    """Fit a linear model: `fit("y ~ x + g", data)` or `fit(X, y)`.

    data: a path, a glob, `lw.File`, a dict of columns, or a pandas, Polars, Arrow or Dask frame.
    weights, frequency: precision weights, and counts of identical rows; each a column's name or an array.
    subset: a condition such as "year >= 2000", or an array of booleans.
    intercept: for arrays, False leaves it out.
    errors: "classical", "hc0" to "hc3", or "hac" with `lags` and `order`. `cluster` takes one or two columns.
    penalty: `Ridge`, `Lasso`, `ElasticNet` or `GaussianPrior`.
    solver: "direct", "gd", "sgd", "adagrad", "newton" or "cd", or a solver such as `SGD(seed=1)`.
    level: of the confidence intervals.
    """
    require_number("level", level, 0, 1, ends="()")
    penalty = choose_penalty(penalty)
    method = choose_solver(solver, penalty)
    wanted = _wanted(errors, cluster is not None, lags, frequency is not None, penalty)
    bare = weights is frequency is subset is cluster is order is None and (intercept is None or type(intercept) is bool)
    if not (bare and (training := gather_small(formula, data, intercept is not False))):
        given = {"weights": weights, "frequency": frequency, "subset": subset, "cluster": cluster, "order": order}
        training = gather(
            rows_of(*open_model(formula, data, intercept, **given)), penalty is not None, method is not None
        )
    result = finish(prepare(training, penalty), method, wanted, float(level))
    issue(result.notes)
    return result


def _wanted(errors: Any, clustered: bool, lags: int | None, counted: bool, penalty: Penalty | None) -> Wanted:
    if errors is None and lags is None and not clustered:
        return CLASSICAL
    kind = errors.lower() if isinstance(errors, str) else errors or ("cluster" if clustered else "classical")
    require_choice("errors", kind, ["classical", "hc0", "hc1", "hc2", "hc3", "hac", "cluster"])
    if clustered != (kind == "cluster"):
        raise OptionError("cluster= chooses the errors by itself: give it a column, and leave errors= out.")
    if lags is not None:
        require_count("lags", lags, 0)
        if kind != "hac":
            raise OptionError("lags= applies only to errors='hac'.")
    if kind == "hac" and counted:
        raise OptionError("HAC errors need one row for each period, so they cannot be used with frequency=.")
    if penalty and kind != "classical":
        raise OptionError("A penalised fit has no robust standard errors. Leave out the penalty, or the errors.")
    return Wanted(kind, lags)


def finish(setting: Setting, solver: Solver | None, wanted: Wanted = CLASSICAL, level: float = 0.95) -> Fit:
    found, solver_notes = estimate(setting, solver)
    training, goodness, penalty = setting.training, found.goodness, found.penalty
    notes = [*training.notes, *setting.notes, *solver_notes]
    notes += remarks.on_columns(training.design, training.profile, found.factor, penalty is not None)
    notes += remarks.on_fit(training.design, goodness)
    kind = "posterior" if isinstance(penalty, GaussianPrior) else "none" if penalty else "classical"
    if kind != "none" and not (found.convergence.converged and (found.factor or found.unit_variances is not None)):
        kind = "none"
        if found.convergence.converged:
            notes.append(Note("no_errors", "The problem is too wide for standard errors to be computed."))
    if found.unit_variances is not None and np.isnan(found.unit_variances).any():
        message = "Some posterior standard deviations are too far below the prior's to compute. Rescale large columns."
        notes.append(Note("undefined_errors", message, warn=True))
    covariance = Covariance(Errors(kind, goodness.df_resid), NAN if kind == "none" else goodness.variance)
    kept = training.design, found, training.profile, training.moments, training.rows, solver
    result = Fit(*kept, covariance, training.dropped, training.checksum, level, tuple(notes))
    if wanted.kind == "classical" or kind == "none" or not goodness.variance > 0:
        return result
    covariance, more = _robust(result, wanted)
    result = replace(result, _covariance=covariance)
    return replace(result, notes=(*notes, *more, *_undefined(result)))


def _robust(fit: Fit, wanted: Wanted) -> tuple[Covariance, list[Note]]:
    from ..inference.robust import clustered, heteroskedastic, newey_west

    assert fit._rows
    rows, use = fit._rows.reading(exact=fit._exact), fit._design.use
    if wanted.kind == "cluster":
        return clustered(rows, fit._lens, [shown(name) for name in use.clusters])
    if wanted.kind == "hac":
        return newey_west(rows, fit._lens, wanted.lags, use.order and shown(use.order))
    return heteroskedastic(rows, fit._lens, wanted.kind)


def _undefined(fit: Fit) -> list[Note]:
    notes, kind = [], fit.errors.kind
    if (lost := np.flatnonzero(np.isnan(fit.std_error) & ~np.isnan(fit.coef))).size:
        cause = "rests on a row of leverage 1" if fit._covariance.blind is not None else "comes out as zero or negative"
        message = (
            f"The {kind} errors of {listed(fit.terms[j] for j in lost)} cannot be estimated: the variance {cause}."
        )
        notes.append(Note("undefined_errors", message, warn=True))
    if fit._overall.df and np.isnan(fit.f):
        message = f"The F test is undefined: the {kind} covariance lacks the rank for {fit._overall.df} restrictions."
        notes.append(Note("undefined_test", message))
    return notes
