"""The checks of a fit whose errors have an estimated covariance V: a mixed model, or generalised least squares."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...core.front import option
from ...dataset.dataset import Dataset
from ...formula.syntax import Name
from ...formula.terms import rewritten
from ...inference.dependence import whole_units
from ...inference.tails import chi_square_upper, f_upper, t_two_sided
from ...model.finding import LEVELS, Finding, Remedy, Verdict, all_clear, concluded, weigh
from ...numerics.factor import factorise
from ...numerics.types import Array
from . import collinearity, constant_variance, influence, linearity, normality, panels
from .independence import seasonal_remedy
from .linearity import AddedTest, Alternatives
from .simulation import DRAWS, Simulation, by_least_squares, clustered, furthest, robust_errors
from .subject import Subject, codes_of, columns_at, lies_in, skewness, standardised

_MOST_ROWS = 10_000
_FEWEST_UNITS = 8  # for a test that rests on their scores alone
_HARMFUL = 1.85  # a variance ratio at which 95% intervals cover 85%
_CAUSES = ["zero_mean", "independence", "linearity", "random_effects", "serial_correlation", "constant_variance"]
_LESSER = ["influence", "normality", "effect_normality", "collinearity"]


def examine(subject: Subject, rows: Dataset, own: dict[str, Finding]) -> tuple[dict[str, Finding], list[Finding]]:
    """The findings by name, with the estimator's `own`; and the same in the order of causes."""
    unweighted = replace(subject, factor=factorise(subject.moments, subject.design.intercept))
    found = own | {"collinearity": collinearity.judge(unweighted)}
    finest = next(iter(subject.solution.state.unit_keys.values()), None)
    block = whole_units(rows, finest, _MOST_ROWS, in_order=subject.is_series)
    if block.counts is not None and subject.n <= _MOST_ROWS:
        block = replace(block.take(np.repeat(np.arange(block.size), block.counts.astype(int))), counts=None)
    simulation = Simulation.of(subject, block, rows)
    if block.counts is None and simulation.df >= 5:
        others = panels.excerpts(subject, rows)[1] if not subject.options.frequency else None
        groups = _independence(simulation, others, rows)
        inflation = groups.statistic if groups.flagged else 1.0
        found |= {
            "linearity": _linearity(simulation, rows, inflation),
            "zero_mean": _zero_mean(simulation, inflation),
            "independence": groups,
            "serial_correlation": _serial_correlation(simulation),
            "constant_variance": _constant_variance(simulation),
        }
        unequal = found["constant_variance"].flagged
        found |= {"influence": _outliers(simulation, unequal), "normality": _normality(simulation, unequal)}
    causes = [found[name] for name in _CAUSES if name in found]
    failed = [each for each in causes if each.verdict == "fail"]
    return found, failed + causes + [found[name] for name in _LESSER if name in found]


def _totals(codes: Array, values: Array) -> Array:
    order = np.argsort(codes, kind="stable")
    return np.asarray(np.add.reduceat(values[order], np.flatnonzero(np.diff(codes[order], prepend=-1))))


def _added_test(simulation: Simulation, variables: Array, inflation: float) -> AddedTest:
    """The test of adding some variables, under V.

    The p-value also has to hold by the units' own scores, and with a variance that is `inflation` times as large,
    so that a wrong covariance does not pass for a wrong mean.
    """
    sizes = np.sqrt((variables.T * simulation.precision.times(variables.T)).sum(axis=0))
    added = simulation.remainder(variables.T / np.where(sizes > 0, sizes, np.inf))
    values, vectors = np.linalg.eigh(added.T @ simulation.precision.times(added))
    added = added @ vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
    count = added.shape[1]
    if not 0 < count < simulation.df - 1:
        return AddedTest(count)
    parts = added * simulation.scores[:, :1]
    effects = parts.sum(axis=0)
    share = min(float(effects @ effects) / simulation.df, 1 - 1e-15)
    f = share / count / ((1 - share) / (simulation.df - count))
    p = f_upper(f / inflation, count, simulation.df - count)
    by_row = [] if simulation.units or simulation.subject.is_series else [np.arange(len(parts))]
    clusters = [codes_of(simulation.block.keys["cluster 0"])] if simulation.subject.options.clusters else []
    for codes in (*simulation.units.values(), *by_row, *clusters):
        if (units := int(codes.max()) + 1) >= max(_FEWEST_UNITS, 3 * count):
            weighted = simulation.precision.times(added) @ effects
            totals = _totals(codes, parts - added * weighted[:, None])
            wald = float(effects @ np.linalg.pinv(totals.T @ totals) @ effects)
            p = max(p, f_upper(wald * (units - count) / units / count, count, units - count))
    return AddedTest(count, f, p, share)


def _linearity(simulation: Simulation, rows: Dataset, inflation: float) -> Finding:
    test = "F test of added powers and products"
    subject = simulation.subject
    any_scale = replace(subject.solution, goodness=replace(subject.goodness, explained=subject.goodness.rss))
    alternatives = Alternatives.of(replace(subject, solution=any_scale), rows)
    curves = list(subject.design.curves.values())
    faults = [(linearity.bends(name), f"I({name}^{len(slots) + 1})", name) for name, slots in curves]
    faults += [(addition.summary, addition.text, "") for addition in alternatives.additions]
    sets = alternatives.sets(alternatives.within(simulation.block))[1:]  # the first is of the fitted values
    tests = {fault: _added_test(simulation, variables, inflation) for fault, variables in zip(faults, sets)}
    tests = {fault: found for fault, found in tests.items() if found.defined}
    if not tests:
        return Finding(test, "undefined", "The terms leave no curve or product to add.")
    (summary, term, bent), best = min(tests.items(), key=lambda each: (each[1].p, -each[1].f))
    p = min(best.p * len(tests), 1.0)
    verdict = weigh("linearity", p, best.share, linearity.SMALL, linearity.LARGE)
    if verdict == "ok":
        return Finding(test, verdict, all_clear("curvature", p, best.share < linearity.SMALL), best.f, p)
    return Finding(test, verdict, summary, best.f, p, {"bends": [bent] if bent else []}, subject.advise_term(term))


def _zero_mean(simulation: Simulation, inflation: float) -> Finding:
    subject = simulation.subject
    ones = np.ones((1, simulation.block.size))
    if subject.goodness.centred or not (added := _added_test(simulation, ones, inflation)).defined:
        return linearity.HAS_INTERCEPT
    test = Finding("F test of an added intercept", "ok", "", added.f, added.p)
    return linearity.weigh_intercept(subject, test, added.p, added.share)


@dataclass(frozen=True)
class _Shared:
    """The evidence that the rows of a group share more of one estimate's error than the model allows for."""

    simulation: Simulation
    name: str
    codes: Array
    slot: int  # 0 for the mean
    p: float
    variance_ratio: float

    @staticmethod
    def of(simulation: Simulation, name: str, codes: Array) -> Iterator["_Shared"]:
        """The groups' squared totals are divided by the rows' own squares, so unequal variance does not count."""
        clusters = simulation.block.keys.get("cluster 0")
        if codes.max() < 2 or (clusters is not None and lies_in(codes, clusters)):
            return
        mean = [(0, simulation.columns[:, 0])] if simulation.subject.design.intercept else []
        for slot, pull in (*mean, *simulation.directions()):
            parts = pull[:, None] * simulation.scores
            ratios = (_totals(codes, parts) ** 2).sum(axis=0) / ((parts**2).sum(axis=0) + 1e-300)
            expected, variance = ratios[1:].mean(), ratios[1:].var(ddof=1)
            if variance > 1e-9 * expected**2 > 1e-27:
                df = 2 * expected**2 / variance
                ratio = ratios[0] / expected
                yield _Shared(simulation, name, codes, slot, chi_square_upper(df * ratio, df), ratio)

    def _random_slope(self) -> tuple[str, ...]:
        """The variables of the estimate's term that vary within groups: of time:treatment, that is time alone."""
        if not (self.slot and self._varies([self.slot])):
            return ()
        subject = self.simulation.subject
        mains = {term.parts[0].label: slots for term, slots in subject.design.slots if len(term.parts) == 1}
        labels = [part.label for part in subject.term_at(self.slot)[0].parts]
        return tuple(label for label in labels if label not in mains or self._varies(list(mains[label])))

    def _varies(self, slots: list[int]) -> bool:
        return not all(lies_in(self.codes, column) for column in columns_at(self.simulation.block, slots))

    def remedy(self) -> Remedy:
        """A further random effect if the model has some and that is the cause, and otherwise clusters."""
        simulation = self.simulation
        subject = simulation.subject
        formula = subject.design.formula
        is_known = self.name in simulation.units
        if formula.random:
            labels = self._random_slope()
            own = [term for term in formula.random if term.factor.name == self.name]
            if not is_known:
                slope = "".join(f" + {formula.variables[label]}" for label in labels[:1])
                return subject.advise(
                    "Give it random effects: fit {}.", subject.formula_with(f"(1{slope} | {Name(self.name)})")
                )
            if labels and own and all(labels not in term.terms for term in own):
                random = tuple(
                    replace(term, terms=(*term.terms, labels)) if term is own[0] else term for term in formula.random
                )
                text = rewritten(replace(formula, random=random), formula.terms)
                return subject.advise("Add a random slope: fit {}.", text)
        return robust_errors(simulation) if is_known else clustered(subject, self.name, self.codes)


def _independence(simulation: Simulation, others: panels.Excerpt | None, rows: Dataset) -> Finding:
    test = "Scores by group"
    subject = simulation.subject
    tests = [each for name, codes in simulation.units.items() for each in _Shared.of(simulation, name, codes)]
    if others and others.has_groups and not subject.is_series:
        first = Simulation.of(subject, others.block, rows)
        for name in others.names:
            codes = codes_of(others.key(name))
            if 5 <= codes.max() < len(codes) / 1.5 and (subject.design.groupings or first.holds_units(codes)):
                tests += _Shared.of(first, name, codes)
    if not tests:
        reason = f"The {subject.errors.kind} errors allow for any correlation within their clusters."
        return Finding(test, "undefined", reason if subject.errors.clusters else "No column puts the rows in groups.")
    level = LEVELS["groups"] / len(tests)
    flagged = [each for each in tests if each.p < level and each.variance_ratio >= 1.25]
    clearest = min(tests, key=lambda each: each.p)
    worst = max(flagged, key=lambda each: (each.slot > 0, each.variance_ratio), default=clearest)
    p = min(worst.p * len(tests), 1.0)
    details = {"groups": worst.name, "p_groups": p, "variance_ratio": worst.variance_ratio}
    if not flagged:
        summary = all_clear("more correlation than the model allows for", p, worst.variance_ratio < 1.25)
        return Finding(test, "ok", summary, worst.variance_ratio, p, details)
    estimate = subject.design.names[worst.slot] if worst.slot else "the mean"
    summary = (
        f"Rows with the same {worst.name} have more in common than the model allows for, so the standard error of "
        f"{estimate} should be about {worst.variance_ratio**0.5:.1f} times as large."
    )
    verdict = weigh("groups", p, worst.variance_ratio, 1.25, _HARMFUL if worst.slot or not subject.watched else np.inf)
    return Finding(test, verdict, summary, worst.variance_ratio, p, details, worst.remedy())


def _serial_correlation(simulation: Simulation) -> Finding:
    test = "Autocorrelation beyond the model's"
    subject = simulation.subject
    block = simulation.block
    if subject.options.visits:
        return Finding(test, "undefined", "Unstructured errors allow for any correlation between visits.")
    if not (subject.is_series or (simulation.units and "order" in block.keys)):
        return Finding(test, "undefined", f"If the rows have an order in time, name it with {option('order')}.")
    units = next(iter(simulation.units.values()), np.zeros(block.size))
    times = block.keys.get("order", block.rows)
    order = np.lexsort([times, units])
    scaled, units, times = simulation.scaled[order], units[order], times[order]
    if ((np.diff(times) == 0) & (np.diff(units) == 0)).any() or not (np.diff(units) == 0).any():
        return Finding(test, "undefined", "The rows do not follow one another in time, one in each period.")
    lags = range(1, max(min(block.size // 6, 12), 1) + 1 if subject.is_series else 2)
    products = [(units[lag:] == units[:-lag]) @ (scaled[lag:] * scaled[:-lag]) for lag in lags]
    correlations = np.array(products) / (scaled**2).sum(axis=0)
    best, _, p = furthest(correlations)
    excess = float(correlations[best, 0] - correlations[best, 1:].mean())
    verdict = weigh("time", p, abs(excess), 0.1, 0.3 if subject.is_series else np.inf)
    clear = all_clear("more correlation over time", p, abs(excess) < 0.1)
    found = Finding(test, "ok", clear, excess, p, {"autocorrelation": excess})
    if verdict == "ok":
        return found
    apart = f"{lags[best]} periods apart" if best else "next to each other in time"
    summary = (
        f"The errors of rows that are {apart} are {'more' if excess > 0 else 'less'} alike than the model has them."
    )
    if subject.errors.robust:
        return replace(found, summary=f"{summary} The {subject.errors.kind} errors allow for that.")
    remedy = robust_errors(simulation)
    if best > 1:  # seasons, which the automatic choice of lags would miss
        can_lag = subject.takes_lags and ("day" in block.keys or bool((np.diff(times) == 1).all()))
        remedy = by_least_squares(subject, seasonal_remedy(subject, lags[best], can_lag))
    return replace(found, verdict=verdict, summary=summary, remedy=remedy)


def _constant_variance(simulation: Simulation) -> Finding:
    """The link between the residuals' size and the ranks of any one variable, as in `constant_variance.Spread`."""
    from scipy.stats import rankdata

    test = "Glejser's test"
    subject = simulation.subject
    used = np.isfinite(simulation.spread)
    variables = {}
    for slot, pull in simulation.directions():
        name = subject.design.names[slot]
        column = columns_at(simulation.block, [slot])[0]
        variables[f"changes with {name}", slot] = column
        if len(np.unique(column)) > 2:
            variables[f"grows toward both ends of {name}", slot] = np.abs(pull)
    if subject.watched[1:]:
        variables["changes with the fitted values", 0] = simulation.columns @ subject.solution.effects
    if simulation.block.weights is not None:
        variables["changes with the weights", 0] = simulation.block.weights
    if not variables:
        return Finding(test, "undefined", "There is no predictor for it to vary with.")
    ranks = standardised(rankdata(np.array(list(variables.values()), np.float32)[:, used], axis=1))
    sizes = np.abs(simulation.scaled[used])
    correlations = ranks @ standardised(sizes.T).T / len(sizes)
    best, z, p = furthest(correlations)
    variation = abs(correlations[best, 0]) * sizes[:, 0].std() / sizes[:, 0].mean()
    verdict = weigh("variance", 2 * p, variation, 0.1, 0.25)  # half the level, since the effects have checks too
    found = Finding(test, "ok", all_clear("unequal variance", p, variation < 0.1), z, p)
    if verdict == "ok":
        return found
    pattern, slot = list(variables)[best]
    remedy = robust_errors(simulation)
    if slot and not (subject.design.groupings or subject.options.variance_by):
        term, _ = subject.term_at(slot)
        if len(term.reads) == 1 and (term.has_category or len(np.unique(variables[pattern, slot])) == 2):
            remedy = subject.advise("Use {}.", variance_by=min(term.reads))
    return constant_variance.unless_robust(subject, found, verdict, f"The residuals' spread {pattern}", remedy)


def _outliers(simulation: Simulation, unequal: bool) -> Finding:
    """A row counts by how far the estimates would move without it, or by how much it widens every interval."""
    test = "Residuals from the other rows"
    subject = simulation.subject
    df = simulation.df
    shares = np.minimum(simulation.scaled[:, 0] ** 2 / df, 1 - 1e-12)
    studentised = np.sqrt((df - 1) * shares / (1 - shares))
    noisy_df = 1 / (1 / (df - 1) + 1 / DRAWS)  # a row's spread is estimated too
    worst = np.argsort(-studentised)[:5]
    p = t_two_sided(studentised[worst], noisy_df) * len(shares)
    moves = np.linalg.norm(simulation.basis[1][worst], axis=1) / simulation.spread[worst] * studentised[worst]
    harm = np.maximum(moves, ((1 - shares[worst]) ** -0.5 - 1) / 0.2)
    verdicts = [weigh("outliers", *each, small=1, large=2) for each in zip(p, harm)]
    numbers = sorted({int(row) + 1 for row in simulation.block.rows[worst[p < LEVELS["outliers"]]]})
    found = Finding(test, "ok", "", details={"rows": numbers, "outliers": numbers})
    if not numbers:
        among = f" Only {len(shares):,} rows were searched." if len(shares) < subject.n else ""
        return replace(found, summary=f"No single row with an unlikely response moves the fit much.{among}")
    far = influence.far_from_fit(numbers)
    if unequal:
        return replace(found, summary=f"{far}, as can happen where the variance is large.")
    if set(verdicts) == {"ok"}:
        return replace(found, summary=f"{far}, but that moves the estimates little.")
    verdict: Verdict = "fail" if "fail" in verdicts else "caution"
    remedy = influence.advise_leaving_out(subject, numbers)
    return concluded(found, verdict, f"{far}, which moves the estimates or widens their intervals.", remedy)


def _normality(simulation: Simulation, unequal: bool) -> Finding:
    """The residuals of a pair are one piece of evidence, so only half the test's logarithm counts."""
    subject = simulation.subject
    scaled = standardised(simulation.scaled[np.isfinite(simulation.spread), 0])
    statistic, p = normality.shapiro_wilk(scaled)
    skew, excess = float(skewness(scaled)), float(np.mean(scaled**4) - 3)
    harm = normality.harm_to_intervals(scaled)
    details = {"skewness": skew, "excess_kurtosis": excess}
    found = Finding(normality.TEST, "ok", all_clear("non-normal residuals", p, harm < 1), statistic, p, details)
    if weigh("normality", p**0.5, harm, 1, np.inf) == "ok":
        return found
    if unequal:
        return concluded(found, "undefined", normality.DISTORTED)
    is_skewed, shape = normality.shape_of(skew, excess)
    remedy = normality.LOOK_AT_PLOTS
    formula = subject.design.formula
    can_be_logged = isinstance(formula.response, Name) and subject.solution.profile.limits[0, -1] > 0
    if is_skewed and skew > 0 and can_be_logged and not (formula.offsets or subject.design.from_arrays):
        remedy = subject.advise("Try {}.", rewritten(formula, formula.terms, response=f"log({formula.response})"))
    return concluded(found, "caution", f"The residuals {shape}, so prediction intervals are off.", remedy)
