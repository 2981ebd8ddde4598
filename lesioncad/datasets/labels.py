"""Parsers of a case table's label columns. Each returns None for an empty cell."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from lesioncad.datasets.manifest import DatasetCase
from lesioncad.errors import InputError
from lesioncad.guidelines.nodule import Density
from lesioncad.images.grid import FloatArray

type LabelColumn = Literal["spiculation", "malignancy", "biopsy"]

DENSITY_CLASSES = (Density.GROUND_GLASS, Density.PART_SOLID, Density.SOLID)
_TEXTURE_BOUNDS = (2.25, 3.75)
_IS_MALIGNANT_BY_BIOPSY = {"benign": False, "0": False, "malignant": True, "1": True}
_IS_SUSPICIOUS_BY_TIRADS = {"1": False, "2": False, "3": False, "4a": False, "4b": True, "4c": True, "5": True}


class NoduleLabel(NamedTuple):
    soft_label: float
    """From 0 to 1."""
    class_label: float
    """0, 1, or NaN if the readers are undecided."""


def parse_spiculation_label(case: DatasetCase) -> NoduleLabel | None:
    """The positive class is a mean rating of 2.5 or more."""
    ratings = _parse_ratings(case, "spiculation")
    return NoduleLabel(float(ratings.mean() - 1) / 4, float(ratings.mean() >= 2.5)) if ratings.size else None


def parse_malignancy_label(case: DatasetCase) -> NoduleLabel | None:
    """The positive class is a median rating above 3; a median of 3 has no class."""
    ratings = _parse_ratings(case, "malignancy")
    if not ratings.size:
        return None
    median = np.median(ratings)
    return NoduleLabel(float(ratings.mean() - 1) / 4, np.nan if median == 3 else float(median > 3))


def parse_biopsy_label(case: DatasetCase) -> NoduleLabel | None:
    """The positive class is malignant."""
    is_malignant = _parse_binary_column(case, "biopsy", _IS_MALIGNANT_BY_BIOPSY)
    return None if is_malignant is None else NoduleLabel(float(is_malignant), float(is_malignant))


LABEL_PARSERS: dict[LabelColumn, Callable[[DatasetCase], NoduleLabel | None]] = {
    "spiculation": parse_spiculation_label,
    "malignancy": parse_malignancy_label,
    "biopsy": parse_biopsy_label,
}


def parse_density_label(case: DatasetCase) -> Density | None:
    """Classify by the median `texture` rating: ground-glass up to 2, solid from 4, and part-solid between."""
    ratings = _parse_ratings(case, "texture")
    return DENSITY_CLASSES[np.digitize(np.median(ratings), _TEXTURE_BOUNDS)] if ratings.size else None


def parse_thyroid_label(case: DatasetCase, biopsy_labels: bool) -> bool | None:
    """Return whether the nodule is malignant by `biopsy` or, without `biopsy_labels`, rated 4b or above by `tirads`."""
    if biopsy_labels:
        return _parse_binary_column(case, "biopsy", _IS_MALIGNANT_BY_BIOPSY)
    return _parse_binary_column(case, "tirads", _IS_SUSPICIOUS_BY_TIRADS)


def _parse_binary_column(case: DatasetCase, column: str, class_by_text: Mapping[str, bool]) -> bool | None:
    text = case.columns.get(column, "").strip().lower()
    if text and text not in class_by_text:
        raise InputError(
            f"Case {case.id}: {column} is {text!r}. Expected one of {', '.join(class_by_text)}, or an empty cell."
        )
    return class_by_text.get(text)


def _parse_ratings(case: DatasetCase, column: str) -> FloatArray:
    ratings = np.array(case.parse_numbers(column))
    if not np.all((ratings >= 1) & (ratings <= 5)):
        raise InputError(f"Case {case.id}: {column} is {case.columns[column]!r}. Expected ratings from 1 to 5.")
    return ratings
