"""From a formula's tree to its terms, by R's algebra."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..errors import FormulaError
from ..lazy import lazy
from .functions import CATEGORIES, constant, is_call, validate
from .syntax import Call, Chain, Constant, Name, Node, Parser, error_at, names_in

MAX_PRODUCTS = 20_000
_Terms = dict[frozenset[str], None]  # an ordered set of terms, each a set of variables


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    response: Node
    variables: dict[str, Node]  # by label, in order of appearance
    terms: tuple[tuple[str, ...], ...]  # the labels that each term multiplies
    offsets: tuple[Node, ...] = ()
    intercept: bool = True
    dot: tuple[str, ...] = ()  # the columns that "." stands for

    @lazy
    def predictors(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        return tuple(dict.fromkeys(n for node in (*self.variables.values(), *self.offsets) for n in names_in(node)))

    @lazy
    def only_labels(self) -> frozenset[str]:
        """Columns that appear only as C(column), and so need not make sense as numbers."""
        inside: set[str] = set()
        outside: set[str] = set()
        for node in (self.response, *self.variables.values(), *self.offsets):
            plain = isinstance(node, Call) and node.function in CATEGORIES and isinstance(node.arguments[0], Name)
            (inside if plain else outside).update(names_in(node))
        return frozenset(inside - outside)


def label_of(node: Node) -> str:
    return node.name if isinstance(node, Name) else str(node)


@lru_cache(maxsize=64)
def _sides(text: str) -> tuple[Node, Node]:
    parser = Parser(text)
    if parser.accept("~"):
        raise error_at(text, text.index("~"), "Put the response on the left of '~', as in 'y ~ x'.")
    left = parser.expression()
    parser.expect("~", "A formula looks like 'y ~ x + z'.")
    right = parser.expression()
    parser.expect("")
    while isinstance(left, Call) and left.function in ("", *CATEGORIES) and len(left.arguments) == 1:
        left = left.arguments[0]
    validate(text, left)
    if not names_in(left):
        raise error_at(text, left.at, "The response has to use a column.")
    return left, right


def mentioned(text: str) -> tuple[list[str], list[str]]:
    """The names on each side of a formula, "." among them."""
    if not isinstance(text, str):
        raise FormulaError(f"The formula must be text such as 'y ~ x', not a {type(text).__name__}.")
    left, right = _sides(text)
    return names_in(left), names_in(right)


@lru_cache(maxsize=64)
def parse_formula(text: str, dot: tuple[str, ...] = ()) -> Formula:
    response, right = _sides(text)
    expansion = _Expansion(text, dot)
    terms = expansion.terms(right)
    place = {label: i for i, label in enumerate(expansion.variables)}
    ordered = [tuple(sorted(term, key=place.__getitem__)) for term in sorted(terms, key=len)]
    offsets = []
    for term in ordered:
        for node in (expansion.variables[label] for label in term):
            if is_call(node, "offset"):
                if len(term) > 1:
                    raise error_at(text, node.at, "An offset cannot be part of an interaction.")
                offsets.append(node)
            elif len(term) == 1 and term[0] == label_of(response):
                raise error_at(text, node.at, "The response cannot also be a predictor.")
    kept = tuple(term for term in ordered if not is_call(expansion.variables[term[0]], "offset"))
    if not kept and not expansion.intercept:
        raise error_at(text, right.at, "The model has no terms and no intercept: there is nothing to fit.")
    used = {label for term in kept for label in term}
    variables = {label: node for label, node in expansion.variables.items() if label in used}
    return Formula(text, response, variables, kept, tuple(offsets), expansion.intercept, dot)


class _Expansion:
    def __init__(self, text: str, dot: Sequence[str]) -> None:
        self.text, self.dot, self.intercept = text, dot, True
        self.variables: dict[str, Node] = {}
        self._work = 0

    def terms(self, node: Node, adding: bool = True) -> _Terms:
        if isinstance(node, Constant):
            if not isinstance(node.value, float) or node.value not in (0, 1):
                advice = "Put arithmetic in I(), as in I(2 * x), and odd column names in backticks."
                raise error_at(self.text, node.at, f"Only 0 and 1 can be terms. {advice}")
            self.intercept = bool(node.value) == adding
            return {}
        if isinstance(node, Name) and node.name == ".":
            return {term: None for name in self.dot for term in self._variable(Name(name, node.at))}
        if isinstance(node, Call) and node.function in ("", "+", "-"):
            inner = self.terms(node.arguments[0], adding != (node.function == "-"))
            return {} if node.function == "-" else inner
        if not isinstance(node, Chain):
            return self._variable(node)
        if node.rest[0][0] == "^":
            return self._power(node)
        terms = self.terms(node.first, adding)
        for mark, operand, at in node.rest:
            if mark == "|":
                raise error_at(self.text, at, "'|' is kept for absorbed fixed effects. Add the term as C(column).")
            if mark not in "+-*/:":
                raise error_at(self.text, at, "Put a condition in I(), as in I(age >= 65).")
            other = self.terms(operand, adding != (mark == "-"))
            if mark == "-":
                for term in other:
                    terms.pop(term, None)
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

    def _variable(self, node: Node) -> _Terms:
        if not isinstance(node, Name):
            validate(self.text, node, whole_term=True)
            if not names_in(node):
                raise error_at(self.text, node.at, "This term uses no column.")
        self.variables.setdefault(label := label_of(node), node)
        return {frozenset([label]): None}

    def _power(self, node: Chain) -> _Terms:
        _, exponent, at = node.rest[0]
        base = node.first
        while isinstance(base, Call) and not base.function:
            base = base.arguments[0]
        power = constant(exponent)
        if isinstance(base, Call | Name) and label_of(base) != "." and isinstance(power, float):
            return self._variable(base if power == 1 else Chain(base, node.rest))
        if not isinstance(power, float) or power < 1 or power % 1:
            raise error_at(self.text, at, "A power of terms has to be a whole number. Put arithmetic in I().")
        terms = single = self.terms(base)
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
