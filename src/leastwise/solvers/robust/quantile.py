"""Exact quantile regression on more rows than are held (Portnoy and Koenker, 1997).

A subsample's planes for a lower and a higher quantile enclose a band. Rows outside it will almost surely stay on
their sides of the answer, so the loss is linear in them and only their sums are needed. The problem is solved on the
rows inside, and a pass then looks for outside rows that have changed sides. If there are none, the answer is exact.
If there are, they join the band.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...core.lazy import lazy
from ...numerics.affine import evaluate, predicted, residuals
from ...numerics.block import Block, Rows, join
from ...numerics.double import plus
from ...numerics.parallel import in_parallel
from ...numerics.types import Array
from .coordinates import Coordinates, Picked, all_rows, subsample, uniform
from .losses import quantile_loss

_MOST_STEPS = 50
_GAP = 1e-8  # for each row, where residuals are about 1
_CLEAR = 0.02  # a row whose share is this close to 0 or 1 is set aside
_FEWEST_ROWS = 2_000  # that are worth thinning
_TO_BOUNDARY = 0.9995

_ON_PLANE = 1e-25  # of the size of a fitted value: above the error of double-double, and below that of the data
_FLAT = 1e-6  # a slope is 0 if it is this share of a basis row's mass, or less, and rounding can explain it
_LEAST_ROUNDING = 1e-14  # of the terms that a slope is summed from
_MOST_ROUNDING = 1e-11
_REFINEMENTS = 4
_MANY_TIES = 5  # rows on a plane, for each coefficient
_CLOSE_SHARE = 0.2  # of the rows, that a close start is unsure of

FEW_ROWS = 10_000  # are solved for all at once
STANDARD_ERRORS = 4.0  # of the subsample's fit, on each side of the band


class Unbounded(Exception):
    """The rows that are held do not stop the loss from falling: some of those outside have to change sides."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Vertex:
    basis: Array  # indices among the rows that are held
    coef: Array
    tie_coef: Array  # of the plane through the basis rows' random amounts
    tolerance: float  # a residual up to this size is 0

    @lazy
    def residual_function(self) -> Array:
        """The residual, as a linear function of [1 x y]."""
        return np.asarray(np.c_[-self.coef, [1.0, 0.0]])

    def tie_residuals(self, block: Block) -> Array:
        return np.asarray(uniform(block, seed=2) - predicted(block, self.tie_coef))

    def sides(self, block: Block, raw: Array) -> Array:
        """Given the residuals: 1 for a row above the plane, −1 for one below, and 0 for one of the basis."""
        sides: Array = (raw > self.tolerance).view(np.int8) - (raw < -self.tolerance).view(np.int8)
        if not sides.all():
            tied = np.flatnonzero(sides == 0)
            amounts = self.tie_residuals(block.take(tied))
            sides[tied] = np.sign(amounts) * (np.abs(amounts) > 1e-12)
        return sides


@dataclass(frozen=True, eq=False)
class Programme:
    """The rows that are held, and the sums of any others, which are taken to stay on their sides of the plane.

    The simplex method (Barrodale and Roberts, 1973) finds the minimum at a vertex: a plane through as many rows, the
    basis, as it has coefficients. A step lets go of one, and tilts the plane past other rows while the loss falls.

    Two kinds of tie are broken as if by infinitely small changes to the problem. Each response is raised by a random
    amount, so that a row which lies on the plane without being in the basis still has a side; steps then cannot
    cycle, and a discrete response is no harder than a continuous one. And of planes with one loss, the lowest is taken.
    """

    coordinates: Coordinates
    block: Block
    outside: Array  # for the rows above, then those below: Σ mass·z, and Σ mass in the last column

    @staticmethod
    def of(coordinates: Coordinates, block: Block) -> "Programme":
        return Programme(coordinates, block, np.zeros((2, coordinates.rank + 1)))

    @lazy
    def whitened(self) -> Array:
        return np.ascontiguousarray(self.coordinates.whitener(self.block))

    @lazy
    def masses(self) -> Array:
        return self.block.masses.astype(float)

    def solve(self, q: float, start: Array, close: bool = False) -> Vertex:
        """The lowest minimum, from any coefficients. If they are `close`, it is quicker to say so."""
        return self.descend(q, self._near_minimum(q, start, close))

    def descend(self, q: float, basis: Array, highest: bool = False) -> Vertex:
        """From a basis to the lowest minimum, or the highest. They differ unless the minimum is unique.

        Among many tied rows, steps only sort out the ties, and hundreds are needed. The interior-point method does
        that at once when it starts on their plane, so it is given one more turn there.
        """
        rank = self.coordinates.rank
        height = np.r_[1.0, 1e-3 / np.sqrt(np.pi + np.arange(1, rank))]  # at the mean row; tilts settle what is left
        visited: set[bytes] = set()
        steps_among_ties = 0
        while True:
            inverse = np.linalg.inv(self.whitened[:, basis].T)  # column j raises the plane by 1 at basis row j alone
            vertex = self._vertex(basis, inverse)
            raw = residuals(self.block, vertex.coef)
            sides = vertex.sides(self.block, raw)
            sides[sides == 0] = 1
            sides[basis] = 0
            slopes, noise = self._edge_slopes(q, basis, inverse, sides)
            rise = np.outer([1, -1], height @ inverse)
            candidates = slopes < -noise
            if candidates.any() and self._are_many(np.abs(raw) <= vertex.tolerance):
                steps_among_ties += 1
                if steps_among_ties == 2:
                    basis = self._near_minimum(q, vertex.coef, close=False)
                    visited.clear()
                    continue
            if not candidates.any():
                candidates = (slopes <= noise) & (rise > 0 if highest else rise < 0)
            key = np.sort(basis).tobytes()
            if not candidates.any() or key in visited:  # only slopes as small as rounding can lead back
                return vertex
            visited.add(key)
            steepness = np.where(candidates, slopes / np.linalg.norm(inverse, axis=0), np.inf)
            downward, leaving = divmod(int(steepness.argmin()), rank)
            direction = -inverse[:, leaving] if downward else inverse[:, leaving]
            basis = basis.copy()
            basis[leaving] = self._entering(vertex, raw, sides, direction, slopes[downward, leaving], noise[leaving])

    def _vertex(self, basis: Array, inverse: Array) -> Vertex:
        coordinates = self.coordinates
        rows = self.block.take(basis)
        coef = coordinates.origin
        for _ in range(_REFINEMENTS):
            coef = coordinates.moved(coef, inverse @ residuals(rows, coef))
        amounts = uniform(rows, seed=2)
        tie_coef = coordinates.moved(coordinates.origin, inverse @ amounts)
        tie_coef = coordinates.moved(tie_coef, inverse @ (amounts - predicted(rows, tie_coef)))
        return Vertex(basis=basis, coef=coef, tie_coef=tie_coef, tolerance=_ON_PLANE * coordinates.size(coef))

    def _edge_slopes(self, q: float, basis: Array, inverse: Array, sides: Array) -> tuple[Array, Array]:
        """The slopes of the loss as the plane is raised, then lowered, at each basis row; and their errors."""
        scores = self.masses * np.array([0.0, q, q - 1])[sides]
        pull = (np.dot(self.whitened, scores) + np.array([q, q - 1]) @ self.outside[:, :-1]) @ inverse
        own = self.masses[basis]
        slopes = np.array([(1 - q) * own - pull, q * own + pull])
        total = np.abs(scores).sum() + np.array([q, 1 - q]) @ self.outside[:, -1]
        typical_rise = np.linalg.norm(inverse, axis=0) / self.coordinates.profile.weight**0.5
        terms = total * typical_rise
        return slopes, np.clip(_FLAT * own, _LEAST_ROUNDING * terms, _MOST_ROUNDING * terms)

    def _entering(self, vertex: Vertex, raw: Array, sides: Array, direction: Array, slope: float, noise: float) -> int:
        """The row at which the loss stops falling, or stops being flat. Each row that is passed adds to the slope."""
        enough = -noise if slope < -noise else noise
        rises = direction @ self.whitened
        ahead = np.flatnonzero(sides * rises > 1e-14 * np.abs(rises).max())
        rises = rises[ahead]
        distances = raw[ahead] / rises
        tied = np.flatnonzero(np.abs(raw[ahead]) <= vertex.tolerance)
        if tied.size:  # these come first, in the order of their infinitely small distances
            amounts = vertex.tie_residuals(self.block.take(ahead[tied]))
            distances[tied] = -1 / (np.abs(amounts / rises[tied]) + 1e-300)
        gains = self.masses[ahead] * np.abs(rises)
        if not ahead.size or slope + gains.sum() < -noise:
            raise Unbounded
        count = 256
        while True:
            nearest = np.argpartition(distances, count)[:count] if count < len(ahead) else np.arange(len(ahead))
            nearest = nearest[np.argsort(distances[nearest])]
            passed = int(np.searchsorted(slope + np.cumsum(gains[nearest]), enough, side="right"))
            if passed < len(nearest) or len(nearest) == len(ahead):
                return int(ahead[nearest[min(passed, len(nearest) - 1)]])
            count *= 16

    def _near_minimum(self, q: float, start: Array, close: bool) -> Array:
        """A basis of rows that lie close to the plane which the interior-point method finds."""
        raw = residuals(self.block, start)
        tied = np.abs(raw) <= _ON_PLANE * self.coordinates.size(start)
        unit = self.masses.mean()
        masses = self.masses / unit
        response = raw / (np.abs(raw) @ masses / len(raw) or 1.0)
        if self._are_many(tied):
            close = False  # nearness says nothing of which ties matter
            response[tied] = uniform(self.block, seed=2)[tied] * (1.0 if tied.all() else 1e-3)
        whitened = self.whitened * masses
        target = (1 - q) * whitened.sum(axis=1) - np.array([q, q - 1]) @ self.outside[:, :-1] / unit
        if close:
            near = np.abs(response) <= np.quantile(np.abs(response), _CLOSE_SHARE)
            target -= whitened @ (~near & (response > 0))
            coef = _interior_point(whitened.compress(near, axis=1), (response * masses)[near], target)
        else:
            coef = _interior_point(whitened, response * masses, target)
        return _independent_rows(self.whitened, np.abs(response - coef @ self.whitened))

    def has_many_ties(self, coef: Array) -> bool:
        return self._are_many(np.abs(residuals(self.block, coef)) <= _ON_PLANE * self.coordinates.size(coef))

    def _are_many(self, tied: Array) -> bool:
        return int(np.count_nonzero(tied)) > _MANY_TIES * self.coordinates.rank


def _independent_rows(whitened: Array, distances: Array) -> Array:
    """A basis, by Gram-Schmidt. It prefers rows that are near the plane, and far from the span of those before."""
    squares = np.einsum("ij,ij->j", whitened, whitened)
    left = squares.copy()
    closeness = 1 / (np.nan_to_num(distances).clip(1e-8, 1e8) ** 2)
    span = np.empty((0, len(whitened)))
    basis = []
    for _ in whitened:
        merit = np.where(left > 1e-9 * squares, left * closeness, 0.0)
        row = int(merit.argmax() if merit.any() else left.argmax())
        direction = whitened[:, row]
        for _ in range(2):
            direction = direction - (span @ direction) @ span
        span = np.vstack([span, direction / np.linalg.norm(direction)])
        left -= (span[-1] @ whitened) ** 2
        left[row] = -np.inf
        basis.append(row)
    return np.array(basis)


@dataclass(frozen=True, eq=False, kw_only=True)
class Minima:
    coefs: list[Array]  # for each quantile
    loss: float  # of the first, as is `unique`
    unique: bool


def minimise_quantiles(rows: Rows, coordinates: Coordinates, quantiles: Sequence[float]) -> Minima:
    """Fit some quantiles that are close enough together to share a band."""
    n = coordinates.profile.n
    rank = coordinates.rank
    size = max(int(rank**0.5 * n ** (2 / 3)), 100 * rank)
    if n > max(FEW_ROWS, 4 * size):
        pilot = Programme.of(coordinates, subsample(rows, coordinates, size))
        variance = max(q * (1 - q) for q in quantiles) * rank / size
        margin = STANDARD_ERRORS * (variance**0.5 + 2 * rank / size)
        while margin < 0.5:
            with suppress(Unbounded):
                return _within_band(rows, pilot, quantiles, min(quantiles) - margin, max(quantiles) + margin)
            margin *= 2
    whole = Programme.of(coordinates, all_rows(rows))
    vertices = _with_highest(whole, quantiles[0], [whole.solve(q, coordinates.factor.coef) for q in quantiles])
    loss = float(quantile_loss(_residuals(whole.block, vertices[:1])[0], quantiles[0]) @ whole.masses)
    return _minima(coordinates, vertices, loss)


def _within_band(rows: Rows, pilot: Programme, quantiles: Sequence[float], low: float, high: float) -> Minima:
    coordinates = pilot.coordinates
    edges = in_parallel(lambda q: pilot.solve(q, coordinates.factor.coef), [q for q in (low, high) if 0 < q < 1])
    if not edges:
        raise Unbounded
    band = Band(edges, open_above=high >= 1, open_below=low <= 0)
    inside, outside = rows.reduce(lambda block: _split(block, band.sides(block), coordinates))
    programme = Programme(coordinates, inside.joined(), outside)
    first = programme.solve(quantiles[0], plus(edges[0].coef, edges[-1].coef) / 2)
    rate = plus(edges[-1].coef, -edges[0].coef) / (high - low)  # of the coefficients, as the quantile rises
    if programme.has_many_ties(first.coef):  # they hold the plane where it is over a range of quantiles
        rate = coordinates.origin
    others = in_parallel(
        lambda q: programme.solve(q, plus(first.coef, (q - quantiles[0]) * rate), close=len(edges) == 2), quantiles[1:]
    )
    vertices = _with_highest(programme, quantiles[0], [first, *others])
    while True:
        crossed, sums, loss, clearly_crossed = _crossings(rows, programme, band, vertices, quantiles[0])
        if not clearly_crossed:
            return _minima(coordinates, vertices, loss)
        if crossed.too_many:
            raise Unbounded
        band = Band([*band.planes, *vertices], band.open_above, band.open_below)
        programme = Programme(coordinates, join([programme.block, crossed.joined()]), programme.outside - sums)
        lowest = [programme.descend(q, vertex.basis) for q, vertex in zip(quantiles, vertices)]
        vertices = _with_highest(programme, quantiles[0], lowest)


@dataclass(frozen=True, eq=False)
class Band:
    """The rows that are not on one side of all of some planes. Near an extreme quantile, one side is open."""

    planes: list[Vertex]
    open_above: bool
    open_below: bool

    def sides(self, block: Block) -> Array:
        """1 above, −1 below and 0 inside."""
        sides = _common_sides(block, self.planes, _residuals(block, self.planes))
        return sides.clip(0 if self.open_below else -1, 0 if self.open_above else 1)


def _residuals(block: Block, planes: Sequence[Vertex]) -> Array:
    return evaluate(block, np.stack([plane.residual_function for plane in planes], axis=1))


def _common_sides(block: Block, planes: Sequence[Vertex], residuals: Array) -> Array:
    sides = planes[0].sides(block, residuals[0])
    for plane, raw in zip(planes[1:], residuals[1:]):
        sides *= sides == plane.sides(block, raw)
    return sides


def _side_sums(block: Block, sides: Array, coordinates: Coordinates) -> Array:
    """The sums of the rows on each side, as in `Programme.outside`."""
    masses = np.array([sides > 0, sides < 0], float)
    if block.mass is not None:
        masses *= block.mass
    return np.c_[np.dot(masses, coordinates.whitener(block).T), masses.sum(axis=1)]


def _split(block: Block, sides: Array, coordinates: Coordinates) -> tuple[Picked, Array]:
    return Picked.of(block.take(np.flatnonzero(sides == 0))), _side_sums(block, sides, coordinates)


def _crossings(
    rows: Rows, programme: Programme, band: Band, vertices: list[Vertex], q: float
) -> tuple[Picked, Array, float, int]:
    """A pass: the outside rows that are on the wrong side of a vertex, their sums, and the first vertex's loss.

    Last is how many cross by more than a tie. A row on a plane loses nothing on either side, so it spoils no minimum.
    """
    coordinates = programme.coordinates
    most = programme.block.size
    vertices = list({vertex.basis.tobytes(): vertex for vertex in vertices}.values())
    tolerances = np.array([[vertex.tolerance] for vertex in vertices])

    def summarise(block: Block) -> tuple[Picked, Array, float, int]:
        assumed = band.sides(block)
        residuals = _residuals(block, vertices)
        wrong = np.flatnonzero((assumed != 0) & (assumed != _common_sides(block, vertices, residuals)))
        crossed = block.take(wrong)
        sums = _side_sums(crossed, assumed[wrong], coordinates) if wrong.size else np.zeros((2, coordinates.rank + 1))
        clearly = int(np.count_nonzero(assumed[wrong] * residuals[:, wrong] < -tolerances))
        return Picked.of(crossed, most), sums, float(np.dot(quantile_loss(residuals[0], q), block.masses)), clearly

    return rows.reduce(summarise)


def _with_highest(programme: Programme, q: float, vertices: list[Vertex]) -> list[Vertex]:
    """The lowest minimum for each quantile, and then the highest for the first."""
    return [*vertices, programme.descend(q, vertices[0].basis, highest=True)]


def _minima(coordinates: Coordinates, vertices: list[Vertex], loss: float) -> Minima:
    *lowest, highest = vertices
    first = lowest[0].coef
    return Minima(
        coefs=[v.coef * (np.abs(v.coef[0]) * coordinates.column_sizes > v.tolerance) + 0.0 for v in lowest],
        loss=loss,
        unique=coordinates.size(highest.coef - first) <= coordinates.rounding(first),
    )


def _interior_point(whitened: Array, response: Array, target: Array) -> Array:
    """Coefficients close to the minimum, by the Frisch-Newton method. Rows come multiplied by their masses.

    The dual problem gives each row a share a of being above the plane. It maximises y'a subject to Z'a = target and
    0 ≤ a ≤ 1, and the coefficients are the multipliers of the equations. Steps are Mehrotra's predictor and corrector.
    The simplex method finishes from here, so this has only to be quick: it sets rows aside once their sides are
    clear, and stops wherever it gets into trouble. The response should be about 1 in size.
    """
    positive = np.maximum(response, 0.0) + 0.5
    point = _Iterate(
        whitened=whitened,
        target=target,
        gram_aside=np.zeros((len(whitened), len(whitened))),
        coef=np.zeros(len(whitened)),
        above=np.full(len(response), 0.5),
        below=np.full(len(response), 0.5),
        positive=positive,
        negative=positive - response,
    )
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        for _ in range(_MOST_STEPS):
            if not point.gap > _GAP * len(point.above):
                break
            point.step()
            point.set_clear_rows_aside()
    return point.coef


@dataclass(eq=False, kw_only=True)
class _Iterate:
    whitened: Array
    target: Array
    gram_aside: Array  # the last part that the rows set aside had in Newton's equations; it keeps them regular
    coef: Array
    above: Array
    below: Array  # 1 − above
    positive: Array  # the residual is positive − negative
    negative: Array

    @property
    def gap(self) -> float:
        return float(self.above @ self.negative + self.below @ self.positive)

    def step(self) -> None:
        lower_ratio = self.negative / self.above
        upper_ratio = self.positive / self.below
        weights = 1 / (lower_ratio + upper_ratio)
        inverse = np.linalg.inv(np.dot(self.whitened * weights, self.whitened.T) + self.gram_aside)
        shortfall = self.target - np.dot(self.whitened, self.above)
        lower_aim = -self.negative  # the change that complementarity asks of each part, if `above` stays
        upper_aim = -self.positive
        for predicting in (True, False):
            pull = lower_aim - upper_aim
            d_coef = inverse @ (np.dot(self.whitened, weights * pull) - shortfall)
            d_above = weights * (pull - d_coef @ self.whitened)
            d_negative = lower_aim - lower_ratio * d_above
            d_positive = upper_aim + upper_ratio * d_above
            primal = _longest_step(-(d_above / self.above).min(), (d_above / self.below).max())
            dual = _longest_step(-(d_negative / self.negative).min(), -(d_positive / self.positive).min())
            above = self.above + primal * d_above
            below = self.below - primal * d_above
            negative = self.negative + dual * d_negative
            positive = self.positive + dual * d_positive
            if predicting:
                centre = (above @ negative + below @ positive) ** 3 / self.gap**2 / (2 * len(above))
                lower_aim += (centre - d_above * d_negative) / self.above
                upper_aim += (centre + d_above * d_positive) / self.below
        self.above = above
        self.below = below
        self.negative = negative
        self.positive = positive
        if np.isfinite(d_coef).all():
            self.coef = self.coef + dual * d_coef

    def set_clear_rows_aside(self) -> None:
        """Count rows whose side is clear as wholly above or below, if they are at least half."""
        size = len(self.above)
        unclear = np.minimum(self.above, self.below) > _CLEAR
        if size < _FEWEST_ROWS or not 10 * len(self.whitened) < np.count_nonzero(unclear) < size / 2:
            return
        weights = ~unclear / (self.negative / self.above + self.positive / self.below)
        self.gram_aside = self.gram_aside + (self.whitened * weights) @ self.whitened.T
        self.target = self.target - self.whitened @ ((self.above > 0.5) & ~unclear)
        kept = np.flatnonzero(unclear)
        self.whitened = self.whitened.take(kept, axis=1)
        self.above = self.above[kept]
        self.below = self.below[kept]
        self.negative = self.negative[kept]
        self.positive = self.positive[kept]


def _longest_step(*shrinkages: float) -> float:
    """Up to 1, and short of where a variable that loses such a share of itself in a whole step would reach 0."""
    return _TO_BOUNDARY / max(*shrinkages, _TO_BOUNDARY)
