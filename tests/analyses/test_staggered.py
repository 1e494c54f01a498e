"""Treatment that starts at different times, against fixest's sunab and against planted effects."""

import json
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import ROOT, close, codes, note

import leastwise as lw

R = json.loads((ROOT / "tests/reference/staggered.json").read_text())
FILE = ROOT / "tests/reference/data/staggered.csv"
DATA = pd.read_csv(FILE)
FORMULA = "y ~ x + staggered(first, year) | unit + year"
PLAIN = "y ~ staggered(first, year) | unit + year"


def numbers(table):
    return [[row.estimate, row.std_error] for row in table]


def assert_equals_fixest(fit, expected, tolerance=1e-8):
    assert fit.n == expected["n"]
    close(numbers([fit["x"]]), [expected["x"]], tolerance)
    for by in (None, "time", "cohort"):
        close(numbers(fit.effects(by=by)), expected[by or "overall"], tolerance)
    close(fit.effects(by="time").before.f, expected["before"], tolerance)


def planted(starts, years=range(2000, 2010)):
    """Three units in each cohort. With no noise, the effect is 1 at the start and grows by 1 a year."""
    rows = pd.DataFrame([(unit, first, year) for unit, first in enumerate(3 * starts) for year in years])
    rows.columns = ["unit", "first", "year"]
    effect = np.where(rows.year >= rows["first"], rows.year - rows["first"] + 1, 0)
    return rows.assign(effect=effect, y=rows.unit**2 + np.sin(rows.year) + effect)


def assert_recovers(rows, used=None):
    fit = lw.fit(PLAIN, rows)
    treated = (rows if used is None else rows[used]).query("effect > 0")
    close(fit.effects()[0].estimate, treated.effect.mean())
    study = fit.effects(by="time")
    close(study["estimate"], np.maximum(np.array(study["time"]) + 1, 0), atol=1e-10)
    return fit


@pytest.mark.parametrize(
    ("case", "options"),
    [("classical", {}), ("clustered", {"cluster": "unit"}), ("weighted", {"cluster": "unit", "weights": "w"})],
)
def test_equals_fixest(case, options, batch_rows):
    batch_rows(50)
    fit = lw.fit(FORMULA, FILE, **options)
    assert_equals_fixest(fit, R[case])
    assert "2001" in note(fit, "always_treated") and "always_treated" in codes(fit.effects())
    assert fit.effects(by="cohort")["cohort"] == [2003, 2004, 2007]
    assert fit.effects(by="time")["time"] == [-6, -5, -4, -3, -2, 0, 1, 2, 3, 4, 5]


def test_poisson_equals_fixest_and_counts_no_unit_that_is_all_zeros():
    fit = lw.fit(FORMULA.replace("y ~", "visits ~"), DATA, family="poisson", cluster="unit")
    close(numbers(fit.effects()), R["poisson"]["overall"], 1e-6)
    close(numbers(fit.effects(by="time")), R["poisson"]["time"], 1e-6)


def test_with_no_unit_that_is_never_treated_the_last_cohort_is_the_control_until_it_starts():
    fit = lw.fit(FORMULA, DATA[DATA["first"].between(2003, 2007)])
    assert_equals_fixest(fit, R["no_controls"])
    assert "2007 and 2008" in note(fit, "no_controls")


@pytest.mark.parametrize("never", [np.nan, np.inf, 2009, 0])
def test_every_way_to_say_never(never, tmp_path):
    rows = DATA.assign(first=DATA["first"].replace({0: never, 2012: never})).sort_values("first", ascending=False)
    rows.iloc[::-1].to_csv(tmp_path / "rows.csv", index=False)
    assert_equals_fixest(lw.fit(FORMULA, rows), R["classical"])
    assert_equals_fixest(lw.fit(FORMULA, tmp_path / "rows.csv"), R["classical"])


def test_dummies_dates_and_frequencies_change_nothing():
    assert_equals_fixest(lw.fit("y ~ x + staggered(first, year) + C(unit) + C(year)", DATA), R["classical"])
    months = {year: np.datetime64("2020-01") + (year - 2001) for year in range(2001, 2013)}
    dated = DATA.assign(first=pd.to_datetime(DATA["first"].map(months)), year=pd.to_datetime(DATA.year.map(months)))
    assert_equals_fixest(fit := lw.fit(FORMULA, dated), R["classical"])
    assert fit.effects(by="cohort")["cohort"] == ["2020-03-01", "2020-04-01", "2020-07-01"]
    count = 1 + DATA.index % 3
    counted = lw.fit(FORMULA, DATA.assign(count=count), frequency="count", cluster="unit")
    repeated = lw.fit(FORMULA, DATA.loc[DATA.index.repeat(count)], cluster="unit")
    close(numbers(counted.effects(by="time")), numbers(repeated.effects(by="time")))


@pytest.mark.slow
def test_dask_gives_the_same():
    assert_equals_fixest(lw.fit(FORMULA, dd.from_pandas(DATA, npartitions=3), cluster="unit"), R["clustered"])


def test_a_saved_model_has_its_effects_and_predictions(tmp_path):
    fit = lw.fit(FORMULA, DATA.replace({"first": {0: np.nan}}), cluster="unit")
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert_equals_fixest(loaded, R["clustered"])
    assert loaded.to_dict() == fit.to_dict() and str(loaded) == str(fit)
    used = DATA[DATA["first"] != 2001]
    close(loaded.predict(used), fit.fitted[used.index])
    close([loaded.predict(row) for row in used[:40].to_dict("records")], fit.fitted[used.index[:40]])


def test_a_cohort_is_measured_from_its_last_period_before_the_start():
    biennial = assert_recovers(planted([2004, 2005, np.nan], range(2000, 2010, 2)))
    assert biennial.effects(by="time")["time"] == [-5, -4, -3, 0, 1, 2, 3, 4]
    assert_recovers(planted([2003, 2006, np.nan]).query("not (first == 2006 and year == 2005)"))
    assert_recovers(planted([2003, 2006, np.nan]).query("year != 2003"))


def test_rows_that_would_contaminate_the_others_are_left_out():
    early = planted([1990, 2000, 2004, np.nan])
    assert "1990 and 2000" in note(assert_recovers(early, early["first"] > 2000), "always_treated")
    gap = planted([2003, 2006, np.nan]).query("first == first or year not in (2002, 2008)")
    fit = lw.fit(PLAIN, gap)
    close(fit.effects()[0].estimate, gap.query("effect > 0 and year != 2008").effect.mean())
    assert "year 2008" in note(fit, "no_controls")


@pytest.mark.parametrize("extra", ["I(effect > 0)", "C(unit):I(year)"])
def test_effects_that_other_terms_can_stand_in_for_are_not_given(extra):
    fit = lw.fit(f"y ~ {extra} + staggered(first, year) | unit + year", planted([2003, 2006, np.nan]))
    table = fit.effects()
    assert np.isnan(table[0].estimate) and "cannot tell it from other terms" in note(table, "not_estimable")


def test_a_group_that_lacks_the_shared_reference_is_told_to_stand_alone():
    formula = "y ~ staggered(first, year) | unit + year"
    rows = planted([2003, 2006, np.nan])
    both = pd.concat([rows.assign(part="a"), rows[rows.year != 2005].assign(part="b")])
    assert "subset=" in note(lw.fit_many(formula, both, by="part")["b"].effects(), "not_estimable")
    assert lw.fit(formula, both, subset="part == 'b'").effects()[0].estimable


def test_a_cohort_of_one_cluster_is_named_with_a_subset_that_mends_it():
    rows = DATA.query("first != 2004 or unit == 2").replace({"first": {0: np.nan}})
    table = lw.fit(FORMULA, rows, cluster="unit").effects()
    assert np.isnan(table[0].std_error)
    (subset,) = re.findall("subset='(.*)'", note(table, "undefined_errors"))
    mended = lw.fit(FORMULA, rows, cluster="unit", subset=subset).effects()
    close(numbers(mended), numbers(lw.fit(FORMULA, DATA.query("first != 2004"), cluster="unit").effects()))


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        (FORMULA, lambda d: d.assign(year=d.year - 2001, first=(d["first"] - 2001).clip(0)), "0 is also a value of"),
        (FORMULA, lambda d: d.assign(first=d["first"].mask((d.unit == 1) & (d.year < 2003))), "varies within 1 of"),
        (FORMULA, lambda d: d.assign(first=d["first"].mask(d.year < d["first"])), "those before the start too"),
        (FORMULA, lambda d: d.assign(first=2004), "no effect to estimate"),
        (FORMULA, lambda d: d.assign(first="never"), "is text"),
        ("y ~ staggered(first, year) | year", None, "an effect for each unit"),
        ("y ~ x:staggered(first, year) | unit + year", None, "a term of its own"),
        ("y ~ I(staggered(first, year)) | unit + year", None, "a term of its own"),
        ("y ~ staggered(first) | unit + year", None, "first treated period"),
    ],
)
def test_refusals(formula, change, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, change(DATA) if change else DATA)


def test_a_fit_without_period_effects_warns_and_one_without_the_term_has_no_effects():
    assert "no_period_effects" in codes(lw.fit("y ~ staggered(first, year) | unit", DATA))
    with pytest.raises(lw.OptionError, match="no staggered"):
        lw.fit("y ~ x | unit", DATA).effects()


def test_the_printed_fit_has_the_mean_effect_in_place_of_its_parts():
    fit = lw.fit(FORMULA, DATA, cluster="unit")
    assert re.search(r"Effect on the treated +1\.28301 ", str(fit)) and "2003 in 2004" not in str(fit)
    assert lw.compare(fit, lw.fit(PLAIN, DATA)).terms == ("x", "Effect on the treated")
    assert "staggered(first, year)[2003 in 2004]" in fit.terms
    close(fit.to_dict()["effects"]["rows"][0]["estimate"], R["clustered"]["overall"][0][0])


def test_a_rejection_that_rests_on_few_clusters_is_warned_of():
    rows = DATA.assign(y=DATA.y + (DATA["first"] == 2007) * (DATA.year - 2000) * 3)
    assert "few_treated" in codes(lw.fit(FORMULA, rows, cluster="unit").effects(by="time"))
    many = pd.concat([rows.assign(unit=rows.unit + 100 * copy) for copy in range(3)])
    study = lw.fit(FORMULA, many, cluster="unit").effects(by="time")
    assert study.before.p < 1e-6 and "few_treated" not in codes(study)


def test_an_update_is_refused_since_new_periods_would_have_no_effects():
    with pytest.raises(lw.OptionError, match="staggered"):
        lw.fit("y ~ staggered(first, year) + C(unit) + C(year)", DATA).update(DATA)


def test_a_dummy_in_a_poisson_fit_is_advised_the_term():
    rows = DATA.query("unit != 7").assign(d=lambda d: 1 * ((d["first"] > 0) & (d.year >= d["first"])))
    rows["visits"] *= 1 + rows.d * (rows.year - rows["first"])
    checks = lw.fit("visits ~ x + d | unit + year", rows, family="poisson").check()
    assert checks.remedy.formula == "visits ~ x + staggered(first, year) | unit + year"


@pytest.mark.slow
def test_the_plot_and_the_report(tmp_path):
    fit = lw.fit(FORMULA, DATA, cluster="unit")
    (line,) = [line for line in fit.effects(by="time").plot().axes[0].lines if len(line.get_xdata()) > 2]
    close(np.delete(line.get_ydata(), 5), np.array(R["clustered"]["time"])[:, 0], 1e-8)
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Once units are treated, average y is 1.28 higher" in page and "Event study" in page


def test_absorbing_the_cohort_does_not_drop_the_controls():
    rows = planted([2003, 2006, np.nan])
    formula = "y ~ staggered(first, year) | first + year"
    with pytest.raises(lw.DataError, match="after the last period"):
        lw.fit(formula, rows)
    close(lw.fit(formula, rows.fillna(9999)).effects()[0].estimate, rows.query("effect > 0").effect.mean())


def test_the_printed_fit_has_no_test_of_the_parts_that_it_leaves_out():
    fit = lw.fit(FORMULA, DATA, cluster="unit")
    assert "All slopes zero" not in str(fit) and "undefined_test" not in codes(fit)
