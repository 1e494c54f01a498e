"""Generalised least squares. Its other files are loaded only when one is fitted or read."""

from dataclasses import dataclass
from typing import Any, ClassVar

from ...core.errors import OptionError, Unsupported, counted, require_choice
from ...core.front import option, options
from ...core.schema import FLAG, TEXT, Kind, optional
from ...data.columns import shown
from ...dataset.dataset import Dataset
from ...dataset.options import RowOptions
from ...dataset.sample import Sample
from ...formula.design import Design
from ...formula.terms import Formula, SpecialTerm
from ...inference.abilities import Ability
from ...inference.covariance import Covariance
from ...inference.solution import Solution
from ...model.estimator import Description, Tests
from ...numerics.parallel import serial_blas
from ..by_likelihood import ByLikelihood

_CORRELATIONS = {"ar1": "AR(1)", "compound": "equally correlated", "unstructured": "unstructured"}


@dataclass(frozen=True)
class GeneralisedLeastSquares(ByLikelihood):
    """y = Xb + e, with normal errors that are correlated within units, or whose variances differ by group."""

    name = "gls"
    special_terms = frozenset({SpecialTerm.OFFSET})

    correlation: str | None = None
    variance_by: str | None = None  # these three name columns
    order: str | None = None
    panel: str | None = None

    @staticmethod
    def of(correlation: str | None, rows: RowOptions, reml: bool) -> "GeneralisedLeastSquares":
        """The estimator that some options ask for. It keeps only the columns that its correlations go by."""
        require_choice("correlation", correlation, [*_CORRELATIONS, None])
        asked = options(correlation=correlation)
        if correlation in ("compound", "unstructured") and not rows.panel:
            raise OptionError(f"{asked} needs the column of each row's unit: give it as {option('panel')}.")
        if not rows.order and (correlation == "unstructured" or (correlation == "ar1" and rows.panel)):
            raise OptionError(f"{asked} needs the column of each row's visit or time: give it as {option('order')}.")
        is_implied = correlation == "unstructured" and rows.variance_by == rows.order
        return GeneralisedLeastSquares(
            correlation,
            variance_by=None if is_implied else rows.variance_by,
            order=rows.order if correlation in ("ar1", "unstructured") else None,
            panel=rows.panel if correlation else None,
            reml=reml,
        )

    @property
    def title(self) -> str:
        return "generalised least squares" + ("" if self.reml else " by maximum likelihood")

    @property
    def abilities(self) -> frozenset[Ability]:
        return super().abilities if self.correlation else super().abilities | {Ability.FREQUENCIES}

    @property
    def remedies(self) -> dict[Ability, str]:
        clusters = options(cluster=shown(self.panel)) if self.panel else option("cluster")
        is_series = self.correlation and not self.panel
        robust = f"Leave out {option('correlation')} for those." if is_series else f"Use {clusters} instead."
        return super().remedies | {
            Ability.FREQUENCIES: "Correlated errors need a row for each observation.",
            Ability.SCORES: robust,
        }

    def require_takes(self, formula: Formula, options: RowOptions) -> None:
        super().require_takes(formula, options)
        has_other_order = self.correlation == "ar1" and options.order != self.order
        if has_other_order or (self.correlation and options.panel != self.panel):
            changed = option("order" if has_other_order else "panel")
            raise Unsupported(f"Another {changed}", self.title, "The estimates depend on it, so fit again.")

    @property
    def default_covariance(self) -> Covariance:
        from .errors import ModelBased

        return ModelBased()

    def own_covariance(self, errors: str | None, clusters: tuple[str, ...]) -> Covariance | None:
        if clusters and self.correlation and not self.panel:
            remedy = f"If the rows are of several units, name those with {option('panel')}."
            raise Unsupported(option("cluster"), "one series of correlated errors", remedy)
        from .errors import ByCluster

        return ByCluster.of(errors, clusters, self.title)

    def groups(self, design: Design) -> tuple[str, ...]:
        return (self.panel,) if self.panel else ()

    def arguments(self) -> dict[str, Any]:
        """The columns that it goes by are among the options of the rows."""
        correlation: dict[str, Any] = {"correlation": self.correlation} if self.correlation else {}
        return correlation | super().arguments()

    def sample(self, dataset: Dataset) -> Sample:
        if self.correlation and dataset.source.distributed:
            raise Unsupported(option("correlation"), "Dask", "Give the files themselves, which may exceed memory.")
        from .fitting import with_visits

        return super().sample(with_visits(dataset) if self.correlation == "unstructured" else dataset)

    def solve(self, sample: Sample) -> Solution:
        from .fitting import solve_generalised
        from .layout import Layout

        assert sample.dataset
        layout = Layout.of(sample.dataset, self.correlation, self.variance_by, self.order, self.panel)
        with serial_blas():  # its matrices are many and small
            return solve_generalised(sample, layout, self.reml)

    def describe(self, design: Design, solution: Solution, tests: Tests) -> Description:
        from .state import state_of

        state = state_of(solution)
        correlations = state.covariance.structure.reported(state.layout.visits.names)
        parts = []
        if self.correlation:
            units = counted(state.units, "unit")
            over = f" over {shown(self.order)}" if self.order else "" if self.panel else " in the order of the rows"
            within = f" within {shown(self.panel)} ({units})" if self.panel else ""
            parts.append(f"{_CORRELATIONS[self.correlation]}{over}{within}")
        if self.variance_by:
            parts.append(f"a variance for each {shown(self.variance_by)}")
        return Description(
            heading=f"Generalised least squares by {self.method}",
            setting=[f"Errors: {'; '.join(parts)}"],
            measures={"Correlation": correlations[0].value} if len(correlations) == 1 else {},
        )

    def statistics(self, design: Design, solution: Solution, tests: Tests) -> dict[str, Any]:
        from .state import state_of

        state = state_of(solution)
        return super().statistics(design, solution, tests) | {
            "sigma": state.sigma,
            "correlation": self.correlation,
            "variance_by": self.variance_by,
            "n_units": state.units,
        }

    saved_options: ClassVar = {
        "correlation": optional(TEXT).where(lambda name: name in (*_CORRELATIONS, None), "its correlation is unknown"),
        "variance_by": optional(TEXT),
        "order": optional(TEXT),
        "panel": optional(TEXT),
        "reml": FLAG,
    }

    @property
    def saved_state(self) -> Kind:
        from .state import saved_state

        return saved_state(self.correlation)
