"""Whether the predictors of new rows are like the training rows': their gaps, their levels, their means and spreads.

A model keeps only each column's mean, variance and range. So the p-values are bounds, which hold whatever its shape.
"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.errors import DataError, counted, listed
from ...core.notation import number, percentage
from ...data.columns import Batch, is_missing
from ...dataset.dataset import Dataset
from ...dataset.screening import Screened, screen, screen_values
from ...formula.categories import MISSING_LEVEL
from ...formula.design import Design
from ...formula.evaluate import FALSE, Evaluator
from ...formula.frame import Frame
from ...formula.syntax import names_in
from ...formula.transforms import Impute
from ...model.finding import Finding, Remedy, Verdict, weigh
from ...model.fitted import FittedModel
from ...numerics.block import Block, merge
from ...numerics.moments import Profile
from ...numerics.types import Array
from ..prediction import refusals
from .sizes import Grouping, effective_count, groupings, squared_masses, training_size

_MOST_DESCRIBED = 3
_REFIT = "fit the model again on recent rows."


class _ColumnSums(NamedTuple):
    """Sums over some new rows. Their columns are the model's, and then an indicator of each reference level."""

    limits: Array  # as in a profile
    n: int
    weight: float
    squared_weight: float
    deviations: Array  # from the training means: their sums, and those of their squares
    groups: tuple[tuple[Array, Array, float], ...]  # by grouping: weights by bucket, squares within groups, their df

    def merge(self, other: "_ColumnSums") -> "_ColumnSums":
        return _ColumnSums(np.minimum(self.limits, other.limits), *map(merge, self[1:], other[1:]))


@dataclass(frozen=True)
class Inputs:
    """What one pass finds in the predictors of new rows."""

    model: FittedModel
    groupings: list[Grouping]
    sums: _ColumnSums | None
    unusable: Counter[str]  # rows, by their reason
    unseen: Counter[str]  # likewise
    filled: Counter[str]  # the gaps that impute() fills, in columns that had none in training
    new_groups: Counter[str]  # by grouping of random effects

    @staticmethod
    def of(model: FittedModel, rows: Dataset) -> "Inputs":
        reader = rows.reader
        state = model.solution.state
        grouped = groupings(model, rows)
        references = list(_references(rows.design).values())
        centre = _training_columns(model)[0]
        imputed = _never_missing(rows.design)

        def summarise(batch: Batch) -> tuple[_ColumnSums | None, *tuple[Counter[str], ...]]:
            screened = Screened.of(batch)
            if condition := reader.options.condition:
                frame = Frame(batch)
                excluded = np.flatnonzero(Evaluator(frame, {}).verdict(condition) == FALSE)
                screened.set_aside(excluded if frame.kept is None else frame.kept[excluded], "outside the subset")
            blank = refusals(screened).refused
            aside = refusals(screen_values(reader, screened)).refused
            frame = reader.frame(screened.batch)
            has_unseen = frame.tally.unseen or frame.tally.disconnected
            unseen = refusals(screen(reader, screened)).refused - aside if has_unseen else Counter()
            if not frame.size:
                return None, aside - blank, unseen, Counter(), Counter()
            block = reader.block(frame)
            panels = block.predictor_panels if reader.response else block.panels
            sums = _column_sums(block, Block([*panels, np.zeros(block.size)], block.size), references, centre, grouped)
            filled = Counter({f"{name} is imputed": int(is_missing(frame.columns[name]).sum()) for name in imputed})
            return sums, aside - blank, unseen, +filled, Counter(state.new_levels(block))

        found = rows.reduce_batches(summarise)
        if not (found and any(found)):
            raise DataError("There are no new rows to monitor.")
        sums, *counts = found
        return Inputs(model, grouped, sums, *map(Counter, counts))

    @property
    def n(self) -> int:
        return self.sums.n if self.sums else 0

    def missing_values(self) -> Finding:
        model = self.model
        trained_on = model.solution.profile.n + model.n_dropped
        before = model.n_dropped / trained_on
        gaps = self.unusable + self.filled
        share, p = self._excess(gaps, before, trained_on)
        details = {"share": share, "reasons": dict(gaps)}
        summary = "No row is lost to a missing value."
        if gaps:
            summary = f"No usable value in {_rows_with(gaps, share)} Training dropped {percentage(before)}."
        if model.design.formula.shifts and self.n:
            summary += " Lags leave gaps in the first rows of any batch, so this is not tested."
            return Finding("share of rows", "undefined", summary, details=details)
        verdict = "fail" if self.unusable and not self.n else weigh("rows", p, share - before, 0.02, 0.1)
        remedy = Remedy("Look at how these columns are produced.") if verdict != "ok" else None
        return Finding("share of rows", verdict, summary, share, p, details, remedy)

    def new_levels(self) -> Finding:
        """Levels of one training row show how often to expect one of none (Good, 1953)."""
        model = self.model
        profile = model.solution.profile
        counts = profile.n * _training_columns(model)[0][_level_columns(model.design.of_columns)]
        # An absorbed level's count is not kept, and one that was alone or separated has no effect.
        left_out = model.statistics.get("n_singletons", 0) + model.statistics.get("n_separated", 0)
        absorbed = model.solution.state.absorbed_levels
        rare = np.count_nonzero(counts < 1.5) + sum(size**2 / profile.n + 3 * left_out for size in absorbed)
        expected = min(rare / profile.n, 1.0)
        share, p = self._excess(self.unseen, expected, profile.n)
        verdict = "fail" if self.unseen and not self.n and p < 0.01 else weigh("rows", p, share - expected, 0.01, 0.05)
        if verdict == "ok" and self.unseen and not absorbed and profile.n >= 200 and (counts >= 10).all():
            verdict = "caution"  # where every level was common, chance is not how a new one comes about
        summary = "The model has a prediction for every level."
        if self.unseen:
            summary = f"No prediction for {_rows_with(self.unseen, share)}"
        if groups := listed(f"{name} ({counted(count, 'row')})" for name, count in (+self.new_groups).items()):
            summary += f" New levels of {groups} get the population's mean."
        remedy = Remedy(f"If the levels are not misspelt, {_REFIT}") if verdict != "ok" else None
        details = {"share": share, "reasons": dict(self.unseen)}
        return Finding("share of rows", verdict, summary, share, p, details, remedy)

    def _excess(self, counts: Counter[str], before: float, trained_on: int) -> tuple[float, float]:
        """The share of the new rows that these are, and the p-value for its being no more than `before`."""
        size = self.n + self.unusable.total() + self.unseen.total()
        share = min(counts.total() / max(size, 1), 1.0)
        if share <= before:
            return share, 1.0
        return share, float(_p_of_shares(*map(np.array, (trained_on, before, size, share))))

    @np.errstate(all="ignore")
    def drift(self, why_not: str) -> Finding:
        design = self.model.design.of_columns
        sums = self.sums
        if why_not or not (sums and design.width):
            reason = why_not or "There is no column to compare."
            return Finding("means and spreads", "undefined", reason, details={"drifted": [], "columns": {}})
        old_mean, old_variance, old_limits = _training_columns(self.model)
        shift, squares = sums.deviations / sums.weight
        variance = np.maximum(squares - shift**2, 0.0)
        n, m = self._sizes(sums, old_variance)
        centre = shift * m / (n + m)  # of all rows. Like all that follows, it is measured from the training mean
        old_squares = old_variance + centre**2
        new_squares = variance + (shift - centre) ** 2
        below, above = -np.minimum(old_limits, sums.limits) + [old_mean + centre, -old_mean - centre]
        p_mean = _p_of_means(n, -centre, m, shift - centre, (n * old_squares + m * new_squares) / (n + m), below, above)
        reach = np.maximum(below, above) ** 2
        p_spread = _p_of_shares(n, old_squares / reach, m, new_squares / reach)

        # An indicator's spread only repeats its mean, and makes much of a small change in a rare one.
        mean = old_mean + shift
        low, high = sums.limits[0], -sums.limits[1]
        has_spread = (low == high) | (variance < (1 - 1e-9) * (mean - low) * (high - mean))
        levels = _level_columns(design)
        has_spread[levels] = False
        tests = len(shift) + np.count_nonzero(has_spread)
        p_mean = np.where(np.isfinite(squares), np.minimum(tests * p_mean, 1.0), 0.0)
        p_spread = np.where(has_spread, np.minimum(tests * p_spread, 1.0), 1.0)
        sizes = np.where(np.abs(shift) > 1e-12 * np.abs(old_mean), shift / np.sqrt(old_variance), 0.0)
        ratios = np.sqrt(variance / old_variance)

        names = [*design.names[1:], *_references(design)]
        columns = {}
        flagged: dict[Verdict, list[str]] = {"fail": [], "caution": []}
        words = {}
        for j in np.argsort(-np.abs(sizes), kind="stable"):
            of_mean = weigh("drift", p_mean[j], abs(sizes[j]), 0.25, 0.5)
            of_spread = weigh("drift", p_spread[j], max(ratios[j], 1 / ratios[j]), 1.5, 2)
            verdict = "fail" if of_spread == "fail" else of_mean if of_mean != "ok" else of_spread
            p = min(p_mean[j], p_spread[j])
            means = {"training_mean": old_mean[j], "mean": mean[j]}
            columns[names[j]] = {**means, "shift": sizes[j], "sd_ratio": ratios[j], "p": p, "verdict": verdict}
            flagged.setdefault(verdict, []).append(names[j])
            if verdict != "ok":
                what = "SD" if of_mean == "ok" else "share" if j in levels else "mean"
                old, new = np.sqrt([old_variance[j], variance[j]]) if of_mean == "ok" else means.values()
                change = f"from {number(old, 4)} to {number(new, 4)}"
                if what == "mean" and old**2 < 1e-18 * old_variance[j]:  # a column of poly() or scale() has no units
                    change = f"by {number(sizes[j], 3)} SDs"
                words[names[j]] = f"the {what} of {names[j]} {change}"
        drifted = flagged["fail"] + flagged["caution"]
        details = {"drifted": drifted, "columns": {name: columns[name] for name in names}}
        statistic, p = float(np.abs(sizes).max()), float(min(p_mean.min(), p_spread.min()))
        if not drifted:
            summary = "There is a trace of drift, too small to matter." if p < 0.02 else "No sign of drift."
            return Finding("means and spreads", "ok", summary, statistic, p, details)
        summary = f"These have moved: {listed(map(words.get, drifted), _MOST_DESCRIBED)}."
        remedy = Remedy(f"If no unit or code has changed, {_REFIT}")
        return Finding("means and spreads", columns[drifted[0]]["verdict"], summary, statistic, p, details, remedy)

    def _sizes(self, sums: _ColumnSums, variance: Array) -> tuple[Array, Array]:
        """The effective counts of old and new rows, by column. What varies only between groups counts once in each."""
        size = sums.weight**2 / sums.squared_weight
        of_rows = 1 / np.array([[training_size(self.model.solution.profile, size / sums.n)], [size]])
        inverses = [of_rows]
        for grouping, (weights, squares, df) in zip(self.groupings, sums.groups):
            within = np.nan_to_num(squares / df / variance).clip(0, 1) if df > 1e-9 * sums.weight else 0.0
            of_groups = 1 / np.array([[grouping.trained_on], [effective_count(weights)]])
            inverses.append(within * of_rows + (1 - within) * of_groups)
        n, m = 1 / np.max(np.broadcast_arrays(*inverses), axis=0)
        return n, m


def _never_missing(design: Design) -> set[str]:
    """The imputed columns that had no gaps in training. Others have a column for their gaps, whose drift shows."""
    return {
        name
        for label, own in design.state.items()
        if isinstance(own, Impute) and not own.has_indicator and MISSING_LEVEL not in design.levels.get(label, ())
        for name in names_in(own.call)
        if name in design.roles
    }


def _references(design: Design) -> dict[str, slice]:
    """The name of each reference level, which has no column, and the columns of its category's other levels."""
    own = ((term.parts[0], slots) for term, slots in design.slots if len(term.parts) == 1)
    return {
        f"{part.title}[{design.levels[part.label][0]}]": slice(slots.start - 1, slots.stop - 1)
        for part, slots in own
        if part.skip
    }


def _level_columns(design: Design) -> list[int]:
    """The columns that indicate a level or a combination of levels, with those of the reference levels."""
    own = (slots for term, slots in design.slots if all(part.is_category for part in term.parts))
    return [slot - 1 for slots in own for slot in slots] + [design.width + i for i in range(len(_references(design)))]


def _training_columns(model: FittedModel) -> tuple[Array, Array, Array]:
    """The means, the variances and the limits of the columns of `_ColumnSums`, in the training rows."""
    model = model.of_columns
    profile = model.solution.profile
    shares = np.array([1 - profile.mean[own].sum() for own in _references(model.design).values()])
    return (
        np.r_[profile.mean[:-1], shares],
        np.r_[profile.squares[:-1] / profile.weight, shares * (1 - shares)],
        np.c_[profile.limits[:, :-1], np.outer([0, -1], np.ones(len(shares)))],
    )


@np.errstate(all="ignore")
def _column_sums(
    block: Block, own: Block, references: list[slice], centre: Array, grouped: list[Grouping]
) -> _ColumnSums:
    """`own` has the block's predictors, and any response."""
    matrix = own.predictors
    if references:
        matrix = np.column_stack([matrix, *(1 - matrix[:, others].sum(axis=1) for others in references)])
    profile = Profile.of_block(Block([matrix, own.response], block.size, weights=block.weights, counts=block.counts))
    shift = profile.mean[:-1] - centre
    deviations = np.array([profile.weight * shift, profile.squares[:-1] + profile.weight * shift**2])
    mass, squared = block.masses, squared_masses(block)
    groups = []
    for grouping in grouped:
        codes = np.unique(block.keys[grouping.key], return_inverse=True)[1]
        weights = np.bincount(codes, mass)
        within = [mass @ (x - (np.bincount(codes, mass * x) / weights)[codes]) ** 2 for x in matrix.T]
        df = profile.weight - float((np.bincount(codes, squared) / weights).sum())
        groups.append((grouping.sums(block, mass)[0], np.array(within), df))
    return _ColumnSums(profile.limits[:, :-1], profile.n, profile.weight, squared.sum(), deviations, tuple(groups))


@np.errstate(all="ignore")
def _p_of_means(n: Array, old: Array, m: Array, new: Array, variance: Array, below: Array, above: Array) -> Array:
    """Bound the chance that a random split into n and m rows moves their means as far as `old` and `new`.

    All rows have this variance, and reach so far below and above their mean. The worst case has only two values
    (Hoeffding, 1963, theorem 3). The count of the smaller sample is corrected for drawing without replacement.
    """
    away = np.where(m <= n, new, old)
    reach = np.where(away > 0, above, below)
    chance = variance / (variance + reach**2)
    share = np.minimum((variance + reach * np.abs(away)) / (variance + reach**2), 1 - 1e-15)
    divergence = share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))
    return np.nan_to_num(np.exp(-np.minimum(n, m) * (n + m) / np.maximum(n, m) * divergence), nan=1.0)


def _p_of_shares(n: Array, old: Array, m: Array, new: Array) -> Array:
    """The same for values from 0 to 1, whose variance is unknown."""
    mean = (n * old + m * new) / (n + m)
    return _p_of_means(n, old - mean, m, new - mean, mean * (1 - mean), mean, 1 - mean)


def _rows_with(reasons: Counter[str], share: float) -> str:
    causes = listed((f"{reason} ({count:,})" for reason, count in reasons.most_common()), _MOST_DESCRIBED)
    return f"{counted(reasons.total(), 'row')} ({percentage(share)}): {causes}."
