"""The rows to draw, gathered in one pass: a random sample, and one row from every other part of the picture."""

from typing import Any

import numpy as np

from ..errors import OptionError
from ..inference.residuals import Residuals
from ..numerics.affine import evaluate
from ..numerics.block import Block, join, scramble
from ..numerics.double import widen
from ..numerics.summaries import Firsts, KeyedSums, Top
from ..numerics.types import Array
from ..present.records import Cloud, Partial
from .fit import Fit
from .revisit import Revisit, revisit

SAMPLE, PANELS = 4_000, 9


def _cells(values: Array, fineness: float) -> Array:
    """Values in standard units, cut into cells that widen far from zero."""
    return np.asarray(np.floor(np.arcsinh(np.nan_to_num(values) / 3) * fineness), np.int64)


def _bins(seen: Residuals) -> Array:
    return _cells(seen.standardized, 1_000)


class Sample:
    def __init__(self, fit: Fit, data: Any) -> None:
        if np.isnan(fit._estimate.coef[0, 0]):
            raise OptionError("The solver diverged, so there is no fit to draw. Its trace can be plotted.")
        self.fit, design, lens = fit, fit._design, fit._lens
        size = np.nan_to_num(np.abs(np.r_[[0.0] * (not design.intercept), fit.standardized_coef]))
        strongest = sorted(design.curves, key=lambda name: -size[design.curves[name][1]].max())[:PANELS]
        self.curves = [name for name in design.curves if name in strongest]
        self.axes = self._axes()
        most, goodness, centre = (
            min(SAMPLE, max(200, 4_000_000 // (design.width + 1))),
            lens.goodness,
            fit._profile.mean[-1],
        )
        fineness, spread = 0.3 * most**0.5, (abs(goodness.explained) / fit._profile.weight) ** 0.5 or 1.0

        def summarise(block: Block) -> tuple[Any, ...]:
            seen = lens(block)
            up, across = _cells(seen.standardized, fineness), _cells((seen.fitted - centre) / spread, fineness)
            pull = _cells(seen.leverage * goodness.n / (goodness.df_model or 1), fineness)
            return (
                KeyedSums.of(_bins(seen), seen.counts[None]),
                Top.of(block, scramble(block.rows).astype(float), most),
                *(Top.of(block, np.nan_to_num(size), 3) for size in (np.abs(seen.standardized), seen.cooks)),
                *(Firsts.of(block, (up << 32) + other) for other in (across, pull)),
            )

        carry = () if design.matrix_width is not None else (*self.curves, *filter(None, self.axes or ()))
        self._histogram, *kept = Revisit(revisit(fit, data).rows.reading(carry=carry), fit._profile).reduce(summarise)
        block = join([part.block for part in kept])
        self.block = block.take(np.unique(block.rows, return_index=True)[1])
        self.seen, self.random = lens(self.block), np.isin(self.block.rows, kept[0].block.rows)
        self.fitted = self.block.plus_offset(self.seen.fitted)

    def _axes(self) -> tuple[str, str | None] | None:
        """The one numeric predictor and perhaps one category of a few levels, if the model has no others."""
        design = self.fit._design
        if design.matrix_width is not None:
            return ("x1", None) if design.width == 1 else None
        names = [name for name in design.formula.predictors if name in design.roles]
        numeric = [name for name in names if design.roles[name] == "number"]
        if len(numeric) != 1 or len(names) > 2:
            return None
        if len(names) == 1:
            return numeric[0], None
        parts = {part for term in design.terms for part in term.parts if part.skip is not None}
        labels = [part.label for part in parts if part.title in names and part.title not in numeric]
        return (numeric[0], labels[0]) if labels and len(design.levels[labels[0]]) <= 8 else None

    def values(self, name: str) -> Array:
        """Of a numeric predictor."""
        if name in self.block.keys:
            return self.block.keys[name]
        return self._combined(self.fit._design.curves[name][1], np.ones(1), 0.0)

    def _combined(self, places: list[int], weights: Array, constant: float) -> Array:
        function = np.zeros((1, self.fit._design.width + 1))
        function[0, places], function[0, 0] = weights, constant
        return np.asarray(evaluate(self.block, widen(function))[0])

    def cloud(self) -> Cloud:
        from scipy.special import ndtri

        seen, n, whole = self.seen, self.fit.n, self.random.sum() == self.fit.n
        if whole:
            ranks = np.argsort(np.argsort(np.nan_to_num(seen.standardized))) + 0.5
        else:  # the middle of the ranks of the row's bin, among all rows
            bins, (counts,) = self._histogram.totals()
            ranks = np.interp(_bins(seen), bins, np.cumsum(counts) - counts / 2)
        lines = self.fitted, seen.weighted, seen.standardized, ndtri(ranks / n), seen.leverage, seen.cooks
        rank = self.fit._estimate.goodness.df_model
        return Cloud(self.block.rows + 1, self.random, *lines, rank, None if self.random.all() else n)

    def partials(self) -> list[Partial]:
        found, coef, mean = [], self.fit._estimate.coef[0], np.r_[1.0, self.fit._profile.mean]
        for name in self.curves:
            places = self.fit._design.curves[name][1]
            effect = self._combined(places, coef[places], -coef[places] @ mean[places])
            found.append(Partial(name, self.values(name), effect, effect + self.seen.raw, self.random))
        return found
