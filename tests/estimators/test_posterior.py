"""A Gaussian prior: a known noise variance, the evidence, and the posterior as rows arrive."""

import json

import numpy as np
import pytest
from scipy import linalg, optimize, sparse, stats
from support import close, codes, command, dataset, eight, planted, x, y

import leastwise as lw


def marginal(X, y, prior_variance, variances, flat):
    """The density of the contrasts of y that are orthogonal to the columns with a flat prior."""
    contrasts = linalg.null_space(flat.T) if flat.size else np.eye(len(y))
    covariance = contrasts.T @ (np.diag(variances) + prior_variance * X @ X.T) @ contrasts
    return stats.multivariate_normal(cov=covariance).logpdf(contrasts.T @ y)


@pytest.mark.parametrize("other", ["mpg ~ hp | cyl", "mpg ~ wt | cyl[qsec]", "mpg ~ wt", "log(mpg) ~ wt | cyl"])
def test_a_comparison_says_when_the_evidence_cannot_rank_its_models(other):
    fits = [lw.fit(formula, dataset("mtcars"), penalty=lw.GaussianPrior(1)) for formula in ("mpg ~ wt | cyl", other)]
    assert ("different_evidence" in codes(lw.compare(fits))) == ("hp" not in other)


@pytest.mark.parametrize(
    ("shape", "hold"), [((30, 4), np.asarray), ((20, 300), np.asarray), ((30, 4), sparse.csr_array)]
)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_evidence_is_the_marginal_density(shape, hold, intercept, weighted, tmp_path):
    X, y = planted(*shape)
    w = np.linspace(2, 9, len(y)) if weighted else np.ones(len(y))
    flat = np.ones((len(y), int(intercept)))
    options = {"intercept": intercept, "weights": w if weighted else None}
    known = lw.fit(hold(X), y, penalty=lw.GaussianPrior(3, noise=0.25), **options)
    close(known.log_evidence, marginal(X, y, 0.25 / 3, 0.25 / w, flat))
    known.save(tmp_path / "model.json")
    close(lw.load(tmp_path / "model.json").log_evidence, known.log_evidence)

    best = optimize.minimize_scalar(lambda s: -marginal(X, y, np.exp(s) / 3, np.exp(s) * w.mean() / w, flat))
    close(lw.fit(hold(X), y, penalty=lw.GaussianPrior(3), **options).log_evidence, -best.fun)


def test_absorbed_effects_have_a_flat_prior():
    fit = lw.fit("y ~ x | g", eight(), penalty=lw.GaussianPrior(2, noise=0.1))
    dummies = 1.0 * (np.array(eight()["g"])[:, None] == np.array(list("abc")))
    close(fit.log_evidence, marginal(x[:, None], y, 0.05, np.full(8, 0.1), dummies))


def test_lambda_maximises_the_evidence_at_a_known_noise():
    X, y = planted(30, 4)
    w = np.linspace(2, 9, 30)
    best = optimize.minimize_scalar(lambda s: -marginal(X, y, 4 / np.exp(s), 4 / w, np.ones((30, 1))))
    fit = lw.fit(X, y, weights=w, penalty=lw.GaussianPrior(noise=4))
    close([fit.penalty.lam, fit.penalty.noise, fit.log_evidence], [np.exp(best.x), 4, -best.fun], 1e-6)


@pytest.mark.parametrize(("rows", "lam"), [(8, 3), (8, 0), (2, 0), (1, 3)])
def test_a_known_noise_gives_a_normal_posterior(rows, lam):
    A, w = np.c_[np.ones(8), x][:rows], x[:rows] + 1
    covariance = 0.25 * np.linalg.inv(A.T * w @ A + np.diag([0, lam]))
    mean = covariance @ (A.T * w @ y[:rows]) / 0.25
    fit = lw.fit("y ~ x", {"x": x[:rows], "y": y[:rows]}, weights=w, penalty=lw.GaussianPrior(lam, noise=0.25))
    z = stats.norm.ppf(0.975)
    close(fit.vcov, covariance)
    close([row.ci_high for row in fit.coefficients], mean + z * np.sqrt(covariance.diagonal()))
    new = np.array([1, 1.0])
    high = fit.predict_interval({"x": [1.0]}, weights=[2.0]).high
    close(high, [new @ mean + z * np.sqrt(new @ covariance @ new + 0.25 / 2)])
    assert not {"no_residual_df", "exact_fit"} & set(codes(fit))


def test_other_fits_have_no_evidence():
    for penalty in (None, lw.Ridge(1), lw.GaussianPrior(0, noise=1)):
        assert np.isnan(lw.fit("y ~ x", eight(), penalty=penalty).log_evidence)
    with pytest.raises(lw.OptionError, match="noise must be a number above 0"):
        lw.GaussianPrior(1, noise=0)


def test_the_command_takes_the_noise():
    arguments = ["fit", dataset("mtcars"), "mpg ~ wt", "--noise", "9"]
    printed = json.loads(command(*arguments, "--prior", "2", "--json").stdout)
    assert printed["log_evidence"] == lw.fit("mpg ~ wt", dataset("mtcars"), penalty=lw.GaussianPrior(2, 9)).log_evidence
    assert "--noise goes with --prior" in command(*arguments).stderr


def test_the_plot_shows_the_posterior_of_the_first_rows():
    (axes,) = lw.fit("y ~ x", eight(), penalty=lw.GaussianPrior(3, noise=0.25)).plot("posterior", of="x").axes
    seen, means = axes.lines[0].get_data()
    centred = [x[:n] - x[:n].mean() for n in range(1, 9)]
    close(seen, range(1, 9))
    close(means, [own @ y[: len(own)] / (own @ own + 3) for own in centred], atol=1e-14)
    band = axes.collections[0].get_paths()[0].vertices
    close(band[band[:, 0] == 1, 1].max(), stats.norm.ppf(0.975) * (0.25 / 3) ** 0.5)
    with pytest.raises(lw.OptionError, match="no prior"):
        lw.fit("y ~ x", eight()).plot("posterior")
