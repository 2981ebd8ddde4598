"""The reader's description of the thyroid gland, and its volume. Imports no optional package."""

import math
from dataclasses import dataclass
from enum import StrEnum

from lesioncad.errors import InputError

MAX_LENGTH_MM = 200

type PartialAxes = tuple[float | None, float | None, float | None]
"""Length, width and depth in mm. Width and depth are those of a transverse view. None is not measured."""
NO_AXES: PartialAxes = (None, None, None)


class VolumeFormula(StrEnum):
    ELLIPSOID = "ellipsoid"
    BRUNN = "brunn"
    """Brunn et al., Dtsch Med Wochenschr 1981;106:1338."""

    @property
    def factor(self) -> float:
        return 0.479 if self is VolumeFormula.BRUNN else math.pi / 6


class Echotexture(StrEnum):
    HOMOGENEOUS = "homogeneous"
    HETEROGENEOUS = "heterogeneous"


class Vascularity(StrEnum):
    NORMAL = "normal"
    INCREASED = "increased"
    DECREASED = "decreased"


class SuspiciousNodes(StrEnum):
    NONE = "none"
    RIGHT = "right"
    LEFT = "left"
    BILATERAL = "bilateral"


@dataclass(frozen=True)
class Gland:
    """None is not assessed."""

    right_lobe_mm: PartialAxes = NO_AXES
    left_lobe_mm: PartialAxes = NO_AXES
    isthmus_mm: float | None = None
    """Thickness."""
    volume_formula: VolumeFormula = VolumeFormula.ELLIPSOID
    echotexture: Echotexture | None = None
    vascularity: Vascularity | None = None
    suspicious_nodes: SuspiciousNodes | None = None

    def __post_init__(self) -> None:
        validate_lengths("right_lobe_mm", *self.right_lobe_mm)
        validate_lengths("left_lobe_mm", *self.left_lobe_mm)
        validate_lengths("isthmus_mm", self.isthmus_mm)

    @property
    def has_suspicious_nodes(self) -> bool:
        return self.suspicious_nodes not in (None, SuspiciousNodes.NONE)


@dataclass(frozen=True)
class GlandVolume:
    right_lobe_ml: float | None = None
    left_lobe_ml: float | None = None
    total_ml: float | None = None
    """Of both lobes, without the isthmus."""


def compute_gland_volume(gland: Gland) -> GlandVolume:
    right_ml, left_ml = (
        compute_volume_ml(axes_mm, gland.volume_formula) for axes_mm in (gland.right_lobe_mm, gland.left_lobe_mm)
    )
    return GlandVolume(right_ml, left_ml, right_ml + left_ml if right_ml and left_ml else None)


def compute_volume_ml(axes_mm: PartialAxes, formula: VolumeFormula = VolumeFormula.ELLIPSOID) -> float | None:
    """Return None unless all three axes are measured."""
    return formula.factor * math.prod(axis or 0 for axis in axes_mm) / 1000 or None


def validate_lengths(name: str, *lengths_mm: float | None) -> None:
    """The lower limit also catches most sizes that were copied from the screen in centimetres."""
    for length_mm in lengths_mm:
        if length_mm is not None and not 1 <= length_mm <= MAX_LENGTH_MM:
            raise InputError(f"{name} holds {length_mm:g}. Give millimetres, from 1 to {MAX_LENGTH_MM}.")
