"""The F test between two models, where one is nested in the other."""

import numpy as np

from ..inference.covariance import Wald, complement
from ..numerics.block import Block, scramble
from ..numerics.types import Array
from .fit import Fit
from .revisit import revisit
from .testing import tester_of


def target(fit: Fit) -> tuple[str, ...]:
    """What a model explains: its response, less any offsets."""
    return fit._design.response, *sorted(map(str, fit._design.formula.offsets))


def nested_test(smaller: Fit, larger: Fit) -> Wald | None:
    """None unless the smaller model's columns are known to lie in the span of the larger's."""
    if not (smaller._tester and larger._tester) or target(smaller) != target(larger):
        return None
    tester, extra = tester_of(larger), smaller.df_resid - larger.df_resid
    place = {name: j for j, name in enumerate(larger._design.names)}
    if extra and set(smaller.terms) <= set(larger.terms):
        own = [place[name] - 1 for name in smaller._design.names[1:]]
        a, b = smaller._profile, larger._profile
        if np.allclose(a.with_response[:-1] / a.weight, b.with_response[own] / b.weight, rtol=1e-7, atol=0):
            return tester.last([place[name] for name in larger.terms if name not in set(smaller.terms)])[1]
    if not (extra and smaller._rows and larger._rows):
        return None
    # One span lies in another if it still does after the same random mixing of the rows.
    inner, outer = (_sketch(fit, len(tester.effects) + 8) for fit in (smaller, larger))
    mix = np.linalg.lstsq(outer, inner)[0]
    if np.abs(outer @ mix - inner).max() > 1e-8 * np.abs(inner).max():
        return None
    return tester.within(complement(mix.T))[1]


def _sketch(fit: Fit, size: int) -> Array:
    lens = fit._lens

    def summarise(block: Block) -> Array:
        mixing = scramble(block.rows[:, None] * size + np.arange(size)) / 2.0**64 - 0.5
        return np.asarray(lens(block).whitened @ mixing).T

    return revisit(fit, None).reduce(summarise)
