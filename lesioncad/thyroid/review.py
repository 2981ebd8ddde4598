"""What the reader enters about an exam and each of its views. Imports no optional package."""

from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum

from lesioncad.errors import InputError
from lesioncad.follow_up.history import History
from lesioncad.guidelines.tirads import TiradsLevel, Worksheet
from lesioncad.thyroid.findings import Chord, PixelPoint
from lesioncad.thyroid.gland import NO_AXES, Gland, PartialAxes, validate_lengths

# Half a pixel's slip at each end of a shorter line is over 5% of every size.
_MIN_LINE_LENGTH_PX = 20
_PIXEL_RANGE_MM = 0.005, 2.0


class Guideline(StrEnum):
    ACR = "acr"
    EU = "eu"

    @property
    def full_name(self) -> str:
        return "EU-TIRADS" if self is Guideline.EU else "ACR TI-RADS"


class Plane(StrEnum):
    TRANSVERSE = "transverse"
    LONGITUDINAL = "longitudinal"


class ThyroidLaterality(StrEnum):
    RIGHT = "right"
    LEFT = "left"
    ISTHMUS = "isthmus"


class Pole(StrEnum):
    UPPER = "upper"
    MID = "mid"
    LOWER = "lower"


class ScaleSource(StrEnum):
    DICOM_REGION = "DICOM ultrasound region"
    LINE = "line drawn on the scale"
    TYPED = "typed value"


@dataclass(frozen=True)
class Scale:
    """The reader's calibration: the length of a line on the scale or, without a line, a pixel's width."""

    length_mm: float
    line: Chord | None = None

    def __post_init__(self) -> None:
        if self.line and not self.line.compute_length_px(1) >= _MIN_LINE_LENGTH_PX:
            raise InputError(f"The line is under {_MIN_LINE_LENGTH_PX} pixels long. Draw it over more of the scale.")
        min_mm, max_mm = _PIXEL_RANGE_MM
        if not min_mm <= (pixel_mm := self.compute_pixel_width_mm(1)) <= max_mm:
            raise InputError(
                f"That makes a pixel {pixel_mm:.3g} mm wide, and ultrasound pixels are {min_mm:g} to {max_mm:g} mm. "
                "Give the length in millimetres."
            )

    @classmethod
    def from_line(cls, start_xy: PixelPoint, end_xy: PixelPoint, length_mm: float) -> "Scale":
        return cls(length_mm, Chord(start_xy, end_xy))

    @property
    def source(self) -> ScaleSource:
        return ScaleSource.LINE if self.line else ScaleSource.TYPED

    def compute_pixel_width_mm(self, pixel_aspect: float) -> float:
        return self.length_mm / (self.line.compute_length_px(pixel_aspect) if self.line else 1)


@dataclass(frozen=True)
class NoduleReview:
    """The reader's inputs for one outline. None is not answered."""

    plane: Plane | None = None
    scale: Scale | None = None
    """Takes the place of the DICOM region's pixel size. It belongs to this outline's image alone."""
    same_nodule_as: int | None = None
    """The label of another view of this nodule, whose side, pole and worksheet then come first."""
    side: ThyroidLaterality | None = None
    pole: Pole | None = None
    worksheet: Worksheet = field(default_factory=Worksheet)
    """A shape entered here overrules the measured one."""
    rejected: bool = False
    axes_mm: PartialAxes = NO_AXES
    """Typed sizes of the nodule. Each replaces the measured axis."""
    long_axis: Chord | None = None
    """A caliper that replaces this view's measured long axis."""
    short_axis: Chord | None = None
    pure_pattern: bool | None = None
    """For EU-TIRADS: a cystic nodule has no solid part or thick wall, or a spongiform one is so throughout."""
    prior_axes_mm: PartialAxes = NO_AXES
    """Typed sizes at the prior exam."""
    prior_level: TiradsLevel | None = None
    prior_number: int | None = None
    """Its number among `Review.prior_nodules`, or 0 if it is none of them. None matches by side and pole."""

    def __post_init__(self) -> None:
        validate_lengths("axes_mm", *self.axes_mm)
        validate_lengths("prior_axes_mm", *self.prior_axes_mm)


@dataclass(frozen=True)
class PriorNodule:
    """What a follow-up needs of a nodule in a saved exam."""

    number: int
    side: ThyroidLaterality | None = None
    pole: Pole | None = None
    axes_mm: PartialAxes = NO_AXES
    level: TiradsLevel | None = None


@dataclass(frozen=True)
class Review:
    nodules: dict[int, NoduleReview] = field(default_factory=dict)
    """By label. Labels are unique across the images of an exam."""
    confirmed: bool = False
    """The reader has read the whole exam; until then the impression is provisional."""
    guideline: Guideline = Guideline.ACR
    gland: Gland = field(default_factory=Gland)
    prior_nodules: tuple[PriorNodule, ...] | None = None
    """Of a saved exam. None if no saved exam is compared."""
    prior_date: date | None = None
    prior_history: History | None = None
    """Up to and including the prior exam. Its labels are the numbers in `prior_nodules`."""
    prior_interval_days: int | None = None

    def get_lesion_review(self, label: int) -> NoduleReview:
        return self.nodules.get(label, NoduleReview())
