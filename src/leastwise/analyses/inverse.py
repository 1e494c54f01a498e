"""Inverse prediction: the value of one predictor that gives a response, as in a calibration curve or an ED50.

The interval holds each x whose own interval covers the response, which for a straight line is Fieller's. It is found
by search, so it serves any curve. The search covers all numbers, since a saved model knows the range of its columns,
such as log(x), and not that of x.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..core.errors import Note, OptionError, Unsupported, counted, listed, require_choice, require_number
from ..core.front import option, options, spelt
from ..core.notation import confidence_level, number
from ..core.page import Part, Table
from ..core.result import Columns, Result, columns_of
from ..dataset.options import RowOptions
from ..dataset.screening import lenient_batches
from ..inference.abilities import Ability
from ..inference.covariance import Errors, Vcov
from ..inference.goodness import NAN
from ..model.fitted import FittedModel
from ..model.link import Link
from ..model.rows import rows_to_predict
from ..numerics.types import Array
from .back_transform import link_for, log_scale_note
from .effects.means import covariates
from .effects.predictors import Predictors
from .prediction import INTERVALS, Caveats, Predictor, attempt

_DECADES = 24  # the search reaches from 1e-24 to 1e24 on each side of a centre
_SECTIONS = 32  # of a bracket, in each round
_MOST_TURNS = 20
Span = tuple[float, float]


@dataclass(frozen=True, repr=False, kw_only=True)
class Inverse(Result):
    """The value of a predictor that gives a response, from `Fit.inverse`.

    Attributes:
        predictor: Its name.
        estimate: Its value: the root within the training range, or else the nearest, if possible with no turn of the
            curve before it. NaN if there is no single one.
        ci_low: The lower end of the interval. It may be infinite.
        ci_high: The upper end.
        roots: All values at which the curve gives the response.
        region: The low and high end of each stretch of values that agree with the response, however far away.
        y: The response, or its replicates.
        at: The values of the other predictors.
        kind: "prediction" if the response was measured, and "confidence" if it is the curve's own value.
        level: Of the interval.
        notes: Remarks, such as that the interval is unbounded.
    """

    predictor: str
    estimate: float
    ci_low: float
    ci_high: float
    roots: tuple[float, ...]
    region: tuple[Span, ...]
    y: tuple[float, ...]
    at: Mapping[str, object]
    kind: str
    level: float
    notes: tuple[Note, ...]
    _heading: str

    def _title(self) -> str:
        return self._heading

    def _columns(self) -> Columns:
        return columns_of([self], "predictor", "estimate", "ci_low", "ci_high")

    def _parts(self) -> list[Part]:
        header = ["Predictor", "Estimate", *(f"{confidence_level(self.level)} {end}" for end in ("low", "high"))]
        cells = [self.predictor, *map(_written, (self.estimate, self.ci_low, self.ci_high))]
        given = [f"At {listed(f'{name} = {value}' for name, value in self.at.items())}"] if self.at else []
        return [*given, Table(header, [cells])]


@dataclass(frozen=True, kw_only=True)
class _Curve:
    """The linear predictor and its interval, as functions of one predictor."""

    model: FittedModel
    name: str
    at: Mapping[str, object]
    kind: str
    level: float
    weight: float | str | None = None  # of the response: a number, or an expression of the columns

    def __call__(self, x: Array) -> Array:
        """The estimates, the lower ends and the upper ends. They are NaN where a term has no value."""
        return self.with_caveats(x)[0]

    def with_caveats(self, x: Array) -> tuple[Array, Caveats]:
        design = self.model.design
        columns = {name: [value] * len(x) for name, value in self.at.items()} | {self.name: x}
        new = columns if design.matrix_width is None else np.array([columns[own] for own in design.names[1:]], float).T
        weights = np.full(len(x), self.weight) if isinstance(self.weight, float) else self.weight
        rows = rows_to_predict(self.model, new, weights, lenient=True, interval=self.kind)
        predictor = Predictor.of(self.model, rows, self.kind, self.level, None, on="link")
        stacks, caveats = zip(*(attempt(predictor, batch) for batch in lenient_batches(rows, None)))
        return np.hstack(stacks), reduce(Caveats.merge, caveats)

    def centre(self) -> float:
        """A value amid the training rows: that at which the curve is best known."""
        classical = Vcov(errors=Errors("classical", math.inf), variance=self.model.vcov.variance or 1.0)
        plain = replace(self, model=replace(self.model, vcov=classical), kind="confidence", weight=None)
        centre = 0.0
        for _ in range(12):  # each round gains about a digit
            x = _around(centre, per_decade=4)
            (_, low, high), caveats = plain.with_caveats(x)
            if np.isnan(low).all():
                reason = caveats.refused.most_common(1)[0][0] if caveats.refused else "it has no standard errors"
                raise OptionError(f"The fit has no interval at any value of {self.name}: {reason}.")
            centre = float(x[np.nanargmin(high - low)])
        return centre


def invert(
    model: FittedModel,
    y: float | Sequence[float],
    of: str | None,
    at: Mapping[str, object] | None,
    kind: str | None,
    level: float | None,
    weights: float | None,
    back_transform: str | None,
) -> Inverse:
    link = link_for(model, back_transform)
    require_choice("kind", kind, [*INTERVALS, None])
    kind = kind or ("prediction" if model.can(Ability.PREDICTION_INTERVAL) else "confidence")
    model.require(INTERVALS[kind])
    if model.design.formula.shifts:
        raise Unsupported("Inverse prediction", "lags", "Make the lagged values columns of their own.")
    readings = _readings(y, kind)
    name, at = _unknown_and_given(model, of, at or {}, kind)
    linear = np.array([_on_link_scale(link, kind, reading) for reading in readings])
    curve = _Curve(model=model, name=name, at=at, kind=kind, level=model.level if level is None else level)
    of_one = _for_readings(replace(curve, level=0.999), linear.mean(keepdims=True), weights) if readings[1:] else None
    if kind == "prediction":
        curve = _for_readings(curve, linear, weights)
    elif weights is not None:
        raise Unsupported(option("weights"), "a response that has no error of its own", "Leave it out.")
    centre = curve.centre()
    roots, region = _search(curve, float(linear.mean()), centre)
    estimate, (low, high), notes = _conclusion(curve, roots, region, centre)
    if of_one and np.ptp(linear) > np.ptp(of_one(np.array([estimate]))):
        message = "The readings differ far more than replicates should. For different samples, ask for each by itself."
        notes.append(Note("unlike_readings", message, warn=True))
    if model.design.log_response and link.is_linear:
        notes.append(log_scale_note(model, "The value of y is taken to be"))
    what = "one reading" if len(readings) == 1 else f"the mean of {counted(len(readings), 'reading')}"
    what = what if kind == "prediction" else f"the {model.estimator.statistic} response"
    return Inverse(
        predictor=name,
        estimate=estimate,
        ci_low=low,
        ci_high=high,
        roots=tuple(roots),
        region=tuple(region),
        y=readings,
        at=at,
        kind=kind,
        level=curve.level,
        notes=(*model.failures, *notes),
        _heading=f"Inverse prediction from {what}, {listed(map(number, readings))}: {model.design.title}",
    )


def _readings(y: float | Sequence[float], kind: str) -> tuple[float, ...]:
    values = np.atleast_1d(y)
    if values.ndim > 1 or values.dtype.kind not in "iuf" or not values.size or not np.isfinite(values).all():
        raise OptionError(f"{option('y')} takes a finite number, or several for replicates of one sample; not {y!r}.")
    if kind == "confidence" and values.size > 1:
        raise Unsupported("Replicates", "an interval for the mean response", "Ask for each value by itself.")
    return tuple(values.astype(float).tolist())


def _unknown_and_given(
    model: FittedModel, of: str | None, at: Mapping[str, object], kind: str
) -> tuple[str, dict[str, object]]:
    """The predictor to solve for, and a value for each of the others."""
    if not isinstance(at, Mapping) or any(np.asarray(value).ndim for value in at.values()):
        raise OptionError(f"{option('at')} takes one value for each of the other predictors.")
    design = model.design
    predictors = Predictors(design)
    columns = design.formula.predictors if design.matrix_width is None else design.names[1:]
    columns = tuple(name for name in columns if name != "pi" or name in design.roles)
    if unknown := [name for name in at if name not in (*columns, *model.options.roles)]:
        raise OptionError(f"The model has no predictor {unknown[0]!r}. It reads {listed(columns)}.")
    numbers = [one.name for one in predictors.main if predictors.varies(one) and one.name not in at]
    name = predictors.find(of).name if of is not None else next(iter(numbers), None)
    if name not in numbers:
        raise OptionError(f"Inverse prediction needs a numeric predictor that {option('at')} leaves open.")
    of_variance = filter(None, (model.options.variance_by, model.options.visits)) if kind == "prediction" else ()
    if lacking := [other for other in (*columns, *of_variance) if other != name and other not in at]:
        example = spelt(f"at={{{lacking[0]!r}: ...}}", f"--at {lacking[0]}=...")
        no_level = f" For no level's effects, pass {spelt('random=False', '--no-random')}."
        is_level = bool(design.formula.random) and any(other not in predictors.by_name for other in lacking)
        raise OptionError(f"To solve for {name}, give {listed(lacking)} a value, as in {example}.{no_level * is_level}")
    return name, dict(at)


def _on_link_scale(link: Link, kind: str, y: float) -> float:
    if link.is_linear:
        return y
    function = link.observed if kind == "prediction" else link.mean
    with np.errstate(all="ignore"):
        found = _boundaries(lambda eta: function(eta) > y, _around(0.0, per_decade=4))
        found = found[np.isclose(function(found), y, atol=1e-15) & (np.abs(link.slope(found)) > 1e-300)]
    if not found.size:
        raise OptionError(f"This model's response never reaches {y:g}. Give a value within its range.")
    return float(found[-1])


def _for_readings(curve: _Curve, readings: Array, weight: float | None) -> _Curve:
    """The curve whose interval is for the mean of some replicates. Their spread joins the estimate of σ²."""
    model = curve.model
    count = len(readings)
    if weight is None and (text := model.options.weights):
        at = {**curve.at, model.design.response: float(readings.mean())}
        is_expression = model.options.weights_are_expression
        if not {*RowOptions(weights=text, weights_are_expression=is_expression).roles} <= {curve.name, "pi", *at}:
            raise OptionError(f"The fit is weighted, so give a reading's weight too, as in {options(weights=1)}.")
        return replace(curve, at=at, weight=f"{count} * abs({text if is_expression else f'`{text}`'})")
    weight = 1.0 if weight is None else weight
    require_number("weights", weight, 0, ends="()")
    vcov = model.vcov
    if count > 1 and vcov.errors.kind == "classical" and not vcov.satterthwaite:
        df = vcov.errors.df + count - 1
        squares = vcov.errors.df * vcov.variance + weight / model.options.weight_unit * count * float(readings.var())
        model = replace(model, vcov=replace(vcov, errors=replace(vcov.errors, df=df), variance=squares / df))
    return replace(curve, model=model, weight=float(count * weight))


def _search(curve: _Curve, target: float, centre: float) -> tuple[list[float], list[Span]]:
    """Where the curve meets a value of the linear predictor, and the stretches in which its interval covers that."""
    x = np.union1d(_around(centre, per_decade=20), _around(0.0, per_decade=4))
    for _ in range(3):  # two roots may lie close together on either side of a turn
        rises = np.sign(np.diff(curve(x)[0]))
        turns = np.flatnonzero(rises[1:] * rises[:-1] < 0)
        turns = turns[np.argsort(np.abs(x[turns] - centre))[:_MOST_TURNS]]
        x = np.union1d(x, np.linspace(x[turns], x[turns + 2], _SECTIONS))
    roots = _boundaries(lambda x: curve(x)[0] > target, x)
    if roots.size:  # a step, a pole or the edge of a term's domain is no root
        scale = abs(target) + curve.model.solution.profile.spread(centred=False)[-1]
        roots = roots[np.abs(curve(roots)[0] - target) <= 1e-6 * (scale if curve.model.distribution is None else 1)]

    def covers(x: Array) -> Array:
        _, low, high = curve(x)
        return np.asarray(((low <= target) & (target <= high)) | np.isin(x, roots))

    x = np.union1d(x, roots)
    far = np.array([-np.inf, np.inf])[covers(x[[0, -1]])]
    ends = np.sort(np.r_[_boundaries(covers, x), far]).tolist()
    return roots.tolist(), list(zip(ends[::2], ends[1::2]))


def _around(centre: float, per_decade: int) -> Array:
    steps = np.logspace(-_DECADES, _DECADES, 2 * _DECADES * per_decade + 1)
    return np.unique(centre + np.r_[-steps, 0.0, steps])


def _boundaries(holds: Callable[[Array], Array], grid: Array) -> Array:
    """Where a condition changes between neighbours of a grid. Each is the last double at which it holds."""
    on_grid = holds(grid)
    changes = np.flatnonzero(on_grid[1:] != on_grid[:-1])
    inside = grid[changes + on_grid[changes + 1]]
    outside = grid[changes + on_grid[changes]]
    for _ in range(11 if changes.size else 0):  # which gain 55 bits
        points = np.linspace(inside, outside, _SECTIONS + 1)
        fails = ~holds(points.ravel()).reshape(points.shape)
        fails[0], fails[-1] = False, True
        first = fails.argmax(axis=0)
        inside, outside = np.take_along_axis(points, np.array([first - 1, first]), axis=0)
    return np.where(np.abs(inside) < 10.0**-_DECADES, 0.0, inside)


def _conclusion(curve: _Curve, roots: list[float], region: list[Span], centre: float) -> tuple[float, Span, list[Note]]:
    """The estimate and its interval. Roots and stretches that lie beyond the data give way to those within it."""
    name = curve.name
    known = covariates(curve.model, [name], None)[name] if curve.model.dataset else None

    def is_within(x: float) -> bool:
        if known:
            return known.low <= x <= known.high
        if math.isinf(x):
            return False
        values, caveats = curve.with_caveats(np.array([x]))
        return bool(np.isfinite(values[0, 0])) and not caveats.beyond_range[name]

    def remoteness(root: float) -> tuple[bool, float]:
        rises = np.diff(curve(np.linspace(centre, root, 1000))[0])
        return bool(rises.min() < 0 < rises.max()), abs(root - centre)

    within = list(filter(is_within, roots))
    chosen = within or sorted(roots, key=remoteness)[:1]
    near = [own for own in region if any(map(is_within, own)) or any(own[0] <= x <= own[1] for x in (centre, *chosen))]
    is_unbounded = not np.isfinite(near).all()
    near = region if is_unbounded else near
    messages = {}
    if not roots:
        messages["no_root"] = f"The curve gives this response at no value of {name}."
    elif not within:
        messages["extrapolation"] = f"The estimate is beyond the training range of {name}, where the curve is a guess."
    elif within[1:]:
        messages["several_roots"] = (
            f"The curve gives this response more than once, at {name} = {listed(map(number, within))}, so there is no "
            f"single estimate. Fit only a range in which it rises or falls, with {option('subset')}."
        )
    if is_unbounded:
        messages["unbounded"] = f"The interval is unbounded: the rows show too little effect of {name} to limit it."
    if near[1:]:
        stretches = listed(f"{_written(low)} to {_written(high)}" for low, high in near)
        messages["several_intervals"] = f"Within the interval, the values that agree with the response are {stretches}."
    notes = [Note(code, message, warn=True) for code, message in messages.items()]
    if known and known.is_date:
        notes.append(Note("days", f"{name} is given in days since 1970-01-01."))
    if others := [root for root in roots if root not in chosen]:
        notes.append(Note("other_roots", f"Beyond the data, it is also met at {name} = {listed(map(number, others))}."))
    if chosen and (beyond := curve.with_caveats(np.array(chosen))[1].beyond_range.keys() - {name}):
        notes.append(Note("extrapolation", f"The value of {listed(sorted(beyond))} is beyond the data.", warn=True))
    return chosen[0] if len(chosen) == 1 else NAN, (near[0][0], near[-1][1]) if near else (NAN, NAN), notes


def _written(value: float) -> str:
    return str(value) if math.isinf(value) else number(value)
