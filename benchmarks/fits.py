"""Least squares with standard errors, against peers and against the machine's limit."""

import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import polars_ds as pds
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.linear_model import Ridge
from statsmodels.stats.diagnostic import het_breuschpagan, linear_reset
from statsmodels.stats.stattools import durbin_watson
from threadpoolctl import threadpool_limits
from timing import Row, regression, same, side_by_side

import leastwise as lw
from leastwise.numerics.block import Block
from leastwise.numerics.kernels import gram
from leastwise.numerics.parallel import thread_count

SQUARE = 2_500


def probes(X: Any, pool: ThreadPoolExecutor) -> dict[str, Any]:
    """A large `dgemm`, and one read of X by all cores."""
    left, right, product = np.ones((3, SQUARE, SQUARE))
    parts = np.array_split(X.ravel(), thread_count())
    return {"dgemm": lambda: np.matmul(left, right, out=product)[:0], "read": lambda: list(pool.map(np.max, parts))[:0]}


def ours(*arguments: Any) -> Any:
    fit = lw.fit(*arguments)
    return fit.coef, fit.std_error


def with_statsmodels(X: Any, y: Any) -> Any:
    fit = sm.OLS(y, sm.add_constant(X)).fit()
    return fit.params, fit.bse


def with_ridge(X: Any, y: Any) -> Any:
    fit = Ridge(alpha=1e-10, solver="cholesky").fit(X, y)
    return np.r_[fit.intercept_, fit.coef_]


def with_pyfixest(formula: str, frame: Any) -> Any:
    fit = pyfixest.feols(formula, frame, vcov="iid", copy_data=False, store_data=False, lean=True)
    return fit.coef(), fit.se()


def with_polars_ds(frame: Any) -> Any:
    table = frame.select(pds.lin_reg_report(*frame.columns[:-1], target="y", add_bias=True)).to_series().struct.unnest()
    return np.roll(table.select("beta", "std_err").to_numpy().T, 1, axis=1)


def as_columns(X: Any, y: Any) -> tuple[str, dict[str, Any]]:
    columns = {f"x{j}": np.ascontiguousarray(X[:, j]) for j in range(X.shape[1])}
    return f"y ~ {' + '.join(columns)}", columns | {"y": y}


def large() -> Iterator[Row]:
    for n, p, limit in ((1_000_000, 100, 1.3), (5_000_000, 10, 1.4), (100_000, 1_000, 1.5)):
        X, y = regression(n, p)
        formula, columns = as_columns(X, y)
        pandas, polars, work = pd.DataFrame(columns), pl.DataFrame(columns), f"Fit {n:,} × {p:,}"
        contenders = {
            "arrays": partial(ours, X, y),
            "pandas": partial(ours, formula, pandas),
            "Polars": partial(ours, formula, polars),
            "scikit-learn Ridge, no errors": partial(with_ridge, X, y),
            "polars-ds": partial(with_polars_ds, polars),
            "statsmodels": partial(with_statsmodels, X, y),
        }
        if p < 1_000:  # its formula parser runs out of stack
            contenders["pyfixest"] = partial(with_pyfixest, formula, pandas)
        with ThreadPoolExecutor(thread_count()) as pool:
            times = side_by_side(probes(X, pool) | contenders, same(ours(X, y), 1e-7))
        flops, bandwidth = 2 * SQUARE**3 / times.pop("dgemm"), X.nbytes / times.pop("read")
        own, targets = (
            times.pop("arrays"),
            {"scikit-learn Ridge, no errors": 2.5, "statsmodels": 30} if p < 1_000 else {},
        )
        for frame in ("pandas", "Polars"):
            yield Row(f"{work} by formula on {frame}", times.pop(frame), "leastwise on arrays", own, 1 / 1.5)
        yield from (Row(work, own, name, seconds, targets.get(name)) for name, seconds in times.items())
        remark = f"{flops / 1e9:.0f} GFlop/s, {bandwidth / 1e9:.0f} GB/s"
        yield Row(work, own, "the machine's limit", max(n * p**2 / flops, X.nbytes / bandwidth), 1 / limit, remark)
        tracemalloc.start()
        ours(X, y)
        yield Row(
            f"{work}, extra memory",
            tracemalloc.get_traced_memory()[1] / 1e6,
            "X",
            X.nbytes / 1e6,
            10 if p < 1_000 else None,
            unit="MB",
        )
        tracemalloc.stop()


def hard() -> Iterator[Row]:
    X, y = regression(1_000_000, 100)
    X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    answer = ours(X, y)[0]
    times = side_by_side(
        {"ours": partial(ours, X, y), "Ridge": partial(with_ridge, X, y)},
        lambda _, found: same(answer[3:], 1e-3)("", np.ravel(found)[3:101]),
    )
    digits = -np.log10(np.abs(with_ridge(X, y) / answer - 1).max())
    remark = f"a second pass in double-double; Ridge keeps {digits:.0f} digits"
    yield Row(
        "Fit 1,000,000 × 100, nearly collinear",
        times["ours"],
        "scikit-learn Ridge, no errors",
        times["Ridge"],
        1,
        remark,
    )


def kernels() -> Iterator[Row]:
    """The ways to sum cross-products, on one thread."""

    def summed(block: Block, exact: bool, blas_width: int) -> Any:
        with mock.patch.object(gram, "BLAS_WIDTH", blas_width):
            return gram.cross_products(block, exact).table[0].diagonal()

    for n, p in ((200_000, 10), (50_000, 100), (8_000, 400), (4_000, 1_000)):
        block = Block([regression(n, p)[0]], n)
        contenders = {
            "tiles": partial(summed, block, False, 10_000),
            "the BLAS route": partial(summed, block, False, 0),
            "the double-double route": partial(summed, block, True, 0),
        }
        with threadpool_limits(1):
            times = side_by_side(contenders, same(summed(block, True, 0), 1e-12))
        tiles = times.pop("tiles")
        yield from (Row(f"Cross-products of {n:,} × {p:,}", tiles, name, seconds) for name, seconds in times.items())


def small() -> Iterator[Row]:
    X, y = regression(100, 5)
    formula, columns = as_columns(X, y)
    frame = pd.DataFrame(columns)

    def by_formula() -> Any:
        fit = smf.ols(formula, frame).fit()
        return fit.params, fit.bse

    contenders = {
        "arrays": partial(ours, X, y),
        "table": lambda: [row.estimate for row in lw.fit(X, y).coefficients],
        "formula": partial(ours, formula, frame),
        "theirs": partial(with_statsmodels, X, y),
        "their formula": by_formula,
        "lstsq": lambda: np.linalg.lstsq(np.c_[np.ones(100), X], y)[0],
    }
    times = side_by_side(contenders, same(ours(X, y), 1e-9), calls=200)
    yield Row("Fit 100 × 5", times["arrays"], "statsmodels", times["theirs"], 2)
    yield Row("Fit 100 × 5", times["arrays"], "numpy.linalg.lstsq, no errors", times["lstsq"], 1)
    yield Row("Fit 100 × 5, with its whole table", times["table"], "numpy.linalg.lstsq, no errors", times["lstsq"])
    yield Row("Fit 100 × 5 by formula", times["formula"], "statsmodels", times["their formula"], 5)


def checks() -> Iterator[Row]:
    X, y = regression(1_000_000, 50)

    def own() -> Any:
        fit = lw.fit(X, y, errors="hc3")
        found = fit.check()
        tests = (found.linearity, found.constant_variance, found.independence, found.normality)
        return [
            *fit.std_error,
            *(test.statistic for test in tests),
            found.influence.max_cooks,
            *found.collinearity.vif.values(),
        ]

    def theirs() -> Any:
        fit = sm.OLS(y, design := sm.add_constant(X)).fit()
        tests = [
            linear_reset(fit, 3, use_f=True).statistic,
            het_breuschpagan(fit.resid, design)[0],
            durbin_watson(fit.resid),
        ]
        vif = np.linalg.inv(np.corrcoef(X.T)).diagonal()  # its own function refits for each column, which takes minutes
        return [*fit.HC3_se, *tests, stats.jarque_bera(fit.resid)[0], fit.get_influence().cooks_distance[0].max(), *vif]

    times = side_by_side({"ours": own, "theirs": theirs}, same(own(), 1e-6))
    yield Row("HC3 and all checks, 1,000,000 × 50", times["ours"], "statsmodels", times["theirs"], 10)
