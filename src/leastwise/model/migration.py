"""Bringing the JSON of an older saved model up to date. No other code knows what earlier versions wrote."""

import re
from typing import Any

import numpy as np

from ..data.columns import is_argument, restored
from ..formula.expansion import split
from ..formula.syntax import COMPARISONS, LOGIC, Chain, Node, names_in, parse_expression, walk

VERSION = 3

Json = dict[str, Any]

_NOTES_OF_COVARIANCES = ["no_errors", "undefined_errors", "full_leverage", "few_clusters", "undefined_test"]
_QUOTED_OR_LONG_INTEGER = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])(\d{16,})(?![\w.])""")


def migrate(model: Json, version: int) -> None:
    """Change a fit's or a classifier's record, in place, into what the current version would have written."""
    if version == VERSION:
        return
    for fit in model["fits"] if model["kind"] == "classifier" else [model]:
        _migrate_fit(fit)


def _migrate_fit(fit: Json) -> None:
    """Versions 1 and 2 gained keys without a change of number, so the keys that a file has say how old it is."""
    _migrate_design(fit["design"])
    _migrate_covariance(fit)
    _migrate_estimator(fit)
    if fit["moments"]:
        fit["moments"] |= {"rounding": fit["moments"].get("rounding")}
        fit["moments"] |= {key: fit["profile"][key] for key in ("n", "log_weight", "limits")}
    fit["log_determinant"] = None
    fit["own_tests"] = fit.pop("first_stage_tests", {})
    fit["auxiliary_fits"] = fit.pop("first_stages", {})
    for stage in (fit["auxiliary_fits"] or {}).values():
        _migrate_fit(stage)


def _migrate_covariance(fit: Json) -> None:
    covariance = fit["covariance"]
    covariance.setdefault("prewhitened", False)
    covariance.setdefault("huge_scores", None)
    codes = covariance.pop("note_codes", _NOTES_OF_COVARIANCES)
    covariance["notes"] = [note for note in fit["notes"] if note["code"] in codes]
    fit["notes"] = [note for note in fit["notes"] if note["code"] not in codes]
    flat = covariance.get("satterthwaite")
    covariance["satterthwaite"] = None
    if flat and (rank := len(flat["expected"])):
        rows = {"own": rank, "self_pairs": rank, "loadings": len(flat["signs"]), "influential": len(flat["signs"])}
        stacks = {key: np.reshape(flat[key], (-1, length, rank)).tolist() for key, length in rows.items()}
        covariance["satterthwaite"] = flat | stacks


def _migrate_estimator(fit: Json) -> None:
    """Least squares and its penalised forms were known by their penalty and solver alone."""
    solver = fit.pop("solver")
    penalty = fit["penalty"]
    if any(note["code"] == "evidence" for note in fit["notes"]):
        penalty = penalty | {"lam": None}
    name = "penalised" if penalty else "least-squares"
    estimator = fit.setdefault("estimator", {"name": name, "options": {"penalty": penalty, "solver": solver}})
    fit["state"] = estimator.pop("state", {})
    options = estimator["options"]
    if estimator["name"] in ("quantile", "Huber"):
        estimator["options"] = {"loss": {"name": estimator["name"].capitalize(), **options}, "penalty": None}
    if estimator["name"] == "fixed-effects":
        options["inner"]["options"]["solver"] = None
        fit["state"] |= {"slope_rank": 0, "slope_rank_is_exact": True}
        for factor in fit["state"]["factors"]:
            factor["slopes"] = None


def _migrate_design(design: Json) -> None:
    use = design["use"]
    use.setdefault("weights_are_expression", False)
    use |= {"is_survey": False, "strata": None}
    use.setdefault("weight_unit", 1.0)
    use.setdefault("panel", None)
    use.setdefault("timeline", None)
    use |= {"variance_by": None, "visits": None}
    use.setdefault("required", [])
    design.setdefault("arguments", [name for name in design["roles"] if is_argument(restored(name))])
    design["cuts_drop_rows"] = True
    design["untyped"] = []
    design["by_class"] = []
    if not design.pop("typed_columns", False):
        _keep_first_conditions(design)


def _keep_first_conditions(design: Json) -> None:
    """The first release compared only doubles and text, and dropped a row with a gap before it read any condition."""
    use = design["use"]
    design["formula"] = _with_integers_rounded(design["formula"])
    sides = split(design["formula"])
    expressions = [sides.response, sides.terms]
    if use["subset"]:
        use["subset"] = _with_integers_rounded(use["subset"])
        expressions.append(parse_expression(use["subset"]))
    design["untyped"] = _columns_under(COMPARISONS, expressions, design)
    use["required"] = list(dict.fromkeys([*use["required"], *_columns_under(LOGIC, expressions, design)]))


def _with_integers_rounded(text: str) -> str:
    return _QUOTED_OR_LONG_INTEGER.sub(lambda found: repr(float(found[1])) if found[1] else found[0], text)


def _columns_under(operators: tuple[str, ...], expressions: list[Node], design: Json) -> list[str]:
    nodes = (node for expression in expressions for node in walk(expression))
    read = {name for node in nodes if isinstance(node, Chain) and node.operator in operators for name in names_in(node)}
    return [name for name in design["roles"] if name in read]
