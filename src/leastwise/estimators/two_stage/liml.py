"""Limited-information maximum likelihood, which leans less toward least squares when instruments are many or weak.

It solves X'(I − κM)(y − Xb) = 0, where M takes out all instruments and exogenous columns. At κ = 1 that is two-stage
least squares, whose factor, scores and leverage it keeps. Only the residuals and the bread differ.
"""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ...core.lazy import lazy
from ...core.notation import number
from ...core.schema import Record
from ...formula.design import Design
from ...inference.solution import Solution
from ...model.estimator import Description, Tests
from ...numerics.double import plus, widen
from ...numerics.factor import factorise
from ...numerics.types import Array
from .estimator import TwoStage
from .instrumented import TwoStageState


@dataclass(frozen=True, eq=False)
class LimlState(TwoStageState):
    @lazy
    def _reduced_forms(self) -> tuple[Array, Array]:
        """For [D e]: their effects along the excluded instruments, and the cross-products of what those leave.

        The two-stage residual e stands in for y. That changes no κ, and nothing cancels.
        """
        columns = self.columns
        response = columns.layout.response()
        functions = np.concatenate([columns.columns(range(response)), columns.structural_residual(super().coef)], 1)
        columns = replace(columns, moments=columns.moments_of(functions, like=range(response + 1)))
        explained = [*self.columns.estimable, response]
        effects = np.column_stack([columns.instrument_effects(column) for column in explained])
        return effects, columns.moments_of(columns.unexplained(explained), like=explained).about_zero()[0, 1:, 1:]

    @lazy
    def excess(self) -> float:
        """κ − 1: the least ratio of what the instruments explain of any y − Db to what they leave."""
        columns = self.columns
        effects, left = self._reduced_forms
        is_exact = not factorise(columns.moments.select(columns.layout.regression()), columns.intercept).rss
        if len(effects) < len(left) or is_exact or not left.any():
            return 0.0
        root = np.linalg.cholesky(effects.T @ effects + left)
        share = np.linalg.svd(np.linalg.solve(root, effects.T), compute_uv=False)[-1] ** 2
        return float(share / (1 - share))

    @lazy
    def _endogenous_root(self) -> Array:
        return np.asarray(self.columns.factor.root[np.array(self.columns.estimable, int) + 1])

    @lazy
    def k_class_bread(self) -> Array:
        root = self._endogenous_root
        left = self._reduced_forms[1]
        return np.linalg.inv(np.eye(root.shape[1]) - self.excess * root.T @ left[:-1, :-1] @ root)

    @property
    def coef(self) -> Array:
        left = self._reduced_forms[1]
        step = -self.excess * self.k_class_bread @ self._endogenous_root.T @ left[:-1, -1]
        return plus(super().coef, widen(self.columns.factor.root @ step))


@dataclass(frozen=True)
class Liml(TwoStage):
    name = "liml"
    title = "a LIML fit"
    state_type = LimlState

    def arguments(self) -> dict[str, Any]:
        return {"method": self.name}

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        inner = super().describe(design, solution, tests)
        kappa = _kappa(solution)
        setting = [*inner.setting, f"Kappa: {number(kappa)}"]
        return replace(inner, heading="LIML", setting=setting, measures={"LIML's kappa": kappa})

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        return {**super().statistics(design, solution, tests), "kappa": _kappa(solution)}


def _kappa(solution: Solution) -> float:
    return 1 + cast(LimlState, solution.state.innermost).excess
