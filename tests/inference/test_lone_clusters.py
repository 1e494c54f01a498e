"""An estimate that rests on one cluster, period or row has no robust error, and the others keep theirs."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close, note

import leastwise as lw
from leastwise.model import absorption

PANEL = pd.DataFrame(
    {
        "id": np.repeat([1, 2, 3, 4], 3),
        "t": np.tile([1, 2, 3], 4),
        "x": [1, 3, 4, 2, 2, 5, 6, 4, 9, 3, 7, 8],
        "y": [2, 5, 9, 4, 3, 9, 11, 9, 20, 4, 13, 12],
    }
)
KINDS = [None, "cluster", "cr2", "cr3"]


def policy(treated, seed=0):
    """Fifty units over ten periods, of which some are treated from the sixth on."""
    unit, t = divmod(np.arange(500), 10)
    random = np.random.default_rng(seed)
    y, x, z = random.normal(size=(3, 500))
    d = (np.isin(unit, treated) & (t >= 5)) * 1.0
    return pd.DataFrame({"id": unit, "t": t, "d": d, "x": x, "z": x + z, "y": y, "w": random.uniform(0.5, 2, 500)})


def lacking(fit):
    return [term for term, error in zip(fit.terms, fit.std_error) if np.isnan(error)]


@pytest.mark.parametrize("errors", KINDS)
def test_the_clusters_own_dummies_have_no_error_in_any_result(errors, tmp_path):
    lw.fit("y ~ x + C(id)", PANEL, cluster="id", errors=errors).save(tmp_path / "model.json")
    for fit in (lw.fit("y ~ x + C(id)", PANEL, cluster="id", errors=errors), lw.load(tmp_path / "model.json")):
        assert lacking(fit) == ["Intercept", "id[2]", "id[3]", "id[4]"]
        assert "rests on a single cluster" in note(fit, "undefined_errors")
        assert np.isnan([fit.test("id").p, fit.test("`id[2]` = `id[3]`").p]).all()
        close(fit.test("x = 0").p, fit["x"].p)
        assert [np.isnan(row["p"]) for row in fit.anova(2).to_frame("pandas").iloc[:2].to_dict("records")] == [
            False,
            True,
        ]
        means = fit.means("id", data=PANEL)
        assert np.isnan([row.std_error for row in (*means.rows, *means.pairs().rows)]).all()
        close(fit.slopes("x", data=PANEL).rows[0].std_error, fit["x"].std_error)
        assert np.isnan(fit.predict_interval(PANEL).low).all()
    with pytest.raises(lw.OptionError, match="no clustered standard error"):
        fit.test("`id[2]` = 0", bootstrap=99, data=PANEL)


def test_the_slope_beside_those_dummies_keeps_the_sandwich():
    x, y = ((PANEL[name] - PANEL.groupby("id")[name].transform("mean")).to_numpy() for name in "xy")
    scores = (x * (y - x * (x @ y) / (x @ x))).reshape(4, 3).sum(axis=1)
    expected = np.sqrt(scores @ scores * (4 / 3) * (11 / 7)) / (x @ x)
    close(lw.fit("y ~ x + C(id)", PANEL, cluster="id", errors="cluster")["x"].std_error, expected)


@pytest.mark.parametrize("treated", [[0], range(1, 50)], ids=["one treated", "one control"])
@pytest.mark.parametrize(
    "options", [*({"errors": kind} for kind in KINDS[1:]), {"cluster": ["t", "id"]}, {"weights": "w"}], ids=str
)
def test_a_comparison_with_one_cluster_has_no_error(treated, options, batch_rows):
    batch_rows(170)
    uneven = policy(treated).sample(frac=0.8, random_state=0)
    for formula in ("y ~ d + x | id + t", "y ~ d | id + t | x ~ z"):
        assert lacking(lw.fit(formula, uneven, **{"cluster": "id"} | options)) == ["d"]


@pytest.mark.parametrize("weight", [30, 1e3, 1e6])
def test_a_lone_cluster_that_outweighs_all_others_in_its_levels(weight):
    data = policy([0]).assign(w=lambda rows: np.where(rows.id == 0, 50 * weight, 1.0))
    assert lacking(lw.fit("y ~ d + x | id + t", data, cluster="id", weights="w")) == ["d"]
    assert lacking(lw.fit("y ~ x | id + t", data, cluster="id", weights="w")) == []


def test_a_lone_cluster_that_has_nearly_all_the_rows_of_a_level():
    row = np.arange(2_000)
    data = {"g": row // 40, "h": np.where(row <= 40, 0, 1 + row % 7), "d": 1.0 * (row < 40)}
    data["x"], data["y"] = np.random.default_rng(0).normal(size=(2, len(row)))
    assert lacking(lw.fit("y ~ d + x | h", data, cluster="g")) == ["d"]


def test_two_treated_clusters_keep_their_error():
    assert lacking(lw.fit("y ~ d + x | id + t", policy([0, 1]), cluster="id")) == []


def test_one_treated_cluster_on_dask_and_under_other_losses():
    data = policy([0])
    assert lacking(lw.fit("y ~ d + x | id + t", dd.from_pandas(data, npartitions=3), cluster="id")) == ["d"]
    for loss in ("absolute", lw.Huber()):
        assert lacking(lw.fit("y ~ d + x", data, cluster="id", loss=loss)) == ["d"]


@pytest.mark.parametrize("most_lines", [1000, 0], ids=["by a basis", "by refits"])
@pytest.mark.parametrize("seed", range(6))
def test_a_term_has_an_error_if_it_can_be_estimated_without_any_one_cluster(seed, most_lines, monkeypatch):
    monkeypatch.setattr(absorption, "MOST_LINES", most_lines)
    random = np.random.default_rng(seed)
    g, h = random.integers(8, size=120), random.integers(5, size=120)
    columns = {f"x{j}": random.normal(size=120) * np.isin(g, random.choice(8, 1 + j % 3)) + h * j for j in range(7)}
    X = np.column_stack([*columns.values(), np.eye(5)[h]])
    lost = np.any([np.diag(np.linalg.pinv(X[g != one], 1e-10) @ X[g != one]) < 1 - 1e-8 for one in range(8)], axis=0)
    data = columns | {"g": g, "h": h, "y": random.normal(size=120)}
    for effects in ("| h", "+ C(h)"):
        fit = lw.fit(f"y ~ {' + '.join(columns)} {effects}", data, cluster="g", errors="cluster")
        assert [np.isnan(fit[name].std_error) for name in columns] == lost[:7].tolist()


def test_driscoll_kraay_gives_no_error_for_a_term_of_one_period():
    fit = lw.fit("y ~ x + I(id>2):C(t, ref=1) | id + t", PANEL, errors="driscoll-kraay", order="t")
    assert np.isnan(fit.std_error[1:]).all()
    assert "rests on a single period" in note(fit, "undefined_errors")
    data = policy([]).assign(event=lambda rows: (rows.id < 25) & (rows.t == 4))
    assert lacking(lw.fit("y ~ x + event | id + t", data, errors="driscoll-kraay", order="t")) == ["event[True]"]


@pytest.mark.parametrize("options", [{"errors": "hc1"}, {"errors": "hac"}, {"errors": "hac", "panel": "id"}], ids=str)
@pytest.mark.parametrize("effects", ["", "| id + t"])
def test_a_dummy_for_one_row_has_no_error(options, effects):
    data = policy([]).assign(d=(np.arange(500) == 7) * 1.0)
    assert lacking(lw.fit(f"y ~ x + d {effects}", data, **options)) == ["d"]


@pytest.mark.parametrize("options", [{"cluster": "id", "errors": "cluster"}, {"cluster": ["id", "t"]}], ids=str)
def test_many_fits_lack_the_errors_that_single_ones_do(options):
    data = policy([0, 30, 31]).assign(half=lambda rows: rows.id // 25)
    fits = lw.fit_many("y ~ d + x", data, by="half", **options)
    assert np.isnan(fits.std_error[0]).tolist() == [False, True, False]
    close(fits.std_error, [lw.fit("y ~ d + x", rows, **options).std_error for _, rows in data.groupby("half")])
