"""Rows that belong together: repeated measures, staggered treatment, and a lagged response beside unit effects."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations, product

import numpy as np

from ...core.errors import DataError
from ...core.lazy import lazy
from ...data.columns import CellError, Column, Labels, is_missing
from ...data.keys import fingerprints, fit_int64
from ...dataset.dataset import Dataset
from ...dataset.options import is_named
from ...formula.frame import Frame
from ...formula.syntax import Name
from ...formula.terms import rewritten
from ...formula.time_advice import instrumented_differences
from ...formula.values import WrongType, as_numbers, high, of_column
from ...inference.residuals import Residuals
from ...inference.tails import chi_square_upper, f_upper, t_two_sided
from ...model.finding import Finding, Remedy, Verdict, weigh
from ...numerics.block import Block, join, scramble
from ...numerics.types import Array
from .subject import WIDE, Subject, codes_of, columns_at, lies_in

MOST_ROWS = 10_000
_FEWEST_GROUPS = 6  # a column with fewer values is more likely a predictor than a unit
_MOST_SLOPES = 10


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Some of the rows, with a key for each column of the data that might tie them together."""

    subject: Subject
    block: Block
    names: list[str]  # of those columns

    def key(self, name: str) -> Array:
        return self.block.keys[f"column {name}"]

    @property
    def has_groups(self) -> bool:
        return any(2 * len(np.unique(self.key(name))) <= self.block.size for name in self.names)

    @lazy
    def seen(self) -> Residuals:
        return self.subject.solution.residuals(self.block)


def excerpts(subject: Subject, rows: Dataset) -> tuple[Excerpt | None, Excerpt | None]:
    """Whole units, for the model's own factors; and the first rows, for the columns that it does not use."""
    units = _units(subject)
    categories = [min(term.reads) for term in subject.design.terms if term.has_category and len(term.reads) == 1]
    known = list(dict.fromkeys(units + categories)) if units or (categories[1:] and _treatments(subject)) else []
    known = [name for name in known if name in rows.reader.needs]
    used = [*subject.design.roles, *(name for name in subject.options.roles if name != subject.options.order)]
    used += [shift.column for shift in subject.design.formula.shifts]
    others = [] if subject.design.from_arrays else rows.source.others(used)
    others = others[: 20 if subject.n <= 10 * MOST_ROWS else 5]  # a column in memory is converted whole
    of_model = _whole_units(subject, rows, known) if known else None
    with suppress(DataError):  # a column that the model does not use may be unreadable
        return of_model, _first_rows(subject, rows, others, known) if others else None
    return of_model, None


def _units(subject: Subject) -> list[str]:
    """The panel's column and those absorbed, with the likeliest to be the unit first."""
    absorbed = [factor.reads[0] for factor in subject.design.formula.absorbed[:3] if len(factor.reads) == 1]
    options = subject.options
    names = dict.fromkeys([options.panel, *absorbed] if options.panel else absorbed)
    return sorted(names, key=lambda name: (name != options.panel, name == options.order, name not in options.clusters))


def _most_rows(subject: Subject) -> int:
    return MOST_ROWS if subject.rank <= WIDE // 4 else MOST_ROWS // 4


def _with_keys(block: Block, columns: dict[str, Column]) -> Block:
    return replace(block, keys=block.keys | {f"column {name}": fingerprints(each) for name, each in columns.items()})


def _whole_units(subject: Subject, rows: Dataset, names: list[str]) -> Excerpt:
    """A random share of the units or, if they are too large for that to hold many, of the rows."""
    share = _most_rows(subject) / subject.n

    def drawn(keys: Array) -> Array:
        return np.flatnonzero(scramble(keys) < share * 2.0**64)

    def draw(frame: Frame, block: Block) -> tuple[list[Block], list[Block]]:
        block = _with_keys(block, {name: frame.columns[name] for name in names})
        by_unit = drawn(block.keys[f"column {names[0]}"])
        if len(by_unit) > 100 * share * block.size + 1_000:  # one huge unit would fill the memory
            by_unit = by_unit[:1_000]
        return [block.take(by_unit)], [block.take(drawn(block.rows))]

    by_unit, by_row = (Excerpt(subject, join(parts), names) for parts in rows.reduce_frames(draw))
    return by_unit if len(np.unique(by_unit.key(names[0]))) >= 20 else by_row


def _first_rows(subject: Subject, rows: Dataset, others: list[str], known: list[str]) -> Excerpt | None:
    """Columns with fractions or missing values are passed over."""
    needs = rows.reader.needs
    most = _most_rows(subject)
    names = others
    parts = []
    read = 0
    for whole in rows.source.read({**dict.fromkeys(others, "key"), **needs}):
        batch = whole.part(0, most - read)
        read += batch.size
        if block := rows.reader(replace(batch, columns={name: batch.columns[name] for name in needs})):
            columns = {name: batch.columns[name][block.rows - batch.start] for name in names + known}
            names = [name for name in names if _could_be_groups(columns[name])]
            parts.append(_with_keys(block, {name: columns[name] for name in names + known}))
        if read >= most or not names:
            break
    if not (names and parts):
        return None
    parts = [replace(part, keys={key: part.keys[key] for key in parts[-1].keys}) for part in parts]
    return Excerpt(subject, join(parts), names)


def _could_be_groups(column: Column) -> bool:
    is_whole = not isinstance(column, np.ndarray) or (column.ndim == 1 and fit_int64(column))
    if isinstance(column, Labels) and not column.declared:  # a text file's numbers come as they are written
        with suppress(ValueError):
            values = [float(name.replace(",", ".")) for name in column.names]
            is_whole = all(value.is_integer() for value in values)
    return is_whole and not is_missing(column).any()


@dataclass(frozen=True, kw_only=True)
class Grouping:
    """The evidence that rows which share a column's value have related errors, which the fit does not allow for."""

    name: str
    groups: int
    p: float
    variance_ratio: float  # of the estimate that suffers most: its variance when clustered, over the fit's own
    harms_slopes: bool
    random_effects: str | None  # those that would allow for it, such as "1 + x", if they are few
    holds_clusters: bool  # whether each of the fit's clusters lies in one group

    @staticmethod
    def of(excerpt: Excerpt, name: str, is_unit: bool) -> "Grouping | None":
        subject, seen = excerpt.subject, excerpt.seen
        codes = codes_of(excerpt.key(name))
        groups = int(codes.max()) + 1
        effective = len(codes) ** 2 / (np.bincount(codes) ** 2).sum()  # groups of one size that would be as good
        if not (groups >= 3 if is_unit else effective >= _FEWEST_GROUPS) or groups > len(codes) / 1.5:
            return None
        clusters = excerpt.block.keys.get("cluster 0")
        cells = np.arange(len(codes)) if clusters is None else codes_of(codes, clusters)
        if cells.max() + 1 == groups or not (is_unit or _is_trendless(excerpt.key(name), codes, seen.raw)):
            return None
        if not is_unit and _gives_response(excerpt.key(name), excerpt.block):
            return None
        group_of_cell = np.zeros(cells.max() + 1, int)
        group_of_cell[cells] = codes
        slopes = subject.directions[:_MOST_SLOPES]
        directions = np.vstack([slopes, np.eye(int(subject.design.intercept), subject.rank)])
        pulls = directions @ seen.whitened * np.sqrt(seen.weights)
        sigma = subject.goodness.sigma
        totals = np.array([np.bincount(codes, pull * seen.weighted) for pull in pulls]).reshape(-1, groups) / sigma
        scaled = np.nan_to_num(subject.scaled(seen))
        p = [
            _sign_flip_p(total, np.bincount(cells, pull * scaled), group_of_cell) for total, pull in zip(totals, pulls)
        ]
        if clusters is None and subject.design.intercept:  # the F test of the groups' means is the likeliest to tell
            p[-1] = np.fmin(_between_p(excerpt, codes, groups - 1), 1) / len(p)
        if is_unit and clusters is None:
            p.append(_neighbours_p(codes, seen))
        own = (subject.vcov.std_errors(directions) / sigma) ** 2 * np.vecdot(pulls, pulls)
        ratios = np.nan_to_num(np.vecdot(totals, totals) * groups / (groups - 1) / np.where(own > 0, own, np.nan))
        harmed = [slot for slot, ratio in zip(subject.watched[:_MOST_SLOPES], ratios) if ratio >= 1.25]
        return Grouping(
            name=name,
            groups=groups,
            p=min(p, default=1.0) * len(p),
            variance_ratio=float(ratios.max(initial=0.0)),
            harms_slopes=not len(slopes) or ratios[: len(slopes)].max() >= 1.85,
            random_effects=None if is_unit else _random_effects(excerpt, codes, harmed),
            holds_clusters=clusters is None or len(group_of_cell) == len(np.unique(clusters)),
        )


def _random_effects(excerpt: Excerpt, codes: Array, harmed: list[int]) -> str | None:
    """An intercept, and a slope if one of the harmed columns varies within groups that have the rows to show it."""
    columns = zip(harmed, columns_at(excerpt.block, harmed))
    varying = [slot for slot, column in columns if not lies_in(codes, column)]
    if not varying:
        return "1"
    term, slots = excerpt.subject.term_at(varying[0])
    is_simple = varying == [*slots] == varying[:1] and len(term.parts) == 1 and len(codes) >= 4 * (codes.max() + 1)
    return f"1 + {excerpt.subject.design.formula.variables[term.parts[0].label]}" if is_simple else None


def _is_trendless(key: Array, codes: Array, residuals: Array) -> bool:
    """False for a number, such as an age, along which the residuals drift. That is a predictor, and not a group."""
    values = key - key.mean()
    centred = residuals - residuals.mean()
    between = (np.bincount(codes, centred) ** 2 / np.bincount(codes)).sum()
    return bool((values @ centred) ** 2 <= 0.7 * between * (values @ values))


def _gives_response(key: Array, block: Block) -> bool:
    """Whether the response only rises, or only falls, with a number: as a log wage does with the wage."""
    steps = np.diff(block.plus_offset(block.response)[np.argsort(key, kind="stable")])
    rounding = 1e-9 * np.abs(steps).max()
    return bool((steps >= -rounding).all() or (steps <= rounding).all())


def _sign_flip_p(totals: Array, cell_scores: Array, group_of_cell: Array) -> float:
    """Whether scores add up within groups more than they would with random signs, whatever their variances."""
    squares = np.bincount(group_of_cell, cell_scores**2)
    used = squares > 1e-16 * squares.max()
    fourths = np.bincount(group_of_cell, (cell_scores**2) ** 2)[used]
    variance = 2 * (1 - fourths / squares[used] ** 2).sum()
    if not variance > 1e-6:
        return 1.0
    scale = variance / (2 * used.sum())
    return chi_square_upper((totals[used] ** 2 / squares[used]).sum() / scale, used.sum() / scale)


def _neighbours_p(codes: Array, seen: Residuals) -> float:
    """Durbin-Watson within units. About each unit's own mean, its expectation is exactly 2 (Bhargava et al., 1982)."""
    order = np.lexsort([seen.block.keys.get("order", seen.block.rows), codes])
    codes = codes[order]
    residuals = seen.weighted[order] / seen.goodness.sigma
    residuals -= (np.bincount(codes, residuals) / np.bincount(codes))[codes]
    paired = codes[1:] == codes[:-1]
    excess = residuals @ residuals - (np.diff(residuals)[paired] ** 2).sum() / 2
    noise = np.linalg.norm((residuals[1:] * residuals[:-1])[paired])
    return float(t_two_sided(excess / noise, paired.sum())) / 2 if noise and excess > 0 else 1.0


def repeated_measures(subject: Subject, of_model: Excerpt | None, others: Excerpt | None) -> Finding | None:
    """The column whose groups do most harm to the standard errors, if any does."""
    if subject.options.frequency or len(subject.options.clusters) > 1:
        return None
    found = [Grouping.of(of_model, name, True) for name in _units(subject) if of_model and name in of_model.names]
    found += [Grouping.of(others, name, False) for name in others.names] if others else []
    tested = [grouping for grouping in found if grouping]

    def verdict_of(grouping: Grouping) -> Verdict:
        large = 1.85 if grouping.harms_slopes else np.inf  # where 95% intervals cover 85%
        return weigh("groups", grouping.p * len(tested), grouping.variance_ratio, small=1.25, large=large)

    flagged = [grouping for grouping in tested if verdict_of(grouping) != "ok"]
    if not flagged:
        return None
    worst = max(flagged, key=lambda grouping: grouping.variance_ratio)
    name = worst.name if is_named(worst.name) else "unit"
    summary = (
        f"Rows with the same {name} have related errors, as repeated measures do, so a standard error should be "
        f"{worst.variance_ratio**0.5:.1f} times as large."
    )
    clusters = [worst.name] if worst.holds_clusters else [*subject.options.clusters, worst.name]
    remedy = Remedy("Cluster the errors on it.")
    is_plain = subject.takes_loss and not (subject.inapplicable or subject.set_aside or subject.errors.robust)
    if is_plain and worst.random_effects:
        formula = subject.formula_with(f"({worst.random_effects} | {Name(worst.name)})")
        remedy = subject.advise("Cluster the errors on it or, better, fit the mixed model {}.", formula)
    elif all(map(is_named, clusters)):
        is_small = worst.groups < 50 and subject.n <= MOST_ROWS and subject.takes_leverage and not clusters[1:]
        cluster = clusters if clusters[1:] else worst.name
        remedy = subject.advise("Use {}.", cluster=cluster, errors="cr2" if is_small else "cluster")
    details = {"groups": worst.name, "p_groups": worst.p * len(tested), "variance_ratio": worst.variance_ratio}
    return Finding("", verdict_of(worst), summary, details=details, remedy=remedy)


def _treatments(subject: Subject) -> list[int]:
    """The slots of the first few terms that are one column of 0 and 1."""
    limits = subject.solution.profile.limits
    single = [slots[0] for _, slots in subject.design.slots if len(slots) == 1 and slots[0] in subject.watched]
    return [slot for slot in single if limits[0, slot - 1] == 0 and limits[1, slot - 1] == -1][:5]


def staggered_treatment(of_model: Excerpt, rows: Dataset) -> Finding | None:
    """With unit and period effects, a treatment that starts at different times is partly measured against units that
    have it already. Its estimate then holds only if the effect is the same in every cohort and period."""
    subject = of_model.subject
    with_effects = {name for factor in subject.design.formula.absorbed for name in factor.reads}
    with_effects |= {min(term.reads) for term in subject.design.terms if term.has_category and len(term.parts) == 1}
    factors = [name for name in of_model.names if name in with_effects]
    for slot in _treatments(subject):
        column = columns_at(of_model.block, [slot])[0]
        term, _ = subject.term_at(slot)
        names = [name for name in factors if term.reads != {name}][:2]
        if len(names) < 2 or not np.isin(column, (0, 1)).all():
            continue
        unit, time = names
        if time != subject.options.order and (
            unit == subject.options.order or not _is_time(of_model.key(time), of_model.key(unit), column)
        ):
            unit, time = time, unit
        periods = codes_of(of_model.key(time))
        cohorts = _cohorts(codes_of(of_model.key(unit)), periods, column == 1)
        if cohorts is None:
            continue
        cells = codes_of(cohorts, periods)
        p = _between_p(of_model, cells, cells.max() - cohorts.max() - periods.max() - 1)
        details = {"staggered": term.name, "p_staggered": p}
        summary = f"The treatment {term.name} starts at different times (staggered)"
        if p > 0.02 and subject.goodness.df_resid >= 30:
            summary += ". Its estimate holds if its effect is steady, and there is no sign that it is not."
            return Finding("", "ok", summary, details=details)
        summary += ", so its estimate compares treated units with each other, and can even have the wrong sign."
        found = _start_and_period(rows, slot, [time, unit])
        start, time = found or ("first_period", time)
        formula = subject.design.formula
        terms = [("treatment",) if set(each) == term.labels else each for each in formula.terms]
        # An effect for each cohort in each period leaves no room for the units' trends.
        absorbed = tuple(replace(factor, slopes=()) if unit in factor.reads else factor for factor in formula.absorbed)
        formula = replace(formula, absorbed=absorbed)
        text = rewritten(formula, terms, replacements={"treatment": f"staggered({Name(start)}, {Name(time)})"})
        remedy = subject.advise("Estimate effects by cohort and period: fit {}.", text)
        if not found:
            new = f"Add a column {start}, with each {unit}'s first treated {time} in all its rows, or missing if none."
            remedy = Remedy(f"{new} {remedy.text}")
        return Finding("", "fail" if p < 0.001 else "caution", summary, details=details, remedy=remedy)
    return None


def _cohorts(units: Array, periods: Array, treated: Array) -> Array | None:
    """Each row's cohort, if units take up the treatment for good and at different times. Periods need no order."""
    from scipy.sparse import csr_array

    shape = (units.max() + 1, periods.max() + 1)
    off, on = (csr_array((np.ones(rows.sum()), (units[rows], periods[rows])), shape) for rows in (~treated, treated))
    precedes = (off.T @ on) > 0  # some unit is untreated in one period and treated in the other
    rank = precedes.sum(axis=0)
    if precedes.multiply(precedes.T).nnz or not (rank * precedes.sum(axis=1)).any():
        return None
    starts = np.full(shape[0], shape[1])
    np.minimum.at(starts, units[treated], rank[periods[treated]])
    return codes_of(starts[units])


def _between_p(excerpt: Excerpt, cells: Array, df: int) -> float:
    """The F test of a mean residual for each cell. It is NaN if there are no rows to spare."""
    seen = excerpt.seen
    between = (np.bincount(cells, seen.weights * seen.raw) ** 2 / np.bincount(cells, seen.weights)).sum()
    df_resid = len(cells) * excerpt.subject.goodness.df_resid / excerpt.subject.n - df
    if min(df, df_resid) < 1:
        return np.nan
    within = max(seen.weighted @ seen.weighted - between, 1e-15 * between)
    return f_upper((between / df) / (within / df_resid), df, df_resid)


def _is_time(key: Array, units: Array, treated: Array) -> bool:
    """Whether no unit goes from treated to untreated as a key rises."""
    order = np.lexsort([key, units])
    return not ((np.diff(treated[order]) < 0) & (np.diff(units[order]) == 0)).any()


def _start_and_period(rows: Dataset, slot: int, factors: list[str]) -> tuple[str, str] | None:
    """Two columns from which `staggered` would read the treatment just as it is in the first rows."""
    needs = rows.reader.needs
    others = rows.source.others(needs)[:50]
    with suppress(DataError):  # a column that the model does not use may be unreadable
        batch = next(rows.source.read({**dict.fromkeys(others, "key"), **needs})).part(0, MOST_ROWS)
        block = rows.reader(replace(batch, columns={name: batch.columns[name] for name in needs}))
        if block is None or not (treated := columns_at(block, [slot])[0] == 1).any():
            return None
        columns = {name: batch.columns[name][block.rows - batch.start] for name in (*needs, *others)}
        numbers = {}
        for name, column in columns.items():
            with suppress(WrongType, CellError):
                numbers[name] = high(as_numbers(of_column(column)))
        for (period, unit), (start, first) in product(permutations(factors), numbers.items()):
            if period in numbers and np.array_equal((numbers[period] >= first) & (first != 0), treated):
                units = codes_of(fingerprints(columns[unit]))
                if lies_in(units, first):
                    return start, period
    return None


def dynamic_panel(subject: Subject) -> Finding | None:
    """The fit has warned of this bias already. No statistic of its residuals would show it."""
    panel = subject.options.panel
    if not (panel and any(note.code == "dynamic_panel" for note in subject.notes)):
        return None
    remedy = Remedy("Fit the changes, with earlier values of the response as instruments.")
    if formula := instrumented_differences(subject.design, subject.options.order, panel):
        remedy = subject.advise("Fit {}.", formula, errors="cluster", cluster=panel)
    summary = "In a short panel, unit effects bias the estimate for a lagged response downward (Nickell, 1981)."
    return Finding("", "fail", summary, details={"dynamic_panel": True}, remedy=remedy)
