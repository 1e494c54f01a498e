"""Finding a category's levels, and putting them in order."""

from collections import Counter
from dataclasses import dataclass

from ..data.columns import Labels, loosely
from ..errors import DataError, Note, counted, listed
from .design import CLASSES, Design
from .evaluate import Evaluator, numbers_of
from .functions import reference
from .syntax import Name

MAX_LEVELS = 5_000
_ADVICE = "If it is an ID, leave it out of the formula (with '.', subtract it) or use it for cluster=."


@dataclass(frozen=True)
class Seen:
    """The levels that one category has in some rows."""

    title: str
    used: frozenset[str]
    declared: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.used) > MAX_LEVELS:
            raise DataError(f"{self.title} has more than {MAX_LEVELS:,} levels, the limit for a category. {_ADVICE}")

    def merge(self, other: "Seen") -> "Seen":
        declared = self.declared if self.declared == other.declared else ()
        return Seen(self.title, self.used | other.used, declared)

    def ordered(self) -> list[str]:
        """As declared, or else by value, or else by code point."""
        if self.declared:
            return [name for name in self.declared if name in self.used]
        names = sorted(self.used)
        values = numbers_of(Labels.encode(names))
        return names if values is None else [name for _, name in sorted(zip(values, names))]


def see(design: Design, evaluator: Evaluator) -> dict[str, Seen]:
    seen = {}
    for label in design.levels:
        labels = design.category(evaluator, label)
        used = frozenset(labels.names[code] for code in labels.tally().nonzero()[0])
        seen[label] = Seen(design.response if label == CLASSES else label, used, labels.names * labels.declared)
    return seen


def arrange(design: Design, seen: dict[str, Seen]) -> dict[str, tuple[str, ...]]:
    """Each category's levels, the reference first."""
    levels = {}
    for label, found in seen.items():
        first = None if label == CLASSES else reference(design.formula.variables[label])
        levels[label] = tuple(sorted(found.ordered(), key=lambda level: level != first))
    return levels


def review(design: Design, n: int) -> list[Note]:
    """Refuse categories that cannot be meant, and note the doubtful ones."""
    notes = []
    for label, levels in design.levels.items():
        node = design.formula.response if label == CLASSES else design.formula.variables[label]
        if label == CLASSES:
            if not 2 <= len(levels) <= max(10, min(n // 2, 1000)):
                raise DataError(
                    f"{design.response} has {len(levels):,} class{'es' * (len(levels) > 1)} in {counted(n, 'row')}. "
                    "Classifying takes 2 to 1,000, with several rows each; to predict a quantity, use fit."
                )
            continue
        if (first := reference(node)) not in (None, levels[0]):
            raise DataError(f"{label} has no level {first!r} in the rows used. It has {listed(map(repr, levels))}.")
        if n >= 20 and len(levels) > 0.9 * n:
            raise DataError(f"{label} has {len(levels):,} levels in {n:,} rows: nearly one for each. {_ADVICE}")
        if isinstance(node, Name) and len(levels) > 20:
            words = [level for level in levels if numbers_of(Labels.encode([level])) is None]
            if 0 < 2 * len(words) < len(levels):
                raise DataError(
                    f"Column {label!r} is mostly numbers, but starts with text: {listed(map(repr, words), 3)}. Read "
                    f"that as missing with --na, or write C({node}) if the values are categories."
                )
        if len(levels) == 1:
            message = f"{label} is {levels[0]!r} in every row used, so its effect cannot be estimated."
            notes.append(Note("one_level", message, warn=True))
        spellings = Counter(loosely(level) for level in levels)
        if alike := [repr(level) for level in levels if spellings[loosely(level)] > 1]:
            message = f"{label} has levels that differ only in case or the like, and are kept apart: {listed(alike)}."
            notes.append(Note("levels_differ_in_case", message, warn=True))
    return notes
