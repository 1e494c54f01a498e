"""Writes liml.json: LIML by linearmodels, and classical Anderson-Rubin sets by ivmodels. Run from this folder."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from ivmodels.tests import anderson_rubin_test, inverse_anderson_rubin_test
from linearmodels.iv import IVLIML

data = pd.read_csv("../../examples/cigarettes.csv")
y, price = np.log(data.packs), np.log(data.price / data.cpi)
income = np.log(data.income / data.population / data.cpi)
instruments = pd.DataFrame(
    {"sales": (data.taxs - data.tax) / data.cpi, "excise": data.tax / data.cpi, "year": data.year}
)
one = pd.DataFrame({"one": np.ones(len(data))})
models = {
    "y ~ inc | p ~ sales + excise + year": (one.assign(inc=income), price.rename("p")),
    "y ~ 0 + inc | p ~ sales + excise + year": (income.rename("inc"), price.rename("p")),
    "y ~ 1 | inc + p ~ sales + excise + year": (one, pd.DataFrame({"inc": income, "p": price})),
}
errors = {
    "classical": {"cov_type": "unadjusted"},
    "hc1": {"cov_type": "robust"},
    "cluster": {"cov_type": "clustered", "clusters": pd.factorize(data.state)[0]},
}
cases = []
for formula, (exogenous, endogenous) in models.items():
    for weights in (None, "size"):
        model = IVLIML(y, exogenous, endogenous, instruments, weights=weights and np.log(data.population))
        fits = {kind: model.fit(debiased=True, **options) for kind, options in errors.items()}
        std_error = {kind: fit.std_errors.tolist() for kind, fit in fits.items()}
        fit = fits["classical"]
        cases.append(
            {"formula": formula, "weights": weights, "kappa": fit.kappa, "coef": fit.params.tolist(), **std_error}
        )

arrays = {"Z": instruments.to_numpy()[:, :2], "X": price.to_numpy()[:, None], "y": y.to_numpy()}
arrays |= {"C": income.to_numpy()[:, None], "critical_values": "f"}
found = inverse_anderson_rubin_test(**arrays)
interval = {"ends": sorted(found._boundary().ravel().tolist()), "p": anderson_rubin_test(beta=np.zeros(1), **arrays)[1]}
Path("liml.json").write_text(json.dumps({"cases": cases, "interval": interval}) + "\n")
