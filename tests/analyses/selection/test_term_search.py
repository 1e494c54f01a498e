"""Selection of terms against R's step and leaps, and against trying every subset."""

import json
import pickle
import re
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, close, codes, dataset

import leastwise as lw
from leastwise.analyses.selection.submodels import Submodels
from leastwise.api.fit import model_of

R = json.loads((ROOT / "tests/reference/selection.json").read_text())
D = {
    "x": [1, 3, 4, 2, 2, 5, 6, 4, 9, 3, 7, 8],
    "y": [2, 5, 9, 4, 3, 9, 11, 9, 20, 4, 13, 12],
    "z": [0, 1, 3, None, None, 2, 4, 1, 5, 2, 3, 6],
    "w": [1, 0, 2, 3, 1, 1, 0, 2, 2, 1, 3, 0],
}


def variables(change):
    """R orders an interaction's variables by the current model, and writes factor() out."""
    return change[:1], set(re.sub(r"factor\((\w+)\)", r"\1", change[2:]).split(":"))


@pytest.mark.parametrize("case", R["steps"], ids=lambda case: case["formula"])
def test_steps(case):
    for run in case["runs"]:
        options = {"method": run["method"], "criterion": run["criterion"], "weights": case["weights"]}
        found = lw.select(case["formula"], dataset(case["data"]), **options)
        assert [variables(step.change) for step in found.steps] == list(map(variables, run["changes"]))
        close([step.rss for step in found.steps], run["rss"])
        close([found.best().aic, found.best().bic], [run["aic"], run["bic"]])


@pytest.mark.parametrize("case", R["subsets"], ids=lambda case: case["data"])
def test_the_best_of_each_size(case):
    found = lw.select(case["formula"], dataset(case["data"]), method="exhaustive")
    close([step.rss for step in found.steps[1:]], case["rss"])
    close(found.best().bic, min(step.bic for step in found.steps))


@settings(max_examples=8)
@given(st.integers(0, 2**32 - 1), st.sampled_from([(), ("b",)]))
def test_exhaustive_equals_trying_every_subset(seed, keep):
    random = np.random.default_rng(seed)
    data = dict(zip("abc", random.normal(size=(3, 50)))) | {"g": random.choice(list("pqr"), 50)}
    data["y"] = 0.5 * data["a"] * (data["g"] == "q") + 0.2 * data["c"] ** 2 + 0.5 * random.normal(size=50)
    terms = ["a", "b", "poly(c, 2)", "g", "a:g", "a:b"]
    subsets = [chosen for size in range(7) for chosen in combinations(terms, size)]
    valid = [s for s in subsets if all(part in s for term in (*s, *keep) for part in term.split(":"))]
    least = min(lw.fit(f"y ~ {' + '.join(['1', *chosen])}", data).aic for chosen in valid)
    found = lw.select(f"y ~ {' + '.join(terms)}", data, method="exhaustive", criterion="aic", keep=keep)
    close(found.best().aic, least)


def test_every_model_has_the_same_rows(tmp_path):
    frame = pd.DataFrame(D)
    frame.to_csv(tmp_path / "d.csv", index=False)
    for data in (D, tmp_path / "d.csv", dd.from_pandas(frame, npartitions=3)):
        found = lw.select("y ~ x + z + w", data, method="backward", criterion="aic")
        assert [step.change for step in found.steps] == ["", "- z"]
        close([step.aic for step in found.steps], [43.1724264, 41.5213238], 2e-9)
        assert found.best().n == 10 and "selected" in codes(found.best())
    found.best().save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").with_errors("hc1", data=D).n == 10
    assert pickle.loads(pickle.dumps(found)).best().formula == "y ~ x + w"


def test_margins_stay_while_their_interaction_does():
    data = {"u": [-2, -1, 1, 2] * 2, "v": [-1] * 4 + [1] * 4, "y": [2.1, 0.8, -1.1, -1.9, -2, -0.9, 1.2, 1.8]}
    for method in ("backward", "stepwise", "exhaustive"):
        assert lw.select("y ~ u * v", data, method=method).chosen.terms == ("u", "v", "u:v")


def test_a_term_that_adds_no_column_goes_first():
    data = D | {"both": np.add(D["x"], D["w"]) + 1e9}
    assert lw.select("y ~ x + w + both", data).steps[1].change == "- both"
    with pytest.raises(lw.DataError, match="independent columns"):
        lw.select("y ~ x + w + both", data, method="exhaustive")


def test_the_steps_are_shown():
    found = lw.select("mpg ~ wt + hp + drat + gear", dataset("mtcars"))
    assert "- gear" in repr(found) and "Chosen: mpg ~ wt + hp" in repr(found)
    assert list(found.to_frame()["change"]) == [step["change"] for step in found.to_dict()["steps"]]
    close(found.plot().axes[0].lines[0].get_xdata(), [step.bic for step in found.steps])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("mpg ~ 0 + C(cyl) + C(gear)", {}, "cannot enter whole"),
        ("mpg ~ wt | cyl", {}, "Absorbed effects"),
        ("mpg ~ wt + hp", {"keep": "qsec"}, "no term 'qsec'"),
        ("mpg ~ (wt + hp + qsec + drat + disp)^5", {}, "fits the rows exactly"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.select(formula, dataset("mtcars"), **options)


@pytest.mark.parametrize("seed", range(3))
def test_an_updated_factor_gives_the_fits_of_a_fresh_one(seed):
    """Along a random walk among terms, of which some depend on others."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(50, 4)) * [1, 1e5, 1e-4, 1], columns=list("abcy"))
    rows = rows.assign(g=np.resize(list("pqrs"), 50), d=rows.a - 2e4 * rows.c, q=np.resize([0, 1, 0, 0], 50), k=1)
    submodels = Submodels(model_of(lw.fit("y ~ a + b + c + d + g + q + k", rows)))
    subset = frozenset()
    for moved in random.integers(7, size=25).tolist():
        subset ^= {moved}
        for term, fit in submodels.neighbours(subset, range(7)).items():
            names = [name for i, name in enumerate("abcdgqk") if i in subset ^ {term}]
            X = np.c_[np.ones(50), *(pd.get_dummies(rows.g) if name == "g" else rows[name] for name in names)]
            coef, _, rank, _ = np.linalg.lstsq(X / np.abs(X).max(axis=0), rows.y, rcond=1e-10)
            assert fit.df_model == rank
            close(fit.rss, np.sum((rows.y - X / np.abs(X).max(axis=0) @ coef) ** 2))


@pytest.mark.parametrize("gap", ["NA", "nan", "#N/A"])
def test_a_dropped_column_of_numbers_as_text_still_leaves_out_its_gaps(gap, tmp_path):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 200))
    data = {"y": a + noise, "a": a, "b": [gap] * 10 + [f"{value:.3f}" for value in b[10:]]}
    best = lw.select("y ~ a + b", data).best()
    best.save(tmp_path / "best.json")
    expected = np.polyfit(a[10:], data["y"][10:], 1)[::-1]
    for fit in (best, lw.load(tmp_path / "best.json").with_errors("hc3", data=data)):
        assert fit.n == 190
        np.testing.assert_allclose(fit.coef, expected, rtol=1e-12)
