"""The columns that say how rows are used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.errors import FormulaError, OptionError, Unsupported
from ..core.front import option
from ..core.lazy import lazy
from ..data.columns import Argument, Role, is_argument, restored
from ..data.opening import ColumnLike
from ..data.source import Source
from ..formula.functions import counts_rows, is_learnt, validate
from ..formula.syntax import Node, names_in, parse_expression, walk
from .timeline import Timeline

Arrays = dict[str, ColumnLike]  # columns that were given as values, under the names made up for them
ColumnOption = str | ColumnLike | None
ClusterOption = ColumnOption | Sequence[str | ColumnLike]


@lru_cache(maxsize=64)
def parse_subset(text: str) -> Node:
    node = parse_expression(text)
    validate(text, node)
    for part in walk(node):
        if is_learnt(part):
            raise FormulaError(
                f"{option('subset')} and {option('weights')} cannot use {part}, which depends on the rows used. "
                "Make it a column of the data."
            )
    return node


def _is_expression(weights: str, source: Source) -> bool:
    """Whether the weights are an expression. A column of that name wins, and other text is a missing column."""
    if source.has(weights):
        return False
    try:
        return names_in(parse_expression(weights)) not in ([], [weights])
    except FormulaError:
        return False


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    """The names of the columns that say how rows are used. A row that misses any of these columns is dropped."""

    weights: str | None = None
    weights_are_expression: bool | None = None  # such as "1 / sd^2"; None until a source has settled it
    is_survey: bool = False  # then any weights are sampling weights
    strata: str | None = None  # a column, or a call of ifelse that joins some of its values
    frequency: str | None = None
    subset: str | None = None  # a condition
    clusters: tuple[str, ...] = ()
    order: str | None = None
    panel: str | None = None  # which unit's series a row is in
    variance_by: str | None = None  # which group's variance a row's error has
    visits: str | None = None  # the order, where its values are levels, which may be text
    folds: str | None = None  # a fold or a group for each row
    by: tuple[str, ...] = ()  # together they say which group a row is in, where each has a fit of its own
    required: tuple[str, ...] = ()  # former keys and predictors, which still decide which rows are used
    required_numbers: frozenset[str] = frozenset()  # those that are read as numbers, where a key's "NA" is a label
    weight_unit: float = 1.0  # the weights are divided by this
    subset_arrays: frozenset[str] | None = None  # the subset's columns that are arrays; None if only spelling tells
    timeline: Timeline | None = None  # how lagged columns are derived, once a formula has called for them

    @lazy
    def conditions(self) -> list[str]:
        """The columns that the subset reads."""
        names = names_in(self.condition) if self.condition else []
        return [restored(name) if self.subset_arrays is None or name in self.subset_arrays else name for name in names]

    @lazy
    def condition(self) -> Node | None:
        return parse_subset(self.subset) if self.subset else None

    @lazy
    def weights_expression(self) -> Node | None:
        return parse_subset(self.weights) if self.weights and self.weights_are_expression else None

    @lazy
    def strata_expression(self) -> Node | None:
        return parse_subset(self.strata) if self.strata and self.strata.startswith("ifelse(") else None

    @lazy
    def of_design(self) -> list[str]:
        """The columns that say how a survey's rows were drawn."""
        design = RowOptions(
            weights=self.weights,
            weights_are_expression=self.weights_are_expression,
            strata=self.strata,
            clusters=self.clusters,
        )
        return [name for name in design.roles if name != "pi"] if self.is_survey else []

    def settled_by(self, source: Source) -> "RowOptions":
        """The options, once the source has shown whether the weights, and groups such as "a:b", are its columns."""
        if self.by and (by := source.key_columns(self.by)) != self.by:
            return replace(self, by=by).settled_by(source)
        if "pi" in (self.weights, self.frequency, self.variance_by, *self.keys, *self.by):
            source.resolve("pi")  # it is the constant only within an expression
        if self.weights is None or is_argument(self.weights) or self.weights_are_expression is not None:
            return self
        return replace(self, weights_are_expression=_is_expression(self.weights, source))

    @property
    def weighting(self) -> dict[str, str | None]:
        """The columns that say what each row counts for, by their arguments."""
        if self.is_survey:
            return {"weights": None, "sampling": self.weights, "strata": self.strata, "frequency": None}
        return {"weights": self.weights, "frequency": self.frequency}

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(name for name in (*self.clusters, self.order, self.panel, self.folds) if name)

    @lazy
    def roles(self) -> dict[str, Role]:
        keys = (*self.required, *self.by, *self.clusters, self.panel, self.folds, self.variance_by, self.visits)
        roles: dict[str, Role] = {name: "key" for name in keys if name}
        roles.update((name, "number") for name in self.required if name in self.required_numbers)
        roles.update((name, "auto") for name in (*self.conditions, self.order) if name)
        if self.strata_expression:
            roles.update((name, "auto") for name in names_in(self.strata_expression))
        elif self.strata:
            roles.setdefault(self.strata, "key")
        if self.weights_expression:
            roles.update((name, "auto") for name in names_in(self.weights_expression))
        elif self.weights:
            roles[self.weights] = "number"
        if self.frequency:
            roles[self.frequency] = "number"
        return roles

    def with_keys(
        self, clusters: tuple[str, ...], order: str | None, folds: str | None = None, panel: str | None = None
    ) -> "RowOptions":
        """The options that choose the same rows, with other clusters, order and folds and, if given, other units."""
        panel = panel or self.panel
        former = (*self.required, *self.keys)
        required = tuple(dict.fromkeys(name for name in former if name not in (*clusters, order, panel, folds)))
        return replace(self, clusters=clusters, order=order, panel=panel, folds=folds, required=required)

    def for_other_data(self, replaced: "RowOptions | None" = None) -> "RowOptions":
        """The options less those given as arrays, which other data cannot hold. `replaced` gives weights anew."""
        if replaced and self.condition and counts_rows(self.condition):
            raise OptionError(f"The subset {self.subset!r} numbers the old rows, so it cannot choose among new ones.")
        replaced = replaced or NO_OPTIONS
        if self.is_survey and not all(map(is_named, self.of_design)):
            raise OptionError("This survey's design came as arrays, which the data does not hold. Fit with columns.")
        for kind in ("weights", "frequency"):
            name = getattr(self, kind)
            if name and not is_named(name) and not getattr(replaced, kind):
                raise OptionError(
                    f"This model's {kind} came as an array, which the data does not hold. Pass {kind}= to update; "
                    f"for anything else, fit with the name of a column as {kind}=."
                )
        return replace(
            self,
            weights=replaced.weights or self.weights,
            weights_are_expression=None if replaced.weights else self.weights_are_expression,
            frequency=replaced.frequency or self.frequency,
            subset=self.subset if all(map(is_named, self.conditions)) else None,
            clusters=tuple(filter(is_named, self.clusters)),
            order=self.order if self.order and is_named(self.order) else None,
            panel=self.panel if self.panel and is_named(self.panel) else None,
            variance_by=self.variance_by if self.variance_by and is_named(self.variance_by) else None,
            visits=self.visits if self.visits and is_named(self.visits) else None,
            folds=None,
            by=tuple(filter(is_named, self.by)),
            required=tuple(filter(is_named, self.required)),
        )


NO_OPTIONS = RowOptions()


def is_named(column: str) -> bool:
    """Whether a column was given by its name in the data, and not as an array."""
    return not is_argument(column)


def row_options(
    *,
    weights: ColumnOption = None,
    sampling: ColumnOption = None,
    strata: ColumnOption = None,
    frequency: ColumnOption = None,
    subset: ColumnOption = None,
    cluster: ClusterOption = None,
    order: ColumnOption = None,
    panel: ColumnOption = None,
    variance_by: ColumnOption = None,
    folds: ColumnOption = None,
) -> tuple[RowOptions, Arrays]:
    """The options that a call's arguments give. An array becomes a column that is named for its argument."""
    arrays: Arrays = {}
    is_survey = sampling is not None or strata is not None
    if is_survey and weights is not None:
        remedy = f"Give a survey's weights as {option('sampling')} alone."
        raise Unsupported(option("weights"), option("strata" if sampling is None else "sampling"), remedy)
    if not is_survey and weights is frequency is subset is cluster is order is panel is variance_by is folds is None:
        return NO_OPTIONS, arrays

    def name_of(column: str | ColumnLike, argument: str) -> str:
        if isinstance(column, str):
            return column
        name = Argument(argument)
        arrays[name] = column
        return name

    def optional(column: ColumnOption, argument: str) -> str | None:
        return None if column is None else name_of(column, argument)

    options = RowOptions(
        weights=optional(sampling, "sampling") if is_survey else optional(weights, "weights"),
        is_survey=is_survey,
        strata=optional(strata, "strata"),
        frequency=optional(frequency, "frequency"),
        subset=subset if subset is None or isinstance(subset, str) else f"`{name_of(subset, 'subset')}`",
        clusters=tuple(map(name_of, _cluster_columns(cluster), ("cluster", "cluster 2"))),
        order=optional(order, "order"),
        panel=optional(panel, "panel"),
        variance_by=optional(variance_by, "variance_by"),
        folds=optional(folds, "folds"),
    )
    return options, arrays


def frame_columns(values: Any) -> list[str | ColumnLike]:
    """The columns of a frame, or none for anything else. A Dask series has `columns` too."""
    if not hasattr(values, "columns") or getattr(values, "ndim", 2) == 1:
        return []
    return [values[name] for name in getattr(values, "column_names", values.columns)]


def _cluster_columns(cluster: Any) -> list[str | ColumnLike]:
    """A column for each way of clustering: from a name, an array, a short list of either, a frame or a matrix."""
    if cluster is None:
        return []
    if isinstance(cluster, list | tuple) and len(cluster) <= 5 and all(hasattr(c, "__len__") for c in cluster):
        columns = list(cluster)
    elif getattr(cluster, "ndim", 1) == 2 and not hasattr(cluster, "columns"):
        columns = list((cluster if isinstance(cluster, np.ma.MaskedArray) else np.asarray(cluster)).T)
    else:
        columns = frame_columns(cluster) or [cluster]
    if len(columns) > 2:
        raise OptionError(f"{option('cluster')} takes one or two columns, not {len(columns)}.")
    return columns
