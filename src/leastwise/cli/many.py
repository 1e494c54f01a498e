"""`leastwise fit` with --by, --window, --also or several losses."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import leastwise as lw

from ..core.errors import OptionError, Unsupported, require_choice
from .flags import flag, parse_count, refuse_given
from .output import print_notes, save_figure, show_pages, show_result, writing_standard_output

if TYPE_CHECKING:
    from ..analyses.pooling import Pooled


@dataclass(frozen=True)
class ManyFlags:
    by: Annotated[list[str] | None, flag("COLUMN", "Fit each group by itself. Repeatable.")] = None
    window: Annotated[
        str | None, flag("N|SPAN|all", "Fit the window that ends at each row: 250, 90d with --order, or all so far.")
    ] = None
    min_rows: Annotated[int | None, flag("N", "The fewest rows that a window is fitted with.")] = None
    also: Annotated[list[str] | None, flag("FORMULA", "Fit this as well, in the same read. Repeatable.")] = None
    adjust: Annotated[str | None, flag("bh|holm", "Add p-values adjusted across the fits to the table.")] = None
    summary_lags: Annotated[int | None, flag("N", "Newey-West errors for the Fama-MacBeth means of --by.")] = None
    pool: Annotated[bool, Option("--pool", help="Combine the fits by Rubin's rules: --by names imputations.")] = False


def check_outputs(many: ManyFlags, output: str | None, as_json: bool) -> None:
    from ..data.table_writing import is_parquet
    from ..inference.multiple_comparisons import ADJUSTMENTS

    if many.pool:
        refuse_given({"--adjust": many.adjust, "--summary-lags": many.summary_lags is not None}, "not with --pool")
        return
    require_choice("--adjust", many.adjust, [*ADJUSTMENTS, None])
    if many.adjust and not (output or as_json):
        raise OptionError("--adjust adds a column to the whole table, so it goes with --output or --json.")
    if output == "-" and as_json:
        raise Unsupported("--output -", "--json", "Both would go to standard output: choose one.")
    if output:
        is_parquet(output)


def many_fits(
    formula: str, file: "lw.File", losses: "list[lw.Quantile | lw.Huber | None]", many: ManyFlags, **options: Any
) -> "lw.Fits":
    """Fit by group or over windows. `options` are those of `lw.fit_many`."""
    if many.window is None:
        formulas = [formula, *many.also] if many.also else formula
        loss = [each or "squared" for each in losses] if losses[1:] else losses[0]
        return lw.fit_many(formulas, file, by=many.by, loss=loss, **options)
    not_for_windows = {
        "--also": many.also,
        "--loss": losses != [None],
        "--family": options.pop("family"),
        "--sampling": options.pop("sampling"),
        "--strata": options.pop("strata"),
        "--link": options.pop("link"),
        "--method": options.pop("method"),
        "--lags": options.pop("lags") is not None,
        "--summary-lags": many.summary_lags is not None,
        "--keep-singletons": options.pop("keep_singletons"),
    }
    refuse_given(not_for_windows, "not with --window")
    window = None if many.window == "all" else parse_count(many.window)
    return lw.rolling(formula, file, window=window, by=many.by, min_rows=many.min_rows, **options)


def show_pooled(pooled: "Pooled", ratios: bool, output: str | None, as_json: bool) -> None:
    show_result(pooled, as_json, output, **({"ratios": pooled.ratios()} if ratios else {}))


def show_fits(fits: "lw.Fits", many: ManyFlags, output: str | None, plot: str | None, as_json: bool) -> None:
    """Print and write the fits, and after groups their summary."""
    from ..core.result import page_of

    has_summary = (many.by and many.window is None) or many.summary_lags is not None
    summary = fits.summary(many.summary_lags) if has_summary else None
    if plot:
        save_figure(fits.plot(), plot)
    if output == "-":
        with writing_standard_output():
            fits.write(sys.stdout.buffer, adjust=many.adjust)
        print_notes(note.message for note in fits.notes)
        return
    if output:
        fits.write(output, adjust=many.adjust)
    record = fits.to_dict(adjust=many.adjust) if as_json else {}
    pages = [page_of(fits)]
    if summary:
        record["summary"] = summary.to_dict()
        pages.append(page_of(summary))
    show_pages(record, pages, as_json)
