"""The estimator of multinomial logistic regression: its claims, its state, its errors and what it says of its fits."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

import numpy as np

from ...core.errors import DataError, Note, Unsupported, counted, listed
from ...core.front import option, options, spelt
from ...core.lazy import lazy
from ...core.notation import number
from ...core.schema import FLAG, UNCHECKED, Kind, Record, array, indices, optional, record, tuple_of
from ...dataset.classes import Label, class_labels
from ...dataset.dataset import Dataset, HeldBlocks
from ...dataset.sample import MAX_COLUMNS, Sample, gather
from ...formula.by_class import ClassDesign
from ...formula.design import CLASSES, Design
from ...inference.abilities import Ability
from ...inference.clustered import Clustered
from ...inference.covariance import Covariance, NoErrors, Vcov
from ...inference.goodness import NAN, Goodness
from ...inference.residuals import Residuals
from ...inference.solution import Convergence, Solution, State
from ...model import notes
from ...model.estimator import Description, Estimator, Restriction, Tests
from ...model.link import log_probabilities
from ...model.objective import Objective
from ...numerics.affine import Whitener, evaluate
from ...numerics.block import Rows
from ...numerics.double import widen
from ...numerics.factor import Factor
from ...numerics.kernels.buffers import shifted
from ...numerics.moments import Profile
from ...numerics.parallel import serial_blas
from ...numerics.types import Array
from ...solvers.penalties import PENALTY, ElasticNet, Firth, penalty_heading
from .fitting import for_passes
from .links import LINKS, GlmLink
from .newton import NoMaximum, restricted_deviances
from .regression import Regressors
from .softmax import Softmax, indicators, penalised_maximum
from .state import GOODNESS, PENALTY_BIASES, DevianceGoodness, InverseInformation, goodness_of

_ALWAYS = frozenset({Ability.WEIGHTS, Ability.FREQUENCIES, Ability.CLASSES, Ability.SAVING})
_INFERENCE = frozenset({Ability.TESTS, Ability.SCORES, Ability.RATIOS, Ability.LIKELIHOOD, Ability.LIKELIHOOD_RATIO})
_NO_SLOTS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False, kw_only=True)
class MultinomialState(State):
    labels: tuple[Label, ...]
    table: Array  # of `class_coef`. Under separation it is far along the way to infinity
    root: Array  # of the factor, whose whitened coordinates the scores are in
    infinite: Array  # the slots that have no finite estimate
    intercept: bool

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.labels

    @property
    def class_coef(self) -> Array:
        return self.table

    @property
    def infinite_slots(self) -> Array:
        return self.infinite

    def residuals(self, plain: Residuals) -> Residuals:
        return _ClassResiduals(plain.block, plain.coef, plain.goodness, None, self)


@dataclass(frozen=True, eq=False)
class _ClassResiduals(Residuals):
    """Only the scores are defined."""

    state: MultinomialState

    @lazy
    def scores(self) -> Array:
        block, table, root = self.block, self.state.table, self.state.root
        chances = np.exp(log_probabilities(evaluate(block, widen(table))))
        excess = (indicators(block, len(table)) - chances)[1:] * self.weights
        products = (shifted(block, np.zeros(block.width))[:-1, None] * excess).reshape(-1, block.size)
        return np.asarray(root.T @ products[len(products) - len(root) :])


@dataclass(frozen=True)
class _ClusteredClasses(Clustered):
    """A combination of the columns that rests on one cluster does so in every class, and has no standard error."""

    def estimate(self, solution: Solution, rows: Rows) -> Vcov:
        vcov = super().estimate(solution, rows)
        state, factor = solution.state, solution.factor
        assert isinstance(state, MultinomialState) and factor
        others = len(state.table) - 1
        intercept = state.intercept
        plain = Regressors(intercept=intercept, exact=False).regress(rows)
        profile = Profile.of_moments(plain.moments)
        goodness = Goodness.of(profile, df_model=0, rss=plain.factor.rss, centred=intercept)
        columns = Solution(
            coef=plain.factor.coef, goodness=goodness, profile=profile, moments=plain.moments, factor=plain.factor
        )
        lone = super().estimate(columns, rows).unestimated
        if lone is None:
            return vcov
        by_slot = np.kron(plain.factor.root @ lone.T, np.eye(others))[-len(factor.root) :]
        by_slot -= factor.aliases.T @ (by_slot[factor.aliased] / factor.aliases[:, factor.aliased].diagonal()[:, None])
        whitened = np.linalg.solve(factor.root[factor.columns], by_slot[factor.columns]).T
        sizes = np.linalg.norm(whitened, axis=1)
        is_estimated = sizes > 1e-6 * sizes.max()
        return vcov.lacking(whitened[is_estimated] / sizes[is_estimated, None])


@dataclass(frozen=True)
class Multinomial(Estimator):
    """Each class's log odds against the first are linear. Under a penalty no class is the reference, as in glmnet."""

    name = "multinomial"
    makes_many_passes = True

    penalty: ElasticNet | None = None

    # What it claims.

    @property
    def abilities(self) -> frozenset[Ability]:
        return _ALWAYS if self.penalty else _ALWAYS | _INFERENCE

    @property
    def link(self) -> GlmLink:
        return LINKS["logit"]

    @property
    def default_covariance(self) -> Covariance:
        return NoErrors() if self.penalty else InverseInformation()

    def own_covariance(self, errors: str | None, clusters: tuple[str, ...]) -> Covariance | None:
        is_plain = clusters and str(errors).lower() in ("none", "cluster")
        return _ClusteredClasses(clusters) if is_plain and not self.penalty else None

    @property
    def title(self) -> str:
        return f"a multinomial fit{' under a penalty' if self.penalty else ''}"

    @property
    def remedies(self) -> dict[Ability, str]:
        leverage = f"Use {options(errors='hc1')}, or {option('cluster')} alone."
        return {Ability.LEVERAGE: leverage, **dict.fromkeys(_INFERENCE, PENALTY_BIASES)}

    def refusal(self, ability: Ability) -> Unsupported | None:
        if ability is not Ability.PREDICTION:
            return super().refusal(ability)
        remedy = "It has a probability for each class: use predict or score, or fit one class against the others."
        return Unsupported("What needs one prediction for each row", self.title, remedy)

    @property
    def path_solver(self) -> NoReturn:
        raise Unsupported("A path", "a multinomial fit", "Fit with one penalty, and score that on other rows.")

    # Fitting.

    def sample(self, dataset: Dataset) -> Sample:
        """The last column of its blocks marks the first class, and is only checked."""
        return gather(dataset.with_design(replace(dataset.design, target=0)), penalised=self.penalty is not None)

    def design_of(self, design: Design) -> ClassDesign:
        return ClassDesign.of(design, tuple(design.levels[CLASSES][0 if self.penalty else 1 :]))

    def solve(self, sample: Sample) -> Solution:
        design = sample.design
        levels = design.levels[CLASSES]
        if not self.penalty and (size := (len(levels) - 1) * (design.width + 1)) > MAX_COLUMNS:
            raise DataError(
                f"{len(levels):,} classes make {size:,} coefficients, more than the limit of {MAX_COLUMNS:,}. Merge "
                f"classes, or add a penalty such as {spelt('penalty=lw.Ridge(...)', '--ridge')}."
            )
        assert sample.dataset
        regressors = Regressors(intercept=design.intercept, exact=False)
        rows = HeldBlocks([sample.block]) if sample.block else for_passes(sample.dataset, sample.profile.n, regressors)
        masses = rows.reduce(lambda block: np.bincount(block.keys[CLASSES], block.masses, len(levels)))
        try:
            with serial_blas():
                return (
                    self._penalised(sample, rows, masses) if self.penalty else self._most_likely(sample, rows, masses)
                )
        except NoMaximum:
            advice = "Penalise the terms more." if self.penalty else "Look at any rows that are far from the rest."
            raise DataError(f"The multinomial fit did not converge, so there are no estimates. {advice}") from None

    def _penalised(self, sample: Sample, rows: Rows, masses: Array) -> Solution:
        assert self.penalty and sample.dataset
        table, deviance, steps = penalised_maximum(sample, rows, self.penalty, masses / masses.sum())
        intercept = sample.design.intercept
        coef = table.T.ravel()[0 if intercept else len(table) - 1 :]
        labels = tuple(class_labels(sample.dataset))
        return Solution(
            coef=widen(coef),
            goodness=_goodness(sample, masses, deviance, centred=intercept),
            profile=self.design_of(sample.design).profile_by_slot(sample.profile),
            moments=None,
            factor=None,
            convergence=Convergence("direct", steps, converged=True),
            penalty=self.penalty,
            state=MultinomialState(
                labels=labels, table=table, root=np.empty((len(coef), 0)), infinite=_NO_SLOTS, intercept=intercept
            ),
        )

    def _most_likely(self, sample: Sample, rows: Rows, masses: Array) -> Solution:
        objective = Objective.of(sample)
        columns = objective.factor
        assert columns and sample.dataset
        softmax = _softmax(rows, columns, sample.profile, len(masses), sample.design.intercept)
        ascent = softmax.maximise()
        factor, n_separated = softmax.factor(ascent)
        design = self.design_of(sample.design)
        is_dependent = np.isin(design.column_slots[factor.aliased], columns.aliased)
        state = MultinomialState(
            labels=tuple(class_labels(sample.dataset)),
            table=softmax.by_class(softmax.to_slots @ ascent.estimates),
            root=factor.root,
            infinite=np.flatnonzero(factor.aliases[~is_dependent].any(axis=0)),
            intercept=design.intercept,
        )
        remarks = [notes.aliased(sample.design, columns)] if len(columns.aliased) else []
        remarks += (
            [_on_separation(design, state.infinite, n_separated, len(factor.columns))] if len(state.infinite) else []
        )
        goodness = replace(
            _goodness(sample, masses, ascent.deviance, objective.centred),
            n=sample.profile.n - n_separated,
            df_model=len(factor.columns),
            parameters=len(ascent.estimates),
        )
        return Solution(
            coef=factor.coef,
            goodness=goodness,
            profile=design.profile_by_slot(sample.profile),
            moments=None,
            factor=factor,
            convergence=Convergence("direct", ascent.steps, converged=True),
            state=state,
            notes=tuple(remarks),
        )

    def restricted_fits(self, solution: Solution, rows: Dataset) -> Restriction:
        regressors = Regressors(intercept=rows.design.intercept, exact=False)
        held = for_passes(rows, solution.profile.n, regressors)
        plain = regressors.regress(held)
        classes = len(solution.state.classes)
        softmax = _softmax(held, plain.factor, Profile.of_moments(plain.moments), classes, rows.design.intercept)
        return restricted_deviances(softmax.aliases, lambda weights, values: softmax.maximise(weights, values).deviance)

    @property
    def direct(self) -> Estimator:
        return Multinomial()

    # What it says of its fits.

    @property
    def is_discrete(self) -> bool:
        return True

    def arguments(self) -> dict[str, Any]:
        return {"family": self.name, **super().arguments()}

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        goodness = goodness_of(solution)
        levels = design.levels[CLASSES]
        setting = [f"Classes: {listed(levels)}{'' if self.penalty else f'; log odds are against {levels[0]}'}"]
        if self.penalty:
            setting.append(f"Penalty: {penalty_heading(self.penalty)}")
        if separated := solution.profile.n - goodness.n:
            setting.append(f"Separated: {counted(separated, 'more row')}, predicted perfectly")
        return Description(
            heading="Multinomial logistic regression",
            setting=setting,
            goodness=[f"Deviance {number(goodness.deviance)}; null deviance {number(goodness.null_deviance)}"],
            loss="Multinomial",
            measures={"Deviance": goodness.deviance},
        )

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        goodness = goodness_of(solution)
        return {
            "family": self.name,
            "link": "logit",
            "classes": list(solution.state.classes),
            **goodness.statistics(known_dispersion=True),
            "theta": NAN,
            "n_separated": solution.profile.n - goodness.n,
        }

    # Saving.

    saved_options: ClassVar = {"penalty": optional(PENALTY)}
    saved_goodness = GOODNESS

    @property
    def saved_state(self) -> Kind:
        return record(
            MultinomialState,
            labels=tuple_of(UNCHECKED.where(lambda label: isinstance(label, Label), "a class has the wrong type")),
            table=array(-1, -1),
            root=array("slots", -1),
            infinite=indices("infinite", below="slots"),
            intercept=FLAG,
        )


def _softmax(rows: Rows, factor: Factor, profile: Profile, classes: int, intercept: bool) -> Softmax:
    whitener = Whitener.of(factor, profile.mean, np.sqrt(profile.squares))
    return Softmax(rows=rows, whitener=whitener, profile=profile, classes=classes, intercept=intercept)


def _goodness(sample: Sample, masses: Array, deviance: float, centred: bool) -> DevianceGoodness:
    """With no count of the parameters."""
    shares = masses / masses.sum() if centred else np.full(len(masses), 1 / len(masses))
    return DevianceGoodness(
        n=sample.profile.n,
        df_model=NAN,
        centred=centred,
        deviance=deviance,
        null_deviance=float(-2 * masses @ np.log(shares)),
        pearson=NAN,
        dispersion=1.0,
        likelihood=-deviance / 2,
        parameters=NAN,
        observations=sample.profile.n,
    )


def _on_separation(design: Design, infinite: Array, n_separated: int, rank: int) -> Note:
    finding = f"Separation: no finite estimate for {listed(design.names[slot] for slot in infinite)}."
    if n_separated:
        finding += f" The class is predicted perfectly in {counted(n_separated, 'row')}."
    else:
        finding += " In some rows a class has no chance at all."
    rest = " Contrasts among classes that overlap can still be estimated." if rank else ""
    remedy = f"For finite estimates, add a penalty such as {spelt('penalty=lw.Ridge(0.01)', '--ridge 0.01')}."
    return Note("separation", f"{finding}{rest} {remedy}", warn=True)


def multinomial_of(link: str | None, penalty: ElasticNet | Firth | None) -> Multinomial:
    """The estimator that `family="multinomial"` chooses."""
    if link is not None and str(link).lower() != "logit":
        raise Unsupported(options(link=link), "a multinomial fit", "Its link is the logit. Leave it out.")
    if isinstance(penalty, Firth):
        raise Unsupported("Firth's penalty", "a multinomial fit", "Use a ridge penalty.")
    if penalty and (penalty.positive or penalty.penalty_factor is not None):
        shape = option("positive" if penalty.positive else "penalty_factor")
        raise Unsupported(shape, "a multinomial fit", "Leave it out.")
    return Multinomial(penalty)
