"""ACR TI-RADS 2017: Tessler et al., J Am Coll Radiol 2017;14:587, doi:10.1016/j.jacr.2017.01.046."""

from dataclasses import dataclass, fields
from enum import StrEnum

from lesioncad.guidelines.rounding import round_half_up

TIRADS_CITATION = (
    "Tessler FN et al. ACR TI-RADS: white paper of the ACR TI-RADS Committee. J Am Coll Radiol 2017;14:587"
)
TIRADS_SCOPE_NOTE = (
    "TI-RADS is not meant for children, PET-avid nodules, abnormal lymph nodes or syndromes such as MEN 2."
)
MAX_BIOPSIED_NODULES = 2
MAX_FOLLOWED_NODULES = 4


class Composition(StrEnum):
    CYSTIC = "cystic"
    SPONGIFORM = "spongiform"
    MIXED = "mixed"
    SOLID = "solid"
    INDETERMINATE = "indeterminate"
    """Hidden by calcification."""


class Echogenicity(StrEnum):
    ANECHOIC = "anechoic"
    HYPERECHOIC = "hyperechoic"
    ISOECHOIC = "isoechoic"
    HYPOECHOIC = "hypoechoic"
    VERY_HYPOECHOIC = "very-hypoechoic"
    INDETERMINATE = "indeterminate"


class Shape(StrEnum):
    WIDER_THAN_TALL = "wider-than-tall"
    TALLER_THAN_WIDE = "taller-than-wide"


class Margin(StrEnum):
    SMOOTH = "smooth"
    ILL_DEFINED = "ill-defined"
    LOBULATED = "lobulated"
    IRREGULAR = "irregular"
    EXTRATHYROIDAL = "extrathyroidal"
    INDETERMINATE = "indeterminate"


class Focus(StrEnum):
    COMET_TAIL = "comet-tail"
    MACROCALCIFICATION = "macrocalcification"
    RIM = "rim"
    PUNCTATE = "punctate"


class TiradsLevel(StrEnum):
    TR1 = "TR1"
    TR2 = "TR2"
    TR3 = "TR3"
    TR4 = "TR4"
    TR5 = "TR5"

    @property
    def meaning(self) -> str:
        meanings = "benign", "not suspicious", "mildly suspicious", "moderately suspicious", "highly suspicious"
        return meanings[list(TiradsLevel).index(self)]


class TiradsAction(StrEnum):
    NONE = "none"
    FOLLOW_UP = "follow-up"
    BIOPSY = "biopsy"


# Keyed by the worksheet's field names.
POINTS_BY_CATEGORY: dict[str, dict[StrEnum, int]] = {
    "composition": {
        Composition.CYSTIC: 0,
        Composition.SPONGIFORM: 0,
        Composition.MIXED: 1,
        Composition.SOLID: 2,
        Composition.INDETERMINATE: 2,
    },
    "echogenicity": {
        Echogenicity.ANECHOIC: 0,
        Echogenicity.HYPERECHOIC: 1,
        Echogenicity.ISOECHOIC: 1,
        Echogenicity.HYPOECHOIC: 2,
        Echogenicity.VERY_HYPOECHOIC: 3,
        Echogenicity.INDETERMINATE: 1,
    },
    "shape": {Shape.WIDER_THAN_TALL: 0, Shape.TALLER_THAN_WIDE: 3},
    "margin": {
        Margin.SMOOTH: 0,
        Margin.ILL_DEFINED: 0,
        Margin.LOBULATED: 2,
        Margin.IRREGULAR: 2,
        Margin.EXTRATHYROIDAL: 3,
        Margin.INDETERMINATE: 0,
    },
    "foci": {Focus.COMET_TAIL: 0, Focus.MACROCALCIFICATION: 1, Focus.RIM: 2, Focus.PUNCTATE: 3},
}


@dataclass(frozen=True)
class ManagementSchedule:
    """A level's size thresholds, by the largest dimension, and its follow-up years."""

    biopsy_from_mm: int
    follow_up_from_mm: int
    follow_up_years: tuple[int, ...]


SCHEDULES_BY_LEVEL = {
    TiradsLevel.TR3: ManagementSchedule(25, 15, (1, 3, 5)),
    TiradsLevel.TR4: ManagementSchedule(15, 10, (1, 2, 3, 5)),
    TiradsLevel.TR5: ManagementSchedule(10, 5, (1, 2, 3, 4, 5)),
}


@dataclass(frozen=True)
class Worksheet:
    """The five categories. None is not answered yet."""

    composition: Composition | None = None
    echogenicity: Echogenicity | None = None
    shape: Shape | None = None
    margin: Margin | None = None
    foci: tuple[Focus, ...] | None = None
    """Every kind present; empty if there is none."""


@dataclass(frozen=True)
class TiradsScore:
    points: dict[str, int | None]
    """By category; None while it is unanswered."""
    least_points: int
    most_points: int
    lowest_level: TiradsLevel
    highest_level: TiradsLevel
    level: TiradsLevel | None
    """None unless the worksheet is complete and its total has a level."""
    missing: tuple[str, ...]
    contradiction: str | None


def score_worksheet(worksheet: Worksheet) -> TiradsScore:
    """Return the points and the level or, for an incomplete worksheet, their possible range."""
    points = {field.name: _score_category(field.name, getattr(worksheet, field.name)) for field in fields(worksheet)}
    if worksheet.composition in (Composition.CYSTIC, Composition.SPONGIFORM):
        return TiradsScore(dict.fromkeys(points, 0), 0, 0, TiradsLevel.TR1, TiradsLevel.TR1, TiradsLevel.TR1, (), None)
    missing = tuple(name for name, value in points.items() if value is None)
    answered_points = sum(value or 0 for value in points.values())
    min_points = 0 if worksheet.composition is None else answered_points
    max_points = answered_points + sum(
        (sum if name == "foci" else max)(POINTS_BY_CATEGORY[name].values()) for name in missing
    )
    contradiction = None
    if worksheet.composition and worksheet.echogenicity is Echogenicity.ANECHOIC:
        contradiction = "Anechoic applies to cystic nodules only. Score the echogenicity of the solid part."
    level = None if missing or min_points == 1 else _get_level(min_points)
    return TiradsScore(
        points, min_points, max_points, _get_level(min_points), _get_level(max_points), level, missing, contradiction
    )


def classify_shape(height_to_width: float) -> Shape:
    """Return the shape on a transverse image, from the ratio as printed. A round nodule scores nothing."""
    return Shape.TALLER_THAN_WIDE if round_half_up(height_to_width, 2) > 1 else Shape.WIDER_THAN_TALL


def recommend_action(level: TiradsLevel, max_diameter_mm: float) -> TiradsAction:
    """Return the action for a nodule, by its largest dimension in whole millimetres."""
    schedule, size_mm = SCHEDULES_BY_LEVEL.get(level), round_half_up(max_diameter_mm)
    if schedule is None or size_mm < schedule.follow_up_from_mm:
        return TiradsAction.NONE
    return TiradsAction.BIOPSY if size_mm >= schedule.biopsy_from_mm else TiradsAction.FOLLOW_UP


def _score_category(category: str, answer: StrEnum | tuple[Focus, ...] | None) -> int | None:
    if answer is None:
        return None
    return sum(
        POINTS_BY_CATEGORY[category][descriptor]
        for descriptor in (set(answer) if isinstance(answer, tuple) else [answer])
    )


def _get_level(points: int) -> TiradsLevel:
    return list(TiradsLevel)[sum(points >= min_points for min_points in (1, 3, 4, 7))]
