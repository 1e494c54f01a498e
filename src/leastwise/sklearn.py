"""Estimators for scikit-learn. Each keeps the leastwise result that it wraps."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

import leastwise as lw

from .errors import LeastwiseWarning, OptionError, missing_extra

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.model_selection import check_cv
    from sklearn.utils import check_array
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(missing_extra("sklearn", "leastwise.sklearn")) from error

__all__ = ["Classifier", "Regressor", "RegressorCV"]


class _Estimator(BaseEstimator):
    fit_intercept: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _named(self, X: Any) -> Any:
        """With feature names, columns that carry them into the fit's terms."""
        named = hasattr(self, "feature_names_in_") and isinstance(X, np.ndarray)
        named = named and not any(name[:1] + name[-1:] == "()" for name in self.feature_names_in_)
        return dict(zip(self.feature_names_in_, X.T)) if named else X

    def _training(self, X: Any, y: Any, weights: Any, numeric: bool) -> tuple[Any, Any, dict[str, Any]]:
        X, y = validate_data(self, X, y, accept_sparse="csr", y_numeric=numeric, dtype=[np.float64, np.float32])
        if weights is not None:
            weights = np.full(len(y), weights) if np.isscalar(weights) else check_array(weights, ensure_2d=False)
            if not weights.any():
                raise OptionError("sample_weight must hold at least one number that is not zero.")
        return self._named(X), y, {"weights": weights, "intercept": self.fit_intercept}

    def _new(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", reset=False, dtype=[np.float64, np.float32])


class _Linear(RegressorMixin, _Estimator):
    def _keep(self, fit: Any) -> Any:
        coef = np.nan_to_num(fit.coef) if fit.solver.converged else np.array(fit.coef)
        self.fit_, self.coef_ = fit, coef[int(self.fit_intercept) :]
        self.intercept_ = float(coef[0]) if self.fit_intercept else 0.0
        return self

    def predict(self, X: Any) -> Any:
        X = self._new(X)
        with warnings.catch_warnings():  # held-out rows nearly always pass the training range somewhere
            warnings.filterwarnings("ignore", "Extrapolation", LeastwiseWarning)
            return self.fit_.predict(X)


class Regressor(_Linear):
    """Least squares, or with `alpha` the lasso (`l1_ratio` 1), ridge (0) or an elastic net. `fit_` is the `lw.Fit`."""

    def __init__(
        self,
        alpha: float = 0.0,
        l1_ratio: float = 1.0,
        *,
        standardize: bool = True,
        positive: bool = False,
        solver: Any = None,
        fit_intercept: bool = True,
    ) -> None:
        self.alpha, self.l1_ratio, self.standardize, self.positive = alpha, l1_ratio, standardize, positive
        self.solver, self.fit_intercept = solver, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        X, y, options = self._training(X, y, sample_weight, numeric=True)
        penalty = lw.ElasticNet(self.alpha, self.l1_ratio, standardize=self.standardize, positive=self.positive)
        return self._keep(lw.fit(X, y, penalty=penalty, solver=self.solver, **options))


class RegressorCV(_Linear):
    """The same with α chosen by cross-validation, as `alpha_`. `path_` is the `lw.Path`.

    `cv` is a number of folds, "loo" for ridge, or a splitter whose test sets hold each row once.
    """

    def __init__(
        self,
        l1_ratio: float = 1.0,
        *,
        alphas: Any = None,
        cv: Any = 10,
        rule: str = "min",
        seed: int = 0,
        standardize: bool = True,
        positive: bool = False,
        fit_intercept: bool = True,
    ) -> None:
        self.l1_ratio, self.alphas, self.cv, self.rule, self.seed = l1_ratio, alphas, cv, rule, seed
        self.standardize, self.positive, self.fit_intercept = standardize, positive, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Any:
        X, y, options = self._training(X, y, sample_weight, numeric=True)
        cv = self.cv
        if len(y) == 1:
            raise OptionError("Cross-validation needs more than 1 sample.")
        if not isinstance(cv, int | np.integer | str):
            cv, groups = _fold_labels(check_cv(cv).split(y, y, groups), len(y)), None
        shape: dict[str, Any] = {"l1_ratio": self.l1_ratio, "standardize": self.standardize, "positive": self.positive}
        self.path_ = lw.path(X, y, alphas=self.alphas, cv=cv, seed=self.seed, groups=groups, **shape, **options)
        self.alpha_ = self.path_.alpha_min if self.rule == "min" else self.path_.alpha_1se
        return self._keep(self.path_.best(self.rule))


def _fold_labels(splits: Any, n: int) -> Any:
    labels = np.full(n, -1)
    for fold, (train, test) in enumerate(splits):
        if len(train) + len(test) != n or (labels[test] >= 0).any():
            labels[:] = -1
            break
        labels[test] = fold
    if (labels < 0).any():
        raise OptionError("cv must split the rows into folds, as KFold does. For other splits, use GridSearchCV.")
    return labels


class Classifier(ClassifierMixin, _Estimator):
    """Classification by regression, with the penalty of `Regressor`. `classifier_` is the `lw.Classifier`."""

    def __init__(
        self,
        method: str = "centroid",
        *,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        standardize: bool = True,
        solver: Any = None,
        fit_intercept: bool = True,
    ) -> None:
        self.method, self.alpha, self.l1_ratio, self.standardize = method, alpha, l1_ratio, standardize
        self.solver, self.fit_intercept = solver, fit_intercept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = replace(
            tags.classifier_tags, poor_score=self.method == "centroid"
        )  # on unordered classes
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        X, y, options = self._training(X, y, sample_weight, numeric=False)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        penalty = lw.ElasticNet(self.alpha, self.l1_ratio, standardize=self.standardize)
        self.classifier_ = lw.classify(X, y, method=self.method, penalty=penalty, solver=self.solver, **options)
        return self

    def predict(self, X: Any) -> Any:
        X = self._new(X)
        return self.classifier_.predict(X).astype(self.classes_.dtype)
