"""The errors of estimates that depend on absorbed effects as well as on coefficients, as slopes under a link do.

The covariance is that of the model with dummies. Only a few directions among the dummies matter to a table of
estimates, so those join the whitened coordinates, and the fit's kind of covariance is estimated again.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from ..core.errors import Unsupported
from ..core.front import option
from ..inference.contrasts import Contrasts
from ..inference.residuals import Residuals
from ..inference.solution import State
from ..numerics.absorption.levels import padded
from ..numerics.affine import Whitener
from ..numerics.block import Block, Rows
from ..numerics.types import Array
from .absorption import Absorption, ColumnsOf
from .assembly import covariance_of
from .effects import AbsorbedState
from .fitted import FittedModel
from .rows import working_rows

_ROUNDING = 1e-10  # of a sum over the levels, as a share of its terms


def sums_by_level(state: State, block: Block, values: Array) -> Array:
    """Add up a value for each row, by the levels of all absorbed factors in one run."""
    assert isinstance(state, AbsorbedState)
    absorption = state.absorption
    by_factor = zip(absorption.codes(block), absorption.graph.sizes)
    return np.concatenate([np.bincount(codes, values, size) for codes, size in by_factor])


def with_errors_of_effects(model: FittedModel, rows: Rows, tangents: Array) -> tuple[FittedModel, Contrasts]:
    """Contrasts, and the model with a covariance that reaches them. `rows` are the training rows.

    Each tangent is a row of `Contrasts`, followed by the derivative of its estimate by every effect.
    """
    solution = model.solution
    state = solution.state
    assert isinstance(state, AbsorbedState)
    matrix, by_effect = np.hsplit(tangents, [model.design.width + 2])
    contrasts = Contrasts(_with_effects_refitted(state, matrix, by_effect))
    if not solution.factor or model.vcov.errors.kind == "none":
        return model, contrasts
    if model.vcov.errors.lags_option == "auto":
        raise Unsupported("Slopes that depend on absorbed effects", "prewhitened errors", f"Give {option('lags')}.")
    rows = working_rows(solution, rows)
    further, directions = _coordinates(state.absorption, by_effect)
    if model.vcov.errors.kind in ("cr2", "cr3"):
        further, directions = _in_basis(state.absorbed_basis(rows, model.options.clusters), rows, further, directions)
    vcov = model.vcov
    if further and (covariance := covariance_of(model)):
        added = (0, directions.shape[1])
        widened = _WidenedState(**{field.name: getattr(state, field.name) for field in fields(state)}, further=further)
        factor = replace(solution.factor, effects=np.pad(solution.factor.effects, added))
        lone = None if vcov.unestimated is None else np.pad(vcov.unestimated, ((0, 0), added))
        solution = replace(solution, state=widened, factor=factor)
        vcov = covariance.estimate(solution, rows)
        vcov = replace(vcov, unestimated=lone, notes=model.vcov.notes)
    return replace(model, solution=solution, vcov=vcov), replace(contrasts, further=directions)


def _with_effects_refitted(state: AbsorbedState, matrix: Array, by_effect: Array) -> Array:
    """When a coefficient rises, the effects fall by those of its column. The rest of their error is uncorrelated."""
    projection = state.absorption.projection
    of_columns = projection.table(np.arange(projection.offsets[-1])).sum(axis=0)[:, : len(state.coef) - 1]
    slopes = matrix[:, 1:-1] - by_effect @ of_columns
    slopes[np.abs(slopes) < _ROUNDING * (np.abs(by_effect) @ np.abs(of_columns))] = 0.0
    values = matrix @ np.r_[state.coef, 1.0]
    return np.c_[np.zeros(len(matrix)), slopes, values - slopes @ state.coef[1:]]


def _coordinates(absorption: Absorption, by_effect: Array) -> tuple[ColumnsOf | None, Array]:
    """Orthonormal combinations of the dummies that span the estimates' errors, and each estimate's direction."""
    cells = absorption.graph.cells
    mass = np.concatenate([cells.level_mass(factor) for factor in range(len(cells.sizes))])
    norms = np.sqrt(by_effect**2 @ (1 / mass))
    sums = by_effect / np.where(norms > 0, norms, 1.0)[:, None]
    rows = padded(sums.T)
    absorption.graph.solver.solve(rows, 1.0 * (norms > 0))
    effects = rows[:, : len(sums)]
    squares, axes = np.linalg.eigh(sums @ effects)
    kept = squares > _ROUNDING
    table = effects @ (axes[:, kept] / np.sqrt(squares[kept]))

    def further(block: Block) -> Array:
        return np.asarray(table[absorption.codes(block) + absorption.projection.offsets[:-1, None]].sum(axis=0).T)

    return further if kept.any() else None, by_effect @ table


def _in_basis(
    basis: ColumnsOf | None, rows: Rows, further: ColumnsOf | None, directions: Array
) -> tuple[ColumnsOf | None, Array]:
    """The same directions among the dummies that cross the clusters. The others add nothing to a cluster's score."""
    if not (basis and further):
        return None, directions[:, :0]
    return basis, directions @ rows.reduce(lambda block: further(block) * block.masses @ basis(block).T)


@dataclass(frozen=True, eq=False)
class _WidenedWhitener(Whitener):
    of_columns: Whitener
    further: ColumnsOf

    def __call__(self, block: Block) -> Array:
        return np.vstack([self.of_columns(block), self.further(block)])


@dataclass(frozen=True, eq=False, kw_only=True)
class _WidenedState(AbsorbedState):
    """Absorbed effects, of which some combinations count among the model's columns."""

    further: ColumnsOf

    @property
    def has_plain_scores(self) -> bool:
        return False

    def residuals(self, plain: Residuals) -> Residuals:
        own = plain.whitener
        assert own
        whitener = _WidenedWhitener(own.factor, own.centre, None, own, self.further)
        return super().residuals(replace(plain, whitener=whitener))

    def absorbed_basis(self, rows: Rows, clusters: tuple[str, ...]) -> None:
        return None

    def _leverage(self, block: Block) -> Array:
        return np.asarray(super()._leverage(block) - (self.further(block) ** 2).sum(axis=0))
