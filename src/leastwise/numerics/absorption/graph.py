"""What the pattern of cells says of the dummies: their rank, which sums of effects are estimable, and leverage."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from ...core.errors import OptionError
from ...core.lazy import lazy
from ..block import Block
from ..kernels.jit import bare_kernel, numpy_form
from ..kernels.lanes import LANES
from ..types import Array
from .cells import Cells, Table, count_components, sum_by_code
from .levels import offsets_of
from .reduced import ReducedSystem
from .slopes import MOST_FACTORED, SlopeSolver
from .solver import EffectsSolver

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_DENSE = 5_000  # levels of the minor factors
_DEPENDENT = 1e-11  # a pivot this far below its diagonal entry is rounding

_MOST_PROBES = 64
_SPARE_PROBES = 3  # beyond the dimension that they show, so that none of it is faint by chance
_FAINT = 1e-4  # a singular value of the probes; those of the null space are near 1 or above
ZERO_SUM = 1e-6  # of a null vector's entries over the levels of a row


@dataclass(frozen=True, eq=False)
class DenseSystem:
    """With u a row's minor dummies less their mean in its group, its leverage is w·(1 / group mass + u'S⁻u)."""

    system: ReducedSystem
    levels: Array  # a largest set of independent ones
    triangle: Array  # the lower Cholesky factor of their part of S

    @staticmethod
    def of(system: ReducedSystem) -> "DenseSystem":
        from scipy.linalg import lapack

        free = np.flatnonzero(system.firsts != np.arange(system.size)) if system.size else np.empty(0, int)
        if not len(free):
            return DenseSystem(system, free, np.empty((0, 0)))
        roots = np.sqrt(system.diagonal[free])
        matrix = system.groups.movers().matrix(system.diagonal).toarray()[np.ix_(free, free)]
        matrix /= roots
        matrix /= roots[:, None]
        triangle, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=_DEPENDENT, lower=True, overwrite_a=True)
        chosen = pivots[:rank] - 1
        return DenseSystem(system, free[chosen], np.tril(triangle[:rank, :rank]) * roots[chosen, None])

    @property
    def rank(self) -> int:
        return len(self.levels)

    def unit_leverage(self, codes: Array) -> Array:
        """The leverage of the effects, for rows with these codes and a weight of 1."""
        cells = self.system.cells
        groups = codes[cells.major]
        leverage: Array = 1 / cells.level_mass(cells.major)[groups]
        if self.rank:
            members = self._members(codes)
            of_dummies = sum(self._inverse[one, other] for one in members for other in members)
            leverage += self._of_means[groups] - 2 * self._with_means(groups, members) + of_dummies
        return leverage

    def whitened(self, codes: Array) -> Array:
        """Columns that are orthonormal over the weighted rows, and span what the minor factors add to the major one."""
        from scipy.linalg import solve_triangular

        if not self.rank:
            return np.empty((0, codes.shape[1]))
        deviations = -self._means[codes[self.system.cells.major]].toarray()
        deviations[np.arange(len(deviations)), self._members(codes)] += 1.0
        return np.asarray(solve_triangular(self.triangle, deviations[:, self.levels].T, lower=True))

    def _members(self, codes: Array) -> Array:
        offsets = np.array([[span.start] for span in self.system.spans], np.int32)
        return np.asarray(codes[self.system.cells.minors] + offsets)

    def _with_means(self, groups: Array, members: Array) -> Array:
        """d'S⁻μ for some rows, with d a row's minor dummies and μ their mean in its group."""
        forms = np.zeros(len(groups))
        means = self._means
        _add_forms(means.indptr, means.indices, means.data, self._inverse, groups, members, forms)
        return forms

    @lazy
    def _means(self) -> "csr_array":
        return self.system.groups.means()

    @lazy
    def _inverse(self) -> Array:
        """A generalised inverse of S."""
        from scipy.linalg import lapack

        lower = lapack.dpotri(self.triangle, lower=True)[0]
        inverse = np.zeros((self.system.size, self.system.size))
        inverse[np.ix_(self.levels, self.levels)] = lower + np.tril(lower, -1).T
        return inverse

    @lazy
    def _of_means(self) -> Array:
        """μ'S⁻μ for each group."""
        means = self._means
        groups = np.arange(means.shape[0], dtype=np.int32).repeat(np.diff(means.indptr))
        forms = self._with_means(groups, means.indices.astype(np.int32)[None])
        return sum_by_code(groups, means.data * forms, means.shape[0])


@bare_kernel
def _add_forms(
    starts: Array, levels: Array, shares: Array, inverse: Array, groups: Array, members: Array, forms: Array
) -> None:
    for row in range(len(groups)):
        total = 0.0
        for factor in range(len(members)):
            for entry in range(np.uint64(starts[groups[row]]), np.uint64(starts[groups[row] + 1])):
                total += shares[entry] * inverse[np.uint64(members[factor, row]), np.uint64(levels[entry])]
        forms[row] += total


@numpy_form(_add_forms, seconds=lambda starts, levels, shares, inverse, *_: 1e-9 * len(levels) * len(inverse))
def _add_forms_by_numpy(
    starts: Array, levels: Array, shares: Array, inverse: Array, groups: Array, members: Array, forms: Array
) -> None:
    from scipy.sparse import csr_array

    products = csr_array((shares, levels, starts), shape=(len(starts) - 1, len(inverse))) @ inverse
    forms += products[groups, members].sum(axis=0)


class Graph:
    """The cells of a model's factors, with the costly things that are worked out from them.

    A saved model holds no cells, which would show who was where. They are learnt again from its rows.
    """

    def __init__(
        self,
        sizes: tuple[int, ...],
        n_slopes: tuple[int, ...],
        cells: Cells | None = None,
        sloped: SlopeSolver | None = None,
    ) -> None:
        self.sizes = sizes
        self.n_slopes = n_slopes  # of each factor
        self.sloped = sloped
        self._solver = None if cells is None else EffectsSolver(cells)
        self._dense: DenseSystem | None = None
        self._lock = Lock()

    def __reduce__(self) -> tuple[type["Graph"], tuple[object, ...]]:
        return Graph, (self.sizes, self.n_slopes, self.cells if self.is_known else None, self.sloped)

    @staticmethod
    def of(table: Table, n_slopes: tuple[int, ...]) -> "Graph":
        graph = Graph(table.cells.sizes[: len(n_slopes)], n_slopes)
        graph.learn(table)
        return graph

    @property
    def is_known(self) -> bool:
        return self._solver is not None

    def learn(self, table: Table) -> None:
        """Take the table of the factors and of any slopes' variables."""
        cells = table.cells
        if any(self.n_slopes):
            self.sloped = SlopeSolver(table, self.n_slopes)
            cells = cells.of_factors(range(len(self.sizes)))
        self._solver = EffectsSolver(cells)

    @property
    def solver(self) -> EffectsSolver:
        assert self._solver
        return self._solver

    @property
    def solver_of_all(self) -> EffectsSolver | SlopeSolver:
        """The solver of the dummies together with any slopes."""
        return self.sloped or self.solver

    @property
    def cells(self) -> Cells:
        return self.solver.system.cells

    @property
    def major(self) -> int:
        return self.sloped.major if self.sloped else self.cells.major

    def n_effects(self, factor: int) -> int:
        return self.sizes[factor] * (1 + self.n_slopes[factor])

    @property
    def why_no_leverage(self) -> str | None:
        counts = list(map(self.n_effects, range(len(self.sizes))))
        most, unit = (MOST_FACTORED, "levels and slopes") if any(self.n_slopes) else (MOST_DENSE, "levels")
        if (minor := sum(counts) - max(counts)) <= most:
            return None
        return (
            f"The leverage of absorbed effects is limited to {most:,} {unit} outside the largest factor, and this "
            f"model has {minor:,}."
        )

    def unit_leverage(self, block: Block, codes: Array) -> Array:
        """The leverage of the effects, for rows with these codes and a weight of 1."""
        self._require_leverage()
        return self.sloped.unit_leverage(block, codes) if self.sloped else self.dense.unit_leverage(codes)

    def whitened(self, block: Block, codes: Array, with_major: bool) -> Array:
        """Columns that are orthonormal over the weighted rows: what the minor effects add, after any major ones."""
        self._require_leverage()
        if self.sloped:
            return self.sloped.whitened(block, codes, with_major)
        of_minors = self.dense.whitened(codes)
        if not with_major:
            return of_minors
        mass = self.cells.level_mass(self.major)
        return np.vstack([(codes[self.major] == np.arange(len(mass))[:, None]) / np.sqrt(mass)[:, None], of_minors])

    def _require_leverage(self) -> None:
        if reason := self.why_no_leverage:
            raise OptionError(f"{reason} Errors that need none are hc0, hc1 and cluster=.")

    @property
    def dense(self) -> DenseSystem:
        """The dense system, worked out once however many threads ask."""
        with self._lock:
            if self._dense is None:
                self._dense = DenseSystem.of(self.solver.system)
            return self._dense


@dataclass(frozen=True)
class Rank:
    value: int
    exact: bool = True  # otherwise an upper bound


class Redundancy:
    """How many of the dummies are redundant. That depends on which cells occur, and not on their weights.

    With two factors there is one redundancy in each connected component. With more there can be others, as among age,
    period and cohort. They are counted by probing: for a random z, what is left of z after solving Sx = Sz is a
    random vector of the null space, and the rank of enough such vectors is its dimension.
    """

    def __init__(self, solver: EffectsSolver) -> None:
        self._weighted = solver
        self._system = solver.system
        self._cells = solver.system.cells.unweighted()
        self._probes: list[Array] = []

    def rank(self) -> Rank:
        """The rank of all the dummies."""
        cells = self._cells
        if not cells.minors:
            return Rank(cells.sizes[0])
        at_most = sum(cells.sizes) - count_components(self._system.firsts)
        if self._has_only_components:
            return Rank(at_most)
        found = self._probe()
        if not self._settles(found):
            needed = _without_nested(cells)
            if len(needed) < len(cells.sizes):
                return rank_of(cells.of_factors(needed))
        while not self._settles(found) and LANES * len(self._probes) < _MOST_PROBES:
            found = self._probe()
        if self._settles(found):
            return Rank(at_most - found)
        if self._system.size <= MOST_DENSE:
            return Rank(cells.sizes[cells.major] + DenseSystem.of(self._solver.system).rank)
        return Rank(min(at_most - found, _bound_from_pairs(cells)), exact=False)

    def null_vector(self) -> Array:
        """A value for each level. A sum of effects is estimable if these add to zero over the same levels."""
        cells = self._cells
        system = self._system
        if not cells.minors:
            return np.zeros(cells.sizes[0])
        if len(cells.minors) == 1:
            values = system.firsts
        elif self._has_only_components:
            values = np.random.default_rng(0).standard_normal(system.size)[system.firsts]
        else:
            values = (self._probes[0] if self._probes else self._solver.probe(0))[:, 0]
        parts = {factor: values[span] for factor, span in zip(cells.minors, system.spans)}
        parts[cells.major] = -values.take(system.groups.members.take(cells.starts[:-1], axis=1)).sum(axis=0)
        return np.concatenate([parts[factor] for factor in sorted(parts)], dtype=float)

    @lazy
    def _has_only_components(self) -> bool:
        """Whether nothing else is redundant. Probes that came with a fit can show that, whatever its weights."""
        probes = self._weighted.probes
        if probes is None:
            return len(self._cells.minors) == 1
        faint = _FAINT if probes.shape[1] > 1 else _FAINT**2  # one probe is as seldom so faint by chance as two are
        return bool(np.linalg.norm(probes - probes[self._system.firsts]) < faint)

    @lazy
    def _solver(self) -> EffectsSolver:
        return self._weighted if self._cells is self._system.cells else EffectsSolver(self._cells)

    def _probe(self) -> int:
        """Draw more null vectors. Returns the dimension that all so far show, beyond that of the components."""
        self._probes.append(self._solver.probe(len(self._probes)))
        probes = np.hstack(self._probes)
        return int(np.count_nonzero(np.linalg.svd(probes - probes[self._system.firsts], compute_uv=False) > _FAINT))

    def _settles(self, found: int) -> bool:
        return found + _SPARE_PROBES <= LANES * len(self._probes)


def rank_of(cells: Cells) -> Rank:
    return Redundancy(EffectsSolver(cells)).rank()


def rank_with_slopes(solver: SlopeSolver, of_dummies: Rank) -> Rank:
    """The rank of the dummies and the slopes together."""
    from scipy.linalg import lapack

    most, is_exact = solver.most_rank(_MOST_PROBES, _SPARE_PROBES, _FAINT)
    if is_exact:
        return Rank(most)
    free = int(np.count_nonzero(solver.scales))
    if solver.size <= MOST_DENSE:
        return Rank(solver.major_rank + int(lapack.dpstrf(solver.matrix(), tol=solver.rounding)[2]))
    return Rank(min(most, of_dummies.value + free - sum(solver.sizes)), exact=False)


def is_estimable(null_vector: Array, sizes: Sequence[int], codes: Array, of_slopes: Array | float = 0.0) -> Array:
    """For rows of known levels, whether the sum of their effects is the same in every solution.

    `of_slopes` is what the null vector's slopes add to each row.
    """
    sums = null_vector[codes + offsets_of(sizes)[:-1, None]].sum(axis=0) + of_slopes
    return np.asarray(np.abs(sums) <= ZERO_SUM)


def _without_nested(cells: Cells) -> list[int]:
    """The factors, less each whose levels are unions of those of another."""
    needed = list(range(len(cells.sizes)))
    for coarse in range(len(cells.sizes)):
        finer = (factor for factor in needed if factor != coarse and cells.sizes[factor] >= cells.sizes[coarse])
        if any(count_components(cells.components(factor, coarse)) == cells.sizes[coarse] for factor in finer):
            needed.remove(coarse)
    return needed


def _bound_from_pairs(cells: Cells) -> int:
    """Each factor loses at least a level for each component that it forms with any larger one."""
    order = np.argsort(cells.sizes)[::-1].tolist()
    lost = (
        max(count_components(cells.components(larger, factor)) for larger in order[:index])
        for index, factor in enumerate(order)
        if index
    )
    return sum(cells.sizes) - sum(lost)
