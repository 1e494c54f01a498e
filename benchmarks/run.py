"""Run the benchmarks and print a Markdown table. Each checks that the answers agree before it times them.

uv run --group peers python benchmarks/run.py [--chart FILE] [NAME ...]
"""

import argparse
import sys
import warnings

import absorbed
import commands
import effects
import fits
import glm
import many
import mixed
import robust
import selection
import serving
import solvers
import standard_errors
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_info
from timing import Row

import leastwise as lw
from leastwise.core.canvas import BLUE, GREY, RED, label, panels
from leastwise.numerics.kernels.jit import python_allowance
from leastwise.numerics.kernels.lanes import LANES
from leastwise.numerics.parallel import thread_count

SUITES = [
    *(fits.large, fits.hard, fits.kernels, fits.small, fits.checks),
    *(solvers.iterative, solvers.tall, solvers.wide, solvers.sparse_path),
    *(selection.stepwise, selection.best_subset, selection.logistic_path),
    effects.slopes,
    *(glm.logistic, glm.absorbed_poisson),
    *(robust.quantile, robust.huber),
    *(standard_errors.bootstrap, standard_errors.automatic_lags),
    *(serving.one_record, serving.cross_validation, serving.sparse_text),
    *(absorbed.connected_panels, absorbed.thin_panels, absorbed.three_factors),
    *(absorbed.realistic_panel, absorbed.panel_file),
    *(mixed.random_slopes, mixed.crossed_effects, mixed.growth_file, mixed.repeated_measures),
    *(many.groups, many.windows, many.window_sizes, many.responses, many.million_groups),
    *(commands.start_up, commands.first_runs, commands.big_file),
]


def amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value > 1e-3 else (value * 1e6, "µs")
    return f"{value:.3g} {unit}" if value < 1_000 else f"{value:,.0f} {unit}"


def times(ratio: float, unit: str) -> str:
    better, worse = ("faster", "slower") if unit == "s" else ("less", "more")
    size = max(ratio, 1 / ratio)
    return f"{size:.{2 if size < 3 else 1 if size < 30 else 0}f}× {better if ratio >= 1 else worse}"


def line(row: Row) -> str:
    target = (
        ""
        if row.target is None
        else f"{times(row.target, row.unit)}: {'met' if row.ratio >= row.target else '**missed**'}"
    )
    cells = row.work, amount(row.ours, row.unit), row.against, amount(row.theirs, row.unit), times(row.ratio, row.unit)
    return f"| {' | '.join([*cells, target, row.remark])} |"


def chart(rows: list[Row], path: str) -> None:
    rows = [row for row in rows if row.unit == "s" and not row.against.startswith(("leastwise", "the ", "ten "))]
    figure, (axes,) = panels(width=9.5, height=0.8 + 0.27 * len(rows))
    colours = [BLUE if row.ratio >= 1 else RED for row in rows]
    bars = axes.barh(
        [f"{row.work}: {row.against}" for row in rows], [row.ratio - 1 for row in rows], left=1, color=colours
    )
    axes.bar_label(bars, [f"{row.ratio:.{2 if row.ratio < 1 else 1}f}×" for row in rows], padding=3, fontsize=9)
    axes.axvline(1, color=GREY)
    axes.set(
        xscale="log",
        xlim=(min(row.ratio for row in rows) / 3, max(row.ratio for row in rows) * 3),
        ylim=(len(rows) - 0.4, -0.6),
    )
    axes.xaxis.set_major_formatter("{x:g}×")
    label(axes, "Their time over ours")
    figure.savefig(path, dpi=100)


def machine() -> str:
    """The processor, and the kernels that BLAS runs on it. Narrower ones than ours would flatter every comparison."""
    blas = sorted({library["architecture"] for library in threadpool_info() if "architecture" in library})
    text = f"{get_host_cpu_name()}, {thread_count()} threads, registers of {LANES} doubles; BLAS: {', '.join(blas)}."
    if LANES == 8 and {"Haswell", "Zen"} & set(blas):
        sys.exit(f"{text} That is half the processor's width. Set OPENBLAS_CORETYPE=SkylakeX.")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(suite.__name__ for suite in SUITES)}")
    parser.add_argument("--chart", help="draw the ratios to this file")
    arguments, rows = parser.parse_args(), []
    if unknown := set(arguments.names) - {suite.__name__ for suite in SUITES}:
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    warnings.simplefilter("ignore", lw.LeastwiseWarning)
    python_allowance.end()  # as in a process that has been fitting for a while
    print(machine(), end="\n\n")
    print(
        "| Work | leastwise | Against | Its figure | leastwise is | Target | Remark |\n|---|---:|---|---:|---|---|---|"
    )
    for suite in SUITES:
        for row in suite() if suite.__name__ in (arguments.names or [suite.__name__]) else ():
            print(line(row), flush=True)
            rows.append(row)
    if arguments.chart:
        chart(rows, arguments.chart)


if __name__ == "__main__":
    main()
