"""The estimator of generalised linear models: what it claims, what it refuses, and what it says of its fits."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ...core.errors import DataError, Note, Unsupported, counted, listed, require_choice
from ...core.front import option, options, spelt
from ...core.notation import count, number
from ...core.schema import Kind, Record, optional, public_options
from ...dataset.dataset import Dataset
from ...dataset.sample import Sample, gather
from ...formula.design import CLASSES, Design
from ...formula.syntax import Name
from ...formula.terms import SpecialTerm
from ...inference.abilities import Ability
from ...inference.covariance import Covariance, NoErrors
from ...inference.solution import Solution
from ...model import notes
from ...model.estimator import Description, Estimator, Restriction, Tests
from ...model.penalty_path import PathSolver
from ...numerics.parallel import serial_blas
from ...numerics.types import Array
from ...solvers.by_name import SOLVER
from ...solvers.driver import Solver
from ...solvers.penalties import ElasticNet, Firth, Lasso, Ridge, penalty_heading
from ...solvers.problem import Problem
from . import fitting, iterative
from .distributions import Distribution, FamilyOption, NegativeBinomial, Tweedie, distribution_of
from .likelihood import Likelihood
from .links import LINKS, GlmLink
from .newton import FirthNewton, Newton, NoMaximum, point_of, restricted_deviances
from .path import DeviancePath
from .regression import Regressors
from .state import (
    FAMILY,
    GOODNESS,
    LINK_NAME,
    PENALTY_BIASES,
    InverseInformation,
    SafeByDefault,
    goodness_of,
    saved_state,
    state_of,
    theta_of,
)

_WIDE = 200  # below this many columns BLAS gains nothing from threads, and they would spin through the passes
_FEW_TRIALS = 30  # for each absorbed effect: with fewer, a binomial fit's bias is more than a few per cent
_ALWAYS = frozenset({Ability.WEIGHTS, Ability.FREQUENCIES, Ability.PREDICTION, Ability.SAVING})
_INFERENCE = frozenset(
    {Ability.CONFIDENCE_INTERVAL, Ability.TESTS, Ability.SCORES, Ability.LEVERAGE, Ability.LIKELIHOOD_RATIO}
)


PENALTY = public_options([ElasticNet, Ridge, Lasso, Firth])


@dataclass(frozen=True)
class GeneralisedLinear(Estimator):
    """Maximum likelihood, or quasi-likelihood. Weights divide the variance; for a share they are its trials."""

    name = "glm"
    makes_many_passes = True

    family: Distribution
    link_name: str
    penalty: ElasticNet | Firth | None = None
    solver: Solver | None = None

    def __post_init__(self) -> None:
        if self.link_name not in self.family.links:
            remedy = f"Its links are {listed(self.family.links)}. Choose one, or another {option('family')}."
            raise Unsupported(f"The {self.link_name} link", f"the {self.family.name} family", remedy)
        if self._is_firth and (self.family.name, self.link_name) not in (("binomial", "logit"), ("poisson", "log")):
            raise Unsupported("Firth's penalty", self._kind, "It is for the binomial logit and the Poisson log.")
        if self._net and isinstance(self.family, NegativeBinomial):
            raise Unsupported("A penalty", self._kind, f"Use {options(family='poisson')}.")
        if self.solver and (self._is_firth or isinstance(self.family, NegativeBinomial)):
            raise Unsupported(option("solver"), replace(self, solver=None).title, "Leave it out.")
        if self.solver:
            iterative.require_takes(self.solver, Likelihood(self.family, self.link), self._kind)

    # What it claims.

    @property
    def abilities(self) -> frozenset[Ability]:
        claimed = {*_ALWAYS, *(() if self._net else _INFERENCE)}
        claimed |= {Ability.RESIDUAL_PLOTS, Ability.STANDARDISED_RESIDUALS}
        if not self._net:
            claimed.add(Ability.INFLUENCE)
        if not self.penalty:
            claimed.add(Ability.SAMPLING)
        if self.family.has_likelihood:
            claimed.add(Ability.LIKELIHOOD)
        if self.link.ratios:
            claimed.add(Ability.RATIOS)
        return frozenset(claimed)

    @property
    def special_terms(self) -> frozenset[SpecialTerm]:
        claimed = {SpecialTerm.OFFSET}
        if self.family.is_share:
            claimed.add(SpecialTerm.TRIALS)
        if not (self._is_firth or self.solver):
            claimed.add(SpecialTerm.ABSORBED)
        return frozenset(claimed)

    @property
    def takes_events(self) -> bool:
        return self.family.is_share

    @property
    def link(self) -> GlmLink:
        return LINKS[self.link_name]

    @property
    def default_covariance(self) -> Covariance:
        return NoErrors() if self._net else InverseInformation(known_dispersion=not self.family.free_dispersion)

    @property
    def safe_covariance(self) -> Covariance | None:
        return SafeByDefault() if self.family.name in ("binomial", "poisson") and not self._net else None

    @property
    def title(self) -> str:
        penalty = " under Firth's penalty" if self._is_firth else " under a penalty" if self.penalty else ""
        return f"a {self.family.name} fit{penalty}{' by an iterative solver' if self.solver else ''}"

    @property
    def remedies(self) -> dict[Ability, str]:
        confidence = spelt(options(kind="confidence"), "--interval confidence")
        remedies = {
            Ability.PREDICTION_INTERVAL: f"For the interval of the mean, ask for {confidence}.",
            Ability.WILD_BOOTSTRAP: f"Leave out {option('bootstrap')}.",
            Ability.UPDATE: "It needs the old rows. Fit all rows again.",
            Ability.RATIOS: "They need the logit, log or cloglog link. For differences of means, use slopes.",
        }
        return remedies | dict.fromkeys([*_INFERENCE, Ability.INFLUENCE], PENALTY_BIASES)

    @property
    def _kind(self) -> str:
        return f"a {self.family.name} fit with the {self.link_name} link"

    @property
    def _is_firth(self) -> bool:
        return isinstance(self.penalty, Firth)

    @property
    def _net(self) -> ElasticNet | None:
        return self.penalty if isinstance(self.penalty, ElasticNet) else None

    # Fitting.

    def sample(self, dataset: Dataset) -> Sample:
        return gather(dataset, penalised=self._net is not None)

    def solve(self, sample: Sample) -> Solution:
        setting, solution = self._at_the_maximum(sample)
        return iterative.solved_by(self.solver, setting, self._net, solution) if self.solver else solution

    def problem(self, sample: Sample) -> tuple[Problem, Array]:
        setting, best = self._at_the_maximum(sample)
        iterative.require_finite(setting, best)
        return iterative.DevianceProblem.of(setting, self._net, best.coef[0]), best.coef[0]

    def _at_the_maximum(self, sample: Sample) -> tuple[fitting.Setting, Solution]:
        _require_two_levels(sample.design)
        if sample.options.weight_unit != 1 and not self.family.free_dispersion:
            raise DataError(f"The weights are too far from 1 in size for a {self.family.name} fit. Rescale them.")
        try:
            with serial_blas() if sample.design.width < _WIDE else nullcontext():
                found = fitting.maximum_of(fitting.Setting.of(sample, self.family, self.link, self.penalty))
                if isinstance(self.family, NegativeBinomial):
                    found = fitting.with_theta(found)
                solution = fitting.solution_of(found)
        except NoMaximum:
            raise self._no_maximum() from None
        return found.setting, replace(solution, notes=(*solution.notes, *self._notes(sample, solution)))

    def _no_maximum(self) -> DataError:
        cause = "Some terms may nearly predict the response, or a few rows be far from the rest: look at those."
        if self._net:
            cause = "Terms with little or no penalty may predict some responses perfectly. Penalise them more."
        if len(self.link.limits) <= self.family.is_share:
            usual = options(link="logit" if self.family.is_share else "log")
            cause = f"The {self.link_name} link takes some means to the edge of their range. Use {usual}."
        return DataError(f"The {self.family.name} fit did not converge, so there are no estimates. {cause}")

    def restricted_fits(self, solution: Solution, rows: Dataset) -> Restriction:
        state = state_of(solution)
        exact = bool(solution.moments and solution.moments.exact)
        regressors = Regressors(intercept=rows.design.intercept, exact=exact, levels=point_of(solution).levels)
        newton = (FirthNewton if self._is_firth else Newton)(
            rows=fitting.for_passes(rows, solution.profile.n, regressors),
            likelihood=state.likelihood,
            regressors=regressors,
            profile=solution.profile,
            mean=state.responses.mean,
        )
        aliases = regressors.regress(newton.rows).factor.aliases
        return restricted_deviances(
            aliases, lambda weights, values: replace(newton, restriction=(weights, values)).least_objective()
        )

    @property
    def path_solver(self) -> Callable[..., PathSolver]:
        def solver(sample: Sample, *others: Any) -> PathSolver:
            _require_two_levels(sample.design)
            return DeviancePath(sample, *others, distribution=self.family, link=self.link)

        return solver

    @property
    def direct(self) -> Estimator:
        return replace(self, penalty=None if self._net else self.penalty, solver=None)

    # What it says of its fits.

    @property
    def criterion(self) -> str:
        return f"{self.family.title} deviance, {self.link_name} link{', Firth' if self._is_firth else ''}"

    @property
    def is_discrete(self) -> bool:
        return not self.family.free_dispersion

    def arguments(self) -> dict[str, Any]:
        family = self.family if isinstance(self.family, Tweedie) else self.family.name
        return {"family": family, "link": self.link_name} | {
            name: value for name in ("penalty", "solver") if (value := getattr(self, name))
        }

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        goodness = goodness_of(solution)
        state = state_of(solution)
        setting = [f"Event: {event}"] if (event := self._event(design, solution)) else []
        if self.penalty:
            setting.append(f"Penalty: {penalty_heading(self._net) if self._net else 'Firth'}")
        if state.n_separated:
            setting.append(f"Separated: {counted(state.n_separated, 'more row')}, predicted perfectly")
        df = f"{count(goodness.df_resid)} {'effective df' if self._net else 'df'}"
        line = f"Deviance {number(goodness.deviance)} on {df}; null deviance {number(goodness.null_deviance)}"
        if self.family.free_dispersion:
            line += f"; dispersion {number(goodness.dispersion)}"
        if not math.isnan(theta := theta_of(state.likelihood.distribution)):
            line += f"; theta {'infinite' if math.isinf(theta) else number(theta)}"
        return Description(
            heading=f"{self.family.title} regression ({self.link_name} link)",
            setting=setting,
            goodness=[line],
            loss=f"{self.family.title}, {self.link_name}",
            measures={"Deviance": goodness.deviance},
        )

    def _event(self, design: Design, solution: Solution) -> str | None:
        """What a binary response's probability is of."""
        responses = state_of(solution).responses
        if CLASSES in design.levels:
            return f"{design.response} is {design.levels[CLASSES][1]!r}, not {design.levels[CLASSES][0]!r}"
        if not self.family.is_share or responses.are_grouped or not isinstance(design.formula.response, Name):
            return None
        return f"{design.response} is {'1' if design.roles.get(design.formula.response.name) == 'number' else 'true'}"

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        state = state_of(solution)
        return {
            "family": self.family.name,
            "power": self.family.power if isinstance(self.family, Tweedie) else None,
            "link": self.link_name,
            "event": design.levels[CLASSES][1] if CLASSES in design.levels else None,
            "penalty": PENALTY.write(self.penalty) if self.penalty else None,
            **goodness_of(solution).statistics(known_dispersion=not self.family.free_dispersion),
            "theta": theta_of(state.likelihood.distribution),
            "n_separated": state.n_separated,
        }

    def _notes(self, sample: Sample, solution: Solution) -> list[Note]:
        state = state_of(solution)
        goodness = solution.goodness
        remarks = [self._on_separation(sample, solution)] if state.n_separated else []
        if self.family.free_dispersion and 0 < goodness.n <= goodness.df_model:
            remarks.append(notes.no_residual_df(goodness.n))
        if math.isinf(theta_of(state.likelihood.distribution)):
            message = (
                "The counts vary no more than Poisson counts do, so theta is infinite and this is the Poisson fit."
            )
            remarks.append(Note("infinite_theta", message))
        if effects := solution.state.absorbed_parameters:
            trials = (solution.profile.weight if state.responses.are_grouped else goodness.n) / effects
            if self.family.is_share and trials < _FEW_TRIALS:
                remarks.append(_on_few_trials(trials, "trials" if state.responses.are_grouped else "rows"))
        return remarks

    def _on_separation(self, sample: Sample, solution: Solution) -> Note:
        design = sample.design
        state = state_of(solution)
        rows = counted(state.n_separated, "row")
        if not len(state.infinite):
            message = (
                f"Left out {rows} that the absorbed effects predict perfectly, as in a level whose counts are all 0. "
                "They say nothing of the coefficients."
            )
            return Note("separation", message)
        names = listed(design.names[slot] for slot in state.infinite)
        rest = "The other terms are those of the remaining rows. " if solution.goodness.n else ""
        remedy = "Leave those terms out, or merge rare levels."
        if self.family.name in ("binomial", "poisson") and not (design.formula.absorbed or sample.options.is_survey):
            link = (
                "" if self.link_name == self.family.canonical_link else f" with the {self.family.canonical_link} link"
            )
            remedy = f"For finite estimates, pass {spelt('penalty=lw.Firth()', '--firth')}{link}."
        message = f"Separation: no finite estimate for {names}. The response is predicted perfectly in {rows}."
        return Note("separation", f"{message} {rest}{remedy}", warn=True)

    # Saving.

    saved_options: ClassVar = {
        "family": FAMILY,
        "link": LINK_NAME.named("link_name"),
        "penalty": optional(PENALTY),
        "solver": optional(SOLVER),
    }
    saved_goodness = GOODNESS

    @property
    def saved_state(self) -> Kind:
        return saved_state(self.family, self.link_name)


def _on_few_trials(trials: float, noun: str) -> Note:
    message = (
        f"There are only {trials:.3g} {noun} for each absorbed effect, which biases the coefficients away from 0: by "
        "about a tenth with 10, and up to double with 2. Least squares with the same effects has no such bias."
    )
    return Note("few_rows_per_level", message, warn=True)


def _require_two_levels(design: Design) -> None:
    levels = design.levels.get(CLASSES)
    if levels and len(levels) == 1:
        raise DataError(f"{design.response} is {levels[0]!r} in every row used, so there is nothing to fit.")
    if levels and len(levels) > 2:
        raise DataError(
            f"A binomial response has two levels, but {design.response} has {listed(map(repr, levels))}. Name the "
            f"event, as in ({design.response} == {levels[-1]!r}) ~ ..., or use {options(family='multinomial')}."
        )


def glm_of(
    family: FamilyOption, link: str | None, penalty: ElasticNet | Firth | None, solver: Solver | None
) -> GeneralisedLinear | None:
    """The estimator that `family=` and `link=` choose; None for least squares."""
    distribution = distribution_of(family)
    link = link.lower() if isinstance(link, str) else link
    require_choice("link", link, [*LINKS, None])
    link = link or distribution.links[0]
    if (distribution.name, link) != ("gaussian", "identity"):
        return GeneralisedLinear(distribution, link, penalty, solver)
    if isinstance(penalty, Firth):
        raise Unsupported("Firth's penalty", "least squares", f"Add {options(family='binomial')}.")
    return None
