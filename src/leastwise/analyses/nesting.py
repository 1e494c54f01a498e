"""F and likelihood-ratio tests between models, where one is nested in the other and both have the same rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..core.errors import DataError, Note, listed
from ..core.front import spelt
from ..formula.special_terms import Span, absorbed_key
from ..inference.abilities import Ability
from ..inference.covariance import Wald
from ..inference.goodness import NAN
from ..model.fitted import FittedModel
from ..model.rows import training_rows
from ..numerics.block import Block, scramble
from ..numerics.moments import Profile
from ..numerics.rank import complement
from ..numerics.types import Array
from .hypotheses import why_undefined
from .likelihood_ratio import is_restricted, p_on_boundary, ratio_test, uses_likelihood_ratios

Models = Mapping[str, FittedModel]  # by name
Refits = Callable[[str], FittedModel | None]  # a model by maximum likelihood, given its name


@dataclass(frozen=True, kw_only=True)
class NestedTest:
    """A test of what two models differ by: an F test under the larger one's errors, or a likelihood ratio.

    Attributes:
        smaller: The name of the model without those terms.
        larger: The name of the one with them.
        f: The statistic.
        df: How many coefficients are tested.
        df_resid: The degrees of freedom of the denominator.
        p: The p-value.
        errors: The kind of standard errors that it follows.
        likelihood_ratio: Whether it compares deviances. If `df_resid` is infinite, `f` times `df` is then χ².
        reml: Whether those are restricted likelihoods, as they may be when the fixed terms are the same.
        boundary: Whether `p` allows for the smaller model's having a variance of 0, the lowest possible.
    """

    smaller: str
    larger: str
    f: float
    df: int
    df_resid: float
    p: float
    errors: str
    likelihood_ratio: bool = False
    reml: bool = False
    boundary: bool = False


def neighbour_tests(models: Models, refits: Refits) -> tuple[list[NestedTest], list[Note]]:
    """Test each model against the next, with notes that say why any tests are left out."""
    tests = []
    notes: list[Note] = []
    not_nested = []
    for pair in pairwise(models):
        names = sorted(
            pair, key=lambda name: (len(_covariance(models[name])), -models[name].solution.goodness.df_resid)
        )
        smaller, larger = (models[name] for name in names)
        if cause := how_rows_differ(models[pair[0]], models[pair[1]]):
            message = f"No F test between {listed(pair)}: they were fitted to different rows ({cause})."
            notes.append(Note("different_rows", message))
        elif _covariance(larger):
            found = _test_with_covariances(names, smaller, larger, refits)
            if isinstance(found, NestedTest):
                tests.append(found)
            else:
                message = f"No test between {listed(pair)}: they are not known to be nested."
                notes.append(found or Note("not_nested", message))
        elif smaller.estimator.criterion != larger.estimator.criterion:
            continue  # they estimate different things
        elif not (smaller.joint_tests and larger.joint_tests):
            notes.append(Note("untested", f"No F test between {listed(pair)}: not both have tests of coefficients."))
        elif (test := _nested_test(smaller, larger)) and _group_alike(smaller, larger):
            by_deviance = _compares_deviances(larger)
            test = ratio_test(smaller, larger) if by_deviance else test
            tests.append(_named_test(names, test, larger.vcov.errors.kind, by_deviance))
            notes += why_undefined(larger, {f"{names[1]} against {names[0]}": test})
        elif larger.vcov.errors.robust and _differ_by_effects(smaller, larger):
            message = (
                f"No F test between {listed(pair)}: absorbed effects can be tested only under classical errors. "
                "For a robust test, enter the added factor as a term: C(column)."
            )
            notes.append(Note("untested_effects", message))
        else:
            not_nested.append(listed(names))
    if not_nested:
        message = f"No F test between {', or '.join(not_nested)}: they are not known to be nested."
        notes.append(Note("not_nested", message))
    return tests, notes


def _named_test(names: list[str], test: Wald, errors: str, likelihood_ratio: bool = False) -> NestedTest:
    return NestedTest(
        smaller=names[0],
        larger=names[1],
        f=test.f,
        df=test.df,
        df_resid=test.df_resid,
        p=test.p,
        errors=errors,
        likelihood_ratio=likelihood_ratio,
    )


def _compares_deviances(larger: FittedModel) -> bool:
    """A penalty, such as Firth's, differs between the two models, so their deviances give no test."""
    return uses_likelihood_ratios(larger) and "penalty" not in larger.estimator.arguments()


def _test_with_covariances(
    names: list[str], smaller: FittedModel, larger: FittedModel, refits: Refits
) -> NestedTest | Note | None:
    """The test of two normal models, of which one or both have random effects or correlated errors.

    None unless both the terms and the covariance of one are special cases of the other's.
    """
    if not _is_normal(smaller) or not _covariance(smaller).keys() <= _covariance(larger).keys():
        return None
    added = {part: is_variance for part, is_variance in _covariance(larger).items() if part not in _covariance(smaller)}
    same_terms = have_same_columns(smaller, larger)
    wald = None if same_terms else _nested_test(smaller, larger)
    if not (wald or (same_terms and added)) or not _group_alike(smaller, larger):
        return None
    errors = larger.vcov.errors.kind
    by_wald = _named_test(names, wald, errors) if wald and not added else None
    if by_wald and errors != "classical":
        return by_wald
    if not (same_terms and is_restricted(larger) and (is_restricted(smaller) or not _covariance(smaller))):
        refitted = [refits(name) for name in names]
        if not (refitted[0] and refitted[1]):
            message = f"No test between {listed(names)}: that takes fits by maximum likelihood. {refit_advice()}"
            return by_wald or Note("no_refit", message)
        smaller, larger = refitted[0], refitted[1]
    test = ratio_test(smaller, larger)
    if not test.df:  # as with two visits, where a structure may be as general as any
        return None
    found = replace(_named_test(names, test, "classical", likelihood_ratio=True), reml=is_restricted(larger))
    return replace(found, p=p_on_boundary(test), boundary=True) if any(added.values()) else found


def _group_alike(smaller: FittedModel, larger: FittedModel) -> bool:
    """Whether groupings of one name hold the same rows: a column may have been reassigned between two fits.

    Models that lack their rows are taken at their names.
    """
    if _within_variance(larger) and _factors(smaller) == _factors(larger):
        return True  # `_nested_test` has seen to it, without a pass
    shared = [name for name in _grouping_keys(smaller) if name in _grouping_keys(larger)]
    if not (shared and smaller.dataset and larger.dataset):
        return True

    def signature(model: FittedModel) -> Array:
        """The response's covariance with a random number for each level."""
        keys = [_grouping_keys(model)[name] for name in shared]
        profile = model.solution.profile

        def summarise(block: Block) -> Array:
            draws = np.array([scramble(block.keys[key]) for key in keys]) / 2.0**64
            return np.asarray(draws @ (block.masses * (block.response - profile.mean[-1])))

        return np.asarray(training_rows(model).reduce(summarise) / math.sqrt(profile.weight * profile.squares[-1]))

    try:
        return np.allclose(signature(smaller), signature(larger), rtol=0, atol=1e-7)
    except DataError:  # the data has changed since one of them was fitted
        return False


def _grouping_keys(model: FittedModel) -> dict[str, str]:
    """Where a block's keys hold each random grouping, panel or absorbed factor."""
    absorbed = {factor.name: absorbed_key(i) for i, factor in enumerate(model.design.formula.absorbed)}
    return {**model.solution.state.unit_keys, **absorbed}


def refit_advice() -> str:
    return f"Fit them with {spelt('reml=False', '--no-reml')}."


def _covariance(model: FittedModel) -> Mapping[tuple[object, ...], bool]:
    return model.solution.state.covariance_parts


def _is_normal(model: FittedModel) -> bool:
    """Whether it is least squares by itself, or a model whose covariance has that as a special case."""
    is_least_squares = model.can(Ability.SUMS_OF_SQUARES) and model.can(Ability.LIKELIHOOD)
    return bool(_covariance(model)) or (is_least_squares and not model.design.formula.absorbed)


def have_same_columns(first: FittedModel, second: FittedModel) -> bool:
    """Whether two fits explain the same thing by the same columns, as their restricted likelihoods need to compare."""

    def estimated(model: FittedModel) -> set[frozenset[str]]:
        keys = list(column_keys(model).values())
        return {keys[slot] for slot in model.solution.factor.columns} if model.solution.factor else set()

    alike = explained_quantity(first) == explained_quantity(second) and estimated(first) == estimated(second)
    return alike and _added_columns(first, second) == []


def how_rows_differ(first: FittedModel, second: FittedModel) -> str | None:
    """How the rows of two models differ, if they do."""
    a = first.solution.profile
    b = second.solution.profile
    if a.n != b.n:
        return f"{a.n:,} and {b.n:,} of them"
    if first.rows_checksum != second.rows_checksum:
        return "they leave out different ones"
    if not math.isclose(_log_shares(a), _log_shares(b), rel_tol=1e-11):
        return "their weights differ"
    same_spread = math.isclose(a.squares[-1] / a.weight, b.squares[-1] / b.weight, rel_tol=1e-9)
    same_mean = abs(a.mean[-1] - b.mean[-1]) <= 1e-9 * a.spread(centred=False)[-1]
    if explained_quantity(first) == explained_quantity(second) and not (same_spread and same_mean):
        return "their responses have different values"
    return None


def _log_shares(profile: Profile) -> float:
    """The sum of the logs of each row's share of the weight, which does not depend on the weights' scale."""
    return profile.log_weight - profile.n * math.log(profile.weight)


def explained_quantity(model: FittedModel) -> tuple[str, ...]:
    """What a model explains: its response, less any offsets."""
    return model.design.response, *sorted(map(str, model.design.formula.offsets))


def column_keys(model: FittedModel) -> dict[str, frozenset[str]]:
    """A key for each coefficient that ignores the order of its parts, so that x:z and z:x share one."""
    design = model.design
    cells = [] if design.by_class else [cell for term in design.terms for cell in term.cells()]
    keys = {name: frozenset([name]) for name in design.names}
    for name, cell in zip(design.names[1:], cells):
        if len(cell) > 1 and name not in design.renamed:
            keys[name] = frozenset(part.column_name(value) for part, value in cell)
    return keys


def _nested_test(smaller: FittedModel, larger: FittedModel) -> Wald | None:
    """The F test, or None unless the smaller model's columns are known to lie in the span of the larger's."""
    tests = larger.joint_tests
    if not (tests and smaller.joint_tests) or explained_quantity(smaller) != explained_quantity(larger):
        return None
    if smaller.solution.goodness.df_resid == larger.solution.goodness.df_resid:
        return None
    if _factors(smaller) != _factors(larger):
        return _test_with_effects(smaller, larger)
    if not math.isclose(_within_variance(smaller), _within_variance(larger), rel_tol=1e-7):
        return None
    if (added := _added_columns(smaller, larger)) is not None:
        return tests.partial(added).wald
    if not (smaller.dataset and larger.dataset and smaller.solution.whitener) or smaller.statistics.get("n_separated"):
        return None
    # One span lies in another if it still does after the same random mixing of the rows.
    size = len(tests.effects) + 8
    inner = _sketch(smaller, size)
    outer = _sketch(larger, size)
    mix = np.linalg.lstsq(outer, inner)[0]
    if np.abs(outer @ mix - inner).max() > 1e-8 * np.abs(inner).max():
        return None
    return tests.along(complement(mix.T)).wald


def _differ_by_effects(smaller: FittedModel, larger: FittedModel) -> bool:
    """Whether the larger model has the smaller one's columns and absorbed effects, and further effects."""
    finer = _factors(larger)
    covered = all(any(factor.lies_in(other) for other in finer) for factor in _factors(smaller))
    alike = explained_quantity(smaller) == explained_quantity(larger)
    return alike and covered and finer != _factors(smaller) and _added_columns(smaller, larger) is not None


@dataclass(frozen=True)
class _Factor:
    """An absorbed factor or slope. Its name alone does not identify it: a column may be recoded between two fits."""

    span: Span
    n_levels: int

    def lies_in(self, other: "_Factor") -> bool:
        is_coarser = self.span != other.span and self.span.lies_in(other.span) and self.n_levels <= other.n_levels
        return self == other or is_coarser


def _factors(model: FittedModel) -> set[_Factor]:
    sizes = zip(model.design.formula.absorbed, model.solution.state.absorbed_levels)
    return {_Factor(span, size) for factor, size in sizes for span in factor.spans}


def _within_variance(model: FittedModel) -> float:
    """The response's variance about any absorbed effects. It differs where like-named factors group rows otherwise."""
    moments = model.solution.moments
    if not (moments and model.design.formula.absorbed) or model.solution.state.innermost.is_reweighted:
        return 0.0
    return float(moments.cross[-1, -1] / moments.weight)


def _test_with_effects(smaller: FittedModel, larger: FittedModel) -> Wald | None:
    """Absorbed effects have no covariance, so the only test of them is that of the sums of squares or the deviance."""
    if _compares_deviances(larger):
        return ratio_test(smaller, larger) if _differ_by_effects(smaller, larger) else None
    is_least_squares = larger.can(Ability.SUMS_OF_SQUARES) and larger.can(Ability.LIKELIHOOD)
    if not is_least_squares or larger.vcov.errors.kind != "classical" or not _differ_by_effects(smaller, larger):
        return None
    goodness = larger.solution.goodness
    df = smaller.solution.goodness.df_resid - goodness.df_resid
    restricted_rss = smaller.solution.goodness.rss * (larger.solution.profile.weight / smaller.solution.profile.weight)
    f = max(restricted_rss - goodness.rss, 0.0) / df / goodness.variance if goodness.variance > 0 else NAN
    return Wald(f, int(df), goodness.df_resid)


def _added_columns(smaller: FittedModel, larger: FittedModel) -> list[int] | None:
    """The slots that the larger model adds; None unless it has every column of the smaller, by name and value."""
    spelling = {key: name for name, key in column_keys(larger).items()}
    in_larger = {name: spelling.get(key, name) for name, key in column_keys(smaller).items()}
    own = {in_larger[name] for name in (smaller.design.names[1:] if larger.design.formula.absorbed else smaller.terms)}
    if not own <= set(larger.terms):
        return None
    slot = {name: j for j, name in enumerate(larger.design.names)}
    shared = [slot[in_larger[name]] - 1 for name in smaller.design.names[1:]]
    small = smaller.solution.profile
    large = larger.solution.profile
    if not np.allclose(small.with_response[:-1] / small.weight, large.with_response[shared] / large.weight, 1e-7, 0):
        return None
    return [slot[name] for name in larger.terms if name not in own]


def _sketch(model: FittedModel, size: int) -> Array:
    """The whitened columns after their rows are mixed down to `size`, by weights that depend on position alone."""
    solution = model.solution

    def summarise(block: Block) -> Array:
        mixing = scramble(block.rows[:, None] * size + np.arange(size)) / 2.0**64 - 0.5
        return np.asarray(solution.residuals(block).whitened @ mixing).T

    return training_rows(model).reduce(summarise)
