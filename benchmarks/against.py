"""This checkout beside another commit, in one run: `python benchmarks/against.py COMMIT [JOB...]`.

Run it before and after any change to a kernel or a pass. Each version has its own process, the two take turns at each
job, and the best time counts. The answers have to agree.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
TURNS = 7
Job = Callable[[], object]


def jobs(folder: Path) -> dict[str, Callable[[], Job]]:
    """For each name, what makes its data and returns the work to time. That gives some numbers."""
    import pandas as pd

    import leastwise as lw

    def arrays(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(0)
        X = random.normal(size=(n, p))
        return X, X[:, :5].sum(axis=1) + random.normal(size=n)

    def collinear() -> tuple[np.ndarray, np.ndarray]:
        X, y = arrays(1_000_000, 100)
        X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
        return X, y

    def frame(n: int, p: int = 5) -> pd.DataFrame:
        X, y = arrays(n, p)
        random = np.random.default_rng(1)
        keys = {"worker": np.arange(n) // 10, "year": np.arange(n) % 10, "firm": random.integers(n // 100, size=n)}
        return pd.DataFrame({f"x{j}": X[:, j] for j in range(p)} | {"y": y} | keys)

    def on(data: object, work: Callable[[object], object], repeats: int = 1) -> Job:
        return lambda: [work(data) for _ in range(repeats)][-1]

    def csv() -> Path:
        if not (folder / "rows.csv").exists():
            frame(1_000_000).round(6).to_csv(folder / "rows.csv", index=False)
        return folder / "rows.csv"

    def command(*arguments: str) -> list[float]:
        done = subprocess.run(
            [sys.executable, "-m", "leastwise", *arguments, "--json"], capture_output=True, check=True
        )
        return [json.loads(done.stdout)["rss"]]

    five = "y ~ x0 + x1 + x2 + x3 + x4"
    record = {f"x{j}": 0.5 for j in range(5)}
    return {
        "arrays": lambda: on(arrays(1_000_000, 100), lambda data: lw.fit(*data).std_error),
        "tall": lambda: on(arrays(5_000_000, 10), lambda data: lw.fit(*data).std_error),
        "collinear": lambda: on(collinear(), lambda data: lw.fit(*data).rss),
        "frame": lambda: on(frame(5_000_000), lambda data: lw.fit(five, data).std_error),
        "small": lambda: on(arrays(100, 5), lambda data: lw.fit(*data).std_error, 2_000),
        "table": lambda: on(arrays(100, 5), lambda data: lw.fit(*data)["x1"].p, 300),
        "formula": lambda: on(frame(100), lambda data: lw.fit(five, data).std_error, 100),
        "hc3": lambda: on(arrays(1_000_000, 50), lambda data: lw.fit(*data, errors="hc3").std_error),
        "checks": lambda: on(arrays(1_000_000, 50), lambda data: lw.fit(*data).check().constant_variance.statistic),
        "clusters": lambda: on(frame(1_000_000), lambda data: lw.fit(five, data, cluster="firm").std_error),
        "absorbed": lambda: on(frame(1_000_000), lambda data: lw.fit(f"{five} | worker + firm", data).std_error),
        "panel": lambda: on(
            frame(1_000_000), lambda data: lw.fit(f"{five} | worker + year", data, cluster="worker").std_error
        ),
        "groups": lambda: on(frame(1_000_000), lambda data: lw.fit_many(five, data, by="firm").coef),
        "windows": lambda: on(arrays(500_000, 5), lambda data: lw.rolling(*data, window=250).coef[-1]),
        "quantile": lambda: on(arrays(1_000_000, 10), lambda data: lw.fit(*data, loss=lw.Quantile(0.9)).coef),
        "huber": lambda: on(arrays(1_000_000, 10), lambda data: lw.fit(*data, loss="huber").coef),
        "path": lambda: on(arrays(200_000, 200), lambda data: lw.path(*data).best().rss),
        "select": lambda: on(frame(100_000, 50), lambda data: lw.select("y ~ .", data).best().rss),
        "folds": lambda: on(lw.fit(five, frame(1_000_000)), lambda fit: fit.cross_validate(10).mse),
        "bootstrap": lambda: on(
            lw.fit(five, frame(1_000_000), cluster="year", errors="cluster"),
            lambda fit: fit.test("x0 = 1", bootstrap=9_999).t,
        ),
        "sgd": lambda: on(arrays(200_000, 100), lambda data: lw.fit(*data, solver=lw.SGD(max_iter=5)).rss),
        "slopes": lambda: on(frame(1_000_000), lambda data: lw.fit("y ~ x0 * x1", data).slopes()[0].std_error),
        "record": lambda: on(lw.fit(five, frame(100)), lambda fit: fit.predict(record), 3_000),
        "csv": lambda: on(csv(), lambda path: lw.fit(five, path).std_error),
        "command": lambda: on(None, lambda _: command("fit", str(ROOT / "examples/mtcars.csv"), "mpg ~ wt + hp")),
    }


def serve(folder: Path) -> None:
    """Answer each line of standard input, a job's name, with its time and its numbers."""
    warnings.simplefilter("ignore")
    makers = jobs(folder)
    ready: dict[str, Job] = {}
    for name in map(str.strip, sys.stdin):
        if name not in ready:
            ready.clear()
            ready[name] = makers[name]()
            ready[name]()
        began = time.perf_counter()
        answer = ready[name]()
        print(json.dumps([time.perf_counter() - began, np.ravel(answer)[:50].tolist()]), flush=True)


def compare(commit: str, names: list[str]) -> None:
    folder = Path(tempfile.gettempdir(), f"leastwise-{commit}")  # kept, with its compiled kernels
    if not folder.exists():
        archive = subprocess.run(["git", "archive", commit, "src"], cwd=ROOT, capture_output=True, check=True)
        folder.mkdir()
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    servers = [
        subprocess.Popen(
            [sys.executable, __file__, "--serve", folder],
            env=os.environ | {"PYTHONPATH": str(source / "src")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for source in (folder, ROOT)
    ]

    def ask(server: subprocess.Popen, name: str) -> tuple[float, list[float]]:
        print(name, file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())

    print(f"| Job | {commit} | Here | Ratio |\n|---|---:|---:|---:|")
    for name in names or jobs(folder):
        then, now = zip(*([ask(server, name) for server in servers] for _ in range(TURNS)))
        np.testing.assert_allclose(now[0][1], then[0][1], rtol=1e-8, atol=1e-12, err_msg=name)
        before = min(seconds for seconds, _ in then)
        after = min(seconds for seconds, _ in now)
        print(f"| {name} | {1000 * before:.1f} ms | {1000 * after:.1f} ms | {after / before:.2f} |", flush=True)
    for server in servers:
        server.communicate()


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(Path(sys.argv[2]))
    else:
        compare(sys.argv[1], sys.argv[2:])
