"""Moments and profiles against fractions, however the rows are split."""

from dataclasses import replace
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from scipy import sparse
from support import close

import leastwise as lw
from leastwise.numerics.block import Block, Dummies, join, merge
from leastwise.numerics.double import widen
from leastwise.numerics.moments import Moments, Profile, sums_about

pytestmark = pytest.mark.usefixtures("each_form")

fractions = np.vectorize(Fraction, otypes=[object])


def rows(seed, mean=0.0):
    random = np.random.default_rng(seed)
    z = mean + random.normal(size=(60, 3))
    weights = random.integers(1, 4, 60) ** 2.0  # their roots are exact
    return Block([z[:, :2], z[:, 2]], 60, weights=weights, counts=random.integers(1, 3, 60) ** 2.0)


def exact_moments(block):
    z, mass = fractions(np.column_stack(block.dense_panels)), fractions(block.masses)
    mean = mass @ z / mass.sum()
    return mean, (z - mean).T * mass @ (z - mean)


def in_parts(block, cuts, exact):
    parts = np.split(np.arange(block.size), cuts)
    return reduce(merge, [Moments.of(block.take(part), exact) for part in parts])


@pytest.mark.parametrize("cuts", [[], [1], [7, 8, 40], range(1, 60)], ids=["whole", "two", "uneven", "single rows"])
@pytest.mark.parametrize(("exact", "mean", "tolerance"), [(True, 0, 1e-29), (True, 1e9, 1e-22), (False, 1e9, 1e-14)])
def test_moments_do_not_depend_on_the_split(cuts, exact, mean, tolerance):
    block = rows(0, mean)  # a mean of 1e9, held to 32 digits, leaves 23 for the deviations from it
    found = in_parts(block, cuts, exact)
    expected_mean, expected_cross = exact_moments(block)
    table = fractions(found.table).sum(axis=0)
    assert abs(table[0, 1:] - expected_mean).max() < tolerance
    assert abs(table[1:, 1:] - expected_cross).max() < tolerance * expected_cross.max()
    assert (found.n, found.weight) == (block.counts.sum(), block.mass.sum())
    close(found.log_weight, block.counts @ np.log(block.weights), 1e-14)


def test_merging_changes_neither_part():
    first, second = Moments.of(rows(1), True), Moments.of(rows(2), False)
    before = first.table.copy(), second.table.copy()
    assert not first.merge(second).exact
    assert (first.table == before[0]).all() and (second.table == before[1]).all()


def test_selected_columns_and_residual_sums():
    block = rows(3)
    moments = Moments.of(block, True)
    _, cross = exact_moments(block)
    close(moments.select([2, -1, 0]).cross, [[cross[2, 2], 0, cross[2, 0]], [0, 0, 0], [cross[0, 2], 0, cross[0, 0]]])
    coef = np.array([0.3, -2.0, 0.7])
    residuals = fractions(block.response) - fractions(np.c_[np.ones(60), block.predictors]) @ fractions(coef)
    close(moments.residual_sum(widen(coef)), fractions(block.mass) @ residuals**2, 1e-15)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_profiles_and_sparse_moments(container):
    block = rows(4)
    block.panels[0] = container(block.panels[0] * (block.panels[0] > 0))
    mean, cross = exact_moments(block)
    z = np.column_stack(block.dense_panels)
    for profile in (Profile.of_block(block), Profile.of_moments(Moments.of(block, False))):
        close([profile.mean, profile.squares, profile.with_response], [mean, cross.diagonal(), cross[-1]], 1e-13)
        assert (profile.limits == [z.min(axis=0), -z.max(axis=0)]).all()


@pytest.mark.parametrize("column", range(3))
def test_a_profile_names_the_column_that_changed(column):
    z = np.random.default_rng(5).normal(size=(60, 3))
    profile = Profile.of_moments(Moments.of(Block([z], 60), True))
    assert not profile.changed(sums_about(Block([z], 60), profile.mean)).size
    z[17, column] += 1e-6
    assert profile.changed(sums_about(Block([z], 60), profile.mean)).tolist() == [column]


def test_rows_keep_their_positions_through_take_and_join():
    first = Block([np.arange(4.0)], 4, start=10, keys={"order": np.arange(4)}, rounding=np.array([2.0**-23]))
    second = Block([np.arange(2.0)], 2, start=20, kept=np.array([1, 5]), keys={"order": np.array([8, 9])})
    both = join([first.take(np.array([1, 3])), second])
    assert both.rows.tolist() == [11, 13, 21, 25]
    assert both.keys["order"].tolist() == [1, 3, 8, 9]
    assert both.rounding.tolist() == [2.0**-23]


@pytest.mark.parametrize("counts", [np.full(4, 1e17), np.full(4, 2**62), np.array([2.0**53, 1, 1, 1])], ids=str)
def test_too_many_observations_are_refused(counts):
    with pytest.raises(lw.DataError, match="too many to count.*weights"):
        Moments.of(Block([np.arange(4.0)], 4, counts=counts), True)


def test_the_limit_on_observations_does_not_depend_on_the_split():
    half = Moments.of(Block([np.ones(1)], 1, counts=np.array([2.0**52])), True)
    assert half.n == 2**52
    with pytest.raises(lw.DataError, match="too many to count"):
        half.merge(half)


def with_category(position, weighted):
    """Rows with 40 dummies among three other columns. No row has the last level, and some have the reference."""
    random = np.random.default_rng(position)
    size = 9_000
    levels = random.choice(np.r_[0:39, 40], size)
    dummies = Dummies(np.eye(41)[levels, :40], levels)
    panels = [1e9 + random.normal(size=(size, 2)), levels + random.normal(size=size)]
    panels.insert(position, dummies.panel)
    return Block(panels, size, weights=random.uniform(1, 3, size) if weighted else None, dummies=dummies)


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_sums_by_level_equal_the_products_with_dummies(position, weighted):
    block = with_category(position, weighted)
    found = Moments.of(block, exact=False)
    columns = np.column_stack(block.panels).astype(np.longdouble)
    mean = block.masses @ columns / block.masses.sum(dtype=np.longdouble)
    columns -= mean
    cross = (columns.T * block.masses @ columns).astype(float)
    spreads = np.sqrt(cross.diagonal())
    assert (np.abs(found.cross - cross) <= 1e-14 * np.outer(spreads, spreads)).all()
    np.testing.assert_allclose(found.mean, mean.astype(float), rtol=1e-14)
    whole = np.column_stack(block.panels)
    np.testing.assert_array_equal(found.limits, [whole.min(axis=0), -whole.max(axis=0)])


def test_dummies_are_forgotten_with_their_panel():
    block = with_category(0, weighted=False)
    doubled = replace(block, panels=[2 * panel for panel in block.panels])
    np.testing.assert_allclose(Moments.of(doubled, exact=False).mean[:40], 2 * block.panels[0].mean(axis=0), rtol=1e-14)


@pytest.mark.parametrize("terms", ["x + g", "0 + g + x", "x + g:h", "g * x"])
def test_a_fit_with_many_levels_equals_that_of_its_dummies(terms):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 6_000))
    roots = random.uniform(1, 2, 6_000)
    g = random.integers(60, size=6_000)
    h = random.integers(2, size=6_000)
    dummies = np.eye(120)[g + 60 * h] if "h" in terms else np.eye(60)[g]
    X = np.column_stack([dummies, dummies * x[:, None] if "*" in terms else x])
    expected = X @ np.linalg.lstsq(X * roots[:, None], y * roots)[0]
    rows = {"x": x, "y": y, "w": roots**2, "g": [f"g{level}" for level in g], "h": [f"h{level}" for level in h]}
    np.testing.assert_allclose(lw.fit(f"y ~ {terms}", rows, weights="w").predict(rows), expected, atol=1e-12)
