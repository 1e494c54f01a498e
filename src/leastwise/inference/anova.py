"""Joint tests: of each term in an analysis of variance, and of any linear hypotheses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import OptionError
from ..numerics.factor import Factor
from ..numerics.types import Array
from .covariance import Covariance, Wald, complement


@dataclass(frozen=True, eq=False)
class Tester:
    """Each test comes with the sum of squares that the model would lose under its hypothesis."""

    factor: Factor
    effects: Array  # the estimates in whitened coordinates
    covariance: Covariance

    def within(self, basis: Array, given: int = 0) -> tuple[float, Wald]:
        """Test the part of the fit along some orthonormal directions."""
        values = basis @ self.effects
        return float(values[given:] @ values[given:]), self.covariance.wald(basis, values, given)

    def sequential(self, columns: Sequence[int]) -> tuple[float, Wald]:
        """What some columns add to those before them."""
        places = np.flatnonzero(np.isin(self.factor.columns, columns))
        basis = np.zeros((len(places), len(self.effects)))
        basis[np.arange(len(places)), places] = 1.0
        return self.within(basis)

    def _lost(self, columns: Sequence[int]) -> Array:
        """Directions that span what the model loses without some columns."""
        rows, aliases = self.factor.root[list(columns)], self.factor.aliases[:, list(columns)]
        return complement(aliases[aliases.any(axis=1)]) @ rows if aliases.any() else rows

    def last(self, columns: Sequence[int], without: Sequence[int] = ()) -> tuple[float, Wald]:
        """What some columns add to all the others, in a model that lacks the columns `without`."""
        gone, lost = self._lost(without), _orthonormal(self._lost([*without, *columns]))
        if len(gone) and len(self.factor.aliased):
            gone = _orthonormal(gone)
            lost = np.vstack([gone, complement(gone @ lost.T) @ lost])
        return self.within(lost, len(gone))

    def combinations(self, weights: Array) -> tuple[float, Wald]:
        """Test that independent combinations of the coefficients are zero."""
        return self.within(_orthonormal(weights @ self.factor.root))

    def hypotheses(self, weights: Array, excess: Array) -> Wald:
        """Test that `excess`, the estimated weights·b less its value under the hypotheses, is zero."""
        sizes = np.abs(weights).max(axis=1)
        weights, excess = weights / sizes[:, None], excess / sizes
        scale = np.abs(weights).max(axis=0)
        balanced = weights / np.where(scale > 0, scale, 1.0)
        kept: list[int] = []
        for i, row in enumerate(balanced):
            if np.linalg.matrix_rank(balanced[[*kept, i]]) > len(kept):
                kept.append(i)
                continue
            mix = np.linalg.lstsq(balanced[kept].T, row)[0]
            if abs(mix @ excess[kept] - excess[i]) > 1e-9 * (np.abs(mix) @ np.abs(excess[kept]) + abs(excess[i])):
                raise OptionError(f"Hypothesis {i + 1} contradicts those before it.")
        basis, triangle = np.linalg.qr((weights[kept] @ self.factor.root).T)
        return self.covariance.wald(basis.T, np.linalg.solve(triangle.T, excess[kept]))


def _orthonormal(rows: Array) -> Array:
    return np.linalg.qr(rows.T)[0].T
