"""The posterior of each coefficient, as it narrows with the rows that have been seen."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ...core.canvas import BLUE, GREY, Axes, Figure, footnote, headline, literal, small_multiples
from ...core.errors import Unsupported
from ...core.front import spelt
from ...core.notation import confidence_level
from ...dataset.opening import NewData
from ...inference.abilities import Ability
from ...inference.tails import t_critical
from ...model.fitted import FittedModel
from ...model.objective import prior_precision
from ...model.rows import training_rows
from ...numerics.block import Block, merge
from ...numerics.factor import factorise
from ...numerics.moments import Moments
from ...solvers.penalties import GaussianPrior
from .coefficients import slots_named

_STAGES = 40
_MOST_PANELS = 12


def posterior_plot(model: FittedModel, data: NewData | None, of: Sequence[str], ax: Axes | None) -> Figure:
    """λ and σ are those of the whole fit throughout, so that one prior is updated and the last stage is the fit."""
    design = model.design
    prior = model.solution.penalty
    if not isinstance(prior, GaussianPrior):
        remedy = f"Fit with {spelt('penalty=lw.GaussianPrior()', '--prior auto')}."
        raise Unsupported("The plot 'posterior'", "a fit that has no prior", remedy)
    model.require(Ability.CONFIDENCE_INTERVAL)
    slots = [slot for name in of for slot in slots_named(model, name)] or range(design.width + 1)[design.shown]
    ridge = np.full(design.width, prior_precision(prior, model.solution.profile))
    stages = _stages(model, data)
    factors = [factorise(moments, design.intercept, ridge) for moments in stages]
    seen = [moments.n for moments in stages]
    reach = t_critical(model.level, model.vcov.errors.df) * model.vcov.variance**0.5

    figure, all_axes = small_multiples(min(len(slots), _MOST_PANELS), ax)
    for axes, slot in zip(all_axes, slots):
        mean = np.array([factor.coef[0, slot] for factor in factors])
        margin = reach * np.array([factor.norms[slot] for factor in factors])
        axes.fill_between(seen, mean - margin, mean + margin, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(seen, mean, color=BLUE)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set(xscale="log", xlabel="Rows seen", ylabel=literal(design.names[slot]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.tick_params(which="minor", labelbottom=False)
    headline(all_axes, f"Posterior means, with {confidence_level(model.level)} credible intervals")
    if len(slots) > _MOST_PANELS:
        footnote(all_axes, f"The first {_MOST_PANELS} of {len(slots):,} coefficients.")
    return figure


def _stages(model: FittedModel, data: NewData | None) -> list[Moments]:
    """The moments of ever more of the first rows, from one pass."""
    rows = training_rows(model, data).counted()
    rows.source.require_order()
    starts = np.geomspace(1, rows.source.count(), _STAGES).round()

    def by_stage(block: Block) -> dict[int, Moments]:
        stage = np.searchsorted(starts, block.rows, "right")
        return {own: Moments.of(block.take(np.flatnonzero(stage == own)), exact=True) for own in set(stage.tolist())}

    found = rows.reduce(by_stage)
    return list(accumulate((found[stage] for stage in sorted(found)), merge))
