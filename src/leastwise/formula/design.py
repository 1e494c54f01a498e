"""A formula with all that it learnt from the training rows: it turns any batch into a block of numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import cast

import numpy as np

from ..core.errors import DataError, Note, listed
from ..core.front import options
from ..core.lazy import lazy
from ..data.columns import MATRIX, RESPONSE, Column, Labels, Role, is_argument, shown
from ..numerics.absorption.slopes import slopes_key
from ..numerics.block import Block
from ..numerics.types import Array
from .categories import MISSING_LEVEL
from .coding import Levels, Part, Term, TermColumns, append_column, code_terms, plain_terms, unique_names
from .evaluate import Evaluator, State
from .frame import Frame
from .functions import INVERSES, is_basis, own_columns
from .hypotheses import find_term
from .random_terms import column_key, level_key
from .special_terms import AbsorbedFactor, absorbed_key, lags_in_range
from .staggered import Staggered
from .syntax import Call, Name, Node, is_call, label_of, names_in
from .terms import Formula
from .transforms import GroupMean
from .values import high, numbers_of

CLASSES = "(classes)"  # among a design's levels and a block's keys: a classifier's response
OBSERVED = "observed"  # among a block's keys, where its last column is not the response itself
TRIALS = "trials"  # among a block's keys: the successes plus the failures of cbind(), which its weights include
INSTRUMENTS = "instruments"  # among a block's keys: a matrix with a column for each excluded instrument


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How many columns a block has of each kind. They stand in the order of these fields."""

    predictors: int
    instruments: int = 0
    responses: int = 1

    def response(self, which: int = 0) -> int:
        """The column of one response."""
        return self.predictors + self.instruments + which

    def regression(self, which: int = 0) -> list[int]:
        """The columns of an ordinary regression: the predictors, and then one response."""
        return [*range(self.predictors), self.response(which)]


def observed_response(block: Block) -> Array:
    """The response as it was read. Adding an offset back would not give it exactly."""
    return block.keys.get(OBSERVED, block.response)


@dataclass(frozen=True, eq=False, kw_only=True)
class Grouping:
    """A factor with random effects, and the columns that each level's effects multiply."""

    factor: AbsorbedFactor
    terms: tuple[Term | None, ...]  # None is an intercept
    names: tuple[str, ...]  # of the columns
    blocks: tuple[range, ...]  # the sets of columns whose effects may be correlated

    @property
    def name(self) -> str:
        return self.factor.name

    @lazy
    def beside_intercept(self) -> Array:
        """A square mask. A column's row marks the intercept in its block, which frees the model from its origin."""
        is_intercept = np.concatenate([[True] if term is None else [False] * term.width for term in self.terms])
        beside = np.zeros((len(self.names), len(self.names)), bool)
        for block in self.blocks:
            beside[block[1:], block[0]] = is_intercept[block[0]]
        return beside

    def columns(self, variables: TermColumns, size: int) -> list[Array]:
        """Its columns in some rows. None is copied."""
        block = Block([], size)
        for term in self.terms:
            if term is None:
                block.panels.append(np.broadcast_to(1.0, size))
            else:
                variables.add_to(block, [term])
        return [column for panel in block.panels for column in np.atleast_2d(panel.T)]


@lru_cache(maxsize=2)
def matrix_formula(intercept: bool) -> Formula:
    return Formula(
        text="y ~ X" if intercept else "y ~ 0 + X",
        response=Name(RESPONSE),
        variables={MATRIX: Name(MATRIX)},
        terms=((MATRIX,),),
        intercept=intercept,
    )


@dataclass(frozen=True, eq=False)
class Design:
    """A formula with its columns' types, its levels and its transforms' parameters.

    A slot is a coefficient's index: 0 for the intercept, whether or not there is one, and then a block's columns.
    """

    formula: Formula
    roles: Mapping[str, Role]  # how each column is read
    levels: Levels = field(default_factory=dict)  # by variable, the reference first; a classifier's under CLASSES
    state: State = field(default_factory=dict)
    matrix_width: int | None = None  # for a model of arrays
    missing: tuple[str, ...] = ()  # further spellings of a missing value, which hold for new files too
    target: int | None = None  # which one of a classifier's responses to give; None for all
    untyped: tuple[str, ...] = ()  # columns that are read as doubles or plain text, whatever type they come in
    cuts_drop_rows: bool = False  # whether a value outside the edges of cut() leaves its row out of a fit
    doubts: tuple[Note, ...] = ()  # on how the formula reads its columns; they go into the fit's notes
    level_shares: Mapping[str, Array] = field(default_factory=dict)  # of the training rows, to average levels by
    averages_unseen: bool = False  # whether any unseen level is that average, or only the gaps of impute()
    by_class: tuple[str, ...] = ()  # in a `ClassDesign`, the classes that each have a coefficient for every column

    @property
    def intercept(self) -> bool:
        return self.formula.intercept

    @property
    def intercepts(self) -> int:
        """How many of the first slots are intercepts."""
        return self.intercept * (len(self.by_class) or 1)

    @property
    def of_columns(self) -> "Design":
        """The design that reads rows: its slots are a block's columns."""
        return self

    @property
    def response(self) -> str:
        return shown(label_of(self.formula.response))

    @property
    def from_arrays(self) -> bool:
        """Whether the model was given as X and y, with no formula."""
        return is_argument(label_of(self.formula.response))

    @property
    def title(self) -> str:
        text = self.formula.text
        return text.replace(f"`{RESPONSE}`", "y") if self.from_arrays else text

    @property
    def log_response(self) -> str | None:
        """The name of the logarithm that the response is, if it is one."""
        node = self.formula.response
        return node.function if isinstance(node, Call) and node.function in INVERSES else None

    @property
    def log_base(self) -> float:
        """The natural logarithm of the base of `log_response`."""
        return {"log2": math.log(2), "log10": math.log(10)}.get(self.log_response or "", 1.0)

    @property
    def learnt(self) -> tuple[str, ...]:
        """The calls whose parameters came from the rows, and so hold something of every row."""
        return self.formula.learnt

    @lazy
    def terms(self) -> tuple[Term, ...]:
        if self.matrix_width is not None:
            return tuple(Term((Part(name, name, ("",)),), frozenset([name])) for name in self.names[1:])
        if not self.levels and not self.state:
            return plain_terms(self.formula)
        return code_terms(self.formula, self.formula.terms, self.levels, self.state)

    @lazy
    def width(self) -> int:
        """The number of columns, not counting the intercept."""
        return sum(term.width for term in self.terms) if self.matrix_width is None else self.matrix_width

    @property
    def shown(self) -> slice:
        """The slots that are terms: all, or all but the intercept's."""
        return slice(0 if self.intercept else 1, None)

    @property
    def layout(self) -> Layout:
        every_class = CLASSES in self.levels and self.target is None
        return Layout(predictors=self.width, responses=len(self.class_codes) + 1 if every_class else 1)

    @lazy
    def names(self) -> tuple[str, ...]:
        """The coefficients' names, by slot."""
        if self.matrix_width is not None:
            return ("Intercept", *(f"x{j + 1}" for j in range(self.matrix_width)))
        return ("Intercept", *unique_names(self.terms))

    @lazy
    def renamed(self) -> dict[str, str]:
        """For each term or column that was numbered because its name was taken: the new name, and that name."""
        if self.matrix_width is not None:
            return {}
        renamed = {}
        for part in (part for term in self.terms for part in term.parts):
            node = self.formula.variables[part.label]
            if isinstance(node, Name) and part.title != node.name:
                renamed[part.title] = node.name
        plain = (name for term in self.terms for name in term.column_names())
        return renamed | {given: name for given, name in zip(self.names[1:], plain) if given != name}

    @lazy
    def slots(self) -> list[tuple[Term, range]]:
        """Each term that has columns, with the slots of its coefficients."""
        slots = []
        first = 1
        for term in self.terms:
            if term.width:
                slots.append((term, range(first, first + term.width)))
                first += term.width
        return slots

    def slots_named(self, name: str) -> list[int]:
        """The slots of a coefficient, a term or a range of lags, by its name; empty if there is none."""
        if (index := find_term(name, self.names[1:])) is not None:
            return [index + 1]
        for term, slots in self.slots:
            if find_term(name, [term.name, ":".join(part.label for part in term.parts)]) is not None:
                return list(slots)
        by_lag = [self.slots_named(lag) for lag in lags_in_range(name)]
        return [place for places in by_lag for place in places] if all(by_lag) else []

    @lazy
    def endogenous(self) -> range:
        """The slots of the endogenous terms, which come last."""
        if not self.formula.instruments:
            return range(0)
        exogenous = self.terms[: len(self.formula.exogenous)]
        return range(1 + sum(term.width for term in exogenous), 1 + self.width)

    @property
    def staggered(self) -> Staggered | None:
        """The cohorts and periods of a treatment that starts at different times, if the formula has one."""
        return next((found for found in self.state.values() if isinstance(found, Staggered)), None)

    @lazy
    def instruments(self) -> tuple[Term, ...]:
        """The excluded instruments, coded as in a first stage: after the exogenous terms."""
        exogenous = self.formula.exogenous
        wanted = (*exogenous, *self.formula.instruments.excluded)
        return code_terms(self.formula, wanted, self.levels, self.state)[len(exogenous) :]

    @lazy
    def instrument_names(self) -> tuple[str, ...]:
        return unique_names(self.instruments)

    @lazy
    def groupings(self) -> tuple[Grouping, ...]:
        """The factors with random effects. Each random term is coded by itself, as fixed terms would be."""
        groupings = []
        for factor, random in self.formula.groupings.items():
            terms: list[Term | None] = []
            names: list[str] = []
            blocks = []
            for own in random:
                coded = code_terms(replace(self.formula, intercept=own.intercept), own.terms, self.levels, self.state)
                start = len(names)
                terms += [*[None] * own.intercept, *(term for term in coded if term.width)]
                names += [*["Intercept"] * own.intercept, *unique_names(coded)]
                added = range(start, len(names))
                blocks += [added] if own.correlated else [range(column, column + 1) for column in added]
            groupings.append(Grouping(factor=factor, terms=tuple(terms), names=tuple(names), blocks=tuple(blocks)))
        return tuple(groupings)

    @lazy
    def plain(self) -> bool:
        """Whether a block is just columns of the data, so that any NaN or infinity would show in its moments.

        That leaves the formula's `side_columns` to be searched.
        """
        return self.formula.plain and not self.levels

    @lazy
    def curves(self) -> dict[str, tuple[str, list[int]]]:
        """For each numeric column of the data: how the formula first uses it, and the slots that use it alone."""
        curves: dict[str, tuple[str, list[int]]] = {}
        for term, own in self.slots:
            if len(term.parts) == len(term.reads) == 1 and not term.has_category:
                node = self.formula.variables.get(term.parts[0].label, Name(term.name))
                variable = node.arguments[0] if isinstance(node, Call) and is_basis(node) else node
                _, slots = curves.setdefault(min(term.reads), (str(variable), []))
                slots.extend(own)
        return curves

    @lazy
    def range_slots(self) -> dict[str, list[int]]:
        """For each numeric column with no spline, slots that rise or fall with it: its first, or one for each level."""
        found = {name: slots[:1] for name, (_, slots) in self.curves.items()}
        for term, own in self.slots:
            numbers = [part for part in term.parts if not part.is_category]
            if term.has_category and len(numbers) == 1 == len(numbers[0].values):
                found.setdefault(listed(dict.fromkeys(names_in(self.formula.variables[numbers[0].label]))), list(own))
        splined = {name for label in self.splines for name in names_in(self.state[label].call)}
        return {name: slots for name, slots in found.items() if name not in splined}

    @lazy
    def splines(self) -> dict[str, tuple[float, float]]:
        """The bounds beyond which each spline among the terms extrapolates, by its label."""
        labels = self.formula.term_variables
        return {label: bounds for label, found in self.state.items() if label in labels and (bounds := found.bounds)}

    def beyond_bounds(self, frame: Frame) -> dict[str, Array]:
        """For the argument of each spline, a mask of the rows in which it lies outside the boundary knots."""
        beyond = {}
        for label, (least, most) in self.splines.items():
            call = self.state[label].call
            values = Evaluator(frame, self.state).argument(call)
            slack = 1e-9 * (most - least)
            beyond[listed(dict.fromkeys(names_in(call)))] = (values < least - slack) | (values > most + slack)
        return beyond

    @lazy
    def class_codes(self) -> Array:
        """The number that stands for each class: its label if labels are numbers, or else its position."""
        classes = self.levels[CLASSES]
        numbers = numbers_of(Labels.encode(classes))
        return np.arange(len(classes), dtype=float) if numbers is None else np.array(numbers, float)

    def class_response(self, target: int, codes: Array) -> Array:
        """One of a classifier's responses, which are a 0/1 column for each class and then the classes' codes."""
        return np.asarray(self.class_codes[codes] if target == len(self.class_codes) else codes == target, float)

    def categories(self, response: bool) -> list[str]:
        """The labels of the categories that are read with the response, or without it."""
        return [label for label in self.levels if response or label in self.formula.term_variables]

    def category(self, evaluator: Evaluator, label: str) -> Labels:
        node = self.formula.response if label == CLASSES else self.formula.variables[label]
        return evaluator.category(node)

    @lazy
    def _level_indices(self) -> dict[str, dict[str, int]]:
        """Each level's index, by category. New rows may have 0 and 1 where the training rows had False and True."""
        by_category = {}
        for label, levels in self.levels.items():
            indices = {level: i for i, level in enumerate(levels)}
            digits = {digit: indices[word] for digit, word in (("0", "False"), ("1", "True")) if word in indices}
            by_category[label] = digits | indices
        return by_category

    def codes(self, evaluator: Evaluator, label: str, strict: bool = True) -> Array:
        """Each row's index among a category's levels; -1 for a level never seen, which is an error if `strict`.

        The index after the last stands for the average of the levels.
        """
        labels = self.category(evaluator, label)
        indices = self._level_indices[label]
        average = len(self.levels[label]) if label in self.level_shares else -1
        unseen = average if self.averages_unseen else -1
        codes = labels.lookup(
            [indices.get(name, average if name == MISSING_LEVEL else unseen) for name in labels.names], -1
        )
        if strict and codes.min(initial=0) < 0:
            row = int(np.argmin(codes))
            title = self.response if label == CLASSES else listed(names_in(self.formula.variables[label]))
            raise DataError.of(
                f"Column {title!r} has the level {labels.names[labels.codes[row]]!r}",
                evaluator.frame.where(row),
                detail=", which the model has not seen",
                advice=f"It knows {listed(map(repr, self.levels[label]))}. To pass over such rows, pass "
                f"{options(unseen='nan')}.{self._advice_on_averaging(label)}",
            )
        return codes

    def _advice_on_averaging(self, label: str) -> str:
        if label == CLASSES:
            return ""
        if (label,) not in self.formula.terms:
            return f" {options(unseen='average')} needs {label} as a term of its own." if self.averages_unseen else ""
        return f" To give them the average of the levels, pass {options(unseen='average')}."

    def for_new_rows(self, means: Array, unseen: str) -> "Design":
        """The design with its levels' shares, where `unseen` or `impute` needs them.

        They come from the training `means` of the columns, so only a category that is a term of its own has any.
        """
        shares = {}
        first = 0
        for term in self.terms if self.levels and self.matrix_width is None else ():
            part = term.parts[0]
            is_wanted = unseen == "average" or is_call(self.formula.variables[part.label], "impute")
            if is_wanted and part.is_category and len(term.parts) == 1:
                dummies = means[first : first + term.width]
                shares[part.label] = np.r_[1 - dummies.sum(), dummies] if part.skip else dummies
            first += term.width
        if not shares and unseen != "average":
            return self
        grouped = {
            text: mean for text, mean in self.state.items() if isinstance(mean, GroupMean) and unseen == "average"
        }
        state = {**self.state, **{text: replace(mean, unseen=mean.overall) for text, mean in grouped.items()}}
        return replace(self, state=state, level_shares=shares, averages_unseen=unseen == "average")

    def averaged(self, frame: Frame) -> dict[str, Array]:
        """For each category, a mask of the rows that get the average of its levels."""
        evaluator = Evaluator(frame, self.state)
        found = {label: self.codes(evaluator, label) == len(self.levels[label]) for label in self.level_shares}
        for call in self.formula.means if self.averages_unseen else ():
            if set(own_columns(call)) <= frame.columns.keys():
                groups = cast(GroupMean, self.state[str(call)]).groups
                found[str(call)] = ~np.isin(evaluator.groups(call), groups)
        return found

    def factor_columns(self, frame: Frame, factor: int) -> list[Column]:
        """The values behind one factor's fingerprints: a column for each of its variables."""
        return self.formula.factors[factor].columns(Evaluator(frame, self.state))

    def slope_variables(self, frame: Frame) -> dict[str, Array]:
        """For a block's keys: the variables of each absorbed factor's slopes, if it has any."""
        evaluator = Evaluator(frame, self.state)
        factors = ((i, factor) for i, factor in enumerate(self.formula.absorbed) if factor.slopes)
        return {slopes_key(i): np.array([evaluator.numbers(node) for node in own.slopes]).T for i, own in factors}

    def block(self, frame: Frame, exact: bool, response: bool) -> Block:
        """The rows as numbers. With `exact`, powers and products are double-double. Instruments need `response`."""
        formula = self.formula
        evaluator = Evaluator(frame, self.state, exact)
        block = Block([], frame.size, start=frame.batch.start, kept=frame.kept)
        if self.matrix_width is None:
            variables = self._term_columns(evaluator, formula.term_variables)
            variables.add_to(block, self.terms)
            for i, grouping in enumerate(self.groupings if formula.random else ()):
                for j, column in enumerate(grouping.columns(variables, frame.size)):
                    block.keys[column_key(i, j)] = column
                if formula.by_level:
                    block.keys[level_key(i)] = grouping.factor.fingerprints(evaluator, fitting=False)
        else:
            block.panels.append(self._matrix(frame))
        if formula.offsets:
            block.offset = np.sum([high(evaluator.numbers(node)) for node in formula.offsets], axis=0)
        for i, factor in enumerate(formula.absorbed):
            block.keys[absorbed_key(i)] = factor.fingerprints(evaluator, fitting=response)
        if formula.slope_nodes:
            block.keys |= self.slope_variables(frame)
        if response:
            self._add_response(evaluator, block)
            if formula.instruments:
                block.keys[INSTRUMENTS] = self._instrument_matrix(evaluator)
        elif not block.panels:  # an intercept alone
            block.panels.append(np.empty((frame.size, 0)))
        return block

    def _term_columns(self, evaluator: Evaluator, variables: Mapping[str, Node]) -> TermColumns:
        numbers = {}
        codes = {}
        for label, node in variables.items():
            if label in self.levels:
                codes[label] = self.codes(evaluator, label)
            else:
                numbers[label] = evaluator.columns(node)
        return TermColumns(numbers=numbers, codes=codes, shares=self.level_shares, arithmetic=evaluator.arithmetic)

    def _matrix(self, frame: Frame) -> Column:
        matrix = frame.matrix
        if matrix.shape[1] != self.matrix_width:
            raise DataError(f"The model has {self.matrix_width} predictors, but X has shape {matrix.shape}.")
        return matrix if matrix.dtype == float else matrix.astype(float)

    def _add_response(self, evaluator: Evaluator, block: Block) -> None:
        if CLASSES in self.levels:
            codes = self.codes(evaluator, CLASSES)
            targets: Sequence[int] = range(len(self.class_codes) + 1) if self.target is None else [self.target]
            block.keys[CLASSES] = codes
            if self.target is None or block.offset is None:
                block.panels.extend(self.class_response(target, codes) for target in targets)
                return
            values = self.class_response(self.target, codes)
        elif self.formula.has_trials:
            successes, block.keys[TRIALS] = evaluator.successes_and_trials(self.formula.response)
            values = successes / block.keys[TRIALS]
        else:
            values = evaluator.numbers(self.formula.response)
        if block.offset is not None:
            block.keys[OBSERVED] = high(values)
            values = evaluator.arithmetic.add(values, -block.offset)
        append_column(block, self.width, values)

    def _instrument_matrix(self, evaluator: Evaluator) -> Array:
        block = Block([], evaluator.frame.size)
        self._term_columns(evaluator, self.formula.instrument_variables).add_to(block, self.instruments)
        return np.vstack([np.empty((0, block.size)), *(panel.T for panel in block.panels)]).T
