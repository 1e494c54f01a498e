"""The grammar of formulas, subsets and hypotheses. Text is parsed into a tree and is never executed."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeAlias

from ..core.errors import FormulaError
from ..data.columns import fold

MAX_LENGTH = 1_000_000
MAX_NESTING = 50

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
MEMBERSHIP = ("in", "not in")
ARITHMETIC = ("+", "-", "*", "/", "^")
LOGIC = ("&", "|")

_NAME = r"\.?[^\W\d][\w.]*"
_PLAIN_NAME = re.compile(rf"\.|{_NAME}")
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<name>{_NAME})
      | `(?P<quoted>[^`]+)`
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<mark>\*\*|[<>=!]=|&&|\|\||%in%|[-+*/:^()\[\]~,.<>=!&|])
      | (?P<end>\Z)
      | (?P<other>.)
    )""",
    re.DOTALL | re.VERBOSE,
)
_SYNONYMS = {"**": "^", "&&": "&", "||": "|", "and": "&", "or": "|", "%in%": "in"}
_PRECEDENCE = {"|": 0, "&": 1, **dict.fromkeys(COMPARISONS + MEMBERSHIP, 2), "+": 3, "-": 3, "*": 4, "/": 4, ":": 5}
_NEGATED = _PRECEDENCE["=="]  # "!" covers a whole comparison
_SIGNED = 6  # a sign, or a power, binds more tightly than any of those
_TRUTH = {"True": True, "TRUE": True, "False": False, "FALSE": False}

# A number is a float, unless it is a whole number that no double equals, such as a long ID.
Scalar: TypeAlias = float | int | str | bool


def _spelt(value: Scalar) -> str:
    return repr(value).removesuffix(".0")


@dataclass(frozen=True)
class Name:
    name: str
    at: int = 0  # the position in the text, here and below

    def __str__(self) -> str:
        return self.name if _PLAIN_NAME.fullmatch(self.name) else f"`{self.name}`"


@dataclass(frozen=True)
class Pattern(Name):
    """`matches("q*")`. It is named ".", for which it stands in, but keeps only the columns that it matches."""

    pattern: str = ""

    def __str__(self) -> str:
        return f"matches({self.pattern!r})"

    def matches(self, column: str) -> bool:
        return fnmatchcase(fold(column), fold(self.pattern))


@dataclass(frozen=True)
class Constant:
    value: Scalar
    at: int

    def __str__(self) -> str:
        return _spelt(self.value)


@dataclass(frozen=True)
class Items:
    """A list of constants: `[1, 2]`, or R's `c(1, 2)`."""

    values: tuple[Scalar, ...]
    at: int

    def __str__(self) -> str:
        return f"[{', '.join(map(_spelt, self.values))}]"


@dataclass(frozen=True)
class Call:
    """A function call. Brackets alone are a call with no name, and a sign is a call named for it."""

    function: str
    arguments: tuple["Node", ...]
    options: tuple[tuple[str, "Node"], ...]
    at: int
    spelling: str | None = None  # as the user wrote it, if it has been rewritten

    def __str__(self) -> str:
        if self.spelling is not None:
            return self.spelling
        inside = ", ".join([*map(str, self.arguments), *(f"{key}={value}" for key, value in self.options)])
        return self.function + inside if self.function in ("+", "-", "!") else f"{self.function}({inside})"


@dataclass(frozen=True)
class Chain:
    """Operands joined, left to right, by operators of one precedence. A long sum is therefore not deep."""

    first: "Node"
    rest: tuple[tuple[str, "Node", int], ...]  # operator, operand, and the operator's position

    @property
    def at(self) -> int:
        return self.first.at

    @property
    def operator(self) -> str:
        """The first operator."""
        return self.rest[0][0]

    @property
    def marks(self) -> list[str]:
        return [mark for mark, _, _ in self.rest]

    def __str__(self) -> str:
        joined = ((mark if mark in ("^", "/", ":") else f" {mark} ") + str(operand) for mark, operand, _ in self.rest)
        return str(self.first) + "".join(joined)


Node: TypeAlias = Name | Constant | Items | Call | Chain


def children(node: Node) -> tuple[Node, ...]:
    """A node's operands. A call's options are constants, but for the columns of `by=a:b`."""
    if isinstance(node, Chain):
        return (node.first, *(operand for _, operand, _ in node.rest))
    if not isinstance(node, Call):
        return ()
    if not node.options or (by := dict(node.options).get("by")) is None:
        return node.arguments
    return node.arguments + (children(by) if is_chain(by, ":") else (by,))


def map_children(node: Node, change: Callable[[Node], Node]) -> Node:
    if isinstance(node, Chain):
        return Chain(change(node.first), tuple((mark, change(operand), at) for mark, operand, at in node.rest))
    if not isinstance(node, Call):
        return node
    options = tuple((key, change(value) if key == "by" else value) for key, value in node.options)
    return replace(node, arguments=tuple(map(change, node.arguments)), options=options)


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, innermost first."""
    for child in children(node):
        yield from walk(child)
    yield node


def outermost(node: Node, wanted: Callable[[Node], bool]) -> Iterator[Node]:
    """The wanted parts of an expression that lie within no other, and the columns outside them."""
    if isinstance(node, Name) or wanted(node):
        yield node
    else:
        for child in children(node):
            yield from outermost(child, wanted)


def names_in(node: Node) -> list[str]:
    if isinstance(node, Name):
        return [node.name]
    return [part.name for part in walk(node) if isinstance(part, Name)]


def label_of(node: Node) -> str:
    """An expression's name in results: a column's has no backticks."""
    return node.name if isinstance(node, Name) else str(node)


def is_call(node: Node, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions


def is_chain(node: Node, *operators: str) -> bool:
    return isinstance(node, Chain) and node.operator in operators


def is_comparison(node: Node) -> bool:
    return is_chain(node, *COMPARISONS, *MEMBERSHIP)


def unbracketed(node: Node) -> Node:
    return unbracketed(node.arguments[0]) if isinstance(node, Call) and not node.function else node


def constants(node: Node) -> tuple[Scalar, ...]:
    """The values of a list or of one literal; none for anything else."""
    if isinstance(node, Items):
        return node.values
    return () if (value := constant(node)) is None else (value,)


def constant(node: Node | None) -> Scalar | None:
    """The value of a literal, perhaps signed or in brackets; None for anything else."""
    if not (isinstance(node, Call) and node.function in ("", "+", "-")):
        return node.value if isinstance(node, Constant) else None
    value = constant(node.arguments[0])
    if node.function != "-":
        return value
    return None if value is None or isinstance(value, str | bool) else -value


def error_at(text: str, at: int, message: str) -> FormulaError:
    """An error that shows the text with a mark under the spot."""
    first = max(0, at - 60)
    shown = re.sub(r"\s", " ", text[first : at + 40])
    return FormulaError(f"{message}\n    {shown}\n    {' ' * (at - first)}^")


class _Token(NamedTuple):
    kind: str
    text: str
    at: int


class Parser:
    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise FormulaError(f"Expected text such as 'y ~ x', not a {type(text).__name__}.")
        if len(text) > MAX_LENGTH:
            raise FormulaError(f"The formula has more than {MAX_LENGTH:,} characters. Use '.' for all columns.")
        self.text = text
        kinds = ((str(found.lastgroup), found) for found in _TOKEN.finditer(text))
        self._tokens = [_Token(kind, found[kind], found.start(kind)) for kind, found in kinds]
        self._next = 0
        self._depth = 0
        self._takes_slopes = False  # as after a formula's '|'

    def accept(self, mark: str) -> bool:
        """Take a mark if it comes next."""
        token = self._peek()
        if token.kind != "mark" or _SYNONYMS.get(token.text, token.text) != mark:
            return False
        self._next += 1
        return True

    def expect(self, mark: str, advice: str = "") -> None:
        """Take a mark; the empty mark is the end of the text."""
        if not mark and self._peek().kind != "end":
            raise self._unexpected("an operator such as '+'", advice)
        if mark and not self.accept(mark):
            raise self._unexpected(repr(mark), advice)

    def expression(self, precedence: int = 0) -> Node:
        """Parse as much as is joined by operators of at least this precedence."""
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise error_at(self.text, self._peek().at, f"This is nested more than {MAX_NESTING} levels deep.")
        node = self._signed()
        while (found := _PRECEDENCE.get(self._operator(), -1)) >= precedence:
            rest = []
            while _PRECEDENCE.get(mark := self._operator()) == found:
                at = self._peek().at
                self._next += len(mark.split())
                self._takes_slopes |= mark == "|" and self._depth == 1
                rest.append((mark, self.expression(found + 1), at))
            node = Chain(node, tuple(rest))
        self._depth -= 1
        return node

    def _peek(self, ahead: int = 0) -> _Token:
        return self._tokens[min(self._next + ahead, len(self._tokens) - 1)]

    def _operator(self) -> str:
        token = self._peek()
        if token.kind not in ("mark", "name"):
            return ""
        if token.text == "not" and self._peek(1)[:2] == ("name", "in"):
            return "not in"
        return _SYNONYMS.get(token.text, token.text)

    def _accept_not(self) -> bool:
        """Take a negation. The word is an operator only before an operand, since a column may have that name."""
        following = self._peek(1)
        if self._peek()[:2] == ("name", "not") and (following.kind in ("name", "quoted") or following.text == "("):
            self._next += 1
            return True
        return self.accept("!")

    def _signed(self) -> Node:
        token = self._peek()
        if self._accept_not():
            return Call("!", (self.expression(_NEGATED),), (), token.at)
        if self.accept("-") or self.accept("+"):
            return Call(token.text, (self.expression(_SIGNED),), (), token.at)
        base = self._atom()
        if self._takes_slopes and self.accept("["):
            base = self._with_slopes(base)
        at = self._peek().at
        return Chain(base, (("^", self.expression(_SIGNED), at),)) if self.accept("^") else base

    def _with_slopes(self, factor: Node) -> Call:
        """The rest of `firm[a, b]`, as a call that is named for its bracket."""
        if self._peek().text == "[":
            advice = f"For a slope and an intercept in each level, write single brackets, as in {factor}[year]."
            raise error_at(self.text, self._peek().at, f"A slope cannot be absorbed without its intercept. {advice}")
        slopes = [self.expression()]
        while self.accept(","):
            slopes.append(self.expression())
        self.expect("]")
        return Call("[", (factor, *slopes), (), factor.at, spelling=f"{factor}[{', '.join(map(str, slopes))}]")

    def _atom(self) -> Node:
        kind, text, at = self._peek()
        if self.accept("("):
            inner = self.expression()
            self.expect(")", "A list goes in square brackets, as in [1, 2]." if self._peek().text == "," else "")
            return Call("", (inner,), (), at)
        if self.accept("["):
            return self._items("]", at)
        if self.accept("."):
            return Name(".", at)
        if kind not in ("number", "name", "quoted", "text"):
            raise self._unexpected("a name, a number or '('")
        self._next += 1
        if kind == "number":
            return self._number(text, at)
        if kind == "text":
            return Constant(text[1:-1], at)
        if kind == "name" and self.accept("("):
            return self._items(")", at) if text == "c" else self._call(text.removeprefix("np."), at)
        return Constant(_TRUTH[text], at) if kind == "name" and text in _TRUTH else Name(text, at)

    def _number(self, text: str, at: int) -> Constant:
        value = float(text)
        if value == math.inf:
            raise error_at(self.text, at, "This number is too large.")
        if text.isdigit() and len(text) < 30 and int(text) != value:
            return Constant(int(text), at)
        return Constant(value, at)

    def _call(self, function: str, at: int) -> Node:
        arguments: list[Node] = []
        options: list[tuple[str, Node]] = []
        while not self.accept(")"):
            if (arguments or options) and not self.accept(","):
                raise self._unexpected("')'")
            if self._peek().kind == "name" and self._peek(1)[:2] == ("mark", "="):
                key = self._peek().text
                self._next += 2
                options.append((key, self.expression()))
            elif function == "ifelse" and self._peek()[:2] == ("name", "NA") and self._peek(1).text in ",)":
                arguments.append(Call("NA", (), (), self._atom().at, spelling="NA"))
            else:
                arguments.append(self.expression())
        if function == "matches":
            if len(arguments) != 1 or options or not isinstance(pattern := constant(arguments[0]), str):
                raise error_at(self.text, at, "matches() takes one pattern in quotes, as in matches('q*').")
            return Pattern(".", at, pattern)
        return Call(function, tuple(arguments), tuple(options), at)

    def _items(self, closing: str, at: int) -> Items:
        values = [self._item()]
        while self.accept(","):
            values.append(self._item())
        self.expect(closing)
        return Items(tuple(values), at)

    def _item(self) -> Scalar:
        node = self.expression()
        value = constant(node)
        if value is not None:
            return value
        if str(node).lower() in ("inf", "+inf", "-inf"):
            return float(str(node))
        raise error_at(self.text, node.at, "A list holds numbers, or text in quotes, as in [1, 2] or ['a', 'b'].")

    def _unexpected(self, wanted: str, advice: str = "") -> FormulaError:
        token = self._peek()
        if token.text in ("`", '"', "'"):
            return error_at(self.text, token.at, "This quote is empty or does not close.")
        previous = self._tokens[self._next - 1]
        continues_name = token.kind in ("name", "number", "other") or token.text == "["
        if re.match(r"%%?\s*[0-9]", self.text[token.at :]):
            advice = "For the remainder of x over 4, write x - 4 * floor(x / 4)."
        elif self._next and continues_name and previous.kind in ("name", "number"):
            name = re.split(r"[-+*/:^~(),|]", self.text[previous.at :], maxsplit=1)[0]
            advice = f"Put a name with spaces or symbols in backticks: `{name.strip()}`."
        elif token.text == "=":
            advice = "To compare, write '=='."
        found = "the end" if token.kind == "end" else repr(token.text)
        return error_at(self.text, token.at, f"Expected {wanted}, but found {found}. {advice}".strip())


def parse_expression(text: str) -> Node:
    parser = Parser(text)
    node = parser.expression()
    parser.expect("")
    return node
