"""The look that all plots share. Figures are made without pyplot, so they need no display.

Matplotlib is imported only inside functions, so a module that draws costs nothing until it does.
"""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .errors import OptionError, Unsupported
from .notation import printable

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend
else:  # the modules that draw take these names from here
    Artist = Axes = Figure = Any

Array = NDArray[Any]


BLUE = "#0072b2"
RED = "#d55e00"
GREY = "#777777"
COLOURS = [BLUE, RED, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#444444"]

_MANY_POINTS = 600
_CALENDAR = np.array(["0001-01-02", "9999-12-31"], "datetime64[D]").astype(float)  # the days that Matplotlib can name


def panels(
    count: int = 1, *, across: int = 2, width: float = 5.4, height: float = 4.0, ax: Axes | None = None
) -> tuple[Figure, list[Axes]]:
    """A grid of axes, each of this size in inches; or the user's own `ax`, whose style is left as it is."""
    from matplotlib.figure import Figure

    if ax is not None:
        return _figure_of(ax, count), [ax]
    across = min(across, count)
    down = math.ceil(count / across)
    figure = Figure(figsize=(width * across, height * down), layout="constrained")
    vars(figure)["_repr_png_"] = partial(as_png, figure)  # a notebook then shows it, even without pyplot
    for index in range(count):
        axes = figure.add_subplot(down, across, index + 1)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e8e8e8", linewidth=0.7)
        axes.set_axisbelow(True)
    return figure, figure.axes


def as_png(figure: Figure, dpi: int = 100) -> bytes:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=dpi)
    return png.getvalue()


def _figure_of(ax: Axes, count: int) -> Figure:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    if not isinstance(ax, Axes):
        raise OptionError(f"ax= takes one of Matplotlib's Axes, not a {type(ax).__name__}.")
    if count > 1:
        raise Unsupported("ax=", f"a plot of {count} panels", "Choose one by its kind, or with of=.")
    figure = ax.figure.figure  # the first may be a part of the second
    assert isinstance(figure, Figure)
    return figure


def small_multiples(count: int, ax: Axes | None = None) -> tuple[Figure, list[Axes]]:
    """Panels of one kind, which shrink when they are many."""
    if count <= 2:
        return panels(count, ax=ax)
    return panels(count, across=2 if count == 4 else 3, width=3.8, height=3.0, ax=ax)


def headline(all_axes: Sequence[Axes], title: str) -> None:
    """Put a title above one panel, or above the figure that several fill."""
    if len(all_axes) == 1:
        all_axes[0].set_title(title, loc="left", fontweight="bold", fontsize=11)
    else:
        all_axes[0].figure.suptitle(title, x=0.02, ha="left", fontweight="bold", fontsize=11)


def footnote(all_axes: Sequence[Axes], text: str) -> None:
    """Put a remark below one panel, or below the figure that several fill."""
    if len(all_axes) == 1:
        (axes,) = all_axes
        axes.annotate(text, (0.5, -0.3), xycoords=axes.xaxis.label, ha="center", va="top", fontsize=8, color=GREY)
    else:
        all_axes[0].figure.supxlabel(text, fontsize=8, color=GREY)


def literal(name: object, most: int = 40) -> str:
    """A user's name, shortened, that Matplotlib will not read as mathematics."""
    return shortened(printable(str(name)), most).replace("$", r"\$")


def shortened(text: str, most: int) -> str:
    """Cut a long name in the middle, since the levels of one category differ at the end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"


def label(axes: Axes, title: str = "", *, x: str = "", y: str = "") -> None:
    axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
    axes.set(xlabel=x, ylabel=y)


def legend(axes: Axes, entries: Sequence[tuple[Artist, str]], *, outside: bool = False, columns: int = 1) -> Legend:
    box = axes.legend(
        [artist for artist, _ in entries],
        ["name" for _ in entries],
        loc="upper left" if outside else "best",
        bbox_to_anchor=(1, 1) if outside else None,
        ncols=columns,
        fontsize=9,
        framealpha=0.85,
        edgecolor="none",
    )
    # The names are set afterwards, since Matplotlib would drop one that starts with an underscore.
    for text, (_, name) in zip(box.get_texts(), entries):
        text.set_text(literal(name, 60))
    return box


def evenly(count: int, most: int) -> Array:
    """At most so many of `count` indices, evenly spaced, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def points(axes: Axes, x: Array, y: Array, random: Array, colour: str | Array = BLUE, faint: bool = False) -> None:
    """The random sample in colour. The other rows, in grey, show how far the data reaches but not how thickly."""
    if not random.all():
        axes.scatter(x[~random], y[~random], s=12, c="#b4bac2", linewidths=0, rasterized=True)
    many = len(x) > _MANY_POINTS
    axes.scatter(
        x[random],
        y[random],
        s=9 if many else 22,
        c=colour if isinstance(colour, str) else colour[random],
        alpha=(0.4 if many else 0.7) * (0.5 if faint else 1),
        linewidths=0,
        rasterized=many,
    )


def name_point(axes: Axes, name: str, x: float, y: float, upward: float) -> None:
    """Write a name beside a point, on the side of the plot's middle."""
    sideways, end = (-5, "right") if x > np.mean(axes.get_xlim()) else (5, "left")
    axes.annotate(literal(name), (x, y), (sideways, upward), textcoords="offset points", ha=end, fontsize=8)


def trend(axes: Axes, x: Array, y: Array, colour: str = RED, style: str = "-") -> None:
    """A smooth curve through the points, if there are enough to show one."""
    known = np.isfinite(x) & np.isfinite(y)
    if known.sum() >= 10 and len(np.unique(x[known])) >= 5:
        scale = axes.xaxis.get_transform()  # a straight line on a logarithmic axis stays straight
        grid, smooth = local_linear(scale.transform(x[known]), y[known])
        axes.plot(scale.inverted().transform(grid), smooth, style, color=colour, linewidth=1.6)


def local_linear(x: Array, y: Array) -> tuple[Array, Array]:
    """A grid of quantiles of x, and at each a weighted least-squares line's value.

    The weights are Gaussian in the ranks of x, so that every neighbourhood holds about as many points.
    """
    order = np.argsort(x)
    x = x[order]
    y = y[order]
    n = len(x)
    midranks = (np.searchsorted(x, x, "left") + np.searchsorted(x, x, "right")) / (2 * n)
    grid = np.unique(np.quantile(x, np.linspace(0.01, 0.99, 60)))
    bandwidth = 0.4 * n**-0.2

    distance = midranks - np.interp(grid, x, midranks)[:, None]
    weights = np.exp(-0.5 * (distance / bandwidth) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)

    local_mean = weights @ x
    centred = x - local_mean[:, None]
    ridge = 1e-9 * np.var(x)  # keeps the line flat where a neighbourhood has one value of x
    slope = (weights * centred) @ y / ((weights * centred**2).sum(axis=1) + ridge)
    return grid, weights @ y + slope * (grid - local_mean)


def show_dates(axes: Axes) -> None:
    """Mark the horizontal axis with dates, once all is drawn. Matplotlib counts days from 1970, as we do."""
    from matplotlib import dates

    axes.set_xlim(*np.clip(axes.get_xlim(), *_CALENDAR))
    locator = dates.AutoDateLocator(minticks=3, maxticks=8)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
