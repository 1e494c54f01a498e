"""What a fit may be asked for. An estimator has none of these abilities unless it claims them."""

from enum import Enum


class Ability(Enum):
    """The value names the ability in a refusal, and in the manual's table of what combines with what."""

    __hash__ = object.__hash__  # Enum's own is Python, and would show in the time of a small fit

    WEIGHTS = "Weights"
    """Its estimates follow `Block.weights`."""

    FREQUENCIES = "Frequencies"
    """Its estimates follow `Block.counts`."""

    SAMPLING = "Sampling weights and strata"
    """Its estimates do not depend on the scale of the weights, and its scores have the sandwich of a survey."""

    PREDICTION = "Predictions, scores, means and slopes"
    """Its link, applied to the linear predictor, predicts the response."""

    CLASSES = "Probabilities of several classes"
    """Its response is read as classes, and `State.class_coef` gives their linear predictors."""

    CONFIDENCE_INTERVAL = "Confidence intervals of predictions"
    """Its covariance covers all of the linear predictor."""

    PREDICTION_INTERVAL = "Prediction intervals"
    """A new response is its linear predictor plus a normal error, whose variance is σ² over the row's weight."""

    SMEARING = "Means of a response whose logarithm was fitted"
    """The mean of its back-transformed residuals turns a median into a mean."""

    TESTS = "Tests of coefficients"
    """Its estimates are about normal around the truth, with its covariance."""

    SUMS_OF_SQUARES = "Sums of squares and R-squared"
    """Its `Goodness` holds the weighted squares of its residuals."""

    SQUARED_ERROR = "Methods for squared error alone"
    """It minimises a weighted sum of squares plus any penalty, which is the problem of `model.objective`."""

    LIKELIHOOD = "A likelihood, AIC and BIC"
    """Its `Goodness` gives the log-likelihood at the estimates."""

    LIKELIHOOD_RATIO = "Likelihood-ratio tests and profile intervals"
    """`Estimator.restricted_fits` gives its least deviance under linear restrictions."""

    RATIOS = "Odds and rate ratios"
    """The exponential of a coefficient is the ratio that its link names."""

    SCORES = "Robust standard errors"
    """`Residuals.scores` are its own."""

    WEAK_INTERVAL = "Anderson-Rubin intervals"
    """Its `State` has the moments of its instruments."""

    KENWARD_ROGER = "Kenward-Roger errors"
    """`State.kenward_roger` holds its variance parameters, from REML."""

    RANDOM_EFFECTS = "Random effects and their variances"
    """Its `State` has them."""

    LEVERAGE = "Leverage"
    """`Residuals.leverage` is its own."""

    WILD_BOOTSTRAP = "The wild bootstrap"
    """Its fitted values are a projection of the response, so a new response needs no new fit."""

    INFLUENCE = "Measures of influence"
    """`Residuals.deleted` says what leaving out a row would do: exactly, under squared error."""

    RESIDUAL_CHECKS = "Checks of the residuals"
    """Its residuals are orthogonal to its columns, as the tests of least squares assume."""

    CORRELATED_CHECKS = "Checks of residuals that are correlated"
    """`State.precision` gives the covariance of its errors, from which the checks simulate."""

    NORMALITY_CHECK = "The check of normality"
    """Its errors are taken to be normal."""

    RESIDUAL_PLOTS = "Plots of the rows and their residuals"
    """Its `Residuals` are on the scale of its linear predictor."""

    STANDARDISED_RESIDUALS = "Standardised residuals"
    """It estimates the scale of its errors."""

    ROBUST_WEIGHTS = "Robust weights"
    """`Residuals.robust_weights` say what each row counted for."""

    SAVING = "Saving"
    """Its `saved_options`, `saved_state` and `saved_goodness` hold all that its fits need."""

    UPDATE = "An update"
    """Its estimates depend on the rows only through their moments, so it can be fitted without the rows."""
