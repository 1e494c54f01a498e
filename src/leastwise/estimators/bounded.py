"""Least squares with bounds on single coefficients, and any elastic net: exactly, by an active-set method.

It is that of Stark and Parker (1995). Each step holds some coefficients at their bounds, and is an ordinary fit of the
others from the moments.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar

import numpy as np

from ..core.errors import Note, OptionError, Unsupported, listed
from ..core.front import option, spelt
from ..core.notation import number
from ..core.schema import NUMBER, TEXT, Kind, Record, mapping_of, optional, record, tuple_of
from ..dataset.dataset import Dataset
from ..dataset.sample import Sample, gather
from ..formula.design import Design
from ..formula.hypotheses import no_such_term
from ..formula.terms import SpecialTerm
from ..inference.abilities import Ability
from ..inference.covariance import Classical, Covariance, NoErrors, Vcov, no_errors
from ..inference.goodness import Goodness
from ..inference.solution import Solution, State
from ..model import notes
from ..model.effects import solve_within_effects
from ..model.estimator import Description, Estimator, Tests
from ..model.link import IDENTITY
from ..model.minimisation import minimise
from ..model.objective import Objective, column_penalties
from ..numerics.block import Rows
from ..numerics.double import dot, plus, widen
from ..numerics.moments import Moments
from ..numerics.types import Array
from ..solvers.coordinate_descent import CoordinateDescent
from ..solvers.penalties import PENALTY, Bounds, ElasticNet, is_smooth, penalty_heading
from .least_squares import LeastSquares
from .penalised import Penalised

_WHILE_NONE_BINDS = frozenset(
    {Ability.CONFIDENCE_INTERVAL, Ability.PREDICTION_INTERVAL, Ability.TESTS, Ability.SCORES, Ability.LEVERAGE}
)
_FIX_THEM = "If you know such a coefficient beforehand, put its term in offset(), times that value."


@dataclass(frozen=True)
class BoundedState(State):
    binding: tuple[str, ...]  # the coefficients that their bounds hold


class _ClassicalUnlessBound(Classical):
    """The rows chose which bounds bind, so errors that take those coefficients as known would be too small."""

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        return no_errors(solution) if _binding(solution) else super().estimate(solution, rows)


@dataclass(frozen=True)
class Bounded(Estimator):
    name = "bounded"
    criterion = "squared error"
    link = IDENTITY
    special_terms = frozenset({SpecialTerm.OFFSET, SpecialTerm.ABSORBED, SpecialTerm.SLOPES})

    bounds: Bounds
    penalty: ElasticNet | None = None

    saved_options: ClassVar = {"bounds": mapping_of(tuple_of(optional(NUMBER))), "penalty": optional(PENALTY)}

    def __post_init__(self) -> None:
        if not isinstance(self.bounds, Mapping):
            raise OptionError(f"bounds must map terms to pairs, as in {{'price': (None, 0)}}, not {self.bounds!r}.")
        object.__setattr__(self, "bounds", {str(name): _checked(name, pair) for name, pair in self.bounds.items()})

    @property
    def abilities(self) -> frozenset[Ability]:
        of_any = Penalised(ElasticNet(1.0)).abilities - {Ability.SQUARED_ERROR}
        return of_any if self.penalty else of_any | _WHILE_NONE_BINDS

    @property
    def remedies(self) -> dict[Ability, str]:
        return dict.fromkeys(Ability, f"Fit without {option('bounds')}{' or a penalty' if self.penalty else ''}.")

    def shortfall(self, solution: Solution, ability: Ability) -> Unsupported | None:
        if ability in _WHILE_NONE_BINDS and (binding := _binding(solution)):
            return Unsupported(ability.value, f"a bound that binds, as on {listed(binding)}", _FIX_THEM)
        return None

    @property
    def default_covariance(self) -> Covariance:
        return NoErrors() if self.penalty else _ClassicalUnlessBound()

    @property
    def direct(self) -> Estimator:
        return LeastSquares()

    @property
    def saved_state(self) -> Kind:
        return record(BoundedState, binding=tuple_of(TEXT))

    def sample(self, dataset: Dataset) -> Sample:
        sample = gather(dataset, penalised=self.penalty is not None and dataset.design.width > 1_000)
        if sample.moments is None:
            raise Unsupported(option("bounds"), "over 1,000 wide or sparse columns", f"Use {option('positive')}.")
        return sample

    def solve(self, sample: Sample) -> Solution:
        return solve_within_effects(sample, self._solve)

    def _solve(self, sample: Sample) -> Solution:
        design = sample.design
        low, high = self._limits(sample)
        penalty = replace(self.penalty, positive=False) if self.penalty and self.penalty.alpha else None
        solution = _minimum(sample, penalty)
        _require_separable(design, solution, low, high)
        held = np.zeros(len(low), bool)
        if not np.array_equal(solution.coef[0], solution.coef[0].clip(low, high)) or (low == high).any():
            sample = sample.refined() if sample.can_refine else sample
            found, held = _active_set(sample, penalty, solution.coef[0], low, high)
            df_model = found.goodness.df_model - held[0]
            centred = solution.goodness.centred
            goodness = Goodness.of(sample.profile, df_model=df_model, rss=found.goodness.rss, centred=centred)
            solution = replace(solution, coef=found.coef, goodness=goodness, convergence=found.convergence)
            solution = replace(solution, notes=found.notes)
        binding = tuple(design.names[slot] for slot in np.flatnonzero(held))
        remarks = [*solution.notes, *notes.on_solution(design, solution)]
        if binding and not self.penalty:
            message = f"A bound binds, so the estimates are not normal and have no standard errors. {_FIX_THEM}"
            remarks.append(Note("binding", message))
        return replace(solution, history=None, state=BoundedState(binding), notes=tuple(remarks))

    def _limits(self, sample: Sample) -> tuple[Array, Array]:
        """The bounds by slot. Those of a penalty's `positive` are among them."""
        design = sample.design
        low = np.full(design.width + 1, -np.inf)
        high = -low
        if self.penalty:
            low[1:][column_penalties(design, sample.profile, self.penalty)[2]] = 0.0
        for name, (least, most) in self.bounds.items():
            slots = [0] if name == "Intercept" and design.intercept else design.slots_named(name)
            if not slots:
                raise OptionError(no_such_term(name, design.names[design.shown]))
            low[slots] = np.maximum(low[slots], -np.inf if least is None else least)
            high[slots] = np.minimum(high[slots], np.inf if most is None else most)
        if crossed := [design.names[slot] for slot in np.flatnonzero(low > high)]:
            raise OptionError(f"No value of {listed(crossed)} meets all of its bounds. Loosen one.")
        return low, high

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        bounds = ", ".join(_written(name, *pair) for name, pair in self.bounds.items())
        setting = [f"Bounds: {bounds}", f"At a bound: {listed(_binding(solution), 20) or 'none'}"]
        method = penalty_heading(self.penalty) if self.penalty else "Least squares"
        return Description(heading=f"{method}, with bounds", setting=setting)

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        return {"bounds": self.bounds, "binding": _binding(solution)}


def _binding(solution: Solution) -> tuple[str, ...]:
    state = solution.state.innermost
    assert isinstance(state, BoundedState)
    return state.binding


def _checked(name: str, pair: object) -> tuple[float | None, float | None]:
    """Two bounds as plain numbers, with None for an infinite one."""
    ends = list(pair) if isinstance(pair, tuple | list | np.ndarray) else []
    if len(ends) != 2 or not all(end is None or (isinstance(end, Real) and not math.isnan(end)) for end in ends):
        raise OptionError(f"The bounds of {name} must be (low, high), each a number or None, not {pair!r}.")
    low = -math.inf if ends[0] is None else float(ends[0])
    high = math.inf if ends[1] is None else float(ends[1])
    if low > high or low == math.inf or high == -math.inf:
        order = spelt("(low, high)", "LOW,HIGH")
        raise OptionError(f"No number is at least {low:g} and at most {high:g}. Give the bounds of {name} as {order}.")
    return None if math.isinf(low) else low, None if math.isinf(high) else high


def _written(name: str, low: float | None, high: float | None) -> str:
    if high is None:
        return f"{name} free" if low is None else f"{name} >= {number(low)}"
    return f"{name} <= {number(high)}" if low is None else f"{number(low)} <= {name} <= {number(high)}"


def _require_separable(design: Design, solution: Solution, low: Array, high: Array) -> None:
    """Refuse a bound on a coefficient that others can stand in for. Overwrites those of a column of zeros with none."""
    factor = solution.unpenalised_factor
    for alias in factor.aliases if factor else ():
        slots = np.flatnonzero(alias)
        if len(slots) == 1:
            low[slots], high[slots] = -np.inf, np.inf
        elif np.isfinite([low[slots], high[slots]]).any():
            names = listed(design.names[slot] for slot in slots)
            raise Unsupported(option("bounds"), f"{names}, which depend on each other exactly", "Leave one out.")


def _minimum(sample: Sample, penalty: ElasticNet | None) -> Solution:
    return minimise(Objective.of(sample, penalty), None if is_smooth(penalty) else CoordinateDescent(tol=1e-14))


def _active_set(
    sample: Sample, penalty: ElasticNet | None, start: Array, low: Array, high: Array
) -> tuple[Solution, Array]:
    """The minimum within the bounds, from that without them, and which slots are held."""
    coef = start.clip(low, high)
    held = (coef != start) | (low == high)
    visited = set()
    while True:
        solution = _holding(sample, penalty, held, coef)
        target = solution.coef[0]
        limit = target.clip(low, high)
        if len(outside := np.flatnonzero(limit != target)):  # go as far as the first bound on the way, and hold that
            shares = (limit - coef)[outside] / (target - coef)[outside]
            first = outside[shares.argmin()]
            coef = (coef + shares.min() * (target - coef)).clip(low, high)
            coef[first] = limit[first]
            held[first] = True
            continue
        coef = target
        inward = 1.0 * (held & (coef < high)) - (held & (coef > low))
        gains = _rates_of_descent(sample, penalty, solution.coef, inward)
        # The objective falls from one such minimum to the next, so only rounding can lead back to one.
        if gains.max() <= 0 or (key := np.where(held, coef, np.inf).tobytes()) in visited:
            return solution, held
        visited.add(key)
        held[gains.argmax()] = False


def _holding(sample: Sample, penalty: ElasticNet | None, held: Array, coef: Array) -> Solution:
    """The minimum over the slots that are not held: the fit of their columns to what the others leave."""
    assert sample.moments
    fixed = widen(np.where(held, coef, 0.0))
    moments = _with_residuals(sample.moments, fixed)
    if held[0]:  # sums about zero, with means of zero, leave the intercept nothing to fit
        table = moments.about_zero()
        table[:, 0, 1:] = 0.0
        moments = replace(moments, table=table)
    free = moments.select([*np.where(held[1:], -1, np.arange(len(held) - 1)), len(held) - 1])
    as_read = sample.as_read or sample.profile
    rest = Sample(design=sample.design, options=sample.options, dataset=None, summary=free, as_read=as_read)
    solution = _minimum(rest, penalty)
    return replace(solution, coef=np.where(held, fixed, solution.coef))


def _with_residuals(moments: Moments, coef: Array) -> Moments:
    """The moments with y − [1 x]·coef in place of the response y."""
    combination = np.c_[-coef, [1.0, 0.0]]
    products = dot(moments.table[:, :, 1:], combination[:, 1:])
    products[:, -1:] = dot(products[:, None, 1:], combination[:, 1:])
    products[:, :1] = plus(products[:, :1], combination[:, :1])
    table = moments.table.copy()
    table[:, -1] = table[:, :, -1] = products
    return replace(moments, table=table)


def _rates_of_descent(sample: Sample, penalty: ElasticNet | None, coef: Array, directions: Array) -> Array:
    """How fast the objective falls as each coefficient moves up (1) or down (−1), for a column of unit size."""
    assert sample.moments
    residuals = _with_residuals(sample.moments, coef)
    means = np.r_[1.0, residuals.mean[:-1]]
    rates = directions * (np.r_[0.0, residuals.cross[-1, :-1]] / residuals.weight + means * residuals.mean[-1])
    if penalty:
        l1, l2, _ = column_penalties(sample.design, sample.as_read or sample.profile, penalty)
        outward = directions[1:] * coef[0, 1:]
        rates[1:] -= penalty.alpha * (l2 * outward + np.where(outward < 0, -l1, l1))
    sizes = np.r_[1.0, sample.profile.spread(sample.design.intercept)[:-1]]
    return np.asarray(rates / np.where(sizes > 0, sizes, 1.0))
