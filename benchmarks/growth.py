"""How the time of each job grows when one size is ten times as large: `python benchmarks/growth.py [JOB...]`.

Each cell has the ratio of two processor times on one thread and, in brackets, what the method needs: 10 where its work
is linear in that size, and 100 where it is quadratic. Fixed costs keep most ratios lower. One of over twice the need is
in bold, and one whose larger run had to be stopped follows ">".
"""

import os
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg  # noqa: F401 (its own BLAS has to be loaded to be kept to one thread)
from threadpoolctl import threadpool_limits

import leastwise as lw
from leastwise.numerics.kernels.jit import Deferred, python_allowance

LIMIT = 20  # processor seconds, after which a run is stopped
START = {"rows": 5, "columns": 2, "levels": 3, "periods": 1, "folds": 2}  # the size that grows starts so much larger
FOLDER = tempfile.TemporaryDirectory()


@dataclass(frozen=True)
class Sizes:
    rows: int = 10_000
    columns: int = 5
    levels: int = 10  # of the category g, and of the number `unit`
    periods: int = 10  # in each `subject`
    folds: int = 5  # or whatever else a job counts, such as lags or fits


def simulated(sizes: Sizes) -> pd.DataFrame:
    """A column for every kind of model."""
    random = np.random.default_rng(0)
    n = sizes.rows
    X = random.normal(size=(sizes.columns, n))
    unit = random.permutation(n) % sizes.levels
    subject, period = np.divmod(np.arange(n), sizes.periods)
    signal = X[::2].sum(axis=0) / np.sqrt(sizes.columns) + random.normal(size=sizes.levels)[unit] / 3
    y = signal + random.normal(size=n)
    mean = np.exp(signal / 2)
    columns = {
        "y": y,
        "event": 1 * (signal + random.logistic(size=n) > 0),
        "count": random.poisson(mean * random.gamma(3, 1 / 3, n)),
        "amount": mean * random.gamma(3, 1 / 3, n),
        "price": X.sum(axis=0) + y / 3 + random.normal(size=n),
        "g": pd.Categorical.from_codes(unit, [f"g{level}" for level in range(sizes.levels)]),
        "unit": unit,
        "other": random.integers(sizes.levels, size=n),
        "subject": subject,
        "period": period,
        "first": 2 + subject % sizes.periods,
        "time": np.arange(n),
        "w": random.uniform(0.5, 2, n),
        "parted": 1 * (X[0] > 0),
        "rare": 1 * (y > 0) * (unit % 5 > 0),
    }
    return pd.DataFrame({f"x{j}": column for j, column in enumerate(X)} | columns)


Work = Callable[[], object]
Prepare = Callable[[str, pd.DataFrame, Sizes], Work]


def call(function: Callable[..., object] = lw.fit, **options: object) -> Prepare:
    return lambda formula, data, sizes: lambda: str(function(formula, data, **options))


def counting(function: Callable[..., object], option: str, **options: object) -> Prepare:
    """A call with an option that is set to the number of folds."""
    return lambda formula, data, sizes: partial(function, formula, data, **options, **{option: sizes.folds})


def after(ask: Callable[[Any, pd.DataFrame, Sizes], object], **options: Any) -> Prepare:
    """A question about a fit, which is not itself timed."""
    return lambda formula, data, sizes: partial(ask, lw.fit(formula, data, **options), data, sizes)


def reloaded(fit: lw.Fit, *_: object) -> lw.Fit:
    fit.save(Path(FOLDER.name, "model.json"))
    return lw.load(Path(FOLDER.name, "model.json"))


def of_several(combine: Callable[[list[lw.Fit]], object]) -> Prepare:
    def prepare(formula: str, data: pd.DataFrame, sizes: Sizes) -> Work:
        fits = [lw.fit(formula, data.assign(x0=data.x0 + data.w * k / 1e3)) for k in range(sizes.folds)]
        return lambda: str(combine(fits))

    return prepare


@dataclass(frozen=True)
class Job:
    formula: str  # in which X stands for all the columns
    prepare: Prepare
    needs: dict[str, int]  # by size: how many times the work the method needs, when that is ten times as large
    sizes: Sizes = field(default_factory=Sizes)


ROWS = {"rows": 10}
BOTH = {"rows": 10, "columns": 100}
ALL = BOTH | {"levels": 100}
BY_LEVEL = BOTH | {"levels": 10}
WIDE = Sizes(columns=10)
KEYED = Sizes(levels=200)
PLAIN = "y ~ X"
FULL = "y ~ X + g"
JOBS = {
    "fit": Job(FULL, call(), ALL, WIDE),
    "interaction": Job("y ~ x0 * g", call(), {"levels": 100}, WIDE),
    "hc3": Job(FULL, call(errors="hc3"), ALL, WIDE),
    "cluster": Job(PLAIN, call(cluster="unit"), BY_LEVEL, KEYED),
    "two-way": Job(PLAIN, call(cluster=["unit", "other"]), BY_LEVEL, KEYED),
    "cr2": Job(PLAIN, call(errors="cr2", cluster="unit"), BY_LEVEL, KEYED),
    "cr2, dummies": Job(FULL, call(errors="cr2", cluster="unit"), {"levels": 10_000}, Sizes(2_000, levels=4)),
    "cr3": Job(PLAIN, call(errors="cr3", cluster="unit"), BY_LEVEL, KEYED),
    "hac": Job(PLAIN, counting(lw.fit, "lags", errors="hac", order="time"), BOTH | {"folds": 10}),
    "hac, auto": Job(PLAIN, call(errors="hac", lags="auto", order="time"), BOTH),
    "driscoll-kraay": Job(PLAIN, call(errors="driscoll-kraay", lags=2, order="period"), BOTH | {"periods": 10}),
    "bootstrap": Job(PLAIN, after(lambda fit, *_: fit.test("x0 = 1", bootstrap=999), cluster="unit"), BY_LEVEL, KEYED),
    "checks": Job(FULL, after(lambda fit, *_: str(fit.check())), ALL, WIDE),
    "influence": Job(FULL, after(lambda fit, *_: str(fit.influence())), ALL, WIDE),
    "anova": Job(FULL, after(lambda fit, *_: str(fit.anova())), {"columns": 1000, "levels": 1000}, WIDE),
    "means": Job(FULL, after(lambda fit, *_: str(fit.means("g"))), ALL, WIDE),
    "pairs": Job(FULL, after(lambda fit, *_: str(fit.means("g").pairs())), {"levels": 100}, Sizes(levels=5)),
    "slopes": Job("y ~ X + log(w) * g", after(lambda fit, *_: str(fit.slopes())), ALL, WIDE),
    "slopes, logit": Job("event ~ X + g", after(lambda fit, *_: str(fit.slopes()), family="binomial"), ALL, WIDE),
    "predict": Job(FULL, after(lambda fit, data, _: fit.predict_interval(data)), ALL, WIDE),
    "report": Job(FULL, after(lambda fit, *_: fit.report(Path(FOLDER.name, "report.html"))), ALL),
    "save, load": Job(FULL, after(reloaded), {"columns": 100, "levels": 100}, WIDE),
    "monitor": Job(FULL, after(lambda fit, data, _: str(fit.monitor(data))), ALL, WIDE),
    "validate": Job(FULL, after(lambda fit, _, sizes: fit.cross_validate(sizes.folds)), ALL | {"folds": 10}, WIDE),
    "select": Job(PLAIN, call(lw.select), {"rows": 10, "columns": 1000}, WIDE),
    "select, logit": Job("event ~ X", call(lw.select, family="binomial"), {"columns": 1000}, Sizes(500, 1)),
    "subsets": Job(PLAIN, call(lw.select, method="exhaustive"), {"rows": 10, "columns": 1000}, Sizes(columns=2)),
    "path": Job(FULL, counting(lw.path, "cv"), ALL | {"folds": 10}, WIDE),
    "path, logit": Job("event ~ X", counting(lw.path, "cv", family="binomial"), BOTH | {"folds": 10}, Sizes(1_000)),
    "groups": Job(PLAIN, call(lw.fit_many, by="unit"), BY_LEVEL),
    "groups, hc3": Job(PLAIN, call(lw.fit_many, by="unit", errors="hc3"), BY_LEVEL),
    "groups, logit": Job("event ~ X", call(lw.fit_many, by="unit", family="binomial"), BY_LEVEL),
    "windows": Job(PLAIN, call(lw.rolling, window=250, order="time"), {"rows": 10, "columns": 1000}, Sizes(columns=2)),
    "windows, by": Job(PLAIN, call(lw.rolling, window=10, by="unit", order="time"), {"levels": 10}, Sizes(levels=30)),
    "quantile": Job(FULL, call(loss=lw.Quantile(0.7)), ALL),
    "quantile, ties": Job("count ~ X", call(loss=lw.Quantile(0.5)), BOTH),
    "huber": Job(FULL, call(loss="huber"), ALL, WIDE),
    "instruments": Job("y ~ g | price ~ X", call(), ALL, WIDE),
    "liml": Job("y ~ g | price ~ X", call(method="liml", errors="hc1"), ALL, WIDE),
    "bounds": Job(PLAIN, call(bounds={f"x{j}": (0, 0.1) for j in range(10)}), BOTH, WIDE),
    "logit": Job("event ~ X + g", call(family="binomial"), ALL, WIDE),
    "firth": Job("event ~ X + g", call(family="binomial", penalty=lw.Firth()), ALL, Sizes(5_000)),
    "poisson": Job("count ~ X + g", call(family="poisson"), ALL),
    "negative binomial": Job("count ~ X + g", call(family="negative-binomial"), ALL),
    "gamma": Job("amount ~ X + g", call(family="gamma"), ALL),
    "tweedie": Job("count ~ X + g", call(family=lw.Tweedie(1.5)), ALL),
    "multinomial": Job("g ~ X", call(family="multinomial"), ALL, Sizes(5_000, levels=4)),
    "separation": Job("parted ~ X", call(family="binomial"), BOTH, Sizes(5_000)),
    "separated levels": Job("rare ~ X + g", call(family="binomial"), ALL, Sizes(5_000)),
    "absorbed": Job("y ~ X | unit + other", call(cluster="unit"), BY_LEVEL, KEYED),
    "mixed": Job("y ~ X + (1 + x0 | unit)", call(), BY_LEVEL, KEYED),
    "crossed": Job("y ~ X + (1 | unit) + (1 | other)", call(), BOTH | {"levels": 1000}, Sizes(levels=30)),
    "ar1": Job(PLAIN, call(correlation="ar1", order="period", panel="subject"), BOTH | {"periods": 10}),
    "variances": Job(PLAIN, call(variance_by="g"), BY_LEVEL),
    "lags": Job("y ~ X + lag(y, 1:3)", call(order="period", panel="subject"), BOTH | {"periods": 10}),
    "survey": Job(PLAIN, call(sampling="w", strata="unit", cluster="time"), BY_LEVEL, Sizes(levels=50)),
    "staggered": Job(
        "y ~ staggered(first, period) | subject + period",
        call(),
        {"rows": 10, "periods": 10_000},
        Sizes(4_000, periods=4),
    ),
    "pool": Job(PLAIN, of_several(lw.pool), {"columns": 100, "folds": 10}, WIDE),
    "compare": Job(PLAIN, of_several(lw.compare), {"columns": 100, "folds": 10}, WIDE),
}


def work_of(job: Job, sizes: Sizes) -> Work:
    formula = job.formula.replace("X", " + ".join(f"x{j}" for j in range(sizes.columns)))
    return job.prepare(formula, simulated(sizes), sizes)


def stop(*_: object) -> None:
    raise TimeoutError


def seconds(job: Job, sizes: Sizes) -> float:
    """The time of a job, or the limit. A run that loaded a module or a kernel is made again."""
    work = work_of(job, sizes)
    while True:
        loaded = kernels_loaded()
        began = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, LIMIT)
        with suppress(TimeoutError):
            work()
        signal.setitimer(signal.ITIMER_PROF, 0)
        if kernels_loaded() == loaded:
            return time.process_time() - began


def kernels_loaded() -> tuple[int, int]:
    """Counts that rise whenever a module is imported, or a kernel is compiled or read from disk."""
    modules = [module for name, module in sys.modules.items() if name.startswith("leastwise")]
    kernels = [value for module in modules for value in vars(module).values() if isinstance(value, Deferred)]
    return len(sys.modules), sum(len(kernel.compiled.signatures) for kernel in kernels if "compiled" in vars(kernel))


def growth(job: Job, size: str) -> str:
    start = START[size] * getattr(job.sizes, size)
    before, later = (seconds(job, replace(job.sizes, **{size: value})) for value in (start, 10 * start))
    ratio = f"{'>' if later > 0.95 * LIMIT else ''}{later / before:.0f}"
    needs = job.needs[size]
    return f"**{ratio}** ({needs})" if later > 2 * needs * before else f"{ratio} ({needs})"


def main() -> None:
    os.environ["LEASTWISE_THREADS"] = "1"
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, stop)
    python_allowance.end()
    print(f"| Job | {' | '.join(map(str.capitalize, START))} |\n|---|{'---:|' * len(START)}")
    for name in sys.argv[1:] or JOBS:
        cells = [growth(JOBS[name], size) if size in JOBS[name].needs else "" for size in START]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
