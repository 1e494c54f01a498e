"""Do the terms overlap? Variance inflation factors, generalised to terms of several columns (Fox and Monette)."""

import numpy as np

from ..errors import listed
from ..numerics.factor import factorise
from ..numerics.types import Array
from .finding import Finding, Group, Subject

TEST = "VIF (GVIF for terms of several columns)"


def _inflation(subject: Subject, groups: list[Group]) -> tuple[list[float], Array]:
    """Each term's GVIF in a model of these terms, and a root of the inverse correlation matrix."""
    estimable = set(subject.factor.columns.tolist())
    columns = [j for group in groups for j in group.columns if j in estimable]
    moments = subject.moments.select([*(j - 1 for j in columns), len(subject.moments.mean) - 1])
    factor = factorise(moments, intercept=True)
    root = factor.root[1:, 1:] * np.sqrt(np.abs(moments.cross.diagonal()[:-1]))[:, None]
    place = {j: i for i, j in enumerate(columns) if i + 1 not in factor.aliased}
    found = []
    for group in groups:
        own = [place[j] for j in group.columns if j in place]
        if len(own) < 2:
            found.append(float(root[own[0]] @ root[own[0]]) if own else np.nan)
            continue
        alone = factorise(moments.select([*own, len(columns)]), intercept=True)
        log_own = -2 * np.log(alone.scale[1:]).sum() - np.log(moments.cross.diagonal()[own]).sum()
        log_inverse = 2 * np.log(np.abs(np.linalg.qr(root[own].T).R.diagonal())).sum()
        found.append(float(np.exp(min(log_own + log_inverse, 700))))
    return found, root[list(place.values())]


def judge(subject: Subject) -> Finding:
    groups = subject.groups
    values, root = _inflation(subject, groups)
    sizes = np.linalg.svd(root, compute_uv=False) if root.size else np.array([np.nan])
    vif = dict(zip((group.name for group in groups), values))
    details = {"vif": vif, "condition_number": float(sizes[0] / sizes[-1])}
    aliased = set(subject.factor.aliased.tolist())
    if dependent := [group.name for group in groups if aliased.intersection(group.columns)]:
        advice = f"Other terms determine {listed(dependent)} exactly, wholly or in part. Remove one of them."
        return Finding(TEST, "fail", advice, details=details)
    if not root.size:
        return Finding(TEST, "undefined", "There are no predictors to overlap.", details=details)
    # Powers and interactions overlap with their own variables by nature, so only the simplest terms are judged.
    simplest: list[Group] = []
    covered: set[str] = set()
    for group in groups:
        if not group.reads <= covered:
            simplest.append(group)
            covered |= group.reads
    simplest = [_first_power(group, subject) for group in simplest]
    if simplest != groups:
        values = _inflation(subject, simplest)[0]
    worst, name = max((np.nan_to_num(v) ** (1 / len(g.columns)), g.name) for g, v in zip(simplest, values))
    if worst < 2:
        aside = ", powers and interactions of one variable aside" if simplest != groups else ""
        return Finding(TEST, "ok", f"The terms overlap little{aside}.", details=details)
    advice = (
        f"Overlap with other terms makes the standard error of {name} {worst**0.5:,.1f} times as large. Predictions "
        "are unharmed; to read single coefficients, drop or combine terms, or shrink them with --ridge."
    )
    return Finding(TEST, "caution" if worst <= 10 else "fail", advice, details=details)


def _first_power(group: Group, subject: Subject) -> Group:
    """A polynomial is judged by its linear column, as x + x^2 is."""
    polynomial = len(group.columns) > 1 and any(curve.column == group.columns[0] for curve in subject.curves)
    return Group(group.name, group.columns[:1], group.reads) if polynomial else group
