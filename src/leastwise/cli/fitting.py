"""The commands that fit one model: `fit` and `classify`."""

import math
import sys
from dataclasses import asdict, replace
from typing import Annotated, Any

from typer import Option

import leastwise as lw

from ..core.errors import OptionError
from . import flags
from .estimator_flags import BoundsFlag, LossFlag, PenaltyFlags, SolverFlags, parse_bounds, parse_losses
from .flags import (
    FitFlags,
    ReadingFlags,
    RowFlags,
    flag,
    parse_folds,
    refuse_given,
)
from .many import ManyFlags, check_outputs, many_fits, show_fits, show_pooled
from .output import (
    exit_unless,
    is_document,
    print_notes,
    save_figure,
    save_model,
    save_report,
    save_table,
    show_pages,
    show_result,
    writing_standard_output,
)
from .registry import command

_MANY = "--by, --window, --also or several losses"
_OUTPUT = "Write the coefficients as .csv or .parquet, or one fit's tables as .docx, .tex, .md or .html; - prints CSV."
_PLOT_KINDS = (
    "fit, residuals, qq, scale, leverage, time, acf, diagnostics, effects, interactions, partial or coefficients; "
    "random-effects or random-qq; posterior; for an iterative solver, trace or contours."
)


@command(
    'examples/mtcars.csv "mpg ~ wt + poly(hp, 2) + C(cyl)" --errors hc3',
    'examples/fatalities.csv "log(fatal / pop) ~ beertax | state + year" --cluster state',
    'examples/mtcars.csv "am ~ wt" --family binomial --ratios',
    'examples/boston.csv "medv ~ rm + lstat" --loss quantile:0.9',
    'examples/fatalities.csv "log(fatal / pop) ~ unemp" --by state --output slopes.csv',
    'examples/diabetes.csv "progression ~ ." --lasso 1 --save model.json',
    'examples/mtcars.csv "mpg ~ wt" --solver gd --plot trace.png --plot-kind trace',
)
def fit(
    data: flags.Data,
    formula: flags.Formula,
    fitting: FitFlags,
    many: ManyFlags,
    penalising: PenaltyFlags,
    solving: SolverFlags,
    reading: ReadingFlags,
    loss: LossFlag = None,
    bounds: BoundsFlag = None,
    as_json: flags.Json = False,
    output: Annotated[str | None, flag("FILE", _OUTPUT)] = None,
    save: flags.Save = None,
    report: flags.Report = None,
    plot: flags.Plot = None,
    plot_kind: Annotated[str, flag("KIND", _PLOT_KINDS)] = "fit",
    standardized: Annotated[bool, Option("--standardized", help="Add standardised coefficients.")] = False,
    ratios: flags.Ratios = False,
    profile: Annotated[bool, Option("--profile", help="With --family, add profile-likelihood intervals.")] = False,
    random_effects: Annotated[bool, Option("--random-effects", help="Add each level's predicted effects.")] = False,
    keep_singletons: Annotated[bool, Option("--keep-singletons", help="Keep rows alone in an absorbed level.")] = False,
    test: Annotated[list[str] | None, flag("HYPOTHESIS", 'A term, or "wt = 0". Repeat for a joint test.')] = None,
    estimate: Annotated[list[str] | None, flag("EXPRESSION", 'A function of coefficients, such as "wt / hp".')] = None,
    weak_interval: Annotated[str | None, flag("TERM", "Add its Anderson-Rubin set, for weak instruments.")] = None,
    bootstrap: Annotated[int | None, flag("N", "Draws of the wild cluster bootstrap, for one --test.")] = None,
    cv: flags.Cv = None,
    groups: flags.Groups = None,
) -> None:
    """Fit a model and print its table."""
    from ..analyses.summary import fit_parts
    from ..api.fit import model_of
    from ..core.result import page_of
    from ..inference.abilities import Ability

    folds = parse_folds(cv)
    penalty = penalising.penalty()
    options: dict[str, Any] = {**fitting.options(penalty), "keep_singletons": keep_singletons}
    solver = solving.solver_for(penalty)
    losses = parse_losses(loss)
    if many.by or many.also or many.window is not None or losses[1:]:
        for_one_fit = {
            "A penalty": penalising != PenaltyFlags() or fitting.firth,
            "--solver": solver,
            "--bounds": bounds,
            "--save": save,
            "--report": report,
            "--plot-kind": plot_kind != "fit",
            "--standardized": standardized,
            "--ratios": ratios and not many.pool,
            "--profile": profile,
            "--correlation": fitting.correlation,
            "--variance-by": fitting.variance_by,
            "--no-reml": not fitting.reml,
            "--random-effects": random_effects,
            "--weak-interval": weak_interval,
            "--test": test,
            "--estimate": estimate,
            "--cv": cv,
        }
        refuse_given(for_one_fit, f"only for one fit, and not with {_MANY}")
        check_outputs(many, output, as_json)
        del options["penalty"], options["correlation"], options["variance_by"], options["reml"]
        fits = many_fits(formula, reading.file(data), losses, many, **options)
        if many.pool:
            refuse_given({"--plot": plot}, "not with --pool")
            show_pooled(lw.pool(fits), ratios, output, as_json)
        else:
            show_fits(fits, many, output, plot, as_json)
        return
    for_many_fits = {"--adjust": many.adjust, "--summary-lags": many.summary_lags is not None}
    refuse_given(for_many_fits, f"only for many fits, with {_MANY}")
    if output == "-" and (test or estimate or weak_interval or cv or ratios or profile or random_effects):
        raise OptionError("--output - prints only the coefficients. Name a file to see the other tables too.")
    if output and not is_document(output):
        check_outputs(many, output, as_json)
    model = lw.fit(formula, reading.file(data), loss=losses[0], bounds=parse_bounds(bounds), solver=solver, **options)

    record = model.to_dict()
    if standardized:
        for coefficient, value in zip(record["coefficients"], model.standardized_coef.tolist()):
            coefficient["standardized"] = value if math.isfinite(value) else None
    pages = [replace(page_of(model), parts=fit_parts(model_of(model), standardized))]
    if ratios or profile:
        table = model.ratios(profile=profile) if ratios else model.profile_intervals()
        record["ratios" if ratios else "profile_intervals"] = table.to_dict()
        pages.append(page_of(table))
    if random_effects:
        model_of(model).require(Ability.RANDOM_EFFECTS)
        record["random_effects"] = {name: own.to_dict() for name, own in model.random_effects.items()}
        pages += map(page_of, model.random_effects.values())
    if test:
        tested = model.test(*test) if bootstrap is None else model.test(*test, bootstrap=bootstrap, seed=solving.seed)
        record["test"] = tested.to_dict()
        pages.append(page_of(tested))
    if estimate:
        estimates = [model.estimate(expression) for expression in estimate]
        record["estimates"] = [row.to_dict() for row in estimates]
        pages += map(page_of, estimates)
    if weak_interval:
        accepted = model.weak_interval(weak_interval)
        record["weak_interval"] = accepted.to_dict()
        pages.append(page_of(accepted))
    if folds is not None:
        score = model.cross_validate(folds, groups, solving.seed)
        record["cross_validation"] = score.to_dict()
        pages.append(replace(page_of(score), title="Cross-validated score"))

    if plot:
        _save_plot(model, plot_kind, plot)
    if report:
        save_report(model, report)
    if save:
        save_model(model, save, converged=model.solver.converged)
    if output and is_document(output):
        save_table(model, pages, output)
    elif output:
        _write_coefficients(record["coefficients"], output)
    if output == "-":
        print_notes(note.message for note in model.notes)
    else:
        show_pages(record, pages, as_json)
    exit_unless(model.solver.converged)


def _write_coefficients(rows: list[dict[str, object]], output: str) -> None:
    import pyarrow as pa

    from ..analyses.summary import TABLE_COLUMNS
    from ..data.table_writing import write_tables

    types = {"term": pa.string(), "estimable": pa.bool_()}
    schema = pa.schema({name: types.get(name, pa.float64()) for name in (rows[0] if rows else TABLE_COLUMNS)})
    tables = iter([pa.Table.from_pylist(rows, schema)])
    if output == "-":
        with writing_standard_output():
            write_tables(tables, sys.stdout.buffer, inputs=())
    else:
        write_tables(tables, output, inputs=())  # the destination was checked before any work


def _save_plot(model: "lw.Fit", kind: str, path: str) -> None:
    if kind in ("trace", "contours"):
        if not model.trace:
            raise OptionError("The direct solver has no trace. Choose another with --solver.")
        save_figure(model.trace.plot(kind="convergence" if kind == "trace" else kind), path)
    elif not model.solver.converged and all(map(math.isnan, model.coef)):
        print_notes(
            [f"{path} was not written, because the solver diverged or stopped short. --plot-kind trace shows how."]
        )
    else:
        save_figure(model.plot(kind), path)


_TrainFraction = Annotated[float | None, flag("F", "Train on this share of each class, and test on the rest.")]


@command(
    'examples/iris.csv "species ~ ." --train-fraction 0.33 --prior 1 --solver gd',
    'examples/iris.csv "species ~ ." --method logistic --ridge 0.01',
    'examples/iris.csv "species ~ ." --method indicator --save model.json --plot scores.png --plot-kind scores',
)
def classify(
    data: flags.Data,
    formula: flags.Formula,
    rows: RowFlags,
    penalising: PenaltyFlags,
    solving: SolverFlags,
    reading: ReadingFlags,
    method: Annotated[str, flag("NAME", "centroid (default) for ordered classes, indicator or logistic.")] = "centroid",
    train_fraction: _TrainFraction = None,
    as_json: flags.Json = False,
    plot: flags.Plot = None,
    plot_kind: Annotated[str, flag("KIND", "confusion (default) or scores.")] = "confusion",
    save: flags.Save = None,
) -> None:
    """Predict a class by regression."""
    penalty = penalising.penalty()
    options = {"method": method, "train_fraction": train_fraction, "seed": solving.seed, **asdict(rows)}
    model = lw.classify(formula, reading.file(data), penalty=penalty, solver=solving.solver_for(penalty), **options)
    converged = all(fit.solver.converged for fit in model.fits)
    if plot:
        save_figure(model.plot(plot_kind), plot)
    if save:
        save_model(model, save, converged=converged)
    show_result(model, as_json)
    exit_unless(converged)
