"""The moments of a model's columns with its instruments, and the regressions that follow from them.

Columns stand as [W D Z y]: exogenous, endogenous, excluded instruments, response. A *function* is a double-double
row of weights on [1 W D Z y]. It can be applied to the moments and to the rows alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ...core.lazy import lazy
from ...core.schema import COUNT, Kind, array, optional, record, require
from ...formula.design import INSTRUMENTS, Design, Layout
from ...inference.residuals import Residuals
from ...inference.solution import State
from ...numerics.affine import evaluate
from ...numerics.block import Block
from ...numerics.double import dot, plus
from ...numerics.factor import Factor, factorise
from ...numerics.moments import Moments
from ...numerics.types import Array


def with_instruments(block: Block) -> Block:
    """The block [X y] with its instruments among the columns: [X Z y]."""
    instruments = block.keys[INSTRUMENTS]
    response = block.width - 1
    low = {j + instruments.shape[1] if j == response else j: part for j, part in block.low.items()}
    rounding = block.rounding
    if rounding is not None:
        rounding = np.insert(rounding, response, np.zeros(instruments.shape[1]))
    return replace(block, panels=[*block.predictor_panels, instruments, block.response], low=low, rounding=rounding)


@dataclass(frozen=True, eq=False)
class Instrumented:
    moments: Moments
    layout: Layout
    endogenous: list[int]  # columns
    intercept: bool

    @staticmethod
    def of(moments: Moments, design: Design) -> "Instrumented":
        layout = Layout(predictors=design.width, instruments=len(design.instrument_names))
        return Instrumented(moments, layout, [slot - 1 for slot in design.endogenous], design.intercept)

    @property
    def exogenous(self) -> list[int]:
        return list(range(self.layout.predictors - len(self.endogenous)))

    @property
    def instruments(self) -> list[int]:
        return list(range(self.layout.predictors, self.layout.response()))

    @property
    def regressors(self) -> list[int]:
        """[W Z], the columns of every first stage."""
        return [*self.exogenous, *self.instruments]

    @lazy
    def reduced_form(self) -> Factor:
        """The factor of [W Z D y]. It shows the instruments that add nothing, and any of D that they fit exactly."""
        return factorise(self.reduced_form_moments, self.intercept)

    @property
    def reduced_form_moments(self) -> Moments:
        return self.moments.select([*self.regressors, *self.endogenous, self.layout.response()])

    def independent(self, columns: Sequence[int]) -> list[int]:
        """The given columns, less any that earlier ones in `reduced_form` determine."""
        order = [*self.regressors, *self.endogenous]
        return [column for column in columns if order.index(column) + 1 in self.reduced_form.columns]

    def columns(self, columns: Sequence[int]) -> Array:
        """The functions that give some columns as they are."""
        functions = np.zeros((2, len(columns), self.layout.response() + 2))
        functions[0, np.arange(len(columns)), np.array(columns, int) + 1] = 1.0
        return functions

    def residual(self, column: int, regressors: Sequence[int], coef: Array) -> Array:
        """The function that gives a column less [1 regressors]·coef."""
        function = self.columns([column])
        function[:, 0, [0, *(j + 1 for j in regressors)]] = -coef
        return function

    def structural_residual(self, coef: Array) -> Array:
        """The function that gives y − [1 W D]·coef."""
        return self.residual(self.layout.response(), range(self.layout.predictors), coef)

    def reduced(self, column: int) -> Factor:
        """The regression of one column on [W Z]."""
        return factorise(self.moments.select([*self.regressors, column]), self.intercept)

    def instrument_effects(self, column: int) -> Array:
        """What the instruments explain of a column beyond W, in whitened coordinates."""
        factor = self.reduced(column)
        return np.asarray(factor.effects[factor.columns > len(self.exogenous)])

    def unexplained(self, columns: Sequence[int]) -> Array:
        """The functions that give what [W Z] leave of some columns."""
        return np.concatenate([self.residual(j, self.regressors, self.reduced(j).coef) for j in columns], axis=1)

    @lazy
    def first_stage_residuals(self) -> Array:
        """V, a function for each endogenous column."""
        return self.unexplained(self.endogenous)

    @lazy
    def second_stage(self) -> Moments:
        """The moments of [W D̂ y], where D̂ = D − V."""
        regression = self.layout.regression()
        functions = self.columns(regression)
        functions[:, self.endogenous] = plus(functions[:, self.endogenous], -self.first_stage_residuals)
        return self.moments_of(functions, like=regression)

    @lazy
    def factor(self) -> Factor:
        """That of the second stage."""
        return factorise(self.second_stage, self.intercept)

    @property
    def estimable(self) -> list[int]:
        """The endogenous columns that the others do not determine."""
        return [column for column in self.endogenous if column + 1 in self.factor.columns]

    def moments_of(self, functions: Array, like: Sequence[int]) -> Moments:
        """Each function takes its rounding from the column that it is `like`."""
        table = self.moments.table
        selected = self.moments.select(like)
        combined = selected.table.copy()
        for i in np.flatnonzero((functions != self.columns(like)).any(axis=(0, 2))):  # most are just their columns
            products = dot(table[:, :, 1:], functions[:, i, 1:])  # its mean, and then its cross-products
            combined[:, 0, i + 1] = plus(products[:, :1], functions[:, i, :1])[:, 0]
            combined[:, i + 1, 1:] = combined[:, 1:, i + 1] = dot(functions[:, :, 1:], products[:, 1:])
        return replace(selected, table=combined)


@dataclass(frozen=True, eq=False)
class TwoStageState(State):
    columns: Instrumented

    @property
    def coef(self) -> Array:
        return self.columns.factor.coef

    def residuals(self, plain: Residuals) -> Residuals:
        return TwoStageResiduals(
            **{field.name: getattr(plain, field.name) for field in fields(plain)}, columns=self.columns
        )

    @classmethod
    def saved(cls) -> Kind:
        def loaded(design: Design, table: Array, n: int, noise: Array, rounding: Array | None) -> TwoStageState:
            width = design.width + len(design.instrument_names) + 1
            matches = len(noise) == width and table.shape == (2, width + 1, width + 1)
            require(matches, "its instruments are not its formula's")
            limits = np.full((2, width), -np.inf)
            moments = Moments(table, n=n, log_weight=np.nan, noise=noise, limits=limits, rounding=rounding)
            return cls(Instrumented.of(moments, design))

        return record(
            loaded,
            ["design"],
            table=array(2, -1, -1).of("columns.moments.table"),
            n=COUNT.of("columns.moments.n"),
            noise=array("with instruments").of("columns.moments.noise"),
            rounding=optional(array("with instruments")).of("columns.moments.rounding"),
        )


@dataclass(frozen=True, eq=False)
class TwoStageResiduals(Residuals):
    """Scores are those of X̂, and leverage is the derivative of a row's fitted value by its response."""

    columns: Instrumented

    @lazy
    def _whitened_observed(self) -> Array:
        assert self.whitener
        return self.whitener(self.block)

    @lazy
    def whitened(self) -> Array:
        assert self.whitener
        unexplained = evaluate(with_instruments(self.block), self.columns.first_stage_residuals)
        root = self.whitener.factor.root[np.array(self.columns.endogenous) + 1]
        return np.asarray(self._whitened_observed - root.T @ unexplained)

    @lazy
    def column_leverage(self) -> Array:
        return np.asarray(self.weights * np.einsum("ij,ij->j", self._whitened_observed, self.whitened))
