"""The sparse algebra against dense algebra and brute force."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import close

from leastwise.numerics.absorption.cells import Cells, TableCount, singleton_cells
from leastwise.numerics.absorption.graph import DenseSystem, Redundancy, is_estimable
from leastwise.numerics.absorption.levels import UNKNOWN, Levels, codes_of, offsets_of, padded
from leastwise.numerics.absorption.reduced import ReducedSystem
from leastwise.numerics.absorption.solver import EffectsSolver, approximate_cholesky
from leastwise.numerics.absorption.within import LevelSums
from leastwise.numerics.block import Block
from leastwise.numerics.kernels.jit import python_allowance

seeds = st.integers(0, 10**6)


@pytest.fixture(autouse=True, scope="module", params=[0.0, 1e6], ids=["compiled", "by NumPy"])
def both_forms(request):
    """Each test starts with the allowance of one form. Large data uses it up."""
    before = python_allowance.seconds
    yield request.param
    python_allowance.seconds = before


@pytest.fixture(autouse=True)
def allowance(both_forms):
    python_allowance.seconds = both_forms


def table_of(keys, weights=None):
    return TableCount.of(Block([], len(keys[0]), weights=weights), list(keys)).table()


def random_keys(random, factors, size=60):
    return np.array([random.integers(random.integers(1, 40), size=size) for _ in range(factors)])


def dummies_of(keys):
    return np.column_stack([key == level for key in keys for level in np.unique(key)]).astype(float)


@pytest.mark.parametrize("keys", [[3, 5, -2], [-(2**63), 0, 2**63 - 1], [2**63 - 1, 2**63 - 3]])
def test_levels_are_numbered_in_order(keys):
    levels = Levels.of([np.array(keys), np.array(keys[:1])])
    asked = [*keys, 4, -(2**63) + 1]
    assert codes_of([levels], [np.array(asked)])[0].tolist() == [*map(sorted(keys).index, keys), UNKNOWN, UNKNOWN]


@given(seeds, st.integers(1, 3))
def test_tables_merge_to_the_counts_of_all_rows(seed, factors):
    random = np.random.default_rng(seed)
    keys = random_keys(random, factors) * random.choice([1, 10**12])
    first, second, third = (TableCount.of(Block([], 20), list(part)) for part in np.split(keys, 3, axis=1))
    table = pickle.loads(pickle.dumps(first)).merge(second).merge(pickle.loads(pickle.dumps(third))).table()
    cells = zip(*(own.keys[line] for own, line in zip(table.levels, table.cells.codes)))
    assert sorted(zip(cells, table.cells.counts)) == sorted(Counter(zip(*keys)).items())


@given(seeds, st.integers(1, 20))
def test_sums_by_level(seed, width):
    random = np.random.default_rng(seed)
    keys = random_keys(random, 2, size=int(random.integers(1, 50)))
    columns = random.normal(size=(keys.shape[1], width))
    weights = random.random(len(columns))
    table = table_of(keys)
    block = Block([columns], len(columns), weights=weights)
    sums = LevelSums.of(block, codes_of(table.levels, list(keys)), offsets_of(table.cells.sizes), np.ones(width))
    twice = sums.merge(pickle.loads(pickle.dumps(sums))).totals()
    close(twice[:, :width], 2 * dummies_of(keys).T * weights @ (columns - 1), atol=1e-12)


@given(seeds, st.integers(1, 3))
def test_singletons_are_those_of_repeated_dropping(seed, factors):
    keys = random_keys(np.random.default_rng(seed), factors)
    left = keys
    while (alone := np.any([np.bincount(key)[key] == 1 for key in left], axis=0)).any():
        left = left[:, ~alone]
    assert singleton_cells(table_of(keys).cells).sum() == keys.shape[1] - left.shape[1]


@given(seeds, st.integers(1, 4))
def test_rank_estimability_and_leverage(seed, factors):
    random = np.random.default_rng(seed)
    keys = random_keys(random, factors)
    weights = random.uniform(0.1, 10, keys.shape[1])
    table = table_of(keys, weights)
    dummies = dummies_of(keys)
    solver = EffectsSolver(table.cells)
    if seed % 2:  # a fit's own solve carries probes
        solver.solve(padded(dummies.T @ random.normal(size=(len(dummies), 1))), np.ones(1))
    redundancy = Redundancy(solver)
    assert redundancy.rank().value == np.linalg.matrix_rank(dummies)

    mixed = random.permuted(keys, axis=1)
    new = dummies_of(mixed)
    in_span = np.abs(new @ np.linalg.pinv(dummies, 1e-10) @ dummies - new).max(axis=1) < 1e-8
    codes = codes_of(table.levels, list(mixed))
    assert (is_estimable(redundancy.null_vector(), table.cells.sizes, codes) == in_span).all()

    weighted = dummies * np.sqrt(weights)[:, None]
    leverage = weights * DenseSystem.of(solver.system).unit_leverage(codes_of(table.levels, list(keys)))
    close(leverage, (weighted @ np.linalg.pinv(weighted, 1e-10)).diagonal())


def test_rank_with_more_redundancies_than_probes():
    exporter, importer, year = np.indices((12, 12, 8)).reshape(3, -1)
    keys = np.array([exporter * 12 + importer, exporter * 8 + year, importer * 8 + year, (exporter + importer) % 12])
    keys = np.c_[keys, keys + 1000, keys + 2000, keys + 3000, keys + 4000]
    rank = Redundancy(EffectsSolver(table_of(keys).cells)).rank()
    assert rank.exact
    assert rank.value == 5 * np.linalg.matrix_rank(dummies_of(keys[:, : len(year)]))


def chain(firms):
    """Each worker joins two neighbouring firms, which is as thin as a connected graph gets."""
    worker = np.repeat(np.arange(2 * firms - 2), 2)
    return np.array([worker, worker // 2 + np.tile([0, 1], 2 * firms - 2)])


def test_the_approximate_factor_is_exact_on_a_chain():
    cells = table_of(chain(50)).cells
    system = ReducedSystem(cells)
    values = system.zeros()
    values[:] = np.random.default_rng(0).normal(size=values.shape)
    solved = system.times(values)
    approximate_cholesky(system.core)(solved)
    close(solved - solved[0], values - values[0], atol=1e-11)


@pytest.mark.parametrize("graph", ["chain", "band", "weights"])
def test_planted_effects_are_recovered_on_thin_graphs(graph):
    random = np.random.default_rng(0)
    keys = chain(20_000)
    if graph != "chain":
        keys[1] = (keys[0] // 4 + random.integers(4, size=keys.shape[1])) % 10_000
    weights = 10 ** random.uniform(-3, 3, keys.shape[1]) if graph == "weights" else np.ones(keys.shape[1])
    table = table_of(keys, weights)
    offsets = offsets_of(table.cells.sizes)
    levels = codes_of(table.levels, list(keys)) + offsets[:-1, None]
    column = random.normal(size=offsets[-1])[levels].sum(axis=0)
    effects = padded(np.bincount(levels.ravel(), np.tile(weights * column, 2))[:, None])
    norm = np.sqrt(weights @ column**2)
    EffectsSolver(table.cells).solve(effects, np.array([norm]))
    errors = column - effects[levels, 0].sum(axis=0)
    assert np.sqrt(weights @ errors**2) < 1e-11 * norm


def test_repeated_cells_are_added_up():
    cells = Cells.of(np.array([[1, 0, 1, 1], [0, 1, 1, 0]], np.int32), np.array([[1.0, 2, 3, 4]]), (2, 2))
    assert cells.codes.tolist() == [[0, 1, 1], [1, 0, 1]]
    assert cells.counts.tolist() == [2, 5, 3]


@pytest.mark.parametrize("few_cells", [0, 10**6], ids=["approximate", "exact"])
@pytest.mark.parametrize("spread", [0, 2])
@pytest.mark.parametrize("factors", [2, 3, 4])
def test_a_thin_system_has_the_fit_and_the_rank_of_its_dummies(factors, spread, few_cells, monkeypatch):
    """Two rings of firms with shuffled labels, and a firm that nobody leaves."""
    monkeypatch.setattr("leastwise.numerics.absorption.solver.FEW_CELLS", few_cells)
    random = np.random.default_rng(0)
    worker, year = np.divmod(np.arange(6_000), 4)
    firm = np.where(worker < 5, 120, np.arange(6_000) % 59 + 60 * (worker % 3 == 0))
    keys = np.array([worker, random.permutation(121)[firm], year, year // 2])[:factors]
    weights = np.exp(spread * random.normal(size=6_000))
    table = table_of(keys, weights)
    solver = EffectsSolver(table.cells)
    solver.prepare_for_thin_graph()
    levels = codes_of(table.levels, list(keys)) + offsets_of(table.cells.sizes)[:-1, None]
    y = random.normal(size=levels.max() + 1)[levels].sum(axis=0)
    effects = padded(np.bincount(levels.ravel(), np.tile(weights * y, factors))[:, None])
    solver.solve(effects, np.sqrt([weights @ y**2]))
    assert np.abs(effects[levels, 0].sum(axis=0) - y).max() < 1e-9
    assert Redundancy(solver).rank().value == 1_500 + DenseSystem.of(solver.system).rank
