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
    """Each contender's best time. They take turns, fewer for slow ones, and the first answer of each is checked.

    A turn times twice in a row. A virtual machine can be slow to map memory that has lain free for seconds, which
    would count against whoever copies X.
    """
    best = dict.fromkeys(contenders, np.inf)
    for turn in range(5):
        for name, run in contenders.items():
            if turn and best[name] > (10 if turn < 3 else 1):
                continue
            gc.collect()
            time.sleep(QUIET)
            for repeat in range(2):
                began = time.perf_counter()
                for _ in range(calls):
                    answer = run()
                best[name] = min(best[name], (time.perf_counter() - began) / calls)
                if not (turn or repeat):
                    agree(name, answer)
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
