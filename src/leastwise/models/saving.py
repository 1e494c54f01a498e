"""Writing a model as JSON. `docs/model-format.md` describes every key."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import DataError, Note
from ..numerics.types import Array
from .fit import Fit
from .result import plain
from .writing import atomically

if TYPE_CHECKING:
    from .classifier import Classifier

FORMAT, VERSION = "leastwise-model", 1


def checksum(model: Any) -> str:
    """Of the values, so that spacing, key order and 1 for 1.0 make no difference."""
    values = json.loads(json.dumps(model), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def save(path: str | os.PathLike[str], record: dict[str, Any]) -> None:
    model = plain(record)
    document = {"format": FORMAT, "version": VERSION, "checksum": checksum(model), "model": model}
    with atomically(path) as file:
        file.write(json.dumps(document, allow_nan=False).encode() + b"\n")


def _blurred(limits: Array) -> Array:
    """Each column's range rounded outward by up to a sixtieth, so that it shows no training value."""
    width = -limits.sum(axis=0)
    step = 2.0 ** np.floor(np.log2(np.where(width > 0, width, 1.0) / 60))
    return np.where(width > 0, np.ceil(limits / step - 1) * step, limits)


def _notes(notes: tuple[Note, ...]) -> list[dict[str, Any]]:
    return [asdict(note) for note in notes]


def _options(options: Any, name: str) -> dict[str, Any]:
    return {"name": name, **{key: value for key, value in vars(options).items() if key != "start"}}


def fit_record(fit: Fit) -> dict[str, Any]:
    design, found, moments = fit._design, fit._estimate, fit._moments
    smearing = fit._smearing
    if design.log_response and fit._rows:
        with suppress(DataError):  # the rows have changed, which does not stop the rest from being saved
            smearing = fit._log_smearing
    record = fit._record()
    return {
        "kind": "fit",
        "design": {
            "formula": design.formula.text,
            "dot": design.formula.dot,
            "intercept": design.intercept,
            "matrix_width": design.matrix_width,
            "missing": design.missing,
            "target": design.target,
            "use": design.use,
            "roles": design.roles,
            "levels": design.levels,
            "state": design.state,
        },
        "terms": design.names,
        "coef": found.coef,
        "goodness": found.goodness,
        "profile": {**vars(fit._profile), "limits": _blurred(fit._profile.limits)},
        "moments": moments and {"table": moments.table, "noise": moments.noise},
        "factor": found.factor,
        "unit_variances": found.unit_variances,
        "covariance": fit._covariance,
        "penalty": record["penalty"],
        "solver": fit._solver and _options(fit._solver, fit._solver.name),
        "convergence": found.convergence,
        "trace": found.history,
        "n_dropped": fit.n_dropped,
        "rows_checksum": fit._checksum,
        "level": fit.level,
        "smearing": smearing,
        "notes": _notes(fit.notes),
    }


def classifier_record(model: "Classifier") -> dict[str, Any]:
    return {
        "kind": "classifier",
        "method": model.method,
        "classes": model.classes,
        "centroids": model.centroids,
        "fits": [fit_record(fit) for fit in model.fits],
        "train": {"confusion": model.train.confusion, "notes": _notes(model.train.notes)},
        "test": model.test and {"confusion": model.test.confusion, "notes": _notes(model.test.notes)},
        "notes": _notes(model.notes),
    }
