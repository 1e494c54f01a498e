"""What all checks share: the fit under examination, and a sample of its rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...core.errors import Note, listed
from ...core.front import option, options, quoted
from ...core.lazy import lazy
from ...dataset.options import RowOptions, is_named
from ...formula.coding import Term
from ...formula.design import Design
from ...formula.terms import rewritten
from ...formula.time_advice import next_response_lag
from ...inference.covariance import Errors, Vcov
from ...inference.goodness import Goodness
from ...inference.residuals import Residuals
from ...inference.response import ResponseDistribution
from ...inference.solution import Solution
from ...model.finding import Finding, Remedy
from ...numerics.block import Block, join, merge
from ...numerics.factor import Factor
from ...numerics.moments import Moments
from ...numerics.rank import eigen_range
from ...numerics.types import Array

WIDE = 1_000  # above this rank, no check makes another table as large as the moments
SAMPLE_ROWS = 5_000
_MOST_WATCHED = 200  # coefficients whose errors are examined one by one
_GOLDEN = np.uint32(2_654_435_769)  # 2**32 over the golden ratio


class Additive:
    """A dataclass of sums over rows, which merges field by field."""

    def merge(self, other: Self) -> Self:
        return type(self)(**{name: merge(own, getattr(other, name)) for name, own in vars(self).items()})


def overruled(found: Finding, further: Finding) -> Finding:
    """A finding with the outcome of a further test, which keeps the name and the numbers of the first."""
    details = {key: value for key, value in found.details.items() if key != "assumes_row_order"} | further.details
    if not further.flagged:
        return replace(found, summary=f"{found.summary} {further.summary}", details=details)
    verdict = "fail" if found.verdict == "fail" else further.verdict
    return replace(found, verdict=verdict, summary=further.summary, remedy=further.remedy, details=details)


@dataclass(frozen=True, eq=False, kw_only=True)
class Subject:
    """The fit under examination. It holds no rows, so it can be sent to wherever they are."""

    design: Design
    options: RowOptions
    solution: Solution
    moments: Moments
    factor: Factor
    vcov: Vcov
    notes: tuple[Note, ...]
    inapplicable: dict[str, str]  # the checks that do not hold for this fit, each with the reason
    set_aside: tuple[str, ...]  # "penalty" and "solver", if the fit had them and is examined without
    new_order: str | None  # if the check was given an order that the fit lacks
    takes_leverage: bool  # whether it could have errors that need leverage, such as hc3 and cr2
    takes_lags: bool  # whether a formula could call for lags and differences of these rows
    arguments: Collection[str]  # the names of those that chose the estimator
    gain: float = 1.0  # what a share of the residual sum of squares counts for, beside one of least squares

    @property
    def distribution(self) -> ResponseDistribution | None:
        return self.solution.state.innermost.response

    @property
    def goodness(self) -> Goodness:
        return self.solution.goodness

    @property
    def errors(self) -> Errors:
        return self.vcov.errors

    @property
    def n(self) -> int:
        return self.goodness.n

    @property
    def rank(self) -> int:
        return len(self.factor.columns)

    @property
    def absorbed(self) -> int:
        """How many parameters were projected out."""
        return self.solution.state.absorbed_parameters

    @property
    def has_leverage(self) -> bool:
        return "influence" not in self.inapplicable

    @property
    def takes_loss(self) -> bool:
        """Whether the same terms could be fitted under any other loss."""
        return not (self.design.formula.absorbed or self.design.formula.instruments or self.distribution)

    @property
    def in_time_order(self) -> bool:
        """Whether the user has said so, by naming the time or by asking for lags."""
        return bool(self.options.order or self.design.formula.shifts or self.errors.lags is not None)

    @property
    def is_series(self) -> bool:
        """Whether the rows of a fit with correlated errors are one series in time."""
        has_units = self.solution.state.unit_keys or self.options.panel
        return not has_units and ("correlation" in self.arguments or bool(self.options.order))

    @lazy
    def next_lag(self) -> str | None:
        """If the terms hold lags of the response, the one to add next."""
        return next_response_lag(self.design.formula)

    @lazy
    def watched(self) -> list[int]:
        """The slots of the estimable slopes, those of narrow terms first: a many-level category is often a nuisance."""
        estimable = set(self.factor.columns.tolist())
        by_term = sorted((slots for _, slots in self.design.slots), key=len)
        return [slot for slots in by_term for slot in slots if slot in estimable][:_MOST_WATCHED]

    @lazy
    def directions(self) -> Array:
        """For each watched slope, the unit vector in whitened coordinates along which it is estimated."""
        return np.asarray(self.factor.root[self.watched] / self.factor.norms[self.watched, None])

    def term_at(self, slot: int) -> tuple[Term, range]:
        """The term that has a slot, with all its slots."""
        return next(each for each in self.design.slots if slot in each[1])

    def scaled(self, seen: Residuals) -> Array:
        """Residuals of variance 1, so that leverage forces no pattern on their sizes. NaN where leverage is 1."""
        return seen.standardized if self.has_leverage else np.asarray(seen.weighted / self.goodness.sigma)

    def formula_with(self, terms: str) -> str:
        """The formula with further terms."""
        formula = self.design.formula
        return rewritten(formula, [*formula.terms, (terms,)], replacements={terms: terms})

    def advise(self, words: str, formula: str | None = None, **changes: Any) -> Remedy:
        """A remedy that runs. The formula and options stand for {} in `words`; options that clash are left out."""
        if self.new_order and is_named(self.new_order) and (formula or "errors" in changes):
            changes["order"] = self.new_order
        given = {"lags": self.errors.lags is not None, "cluster": bool(self.options.clusters)}
        clashing = [name for name in given if given[name] and "errors" in changes and name not in changes]
        if "loss" in changes:
            clashing = list(self.set_aside)
        elif "errors" in changes and "penalty" in self.set_aside:
            clashing.append("penalty")
        call = " with ".join(filter(None, [formula and quoted(formula), options(**changes)]))
        text = words.replace("{}", call)
        if clashing:
            text += f" Leave out {listed(option(name) if name in given else f'the {name}' for name in clashing)}."
        return Remedy(text, formula, changes | dict.fromkeys(clashing))

    def advise_term(self, text: str) -> Remedy:
        if self.design.from_arrays:
            return Remedy(f"Add {text.replace(':', ' * ')} as a column.")
        return self.advise("Fit {}.", self.formula_with(text))

    def advise_robust_errors(self) -> Remedy:
        return self.advise("Use {}.", errors="hc3" if self.takes_leverage else "hc1")

    def advise_loss(self, words: str, loss: str) -> Remedy:
        """Another loss, with errors that it can take and that do not assume a constant variance."""
        errors = {"classical": "hc1", "hc2": "hc1", "hc3": "hc1", "cr2": "cluster", "cr3": "cluster"}
        changes = {"errors": errors[self.errors.kind]} if self.errors.kind in errors else {}
        return self.advise(words, None, loss=loss, **changes)


@dataclass(frozen=True, eq=False)
class RowSample:
    """All rows if they are few, and otherwise enough to show any fault that matters. Frequencies are written out.

    The chance of being drawn grows with leverage, so that a rare category is seen too. It does not depend on the
    response, so tests on the sample hold without weights, and only the sizes of faults need `stands_for`.
    """

    subject: Subject
    block: Block  # as read, and by unit and time where those are known

    @staticmethod
    def draw(subject: Subject, block: Block, seen: Residuals) -> list[Block]:
        """One block's part in the sample."""
        size = SAMPLE_ROWS if subject.rank <= _MOST_WATCHED else SAMPLE_ROWS // 4
        chance = np.ones(block.size)
        if subject.n > size:
            chance = seen.column_leverage * (size / 2 / max(subject.rank, 1)) + size / 2 / subject.n
        threshold = (block.rows.astype(np.uint32) * _GOLDEN) * 2.0**-32  # evenly spread, and cheaper than a hash
        drawn = np.flatnonzero(threshold < (chance if block.counts is None else chance * block.counts))
        copies = np.ceil(seen.counts[drawn] * np.minimum(chance[drawn], 1) - threshold[drawn])
        chosen = np.repeat(drawn, copies.astype(int))
        part = block.take(chosen)
        return [replace(part, counts=None, keys=part.keys | {"chance": np.minimum(chance[chosen], 1)})]

    @staticmethod
    def of(subject: Subject, parts: list[Block]) -> "RowSample":
        block = join(parts)
        keys = [block.keys[name] for name in ("order", "unit") if name in block.keys]
        return RowSample(subject, block.take(np.lexsort(keys)) if keys else block)

    @lazy
    def seen(self) -> Residuals:
        return self.subject.solution.residuals(self.block)

    @lazy
    def stands_for(self) -> Array:
        """How many rows of the data each one represents."""
        return 1 / self.block.keys["chance"]

    @lazy
    def columns(self) -> Array:
        """The values behind each watched slope, as read."""
        return columns_at(self.block, self.subject.watched)

    @lazy
    def whitened(self) -> Array:
        """The weighted rows in whitened coordinates."""
        whitened = self.seen.whitened
        return whitened if self.block.weights is None else np.asarray(whitened * np.sqrt(self.seen.weights))

    @lazy
    def basis(self) -> Array:
        """Orthonormal vectors that span the model's weighted columns in these rows; none for a wide model."""
        if self.subject.rank > WIDE:
            return self.whitened[:0]
        values, vectors = eigen_range(self.whitened @ self.whitened.T)
        return np.asarray((vectors / np.sqrt(values)).T @ self.whitened)

    def without(self, rows: Array) -> "RowSample":
        """The sample less the rows at some positions in the source."""
        return RowSample(self.subject, self.block.take(np.flatnonzero(~np.isin(self.block.rows, rows))))

    def refitted(self, added: Array | None = None) -> tuple[Array, Array]:
        """The weighted residuals and 1 - leverage of a fit to these rows alone, with orthonormal variables added."""
        basis = self.basis if added is None else np.vstack([self.basis, added])
        residuals = self.seen.weighted - (basis @ self.seen.weighted) @ basis
        return residuals, np.maximum(1 - (basis**2).sum(axis=0), 1e-6)

    @lazy
    def residuals(self) -> Array:
        """The weighted residuals of a fit to these rows alone."""
        return self.remainder(self.seen.weighted)

    def remainder(self, weighted: Array) -> Array:
        """What the model leaves of weighted values, when it is fitted to these rows alone."""
        return np.asarray(weighted - (weighted @ self.basis.T) @ self.basis)


def columns_at(block: Block, slots: list[int]) -> Array:
    """Some of the model's columns, one after another along the first axis."""
    columns = [column for panel in block.dense_panels for column in np.atleast_2d(panel.T)]
    return np.array([columns[slot - 1] for slot in slots]).reshape(len(slots), block.size)


def codes_of(first: Array, *others: Array) -> Array:
    """The values of a key, or the combinations of several, numbered from 0."""
    codes = np.unique(first, return_inverse=True)[1]
    for key in others:
        codes = codes_of(codes * len(key) + codes_of(key))
    return codes


def lies_in(codes: Array, key: Array) -> bool:
    """Whether a key is constant within each of some groups."""
    return bool(codes_of(codes, key).max() == codes.max())


def autocorrelation(values: Array) -> float:
    """The correlation about zero of neighbours along the last axis."""
    return float(np.vdot(values[..., 1:], values[..., :-1]) / (np.vdot(values, values) + 1e-300))


def standardised(values: Array) -> Array:
    """At mean 0 and variance 1 along the last axis."""
    centred: Array = values - values.mean(axis=-1, keepdims=True)
    centred /= np.maximum(np.sqrt(np.vecdot(centred, centred) / values.shape[-1]), 1e-150)[..., None]
    return centred


def skewness(values: Array) -> Array:
    """The skewness along the last axis."""
    standard = standardised(values)
    return np.asarray(np.vecdot(standard * standard, standard) / values.shape[-1])
