"""A fitted model. It stores what was computed, derives the rest, and hands each further job to its own module."""

import os
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Note, OptionError
from ..formula.design import Design
from ..formula.rows import SourceRows
from ..inference.anova import Tester
from ..inference.covariance import Covariance, Errors, Wald, complement
from ..inference.goodness import NAN
from ..inference.residuals import Lens
from ..inference.tails import t_critical, t_two_sided
from ..lazy import lazy
from ..numerics.affine import Whitener
from ..numerics.moments import Moments
from ..numerics.profile import Profile
from ..numerics.types import Array
from ..solvers.driver import Solver
from ..solvers.penalties import Penalty
from .estimate import Convergence, Estimate
from .result import Result, frame_of, frozen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .diagnosis import Checks, Influence
    from .pictures import Trace
    from .prediction import Interval
    from .scoring import Score
    from .testing import Anova, JointTest


@dataclass(frozen=True)
class Coefficient:
    term: str
    estimate: float
    std_error: float
    t: float
    p: float
    ci_low: float
    ci_high: float


def _from_goodness(name: str) -> Any:
    return property(lambda fit: getattr(fit._estimate.goodness, name))


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """The result of `lw.fit`. Arrays are in the order of `terms`, with NaN for what is undefined.

    Methods that read the training rows again take `data=` for a model that was loaded or updated.
    """

    _kind = "fit"
    _design: Design
    _estimate: Estimate
    _profile: Profile
    _moments: Moments | None
    _rows: SourceRows | None
    _solver: Solver | None
    _covariance: Covariance
    n_dropped: int
    _checksum: int
    level: float
    notes: tuple[Note, ...]
    _smearing: float | None = None  # as saved; with rows at hand it is computed on demand

    n = _from_goodness("n")
    df_resid = _from_goodness("df_resid")
    rss = _from_goodness("rss")
    sigma = _from_goodness("sigma")
    r_squared = _from_goodness("r_squared")
    adj_r_squared = _from_goodness("adj_r_squared")
    log_likelihood = _from_goodness("log_likelihood")
    aic = _from_goodness("aic")
    bic = _from_goodness("bic")

    @property
    def formula(self) -> str:
        return self._design.title

    @property
    def mse(self) -> float:
        return float(self.rss / self.n)

    @property
    def f(self) -> float:
        """The F statistic for all slopes being zero, under the fit's errors."""
        return self._overall.f

    @property
    def f_p(self) -> float:
        return self._overall.p

    @property
    def errors(self) -> Errors:
        return self._covariance.errors

    @property
    def penalty(self) -> Penalty | None:
        return self._estimate.penalty

    @property
    def solver(self) -> Convergence:
        return self._estimate.convergence

    @property
    def terms(self) -> list[str]:
        return list(self._design.names[self._shown])

    @lazy
    def coef(self) -> Array:
        return self._by_term(self._estimate.coef[0])

    @lazy
    def std_error(self) -> Array:
        """Standard errors, or under a `GaussianPrior` posterior standard deviations."""
        factor, unit = self._estimate.factor, self._estimate.unit_variances
        if factor:
            return self._by_term(self._covariance.deviations(factor.root))
        return self._by_term(
            np.sqrt(self._covariance.variance * (self._estimate.coef[0] * NAN if unit is None else unit))
        )

    @lazy
    def vcov(self) -> Array:
        if not (factor := self._estimate.factor):
            raise OptionError(
                "This fit has no covariance matrix: it has an L1 penalty, is wide or sparse, or diverged."
            )
        mask = self.std_error * 0.0
        return frozen(self._covariance.matrix(factor.root[self._shown]) + mask + mask[:, None])

    @lazy
    def standardized_coef(self) -> Array:
        """The change in standard deviations of the response for one standard deviation of each column."""
        spread = self._profile.spread(centred=True)
        return self._by_term(self._estimate.coef[0] * np.r_[NAN, spread[:-1]] / (spread[-1] or NAN))

    @lazy
    def coefficients(self) -> tuple[Coefficient, ...]:
        """The rows of the table."""
        coef, error, df = self.coef, self.std_error, self.errors.df
        t = coef / np.where((error > 0) & (self.penalty is None), error, NAN)
        reach = t_critical(self.level, df) * error
        columns = (coef, error, t, t_two_sided(t, df), coef - reach, coef + reach)
        return tuple(map(Coefficient, self.terms, *(column.tolist() for column in columns)))

    def __getitem__(self, term: str) -> Coefficient:
        from ..formula.hypotheses import find_term, no_such_term

        if (place := find_term(str(term), self.terms)) is None:
            raise OptionError(no_such_term(str(term), self.terms))
        return self.coefficients[place]

    def __iter__(self) -> Any:
        return iter(self.terms)

    def to_frame(self, library: str | None = None) -> Any:
        """The coefficient table in "pandas", "polars" or "pyarrow"; by default, the first that is installed."""
        return frame_of(self.coefficients, library)

    @lazy
    def fitted(self) -> Array:
        """One value for each input row, NaN where it was dropped."""
        return self._by_row[0]

    @lazy
    def residuals(self) -> Array:
        """The response less the fitted value, unweighted, for each input row."""
        return self._by_row[1]

    @lazy
    def trace(self) -> "Trace | None":
        """How an iterative solver got here; None for the direct one."""
        from .pictures import trace_of

        return trace_of(self)

    def predict(self, new: Any, *, back_transform: str | None = None, unseen: str = "error") -> Array:
        """One value for each row of `new`, NaN where a predictor is missing.

        back_transform: "median" or "mean", to undo a logarithm of the response.
        unseen: "nan" predicts NaN at a level that the model has not seen.
        """
        from .prediction import predict

        return predict(self, new, None, self.level, None, back_transform, unseen).mean

    def predict_interval(
        self,
        new: Any,
        kind: str = "prediction",
        level: float = 0.95,
        *,
        weights: Any = None,
        back_transform: str | None = None,
        unseen: str = "error",
    ) -> "Interval":
        """Predictions with an interval for a new observation, or with kind="confidence" for the mean."""
        from .prediction import predict

        return predict(self, new, kind or "", level, weights, back_transform, unseen)

    def score(
        self,
        new: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        back_transform: str | None = None,
        unseen: str = "error",
    ) -> "Score":
        """MAE, MSE, RMSE, RSS and R²: on new rows, or on the training rows under the fit's weights."""
        from .scoring import score

        return score(self, new, y, weights, back_transform, unseen)

    def check(self, data: Any = None, *, order: Any = None) -> "Checks":
        """Test the assumptions. `order` sorts the rows for the test of independence."""
        from .diagnosis import check

        return check(self, data, order)

    def influence(self, data: Any = None) -> "Influence":
        """Leverage, studentised residuals, Cook's distance, DFFITS and DFBETAS for each input row."""
        from .diagnosis import influence

        return influence(self, data)

    def anova(self, type: int = 2) -> "Anova":
        """An F test for each term: after those before it (1), all that don't contain it (2), or all others (3)."""
        from .testing import anova

        return anova(self, type)

    def test(self, *hypotheses: str) -> "JointTest":
        """A joint Wald test of linear hypotheses, such as "wt = 0" and "hp = 2 * disp"."""
        from .testing import joint_test

        return joint_test(self, hypotheses)

    def plot(self, kind: str = "fit", data: Any = None) -> "Figure":
        """One of "fit", "residuals", "qq", "scale", "leverage", "diagnostics", "partial" and "coefficients"."""
        from .pictures import plot

        return plot(self, kind, data)

    def report(self, path: str | os.PathLike[str], data: Any = None, *, command: str | None = None) -> None:
        """Write one self-contained HTML page. `command` replaces the call that it shows for reproducing the fit."""
        from .reporting import report

        report(self, path, data, command)

    def update(
        self, new: Any, y: Any = None, *, weights: Any = None, frequency: Any = None, errors: str | None = None
    ) -> "Fit":
        """The fit of all rows so far and these. A fit with robust errors needs errors="classical"."""
        from .updating import update

        return update(self, new, y, weights, frequency, errors)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `lw.load`. It holds no training rows."""
        from .saving import fit_record, save

        save(path, fit_record(self))

    def __getstate__(self) -> dict[str, Any]:
        """A pickled or copied fit leaves its rows behind, as a saved one does."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {"_rows": None}

    def _record(self) -> dict[str, Any]:
        names = "formula errors n n_dropped df_resid rss mse sigma r_squared adj_r_squared f f_p log_likelihood aic bic"
        record = {name: getattr(self, name) for name in [*names.split(), "level", "coefficients", "solver", "notes"]}
        penalty, use = self.penalty, self._design.use
        described = None if penalty is None else {"name": type(penalty).__name__, **asdict(penalty)}
        extras = {"f_df": self._overall.df, "centred": self._estimate.goodness.centred, "penalty": described}
        return record | extras | {"weights": use.weights, "frequency": use.frequency, "cluster": use.clusters}

    @property
    def _failures(self) -> list[Note]:
        """The notes that have to go with any later use of the estimates."""
        return [note for note in self.notes if note.code in ("diverged", "not_converged", "imprecise")]

    @property
    def _shown(self) -> slice:
        return slice(0 if self._design.intercept else 1, None)

    def _by_term(self, values: Array) -> Array:
        values = values.copy()
        if self._estimate.factor and self.penalty is None:
            values[self._estimate.factor.aliased] = NAN
        return frozen(values[self._shown])

    @property
    def _exact(self) -> bool:
        """Whether powers and products were formed in double-double, as later passes must then form them."""
        return bool(self._moments and self._moments.exact and not self._design.plain)

    @lazy
    def _whitener(self) -> Whitener | None:
        factor = self._estimate.factor
        return Whitener.of(factor, self._profile.mean, np.sqrt(self._profile.squares)) if factor else None

    @lazy
    def _lens(self) -> Lens:
        return Lens(self._estimate.coef, self._estimate.goodness, None if self.penalty else self._whitener)

    @lazy
    def _tester(self) -> Tester | None:
        factor = self._estimate.factor
        if self.penalty or not factor or self.errors.kind == "none":
            return None
        effects = factor.effects
        if self.solver.name != "direct":
            away = (self._estimate.coef[0] - factor.coef[0])[factor.columns]
            effects = effects + np.linalg.solve(factor.root[factor.columns], away)
        return Tester(factor, effects, self._covariance)

    @lazy
    def _overall(self) -> Wald:
        if not (tester := self._tester):
            return Wald(NAN, 0, NAN)
        basis = np.eye(len(tester.effects))[self._design.intercept :]
        if self._estimate.goodness.centred and not self._design.intercept:
            basis = complement(self._profile.mean[None, :-1] @ tester.factor.root[1:])
        return tester.within(basis)[1]

    @lazy
    def _by_row(self) -> Array:
        from .revisit import fitted_and_residuals

        return frozen(fitted_and_residuals(self))

    @lazy
    def _log_smearing(self) -> float:
        from .scoring import log_smearing

        return log_smearing(self) if self._smearing is None else self._smearing
