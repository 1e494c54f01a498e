"""Sandwich covariances, each from one more pass. The bread is the identity in whitened coordinates."""

from functools import partial, reduce

import numpy as np

from ..errors import DataError, Note, OptionError, listed
from ..numerics.block import Block, Rows, merge, scramble
from ..numerics.spool import in_order
from ..numerics.summaries import KeyedSums, Windows
from ..numerics.types import Array
from .covariance import Covariance, Errors
from .residuals import Lens, Residuals

FEW_CLUSTERS = 30
Robust = tuple[Covariance, list[Note]]


def _scores(rows: Residuals) -> Array:
    return np.asarray(rows.whitened * (rows.weights * rows.counts * rows.raw))


def heteroskedastic(rows: Rows, lens: Lens, kind: str) -> Robust:
    """HC0 to HC3. A row of leverage 1 has no residual to show its variance."""
    power = {"hc0": 0, "hc1": 0, "hc2": 1, "hc3": 2}[kind]

    def summarise(block: Block) -> tuple[Array, list[int], list[Array]]:
        seen = lens(block)
        full = seen.leverage == 1
        size = seen.weights * seen.raw * np.sqrt(seen.counts / np.where(full, np.inf, seen.room**power))
        scores = seen.whitened * size
        return scores @ scores.T, (block.rows[full] + 1).tolist(), list(seen.whitened.T[full])

    middle, full, directions = rows.reduce(summarise)
    fit, notes = lens.goodness, []
    if full:
        outcome = "have no standard error" if power else "have standard errors that are too small"
        message = f"Leverage is 1 in row{'s' * (len(full) > 1)} {listed(full)}, so terms that rest on it {outcome}."
        notes.append(Note("full_leverage", message, warn=True))
    blind = np.array([row / np.linalg.norm(row) for row in directions]) if power and full else None
    scale = fit.n / fit.df_resid if kind == "hc1" else 1.0
    return Covariance(Errors(kind, fit.df_resid), fit.variance, middle * scale, blind), notes


def clustered(rows: Rows, lens: Lens, names: list[str]) -> Robust:
    """One or two ways. Two ways are the sum of each less that of their intersection (Cameron, Gelbach, Miller)."""

    def summarise(block: Block) -> tuple[KeyedSums, ...]:
        keys = [block.keys[f"cluster {i}"] for i in range(len(names))]
        if len(keys) == 2:
            keys.append(scramble(scramble(keys[0]) + keys[1].astype(np.uint64)))
        scores = _scores(lens(block))
        return tuple(KeyedSums.of(key, scores) for key in keys)

    fit, sums = lens.goodness, [found.totals()[1] for found in rows.reduce(summarise)]
    counts = tuple(lines.shape[1] for lines in sums[: len(names)])
    fewest, name = min(zip(counts, names))
    if fewest < 2:
        raise DataError(f"Clustered errors need at least two clusters, but {name!r} has one value in the rows used.")
    parts = [lines @ lines.T * (lines.shape[1] / (lines.shape[1] - 1)) for lines in sums]
    middle = (parts[0] + parts[1] - parts[2] if parts[1:] else parts[0]) * ((fit.n - 1) / fit.df_resid)
    message = f"{name!r} has only {fewest} clusters. Below about {FEW_CLUSTERS}, clustered errors tend to be too small."
    notes = [Note("few_clusters", message, warn=True)] if fewest < FEW_CLUSTERS else []
    return Covariance(Errors("cluster", fewest - 1, counts), fit.variance, middle), notes


def _moving_products(lags: int, scores: Array) -> Array:
    running = np.cumsum(np.c_[np.zeros(len(scores)), scores], axis=1)
    moving = running[:, lags + 1 :] - running[:, : -lags - 1]
    return np.asarray(moving @ moving.T)


def newey_west(rows: Rows, lens: Lens, lags: int | None, order: str | None) -> Robust:
    """Bartlett's weights are the overlaps of runs of lags + 1 rows, so this is a sum over such runs."""
    fit, rank = lens.goodness, int(lens.goodness.df_model)
    lags = min(int(4 * (fit.n / 100) ** (2 / 9)), fit.n - 1) if lags is None else int(lags)
    if lags >= fit.n:
        raise OptionError(f"lags must be below the number of rows, {fit.n:,}, not {lags:,}.")
    windows = partial(Windows.of, reach=lags, add_up=partial(_moving_products, lags))

    def untied(keys: Array, scores: Array) -> Windows:
        if (ties := np.flatnonzero(np.diff(keys) == 0)).size:
            raise DataError(
                f"HAC errors need one row for each value of {order!r}, but {keys[ties[0]]:.15g} is tied. "
                "For several rows in a period, use cluster=."
            )
        return windows(scores)

    if order:
        runs = in_order(rows, fit.n, rank, lambda block: _scores(lens(block)))
        total = reduce(merge, (untied(*run) for run in runs))
    else:
        total = rows.reduce(lambda block: windows(_scores(lens(block))))
    beyond = np.zeros((rank, lags))
    middle = total.padded(beyond, beyond) / (lags + 1)
    return Covariance(Errors("hac", fit.df_resid, lags=lags), fit.variance, middle), []
