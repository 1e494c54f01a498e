"""A fit for the window that ends at each row, and each row's prediction from the window before it."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ...core.errors import DataError, Note, OptionError, Unsupported, counted, listed
from ...core.front import option, options
from ...data.columns import Batch, Dates, as_dates, shown
from ...data.keys import Distinct, fit_int64, joint_fingerprints
from ...data.source import read_whole
from ...dataset.dataset import Dataset
from ...dataset.lags import refuse_apparent_panel
from ...dataset.options import RowOptions
from ...dataset.reader import Reader
from ...dataset.sample import Survey, notes_on_rows, refuse_extremes, survey
from ...dataset.timeline import order_keys
from ...formula.design import Design
from ...formula.frame import Frame
from ...formula.terms import Formula, SpecialTerm
from ...inference.few_clusters import ClusteredByDefault
from ...model.fitted import FittedModel
from ...numerics.block import Block
from ...numerics.kernels.lockstep import new_solved
from ...numerics.moments import Moments
from ...numerics.parallel import ordered_map, thread_count
from ...numerics.types import Array
from .estimates import NO_WINDOW, TOO_FEW_ROWS, Collection, Estimates, Key, terms_of
from .groups import STACKED_CELLS, Groups, as_one_of_many, fit_stacked, keyed_rows, whole_days
from .plan import Plan, Restricted, with_only
from .sums import MAX_WIDTH, counting_sort, lay_out, lockstep_for, new_matrix
from .windows import Bounds, Series, Span, Window, described, solve_windows

_ROWS_FOR_A_THREAD = 20_000  # fewer are not worth starting one for
_LONGEST_REFITTED = 8_000  # rows of an expanding window with robust errors


def fit_windows(plan: Plan, window: Window, min_rows: int | None) -> Collection:
    plan.dataset.source.require_order()
    if not (plan.dataset.options.order or plan.dataset.options.by):
        refuse_apparent_panel(plan.dataset.source, "windows would mix units", "by")
    found: Survey[Moments] = survey(plan.dataset, lambda design: None)
    dataset = found.dataset.counted()
    plan = plan.on(dataset)
    design = dataset.design
    if design.width > MAX_WIDTH:
        raise OptionError(f"rolling takes up to {MAX_WIDTH} columns, but {design.title!r} has {design.width:,}.")
    if min_rows is None:
        min_rows = window if isinstance(window, int) else max(len(terms_of(design)), 1)
    ordered = _OrderedRows.of(dataset.with_precision(not design.plain), window)
    bounds = ordered.bounds
    if isinstance(window, int) and bounds.has_ties:
        raise OptionError(
            f"Some rows have the same {shown(dataset.options.order or '')!r}, so a window of {counted(window, 'row')} "
            f"would hold only part of that time. If the rows are several series, name them with {option('by')}. To "
            f"pool them, give dates and a span such as {options(window='90d')}."
        )
    if window is None and plan.covariance:
        _refuse_long_refits(plan, bounds)
    series = _series(ordered, design)
    estimates, forecast = _solve(design, ordered, series, min_rows)
    notes = [*notes_on_rows(found), *_on_windows(window, ordered, min_rows)]
    if plan.covariance:
        estimates, on_errors = _with_errors(estimates, plan, ordered, series, min_rows)
        notes += on_errors
    notes += estimates.notes("window")
    return Collection(
        kind="window",
        title=f"{design.title}, in {described(window)}",
        keys=[Key.of("row", np.arange(1, ordered.size + 1)), *ordered.keys],
        by=len(dataset.options.by),
        estimates=estimates,
        errors=plan.errors,
        level=plan.level,
        notes=tuple(notes),
        files=dataset.source.files,
        refit=partial(_refit, plan, ordered.positions, bounds),
        forecast=forecast,
    )


def _refuse_long_refits(plan: Plan, bounds: Bounds) -> None:
    """Robust errors read each window's rows, so for expanding windows their time grows with the square of the rows."""
    if (bounds.stops - bounds.starts).max() > _LONGEST_REFITTED:
        raise Unsupported(
            options(errors=plan.errors),
            f"an expanding window of over {_LONGEST_REFITTED:,} rows",
            f"Give the window a length, such as {options(window=250)}, or use classical errors.",
        )


def refuse_for_windows(formula: Formula) -> None:
    formula.require_claimed([SpecialTerm.OFFSET, SpecialTerm.LAGS], by="rolling")
    if leads := [shift.name for shift in formula.shifts if shift.offset < 0]:
        remedy = "Each window would see the future. Lag the other side instead, as in y ~ lag(x)."
        raise Unsupported(listed(leads), "rolling", remedy)
    if formula.learnt:
        remedy = (
            "It would learn from all the rows, so each window would see the future. "
            "Write the parameters out, as in I((x - 50) / 10), x + x^2, or ns(x, knots=[1, 2], Boundary.knots=[0, 3])."
        )
        raise Unsupported(listed(formula.learnt), "rolling", remedy)


@dataclass(frozen=True, eq=False, kw_only=True)
class _OrderedRows:
    """A dataset's rows in memory, in order of group and time. A row with a missing value keeps its turn."""

    size: int  # of the source
    positions: Array  # in the source, of each row that has a group and a time
    bounds: Bounds
    keys: list[Key]  # the groups and the time, for each row of the source
    observed: Block
    predictable: Block | None  # only if some rows are not observed

    @staticmethod
    def of(dataset: Dataset, window: Window) -> "_OrderedRows":
        options = dataset.options
        whole = read_whole(dataset.source, dataset.reader.needs)
        frame = keyed_rows(dataset.reader, whole)
        positions = np.arange(frame.size) if frame.kept is None else frame.kept
        times, local = _times(frame, options.order) if options.order else (positions, positions)
        order: Array | slice = slice(None) if (times[1:] >= times[:-1]).all() else np.argsort(times, kind="stable")
        group_bounds = np.array([0, frame.size])
        keys = []
        if columns := [frame.columns[name] for name in options.by]:
            groups = Groups.of(Distinct.of(columns), dataset)
            indices = groups.indices(joint_fingerprints(columns))
            codes = _by_position(indices, positions, whole.size)
            keys = [replace(key, codes=codes) for key in groups.keys]
            destinations, group_bounds = counting_sort(indices[order], len(groups))
            order = _by_position(np.arange(frame.size)[order], destinations, frame.size)
        if options.order:
            codes = _by_position(np.arange(frame.size), positions, whole.size)
            keys.append(Key(shown(options.order), _as_shown(times), codes))
        observed = dataset.reader(whole)
        assert observed  # the first pass has found rows
        return _OrderedRows(
            size=whole.size,
            positions=positions[order],
            bounds=_bounds(window, times[order], local[order], group_bounds, options.order),
            keys=keys,
            observed=observed,
            predictable=_predictors(dataset.reader, whole) if observed.size < frame.size else None,
        )

    def indices(self) -> Array:
        """Each row of the source's index among these, or -1."""
        return _by_position(np.arange(len(self.positions)), self.positions, self.size)

    def observed_in_order(self) -> Array:
        """The indices of the observed rows, as `Series.usable` has them."""
        return np.argsort(self.indices()[self.observed.rows])


def _predictors(reader: Reader, batch: Batch) -> Block | None:
    """The rows that can be predicted, whatever else they miss."""
    given = reader.options
    kept = RowOptions(subset=given.subset, subset_arrays=given.subset_arrays, order=given.order, by=given.by)
    for_predictors = replace(reader, options=kept, response=False, skip_unseen=True)
    return for_predictors(with_only(batch, for_predictors.needs))


def _times(frame: Frame, name: str) -> tuple[Array, Array]:
    """The times in UTC and by their own clock. Dates stay whole numbers of a unit, so a span's edge is exact."""
    column = frame.columns[name]
    numbers = order_keys(column, name, frame.where)
    dates = as_dates(column)
    return (_instants(dates), _instants(dates.local)) if dates else (numbers, numbers)


def _as_shown(times: Array) -> Array:
    """Times for display: days as dates, and years as whole numbers."""
    if times.dtype.kind == "M":
        return whole_days(times)
    return times.astype(np.int64, copy=False) if fit_int64(times) else times


def _instants(dates: Dates) -> Array:
    return dates.instants.astype(np.promote_types(dates.instants.dtype, "datetime64[us]"), copy=False)


def _by_position(codes: Array, positions: Array, size: int) -> Array:
    scattered = np.full(size, -1)
    scattered[positions] = codes
    return scattered


def _bounds(window: Window, times: Array, local: Array, group_bounds: Array, order: str | None) -> Bounds:
    clock = times
    if isinstance(window, Span):
        assert order
        if times.dtype.kind != "M":
            raise OptionError(
                f"A window of {window} needs dates, but {shown(order)!r} is numbers. Give a number of rows."
            )
        clock = local if window.follows_calendar else times
    numbers = times.view(np.int64) if times.dtype.kind in "Mu" and times.itemsize == 8 else times
    return Bounds.of(window, np.ascontiguousarray(numbers), np.ascontiguousarray(clock), group_bounds)


def _series(ordered: _OrderedRows, design: Design) -> Series:
    """The numbers of the rows, in order of group and time."""
    size = len(ordered.positions)
    observed, predictable, bounds = ordered.observed, ordered.predictable, ordered.bounds
    indices = ordered.indices()
    matrix = new_matrix(size, design.width + 2, has_low=bool(observed.low or (predictable and predictable.low)))
    destinations = indices[observed.rows]
    usable, starts, stops = np.arange(size), bounds.starts, bounds.stops
    if observed.size < size:
        matrix.fill(np.nan)
        is_usable = np.bincount(destinations, minlength=size)
        before = np.r_[0, np.cumsum(is_usable)]
        usable, starts, stops = np.flatnonzero(is_usable), before[starts], before[stops]
    if predictable:
        lay_out(predictable, indices[predictable.rows], matrix)
    sizes = lay_out(observed, destinations, matrix)
    masses = np.empty(0) if observed.mass is None else np.bincount(destinations, observed.mass, size)
    refuse_extremes(design, sizes, weighted_in_range=bool(np.sqrt(masses.sum()) * sizes.max() < 1e150))
    return Series(matrix, masses, usable, starts, stops, bounds.previous, ordered.positions)


def _solve(design: Design, ordered: _OrderedRows, series: Series, min_rows: int) -> tuple[Estimates, Array]:
    """The estimates with classical errors, and the forecasts."""
    observed = ordered.observed
    lengths = series.stops - series.starts
    n = np.zeros(ordered.size, np.int64)
    n[series.positions] = lengths
    if observed.counts is not None:
        before = np.r_[0, np.cumsum(observed.counts[ordered.observed_in_order()].astype(np.int64))]
        n[series.positions] = before[series.stops] - before[series.starts]
    solved = new_solved(n, design.width + 2, design.intercept)
    forecast = np.full(ordered.size, np.nan)

    def solve(piece: range) -> None:
        solve_windows(series, piece, min_rows, lockstep_for(design, observed.rounding), solved, forecast)

    size = len(lengths)
    pieces = min(thread_count(), size // _ROWS_FOR_A_THREAD + 1)
    list(ordered_map(solve, (range(size * i // pieces, size * (i + 1) // pieces) for i in range(pieces))))
    unsolved = np.ones(ordered.size, bool)
    unsolved[series.positions] = lengths < min_rows
    estimates = Estimates.of_solved(design, solved, unsolved, TOO_FEW_ROWS)
    if size < ordered.size:
        estimates.reasons[ordered.indices() < 0] = NO_WINDOW
    if design.formula.offsets:
        known = ordered.predictable or observed
        forecast[known.rows] += known.offset
    return estimates, forecast


def _on_windows(window: Window, ordered: _OrderedRows, min_rows: int) -> list[Note]:
    notes = []
    if window == min_rows and ordered.observed.size < len(ordered.positions):
        message = f"A window with a dropped row is one short, and has no fit. To fit it, lower {option('min_rows')}."
        notes.append(Note("short_windows", message))
    longest = int((ordered.bounds.stops - ordered.bounds.starts).max())
    if longest < min_rows:
        message = f"No window has {counted(min_rows, 'row')}: the longest has {longest:,}. Lower {option('min_rows')}."
        notes.append(Note("no_windows", message, warn=True))
    return notes


def _with_errors(
    classical: Estimates, plan: Plan, ordered: _OrderedRows, series: Series, min_rows: int
) -> tuple[Estimates, list[Note]]:
    """Robust and clustered errors need each window's own residuals, so each window is fitted again as a group."""
    block = ordered.observed
    in_order = ordered.observed_in_order()
    ends = np.flatnonzero(series.stops - series.starts >= min_rows)
    starts = series.starts[ends]
    lengths = series.stops[ends] - starts
    df = classical.df.copy()
    if isinstance(plan.covariance, ClusteredByDefault):  # under CR2 each term has its own
        df = np.broadcast_to(df, classical.std_error.shape).astype(float)
    estimates = replace(classical, std_error=classical.std_error.copy(), df=df)

    def fit(run: Array) -> tuple[Note, ...]:
        fits = np.repeat(np.arange(len(run)), lengths[run])
        before = np.cumsum(lengths[run]) - lengths[run]
        members = np.arange(len(fits)) + (starts[run] - before)[fits]
        outcome = fit_stacked(plan, block.take(in_order[members]), fits, len(run))
        positions = series.positions[ends[run]]
        estimates.std_error[positions] = outcome.estimates.std_error
        estimates.df[positions] = outcome.estimates.df[:, : df.shape[1]]
        estimates.instead[positions] = outcome.estimates.instead
        estimates.reasons[positions] = outcome.estimates.reasons
        return outcome.notes

    run_numbers = np.cumsum(lengths) * block.width // STACKED_CELLS
    edges = [*np.flatnonzero(np.diff(run_numbers, prepend=-1)), len(ends)]
    notes = ordered_map(fit, (np.arange(first, stop) for first, stop in pairwise(edges)))
    return estimates, list(dict.fromkeys(note for some in notes for note in some))


def _refit(plan: Plan, positions: Array, bounds: Bounds, end: int) -> FittedModel:
    """The whole fit of the window that ends at a position in the source."""
    found = np.flatnonzero(positions == end)
    if not found.size:
        raise DataError(f"No window ends at row {end + 1}: it has no group or time, or is outside the subset.")
    members = positions[bounds.starts[found[0]] : bounds.stops[found[0]]]
    source = Restricted(plan.dataset.source, {}, lambda batch: np.isin(batch.start + np.arange(batch.size), members))
    return plan.on(as_one_of_many(plan.dataset, source)).refit()
