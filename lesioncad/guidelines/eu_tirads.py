"""EU-TIRADS 2017, from the ACR worksheet's descriptors: Russ et al., Eur Thyroid J 2017;6:225."""

from dataclasses import dataclass

from lesioncad.guidelines.rounding import round_half_up
from lesioncad.guidelines.tirads import Composition, Echogenicity, Focus, Margin, Shape, TiradsAction, Worksheet

CITATION = "Russ G et al. EU-TIRADS. Eur Thyroid J 2017;6:225"
FOLLOW_UP_CITATION = "Durante C et al. 2023 ETA guidelines for thyroid nodule management. Eur Thyroid J 2023;12:e230067"
SCOPE_NOTE = "EU-TIRADS is meant for adults."
RISKS = {2: "benign", 3: "low risk", 4: "intermediate risk", 5: "high risk"}
PURE_PATTERN_QUESTION = "whether it is purely cystic or spongiform throughout"


@dataclass(frozen=True)
class EuSchedule:
    """Both sizes are exclusive, unlike the ACR's."""

    biopsy_over_mm: int
    follow_over_mm: int
    interval: str


SCHEDULES = {3: EuSchedule(20, 10, "3-5 years"), 4: EuSchedule(15, 0, "1 year"), 5: EuSchedule(10, 0, "6-12 months")}


@dataclass(frozen=True)
class EuClassification:
    lowest_category: int
    highest_category: int
    missing: tuple[str, ...] = ()
    """The answers that the category waits for."""

    @property
    def category(self) -> int | None:
        return None if self.missing else self.lowest_category


def classify_nodule(worksheet: Worksheet, is_pure_pattern: bool | None = None) -> EuClassification:
    """Return the category, or the range that the unanswered descriptors leave.

    The ACR's cystic and spongiform allow a solid part, and category 2 does not. `is_pure_pattern` says that there
    is none; if it is False, the solid part is classified.
    """
    if worksheet.composition is None:
        return EuClassification(2, 5, _list_missing_answers(worksheet))
    if worksheet.composition in (Composition.CYSTIC, Composition.SPONGIFORM) and is_pure_pattern is not False:
        return EuClassification(2, 2) if is_pure_pattern else EuClassification(2, 5, (PURE_PATTERN_QUESTION,))
    if (
        worksheet.shape is Shape.TALLER_THAN_WIDE
        or worksheet.margin in (Margin.LOBULATED, Margin.IRREGULAR, Margin.EXTRATHYROIDAL)
        or worksheet.echogenicity is Echogenicity.VERY_HYPOECHOIC
        or Focus.PUNCTATE in (worksheet.foci or ())
    ):
        return EuClassification(5, 5)
    category = 4 if worksheet.echogenicity is Echogenicity.HYPOECHOIC else 3
    missing = _list_missing_answers(worksheet)
    if worksheet.echogenicity in (Echogenicity.INDETERMINATE, Echogenicity.ANECHOIC):
        missing += ("echogenicity of the solid part",)
    return EuClassification(category, 5 if missing else category, missing)


def recommend_action(category: int, largest_mm: float) -> TiradsAction:
    """Return the management for a largest dimension, which is rounded to whole millimetres first."""
    schedule, size_mm = SCHEDULES.get(category), round_half_up(largest_mm)
    if schedule is None or size_mm <= schedule.follow_over_mm:
        return TiradsAction.NONE
    return TiradsAction.BIOPSY if size_mm > schedule.biopsy_over_mm else TiradsAction.FOLLOW_UP


def _list_missing_answers(worksheet: Worksheet) -> tuple[str, ...]:
    return tuple(name for name, answer in vars(worksheet).items() if answer is None)
