"""A first design: column types and levels from the first rows, and the state of transforms from all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.columns import Batch, Labels, Role
from ..data.memory import MATRIX
from ..data.source import Source, fold
from ..errors import DataError, FormulaError
from ..numerics.block import Block
from ..numerics.factor import factorise
from ..numerics.moments import Moments
from ..numerics.profile import LARGEST
from .design import CLASSES, RESPONSE, Design, Use, parse_subset
from .evaluate import Evaluator, high
from .functions import is_learnt, poly_options
from .levels import arrange, see
from .rows import Reader, SourceRows
from .survey import no_rows
from .syntax import Call, Name, children, names_in, walk
from .terms import Formula, mentioned, parse_formula


def expand(text: str, source: Source, use: Use) -> Formula:
    """Parse a formula for a source. "." leaves out the response, and columns of weights or folds."""
    left, right = mentioned(text)
    spelling = {source.resolve(name): name for name in left + right if name != "." and _is_column(name, source)}
    if "." not in right:
        return parse_formula(text)
    apart = {fold(name) for name in (*left, use.weights, use.frequency, use.folds) if name}
    others = (name for name in source.names if fold(name) not in apart and name[:1] + name[-1:] != "()")
    return parse_formula(text, tuple(spelling.get(name, name) for name in others))


def _is_column(name: str, source: Source) -> bool:
    return name != "pi" or source.has(name)


def sketch(formula: Formula, use: Use, source: Source, classes: bool) -> Design:
    """A design with its column types and transforms learnt, and the levels of the first rows."""
    if use.subset and any(map(is_learnt, walk(parse_subset(use.subset)))):
        raise FormulaError("subset= cannot use center, scale or poly, which depend on the rows used.")
    roles: dict[str, Role] = dict(use.roles)
    for name in (*names_in(formula.response), *formula.predictors):
        labelled = name in formula.only_labels and roles.get(name, "key") == "key"
        roles[name] = "label" if labelled else "auto"
    if classes and isinstance(formula.response, Name):
        roles[formula.response.name] = "label"
    roles = {name: role for name, role in roles.items() if _is_column(name, source)}
    head = source.head(roles)
    if head is None:
        raise DataError(f"There are no rows in {source.title}.")
    categories: dict[str, Sequence[str]] = {CLASSES: ()} if classes else {}
    for name, column in head.columns.items():
        if roles[name] == "auto" and not (isinstance(column, Labels) and column.boolean):
            roles[name] = "label" if isinstance(column, Labels) else "number"
    for name in () if classes else names_in(formula.response):
        if roles.get(name) == "label" and isinstance(formula.response, Name):
            raise DataError(
                f"The response {'y' if name == RESPONSE else name!r} is text or categories, such as "
                f"{head.columns[name].names[0]!r}. To predict a class, use classify."
            )
    width = head.columns[MATRIX].shape[1] if MATRIX in roles else None
    design = Design(formula, use, roles, categories, {}, width, source.missing)
    if design.plain and "label" not in roles.values() and "auto" not in roles.values():
        return design
    design = replace(design, state=_learn_state(design, source, head))
    evaluator = Evaluator(Reader(design).frame(head), design.state)
    for label, node in formula.variables.items():
        value = None if label == MATRIX else evaluator.variable(node)
        if isinstance(value, Labels) and not (value.boolean and design.from_arrays):  # there, booleans are dummies
            categories[label] = ()
    design = replace(design, levels=categories)
    return replace(design, levels=arrange(design, see(design, evaluator)))


def _learn_state(design: Design, source: Source, head: Batch) -> dict[str, Sequence[float]]:
    """One pass learns all transforms whose arguments can already be computed."""
    formula = design.formula
    nodes = (formula.response, *formula.variables.values(), *formula.offsets)
    calls = {str(call): call for node in nodes for call in walk(node) if isinstance(call, Call) and is_learnt(call)}
    state: dict[str, Sequence[float]] = {}
    reader = Reader(replace(design, levels={}))
    while len(state) < len(calls):
        ready = {
            text: call
            for text, call in calls.items()
            if text not in state and all(str(n) in state for n in walk(children(call)[0]) if is_learnt(n))
        }
        state = state | _learn_calls(ready, state, SourceRows(source, reader), head)
    return state


def _learn_calls(calls: dict[str, Call], state: dict[str, Any], rows: SourceRows, head: Batch) -> dict[str, Any]:
    reader, frequency = rows.reader, rows.design.use.frequency
    frame = reader.frame(head)
    if not frame.size:
        frame = next((found for found in map(reader.frame, rows.batches()) if found.size), frame)
    if not frame.size:
        raise no_rows(rows.reduce_batches(lambda batch: reader.frame(batch).tally))
    scales = {}
    for text, call in calls.items():
        values = high(Evaluator(frame, state).numbers(call.arguments[0]))
        if np.abs(values).max() > LARGEST:
            raise DataError(f"{call.arguments[0]} is too large to square: the limit is {LARGEST:g}. Change the units.")
        scales[text] = float(np.median(values)), 2.0 ** int(np.frexp(np.ptp(values) or 1.0)[1])

    def summarise(batch: Batch) -> dict[str, Moments] | None:
        frame, found = reader.frame(batch), {}
        evaluator = Evaluator(frame, state, exact=True)
        for text, call in calls.items() if frame.size else ():
            u = (high(evaluator.numbers(call.arguments[0])) - scales[text][0]) / scales[text][1]
            powers = evaluator.powers(u, int(poly_options(call)[0]) if call.function == "poly" else 1)
            block = Block([*map(high, powers), u], frame.size, low={j: p[1] for j, p in enumerate(powers) if j})
            block.counts = frame.weights(frequency, True) if frequency else None
            found[text] = Moments.of(block, exact=True)
        return found

    return {
        text: _state(calls[text], *scales[text], moments) for text, moments in rows.reduce_batches(summarise).items()
    }


def _state(call: Call, centre: float, unit: float, moments: Moments) -> tuple[float, ...]:
    """From the moments of the powers of (x − centre)/unit, what `evaluate` needs."""
    if call.function != "poly":
        spread = unit * (moments.cross[0, 0] / max(moments.n - 1, 1)) ** 0.5
        if call.function == "scale" and not spread:
            raise DataError(f"{call} is undefined: {call.arguments[0]} is the same in every row used.")
        return float(centre + unit * moments.mean[0]), float(spread)
    factor = factorise(moments, intercept=True)
    if len(factor.aliased):
        raise DataError(
            f"{call} needs more distinct values of {call.arguments[0]} than its degree. "
            f"These rows allow degree {factor.aliased[0] - 1} at most."
        )
    shifts = -np.diff(np.r_[0.0, factor.basis[0].diagonal(-1)])
    return centre, unit, *shifts.tolist(), *(factor.scale**-2).tolist()
