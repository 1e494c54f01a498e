"""Reading a saved model. Every value is checked for its type and shape; nothing is executed."""

import json
import os
from typing import Any

import numpy as np

from ..data.memory import MATRIX
from ..errors import ModelFileError, Note
from ..formula.design import CLASSES, Design, Use, matrix_formula
from ..formula.functions import is_learnt, poly_options
from ..formula.syntax import Call, walk
from ..formula.terms import parse_formula
from ..inference.covariance import Covariance, Errors
from ..inference.goodness import NAN, Goodness
from ..numerics.factor import Factor
from ..numerics.moments import Moments
from ..numerics.profile import Profile
from ..numerics.types import Array
from ..solvers.driver import History
from ..solvers.penalties import ElasticNet, GaussianPrior, Lasso, Penalty, Ridge
from .choices import SOLVERS
from .classifier import Accuracy, Classifier
from .estimate import Convergence, Estimate
from .fit import Fit
from .saving import FORMAT, VERSION, checksum

_DAMAGE = (KeyError, TypeError, ValueError, IndexError, AttributeError, ArithmeticError, RecursionError)


def load(path: str | os.PathLike[str]) -> Any:
    """The `Fit` or `Classifier` that `save` wrote."""
    name = os.fspath(path)
    try:
        with open(os.path.expanduser(name), "rb") as file:
            document = json.load(file)
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {name}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise ModelFileError(f"{name} is not JSON: it is damaged, cut short, or not a saved model.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{name} is not a leastwise model. Write one with --save, or with fit.save().")
    try:
        if _of(document["version"], int) > VERSION:
            raise ModelFileError(
                f"{name} has format version {document['version']}, from a newer leastwise; this one reads up to "
                f"version {VERSION}. Upgrade leastwise."
            )
        model = document["model"]
        _require(document["version"] >= 1 and document["checksum"] == checksum(model), "its checksum does not match")
        with np.errstate(all="ignore"):
            loaded = {"fit": _fit, "classifier": _classifier}[model["kind"]](model)
            repr(loaded)
    except ModelFileError:
        raise
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0].removesuffix(".")
        raise ModelFileError(f"{name} is damaged: {cause}. Save the model again.") from None
    return loaded


def _require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _of(value: Any, *kinds: type | None) -> Any:
    """A value of one of some types. Undefined numbers were written as null."""
    if float in kinds and (type(value) is int or (value is None and None not in kinds)):
        return NAN if value is None else value
    _require((None if value is None else type(value)) in kinds, f"{str(value)[:40]!r} has the wrong type")
    return value


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(_of(value, str) for value in _of(values, list))


def _array(values: Any, *shape: int) -> Array:
    """-1 stands for any length."""
    array = np.array(_of(values, list), float)
    if not array.size and 0 in shape:
        return array.reshape([max(length, 0) for length in shape])
    fits = array.ndim == len(shape) and all(wanted in (-1, length) for wanted, length in zip(shape, array.shape))
    _require(fits, f"an array has shape {array.shape}, not {shape}")
    return array


def _places(values: Any, width: int) -> Array:
    places = np.array([_of(value, int) for value in _of(values, list)], int)
    _require(((places >= 0) & (places < width)).all() and (np.diff(places) > 0).all(), "a column is out of range")
    return places


def _notes(records: Any) -> tuple[Note, ...]:
    return tuple(Note(_of(r["code"], str), _of(r["message"], str), _of(r["warn"], bool)) for r in _of(records, list))


def _design(record: dict[str, Any], names: tuple[str, ...]) -> Design:
    width, use = _of(record["matrix_width"], int, None), record["use"]
    if width is None:
        formula = parse_formula(_of(record["formula"], str), _texts(record["dot"]))
    else:
        formula = matrix_formula(_of(record["intercept"], bool))
    optional = {option: _of(use[option], str, None) for option in ("weights", "frequency", "subset", "order", "folds")}
    design = Design(
        formula,
        Use(clusters=_texts(use["clusters"]), **optional),
        {name: _of(role, str) for name, role in record["roles"].items()},
        {label: _texts(levels) for label, levels in record["levels"].items()},
        {text: tuple(_array(values, -1).tolist()) for text, values in record["state"].items()},
        width,
        _texts(record["missing"]),
        _of(record["target"], int, None),
    )
    _require(design.width + 1 == len(names) and design.names == names, "its terms are not those of its formula")
    _require({*design.roles.values()} <= {"number", "label", "auto", "key"}, "a column has an unknown role")
    _require({*formula.predictors, *design.use.roles} <= {*design.roles, "pi"}, "a column has no role")
    _require({*design.levels} <= {*formula.variables, CLASSES} - {MATRIX}, "it has levels of no variable")
    classes = len(design.levels.get(CLASSES, ()))
    _require(design.target in (range(classes + 1) if classes else [None]), "its target is out of range")
    for node in (formula.response, *formula.variables.values(), *formula.offsets):
        for call in walk(node):
            if isinstance(call, Call) and is_learnt(call):
                state, poly = design.state[str(call)], call.function == "poly"
                sizes = (state[1], *state[2 + len(state) // 2 - 1 :]) if poly else [1.0]
                expected = 2 * int(poly_options(call)[0]) + 3 if poly else 2
                _require(len(state) == expected and min(sizes) > 0, f"the state of {call} is wrong")
    return design


def _penalty(record: dict[str, Any]) -> Penalty:
    if record["name"] == "GaussianPrior":
        return GaussianPrior(_of(record["lam"], float))
    options = {name: record[name] for name in ("alpha", "standardize", "penalty_factor", "positive")}
    if record["name"] == "ElasticNet":
        return ElasticNet(l1_ratio=record["l1_ratio"], **options)
    return {"Ridge": Ridge, "Lasso": Lasso}[record["name"]](**options)


def _factor(record: dict[str, Any], width: int) -> Factor:
    columns, aliased = _places(record["columns"], width), _places(record["aliased"], width)
    rank = len(columns)
    basis = _array(record["basis"], 2, rank, width)
    scale, effects = _array(record["scale"], rank), _array(record["effects"], rank)
    aliases = _array(record["aliases"], len(aliased), width)
    return Factor(
        _array(record["coef"], 2, width), columns, basis, scale, effects, aliased, aliases, _of(record["rss"], float)
    )


def _covariance(record: dict[str, Any], rank: int) -> Covariance:
    errors, middle, blind = record["errors"], record["middle"], record["blind"]
    clusters = errors["clusters"] and tuple(_of(count, int) for count in errors["clusters"])
    return Covariance(
        Errors(_of(errors["kind"], str), _of(errors["df"], float), clusters, _of(errors["lags"], int, None)),
        _of(record["variance"], float),
        None if middle is None else _array(middle, rank, rank),
        None if blind is None else _array(blind, -1, rank),
    )


def _history(record: dict[str, Any], width: int) -> History:
    count = len(iteration := _places(record["iteration"], 2**62))
    lines = (_array(record[name], count) for name in ("objective", "gradient_norm", "step_norm", "seconds"))
    return History(iteration, *lines, _array(record["coef"], count, width))  # type: ignore[call-arg]


def _fit(record: dict[str, Any]) -> Fit:
    design = _design(record["design"], _texts(record["terms"]))
    width, stored, good, run = design.width + 1, record["profile"], record["goodness"], record["convergence"]
    n, log_weight = _of(stored["n"], int), _of(stored["log_weight"], float)
    _require(
        0 < n < 2**62 and _of(stored["weight"], float) > 0 and 0 < _of(record["level"], float) < 1,
        "a count is out of range",
    )
    mean, squares, with_response = (_array(stored[name], width) for name in ("mean", "squares", "with_response"))
    profile = Profile(n, stored["weight"], log_weight, mean, squares, with_response, _array(stored["limits"], 2, width))
    moments = factor = None
    if (kept := record["moments"]) is not None:
        moments = Moments(
            _array(kept["table"], 2, width + 1, width + 1), n, log_weight, _array(kept["noise"], width), profile.limits
        )
    if record["factor"] is not None:
        factor = _factor(record["factor"], width)
    df, rss, explained = (_of(good[name], float) for name in ("df_model", "rss", "explained"))
    found = Estimate(
        _array(record["coef"], 2, width),
        Goodness(n, df, rss, explained, _of(good["centred"], bool), log_weight),
        None if record["penalty"] is None else _penalty(record["penalty"]),
        Convergence(
            _of(run["name"], str),
            _of(run["iterations"], int),
            _of(run["converged"], bool),
            _of(run["duality_gap"], float, None),
        ),
        factor,
        None if record["trace"] is None else _history(record["trace"], width),
        None if record["unit_variances"] is None else _array(record["unit_variances"], width),
    )
    options = dict(_of(record["solver"], dict, None) or {})
    solver = SOLVERS[options.pop("name")](**options) if options else None
    covariance = _covariance(record["covariance"], len(factor.columns) if factor else 0)
    counts = _of(record["n_dropped"], int), _of(record["rows_checksum"], int)
    level, notes, smearing = record["level"], _notes(record["notes"]), _of(record["smearing"], float, None)
    return Fit(design, found, profile, moments, None, solver, covariance, *counts, level, notes, smearing)


def _classifier(record: dict[str, Any]) -> Classifier:
    fits = tuple(map(_fit, _of(record["fits"], list)))
    classes = [_of(label, str, int, float, bool) for label in _of(record["classes"], list)]
    count, by_centroid = len(classes), {"centroid": True, "indicator": False}[record["method"]]
    _require(len(fits) == (1 if by_centroid else count), "it has the wrong number of regressions")
    _require(
        all(fit.terms == fits[0].terms and len(fit._design.levels[CLASSES]) == count for fit in fits),
        "its regressions differ",
    )

    def accuracy(part: dict[str, Any]) -> Accuracy:
        return Accuracy(classes, _array(part["confusion"], count, count).astype(int), _notes(part["notes"]))

    centroids = _array(record["centroids"], count) if by_centroid else None
    test = None if record["test"] is None else accuracy(record["test"])
    return Classifier(
        record["method"], classes, centroids, fits, accuracy(record["train"]), test, _notes(record["notes"])
    )
