"""Errors drawn from a fit's estimated covariance V, against which its residuals are judged.

Each statistic is a function of V⁻¹ times the residuals, which says how far a row is from what all the others predict.
Those values are correlated too, in a way that depends on the design. So errors are also drawn from the fitted model,
and each statistic is set against its mean and variance in those draws.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.errors import listed
from ...core.front import option, spelt
from ...core.lazy import lazy
from ...dataset.options import is_named
from ...inference.dependence import Precision
from ...inference.tails import t_two_sided
from ...model.finding import Remedy
from ...numerics.affine import residuals
from ...numerics.block import Block, Rows
from ...numerics.rank import eigen_range
from ...numerics.types import Array
from .subject import Subject, codes_of, lies_in

DRAWS = 200
_MOST_SLOPES = 10


@dataclass(frozen=True, eq=False)
class Simulation:
    """The fit to some rows alone, and fits to errors that are drawn for them. V is held at its estimate."""

    subject: Subject
    block: Block
    precision: Precision

    @staticmethod
    def of(subject: Subject, block: Block, rows: Rows) -> "Simulation":
        return Simulation(subject, block, subject.solution.state.precision(block, rows))

    @lazy
    def columns(self) -> Array:
        """The model's whitened columns."""
        return self.subject.solution.residuals(self.block).whitened.T

    @lazy
    def basis(self) -> tuple[Array, Array]:
        """Those columns, made orthonormal under V⁻¹ in these rows; and V⁻¹ times them."""
        weighted = self.precision.times(self.columns)
        values, vectors = eigen_range(self.columns.T @ weighted)
        return self.columns @ vectors / np.sqrt(values), weighted @ vectors / np.sqrt(values)

    def remainder(self, values: Array) -> Array:
        """What the model leaves of some columns."""
        columns, weighted = self.basis
        return np.asarray(values - columns @ (weighted.T @ values))

    @property
    def df(self) -> int:
        return int(self.block.size - self.basis[0].shape[1])

    @lazy
    def scores(self) -> Array:
        """V⁻¹ times the residuals, over σ: first those of the data, and then a column for each draw."""
        errors = self.remainder(residuals(self.block, self.subject.solution.coef)[:, None])
        observed = self.precision.times(errors)
        drawn = self.precision.draws(DRAWS)
        columns, weighted = self.basis
        sigma = np.sqrt(np.vdot(errors, observed) / self.df)
        return np.hstack([observed / sigma, drawn - weighted @ (columns.T @ drawn)])

    @lazy
    def spread(self) -> Array:
        """The standard deviation of each row's score. It is infinite for a row that the model fits whatever it is."""
        spread = np.sqrt((self.scores[:, 1:] ** 2).mean(axis=1))
        weights = self.subject.solution.residuals(self.block).weights
        return np.where(spread > 1e-6 * np.sqrt(weights), spread, np.inf)

    @lazy
    def scaled(self) -> Array:
        return np.asarray(self.scores / self.spread[:, None])

    @lazy
    def units(self) -> dict[str, Array]:
        """The codes of the groupings that the fit knows, by name, the finest first."""
        keys = dict(self.subject.solution.state.unit_keys)
        if (panel := self.subject.options.panel) and is_named(panel):
            keys.setdefault(panel, "unit")
        return {name: codes_of(self.block.keys[key]) for name, key in keys.items()}

    def holds_units(self, codes: Array) -> bool:
        """Whether every known unit lies within one of these groups, which could then be clusters."""
        return all(lies_in(own, codes) for own in self.units.values())

    def directions(self) -> Iterator[tuple[int, Array]]:
        """The slot of each of the first slopes, and each row's part in its estimate."""
        for slot, direction in zip(self.subject.watched[:_MOST_SLOPES], self.subject.directions):
            yield slot, self.columns @ direction


def furthest(statistics: Array) -> tuple[int, float, float]:
    """The row whose first value, the data's, lies furthest from its draws: its index, z, and Bonferroni's p-value."""
    drawn = statistics[:, 1:]
    z = (statistics[:, 0] - drawn.mean(axis=1)) / (drawn.std(axis=1, ddof=1) + 1e-9)
    best = int(np.abs(z).argmax())
    return best, float(z[best]), min(float(t_two_sided(z[best], DRAWS - 1)) * len(z), 1.0)


def robust_errors(simulation: Simulation) -> Remedy:
    """Errors that hold whatever the covariance is."""
    subject = simulation.subject
    for name, codes in simulation.units.items():
        if simulation.holds_units(codes):
            is_column = any(name == own and is_named(own) for own in (*subject.design.roles, *subject.options.roles))
            return clustered(subject, name, codes) if is_column else Remedy(f"Cluster the errors on {name}.")
    if simulation.units:
        return Remedy("Try a transformed response, or weights.")
    errors: dict[str, Any] = {"errors": "hac", "lags": "auto"} if subject.is_series else {"errors": "hc3"}
    return by_least_squares(subject, subject.advise("Use {}.", **errors))


def clustered(subject: Subject, name: str, codes: Array) -> Remedy:
    return subject.advise("Use {}.", cluster=name, errors="cr2" if codes.max() < 50 else "cluster")


def by_least_squares(subject: Subject, remedy: Remedy) -> Remedy:
    """The remedy, without the options of generalised least squares."""
    given = {
        option("correlation"): "correlation" in subject.arguments,
        option("variance_by"): subject.options.variance_by,
        spelt("reml=False", "--no-reml"): "reml" in subject.arguments,
    }
    changes = {"correlation": None, "variance_by": None, "reml": True}
    text = f"{remedy.text} Leave out {listed(name for name in given if given[name])}."
    return Remedy(text, remedy.formula, remedy.options | changes)
