"""The covariance of a survey, by linearisation (Binder, 1983), with clusters taken as drawn with replacement.

A stratum that drew n clusters, with scores s of sum S, adds n/(n − 1)·(Σss' − SS'/n) to the meat. Clusters outside the
domain count in n and have no score. Where there are no clusters, each row is one.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import Note, counted
from ..core.front import option, options
from ..numerics.block import Block, Rows
from ..numerics.keyed_sums import KeyedSums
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


@dataclass(frozen=True)
class DesignBased(Covariance):
    kind = "design"
    needs = frozenset({Ability.SCORES})
    clusters: tuple[str, ...]  # the name of their column, if there is one, for messages

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        products, by_stratum = (_of_clusters if self.clusters else _of_rows)(solution, rows)
        sums = by_stratum.unordered()
        units = round(sums[0].sum())
        strata = sums.shape[1]
        design_df = units - strata
        df = design_df + 1 - solution.goodness.df_model
        # That sandwich finds the estimates that rest on one cluster or row, whose variance this one misses as well.
        unstratified = Clustered(self.clusters) if self.clusters else Heteroskedastic("hc0")
        return replace(
            unstratified.estimate(solution, rows),
            errors=Errors(self.kind, df if df > 0 else NAN, clusters=(units,) if self.clusters else None),
            meat=products - sums[1:] @ sums[1:].T,
            notes=() if df > 0 else (self._on_no_df(design_df, solution.goodness.df_model),),
        )

    def _on_no_df(self, design_df: int, coefficients: float) -> Note:
        other = options(errors="cluster" if self.clusters else "hc1")
        message = (
            f"The design's {counted(design_df, 'degree')} of freedom cannot bear {counted(coefficients, 'parameter')}, "
            f"so there are no tests or intervals. Use fewer terms, or {other} with no {option('strata')}."
        )
        return Note("no_design_df", message, warn=True)


def _of_rows(solution: Solution, rows: Rows) -> tuple[Array, KeyedSums]:
    return rows.reduce(lambda block: _sums(solution.residuals(block).scores, block.keys[_STRATUM], block.keys[_DRAWN]))


def _of_clusters(solution: Solution, rows: Rows) -> tuple[Array, KeyedSums]:
    def summarise(block: Block) -> tuple[KeyedSums, KeyedSums]:
        keys = cluster_key(block)
        homes = np.array([np.ones(block.size), block.keys[_STRATUM], block.keys[_DRAWN]])
        return scores_by_cluster(solution, block, keys), KeyedSums.of(keys, homes)

    scores, (sizes, strata, drawn) = (sums.totals()[1] for sums in rows.reduce(summarise))
    return _sums(scores, np.rint(strata / sizes).astype(np.int64), drawn / sizes)


def _sums(scores: Array, strata: Array, drawn: Array) -> tuple[Array, KeyedSums]:
    """From a column of scores for each unit: Σ n/(n − 1)·ss', and by stratum the units' count above S/√(n − 1)."""
    scaled = scores / np.sqrt(np.maximum(drawn - 1, 1))
    return scaled * drawn @ scaled.T, KeyedSums.of(strata, np.vstack([np.ones(len(strata)), scaled]))
