"""Correct digits on NIST's Statistical Reference Datasets for linear regression.

    python benchmarks/accuracy.py FOLDER

FOLDER holds a NAME.csv for each problem and a certified.json that gives, by name, its formula, estimate and
std_error. The exit status is 1 if any has fewer than 13 digits.
"""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import leastwise as lw


def digits(found: Any, certified: Any) -> float:
    """The least log relative error; absolute where the certified value is 0."""
    certified = np.array(certified, float)
    errors = np.abs(found - certified) / np.where(certified, np.abs(certified), 1)
    return float(-np.log10(np.nan_to_num(errors, nan=1).max().clip(1e-15, 1)))


def main(folder: Path) -> int:
    worst = 15.0
    print("| Problem | Estimates | Standard errors |\n|---|---:|---:|")
    for name, problem in json.loads((folder / "certified.json").read_text()).items():
        with warnings.catch_warnings(action="ignore", category=lw.LeastwiseWarning):
            fit = lw.fit(problem["formula"], folder / f"{name}.csv")
        scores = digits(fit.coef, problem["estimate"]), digits(fit.std_error, problem["std_error"])
        print(f"| {name} | {scores[0]:.1f} | {scores[1]:.1f} |")
        worst = min(worst, *scores)
    return int(worst < 13)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
