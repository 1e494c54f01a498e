"""The look that all plots share. Figures are made without pyplot, so they need no display."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..numerics.types import Array
from .render import printable

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#444444"]
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#777777"


class Picture(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return png(self, 100)


def png(figure: Figure, dpi: int) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def literal(name: object, most: int = 40) -> str:
    """A name that Matplotlib will not read as mathematics."""
    text = printable(str(name))
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def panels(count: int = 1, across: int = 2, size: tuple[float, float] = (5.4, 4.0)) -> tuple[Figure, list[Any]]:
    across = min(across, count)
    down = -(-count // across)
    figure = Picture(figsize=(size[0] * across, size[1] * down), layout="constrained")
    axes = [figure.add_subplot(down, across, i + 1) for i in range(count)]
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
        one.grid(color="#e8e8e8", linewidth=0.7)
        one.set_axisbelow(True)
    return figure, axes


def label(axes: Any, title: str, x: str, y: str) -> None:
    axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
    axes.set(xlabel=x, ylabel=y)


def points(axes: Any, x: Array, y: Array, random: Array, colour: Any = BLUE) -> None:
    """The random sample in colour. The other rows, in grey, show how far the data reaches but not how thickly."""
    many = len(x) > 600
    if not random.all():
        axes.scatter(x[~random], y[~random], s=12, c="#b4bac2", linewidths=0, rasterized=True)
    colour = colour if isinstance(colour, str) else colour[random]
    size, alpha = (9, 0.4) if many else (22, 0.7)
    axes.scatter(x[random], y[random], s=size, c=colour, alpha=alpha, linewidths=0, rasterized=many)


def trend(axes: Any, x: Array, y: Array) -> None:
    """A local linear smooth with Gaussian weights on the ranks of x."""
    known = np.isfinite(x) & np.isfinite(y)
    order = np.argsort(x[known])
    x, y = x[known][order], y[known][order]
    if len(x) < 10 or len(np.unique(x)) < 5:
        return
    ranks = (np.searchsorted(x, x) + np.searchsorted(x, x, "right")) / (2 * len(x))
    grid = np.unique(np.quantile(x, np.linspace(0.01, 0.99, 60)))
    weights = np.exp(-0.5 * ((ranks - np.interp(grid, x, ranks)[:, None]) / (0.4 * len(x) ** -0.2)) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    centred = x - (centre := weights @ x)[:, None]
    slope = (weights * centred) @ y / ((weights * centred**2).sum(axis=1) + 1e-9 * np.var(x))
    axes.plot(grid, weights @ y + slope * (grid - centre), color=RED, linewidth=1.6)


def legend(axes: Any, handles: list[Any], names: list[Any], **options: Any) -> None:
    box = axes.legend(handles, ["name"] * len(names), fontsize=9, framealpha=0.85, edgecolor="none", **options)
    for text, name in zip(box.get_texts(), names):  # set afterwards: Matplotlib would drop a name that starts with _
        text.set_text(literal(name, 60))
