"""The saved file: its envelope, and the fields of a fit. An estimator declares its own options and state."""

import hashlib
import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.errors import ModelFileError, Note
from ..core.front import spelt
from ..core.result import plain
from ..core.schema import (
    COUNT,
    FLAG,
    NUMBER,
    TEXT,
    UNBOUNDED,
    Kind,
    Known,
    Record,
    array,
    indices,
    mapping_of,
    optional,
    record,
    require,
    tuple_of,
    typed,
)
from ..core.writing import atomically
from ..inference.abilities import Ability
from ..inference.covariance import Errors, PrewhitenedErrors, Vcov, Wald
from ..inference.generalised import GeneralisedGoodness
from ..inference.satterthwaite import Satterthwaite
from ..inference.solution import Convergence, Solution
from ..inference.variance_parameters import VarianceParameters
from ..numerics.factor import Factor
from ..numerics.moments import Moments, Profile
from ..numerics.types import Array
from ..solvers.driver import History
from ..solvers.penalties import PENALTY
from .estimator import ESTIMATOR, Estimator
from .fitted import FittedModel
from .migration import VERSION, migrate
from .saved_design import DESIGN

FORMAT = "leastwise-model"
_DAMAGE = (KeyError, TypeError, ValueError, IndexError, AttributeError, ArithmeticError, RecursionError)


def checksum(model: object) -> str:
    """A hash of the values alone, so that spacing, key order and 1 for 1.0 make no difference."""
    values = json.loads(json.dumps(model), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def write_file(model: Record, path: str | os.PathLike[str], inputs: Sequence[str]) -> None:
    """Write a model's record whole or not at all, and never over one of the `inputs`."""
    model = plain(model)
    document = {"format": FORMAT, "version": VERSION, "checksum": checksum(model), "model": model}
    with atomically(path, inputs=inputs) as file:
        file.write(json.dumps(document, allow_nan=False).encode() + b"\n")


@contextmanager
def opened_file(path: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """A model's record, in the current version. Whatever goes wrong in using it becomes an error naming the file."""
    name = os.fspath(path)
    document = _read_document(name)
    try:
        version = typed(document["version"], int)
        if version > VERSION:
            raise ModelFileError(
                f"{name} has format version {version}, from a newer leastwise; this one reads up to "
                f"version {VERSION}. Upgrade leastwise."
            )
        model = typed(document["model"], dict)
        require(version >= 1 and document["checksum"] == checksum(model), "its checksum does not match")
        require(model["kind"] in ("fit", "classifier"), "it holds no known kind of model")
        with np.errstate(all="ignore"):
            migrate(model, version)
            yield model
    except ModelFileError:
        raise
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).removesuffix(".")
        raise ModelFileError(f"{name} is damaged: {cause}. Save the model again.") from None


def _read_document(name: str) -> dict[str, Any]:
    try:
        with open(os.path.expanduser(name), "rb") as file:
            is_object = file.peek().lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
            document = json.loads(file.read() if is_object else file.read(4096))  # data given by mistake may be huge
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {name}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise ModelFileError(f"{name} is not JSON: it is damaged, cut short, or not a saved model.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{name} is not a leastwise model. Write one with {spelt('fit.save()', '--save')}.")
    return document


def _rounded_outward(limits: Array) -> Array:
    """Each column's range widened by up to a sixtieth, so that it shows no training value."""
    width = -limits.sum(axis=0)
    step = 2.0 ** np.floor(np.log2(np.where(width > 0, width, 1.0) / 60))
    return np.where(width > 0, np.ceil(limits / step - 1) * step, limits)


def _vcov(prewhitened: bool, errors: dict[str, Any], **others: Any) -> Vcov:
    return Vcov(errors=(PrewhitenedErrors if prewhitened else Errors)(**errors), **others)


def _wald(f: float, infinite: bool, df: int, df_resid: float) -> Wald:
    return Wald(math.inf if infinite else f, df, df_resid)


# The axis "slots" runs over the coefficients, the intercept's included. The columns with the response are as many.
NOTES = tuple_of(record(Note, code=TEXT, message=TEXT, warn=FLAG))
_LIMITS = replace(array(2, "slots"), write=_rounded_outward)
_PROFILE = record(
    Profile,
    n=COUNT.where(lambda n: 0 < n < 2**62, "a count is out of range"),
    weight=NUMBER.where(lambda weight: weight > 0, "a count is out of range"),
    log_weight=NUMBER,
    mean=array("slots"),
    squares=array("slots"),
    with_response=array("slots"),
    limits=_LIMITS,
)
_MOMENTS = record(
    Moments,
    table=array(2, "slots and 1", "slots and 1"),
    n=COUNT,
    log_weight=NUMBER,
    noise=array("slots"),
    limits=_LIMITS,
    rounding=optional(array("slots")),
)
_FACTOR = record(
    Factor,
    coef=array(2, "slots"),
    columns=indices("rank", below="slots"),
    basis=array(2, "rank", "slots"),
    scale=array("rank"),
    effects=array("rank"),
    aliased=indices("aliases", below="slots"),
    aliases=array("aliases", "slots"),
    rss=NUMBER,
)
_HISTORY = record(
    History,
    iteration=indices("iterations"),
    objective=array("iterations"),
    gradient_norm=array("iterations"),
    step_norm=array("iterations"),
    seconds=array("iterations"),
    coef=array("iterations", "slots"),
)
_SATTERTHWAITE = record(
    Satterthwaite,
    signs=array("signs"),
    expected=array("rank", "rank"),
    own=array(-1, "rank", "rank"),
    loadings=array(-1, "signs", "rank"),
    self_pairs=array(-1, "rank", "rank"),
    influential=array(-1, "signs", "rank"),
)
VARIANCE_PARAMETERS = record(
    VarianceParameters,
    derivatives=array(-1, "rank", "rank"),
    covariance=array(-1, -1),
    adjusted=optional(array("rank", "rank")),
).where(lambda own: own.covariance.shape == (len(own.derivatives),) * 2, "the variance parameters are amiss")
GENERALISED_GOODNESS = record(
    GeneralisedGoodness,
    n=COUNT,
    df_model=NUMBER,
    rss=NUMBER,
    centred=FLAG,
    log_weight=NUMBER,
    deviance=NUMBER,
    restricted=FLAG,
    variance_parameters=COUNT,
)
_DEGREES_OF_FREEDOM = Kind(
    read=lambda own, known: (VARIANCE_PARAMETERS if "derivatives" in own else _SATTERTHWAITE).read(own, known),
    write=lambda own: (_SATTERTHWAITE if isinstance(own, Satterthwaite) else VARIANCE_PARAMETERS).write(own),
)
_VCOV = record(
    _vcov,
    prewhitened=FLAG.of(lambda vcov: isinstance(vcov.errors, PrewhitenedErrors)),
    errors=record(dict, kind=TEXT, df=UNBOUNDED, clusters=optional(tuple_of(COUNT)), lags=optional(COUNT)),
    variance=NUMBER,
    middle=optional(array("rank", "rank")).named("meat"),
    blind=optional(array(-1, "rank")).named("unestimated"),
    huge_scores=optional(array(-1, "rank")),
    satterthwaite=optional(_DEGREES_OF_FREEDOM),
    notes=NOTES,
)
_WALD = record(_wald, f=NUMBER, infinite=FLAG.of(lambda test: math.isinf(test.f)), df=COUNT, df_resid=NUMBER)


def _solution_kind(estimator: Estimator) -> Kind:
    return record(
        Solution,
        coef=array(2, "slots"),
        goodness=estimator.saved_goodness,
        profile=_PROFILE,
        moments=optional(_MOMENTS),
        factor=optional(_FACTOR),
        unit_variances=optional(array("slots")),
        log_determinant=optional(NUMBER),
        penalty=optional(PENALTY),
        convergence=record(Convergence, name=TEXT, iterations=COUNT, converged=FLAG, duality_gap=optional(NUMBER)),
        trace=optional(_HISTORY).named("history"),
        state=estimator.saved_state,
    )


def _write_fit(model: FittedModel) -> Record:
    model.require(Ability.SAVING)
    return {
        "kind": "fit",
        "design": DESIGN.write(model),
        "terms": model.design.names,
        "estimator": ESTIMATOR.write(model.estimator),
        **_solution_kind(model.estimator).write(model.solution),
        **_OF_MODEL.write(model),
    }


def _read_fit(saved: dict[str, Any], known: Known) -> FittedModel:
    """Read a saved fit. From `known` it takes only "estimators": their classes, by name."""
    terms = tuple_of(TEXT).read(saved["terms"], known)
    known = {"estimators": known["estimators"], "terms": terms, "slots": len(terms), "slots and 1": len(terms) + 1}
    known["design"], options = DESIGN.read(saved["design"], known)
    estimator = ESTIMATOR.read(saved["estimator"], known)
    solution = _solution_kind(estimator).read(saved, known)
    others = _OF_MODEL.read(saved, known)
    return FittedModel(
        design=known["design"], options=options, estimator=estimator, solution=solution, dataset=None, **others
    )


FIT = Kind(_read_fit, _write_fit)
_OF_MODEL = record(
    dict,
    covariance=_VCOV.named("vcov"),
    n_dropped=COUNT,
    rows_checksum=COUNT,
    level=NUMBER.where(lambda level: 0 < level < 1, "its level is out of range"),
    smearing=optional(NUMBER),
    notes=NOTES.named("sample_notes").of(lambda model: model.sample_notes + model.solution.notes),
    own_tests=mapping_of(_WALD),
    auxiliary_fits=optional(mapping_of(FIT)),
)
