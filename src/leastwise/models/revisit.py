"""Reading the training rows again, and making sure that they are still the ones that were fitted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..errors import DataError, OptionError, counted, listed
from ..formula.design import Design, Use
from ..formula.rows import SourceRows
from ..formula.selection import shown
from ..numerics.affine import predicted, residuals
from ..numerics.block import Block
from ..numerics.profile import Profile, sums_about
from ..numerics.types import Array
from .inputs import open_new

if TYPE_CHECKING:
    from .fit import Fit

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Revisit:
    """Rows whose every `reduce` also compares them with the fit's profile, and gives nothing if they differ."""

    rows: SourceRows
    profile: Profile

    def reduce(self, summarise: Callable[[Block], T]) -> T:
        mean = self.profile.mean

        def with_sums(block: Block) -> tuple[T, int, float, Array]:
            weight = block.size if block.mass is None else float(block.mass.sum())
            return summarise(block), block.observations, weight, sums_about(block, mean)

        try:
            found = self.rows.reduce(with_sums)
        except DataError as error:
            raise _changed(str(error).partition(" To pass over")[0].removesuffix(".")) from None
        if not found or found[1] != self.profile.n:
            order = self.rows.design.use.order
            hint = f", or {shown(order)!r} has missing values" if order else ""
            raise _changed(f"it has {counted(found[1] if found else 0, 'usable row')}, not {self.profile.n:,}{hint}")
        if abs(found[2] - self.profile.weight) > 1e-12 * self.profile.weight:
            raise _changed("the weights differ")
        if (columns := self.profile.changed(found[3])).size:
            names = (*self.rows.design.names[1:], self.rows.design.response)
            raise _changed(f"the values of {listed(names[j] for j in columns)} differ")
        return found[0]

    def blocks(self) -> Iterator[Block]:
        return self.rows.blocks()

    def by_row(self, lines: Callable[[Block], Array]) -> Array:
        """Lines of values for every row of the source, NaN where a row is not used."""
        parts = self.reduce(lambda block: [(block.rows, lines(block))])
        table = np.full((len(parts[0][1]), self.rows.source.count()), np.nan)
        for rows, values in parts:
            table[:, rows] = values
        return table


def _changed(cause: str) -> DataError:
    return DataError(f"The data has changed since the fit: {cause}. Fit the model again, or pass the original data.")


def named_use(design: Design, *given: str) -> Use:
    """The design's use of rows, less what was given as arrays, which new data cannot hold by name."""
    use = design.use

    def named(name: str | None) -> str | None:
        return None if name is None or shown(name) != name else name

    for option in ("weights", "frequency"):
        if getattr(use, option) and not named(getattr(use, option)) and option not in given:
            raise OptionError(
                f"This model's {option} came as an array, which the data does not hold. Pass {option}= to update; "
                f"for anything else, fit with the name of a column as {option}=."
            )
    subset = use.subset if all(map(named, use.conditions)) else None
    return Use(use.weights, use.frequency, subset, tuple(filter(named, use.clusters)), named(use.order), None)


def revisit(fit: "Fit", data: Any) -> Revisit:
    if data is not None:
        rows = open_new(fit._design, data, None, True, named_use(fit._design), {})
    elif fit._rows:
        rows = replace(fit._rows, source=fit._rows.source.reopen())
    else:
        raise DataError(
            "This needs the training rows, which a loaded or updated model does not hold. Pass them as data= to check, "
            "influence, plot or report; for fitted values or a score, use predict(data) or score(data)."
        )
    if rows.source.distributed:
        rows.source.count()
    return Revisit(rows.reading(exact=fit._exact), fit._profile)


def fitted_and_residuals(fit: "Fit") -> Array:
    coef = fit._estimate.coef

    def lines(block: Block) -> Array:
        return np.array([block.plus_offset(predicted(block, coef)), residuals(block, coef)])

    return revisit(fit, None).by_row(lines)
