"""Has the mean the right form? Ramsey's RESET, a search for the bend, product or logarithm that is missing, and the
test of a missing intercept."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from ...formula.coding import Term
from ...formula.syntax import Name
from ...formula.terms import rewritten
from ...inference.goodness import NAN, Goodness
from ...inference.residuals import Residuals
from ...inference.tails import chi_square_upper, f_upper
from ...model.finding import LEVELS, Finding, Remedy, all_clear, concluded, weigh
from ...numerics.block import Block, Rows
from ...numerics.kernels.tiles import Powers, is_tall
from ...numerics.parallel import row_dots
from ...numerics.rank import column_span, regress
from ...numerics.types import Array
from .constant_variance import Spread
from .influence import Outliers
from .subject import WIDE, Additive, RowSample, Subject, autocorrelation, codes_of, columns_at, skewness

TEST = "RESET (fitted^2, fitted^3)"
INTERCEPT_TEST = "t test of an added intercept"
SMALL = 0.005  # shares of the residual sum of squares
LARGE = 0.02
HAS_INTERCEPT = Finding("by construction", "ok", "With an intercept, the residuals average zero by construction.", 0.0)


@dataclass(frozen=True)
class AddedTest:
    """The F test of adding some variables to the model."""

    df: int
    f: float = NAN
    p: float = NAN
    share: float = NAN  # of the residual sum of squares that the variables explain

    @staticmethod
    def of(gram: Array, with_model: Array, with_residuals: Array, rss: float, df_resid: float) -> "AddedTest":
        """The test from the variables' cross-products. Those that add nothing to the span are passed over."""
        added = regress(gram - with_model @ with_model.T, with_residuals, gram.diagonal())
        df_resid -= added.rank
        if not added.rank or df_resid <= 0:
            return AddedTest(added.rank)
        f = (added.explained / added.rank) / (max(rss - added.explained, 1e-15 * rss) / df_resid)
        return AddedTest(added.rank, f, f_upper(f, added.rank, df_resid), min(added.explained / rss, 1.0))

    @property
    def defined(self) -> bool:
        return not math.isnan(self.p)


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates(Additive):
    """Sets of variables that might be added, by their weighted cross-products. The first axis runs over the sets."""

    with_model: Array
    with_residuals: Array
    with_themselves: Array

    @staticmethod
    def of(seen: Residuals, variables: Array) -> "Candidates":
        """`variables` has the shape (sets, variables in a set, rows)."""
        weighted = variables if seen.block.mass is None else variables * seen.block.mass
        with_model = np.dot(weighted.reshape(-1, seen.block.size), seen.whitened.T)
        return Candidates(
            with_model=with_model.reshape(*variables.shape[:2], -1),
            with_residuals=row_dots(weighted, seen.raw),
            with_themselves=row_dots(weighted[:, :, None], variables[:, None]),
        )

    def test(self, goodness: Goodness, which: int, first: int | None = None) -> AddedTest:
        """Test one set, or its `first` few variables."""
        some = (which, slice(first))
        gram = self.with_themselves[some][:, :first]
        return AddedTest.of(gram, self.with_model[some], self.with_residuals[some], goodness.rss, goodness.df_resid)


def summarise(alternatives: "Alternatives", block: Block, seen: Residuals) -> Candidates:
    """With absorbed effects, the powers are those of the rows as read, and the effects are then projected out."""
    if alternatives.subject.absorbed:
        count = 1 + len(alternatives.subject.design.curves)
        return Candidates.of(seen, alternatives.within(block)[: 2 * count].reshape(count, 2, block.size))
    powers = _powers(alternatives.subject, block, seen)
    if not is_tall(block.width, block.size):
        return Candidates.of(seen, powers.values())
    products, with_themselves = powers.products(Block([seen.whitened.T, seen.raw], block.size), block.mass)
    return Candidates(with_model=products[..., :-1], with_residuals=products[..., -1], with_themselves=with_themselves)


def _powers(subject: Subject, block: Block, seen: Residuals) -> Powers:
    """The next two powers of the fitted values, and then those of each numeric predictor."""
    profile = subject.solution.profile
    goodness = subject.goodness
    fitted = block.response - seen.raw
    if goodness.centred:
        fitted -= profile.mean[-1]
    curves = [slots for _, slots in subject.design.curves.values()]
    places = np.array([0, *(slots[0] for slots in curves)])
    degrees = np.array([1, *map(len, curves)])
    variances = np.append(goodness.explained, profile.squares)[places] / profile.weight
    return Powers(block=block, shift=profile.mean, first=fitted, indices=places, variances=variances, degrees=degrees)


@dataclass(frozen=True, kw_only=True)
class Addition:
    """A term that the model might lack: the product of two of its terms, or the logarithm of one."""

    summary: str
    text: str  # as a formula writes it
    first: range  # the slots of the terms that it is made from
    second: range | None = None

    @property
    def width(self) -> int:
        return len(self.first) * len(self.second) if self.second else 1


@dataclass(frozen=True, eq=False)
class Alternatives:
    """The variables that other forms of the model would use, with any absorbed effects projected out."""

    subject: Subject
    additions: list[Addition]
    within: Callable[[Block], Array]

    @staticmethod
    def of(subject: Subject, rows: Rows) -> "Alternatives":
        additions = _additions(subject)
        within = subject.solution.state.without_effects(rows, partial(_values, subject, additions))
        return Alternatives(subject, additions, within)

    def sets(self, values: Array) -> list[Array]:
        """The values of each pair of powers, and then of each addition."""
        widths = [2] * (1 + len(self.subject.design.curves)) + [addition.width for addition in self.additions]
        return np.split(values, np.cumsum(widths))[:-1]


def _additions(subject: Subject) -> list[Addition]:
    """Those made from the main effects that weigh most. Each costs more with absorbed effects, so fewer are tried."""
    design = subject.design
    t = np.abs(subject.factor.coef[0]) / np.where(subject.factor.norms > 0, subject.factor.norms, np.inf)
    mains: dict[frozenset[str], tuple[Term, range]] = {}
    for term, slots in design.slots:
        if len(term.parts) == 1 and (len(slots) == 1 or (term.has_category and len(slots) <= 5)):
            mains.setdefault(term.reads, (term, slots))
    strongest = sorted(mains.values(), key=lambda main: -t[main[1]].max())[: 3 if subject.absorbed else 8]
    strongest.sort(key=lambda main: main[1].start)
    written = {term: design.formula.variables.get(term.parts[0].label, Name(term.name)) for term, _ in strongest}
    crossed = {term.reads for term in design.terms}
    additions = []
    for (one, first), (other, second) in combinations(strongest, 2):
        if one.reads | other.reads not in crossed and len(first) * len(second) <= subject.goodness.df_resid / 3:
            summary = f"The effect of {one.name} depends on {other.name}."
            additions.append(
                Addition(summary=summary, text=f"{written[one]}:{written[other]}", first=first, second=second)
            )
    least, negated_most = subject.solution.profile.limits
    for term, slots in strongest:
        if isinstance(written[term], Name) and 0 < 10 * least[slots[0] - 1] < -negated_most[slots[0] - 1]:
            additions.append(Addition(summary=bends(term.name), text=f"log({written[term]})", first=slots))
    return additions


def bends(name: str) -> str:
    return f"The response bends with {name}."


def _can_be_logged(subject: Subject) -> bool:
    formula = subject.design.formula
    is_plain = isinstance(formula.response, Name) and not (formula.offsets or subject.next_lag or subject.distribution)
    return is_plain and subject.solution.profile.limits[0, -1] > 0 and subject.rank <= WIDE


def _values(subject: Subject, additions: list[Addition], block: Block) -> Array:
    """The powers, the additions, and last the response's logarithm, if it has one."""
    values = [_powers(subject, block, subject.solution.residuals(block)).values().reshape(-1, block.size)]
    slots = sorted({slot for addition in additions for slot in (*addition.first, *(addition.second or ()))})
    columns = dict(zip(slots, columns_at(block, slots)))
    centred = {slot: column - subject.solution.profile.mean[slot - 1] for slot, column in columns.items()}
    for addition in additions:
        if addition.second:
            values += [centred[i] * centred[j] for i in addition.first for j in addition.second]
        else:
            values.append(np.log(columns[addition.first[0]]))
    if _can_be_logged(subject):
        values.append(np.log(block.response)[None])
    return np.vstack(values)


def judge(
    sample: RowSample, powers: Candidates, alternatives: Alternatives, outliers: Outliers | None, groups: Finding | None
) -> tuple[Finding, Remedy | None]:
    """The finding; and the advice to log the response, if that fits clearly better than any added term."""
    subject = sample.subject
    values = alternatives.within(sample.block)
    curves = list(subject.design.curves.values())
    variables = alternatives.sets(values)
    tests = added_tests(sample, powers, variables)
    small, large = SMALL / subject.gain, LARGE / subject.gain
    reset = tests[0]
    repeats_reset = len(subject.watched) == len(curves) == 1 and reset.defined
    tested = [which for which, test in enumerate(tests) if test.defined and (which or not repeats_reset)]
    p = {which: tests[which].p * len(tested) for which in tested}
    suspects = [which for which in tested if p[which] < LEVELS["linearity"] and tests[which].share >= small]
    suspects = sorted(suspects, key=lambda which: (tests[which].p, -tests[which].f))[:10]
    logarithm = _logarithm(sample, values[-1], max((tests[which].share for which in tested), default=0.0))
    for which in suspects:
        p[which] = max(p[which], robust_p(sample, variables[which], groups) * len(tested))
        if outliers and _rests_on(outliers, sample, variables[which]):
            p[which] = 1.0
    suspects = [which for which in suspects if p[which] < LEVELS["linearity"]]
    bent = [None, *(name for name, _ in curves)]
    bent += [None if each.second else subject.design.names[each.first[0]] for each in alternatives.additions]
    details = {
        "bends": list(dict.fromkeys(bent[which] for which in suspects if bent[which])),
        "p_form": min([*p.values(), 1.0]),
    }
    found = Finding(TEST, "ok", "", reset.f, reset.p, details)
    if not (suspects or reset.defined):
        reason = "There are too few rows to test." if reset.df else "The model leaves the fitted values no way to bend."
        return replace(found, verdict="undefined", summary=reason), logarithm
    if not suspects:
        return replace(found, summary=all_clear("curvature", reset.p, reset.share < small)), logarithm
    best = next((which for which in suspects if which), 0)  # the fitted values name no cause
    if logarithm:
        summary, remedy = "The response follows the terms better in proportion than in its own units.", logarithm
    elif best > len(curves):
        addition = alternatives.additions[best - len(curves) - 1]
        summary, remedy = addition.summary, subject.advise_term(addition.text)
    elif best:
        summary, remedy = _add_curve(subject, best - 1, tests[best], powers.test(subject.goodness, best, first=1))
    else:
        summary = "The residuals curve, but with no one predictor."
        other = "another link" if subject.distribution else "a transformed response"
        remedy = Remedy(f"Try {other}, or interactions of the strongest terms.")
    clearest = min(suspects, key=p.__getitem__)
    share = max(tests[which].share for which in suspects)
    verdict = weigh("linearity", p[clearest], share, small, large)
    return Finding(TEST, verdict, summary, reset.f, reset.p, details | {"share": share}, remedy), logarithm


def added_tests(sample: RowSample, powers: Candidates, variables: list[Array]) -> list[AddedTest]:
    """A test for each of `Alternatives.sets`: of the powers in all rows, and of the additions in the sample."""
    subject = sample.subject
    tests = [powers.test(subject.goodness, which) for which in range(1 + len(subject.design.curves))]
    return tests + [_sample_test(sample, added) for added in variables[len(tests) :]]


def _rests_on(outliers: Outliers, sample: RowSample, variables: Array) -> bool:
    """Whether the other rows fail to confirm the curve that these variables give with the outliers in."""
    unexplained = sample.remainder(variables * np.sqrt(sample.seen.weights))
    curve = (
        np.linalg.lstsq(unexplained.T, sample.residuals)[0] @ variables[:, ~np.isin(sample.block.rows, outliers.rows)]
    )
    others = sample.without(outliers.rows)
    agrees = (curve * np.sqrt(others.seen.weights)) @ others.residuals > 0
    return not (agrees and _sample_test(others, curve[None]).p < 0.02)


def _sample_test(sample: RowSample, variables: Array) -> AddedTest:
    weighted = variables if sample.block.weights is None else variables * np.sqrt(sample.block.weights)
    residuals = sample.residuals
    size = sample.block.size
    df_resid = size - (len(sample.basis) + sample.subject.absorbed * size / sample.subject.n)
    rss = float(residuals @ residuals) + 1e-300
    return AddedTest.of(weighted @ weighted.T, weighted @ sample.basis.T, weighted @ residuals, rss, df_resid)


def robust_p(sample: RowSample, variables: Array, groups: Finding | None) -> float:
    """The p-value of added variables, allowing for the unequal variance or correlation that remains with them.

    A plain F test takes those for bends. `groups` is the finding of repeated measures, if there is one.
    """
    subject = sample.subject
    added = column_span((variables * np.sqrt(sample.seen.weights)).T, beside=sample.basis.T).T
    if not len(added):
        return 1.0
    effects = added @ sample.seen.weighted
    residuals, freedom = sample.refitted(added)
    if residuals @ residuals < 0.01 * (effects @ effects):  # what little is left may be smooth, and is no noise
        return 0.0
    df = max(sample.block.size * subject.goodness.df_resid / subject.n - len(added), 1)
    carried = max(autocorrelation(residuals), 0)
    carried = min(carried + (len(sample.basis) + 3) * carried / df, 0.99)  # fitting hides some of it
    carried *= max(autocorrelation(added), 0)
    inflation = (1 + carried) / (1 - carried)
    if groups:
        inflation = max(inflation, groups.variance_ratio)
    meats = [(np.eye(len(added)) * inflation * (residuals @ residuals) / df, df / inflation)]
    # A cluster of like outcomes can be fitted all but exactly, so under a deviance it is judged without the addition.
    of_clusters = sample.residuals if subject.distribution else residuals
    units = [(sample.block.keys[f"cluster {way}"], of_clusters) for way in range(len(subject.options.clusters))]
    unequal = Spread.of(sample, residuals / np.sqrt(freedom)).p
    least_p = 0.0
    if unequal < 0.01:  # a bend through one or two noisy rows hides their noise, so it has to rest on more
        scores = added * sample.residuals
        least_p = chi_square_upper(effects @ np.linalg.pinv(scores @ scores.T) @ effects, len(added)) ** 1.5
    if unequal < 0.05:
        in_model = freedom + (added**2).sum(axis=0) - subject.absorbed / subject.n
        units.append((np.arange(sample.block.size), residuals / np.maximum(in_model, 0.1)))
    for keys, errors in units:  # each cluster or row is left out, roughly, and those that carry the test set its df
        codes = codes_of(keys)
        shares = np.bincount(codes, (added**2).sum(axis=0))
        totals = np.array([np.bincount(codes, each * errors) for each in added]) / np.maximum(1 - shares, 0.01)
        meats.append((totals @ totals.T, min(df, len(added) ** 2 / float(shares @ shares))))
    walds = [(effects @ np.linalg.pinv(meat) @ effects / len(added), max(df, 1)) for meat, df in meats]
    return max(least_p, *(f_upper(f, len(added), df) for f, df in walds))


def _logarithm(sample: RowSample, logged: Array, rival_share: float) -> Remedy | None:
    """The advice to log the response, if that raises the likelihood (Box and Cox, 1964) and removes a skew."""
    subject = sample.subject
    if not _can_be_logged(subject):
        return None
    plain = sample.residuals
    if skewness(plain) < 0.3 or np.mean(plain < 0) < 0.5 + 0.7 / len(plain) ** 0.5:  # tails alone can skew a sample
        return None
    geometric_mean = np.exp(np.log(sample.block.response).mean())
    logs = sample.remainder(logged * np.sqrt(sample.seen.weights)) * geometric_mean
    rss_ratio = (logs @ logs) / ((plain @ plain) * (1 - rival_share) + 1e-300)
    if rss_ratio > min(0.9, np.exp(-6 / len(plain))) or abs(skewness(logs)) > skewness(plain) / 2:
        return None
    formula = subject.design.formula
    if subject.design.from_arrays:
        return Remedy("Fit np.log(y).")
    return subject.advise("Fit {}.", rewritten(formula, formula.terms, response=f"log({formula.response})"))


def _add_curve(subject: Subject, which: int, two_powers: AddedTest, one_power: AddedTest) -> tuple[str, Remedy]:
    design = subject.design
    name, slots = list(design.curves.values())[which]
    summary = bends(name)
    rest = (two_powers.share - one_power.share) / (1 - two_powers.share + 1e-15)
    needs_two = not one_power.defined or (rest * subject.gain > SMALL and rest * subject.goodness.df_resid > 6)
    degree = len(slots) + 1 + needs_two
    if design.from_arrays:
        return summary, Remedy(f"Add its powers up to {degree} as columns.")
    own = [term.parts[0].label for term, places in design.slots if places[0] in slots]
    curve = f"poly({name}, {degree})"
    terms = [term for term in design.formula.terms if term[1:] or term[0] not in own[1:]]
    if any(set(own).intersection(term) for term in terms if term[1:]):  # interactions keep the plain variable
        powers = " + ".join(f"I({name}^{power})" for power in range(len(slots) + 1, degree + 1))
        return summary, subject.advise_term(powers)
    return summary, subject.advise("Fit {}.", rewritten(design.formula, terms, replacements={own[0]: curve}))


def summarise_intercept(subject: Subject, seen: Residuals) -> Candidates | None:
    return None if subject.goodness.centred else Candidates.of(seen, np.ones((1, 1, seen.block.size)))


def judge_intercept(sample: RowSample, intercept: Candidates | None, groups: Finding | None) -> Finding:
    """Do the residuals average zero? Only a model that spans no constant can fail."""
    if intercept is None:
        return HAS_INTERCEPT
    added = intercept.test(sample.subject.goodness, 0)
    if not added.defined:
        return Finding(INTERCEPT_TEST, "undefined", "An intercept cannot be added to these rows and columns.")
    t = math.copysign(math.sqrt(added.f), intercept.with_residuals[0, 0])
    p = max(added.p, robust_p(sample, np.ones((1, sample.block.size)), groups))
    return weigh_intercept(sample.subject, Finding(INTERCEPT_TEST, "ok", "", t, added.p), p, added.share)


def weigh_intercept(subject: Subject, test: Finding, p: float, share: float) -> Finding:
    """The outcome of the test of an added intercept, by its robust p-value and the share that it explains."""
    verdict = weigh("zero_mean", p, share, small=0.001, large=0.01)
    if verdict == "ok":
        return concluded(test, verdict, all_clear("a missing intercept", test.p, share < 0.001))
    formula = subject.design.formula
    if subject.design.from_arrays:
        remedy = subject.advise("Add one: {}.", intercept=True)
    else:
        remedy = subject.advise("Add one: fit {}.", rewritten(replace(formula, intercept=True), formula.terms))
    return concluded(test, verdict, "The residuals do not average zero, since the model has no intercept.", remedy)
