"""Finding a category's levels, and putting them in order."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..core.errors import DataError, Note, counted, listed
from ..core.front import spelt
from ..data.columns import file_option, loosely, number_label
from ..data.notation import WHOLE
from .categories import MISSING_LEVEL, LevelOrder, without_category, without_impute
from .design import CLASSES, Design
from .evaluate import Evaluator
from .parameters import read_number
from .syntax import Items, Name, Node

MAX_LEVELS = 5_000
MAX_CLASSES = 1_000
_ADVICE = "If it is an ID, absorb it, as in y ~ x | id, or leave it out of the formula (with '.', subtract it)."


@dataclass(frozen=True, kw_only=True)
class Seen:
    """The levels that one category has in some rows."""

    title: str
    used: frozenset[str]
    declared: tuple[str, ...]  # in the source's order, if it has one
    value_codes: Mapping[str, float]  # by level, if the levels are value labels

    def __post_init__(self) -> None:
        if len(self.used) > MAX_LEVELS:
            raise DataError(f"{self.title} has more than {MAX_LEVELS:,} levels, the limit for a category. {_ADVICE}")

    def merge(self, other: "Seen") -> "Seen":
        declared = self.declared if self.declared == other.declared else ()
        return Seen(title=self.title, used=self.used | other.used, declared=declared, value_codes=self.value_codes)

    def order_in(self, node: Node) -> LevelOrder:
        """What a formula says of these levels. It may name a value label by its code."""
        order = LevelOrder.of(node)
        if not self.value_codes:
            return order
        by_code = {number_label(code): name for name, code in self.value_codes.items()}
        names = by_code | {name: name for name in self.value_codes}
        return LevelOrder(
            reference=order.reference and names.get(order.reference, order.reference),
            levels=tuple(names.get(level, level) for level in order.levels),
        )

    def ordered(self) -> list[str]:
        """The levels as declared, or else by value, or else by code point. The level of missing values is last."""
        if self.declared:
            return [name for name in self.declared if name in self.used]
        names = sorted(self.used - {MISSING_LEVEL})
        values = {name: value for name in names if (value := read_number(name)) is not None}
        if len(values) == len(names):
            names.sort(key=values.__getitem__)
        return [*names, *self.used & {MISSING_LEVEL}]


def see(design: Design, evaluator: Evaluator) -> dict[str, Seen]:
    """The levels that each category has in a batch. Sets of names serve, so a small fit needs no kernel."""
    seen = {}
    for label in design.levels:
        labels = design.category(evaluator, label)
        seen[label] = Seen(
            title=design.response if label == CLASSES else label,
            used=frozenset(labels.names[code] for code in labels.tally().nonzero()[0]),
            declared=labels.names if labels.declared else (),
            value_codes=labels.value_codes or {},
        )
    return seen


def arrange(design: Design, seen: dict[str, Seen]) -> dict[str, tuple[str, ...]]:
    """Each category's levels: the reference, then those that the formula lists, then the rest."""
    levels = {}
    for label, found in seen.items():
        order = found.order_in(_node_of(design, label))
        first = [level for level in (order.reference, *order.levels) if level is not None and level in found.used]
        levels[label] = tuple(dict.fromkeys([*first, *found.ordered()]))
    return levels


def _node_of(design: Design, label: str) -> Node:
    formula = design.formula
    return formula.ordered_response or formula.response if label == CLASSES else formula.variables[label]


def codes_as_category(node: Node) -> Note:
    """The note on a column of whole numbers that was taken for a category because of how it is written."""
    column = without_impute(node)
    message = (
        f"{column} holds numbers as text or with leading zeros, so it is a category. For a slope, write I({column})."
    )
    return Note("codes_as_category", message)


def review(design: Design, seen: Mapping[str, Seen], n: int) -> list[Note]:
    """Refuse categories that cannot be meant, and note what is doubtful in the design."""
    notes = list(design.doubts)
    for shown, name in design.renamed.items():
        notes.append(Note("renamed_term", f"Two terms would be named {name}, so one of them is {shown}."))
    for label, levels in design.levels.items():
        node = _node_of(design, label)
        order = seen[label].order_in(node)
        _check_order(design.response if label == CLASSES else label, node, order, levels)
        if label == CLASSES:
            if not design.target:  # an event, which is the second class, has a check of its own
                _check_classes(design.response, len(levels), n)
            continue
        if design.doubts and codes_as_category(node) in design.doubts:
            _check_are_codes(without_impute(node), levels, n)
        _check_is_category(label, node, levels, n)
        notes += _doubts(label, order, levels)
    return notes


def _check_classes(response: str, count: int, n: int) -> None:
    if not 2 <= count <= max(10, min(n // 2, MAX_CLASSES)):
        classes = "1 class" if count == 1 else f"{count:,} classes"
        raise DataError(
            f"{response} has {classes} in {counted(n, 'row')}. Classifying takes 2 to {MAX_CLASSES:,}, with several "
            "rows each; to predict a quantity, use fit."
        )


def _check_order(label: str, node: Node, order: LevelOrder, levels: Sequence[str]) -> None:
    if order.reference not in (None, levels[0]):
        raise DataError(
            f"{label} has no level {order.reference!r} in the rows used. It has {listed(map(repr, levels))}."
        )
    unlisted = [level for level in levels if level not in (*order.levels, MISSING_LEVEL)]
    if order.levels and unlisted:
        listed_only = f'"{without_category(without_impute(node))} in {Items(order.levels, 0)}"'
        raise DataError(
            f"{label} does not list {listed(map(repr, unlisted))}, which the rows have. Add them, or leave their rows "
            f"out with {spelt('subset=', '--subset ')}{listed_only}."
        )


def _check_are_codes(column: Node, levels: Sequence[str], n: int) -> None:
    """Refuse a category of whole numbers that the rest of its rows show to be more like a measurement."""
    others = [level for level in levels if level != MISSING_LEVEL and not WHOLE.fullmatch(level)]
    if others or len(levels) > 0.9 * n:
        evidence = f"it also has {others[0]!r}" if others else f"it has {len(levels):,} values in {n:,} rows"
        raise DataError(
            f"{column} holds whole numbers as text or with leading zeros, as a category would, but {evidence}. "
            f"Write I({column}) for a slope, or C({column}) for a category."
        )


def _check_is_category(label: str, node: Node, levels: Sequence[str], n: int) -> None:
    if n >= 20 and len(levels) > 0.9 * n:
        raise DataError(f"{label} has {len(levels):,} levels in {n:,} rows: nearly one for each. {_ADVICE}")
    if isinstance(without_impute(node), Name) and len(levels) > 20:
        words = [level for level in levels if read_number(level) is None]
        if 0 < 2 * len(words) < len(levels):
            raise DataError(
                f"Column {label!r} is mostly numbers, but starts with text: {listed(map(repr, words), 3)}. Read "
                f"that as missing with {file_option(na=words[0])}, or write C({without_impute(node)}) for a category."
            )


def _doubts(label: str, order: LevelOrder, levels: Sequence[str]) -> list[Note]:
    notes = []
    if len(levels) == 1:
        message = f"{label} is {levels[0]!r} in every row used, so its effect cannot be estimated. Leave it out."
        notes.append(Note("one_level", message, warn=True))
    if absent := [repr(level) for level in order.levels if level not in levels]:
        message = f"{label} lists {listed(absent)}, which no row used has. The reference is {levels[0]!r}."
        notes.append(Note("unused_levels", message, warn=True))
    loose = loosely(levels)
    spellings = Counter(loose)
    if alike := [repr(level) for level, key in zip(levels, loose) if spellings[key] > 1]:
        message = f"{label} has levels that differ only in case or the like, and are kept apart: {listed(alike)}."
        notes.append(Note("levels_differ_in_case", message, warn=True))
    return notes
