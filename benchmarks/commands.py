"""The whole command, from start to exit."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from timing import Row, regression, same, side_by_side

CARS = str(Path(__file__).parent.parent / "examples/mtcars.csv")
LEASTWISE = [sys.executable, "-m", "leastwise", "fit", "--json"]
# A child's peak memory starts at that of the process that forks it, so a small one in between does the forking.
PEAK = "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"


def _job(command: str, *arguments: str) -> list[str]:
    return ["-m", "leastwise", command, "rows.csv", *arguments, "--json"]


FIT_ARRAYS = (
    "import numpy, leastwise; rows = numpy.load('rows.npz'); print(leastwise.fit(rows['X'], rows['y']).to_dict())"
)
FIRST_JOBS = {
    "Least squares on arrays": ["-c", FIT_ARRAYS],
    "Least squares on a CSV": _job("fit", "y ~ . - g"),
    "Clustered errors": _job("fit", "y ~ . - g", "--cluster", "g"),
    "Absorbed effects": _job("fit", "y ~ column_0 + column_1 | g"),
    "Groups": _job("fit", "y ~ column_0 + column_1", "--by", "g"),
    "A logit": _job("fit", "I(y > 1) ~ column_0 + column_1", "--family", "binomial"),
    "A mixed model": _job("fit", "y ~ column_0 + column_1 + (1 | g)"),
    "A lasso path": _job("path", "y ~ . - g"),
    "A median": _job("fit", "y ~ . - g", "--loss", "quantile:0.5"),
    "The checks": _job("check", "y ~ . - g"),
    "The report": _job("check", "y ~ . - g", "--report", "report.html"),
}


def estimates(*arguments: Any, **options: Any) -> list[float]:
    done = subprocess.run([*LEASTWISE, *arguments], capture_output=True, check=True, **options)
    return [row["estimate"] for row in json.loads(done.stdout)["coefficients"]]


def python(code: str) -> bytes:
    return subprocess.check_output([sys.executable, "-c", code])


def start_up() -> Iterator[Row]:
    formula = "mpg ~ wt + hp + C(cyl)"
    script = (
        f"import pandas, statsmodels.formula.api as smf; fit = smf.ols({formula!r}, pandas.read_csv({CARS!r})).fit();"
        "str(fit.summary()); print(sorted(fit.params))"
    )
    contenders = {"ours": lambda: sorted(estimates(CARS, formula)), "theirs": lambda: json.loads(python(script))}
    times = side_by_side(contenders, same(sorted(estimates(CARS, formula)), 1e-9))
    yield Row("The command on 32 rows", times["ours"], "a statsmodels script", times["theirs"], 4)


def first_runs() -> Iterator[Row]:
    """Each job with no kernel compiled, and then again: within 1.5 times on small data, and 3 s more on large."""
    for n in (32, 10_000, 1_000_000):
        X, y = regression(n, 10)
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/rows.npz", X=X, y=y)
            frame = pl.DataFrame(X).with_columns(y=y, g=np.arange(n) % int(n**0.5))
            frame.write_csv(f"{folder}/rows.csv", float_precision=5)
            for work, arguments in FIRST_JOBS.items():
                is_small = n <= 10_000
                first, later = np.min(
                    [_first_and_later(arguments, folder) for _ in range(3 if is_small else 1)], axis=0
                )
                target = 1 / 1.5 if is_small else later / (later + 3)
                yield Row(f"{work}, {n:,} rows, first run", first, "a later run", later, target)


def _first_and_later(arguments: list[str], folder: str) -> tuple[float, float]:
    """The seconds of two runs, of which the first finds an empty cache. They must print the same."""
    seconds, outputs = [], set()
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": cache}
        for _ in range(2):
            began = time.perf_counter()
            line = [sys.executable, *arguments]
            outputs.add(subprocess.run(line, cwd=folder, env=environment, capture_output=True, check=True).stdout)
            seconds.append(time.perf_counter() - began)
    assert len(outputs) == 1, arguments
    return seconds[0], seconds[1]


def _timed(*arguments: str) -> tuple[float, float, Any]:
    began = time.perf_counter()
    text, _, peak = (
        subprocess.check_output([sys.executable, "-c", PEAK, *LEASTWISE, *arguments]).rstrip().rpartition(b"\n")
    )
    return time.perf_counter() - began, int(peak) / 1e3, json.loads(text)


def big_file() -> Iterator[Row]:
    n, (X, y) = 5_000_000, regression(5_000_000, 20)
    levels = np.random.default_rng(1).integers(50, size=n)
    frame = pl.DataFrame(X).with_columns(g=pl.Series([f"g{i:02}" for i in range(50)]).gather(levels), y=y + levels / 10)
    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(file := f"{folder}/0.csv", float_precision=5)
        del X, y, frame
        script = f"import polars as pl; print(pl.scan_csv({file!r}).select(pl.all().max()).collect(engine='streaming'))"
        times = side_by_side(
            {"ours": lambda: estimates(file, "y ~ ."), "theirs": lambda: python(script)}, lambda *_: None
        )
        seconds, peak, once = _timed(file, "y ~ .")
        same(np.arange(1, 50) / 10, 0.2)("levels", [row["estimate"] for row in once["coefficients"][21:]])
        work = f"CSV of 5,000,000 rows, {os.path.getsize(file) / 1e6:.0f} MB"
        yield Row(work, times["ours"], "Polars only reading it", times["theirs"], 1 / 1.2)
        yield Row(f"{work}, memory", peak, "the bound", 700, 1, unit="MB")
        with open(longer := f"{folder}/long.csv", "wb") as out:
            header, _, body = Path(file).read_bytes().partition(b"\n")
            out.writelines([header + b"\n", *[body] * 10])
        long_seconds, long_peak, tenfold = _timed(longer, "y ~ .")
        same([row["estimate"] for row in once["coefficients"]], 1e-9)(
            "tenfold", [row["estimate"] for row in tenfold["coefficients"]]
        )
        yield Row("Ten times the rows", long_seconds, "ten times the first", 10 * seconds)
        yield Row("Ten times the rows, memory", long_peak, "the first", peak, unit="MB")
