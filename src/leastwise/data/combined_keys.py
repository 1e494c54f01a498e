"""Keys such as "state:year", which stand for the combinations of several columns."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..core.errors import DataError
from .columns import Batch, Column, Labels, Needs, as_labels
from .keys import joint_fingerprints, numbered
from .source import Source, View


def with_combined_keys(source: Source, names: Iterable[str]) -> Source:
    """The source with a column for each name such as "state:year", unless one of its own has that name."""
    wanted = (name for name in names if ":" in name and not source.has(name))
    combined = {name: tuple(part.strip().strip("`") for part in name.split(":")) for name in wanted}
    combined = {name: parts for name, parts in combined.items() if any(map(source.has, parts))}
    return _Combined(source, combined) if combined else source


class _Combined(View):
    """A source with further columns, each of which labels the combinations of some of its own."""

    def __init__(self, source: Source, keys: Mapping[str, tuple[str, ...]]) -> None:
        super().__init__(source)
        self._keys = keys
        self.names = [*source.names, *keys]
        self.auxiliary = source.auxiliary.union(keys)
        self.combined = {**source.combined, **keys}

    def reopen(self) -> Source:
        return _Combined(self._source.reopen(), self._keys)

    def watch(self, needs: Needs, sampled: Collection[str] = ()) -> None:
        super().watch(self._split(needs)[0], sampled)

    def _split(self, needs: Needs) -> tuple[Needs, Callable[[Batch], Batch]]:
        keys = {name: parts for name, parts in self._keys.items() if name in needs}
        own = {name: role for name, role in needs.items() if name not in keys}
        for name, parts in keys.items():
            if needs[name] == "number":
                raise DataError(f"{name!r} names the combinations of columns, not numbers. For a product, write '*'.")
            own |= {part: "key" for part in parts if part not in own}

        def combine(batch: Batch) -> Batch:
            added = {name: _combinations([batch.columns[part] for part in parts]) for name, parts in keys.items()}
            columns = batch.columns | added
            return replace(batch, columns={name: columns[name] for name in needs})

        return own, combine


def _combinations(columns: Sequence[Column]) -> Labels:
    """Each row's values joined by colons, and missing if any is. Escapes keep "a:b", "c" apart from "a", "b:c"."""
    labels = list(map(as_labels, columns))
    codes, first_rows = numbered(joint_fingerprints([part.codes for part in labels]))
    present = np.all([part.codes[first_rows] >= 0 for part in labels], axis=0)
    values = ([part.names[code] for code in part.codes[first_rows[present]].tolist()] for part in labels)
    escaped = ([value.replace("\\", "\\\\").replace(":", "\\:") for value in part] for part in values)
    return Labels(np.where(present, present.cumsum() - 1, -1)[codes], tuple(map(":".join, zip(*escaped))))
