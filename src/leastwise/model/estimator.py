"""What every estimator provides. It can do nothing that it has not claimed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..core.errors import Note, Unsupported
from ..core.schema import COUNT, FLAG, NUMBER, Kind, Known, Record, record
from ..dataset.dataset import Dataset
from ..dataset.options import RowOptions
from ..dataset.sample import Sample, gather
from ..formula.design import Design
from ..formula.terms import Formula, SpecialTerm
from ..inference.abilities import Ability
from ..inference.covariance import Covariance, NoErrors, Wald
from ..inference.goodness import Goodness
from ..inference.solution import NO_STATE, Solution, State
from ..numerics.block import Rows
from ..numerics.types import Array
from ..solvers.problem import Problem
from .finding import Finding
from .link import Link

if TYPE_CHECKING:
    from .penalty_path import PathSolver

Tests = Mapping[str, Wald]  # by name
# From weights and values to the least deviance where weights·coef = values, and how many restrictions those are.
Restriction = Callable[[Array, Array], tuple[float, int]]


@dataclass(frozen=True, kw_only=True)
class Description:
    """What an estimator adds to the printed form of its fits."""

    heading: str  # the method, such as "Huber regression (k 1.345)"
    setting: Sequence[str] = ()  # lines above the table
    goodness: Sequence[str] = ()  # lines below it
    tests: Tests = field(default_factory=dict)  # by what to print before each
    loss: str = ""  # what is minimised, in a word or two for a comparison, unless it is squared error
    measures: Mapping[str, float] = field(default_factory=dict)  # by label, for a comparison and the report's head


@dataclass(frozen=True)
class Estimator(ABC):
    """A way to get coefficients. Its fields are the arguments of `lw.fit` that choose it."""

    name: ClassVar[str]  # in JSON and in saved models

    # What it claims.

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset()

    @property
    def special_terms(self) -> frozenset[SpecialTerm]:
        """The parts of a formula that it fits, beyond a response and terms."""
        return frozenset()

    @property
    @abstractmethod
    def link(self) -> Link:
        """The way from its linear predictor to the response."""

    @property
    def default_covariance(self) -> Covariance:
        """The covariance that the model itself implies."""
        return NoErrors()

    @property
    def safe_covariance(self) -> Covariance | None:
        """The one to use when none is asked for, if the default one cannot always be trusted."""
        return None

    @property
    def takes_events(self) -> bool:
        """Whether its response may be a category of two levels, which it reads as 0 and 1."""
        return False

    def own_covariance(self, errors: str | None, clusters: tuple[str, ...]) -> Covariance | None:
        """The covariance that these options ask for, if it computes that in a way of its own."""
        return None

    @property
    def title(self) -> str:
        """What a refusal calls its fits."""
        return f"a {self.name} fit"

    @property
    def remedies(self) -> Mapping[Ability, str]:
        """What a refusal advises, for abilities that it lacks."""
        return {}

    def can(self, ability: Ability) -> bool:
        return ability in self.abilities

    def refusal(self, ability: Ability) -> Unsupported | None:
        """Why it lacks an ability; None if it has it."""
        return None if self.can(ability) else Unsupported(ability.value, self.title, self.remedies.get(ability, ""))

    def shortfall(self, solution: Solution, ability: Ability) -> Unsupported | None:
        """Why one of its solutions lacks an ability that it claims; None if it does not."""
        return None

    def require(self, ability: Ability) -> None:
        if refusal := self.refusal(ability):
            raise refusal

    def require_takes(self, formula: Formula, options: RowOptions) -> None:
        """Refuse a problem that has a part which it would pass over. Lags are columns like any other by now."""
        formula.require_claimed({*self.special_terms, SpecialTerm.LAGS}, self.title)
        if options.weights:
            self.require(Ability.WEIGHTS)
        if options.frequency:
            self.require(Ability.FREQUENCIES)

    # Fitting.

    @property
    def makes_many_passes(self) -> bool:
        """Whether it is worth keeping a file's rows on disk as numbers, so as to parse them only once."""
        return False

    def sample(self, dataset: Dataset) -> Sample:
        """The first pass, which settles the rows and the levels. By default it also takes the moments."""
        return gather(dataset)

    def design_of(self, design: Design) -> Design:
        """The design whose slots are its coefficients, given the one that read the rows."""
        return design

    @abstractmethod
    def solve(self, sample: Sample) -> Solution:
        """The estimates. Further passes go over `sample.dataset`."""

    def restricted_fits(self, solution: Solution, rows: Dataset) -> Restriction:
        """Fits of the training rows under restrictions, for an estimator that claims likelihood-ratio tests."""
        raise NotImplementedError

    def problem(self, sample: Sample) -> tuple[Problem, Array]:
        """What its solvers minimise, if that is not squared error, and the coefficients at the minimum."""
        raise Unsupported("A race", self.title, "It takes no iterative solver.")

    @property
    def path_solver(self) -> "Callable[..., PathSolver]":
        """Makes the solver of its paths over α, from a sample, any folds' `Trainings`, a penalty and a tolerance."""
        from .penalty_path import SquaredErrorPath

        self.require(Ability.SQUARED_ERROR)
        return SquaredErrorPath

    def training_rows(self, dataset: Dataset, solution: Solution) -> Dataset:
        """Data that is given in place of the training rows, less any rows that the estimator itself left out."""
        return dataset

    def new_rows(self, dataset: Dataset, state: State) -> Dataset:
        """Rows to predict or score, less any that the state has no prediction for."""
        return dataset

    @property
    def direct(self) -> "Estimator":
        """The estimator of the same model with no penalty and no iterative solver."""
        return self

    def started_at(self, start: list[float] | None) -> Self:
        """The same estimator, whose solver starts from other coefficients."""
        solver = self.arguments().get("solver")
        changes = {"solver": replace(solver, start=start)} if solver else {}
        return replace(self, **changes)

    # What it says of its fits.

    @property
    def criterion(self) -> str:
        """What it minimises, in words. Models that minimise different things are not tested against each other."""
        return self.name

    @property
    def statistic(self) -> str:
        """What a prediction is of the response, such as its "mean"."""
        return "mean"

    @property
    def is_discrete(self) -> bool:
        """Whether its likelihood is a probability, which cannot be ranked against a density."""
        return False

    def groups(self, design: Design) -> tuple[str, ...]:
        """The columns within whose levels it takes the errors to be correlated. Folds keep the first one's whole."""
        return ()

    def arguments(self) -> dict[str, Any]:
        """The arguments of `lw.fit` that choose it."""
        return {name: value for name, value in vars(self).items() if value is not None}

    @abstractmethod
    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        """The heading and other lines of a printed fit. `tests` are those of `own_tests`."""

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> Record:
        """Its own keys in a fit's JSON."""
        return {}

    def own_tests(
        self, design: Design, solution: Solution, covariance: Covariance, rows: Rows
    ) -> tuple[Tests, list[Note]]:
        """Tests that are made with each fit, and again when its covariance is changed."""
        return {}, []

    def own_checks(self, design: Design, solution: Solution, covariance: Covariance, rows: Rows) -> dict[str, Finding]:
        """Findings that `check` gives beside the general ones, by name."""
        return {}

    def auxiliary_regressions(self, design: Design) -> dict[str, tuple[str, "Estimator"]]:
        """Fits of the same rows that go with this one, by name: each one's formula and estimator."""
        return {}

    # Saving.

    saved_options: ClassVar[Mapping[str, Kind]] = {}  # its fields, by key

    @property
    def saved_state(self) -> Kind:
        """The fields of its solutions' `State`. Their arrays may use the axes "slots" and "rank"."""
        return record(lambda: NO_STATE)

    @property
    def saved_goodness(self) -> Kind:
        return record(Goodness, n=COUNT, df_model=NUMBER, rss=NUMBER, explained=NUMBER, centred=FLAG, log_weight=NUMBER)


def _of_inner(name: str) -> Any:
    """A property or a method that a wrapper leaves as the inner estimator has it."""
    return property(attrgetter(f"inner.{name}"))


@dataclass(frozen=True)
class Wrapper(Estimator):
    """Another estimator, with other rows and fewer abilities."""

    inner: Estimator

    special_terms = _of_inner("special_terms")
    link = _of_inner("link")
    default_covariance = _of_inner("default_covariance")
    safe_covariance = _of_inner("safe_covariance")
    takes_events = _of_inner("takes_events")
    makes_many_passes = _of_inner("makes_many_passes")
    shortfall = _of_inner("shortfall")
    solve = _of_inner("solve")
    restricted_fits = _of_inner("restricted_fits")
    criterion = _of_inner("criterion")
    statistic = _of_inner("statistic")
    is_discrete = _of_inner("is_discrete")
    own_tests = _of_inner("own_tests")
    own_checks = _of_inner("own_checks")
    saved_goodness = _of_inner("saved_goodness")

    def refusal(self, ability: Ability) -> Unsupported | None:
        return self.inner.refusal(ability) or super().refusal(ability)

    @property
    def direct(self) -> Estimator:
        return replace(self, inner=self.inner.direct)

    def auxiliary_regressions(self, design: Design) -> dict[str, tuple[str, Estimator]]:
        inner = self.inner.auxiliary_regressions(design)
        return {name: (formula, replace(self, inner=estimator)) for name, (formula, estimator) in inner.items()}


def _read_estimator(saved: dict[str, Any], known: Known) -> object:
    kind = known["estimators"][saved["name"]]
    return record(kind, **kind.saved_options).read(saved["options"], known)


def _write_estimator(estimator: Estimator) -> Record:
    return {"name": estimator.name, "options": record(type(estimator), **estimator.saved_options).write(estimator)}


ESTIMATOR = Kind(_read_estimator, _write_estimator)
