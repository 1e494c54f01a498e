"""What combines with what: the lists behind the manual's table, and behind tests/test_conformance.py.

A new estimator is tested, and gets its column in the table, by being listed in `MODELS` and running this file.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import leastwise as lw
from leastwise.api.fit import model_of
from leastwise.core.errors import Unsupported
from leastwise.inference.abilities import Ability


def panel(seed=0):
    """Twelve units in eight periods, with a column for every kind of model."""
    random = np.random.default_rng(seed)
    unit, time = np.divmod(np.arange(96), 8)
    x, z, noise, confounder = random.normal(size=(4, 96))
    price = z + confounder
    y = 8 + x + random.normal(size=12)[unit] + noise + confounder / 2 - price / 2
    return {
        "y": y,
        "x": x,
        "z": z,
        "price": price,
        "g": random.choice(["a", "b", "c"], 96),
        "unit": unit,
        "time": time,
        "team": unit // 2,
        "w": random.uniform(0.5, 2, 96),
        "count": random.integers(1, 4, 96),
        "event": 1 * (y - np.repeat(y.reshape(12, 8).mean(axis=1), 8) + 2 * random.normal(size=96) > 0),
        "visits": random.negative_binomial(3, 3 / (3 + np.exp(y / 4))),
    }


@dataclass(frozen=True)
class Model:
    """`formula` has the number x and the category g. In `dummies`, absorbed effects are terms."""

    formula: str = "y ~ x + price + g"
    options: dict = field(default_factory=dict)
    dummies: "Model | None" = None

    def fit(self, data, **more):
        return lw.fit(self.formula, data, **self.options | more)


def absorbed(options, as_dummies=None, response="y"):
    dummies = Model(f"{response} ~ x + price + g + C(unit)", as_dummies or options)
    return Model(f"{response} ~ x + price + g | unit", options, dummies)


_FREE_DUMMIES = {"penalty_factor": {"unit": 0}}  # the other four factors are then scaled up by 15 / 4
MODELS = {
    "Least squares": Model(),
    "Iterative": Model(options={"solver": "newton"}),
    "Ridge": Model(options={"penalty": lw.Ridge(0.1)}),
    "Lasso": Model(options={"penalty": lw.Lasso(0.05), "solver": lw.CoordinateDescent(tol=1e-14)}),
    "Gaussian prior": Model(options={"penalty": lw.GaussianPrior(2.0)}),
    "Bounds that do not bind": Model(options={"bounds": {"x": (0, None)}}),
    "Bounds, lasso": Model(options={"bounds": {"price": (0.1, None)}, "penalty": lw.Lasso(0.05)}),
    "Two-stage": Model("y ~ x + g | price ~ z"),
    "LIML": Model("y ~ x + g | price ~ z + time", {"method": "liml"}),
    "Quantile": Model(options={"loss": lw.Quantile(0.6)}),
    "Huber": Model(options={"loss": "huber"}),
    "Huber, ridge": Model(options={"loss": "huber", "penalty": lw.Ridge(0.1)}),
    "Absorbed": absorbed({}),
    "Absorbed, ridge": absorbed({"penalty": lw.Ridge(0.15)}, {"penalty": lw.Ridge(0.04, **_FREE_DUMMIES)}),
    "Absorbed, two-stage": Model("y ~ x + g | unit | price ~ z", dummies=Model("y ~ x + g + C(unit) | price ~ z")),
    "Absorbed slopes": Model("y ~ x + price + g | unit[time]", dummies=Model("y ~ x + price + g + C(unit) * time")),
    "Absorbed, Huber": absorbed({"loss": "huber"}),
    "Mixed": Model("y ~ x + price + g + (1 + price | unit) + (1 | team)"),
    "Logistic": Model("event ~ x + price + g", {"family": "binomial"}),
    "Logistic, Firth": Model("event ~ x + price + g", {"family": "binomial", "penalty": lw.Firth()}),
    "Logistic, lasso": Model("event ~ x + price + g", {"family": "binomial", "penalty": lw.Lasso(0.01)}),
    "Logistic, iterative": Model("event ~ x + price + g", {"family": "binomial", "solver": "newton"}),
    "Negative binomial": Model("visits ~ x + price + g", {"family": "negative-binomial"}),
    "Tweedie": Model("visits ~ x + price + g", {"family": lw.Tweedie(1.5)}),
    "Absorbed, Poisson": absorbed({"family": "poisson"}, response="visits"),
    "Absorbed, probit": absorbed({"family": "binomial", "link": "probit"}, response="event"),
    "Survey": Model(options={"sampling": "w"}),
    "Survey, logistic": Model("event ~ x + price + g", {"family": "binomial", "sampling": "w"}),
    "GLS, AR(1)": Model(options={"correlation": "ar1", "order": "time", "panel": "unit"}),
    "GLS, variances": Model(options={"variance_by": "g"}),
}
CLASS_MODELS = {"Multinomial": Model("g ~ x + price", {"family": "multinomial"})}  # they have no term x
COVARIANCES = {
    "hc0, hc1": {"errors": "hc1"},
    "hc2, hc3": {"errors": "hc3"},
    "cluster": {"errors": "cluster", "cluster": "team"},
    "cr2": {"errors": "cr2", "cluster": "team"},
    "cr3": {"errors": "cr3", "cluster": "team"},
    "hac": {"errors": "hac", "lags": 1, "order": "time", "panel": "unit"},
    "driscoll-kraay": {"errors": "driscoll-kraay", "lags": 1, "order": "time"},
}


def _takes(fit, covariance):
    try:
        fit.with_errors(**covariance)
    except Unsupported:
        return False
    return True


def table():
    """In Markdown, with a column for each model."""
    models = MODELS | CLASS_MODELS
    fits = [model.fit(panel()) for model in models.values()]
    rows = {ability.value: [model_of(fit).can(ability) for fit in fits] for ability in Ability}
    rows |= {f"Errors: {name}": [_takes(fit, errors) for fit in fits] for name, errors in COVARIANCES.items()}
    lines = [["", *models], ["---", *[":-:"] * len(models)]]
    lines += [[name, *("✓" if cell else "" for cell in cells)] for name, cells in rows.items()]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


if __name__ == "__main__":
    page = Path(__file__).parents[1] / "reference/combinations.md"
    text = page.read_text("utf-8")
    page.write_text(re.sub(r"(?m)(^\|.*\n)+", lambda _: table(), text, count=1), "utf-8")
