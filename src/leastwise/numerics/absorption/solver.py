"""The effects that go with sums by level, by preconditioned conjugate gradients on the reduced system.

Scaling by the diagonal is enough when the levels are well connected. When progress is slow the graph is thin, and
each large minor factor gets a Cholesky factor instead: an exact one for few cells, and otherwise an approximate one.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...core.errors import DataError, counted
from ...core.lazy import lazy
from ..kernels.buffers import AHEAD, at
from ..kernels.jit import bare_kernel, helper, numpy_form
from ..kernels.lanes import LANES, fma, load, prefetch, splat, store
from ..parallel import in_parallel, serial_blas
from ..types import Array
from .cells import Cells, sum_by_code
from .levels import CACHED_LEVELS, spans_of, to_registers, zeroed_registers
from .reduced import Groups, ReducedSystem

_END = -1  # of a linked list
_FEW = 24  # neighbours; with more, sorting starts at wide gaps
_BEHIND = 3 * AHEAD  # as `AHEAD`, for the sweep that takes the levels backwards

TOLERANCE = 1e-13  # of the error in a projected column, as a share of the column
MOST_ITERATIONS = 5_000
_FLOOR = 1e-11  # rounding may stop progress at this share; above it the solve has failed
_PATIENCE = 12  # iterations without progress that show the floor to be reached
_SLOW = 0.45  # if an iteration leaves more than this share of the error, a better preconditioner pays
_TRIAL = 3  # iterations over which that share is measured
FEW_CELLS = 20_000  # an exact factor is cheap for so few, but it takes SciPy, so the diagonal gets a longer trial
_LONG_TRIAL = 60
_MANY_LEVELS = 1_000  # with fewer, the iterations are often too few to repay a search for edges
_Arrays = tuple[Array, ...]


class EffectsSolver:
    def __init__(self, cells: Cells) -> None:
        self.system = ReducedSystem(cells)
        self.probes: Array | None = None  # null vectors of S, if a solve had lanes to spare; see `Redundancy`
        self._core: Groups | None = None  # that of the system, perhaps in fewer cells
        self._factors: list[Callable[[Array], None]] = []  # each solves one factor's block in place

    def solve(self, sums: Array, norms: Array, tolerance: float = TOLERANCE, to_adjust: Array | None = None) -> None:
        """Turn padded rows of sums into effects, in place. `norms` are those of the columns that were summed.

        `to_adjust` is a copy of the sums s, and becomes 2s − D'WDa. Times the effects a, that is what they explain.
        """
        system = self.system
        cells = system.cells
        spans = spans_of(cells.sizes)
        means = sums[spans[cells.major]]
        means /= cells.level_mass(cells.major)[:, None]
        if not cells.minors:
            return
        minors = np.r_[tuple(spans[factor] for factor in cells.minors)]
        groups = system.groups
        right_sides = to_registers(sums[minors])
        sets = len(right_sides)

        def eliminate(index: int) -> None:
            right_sides[index] -= groups.times(system.zeros(), means, LANES * index, sets)

        def substitute(index: int) -> None:
            own = minors, slice(LANES * index, LANES * (index + 1))
            fitted = groups.times(effects[index], means, LANES * index, sets)
            if to_adjust is not None:
                to_adjust[own] += sums[own] - fitted
            sums[own] = effects[index]

        with serial_blas():
            tasks: list[Callable[[], object]] = [partial(eliminate, index) for index in range(sets)]
            in_parallel(lambda task: task(), [lambda: (system.diagonal, system.firsts), *tasks])  # for `balance`
            for first, own in zip(range(0, len(norms), LANES), right_sides):
                system.balance(own[:, : len(norms) - first])
            if len(cells) > FEW_CELLS and system.core.size > _MANY_LEVELS:
                self._use_edges()
            effects = self._solve_with_probes(right_sides, norms, tolerance)
            in_parallel(substitute, range(sets))

    def probe(self, seed: int) -> Array:
        """`LANES` random null vectors: what is left of a random z after solving Sx = Sz."""
        with serial_blas():
            probes, image, norm = self._draw(seed)
            return np.asarray(probes - self._solve_reduced(image[None], np.full(LANES, norm), TOLERANCE, LANES)[0])

    def _draw(self, seed: int) -> tuple[Array, Array, float]:
        probes = self.system.zeros()
        np.random.default_rng(seed).standard_normal(out=probes)
        return probes, self.system.times(probes, self._core), float(np.sqrt(self.system.diagonal.sum()))

    def _solve_with_probes(self, right_sides: Array, norms: Array, tolerance: float) -> Array:
        """Lanes that the columns leave free cost nothing, so the first solve fills them with probes."""
        spare = -len(norms) % LANES
        if self.probes is not None or len(self.system.spans) < 2 or not spare:
            return self._solve_reduced(right_sides, np.pad(norms, (0, spare)), tolerance, len(norms))
        probes, image, norm = self._draw(0)
        right_sides[-1, :, -spare:] = image[:, -spare:]
        solutions = self._solve_reduced(right_sides, np.r_[norms, [norm] * spare], tolerance, len(norms))
        self.probes = (probes - solutions[-1])[:, -spare:]
        solutions[-1, :, -spare:] = 0.0
        return solutions

    def _solve_reduced(self, right_sides: Array, norms: Array, tolerance: float, used: int) -> Array:
        """One of the solutions in each of the first `used` lanes, while the others get as far as they can.

        Each set of lanes has its own thread. All try the diagonal before any gives it up, whatever their timing.
        """
        system = self.system
        solutions = zeroed_registers(system.size, len(norms))
        scales = np.where(norms > 0, norms, 1.0).reshape(-1, 1, LANES)
        right_sides *= (norms > 0).reshape(-1, 1, LANES) / scales

        def is_solved(index: int) -> bool:
            trial = MOST_ITERATIONS if self._factors else _LONG_TRIAL if len(system.cells) <= FEW_CELLS else _TRIAL
            times = partial(system.times, core=self._core, rivals=len(left))
            own = right_sides[index], solutions[index]
            return conjugate_gradients(times, self.precondition, *own, tolerance, used - LANES * index, trial)

        left = list(range(len(solutions)))
        while left := [index for index, solved in zip(left, in_parallel(is_solved, left)) if not solved]:
            self.prepare_for_thin_graph()
        solutions *= scales
        return solutions

    def prepare_for_thin_graph(self) -> None:
        system = self.system
        if len(system.cells) <= FEW_CELLS:
            held = system.firsts == np.arange(system.size)
            self._factors = [_exact_cholesky(pair, held[span]) for pair, span in zip(system.pairs, system.spans)]
            return
        self._use_edges()
        self._factors = list(map(approximate_cholesky, system.edges))

    def _use_edges(self) -> None:
        if len(self.system.core.members) == 1:
            (self._core,) = self.system.edges

    def precondition(self, residual: Array, out: Array) -> None:
        factored = self.system.core.size if self._factors else 0
        out[:factored] = residual[:factored]
        for span, solve in zip(self.system.spans, self._factors):
            solve(out[span])
        np.multiply(residual[factored:], self._inverse_diagonal[factored:], out=out[factored:])

    @lazy
    def _inverse_diagonal(self) -> Array:
        diagonal = self.system.diagonal[:, None]
        return np.divide(1.0, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0).repeat(LANES, axis=1)


def conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array, Array], None],
    residual: Array,
    solution: Array,
    tolerance: float,
    used: int,
    trial: int = MOST_ITERATIONS,
) -> bool:
    """Improve a solution and its residual in place. False if progress is slow after `trial` iterations.

    The error is measured by the root of r'M⁻¹r, which is near the norm of the error in the projected column.
    Each column stops by itself: at the tolerance, or at its best once rounding lets it go no further.
    """
    direction, work = zeroed_registers(len(residual), 2 * LANES)
    best_solution = solution.copy()
    best = np.full(LANES, np.inf)
    stalled = np.zeros(LANES, int)
    active = np.ones(LANES, bool)
    previous = np.full(LANES, np.inf)
    history = []
    for _ in range(MOST_ITERATIONS):
        precondition(residual, work)
        squares = _dots(residual, work)
        error = np.sqrt(np.abs(squares))
        improved = active & (error < best)
        best = np.where(improved, error, best)
        stalled = np.where(improved, 0, stalled + 1)
        at_floor = best <= _FLOOR
        if (improved & at_floor).any():
            np.copyto(best_solution, solution, where=improved)
        active &= (best > tolerance) & ~(at_floor & ((stalled >= _PATIENCE) | ~(error < 1e3 * best)))
        if not active[:used].any():
            np.copyto(solution, best_solution, where=at_floor)
            return True
        history.append(best[:used].max())
        if history[-1] > _FLOOR and len(history) > trial and _is_slow(history):
            return False
        _add_multiples(work, direction, _ratios(squares, previous, active))
        direction, work = work, direction
        image = times(direction)
        lengths = _ratios(squares, _dots(direction, image), active)
        _add_multiples(solution, direction, lengths)
        _add_multiples(residual, image, -lengths)
        previous = squares
    raise DataError(
        f"The absorbed effects did not converge in {counted(MOST_ITERATIONS, 'iteration')}: an error of "
        f"{history[-1]:.0e} is left, so there are no estimates. Some factors nearly stand in for each other, or "
        "the weights are extreme. Leave out a factor, or enter one that has few levels as C(column)."
    )


def _is_slow(errors: list[float]) -> bool:
    return errors[-1] > _SLOW**_TRIAL * errors[-1 - _TRIAL]


def _ratios(numerators: Array, denominators: Array, active: Array) -> Array:
    return np.asarray(np.divide(numerators, denominators, out=np.zeros(LANES), where=active & (denominators > 0)))


@bare_kernel
def _add_multiples(totals: Array, values: Array, multiples: Array) -> None:
    """Each lane has its own multiple."""
    by_lane = load(at(multiples, 0))
    for level in range(len(totals)):
        store(at(totals, level), fma(by_lane, load(at(values, level)), load(at(totals, level))))


@numpy_form(_add_multiples, seconds=lambda totals, *_: 5e-9 * totals.size)
def _add_multiples_by_numpy(totals: Array, values: Array, multiples: Array) -> None:
    totals += multiples * values


def _dots(left: Array, right: Array) -> Array:
    return np.asarray(np.dot(left.T, right).diagonal())


def _exact_cholesky(pair: Groups, held: Array) -> Callable[[Array], None]:
    """One level of each component is `held` near 0 by a heavier diagonal, which makes the block definite."""
    from scipy.sparse.linalg import splu

    diagonal = np.where(pair.diagonal > 0, pair.diagonal * (1 + 1e-14 + held), np.inf)
    factor = splu(pair.matrix(diagonal).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return lambda values: np.copyto(values, factor.solve(values))


def approximate_cholesky(pair: Groups) -> Callable[[Array], None]:
    """An approximate factor of one minor factor's block (Kyng and Sachdeva, 2016; Gao, Kyng and Spielman, 2023).

    Two factors make a graph whose vertices are levels and whose edges are cells. Eliminating a vertex exactly joins
    all its neighbours to each other. Here a random tree on them, which is right on average, stands in for that clique,
    so the edges never grow in number. The draws are seeded, and affect only how fast conjugate gradients converge.
    """
    size = pair.size
    (codes,) = pair.members
    degrees = sum_by_code(codes, np.ones(len(codes)), size)
    order = np.argsort(degrees + np.random.default_rng(0).random(size)).astype(np.int32)
    turns = np.argsort(order).astype(np.int32)
    edges = len(codes) - len(pair.group_mass)
    room = 4 * edges + AHEAD  # it is seldom filled, and what is never touched costs nothing
    while True:
        factor = order, np.zeros(size), np.zeros(size + 1, int), np.empty(room, np.int32), np.empty(room)
        lists = np.full(size, _END, np.int32), np.empty((edges, 2), np.int32), np.empty(edges)
        star = np.zeros((3, size), np.int32), np.empty((2, size + 1))
        if _eliminate((pair.starts, turns[codes], pair.mass), lists, *star, factor):
            return partial(_substitute, factor)
        room *= 4


@helper
def _sort_by_weight(vertices: Array, weights: Array, degree: int) -> None:
    """Shell's sort, which needs no memory. With few neighbours it is plain insertion."""
    gap = 1
    while degree > _FEW and 9 * gap < degree:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, degree):
            vertex = vertices[i]
            weight = weights[i]
            j = i
            while j >= gap and weights[j - gap] > weight:
                vertices[j] = vertices[j - gap]
                weights[j] = weights[j - gap]
                j -= gap
            vertices[j] = vertex
            weights[j] = weight
        gap //= 3


@bare_kernel
def _eliminate(cells: _Arrays, lists: _Arrays, integers: Array, doubles: Array, factor: _Arrays) -> bool:
    """Eliminate the groups and then the levels, which are numbered by their turn. False if `neighbours` is too short.

    `factor` gets, for each level in `order`: its inverse pivot, which is 0 for the last of a component, and its
    neighbours with their shares of the pivot.

    Each edge is listed under the end that goes first: `heads` begins a list, and `links` holds an edge's other end and
    the next edge. New edges reuse the storage of old ones. `integers` and `doubles` are room for a vertex's neighbours.
    """
    group_starts, codes, mass = cells
    heads, links, edge_weights = lists
    order, inverse_pivots, starts, neighbours, shares = factor
    vertices, free_edges, indices = integers[0], integers[1], integers[2]  # `indices` finds a vertex in `vertices`
    weights, tails = doubles[0], doubles[1]
    groups = len(group_starts) - 1
    seed = np.uint64(1)
    for turn in range(-groups, len(order)):
        degree = 0
        if turn < 0:
            first = group_starts[turn + groups]
            degree = group_starts[turn + groups + 1] - first
            for i in range(degree):
                seed = _next_draw(seed)
                j = int(_uniform(seed) * (i + 1))  # a shuffle, so that ties fall at random
                vertices[i] = vertices[j]
                weights[i] = weights[j]
                vertices[j] = codes[first + i]
                weights[j] = mass[first + i]
                free_edges[i] = first - (turn + groups) + i
        edge = _END if turn < 0 else heads[turn]
        while edge != _END:
            vertex = links[edge, 0]
            if indices[vertex] >= degree or vertices[indices[vertex]] != vertex:
                indices[vertex] = degree
                vertices[degree] = vertex
                weights[degree] = 0.0
                free_edges[degree] = edge
                degree += 1
            weights[indices[vertex]] += edge_weights[edge]
            edge = links[edge, 1]
        _sort_by_weight(vertices, weights, degree)
        tails[degree] = 0.0
        for i in range(degree):
            tails[degree - 1 - i] = tails[degree - i] + weights[degree - 1 - i]
        if turn >= 0:
            starts[turn + 1] = starts[turn] + degree
            if starts[turn + 1] + AHEAD > len(neighbours):
                return False
            inverse_pivots[turn] = 1 / tails[0] if degree else 0.0
            for i in range(degree):
                neighbours[starts[turn] + i] = order[vertices[i]]
                shares[starts[turn] + i] = weights[i] / tails[0]
        for i in range(degree - 1):
            seed = _next_draw(seed)
            partner = vertices[_heavier_partner(tails, i, degree, _uniform(seed))]
            earlier = min(vertices[i], partner)
            edge = free_edges[i]
            edge_weights[edge] = weights[i] * (tails[i + 1] / tails[0])
            links[edge, 0] = vertices[i] + partner - earlier
            links[edge, 1] = heads[earlier]
            heads[earlier] = edge
    return True


@helper
def _next_draw(seed: np.uint64) -> np.uint64:
    """A linear congruential generator."""
    return seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@helper
def _uniform(seed: np.uint64) -> float:
    return float(seed >> np.uint64(11)) * 2.0**-53


@helper
def _heavier_partner(tails: Array, i: int, degree: int, uniform: float) -> int:
    """One of the neighbours after the i-th, in proportion to its weight. `tails` sums the weights from each on."""
    target = uniform * tails[i + 1]
    low = i + 1
    count = degree - low
    while count > 1:
        half = count // 2
        low += half if tails[low + half] > target else 0
        count -= half
    return low


@bare_kernel
def _substitute(factor: _Arrays, values: Array) -> None:
    """Solve in place, by the factor that `_eliminate` wrote."""
    order, inverse_pivots, starts, neighbours, shares = factor
    is_large = len(order) > CACHED_LEVELS
    for turn in range(len(order)):
        own = load(at(values, order[turn]))
        for entry in range(np.uint64(starts[turn]), np.uint64(starts[turn + 1])):
            if is_large:
                prefetch(at(values, neighbours[entry + np.uint64(AHEAD)]))
            address = at(values, neighbours[entry])
            store(address, fma(splat(shares[entry]), own, load(address)))
    for turn in range(len(order) - 1, -1, -1):
        own = load(at(values, order[turn])) * splat(inverse_pivots[turn])
        for entry in range(np.uint64(starts[turn]), np.uint64(starts[turn + 1])):
            if is_large and entry > _BEHIND:
                prefetch(at(values, neighbours[entry - np.uint64(_BEHIND)]))
            own = fma(splat(shares[entry]), load(at(values, neighbours[entry])), own)
        store(at(values, order[turn]), own)
