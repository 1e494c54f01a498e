"""The table that means, slopes and their pairs come in: its comparisons and its plot."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from ...core.canvas import Axes, Figure
from ...core.errors import Note, OptionError, Unsupported, issue, listed, require_choice
from ...core.front import option, options
from ...core.interval_plots import EffectPanel, Forest, Series, effects_figure, forest_figure
from ...core.notation import confidence_level, number
from ...core.page import Part
from ...core.result import Result
from ...data.columns import Dates, number_label
from ...inference.contrasts import Contrasts
from ...inference.covariance import Errors
from ...inference.multiple_comparisons import ADJUSTMENTS
from ...inference.tails import t_critical
from ...model.fitted import FittedModel
from ...model.link import IDENTITY
from ...numerics.types import Array
from ..back_transform import BackTransform
from .estimates import Estimate, Family, cells_of, column_names, errors_line, printed_table, rows_of, unused_name
from .predictors import Given, Predictors, Value, require_small, spellings

MOST_SERIES = 8
_MOST_NAMES = 100
_METHODS = {
    "tukey": "P-values and intervals by Tukey's method",
    "dunnett": "P-values and intervals by Dunnett's method",
    "bonferroni": "P-values and intervals by Bonferroni's method",
    "holm": "P-values by Holm's method, and intervals by Bonferroni's",
    "bh": "P-values by Benjamini and Hochberg's method, and intervals by Bonferroni's",
    "none": "P-values and intervals are not adjusted for the number of comparisons",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimates(Result):
    """A table from `Fit.means`, `Fit.slopes` or `pairs`. Iterate over its rows, or take a column as `table["p"]`.

    Attributes:
        kind: "means", "pairs", "slopes", "ratios" or "coefficients".
        title: What the rows estimate.
        details: What was held fixed, averaged over or adjusted for.
        formula: The fit's.
        errors: Which standard errors these are.
        level: Of the intervals.
        adjust: How p-values and intervals allow for the number of comparisons; "none" but for pairs.
        rows: The estimates.
        notes: Remarks, such as why a row is not estimable.
    """

    kind: str
    title: str
    details: tuple[str, ...]
    formula: str
    errors: Errors
    level: float
    adjust: str
    rows: tuple[Estimate, ...]
    notes: tuple[Note, ...]
    _family: Family

    def __iter__(self) -> Iterator[Estimate]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: int | slice | str) -> Any:
        if not isinstance(key, str):
            return self.rows[key]
        columns = self._columns()
        return columns[key] if key in columns else super().__getitem__(key)

    def pairs(self, adjust: str = "tukey", control: Given | Sequence[Given] | None = None) -> Estimates:
        """The differences within each `by` group: first − second, first − third and so on, or each − `control`.

        Args:
            adjust: "tukey" (against a control, its counterpart by Dunnett), "holm", "bonferroni", "bh" or "none".
            control: The level to compare the others with; for means over several predictors, a level of each.

        Returns:
            A table like this one, with p-values and intervals adjusted within each group.

        Examples:
            >>> fit = lw.fit("mpg ~ C(cyl) + wt", "examples/mtcars.csv")
            >>> [(row["contrast"], round(row.p, 3)) for row in fit.means("cyl").pairs()]
            [('4 - 6', 0.013), ('4 - 8', 0.003), ('6 - 8', 0.387)]
        """
        if self.kind == "pairs":
            raise Unsupported("pairs()", "a table that holds pairs already", "Call it on means or slopes.")
        if self.kind not in ("means", "slopes"):
            raise Unsupported("pairs()", f"a table of {self.kind}", "Call it on means or slopes.")
        result = table_of(_compare_pairs(self._family, adjust, control))
        issue(note for note in result.notes if note not in self.notes)
        return result

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw the estimates with their intervals. Means over two predictors give an interaction plot.

        Args:
            ax: Matplotlib axes to draw in.

        Returns:
            A Matplotlib figure.

        Examples:
            >>> fit = lw.fit("mpg ~ C(cyl) + wt", "examples/mtcars.csv")
            >>> fit.means("cyl").plot().savefig("means.png")
        """
        return _figure(self._family, self.rows, ax)

    def _title(self) -> str:
        return f"{self.title}: {self.formula}"

    def _parts(self) -> list[Part]:
        return [*errors_line(self.rows), printed_table(self.rows, tests=self.kind != "means"), *self.details]

    def _columns(self) -> dict[str, list[Value]]:
        records = list(map(cells_of, self.rows))
        return {name: [record[name] for record in records] for name in records[0]}

    def _record(self) -> Mapping[str, object]:
        labels = column_names(self.rows[0].labels)
        return {**super()._record(), "labels": labels, "rows": list(map(cells_of, self.rows))}


def table_of(family: Family) -> Estimates:
    rows, notes = rows_of(family)
    return Estimates(
        kind=family.kind,
        title=family.title,
        details=family.details,
        formula=family.model.design.title,
        errors=family.model.vcov.errors,
        level=family.level,
        adjust=family.adjust,
        rows=rows,
        notes=notes,
        _family=family,
    )


def _compare_pairs(family: Family, adjust: str, control: Given | Sequence[Given] | None) -> Family:
    require_choice("adjust", adjust, ["tukey", "dunnett", *ADJUSTMENTS])
    if adjust == "dunnett" and control is None:
        raise OptionError(f"Dunnett's method compares each level with a control. Name it with {option('control')}.")
    if adjust == "tukey" and control is not None:
        adjust = "dunnett"
    groups = family.groups()
    pairs = _pairs(family, groups, control)
    members = [(group[i], group[j]) for group in groups for i, j in pairs]
    first, second = np.array(members).T
    by = [name for name in family.labels[0] if name not in family.compared]
    heading = unused_name("pair" if family.kind == "slopes" else "contrast", by)
    to_ratios = family.link.of_differences
    means = family.contrasts if to_ratios else _linearised(family)
    sign = " / " if to_ratios else " - "
    labels = [
        {heading: _name(family, i) + sign + _name(family, j)} | {name: family.labels[i][name] for name in by}
        for i, j in members
    ]
    within = f", within each {listed(by)}" if len(groups) > 1 and adjust != "none" else ""
    return replace(
        family,
        kind="pairs",
        title=f"{_subject(family)} {family.title[0].lower()}{family.title[1:]}",
        contrasts=means.differences(first, second),
        labels=labels,
        compared=(heading,),
        details=(*family.details, _METHODS[adjust] + within) if len(pairs) > 1 else family.details,
        link=to_ratios or IDENTITY,
        adjust=adjust,
        members=members,
    )


def _pairs(family: Family, groups: list[list[int]], control: Given | Sequence[Given] | None) -> list[tuple[int, int]]:
    """The pairs to compare, as indices within a group."""
    size = len(groups[0])
    if size < 2:
        raise OptionError(f"There is nothing to compare. Name a category, or give {option('at')} several values.")
    require_small(len(groups) * (size * (size - 1) // 2 if control is None else size), family.model.design.width)
    if control is None:
        return list(combinations(range(size), 2))
    given = list(control) if isinstance(control, list | tuple) else [control]
    for index, row in enumerate(groups[0]):
        values = _values(family, row)
        matches = len(given) == len(values) and all(value in spellings(one) for value, one in zip(values, given))
        if matches or control == " ".join(values):
            return [(other, index) for other in range(size) if other != index]
    known = listed(repr(" ".join(_values(family, row))) for row in groups[0])
    raise OptionError(f"{options(control=control)} is not among the levels compared. Choose from {known}.")


def _values(family: Family, row: int) -> list[str]:
    values = (family.labels[row][name] for name in family.compared)
    return [value if isinstance(value, str) else number_label(value) for value in values]


def _name(family: Family, row: int) -> str:
    return operand(" ".join(_values(family, row)))


def operand(level: str) -> str:
    """A level, in brackets if it would not read as one side of a difference."""
    return f"({level})" if level.startswith("-") or " - " in level or " / " in level else level


def _subject(family: Family) -> str:
    back = family.link
    if not isinstance(back, BackTransform):
        return "Ratios of" if back.of_differences else "Differences of"
    added = (back.shift + (family.model.design.log_response == "log1p")) / abs(back.scale)
    return f"Ratios of {added:g} {'+' if back.scale > 0 else '-'}" if added else "Ratios of"


def _linearised(family: Family) -> Contrasts:
    """Contrasts with the values of the estimates themselves and, by the delta method, with their errors."""
    if family.link.is_linear:
        return family.contrasts
    eta = family.contrasts.values(family.model.solution)
    slopes = family.link.slope(eta)
    tangents = family.contrasts.matrix * slopes[:, None]
    tangents[:, -1] += family.link.mean(eta) - slopes * eta
    return Contrasts(tangents)


def _figure(family: Family, rows: Sequence[Estimate], ax: Axes | None) -> Figure:
    """Means, or one slope, are drawn along the first predictor that varies. Anything else is a forest plot."""

    if not any(row.estimable for row in rows):
        raise OptionError("No row of this table is estimable, so there is nothing to draw. Its notes say why.")
    varying = [name for name in rows[0].labels if len({row.labels[name] for row in rows}) > 1]
    one_slope = family.kind == "slopes" and set(varying) <= set(family.compared)
    titles = {"means": f"Adjusted {family.statistic}s", "slopes": "Average slopes", "pairs": "Comparisons"}
    title = titles.get(family.kind, family.title)
    if any(row.ci_low < row.ci_high for row in rows):
        title += f", {confidence_level(family.level)}{'' if family.adjust == 'none' else ' simultaneous'} intervals"
    if varying and (family.kind == "means" or one_slope):
        return effects_figure([_panel(family, rows, varying[0], varying[1:])], title, ax)
    return forest_figure(_forest(family, rows), title, ax)


def _panel(family: Family, rows: Sequence[Estimate], along: str, across: Sequence[str]) -> EffectPanel:
    """A series for each combination of the labels `across`."""
    values = list(dict.fromkeys(row.labels[along] for row in rows))
    predictors = Predictors(family.model.design)
    is_number = along not in family.groups_of_rows and predictors.varies(predictors.by_name[along])
    is_date = is_number and isinstance(values[0], str)
    positions = (
        Dates(np.array(values, "datetime64[us]")).days if is_date else values if is_number else range(len(values))
    )
    x_of = dict(zip(values, positions))
    groups: dict[str, list[Estimate]] = {}
    for row in sorted(rows, key=lambda row: x_of[row.labels[along]]):
        groups.setdefault(_described({name: row.labels[name] for name in across}), []).append(row)
    if len(groups) > MOST_SERIES:
        raise OptionError(
            f"The plot would have {len(groups):,} lines, and has colours for {MOST_SERIES}. Put the predictor with the "
            f"most levels first, or choose some with {option('at')}."
        )
    series = [
        Series(
            label=name,
            x=np.array([x_of[row.labels[along]] for row in group], float),
            estimate=_column(group, "estimate"),
            low=_column(group, "ci_low"),
            high=_column(group, "ci_high"),
        )
        for name, group in groups.items()
    ]
    return EffectPanel(
        x_name=along,
        y_name=_slope_name(rows[0]) if family.kind == "slopes" else family.response,
        series=series,
        levels=None if is_number else list(map(str, values)),
        x_is_date=is_date,
        zero_line=family.kind == "slopes",
    )


def _forest(family: Family, rows: Sequence[Estimate]) -> Forest:
    if len(rows) > _MOST_NAMES:
        raise OptionError(f"A plot has room for {_MOST_NAMES} estimates, not {len(rows):,}. Ask for fewer.")
    is_ratio = family.kind in ("pairs", "ratios") and not family.link.is_linear
    if family.kind == "ratios":  # an intercept is a baseline, and no ratio
        rows = rows[family.model.design.intercepts :] or rows
    quantity = {"means": "", "slopes": "Change in ", "pairs": "Ratio of " if is_ratio else "Difference in "}
    predictors = {*Predictors(family.model.design).by_name, *family.groups_of_rows}
    return Forest(
        names=[_row_name(row, predictors) for row in rows],
        estimate=_column(rows, "estimate"),
        low=_column(rows, "ci_low"),
        high=_column(rows, "ci_high"),
        are_ratios=is_ratio,
        x_name=quantity[family.kind] + family.response if family.kind in quantity else family.title,
    )


def _row_name(row: Estimate, predictors: Collection[str]) -> str:
    """Predictors that are set go by name and value, and the table's own labels by value alone."""
    own = [str(value) for name, value in row.labels.items() if name not in predictors and value != "slope"]
    chosen = _described({name: value for name, value in row.labels.items() if name in predictors})
    return ", ".join(filter(None, [": ".join(own), chosen])) or "overall"


def _slope_name(row: Estimate) -> str:
    term, contrast, *_ = row.labels.values()
    return f"Slope of {term}" if contrast == "slope" else f"{term}: {contrast}"


def _described(labels: Mapping[str, Value]) -> str:
    return ", ".join(f"{name} = {v if isinstance(v, str) else number(v, 4)}" for name, v in labels.items())


def _column(rows: Sequence[Estimate], name: str) -> Array:
    return np.array([getattr(row, name) for row in rows])


def series_of(model: FittedModel, x: Array, contrasts: Contrasts) -> Series:
    """A contrast at each x, with the fit's intervals."""
    found = contrasts.estimate(model.solution, model.vcov)
    margin = t_critical(model.level, found.df) * found.std_error
    return Series(x=x, estimate=found.value, low=found.value - margin, high=found.value + margin)
