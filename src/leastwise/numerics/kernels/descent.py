"""The inner loops of the solvers of ½‖y − Au‖² + Σ l1ⱼ|uⱼ| + ½Σ l2ⱼuⱼ², for columns of A of unit norm.

With r = y − Au, `rss` is ‖r‖² and `score` is A'r, the negated gradient of the first term. `positive` marks the
coefficients that may not be negative.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ..types import EPS, Array
from .jit import at_once, helper, kernel, loose_kernel, numpy_form, small_kernel
from .lanes import LANES, fma, load, prefetch, splat, store

ADAGRAD_EPSILON = 1e-8
_ROWS_AHEAD = 8


@helper
def soft_threshold(value: float, threshold: float, positive: bool) -> float:
    """Move toward zero by `threshold`, and no further. If `positive`, what would be negative is zero."""
    above = value - threshold
    below = value + threshold
    return above if above > 0 else below if below < 0 and not positive else 0.0


@loose_kernel
def duality_gap(u: Array, score: Array, rss: float, l1: Array, l2: Array, positive: Array) -> float:
    """How far the objective can be above its minimum.

    The dual point is the residual, with the L2 part as extra rows, scaled down until it is feasible. A column
    with no L1 weight allows no such point, so its violation of the KKT conditions counts instead.
    """
    rounding = EPS
    for j in range(u.size):
        rounding += EPS * abs(u[j])
    dual_scale = 1.0
    violation = 0.0
    l1_penalty = 0.0
    score_along_u = 0.0
    for j in range(u.size):
        ridge_score = score[j] - l2[j] * u[j]
        one_sided = positive[j] and (l1[j] != 0 or u[j] == 0)
        size = (ridge_score if one_sided else abs(ridge_score)) - 8 * rounding
        rss += l2[j] * u[j] * u[j]
        if not l1[j]:
            violation = size if size > violation else violation
            continue
        if size * dual_scale > l1[j]:
            dual_scale = l1[j] / size
        l1_penalty += l1[j] * abs(u[j])
        score_along_u += ridge_score * u[j]
    gap = 0.5 * rss * (1 - dual_scale) ** 2 + l1_penalty - dual_scale * score_along_u
    return gap if gap > violation else violation


@numpy_form(duality_gap, seconds=lambda u, *_: 4e-5 + 2e-8 * u.size)
def _duality_gap_by_numpy(u: Array, score: Array, rss: float, l1: Array, l2: Array, positive: Array) -> float:
    ridge_score = score - l2 * u
    bounded = l1 != 0
    size = np.where(positive & (bounded | (u == 0)), ridge_score, np.abs(ridge_score)) - 8 * EPS * (1 + np.abs(u).sum())
    dual_scale = (l1 / size).min(initial=1.0, where=bounded & (size > 0))
    rss += (l2 * u) @ u
    gap = 0.5 * rss * (1 - dual_scale) ** 2 + l1 @ np.abs(u) - dual_scale * (ridge_score @ (u * bounded))
    return float(max(size.max(initial=0.0, where=~bounded), gap))


@small_kernel(seconds=lambda *_: 0.0)  # what it calls is counted
def path_gaps(alphas: Array, coefs: Array, scores: Array, rss: Array, l1: Array, l2: Array, positive: Array) -> Array:
    """`duality_gap` for each α, of a row of `coefs` and of `scores`, with the weights l1 and l2 times that α."""
    gaps = np.empty(alphas.size)
    for i in range(alphas.size):
        gaps[i] = duality_gap(coefs[i], scores[i], rss[i], _scaled(l1, alphas[i]), _scaled(l2, alphas[i]), positive)
    return gaps


@small_kernel(seconds=lambda *_: 3e-6)
def _scaled(weights: Array, alpha: float) -> Array:
    scaled = np.empty(weights.size)
    for j in at_once(0, weights.size):
        scaled[j] = alpha * weights[j]
    return scaled


@small_kernel(seconds=lambda _, coefs, i: 5e-7 * coefs.shape[1])
def extrapolate(alphas: Array, coefs: Array, i: int) -> None:
    """Overwrite row i with a start for its α. While the support holds, the lasso's path is a straight line."""
    has_slope = i >= 2 and alphas[i - 1] != alphas[i - 2]
    step = min((alphas[i] - alphas[i - 1]) / (alphas[i - 1] - alphas[i - 2]), 1.0) if has_slope else 0.0
    for j in range(coefs.shape[1]):
        last = coefs[i - 1, j]
        if has_slope:
            guess = last + (last - coefs[i - 2, j]) * step
            coefs[i, j] = guess if guess * last > 0 else guess * 0.0
        else:
            coefs[i, j] = last


@kernel
def sweeps_before_newton(u: Array) -> int:
    """How many sweeps cost as much as one Newton step on the support."""
    support = 1
    for j in range(u.size):
        support += u[j] != 0
    factoring_cost = support**2 // (60 * u.size)
    overhead = 10**6 // (support * u.size)
    return min(max(3, factoring_cost, overhead), 50)


@numpy_form(sweeps_before_newton, seconds=lambda u: 1e-4)
def _one_sweep(u: Array) -> int:
    """In Python, a single sweep does."""
    return 1


@small_kernel(seconds=lambda *_: 0.0)
def gram_path(
    gram: Array,
    target: Array,
    null: float,
    l1: Array,
    l2: Array,
    positive: Array,
    tol: float,
    alphas: Array,
    first: int,
    coefs: Array,
) -> int:
    """Solve for each α from `first` on, for as long as sweeps alone will do. Returns the index at which they did not.

    Overwrites those rows of `coefs`. Each starts from the two before it, and row 0 from itself.
    """
    for i in range(first, alphas.size):
        if i:
            extrapolate(alphas, coefs, i)
        own_l1 = _scaled(l1, alphas[i])
        own_l2 = _scaled(l2, alphas[i])
        sweeps = sweeps_before_newton(coefs[i])
        if not gram_sweeps(gram, target, null, own_l1, own_l2, positive, tol, sweeps, coefs[i]) <= tol:
            return i
    return alphas.size


@small_kernel(seconds=lambda *arguments: 3e-6 * arguments[-2] * arguments[-1].size, kind=loose_kernel)
def gram_sweeps(
    gram: Array,
    target: Array,
    null: float,
    l1: Array,
    l2: Array,
    positive: Array,
    tol: float,
    max_sweeps: int,
    u: Array,
) -> float:
    """Cyclic sweeps with A'A, A'y and y'y (Friedman et al., 2010), until the gap is within `tol`. Returns the gap.

    Overwrites u, keeping score == target − gram @ u.
    """
    score = target.copy()
    for j in range(u.size):
        if u[j]:
            change = u[j]
            column = gram[j]
            for k in at_once(0, u.size):
                score[k] -= change * column[k]
    gap = np.inf
    for _ in range(max_sweeps):
        for j in range(u.size):
            new = soft_threshold(score[j] + gram[j, j] * u[j], l1[j], positive[j]) / (gram[j, j] + l2[j])
            if new != u[j]:  # most zeros stay zero, which skips the update of every score
                change = new - u[j]
                column = gram[j]
                for k in at_once(0, u.size):
                    score[k] -= change * column[k]
                u[j] = new
        rss = null
        for j in range(u.size):
            rss -= u[j] * (target[j] + score[j])
        gap = duality_gap(u, score, rss, l1, l2, positive)
        if gap <= tol:
            break
    return gap


@loose_kernel
def column_sweeps(
    starts: Array,
    rows: Array,
    values: Array,
    shift: Array,
    l1: Array,
    l2: Array,
    positive: Array,
    iterates: Array,
    residuals: Array,
) -> None:
    """Cyclic sweeps on A = M − root·shift', with M in compressed columns and shift = M'root.

    Row 0 of `iterates` is the start; each sweep fills one more row, keeping residuals == y − M·iterates. The
    centring is never applied: A'r is M'(y − Mu) + shift·(shift·u), as y is perpendicular to root.
    """
    for sweep in range(1, iterates.shape[0]):
        u = iterates[sweep]
        residual = residuals[sweep]
        for i in range(residual.size):
            residual[i] = residuals[sweep - 1, i]
        mean_fitted = 0.0  # shift·u
        for j in range(u.size):
            u[j] = iterates[sweep - 1, j]
            mean_fitted += shift[j] * u[j]
        for j in range(u.size):
            entries = range(np.uint64(starts[j]), np.uint64(starts[j + 1]))
            score = 0.0
            for k in entries:
                score += values[k] * residual[rows[k]]
            new = soft_threshold(score + shift[j] * mean_fitted + u[j], l1[j], positive[j]) / (1 + l2[j])
            if new != u[j]:
                change = new - u[j]
                for k in entries:
                    residual[rows[k]] -= change * values[k]
                mean_fitted += shift[j] * change
                u[j] = new


@loose_kernel
def squared_row_norms(matrix: Array, centre: Array, inverse_scale: Array) -> Array:
    """‖aᵢ‖² for each centred and scaled row."""
    norms = np.empty(matrix.shape[0])
    for i in range(matrix.shape[0]):
        row = matrix[i]
        norm = 0.0
        for j in range(centre.size):
            norm += ((row[j] - centre[j]) * inverse_scale[j]) ** 2
        norms[i] = norm
    return norms


@numpy_form(squared_row_norms, seconds=lambda matrix, *_: 5e-9 * matrix.size)
def _squared_row_norms_by_numpy(matrix: Array, centre: Array, inverse_scale: Array) -> Array:
    return np.asarray(np.square((matrix[:, : centre.size] - centre) * inverse_scale).sum(axis=1))


@helper
def _proximal_step(value: float, score: float, rate: float, l1: float, l2: float, positive: bool) -> float:
    return soft_threshold(value + rate * score, rate * l1, positive) / (1 + rate * l2)


@helper
def _fetch_ahead(matrix: Array, response: Array, mass: Array, order: Array, visit: int, width: int) -> None:
    """Rows come in no order, so ask for them early.

    Finding a row's page costs more than reading it. Asking for the ends of several rows at once overlaps the waits.
    """
    if visit % _ROWS_AHEAD == 0:
        for k in range(visit + 2 * _ROWS_AHEAD, min(visit + 3 * _ROWS_AHEAD, order.size)):
            start = matrix.ctypes.data + order[k] * matrix.strides[0]
            prefetch(start)
            prefetch(start + 8 * width - 8)
            prefetch(response.ctypes.data + 8 * order[k])
            prefetch(mass.ctypes.data + 8 * order[k])
    if visit + _ROWS_AHEAD < order.size:
        for offset in range(64, 8 * width, 64):
            prefetch(matrix.ctypes.data + order[visit + _ROWS_AHEAD] * matrix.strides[0] + offset)


@loose_kernel
def dense_steps(
    matrix: Array,
    centre: Array,
    response: Array,
    mass: Array,
    order: Array,
    inverse_scale: Array,
    batch: int,
    step: float,
    l1: Array,
    l2: Array,
    positive: Array,
    u: Array,
    gradient_squares: Array,
    iterate_sum: Array,
) -> None:
    """Visit dense rows in `order`, scaling them as they are read, and take a proximal step for every `batch`.

    Overwrites u, adds every iterate to `iterate_sum` and, if `gradient_squares` is not empty, keeps AdaGrad's sums
    there. `batch_score` is the score of the rows visited since the last step.
    """
    scaled = np.empty(u.size)
    batch_score = np.zeros(u.size)
    shrinkage = np.empty(u.size)
    has_corners = False
    for j in range(u.size):
        shrinkage[j] = 1 / (1 + step * l2[j])
        has_corners |= positive[j] or l1[j] != 0
    plain = batch == 1 and not (gradient_squares.size or has_corners)
    waiting = batch
    for visit in range(order.size):
        _fetch_ahead(matrix, response, mass, order, visit, u.size)
        row = matrix[order[visit]]
        fitted = 0.0
        for j in range(u.size):
            scaled[j] = (row[j] - centre[j]) * inverse_scale[j]
            fitted += scaled[j] * u[j]
        residual = (response[order[visit]] - fitted) * mass[order[visit]] / batch
        if plain:  # the usual case, in one loop
            for j in range(u.size):
                u[j] = (u[j] + step * residual * scaled[j]) * shrinkage[j]
                iterate_sum[j] += u[j]
            continue
        waiting -= 1
        if waiting and visit + 1 < order.size:
            for j in range(u.size):
                batch_score[j] += residual * scaled[j]
            continue
        if gradient_squares.size:
            for j in range(u.size):
                score = batch_score[j] + residual * scaled[j]
                gradient_squares[j] += score * score
                rate = step / (np.sqrt(gradient_squares[j]) + ADAGRAD_EPSILON)
                u[j] = _proximal_step(u[j], score, rate, l1[j], l2[j], positive[j])
        else:
            for j in range(u.size):
                score = batch_score[j] + residual * scaled[j]
                u[j] = soft_threshold(u[j] + step * score, step * l1[j], positive[j]) * shrinkage[j]
        for j in range(u.size):
            iterate_sum[j] += u[j]
            batch_score[j] = 0.0
        waiting = batch


def _rows_at_once(batch: int, l1: Array, l2: Array, positive: Array, gradient_squares: Array, **_: object) -> int:
    """How many rows NumPy can visit together: a batch, or a run of rows if each step is linear in the one before."""
    is_linear = batch == 1 and not (l1.any() or l2.any() or positive.any() or gradient_squares.size)
    return 32 if is_linear else batch


@numpy_form(dense_steps, seconds=lambda *_, order, **named: 6e-5 * (1 + order.size / _rows_at_once(**named)))
def _dense_steps_by_numpy(matrix: Array, centre: Array, **named: Any) -> None:
    given = SimpleNamespace(**named)
    u = given.u
    run = _rows_at_once(**named)
    for rows in np.split(given.order, range(run, given.order.size, run)):
        scaled = (matrix[rows, : u.size] - centre) * given.inverse_scale
        residuals = (given.response[rows] - scaled @ u) * given.mass[rows] / given.batch
        if run > given.batch:  # each residual is less by what the steps before it explain
            explained = np.tril(scaled @ scaled.T, -1) * (given.step * given.mass[rows, None])
            for i in range(1, len(rows)):
                residuals[i] -= explained[i] @ residuals
            iterates = u + np.cumsum(given.step * residuals[:, None] * scaled, axis=0)
        else:
            score = residuals @ scaled
            rate = given.step
            if given.gradient_squares.size:
                given.gradient_squares += score * score
                rate = rate / (np.sqrt(given.gradient_squares) + ADAGRAD_EPSILON)
            moved = u + rate * score
            shrunk = moved - moved.clip(np.where(given.positive, -np.inf, -rate * given.l1), rate * given.l1)
            iterates = shrunk[None] / (1 + rate * given.l2)
        u[:] = iterates[-1]
        given.iterate_sum += iterates.sum(axis=0)


@loose_kernel
def sparse_steps(
    starts: Array,
    columns: Array,
    values: Array,
    response: Array,
    mass: Array,
    order: Array,
    inverse_scale: Array,
    batch: int,
    step: float,
    l1: Array,
    l2: Array,
    positive: Array,
    u: Array,
    gradient_squares: Array,
    iterate_sum: Array,
) -> None:
    """As `dense_steps`, for compressed rows. Only a row's non-zeros and the intercept, last in u, are touched.

    Each touch bears a share of the penalty. `iterate_sum[j]` is up to date as of step `last_touched[j]`, since when
    u[j] has not changed.
    """
    intercept = u.size - 1
    residuals = np.empty(batch)
    last_touched = np.zeros(u.size)
    steps_taken = 0.0
    for first in range(0, order.size, batch):
        rows = order[first : first + batch]
        for index, i in enumerate(rows):
            fitted = u[intercept] * inverse_scale[intercept]
            for k in range(starts[i], starts[i + 1]):
                fitted += values[k] * inverse_scale[columns[k]] * u[columns[k]]
            residuals[index] = (response[i] - fitted) * mass[i]
        for index, i in enumerate(rows):
            for k in range(starts[i], starts[i + 1] + 1):
                is_slope = k < starts[i + 1]
                j = columns[k] if is_slope else intercept
                score = residuals[index] * inverse_scale[j] * (values[k] if is_slope else 1.0)
                rate = step / batch
                if gradient_squares.size:
                    gradient_squares[j] += (score / batch) ** 2
                    rate /= np.sqrt(gradient_squares[j]) + ADAGRAD_EPSILON
                iterate_sum[j] += u[j] * (steps_taken - last_touched[j])
                last_touched[j] = steps_taken
                u[j] = _proximal_step(u[j], score, rate, l1[j], l2[j], positive[j])
        steps_taken += 1
    for j in range(u.size):
        iterate_sum[j] += u[j] * (steps_taken - last_touched[j])


@kernel
def row_products_times(values: Array, rows: Array, starts: Array, diagonal: Array, vectors: Array, out: Array) -> None:
    """Add M·diag·M'·vectors to `out`, for M in compressed columns. Both have a row of `LANES` doubles for each of M's.

    Each column is used twice while it is in cache, and M'·vectors is never stored. Rows should start on cache lines.
    """
    source = vectors.ctypes.data
    target = out.ctypes.data
    for j in range(len(diagonal)):
        entries = range(np.uint64(starts[j]), np.uint64(starts[j + 1]))  # unsigned, which spares a test of each sign
        product = splat(0.0)
        for k in entries:
            product = fma(splat(values[k]), load(source + 8 * LANES * rows[k]), product)
        product = product * splat(diagonal[j])
        for k in entries:
            address = target + 8 * LANES * rows[k]
            store(address, fma(splat(values[k]), product, load(address)))


@loose_kernel
def row_products_times_one(
    values: Array, rows: Array, starts: Array, diagonal: Array, vectors: Array, out: Array
) -> None:
    """As `row_products_times`, for a single column of `vectors`, which takes an eighth of the cache."""
    vector = vectors.ravel()
    image = out.ravel()
    for j in range(len(diagonal)):
        entries = range(np.uint64(starts[j]), np.uint64(starts[j + 1]))
        product = 0.0
        for k in entries:
            product += values[k] * vector[np.uint64(rows[k])]
        product *= diagonal[j]
        for k in entries:
            image[np.uint64(rows[k])] += values[k] * product
