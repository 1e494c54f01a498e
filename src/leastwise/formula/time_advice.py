"""Advice for models over time: the same model in differences, and what to do about lags of the response."""

from collections.abc import Iterable

from ..core.errors import FormulaError, Note
from ..core.front import options, quoted
from ..data.columns import fold, is_argument, shown
from .design import Design
from .expansion import TermLabels
from .functions import is_basis, is_learnt
from .special_terms import Shifted
from .syntax import Name, Node, names_in, walk
from .terms import Formula, parse_formula


def in_differences(design: Design, order: str | None) -> str | None:
    """The formula for the changes from period to period; None if it cannot be written."""
    return None if design.from_arrays else _if_valid(_differenced(design, design.formula.terms, order))


def _differenced(design: Design, terms: Iterable[TermLabels], order: str | None) -> str:
    """Categories stay, as seasons should, and a trend becomes the intercept."""
    formula = design.formula
    written = [] if formula.intercept or formula.absorbed else ["0"]
    for term in terms:
        numbers = [formula.variables[label] for label in term if label not in design.levels]
        changes = [f"diff({part})" for node in numbers for part in _plain_parts(node) if names_in(part) != [order]]
        categories = [str(formula.variables[label]) for label in term if label in design.levels]
        if changes or categories:
            written.append(":".join([*changes, *categories]))
    written += [f"offset(diff({offset.value}))" for offset in formula.offsets]
    return f"diff({_plain_parts(formula.response)[0]}) ~ {' + '.join(dict.fromkeys(written)) or '1'}"


def _if_valid(text: str) -> str | None:
    try:
        parse_formula(text)
    except FormulaError:  # as when the differences would be nested too deep
        return None
    return text


def _plain_parts(node: Node) -> list[Node]:
    """An expression or, if it has a basis or a learnt transform, which diff() does not take, its columns."""
    if any(is_basis(part) or is_learnt(part) for part in walk(node)):
        return list({part.name: part for part in walk(node) if isinstance(part, Name)}.values())
    return [node]


def _origins(formula: Formula, node: Node) -> list[tuple[str, int]]:
    """The data's own columns that an expression reads, each with how many steps back."""
    derived: dict[str, tuple[str, int]] = {}
    for shift in formula.shifts:
        column, offset = derived.get(shift.column, (shift.column, 0))
        derived[shift.name] = (column, offset + shift.offset)
    return [derived.get(name, (name, 0)) for name in names_in(node)]


def _steps_before_response(formula: Formula, node: Node) -> int:
    """How much further back than the response an expression reads one of its columns; 0 if it does not."""
    response = _origins(formula, formula.response)
    nearest = {column: min(offset for other, offset in response if other == column) for column, _ in response}
    return max([0, *(offset - nearest[column] for column, offset in _origins(formula, node) if column in nearest)])


def next_response_lag(formula: Formula) -> str | None:
    """The term that reaches one step further back than the terms do; None if they hold no lag of the response."""
    if not formula.shifts:
        return None
    reach = max((_steps_before_response(formula, node) for node in formula.term_variables.values()), default=0)
    if not reach:
        return None
    own_reach = _steps_before_response(formula, formula.response)
    return f"lag({_plain_parts(formula.response)[0]}, {max(reach - own_reach, 0) + 1})"


def _response_lags(formula: Formula) -> list[TermLabels]:
    """The terms that hold a lag of the response, and are not instrumented."""
    lags = {label for label, node in formula.variables.items() if _steps_before_response(formula, node)}
    return [term for term in formula.exogenous if lags.intersection(term)]


def _is_unit(columns: Iterable[str], panel: str) -> bool:
    return list(map(fold, columns)) == [fold(panel)]


def instrumented_differences(design: Design, order: str | None, panel: str) -> str | None:
    """Anderson and Hsiao's form of a model with a lagged response and unit effects; None if it cannot be written."""
    formula = design.formula
    lagged = _response_lags(formula)
    if formula.instruments or formula.slope_nodes or is_argument(panel) or any(len(term) > 1 for term in lagged):
        return None
    endogenous = []
    instruments = []
    for node in (formula.variables[label] for (label,) in lagged):
        if isinstance(node, Shifted):
            endogenous.append(f"lag(diff({node.source}){f', {node.offset}' if node.offset > 1 else ''})")
            instruments.append(f"lag({node.source}, {node.offset + 1})")
        else:
            endogenous.append(f"diff({node})")
            instruments.append(f"lag({node})")
    units = [(label,) for label in design.levels if _is_unit(names_in(formula.variables[label]), panel)]
    parts = [_differenced(design, (term for term in formula.terms if term not in lagged + units), order)]
    if others := [factor for factor in formula.absorbed if not _is_unit(factor.reads, panel)]:
        parts.append(" + ".join(map(str, others)))
    return _if_valid(f"{' | '.join(parts)} | {' + '.join(endogenous)} ~ {' + '.join(instruments)}")


def dynamic_panel_notes(design: Design, order: str | None, panel: str | None, n: int, absorbed: int) -> list[Note]:
    """A warning if unit effects bias a lag of the response (Nickell, 1981). `absorbed` counts the effects."""
    formula = design.formula
    if not (panel and formula.shifts and _response_lags(formula)):
        return []
    units = sum(term.width for term in design.terms if term.has_category and _is_unit(term.reads, panel))
    if any(is_argument(panel) or fold(panel) in map(fold, factor.reads) for factor in formula.absorbed):
        units = absorbed
    if units / n < 0.25 / n**0.5:  # the bias is at least 1 / periods, and the standard error about 1 / √n
        return []
    remedy = "Fit the changes, with earlier values of the response as instruments."
    if text := instrumented_differences(design, order, panel):
        remedy = f"Fit {quoted(text)} with {options(errors='cluster', cluster=panel)}."
    message = (
        f"With an effect for each {shown(panel)} and about {n / units:.0f} rows for each effect, the estimate for the "
        f"lagged response is too low, typically by {units / n:.2g} or more, under any errors."
    )
    return [Note("dynamic_panel", f"{message} {remedy}", warn=True)]
