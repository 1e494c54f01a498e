"""Solving `LANES` tables of sums at once, one in each lane, in double-double.

The elimination and its decisions of rank are those of `factor.eliminate`, with a choice by lane for each branch.
Afterwards the diagonal holds the inverse of each column's residual sum of squares, or 0 for a dependent column, and the
row to its left holds the negated coefficients of that regression.
"""

from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from ..double import add, add_product, divide, multiply, two_sum
from ..types import EPS, Array
from .buffers import aligned
from .jit import bare_kernel, helper, numpy_form, small_kernel
from .lanes import LANES, REGISTER, Register, if_less, load, magnitude, splat, square_root, store, transpose
from .sum_tables import new_tables, padded

_CELL = 2 * REGISTER  # an entry of every lane's table: high parts, then low
_NO_REMAINDER = 1e-28  # of a column of ones that the predictors add up to, as a share of its squares

# What is known of each column, by lane. `size` is its uncentred norm, `spread` its centred one, and `norm` the
# standard error of its coefficient for σ = 1.
_SIZE = 0
_SPREAD = 1
_NORM = 2
# And of each fit.
_RSS = 0
_EXPLAINED = 1
_RANK = 2


class Lockstep(NamedTuple):
    """The model that all the tables are for, and one thread's memory to solve them in."""

    intercept: bool  # without one, the tables' shifts must be 0
    rounding: Array  # by column: the epsilon of a type coarser than a double, or 0
    categorical: Array  # by column: whether it belongs to a category
    waiting: Array  # the tables to solve
    fits: Array  # the index among the estimates that each of them goes to
    cells: Array  # their transpose, by row, column, part and lane
    columns: Array
    totals: Array


def new_lockstep(intercept: bool, rounding: Array, categorical: Array) -> Lockstep:
    width = len(rounding)
    return Lockstep(
        intercept=intercept,
        rounding=rounding,
        categorical=categorical,
        waiting=new_tables(LANES, width),
        fits=np.zeros(LANES, np.int64),
        cells=aligned(width + 1, padded(width), 2, LANES),
        columns=aligned(3, width, LANES),
        totals=aligned(3, LANES),
    )


class Solved(NamedTuple):
    """A row for each fit. `n` is given, and the rest is filled in."""

    n: Array
    coef: Array
    std_error: Array
    estimable: Array
    rank: Array
    sigma: Array
    r_squared: Array
    triangles: Array  # each eliminated lower triangle, by rows, in double-double; empty unless they are wanted


def new_solved(n: Array, width: int, intercept: bool, triangles: bool = False) -> Solved:
    fits = len(n)
    terms = width - 1 if intercept else width - 2
    return Solved(
        n=n,
        coef=np.empty((fits, terms)),
        std_error=np.empty((fits, terms)),
        estimable=np.empty((fits, terms), bool),
        rank=np.empty(fits, np.int64),
        sigma=np.empty(fits),
        r_squared=np.empty(fits),
        triangles=np.empty((fits if triangles else 0, width * (width + 1) // 2, 2)),
    )


@helper
def _row(cells: Array, i: int) -> int:
    return cells.ctypes.data + i * cells.strides[0]


@helper
def _get(row: int, j: int) -> tuple[Register, Register]:
    return load(row + j * _CELL), load(row + j * _CELL + REGISTER)


@helper
def _high(row: int, j: int) -> Register:
    return load(row + j * _CELL)


@helper
def _set(row: int, j: int, high: Register, low: Register) -> None:
    store(row + j * _CELL, high)
    store(row + j * _CELL + REGISTER, low)


@helper
def _fact(columns: Array, fact: int, j: int) -> int:
    return columns.ctypes.data + fact * columns.strides[0] + j * REGISTER


@helper
def _add_multiple(row: int, start: int, stop: int, by_high: Register, by_low: Register, source: int) -> None:
    for j in range(start, stop):
        high, low = multiply(by_high, by_low, *_get(source, j))
        _set(row, j, *add(high, low, *_get(row, j)))


# In Python there is a lane for every table, and the same elimination runs on views in place of addresses.
numpy_form(_row)(getitem)
numpy_form(_get)(lambda row, j: tuple(row[j].copy()))
numpy_form(_high)(lambda row, j: row[j, 0].copy())
numpy_form(_fact)(lambda columns, fact, j: columns[fact, j])


@numpy_form(_set)
def _set_in_view(row: Array, j: int | slice, high: Array, low: Array) -> None:
    row[j, 0] = high
    row[j, 1] = low


@numpy_form(_add_multiple)
def _add_multiple_of_view(row: Array, start: int, stop: int, by_high: Array, by_low: Array, source: Array) -> None:
    j = slice(start, stop)
    _set_in_view(row, j, *add(*multiply(by_high, by_low, source[j, 0], source[j, 1]), row[j, 0], row[j, 1]))


@helper
def _transpose_tables(waiting: Array, cells: Array) -> None:
    width = cells.shape[0] - 1
    for i in range(width + 1):
        for j in range(i - i % LANES if i < width else 0, width, LANES):
            for part in range(2):
                source = waiting.ctypes.data + i * waiting.strides[1] + part * waiting.strides[2] + 8 * j
                transpose(source, waiting.strides[0], _row(cells, i) + j * _CELL + part * REGISTER, _CELL)


@helper
def _eliminate_column(cells: Array, i: int, floor: Register) -> tuple[Register, Register]:
    """Eliminate column i in the lanes where its pivot is above the floor. Returns 1 / pivot there, and 0 elsewhere."""
    width = cells.shape[0] - 1
    zero = splat(0.0)
    source = _row(cells, i)
    pivot = _high(source, i)
    inverse_high, inverse_low = divide(splat(1.0), zero, *_get(source, i))
    inverse_high = if_less(floor, pivot, inverse_high, zero)
    inverse_low = if_less(floor, pivot, inverse_low, zero)
    for j in range(i + 1, width):
        row = _row(cells, j)
        high, low = multiply(-inverse_high, -inverse_low, *_get(source, j))
        high, low = two_sum(high, low)
        _add_multiple(row, 0, i, high, low, source)
        _add_multiple(row, j, width, high, low, source)
        _set(row, i, high, low)
    _set(source, i, inverse_high, inverse_low)
    return inverse_high, inverse_low


@helper
def _centre(cells: Array, columns: Array, intercept: bool) -> None:
    """Eliminate the intercept, if there is one, and take each column's size and spread."""
    width = cells.shape[0] - 1
    zero = splat(0.0)
    weight = _high(_row(cells, 0), 0)
    if intercept:
        _eliminate_column(cells, 0, zero)
    store(_fact(columns, _SIZE, 0), zero)
    for j in range(1, width):
        row = _row(cells, j)
        if intercept:
            _set(row, 0, *add(-_high(_row(cells, width), j), zero, *_get(row, 0)))
        else:
            _set(row, 0, zero, zero)
        squares = magnitude(_high(row, j))
        store(_fact(columns, _SPREAD, j), square_root(squares))
        store(_fact(columns, _SIZE, j), square_root(squares + weight * _high(row, 0) * _high(row, 0)))


@helper
def _rounding_floor(cells: Array, columns: Array, rounding: Array, i: int) -> Register:
    """As much of a column's squares as the rounding of the inputs, or of this arithmetic, could have left."""
    size = load(_fact(columns, _SIZE, i))
    spread = load(_fact(columns, _SPREAD, i))
    coarse = size * splat(rounding[i])
    for j in range(1, i):
        slope = magnitude(_high(_row(cells, i), j))
        addend = slope * load(_fact(columns, _SIZE, j))
        size = size + addend
        coarse = coarse + addend * splat(rounding[j])
        spread = spread + slope * load(_fact(columns, _SPREAD, j))
    input_error = splat(4 * EPS) * size
    if i < len(rounding) - 1:
        input_error = if_less(input_error, coarse, coarse, input_error)
    arithmetic_error = splat(16 * EPS) * spread
    return input_error * input_error + arithmetic_error * arithmetic_error


@helper
def _project_ones(cells: Array, i: int, inverse_high: Register, inverse_low: Register) -> None:
    """With no intercept, row 0 follows what the columns leave of a constant."""
    ones = _row(cells, 0)
    high, low = multiply(-inverse_high, -inverse_low, *_get(ones, i))
    _add_multiple(ones, i + 1, cells.shape[0] - 1, high, low, _row(cells, i))
    high, low = multiply(high, low, *_get(ones, i))
    _set(ones, 0, *add(high, low, *_get(ones, 0)))


@helper
def _centred_response_squares(cells: Array) -> Register:
    """The response's sum of squares about its mean, from a table in which nothing is eliminated yet."""
    response = cells.shape[0] - 2
    sum_high, sum_low = _get(_row(cells, 0), response)
    high, low = divide(sum_high, sum_low, *_get(_row(cells, 0), 0))
    high, low = multiply(-high, -low, sum_high, sum_low)
    return add(high, low, *_get(_row(cells, response), response))[0]


@helper
def _residual_squares(cells: Array, columns: Array, rounding: Array) -> Register:
    """The RSS, or 0 for an exact fit. Huge coefficients can make noise look like rounding, so that must be close."""
    response = cells.shape[0] - 2
    rss = _high(_row(cells, response), response)
    spread = splat(1e-7) * load(_fact(columns, _SPREAD, response))
    size = splat(4 * EPS) * load(_fact(columns, _SIZE, response))
    if_dependent = if_less(spread * spread + size * size, rss, rss, splat(0.0))
    return if_less(_rounding_floor(cells, columns, rounding, response), rss, rss, if_dependent)


@helper
def _eliminate(cells: Array, columns: Array, totals: Array, rounding: Array, intercept: bool) -> None:
    response = cells.shape[0] - 2
    zero = splat(0.0)
    one = splat(1.0)
    weight = _high(_row(cells, 0), 0)
    about_mean = _centred_response_squares(cells)
    _centre(cells, columns, intercept)
    explained = zero
    rank = one if intercept else zero
    for i in range(1, response):
        inverse_high, inverse_low = _eliminate_column(cells, i, _rounding_floor(cells, columns, rounding, i))
        with_response = _high(_row(cells, i), response)
        explained = explained + with_response * inverse_high * with_response
        rank = rank + if_less(zero, inverse_high, one, zero)
        if not intercept:
            _project_ones(cells, i, inverse_high, inverse_low)
    rss = _residual_squares(cells, columns, rounding)
    size = splat(4 * EPS) * load(_fact(columns, _SIZE, response))
    if_centred = if_less(size * size, about_mean, explained if intercept else about_mean - rss, -rss)
    if intercept:
        explained = if_centred
    else:
        explained = if_less(_high(_row(cells, 0), 0), splat(_NO_REMAINDER) * weight, if_centred, explained)
        _set(_row(cells, 0), 0, zero, zero)
    store(_row(totals, _RSS), rss)
    store(_row(totals, _EXPLAINED), explained)
    store(_row(totals, _RANK), rank)


@helper
def _take_norms(cells: Array, columns: Array) -> None:
    response = cells.shape[0] - 2
    for j in range(response):
        variance = _high(_row(cells, j), j)
        for i in range(j + 1, response):
            entry = _high(_row(cells, i), j)
            variance = variance + entry * _high(_row(cells, i), i) * entry
        store(_fact(columns, _NORM, j), square_root(variance))


@small_kernel(seconds=lambda lockstep, *_: 3e-6 * len(lockstep.cells), kind=bare_kernel)
def _mark_dependencies(lockstep: Lockstep, lane: int, solved: Solved) -> None:
    """A dependent column has no coefficient, and those that it depends on are not estimable.

    If it is a category's, a level is lacking, and they would mean something else than in other fits: they go too.
    """
    cells = lockstep.cells[:, :, 0, lane]
    sizes = lockstep.columns[_SIZE, :, lane]
    norms = lockstep.columns[_NORM, :, lane]
    fit = lockstep.fits[lane]
    first = 0 if lockstep.intercept else 1
    for i in range(1, len(sizes) - 1):
        if cells[i, i]:
            continue
        error = max(16 * EPS, lockstep.rounding[i]) * sizes[i]
        for j in range(1, i):
            error += abs(cells[i, j]) * max(16 * EPS, lockstep.rounding[j]) * sizes[j]
        for j in range(first, i + 1):
            tied = j == i or abs(cells[i, j]) > error * norms[j]
            if tied:
                solved.estimable[fit, j - first] = False
            if j == i or (tied and lockstep.categorical[i]):
                solved.coef[fit, j - first] = solved.std_error[fit, j - first] = np.nan


@bare_kernel
def solve_waiting(lockstep: Lockstep, count: int, solved: Solved) -> None:
    """Solve the first `count` waiting tables, into their rows of `solved`."""
    cells = lockstep.cells
    columns = lockstep.columns
    totals = lockstep.totals
    response = cells.shape[0] - 2
    first = 0 if lockstep.intercept else 1
    _transpose_tables(lockstep.waiting, cells)
    _eliminate(cells, columns, totals, lockstep.rounding, lockstep.intercept)
    _take_norms(cells, columns)
    for lane in range(count):
        fit = lockstep.fits[lane]
        rank = int(totals[_RANK, lane])
        rss = totals[_RSS, lane]
        total = totals[_EXPLAINED, lane] + rss
        df = solved.n[fit] - rank
        sigma = np.sqrt(rss / df) if df > 0 else np.nan
        solved.rank[fit] = rank
        solved.sigma[fit] = sigma
        solved.r_squared[fit] = totals[_EXPLAINED, lane] / total if total > 0 else np.nan
        for j in range(first, response):
            solved.coef[fit, j - first] = 0.0 - cells[response, j, 0, lane]  # never a negative zero
            solved.std_error[fit, j - first] = sigma * columns[_NORM, j, lane]
            solved.estimable[fit, j - first] = True
        if rank < response - first:
            _mark_dependencies(lockstep, lane, solved)
        if len(solved.triangles):
            for i in range(response + 1):
                for j in range(i + 1):
                    for part in range(2):
                        solved.triangles[fit, i * (i + 1) // 2 + j, part] = cells[i, j, part, lane]


def seconds_to_solve(count: int, width: int) -> float:
    return width**2 * (6e-5 + 2e-8 * width * count)


@np.errstate(all="ignore")
def solve_by_numpy(lockstep: Lockstep, tables: Array, fits: Array, solved: Solved) -> Lockstep:
    """As `solve_waiting`, for any number of tables. Returns the memory that they were solved in."""
    width = len(lockstep.rounding)
    first = 0 if lockstep.intercept else 1
    cells = tables[..., :width].transpose(1, 3, 2, 0).copy()
    columns = np.zeros((3, width, len(fits)))
    totals = np.empty((3, len(fits)))
    _eliminate(cells, columns, totals, lockstep.rounding, lockstep.intercept)
    _take_norms(cells, columns)
    rss, explained, rank = totals
    df = solved.n[fits] - rank
    solved.rank[fits] = rank
    solved.sigma[fits] = sigma = np.where(df > 0, np.sqrt(rss / df), np.nan)
    solved.r_squared[fits] = np.where(explained + rss > 0, explained / (explained + rss), np.nan)
    solved.coef[fits] = 0.0 - cells[width - 1, first:-1, 0].T
    solved.std_error[fits] = (sigma * columns[_NORM, first:-1]).T
    solved.estimable[fits] = True
    if len(solved.triangles):
        solved.triangles[fits] = cells[np.tril_indices(width)].transpose(2, 0, 1)
    lockstep = lockstep._replace(fits=fits, cells=cells, columns=columns)
    for lane in np.flatnonzero(rank < width - 1 - first).tolist():
        _mark_dependencies(lockstep, lane, solved)
    return lockstep


@helper
def predict_row(cells: Array, columns: Array, lane: int, rows: Array, row: int) -> float:
    """Predict a row from a lane's solved table. NaN if the row breaks a dependency among the columns."""
    response = cells.shape[0] - 2
    for i in range(1, response):
        if not cells[i, i, 0, lane]:
            size = abs(rows[row, 0, i]) + EPS * columns[_SIZE, i, lane]
            for j in range(i):
                size += abs(cells[i, j, 0, lane] * rows[row, 0, j])
            if not abs(_combination(cells, i, lane, rows, row) + rows[row, 0, i]) <= 1e-12 * size:
                return np.nan
    return 0.0 - _combination(cells, response, lane, rows, row)


@numpy_form(predict_row)
def _predict_rows(cells: Array, columns: Array, lanes: Any, rows: Array, chosen: Any) -> Array:
    response = cells.shape[0] - 2
    predictions = 0.0 - np.asarray(_combination(cells, response, lanes, rows, chosen))
    values = rows[chosen, 0].T
    for i in (np.flatnonzero(~cells[1:response, 1:response, 0].diagonal().all(axis=0)) + 1).tolist():
        size = abs(values[i]) + EPS * columns[_SIZE, i, lanes] + abs(cells[i, :i, 0][:, lanes] * values[:i]).sum(axis=0)
        holds = abs(_combination(cells, i, lanes, rows, chosen) + values[i]) <= 1e-12 * size
        predictions[~holds & (cells[i, i, 0, lanes] == 0)] = np.nan
    return predictions


@helper
def _combination(cells: Array, i: int, lane: int, rows: Array, row: int) -> float:
    high = low = 0.0
    for j in range(i):
        value_low = rows[row, 1, j] if rows.shape[1] == 2 else 0.0
        high, low = add_product(high, low, cells[i, j, 0, lane], cells[i, j, 1, lane], rows[row, 0, j], value_low)
    return high + low
