"""The nodule descriptors that the lung guidelines share."""

from dataclasses import dataclass
from enum import StrEnum

from lesioncad.guidelines.rounding import round_half_up

MAX_NODULE_DIAMETER_MM = 30
"""Anything longer is a mass."""
PRIOR_SIZE_RULE = "taken at its size in the prior scan, since it is not wholly imaged in this scan"


class Density(StrEnum):
    SOLID = "solid"
    PART_SOLID = "part-solid"
    GROUND_GLASS = "ground-glass"


class LungLaterality(StrEnum):
    RIGHT = "right"
    LEFT = "left"


class Lobe(StrEnum):
    RIGHT_UPPER = "right upper"
    RIGHT_MIDDLE = "right middle"
    RIGHT_LOWER = "right lower"
    LEFT_UPPER = "left upper"
    LEFT_LOWER = "left lower"

    @property
    def is_upper(self) -> bool:
        return self in (Lobe.RIGHT_UPPER, Lobe.LEFT_UPPER)

    @property
    def laterality(self) -> LungLaterality:
        return LungLaterality(self.split()[0])


class Calcification(StrEnum):
    NONE = "none"
    BENIGN = "benign pattern"
    """Complete, central, popcorn or concentric; or fat."""
    OTHER = "other pattern"
    """Eccentric or stippled, which cancers show too."""


class NoduleLocation(StrEnum):
    PARENCHYMAL = "parenchymal"
    JUXTAPLEURAL = "juxtapleural, typical of a lymph node"
    """On a fissure or the pleura, solid, smooth, and oval, lentiform or triangular."""
    SUBSEGMENTAL_AIRWAY = "subsegmental airway"
    PROXIMAL_AIRWAY = "segmental or more proximal airway"


class Cyst(StrEnum):
    """An atypical pulmonary cyst and how it has changed."""

    CYSTIC_PART_GROWING = "thick-walled, cystic part growing"
    THICK_WALLED = "thick-walled"
    MULTILOCULAR = "multilocular, or becoming so"
    PROGRESSING = "wall, nodularity, locules or opacity increasing"


@dataclass(frozen=True)
class NoduleAppearance:
    """The input of the lung guidelines. Sizes are unrounded, since each guideline rounds differently."""

    long_axis_mm: float
    short_axis_mm: float
    density: Density = Density.SOLID
    solid_part_axes_mm: tuple[float, float] = (0.0, 0.0)
    """Long and short; read only if the nodule is part-solid."""
    calcification: Calcification = Calcification.NONE
    location: NoduleLocation = NoduleLocation.PARENCHYMAL
    cyst: Cyst | None = None

    @property
    def mean_axis_mm(self) -> float:
        return (self.long_axis_mm + self.short_axis_mm) / 2

    @property
    def solid_mean_axis_mm(self) -> float:
        if self.density is Density.PART_SOLID:
            return sum(self.solid_part_axes_mm) / 2
        return self.mean_axis_mm if self.density is Density.SOLID else 0.0

    @property
    def solid_long_axis_mm(self) -> float:
        if self.density is Density.PART_SOLID:
            return self.solid_part_axes_mm[0]
        return self.long_axis_mm if self.density is Density.SOLID else 0.0

    @property
    def is_typical_lymph_node(self) -> bool:
        is_small = round_half_up(self.mean_axis_mm, 1) < 10
        return self.location is NoduleLocation.JUXTAPLEURAL and self.density is Density.SOLID and is_small

    @property
    def is_benignly_calcified(self) -> bool:
        return self.calcification is Calcification.BENIGN

    @property
    def is_airway_or_cyst(self) -> bool:
        return bool(self.cyst) or self.location in (NoduleLocation.SUBSEGMENTAL_AIRWAY, NoduleLocation.PROXIMAL_AIRWAY)


@dataclass(frozen=True)
class FirstScan:
    """A nodule in the first scan that showed all of it."""

    appearance: NoduleAppearance
    volume_mm3: float
    days_ago: int | None
