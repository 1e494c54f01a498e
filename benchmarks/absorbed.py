"""Absorbed effects beside fereg, fixest and pyfixest: from a data frame to clustered errors, with five predictors."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from commands import LEASTWISE, PEAK
from timing import Row, same, side_by_side

import leastwise as lw

QUICK = 2  # seconds
PATIENCE = 60  # seconds, after which fixest is stopped
YEARS = 10
PREDICTORS = [f"x{j}" for j in range(1, 6)]
Graph = Callable[[np.random.Generator, int, int], np.ndarray]  # each worker's firm in each year


@dataclass(frozen=True)
class Run:
    seconds: float
    answer: np.ndarray | None  # the estimates and then their errors; None if it was stopped


def at_random(random: np.random.Generator, workers: int, firms: int) -> np.ndarray:
    return random.integers(firms, size=(workers, YEARS))


def in_rotation(random: np.random.Generator, workers: int, firms: int) -> np.ndarray:
    return np.arange(workers * YEARS).reshape(workers, YEARS) % firms


def near_moves(random: np.random.Generator, workers: int, firms: int) -> np.ndarray:
    """Each year 5% move to a firm whose number is near that of their last."""
    steps = np.rint(random.normal(0, 20, (workers, YEARS))).astype(int) * (random.random((workers, YEARS)) < 0.05)
    steps[:, 0] = random.integers(firms, size=workers)
    return steps.cumsum(axis=1) % firms


def regional_moves(random: np.random.Generator, workers: int, firms: int) -> np.ndarray:
    """Firms have Pareto sizes and lie in 200 regions. Each year 12% of workers move, 95% of them within the region."""
    regions = 200
    edges = np.r_[0, np.cumsum(1 + np.minimum(random.pareto(1.1, firms), 5_000))]
    bounds = edges[:: firms // regions]
    firm = np.empty((workers, YEARS), int)
    firm[:, 0] = np.searchsorted(edges, random.uniform(0, edges[-1], workers)) - 1
    for year in range(1, YEARS):
        firm[:, year] = firm[:, year - 1]
        movers = np.flatnonzero(random.random(workers) < 0.12)
        region = firm[movers, year] // (firms // regions)
        near = random.uniform(bounds[region], bounds[region + 1])
        anywhere = random.uniform(0, edges[-1], len(movers))
        firm[movers, year] = np.searchsorted(edges, np.where(random.random(len(movers)) < 0.95, near, anywhere)) - 1
    return random.permutation(firms)[firm]


def panel(graph: Graph, workers: int = 100_000, firms: int = 4_347) -> pd.DataFrame:
    """Every column has worker and firm effects of its own."""
    random = np.random.default_rng(0)
    firm = graph(random, workers, firms).ravel()
    worker = np.repeat(np.arange(workers), YEARS)
    columns = {
        name: random.normal(size=len(firm)) + random.normal(size=workers)[worker] + random.normal(size=firms)[firm]
        for name in (*PREDICTORS, "y")
    }
    columns["y"] += sum(columns[name] for name in PREDICTORS)
    return pd.DataFrame(columns | {"worker": worker, "firm": firm, "year": np.tile(np.arange(YEARS), workers)})


def formula(factors: str) -> str:
    return f"y ~ {' + '.join(PREDICTORS)} | {factors}"


def ours(data: pd.DataFrame, factors: str) -> np.ndarray:
    fit = lw.fit(formula(factors), data, cluster="worker")
    return np.r_[fit.coef, fit.std_error]


def with_fereg(data: pd.DataFrame, factors: str) -> np.ndarray:
    import fereg

    fit = fereg.feols(formula(factors), data, vcov={"CRV1": "worker"}, copy_data=False, store_data=False)
    return np.r_[fit.coef(), fit.se()]


def with_pyfixest(data: pd.DataFrame, factors: str, demeaner: Any, turns: int = 3) -> Run:
    """A quick fit is timed several times."""
    import pyfixest as pf

    def timed(rows: pd.DataFrame) -> Run:
        began = time.perf_counter()
        options = {"vcov": {"CRV1": "worker"}, "copy_data": False, "store_data": False}
        fit = pf.feols(formula(factors), rows, demeaner=demeaner, **options)
        return Run(time.perf_counter() - began, np.r_[fit.coef(), fit.se()])

    row = np.arange(2_000)
    timed(data[:2_000].assign(worker=row // YEARS, firm=row % 7, year=row % YEARS))  # which compiles
    runs = [timed(data)]
    if runs[0].seconds < QUICK:
        runs += [timed(data) for _ in range(turns - 1)]
    return min(runs, key=lambda run: run.seconds)


def with_fixest(data: pd.DataFrame, factors: str) -> Run:
    """On all cores, by R's own clock. A quick fit is timed ten times, and a slow one is stopped."""
    script = f"""
    library(fixest); setFixest_nthreads(0); setFixest_notes(FALSE)
    d <- as.data.frame(matrix(readBin('data', 'double', {data.size}), {len(data)}))
    names(d) <- c({", ".join(map(repr, data.columns))})
    for (name in c('worker', 'firm', 'year')) d[[name]] <- as.integer(d[[name]])
    writeLines('ready'); flush(stdout())
    once <- function() system.time(fit <<- feols({formula(factors)}, d, cluster = ~worker))[3]
    seconds <- once()
    if (seconds < {QUICK}) seconds <- min(seconds, replicate(9, once()))
    writeBin(unname(c(seconds, coef(fit), se(fit))), 'out')
    """
    with tempfile.TemporaryDirectory() as folder:
        data.to_numpy(float).T.tofile(Path(folder, "data"))
        with subprocess.Popen(["Rscript", "-e", script], cwd=folder, stdout=subprocess.PIPE) as process:
            assert process.stdout
            process.stdout.readline()
            try:
                process.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                process.kill()
                return Run(PATIENCE, None)
        seconds, *found = np.fromfile(Path(folder, "out"))
    return Run(seconds, np.array(found))


def reference(data: pd.DataFrame, factors: str) -> np.ndarray:
    """pyfixest, run far beyond its usual tolerance."""
    import pyfixest as pf

    answer = with_pyfixest(data, factors, pf.LsmrDemeaner(fixef_atol=1e-14, fixef_btol=1e-14), turns=1).answer
    assert answer is not None
    return answer


def race(work: str, data: pd.DataFrame, factors: str, targets: dict[str, float], thin: bool) -> Iterator[Row]:
    """On a thin graph, pyfixest's alternating projections are far slower than its LSMR, and are left out."""
    import pyfixest as pf

    expected = reference(data, factors)
    answers: dict[str, np.ndarray] = {}
    contenders = {"ours": lambda: ours(data, factors), "fereg": lambda: with_fereg(data, factors)}
    seconds = side_by_side(contenders, answers.__setitem__)
    same(expected, 1e-10)("ours", answers["ours"])
    own = seconds["ours"]
    targets = {"fereg": 2.0} | targets
    peers = {"fereg": Run(seconds["fereg"], answers["fereg"])}
    if shutil.which("Rscript"):
        peers["fixest"] = with_fixest(data, factors)
    demeaners = [pf.LsmrDemeaner()] if thin else [pf.LsmrDemeaner(), pf.MapDemeaner()]
    peers["pyfixest"] = min((with_pyfixest(data, factors, each) for each in demeaners), key=lambda run: run.seconds)

    def digits(answer: np.ndarray) -> int:
        return int(-np.log10(np.abs(answer / expected - 1).max() + 1e-15))

    own_digits = digits(answers["ours"])
    for name, run in peers.items():
        theirs = "none: it was stopped" if run.answer is None else digits(run.answer)
        yield Row(work, own, name, run.seconds, targets.get(name), f"right digits: {own_digits} and {theirs}")


def connected_panels() -> Iterator[Row]:
    data = panel(at_random)
    for work, factors in {
        "one-way panel": "worker",
        "two-way panel": "worker + year",
        "workers in random firms": "worker + firm",
    }.items():
        yield from race(f"Absorbed effects, 1M rows, {work}", data, factors, {"fixest": 3}, thin=False)


def thin_panels() -> Iterator[Row]:
    for work, graph in {"firms in rotation": in_rotation, "few and near moves": near_moves}.items():
        targets = {"fixest": 20.0, "pyfixest": 5.0}
        yield from race(f"Absorbed effects, 1M rows, {work}", panel(graph), "worker + firm", targets, thin=True)


def three_factors() -> Iterator[Row]:
    panels = {
        "workers in random firms": panel(at_random),
        "firms in rotation": panel(in_rotation),
        "few and near moves": panel(near_moves),
        "regional moves": panel(regional_moves, firms=10_000),
    }
    for work, data in panels.items():
        thin = work != "workers in random firms"
        yield from race(f"Absorbed effects, 1M rows, {work}, with years", data, "worker + firm + year", {}, thin)
    random = np.random.default_rng(1)
    data = panel(at_random).assign(year=random.integers(1_000, size=1_000_000))
    data["worker"] = random.integers(100_000, size=len(data))
    yield from race("Absorbed effects, 1M rows, three random factors", data, "worker + firm + year", {}, thin=False)


def realistic_panel() -> Iterator[Row]:
    data = panel(regional_moves, workers=1_000_000, firms=100_000)
    work = "Absorbed effects, 10M rows, 1M workers, 100,000 firms"
    yield from race(work, data, "worker + firm", {"fixest": 3, "pyfixest": 3}, thin=True)


def write_long_panel(path: Path) -> None:
    """100M rows in no order, of 1M workers with five of 100,000 firms each. Every slope is 1."""
    random = np.random.default_rng(0)
    size = 1_000_000
    firms = random.integers(100_000, size=(size, 5))
    of_worker = random.normal(size=size)
    of_firm = random.normal(size=100_000)

    def part() -> pa.Table:
        worker = random.integers(size, size=size)
        firm = firms[worker, random.integers(5, size=size)]
        columns = {name: (random.normal(size=size) + of_worker[worker]).round(2) for name in PREDICTORS}
        y = (sum(columns.values()) + of_firm[firm] + random.normal(size=size)).round(2)
        return pa.table(columns | {"y": y, "worker": worker, "firm": firm})

    first = part()
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for _ in range(99):
            writer.write_table(part())


def panel_file() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        write_long_panel(path := Path(folder, "panel.parquet"))
        command = [*LEASTWISE, str(path), formula("worker + firm"), "--cluster", "worker"]
        text, _, peak = subprocess.check_output([sys.executable, "-c", PEAK, *command]).rstrip().rpartition(b"\n")
    same(np.ones(5), 1e-3)("slopes", [row["estimate"] for row in json.loads(text)["coefficients"]])
    yield Row("Absorbed effects, a file of 100M rows, memory", int(peak) / 1e3, "the bound", 2_000, 1, unit="MB")
