"""A page as text, HTML, Markdown or LaTeX. The user's names stay text in each."""

import html
import re
import textwrap
from collections.abc import Callable, Sequence

from .page import Page, Table, Verdict

WIDTH = 100
_LATEX = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{mark: "{" + mark + "}" for mark in "[]"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}


def printable(text: str) -> str:
    """Control characters spelt out, so that a name cannot break a line or steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def wrapped(text: str, first: str = "", later: str = "") -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _on_the_point(cells: list[str]) -> list[str]:
    """Pad numbers on the right until their decimal points line up."""
    tails = [
        len(cell) - found.end() if (found := re.match(r"[<(]?-?[\d,]+(?![\d,]* )", cell)) else None for cell in cells
    ]
    most = max(filter(None, tails), default=0)
    return [cell if tail is None else cell + " " * (most - tail) for cell, tail in zip(cells, tails)]


def _text_table(table: Table) -> str:
    body = [[printable(cell) for cell in column] for column in zip(table.header, *table.rows, *table.footer)]
    stop = None if table.header[0] else len(table.rows) + 1  # a comparison's footer mixes words and numbers
    columns = [body[0], *([c[0], *_on_the_point(c[1:stop]), *c[stop or len(c) :]] for c in body[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in zip(*columns)
    ]
    rule, end = "-" * (sum(widths) + 2 * len(widths) - 2), len(table.rows) + 1
    return "\n".join([lines[0], rule, *lines[1:end], *[rule] * bool(table.footer), *lines[end:]])


def as_text(page: Page, notes: bool = True) -> str:
    text = wrapped(page.title, later="  ")
    for before, part in zip(["", *page.parts], page.parts):
        text += "\n" if isinstance(part, str) and isinstance(before, str) else "\n\n"
        if isinstance(part, Table):
            text += _text_table(part)
        elif isinstance(part, Verdict):
            text += wrapped(f"{part.name}: {part.evidence}", part.verdict.upper().ljust(11), " " * 11)
            text += "\n" + wrapped(part.advice, " " * 11, " " * 11)
        else:
            text += wrapped(part, later="  ")
    if notes and page.notes:
        text += "\n\n" + "\n".join(wrapped(note, "Note: ", "      ") for note in page.notes)
    return text


def _escaped(text: str) -> str:
    """A dollar sign stands alone in its own element, so that a notebook does not read mathematics."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def html_table(table: Table) -> str:
    def section(tag: str, rows: Sequence[Sequence[str]], cell: str) -> str:
        lines = (
            f'<tr><th style="text-align:left">{_escaped(row[0])}</th>'
            + "".join(f'<{cell} style="text-align:right">{_escaped(value)}</{cell}>' for value in row[1:])
            + "</tr>"
            for row in rows
        )
        return f"<{tag}>\n" + "\n".join(lines) + f"\n</{tag}>" if rows else ""

    parts = (
        section("thead", [table.header], "th"),
        section("tbody", table.rows, "td"),
        section("tfoot", table.footer, "td"),
    )
    return f"<table>{''.join(parts)}</table>"


def _paragraphs(page: Page, table: Callable[[Table], str], paragraph: Callable[[str], str]) -> list[str]:
    def sentence(part: str | Verdict) -> str:
        return part if isinstance(part, str) else f"{part.verdict.upper()}. {part.name}: {part.evidence}. {part.advice}"

    parts = [*page.parts, *(f"Note: {note}" for note in page.notes)]
    return [table(part) if isinstance(part, Table) else paragraph(sentence(part)) for part in parts]


def as_html(page: Page) -> str:
    parts = _paragraphs(page, html_table, lambda text: f"<p>{_escaped(text)}</p>")
    return "\n".join([f"<div><p><strong>{_escaped(page.title)}</strong></p>", *parts, "</div>"])


def as_markdown(page: Page) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_|$~]|\](?=[(\[])", r"\\\g<0>", html.escape(printable(text), quote=False))

    def table(part: Table) -> str:
        lines = [f"| {' | '.join(map(escaped, row))} |" for row in (part.header, *part.rows, *part.footer)]
        return "\n".join([lines[0], "|:---|" + "---:|" * (len(part.header) - 1), *lines[1:]])

    return "\n\n".join(_paragraphs(page, table, escaped)) + "\n"


def as_latex(page: Page) -> str:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(mark, mark) for mark in printable(text))

    def cell(text: str) -> str:
        found = re.fullmatch(r"(\(?-?[\d.]+)(?:e([-+]\d+))?(\)?)(\**)", text)
        if not found:
            return escaped(text)
        power = rf" \times 10^{{{int(found[2])}}}" if found[2] else ""
        return f"${found[1]}{power}{found[3]}" + (f"{{}}^{{{found[4]}}}$" if found[4] else "$")

    def table(part: Table) -> str:
        def lines(rows: Sequence[Sequence[str]], each: Callable[[str], str]) -> list[str]:
            return [*(" & ".join([escaped(row[0]), *map(each, row[1:])]) + r" \\" for row in rows), r"\hline"] * bool(
                rows
            )

        body = [*lines([part.header], escaped), *lines(part.rows, cell), *lines(part.footer, cell)]
        return "\n".join([rf"\begin{{tabular}}{{l{'r' * (len(part.header) - 1)}}}", r"\hline", *body, r"\end{tabular}"])

    return "\n\n".join(_paragraphs(page, table, lambda text: rf"{{\footnotesize {escaped(text)}\par}}")) + "\n"
