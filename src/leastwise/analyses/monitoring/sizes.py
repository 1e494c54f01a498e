"""How many independent rows the training rows and the new ones are worth, under weights and in groups."""

import math
from dataclasses import dataclass

import numpy as np

from ...dataset.dataset import Dataset
from ...formula.random_terms import level_key
from ...formula.special_terms import absorbed_key
from ...model.fitted import FittedModel
from ...numerics.block import Block, scramble
from ...numerics.moments import Profile
from ...numerics.types import Array

_BUCKETS = 4096  # groups are hashed into these, which keeps memory flat and only ever counts too few


@dataclass(frozen=True)
class Grouping:
    """A way in which the model knows its rows to be grouped."""

    key: str  # among a block's keys
    trained_on: int  # how many groups the training rows had
    is_absorbed: bool = False  # if not, the errors within a group may be correlated

    def sums(self, block: Block, *values: Array) -> Array:
        """The sums of some values by bucket of groups."""
        buckets = (scramble(block.keys[self.key]) % np.uint64(_BUCKETS)).astype(int)
        return np.array([np.bincount(buckets, own, _BUCKETS) for own in values])


def groupings(model: FittedModel, rows: Dataset) -> list[Grouping]:
    state = model.solution.state
    found = [Grouping(absorbed_key(i), size, is_absorbed=True) for i, size in enumerate(state.absorbed_levels)]
    if model.design.formula.by_level:
        found += [Grouping(level_key(i), own["levels"]) for i, own in enumerate(model.statistics.get("groupings", ()))]
    if rows.options.clusters:
        found += [Grouping(f"cluster {i}", size) for i, size in enumerate(model.vcov.errors.clusters or ())]
    if rows.options.panel and (units := model.statistics.get("n_units")):
        found.append(Grouping("unit", units))
    return found


def has_relative_weights(model: FittedModel) -> bool:
    """Whether the weights are a survey's alone, so that their scale means nothing and new rows may come without."""
    return model.options.is_survey and not model.design.formula.has_trials


def effective_count(weights: Array) -> float:
    """Kish's number of equal weights that give a mean as precise."""
    return float(weights.sum() ** 2 / (weights @ weights))


def squared_masses(block: Block) -> Array:
    """For each row, the sum of the squares of its observations' weights."""
    return block.masses if block.weights is None else block.masses * block.weights


def training_size(profile: Profile, new_share: float) -> float:
    """The training rows' effective count, given the share of their count that the new rows' is.

    A fit does not keep its squared weights. If they are lognormal, their mean and their mean logarithm tell.
    """
    own_share = math.exp(2 * (profile.log_weight / profile.n - math.log(profile.mean_weight)))
    return max(profile.n * min(own_share, new_share), 1.0)
