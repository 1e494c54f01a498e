"""A survey's strata, and how many clusters or rows were drawn from each.

The counts are those of the whole sample. A row that a fit leaves out, by a subset, a missing value or a weight of 0,
was drawn all the same, and that it falls outside the domain is part of the chance that standard errors measure.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.errors import DataError, listed
from ..core.front import options as spelt_options
from ..data.columns import Batch, Column, shown
from ..data.fingerprint import data_changed
from ..data.keys import Distinct, fingerprints, joint_fingerprints, spelt_out
from ..data.notation import is_plain
from ..formula.evaluate import Evaluator
from ..formula.frame import Frame
from ..numerics.block import merge
from ..numerics.keyed_sums import KeyedSums
from ..numerics.types import Array
from .options import RowOptions

_MOST_JOINED = 8  # strata, in advice


class LoneStratum(DataError):
    """A stratum has one cluster. That is no sign that the data has changed."""


def _stratum_column(frame: Frame, options: RowOptions) -> Column:
    if options.strata_expression:
        return Evaluator(frame, {}).category(options.strata_expression)
    return frame.columns[options.strata] if options.strata else np.zeros(frame.size, np.int64)


class Draws(NamedTuple):
    """What some rows show of the design."""

    strata: Distinct
    rows: KeyedSums  # by stratum
    clusters: Distinct | None  # with their strata

    @staticmethod
    def of(batch: Batch, options: RowOptions) -> "Draws | None":
        """A row is in the sample if it has its weight, stratum and cluster, whatever else it misses."""
        frame = Frame(replace(batch, columns={name: batch.columns[name] for name in options.of_design}))
        frame.drop_missing(options.of_design)
        if not frame.size:
            return None
        column = _stratum_column(frame, options)
        strata = fingerprints(column)
        clusters = [fingerprints(frame.columns[name]) for name in options.clusters[:1]]
        return Draws(
            strata=Distinct.of([column]),
            rows=KeyedSums.of(strata, np.ones((1, frame.size))),
            clusters=Distinct.of([strata, *clusters]) if clusters else None,
        )

    def merge(self, other: "Draws") -> "Draws":
        return Draws(*map(merge, self, other))


@dataclass(frozen=True, eq=False)
class Strata:
    keys: Array  # their fingerprints, sorted
    names: Array
    drawn: Array

    @staticmethod
    def of(draws: Draws) -> "Strata":
        book = draws.strata.codebook()
        keys, (drawn,) = draws.rows.totals()
        if draws.clusters:
            drawn = np.unique(draws.clusters.codebook().values[0], return_counts=True)[1]
        return Strata(keys, spelt_out(book.values[0])[np.argsort(book.fingerprints)], drawn.astype(float))

    def keys_of(self, frame: Frame, options: RowOptions) -> dict[str, Array]:
        """A block's keys for its design. Clusters nest in strata, so the same label in two strata is two clusters."""
        own = fingerprints(_stratum_column(frame, options))
        index = np.searchsorted(self.keys, own).clip(max=len(self.keys) - 1)
        if (self.keys[index] != own).any():
            raise data_changed("it has other strata")
        keys = {"stratum": index, "drawn": self.drawn[index]}
        if options.strata and keys["drawn"].min() < 2:
            raise self._on_lone(options)
        if options.strata and options.clusters:
            keys["cluster 0"] = joint_fingerprints([own, frame.columns[options.clusters[0]]])
        return keys

    def _on_lone(self, options: RowOptions) -> LoneStratum:
        assert options.strata
        lone = sorted(self.names[self.drawn < 2])
        unit = "cluster" if options.clusters else "row"
        subject = f"The stratum {lone[0]!r}" if len(lone) == 1 else f"The strata {listed(map(repr, lone))}"
        finding = f"{subject} of {shown(options.strata)!r} {'each have' if lone[1:] else 'has'} only one {unit}"
        joined = lone if lone[1:] else [*lone, *sorted(self.names[self.drawn > 1])[:1]]
        advice = f"Join {'each' if lone[1:] else 'it'} with a similar stratum"
        if 1 < len(joined) <= _MOST_JOINED and all(map(str.isidentifier, (options.strata, *options.clusters))):
            are_numbers = all(is_plain(name, ".") for name in self.names)
            values = joined if are_numbers else list(map(repr, joined))
            example = {"strata": f"ifelse({options.strata} in [{', '.join(values)}], {values[-1]}, {options.strata})"}
            if options.clusters:
                example["cluster"] = f"{options.strata}:{options.clusters[0]}"
            advice += f", as in {spelt_options(**example)}"
        return LoneStratum(f"{finding}, so the variance there cannot be estimated. {advice}.")
