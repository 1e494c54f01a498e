"""Every estimator, with every analysis, covariance and source. Each cell meets an invariant, or is refused by name."""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from combinations import CLASS_MODELS, COVARIANCES, MODELS, panel, table
from released.cases import plain
from released.test_models import assert_holds
from support import ROOT, close

import leastwise as lw
from leastwise.api.fit import Fit, model_of
from leastwise.api.loading import ESTIMATORS
from leastwise.core.errors import Unsupported
from leastwise.dataset.opening import open_dataset
from leastwise.dataset.options import row_options
from leastwise.inference.abilities import Ability
from leastwise.model.assembly import fit_model
from leastwise.model.estimator import Description, Estimator
from leastwise.model.link import Link
from leastwise.model.weighted import solve_weighted

DATA = pd.DataFrame(panel())
NEW = DATA.iloc[::9].assign(x=lambda rows: rows.x / 2)
each_model = pytest.mark.parametrize("name", MODELS)


@cache
def fitted(name):
    return (MODELS | CLASS_MODELS)[name].fit(DATA)


def average(name, values):
    return np.average(values, weights=DATA.get(MODELS[name].options.get("sampling")))


def numbers(rows):
    return [[row.estimate, row.std_error] for row in rows]


def ends(interval):
    return [interval.low, interval.high]


def findings(checks):
    return [[finding.statistic, finding.verdict] for finding in checks]


def inverse(fit):
    """The x of a row, from its prediction."""
    row = NEW.iloc[1].to_dict()
    at = {name: row[name] for name in model_of(fit).design.formula.predictors if name != "x"}
    found = fit.inverse(fit.predict(row), at=at, kind="confidence")
    close(found.estimate, row["x"])
    return [found.ci_low, found.ci_high]


# By name: the abilities that it needs, and a function of a fit and its rows that gives numbers.
ANALYSES = {
    "table": ([], lambda fit, rows: fit.to_dict()),
    "text": ([], lambda fit, rows: str(fit)),
    "predict": ([Ability.PREDICTION], lambda fit, rows: fit.predict(NEW)),
    "record": ([Ability.PREDICTION], lambda fit, rows: [fit.predict(NEW.iloc[i].to_dict()) for i in (0, 1, 2)]),
    "score": ([Ability.PREDICTION], lambda fit, rows: fit.score(NEW).to_dict()),
    "validate": ([Ability.PREDICTION], lambda fit, rows: fit.cross_validate(np.arange(96) % 2, data=rows).mse),
    "pairs": ([Ability.PREDICTION], lambda fit, rows: numbers(fit.means("g", data=rows).pairs())),
    "slopes": ([Ability.PREDICTION], lambda fit, rows: numbers(fit.slopes(data=rows))),
    "confidence": ([Ability.CONFIDENCE_INTERVAL], lambda fit, rows: ends(fit.predict_interval(NEW, "confidence"))),
    "prediction": ([Ability.PREDICTION_INTERVAL], lambda fit, rows: ends(fit.predict_interval(NEW))),
    "test": ([Ability.TESTS], lambda fit, rows: fit.test("x = 1").p),
    "anova": ([Ability.TESTS], lambda fit, rows: [row.p for row in fit.anova(data=rows).rows]),
    "kenward-roger": ([Ability.KENWARD_ROGER], lambda fit, rows: fit.with_errors("kenward-roger").test("x", "g").p),
    "variances": ([Ability.KENWARD_ROGER], lambda fit, rows: fit.variances.to_dict()),
    "population": ([Ability.RANDOM_EFFECTS], lambda fit, rows: ends(fit.predict_interval(NEW, random=False))),
    "hc1": ([Ability.SCORES], lambda fit, rows: fit.with_errors("hc1", data=rows).std_error),
    "bootstrap": (
        [Ability.SCORES, Ability.WILD_BOOTSTRAP],
        lambda fit, rows: fit.with_errors(cluster="team", data=rows).test("x = 1", bootstrap=99).p,
    ),
    "weak": ([Ability.WEAK_INTERVAL], lambda fit, rows: fit.weak_interval("price", data=rows).to_dict()),
    "inverse": ([Ability.CONFIDENCE_INTERVAL], lambda fit, rows: inverse(fit)),
    "monitor": ([], lambda fit, rows: [finding.statistic for finding in fit.monitor(NEW)]),
    "update": ([Ability.UPDATE], lambda fit, rows: fit.update(NEW).coef),
    "check": ([], lambda fit, rows: findings(fit.check(rows))),
    "compare": ([], lambda fit, rows: str(lw.compare(fit, fit, names=["a", "b"]))),
}


@contextmanager
def refused_unless(fit, abilities):
    """Yields nothing. If the fit lacks one of the abilities, what runs inside has to be refused."""
    if all(model_of(fit).can(ability) for ability in abilities):
        yield
    else:
        with pytest.raises(Unsupported, match="cannot be used with"):
            yield


def needed_for(name, errors):
    """The abilities that some errors need, unless the estimator computes them in a way of its own."""
    clusters = (errors["cluster"],) if "cluster" in errors else ()
    if not errors or model_of(fitted(name)).estimator.own_covariance(errors["errors"], clusters):
        return []
    return [Ability.SCORES, *([Ability.LEVERAGE] if errors["errors"] in ("hc3", "cr2", "cr3") else [])]


def test_every_estimator_is_listed():
    assert {fitted(name).to_dict()["estimator"] for name in MODELS | CLASS_MODELS} == set(ESTIMATORS)


def test_the_manual_has_the_table():
    assert table() in (ROOT / "docs/reference/combinations.md").read_text("utf-8")


@each_model
def test_a_saved_model_answers_as_the_live_one_or_both_refuse(name, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    for analysis, (needs, ask) in ANALYSES.items():
        with refused_unless(fit, needs):
            ask(loaded, DATA)
        with refused_unless(fit, needs):
            assert_holds(plain(ask(loaded, DATA)), plain(ask(fit, None)), analysis, 1e-7)


@each_model
def test_a_slope_is_a_difference_of_predictions(name):
    fit = fitted(name)
    rise = fit.predict(DATA.assign(x=DATA.x + 1e-4)) - fit.predict(DATA.assign(x=DATA.x - 1e-4))
    close(fit.slopes("x")[0].estimate, average(name, rise) / 2e-4, 1e-7)


@each_model
def test_rows_and_records_and_scores_agree(name):
    fit = fitted(name)
    observed = DATA[fit.formula.split()[0]].to_numpy(float)
    close(fit.fitted, fit.predict(DATA))
    close(fit.residuals, observed - fit.fitted, atol=1e-11)
    close(fit.score().mse, average(name, fit.residuals**2))
    close([fit.predict(DATA.iloc[i].to_dict()) for i in (0, 1, 50)], fit.fitted[[0, 1, 50]])


@each_model
def test_an_offset_is_a_term_whose_coefficient_is_one(name):
    model = MODELS[name]
    moved = replace(model, formula=model.formula.replace("~ ", "~ offset(x / 2) + ", 1)).fit(DATA)
    is_shrunk = isinstance(model.options.get("penalty"), lw.ElasticNet | lw.GaussianPrior)
    if is_shrunk and "family" in model.options:  # a constant is the one offset that such a fit can undo
        moved = replace(model, formula=model.formula.replace("~ ", "~ offset(0 * x + 2) + ", 1)).fit(DATA)
        close(moved.coef + 2 * (np.array(moved.terms) == "Intercept"), fitted(name).coef, 1e-7)
    elif is_shrunk:  # the penalty is on the coefficient that is left
        shifted = model.fit(DATA.assign(y=DATA.y - DATA.x / 2))
        close(moved.fitted, shifted.fitted + DATA.x / 2, 1e-7)
    else:
        close(moved["x"].estimate, fitted(name)["x"].estimate - 0.5, 1e-7)
        close(moved.fitted, fitted(name).fitted, 1e-7)


@each_model
@pytest.mark.parametrize("errors", [{}, COVARIANCES["hc0, hc1"], COVARIANCES["cluster"]], ids=["own", "hc1", "cluster"])
def test_a_frequency_is_a_repeated_row_and_a_gap_is_a_row_left_out(name, errors):
    model = MODELS[name]
    gappy = DATA.assign(x=DATA.x.mask(DATA.index == 5))
    with refused_unless(fitted(name), [Ability.FREQUENCIES, *needed_for(name, errors)]):
        counted = model.fit(gappy, frequency="count", weights="w", **errors)
        repeated = model.fit(DATA.loc[DATA.index.repeat(DATA["count"])].drop(5), weights="w", **errors)
        close([counted.coef, counted.std_error], [repeated.coef, repeated.std_error], 1e-7)


@each_model
@pytest.mark.parametrize("kind", COVARIANCES)
def test_errors_are_the_same_by_every_route(name, kind, tmp_path):
    """Asked for at once or later, saved, and with dummies for absorbed effects."""
    model = MODELS[name]
    errors = COVARIANCES[kind]
    with refused_unless(fitted(name), needed_for(name, errors)):
        fit = model.fit(DATA, **errors)
        assert fit["x"].std_error > 0
        close(fitted(name).with_errors(**errors).std_error, fit.std_error)
        fit.save(tmp_path / "model.json")
        assert_holds(plain(lw.load(tmp_path / "model.json").to_dict()), plain(fit.to_dict()), "to_dict")
        if model.dummies and kind != "cluster":  # there nested effects cost no degrees of freedom
            close(model.dummies.fit(DATA, **errors)["x"].std_error, fit["x"].std_error, 1e-7)


@pytest.mark.parametrize("name", [name for name in MODELS if MODELS[name].dummies])
@pytest.mark.parametrize("weights", [None, "w"])
def test_absorbed_effects_equal_dummies(name, weights):
    fit = MODELS[name].fit(DATA, weights=weights)
    dummies = MODELS[name].dummies.fit(DATA, weights=weights)
    close(numbers(fit.coefficients), numbers(dummies[term] for term in fit.terms), 1e-8)
    close([fit.sigma, fit.df_resid, *fit.fitted], [dummies.sigma, dummies.df_resid, *dummies.fitted], 1e-8)


@each_model
@pytest.mark.parametrize("source", ["file", pytest.param("dask", marks=pytest.mark.slow)])
def test_every_source_gives_the_frame_s_fit(name, source, tmp_path, batch_rows):
    errors = (
        {"cluster": "team"} if all(map(model_of(fitted(name)).can, needed_for(name, COVARIANCES["cluster"]))) else {}
    )
    expected = MODELS[name].fit(DATA, **errors)
    if source == "file":
        DATA.to_csv(tmp_path / "rows.csv", index=False)
        batch_rows(40)
        fit = MODELS[name].fit(tmp_path / "rows.csv", **errors)
    else:
        import dask
        import dask.dataframe as dd

        if "order" in MODELS[name].options:
            with pytest.raises(Unsupported, match="Dask"):
                MODELS[name].fit(dd.from_pandas(DATA, 2))
            return
        with dask.config.set(scheduler="synchronous"):
            fit = MODELS[name].fit(dd.from_pandas(DATA, 2), **errors)
    close([fit.coef, fit.std_error], [expected.coef, expected.std_error], 1e-7)


@pytest.mark.slow
@each_model
def test_every_plot_is_drawn_or_refused_and_there_is_a_report(name, tmp_path):
    fit = fitted(name)
    needs = {"qq": Ability.STANDARDISED_RESIDUALS, "leverage": Ability.LEVERAGE, "residuals": Ability.RESIDUAL_PLOTS}
    for kind, ability in needs.items():
        with refused_unless(fit, [ability]):
            assert fit.plot(kind).axes
    fit.report(tmp_path / "report.html")
    assert model_of(fit).description.heading in (tmp_path / "report.html").read_text("utf-8")


class Exponential(Link):
    mean = slope = curvature = staticmethod(np.exp)


@dataclass(frozen=True)
class Unclaimed(Estimator):
    """An estimator that only finds coefficients."""

    name = "new"
    link = Exponential()

    def solve(self, sample):
        return solve_weighted(sample)

    def describe(self, design, solution, tests):
        return Description(heading="A new method")


def unclaimed(formula="y ~ x + g", **options):
    estimator = Unclaimed()
    return Fit(fit_model(estimator, estimator.sample(open_dataset(formula, DATA, None, *row_options(**options)))))


def test_an_estimator_can_do_nothing_that_it_has_not_claimed(tmp_path):
    fit = unclaimed()
    assert str(fit).startswith("A new method") and "R-squared" not in str(fit) and "AIC" not in str(fit)
    assert np.isnan([fit.rss, fit.r_squared, fit.aic, fit.f, fit["x"].std_error, fit["x"].p]).all()
    assert {finding.verdict for finding in fit.check() if finding.test != fit.check().collinearity.test} == {
        "undefined"
    }
    uses = [ask for needs, ask in ANALYSES.values() if needs]
    uses += [lambda fit, rows: fit.fitted, lambda fit, rows: fit.influence(), lambda fit, rows: fit.plot()]
    uses += [lambda fit, rows: fit.save(tmp_path / "model.json")]
    for use in uses:
        with pytest.raises(Unsupported, match="a new fit"):
            use(fit, None)


@pytest.mark.parametrize(
    "call",
    [{"formula": "y ~ x + offset(z)"}, {"formula": "y ~ x | unit"}, {"formula": "y ~ x | price ~ z"}, {"weights": "w"}],
)
def test_a_part_of_the_problem_that_nobody_claims_is_refused(call):
    with pytest.raises(Unsupported, match="a new fit"):
        unclaimed(**call)
