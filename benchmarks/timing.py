"""Timing contenders side by side, and the record of one comparison."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

QUIET = 0.15  # seconds for another library's threads to stop spinning


@dataclass(frozen=True)
class Row:
    """`ratio` is the other side's figure over ours, so above 1 we are ahead; `target` is the least wanted."""

    work: str
    ours: float
    against: str
    theirs: float
    target: float | None = None
    remark: str = ""
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def side_by_side(
    contenders: dict[str, Callable[[], Any]], agree: Callable[[str, Any], None], calls: int = 1
) -> dict[str, float]:
    """Each contender's best time. A first call warms it up and has its answer checked; then they take turns.

    One that takes over ten seconds is timed on that first call alone.
    """
    best, repeated = {}, []
    for name, run in contenders.items():
        began = time.perf_counter()
        answer = run()
        best[name] = time.perf_counter() - began
        agree(name, answer)
        repeated += [name] * (best[name] < 10)
        del answer
    for turn in range(7):
        for name in repeated:
            if turn < 2 or best[name] < 1:
                gc.collect()
                time.sleep(QUIET)
                began = time.perf_counter()
                for _ in range(calls):
                    contenders[name]()
                best[name] = min(best[name], (time.perf_counter() - began) / calls)
    return best


def regression(n: int, p: int, correlation: float = 0.0, active: int | None = None) -> tuple[Any, Any]:
    """Normal columns, each correlated with the one before, and a response with unit noise."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n, p))
    for j in range(1, p if correlation else 0):
        X[:, j] = correlation * X[:, j - 1] + (1 - correlation**2) ** 0.5 * X[:, j]
    coef = random.standard_normal(p) * (random.permutation(p) < (active or p))
    return X, 1 + X @ coef + random.standard_normal(n)


def same(expected: Any, rtol: float) -> Callable[[str, Any], None]:
    """A check that an answer, or as much of it as a contender gives, is the expected one."""

    def agree(name: str, answer: Any) -> None:
        answer = np.ravel(answer)
        np.testing.assert_allclose(answer, np.ravel(expected)[: len(answer)], rtol, rtol * 1e-3, err_msg=name)

    return agree
