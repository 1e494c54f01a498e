"""What all results share: JSON, a printed form, and tables as data frames."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..errors import Note, OptionError, require_choice
from ..numerics.types import Array

if TYPE_CHECKING:
    from ..present.page import Page


class Result:
    _kind: ClassVar[str]  # the function of `present.summaries` that lays it out

    def __getitem__(self, name: str) -> Any:
        return {**self._record(), **vars(self)}[name]

    def _record(self) -> Mapping[str, Any]:
        return {name: getattr(self, name) for name in getattr(self, "__dataclass_fields__", ()) if name[0] != "_"}

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON, with None for what is undefined."""
        record: dict[str, Any] = plain(self._record())
        return record

    def _page(self) -> "Page":
        from ..present import summaries

        page: Page = getattr(summaries, self._kind)(self.to_dict())
        return page

    def __repr__(self) -> str:
        from ..present.render import as_text

        return as_text(self._page())

    def _repr_html_(self) -> str:
        from ..present.render import as_html

        return as_html(self._page())


def plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, Note | Result):
        return value.to_dict()
    return plain(asdict(value)) if is_dataclass(value) and not isinstance(value, type) else value


def frozen(values: Array) -> Array:
    values.flags.writeable = False
    return values


def frame_of(rows: Sequence[Any], library: str | None) -> Any:
    """Records as a data frame: of the library named, or else of the first that is installed."""
    libraries = ["pandas", "polars", "pyarrow"]
    require_choice("library", library, [*libraries, None])
    library = library or next(filter(find_spec, libraries))
    if not find_spec(library):
        raise OptionError(f"{library} is not installed. Install it, or pass library='pyarrow'.")
    module = import_module(library)
    columns = {name: [getattr(row, name) for row in rows] for name in rows[0].__dataclass_fields__}
    return module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
