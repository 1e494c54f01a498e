"""Phrases and printed columns that several kinds of result share."""

import math

from ..core.errors import counted
from ..core.notation import confidence_level, count, number, p_value, t_value
from ..core.page import Column
from ..inference.covariance import Errors
from ..inference.solution import Convergence


def kind_of_errors(errors: Errors) -> str:
    kind = errors.kind
    if errors.clusters and kind == "cluster":
        return f"clustered ({' and '.join(map(count, errors.clusters))} clusters)"
    if errors.clusters and kind in ("cr2", "cr3"):
        return f"{kind.upper()} ({counted(errors.clusters[0], 'cluster')})"
    if kind == "design":
        return f"design-based ({counted(errors.clusters[0], 'cluster')})" if errors.clusters else "design-based"
    if errors.lags is not None:
        if errors.lags_option == "auto":
            return f"HAC (Newey-West, prewhitened, {counted(errors.lags, 'automatic lag')})"
        method = "HAC (Newey-West, " if kind == "hac" else "Driscoll-Kraay ("
        return f"{method}Bartlett kernel, {counted(errors.lags, 'lag')})"
    if kind == "kenward-roger":
        return "Kenward-Roger"
    if kind == "nid":
        return "nid (a sandwich with local densities)"
    return kind.upper() if kind.startswith("hc") else kind


def standard_errors_line(errors: Errors, detail: str = "") -> list[str]:
    """The line above a table that says what its errors are; none if it has none."""
    if errors.kind == "none":
        return []
    if errors.kind == "posterior":
        return ["Intervals are credible intervals"]
    return [f"Standard errors: {kind_of_errors(errors)}{detail}"]


def t_on(df: float) -> str:
    """The `detail` of that line for estimates that share their degrees of freedom."""
    return ", z tests" if math.isinf(df) else f", t on {count(df)} df"


def inference_columns(errors: Errors, level: float, tests: bool = True) -> list[Column]:
    """The printed columns that follow an estimate."""
    if errors.kind == "none":
        return []
    interval = [Column(f"{confidence_level(level)} {end}", f"ci_{end}") for end in ("low", "high")]
    if errors.kind == "posterior":
        return [Column("Posterior SD", "std_error"), *interval]
    test = [Column("z" if math.isinf(errors.df) else "t", "t", t_value), Column("p", "p", p_value)]
    return [Column("Std. error", "std_error"), *(test if tests else ()), *interval]


def solver_lines(solver: Convergence) -> list[str]:
    """How an iterative solver ended. The direct one needs no mention."""
    if solver.name in ("direct", "huber") and solver.converged:
        return []
    outcome = "converged in" if solver.converged else "DID NOT CONVERGE, stopped after"
    line = f"Solver: {solver.name}, {outcome} {counted(solver.iterations, 'iteration')}"
    if solver.duality_gap is not None:
        line += f", duality gap {number(solver.duality_gap, 2)}"
    return [line]
