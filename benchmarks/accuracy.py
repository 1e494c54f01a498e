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


def repeated(problem: dict[str, Any], path: Path) -> float:
    """The digits of the worst estimate when the rows are repeated to a million, in turn or each in a run."""
    table = np.genfromtxt(path, delimiter=",", names=True)
    copies = 1_000_000 // len(table)
    long_tables = np.tile(table, copies), np.repeat(table, copies)
    fits = (lw.fit(problem["formula"], {name: rows[name].copy() for name in rows.dtype.names}) for rows in long_tables)
    return min(digits(fit.coef, problem["estimate"]) for fit in fits)


def main(folder: Path) -> int:
    warnings.simplefilter("ignore", lw.LeastwiseWarning)
    failed = False
    print("| Problem | Estimates | Standard errors | Estimates, in 1,000,000 rows |\n|---|---:|---:|---:|")
    for name, problem in json.loads((folder / "certified.json").read_text()).items():
        path = folder / f"{name}.csv"
        fit = lw.fit(problem["formula"], path)
        scores = digits(fit.coef, problem["estimate"]), digits(fit.std_error, problem["std_error"])
        print(f"| {name} | {scores[0]:.1f} | {scores[1]:.1f} | {repeated(problem, path):.1f} |")
        failed |= min(scores) < 13
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
