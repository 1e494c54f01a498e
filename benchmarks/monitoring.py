"""How often `monitor` flags sound new rows, and how often it finds a planted fault.

python benchmarks/monitoring.py [RUNS] [SEED]
"""

import sys
import warnings

import numpy as np
from numpy.random import Generator

import leastwise as lw

Rows = dict[str, np.ndarray]


def plain(random: Generator, n: int) -> Rows:
    X = random.normal(size=(n, 3))
    return {f"x{j}": x for j, x in enumerate(X.T)} | {"y": X[:, 0] + random.normal(size=n)}


def wide(random: Generator, n: int) -> Rows:
    rows = {f"x{j}": x for j, x in enumerate(random.lognormal(size=(15, n)))}
    rows |= {f"rare{j}": 1.0 * (random.random(n) < 0.03) for j in range(10)}
    return rows | {"y": rows["x0"] + random.normal(size=n)}


def skewed(random: Generator, n: int) -> Rows:
    x0, x1 = random.lognormal(size=(2, n))
    return {"x0": x0, "x1": x1, "y": x0 + random.lognormal(size=n)}


def unequal(random: Generator, n: int) -> Rows:
    rows = plain(random, n)
    return rows | {"y": rows["x0"] + np.exp(0.7 * rows["x1"]) * random.normal(size=n)}


def weighted(random: Generator, n: int) -> Rows:
    x0 = random.uniform(1, 20, n)
    return {"x0": x0, "y": x0 + x0 * random.normal(size=n) / 5}


def untidy(random: Generator, n: int) -> Rows:
    rows = plain(random, n)
    gappy = np.where(random.random(n) < 0.1, np.nan, rows["x1"])
    return rows | {"x1": gappy, "g": np.minimum(random.zipf(2, n), 30).astype(str)}


def events(random: Generator, n: int) -> Rows:
    rows = plain(random, n)
    return rows | {"y": 1 * (random.logistic(size=n) < rows["x0"] - 2)}


def counts(random: Generator, n: int) -> Rows:
    rows = plain(random, n)
    return rows | {"y": random.poisson(np.exp(rows["x0"] / 2) * random.gamma(2, 0.5, n))}


def new_groups(random: Generator, n: int) -> Rows:
    group = np.arange(n) // 6
    level, effect = random.normal(size=(2, n))[:, group]
    rows = plain(random, n)
    return rows | {"x1": level, "y": rows["y"] + effect, "g": group + random.integers(10**9)}


def known_groups(random: Generator, n: int) -> Rows:
    group = random.integers(0, 20, n)
    rows = plain(random, n)
    return rows | {"y": rows["y"] + 2 * np.sin(group), "g": group}


MODELS = {
    "Normal": (plain, "y ~ .", {}),
    "25 skewed or rare columns": (wide, "y ~ .", {}),
    "Skewed columns and errors": (skewed, "y ~ .", {}),
    "Unequal variance": (unequal, "y ~ .", {}),
    "Weights": (weighted, "y ~ x0", {"weights": "1 / x0^2"}),
    "Gaps and rare levels": (untidy, "y ~ x0 + x1 + C(g)", {}),
    "Logistic": (events, "y ~ .", {"family": "binomial"}),
    "Overdispersed counts": (counts, "y ~ .", {"family": "poisson"}),
    "Mixed, new groups": (new_groups, "y ~ x0 + x1 + (1 | g)", {}),
    "Clustered, new groups": (new_groups, "y ~ x0 + x1", {"cluster": "g"}),
    "Absorbed": (known_groups, "y ~ x0 | g", {}),
}
TRAINING = (40, 1000)
BATCHES = (5, 100, 5000)
FAULTS = {
    "A column moves by 0.5 SD": lambda rows: {"x1": rows["x1"] + 0.5},
    "A column moves by 1 SD": lambda rows: {"x1": rows["x1"] + 1},
    "A column's SD triples": lambda rows: {"x1": 3 * rows["x1"]},
    "A column sticks at its mean": lambda rows: {"x1": 0 * rows["x1"]},
    "A tenth of a column is missing": lambda rows: {"x1": np.where(np.arange(len(rows["y"])) % 10, rows["x1"], np.nan)},
    "The response moves by 0.5 σ": lambda rows: {"y": rows["y"] + 0.5},
    "The response moves by 1 σ": lambda rows: {"y": rows["y"] + 1},
    "σ doubles": lambda rows: {"y": 2 * rows["y"] - rows["x0"]},
    "A slope of 1 σ vanishes": lambda rows: {"y": rows["y"] - rows["x0"]},
}


def show(name: str, verdicts: list[list[str]]) -> None:
    """For each setting, the percentages that are flagged and that fail."""
    cells = (f"{100 * np.mean(own != 'ok'):.0f} / {100 * np.mean(own == 'fail'):.1f}" for own in np.array(verdicts).T)
    print("|", name, "|", " | ".join(cells), "|", flush=True)


def main(runs: int = 200, seed: int = 0) -> None:
    random = np.random.default_rng(seed)
    print("Sound rows, by training and new rows:", [(n, m) for n in TRAINING for m in BATCHES])
    for name, (draw, formula, options) in MODELS.items():
        fits = ([lw.fit(formula, draw(random, n), **options) for n in TRAINING] for _ in range(runs))
        show(name, [[fit.monitor(draw(random, m)).verdict for fit in own for m in BATCHES] for own in fits])
    print("Faults after 1,000 training rows, in 30, 100 and 1,000 new rows")
    fits = [lw.fit("y ~ .", plain(random, 1000)) for _ in range(runs // 2)]
    for name, fault in FAULTS.items():
        batches = ((fit, [plain(random, m) for m in (30, 100, 1000)]) for fit in fits)
        show(name, [[fit.monitor(rows | fault(rows)).verdict for rows in own] for fit, own in batches])


if __name__ == "__main__":
    warnings.simplefilter("ignore", lw.LeastwiseWarning)
    main(*map(int, sys.argv[1:]))
