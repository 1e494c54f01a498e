"""Putting together the HTML report."""

import os
import warnings
from typing import Any

from ..data.options import File
from ..errors import LeastwiseWarning, OptionError
from ..formula.selection import shown
from ..present.report import report_page
from .fit import Fit
from .pictures import plot
from .sample import Sample
from .writing import atomically


def _recipe(fit: Fit) -> str:
    """The Python call that gives this fit. Arrays and frames go by the names of their arguments."""
    design, use, errors = fit._design, fit._design.use, fit.errors

    def column(name: str) -> str:
        return repr(name) if shown(name) == name else shown(name).replace(" ", "")

    file, data = getattr(fit._rows and fit._rows.source, "options", None), "data"
    if isinstance(file, File):
        changed = [f"{key}={value!r}" for key, value in vars(file).items() if value != getattr(File(file.path), key)]
        data = f"lw.File({os.fspath(file.path)!r}, {', '.join(changed)})" if changed else repr(os.fspath(file.path))
    arguments = (
        ["X", "y", *["intercept=False"] * (not design.intercept)] if design.from_arrays else [repr(design.title), data]
    )
    arguments += [
        f"{option}={column(name)}" for option in ("weights", "frequency", "order") if (name := getattr(use, option))
    ]
    if use.subset:
        arguments.append("subset=subset" if use.subset == "`(subset)`" else f"subset={use.subset!r}")
    if use.clusters:
        arguments.append(f"cluster=[{', '.join(map(column, use.clusters))}]")
    elif errors.robust:
        arguments += [f"errors={errors.kind!r}", *[f"lags={errors.lags}"] * (errors.lags is not None)]
    arguments += [
        f"{option}=lw.{value!r}" for option, value in (("penalty", fit.penalty), ("solver", fit._solver)) if value
    ]
    arguments += [f"level={fit.level}"] * (fit.level != 0.95)
    return f"import leastwise as lw\n\nfit = lw.fit({', '.join(arguments)})"


def report(fit: Fit, path: str | os.PathLike[str], data: Any, command: str | None) -> None:
    figures, checks, unchecked = {}, None, ""
    try:
        with warnings.catch_warnings(action="ignore", category=LeastwiseWarning):
            checks = fit.check(data).to_dict()
    except OptionError as error:
        unchecked = str(error)
    if fit.rss == fit.rss:
        sample = Sample(fit, data)
        kinds = ["fit", "coefficients"]
        if fit.sigma > 0:
            kinds += [
                "residuals",
                "qq",
                "scale",
                *["leverage"] * bool(fit._lens.whitener),
                *["partial"] * (len(sample.curves) > 1),
            ]
        figures = {kind: plot(fit, kind, data, sample) for kind in kinds}
    if fit.trace:
        figures["trace"] = fit.trace.plot(data)
    page = report_page(fit.to_dict(), checks, unchecked, figures, command or _recipe(fit))
    with atomically(path) as file:
        file.write(page.encode(errors="replace"))
