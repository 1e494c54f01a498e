"""Small fits run as Python and NumPy. They must agree with compiled kernels, and never load Numba."""

import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import leastwise as lw
from leastwise.data.columns import Labels
from leastwise.data.keys import fingerprints
from leastwise.inference.tails import t_two_sided
from leastwise.numerics.affine import evaluate
from leastwise.numerics.block import Block
from leastwise.numerics.factor import factorise
from leastwise.numerics.kernels.buffers import shifted
from leastwise.numerics.kernels.jit import python_allowance
from leastwise.numerics.kernels.roundoff import fma
from leastwise.numerics.moments import Moments

ROOT = Path(__file__).parents[2]


@pytest.fixture
def both_ways(monkeypatch):
    def run(function):
        monkeypatch.setattr(python_allowance, "seconds", 0.0)
        compiled = function()
        monkeypatch.setattr(python_allowance, "seconds", 1e6)
        in_python = function()
        assert 0 < python_allowance.seconds < 1e6
        return compiled, in_python

    return run


def test_multiply_add_rounds_once():
    random = np.random.default_rng(0)
    a, b = 1 + random.integers(-9, 9, (2, 3_000)) * 2.0 ** random.integers(-53, -20, (2, 3_000))  # many near-ties
    c = random.choice([-1.0, 1.0, 3.0], 3_000) * 2.0 ** random.integers(-110, 56, 3_000)
    c[::3] = -(a * b)[::3]
    expected = [float(Fraction(u) * Fraction(v) + Fraction(w)) for u, v, w in zip(a, b, c)]
    assert list(map(fma, a, b, c)) == expected


@pytest.mark.parametrize("size", [1, 7, 32, 100, 256, 700])
@pytest.mark.parametrize("weighted", [False, True])
def test_kernels(both_ways, size, weighted):
    random = np.random.default_rng(size)
    X = random.normal(size=(size, 4)) * [1e-30, 1, 1e40, 1] + [0, 1e9, 0, 0]
    X[:, 3] = 3 * X[:, 0]
    block = Block([X, random.normal(size=size)], size, weights=random.uniform(size=size) if weighted else None)
    block.low[1] = 1e-8 * random.normal(size=size)

    def numbers():
        moments = Moments.of(block, exact=True)
        factor = factorise(moments.merge(moments), intercept=weighted)
        return moments, factor, [moments.limits, factor.columns, factor.coef[0], shifted(block, moments.mean)]

    (moments, factor, compiled), (by_numpy, _, in_python) = both_ways(numbers)
    for expected, found in zip(compiled, in_python):
        assert_array_equal(found, expected)
    norms = np.sqrt(np.abs(moments.cross.diagonal())) + np.array([0, 1e-8, 0, 0, 0])  # with the low parts
    assert (np.abs((moments.table - by_numpy.table).sum(axis=0))[1:, 1:] <= 1e-29 * np.outer(norms, norms)).all()
    assert_allclose(*both_ways(lambda: evaluate(block, factor.basis[:, :3])), rtol=1e-15)


@pytest.mark.parametrize("options", [{}, {"weights": "qsec", "errors": "hc3"}, {"cluster": "carb"}], ids=str)
@pytest.mark.parametrize("formula", ["mpg ~ wt + C(gear)", "mpg ~ 0 + wt + I(hp^2)"])
def test_groups_and_windows(both_ways, formula, options):
    def numbers():
        cars = ROOT / "examples/mtcars.csv"
        groups = lw.fit_many(formula, cars, by="cyl", **options)
        windows = lw.rolling(formula, cars, window=7, **options)
        return [groups.coef, groups.std_error, windows.coef, windows.std_error, windows.forecast]

    for compiled, in_python in zip(*both_ways(numbers)):
        assert_allclose(in_python, compiled, rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"errors": "hc3", "weights": "qsec"}, {"cluster": "carb"}], ids=str)
def test_whole_fits(both_ways, options):
    def record():
        return lw.fit("mpg ~ wt * hp + I(disp^2) + C(cyl)", ROOT / "examples/mtcars.csv", **options).to_dict()

    compiled, in_python = both_ways(record)
    assert in_python == compiled


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "huber", "weights": "qsec", "frequency": "gear"},
        {"solver": lw.SGD(max_iter=5), "weights": "qsec"},
        {"solver": lw.SGD(max_iter=5, batch_size=5), "penalty": lw.ElasticNet(0.5, 0.5, positive=True)},
        {"solver": lw.AdaGrad(max_iter=5, batch_size=3), "penalty": lw.Lasso(0.5)},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_iterations(both_ways, options):
    compiled, in_python = both_ways(
        lambda: lw.fit("mpg ~ wt + hp + drat", ROOT / "examples/mtcars.csv", **options).coef
    )
    assert_allclose(in_python, compiled, rtol=1e-11)


def test_many_tails(both_ways):
    sizes = np.r_[0, np.inf, np.nan, np.geomspace(1e-12, 1e6, 700)]
    t, df = np.meshgrid(sizes, [0, 0.5, 1, 7.3, 100, 1e4, 1e12, np.inf, np.nan])
    assert_allclose(*both_ways(lambda: t_two_sided(t, df)), rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("family", [None, "binomial"])
def test_threads_of_blas_move_no_bit_of_the_checks(family):
    X = np.random.default_rng(0).normal(size=(12_000, 4))
    fit = lw.fit(X[:, 1:], 1.0 * (X[:, 0] > X[:, 1]), family=family)
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(fit.check().to_dict())
    assert found[0] == found[1]


def test_labels_have_the_same_fingerprints(both_ways):
    names = ["0", "-0", "007", "-12", "1.5", "é", "firm 1", "-", *map(str, [2**63 - 1, 2**63, -(2**63), -(2**63) - 1])]
    assert_array_equal(*both_ways(lambda: fingerprints(Labels.encode(names))))


def test_threads_do_not_move_the_change_to_kernels(monkeypatch, batch_rows):
    batch_rows(50)
    X = np.random.default_rng(0).normal(size=(15_000, 40))
    fits = []
    for threads in "13":
        monkeypatch.setenv("LEASTWISE_THREADS", threads)
        monkeypatch.setattr(python_allowance, "seconds", 0.02)
        fits.append(lw.fit(X[:, 1:], X[:, 0]).coef)
        assert not python_allowance.seconds
    assert_array_equal(*fits)


def test_text_as_clusters(both_ways):
    iris = ROOT / "examples/iris.csv"
    compiled, in_python = both_ways(lambda: lw.fit("sepal_length ~ petal_width", iris, cluster="species").to_dict())
    assert in_python == compiled


@pytest.mark.parametrize("flags", [[], ["--errors", "hc3", "--json"], ["--cluster", "carb"]], ids=str)
def test_the_command_on_a_small_file_imports_nothing_heavy(flags):
    code = "import atexit, sys; from leastwise.cli import main; atexit.register(lambda: print(*sys.modules)); main()"
    line = [sys.executable, "-c", code, "fit", "examples/mtcars.csv", "mpg ~ wt + hp + C(cyl)", *flags]
    loaded = subprocess.check_output(line, text=True, cwd=ROOT).split()
    assert "leastwise.api.fit" in loaded
    assert not {"numba", "llvmlite", "scipy", "pyarrow", "pandas", "matplotlib", "jinja2", "rich"} & set(loaded)


@pytest.mark.parametrize(("terminal", "patience", "told"), [(True, 0, [1, 0]), (True, 1e3, [0]), (False, 0, [0])])
@pytest.mark.slow
def test_a_long_wait_for_the_compiler_is_explained_on_a_terminal(tmp_path, terminal, patience, told):
    code = f"""if True:
        import io, sys, numpy
        from leastwise.numerics import double
        from leastwise.numerics.kernels import compiler, jit
        sys.stderr = io.StringIO()
        sys.stderr.isatty = lambda: {terminal}
        compiler.PATIENCE = {patience}
        jit.python_allowance.end()
        double.plus(*numpy.ones((2, 2, 1)))
        print(sys.stderr.getvalue().count("compiling"))
    """
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert [int(subprocess.check_output([sys.executable, "-c", code], env=environment)) for _ in told] == told
