"""The share of each job that more cores cannot shorten: `python benchmarks/cores.py [JOB...]`.

A job is told that it has 16 threads, but each task that it gives a pool is run at once, on the one thread, and timed.
Time outside the tasks is *serial*. Meanwhile a compiled loop on a second thread, which never takes the GIL, looks
every 0.1 ms at who has it. That gives the time within tasks that *holds the GIL*. Only Python 3.11 lets it look.

The prediction adds those two parts to the rest of the tasks' time, as 16 cores would share it out. It is too low in
that merging and Python overlap other work, and too high in that cores share one memory and contend for the GIL.
Arrow decodes Parquet on threads of its own, whose time is not counted.
The jobs "python" and "numpy" check the method: they should hold the GIL for all and none of their time.
"""

import concurrent.futures
import ctypes
import heapq
import os
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pandas as pd
import polars
import scipy.linalg  # noqa: F401 (its own BLAS has to be loaded to be kept to one thread)
from threadpoolctl import threadpool_limits

CORES = 16
IN_TASK, STOPPED = 0, 1
STATE = np.zeros(2, np.int64)  # what the sampler is told
SAMPLED = np.zeros((2, 2))  # what it finds
LEAST_SECONDS = 0.5
FOLDER = tempfile.TemporaryDirectory()
Work = Callable[[], object]


class InlinePool(concurrent.futures.Executor):
    """Runs each task at once, and notes when it would have ended on the first core to be free."""

    in_tasks = 0.0  # the seconds of all tasks
    shared_out = 0.0  # the seconds that their pools would have taken

    def __init__(self, threads: int, name: str = "") -> None:
        self.ends = [0.0] * (CORES if name else min(threads, CORES))  # the named pool is helped by its caller
        self.submitter = None

    def submit(self, task: Callable[..., Any], /, *arguments: Any) -> concurrent.futures.Future[Any]:
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        if STATE[IN_TASK]:
            future.set_result(task(*arguments))
            return future
        if (submitter := sys._getframe(1)) is not self.submitter:  # a new map, which waited for the one before
            self.submitter = submitter
            self.ends = [max(self.ends)] * len(self.ends)
        began = time.thread_time()
        STATE[IN_TASK] = True
        try:
            future.set_result(task(*arguments))
        finally:
            STATE[IN_TASK] = False
        spent = time.thread_time() - began
        latest = max(self.ends)
        heapq.heapreplace(self.ends, self.ends[0] + spent)
        InlinePool.in_tasks += spent
        InlinePool.shared_out += max(self.ends) - latest
        return future


gil_holder = ctypes.CFUNCTYPE(ctypes.c_size_t)(("_PyThreadState_UncheckedGet", ctypes.pythonapi))
nap = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint)(("usleep", ctypes.CDLL(None)))
read_clock = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p)(("clock_gettime", ctypes.CDLL(None)))
CLOCK = time.pthread_getcpuclockid(threading.get_ident())


@numba.njit("void(int64[:], float64[:, :])", nogil=True)
def sample(state: Any, seconds: Any) -> None:
    """Until told to stop, add up the job's time by whether a task is running and whether anyone holds the GIL."""
    now = np.zeros(2, np.int64)
    before = 0.0
    while not state[STOPPED]:
        nap(100)
        read_clock(CLOCK, now.ctypes.data)
        used = now[0] + 1e-9 * now[1]
        if used - before < 5e-4:  # a look that was kept waiting tends to come at a system call
            seconds[state[IN_TASK], 1 if gil_holder() else 0] += used - before
        before = used


def shares(work: Work) -> tuple[float, float, float, float]:
    """A job's seconds on one core, the shares of them that are serial and that hold the GIL, and the predicted gain."""
    work()
    STATE[STOPPED] = False
    SAMPLED[:] = InlinePool.in_tasks = InlinePool.shared_out = 0.0
    sampler = threading.Thread(target=sample, args=(STATE, SAMPLED), daemon=True)
    sampler.start()
    began = time.thread_time()
    runs = 0
    while (total := time.thread_time() - began) < LEAST_SECONDS:
        work()
        runs += 1
    STATE[STOPPED] = True
    sampler.join()
    in_tasks = InlinePool.in_tasks / total
    held = SAMPLED[1, 1] / (SAMPLED[1].sum() or 1)
    predicted = 1 - in_tasks + held * in_tasks + (1 - held) * InlinePool.shared_out / total
    return total / runs, 1 - in_tasks, held * in_tasks, 1 / predicted


@cache
def numbers() -> Any:
    """All predictors are views of these."""
    return np.random.default_rng(0).random(400_000_000)


def arrays(n: int, p: int) -> tuple[Any, Any]:
    return numbers()[: n * p].reshape(n, p), frame().y.to_numpy()[:n] + numbers()[: n * p : p]


@cache
def frame(n: int = 40_000_000) -> pd.DataFrame:
    """Workers in ten rows each, at random firms, with a category of 50 levels."""
    random = np.random.default_rng(1)
    columns = {f"x{j}": column for j, column in enumerate(numbers().reshape(-1, n))}
    firm = random.integers(10_000, size=n)
    y = columns["x0"] + random.normal(size=10_000)[firm] + random.standard_normal(n)
    g = pd.Categorical.from_codes(firm % 50, [f"g{level}" for level in range(50)])
    others = {"y": y, "event": 1.0 * (y > 0.5), "worker": np.arange(n) // 10, "firm": firm, "g": g}
    return pd.DataFrame(columns | others, copy=False)


def written(rows: pd.DataFrame, name: str) -> Path:
    path = Path(FOLDER.name, name)
    table = polars.from_pandas(rows.round(6))
    table.write_csv(path) if path.suffix == ".csv" else table.write_parquet(path)
    return path


def jobs() -> dict[str, Callable[[], Work]]:
    """For each name, what makes its data and returns the work."""
    import leastwise as lw
    from leastwise.numerics.parallel import ordered_map

    def on(n: int, p: int, formula: str = "y ~ X", function: Any = lw.fit, file: str = "", **options: object) -> Work:
        rows = frame().iloc[:n]
        formula = formula.replace("X", " + ".join(f"x{j}" for j in range(p)))
        return partial(function, formula, written(rows, file) if file else rows, **options)

    return {
        "python": lambda: lambda: list(ordered_map(lambda n: sum(i * i for i in range(n)), [50_000] * 64)),
        "numpy": lambda: lambda: list(ordered_map(lambda x: np.sin(x).sum(), [np.arange(3e5)] * 64)),
        "arrays": lambda: partial(lw.fit, *arrays(4_000_000, 100)),
        "tall": lambda: partial(lw.fit, *arrays(40_000_000, 10)),
        "wide": lambda: partial(lw.fit, *arrays(200_000, 500)),
        "frame": lambda: on(40_000_000, 10),
        "categories": lambda: on(10_000_000, 10, "y ~ X + g"),
        "hc3": lambda: on(20_000_000, 10, errors="hc3"),
        "clusters": lambda: on(40_000_000, 10, cluster="firm"),
        "checks": lambda: on(10_000_000, 10)().check,
        "logit": lambda: on(10_000_000, 10, "event ~ X", family="binomial"),
        "path": lambda: partial(lw.path, *arrays(1_000_000, 200)),
        "groups": lambda: on(40_000_000, 5, function=lw.fit_many, by="firm"),
        "windows": lambda: on(2_000_000, 5, function=lw.rolling, window=250),
        "quantile": lambda: on(10_000_000, 10, loss=lw.Quantile(0.9)),
        "huber": lambda: on(10_000_000, 10, loss="huber"),
        "mixed": lambda: on(40_000_000, 3, "y ~ X + (1 + x0 | firm)"),
        "absorbed": lambda: on(5_000_000, 5, "y ~ X | worker + firm", cluster="worker"),
        "csv": lambda: on(3_000_000, 10, file="rows.csv"),
        "parquet": lambda: on(5_000_000, 10, file="rows.parquet"),
    }


def prepare() -> None:
    """This has to come before leastwise is imported."""
    concurrent.futures.ThreadPoolExecutor = InlinePool
    os.environ["LEASTWISE_THREADS"] = str(CORES)
    warnings.simplefilter("ignore")
    from leastwise.numerics.kernels.jit import python_allowance

    python_allowance.end()


def main() -> None:
    prepare()
    makers = jobs()
    print(f"| Job | One core | Serial | Holds the GIL | Predicted gain on {CORES} cores |\n|---|---:|---:|---:|---:|")
    for name in sys.argv[1:] or makers:
        with threadpool_limits(1):
            seconds, serial, held, gain = shares(makers[name]())
        print(f"| {name} | {seconds:.2f} s | {serial:.1%} | {held:.1%} | {gain:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
