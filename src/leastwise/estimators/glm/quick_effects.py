"""A start for Newton's method with absorbed effects, on many rows in memory.

A regression projects every column on the dummies, to full precision. A step needs far less: one system, for the
coefficients and the effects together, solved only as closely as the step is good. So these steps are by conjugate
gradients, on rows that are sorted once by the largest factor, whose effects are eliminated exactly. Nothing rests on
them: the regression at their end judges where they stopped.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ...dataset.absorbed_sample import CODES
from ...dataset.dataset import HeldBlocks
from ...formula.design import observed_response
from ...model.weighted import with_response
from ...numerics.absorption.cells import Cells, sum_by_code
from ...numerics.absorption.levels import offsets_of, spans_of, to_registers
from ...numerics.absorption.solver import EffectsSolver
from ...numerics.block import Block, join, merge
from ...numerics.double import widen
from ...numerics.kernels.gram import gram_of_columns
from ...numerics.kernels.jit import bare_kernel
from ...numerics.parallel import in_parallel, serial_blas
from ...numerics.types import Array
from .likelihood import Likelihood
from .newton import Guess, Newton
from .regression import Point, selected
from .separation import CLEAR

T = TypeVar("T")
Members = tuple[Array, ...]  # a kernel's loop over a tuple is unrolled

_LEAST_ROWS = 20_000  # with fewer, the time is not worth saving
_PART_ROWS = 120_000
_MOST_PARTS = 16
_MOST_STEPS = 25
_MOST_ITERATIONS = 200  # of conjugate gradients, for one step
_SLOW = 0.65  # if an iteration leaves more than this share of the error, a better preconditioner pays
_TRIAL = 6  # iterations over which that share is measured
_LOOSEST = 0.03  # the share of its error that a step may leave
_SAFE = 1.5  # a step that moves no η by more than this, in units of the link, needs no look at the deviance
_WANTED = 1e-11  # of the root mean square error in η


@dataclass(frozen=True, eq=False)
class Approach:
    point: Point
    change: Point  # the last one, which is along any separation
    steps: int
    creeps: bool  # whether the steps had not settled


def approach(newton: Newton) -> Approach | None:
    """None unless the rows are many and in memory, and the link has a mean for every η."""
    blocks = newton.rows.held if isinstance(newton.rows, HeldBlocks) else []
    if sum(block.size for block in blocks) < _LEAST_ROWS or not newton.likelihood.is_unbounded:
        return None
    with serial_blas(), np.errstate(all="ignore"):
        return _descend(_System.of(newton, blocks))


def _descend(system: "_System") -> Approach | None:
    guess = Guess(system.newton.likelihood, system.newton.mean, own_share=0.5)
    values = system.solve(partial(_Part.begin, guess=guess), _LOOSEST)
    system.reduce(partial(_Part.propose, values=values))
    share = 1.0
    sizes = [1.0]
    error = 1.0  # the root mean square that is expected in η
    for _ in range(_MOST_STEPS):
        creeps = len(sizes) > 2 and 0.9 < sizes[-1] / sizes[-2] < 1.1  # as separation would have it for ever
        tolerance = CLEAR / 100 if creeps else min(max(sizes[-1] ** 2 / 2, _WANTED / error), _LOOSEST)
        change = system.solve(partial(_Part.advance, share=share, balance=sizes[-1] > _LOOSEST), tolerance)
        largest, mean_squares = np.transpose(system.reduce(partial(_Part.propose, values=change)))
        size = float(largest.max())
        if not np.isfinite(size):
            return None
        share = system.safe_share(size)
        values += share * change
        sizes.append(size)
        error = mean_squares.mean() ** 0.5 * max(size / 2, tolerance)
        if error <= 2 * _WANTED:
            break
        if creeps and max(system.reduce(lambda part: [part.largest_inward_move()])) < CLEAR * size:
            break
    point = system.point(values, [part.effects + share * part.change for part in system.parts])
    last = system.point(change, [part.change for part in system.parts])
    return Approach(point, last, steps=len(sizes), creeps=size > 1e-3)


@dataclass(eq=False)
class _Part:
    """The rows of a range of major levels, with those levels' effects. It is changed as the steps go.

    The `values` that its methods take are the slopes, and then the effects of the minor factors.
    """

    likelihood: Likelihood
    block: Block  # the responses, with their weights and offsets
    columns: Array  # of shape (columns, rows), less their means in each major level
    centres: Array  # those means
    starts: Array  # of each major level's rows
    members: Members  # each row's index among the minor effects, for each minor factor
    n_minor: int  # how many minor effects there are

    def __post_init__(self) -> None:
        self.effects = np.zeros(len(self.starts) - 1)
        self.linear = np.zeros(self.block.size)
        self.change = self.moves = self.weights = self.residuals = np.empty(0)

    def begin(self, guess: Guess) -> tuple[Array, Array, Array]:
        """The `_normal_equations` of a first guess at η."""
        linear = guess.linear(self.block)
        score, information = self.likelihood.at(self.block, linear).derivatives
        return self._normal_equations(linear + score / information, information)

    def advance(self, share: float, balance: bool) -> tuple[Array, Array, Array]:
        """Take a share of the proposed step, and give the `_normal_equations` of the next."""
        self.effects += share * self.change
        self.linear += share * self.moves
        if balance and self.likelihood.is_canonical and self.likelihood.link.name == "log":
            self._balance()
        score, information = self.likelihood.at(self.block, self.linear, expected=False).derivatives
        return self._normal_equations(score / information, information)

    def _balance(self) -> None:
        """Make each level's Poisson means add up to its responses. Newton's method is slowest at just this."""
        block = self.block
        observed, fitted = (
            np.add.reduceat(each if block.mass is None else each * block.mass, self.starts[:-1])
            for each in (block.response, np.exp(block.plus_offset(self.linear)))
        )
        shifts = np.log(observed / fitted)
        self.effects += shifts
        self.linear += shifts.repeat(np.diff(self.starts))

    def _normal_equations(self, residuals: Array, information: Array) -> tuple[Array, Array, Array]:
        """The right side, the columns' own block of the matrix, and the minor levels' weights."""
        self.residuals = residuals
        self.weights = information if self.block.mass is None else information * self.block.mass
        diagonal = np.sum([sum_by_code(own, self.weights, self.n_minor + 1) for own in self.members], axis=0)
        right_side = self._sums(np.zeros(self.n_minor), residuals.copy())
        return right_side, gram_of_columns(self.columns, np.sqrt(self.weights)), diagonal[:-1]

    def multiply(self, values: Array) -> Array:
        """Its share of the normal matrix, times the values."""
        width = len(self.columns)
        return self._sums(values[width:], values[:width] @ self.columns)

    def propose(self, values: Array) -> list[tuple[float, float]]:
        """Find its effects' change beside this one of the values. Gives the largest move of η, and the mean square."""
        width = len(self.columns)
        errors = values[:width] @ self.columns - self.residuals
        self.change = -self._centre(values[width:], errors, sums=np.empty(0)) - values[:width] @ self.centres
        self.moves = np.add(errors, self.residuals, out=errors)
        return [(max(self.moves.max(), -self.moves.min()), self.moves @ self.moves / self.block.size)]

    def deviance(self, share: float) -> float:
        return self.likelihood.at(self.block, self.linear + share * self.moves).deviance

    def largest_inward_move(self) -> float:
        return float(np.abs(self.moves[self.likelihood.limits(self.block) * self.moves <= 0]).max(initial=0.0))

    def _sums(self, effects: Array, known: Array) -> Array:
        """The weighted sums, by column and by minor level, of `known` plus the minor effects.

        The mean in each major level is taken out first. `known` becomes what is summed.
        """
        sums = np.zeros(self.n_minor + 1)  # the last stands in for the level of a model with no minor factor
        self._centre(effects, known, sums)
        return np.concatenate([self.columns @ known, sums[:-1]])

    def _centre(self, effects: Array, known: Array, sums: Array) -> Array:
        means = np.empty(len(self.effects))
        _sum_deviations(self.starts, self.members, self.weights, np.append(effects, 0.0), known, means, sums)
        return means


@dataclass(eq=False, kw_only=True)
class _System:
    """Weighted least squares on the columns and the dummies, in parts that threads share."""

    newton: Newton
    parts: list[_Part]
    factors: list[int]  # from the largest to the smallest, as the solver of effects takes them
    minor_sizes: list[int]
    thin: EffectsSolver | None = None  # whose preconditioner a thin graph needs, under some earlier weights

    @staticmethod
    def of(newton: Newton, blocks: list[Block]) -> "_System":
        levels = newton.regressors.levels
        factors = sorted(range(len(levels)), key=lambda factor: -len(levels[factor]))
        n_major, *sizes = (len(levels[factor]) for factor in factors)
        offsets = offsets_of(sizes).tolist()
        rows = HeldBlocks([_with_codes_alone(block, factors) for block in blocks])

        def part_of(levels: tuple[int, int]) -> _Part:
            first, stop = levels
            block = join(
                list(selected(rows, lambda each: (each.keys["0"] >= first) & (each.keys["0"] < stop)).blocks())
            )
            if (block.keys["0"][1:] < block.keys["0"][:-1]).any():
                block = block.take(np.argsort(block.keys["0"]))
            codes, *minors = block.keys.values()
            starts = np.searchsorted(codes, np.arange(first, stop + 1, dtype=codes.dtype))
            columns = np.ascontiguousarray(np.vstack([np.empty((0, block.size)), *(x.T for x in block.panels[:-1])]))
            centres = np.add.reduceat(columns, starts[:-1], axis=1) / np.diff(starts)
            columns -= centres.repeat(np.diff(starts), axis=1)
            members = tuple(own + offset for own, offset in zip(minors, offsets)) or (np.zeros_like(codes),)
            block = replace(block, panels=[block.response], keys={}, kept=None)
            return _Part(newton.likelihood, block, columns, centres, starts, members, offsets[-1])

        count = sum(block.size for block in blocks) // max(_PART_ROWS, 4 * offsets[-1])
        bounds = np.linspace(0, n_major, 1 + min(max(count, 1), _MOST_PARTS, n_major)).astype(int).tolist()
        parts = in_parallel(part_of, list(pairwise(bounds)))
        return _System(newton=newton, parts=parts, factors=factors, minor_sizes=sizes)

    def reduce(self, summarise: Callable[[_Part], T]) -> T:
        return reduce(merge, in_parallel(summarise, self.parts))

    def solve(self, equations: Callable[[_Part], tuple[Array, Array, Array]], tolerance: float) -> Array:
        """The values, with about this share of the error that zeros would have."""
        residual, gram, diagonal = self.reduce(equations)
        precondition = self._preconditioner(gram, diagonal)
        values = np.zeros(len(residual))
        direction = precondition(residual)
        squares = [residual @ direction]
        for _ in range(_MOST_ITERATIONS):
            if not squares[-1] > tolerance**2 * squares[0]:
                break
            image = self.reduce(partial(_Part.multiply, values=direction))
            length = squares[-1] / (direction @ image)
            values += length * direction
            residual -= length * image
            is_slow = not self.thin and squares[_TRIAL:] and squares[-1] > _SLOW ** (2 * _TRIAL) * squares[-1 - _TRIAL]
            if is_slow and self.minor_sizes:
                self.thin = self._for_thin_graph()
            preconditioned = precondition(residual)
            squares.append(residual @ preconditioned)
            direction = preconditioned + (0.0 if is_slow else squares[-1] / squares[-2]) * direction
        return values

    def safe_share(self, size: float) -> float:
        """The share of the proposed step to take, which is halved until the deviance falls."""
        share = 1.0
        if size > _SAFE:
            ceiling = self.reduce(partial(_Part.deviance, share=0.0))
            while share * size > _SAFE and not self.reduce(partial(_Part.deviance, share=share)) <= ceiling:
                share /= 2
        return share

    def point(self, values: Array, of_major: list[Array]) -> Point:
        slopes, of_minors = np.split(values, [len(self.parts[0].columns)])
        by_size = [np.concatenate(of_major), *(of_minors[span] for span in spans_of(self.minor_sizes))]
        effects = np.concatenate([by_size[i] for i in np.argsort(self.factors)])
        return Point(widen(np.r_[0.0, slopes]), effects, self.newton.regressors.levels)

    def _for_thin_graph(self) -> EffectsSolver:
        counts = np.concatenate([np.diff(part.starts) for part in self.parts])
        codes = [np.arange(len(counts), dtype=np.int32).repeat(counts)]
        for minor, offset in enumerate(offsets_of(self.minor_sizes)[:-1].tolist()):
            codes.append(np.concatenate([part.members[minor] for part in self.parts]) - offset)
        weights = np.concatenate([part.weights for part in self.parts])
        solver = EffectsSolver(Cells.of(np.array(codes), weights[None], (len(counts), *self.minor_sizes), major=0))
        solver.prepare_for_thin_graph()
        return solver

    def _preconditioner(self, gram: Array, diagonal: Array) -> Callable[[Array], Array]:
        """The columns' own block of the system, and for the dummies its diagonal or the approximate factors."""
        width = len(gram)
        norms = np.sqrt(gram.diagonal())
        root_weight = sum(part.weights[::64].sum() * 64 for part in self.parts) ** 0.5
        rounding = 1e-9 * root_weight * self.newton.profile.spread(centred=False)[:-1]
        scales = np.divide(1, norms, out=np.zeros(width), where=norms > rounding)
        inverse = np.linalg.pinv(scales * gram * scales[:, None], rtol=1e-12, hermitian=True)

        def precondition(residual: Array) -> Array:
            of_effects = residual[width:] / diagonal
            if self.thin:
                (registers,) = to_registers(residual[width:, None])
                self.thin.precondition(registers, out=registers)
                of_effects = registers[:, 0]
            return np.concatenate([scales * (inverse @ (scales * residual[:width])), of_effects])

        return precondition


def _with_codes_alone(block: Block, factors: list[int]) -> Block:
    """The columns and the observed response, with keys "0", "1" and so on: the codes of these factors."""
    codes = [block.keys[CODES][:, factor] for factor in factors]
    block = with_response(block, observed_response(block))
    return replace(block, low={}, keys={str(factor): own for factor, own in enumerate(codes)})


@bare_kernel
def _sum_deviations(
    starts: Array, members: Members, weights: Array, effects: Array, known: Array, means: Array, sums: Array
) -> None:
    """Add the minor effects to `known`, and move its mean in each major level to `means`.

    If there is room for `sums` by minor level, `known` is then weighted, and added to them.
    """
    for group in range(len(means)):
        rows = range(np.uint64(starts[group]), np.uint64(starts[group + 1]))
        total = 0.0
        weight = 0.0
        for row in rows:
            value = known[row]
            for factor in range(len(members)):
                value += effects[np.uint32(members[factor][row])]
            known[row] = value
            total += weights[row] * value
            weight += weights[row]
        mean = means[group] = total / weight
        for row in rows:
            deviation = known[row] - mean
            if len(sums):
                deviation *= weights[row]
                for factor in range(len(members)):
                    sums[np.uint32(members[factor][row])] += deviation
            known[row] = deviation
