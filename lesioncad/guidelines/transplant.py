"""Transplant criteria for hepatocellular carcinoma.

Milan: Mazzaferro et al., N Engl J Med 1996;334:693. UCSF: Yao et al., Hepatology 2001;33:1394.
Up-to-seven: Mazzaferro et al., Lancet Oncol 2009;10:35.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from lesioncad.guidelines.rounding import format_whole_mm, round_half_up

TRANSPLANT_CAVEAT = (
    "The criteria also require no gross vascular invasion and no nodal or distant spread, which the reader has not "
    "excluded."
)
MIN_DIAMETER_MM = 10
"""Imaging cannot diagnose a smaller hepatocellular carcinoma: OPTN's classes start at this size."""
BORDERLINE_MM = 2
_MAX_TUMOUR_COUNT = 3
_MILAN_SINGLE_MM, _MILAN_MULTIPLE_MM = 50, 30
_UCSF_SINGLE_MM, _UCSF_MULTIPLE_MM, _UCSF_SUM_MM = 65, 45, 80
_UP_TO_SEVEN_LIMIT = 7

type _Criterion = Callable[[Sequence[float]], tuple[bool, str]]


@dataclass(frozen=True)
class TransplantAssessment:
    within_size_and_number: bool
    rule: str
    borderline: bool = False
    """A size lies within `BORDERLINE_MM` of a limit that decides the result."""


def is_counted_for_transplant(diameter_mm: float) -> bool:
    return round_half_up(diameter_mm) >= MIN_DIAMETER_MM


def assess_milan_criteria(diameters_mm: Iterable[float]) -> TransplantAssessment:
    """Assess the greatest diameters, in whole millimetres. At least one must pass `is_counted_for_transplant`."""
    return _assess(lambda sizes_mm: _check_largest(sizes_mm, _MILAN_SINGLE_MM, _MILAN_MULTIPLE_MM), diameters_mm)


def assess_ucsf_criteria(diameters_mm: Iterable[float]) -> TransplantAssessment:
    """As `assess_milan_criteria`. Three tumours can meet Milan and yet exceed UCSF's sum."""
    return _assess(_check_ucsf, diameters_mm)


def assess_up_to_seven_criteria(diameters_mm: Iterable[float]) -> TransplantAssessment:
    """As `assess_milan_criteria`. The largest diameter is not rounded to whole centimetres."""
    return _assess(_check_up_to_seven, diameters_mm)


def _assess(criterion: _Criterion, diameters_mm: Iterable[float]) -> TransplantAssessment:
    all_sizes_mm = sorted(diameters_mm)
    *smaller_mm, largest_mm = sizes_mm = list(filter(is_counted_for_transplant, all_sizes_mm))
    is_within, rule = criterion(sizes_mm)
    # Limits are inclusive, so a size that is `BORDERLINE_MM` under one needs 1 mm more to exceed it.
    changed_mm = largest_mm + BORDERLINE_MM + 1 if is_within else largest_mm - BORDERLINE_MM
    changed_sizes_mm = [*(min(size_mm, changed_mm) for size_mm in smaller_mm), changed_mm]
    min_counted_mm = MIN_DIAMETER_MM - BORDERLINE_MM if is_within else MIN_DIAMETER_MM + BORDERLINE_MM + 1
    recounted_mm = [size_mm for size_mm in all_sizes_mm if round_half_up(size_mm) >= min_counted_mm] or [largest_mm]
    if is_count_borderline := criterion(recounted_mm)[0] != is_within:
        rule += f" The limit for counting a lesion is {MIN_DIAMETER_MM} mm."
    return TransplantAssessment(is_within, rule, is_count_borderline or criterion(changed_sizes_mm)[0] != is_within)


def _check_largest(sizes_mm: Sequence[float], single_limit_mm: int, multiple_limit_mm: int) -> tuple[bool, str]:
    count, largest_mm = len(sizes_mm), max(sizes_mm)
    if count > _MAX_TUMOUR_COUNT:
        return False, f"{count} tumours: more than {_MAX_TUMOUR_COUNT}."
    subject = "One tumour of" if count == 1 else f"{count} tumours, the largest"
    limit_mm = single_limit_mm if count == 1 else multiple_limit_mm
    is_within = round_half_up(largest_mm) <= limit_mm
    return is_within, f"{subject} {format_whole_mm(largest_mm)}: {'up to' if is_within else 'over'} {limit_mm} mm."


def _check_ucsf(sizes_mm: Sequence[float]) -> tuple[bool, str]:
    is_within, rule = _check_largest(sizes_mm, _UCSF_SINGLE_MM, _UCSF_MULTIPLE_MM)
    if not is_within or len(sizes_mm) == 1:
        return is_within, rule
    sum_mm = sum(map(round_half_up, sizes_mm))
    is_within = sum_mm <= _UCSF_SUM_MM
    return is_within, f"{rule} Their sum is {sum_mm:.0f} mm: {'up to' if is_within else 'over'} {_UCSF_SUM_MM} mm."


def _check_up_to_seven(sizes_mm: Sequence[float]) -> tuple[bool, str]:
    count, largest_mm = len(sizes_mm), round_half_up(max(sizes_mm))
    is_within = largest_mm + 10 * count <= 10 * _UP_TO_SEVEN_LIMIT
    total = f"{largest_mm / 10:.1f} cm + {count} tumour{'s' * (count > 1)} = {largest_mm / 10 + count:.1f}"
    return is_within, f"{total}: {'up to' if is_within else 'over'} {_UP_TO_SEVEN_LIMIT}."
