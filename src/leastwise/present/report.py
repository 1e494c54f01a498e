"""The HTML report: one page that needs nothing else."""

import base64
import re
from importlib.resources import files
from typing import Any

from .page import Table, number, share
from .render import html_table
from .summaries import Record, checks, fit

_CAPTIONS = {
    "fit": "The points should scatter evenly about the line.",
    "coefficients": "Each is the change in the response for one unit of its term, with the others held still.",
    "residuals": "A curved trend means a missing power or interaction.",
    "qq": "Normal residuals lie on the line. Numbers are rows of the data.",
    "scale": "A sloping trend means that the noise grows or shrinks with the fitted value.",
    "leverage": "Rows far to the right and far from zero pull the fit toward them.",
    "partial": "Where the trend leaves the dashed line, that predictor bends.",
    "trace": "How the solver got here.",
}
_FLAG = re.compile(r"(--errors \w+|--\w+)")  # kept on one line
_SEVERITY = ["fail", "caution", "undefined", "ok"]


def report_page(record: Record, findings: Record | None, unchecked: str, figures: dict[str, Any], command: str) -> str:
    from jinja2 import Environment

    from .canvas import png

    page = fit(record)
    verdicts: list[Any] = list(checks(findings).parts) if findings else []
    pictures = [
        {
            "kind": kind,
            "wide": figure.get_figwidth() > 6,
            "caption": _CAPTIONS[kind],
            "data": base64.b64encode(png(figure, 130)).decode(),
        }
        for kind, figure in figures.items()
    ]
    where = next(i for i, part in enumerate(page.parts) if isinstance(part, Table))
    table = page.parts[where]
    assert isinstance(table, Table)
    template = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    return template.render(
        formula=record["formula"],
        method=page.title.removesuffix(f": {record['formula']}"),
        headline={
            "Rows": f"{record['n']:,}",
            "R²": share(record["r_squared"]),
            "Residual σ": number(record["sigma"], 4),
        },
        verdicts=sorted(verdicts, key=lambda found: _SEVERITY.index(found.verdict)),
        pieces=_FLAG.split,
        unchecked=unchecked,
        notes=[*page.notes, *(checks(findings).notes if findings else ())],
        above=page.parts[:where],
        table=html_table(table),
        below=page.parts[where + 1 :],
        pictures=pictures,
        command=command,
    )
