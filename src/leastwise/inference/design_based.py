"""The covariance of a survey, by linearisation (Binder, 1983), with clusters taken as drawn with replacement.

A stratum that drew n clusters, with scores s of sum S, adds n/(n − 1)·(Σss' − SS'/n) to the meat. Clusters outside the
domain count in n and have no score. Where there are no clusters, each row is one.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.errors import Note, counted
from ..core.front import option, options
from ..numerics.block import Block, Rows
from ..numerics.keyed_sums import KeyedSums
from ..numerics.parallel import serial_blas
from ..numerics.types import Array
from .abilities import Ability
from .cluster_leverage import cluster_key
from .clustered import Clustered, scores_by_cluster
from .covariance import Covariance, Errors, Vcov
from .goodness import NAN
from .heteroskedastic import Heteroskedastic
from .solution import Solution

_STRATUM = "stratum"  # among a block's keys: its index
_DRAWN = "drawn"  # and its n

Sums = tuple[Any, KeyedSums]  # with clusters, their scores and homes; without, what `_sums` gives


@dataclass(frozen=True)
class DesignBased(Covariance):
    kind = "design"
    needs = frozenset({Ability.SCORES})
    clusters: tuple[str, ...]  # the name of their column, if there is one, for messages

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        def summarise(block: Block) -> Sums:
            if self.clusters:
                return scores_by_cluster(solution, block, cluster_key(block)), _homes(block)
            return self.sums(block, solution.residuals(block).scores)

        meat, units, strata = self.meat(rows.reduce(summarise))
        # An effect within one cluster adds nothing to that cluster's score, and so costs no degree of freedom.
        nested = solution.state.nested_parameters(rows, self.clusters) if self.clusters else 0
        parameters = solution.goodness.df_model - nested
        df = units - strata + 1 - parameters
        # That sandwich finds the estimates that rest on one cluster or row, whose variance this one misses as well.
        unstratified = Clustered(self.clusters) if self.clusters else Heteroskedastic("hc0")
        return replace(
            unstratified.estimate(solution, rows),
            errors=Errors(self.kind, df if df > 0 else NAN, clusters=(units,) if self.clusters else None),
            meat=meat,
            notes=() if df > 0 else (self._on_no_df(units, strata, parameters),),
        )

    def sums(self, block: Block, scores: Array) -> Sums:
        """What `meat` needs of a block, given a column of scores for each row. Those of blocks can be merged."""
        if self.clusters:
            return KeyedSums.of(cluster_key(block), scores), _homes(block)
        return _sums(scores, block.keys[_STRATUM], block.keys[_DRAWN])

    def meat(self, sums: Sums) -> tuple[Array, int, int]:
        """The covariance of the scores' totals, and how many clusters or rows, and strata, the domain has."""
        if self.clusters:
            scores, (sizes, strata, drawn) = (each.totals()[1] for each in sums)
            sums = _sums(scores, np.rint(strata / sizes).astype(np.int64), drawn / sizes)
        products, by_stratum = sums
        totals = by_stratum.unordered()
        return products - totals[1:] @ totals[1:].T, round(totals[0].sum()), totals.shape[1]

    def _on_no_df(self, units: int, strata: int, parameters: float) -> Note:
        other = options(errors="cluster" if self.clusters else "hc1")
        without = f" with no {option('strata')}" if strata > 1 else ""
        message = (
            f"The design's {counted(units - strata, 'degree')} of freedom cannot bear "
            f"{counted(parameters, 'parameter')}, so there are no tests or intervals. "
            f"Use fewer terms, or {other}{without}."
        )
        return Note("no_design_df", message, warn=True)


def _homes(block: Block) -> KeyedSums:
    """By cluster: its rows, and their sums of the stratum's index and of its n."""
    return KeyedSums.of(cluster_key(block), np.array([np.ones(block.size), block.keys[_STRATUM], block.keys[_DRAWN]]))


def _sums(scores: Array, strata: Array, drawn: Array) -> tuple[Array, KeyedSums]:
    """From a column of scores for each unit: Σ n/(n − 1)·ss', and by stratum the units' count above S/√(n − 1)."""
    scaled = scores / np.sqrt(np.maximum(drawn - 1, 1))
    with serial_blas():  # its threads would move the last bits
        return scaled * drawn @ scaled.T, KeyedSums.of(strata, np.vstack([np.ones(len(strata)), scaled]))
