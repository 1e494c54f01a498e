"""The verdicts of `check`, measured like an estimator on seeded data. It prints two Markdown tables.

    python benchmarks/verdicts.py [--runs 400] [--first-seed 0] [WORD ...]

Sound data counts false alarms. Data with one planted fault counts how often that fault is named, and how often a 95%
interval covers the truth, before and after following the leading advice. Words choose kinds by their names.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit

import leastwise as lw

Data = dict[str, Any]
TIME = {"order": "t"}
PANEL = {"order": "t", "panel": "id"}
LOGIT = {"family": "binomial"}
POISSON = {"family": "poisson"}
CLASSICAL = {"errors": "classical"}
HALF = {"x": 0.5}
AR1 = {**TIME, "correlation": "ar1"}
UNSTRUCTURED = {**PANEL, "correlation": "unstructured"}
MIXED = "y ~ x + (1 | id)"
OVER_TIME = ("independence", "serial_correlation", "spurious")


@dataclass(frozen=True)
class Kind:
    name: str
    make: Callable[[Generator], Data]
    formula: str
    options: dict[str, Any] = field(default_factory=dict)
    checks: tuple[str, ...] = ()  # those that name its fault; none if it is sound
    truth: dict[str, float] = field(default_factory=lambda: {"x": 1.0})  # by each name that the estimate may go by
    cost: int = 1  # it is run this many times less often


def autoregression(random: Generator, correlation: float, shape: int | tuple[int, int]) -> Any:
    return lfilter([1], [1, -correlation], random.normal(size=shape)).ravel()


def plain(random: Generator, n: int, noise: Callable[..., Any] | None = None, skewed: bool = False) -> Data:
    """`noise` takes the generator, x and normal noise. The other predictor, z, has no effect and resembles x²."""
    x, z, e = random.normal(size=(3, n))
    x = np.exp(x) if skewed else x
    return {"x": x, "w": z, "z": z + x**2 / 4, "y": 1 + x + (noise(random, x, e) if noise else e)}


def sorted_by(column: str, random: Generator) -> Data:
    data = plain(random, 200)
    return {name: values[np.argsort(data[column])] for name, values in data.items()}


def blocked(random: Generator, blocks: int, treatments: int) -> Data:
    block, x = np.divmod(np.arange(blocks * treatments), treatments)
    return {"block": block, "x": x, "y": 2 * random.normal(size=blocks)[block] + x + random.normal(size=len(x))}


def weighted(random: Generator, are_precisions: bool = True) -> Data:
    x, spread, e = random.normal(size=(3, 150))
    return {"x": x, "w": np.exp(spread), "y": x + e * np.exp(-spread / 2 * are_precisions)}


def dummies(random: Generator, n: int, spread: float = 1.0) -> Data:
    x = 1.0 * (np.arange(n) % 6 == 0)
    w = random.integers(2, size=n)
    return {"x": x, "w": w, "y": x + w + random.normal(size=n) * np.where(x, spread, 1)}


def columns(random: Generator, n: int, width: int, shared: float = 0.0) -> Data:
    X = random.normal(size=(width, n)) + shared * random.normal(size=n)
    return {"x": X[0], **{f"w{j}": X[j] for j in range(1, width)}, "y": X.sum(axis=0) + random.normal(size=n)}


def series(random: Generator, n: int, correlation: float) -> Data:
    x, e = (autoregression(random, correlation, n) for _ in range(2))
    return {"t": np.arange(n), "x": x, "y": x + e}


def second_order(random: Generator) -> Data:
    return {"t": np.arange(300), "y": lfilter([1], [1, -0.9, 0.4], random.normal(size=300))}


def panel(random: Generator, units: int, periods: int, correlation: float = 0.0) -> Data:
    unit, t = np.divmod(np.arange(units * periods), periods)
    x, e = (autoregression(random, correlation, (units, periods)) for _ in range(2))
    effect = random.normal(size=units)[unit]
    return {"id": unit, "t": t, "x": x + effect, "y": x + 2 * effect + random.normal(size=periods)[t] + e}


def repeated(random: Generator, units: int, size: int) -> Data:
    unit = random.permutation(np.arange(units * size) // size)
    return {"id": unit, "x": unit % 2, "y": unit % 2 + random.normal(size=units)[unit] + random.normal(size=len(unit))}


def clustered(random: Generator) -> Data:
    unit = np.arange(500) // 25
    x, w, shock = random.normal(size=(3, 20))[:, unit]
    return {"id": unit, "x": x, "w": w, "y": x + w + shock + random.normal(size=500)}


def seasonal(random: Generator) -> Data:
    x, e = lfilter([1], [1, 0, 0, 0, -0.6], random.normal(size=(2, 300)))
    return {"t": np.arange(300), "x": x, "y": x + e}


def dynamic(random: Generator) -> Data:
    unit, t = np.divmod(np.arange(1_200), 6)
    y = autoregression(random, 0.3, (200, 30)).reshape(200, 30)[:, -6:].ravel()
    return {"id": unit, "t": t, "y": y + random.normal(size=200)[unit] / 2}


def staggered(random: Generator, growth: float) -> Data:
    """The effect is 1 when treatment starts, and then grows. A third of the units start after the last period."""
    unit, t = np.divmod(np.arange(600), 10)
    start = np.array([2, 6, 99])[unit % 3]
    x = 1 * (t >= start)
    y = x * (1 + growth * (t - start)) + random.normal(size=60)[unit] + random.normal(size=600)
    return {"id": unit, "t": t, "start": start, "x": x, "y": y}


def instrumented(random: Generator) -> Data:
    z, w, u, e = random.normal(size=(4, 300))
    return {"z": z, "w": w, "x": z + w + u, "y": z + w + 2 * u + e}


def rare_event(random: Generator) -> Data:
    x = 1.0 * (np.arange(600) % 8 == 0)
    return {"x": x, "y": 1 * (random.random(600) < 0.03 + 0.4 * x)}


def counts(random: Generator) -> Data:
    x = 1.0 * (np.arange(300) % 6 == 0)
    return {"x": x, "y": random.poisson(1 + 5 * x)}


def interaction(random: Generator) -> Data:
    x, w, z, e = random.normal(size=(4, 150))
    return {"x": x, "w": w, "z": z + x * w / 2, "y": x + w + 0.8 * x * w + e}


def multiplicative(random: Generator) -> Data:
    data = plain(random, 200)
    return data | {"y": np.exp(0.7 * data["y"])}


def miscoded(random: Generator, rows: int) -> Data:
    data = plain(random, 80)
    data["x"][:rows] = 12
    return data


def events(
    random: Generator, n: int, level: float = 0.0, trials: int = 1, curve: float = 0.0, shock: float = 0.0
) -> Data:
    data = plain(random, n)
    eta = level + data["x"] + curve * data["x"] ** 2 + shock * random.normal(size=n)
    return data | {"y": random.binomial(trials, expit(eta)), "n": np.full(n, trials)}


def hazards(random: Generator) -> Data:
    x, w, z = random.normal(size=(3, 3_000))
    return {"x": x, "w": w, "z": z, "y": 1 * (random.exponential(size=3_000) < np.exp(x + w + z))}


def related_events(random: Generator) -> Data:
    unit = np.arange(600) // 15
    x, shock = random.normal(size=(2, 40))[:, unit]
    return {"id": unit, "x": x, "y": 1 * (random.random(600) < expit(1.2 * shock))}


def miscoded_event(random: Generator) -> Data:
    data = events(random, 300)
    data["x"][0], data["y"][0] = 25, 0
    return data


def with_mean(draw: Callable[..., Any], n: int, level: float = 1.0, curve: float = 0.0) -> Callable[[Generator], Data]:
    """`draw` takes the generator and the means, whose logarithms rise by a half for each unit of x."""

    def make(random: Generator) -> Data:
        data = plain(random, n)
        return data | {"y": draw(random, np.exp(level + data["x"] / 2 + curve * data["x"] ** 2))}

    return make


def poisson(random: Generator, mean: Any) -> Any:
    return random.poisson(mean)


def gamma(random: Generator, mean: Any, shape: Any = 2) -> Any:
    return random.gamma(shape, mean / shape)


def overdispersed(random: Generator, mean: Any) -> Any:
    return random.poisson(gamma(random, mean))


def claims(random: Generator, mean: Any) -> Any:
    """A Poisson number of exponential amounts, whose variance is the mean to the power 1.5, times 2."""
    return random.gamma(random.poisson(mean**0.5), mean**0.5)


def zero_inflated(random: Generator, mean: Any) -> Any:
    return random.poisson(mean) * (random.random(len(mean)) < 0.6)


def one_wild_count(random: Generator, mean: Any) -> Any:
    return np.where(mean == np.sort(mean)[10], 150, random.poisson(mean))


def count_panel(random: Generator) -> Data:
    data = panel(random, 50, 6)
    return data | {"y": random.poisson(np.exp(1 + data["x"] / 2 + random.normal(size=50)[data["id"]] / 2))}


def both_sides(random: Generator, x: Any, e: Any) -> Any:
    return x * e


def grouped(
    random: Generator, units: int, size: int, slopes: float = 0.0, confounding: float = 0.0, bend: float = 0.0
) -> Data:
    """Each unit has a level, and perhaps a slope. A sixth of the rows are missing. z has no effect and resembles x²."""
    unit = np.flatnonzero(random.random(units * size) < 5 / 6) // size
    level, slope, centre = random.normal(size=(3, units))[:, unit]
    x, z, e = random.normal(size=(3, len(unit)))
    x += centre / 2 + confounding * level
    y = level + (1 + slopes * slope) * x + bend * x**2 + e
    return {"id": unit, "x": x, "z": z + x**2 / 4, "arm": unit % 2, "y": y}


def crossed(random: Generator, slopes: float = 0.0) -> Data:
    data = grouped(random, 30, 20, slopes)
    item = random.integers(20, size=len(data["y"]))
    return data | {"item": item, "y": data["y"] + random.normal(size=20)[item]}


def classes(random: Generator) -> Data:
    """x is set for a whole school, of which there are 24 with 5 classes each."""
    unit = np.arange(600) // 5
    x, level = random.normal(size=(2, 24))[:, unit // 5]
    return {
        "id": unit,
        "school": unit // 5,
        "x": x,
        "y": x + level + random.normal(size=120)[unit] / 2 + random.normal(size=600),
    }


def visits(random: Generator, spread: float = 1.0) -> Data:
    """A random walk over four visits, with dropouts. A sixth of the 120 patients have x = 1."""
    unit, t = np.divmod(np.arange(480), 4)
    x = 1 * (unit % 6 == 0)
    y = x + t + autoregression(random, 1, (120, 4)) * np.where(x, spread, 1)
    stays = (random.random((120, 4)) < 0.93).cumprod(axis=1).ravel() > 0
    return {name: values[stays] for name, values in {"id": unit, "t": t, "x": x, "y": y}.items()}


def persistent(random: Generator) -> Data:
    unit, t = np.divmod(np.arange(800), 20)
    x, e = (autoregression(random, 0.8, (40, 20)) for _ in range(2))
    return {"id": unit, "t": t, "x": x, "y": x + e}


def noise(n: int, function: Callable[..., Any], skewed: bool = False) -> Callable[[Generator], Data]:
    return partial(plain, n=n, noise=function, skewed=skewed)


SOUND = [
    Kind("20 rows", partial(plain, n=20), "y ~ x + w"),
    Kind("30 rows", partial(plain, n=30), "y ~ x + w"),
    Kind("200 rows", partial(plain, n=200), "y ~ x + w"),
    Kind("10,000 rows", partial(plain, n=10_000), "y ~ x + w", cost=2),
    Kind("A million rows", partial(plain, n=1_000_000), "y ~ x + w", cost=10),
    Kind("10 blocks of 4", partial(blocked, blocks=10, treatments=4), "y ~ C(x) + C(block)"),
    Kind("20 pairs", partial(blocked, blocks=20, treatments=2), "y ~ C(x) + C(block)"),
    Kind("Precision weights", weighted, "y ~ x", {"weights": "w"}),
    Kind("0/1 predictors", partial(dummies, n=48), "y ~ x + w"),
    Kind("Skewed predictor", partial(plain, n=50, skewed=True), "y ~ x + w"),
    Kind("40 columns, 100 rows", partial(columns, n=100, width=40), "y ~ ."),
    Kind("Predictors correlated 0.8", partial(columns, n=100, width=3, shared=2), "y ~ ."),
    Kind("Sorted by a predictor", partial(sorted_by, "x"), "y ~ x + w"),
    Kind("Sorted by the response", partial(sorted_by, "y"), "y ~ x + w"),
    Kind("Panel, absorbed effects", partial(panel, units=40, periods=6), "y ~ x | id + t", PANEL),
    Kind("Panel, dummies", partial(panel, units=25, periods=4), "y ~ x + C(id) + C(t)", PANEL),
    Kind("Staggered, steady effect", partial(staggered, growth=0), "y ~ x | id + t", {"cluster": "id"}),
    Kind("Unequal variance, with hc3", noise(200, both_sides), "y ~ x + w", {"errors": "hc3"}),
    Kind("Repeated measures, clustered", partial(repeated, units=40, size=5), "y ~ x", {"cluster": "id"}),
    Kind("Series, with hac", partial(series, n=200, correlation=0.5), "y ~ x", {**TIME, "errors": "hac"}),
    Kind("20 clusters of 25, clustered", clustered, "y ~ x + w", {"cluster": "id"}),
    Kind("Strong instruments", instrumented, "y ~ 1 | x ~ z + w"),
    Kind("Mixed, 8 groups of 4", partial(grouped, units=8, size=4), "y ~ x + (1 | id)"),
    Kind("Mixed, 60 pairs", partial(grouped, units=60, size=2), "y ~ x + arm + (1 | id)"),
    Kind("Mixed, random slopes", partial(grouped, units=30, size=10, slopes=0.7), "y ~ x + arm + (1 + x | id)"),
    Kind("Mixed, crossed", crossed, "y ~ x + (1 | id) + (1 | item)", cost=2),
    Kind("Mixed, 5,000 groups", partial(grouped, units=5_000, size=6), "y ~ x + arm + (1 | id)", cost=10),
    Kind("GLS, AR(1) series", partial(series, n=100, correlation=0.7), "y ~ x", AR1),
    Kind("GLS, unstructured visits", visits, "y ~ x + C(t)", UNSTRUCTURED),
    Kind("GLS, a variance for each group", partial(dummies, n=90, spread=3), "y ~ x + w", {"variance_by": "x"}),
    Kind("Logit, 60 rows", partial(events, n=60), "y ~ x + w", LOGIT),
    Kind("Logit, 500 rows", partial(events, n=500), "y ~ x + w", LOGIT),
    Kind("Logit, 1% events in 50,000", partial(events, n=50_000, level=-5), "y ~ x + w", LOGIT, cost=4),
    Kind("Logit, grouped trials", partial(events, n=40, trials=12), "cbind(y, n - y) ~ x + w", LOGIT),
    Kind("Logit, clustered", related_events, "y ~ x", {**LOGIT, "cluster": "id"}),
    Kind("Poisson, 30 rows", with_mean(poisson, 30), "y ~ x + w", POISSON),
    Kind("Poisson, small counts", with_mean(poisson, 400, level=-1.5), "y ~ x + w", POISSON),
    Kind("Poisson, overdispersed, default errors", with_mean(overdispersed, 200, level=2), "y ~ x + w", POISSON),
    Kind("Poisson, absorbed effects", count_panel, "y ~ x | id + t", POISSON),
    Kind("Quasi-Poisson, small counts", with_mean(poisson, 400, level=-0.5), "y ~ x + w", {"family": "quasipoisson"}),
    Kind("Tweedie", with_mean(claims, 400, level=0), "y ~ x + w", {"family": lw.Tweedie(1.5)}),
    Kind("Negative binomial", with_mean(overdispersed, 200), "y ~ x + w", {"family": "negative-binomial"}),
    Kind("Gamma", with_mean(gamma, 150), "y ~ x + w", {"family": "gamma"}),
]

DISPERSION = ("dispersion",)
VARIANCE = ("constant_variance",)
FORM = ("linearity",)
CHANGES = {"x": 1.0, "diff(x)": 1.0}
FAULTY = [
    Kind("Noise grows on both sides", noise(200, both_sides), "y ~ x + w", {}, VARIANCE),
    Kind("The same, 50 rows", noise(50, both_sides), "y ~ x", {}, VARIANCE),
    Kind("Noise grows with a skewed x", noise(150, lambda _, x, e: x**0.5 * e, True), "y ~ x + w", {}, VARIANCE),
    Kind("A small group is noisier", partial(dummies, n=90, spread=3), "y ~ x + w", {}, VARIANCE),
    Kind("Weights are not precisions", partial(weighted, are_precisions=False), "y ~ x", {"weights": "w"}, VARIANCE),
    Kind("0/1 response", rare_event, "y ~ x", {}, VARIANCE, {"x": 0.4}),
    Kind("Count response", counts, "y ~ x", {}, VARIANCE, {"x": 5}),
    Kind("Missing curve", noise(150, lambda _, x, e: 0.6 * x**2 + e), "y ~ x + z", {}, FORM, {"z": 0}),
    Kind("Missing interaction", interaction, "y ~ x + w + z", {}, FORM, {"z": 0}),
    Kind("Multiplicative response", multiplicative, "y ~ x + z", {}, (*FORM, "normality"), {"z": 0}),
    Kind("Missing intercept", partial(plain, n=100, skewed=True), "y ~ 0 + x", {}, ("zero_mean",)),
    Kind("One miscoded x", partial(miscoded, rows=1), "y ~ x + w", {}, ("influence",)),
    Kind("Three miscoded alike", partial(miscoded, rows=3), "y ~ x + w", {}, ("influence",)),
    Kind("Series correlated 0.6", partial(series, n=200, correlation=0.6), "y ~ x", TIME, OVER_TIME, CHANGES),
    Kind("The same, no order given", partial(series, n=200, correlation=0.6), "y ~ x", {}, OVER_TIME, CHANGES),
    Kind("Random walks", partial(series, n=200, correlation=1), "y ~ x", TIME, OVER_TIME, CHANGES),
    Kind("A lag too few", second_order, "y ~ lag(y)", TIME, OVER_TIME, {"lag(y)": 0.9}),
    Kind("Seasons", seasonal, "y ~ x", TIME, OVER_TIME),
    Kind("20 clusters of 25", clustered, "y ~ x + w", {}, OVER_TIME),
    Kind("Repeated measures", partial(repeated, units=24, size=6), "y ~ x", {}, OVER_TIME),
    Kind(
        "Panel correlated 0.7", partial(panel, units=40, periods=15, correlation=0.7), "y ~ x | id + t", {}, OVER_TIME
    ),
    Kind("Lag with unit effects", dynamic, "y ~ lag(y) | id", PANEL, OVER_TIME, {"lag(y)": 0.3, "lag(diff(y))": 0.3}),
    Kind(
        "Staggered, growing effect",
        partial(staggered, growth=0.5),
        "y ~ x | id + t",
        {"cluster": "id"},
        FORM,
        {"x": 1 + 0.5 * 34 / 12},  # the mean effect on the treated
    ),
    Kind(
        "Mixed, effects go with x", partial(grouped, units=120, size=4, confounding=0.6), MIXED, {}, ("random_effects",)
    ),
    Kind("Mixed, missing random slope", partial(grouped, units=40, size=12, slopes=0.7), MIXED, {}, OVER_TIME),
    Kind("Mixed, the same, crossed", partial(crossed, slopes=0.7), f"{MIXED} + (1 | item)", {}, OVER_TIME),
    Kind("Mixed, missing level", classes, MIXED, {}, OVER_TIME),
    Kind("Mixed, missing curve", partial(grouped, units=40, size=6, bend=0.5), f"{MIXED} + z", {}, FORM, {"z": 0}),
    Kind("GLS, a small arm is noisier", partial(visits, spread=2.5), "y ~ x + C(t)", UNSTRUCTURED, VARIANCE),
    Kind("GLS, AR(1) taken as compound", persistent, "y ~ x", {**PANEL, "correlation": "compound"}, OVER_TIME),
    Kind("GLS, seasons taken as AR(1)", seasonal, "y ~ x", AR1, OVER_TIME),
    Kind("Logit, missing curve", partial(events, n=800, level=-1, curve=0.7), "y ~ x + z", LOGIT, FORM, {"z": 0}),
    Kind("Logit, wrong link", hazards, "y ~ x + w + z", LOGIT, ("link",)),
    Kind("Logit, one miscoded x", miscoded_event, "y ~ x + w", LOGIT, ("influence",)),
    Kind("Logit, repeated measures", related_events, "y ~ x", LOGIT, OVER_TIME, {"x": 0}),
    Kind(
        "Logit, overdispersed trials, classical errors",
        partial(events, n=80, trials=20, shock=1),
        "cbind(y, n - y) ~ x + w",
        LOGIT | CLASSICAL,
        DISPERSION,
        {"w": 0},
    ),
    Kind("Poisson, missing curve", with_mean(poisson, 300, curve=-0.25), "y ~ x + z", POISSON, FORM, {"z": 0}),
    Kind("Poisson, one wild count", with_mean(one_wild_count, 100), "y ~ x + w", POISSON, ("influence",), HALF),
    Kind(
        "Poisson, overdispersed, classical errors",
        with_mean(overdispersed, 200, level=2),
        "y ~ x + w",
        POISSON | CLASSICAL,
        DISPERSION,
        HALF,
    ),
    Kind(
        "Poisson, excess zeros, classical errors",
        with_mean(zero_inflated, 300, level=1.5),
        "y ~ x + w",
        POISSON | CLASSICAL,
        ("excess_zeros",),
        HALF,
    ),
    Kind(
        "Quasi-Poisson, wrong variance",
        with_mean(gamma, 1_200),
        "y ~ x + w",
        {"family": "quasipoisson"},
        DISPERSION,
        HALF,
    ),
]


@dataclass(frozen=True)
class Rates:
    runs: int
    flagged: float  # by any check; for a planted fault, by one of its own
    failed: float
    covered: float
    covered_after: float
    by_check: Counter[str]


def covers(fit: lw.Fit, truth: dict[str, float]) -> bool:
    rows = {"x": fit.effects()[0]} if "staggered(" in fit.formula else {term: fit[term] for term in fit.terms}
    return any(rows[term].ci_low <= value <= rows[term].ci_high for term, value in truth.items() if term in rows)


def measure(kind: Kind, seeds: Iterable[int]) -> Rates:
    outcomes = []
    by_check: Counter[str] = Counter()
    for seed in seeds:
        data = kind.make(np.random.default_rng(seed))
        fit = after = lw.fit(kind.formula, data, **kind.options)
        checks = fit.check()
        verdicts = {name: found.verdict for name, found in vars(checks).items() if getattr(found, "flagged", False)}
        by_check.update(verdicts.keys())
        if kind.checks and (remedy := checks.remedy):
            after = lw.fit(remedy.formula or kind.formula, data, **kind.options | remedy.options)
        flagged = verdicts.keys() & kind.checks if kind.checks else verdicts
        outcomes.append(
            (bool(flagged), "fail" in verdicts.values(), covers(fit, kind.truth), covers(after, kind.truth))
        )
    flagged_rate, failed, covered, covered_after = np.mean(outcomes, axis=0)
    return Rates(len(outcomes), flagged_rate, failed, covered, covered_after, by_check)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--by-check", action="store_true", help="also count the flags that each check raises")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lw.LeastwiseWarning)
    tables = {
        "| Sound data | Runs | Any caution or failure | Any failure |\n|---|---:|---:|---:|": SOUND,
        "\n| Planted fault | Runs | Named | Coverage | After the advice |\n|---|---:|---:|---:|---:|": FAULTY,
    }
    for header, kinds in tables.items():
        print(header)
        for kind in kinds:
            if arguments.words and not any(word in kind.name for word in arguments.words):
                continue
            rates = measure(kind, arguments.first_seed + np.arange(max(arguments.runs // kind.cost, 1)))
            shares = [rates.flagged, *((rates.covered, rates.covered_after) if kind.checks else [rates.failed])]
            row = f"| {kind.name} | {rates.runs} | {' | '.join(f'{share:.1%}' for share in shares)} |"
            print(row, *([dict(rates.by_check)] if arguments.by_check else []), flush=True)


if __name__ == "__main__":
    main()
