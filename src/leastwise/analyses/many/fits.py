"""`Fits`, the result of many fits: its numbers, its tidy table, its JSON and its printed form."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Generic, NoReturn, TypeVar

import numpy as np

from ...core import notation
from ...core.canvas import Axes, Figure, shortened
from ...core.errors import Note, OptionError, counted, issue, listed, require_choice
from ...core.front import spelt
from ...core.notation import NOT_ESTIMABLE, NOT_ESTIMABLE_LEGEND, UNDEFINED, count, number
from ...core.page import Part, Table
from ...core.result import DataFrame, Json, Result, frame_of, plain
from ...inference.multiple_comparisons import ADJUSTMENTS, adjust_p
from ...model.fitted import FittedModel, read_only
from ...numerics.types import Array
from .across import Across, summarise_terms
from .estimates import Collection, Estimates, spelling
from .plots import plot_fits

if TYPE_CHECKING:
    import pyarrow as pa

FitType = TypeVar("FitType")  # `lw.Fit`, which is built on the analyses

_OF_TERM = ("term", "estimate", "std_error", "t", "p", "p_adjusted", "ci_low", "ci_high", "estimable")
_OF_FIT = ("n", "sigma", "r_squared", "forecast", "reason")
_RUN_ROWS = 1 << 17  # of the tidy table, that are made at once
_MOST_PRINTED = 20  # fits; of more, only the ends are printed
_PRINTED_AT_AN_END = 5
_MOST_TERMS = 3
_LONGEST_LABEL = 40
_KINDS = {"cluster": "clustered", "design": "design-based", "driscoll-kraay": "Driscoll-Kraay"}


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Result, Generic[FitType]):
    """The result of `lw.fit_many` or `lw.rolling`.

    Every array has a row for each fit, in the order of `labels`, and a matrix has a column for each of `terms`. NaN
    stands for what is undefined, and `reasons` says why. `fits[label]` is that one `Fit` in full, from the rows.

    Examples:
        >>> fits = lw.fit_many("mpg ~ wt", "examples/mtcars.csv", by="cyl")
        >>> fits.labels, fits.terms, fits.coef.shape
        ([4, 6, 8], ['Intercept', 'wt'], (3, 2))
        >>> fits[6].predict({"wt": [3.0]}).round(2)
        array([20.07])
    """

    _collection: Collection
    _as_fit: Callable[[FittedModel], FitType]

    @property
    def labels(self) -> list[Hashable]:
        """What tells each fit apart: a tuple if several things vary. A window goes by its last row's position."""
        return self._collection.labels

    @property
    def terms(self) -> list[str]:
        """The coefficients' names: those of all the fits, in order of appearance."""
        return list(self._collection.estimates.terms)

    @property
    def coef(self) -> Array:
        """The estimates, by fit and term."""
        return read_only(self._collection.estimates.coef)

    @property
    def std_error(self) -> Array:
        """Their standard errors."""
        return read_only(self._collection.estimates.std_error)

    @property
    def t(self) -> Array:
        """Each estimate over its standard error."""
        return read_only(self._collection.estimates.t)

    @property
    def p(self) -> Array:
        """Two-sided p-values, not adjusted for the number of fits."""
        return read_only(self._collection.estimates.p)

    @property
    def n(self) -> Array:
        """How many observations each fit used."""
        return read_only(self._collection.estimates.n)

    @property
    def sigma(self) -> Array:
        """Each fit's residual standard deviation."""
        return read_only(self._collection.estimates.sigma)

    @property
    def r_squared(self) -> Array:
        """Each fit's R²."""
        return read_only(self._collection.estimates.r_squared)

    @property
    def reasons(self) -> Array:
        """For each fit, why it lacks some of its numbers; None if it lacks none."""
        return read_only(self._collection.estimates.reasons)

    @property
    def forecast(self) -> Array | None:
        """From `rolling`: each row's prediction by the last window that ends at an earlier time. Otherwise None."""
        forecast = self._collection.forecast
        return None if forecast is None else read_only(forecast)

    @property
    def errors(self) -> str:
        """The kind of standard errors."""
        return self._collection.estimates.kinds(self._collection.errors)

    @property
    def level(self) -> float:
        """The level of the confidence intervals."""
        return self._collection.level

    @property
    def notes(self) -> tuple[Note, ...]:
        """Remarks on the fits, each with a stable `code` and a `message`."""
        return self._collection.notes

    def __len__(self) -> int:
        return len(self._collection)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.labels)

    def __getitem__(self, label: Hashable) -> FitType:
        model = self._collection.model_at(self._collection.index(label))
        issue(model.notes)
        return self._as_fit(model)

    def to_frame(self, library: str | None = None, *, adjust: str | None = None) -> DataFrame:
        """The tidy table: a row for each fit and each of its terms.

        Args:
            library: "pandas", "polars" or "pyarrow"; by default, the first that is installed.
            adjust: "bh" (Benjamini-Hochberg), "holm" or "bonferroni" adds the column `p_adjusted`. Each p-value is
                adjusted among those of the same term.

        Returns:
            The columns that tell the fits apart; then `term`, `estimate`, `std_error`, `t`, `p`, `ci_low`, `ci_high`,
            `estimable`, `n`, `sigma`, `r_squared`, for windows `forecast`, and `reason`. Windows have a `row`,
            counted from 1. A key that has one of these names gets the ending `_key`.

        Examples:
            >>> table = lw.fit_many("mpg ~ wt", "examples/mtcars.csv", by="cyl").to_frame("pyarrow", adjust="holm")
            >>> table.num_rows, table.column_names[:7]
            (6, ['cyl', 'term', 'estimate', 'std_error', 't', 'p', 'p_adjusted'])
        """
        import pyarrow as pa

        table = pa.concat_tables(_tidy_tables(self._collection, adjust))
        return frame_of(dict(zip(table.column_names, table.columns)), library)

    def to_dict(self, *, adjust: str | None = None) -> Json:
        """All the fits as strict JSON, with None for what is undefined.

        Args:
            adjust: As for `to_frame`.

        Returns:
            `title`, `kind`, `n_fits`, `keys`, `terms`, `errors`, `level`, `notes` and `fits`. Each of those has its
            `label` (by key), `n`, `sigma`, `r_squared`, for a window `forecast`, `reason` and `coefficients`.

        Examples:
            >>> lw.fit_many("mpg ~ wt", "examples/mtcars.csv", by="cyl").to_dict()["fits"][0]["label"]
            {'cyl': 4}
        """
        collection = self._collection
        estimates = collection.estimates
        every = slice(None)
        by_term = _by_term(collection, every, _adjusted_p(estimates, adjust))
        matrices = {name: matrix.tolist() for name, matrix in by_term.items()}
        by_fit = _by_fit(collection, every) | {"reason": estimates.reasons}
        labels = _labels(collection, every)
        fits = []
        for i in range(len(self)):
            fit: Json = {"label": {name: values[i] for name, values in labels.items()}}
            fit |= {name: values[i] for name, values in by_fit.items()}
            fit["coefficients"] = [
                {"term": estimates.terms[j]} | {name: matrix[i][j] for name, matrix in matrices.items()}
                for j in np.flatnonzero(estimates.in_model[i])
            ]
            fits.append(fit)
        return {
            "title": collection.title,
            "kind": collection.kind,
            "n_fits": len(self),
            "keys": list(labels),
            "terms": self.terms,
            "errors": self.errors,
            "level": self.level,
            "fits": plain(fits),
            "notes": plain(self.notes),
        }

    def write(self, path: str | os.PathLike[str] | IO[bytes], *, adjust: str | None = None) -> None:
        """Write the table of `to_frame`, a part at a time. What is undefined is left empty.

        Args:
            path: A .csv or .parquet file, or an open binary file for CSV.
            adjust: As for `to_frame`.

        Examples:
            >>> import io
            >>> file = io.BytesIO()
            >>> lw.fit_many("mpg ~ wt", "examples/mtcars.csv", by="cyl").write(file)
            >>> len(file.getvalue().splitlines())
            7
        """
        from ...data.table_writing import write_tables

        write_tables(_tidy_tables(self._collection, adjust), path, inputs=self._collection.files)

    def summary(self, lags: int | None = None) -> Across:
        """Each term across the fits: its spread, and its mean with the standard error of Fama and MacBeth.

        That error treats the fits as independent draws, so windows and models of the same rows get none.

        Args:
            lags: For fits by period, makes the errors Newey and West's, with so many lags along the labels.

        Returns:
            A row for each term.

        Examples:
            >>> fits = lw.fit_many("I(1e4 * fatal / pop) ~ beertax", "examples/fatalities.csv", by="year")
            >>> mean = fits.summary()["beertax"]
            >>> mean.fits, round(mean.estimate, 3), round(mean.std_error, 3)
            (7, 0.377, 0.045)
        """
        return summarise_terms(self._collection, lags)

    def plot(self, of: str | Sequence[str] | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Each term's estimates with their intervals.

        Windows, groups by date and quantiles are drawn as curves with bands. Other fits make a forest plot or, if
        there are more than 50, a curve in order of size.

        Args:
            of: A term or a list of them. By default, all but the intercept.
            ax: Matplotlib axes to draw one term in.

        Returns:
            A figure with a panel for each term.

        Examples:
            >>> len(lw.fit_many("mpg ~ wt + hp", "examples/mtcars.csv", by="cyl").plot().axes)
            2
        """
        return plot_fits(self._collection, of, ax)

    def save(self, path: str | os.PathLike[str]) -> NoReturn:
        """Refuse, since a model file holds one model. `write` keeps the numbers, and `fits[label].save` one model.

        Args:
            path: Nothing is written to it.

        Examples:
            >>> lw.fit_many("mpg ~ wt", "examples/mtcars.csv", by="cyl").save("fits.json")
            Traceback (most recent call last):
            leastwise.core.errors.OptionError: A model file holds one fit: use fits[label].save, or fits.write.
        """
        raise OptionError("A model file holds one fit: use fits[label].save, or fits.write.")

    def _title(self) -> str:
        return self._collection.title

    def _parts(self) -> list[Part]:
        indices = np.arange(len(self))
        if len(self) > _MOST_PRINTED:
            indices = np.r_[indices[:_PRINTED_AT_AN_END], indices[-_PRINTED_AT_AN_END:]]
        some = self._collection.estimates.part(indices)
        terms = list(some.terms)
        if len(terms) > _MOST_TERMS:
            terms = [term for term in terms if term != "Intercept"][:_MOST_TERMS]
        labels = _labels(self._collection, indices)
        columns = [
            (", ".join(labels), list(map(_printed_label, zip(*labels.values())))),
            ("n", list(map(count, some.n))),
        ]
        columns += [(term, _printed_estimates(some, some.terms.index(term))) for term in terms]
        has_mark = any(NOT_ESTIMABLE in cell for _, cells in columns[2:] for cell in cells)
        if np.isfinite(some.r_squared).any():
            columns.append(("R-squared", list(map(notation.r_squared, some.r_squared))))
        header, cells = zip(*columns)
        rows = list(zip(*cells))
        if len(some) < len(self):
            rows.insert(_PRINTED_AT_AN_END, ("…", *[""] * (len(header) - 1)))
        errors = listed(map(_printed_kind, self.errors.split(", ")))
        parts: list[Part] = [f"{counted(len(self), 'fit')}, with {errors} standard errors in brackets"]
        parts.append(Table(header, rows))
        if hidden := [term for term in some.terms if term not in terms]:
            parts.append(f"Not shown: {listed(hidden)}.")
        if hidden or len(some) < len(self):
            parts.append(f"The whole table comes from {spelt('to_frame() or write()', '--output')}.")
        return [*parts, NOT_ESTIMABLE_LEGEND] if has_mark else parts


def collection_of(fits: Fits[FitType]) -> Collection:
    return fits._collection


def _printed_kind(kind: str) -> str:
    return kind.upper() if kind.startswith(("hc", "hac", "cr")) else _KINDS.get(kind, kind)


def _printed_label(values: Sequence[object]) -> str:
    label = ", ".join(UNDEFINED if value is None else str(value) for value in values)
    return shortened(label, _LONGEST_LABEL)


def _printed_estimates(estimates: Estimates, j: int) -> list[str]:
    """One term's estimate in each fit, with its standard error."""
    cells = []
    for i, coef in enumerate(estimates.coef[:, j]):
        if np.isfinite(coef):
            mark = "" if estimates.estimable[i, j] else f" {NOT_ESTIMABLE}"
            cells.append(f"{number(coef, 5)} ({number(estimates.std_error[i, j], 3)}){mark}")
        else:
            cells.append(UNDEFINED if estimates.in_model[i, j] else "")
    return cells


def _tidy_tables(collection: Collection, adjust: str | None) -> Iterator["pa.Table"]:
    """The tidy table in runs of fits, all of one schema. Undefined numbers are NaN."""
    import pyarrow as pa

    estimates = collection.estimates
    adjusted = _adjusted_p(estimates, adjust)
    keys = []
    for name, key in zip(_key_names(collection), collection.keys):
        is_text = key.values.dtype == object
        keys.append(
            (name, key.codes, pa.array(list(map(str, key.values)), pa.string()) if is_text else pa.array(key.values))
        )
    terms = pa.array(estimates.terms, pa.string())
    size = max(_RUN_ROWS // max(len(terms), 1), 1)
    for first in range(0, len(collection), size):
        run = slice(first, first + size)
        fits, indices = np.nonzero(estimates.in_model[run])
        columns = {}
        for name, codes, values in keys:
            columns[name] = values.take(pa.array(codes[run][fits], mask=codes[run][fits] < 0))
        columns["term"] = terms.take(indices)
        columns |= {name: matrix[fits, indices] for name, matrix in _by_term(collection, run, adjusted).items()}
        columns |= {name: values[fits] for name, values in _by_fit(collection, run).items()}
        columns["reason"] = pa.array(estimates.reasons[run], pa.string()).take(fits)
        yield pa.table(columns)


def _by_term(collection: Collection, fits: slice, adjusted: Array | None) -> dict[str, Array]:
    """The table's numbers that differ by term, each as a matrix of fits by terms."""
    estimates = collection.estimates.part(fits)
    margins = estimates.margins(collection.level)
    numbers = {"estimate": estimates.coef, "std_error": estimates.std_error, "t": estimates.t, "p": estimates.p}
    if adjusted is not None:
        numbers["p_adjusted"] = adjusted[fits]
    numbers["ci_low"] = estimates.coef - margins
    numbers["ci_high"] = estimates.coef + margins
    numbers["estimable"] = estimates.estimable
    return numbers


def _by_fit(collection: Collection, fits: slice) -> dict[str, Array]:
    """The table's numbers that all the terms of a fit share."""
    estimates = collection.estimates
    numbers = {"n": estimates.n[fits], "sigma": estimates.sigma[fits], "r_squared": estimates.r_squared[fits]}
    if collection.forecast is not None:
        numbers["forecast"] = collection.forecast[fits]
    return numbers


def _adjusted_p(estimates: Estimates, method: str | None) -> Array | None:
    """Each p-value adjusted among those of the same term, in all the fits where that is estimable."""
    require_choice("adjust", method, [*ADJUSTMENTS, None])
    if method is None:
        return None
    p = np.where(estimates.estimable, estimates.p, np.nan)
    for j in range(p.shape[1]):
        p[:, j] = adjust_p(p[:, j], method)
    return p


def _key_names(collection: Collection) -> list[str]:
    """The keys' names in a table. One that another column has, as a time called t does, gets the ending _key."""
    names: list[str] = []
    for key in collection.keys:
        name = key.name
        while name in (*_OF_TERM, *_OF_FIT, *names):
            name += "_key"
        names.append(name)
    return names


def _labels(collection: Collection, fits: Array | slice) -> dict[str, list[object]]:
    """Each key's values for some fits, as JSON holds them: dates and losses are text."""
    labels = {}
    for name, key in zip(_key_names(collection), collection.keys):
        column = key.column(fits)
        if column.dtype.kind == "M":
            values = [None if np.isnat(value) else spelling(value) for value in column]
        else:
            values = [value if isinstance(value, int | float | None) else str(value) for value in column.tolist()]
        labels[name] = plain(values)
    return labels
