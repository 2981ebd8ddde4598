"""ACR Lung-RADS v2022, for screening CT. Christensen et al., Chest 2024;165:738.

Sizes are the mean of the long and the short axis, rounded to 0.1 mm before they are compared.
"""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from lesioncad.guidelines.nodule import PRIOR_SIZE_RULE, Cyst, Density, NoduleAppearance, NoduleLocation
from lesioncad.guidelines.rounding import round_half_up

MAX_SLICE_THICKNESS_MM = 2.5
_GROWTH_MM = 1.5
_YEAR_DAYS = 366
_PET_SOLID_MM = 8


class LungRadsCategory(StrEnum):
    """In ascending order, which is also the order of the values as strings."""

    C0 = "0"
    C1 = "1"
    C2 = "2"
    C3 = "3"
    C4A = "4A"
    C4B = "4B"
    C4X = "4X"


class IncompleteReason(StrEnum):
    """The reasons for category 0."""

    PRIOR_AWAITED = "a prior CT is awaited"
    NOT_ASSESSABLE = "part of the lungs cannot be assessed"
    INFECTION = "the findings suggest infection or inflammation"


@dataclass(frozen=True)
class LungRadsAssessment:
    category: LungRadsCategory
    rule: str
    management: str
    significant_other_finding: bool = False

    @property
    def code(self) -> str:
        """The category with its S modifier, such as "4AS"."""
        return f"{self.category}S" if self.significant_other_finding else self.category.value


@dataclass(frozen=True)
class ScreeningHistory:
    """A nodule's history from earlier screens. The default is a baseline screen."""

    is_new: bool = False
    prior: NoduleAppearance | None = None
    interval_days: int | None = None
    prior_category: LungRadsCategory | None = None
    slow_growth: bool = False
    """Larger over several screens, though never by more than 1.5 mm in a year."""
    proven_benign: bool = False
    is_truncated: bool = False
    """The current scan cuts the nodule off, so its size is a lower bound."""
    is_prior_truncated: bool = False
    category_days: int | None = None
    """The days since the nodule first had `prior_category`, if that was before the prior screen."""
    is_inconclusive: bool = False
    """Larger than before, but within the measurement error. `prior` is then None."""


BASELINE_HISTORY = ScreeningHistory()
type _Cell = tuple[LungRadsCategory, str]
"""A cell of the Lung-RADS table: its category, and the rule as text."""
GROWING_CYSTS = (Cyst.CYSTIC_PART_GROWING, Cyst.PROGRESSING)
_PET = "PET/CT"
_BRONCHOSCOPY = "An airway nodule usually needs bronchoscopy."
_MANAGEMENT: dict[LungRadsCategory | IncompleteReason, str] = {
    IncompleteReason.PRIOR_AWAITED: "Compare with the prior CT.",
    IncompleteReason.NOT_ASSESSABLE: "Obtain further screening CT images.",
    IncompleteReason.INFECTION: "Low-dose CT in 1-3 months.",
    LungRadsCategory.C1: "Screening CT in 12 months.",
    LungRadsCategory.C2: "Screening CT in 12 months.",
    LungRadsCategory.C3: "Low-dose CT in 6 months.",
    LungRadsCategory.C4A: "Low-dose CT in 3 months.",
}
_CATEGORY_BY_CYST = {
    Cyst.CYSTIC_PART_GROWING: LungRadsCategory.C3,
    Cyst.THICK_WALLED: LungRadsCategory.C4A,
    Cyst.MULTILOCULAR: LungRadsCategory.C4A,
    Cyst.PROGRESSING: LungRadsCategory.C4B,
}
# The lower category, the required months of stability, and the minimum days, which allow for early visits.
_STEPS_DOWN = {LungRadsCategory.C3: (LungRadsCategory.C2, 6, 150), LungRadsCategory.C4A: (LungRadsCategory.C3, 3, 75)}


def assess_nodule(
    nodule: NoduleAppearance, history: ScreeningHistory = BASELINE_HISTORY, *, further_suspicion: bool = False
) -> LungRadsAssessment:
    """Return one nodule's category. `further_suspicion` raises category 3 or 4 to 4X."""
    category, rule = _classify_nodule(nodule, history)
    if further_suspicion and category >= LungRadsCategory.C3:
        category, rule = LungRadsCategory.C4X, f"{rule}; category {category} with further suspicious features"
    solid_mm = nodule.solid_mean_axis_mm
    if history.is_truncated and history.prior:
        solid_mm = max(solid_mm, history.prior.solid_mean_axis_mm)
    management = _format_management(
        category,
        offers_pet=_round_to_tenth(solid_mm) >= _PET_SOLID_MM,
        needs_bronchoscopy=nodule.location is NoduleLocation.PROXIMAL_AIRWAY,
    )
    return LungRadsAssessment(category, f"{rule}.", management)


def assess_exam(
    nodule_assessments: Iterable[LungRadsAssessment],
    incomplete_reason: IncompleteReason | None = None,
    *,
    significant_other_finding: bool = False,
) -> LungRadsAssessment:
    """Return the most suspicious nodule's category, or 0 if incomplete. The management keeps every work-up."""
    assessments = list(nodule_assessments)
    # Within a category, the nodule with the longest advice gives the rule.
    exam = max(assessments, key=lambda assessment: (assessment.category, len(assessment.management)), default=None)
    if exam:
        management = _format_management(
            exam.category,
            offers_pet=any(_PET in assessment.management for assessment in assessments),
            needs_bronchoscopy=any(_BRONCHOSCOPY in assessment.management for assessment in assessments),
        )
        exam = replace(exam, management=management)
    if incomplete_reason:
        nodule_text = f" The most suspicious nodule would be category {exam.category}." if exam else ""
        exam = LungRadsAssessment(
            LungRadsCategory.C0, f"Incomplete: {incomplete_reason}.{nodule_text}", _MANAGEMENT[incomplete_reason]
        )
    exam = exam or LungRadsAssessment(LungRadsCategory.C1, "No nodule.", _MANAGEMENT[LungRadsCategory.C1])
    return replace(exam, significant_other_finding=significant_other_finding)


def has_diameter_grown(prior_mm: float, current_mm: float) -> bool:
    return _compute_increase_mm(prior_mm, current_mm) > _GROWTH_MM


def has_nodule_grown(prior: NoduleAppearance, current: NoduleAppearance) -> bool:
    """Return whether the mean diameter has grown, or the solid part is new or has grown."""
    return has_diameter_grown(prior.mean_axis_mm, current.mean_axis_mm) or _is_more_solid(prior, current)


def _is_more_solid(prior: NoduleAppearance, current: NoduleAppearance) -> bool:
    if current.density is Density.GROUND_GLASS:
        return False
    return prior.density is Density.GROUND_GLASS or has_diameter_grown(
        prior.solid_mean_axis_mm, current.solid_mean_axis_mm
    )


def _format_management(category: LungRadsCategory, *, offers_pet: bool, needs_bronchoscopy: bool) -> str:
    if category < LungRadsCategory.C4B:
        is_pet_optional = offers_pet and category is LungRadsCategory.C4A
        return f"{_MANAGEMENT[category]} {_PET} may be considered." if is_pet_optional else _MANAGEMENT[category]
    imaging = f"Diagnostic CT, {_PET}" if offers_pet else "Diagnostic CT"
    management = f"{imaging}, tissue sampling or referral, by the risk of cancer and the comorbidities."
    return f"{management} {_BRONCHOSCOPY}" if needs_bronchoscopy else management


def _classify_nodule(nodule: NoduleAppearance, history: ScreeningHistory) -> _Cell:
    if nodule.is_benignly_calcified:
        return LungRadsCategory.C1, "Benign pattern of calcification, or fat"
    if history.proven_benign:
        return LungRadsCategory.C2, "Proven benign by a diagnostic work-up"
    if history.is_truncated or history.is_prior_truncated:
        return _classify_truncated(nodule, history)
    if nodule.location is NoduleLocation.SUBSEGMENTAL_AIRWAY:
        return _classify_subsegmental(nodule, history)
    if nodule.location is NoduleLocation.PROXIMAL_AIRWAY:
        if history.prior or history.slow_growth:
            return LungRadsCategory.C4B, "Segmental or more proximal airway nodule that persists"
        return LungRadsCategory.C4A, "Segmental or more proximal airway nodule, first seen"
    if nodule.cyst:
        return _classify_cyst(nodule, history)
    if history.slow_growth and nodule.density is not Density.GROUND_GLASS:
        return LungRadsCategory.C4B, f"{_format_nodule(nodule)}, growing slowly over several screens"
    if history.slow_growth:
        return _classify_slow_ground_glass(nodule, history)
    return _classify_by_history(nodule, history)


def _classify_truncated(nodule: NoduleAppearance, history: ScreeningHistory) -> _Cell:
    """Return the highest category by size, by growth and by the prior size, with no step down.

    A truncated size can show growth, but never stability.
    """
    whole_history = replace(history, is_truncated=False, is_prior_truncated=False)
    cells = [
        _keep_prior_category(_classify_nodule(nodule, replace(whole_history, prior=None)), history),
        _classify_nodule(nodule, whole_history),
    ]
    if history.is_truncated and history.prior:
        category, rule = _classify_nodule(history.prior, whole_history)
        cells.append((category, f"{rule}; {PRIOR_SIZE_RULE}"))
    return max(cells, key=lambda cell: cell[0])


def _classify_by_history(nodule: NoduleAppearance, history: ScreeningHistory) -> _Cell:
    if history.prior:
        return _classify_with_prior(nodule, history.prior, history)
    if history.is_inconclusive:
        return _keep_prior_category(_classify_by_size(nodule, "by size"), history)
    return _classify_new(nodule) if history.is_new else _classify_by_size(nodule, "at baseline")


def _classify_subsegmental(nodule: NoduleAppearance, history: ScreeningHistory) -> _Cell:
    """Classify a subsegmental airway nodule. The table omits its growth, which is treated as a solid nodule's."""
    name, prior = "Subsegmental airway nodule", history.prior
    if history.slow_growth:
        return LungRadsCategory.C4B, f"{name}, growing slowly over several screens"
    if not (prior and has_nodule_grown(prior, nodule)):
        was_category_4 = prior and (history.prior_category or LungRadsCategory.C0) >= LungRadsCategory.C4A
        return _classify_stable(nodule, history) if was_category_4 else (LungRadsCategory.C2, name)
    category, size_range = _classify_size_range(nodule.mean_axis_mm, LungRadsCategory.C4A, 8)
    current_mm, prior_mm = _round_to_tenth(nodule.mean_axis_mm), _round_to_tenth(prior.mean_axis_mm)
    sizes = f"mean diameter {current_mm:.1f} mm, growing from {prior_mm:.1f} mm"
    return _keep_prior_category((category, f"{name}, {sizes}, rated as solid: {size_range}"), history)


def _classify_cyst(nodule: NoduleAppearance, history: ScreeningHistory) -> _Cell:
    """Return the higher category of the cyst and its soft tissue, so that a cavitary nodule counts as solid."""
    if nodule.cyst in GROWING_CYSTS:
        cyst_cell = _keep_prior_category(_classify_by_size(nodule, ""), history)
    else:
        cyst_cell = _classify_by_history(nodule, history)
    prior = replace(history.prior, cyst=None) if history.prior else None
    category, rule = _classify_nodule(replace(nodule, cyst=None), replace(history, prior=prior))
    if category > cyst_cell[0]:
        return category, f"{rule}; with a cystic part ({nodule.cyst}), the more suspicious feature decides"
    return cyst_cell


def _classify_slow_ground_glass(nodule: NoduleAppearance, history: ScreeningHistory) -> _Cell:
    """Return category 2, or keep a prior category 4, which did not come from size and growth does not lower."""
    cell = LungRadsCategory.C2, f"{_format_nodule(nodule)}, growing slowly"
    return (
        _keep_prior_category(cell, history)
        if (history.prior_category or LungRadsCategory.C0) >= LungRadsCategory.C4A
        else cell
    )


def _keep_prior_category(cell: _Cell, history: ScreeningHistory) -> _Cell:
    """Raise the cell of a nodule that is not stable to its prior category. 4X is the reader's to confirm again."""
    prior_category = history.prior_category
    if prior_category and (floor := min(prior_category, LungRadsCategory.C4B)) > cell[0]:
        return floor, f"{cell[1]}; no step down from category {prior_category}"
    return cell


def _classify_by_size(nodule: NoduleAppearance, history_text: str) -> _Cell:
    if nodule.cyst:
        return _CATEGORY_BY_CYST[nodule.cyst], f"Atypical cyst: {nodule.cyst}"
    if nodule.is_typical_lymph_node:
        category, size_range = LungRadsCategory.C2, "under 10 mm and typical of a lymph node"
    elif nodule.density is Density.SOLID:
        category, size_range = _classify_size_range(nodule.mean_axis_mm, LungRadsCategory.C2, 6, 8, 15)
    elif nodule.density is Density.GROUND_GLASS:
        category, size_range = _classify_size_range(nodule.mean_axis_mm, LungRadsCategory.C2, 30)
    elif _round_to_tenth(nodule.mean_axis_mm) < 6:
        category, size_range = LungRadsCategory.C2, "under 6 mm"
    else:
        category, solid_range = _classify_size_range(nodule.solid_mean_axis_mm, LungRadsCategory.C3, 6, 8)
        size_range = f"6 mm or more, solid part {solid_range}"
    return category, f"{_format_nodule(nodule)}, {history_text}: {size_range}"


def _classify_new(nodule: NoduleAppearance) -> _Cell:
    if nodule.cyst or nodule.is_typical_lymph_node or nodule.density is Density.GROUND_GLASS:
        return _classify_by_size(nodule, "new")
    if nodule.density is Density.SOLID:
        category, size_range = _classify_size_range(nodule.mean_axis_mm, LungRadsCategory.C2, 4, 6, 8)
    elif _round_to_tenth(nodule.mean_axis_mm) < 6:
        category, size_range = LungRadsCategory.C3, "under 6 mm"
    else:
        category, solid_range = _classify_size_range(nodule.solid_mean_axis_mm, LungRadsCategory.C4A, 4)
        size_range = f"solid part {solid_range}"
    return category, f"{_format_nodule(nodule)}, new: {size_range}"


def _classify_with_prior(nodule: NoduleAppearance, prior: NoduleAppearance, history: ScreeningHistory) -> _Cell:
    """Classify a nodule that has a prior. Only a stable one may fall below its prior category."""
    if growth_cell := _classify_growth(nodule, prior, history.interval_days):
        return _keep_prior_category(growth_cell, history)
    if _classify_by_size(nodule, "")[0] > _classify_by_size(prior, "")[0]:
        threshold_cell = _classify_by_size(
            nodule, f"past a threshold since it was {_round_to_tenth(prior.mean_axis_mm):.1f} mm"
        )
        return _keep_prior_category(threshold_cell, history)
    if not has_diameter_grown(prior.mean_axis_mm, nodule.mean_axis_mm):
        return _classify_stable(nodule, history)
    # Only slowly growing ground glass reaches this line.
    return _classify_slow_ground_glass(nodule, history)


def _classify_growth(nodule: NoduleAppearance, prior: NoduleAppearance, interval_days: int | None) -> _Cell | None:
    """Return the cell for a growing nodule, or None if no growth rule applies."""
    is_larger = has_diameter_grown(prior.mean_axis_mm, nodule.mean_axis_mm)
    growth_text = f"growing from {_round_to_tenth(prior.mean_axis_mm):.1f} mm"
    if nodule.cyst is Cyst.MULTILOCULAR and prior.cyst is not Cyst.MULTILOCULAR and not is_larger:
        return LungRadsCategory.C4A, "Atypical cyst that has become multilocular"
    if nodule.cyst:
        category = LungRadsCategory.C4B if nodule.cyst is Cyst.MULTILOCULAR else LungRadsCategory.C4A
        return (category, f"Atypical cyst, {growth_text}: {nodule.cyst}") if is_larger else None
    if nodule.density is Density.GROUND_GLASS:
        years = max(1, (interval_days or 0) / _YEAR_DAYS)
        is_fast = _compute_increase_mm(prior.mean_axis_mm, nodule.mean_axis_mm) > _GROWTH_MM * years
        return _classify_by_size(nodule, growth_text) if is_fast else None

    solid_is_new = prior.density is Density.GROUND_GLASS
    is_more_solid = _is_more_solid(prior, nodule)
    solid_growth_text = "solid part " + (
        "new" if solid_is_new else f"growing from {_round_to_tenth(prior.solid_mean_axis_mm):.1f} mm"
    )
    if nodule.density is prior.density is Density.SOLID and is_larger:
        category, size_range = _classify_size_range(nodule.mean_axis_mm, LungRadsCategory.C4A, 8)
        return category, f"{_format_nodule(nodule)}, {growth_text}: {size_range}"
    if is_more_solid:
        category, size_range = _classify_size_range(nodule.solid_mean_axis_mm, LungRadsCategory.C4A, 4)
        return category, f"{_format_nodule(nodule)}, {solid_growth_text}: solid part {size_range}"
    return _classify_by_size(nodule, growth_text) if is_larger else None


def _classify_stable(nodule: NoduleAppearance, history: ScreeningHistory) -> _Cell:
    course = "stable or smaller"
    prior_category, stable_text = history.prior_category, f"{_format_nodule(nodule)}, {course}"
    if nodule.is_typical_lymph_node and not nodule.cyst:
        return _classify_by_size(nodule, course)
    if prior_category is None or prior_category is LungRadsCategory.C0:
        _, _, min_days = _STEPS_DOWN[LungRadsCategory.C3]  # Ground glass cannot have been higher by size.
        if nodule.density is Density.GROUND_GLASS and not nodule.cyst and (history.interval_days or 0) >= min_days:
            return LungRadsCategory.C2, f"{stable_text} after {history.interval_days} days"
        return _classify_by_size(nodule, f"{course}, by size for want of a prior category")
    if prior_category <= LungRadsCategory.C2:
        return LungRadsCategory.C2, f"{stable_text}, and category {prior_category} before"
    if prior_category >= LungRadsCategory.C4B:
        return LungRadsCategory.C4B, f"{stable_text}: category {prior_category} steps down only when proven benign"
    lower, months, min_days = _STEPS_DOWN[prior_category]
    stable_days = max(history.interval_days or 0, history.category_days or 0)
    if stable_days < min_days:
        return prior_category, f"{stable_text}: category {prior_category} steps down only after {months} months"
    return lower, f"{stable_text} after {stable_days} days: steps down from category {prior_category}"


def _classify_size_range(size_mm: float, base_category: LungRadsCategory, *bounds_mm: int) -> _Cell:
    """Return the category that is one above `base_category` for each bound reached, and the size range as text."""
    index, categories = bisect_right(bounds_mm, _round_to_tenth(size_mm)), list(LungRadsCategory)
    if index == 0:
        range_text = f"under {bounds_mm[0]} mm"
    elif index == len(bounds_mm):
        range_text = f"{bounds_mm[-1]} mm or more"
    else:
        range_text = f"{bounds_mm[index - 1]} to under {bounds_mm[index]} mm"
    return categories[categories.index(base_category) + index], range_text


def _format_nodule(nodule: NoduleAppearance) -> str:
    if nodule.cyst:
        return "Atypical cyst"
    description = f"{nodule.density.capitalize()}, mean diameter {_round_to_tenth(nodule.mean_axis_mm):.1f} mm"
    if nodule.density is Density.PART_SOLID:
        return f"{description}, of the solid part {_round_to_tenth(nodule.solid_mean_axis_mm):.1f} mm"
    return description


def _compute_increase_mm(prior_mm: float, current_mm: float) -> float:
    return _round_to_tenth(_round_to_tenth(current_mm) - _round_to_tenth(prior_mm))


def _round_to_tenth(size_mm: float) -> float:
    return round_half_up(size_mm, 1)
