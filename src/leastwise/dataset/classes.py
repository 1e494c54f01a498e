"""The labels of a response's classes."""

import numpy as np

from ..data.columns import Labels, number_label
from ..formula.design import CLASSES
from ..formula.syntax import Name
from ..formula.values import numbers_of
from .dataset import Dataset

Label = str | int | float | bool


def class_labels(dataset: Dataset) -> list[Label]:
    """The classes as the user has them: truth values, text, whole numbers or other numbers."""
    levels = dataset.design.levels[CLASSES]
    if set(levels) == {"False", "True"}:
        return [level == "True" for level in levels]
    numbers = list(map(float, numbers_of(Labels.encode(levels)) or ()))
    if not numbers or not np.isfinite(numbers).all() or len(set(numbers)) < len(numbers) or _declared_text(dataset):
        return list(levels)
    if [number_label(number) for number in numbers] == list(levels) and "." not in "".join(levels):
        return [int(level) for level in levels]
    return [float(level) for level in levels]


def _declared_text(dataset: Dataset) -> bool:
    response = dataset.design.formula.response
    if not (isinstance(response, Name) and dataset.source.typed):
        return False
    head = dataset.source.head({response.name: "key"})
    return head is not None and isinstance(head.columns[response.name], Labels)
