"""One design against many responses.

The design is factored once, and a run of responses is then projected on its whitened columns by BLAS. A response that
has gaps, or that fits so closely that doubles would not do, is summed in double-double as a group of its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...core.errors import DataError, Note
from ...data.columns import RESPONSE, as_floats
from ...data.convert import library
from ...data.fingerprint import data_changed
from ...data.memory import MemorySource
from ...data.opening import ColumnLike, attach, in_memory, is_table
from ...dataset.sample import gather
from ...inference.goodness import NAN
from ...model.fitted import FittedModel
from ...model.notes import tied_slots
from ...model.objective import Objective
from ...numerics.affine import evaluate
from ...numerics.block import Block
from ...numerics.factor import COEFFICIENT_TOLERANCE
from ...numerics.kernels.lockstep import new_solved
from ...numerics.moments import LARGEST, SMALLEST
from ...numerics.parallel import ordered_map, serial_blas
from ...numerics.types import EPS, Array
from .estimates import NO_ROWS, Collection, Estimates, Key, undefined_slots
from .groups import STACKED_CELLS, fit_stacked
from .plan import Plan, merged_notes, run_each
from .sums import MAX_WIDTH

_RUN_CELLS = 1 << 16  # of the responses that are projected together, to stay in cache
_LEAST_RUN = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class ResponseMatrix:
    """The Y of `fit_many(X, Y)`, as one matrix in memory."""

    values: Array  # real numbers, with NaN for a missing one; uncopied if they came so
    labels: Array  # a frame's names, or else positions from 0
    first: ColumnLike  # with any index that it came with, to be checked against that of X

    @staticmethod
    def of(given: Any) -> "ResponseMatrix":
        if given is None or isinstance(given, str):
            raise DataError("Give formulas and data, as in fit_many('y ~ x', data, by='g'), or arrays: fit_many(X, Y).")
        given = in_memory(given)
        if library(given) == "scipy":
            given = given.toarray()
        if isinstance(given, Mapping) or is_table(given):
            source = MemorySource(given)
            labels = np.array(source.names, object)
            values = _numbers(source)
        else:
            values = _matrix(given)
            labels = np.arange(values.shape[1])
        if not values.size:
            raise DataError(f"Y needs a row for each observation and a column for each response, not {values.shape}.")
        first = values[:, 0]
        if library(given) == "pandas":
            first = given.iloc[:, 0] if given.ndim == 2 else given
        return ResponseMatrix(values=values, labels=labels, first=first)


def has_columns(given: object) -> bool:
    """Whether this is a matrix or a frame, and not one column."""
    if isinstance(given, list | tuple):
        return bool(given) and isinstance(given[0], list | tuple | np.ndarray)
    return isinstance(given, Mapping) or len(getattr(given, "shape", ())) == 2


def _matrix(given: Any) -> Array:
    try:
        cells = given if np.ma.isMaskedArray(given) else np.asarray(given)
    except ValueError as error:
        raise DataError(f"Y must be a matrix with the same number of values in every row: {error}") from None
    if cells.ndim not in (1, 2):
        raise DataError(f"Y must have one row for each observation, but has shape {cells.shape}.")
    if cells.ndim == 1:
        cells = cells[:, None]
    if cells.dtype.kind in "fiub" and not np.ma.isMaskedArray(cells):
        return np.asarray(cells)
    return _numbers(MemorySource({f"Y[:, {j}]": column for j, column in enumerate(cells.T)}))


def _numbers(source: MemorySource) -> Array:
    batch = next(source.read(dict.fromkeys(source.names, "number")))
    columns = np.empty((len(batch.columns), batch.size))
    for floats, column in zip(columns, batch.columns.values()):
        floats[:] = as_floats(column)
    return columns.T


def fit_responses(plan: Plan, responses: Array, key: Key) -> Collection:
    """Fit each column of `responses`, which the key names. The plan's own response is a column of zeros."""
    sample = gather(plan.dataset)
    assert sample.dataset
    plan = plan.on(replace(sample.dataset, keeps_levels=True))
    design = sample.design
    notes = list(sample.notes)
    estimates = Estimates.undefined(design.names[design.shown], responses.shape[1], NO_ROWS)
    left = np.arange(responses.shape[1])
    if plan.from_sums:
        block = plan.dataset.with_precision(not design.plain).whole()
        used = responses if block.size == len(responses) else responses[block.rows]
        if plan.covariance is None:
            objective = Objective.of(sample.refined() if sample.can_refine else sample)
            projected, rough = _projected(objective, block, used)
            estimates.put(left, projected)
            left = rough
        if design.width <= MAX_WIDTH and not block.sparse:
            left = _fit_as_groups(plan, block, used, left, estimates, notes)
    if left.size:
        outcomes = run_each([plan_of_response(plan, responses, index) for index in left.tolist()])
        if left.size == len(estimates) or not all(outcome.failure for outcome in outcomes):
            notes = list(merged_notes(outcomes, lambda index: f"response {key.values[left[index]]}", notes))
        for index, outcome in zip(left, outcomes):
            estimates.put(np.array([index]), outcome.estimates)
    return Collection(
        kind="response",
        title=f"{design.title}, for each response",
        keys=[key],
        by=0,
        estimates=estimates,
        errors=plan.errors,
        level=plan.level,
        notes=(*notes, *_on_gaps(estimates, sample.profile.n), *estimates.notes("response")),
        files=plan.dataset.source.files,
        refit=partial(_refit, plan, responses, estimates),
    )


def plan_of_response(plan: Plan, responses: Array, index: int) -> Plan:
    dataset = plan.dataset
    return plan.on(replace(dataset, source=attach(dataset.source, {RESPONSE: responses[:, index]})))


def _refit(plan: Plan, responses: Array, estimates: Estimates, index: int) -> FittedModel:
    """A checksum of every response would slow the projection, so the estimates stand in for one's profile."""
    model = plan_of_response(plan, responses, index).refit()
    now, then = Estimates.of_model(model), estimates.part(np.array([index]))
    slack = 1e-6 * (np.abs(then.coef) + then.std_error)
    if now.n != then.n or (then.sigma > 0 and (np.abs(now.coef - then.coef) > slack).any()):
        raise data_changed("the values of the response differ")
    return model


def _on_gaps(estimates: Estimates, n: int) -> list[Note]:
    if not (count := np.count_nonzero(estimates.n < n)):
        return []
    message = f"{count:,} of {len(estimates):,} responses have missing values. Each drops only its own rows."
    return [Note("dropped_rows", message, warn=True)]


def _projected(objective: Objective, block: Block, responses: Array) -> tuple[Estimates, Array]:
    """The estimates, and the responses for which they are not good to ten digits."""
    design, profile, factor = objective.sample.design, objective.sample.profile, objective.factor
    assert factor
    roots = np.sqrt(block.masses)
    basis = evaluate(block, factor.basis) * factor.scale[:, None] * roots  # orthonormal, for the weighted columns
    shifts = responses[0] if design.intercept else np.zeros(responses.shape[1])
    effects, rss = _project(basis, responses, shifts, None if block.mass is None else roots)
    constant = basis @ roots / np.linalg.norm(roots) if objective.centred else np.zeros(len(basis))
    defined = np.where(undefined_slots(design, factor), NAN, 1.0)
    df = profile.n - len(basis)
    solved = new_solved(np.full(len(rss), profile.n), design.width + 2, design.intercept)
    solved.rank[:] = len(basis)
    solved.estimable[:] = ~tied_slots(factor)[design.shown]
    with np.errstate(all="ignore"):
        coef = effects.T @ factor.root.T
        coef[:, 0] += shifts
        beyond_mean = effects - np.outer(constant, constant @ effects)
        explained = np.vecdot(beyond_mean.T, beyond_mean.T)
        solved.sigma[:] = np.sqrt(rss / df) if df > 0 else NAN
        solved.r_squared[:] = explained / (explained + rss)
        solved.coef[:] = (coef * defined)[:, design.shown]
        solved.std_error[:] = np.outer(solved.sigma, (factor.norms * defined)[design.shown])
        squares = rss + np.vecdot(effects.T, effects.T)
        rounding = EPS * (np.sqrt(squares) + 1e-9 * np.abs(shifts) * np.sqrt(profile.weight))
        good = (rounding < COEFFICIENT_TOLERANCE * solved.sigma) & (rss > SMALLEST**2) & (squares < LARGEST**2)
    return Estimates.of_solved(design, solved, unsolved=~good, reason=NO_ROWS), np.flatnonzero(~good)


def _project(basis: Array, responses: Array, shifts: Array, roots: Array | None) -> tuple[Array, Array]:
    """The coordinates of each shifted and weighted response in the basis, and the sum of squares that is left."""
    size, count = responses.shape
    run = max(_RUN_CELLS // size, _LEAST_RUN)
    effects = np.empty((len(basis), count))
    rss = np.empty(count)

    @np.errstate(all="ignore")
    def project(first: int) -> None:
        for start in range(first, min(first + 16 * run, count), run):
            some = slice(start, start + run)
            remainders = np.subtract(responses[:, some], shifts[some], dtype=float)
            if roots is not None:
                remainders *= roots[:, None]
            effects[:, some] = own = basis @ remainders
            remainders -= np.matmul(basis.T, own, out=np.empty_like(remainders))
            rss[some] = np.einsum("ij,ij->j", remainders, remainders)

    with serial_blas():
        list(ordered_map(project, range(0, count, 16 * run)))
    return effects, rss


def _fit_as_groups(
    plan: Plan, block: Block, responses: Array, chosen: Array, estimates: Estimates, notes: list[Note]
) -> Array:
    """Fit the chosen responses into the estimates, and add to the notes. Returns those that are out of range."""
    left = [np.empty(0, int)]
    run = max(STACKED_CELLS // (block.size * block.width), 1)

    def fit(some: Array) -> Array:
        values = np.array(responses[:, some].T, float)
        sizes = np.fmax.reduce(np.abs(values), axis=1, initial=0.0)
        in_range = (sizes < LARGEST) & ((sizes > SMALLEST) | (sizes == 0))
        values = values[in_range]
        fits, rows = np.nonzero(~np.isnan(values))
        if rows.size:
            stacked = block.take(rows)
            stacked.panels[-1] = values[fits, rows]
            outcome = fit_stacked(plan, stacked, fits, len(values))
            estimates.put(some[in_range], outcome.estimates)
            notes.extend(note for note in outcome.notes if all(note.code != other.code for other in notes))
        return np.asarray(some[~in_range])

    estimates.n[chosen] = 0
    left.extend(ordered_map(fit, (chosen[first : first + run] for first in range(0, len(chosen), run))))
    return np.concatenate(left)
