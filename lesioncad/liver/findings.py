"""The measurements of a liver CT. Imports no optional package."""

from dataclasses import dataclass, field

from lesioncad.images.grid import Point
from lesioncad.images.ruler import LesionAxes
from lesioncad.images.study import Study
from lesioncad.images.volume import Mask, Volume
from lesioncad.models.card import ModelCard

PARENCHYMA_LABEL = 1
FIRST_LESION_LABEL = 2
MM3_PER_ML = 1000


@dataclass(frozen=True)
class LiverLesion:
    """The measurements of one mask. Unknown values are None."""

    label: int
    centre_lps_mm: Point
    volume_mm3: float
    axes: LesionAxes
    """On the axial image where the lesion is longest, as RECIST measures."""
    greatest_diameter_mm: float
    """In any direction; never below the axial long axis."""
    mean_hu: float | None = None
    """None in a scan that was clipped to a window."""
    capsule_distance_mm: float | None = None
    """From the lesion's surface to the liver's. None where the scan ends nearer than the capsule."""
    image_number: int | None = None
    possibly_truncated: bool = False
    segments: tuple[int, ...] = ()
    """The Couinaud segments that hold at least a tenth of the lesion, largest share first."""
    portal_vein_distance_mm: float | None = None
    """From the lesion's surface to the nearest segmented branch, as is `hepatic_vein_distance_mm`."""
    hepatic_vein_distance_mm: float | None = None

    @property
    def long_axis_mm(self) -> float:
        return self.axes.long.length_mm


@dataclass(frozen=True)
class Liver:
    """The whole organ, lesions included."""

    imaged_volume_ml: float
    partial: bool
    """Truncated by the field of view, so that no total volume or ratio can be given."""
    mean_hu: float | None = None
    """Of the parenchyma. None in a scan that was clipped to a window."""
    enhanced: bool | None = None
    """Whether the liver shows contrast enhancement."""
    segment_volumes_ml: tuple[float, ...] = ()
    """Of Couinaud segments 1 to 8, lesions included. Empty if they are not known."""

    @property
    def volume_ml(self) -> float | None:
        return None if self.partial else self.imaged_volume_ml


@dataclass(frozen=True)
class LiverFindings:
    liver: Liver
    lesions: tuple[LiverLesion, ...]
    study: Study
    slice_thickness_mm: float
    """The header's thickness or the distance between slices, whichever is larger."""
    cards: tuple[ModelCard, ...] = ()


@dataclass(frozen=True)
class LiverAnatomy:
    """Label maps on the scan's grid, cropped and in canonical orientation. None if not segmented."""

    segments: Volume | None = None
    """Couinaud segments 1 to 8, lesions included."""
    veins: Volume | None = None
    """1 is the portal vein, and 2 the hepatic veins with the vena cava."""


@dataclass(frozen=True)
class LiverResult:
    """The findings with their masks."""

    findings: LiverFindings
    liver_mask: Mask
    """Includes the lesions."""
    lesion_masks: tuple[Mask, ...]
    """One for each of `findings.lesions`; no two overlap."""
    anatomy: LiverAnatomy = field(default_factory=LiverAnatomy)

    def get_labelled_masks(self) -> list[tuple[int, Mask]]:
        """Return the labels and masks in the order for `create_label_map`: the liver, then each lesion."""
        labels = [PARENCHYMA_LABEL, *(lesion.label for lesion in self.findings.lesions)]
        return list(zip(labels, [self.liver_mask, *self.lesion_masks], strict=True))
