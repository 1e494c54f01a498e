"""Up to 10,000 rows no command loads Numba, so that a first run takes no longer than a later one."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from leastwise.cli.app import COMMANDS

# {x} stands for the predictors. Each line runs as if in a process of its own.
LINES = """
fit {data} y~{x} --save model.json
predict model.json {data} --interval prediction --output predictions.csv
score model.json {data}
monitor model.json {data}
show model.json
fit {data} y~{x} --errors hc3 --weights w
fit {data} y~x0 --save line.json
inverse line.json --y 8
pool line.json line.json
fit {data} y~{x} --cluster name --cluster team
fit {data} y~{x} --cluster team --errors cr2
fit {data} y~{x} --cluster team --test x0=1 --bootstrap 999
fit {data} y~{x} --errors hac --lags 2 --order row
fit {data} y~{x} --errors driscoll-kraay --lags 1 --order time
fit {data} y~{x} --sampling w --strata g --cluster name
fit {data} y~{x}+lag(x0)+poly(z,3) --order time --panel name
fit {data} y~{x} --cv 5
fit {data} y~{x} --cv loo
fit {data} y~{x} --loss quantile:0.9
fit {data} y~{x} --loss huber
fit {data} y~{x} --ridge 1
fit {data} y~{x} --lasso 0.05
fit {data} y~{x} --prior auto
fit {data} y~{x} --positive
fit {data} y~{x} --bounds x0=,0
fit {data} y~{x} --correlation ar1 --order time --panel name
fit {data} y~{x} --variance-by g
fit {data} y~{x}+(1|name) --errors kenward-roger
fit {data} y~{x}|w~z --method liml
fit {data} y~{x} --also z~x0
fit {data} y~{x} --by team
fit {data} y~x0+gap --by name --errors hc3
fit {data} y~x0+gap --by team --cluster time
fit {data} y~x0+gap+g --window 20 --order row --output windows.csv
fit {data} y~x0+gap --window all --by team
fit {data} y~{x}|name+time --cluster team
effects {data} y~x0+staggered(first,time)|name+time --by time
fit {data} visits~{x}|team --family poisson
fit {data} visits~{x} --family quasipoisson
fit {data} visits~{x} --family negative-binomial --errors hc1
fit {data} visits~{x} --family tweedie:1.5
fit {data} w~{x} --family gamma
fit {data} w~{x} --family gaussian --link log
fit {data} event~{x} --family quasibinomial --link probit
fit {data} event~{x} --family binomial --firth
fit {data} event~{x} --family binomial --lasso 0.01
fit {data} event~{x} --family binomial --solver gd
fit {data} g~x0+gap --family multinomial
check {data} y~{x} --report report.html
check {data} y~{x}|w~z
check {data} event~{x} --family binomial
check {data} y~x0+gap+(1+x0|name)+(1|team)
anova {data} y~{x}
means {data} y~{x} g
slopes {data} y~{x}
compare {data} y~{x} y~x0+gap
path {data} y~{x}
path {data} event~x0+x1+gap --family binomial
select {data} y~{x}
select {data} y~x0+x1+gap+g --method exhaustive
race {data} y~{x}
classify {data} g~x0+gap
"""

RUN_EACH = """
import contextlib, io, sys
from leastwise import cli
from leastwise.numerics.kernels.jit import python_allowance

whole = python_allowance.seconds
for line in sys.stdin.read().strip().splitlines():
    python_allowance.seconds = whole
    sys.argv[1:] = line.split()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            cli.main()
    except SystemExit as stop:
        assert not stop.code, line
    assert "numba" not in sys.modules, line
"""


def made_up(size, width):
    random = np.random.default_rng(0)
    X = random.normal(size=(width, size)).round(4)
    unit, time = np.divmod(np.arange(size), 8)
    y = 8 + X.sum(axis=0) / width**0.5 + random.normal(size=size) + random.normal(size=size)[unit]
    others = {
        "y": y,
        "z": X[1] + random.normal(size=size),
        "gap": np.where(np.arange(size) % 20 == 3, np.nan, random.normal(size=size)),
        "g": random.choice(list("abc"), size),
        "name": [f"firm {number}" for number in unit],
        "time": time,
        "first": 4 + unit % 2 * 9,
        "row": np.arange(size),
        "team": random.integers(min(40, size // 8), size=size),
        "w": random.uniform(0.5, 2, size),
        "event": 1 * (y + 5 * random.normal(size=size) > 8),
        "visits": random.negative_binomial(3, 3 / (3 + np.exp(y / 4))),
    }
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(X)} | others).fill_nan(None)


def lines_for(data, width):
    return LINES.format(data=data, x="+".join([*(f"x{j}" for j in range(width)), "gap", "g"]))


def test_every_command_is_tried():
    assert {line.split()[0] for line in LINES.strip().splitlines()} == set(COMMANDS)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "width", "kind"), [(32, 2, "csv"), (1_000, 5, "parquet"), (10_000, 17, "csv")])
def test_no_command_loads_numba(tmp_path, size, width, kind):
    getattr(made_up(size, width), f"write_{kind}")(tmp_path / f"rows.{kind}")
    lines = lines_for(f"rows.{kind}", width)
    done = subprocess.run([sys.executable, "-c", RUN_EACH], input=lines, cwd=tmp_path, capture_output=True, text=True)
    assert not done.returncode, done.stderr[-1000:]


def test_arrays_do_not_load_numba():
    code = """if True:
        import sys, numpy, leastwise
        X = numpy.random.default_rng(0).normal(size=(10_000, 21))
        for rows in (X[:30], X):
            fit = leastwise.fit(rows[:, 1:], rows[:, 0])
            str(fit), fit.predict(rows[:, 1:])
        assert "numba" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)
