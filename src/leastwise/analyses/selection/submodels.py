"""The fits of subsets of a model's terms. They are all that a search knows of what is minimised."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from ...core.errors import DataError, Unsupported, listed
from ...core.front import options, spelt
from ...core.lazy import lazy
from ...formula.terms import rewritten
from ...inference.abilities import Ability
from ...inference.goodness import Goodness
from ...model.assembly import fit_model
from ...model.fitted import FittedModel
from ...model.rows import rows_for_formula, training_rows
from ...numerics.factor import factorise
from ...numerics.kernels.subsets import best_subsets
from ...numerics.parallel import serial_blas
from ...numerics.rank import SPAN_TOLERANCE, column_span
from ...numerics.types import Array

Subset = frozenset[int]  # of terms, by their indices in the formula
_MOST_REFITTED = 12  # terms of an exhaustive search that fits every subset


class Submodels:
    """Fits subsets of a least-squares model's terms from its moments and its factor, without the rows."""

    def __init__(self, full: FittedModel) -> None:
        full.estimator.require(Ability.SQUARED_ERROR)
        full.estimator.require(Ability.TESTS)  # which a penalty rules out
        if not full.solution.goodness.variance > 0:
            raise DataError(
                "The full model fits the rows exactly, so AIC and BIC are undefined. Start from fewer terms, or choose "
                f"among many with the lasso: {spelt('lw.path', 'leastwise path')}."
            )
        assert full.solution.factor and full.solution.moments
        self._design = full.design
        self._full = full.solution
        self._factor = full.solution.factor
        self._moments = full.solution.moments
        ends = np.cumsum([1, *(term.width for term in full.design.terms)])
        self._slots = [range(first, stop) for first, stop in pairwise(ends)]  # of each term; it may have none

    def goodness(self, subset: Subset) -> Goodness:
        """How well a subset fits, to full precision."""
        design = self._design
        moments = self._moments.select([*(slot - 1 for slot in self._slots_of(subset)), design.width])
        with serial_blas():  # waking its threads at each step of a search takes longer than the step does
            factor = factorise(moments, design.intercept)
        return Goodness.of(self._full.profile, df_model=len(factor.columns), rss=factor.rss, centred=design.intercept)

    def neighbours(self, subset: Subset, terms: Sequence[int]) -> dict[int, Goodness]:
        """How well a subset fits with each of some terms dropped or added, in doubles."""
        qr = self._qr
        with serial_blas():
            qr.hold(self._slots_of(subset))
            rank = len(qr.basis)
            effects = self._factor.effects[self._design.intercept :] @ qr.q
            current = _changed(self._full.goodness, rank - len(effects), effects[rank:])
            dropped = [term for term in terms if term in subset]
            added = [term for term in terms if term not in subset]
            fits = {}
            for term, lost in zip(dropped, qr.lost_without(self._slots[term] for term in dropped)):
                fits[term] = _changed(current, -lost.shape[1], effects[:rank] @ lost)
            for term, gained in zip(added, qr.gained_with(self._slots[term] for term in added)):
                fits[term] = _changed(current, gained.shape[1], effects[rank:] @ gained)
        return fits

    def best_of_each_size(self, free: Sequence[int], margins: Sequence[Subset]) -> list[Subset]:
        """For each number of columns, the best subset of the `free` terms to join all the others."""
        factor = self._factor
        if len(factor.aliased):
            raise DataError(
                f"An exhaustive search needs independent columns, but others determine "
                f"{listed(self._design.names[slot] for slot in factor.aliased)}. Use {options(method='stepwise')}."
            )
        root = factor.root[[slot for term in free for slot in self._slots[term]]]
        root /= np.abs(root).max(axis=1, keepdims=True)
        starts = np.cumsum([0, *(len(self._slots[term]) for term in free)])
        needs = [sum(1 << bit for bit, other in enumerate(free) if other in margins[term]) for term in free]
        best = np.zeros(len(root) + 1, np.int64)
        best_subsets(
            root, np.array(factor.effects), starts, np.array(needs, np.int64), np.full(len(best), np.inf), best
        )
        return [frozenset(term for bit, term in enumerate(free) if bits >> bit & 1) for bits in best.tolist()]

    def _slots_of(self, subset: Subset) -> list[int]:
        return [slot for term in sorted(subset) for slot in self._slots[term]]

    @lazy
    def _qr(self) -> "_UpdatedQR":
        """It works on each slot's column in whitened coordinates, less its part along the intercept."""
        from scipy.linalg import solve_triangular

        factor = self._factor
        intercept = self._design.intercept
        slopes = factor.columns[intercept:]
        coordinates = np.zeros((len(slopes), self._design.width + 1))
        coordinates[:, slopes] = solve_triangular(factor.root[slopes, intercept:], np.eye(len(slopes)))
        coordinates[:, factor.aliased] = -coordinates @ factor.aliases.T
        return _UpdatedQR(coordinates)


class RefittedSubmodels:
    """Fits each subset of the terms to the rows, for any estimator that has a likelihood."""

    def __init__(self, full: FittedModel) -> None:
        if math.isnan(full.statistics["aic"]):
            raise DataError(
                "The full model has no likelihood, as when counts are not whole numbers or the fit is exact, so AIC "
                f"and BIC are undefined. Choose with the lasso: {spelt('lw.path', 'leastwise path')}."
            )
        self._full = full
        self._rows = training_rows(full)
        self._fitted: dict[Subset, Goodness] = {}

    def goodness(self, subset: Subset) -> Goodness:
        """How well a subset fits. `df_model` is all that AIC counts, with infinite coefficients and any dispersion."""
        if subset not in self._fitted:
            estimator, formula = self._full.estimator, self._full.design.formula
            rows = rows_for_formula(self._rows, rewritten(formula, [formula.terms[term] for term in sorted(subset)]))
            model = fit_model(estimator, estimator.sample(rows))
            self._fitted[subset] = replace(model.solution.goodness, df_model=model.statistics["parameters"])
        return self._fitted[subset]

    def neighbours(self, subset: Subset, terms: Sequence[int]) -> dict[int, Goodness]:
        return {term: self.goodness(subset ^ {term}) for term in terms}

    def best_of_each_size(self, free: Sequence[int], margins: Sequence[Subset]) -> list[Subset]:
        if len(free) > _MOST_REFITTED:
            setting = f"a family and more than {_MOST_REFITTED} terms"
            raise Unsupported("An exhaustive search", setting, f"Use {options(method='stepwise')}.")
        kept = frozenset(range(len(margins))).difference(free)
        subsets = (kept.union(some) for size in range(len(free) + 1) for some in combinations(free, size))
        best: dict[float, Subset] = {}
        whole = (subset for subset in subsets if all(margins[term] <= subset for term in subset))
        for subset in sorted(whole, key=lambda subset: self.goodness(subset).aic):
            best.setdefault(self.goodness(subset).df_model, subset)
        return [best[size] for size in sorted(best)]


def _changed(goodness: Goodness, parameters: int, effects: Array) -> Goodness:
    """The fit after gaining or losing some parameters, given the response's coordinates along them."""
    gain = float(effects @ effects) * (1 if parameters > 0 else -1)
    return replace(
        goodness, df_model=goodness.df_model + parameters, rss=goodness.rss - gain, explained=goodness.explained + gain
    )


class _UpdatedQR:
    """The QR factor of some columns of a matrix. A column enters or leaves by rotations, with no new factoring."""

    def __init__(self, matrix: Array) -> None:
        norms = np.linalg.norm(matrix, axis=0)
        self._matrix = matrix / np.where(norms > 0, norms, 1.0)
        self.q = np.eye(len(matrix))
        self._r = np.empty((len(matrix), 0))
        self.basis: list[int] = []  # the independent columns among those held, in the order of R
        self._spare: list[int] = []  # the others that are held

    def hold(self, columns: Sequence[int]) -> None:
        """Update the factor to that of these columns."""
        from scipy.linalg import qr_delete, qr_insert

        for column in set(self.basis).difference(columns):
            self.q, self._r = qr_delete(self.q, self._r, self.basis.index(column), which="col")
            self.basis.remove(column)
        self._spare = []
        for column in sorted(set(columns).difference(self.basis)):
            rank = len(self.basis)
            if np.linalg.norm(self._matrix[:, column] @ self.q[:, rank:]) > SPAN_TOLERANCE:
                self.q, self._r = qr_insert(self.q, self._r, self._matrix[:, column], rank, which="col")
                self.basis.append(column)
            else:
                self._spare.append(column)

    def gained_with(self, groups: Iterable[range]) -> Iterable[Array]:
        """For each group of further columns, the directions that it adds, in the coordinates of Q beyond the basis."""
        remainders = self.q[:, len(self.basis) :].T @ self._matrix
        return (_directions(remainders[:, group.start : group.stop]) for group in groups)

    def lost_without(self, groups: Iterable[range]) -> Iterable[Array]:
        """For each group of columns held, the directions that no other column spans, in the coordinates of Q."""
        from scipy.linalg import solve_triangular

        rank = len(self.basis)
        # Column i of R's inverse transpose is perpendicular to every column of the basis but the i-th.
        duals = solve_triangular(self._r[:rank], np.eye(rank), trans="T")
        duals /= np.linalg.norm(duals, axis=0)
        index_of = {column: i for i, column in enumerate(self.basis)}
        spare = self.q[:, :rank].T @ self._matrix[:, self._spare]
        for group in groups:
            lost = duals[:, [index_of[column] for column in group if column in index_of]]
            if lost.shape[1] > 1:
                lost = np.linalg.qr(lost).Q
            if self._spare:  # these may stand in for the group
                restored = _directions(lost.T @ spare[:, [column not in group for column in self._spare]])
                lost = lost @ column_span(np.eye(lost.shape[1]), beside=restored)
            yield lost


def _directions(parts: Array) -> Array:
    """Orthonormal columns that span some parts of unit columns, without what is only rounding."""
    if parts.shape[1] == 1:  # most terms, for which a decomposition would take most of a search's time
        size = np.linalg.norm(parts)
        return parts / size if size > SPAN_TOLERANCE else parts[:, :0]
    basis, singular_values, _ = np.linalg.svd(parts, full_matrices=False)
    return np.asarray(basis[:, singular_values > SPAN_TOLERANCE])
