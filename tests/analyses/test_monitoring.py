"""Monitoring a model on new rows. benchmarks/monitoring.py measures its false alarms and its power at length."""

import json

import numpy as np
import pandas as pd
import pytest
from released import cases, format_2
from scipy import sparse, stats
from support import ROOT, close, command, planted

import leastwise as lw


def rows(n, seed):
    random = np.random.default_rng(seed)
    x, noise = random.normal(size=(2, n))
    unit = random.integers(0, 40, n)
    y = 1 + x + np.sin(unit) / 2 + noise
    columns = {"x": x, "z": random.lognormal(size=n), "g": random.choice(list("abcdefghij"), n), "unit": unit}
    return pd.DataFrame(columns | {"y": y, "w": random.uniform(1, 2, n), "event": 1 * (y > 1)})


OLD, NEW = rows(1000, 0), rows(500, 1)
FIT = lw.fit("y ~ x + z + g", OLD)


def flagged(found):
    return {
        name
        for name, verdict in found.to_frame("pandas")[["check", "verdict"]].to_numpy()
        if verdict in ("caution", "fail")
    }


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({}, set()),
        ({"z": NEW.z * 3}, {"drift"}),
        ({"z": OLD.z.mean(), "x": 0.0, "y": NEW.y - NEW.x}, {"drift"}),
        ({"g": NEW.g.mask(NEW.index < 200, "a")}, {"drift"}),
        ({"g": NEW.g.mask(NEW.index < 50, "new")}, {"new_levels"}),
        ({"z": NEW.z.mask(NEW.index < 100)}, {"missing_values"}),
        ({"y": NEW.y.mask(NEW.index < 300)}, set()),
        ({"y": NEW.y + 2}, {"bias", "error_size", "coverage"}),
        ({"y": NEW.y - 2 * NEW.x}, {"error_size", "coverage"}),
    ],
)
def test_a_fault_fails_its_own_checks(changed, expected):
    found = FIT.monitor(NEW.assign(**changed))
    assert flagged(found) == expected and found.verdict == ("fail" if expected else "ok")


def test_the_statistics_are_those_of_the_rows():
    found = FIT.monitor(NEW)
    band = FIT.predict_interval(NEW)
    close(
        [found.bias.statistic, found.coverage.statistic],
        [(NEW.y - band.mean).mean(), NEW.y.between(band.low, band.high).mean()],
    )
    close(found.drift.columns["z"]["shift"], (NEW.z.mean() - OLD.z.mean()) / OLD.z.std(ddof=0))
    close(found.drift.columns["g[a]"]["mean"], (NEW.g == "a").mean())


def test_a_significant_but_trivial_shift_is_no_alarm():
    X, y = planted(200_000, 2)
    found = lw.fit(X, y).monitor(X + 0.05, y + 0.2)
    assert found.verdict == "ok" and found.drift.p < 1e-6 and found.bias.p < 1e-6


@pytest.mark.parametrize("size", [3, 300])
def test_sound_rows_seldom_raise_an_alarm(size):
    def skewed(random, n):
        X = random.lognormal(size=(n, 3))
        return X, X[:, 0] + X[:, 1] * (random.exponential(size=n) - 1)

    random = np.random.default_rng(size)
    verdicts = [lw.fit(*skewed(random, 40)).monitor(*skewed(random, size)).verdict for _ in range(60)]
    assert verdicts.count("fail") <= stats.binom.ppf(0.9, 60, 0.02) and verdicts.count("ok") >= 54


def test_without_the_response_only_the_predictors_are_judged():
    found = FIT.monitor(NEW.drop(columns="y").assign(x=NEW.x + 1))
    assert found.drift.drifted == ["x"] and found.bias.verdict == found.coverage.verdict == "undefined"


def test_rows_that_cannot_be_predicted_are_counted_and_named():
    fit = lw.fit("y ~ log(z) + g", OLD)
    found = fit.monitor(NEW.assign(z=NEW.z.mask(NEW.index < 5, 0), g=NEW.g.mask(NEW.index > 497, "k")))
    assert found.missing_values.reasons == {"log(z) has no finite value": 5} and found.n == 493
    assert found.new_levels.reasons == {"g has the unseen level 'k'": 2} and found.new_levels.verdict == "caution"
    assert fit.monitor(NEW.assign(z=np.nan)).verdict == "fail"


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x | unit", {}),
        ("y ~ x + (1 | unit)", {}),
        ("y ~ x", {"cluster": "unit", "weights": "w"}),
        ("y ~ x", {"sampling": "w"}),
        ("y ~ x", {"loss": lw.Quantile(0.9)}),
        ("y ~ x", {"penalty": lw.Ridge(0.1)}),
        ("event ~ x", {"family": "binomial"}),
        ("cbind(event, 1 - event) ~ x | unit", {"family": "binomial"}),
    ],
)
def test_other_fits_pass_sound_rows_and_fail_biased_ones(formula, options):
    fit = lw.fit(formula, OLD, **options)
    assert fit.monitor(NEW).verdict == "ok"
    assert fit.monitor(NEW.assign(y=NEW.y + 1.5, event=1 * (NEW.y > -0.5))).bias.verdict == "fail"


def test_a_weighted_fit_says_when_it_lacks_the_weights():
    fit = lw.fit("y ~ x", OLD, weights="w")
    renamed = NEW.rename(columns={"w": "v"})
    assert "weights" in fit.monitor(renamed).advice and fit.monitor(renamed).verdict == "caution"
    assert fit.monitor(renamed, weights="v").to_dict() == fit.monitor(NEW).to_dict()


@pytest.mark.parametrize(("formula", "family"), [("y ~ x", None), ("event ~ x", "binomial")])
def test_a_survey_is_monitored_whatever_the_scale_of_its_weights_or_with_none(formula, family):
    biased = NEW.assign(y=NEW.y + 1.5, event=1 * (NEW.y > -0.5))
    expected = lw.fit(formula, OLD, family=family, sampling="w").monitor(biased)
    for scale in (1e-4, 1e4):
        fit = lw.fit(formula, OLD.assign(w=OLD.w * scale), family=family, sampling="w")
        found = fit.monitor(biased)
        assert [found.bias.p, found.error_size.statistic] == pytest.approx(
            [expected.bias.p, expected.error_size.statistic], rel=1e-6, abs=0
        )
        assert fit.monitor(NEW).verdict == fit.monitor(NEW.drop(columns="w")).verdict == "ok"
        assert found.bias.verdict == fit.monitor(biased.drop(columns="w")).bias.verdict == "fail"


@pytest.mark.parametrize("formula", ["y ~ x | g", "y ~ 1 | x ~ I(x + z)"])
def test_a_survey_of_equal_weights_expects_the_errors_of_a_plain_fit(formula):
    survey, plain = (lw.fit(formula, OLD, **own).monitor(NEW) for own in ({"sampling": np.full(1000, 50)}, {}))
    close([survey.bias.p, survey.error_size.statistic], [plain.bias.p, plain.error_size.statistic])


@pytest.mark.parametrize("design", [{"cluster": "stratum:psu"}, {"strata": "stratum", "cluster": "psu"}])
def test_clusters_that_several_columns_name_are_found_in_new_rows(design):
    old, new = (each.assign(stratum=each.unit // 2, psu=each.unit % 2) for each in (OLD, NEW.assign(y=NEW.y + 1)))
    expected = lw.fit("y ~ x", old, sampling="w", cluster="unit").monitor(new)
    fit = lw.fit("y ~ x", old, sampling="w", **design)
    close(fit.monitor(new).bias.p, expected.bias.p)
    assert not fit.monitor(new).notes
    assert [note.code for note in fit.monitor(new.drop(columns="stratum")).notes] == ["no_groups"]


def test_gaps_that_are_imputed_still_count():
    found = lw.fit("y ~ impute(x) + impute(g)", OLD).monitor(NEW.assign(x=NEW.x.mask(NEW.index < 100)))
    assert found.missing_values.verdict == "fail" and found.missing_values.reasons == {"x is imputed": 100}


def test_a_mixed_model_can_do_without_its_groups():
    found = lw.fit("y ~ x + (1 | unit)", OLD).monitor(NEW.drop(columns="unit"), random=False)
    assert found.verdict == "ok" and [note.code for note in found.notes] == ["no_groups"]


@pytest.mark.parametrize(("folder", "released"), [("models", cases.CASES), ("models-2", format_2.CASES)])
def test_released_models_pass_their_own_rows(folder, released):
    for name, case in released.items():
        fit = lw.load(ROOT / "tests/released" / folder / f"{name}.json")
        if isinstance(fit, lw.Fit):
            rows = (case.new, case.new_y) if case.rows is None else case.rows
            found = fit.monitor(*rows) if isinstance(rows, tuple) else fit.monitor(rows)
            assert found.verdict == ("caution" if name == "weights-array" else "ok") and found.n, (name, found.advice)


def test_sparse_rows_are_judged_as_dense_ones():
    X, y = planted(300, 4)
    fit = lw.fit(X, y)
    close(*([each.p for each in fit.monitor(hold(X[:50] * 2), y[:50])] for hold in (sparse.csr_array, np.asarray)))


@pytest.mark.parametrize("source", ["file", pytest.param("dask", marks=pytest.mark.slow)])
def test_every_source_gives_the_frame_s_findings(source, tmp_path, batch_rows):
    new = NEW.assign(x=NEW.x + 0.3, g=NEW.g.mask(NEW.index < 9, "new"))
    expected = [[each.statistic, each.p] for each in FIT.monitor(new)]
    batch_rows(64)
    if source == "file":
        new.to_csv(tmp_path / "new.csv", index=False)
        found = FIT.monitor(tmp_path / "new.csv")
    else:
        import dask.dataframe as dd

        found = FIT.monitor(dd.from_pandas(new, 3))
    close([[each.statistic, each.p] for each in found], expected)


def test_the_command_exits_with_4_on_a_failure(tmp_path):
    FIT.save(tmp_path / "model.json")

    def run(new, *flags):
        return command("monitor", tmp_path / "model.json", "-", *flags, input=new.to_csv(index=False))

    doubtful = NEW.assign(g=NEW.g.mask(NEW.index < 1, "new"))
    assert [run(doubtful).returncode, run(doubtful, "--fail-on", "caution").returncode] == [0, 4]
    done = run(NEW.assign(y=NEW.y + 1), "--json", "--output", tmp_path / "today.html")
    assert "Predictions are too low" in (tmp_path / "today.html").read_text()
    assert done.returncode == 4 and json.loads(done.stdout)["bias"]["verdict"] == "fail"


def test_a_column_without_units_drifts_in_standard_deviations():
    found = lw.fit("y ~ poly(x, 1)", OLD).monitor(OLD.assign(x=OLD.x + 2 * OLD.x.std(ddof=0)))
    assert found.drift.summary == "These have moved: the mean of poly(x, 1)[1] by 2 SDs."
