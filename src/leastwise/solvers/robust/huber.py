"""Huber's M-estimate: coefficients and a scale s that together satisfy

    Σ ψ(r)·x = 0, where ψ clips r to ±k·s,    and    s = median |r| / 0.6745.

Reweighting (Huber, 1981) approaches them surely, but by a constant factor for each two or three passes. Both
equations are linear for as long as no row crosses ±k·s or the median, so from close by, Newton's method solves them
exactly in a few. Many rows start from a subsample's fit.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...core.lazy import lazy
from ...numerics.affine import residuals
from ...numerics.block import Block, Rows, merge
from ...numerics.double import add_product, widen
from ...numerics.kernels.buffers import (
    NO_ROOTS,
    RUN_ROWS,
    column_lanes,
    fill_buffer,
    in_fours,
    new_buffer,
    new_limits,
    run_address,
)
from ...numerics.kernels.jit import helper, kernel, python_allowance
from ...numerics.kernels.lanes import (
    LANES,
    add_totals,
    fma,
    if_less,
    lesser,
    load,
    magnitude,
    prefetch,
    splat,
    store,
    total,
)
from ...numerics.kernels.tiles import add_four_products, four_zeros, load_four
from ...numerics.order_statistics import quantiles
from ...numerics.rank import pseudo_inverse
from ...numerics.summaries import Top
from ...numerics.types import EPS, Array
from .coordinates import Coordinates, HeldRows, Picked, all_rows, subsample

_MOST_NAMED = 5

# The columns of the kernel's work space.
_COUNT = 0
_KEPT = 1  # the count, or 0 where the residual is clipped
_VALUE = 2
_SIGN = 3  # of a clipped residual, or 0

MAD_OF_NORMAL = 0.6745
FEW_ROWS = 20_000  # are held in memory
_TOLERANCE = 1e-11  # of both equations, in units of the scale
_CLOSE = 1e-2  # reweighting gives way to Newton's method after a step this small
_MOST_STEPS = 5_000
NO_CURVATURE = 1e-10  # where that of least squares is 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Clipping:
    """Sums over the observations, whose residuals r and whitened rows z are times the roots of their weights."""

    curvature: Array  # Σ zz' where r is not clipped
    inner: Array  # Σ r·z there
    outer: Array  # Σ sign(r)·z elsewhere
    loss: float
    squares: float  # of r, after clipping
    clipped: float  # how many are
    largest: Top  # the rows with the largest |r|

    def merge(self, other: "Clipping") -> "Clipping":
        return Clipping(**merge(vars(self), vars(other)))


def clip(block: Block, coordinates: Coordinates, coef: Array, threshold: float) -> tuple[Clipping, Array]:
    """All that a step needs from a block, in one read of it; and each row's |r|."""
    if python_allowance.covers(1e-4 + 5e-9 * block.size * block.width):
        return _clip_by_numpy(block, coordinates, coef, threshold)
    matrix = coordinates.matrix
    centre = coordinates.profile.mean
    if matrix is None or block.low:  # then the kernel gets rows that are whitened already
        block = replace(block, panels=[coordinates.whitener(block).T, residuals(block, coef)], low={})
        matrix = np.eye(coordinates.rank + 1)[1:]
        centre = np.zeros(block.width)
        coef = np.zeros((2, block.width))
    slots = block.width
    columns = in_fours(slots + 1)
    products = np.zeros((slots + 2, columns))
    sums = np.zeros(3)
    sizes = np.empty(block.size + LANES)
    _clip(
        layout=block.layout,
        size=block.size,
        coef=np.array(coef),
        centre=np.array(centre),
        roots=NO_ROOTS if block.weights is None else np.sqrt(block.weights),
        counts=NO_ROOTS if block.counts is None else np.array(block.counts, float),
        threshold=threshold,
        buffer=new_buffer(columns, RUN_ROWS),
        work=new_buffer(4, RUN_ROWS),
        limits=new_limits(slots),
        products=products,
        sums=sums,
        sizes=sizes,
    )
    sizes = sizes[: block.size]
    lower = np.tril(products[:slots, :slots])
    clipping = Clipping(
        curvature=matrix @ (lower + lower.T - np.diag(lower.diagonal())) @ matrix.T,
        inner=matrix @ products[-2, :slots],
        outer=matrix @ products[-1, :slots],
        loss=sums.item(0),
        squares=sums.item(1),
        clipped=sums.item(2),
        largest=_largest(block, sizes),
    )
    return clipping, sizes


def _clip_by_numpy(block: Block, coordinates: Coordinates, coef: Array, threshold: float) -> tuple[Clipping, Array]:
    roots = 1.0 if block.weights is None else np.sqrt(block.weights)
    values = residuals(block, coef) * roots
    rows = coordinates.whitener(block) * roots
    counted = rows if block.counts is None else rows * block.counts
    sizes = np.abs(values)
    clipped = sizes > threshold
    bounded = np.minimum(sizes, threshold)
    clipping = Clipping(
        curvature=(counted * ~clipped) @ rows.T,
        inner=counted @ (values * ~clipped),
        outer=counted @ (np.sign(values) * clipped),
        loss=block.total(bounded * (sizes - bounded / 2)),
        squares=block.total(bounded**2),
        clipped=block.total(clipped),
        largest=_largest(block, sizes),
    )
    return clipping, sizes


def _largest(block: Block, sizes: Array) -> Top:
    """The rows with the largest sizes. Those of a few rows, which are quicker to find, bound them from below."""
    cut = np.sort(sizes[::64])[-_MOST_NAMED:][0] if block.size > 64 * _MOST_NAMED else 0.0
    candidates = Block([sizes], block.size, start=block.start, kept=block.kept).take(np.flatnonzero(sizes >= cut))
    return Top.of(candidates, candidates.response, _MOST_NAMED)


@helper
def _add_products(first: int, second: int, buffer: Array, columns: int, count: int, out: int) -> None:
    """Add to the doubles at `out` the sums of two columns' product times each of the buffer's first columns."""
    pitch = buffer.strides[0]
    for j in range(0, columns, 4):
        sums = four_zeros()
        for offset in range(0, 8 * count, 8 * LANES):
            four = load_four(buffer.ctypes.data + j * pitch + offset, pitch)
            sums = add_four_products(load(first + offset) * load(second + offset), four, sums)
        add_totals(out + 8 * j, *sums)


@kernel
def _clip(
    layout: Array,
    size: int,
    coef: Array,
    centre: Array,
    roots: Array,
    counts: Array,
    threshold: float,
    buffer: Array,
    work: Array,
    limits: Array,
    products: Array,
    sums: Array,
    sizes: Array,
) -> None:
    """Fill the last three arrays. Residuals are taken in double-double, and products plainly about the centre.

    `products` gets the lower triangle of the curvature, then a row of inner sums and one of outer sums. `sums` gets
    the loss, the squares and the number clipped.
    """
    slots = layout.shape[0]
    base = buffer.ctypes.data
    pitch = buffer.strides[0]
    no_shift = np.zeros(slots)
    zero = splat(0.0)
    one = splat(1.0)
    limit = splat(threshold)
    for start in range(0, size, RUN_ROWS):
        count = min(RUN_ROWS, size - start)
        fill_buffer(layout, no_shift[:0], no_shift, start, count, buffer, limits)
        loss = squares = clipped = zero
        for i in range(0, count, LANES):
            rows = base + 8 * i
            present = load(rows)  # 0 in the lanes past the last row
            root = column_lanes(roots.ctypes.data + 8 * (start + i), 8, count - i) if roots.size else one
            times = (
                column_lanes(counts.ctypes.data + 8 * (start + i), 8, count - i) * present if counts.size else present
            )
            high, low = add_product(splat(-coef[0, 0]), splat(-coef[1, 0]), load(rows + slots * pitch), zero, one, zero)
            for j in range(1, slots):
                column = load(rows + j * pitch)
                high, low = add_product(high, low, column, zero, splat(-coef[0, j]), splat(-coef[1, j]))
                prefetch(run_address(layout, j - 1, start + RUN_ROWS, RUN_ROWS) + 8 * i)
                store(rows + j * pitch, (column - splat(centre[j - 1])) * root)
            store(rows, root)
            value = (high + low) * root
            absolute = magnitude(value)
            kept = if_less(limit, absolute, zero, times)
            bounded = lesser(absolute, limit)
            loss = fma(times * bounded, absolute - bounded * splat(0.5), loss)
            squares = fma(times * bounded, bounded, squares)
            clipped = clipped + (times - kept)
            store(sizes.ctypes.data + 8 * (start + i), absolute)
            store(_address(work, _COUNT) + 8 * i, times)
            store(_address(work, _KEPT) + 8 * i, kept)
            store(_address(work, _VALUE) + 8 * i, value)
            store(_address(work, _SIGN) + 8 * i, if_less(limit, absolute, if_less(value, zero, -one, one), zero))
        for j in range(slots):
            _add_products(_address(work, _KEPT), _address(buffer, j), buffer, j + 1, count, _address(products, j))
        _add_products(_address(work, _KEPT), _address(work, _VALUE), buffer, slots, count, _address(products, slots))
        _add_products(
            _address(work, _COUNT), _address(work, _SIGN), buffer, slots, count, _address(products, slots + 1)
        )
        sums[0] += total(loss)
        sums[1] += total(squares)
        sums[2] += total(clipped)


@helper
def _address(array: Array, index: int) -> int:
    return int(array.ctypes.data + index * array.strides[0])


@dataclass(frozen=True, eq=False)
class Point:
    coef: Array
    scale: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    point: Point
    clipping: Clipping
    steps: int
    converged: bool


def pearson(block: Block, coef: Array) -> Array:
    raw = residuals(block, coef)
    return raw if block.weights is None else raw * np.sqrt(block.weights)


def minimise_huber(rows: Rows, coordinates: Coordinates, k: float) -> Outcome:
    n = coordinates.profile.n
    size = max(int(n ** (2 / 3)), 200 * coordinates.rank)
    start = coordinates.factor.coef
    if n <= max(FEW_ROWS, 4 * size):
        return Equations(HeldRows(all_rows(rows)), coordinates, k, n).solve(start)
    drawn = subsample(rows, coordinates, size)
    pilot = Equations(HeldRows(drawn), coordinates, k, drawn.observations, tolerance=1e-4).solve(start).point
    return Equations(rows, coordinates, k, n, window=4 / size**0.5).solve(pilot.coef, pilot.scale)


@dataclass(frozen=True, eq=False, kw_only=True)
class Middle:
    """The rows whose absolute residuals are near the median, which say how that moves with the coefficients."""

    residuals: Array
    whitened: Array
    counts: Array | None
    ranks: Array  # of the two middle observations, among these
    reach: float  # the longest step after which the median is still among them

    def smoothed_scale(self, step: Array) -> float:
        """For a longer step, the median is taken to move as these rows do on average."""
        return self.unmoved_scale - float(self._mean_rate @ step) / MAD_OF_NORMAL

    @lazy
    def unmoved_scale(self) -> float:
        return self.scale(np.zeros(len(self.whitened)))

    @lazy
    def _mean_rate(self) -> Array:
        return np.asarray(np.average(self.whitened * np.sign(self.residuals), axis=1, weights=self.counts))

    def scale(self, step: Array) -> float:
        sizes = np.abs(self.residuals - step @ self.whitened)
        if self.counts is None:
            middle = np.partition(sizes, self.ranks)[self.ranks]
        else:
            order = np.argsort(sizes)
            middle = sizes[order[np.searchsorted(np.cumsum(self.counts[order]), self.ranks, side="right")]]
        return float(middle.mean()) / MAD_OF_NORMAL


@dataclass(frozen=True, eq=False, kw_only=True)
class Linearised:
    """The equations about a point, in whitened coordinates."""

    point: Point
    k: float
    clipping: Clipping
    mad_scale: float  # what the residuals give
    middle: Middle | None

    def newton_step(self) -> tuple[Array, float]:
        """The step, and the scale after it. Directions in which every row is clipped are left alone."""
        inverse = pseudo_inverse(self.clipping.curvature, below=NO_CURVATURE)[0]
        fixed = inverse @ self.clipping.inner
        per_scale = self.k * inverse @ self.clipping.outer
        scale = self.mad_scale
        if middle := self.middle:  # the secant method, on a function that is linear in pieces
            before = self.point.scale
            within_reach = np.linalg.norm(fixed + before * per_scale) <= middle.reach
            scale_after = middle.scale if within_reach else middle.smoothed_scale
            excess_before = scale_after(fixed + before * per_scale) - before
            scale = before + excess_before
            for _ in range(8):
                excess = scale_after(fixed + scale * per_scale) - scale
                if abs(excess) <= 1e-15 * scale or (excess - excess_before) * (scale - before) >= 0:
                    break
                change = excess * (scale - before) / (excess_before - excess)
                before = scale
                excess_before = excess
                scale = max(scale + change, 0.0)
        return fixed + scale * per_scale, scale


@dataclass(frozen=True, eq=False)
class Equations:
    rows: Rows
    coordinates: Coordinates
    k: float
    n: int
    window: float = np.inf  # how far from the expected median, as a share of it, to look for the true one
    tolerance: float = _TOLERANCE

    def solve(self, coef: Array, scale: float | None = None) -> Outcome:
        """Solve from a start, which with a scale is taken to be close. If Newton's method stalls, reweight."""
        point = Point(coef, self._mad_scale(coef) if scale is None else scale)
        steps = 0
        reweightings = 20 if scale is None else 0
        close = _CLOSE
        while True:
            point, taken = self._reweight(point, most=reweightings, close=close)
            steps += taken
            about = self._linearised(point, self.window)
            while self._error(about) > self.tolerance and steps < _MOST_STEPS and (better := self._newton(about)):
                about = better
                steps += 1
            point = Point(about.point.coef, about.mad_scale)
            if self._is_exact(point):
                return self._exact(point.coef, steps)
            converged = self._error(about) <= self.tolerance
            if converged or steps >= _MOST_STEPS:
                return Outcome(point=point, clipping=about.clipping, steps=steps, converged=converged)
            reweightings = 2 * reweightings + 2
            close /= 10

    def _reweight(self, point: Point, most: int, close: float) -> tuple[Point, int]:
        """Reweight until a step is shorter than `close`, and count the steps."""
        for taken in range(most):
            if self._is_exact(point):
                return point, taken
            point, length = self._reweighted(point)
            if length < close:
                return point, taken + 1
        return point, most

    def _newton(self, about: Linearised) -> Linearised | None:
        """Newton's step, or a part of it, if that brings the equations closer to holding."""
        step, scale = about.newton_step()
        error = self._error(about)
        length = float(np.linalg.norm(step)) / self.n**0.5 / about.mad_scale
        window = min(self.window, 4 * (length + error) + 2_000 / self.n) if self.window < np.inf else np.inf
        for share in (1, 1 / 3, 1 / 10, 1 / 40):
            coef = self.coordinates.moved(about.point.coef, share * step)
            trial = self._linearised(Point(coef, (1 - share) * about.point.scale + share * scale), window)
            if self._error(trial) < (1 - share / 10) * error:
                return trial
        return None

    def _exact(self, coef: Array, steps: int) -> Outcome:
        """The outcome with a scale of 0, where every row that is not on the plane is clipped."""
        coordinates = self.coordinates
        if coordinates.size(coef) <= self._negligible and self._mostly_zeros:
            coef = coordinates.origin
        coef = coef * (np.abs(coef[0]) * coordinates.column_sizes > coordinates.rounding(coef)) + 0.0
        zero = coordinates.weighted_rounding(coef)
        clipping = self.rows.reduce(lambda block: clip(block, coordinates, coef, zero)[0])
        return Outcome(point=Point(coef, 0.0), clipping=clipping, steps=steps, converged=True)

    def _is_exact(self, point: Point) -> bool:
        """Whether more than half the rows lie on the plane."""
        coordinates = self.coordinates
        if point.scale <= coordinates.weighted_rounding(point.coef) / 8:
            return True
        return coordinates.size(point.coef) <= self._negligible and self._mostly_zeros

    @lazy
    def _negligible(self) -> float:
        """Coefficients that head for 0 take the scale with them, and so never get within rounding of their own size."""
        return EPS * float(np.abs(self.coordinates.profile.limits[:, -1]).max())

    @lazy
    def _mostly_zeros(self) -> bool:
        return self._mad_scale(self.coordinates.origin) == 0

    def _error(self, about: Linearised) -> float:
        if self._is_exact(Point(about.point.coef, about.mad_scale)):
            return 0.0
        scale = about.point.scale
        scores = about.clipping.inner + self.k * scale * about.clipping.outer
        imbalance = float(np.linalg.norm(scores)) / self.n**0.5 / min(self.k, 1.0)
        return max(imbalance, abs(about.mad_scale - scale)) / about.mad_scale

    def _mad_scale(self, coef: Array) -> float:
        if isinstance(self.rows, HeldRows):
            block = self.rows.block
            middle = self._middle(block, coef, below=0, half_width=np.inf)
            assert middle
            return middle.unmoved_scale
        return quantiles(self.rows, lambda block: np.abs(pearson(block, coef)), [0.5])[0] / MAD_OF_NORMAL

    def _reweighted(self, point: Point) -> tuple[Point, float]:
        """A step of weighted least squares, and its length in units of the scale."""
        whitener = self.coordinates.whitener
        threshold = self.k * point.scale

        def summarise(block: Block) -> tuple[Array, Array]:
            raw = residuals(block, point.coef)
            sizes = np.abs(raw if block.weights is None else raw * np.sqrt(block.weights))
            whitened = whitener(block)
            weighted = whitened * (block.masses * (threshold / np.maximum(sizes, threshold)))
            return weighted @ whitened.T, weighted @ raw

        gram, pull = self.rows.reduce(summarise)
        step = np.linalg.lstsq(gram, pull)[0]
        coef = self.coordinates.moved(point.coef, step)
        return Point(coef, self._mad_scale(coef)), float(np.linalg.norm(step)) / self.n**0.5 / point.scale

    def _linearised(self, point: Point, window: float) -> Linearised:
        coordinates = self.coordinates
        k = self.k
        median = MAD_OF_NORMAL * point.scale
        low = median * (1 - window) if window < np.inf else 0.0
        high = median * (1 + window) if window < np.inf else np.inf
        most = 4 * self.window * self.n

        def summarise(block: Block) -> tuple[Clipping, Picked, float]:
            clipping, sizes = clip(block, coordinates, point.coef, k * point.scale)
            below = sizes < low
            near = Picked.of(block.take(np.flatnonzero(~below & (sizes <= high))), most)
            return clipping, near, int(np.count_nonzero(below)) if block.counts is None else block.total(below)

        clipping, near, below = self.rows.reduce(summarise)
        middle = self._middle(near.joined(), point.coef, int(below), (high - low) / 2) if near.parts else None
        mad_scale = middle.unmoved_scale if middle else self._mad_scale(point.coef)
        return Linearised(point=point, k=k, clipping=clipping, mad_scale=mad_scale, middle=middle)

    def _middle(self, near: Block, coef: Array, below: int, half_width: float) -> Middle | None:
        """The rows near the median, or None if it is not among them."""
        ranks = np.array([(self.n - 1) // 2, self.n // 2]) - below
        if ranks[0] < 0 or ranks[1] >= near.observations:
            return None
        whitened = self.coordinates.whitener(near)
        if near.weights is not None:
            whitened = whitened * np.sqrt(near.weights)
        return Middle(
            residuals=pearson(near, coef),
            whitened=whitened,
            counts=near.counts,
            ranks=ranks,
            reach=half_width * self.n**0.5 / 4,
        )


def least_loss_of_constant(rows: Rows, coordinates: Coordinates, threshold: float, start: float) -> float:
    """The minimum of Huber's loss over constants, by Newton's method within a bracket. The rows hold y alone."""

    def clipping_at(constant: float) -> Clipping:
        return rows.reduce(lambda block: clip(block, coordinates, widen(np.array([constant])), threshold)[0])

    profile = coordinates.profile
    low = profile.limits.item(0)
    high = -profile.limits.item(1)
    constant = start
    while True:
        clipping = clipping_at(constant)
        pull = (clipping.inner + threshold * clipping.outer).item() * profile.weight**0.5
        curvature = clipping.curvature.item() * profile.weight
        if pull > 0:
            low = constant
        else:
            high = constant
        step = pull / curvature if curvature else high - low
        gain = abs(pull) * min(abs(step), high - low) / 2
        constant = constant + step if low < constant + step < high else (low + high) / 2
        if gain <= 1e-12 * clipping.loss or not low < constant < high:
            return clipping.loss
