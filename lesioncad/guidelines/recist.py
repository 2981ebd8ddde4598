"""RECIST 1.1 in one organ. Eisenhauer et al., Eur J Cancer 2009;45:228."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from lesioncad.guidelines.rounding import round_half_up

MAX_TARGETS_PER_ORGAN = 2
_MIN_MEASURABLE_MM = 10
_RESPONSE_PERCENT = 30
_PROGRESSION_PERCENT = 20
_PROGRESSION_MM = 5
# Absorbs floating-point error only: the thresholds apply to unrounded changes.
_TOLERANCE = 1e-9


class ResponseCategory(StrEnum):
    COMPLETE = "complete response"
    PARTIAL = "partial response"
    STABLE = "stable disease"
    PROGRESSIVE = "progressive disease"
    NON_CR_NON_PD = "non-CR/non-PD"
    """The overall response of persisting non-target lesions, without any target."""
    NOT_EVALUABLE = "not evaluable"


class NonTargetResponse(StrEnum):
    COMPLETE = "complete response"
    PERSISTENT = "non-CR/non-PD"
    NOT_ALL_EVALUATED = "not all evaluated"
    PROGRESSIVE = "unequivocal progression"


class NewLesionCall(StrEnum):
    """The reader's judgement of a lesion that the baseline lacks."""

    EQUIVOCAL = "equivocal"
    UNEQUIVOCAL = "unequivocal"


_RESPONSE_WITHOUT_TARGETS: dict[NonTargetResponse | None, ResponseCategory] = {
    NonTargetResponse.COMPLETE: ResponseCategory.COMPLETE,
    NonTargetResponse.PERSISTENT: ResponseCategory.NON_CR_NON_PD,
}


@dataclass(frozen=True)
class OverallResponse:
    response: ResponseCategory | None
    """None while it depends on a new lesion that the reader has not judged."""
    rule: str


@dataclass(frozen=True)
class TargetResponse:
    response: ResponseCategory
    rule: str
    sum_mm: float
    baseline_sum_mm: float
    nadir_sum_mm: float


def compute_min_measurable_mm(slice_thickness_mm: float) -> float:
    """Return 10 mm, or twice the slice thickness if that is over 5 mm."""
    return max(_MIN_MEASURABLE_MM, round_half_up(2 * slice_thickness_mm, 1))


def is_measurable(long_axis_mm: float, slice_thickness_mm: float) -> bool:
    return round_half_up(long_axis_mm) >= compute_min_measurable_mm(slice_thickness_mm)


def propose_targets(long_axes_mm: Mapping[int, float], slice_thickness_mm: float) -> tuple[int, ...]:
    """Return the keys of the longest measurable lesions, up to `MAX_TARGETS_PER_ORGAN`."""
    measurable = [key for key, size_mm in long_axes_mm.items() if is_measurable(size_mm, slice_thickness_mm)]
    return tuple(sorted(measurable, key=lambda key: -long_axes_mm[key])[:MAX_TARGETS_PER_ORGAN])


def sum_diameters_mm(long_axes_mm: Iterable[float]) -> float:
    """Return the sum of the diameters in whole millimetres. Each lesion counts as at least 1 mm."""
    return float(sum(max(1, round_half_up(size_mm)) for size_mm in long_axes_mm))


def assess_target_response(current_mm: float, baseline_mm: float, nadir_mm: float) -> TargetResponse:
    """Return the target response for the current sum, the baseline sum (above 0) and the smallest earlier sum."""
    nadir_mm = min(nadir_mm, baseline_mm)
    increase_mm, decrease_mm = current_mm - nadir_mm, baseline_mm - current_mm
    progression = f"{_PROGRESSION_PERCENT}% and {_PROGRESSION_MM} mm above the nadir"
    partial = f"{_RESPONSE_PERCENT}% below the baseline"
    if current_mm == 0:
        response, reason = ResponseCategory.COMPLETE, "all targets have resolved"
    elif nadir_mm == 0:
        response, reason = ResponseCategory.PROGRESSIVE, "a target has reappeared after complete response"
    elif increase_mm + _TOLERANCE >= _PROGRESSION_MM and _reaches_percent(increase_mm, nadir_mm, _PROGRESSION_PERCENT):
        response, reason = ResponseCategory.PROGRESSIVE, f"at least {progression}"
    elif _reaches_percent(decrease_mm, baseline_mm, _RESPONSE_PERCENT):
        response, reason = ResponseCategory.PARTIAL, f"at least {partial}"
    else:
        response, reason = ResponseCategory.STABLE, f"neither {partial} nor {progression}"
        if _reaches_percent(baseline_mm - nadir_mm, baseline_mm, _RESPONSE_PERCENT):
            reason += ". If a partial response was confirmed at the nadir, it counts as continuing"
    sums = f"baseline {_format_change(current_mm, baseline_mm)}, nadir {_format_change(current_mm, nadir_mm)}"
    return TargetResponse(response, f"Sum {current_mm:g} mm; {sums}: {reason}.", current_mm, baseline_mm, nadir_mm)


def assess_overall_response(
    targets: ResponseCategory | None,
    non_targets: NonTargetResponse | None,
    new_lesions: Mapping[int, NewLesionCall | None],
    *,
    has_targets: bool,
) -> OverallResponse:
    """Return the response at one time point (tables 1 and 2). `new_lesions` is by label; None is not yet judged.

    `targets` is None if they are not evaluable or, without `has_targets`, if there are none.
    """
    new_text = ", ".join(f"{label} ({call or 'not yet judged'})" for label, call in sorted(new_lesions.items()))
    rule = (
        f"Targets: {targets or ('not evaluable' if has_targets else 'none')}; "
        f"non-targets: {non_targets or 'none'}; new lesions: {new_text or 'none'}."
    )
    if (
        targets is ResponseCategory.PROGRESSIVE
        or non_targets is NonTargetResponse.PROGRESSIVE
        or NewLesionCall.UNEQUIVOCAL in new_lesions.values()
    ):
        return OverallResponse(ResponseCategory.PROGRESSIVE, rule)
    if not has_targets:
        response = _RESPONSE_WITHOUT_TARGETS.get(non_targets, ResponseCategory.NOT_EVALUABLE)
    elif targets is ResponseCategory.COMPLETE and non_targets not in (None, NonTargetResponse.COMPLETE):
        response = ResponseCategory.PARTIAL
    else:
        response = targets or ResponseCategory.NOT_EVALUABLE
    if None in new_lesions.values():
        return OverallResponse(
            None, f"{rule} Progressive disease if a new lesion is unequivocal; otherwise {response}."
        )
    if new_lesions:
        rule += " An equivocal new lesion counts as progression, from its first scan, if a later scan confirms it."
    return OverallResponse(response, rule)


def _reaches_percent(change_mm: float, reference_mm: float, percent: int) -> bool:
    return 100 * change_mm / reference_mm + _TOLERANCE >= percent


def _format_change(current_mm: float, reference_mm: float) -> str:
    if not reference_mm:
        return "0 mm"
    sign, threshold = ("-", _RESPONSE_PERCENT) if current_mm < reference_mm else ("+", _PROGRESSION_PERCENT)
    change_mm = abs(current_mm - reference_mm)
    percent = 100 * change_mm / reference_mm
    if round_half_up(percent, 1) == threshold and not _reaches_percent(change_mm, reference_mm, threshold):
        # Truncated, so that a change below the threshold is never printed as the threshold.
        return f"{reference_mm:g} mm ({sign}{math.floor(100 * percent + _TOLERANCE) / 100:.2f}%)"
    return f"{reference_mm:g} mm ({sign}{round_half_up(percent, 1):.1f}%)"
