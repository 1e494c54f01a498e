"""From a formula's text to its sides, and from each side to its terms, by R's algebra."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count

from ..core.errors import FormulaError, listed
from .categories import CATEGORIES
from .functions import EXTREMES, validate
from .syntax import Call, Chain, Constant, Name, Node, Parser, Pattern, constant, error_at, names_in, unbracketed

MAX_PRODUCTS = 20_000
TermLabels = tuple[str, ...]  # a term: the labels of the variables that it multiplies
_Terms = dict[frozenset[str], None]  # an ordered set of terms

_WHOLE = "In full, a formula is y ~ terms | absorbed factors | endogenous terms ~ instruments."
_GLANCE = 1_000  # characters that are searched for another tool's notation
_INSTRUMENTS = "Instruments follow a '|', as in y ~ exogenous | endogenous ~ instruments."
_FOREIGN_NOTATIONS = {
    r"\w##[\w(]|\b[ic]\.\w+#": "Write Stata's a#b as a:b and a##b as a * b, with C(g) for i.g and x for c.x.",
    r"\+\s*\([\w\s.+]+=[\w\s.+]+\)": _INSTRUMENTS,
    r"\[[^\[\]~]+~[^\[\]~]+\]": _INSTRUMENTS,
}


@dataclass(frozen=True)
class Sides:
    """The parts of `response ~ terms | absorbed | endogenous ~ instruments`."""

    response: Node
    ordered_response: Node | None  # as written, if that is C(response, ref=...) or C(response, levels=...)
    terms: Node
    absorbed: Node | None
    endogenous: Node | None
    instruments: Node | None
    random: tuple[Chain, ...]  # what is in the brackets of each (terms | factor), which `terms` is without

    @property
    def after_bar(self) -> list[Node]:
        return [part for part in (self.absorbed, self.endogenous, self.instruments) if part is not None]


def split(text: str) -> Sides:
    if not isinstance(text, str):
        raise FormulaError(f"The formula must be text such as 'y ~ x', not a {type(text).__name__}.")
    try:
        return _split(text)
    except FormulaError:
        for pattern, advice in _FOREIGN_NOTATIONS.items():
            if found := re.search(pattern, text[:_GLANCE]):
                raise error_at(text, found.start(), advice) from None
        raise


@lru_cache(maxsize=64)
def _split(text: str) -> Sides:
    parser = Parser(text)
    if parser.accept("~"):
        raise error_at(text, text.index("~"), "Put the response on the left of '~', as in 'y ~ x'.")
    response = parser.expression()
    parser.expect("~", "A formula looks like 'y ~ x + z'.")
    terms, *others = _between_bars(text, parser.expression())
    endogenous = None
    instruments = None
    if parser.accept("~"):
        instruments, *misplaced = _between_bars(text, parser.expression())
        if misplaced:
            raise error_at(text, misplaced[0].at, f"The instruments come last. {_WHOLE}")
        if not others:
            raise error_at(text, terms.at, "Endogenous terms follow a '|', as in y ~ w | x ~ z, or y ~ 1 | x ~ z.")
        endogenous = others.pop()
    parser.expect("")
    if len(others) > 1:
        raise error_at(text, others[1].at, f"There is one '|' too many. {_WHOLE}")
    ordered = None
    while isinstance(response, Call) and response.function in ("", *CATEGORIES) and len(response.arguments) == 1:
        ordered = response if response.options else ordered
        response = response.arguments[0]
    absorbed = others[0] if others else None
    terms, random = _without_random(terms)
    return Sides(response, ordered, terms, absorbed, endogenous, instruments, random)


def _without_random(node: Node) -> tuple[Node, tuple[Chain, ...]]:
    """The fixed terms, and the random effects that were added to them."""
    summands = [("+", node, node.at)]
    if isinstance(node, Chain) and node.operator in ("+", "-"):
        summands = [("+", node.first, node.at), *node.rest]
    fixed = []
    random = []
    for mark, summand, at in summands:
        inner = unbracketed(summand)
        if mark == "+" and isinstance(inner, Chain) and inner.operator == "|":
            random.append(inner)
        else:
            fixed.append((mark, summand, at))
    if not random:
        return node, ()
    one = Constant(1.0, node.at)
    return (Chain(one, tuple(fixed)) if fixed else one), tuple(random)


def _between_bars(text: str, node: Node) -> list[Node]:
    if not (isinstance(node, Chain) and node.operator == "|"):
        return [node]
    for _, _, at in node.rest:
        if text.startswith(("||", "or"), at):
            raise error_at(text, at, "Put a condition in I(), as in I(a | b).")
    return [node.first, *(operand for _, operand, _ in node.rest)]


def _is_for_each(call: Call) -> bool:
    """Whether a call is meant for each of several columns. Arithmetic on them, as in log(. + 1), is not."""
    first = call.arguments[0] if call.arguments else None
    if call.function == "impute":
        return first is not None and "." in names_in(first)
    is_across = call.function in ("I", "offset", *EXTREMES) or (call.function == "mean" and not call.options)
    return not is_across and (
        isinstance(first, Pattern)
        or (isinstance(first, Call) and first.function.isidentifier() and _is_for_each(first))
    )


def numbered(name: str, taken: Container[str]) -> str:
    """`name.1`, or the first such name that is free, as from R's `make.unique`."""
    return next(f"{name}.{number}" for number in count(1) if f"{name}.{number}" not in taken)


class Expansion:
    """Expands the sides of one formula, and collects their variables and whether any removes the intercept."""

    def __init__(self, text: str, dot: Sequence[str], renamed: Mapping[str, str], taken: Sequence[Pattern]) -> None:
        self.text = text
        self.dot = dot
        self.renamed = renamed  # labels for the columns that are named like an expression
        self.taken = taken  # the patterns after a '|', whose columns "." leaves out
        self.matched: set[str] = set()  # the columns that "." or a pattern has stood for
        self.intercept = True
        self.variables: dict[str, Node] = {}
        self.idle_removals: list[tuple[frozenset[str], int]] = []  # subtracted terms that were not there, and where
        self._columns: dict[str, str] = {}  # the column behind each variable that a call such as impute(.) gave
        self._work = 0

    def expand(self, node: Node) -> tuple[TermLabels, ...]:
        """The terms of one side: main effects, then pairs, and so on, with variables in order of first appearance."""
        terms = self._terms(node)
        index = {label: i for i, label in enumerate(self.variables)}
        return tuple(tuple(sorted(term, key=index.__getitem__)) for term in sorted(terms, key=len))

    def _terms(self, node: Node, adding: bool = True) -> _Terms:
        if isinstance(node, Constant):
            self._set_intercept(node, adding)
            return {}
        if isinstance(node, Name) and node.name == ".":
            return {term: None for name in self._matches(node) for term in self._variable(Name(name, node.at))}
        if isinstance(node, Call) and node.function in ("", "+"):
            return self._terms(node.arguments[0], adding)
        if isinstance(node, Call) and node.function == "-":
            return self._without({}, self._terms(node.arguments[0], not adding), node.at)
        if isinstance(node, Chain):
            return self._power(node) if node.operator == "^" else self._chain(node, adding)
        return self._for_each(node) if isinstance(node, Call) and _is_for_each(node) else self._variable(node)

    def _matches(self, node: Name) -> list[str]:
        if not isinstance(node, Pattern):
            self.matched.update(self.dot)
            return [name for name in self.dot if not any(pattern.matches(name) for pattern in self.taken)]
        if not (names := list(filter(node.matches, self.dot))):
            known = f"The columns that can be terms are {listed(self.dot, 12) or 'none'}."
            raise error_at(self.text, node.at, f"{node} finds no column. * is any text, and ? one character. {known}")
        self.matched.update(names)
        return names

    def _for_each(self, call: Call) -> _Terms:
        """A call such as impute(. - id) or log(matches("x*")), once for each column."""
        terms: _Terms = {}
        for label, *others in self._terms(call.arguments[0]):
            if others:
                raise error_at(self.text, call.at, f"{call.function}() takes columns, not their interactions.")
            each = replace(call, arguments=(self.variables[label], *call.arguments[1:]))
            self._columns[str(each)] = self._columns.get(label, label)
            terms |= self._variable(each)
        return terms

    def _set_intercept(self, node: Constant, adding: bool) -> None:
        if not isinstance(node.value, float) or node.value not in (0, 1):
            advice = "Put arithmetic in I(), as in I(2 * x), and odd column names in backticks."
            raise error_at(self.text, node.at, f"Only 0 and 1 can be terms. {advice}")
        self.intercept = bool(node.value) == adding

    def _chain(self, node: Chain, adding: bool) -> _Terms:
        if node.operator == "|":
            advice = "Add a random effect by itself, as in y ~ x + (1 | g). Put a condition in I(), as in I(a | b)."
            raise error_at(self.text, node.rest[0][2], f"A '|' cannot stand here. {advice}")
        if node.operator not in ("+", "-", "*", "/", ":"):
            raise error_at(self.text, node.rest[0][2], "Put a condition in I(), as in I(age >= 65).")
        terms = self._terms(node.first, adding)
        for mark, operand, at in node.rest:
            other = self._terms(operand, not adding if mark == "-" else adding)
            if mark == "-":
                terms = self._without(terms, other, at)
            elif mark == "+":
                terms |= other
            elif not terms or not other:
                raise error_at(self.text, at, f"'{mark}' needs a term on each side. Put arithmetic in I().")
            elif mark == ":":
                terms = self._cross(terms, other, at)
            elif mark == "*":
                terms = terms | other | self._cross(terms, other, at)
            else:
                terms |= self._cross({frozenset().union(*terms): None}, other, at)
        return terms

    def _without(self, terms: _Terms, removed: _Terms, at: int) -> _Terms:
        """Subtract terms. Subtracting a column also removes what a call such as impute(.) made of it."""
        for term in removed:
            spread = (own for own in terms if term == {self._columns.get(label, label) for label in own})
            found = [term] if term in terms else list(spread)
            for own in found:
                del terms[own]
            if not found:
                self.idle_removals.append((term, at))
        return terms

    def _variable(self, node: Node) -> _Terms:
        if not isinstance(node, Name):
            validate(self.text, node, whole_term=True, in_formula=True)
            if not names_in(node):
                raise error_at(self.text, node.at, "This term uses no column.")
        label = self.renamed.get(node.name, node.name) if type(node) is Name else str(node)
        self.variables.setdefault(label, node)
        return {frozenset([label]): None}

    def _power(self, node: Chain) -> _Terms:
        """The power of one variable is arithmetic; that of several terms is their interactions."""
        _, exponent, at = node.rest[0]
        base = unbracketed(node.first)
        power = constant(exponent)
        if isinstance(base, Call | Name) and "." not in names_in(base) and isinstance(power, float):
            return self._variable(base if power == 1 else Chain(base, node.rest))
        if not isinstance(power, float) or power < 1 or not power.is_integer():
            raise error_at(self.text, at, "A power of terms has to be a whole number. Put arithmetic in I().")
        single = self._terms(base)
        terms = single
        for _ in range(min(int(power), len(single)) - 1):
            terms = self._cross(single, terms, at)
        return terms

    def _cross(self, left: _Terms, right: _Terms, at: int) -> _Terms:
        terms: _Terms = {}
        for first in left:
            terms.update((first | second, None) for second in right)
            self._work += len(right)
            if len(terms) > MAX_PRODUCTS or self._work > 50 * MAX_PRODUCTS:
                message = f"This expands to too many terms: the limit is {MAX_PRODUCTS:,} interactions."
                raise error_at(self.text, at, f"{message} Lower the power, or cross fewer terms.")
        return terms
