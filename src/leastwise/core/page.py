"""A result laid out as a page, and that as text, HTML, Markdown, LaTeX or Word. The user's names stay text in each."""

import io
import re
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import groupby
from typing import Any, NamedTuple

from .notation import number, printable

Texts = str | Sequence[str]  # one, or several


@dataclass(frozen=True)
class Column:
    """A printed column: its heading, the attribute of each row that it shows, and how that is written."""

    heading: str
    field: str
    write: Callable[[Any], str] = number

    def cell(self, row: object) -> str:
        return self.write(getattr(row, self.field))


@dataclass(frozen=True)
class Table:
    """The first columns hold names, and the others numbers. A rule sets off the footer."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footer: Sequence[Sequence[str]] = ()
    name_columns: int = 1
    groups: Sequence[str] = ()  # a heading above each column's own, which neighbours share if it is the same

    @property
    def spans(self) -> list[tuple[str, int]]:
        """Each group's heading, and how many columns it covers."""
        return [(heading, len(list(columns))) for heading, columns in groupby(self.groups)]

    @staticmethod
    def of(rows: Iterable[object], columns: Sequence[Column], footer: Sequence[Sequence[str]] = ()) -> "Table":
        cells = [[column.cell(row) for column in columns] for row in rows]
        return Table([column.heading for column in columns], cells, footer)


@dataclass(frozen=True)
class Verdict:
    """The outcome of one check."""

    name: str
    verdict: str
    evidence: str
    advice: str

    @property
    def sentence(self) -> str:
        return f"{self.verdict.upper()}. {self.name}: {self.evidence}. {self.advice}"


Part = str | Table | Verdict


@dataclass(frozen=True)
class Page:
    title: str
    parts: Sequence[Part]
    notes: Sequence[str] = ()
    caption: str = ""  # the user's, which takes the title's place

    def captioned(self, caption: str | None, footnotes: Texts) -> "Page":
        """The page with the user's own caption, and their paragraphs below it."""
        return replace(self, caption=one_line(caption or self.caption), parts=[*self.parts, *paragraphs(footnotes)])

    @property
    def blocks(self) -> list[str | Table]:
        """The parts and then the notes, as paragraphs and tables alone."""
        parts = [part.sentence if isinstance(part, Verdict) else part for part in self.parts]
        return [*parts, *(f"Note: {note}" for note in self.notes)]


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def paragraphs(texts: Texts | None) -> tuple[str, ...]:
    return tuple(map(one_line, [texts] if isinstance(texts, str) else texts or ()))


_WIDTH = 100
_GAP = "  "
_VERDICT_WIDTH = 11
_WHOLE_PART = re.compile(r"[<(]?-?[\d,]+(?![\d,]* )")  # of a number, but not of words that start with a digit


def as_text(page: Page, notes: bool = True) -> str:
    text = _wrapped(page.caption or page.title)
    previous: Part = page.title
    for part in page.parts:
        both_lines = isinstance(previous, str) and isinstance(part, str)
        text += "\n" if both_lines else "\n\n"
        text += _part(part)
        previous = part
    if notes and page.notes:
        text += "\n\n" + "\n".join(_wrapped(note, first="Note: ", later="      ") for note in page.notes)
    return text


def _part(part: Part) -> str:
    if isinstance(part, Table):
        return _text_table(part)
    if isinstance(part, Verdict):
        return _verdict(part)
    return _wrapped(part)


def _writable(text: str) -> str:
    """Spell out what standard output cannot encode, before any column is measured."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def _width(text: str) -> int:
    """The width in a terminal's cells: an East Asian character takes two, and a combining mark none."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(mark) in "WF") for mark in text if not unicodedata.combining(mark))


def _wrapped(text: str, first: str = "", later: str = "  ") -> str:
    return textwrap.fill(
        _writable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _verdict(found: Verdict) -> str:
    indent = " " * _VERDICT_WIDTH
    badge = found.verdict.upper().ljust(_VERDICT_WIDTH)
    evidence = _wrapped(f"{found.name}: {found.evidence}", first=badge, later=indent)
    advice = _wrapped(found.advice, first=indent, later=indent)
    return f"{evidence}\n{advice}"


def _text_table(table: Table) -> str:
    cells = [[_writable(cell) for cell in column] for column in zip(table.header, *table.rows, *table.footer)]
    names = cells[: table.name_columns]
    values = cells[table.name_columns :]
    footer_start = 1 + len(table.rows)
    # Columns that are headed by a model's name, under a blank corner, have a footer that mixes words and numbers.
    numbers_end = len(cells[0]) if table.header[0] else footer_start
    for column in values:
        column[1:numbers_end] = _aligned_on_the_point(column[1:numbers_end])

    columns = [*map(_left_aligned, names), *map(_right_aligned, values)]
    above = _text_groups(table, columns)
    lines = [_GAP.join(row) for row in zip(*columns)]
    rule = "-" * _width(lines[0])
    if table.rows and table.footer:
        lines.insert(footer_start, rule)
    lines.insert(1, rule)
    return "\n".join(line.rstrip() for line in [*above, *lines])


def _text_groups(table: Table, columns: list[list[str]]) -> list[str]:
    """The groups' headings, and a line that underlines them. Columns are widened in place for a long heading."""
    cells = []
    first = 0
    for heading, span in table.spans:
        text = _writable(heading)
        width = _width(_GAP.join(column[0] for column in columns[first : first + span]))
        lacking = max(_width(text) - width, 0)
        columns[first] = [" " * lacking + cell for cell in columns[first]]
        spare = width + lacking - _width(text)
        cells.append(
            (" " * (spare // 2) + text + " " * (spare - spare // 2), ("-" if text else " ") * (width + lacking))
        )
        first += span
    return [_GAP.join(line) for line in zip(*cells)]


def _left_aligned(cells: Sequence[str]) -> list[str]:
    width = max(map(_width, cells))
    return [cell + " " * (width - _width(cell)) for cell in cells]


def _right_aligned(cells: Sequence[str]) -> list[str]:
    width = max(map(_width, cells))
    return [" " * (width - _width(cell)) + cell for cell in cells]


def _aligned_on_the_point(cells: Sequence[str]) -> list[str]:
    """Pad numbers on the right until their decimal points line up."""
    tails = {cell: len(cell) - whole.end() for cell in cells if (whole := _WHOLE_PART.match(cell))}
    longest = max(tails.values(), default=0)
    return [cell + " " * (longest - tails.get(cell, longest)) for cell in cells]


def as_html(page: Page) -> str:
    title = f"<p><strong>{_html_escaped(page.caption or page.title)}</strong></p>"
    blocks = [
        html_table(block) if isinstance(block, Table) else f"<p>{_html_escaped(block)}</p>" for block in page.blocks
    ]
    return "\n".join([f"<div>{title}", *blocks, "</div>"])


def html_table(table: Table) -> str:
    groups = "".join(
        f'<th colspan="{span}" style="text-align:center">{_html_escaped(heading)}</th>' for heading, span in table.spans
    )
    names = table.name_columns
    sections = {
        "thead": [*([f"<tr>{groups}</tr>"] if groups else ()), _html_row(table.header, "th", names)],
        "tbody": [_html_row(row, "td", names) for row in table.rows],
        "tfoot": [_html_row(row, "td", names) for row in table.footer],
    }
    written = ("\n".join([f"<{tag}>", *rows, f"</{tag}>"]) for tag, rows in sections.items() if rows)
    return f"<table>{''.join(written)}</table>"


def _html_row(row: Sequence[str], cell_tag: str, names: int) -> str:
    headings = "".join(f'<th style="text-align:left">{name}</th>' for name in map(_html_escaped, row[:names]))
    values = map(_html_escaped, row[names:])
    cells = "".join(f'<{cell_tag} style="text-align:right">{value}</{cell_tag}>' for value in values)
    return f"<tr>{headings}{cells}</tr>"


def _html_escaped(text: str) -> str:
    """A dollar sign stands alone in its own element, so that a notebook does not read mathematics."""
    return escape(printable(text)).replace("$", "<span>$</span>")


_INLINE_MARK = re.compile(r"[\\`*_|$~]|\](?=[(\[])")
_HEADING_OR_LIST = re.compile(r"^(\d*)([#+.)-])")


def as_markdown(page: Page) -> str:
    blocks = [
        _markdown_table(block) if isinstance(block, Table) else _markdown_paragraph(block) for block in page.blocks
    ]
    caption = [f"**{_markdown_escaped(page.caption)}**"] if page.caption else []
    return "\n\n".join([*caption, *blocks]) + "\n"


def _markdown_table(table: Table) -> str:
    """Markdown has no cells that span columns, so each heading repeats that of its group."""
    header = [f"{group} {name}".strip() for group, name in zip(table.groups, table.header)] or table.header
    alignment = "|" + ":---|" * table.name_columns + "---:|" * (len(header) - table.name_columns)
    return "\n".join([_markdown_row(header), alignment, *map(_markdown_row, [*table.rows, *table.footer])])


def _markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_markdown_escaped, cells))} |"


def _markdown_paragraph(text: str) -> str:
    return _HEADING_OR_LIST.sub(r"\1\\\2", _markdown_escaped(text).lstrip())


def _markdown_escaped(text: str) -> str:
    return _INLINE_MARK.sub(r"\\\g<0>", escape(printable(text), quote=False))


_GREEK = (
    r"\alpha \beta \gamma \delta \epsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o \pi \rho \varsigma "
    r"\sigma \tau \upsilon \phi \chi \psi \omega "
    r"A B \Gamma \Delta E Z H \Theta I K \Lambda M N \Xi O \Pi P \Sigma T \Upsilon \Phi X \Psi \Omega"
)
_SIGNS = r"\times - \leq \geq \neq \approx \infty \Delta"
_MATHEMATICS = {
    **dict(zip("αβγδεζηθικλμνξοπρςστυφχψωΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ", _GREEK.split(), strict=True)),
    **dict(zip("×−≤≥≠≈∞∆", _SIGNS.split(), strict=True)),
    **{mark: f"_{digit}" for digit, mark in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{mark: f"^{digit}" for digit, mark in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
}
_BEYOND_LATIN = re.compile("[^\x00-\u017f–—‘’“”…€]")
_ESCAPES = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{mark: "{" + mark + "}" for mark in "[]"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    **{mark: f"${command}$" for mark, command in _MATHEMATICS.items()},
}
_RULE = r"\hline\noalign{\smallskip}"
_INTERVAL = re.compile(r"\[(\S+), (\S+)\]")
_LIGATURE = re.compile(r"([-',])(?=\1)")  # TeX joins a pair of these into a dash or a quotation mark
_NUMBER = re.compile(r"(?P<whole>\(?-?\d+)(?P<fraction>\.\d+|)(?:e(?P<exponent>[-+]\d+))?(?P<close>\)?)(?P<stars>\**)")


def as_latex(page: Page) -> str:
    blocks = [_latex_table(block) if isinstance(block, Table) else _latex_paragraph(block) for block in page.blocks]
    text = "\n\\smallskip\n\n".join(blocks) + "\n"
    if page.caption:
        caption = rf"\caption{{{_latex_escaped(page.caption)}}}\smallskip"
        text = "\n".join([r"\begin{table}[htbp]\centering", caption, text + r"\end{table}", ""])
    if _BEYOND_LATIN.search(text):
        return "% Some names are not in Latin letters. Use XeLaTeX or LuaLaTeX, with a font that has them.\n" + text
    return text


def _latex_paragraph(text: str) -> str:
    return rf"{{\footnotesize {_latex_escaped(text)}\par}}"


def _latex_table(table: Table) -> str:
    """Each column of values is two of TeX's, which meet at the decimal point."""
    names = table.name_columns

    def row(cells: Sequence[str], write: Callable[[str], str]) -> str:
        return _latex_row([*map(_latex_escaped, cells[:names]), *map(write, cells[names:])])

    alignment = "l" * names + "r@{}l" * (len(table.header) - names)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", _RULE, *_latex_groups(table)]
    has_intervals = any(_INTERVAL.fullmatch(cell) for cells in table.rows for cell in cells[names:])
    in_body = _centred_value if has_intervals else _on_the_point
    for section, write in (([table.header], _centred), (table.rows, in_body), (table.footer, _centred_value)):
        if section:
            lines += [*(row(cells, write) for cells in section), _RULE]
    return "\n".join([*lines, r"\end{tabular}"])


def _latex_groups(table: Table) -> list[str]:
    """The groups' headings, each over a rule of its own: those of `cline` would run together."""
    headings = []
    rules = []
    first = 0
    for heading, span in table.spans:
        width = sum(1 + (column >= table.name_columns) for column in range(first, first + span))
        cell = rf"\multicolumn{{{width}}}{{c}}"
        headings.append(f"{cell}{{{_latex_escaped(heading)}}}")
        rules.append(cell + (r"{\hrulefill}" if heading else "{}"))
        first += span
    return [_latex_row(headings) + "[-1.5ex]", _latex_row(rules)] if headings else []


def _latex_row(cells: Sequence[str]) -> str:
    line = " & ".join(cells) + r" \\"
    # The \\ that ends the row before would take a star as its own.
    return "{}" + line if line.lstrip().startswith("*") else line


def _on_the_point(text: str) -> str:
    parts = _number_parts(text)
    return " & ".join(f"${part}$" if part else "" for part in parts) if parts else _centred(text)


def _centred_value(text: str) -> str:
    interval = _INTERVAL.fullmatch(text)
    numbers = [_number_parts(each) for each in (interval.groups() if interval else [text])]
    if not all(numbers):
        return _centred(text)
    written = ", ".join("".join(parts) for parts in numbers if parts)
    return rf"\multicolumn{{2}}{{c}}{{${f'[{written}]' if interval else written}$}}"


def _centred(text: str) -> str:
    return rf"\multicolumn{{2}}{{c}}{{{_latex_escaped(text)}}}" if text else "&"


def _number_parts(text: str) -> tuple[str, str] | None:
    """A number's parts before the point and from it on, as mathematics: for minus signs, powers and raised stars."""
    found = _NUMBER.fullmatch(text)
    if not found:
        return None
    power = rf" \times 10^{{{int(found['exponent'])}}}" if found["exponent"] else ""
    stars = f"{{}}^{{{found['stars']}}}" if found["stars"] else ""
    return found["whole"], f"{found['fraction']}{power}{found['close']}{stars}"


def _latex_escaped(text: str) -> str:
    escaped = "".join(_ESCAPES.get(mark, mark) for mark in printable(text))
    return _LIGATURE.sub(r"\1{}", escaped)


_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_WORD_PARTS = {
    "[Content_Types].xml": f'<Types xmlns="{_PACKAGE}/content-types">'
    '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    '<Override PartName="/word/document.xml" '
    'ContentType="application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"/></Types>',
    "_rels/.rels": f'<Relationships xmlns="{_PACKAGE}/relationships"><Relationship Id="r1" Target="word/document.xml" '
    'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>',
}
_LETTER = 110  # a little over the width of a digit, in Word's twentieths of a point
_UPRIGHT_PAGE = 10_080  # between its margins
_LONGEST_NAME = 40  # letters, beyond which a cell wraps
_LONGEST_HEADING = 16


class _WordColumn(NamedTuple):
    width: int
    point: int  # where its numbers' decimal points stand


def as_docx(page: Page) -> bytes:
    import zipfile
    from importlib.resources import files

    from jinja2 import Environment

    environment = Environment(autoescape=True, finalize=lambda text: printable(text) if type(text) is str else text)
    template = environment.from_string(files(__package__).joinpath("document.xml").read_text("utf-8"))
    widths = [sum(column.width for column in _word_columns(part)) for part in page.parts if isinstance(part, Table)]
    is_wide = max(widths, default=0) > _UPRIGHT_PAGE
    document = template.render(page=page, layout=_word_columns, is_number=_WHOLE_PART.match, landscape=is_wide)
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in (_WORD_PARTS | {"word/document.xml": document}).items():
            archive.writestr(name, text)
    return contents.getvalue()


def _word_columns(table: Table) -> list[_WordColumn]:
    """Word places a decimal point at a distance from the cell's edge, so the widths have to be fixed."""
    columns = []
    for index, cells in enumerate(zip(table.header, *table.rows, *table.footer)):
        body = cells[1 : 1 + len(table.rows)]
        parts = [(whole.end(), len(cell) - whole.end()) for cell in body if (whole := _WHOLE_PART.match(cell))]
        before, after = map(max, zip((0, 0), *parts))
        longest = _LONGEST_NAME if index < table.name_columns else _LONGEST_HEADING
        letters = max(before + after, min(max(map(_width, cells)), longest)) + 2
        columns.append(_WordColumn((letters + 1) * _LETTER, (letters + before - after) * _LETTER // 2))
    return columns
