"""What a model says, in a few plain sentences: in the data's own units, with intervals, and as associations."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import OptionError, listed
from ...core.lazy import lazy
from ...core.notation import confidence_level, is_defined, p_value
from ...dataset.opening import NewData
from ...formula.coding import Term
from ...formula.design import CLASSES
from ...formula.frame import shown
from ...formula.syntax import Call, Node, is_call, label_of
from ...inference.abilities import Ability
from ...inference.tails import t_critical
from ...model.fitted import FittedModel
from ...numerics.types import Array
from ..anova import AnovaRow, anova
from ..effects.estimates import Estimate
from ..effects.means import Covariate, covariates
from ..effects.predictors import Predictor, Predictors
from ..effects.slopes import average_slopes
from ..effects.treatment import has_effects, treatment_effects
from ..summary import Coefficient, coefficient_table

_MOST_SENTENCES = 6
_MOST_LEVELS = 4  # beyond them a category is tested as a whole, since its largest differences would overstate it
_MOST_AVERAGED = 30  # predictors, whose slopes take a pass over the rows
_LOG_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True)
class _Change:
    """What is compared, such as "For each unit more of wt", and how many times a slope or a coefficient that is."""

    words: str
    size: float = 1.0
    is_switch: bool = False  # between the only two values that a number takes


@dataclass(frozen=True)
class _Sentence:
    text: str
    strength: float  # the estimate in standard errors


def sentences(model: FittedModel, data: NewData | None) -> tuple[list[str], str]:
    """The clearest findings, in the formula's order, and a remark on how to read them."""
    found = [] if model.solution.diverged else list(_Reader(model, data).sentences())
    if not found:
        reason = "no predictor whose association can be given with an interval"
        return [], f"This fit has {reason}, so its table has to speak for itself."
    clearest = sorted(found, key=lambda one: -one.strength)[:_MOST_SENTENCES]
    remarks = [_how_to_read(model)]
    if len(found) > len(clearest):
        remarks.append(f"These are the clearest {len(clearest)} of {len(found):,}; the table has every term.")
    return [one.text for one in found if one in clearest], " ".join(remarks)


def _how_to_read(model: FittedModel) -> str:
    design = model.design
    held = ["the other terms"] if design.terms[1:] else []
    held += [shown(factor.title) for factor in design.formula.absorbed]
    held += [f"what rows of one {shown(name)} share" for name in model.estimator.groups(design)]
    allowing = f", allowing for {listed(held)}" if held else ""
    if design.endogenous:
        names = listed(design.names[slot] for slot in design.endogenous)
        return f"These are estimates{allowing}. What is said of {names} holds only if the instruments are valid."
    if design.staggered:
        parallel = "without the treatment, every cohort would have moved as the controls did"
        return f"These are estimates{allowing}. The treatment's effect holds only if, {parallel}."
    return f"These are associations in this data{allowing}. They do not by themselves show what causes what."


@dataclass(frozen=True, eq=False)
class _Reader:
    """A term that stands alone is read from its coefficients, and any other predictor from its average slope."""

    model: FittedModel
    data: NewData | None

    def sentences(self) -> Iterator[_Sentence]:
        design = self.model.design
        predictors = Predictors(design)
        table = dict(enumerate(coefficient_table(self.model), start=0 if design.intercept else 1))
        if design.by_class or not any(row.std_error > 0 for row in table.values()):
            return
        readers = np.unique([name for term in design.terms for name in term.reads], return_counts=True)
        in_one_term = set(readers[0][readers[1] == 1].tolist())
        may_average = len(predictors.main) <= _MOST_AVERAGED
        done: set[str] = set()
        for term, slots in design.slots:
            found: list[_Sentence] = []
            is_treatment = bool(design.staggered and term.name == str(design.staggered.call))
            if is_treatment:
                found = list(self._of_treatment())
                done |= {term.name, *term.reads}
            elif term.reads & in_one_term and _stands_alone(term, predictors):
                rows = [table[slot] for slot in slots]
                found = list(self._of_term(term, slots[0], rows, predictors, may_average))
                done |= term.reads & in_one_term
            elif may_average:
                for one in predictors.main:
                    if one.name not in done and term.reads & {one.name, *one.derived_from}:
                        done.add(one.name)
                        found += self._of_predictor(one)
            is_aim = is_treatment or slots[0] in design.endogenous  # the model was fitted for it, so it is always said
            yield from (replace(one, strength=math.inf) if is_aim else one for one in found)
        yield from self._of_interactions()

    def _of_treatment(self) -> Iterator[_Sentence]:
        link = self.model.estimator.link
        if has_effects(self.model) and (link.is_linear or link.of_differences or link.ratios):
            ratio = "" if link.is_linear or link.of_differences else link.ratios.removesuffix("s")
            yield from self._said([_Change("Once units are treated")], treatment_effects(self.model).rows, ratio)

    def _of_interactions(self) -> Iterator[_Sentence]:
        """Without its margins, the test of a product is not one of whether a predictor's slope depends on another."""
        terms = self.model.design.terms
        margins = {term.name for term in terms}
        for term in terms:
            if len(term.parts) != 2 or not margins.issuperset(part.title for part in term.parts):
                continue
            if (test := self._tests.get(term.name)) and test.p < 1 - self.model.level:
                first, second = (part.title for part in term.parts)
                text = f"How {self._response()} goes with {first} depends on {second} (p {p_value(test.p)})."
                yield _Sentence(text, _strength(test))

    @lazy
    def _tests(self) -> dict[str, AnovaRow]:
        rows = anova(self.model, 2, self.data).rows if self.model.can(Ability.TESTS) else ()
        return {row.term: row for row in rows if is_defined(row.p)}

    def _of_term(
        self, term: Term, slot: int, rows: Sequence[Coefficient], predictors: Predictors, may_average: bool
    ) -> Iterator[_Sentence]:
        (part,) = term.parts
        link = self.model.estimator.link
        if len(rows) >= _MOST_LEVELS:
            yield from self._as_a_whole(term.name, len(rows) + 1)
            return
        node = predictors.nodes[part.label]
        if part.is_category:
            changes = _against_first(term.name, self.model.design.levels[part.label])
        elif isinstance(node, Call) and node.function in _LOG_BASES:
            tenth_more = math.log(1.1, _LOG_BASES[node.function])
            changes = [_Change(f"Where {_plain(node.arguments[0])} is 10% higher", tenth_more)]
        elif term.reads == {term.name}:
            changes = [_step(term.name, covariates(self.model, [term.name], self.data)[term.name])]
        else:
            changes = [_step(term.name, Covariate.of(self.model.solution.profile, slot - 1))]

        if link.is_linear or link.of_differences:
            yield from self._said(changes, rows)
        elif link.ratios:
            yield from self._said(changes, rows, link.ratios.removesuffix("s"))
        elif may_average:
            for one in predictors.main:
                if term.reads & {one.name, *one.derived_from}:
                    yield from self._of_predictor(one)

    def _of_predictor(self, predictor: Predictor) -> Iterator[_Sentence]:
        """A model that lacks its rows, or slopes, is passed over."""
        name = predictor.name
        if predictor.levels and len(predictor.levels) > _MOST_LEVELS:
            yield from self._as_a_whole(name, len(predictor.levels))
            return
        link = self.model.estimator.link
        on = "link" if link.of_differences else "response"  # differences on a log link are read in per cent
        try:
            rows = average_slopes(self.model, [name], on=on, data=self.data).rows
            if predictor.levels:
                changes = _against_first(name, predictor.levels)
            else:
                changes = [_step(name, covariates(self.model, [name], self.data)[name])]
        except OptionError:
            return
        if changes[0].is_switch and not link.is_linear and on == "response" and rows[0]["contrast"] == "slope":
            changes = [_Change(f"Per unit of {name}")]  # a tangent is not the difference between the two values
        terms = [term for term in self.model.design.terms if name in term.reads]
        others = sorted({shown(other) for term in terms for other in term.reads} - {name})
        remark = f" This averages over {listed(others)}." if others else ""
        if not (others or predictor.is_category):
            remark = f" This averages over the values of {name}."
        for sentence in self._said(changes, rows, through_link=on == "response"):
            yield replace(sentence, text=sentence.text + remark)

    def _as_a_whole(self, name: str, levels: int) -> Iterator[_Sentence]:
        if test := self._tests.get(name):
            verb = "differs" if test.p < 1 - self.model.level else "shows no clear difference"
            text = f"Between the {levels:,} levels of {name}, {self._response()} {verb} (p {p_value(test.p)})."
            yield _Sentence(text, _strength(test))

    def _said(
        self,
        changes: Sequence[_Change],
        rows: Sequence[Coefficient | Estimate],
        ratio: str = "",
        through_link: bool = False,
    ) -> Iterator[_Sentence]:
        """`ratio` names the exponential of a coefficient. Rows that are `through_link` are in the response's units."""
        model = self.model
        is_linear = model.estimator.link.is_linear
        in_per_cent = bool(model.design.log_response) if is_linear else not (ratio or through_link)
        log_base = model.design.log_base if is_linear and in_per_cent else 1.0
        kind = "credible interval" if model.vcov.errors.kind == "posterior" else "interval"
        interval = f"{confidence_level(model.level)} {kind}"
        for change, row in zip(changes, rows):
            values = change.size * np.array([row.estimate, row.ci_low, row.ci_high])
            if in_per_cent or ratio:
                with np.errstate(over="ignore"):
                    values = np.exp(values) if ratio else 100 * np.expm1(log_base * values)
            if not (row.estimable and row.std_error > 0 and np.isfinite(values).all()):
                continue
            if ratio:
                finding = _as_ratio(f"the {ratio.lower()} for {self._response()}", values, interval)
            else:
                finding = _as_difference(self._subject(), values, "%" if in_per_cent else "", interval)
            yield _Sentence(f"{change.words}, {finding}.", abs(row.estimate) / row.std_error)

    def _response(self) -> str:
        """The response's name. Of a logarithm it is that of the argument, whose changes are then in per cent."""
        design = self.model.design
        node = design.formula.response
        if self.model.distribution and not design.by_class and CLASSES in design.levels:
            return f"{design.response} = {design.levels[CLASSES][1]}"
        if not (design.log_response and isinstance(node, Call) and self.model.estimator.link.is_linear):
            is_wrapped = is_call(node, "I") and design.response.startswith("I(")
            return design.response[2:-1] if is_wrapped else design.response
        return ("1 + " if design.log_response == "log1p" else "") + _plain(node.arguments[0])

    def _subject(self) -> str:
        statistic = self.model.estimator.statistic
        if statistic != "mean":
            return f"the {statistic} of {self._response()}"
        if self.model.distribution and CLASSES in self.model.design.levels:
            return f"the probability of {self._response()}"
        is_geometric = self.model.design.log_response and self.model.estimator.link.is_linear
        return f"{'typical' if is_geometric else 'average'} {self._response()}"


def _plain(node: Node) -> str:
    return shown(label_of(node))


def _strength(test: AnovaRow) -> float:
    """The number of standard errors that has the same p-value, up to where doubles tell."""
    return float(t_critical(1 - max(test.p, 1e-15), math.inf))


def _stands_alone(term: Term, predictors: Predictors) -> bool:
    """Whether a term's coefficients are in units that a reader knows, or in the only ones that can be had."""
    part, *others = term.parts
    if others or part.is_category:
        return not others and part.skip == 1
    if term.width > 1:
        return False
    has_steps = any(predictors.has_steps(predictors.by_name[name]) for name in term.reads & set(predictors.by_name))
    return (
        term.reads == {term.name}
        or len(term.reads) > 1
        or has_steps
        or is_call(predictors.nodes[part.label], *_LOG_BASES)
    )


def _against_first(name: str, levels: Sequence[str]) -> list[_Change]:
    return [_Change(f"Where {name} is {level} rather than {levels[0]}") for level in levels[1:]]


def _step(name: str, covariate: Covariate) -> _Change:
    """One unit, unless that is beyond the predictor's range or lost in it. It is then a power of ten."""
    span = covariate.high - covariate.low
    if covariate.two_valued:
        words = f"Where {name} is {covariate.shown(covariate.high)} rather than {covariate.shown(covariate.low)}"
        return _Change(words, span, is_switch=True)
    size = 1.0 if 1 <= span <= 200 or not span > 0 else 10.0 ** math.floor(math.log10(span / 2))
    if covariate.is_date:
        return _Change(f"For each {'day' if size == 1 else f'{_rounded(size)} days'} later in {name}", size)
    return _Change(f"For each {'unit' if size == 1 else _rounded(size)} more of {name}", size)


def _as_difference(subject: str, values: Array, unit: str, interval: str) -> str:
    estimate, low, high = values
    size, down, up = (_rounded(abs(value), _digits(values)) + unit for value in values)
    if low <= 0 <= high:
        return f"{subject} shows no clear difference ({interval}: {down} lower to {up} higher)"
    if estimate > 0:
        return f"{subject} is {size} higher ({interval}: {down} to {up})"
    return f"{subject} is {size} lower ({interval}: {up} to {down})"


def _as_ratio(subject: str, values: Array, interval: str) -> str:
    estimate, low, high = (_rounded(value, _digits(values)) for value in values)
    doubt = ", not clearly different from 1" if values[1] <= 1 <= values[2] else ""
    return f"{subject} is {estimate}{doubt} ({interval}: {low} to {high})"


def _digits(values: Array) -> int:
    """Three significant digits, or as many as tell an estimate from the ends of its interval."""
    return next((digits for digits in range(3, 7) if len({f"{value:.{digits}g}" for value in values}) == 3), 6)


def _rounded(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):,.12g}"
