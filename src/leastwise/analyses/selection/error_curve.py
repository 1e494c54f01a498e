"""The cross-validated errors of a sequence of models, the two that they choose, and their plot."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.canvas import BLUE, GREY, RED, Artist, Axes, label, legend
from ...core.errors import OptionError, require_choice
from ...core.notation import number
from ...dataset.sample import Sample
from ...model.fitted import FittedModel
from ...model.penalty_path import HeldOutError, SquaredError
from ...numerics.block import Block
from ...numerics.parallel import serial_blas
from ...numerics.types import Array
from .folds import FoldedSample

RULES = ("min", "1se")


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """The cross-validated errors of some models, from the simplest to the richest."""

    settings: Array  # such as each model's α
    mean: Array
    std_error: Array
    title: str  # of the kind of error

    @staticmethod
    def of(settings: Array, folded: FoldedSample, coefs: Sequence[Array], error: HeldOutError) -> ErrorCurve:
        """Score a table of coefficients on each fold. As in cv.glmnet, folds under three rows count row by row."""
        by_row = folded.sample.profile.n < 3 * len(coefs)
        if folded.moments and not by_row:
            tested = folded.tested_moments()
            with serial_blas():  # waking its threads takes longer than these products do
                errors = [means for means in map(error.mean_from_moments, tested, coefs) if means is not None]
            if not errors:
                totals = folded.tested_sums(lambda fold, block: block.masses @ error.of_rows(block, coefs[fold]))
                errors = [total / moments.weight for total, moments in zip(totals, tested)]
            masses = [np.array([moments.weight]) for moments in tested]
        else:
            errors = []
            masses = []
            for block, table in zip(folded.tested_rows(), coefs):
                mass = block.masses
                of_rows = error.of_rows(block, table)
                errors.append(of_rows if by_row else mass[None] @ of_rows / mass.sum())
                masses.append(mass if by_row else mass.sum(keepdims=True))
        table = np.vstack(errors)
        weights = np.concatenate(masses)
        mean = weights @ table / weights.sum()
        with np.errstate(invalid="ignore"):  # a mean out of range has an infinite deviance
            deviations = table / np.where(mean > 0, mean, 1.0) - 1  # fourth powers of the response could overflow
        df = len(table) - 1 or np.nan
        return ErrorCurve(settings, mean, mean * np.sqrt(weights @ deviations**2 / weights.sum() / df), error.title)

    @staticmethod
    def leaving_one_out(settings: Array, sample: Sample, errors: Callable[[Block], Array], unit: float) -> ErrorCurve:
        """Square and average a block's leave-one-out `errors`: a row for each model, in multiples of `unit`."""
        profile = sample.profile
        if profile.n < 2:
            raise OptionError("Leave-one-out needs at least two rows.")

        def summarise(block: Block) -> Array:
            squares = errors(block) ** 2
            return np.array([squares @ block.masses, squares**2 @ block.masses]) / profile.weight

        assert sample.dataset
        mean, mean_square = summarise(sample.block) if sample.block else sample.dataset.reduce(summarise)
        if np.isnan(mean).all():
            raise OptionError("Leave-one-out is undefined: a term rests on one row. Give a number of folds.")
        std_error = np.sqrt(np.maximum(mean_square - mean**2, 0.0) / (profile.n - 1))
        return ErrorCurve(settings, mean * unit**2, std_error * unit**2, SquaredError.title)

    def index(self, rule: str) -> int:
        """The model of least error for "min", and for "1se" the simplest within one standard error of that."""
        best = int(np.nanargmin(self.mean))
        if rule == "min":
            return best
        return int(np.argmax(self.mean <= self.mean[best] + np.nan_to_num(self.std_error[best])))

    def choice(self, rule: str) -> float:
        """The setting that a rule chooses."""
        return float(self.settings[self.index(rule)])

    def cells(self, index: int) -> list[str]:
        """One model's error as it is printed, with the rules that choose the model."""
        rules = ", ".join(rule for rule in RULES if self.choice(rule) == self.settings[index])
        return [number(self.mean[index]), number(self.std_error[index], 4), rules]

    def draw(self, axes: Axes, setting: str, training_error: Array | None = None) -> None:
        x = self.settings
        axes.fill_between(
            x, self.mean - self.std_error, self.mean + self.std_error, color=BLUE, alpha=0.18, linewidth=0
        )
        (validation,) = axes.plot(x, self.mean, color=BLUE, marker="o", markersize=3 if len(x) > 20 else 5)
        entries = self.mark_choices(axes)
        if training_error is not None:
            (training,) = axes.plot(x, training_error, color=RED, marker="s", markersize=4)
            entries = [(validation, "validation"), (training, "training"), *entries]
        legend(axes, entries)
        label(axes, "Cross-validation", x=setting, y=f"{self.title} ± SE")

    def mark_choices(self, axes: Axes) -> list[tuple[Artist, str]]:
        """Draw a vertical line at each rule's choice, and give their entries for a legend."""
        marks = [(self.choice("min"), "--", "least error"), (self.choice("1se"), ":", "within one SE")]
        return [
            (axes.axvline(x, color=GREY, linestyle=style, linewidth=1.2), f"{name}: {x:.4g}")
            for x, style, name in marks
        ]


class ChosenModels:
    """The model that each rule chooses, fitted on demand. A pickle holds the models in place of their rows."""

    def __init__(self, fit_by_rule: Callable[[str], FittedModel], rules: Sequence[str] = RULES) -> None:
        self._fit_by_rule = fit_by_rule
        self._rules = rules

    def __getitem__(self, rule: str) -> FittedModel:
        require_choice("rule", rule, self._rules)
        return self._fit_by_rule(rule)

    def __getstate__(self) -> dict[str, FittedModel]:
        return {rule: self[rule] for rule in self._rules}

    def __setstate__(self, models: dict[str, FittedModel]) -> None:
        self._fit_by_rule = models.__getitem__
        self._rules = list(models)
