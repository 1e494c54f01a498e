"""Absorbed slopes: columns that are a variable within one level of a factor, and 0 elsewhere.

In each level the slopes' variables are made orthonormal to the constant and to each other. The columns of one factor
are then orthogonal, so the major factor is eliminated exactly, as it is without slopes. With Q its columns and Z the
others, all scaled to a norm of 1, what remains is S = Z'Z − C'C, where C = Q'Z.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...core.errors import DataError, Unsupported
from ...core.lazy import lazy
from ..block import Block
from ..double import add_product, for_kernel
from ..kernels.jit import at_once, small_kernel
from ..kernels.lanes import LANES
from ..parallel import in_parallel, serial_blas
from ..types import EPS, Array
from .cells import Cells, Table, sum_by_code
from .levels import offsets_of, spans_of, to_matrix, to_registers
from .solver import MOST_ITERATIONS, TOLERANCE, EffectsSolver, conjugate_gradients

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_FACTORED = 1_000  # effects outside the major factor; more are found by iteration, and have no leverage
_NOISE = 16 * EPS  # what is left of a variable that is constant in a level, as a share of its size there
_QUIET = 1e-9  # the size that such a remainder is given in the basis, far below `ZERO_SUM`
_LARGEST = 1e100  # variable, and one over the smallest
_WIDEST_WEIGHTS = 1e9  # the heaviest cell over the lightest; beyond, a light row's effect is lost in rounding
_CHUNK_ROWS = 4_096
_TRIAL = 6  # iterations that the diagonal gets before it is judged


def slopes_key(factor: int) -> str:
    """Where a block's keys hold the variables of one factor's slopes, as the columns of a matrix."""
    return f"absorbed slopes {factor}"


@dataclass(frozen=True, eq=False)
class SlopeBasis:
    """One factor's slope variables, with a mean of 0, a mean square of 1 and no correlation in each level.

    A slope is free in a level unless its variable is constant there, or follows from the earlier ones. If it is not
    free, its basis is nearly 0 in the training rows, and large in a row that would need it.
    """

    factor: int
    mixes: Array  # by step, slope, [1, variables] and level. The second step mends the rounding of the first

    @staticmethod
    def of(factor: int, variables: Array, codes: Array, shares: Array) -> tuple["SlopeBasis", Array]:
        """The basis, and which slopes are free in each level. `shares` are those of the cells in their levels' mass."""
        sizes = np.abs(variables).max(axis=1)
        if ((sizes > _LARGEST) | ((sizes > 0) & (sizes < 1 / _LARGEST))).any():
            raise DataError("The variable of an absorbed slope is too far from 1 in size to square. Change its units.")
        first, is_free = _gram_schmidt(variables, codes, shares)
        second, _ = _gram_schmidt(_mixed(first[None], codes, variables) * is_free[:, codes], codes, shares)
        return SlopeBasis(factor, np.array([first, second])), is_free

    def __call__(self, block: Block, codes: Array) -> Array:
        """Its values as (slopes, rows), given the rows' codes of all factors."""
        return _mixed(self.mixes, codes[self.factor], block.keys[slopes_key(self.factor)].T)

    def in_own_units(self, effects: Array) -> Array:
        """Turn effects of the basis, as (slopes, levels), into an intercept and the slopes on the variables."""
        first, second = self.mixes
        halfway = np.einsum("sl,sjl->jl", effects, second)
        found: Array = np.einsum("sl,sjl->jl", halfway[1:], first)
        found[0] += halfway[0]
        return found


def _gram_schmidt(variables: Array, codes: Array, shares: Array) -> tuple[Array, Array]:
    """One step of a `SlopeBasis`, for all levels at once, and which slopes are free."""
    levels = int(codes.max()) + 1

    def mean(values: Array) -> Array:
        return sum_by_code(codes, shares * values, levels)

    rests = np.vstack([np.ones(len(codes)), variables])
    sizes = np.sqrt([mean(rest**2) for rest in rests])
    mixes = np.eye(len(rests))[:, :, None].repeat(levels, axis=2)
    is_free = np.ones(sizes.shape, bool)
    for slope in range(1, len(rests)):
        for earlier in [*range(slope)] * 2:
            overlap = mean(rests[slope] * rests[earlier])
            rests[slope] -= overlap[codes] * rests[earlier]
            mixes[slope] -= overlap * mixes[earlier]
        norms = np.sqrt(mean(rests[slope] ** 2))
        noise = _NOISE * (np.abs(mixes[slope]) * sizes).sum(axis=0)
        is_free[slope] = norms > noise
        units = np.where(is_free[slope], norms, np.where(noise > 0, noise / _QUIET, 1.0))
        mixes[slope] /= units
        rests[slope] *= (is_free[slope] / units)[codes]
    return mixes[1:], is_free[1:]


def _mixed(mixes: Array, codes: Array, variables: Array) -> Array:
    values = np.array(variables, float, order="C")
    _mix(for_kernel(mixes), np.ascontiguousarray(codes), values)
    return values


@small_kernel(seconds=lambda mixes, codes, values: 1e-4 + 5e-8 * len(values) * values.size)
def _mix(mixes: Array, codes: Array, values: Array) -> None:
    """Take the steps in place. Sums are double-double, so a year or a timestamp loses nothing to its level's mean."""
    for mix in mixes:
        for slope in range(len(values) - 1, -1, -1):
            for row in at_once(0, len(codes)):
                high = mix[slope, 0, codes[row]]
                low = 0.0
                for j in range(slope + 1):
                    high, low = add_product(high, low, mix[slope, j + 1, codes[row]], 0.0, values[j, row], 0.0)
                values[slope, row] = high + low


@dataclass(frozen=True, eq=False)
class SlopeEffects:
    """The effects of one factor's slopes on some columns."""

    basis: SlopeBasis
    table: Array  # by slope, level and column

    def times(self, combination: Array) -> "SlopeEffects":
        """The effects on one combination of the first columns."""
        return SlopeEffects(
            self.basis, np.einsum("slj,j->sl", self.table[:, :, : len(combination)], combination)[..., None]
        )

    def __call__(self, block: Block, codes: Array) -> Array:
        """What they add to each row, as (columns, rows)."""
        return np.asarray(np.einsum("sr,srj->jr", self.basis(block, codes), self.table[:, codes[self.basis.factor]]))


class SlopeSolver:
    """The normal equations of dummies and slopes. Their effects are in one run: all the dummies', then the slopes'."""

    def __init__(self, table: Table, n_slopes: Sequence[int]) -> None:
        """After the factors, the table has the bits of each slope's variable as if they were levels."""
        factors = len(n_slopes)
        cells = table.cells
        if factors > 1 and cells.mass.max() > _WIDEST_WEIGHTS * cells.mass.min():
            remedy = "Leave out the lightest rows, or fit the slopes as terms, as in C(firm):I(year)."
            raise Unsupported("Absorbed slopes", f"weights that differ {_WIDEST_WEIGHTS:,.0f} times or more", remedy)
        self.sizes = cells.sizes[:factors]
        self.major = int(np.argmax(np.multiply(self.sizes, np.add(n_slopes, 1))))
        self.bases: list[SlopeBasis] = []
        self._owners = [*range(factors), *np.repeat(range(factors), n_slopes)]  # of each set of effects
        self._offsets = offsets_of([self.sizes[owner] for owner in self._owners])
        variables = [own.keys.view(float)[codes] for own, codes in zip(table.levels[factors:], cells.codes[factors:])]
        scales = [cells.level_mass(factor) ** -0.5 for factor in range(factors)]
        values: list[Array] = []
        for factor, span in enumerate(spans_of(n_slopes)):
            if variables[span]:
                codes = cells.codes[factor]
                own = np.array(variables[span])
                basis, is_free = SlopeBasis.of(factor, own, codes, cells.mass / cells.level_mass(factor)[codes])
                self.bases.append(basis)
                values.extend(_mixed(basis.mixes, codes, own))
                scales.extend(is_free * scales[factor])
        self.scales = np.concatenate(scales)  # that give each column a norm of 1; 0 for a slope that is not free
        self._is_major = np.repeat(np.equal(self._owners, self.major), np.diff(self._offsets))
        major, minor = self._columns(cells.codes, values, np.sqrt(cells.mass))
        self._cross = (major.T @ minor).tocsr()
        self._gram = (minor.T @ minor).tocsr()
        self.major_rank = int(np.count_nonzero(self.scales[self._is_major]))
        self.size = int(minor.shape[1])
        self.rounding = max(1e-11, EPS * len(cells))  # an eigenvalue of S that may be 0
        self._whitening = self._dummies = None
        self._thin: EffectsSolver | None = None  # of the dummies alone, once the diagonal has proved too slow
        if self.size > MOST_FACTORED:
            self._dummies = Cells.of(cells.codes[:factors], cells.totals, self.sizes, self.major)
            return
        with serial_blas():
            squares, axes = np.linalg.eigh(self.matrix())
        self._whitening = axes[:, squares > self.rounding] / np.sqrt(squares[squares > self.rounding])

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_thin": None}

    def matrix(self) -> Array:
        """S, as a dense matrix."""
        return np.asarray((self._gram - self._cross.T @ self._cross).toarray())

    def solve(self, sums: Array, norms: Array, tolerance: float) -> tuple[Array, tuple[SlopeEffects, ...]]:
        """The effects that go with a row of sums for each. `norms` are those of the columns that were summed."""
        sums = sums * self.scales[:, None]
        major = sums[self._is_major]
        with serial_blas():
            minor = self._solve_reduced(sums[~self._is_major] - self._cross.T @ major, norms, tolerance)
        return self._effects(major - self._cross @ minor, minor)

    def null_vector(self) -> tuple[Array, tuple[SlopeEffects, ...]]:
        """Random effects, in one column, that add to 0 in every training row and in any row that is estimable."""
        scales = self.scales[~self._is_major, None]
        minor = self._probes(1, seed=0, scale=np.divide(1.0, scales, out=np.zeros_like(scales), where=scales > 0))
        return self._effects(-(self._cross @ minor), minor, not_free=1.0)

    def most_rank(self, most_probes: int, spare: int, faint: float) -> tuple[int, bool]:
        """An upper bound on the rank, and whether it is exact.

        Random null vectors show the redundancy of each connected set of effects, if there are `spare` more of them.
        """
        from scipy.sparse import block_array
        from scipy.sparse.csgraph import connected_components

        if self._whitening is not None:
            return self.major_rank + self._whitening.shape[1], True
        live = np.flatnonzero(self._inverse_diagonal)
        cross = self._cross[:, live]
        links = block_array([[self._gram[live][:, live], cross.T], [cross, None]])
        labels = connected_components(links, directed=False)[1][: len(live)]
        sets = np.split(live[labels.argsort()], np.flatnonzero(np.diff(np.sort(labels))) + 1)
        probes = self._probes(8, seed=1)
        while True:
            ranks = [int((np.linalg.svd(probes[own], compute_uv=False) > faint).sum()) for own in sets]
            count = probes.shape[1]
            if max(ranks) + spare <= count or count >= most_probes:
                return self.major_rank + len(live) - sum(ranks), max(ranks) + spare <= count
            probes = np.hstack([probes, self._probes(count, seed=count)])

    def whitened(self, block: Block, codes: Array, with_major: bool) -> Array:
        """Columns that are orthonormal over the weighted rows: what the minor effects add, after any major ones."""
        major, deviations = self._deviations(block, codes)
        minor = (deviations @ self._whitening).T
        return np.vstack([major.toarray().T[self.scales[self._is_major] > 0], minor]) if with_major else minor

    def unit_leverage(self, block: Block, codes: Array) -> Array:
        """The leverage of the effects, for rows with a weight of 1."""
        major, deviations = self._deviations(block, codes)
        chunks = (deviations[first : first + _CHUNK_ROWS] for first in range(0, block.size, _CHUNK_ROWS))
        of_minor = np.concatenate([np.square(chunk @ self._whitening).sum(axis=1) for chunk in chunks])
        return np.asarray(major.power(2).sum(axis=1) + of_minor)

    def _deviations(self, block: Block, codes: Array) -> tuple["csr_array", "csr_array"]:
        """Some rows of Q, and of what it leaves of Z."""
        values = [own for basis in self.bases for own in basis(block, codes)]
        major, minor = self._columns(codes, values, np.ones(block.size))
        return major, minor - major @ self._cross

    def _columns(self, codes: Array, values: Sequence[Array], roots: Array) -> tuple["csr_array", "csr_array"]:
        """Some rows of Q and of Z, each times its entry of `roots`. `values` are those of the bases."""
        from scipy.sparse import csr_array

        effects = (codes[self._owners] + self._offsets[:-1, None]).T
        entries = np.column_stack([*[roots] * len(self.sizes), *(own * roots for own in values)]) * self.scales[effects]
        starts = np.arange(0, entries.size + 1, entries.shape[1])
        columns = csr_array((entries.ravel(), effects.ravel(), starts), shape=(len(roots), len(self.scales)))
        return columns[:, self._is_major], columns[:, ~self._is_major]

    def _effects(self, major: Array, minor: Array, not_free: float = 0.0) -> tuple[Array, tuple[SlopeEffects, ...]]:
        """From the coordinates of Q and Z to the effects of the dummies, and those of the slopes."""
        effects = np.empty((len(self.scales), major.shape[1]))
        effects[self._is_major] = major
        effects[~self._is_major] = minor
        effects = np.where(self.scales[:, None] > 0, effects * self.scales[:, None], not_free)
        return effects[: sum(self.sizes)], tuple(map(SlopeEffects, self.bases, self.by_basis(effects)))

    def by_basis(self, values: Array) -> list[Array]:
        """For each basis, its part of some values by effect, with the slopes and the levels as first axes."""
        sets = np.split(values, self._offsets[1:-1])
        return [
            np.array([own for own, of in zip(sets, self._owners) if of == basis.factor][1:]) for basis in self.bases
        ]

    def _times(self, values: Array) -> Array:
        return np.asarray(self._gram @ values - self._cross.T @ (self._cross @ values))

    def _probes(self, count: int, seed: int, scale: Array | float = 1.0) -> Array:
        """Null vectors of S: what is left of a random z after solving Sx = Sz."""
        draws = scale * np.random.default_rng(seed).standard_normal((self.size, count))
        with serial_blas():
            return np.asarray(draws - self._solve_reduced(self._times(draws), np.linalg.norm(draws, axis=0), TOLERANCE))

    def _solve_reduced(self, right_side: Array, norms: Array, tolerance: float) -> Array:
        if self._whitening is not None:
            return np.asarray(self._whitening @ (self._whitening.T @ right_side))
        residuals = to_registers(right_side * np.divide(1.0, norms, out=np.zeros(len(norms)), where=norms > 0))
        solutions = to_registers(np.zeros_like(right_side))

        def is_solved(index: int) -> bool:
            trial = MOST_ITERATIONS if self._thin else _TRIAL
            own = residuals[index], solutions[index]
            return conjugate_gradients(self._times, self._precondition, *own, tolerance, LANES, trial)

        left = list(range(len(solutions)))
        while left := [index for index, solved in zip(left, in_parallel(is_solved, left)) if not solved]:
            assert self._dummies
            self._thin = EffectsSolver(self._dummies)
            self._thin.prepare_for_thin_graph()
        return np.asarray(to_matrix(solutions, len(norms)) * norms)

    @lazy
    def _inverse_diagonal(self) -> Array:
        """It is 0 for an effect that the major factor explains."""
        diagonal = self._gram.diagonal() - self._cross.power(2).sum(axis=0)
        return np.asarray(np.divide(1.0, diagonal, out=np.zeros(self.size), where=diagonal > self.rounding))

    def _precondition(self, residual: Array, out: Array) -> None:
        """By the diagonal. On a thin graph, the dummies get the Cholesky factors that they would have alone."""
        np.multiply(residual, self._inverse_diagonal[:, None], out=out)
        if self._thin:
            minors = self._thin.system.cells.minors
            effects = np.concatenate([self._offsets[factor] + np.arange(self.sizes[factor]) for factor in minors])
            dummies = effects - self.sizes[self.major] * (effects > self._offsets[self.major])
            roots = ((self._inverse_diagonal[dummies] > 0) / self.scales[effects])[:, None]
            (own,) = to_registers(residual[dummies] * roots)
            self._thin.precondition(own, out=own)
            out[dummies] = own * roots
