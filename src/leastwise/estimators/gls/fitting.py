"""From a sample to its solution by generalised least squares."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ...core.errors import DataError, Note
from ...core.front import option, options
from ...data.keys import sort_keys
from ...dataset.dataset import Dataset
from ...dataset.sample import Sample
from ...inference.solution import Solution
from ...model.weighted import solve_weighted
from ...numerics.block import merge
from ...numerics.kernels.jit import at_once, small_kernel
from ...numerics.types import Array
from .layout import Layout, by_pattern
from .likelihood import ErrorCovariance, Pattern, Point, Search, Table
from .state import GlsState
from .structures import Autoregressive, Compound, Rows, Structure, Unstructured

_IMPRECISE = 1e-7


def with_visits(dataset: Dataset) -> Dataset:
    """The rows with their order as a column of visits. Visits may be text, which then orders nothing."""
    rows = dataset.options
    if rows.visits:
        return dataset
    assert rows.order
    reader = dataset.reader
    is_text = sort_keys(reader.frame(next(dataset.batches())).columns[rows.order]) is None
    return dataset.with_reader(
        replace(reader, options=replace(rows, visits=rows.order, order=None if is_text else rows.order))
    )


def solve_generalised(sample: Sample, layout: Layout, restricted: bool) -> Solution:
    """The search works on the whitened columns and the residuals of least squares, which have no units."""
    ordinary = solve_weighted(sample)
    assert ordinary.factor and ordinary.moments and sample.dataset
    if not ordinary.goodness.variance > 0:
        raise DataError("The terms fit every row exactly, so there are no variances to estimate. Use fewer terms.")
    rows = sample.dataset.with_precision(ordinary.moments.exact and not sample.design.plain)
    periods = layout.periods(rows)
    structure = _structure(layout)
    tables, units = layout.reduce(rows, periods, ordinary, lambda run: (_tables(structure, run), int(run.starts.sum())))
    _require_pairs(layout, tables)
    details = [np.array(pattern.details) for pattern in tables]
    starts = structure.starting_points(details, np.array([table.total for table in tables.values()]))
    equal = np.ones(len(layout.groups.names))
    n = ordinary.goodness.n
    search = Search(layout.groups.column or "", layout.groups.names, layout.visits.names)
    point, error = search.best(
        [Point(ErrorCovariance(own, equal), tables, ordinary.factor, n, restricted) for own in starts]
    )

    likelihood = point.likelihood
    factor = likelihood.factor(point.factor)
    count = len(equal) + starts[0].size
    goodness = replace(likelihood.goodness(ordinary.goodness, factor), variance_parameters=count)
    solution = replace(ordinary, coef=factor.coef, factor=factor, goodness=goodness)
    parameters = likelihood.satterthwaite(np.eye(point.covariance.size), point.curvature)
    if restricted:
        weights = parameters.covariance[:-1, :-1]
        if layout.correlation == "ar1":
            products = _weighted_products(point.covariance, weights, layout.runs(rows, periods, solution))
        else:
            products = point.weighted_products(weights)
        adjusted = likelihood.adjusted(weights, products)
    state = GlsState(
        layout=layout,
        covariance=point.covariance,
        variance=goodness.variance,
        units=units if layout.correlation else n,
        parameters=parameters,
        adjusted=adjusted if restricted else None,
        levels=_levels(point),
    )
    notes = [note for note in ordinary.notes if note.code != "uncentred"]
    notes += [*(periods.notes if periods else ()), *_on_boundary(point.covariance.structure)]
    if error > _IMPRECISE:
        message = f"The errors are so nearly dependent that their variances keep only {-math.log10(error):.0f} digits."
        notes.append(Note("imprecise", message, warn=True))
    return replace(solution, state=state, notes=tuple(notes))


def _structure(layout: Layout) -> Structure:
    if layout.correlation == "unstructured":
        return Unstructured(np.eye(len(layout.visits.names)))
    return {"ar1": Autoregressive(), "compound": Compound(), None: Structure()}[layout.correlation]


def _tables(structure: Structure, rows: Rows) -> dict[Pattern, Table]:
    tables: dict[Pattern, Table] = {}
    for pattern, pieces in by_pattern(structure, rows):
        tables[pattern] = merge(tables.get(pattern), Table(float(pieces.counts.sum()), pieces.values).shortened())
    return tables


def _require_pairs(layout: Layout, tables: Mapping[Pattern, Table]) -> None:
    """Refuse a correlation of rows that no unit has."""
    if layout.correlation == "compound":
        has_pairs = any(sum(pattern.details) > 1 for pattern in tables)
    else:
        has_pairs = any(len(pattern.details) > 1 for pattern in tables)
    if layout.correlation and not has_pairs:
        raise DataError(
            f"Each {layout.panel!r} has one row, so there is no correlation to estimate. Give {option('panel')} the "
            f"column of the units that are measured repeatedly, or leave out {option('correlation')}."
        )
    if layout.correlation == "unstructured":
        visits = layout.visits.names
        together = np.zeros((len(visits), len(visits)), bool)
        for pattern in tables:
            together[np.ix_(pattern.details, pattern.details)] = True
        if not together.all():
            first, second = np.argwhere(~together)[0]
            raise DataError(
                f"No {layout.panel!r} has both the visits {visits[first]} and {visits[second]}, so their correlation "
                f"cannot be estimated. Merge or leave out a visit, or use {options(correlation='compound')}."
            )


def _on_boundary(structure: Structure) -> list[Note]:
    if not isinstance(structure, Autoregressive) or structure.is_free:
        return []
    if not structure.rho:
        message = "The AR(1) correlation is 0, its lowest value at such uneven times. The df take that as known."
        return [Note("zero_correlation", message)]
    message = (
        "The AR(1) correlation is 1: the errors wander as a random walk does. The slopes are those of the changes from "
        "row to row, and the level of the response has no standard error."
    )
    return [Note("perfect_correlation", message, warn=True)]


def _levels(point: Point) -> Array | None:
    """For a random walk, the whitened directions of the columns that never change within a series."""
    structure = point.covariance.structure
    if not isinstance(structure, Autoregressive) or structure.is_free or not structure.rho:
        return None
    deviations = np.sqrt(point.covariance.variances)
    pairs = [
        np.array([-1, 1]) / deviations[list(pattern.groups)] @ table.values
        for pattern, table in point.tables.items()
        if len(pattern.groups) > 1
    ]
    changes = np.vstack(pairs) @ point.likelihood.whitening[:-1].T
    shares, axes = np.linalg.eigh(changes.T @ changes / structure.below_one)  # about 1 for any column that changes
    return np.asarray(axes[:, shares < 1e-3].T)


def _weighted_products(covariance: ErrorCovariance, weights: Array, runs: Iterable[Rows]) -> Array:
    """Σ weights[j, k] Z_j'VZ_k, with Z_j = V⁻¹V_jV⁻¹X, for AR(1) errors. V joins all rows, so this takes a pass."""
    structure = covariance.structure
    assert isinstance(structure, Autoregressive)
    sizes, axes = np.linalg.eigh(weights)
    directions = (axes * np.sqrt(sizes.clip(0))).T
    carried = total = None
    for rows in runs:
        width = rows.values.shape[1] - 1
        if total is None or carried is None:
            total = np.zeros((width, width))
            carried = np.zeros((len(directions), width))
        patterns = [(covariance.whitening(pattern), pieces) for pattern, pieces in by_pattern(structure, rows)]
        decay = np.zeros(len(rows.times))
        later = np.flatnonzero(~rows.starts)
        decay[later] = structure.rho ** ((rows.times[later] - rows.times[np.maximum(later - 1, 0)]) / structure.lag)
        for direction, state in zip(directions, carried):
            changed = np.zeros((len(decay), width))
            for own, pieces in patterns:
                change = (
                    own.inverse.T @ (np.tensordot(direction[own.parameters], own.first, 1) * own.counted) @ own.inverse
                )
                for index, row in zip(pieces.rows.T, change):
                    changed[index] += row @ pieces.values[:, :, :-1]
            changed *= np.sqrt(covariance.variances[rows.groups, None])
            filtered = np.empty_like(changed)
            _filter(changed, decay, state, filtered)
            total += changed.T @ (2 * filtered - changed)
    assert total is not None
    return np.asarray((total + total.T) / 2)


@small_kernel(seconds=lambda values, *_: 2e-6 * len(values))
def _filter(values: Array, decay: Array, state: Array, out: Array) -> None:
    """Add to each row the sum before it times its decay. Overwrites `state`, the last such sum."""
    for i in range(len(values)):
        for j in at_once(0, len(state)):
            state[j] = values[i, j] + decay[i] * state[j]
            out[i, j] = state[j]
