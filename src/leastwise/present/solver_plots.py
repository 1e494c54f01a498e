"""Plots of how solvers converge."""

from itertools import cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from ..numerics.types import Array
from ..solvers.driver import History
from .canvas import BLUE, COLOURS, GREY, RED, label, legend, literal, panels, points
from .records import Scatter


def _loggable(values: Array, floor: float = 0.0) -> Array:
    values = np.maximum(values, floor)
    return np.where((values > 0) & (values < 1e150), values, np.nan)


def trace_figure(name: str, history: History, lines: Scatter | None) -> Figure:
    figure, axes = panels(3 if lines else 2, 3, (4.6, 3.8))
    style = {"marker": "o" if len(history.iteration) < 30 else "", "markersize": 4}
    axes[0].plot(history.iteration, history.objective.clip(max=1e150), color=BLUE, **style)
    if history.objective.min() > 0 and history.objective.max() > 30 * history.objective.min():
        axes[0].set_yscale("log")
    label(axes[0], f"Objective under {name}", "Iteration", "Objective")
    norms = [(history.gradient_norm, BLUE), (history.step_norm, RED)]
    handles = [axes[1].plot(history.iteration, _loggable(norm), color=colour, **style)[0] for norm, colour in norms]
    if np.isfinite(_loggable(history.gradient_norm)).any():
        axes[1].set_yscale("log")
    legend(axes[1], handles, ["gradient", "step"])
    label(axes[1], "Convergence", "Iteration", "Norm (scaled)")
    if history.iteration[-1] > 200:
        axes[0].set_xscale("symlog", linthresh=1)
        axes[0].set_xlim(left=0)
    if lines:
        points(axes[2], lines.x, lines.y, lines.random, GREY)
        shades = colormaps["viridis_r"](np.linspace(0.1, 1, len(lines.curves)))
        handles = [
            axes[2].plot(curve.x, curve.y, color=shade, linewidth=1.6)[0] for curve, shade in zip(lines.curves, shades)
        ]
        legend(axes[2], handles, [curve.label for curve in lines.curves], title="Iteration", ncols=2)
        label(axes[2], "Closing in on the fit", literal(lines.x_name), literal(lines.y_name))
    return figure


def race_figure(curves: dict[str, Array]) -> Figure:
    """Each runner has lines of iterations, seconds and gaps."""
    figure, (by_count, by_time) = panels(2, size=(5.6, 4.4))
    starts = [gaps[0] for _, _, gaps in curves.values()]
    floor, handles = (max(starts) or 1.0) * 1e-24, []
    for (iterations, seconds, gaps), colour in zip(curves.values(), cycle(COLOURS)):
        style = {"color": colour, "marker": "o", "markersize": 5, "markevery": [-1], "linewidth": 1.6}
        handles += by_count.plot(iterations, _loggable(gaps, floor), **style)
        by_time.plot(_loggable(seconds), _loggable(gaps, floor), **style)
    by_count.set_xscale("symlog", linthresh=1, linscale=0.5)
    by_count.set(yscale="log", xlim=(0, None))
    by_time.set(xscale="log", yscale="log", ylim=by_count.get_ylim())
    label(by_count, "Gap by iteration", "Iterations (epochs, if stochastic)", "Objective less its minimum")
    label(by_time, "Gap by time", "Seconds", "")
    legend(by_time, handles, list(curves), loc="upper left", bbox_to_anchor=(1, 1))
    return figure
