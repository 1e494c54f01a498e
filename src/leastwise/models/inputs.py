"""From a call's arguments to rows: a formula with data, or X with y, and what says how rows are used."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.convert import library
from ..data.memory import MATRIX, Attached, MemorySource, to_matrix
from ..data.opening import is_table, open_source
from ..data.options import File
from ..data.source import Source
from ..errors import DataError, OptionError, require_choice
from ..formula.design import RESPONSE, Design, Use, matrix_formula
from ..formula.learn import expand, sketch
from ..formula.rows import Reader, SourceRows
from ..formula.syntax import names_in
from ..formula.terms import Formula, mentioned

NO_USE = Use()


def use_of(**given: Any) -> tuple[Use, dict[str, Any]]:
    """Each argument is a column's name or an array; arrays become columns named in brackets."""
    arrays: dict[str, Any] = {}
    names: dict[str, list[str]] = {}
    for option, value in given.items():
        for i, part in enumerate(_ways(value) if option == "cluster" else [] if value is None else [value]):
            name = part if isinstance(part, str) else f"({option}{' 2' * i})"
            if name is not part:
                arrays[name], name = part, f"`{name}`" if option == "subset" else name
            names.setdefault(option, []).append(name)
    if not names:
        return NO_USE, arrays
    clusters = tuple(names.pop("cluster", ()))
    return Use(clusters=clusters, **{option: found[0] for option, found in names.items()}), arrays


def _ways(cluster: Any) -> list[Any]:
    if cluster is None or isinstance(cluster, str):
        return [cluster] if cluster is not None else []
    if hasattr(cluster, "columns"):
        cluster = [cluster[name] for name in cluster.columns]
    elif getattr(cluster, "ndim", 1) == 2:
        cluster = list(cluster.T)
    if not isinstance(cluster, list | tuple) or len(cluster) > 5 or not all(hasattr(c, "__len__") for c in cluster):
        return [cluster]
    if len(cluster) > 2:
        raise OptionError(f"cluster= takes one or two columns, not {len(cluster)}.")
    return list(cluster)


def beside(data: Any, arrays: dict[str, Any], wanted: list[str], matrix: bool) -> Source:
    """The data, or a matrix of predictors, with some arrays as further columns."""
    if getattr(arrays.get(RESPONSE), "ndim", 1) == 2 and arrays[RESPONSE].shape[1] == 1:
        y = arrays[RESPONSE]
        arrays = arrays | {RESPONSE: y[y.columns[0]] if hasattr(y, "columns") else np.asarray(y)[:, 0]}
    if arrays and library(data) == "pandas":
        for name, values in arrays.items():
            if library(values) == "pandas" and hasattr(values, "index") and len(values) == len(data):
                index, own = values.index, data.index
                if not index.equals(own) and index.is_unique and index.isin(own).all():
                    raise DataError(
                        f"{name.strip('()')} has the data's index in another order. Reorder it, or pass its "
                        ".to_numpy() to match rows by position."
                    )
    if matrix and library(data) == "dask":
        from ..data.distributed import DaskSource

        return DaskSource.of_arrays({MATRIX: data, **arrays})
    if matrix:
        return MemorySource({MATRIX: data, **arrays})
    source = open_source(data, wanted)
    return Attached(source, arrays) if arrays else source


def open_model(formula: Any, data: Any, intercept: bool | None, **given: Any) -> tuple[Formula, Use, Source]:
    require_choice("intercept", intercept, [True, False, None])
    use, arrays = use_of(**given)
    if data is None:
        raise DataError("Give a formula and data, as in fit('y ~ x', 'file.csv'), or arrays, as in fit(X, y).")
    if not isinstance(formula, str):
        if isinstance(data, str):
            raise DataError("The formula comes first, as in fit('y ~ x', data). With X first, y must be its values.")
        arrays[RESPONSE], data = data, formula
        if not is_table(data):
            return matrix_formula(intercept is not False), use, beside(data, arrays, [], matrix=True)
        formula = f"`{RESPONSE}` ~ {'0 + ' * (intercept is False)}."
    elif intercept is not None:
        raise OptionError("intercept= is for arrays. In a formula, write '0 +' to leave the intercept out.")
    left, right = mentioned(formula)
    source = beside(data, arrays, [*left, *right, *use.roles], matrix=False)
    return expand(formula, source, use), use, source


def rows_of(formula: Formula, use: Use, source: Source, classes: bool = False) -> SourceRows:
    return SourceRows(source, Reader(sketch(formula, use, source, classes)))


def open_new(design: Design, data: Any, y: Any, response: bool, use: Use, arrays: dict[str, Any]) -> SourceRows:
    """More rows for a model that is already learnt. For a model of arrays, `data` is X or a pair (X, y)."""
    if (
        design.from_arrays
        and y is None
        and isinstance(data, tuple)
        and len(data) == 2
        and np.ndim(data[0])
        and response
    ):
        data, y = data
    if response and design.from_arrays == (y is None):
        wanted = (
            "both X and y: this model was fitted to arrays" if y is None else "data that holds the response, and no y"
        )
        raise DataError(f"Give {wanted}.")
    formula = design.formula
    if design.from_arrays and design.matrix_width is None and not is_table(data):
        matrix = to_matrix(data)
        if matrix.shape[1] != len(formula.dot):
            raise DataError(f"The model has {len(formula.dot)} predictors, but X has shape {matrix.shape}.")
        data = dict(zip(formula.dot, (matrix if isinstance(matrix, np.ndarray) else matrix.toarray()).T))
    if (
        design.matrix_width
        and library(data) in ("pandas", "polars")
        and set(getattr(data, "columns", ())) == {*design.names[1:]}
    ):
        data = data[list(design.names[1:])]
    if design.missing and isinstance(data, str | os.PathLike | File):
        data = data if isinstance(data, File) else File(data)
        data = replace(data, na=(*data.na, *design.missing))
    wanted_names = [*formula.predictors, *(names_in(formula.response) if response else ()), *use.roles]
    arrays = arrays | ({RESPONSE: y} if y is not None else {})
    source = beside(data, arrays, wanted_names, matrix=design.matrix_width is not None)
    return SourceRows(source, Reader(with_use(design, use), response=response))


def with_use(design: Design, use: Use) -> Design:
    return replace(design, use=use, roles={**use.roles, **design.roles})
