"""A parsed formula: its response, terms, absorbed factors and instruments, and the columns that they read."""

from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import lru_cache

from ..core.errors import Unsupported
from ..core.front import options, quoted
from ..core.lazy import lazy
from ..data.columns import Role, fold
from .categories import CATEGORIES, LevelOrder, without_category, without_impute
from .expansion import Expansion, Sides, TermLabels, numbered, split
from .functions import key_operands, own_columns, transform_of, validate
from .random_terms import RandomTerm, random_terms
from .special_terms import (
    TWO_STAGES,
    AbsorbedFactor,
    Instruments,
    Offset,
    Shift,
    Shifted,
    absorbed_factors,
    declare_shifts,
    shifts_in,
)
from .syntax import Call, Name, Node, Pattern, children, error_at, is_call, is_chain, label_of, names_in, walk
from .transforms import Transform


class SpecialTerm(Enum):
    """What a formula can have beyond a response and terms of the same row. Whatever fits it has to claim each."""

    ABSORBED = "Absorbed effects"
    SLOPES = "Absorbed slopes"
    INSTRUMENTS = "Instruments"
    OFFSET = "An offset"
    LAGS = "Lags"
    RANDOM = "Random effects"
    TRIALS = "Successes and failures"


@dataclass(frozen=True, eq=False, kw_only=True)
class Formula:
    text: str
    response: Node
    ordered_response: Node | None = None  # the C() around it, if that orders its classes
    variables: dict[str, Node]  # of terms and of instruments: by label, in order of appearance
    terms: tuple[TermLabels, ...]  # the exogenous ones, and then the endogenous
    offsets: tuple[Offset, ...] = ()
    intercept: bool = True  # absorbed factors take its place
    dot: tuple[str, ...] = ()  # the columns that "." and patterns stand for
    absorbed: tuple[AbsorbedFactor, ...] = ()
    instruments: Instruments = field(default_factory=Instruments)
    random: tuple[RandomTerm, ...] = ()
    by_level: bool = True  # whether the levels of random effects are read, or every row stands for the population
    idle_removal: tuple[str, int] | None = None  # a term that is subtracted but is not there, and where its '-' is

    @property
    def exogenous(self) -> tuple[TermLabels, ...]:
        return self.terms[: len(self.terms) - len(self.instruments.endogenous)]

    @lazy
    def term_variables(self) -> dict[str, Node]:
        """The variables that a prediction needs."""
        return self._variables_of(self.terms) if self.instruments else self.variables

    @lazy
    def instrument_variables(self) -> dict[str, Node]:
        return self._variables_of(self.instruments.excluded)

    def _variables_of(self, terms: Iterable[TermLabels]) -> dict[str, Node]:
        used = {label for term in terms for label in term}
        return {label: node for label, node in self.variables.items() if label in used}

    @lazy
    def groupings(self) -> dict[AbsorbedFactor, list[RandomTerm]]:
        """The random terms, by their grouping factors."""
        factors: dict[frozenset[str], AbsorbedFactor] = {}
        groupings: dict[AbsorbedFactor, list[RandomTerm]] = {}
        for term in self.random:
            factor = factors.setdefault(frozenset(map(fold, term.factor.labels)), term.factor)
            groupings.setdefault(factor, []).append(term)
        return groupings

    @lazy
    def factors(self) -> tuple[AbsorbedFactor, ...]:
        """The factors whose levels are read as keys: the absorbed ones, or those that group random effects."""
        return (*self.absorbed, *(self.groupings if self.by_level else ()))

    @lazy
    def factor_nodes(self) -> tuple[Node, ...]:
        return tuple(node for factor in self.factors for node in factor.nodes)

    @lazy
    def slope_nodes(self) -> tuple[Node, ...]:
        """The variables of absorbed slopes."""
        return tuple(node for factor in self.absorbed for node in factor.slopes)

    @lazy
    def nodes(self) -> tuple[Node, ...]:
        """Every expression in the formula."""
        return (self.response, *self.variables.values(), *self.offsets, *self.factor_nodes, *self.slope_nodes)

    @lazy
    def predictor_nodes(self) -> tuple[Node, ...]:
        """The expressions that a prediction needs."""
        return (*self.term_variables.values(), *self.offsets, *self.factor_nodes, *self.slope_nodes)

    @lazy
    def predictors(self) -> tuple[str, ...]:
        """The columns that a prediction needs. A shifted one goes by its derived name, here and below."""
        return tuple(dict.fromkeys(name for node in self.predictor_nodes for name in own_columns(node)))

    @lazy
    def observed(self) -> tuple[str, ...]:
        """The columns that a fit needs besides: those of the response, of the instruments, and that `mean` averages."""
        return _columns_of((self.response, *self.instrument_variables.values(), *self.means))

    @lazy
    def side_columns(self) -> tuple[str, ...]:
        """The columns of factors, instruments and slopes by level. They become keys, so moments hide their gaps."""
        slopes = self._variables_of(labels for term in self.random for labels in term.terms)
        return _columns_of(
            (*self.factor_nodes, *self.slope_nodes, *self.instrument_variables.values(), *slopes.values())
        )

    @lazy
    def roles(self) -> dict[str, Role]:
        """How to ask for each column. One that is only a category, a group or tested for gaps need not be numbers."""
        keys = {id(without_category(node)) for node in self.factor_nodes}
        keys.update(id(part) for node in self.nodes for call in walk(node) for part in key_operands(call))
        roles: dict[str, Role] = {}
        for node in self.nodes:
            inner = without_impute(node)
            is_label = is_call(inner, *CATEGORIES) and isinstance(without_category(inner), Name)
            for part in (part for part in walk(node) if isinstance(part, Name)):
                role: Role = "key" if id(part) in keys else "label" if is_label else "auto"
                roles[part.name] = max(role, roles.get(part.name, role), key=("key", "label", "auto").index)
        return roles

    @lazy
    def plain(self) -> bool:
        """Whether the formula only lists columns."""
        nodes = (self.response, *self.variables.values(), *self.offsets, *map(without_category, self.factor_nodes))
        slopes = (labels for term in self.random for labels in term.terms)
        has_products = any(len(term) > 1 for term in (*self.terms, *self.instruments.excluded, *slopes))
        return all(isinstance(node, Name) for node in (*nodes, *self.slope_nodes)) and not has_products

    @lazy
    def transforms(self) -> dict[str, Transform]:
        """The transforms by their calls' text, with only the parameters that those write out."""
        parts = (part for node in self.nodes for part in walk(node))
        return {str(part): transform for part in parts if (transform := transform_of(part))}

    @lazy
    def means(self) -> tuple[Call, ...]:
        return tuple(transform.call for transform in self.transforms.values() if transform.call.function == "mean")

    @property
    def learnt(self) -> tuple[str, ...]:
        """The calls that have parameters to learn from the rows."""
        return tuple(text for text, transform in self.transforms.items() if not transform.ready)

    @lazy
    def shifts(self) -> tuple[Shift, ...]:
        """The columns to derive for lags, leads and differences. Each comes after the one that it reads."""
        return shifts_in(self.nodes)

    @lazy
    def has_trials(self) -> bool:
        """Whether the response is cbind(successes, failures)."""
        return is_call(self.response, "cbind")

    @lazy
    def special_terms(self) -> tuple[SpecialTerm, ...]:
        parts = {
            SpecialTerm.ABSORBED: self.absorbed,
            SpecialTerm.SLOPES: self.slope_nodes,
            SpecialTerm.INSTRUMENTS: self.instruments,
            SpecialTerm.OFFSET: self.offsets,
            SpecialTerm.LAGS: self.shifts,
            SpecialTerm.RANDOM: self.random,
            SpecialTerm.TRIALS: self.has_trials,
        }
        return tuple(kind for kind, part in parts.items() if part)

    def require_claimed(self, claimed: Collection[SpecialTerm], by: str) -> None:
        """Refuse any other special term, which would be passed over as if it were not there."""
        for kind in self.special_terms:
            if kind not in claimed:
                remedy = "To fit a factor's levels as terms, add C(column)." if kind is SpecialTerm.ABSORBED else ""
                if kind is SpecialTerm.SLOPES:
                    remedy = "Fit them as terms: for firm[year], add C(firm):I(year) before the '|', and absorb firm."
                if kind is SpecialTerm.TRIALS:
                    remedy = f"Fit them with {options(family='binomial')}. For several responses, use fit_many."
                if kind is SpecialTerm.RANDOM:
                    remedy = self._without_random_effects()
                raise Unsupported(f"{kind.value}, as in {self.text!r},", by, remedy)

    def _without_random_effects(self) -> str:
        if self.instruments:
            return "Absorb the factor instead, as in y ~ w | g | x ~ z."
        fixed = quoted(rewritten(replace(self, random=()), self.terms))
        clusters = options(cluster=self.random[0].factor.reads[0])
        return (
            f"Use {fixed}. Where there are standard errors, {clusters} makes them allow for the groups. For a linear "
            "mixed model, give the formula to fit with no other method."
        )


def _columns_of(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in nodes for name in names_in(node)))


@lru_cache(maxsize=64)
def mentioned(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The data's columns that a formula names on each side of its first '~', "." among them."""
    sides = split(text)
    right = tuple(name for part in (sides.terms, *sides.random, *sides.after_bar) for name in names_in(part))
    return tuple(names_in(sides.response)), right


@lru_cache(maxsize=64)
def parse_formula(text: str, dot: tuple[str, ...] = ()) -> Formula:
    """Parse a formula. `dot` lists the columns that "." may stand for, less any that are named after a '|'."""
    sides = split(text)
    groups = (bar.rest[0][1] for bar in sides.random)
    after_bar = {fold(name) for part in (*sides.after_bar, *groups) for name in names_in(part)}
    if after_bar:
        dot = tuple(name for name in dot if fold(name) not in after_bar)
    response = _response(text, sides.response)
    patterns = [part for side in sides.after_bar for part in walk(side) if isinstance(part, Pattern)]
    expansion = Expansion(text, dot, _named_like_expressions(sides, dot), taken=patterns)
    terms, offsets = _without_offsets(expansion, expansion.expand(declare_shifts(text, sides.terms, among_terms=True)))
    endogenous = _second_part(expansion, sides.endogenous)
    instruments = _second_part(expansion, sides.instruments)
    absorbed = () if sides.absorbed is None else absorbed_factors(text, declare_shifts(text, sides.absorbed))
    if absorbed:
        terms = _with_margins_of_references(terms, expansion.variables, absorbed)
    random = tuple(term for bar in sides.random for term in random_terms(expansion, bar))
    slopes = (labels for term in random for labels in term.terms)
    used = {label for term in (*terms, *endogenous, *instruments, *slopes) for label in term}
    formula = Formula(
        text=text,
        response=response,
        ordered_response=sides.ordered_response,
        variables={label: node for label, node in expansion.variables.items() if label in used},
        terms=(*terms, *endogenous),
        offsets=offsets,
        intercept=expansion.intercept and not absorbed,
        dot=tuple(name for name in dot if name in expansion.matched),
        absorbed=absorbed,
        instruments=Instruments(endogenous, instruments),
        random=random,
        idle_removal=_idle_removal(expansion, sides),
    )
    _check(formula, sides)
    return formula


def _idle_removal(expansion: Expansion, sides: Sides) -> tuple[str, int] | None:
    """A subtracted term that was not there. Beside ".", any column may be, since "." leaves some out itself."""
    for term, at in expansion.idle_removals:
        nodes = [node for label, node in expansion.variables.items() if label in term]
        if not (len(nodes) == 1 and type(nodes[0]) is Name and "." in names_in(sides.terms)):
            return ":".join(map(str, nodes)), at
    return None


def refuse_mistakes(formula: Formula) -> None:
    """Refuse to fit a formula that is well formed, but cannot mean what it says."""
    if formula.idle_removal:
        removed, at = formula.idle_removal
        advice = "List the terms that you want with '+'. For a difference, write I(a - b)."
        raise error_at(formula.text, at, f"'-' removes a term, but {removed} is not there to remove. {advice}")
    for endogenous in formula.instruments.endogenous:
        columns = set(_columns_of(formula.variables[label] for label in endogenous))
        for term in formula.exogenous:
            nodes = [formula.variables[label] for label in term]
            if columns <= set(_columns_of(nodes)):
                raise error_at(
                    formula.text,
                    nodes[0].at,
                    f"{':'.join(term)} depends on the endogenous {':'.join(endogenous)}, so it is endogenous too. "
                    "Move it after the '|', with an instrument of its own, as in y ~ w | x + x:w ~ z + z:w.",
                )


def absorbed_in_products(formula: Formula, categories: Container[str]) -> list[str]:
    """The columns of numbers that are categories in interactions, because they are absorbed: id, in `id:t | id`.

    A product of absorbed columns alone is a trend in each level, since categories would leave nothing to estimate.
    """
    absorbed = {fold(node.name) for factor in formula.absorbed for node in factor.nodes if isinstance(node, Name)}
    found: dict[str, None] = {}
    trends: dict[str, TermLabels] = {}
    for term in (term for term in (*formula.terms, *formula.instruments.excluded) if len(term) > 1):
        bare = {label: without_category(formula.variables[label]) for label in term}
        keys = [label for label, node in bare.items() if isinstance(node, Name) and fold(node.name) in absorbed]
        numbers = [label for label in keys if label not in categories]
        if len(keys) < len(term):
            found |= dict.fromkeys(numbers)
        else:
            trends |= dict.fromkeys(numbers, term)
    for label, term in trends.items():
        if label in found or sum(other in trends for other in term) > 1:
            raise error_at(
                formula.text,
                formula.variables[label].at,
                f"{label} is absorbed, and holds numbers, so in {':'.join(term)} it could be a category or a trend. "
                "Write C() around a category and I() around a trend, as in C(id):I(year).",
            )
    return list(found)


def _named_like_expressions(sides: Sides, dot: tuple[str, ...]) -> dict[str, str]:
    """Another label for each column, such as `log(x)`, whose name is also an expression in the formula."""
    nodes = [node for part in (sides.terms, *sides.random, *sides.after_bar) for node in walk(part)]
    columns = {*dot, *(node.name for node in nodes if isinstance(node, Name))}
    if all(name.isidentifier() or name == "." for name in columns):
        return {}
    expressions = {str(node) for node in nodes if isinstance(node, Call) or is_chain(node, "^")}
    return {name: numbered(name, columns) for name in columns & expressions}


def _response(text: str, node: Node) -> Node:
    response = declare_shifts(text, node)
    is_pair = is_call(response, "cbind")
    if is_pair and isinstance(response, Call) and (len(response.arguments) != 2 or response.options):
        raise error_at(text, node.at, "cbind() takes the successes and the failures, as in cbind(k, n - k).")
    for part in children(response) if is_pair else [response]:
        validate(text, part, in_formula=True)
    if not names_in(response):
        raise error_at(text, node.at, "The response has to use a column.")
    return response


def _without_offsets(
    expansion: Expansion, terms: tuple[TermLabels, ...]
) -> tuple[tuple[TermLabels, ...], tuple[Offset, ...]]:
    """The terms that get coefficients, and the offsets."""
    kept = []
    offsets: list[Offset] = []
    for term in terms:
        calls = (node for label in term if isinstance(node := expansion.variables[label], Call))
        found = [Offset(call.function, call.arguments, (), call.at) for call in calls if call.function == "offset"]
        if found and len(term) > 1:
            raise error_at(expansion.text, found[0].at, "An offset cannot be part of an interaction.")
        offsets += found
        if not found:
            kept.append(term)
    return tuple(kept), tuple(offsets)


def _with_margins_of_references(
    terms: tuple[TermLabels, ...], variables: Mapping[str, Node], absorbed: Iterable[AbsorbedFactor]
) -> tuple[TermLabels, ...]:
    """Put `treated` before an event study's `treated:C(year, ref=2004)`, unless it is there already or is absorbed.

    The model stays the same, since `treated` is the sum of that term's columns. But without it 2004 would keep its
    column, the units' effects would make the last year's redundant, and every year would be measured from that one.
    """
    present = set(map(frozenset, terms))
    keys = {frozenset(map(fold, factor.labels)) for factor in absorbed}
    completed = []
    for term in terms:
        margin = tuple(label for label in term if LevelOrder.of(variables[label]).reference is None)
        is_absorbed = frozenset(fold(label_of(without_category(variables[label]))) for label in margin) in keys
        if len(margin) == len(term) - 1 and margin and frozenset(margin) not in present and not is_absorbed:
            present.add(frozenset(margin))
            completed.append(margin)
        completed.append(term)
    return tuple(sorted(completed, key=len))


def _second_part(expansion: Expansion, part: Node | None) -> tuple[TermLabels, ...]:
    """The endogenous terms, or the instruments."""
    if part is None:
        return ()
    text = expansion.text
    if any(type(node) is Name and node.name == "." for node in walk(part)):
        raise error_at(text, part.at, "'.' can stand only before the first '|'. Name these columns.")
    intercept = expansion.intercept
    terms, offsets = _without_offsets(expansion, expansion.expand(declare_shifts(text, part, among_terms=True)))
    if offsets or expansion.intercept != intercept:
        raise error_at(text, part.at, "Offsets and the intercept belong before the first '|'.")
    if not terms:
        raise error_at(text, part.at, f"There is no term here. {TWO_STAGES}")
    return terms


def _check(formula: Formula, sides: Sides) -> None:
    text = formula.text
    if not (formula.terms or formula.intercept or formula.absorbed):
        raise error_at(text, sides.terms.at, "The model has no terms and no intercept: there is nothing to fit.")
    response = label_of(formula.response)
    slopes = (labels for term in formula.random for labels in term.terms)
    if (response,) in (*formula.terms, *formula.instruments.excluded, *slopes):
        raise error_at(text, formula.variables[response].at, "The response cannot also be a predictor. Remove it here.")
    if sides.after_bar:
        _refuse_repeats(formula, sides)
    derived = {shift.name for shift in formula.shifts}
    if derived:
        for name in (part for node in formula.nodes for part in walk(node) if isinstance(part, Name)):
            if name.name in derived and not isinstance(name, Shifted):
                raise error_at(text, name.at, f"A column is named {name.name!r}, like one of the lags. Rename it.")


def _refuse_repeats(formula: Formula, sides: Sides) -> None:
    """Refuse a term on both sides of '|', which is how AER lists the exogenous terms among the instruments."""

    def identity(term: TermLabels) -> frozenset[str]:
        return frozenset(fold(label_of(without_category(formula.variables[label]))) for label in term)

    at = sides.after_bar[0].at
    exogenous = set(map(identity, formula.exogenous))
    endogenous = set(map(identity, formula.instruments.endogenous))
    for factor in formula.absorbed:
        labels = frozenset(map(fold, factor.labels))
        if fold(label_of(formula.response)) in {fold(factor.name), *(fold(label_of(node)) for node in factor.slopes)}:
            raise error_at(formula.text, at, "The response cannot also be absorbed. Remove it here.")
        if labels in exogenous | endogenous:
            advice = _two_stage_spelling(formula)
            raise error_at(
                formula.text, at, f"{factor.name} is on both sides of '|', where factors are absorbed. {advice}"
            )
    for term in (*formula.instruments.endogenous, *formula.instruments.excluded):
        if identity(term) in exogenous:
            message = (
                f"{':'.join(term)} is on both sides of '|'. Write each term once: the exogenous ones are instruments"
            )
            raise error_at(formula.text, at, f"{message} already. {TWO_STAGES}")
    for term in formula.instruments.excluded:
        if identity(term) in endogenous:
            raise error_at(formula.text, at, f"{':'.join(term)} cannot be its own instrument. {TWO_STAGES}")


def _two_stage_spelling(formula: Formula) -> str:
    """Our spelling of a formula in AER's notation, `y ~ regressors | all instruments`."""
    left = [":".join(str(formula.variables[label]) for label in term) for term in formula.terms]
    right = list(map(str, formula.absorbed))
    exogenous = " + ".join(term for term in left if term in right)
    endogenous = " + ".join(term for term in left if term not in right)
    instruments = " + ".join(term for term in right if term not in left)
    if formula.instruments or not (exogenous and endogenous and instruments):
        return f"Leave it out of one side. {TWO_STAGES}"
    return f"For two-stage least squares, write {formula.response} ~ {exogenous} | {endogenous} ~ {instruments}"


def rewritten(
    formula: Formula,
    terms: Iterable[tuple[str, ...]],
    *,
    response: str | None = None,
    replacements: Mapping[str, str] | None = None,
) -> str:
    """The text of a formula with these terms, its own intercept, random and absorbed effects, and no instruments.

    Offsets go with the response. `replacements` are texts to stand for some variables, by their labels.
    """
    texts = {label: str(node) for label, node in formula.variables.items()} | dict(replacements or {})
    parts = [] if formula.intercept or formula.absorbed else ["0"]
    parts += [":".join(texts[label] for label in term) for term in terms]
    if response is None:
        parts += map(str, formula.offsets)
    for own in formula.random:
        effects = [str(int(own.intercept)), *(":".join(texts[label] for label in term) for term in own.terms)]
        parts.append(
            f"({' + '.join(effects)} {'|' if own.correlated else '||'} {':'.join(map(str, own.factor.nodes))})"
        )
    text = f"{response or formula.ordered_response or formula.response} ~ {' + '.join(parts) or '1'}"
    factors = list(map(str, formula.absorbed))
    return f"{text} | {' + '.join(factors)}" if factors else text
