"""The record of many fits: their numbers side by side, and the keys that tell them apart."""

import datetime
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Literal

import numpy as np

from ...core.errors import DataError, Note, OptionError, listed, nearest
from ...core.lazy import lazy
from ...data.columns import number_label
from ...data.notation import is_plain
from ...formula.design import Design
from ...inference.goodness import NAN
from ...inference.tails import t_critical, t_two_sided
from ...model.fitted import FittedModel
from ...numerics.factor import Factor
from ...numerics.kernels.lockstep import Solved
from ...numerics.types import Array

# Why a fit lacks some of its numbers.
NO_ROWS = "no usable rows"
TOO_FEW_ROWS = "fewer rows than min_rows"
NO_WINDOW = "no group or time, or outside the subset"
DEPENDENT = "some terms are not estimable"
NO_RESIDUAL_DF = "no residual degrees of freedom"
ONE_CLUSTER = "only one cluster"
UNDEFINED_ERRORS = "some standard errors cannot be estimated"

_BY_TERM = ("coef", "std_error", "df", "estimable", "in_model")
_BY_FIT = ("n", "sigma", "r_squared", "instead", "reasons")
Kind = Literal["group", "window", "response", "model"]  # what the innermost key tells apart


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimates:
    """Each array has a row for each fit, and the matrices a column for each term. NaN is undefined."""

    terms: tuple[str, ...]
    coef: Array
    std_error: Array
    df: Array  # of the t distribution; it may have one column for all terms
    estimable: Array
    in_model: Array  # whether the fit's formula has the term
    n: Array
    sigma: Array
    r_squared: Array
    instead: Array  # the kind of errors, where few clusters or overdispersion changed the default; else empty
    reasons: Array  # None where no number is lacking

    @staticmethod
    def undefined(terms: Sequence[str], fits: int, reason: str | None) -> "Estimates":
        shape = (fits, len(terms))
        return Estimates(
            terms=tuple(terms),
            coef=np.full(shape, NAN),
            std_error=np.full(shape, NAN),
            df=np.full(shape, NAN),
            estimable=np.zeros(shape, bool),
            in_model=np.ones(shape, bool),
            n=np.zeros(fits, np.int64),
            sigma=np.full(fits, NAN),
            r_squared=np.full(fits, NAN),
            instead=np.zeros(fits, "U3"),
            reasons=np.full(fits, reason, object),
        )

    @staticmethod
    def of_solved(design: Design, solved: Solved, unsolved: Array, reason: str) -> "Estimates":
        """The estimates of solved tables, whose arrays they take over. `unsolved` marks the fits never filled in."""
        skipped = np.flatnonzero(unsolved)
        for values in (solved.coef, solved.std_error, solved.sigma, solved.r_squared):
            values[skipped] = NAN
        solved.estimable[skipped] = False
        solved.rank[skipped] = solved.n[skipped]
        df = solved.n - solved.rank
        reasons = np.empty(len(df), object)
        reasons[df <= 0] = NO_RESIDUAL_DF
        reasons[solved.rank < solved.coef.shape[1]] = DEPENDENT
        reasons[skipped] = reason
        return Estimates(
            terms=terms_of(design),
            coef=solved.coef,
            std_error=solved.std_error,
            df=df[:, None],
            estimable=solved.estimable,
            in_model=np.broadcast_to(True, solved.coef.shape),
            n=solved.n,
            sigma=solved.sigma,
            r_squared=solved.r_squared,
            instead=np.zeros(len(df), "U3"),
            reasons=reasons,
        )

    @staticmethod
    def of_model(model: FittedModel) -> "Estimates":
        factor = model.solution.factor
        goodness = model.solution.goodness
        kind = model.vcov.errors.kind
        coef = model.coef.copy()
        std_error = model.std_error.copy()
        if factor and model.dataset and model.dataset.keeps_levels:
            lacking = model.by_term(undefined_slots(model.design, factor).astype(float)) != 0
            coef[lacking] = std_error[lacking] = NAN
        df = model.by_term(model.vcov.df(factor.root)) if factor else np.full(len(coef), model.vcov.errors.df)
        return Estimates(
            terms=tuple(model.terms),
            coef=coef[None],
            std_error=std_error[None],
            df=df[None],
            estimable=model.estimable[None],
            in_model=np.ones((1, len(coef)), bool),
            n=np.array([goodness.n]),
            sigma=np.array([model.statistics["sigma"]]),
            r_squared=np.array([goodness.r_squared]),
            instead=np.array([kind if kind in ("cr2", "hc1", "hc3") else ""], "U3"),
            reasons=np.array([_reason_of(model)], object),
        )

    def __len__(self) -> int:
        return len(self.n)

    @lazy
    def t(self) -> Array:
        return np.asarray(self.coef / np.where(self.std_error > 0, self.std_error, NAN))

    @lazy
    def p(self) -> Array:
        return t_two_sided(self.t, self.df)

    def kinds(self, asked: str) -> str:
        """The kinds of standard errors that the fits have, given those that were asked for."""
        changed = self.instead != ""
        kinds = [kind for kind in dict.fromkeys(self.instead[changed].tolist()) if kind not in asked]
        has_others = not kinds or (~changed & (self.std_error > 0).any(axis=1)).any()
        return ", ".join([asked, *kinds] if has_others else kinds)

    def margins(self, level: float) -> Array:
        """How far each confidence interval reaches on either side."""
        distinct, indices = np.unique(self.df, return_inverse=True)
        return np.asarray(t_critical(level, distinct)[indices.reshape(self.df.shape)] * self.std_error)

    def part(self, fits: slice | Array) -> "Estimates":
        return replace(self, **{name: getattr(self, name)[fits] for name in (*_BY_TERM, *_BY_FIT)})

    def put(self, fits: Array, other: "Estimates") -> None:
        """Fill in some fits of a record that began as `undefined`, from one whose terms are among its own."""
        cells = np.ix_(fits, np.array([self._indices[term] for term in other.terms], int))
        self.in_model[fits] = False
        for name in _BY_TERM:
            getattr(self, name)[cells] = getattr(other, name)
        for name in _BY_FIT:
            getattr(self, name)[fits] = getattr(other, name)

    @lazy
    def _indices(self) -> dict[str, int]:
        return {term: index for index, term in enumerate(self.terms)}

    def notes(self, noun: str) -> list[Note]:
        """The notes on fits that lack numbers. `noun` says what each fit is of."""
        lacking = np.zeros(len(self), bool)  # found from the numbers, since searching the reasons is far slower
        lacking[np.flatnonzero(np.isnan(self.std_error)) // max(len(self.terms), 1)] = True
        counts = Counter(filter(None, self.reasons[lacking].tolist()))
        return [
            Note(
                "incomplete_fits", f"{count:,} of {len(self):,} {noun}s: {reason.rstrip('.')}.", reason != TOO_FEW_ROWS
            )
            for reason, count in counts.most_common(5)
        ]


def terms_of(design: Design) -> tuple[str, ...]:
    return tuple(design.names[design.shown])


def categorical_slots(design: Design) -> Array:
    """For each column of (1, x, y), whether it is a dummy of a category or a product with one."""
    categorical = np.zeros(design.width + 2, bool)
    if design.levels:
        for term, indices in design.slots:
            categorical[indices] = any(part.skip is not None for part in term.parts)
    return categorical


def undefined_slots(design: Design, factor: Factor) -> Array:
    """Dependent columns and, where one is a category's, the terms that would stand in for the lacking level."""
    undefined = np.asarray(factor.aliases[categorical_slots(design)[factor.aliased]].any(axis=0))
    undefined[factor.aliased] = True
    return undefined


def stacked(parts: Sequence[Estimates]) -> Estimates:
    """Several estimates as one, with the terms of all, in order of appearance."""
    if len(parts) == 1:
        return parts[0]
    terms = tuple(dict.fromkeys(term for part in parts for term in part.terms))
    whole = Estimates.undefined(terms, sum(map(len, parts)), reason=None)
    first = 0
    for part in parts:
        whole.put(np.arange(first, first + len(part)), part)
        first += len(part)
    return whole


def _reason_of(model: FittedModel) -> str | None:
    if model.failures:
        return model.failures[0].message
    if not model.estimable.all():
        return DEPENDENT
    if model.solution.goodness.df_resid <= 0:
        return NO_RESIDUAL_DF
    return UNDEFINED_ERRORS if np.isnan(model.std_error).any() else None


@dataclass(frozen=True, eq=False)
class Key:
    """One thing that varies over the fits: each has a code among the values, or -1 for none."""

    name: str
    values: Array
    codes: Array
    labels: Array | None = None  # if the fits go by other objects than the values, which tables show

    @staticmethod
    def of(name: str, values: Sequence[object] | Array) -> "Key":
        """A key that has a value of its own for each fit."""
        array = values if isinstance(values, np.ndarray) else np.fromiter(values, object, len(values))
        return Key(name, array, np.arange(len(values)))

    def column(self, fits: Array | slice = slice(None)) -> Array:
        codes = self.codes[fits]
        column = self.values[codes]
        if codes.min(initial=0) >= 0:
            return column
        if column.dtype.kind not in "fM":
            column = column.astype(object)
        column[codes < 0] = None
        return column


def name_at(keys: Sequence[Key], index: int) -> str:
    """What a message calls one fit."""
    return ", ".join(f"{key.name} {key.values[key.codes[index]]}" for key in keys)


def crossed(outer: Sequence[Key], inner: Sequence[Key]) -> list[Key]:
    """The keys of every combination, with the inner ones varying faster."""
    if not (outer and inner):
        return [*outer, *inner]
    return [
        *(replace(key, codes=np.repeat(key.codes, len(inner[0].codes))) for key in outer),
        *(replace(key, codes=np.tile(key.codes, len(outer[0].codes))) for key in inner),
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Collection:
    """Many fits with their keys, and the way to any one of them in full."""

    kind: Kind
    title: str
    keys: list[Key]  # those of formulas, losses or responses, then those of groups; for windows, row, groups and time
    by: int  # how many of the keys are those of groups
    estimates: Estimates
    errors: str  # the kind that was asked for
    level: float
    notes: tuple[Note, ...]
    files: tuple[str, ...]  # those that the rows were read from
    refit: Callable[[int], FittedModel] | None  # one fit in full, by its index; None once the rows are out of reach
    models: int = 1  # how many formulas and losses there are; each has a run of fits
    forecast: Array | None = None

    def __getstate__(self) -> dict[str, object]:
        """A pickled or copied collection leaves its rows behind."""
        return {field.name: getattr(self, field.name) for field in fields(self)} | {"refit": None}

    def __len__(self) -> int:
        return len(self.estimates)

    @lazy
    def labels(self) -> list[Hashable]:
        if self.kind == "window":
            return list(range(len(self)))
        return _rows([key.column() if key.labels is None else key.labels[key.codes] for key in self.keys])

    def index(self, label: Hashable) -> int:
        """The index of a label's fit. It may be spelt another way: a date as text or a timestamp, a number as text."""
        if self.kind == "window":
            if isinstance(label, Integral) and -len(self) <= int(label) < len(self):
                return int(label) % len(self)
            raise OptionError(f"A window goes by its last row's position, from 0 to {len(self) - 1:,}, not {label!r}.")
        index = self._indices.get(spelling(label))
        if index is None and isinstance(label, str) and is_plain(label, "."):
            index = self._indices.get(spelling(float(label)))
        if index is None:
            hint = nearest(label, map(str, self.labels[:10_000])) if isinstance(label, str) else ""
            raise OptionError(f"There is no fit {label!r}.{hint} The labels are {listed(map(repr, self.labels))}.")
        return index

    def model_at(self, index: int) -> FittedModel:
        if self.refit is None:
            raise DataError("One fit in full needs the rows, which pickled or copied fits do not hold. Use lw.fit.")
        model = self.refit(index)
        if self.kind not in ("group", "window"):
            return model
        rows = (
            f"the window that ends at row {index + 1}"
            if self.kind == "window"
            else name_at(self.keys[-self.by :], index)
        )
        note = Note("one_of_many", f"This fit is of {rows}. Its terms are coded as in all the rows.")
        return replace(model, sample_notes=(note, *model.sample_notes))

    @lazy
    def _indices(self) -> dict[Hashable, int]:
        spellings = [self.labels]
        if any(key.labels is not None for key in self.keys):
            spellings.append(_rows([key.column() for key in self.keys]))
        return {spelling(label): index for labels in spellings for index, label in enumerate(labels)}


def _rows(columns: list[Array]) -> list[Hashable]:
    values = list(map(_python_values, columns))
    return values[0] if len(values) == 1 else list(zip(*values))


def _python_values(column: Array) -> list[Hashable]:
    """Python has no type for nanoseconds, so those stay NumPy's."""
    return list(column) if column.dtype == "datetime64[ns]" else column.tolist()


def spelling(label: object) -> Hashable:
    """A label in a form that is the same however it is typed."""
    if isinstance(label, tuple):
        return tuple(map(spelling, label)) if len(label) > 1 else spelling(label[0]) if label else ()
    if isinstance(label, datetime.datetime) and label.tzinfo:
        label = label.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(label, datetime.date | np.datetime64):
        text = str(np.asarray(label, "datetime64[us]")).replace("T", " ")
        return text.removesuffix(".000000").removesuffix(" 00:00:00")
    if isinstance(label, float | np.floating) and np.isfinite(label):
        return number_label(label)
    return str(label)
