"""The checks of a generalised linear model.

At its maximum the fit is least squares on its working rows. So tests of added variables there are score tests, and the
checks of least squares for a missing term, for related rows and for correlation over time carry over.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...dataset.dataset import Dataset
from ...inference.goodness import NAN, Goodness
from ...inference.residuals import Residuals
from ...inference.response import ResponseDistribution
from ...inference.solution import MEANS, PRIOR_WEIGHTS
from ...inference.tails import chi_square_upper, f_upper
from ...model.finding import LEVELS, Finding, Remedy, all_clear, concluded, weigh
from ...model.rows import working_rows
from ...numerics.block import Block, Rows
from ...numerics.moments import Moments
from . import distribution as family
from . import independence, influence, linearity, neighbours, panels
from .influence import Outliers
from .subject import RowSample, Subject, overruled

LINK_TEST = "Score test of the linear predictor's square"
_FEWEST_ROWS = 10  # for each parameter. With fewer, the fit draws the residuals away from their distribution
_GROSS_DRAG = 4.5  # standard errors, by which a long-tailed response seldom lets a few rows move the fit


def examine(fit: Subject, dataset: Dataset) -> tuple[dict[str, Finding], list[Finding]]:
    """The findings by name, and the same in the order of causes."""
    solution = fit.solution
    distribution = fit.distribution
    assert distribution
    rows = working_rows(solution, dataset)
    subject = _as_least_squares(fit, rows)
    alternatives = linearity.Alternatives.of(subject, rows)

    def summarise(block: Block) -> dict[str, Any]:
        seen = solution.residuals(block)
        return {
            "sample": RowSample.draw(subject, block, seen),
            "powers": linearity.summarise(alternatives, block, seen),
            "intercept": linearity.summarise_intercept(subject, seen),
            "scatter": family.Scatter.of(subject, seen),
            "zeros": family.count_zeros(distribution, seen) if distribution.is_count else None,
            "extremes": influence.summarise(seen) if subject.has_leverage else None,
        }

    sums = rows.reduce(summarise)
    sample = RowSample.of(subject, sums["sample"])
    found, groups, staggered = _related_rows(sample, dataset)
    outliers = None
    if subject.has_leverage:
        outliers, is_long_tailed = _outliers(fit, sample, solution.residuals(sums["extremes"][1].block))
        found["influence"] = influence.judge(fit, sums["extremes"], outliers, is_long_tailed)

    found["zero_mean"] = linearity.judge_intercept(sample, sums["intercept"], groups)
    form = found["linearity"] = linearity.judge(sample, sums["powers"], alternatives, outliers, groups)[0]
    other_form = form.remedy or Remedy("Try curves or interactions of the strongest predictors.")
    link, link_leads = _link(fit, sample, sums["powers"], alternatives, groups, other_form)
    found["link"] = link
    if staggered:
        found["linearity"] = overruled(form, staggered)

    # Renumbered, the copies of a row that has a frequency each draw a quantile residual of their own.
    normal = solution.residuals(replace(sample.block, start=0, kept=None)).normal
    if not distribution.is_binary:
        found["dispersion"] = family.judge_dispersion(sample, distribution.known_dispersion, sums["scatter"], normal)
    if distribution.is_count:
        found["excess_zeros"] = family.judge_zeros(subject, sums["zeros"])
    if distribution.is_share:
        inflation = _inflation(subject, distribution, groups)
        found["calibration"] = family.judge_calibration(subject, rows, inflation, link.remedy or other_form)
    if distribution.has_quantiles and not distribution.is_binary:
        found["quantile_residuals"] = family.judge_quantiles(sample, normal)
    if subject.n < _FEWEST_ROWS * subject.goodness.df_model:
        reason = f"These need {_FEWEST_ROWS} rows for each coefficient or effect."
        for name in found.keys() & {"excess_zeros", "calibration", "quantile_residuals"}:
            found[name] = replace(found[name], verdict="undefined", summary=reason, remedy=None)

    of_mean = [link, form] if link_leads else [form]
    causes = [
        staggered,
        found["zero_mean"],
        found.get("influence"),
        *(each for each in of_mean if each.verdict == "fail"),
        groups if groups and groups.verdict == "fail" else None,
        found.get("serial_correlation"),
        *of_mean,
        groups,
        *map(found.get, ["dispersion", "link", "calibration", "excess_zeros", "quantile_residuals"]),
    ]
    return found, [cause for cause in causes if cause]


def _as_least_squares(fit: Subject, rows: Rows) -> Subject:
    """The fit as that of its working response. Its σ² is then Pearson's estimate of the dispersion."""
    solution = fit.solution

    def summarise(block: Block) -> Moments:
        raw = solution.residuals(block).raw
        columns = Block([block.response - raw, raw], block.size, weights=block.weights, counts=block.counts)
        return Moments.of(columns, exact=False)

    moments = rows.reduce(summarise)
    profile = replace(solution.profile, mean=np.append(solution.profile.mean[:-1], moments.mean[0]))
    goodness = Goodness(
        n=fit.n,
        df_model=fit.goodness.df_model,
        rss=max(float(moments.about_zero()[0, 2, 2]), 1e-300),
        explained=float(moments.cross[0, 0] / moments.weight * profile.weight),
        centred=fit.goodness.centred,
        log_weight=NAN,
    )
    assert fit.distribution
    # A rare event tells little in each row, so a bend that matters explains only a small share of the residuals.
    gain = max(0.25 * fit.n / moments.weight, 1.0) if fit.distribution.known_dispersion else 1.0
    return replace(fit, solution=replace(solution, goodness=goodness, profile=profile), gain=min(gain, 100.0))


def _related_rows(sample: RowSample, dataset: Dataset) -> tuple[dict[str, Finding], Finding | None, Finding | None]:
    """The findings on groups and on time; the first of those again if it is flagged; and any on staggered treatment."""
    subject = sample.subject
    if len(subject.solution.state.innermost.infinite_slots):
        return {}, None, None
    found = {}
    of_model, others = panels.excerpts(subject, dataset)
    groups = panels.repeated_measures(subject, of_model, others)
    if of_model or others:
        clear = Finding("correlation within groups", "ok", "No sign of related rows that the errors do not allow for.")
        found["independence"] = overruled(clear, groups) if groups else clear
    if subject.in_time_order and not subject.absorbed and not neighbours.why_no_neighbours(subject):
        rows = dataset.map(subject.solution.working)
        if subject.options.order or subject.options.panel:
            sums = neighbours.summarise_sorted(subject, rows)
        else:
            sums = rows.reduce(lambda block: neighbours.summarise(subject, subject.solution.residuals(block)))
        found["serial_correlation"] = independence.judge(sample, sums)["serial_correlation"]
    return found, groups, panels.staggered_treatment(of_model, dataset) if of_model else None


def _inflation(subject: Subject, distribution: ResponseDistribution, groups: Finding | None) -> float:
    """How many times the variance of independent trials the sums of residuals have, as far as is known."""
    ratios = [1.0, groups.variance_ratio if groups else 1.0]
    if subject.options.weights or not distribution.is_binary:
        ratios.append(subject.goodness.variance)
    if subject.errors.robust:
        ratios += np.nan_to_num(subject.vcov.std_errors(subject.directions) ** 2).tolist()
    return max(ratios)


def _link(
    fit: Subject,
    sample: RowSample,
    powers: linearity.Candidates,
    alternatives: linearity.Alternatives,
    groups: Finding | None,
    other_form: Remedy,
) -> tuple[Finding, bool]:
    """Pregibon's (1980) test, and whether another link would do more than any one added term."""
    subject = sample.subject
    assert fit.distribution
    test = powers.test(subject.goodness, 0, first=1)
    if not test.defined:
        return Finding(LINK_TEST, "undefined", "The model leaves the fitted values no way to bend."), False
    statistic = test.share * subject.goodness.rss / fit.goodness.variance
    found = Finding(LINK_TEST, "ok", "", statistic, chi_square_upper(statistic, 1))
    variables = alternatives.sets(alternatives.within(sample.block))
    p = max(test.p, linearity.robust_p(sample, variables[0][:1], groups)) if test.p < LEVELS["link"] else test.p
    found = replace(found, details={"p_robust": p})
    size = test.share * subject.gain
    verdict = weigh("link", p, size, linearity.SMALL, linearity.LARGE)
    if verdict == "ok":
        return concluded(found, verdict, all_clear("a wrong link", found.p, size < linearity.SMALL)), False
    rivals = linearity.added_tests(sample, powers, variables)[1:]
    is_best = all(test.share > 1.001 * rival.share for rival in rivals if rival.defined)
    other = fit.distribution.other_links[bool(powers.with_residuals[0, 0] > 0)]
    summary = "The response bends away from the link's curve."
    if is_best and other and "penalty" not in fit.arguments:
        return concluded(found, verdict, summary, subject.advise("Use {}.", link=other)), True
    return concluded(found, verdict, summary, other_form), False


def _outliers(fit: Subject, sample: RowSample, extreme: Residuals) -> tuple[Outliers | None, bool]:
    """Rows that the family all but rules out, and whether a long-tailed response could explain them.

    `extreme` are the rows of the largest studentised residuals, in falling order.
    """
    distribution = fit.distribution
    assert distribution
    ranks = np.arange(1, extreme.block.size + 1)
    dispersions = np.ones(len(ranks))
    if distribution.is_binary:  # how many outcomes as unlikely as each are expected in all rows
        chances, own = (np.minimum(block.keys[MEANS], 1 - block.keys[MEANS]) for block in (sample.block, extreme.block))
        p = np.maximum((chances <= own[:, None]) @ (chances * sample.stands_for), own)
        is_likelier = extreme.deviance**2 < 2 * np.log(2) * extreme.block.keys.get(PRIOR_WEIGHTS, 1.0)
        p[is_likelier] = 1.0
        chosen = np.flatnonzero(p < 2 * LEVELS["outliers"])
    else:  # each is set against the dispersion of the rows that are less extreme, so that none hides another
        df = np.maximum(fit.goodness.df_resid - ranks, 1)
        deviances = fit.goodness.total_loss - np.cumsum(extreme.deviance**2 * extreme.counts)
        pearsons = sample.subject.goodness.rss - np.cumsum(extreme.weighted**2 * extreme.counts)
        dispersions = np.maximum(np.maximum(deviances, pearsons) / df, 1.0 if distribution.known_dispersion else 1e-300)
        falls = np.nan_to_num(extreme.deviance**2 + extreme.leverage * extreme.weighted**2 / extreme.one_minus_leverage)
        p = fit.n * np.minimum(ranks, 2) * [f_upper(f, 1, each) for f, each in zip(falls / dispersions, df)]
        passed = ranks[(p < LEVELS["outliers"]) & (ranks <= max(fit.goodness.df_resid / 10, 1))]
        chosen = np.arange(passed.max(initial=0))
    if not len(chosen):
        return None, False
    outliers = Outliers(
        rows=extreme.block.rows[chosen],
        p=float(p[chosen].min()) / (2 if distribution.is_binary else 1),
        shift=np.nan_to_num(extreme.scores / extreme.one_minus_leverage)[:, chosen] @ extreme.counts[chosen],
        sigma=float(dispersions[chosen[-1]] ** 0.5),
        most_leverage=float(extreme.leverage[chosen].max()),
    )
    if distribution.is_binary or (distribution.known_dispersion and outliers.sigma < 1.15):
        return outliers, False
    others = sample.without(outliers.rows)
    widest = np.max((fit.directions @ others.seen.scores) ** 2 @ others.stands_for, initial=outliers.sigma**2)
    return outliers, bool(np.linalg.norm(outliers.shift) < _GROSS_DRAG * widest**0.5)
