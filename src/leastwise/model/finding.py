"""What a check reports, and how evidence becomes a verdict."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..inference.goodness import NAN

Verdict = Literal["ok", "caution", "fail", "undefined"]


@dataclass(frozen=True)
class Remedy:
    """What to do about a finding: in words, and as changes to the call of `lw.fit`.

    Attributes:
        text: The words, spelt for Python or for the command.
        formula: The formula to fit instead; None to keep it.
        options: The options to change. None as a value means to leave that option out.
    """

    text: str
    formula: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Finding:
    """The result of one check.

    Attributes:
        test: The name of the test.
        verdict: "ok", "caution", "fail" or "undefined". It weighs the size of the fault as well as its p-value.
        summary: What was found.
        statistic: The test's statistic.
        p: Its p-value.
        details: What is particular to this check. Its entries are attributes too.
        remedy: What to try, if anything is wrong.
    """

    test: str
    verdict: Verdict
    summary: str
    statistic: float = NAN
    p: float = NAN
    details: dict[str, Any] = field(default_factory=dict)
    remedy: Remedy | None = None

    @property
    def advice(self) -> str:
        """What was found, and what to try."""
        return f"{self.summary} {self.remedy.text}" if self.remedy else self.summary

    @property
    def flagged(self) -> bool:
        """Whether the verdict is a caution or a failure."""
        return self.verdict in ("caution", "fail")

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["details"][name]
        except KeyError:
            raise AttributeError(name) from None


# How often each family of tests may flag sound data. A fit meets about half of their sum, and a failure needs a
# p-value five times smaller. Those whose faults do most harm get most. `benchmarks/verdicts.py` measures the outcome.
LEVELS = {
    "linearity": 0.02,
    "zero_mean": 0.01,
    "variance": 0.03,
    "time": 0.015,
    "groups": 0.015,
    "normality": 0.004,
    "outliers": 0.005,
    "link": 0.01,  # these three are for generalised linear models, which meet fewer of the others
    "calibration": 0.005,
    "zeros": 0.005,
    "effects": 0.015,  # of a mixed model
    "drift": 0.02,  # these four are for monitoring, where "rows" and "errors" each have two checks
    "rows": 0.01,
    "bias": 0.015,
    "errors": 0.01,
}


def weigh(family: str, p: float, effect: float, small: float, large: float) -> Verdict:
    """With enough rows any departure is significant, so it also has to be big enough to matter."""
    if not (p < LEVELS[family] and effect >= small):
        return "ok"
    return "fail" if p < LEVELS[family] / 5 and effect >= large else "caution"


def all_clear(fault: str, printed_p: float, is_small: bool) -> str:
    """The summary of a check that passes, which has to explain any small p-value beside it."""
    if not printed_p < 0.05:
        return f"No sign of {fault}."
    if is_small:
        return f"There is a trace of {fault}, too small to matter."
    return f"No clear sign of {fault}, allowing for the design and the number of tests."


def concluded(test: Finding, verdict: Verdict, summary: str, remedy: Remedy | None = None) -> Finding:
    """A test's statistics, with its outcome."""
    return replace(test, verdict=verdict, summary=summary, remedy=remedy)
