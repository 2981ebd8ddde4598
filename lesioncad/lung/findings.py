"""The measurements and predictions for a chest CT. Imports no optional package."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from lesioncad.guidelines.nodule import Density, Lobe, LungLaterality
from lesioncad.images.grid import Point
from lesioncad.images.ruler import LesionAxes, Ruler
from lesioncad.images.study import Study
from lesioncad.images.volume import Mask, Volume
from lesioncad.models.card import ModelCard

MAX_VALIDATED_DIAMETER_MM = 30


class Method(StrEnum):
    """The segmentation method."""

    AUTO = "auto"
    GVF_SNAKE = "gvf-snake"
    MEM = "mem"


class SpiculationClassifier(StrEnum):
    """The model that predicts spiculation."""

    AUTO = "auto"
    SNP = "snp"


class AnatomicalPlane(StrEnum):
    """In the order of the canonical array axis that is normal to each."""

    AXIAL = "axial"
    CORONAL = "coronal"
    SAGITTAL = "sagittal"

    @property
    def slice_axis(self) -> int:
        return list(AnatomicalPlane).index(self)


@dataclass(frozen=True)
class LungNodule:
    """The measurements and predictions for one mask. Unknown values are None."""

    label: int
    centre_lps_mm: Point
    volume_mm3: float
    axes: LesionAxes
    """Without spicules, on the image where the nodule is longest, as the guidelines measure."""
    plane: AnatomicalPlane
    """Of `axes`: that of the slices, unless another is longer by more than their thickness can explain."""
    axial_axes: LesionAxes
    mean_hu: float
    density: Density
    solid_axes: LesionAxes | None = None
    """Of the largest solid part. Given for every mask that has one, since the reader may override `density`."""
    calcified: bool = False
    """Estimated from attenuation. It does not identify the pattern, and never lowers a category."""
    side: LungLaterality | None = None
    series_number: int | None = None
    image_number: int | None = None
    spiculation_probability: float | None = None
    """The probability that radiologists would rate it as spiculated."""
    spikes: tuple[Ruler, ...] = ()
    """The spicules from base to tip, on the axial maximum intensity projection."""
    malignancy_probability: float | None = None
    """Defined by the malignancy model's card. The shipped model predicts a rating, not pathology."""
    anfis_memberships: dict[str, float] | None = None
    """Of T1 to T4, summing to 1. Shown beside the T category; never its source."""
    detection_score: float | None = None
    """None for a nodule from a seed point, or drawn manually."""
    possibly_truncated: bool = False
    beyond_validated_range: bool = False
    lobe: Lobe | None = None
    """The proposed lobe; None unless the scan shows both lungs whole."""
    adjacent_lobe: Lobe | None = None
    """Set near a fissure, where the nodule may belong to this lobe instead."""
    juxtapleural: bool | None = None
    """Whether it touches the lung's outer surface. This says nothing of its shape, and never lowers a category."""
    solid_part_range_mm: tuple[float, float, float] | None = None
    """The equivalent diameter of the solid part at a higher, the nominal and a lower attenuation threshold."""

    @property
    def long_axis_mm(self) -> float:
        return self.axes.long.length_mm

    @property
    def short_axis_mm(self) -> float:
        return self.axes.short.length_mm

    @property
    def mean_axis_mm(self) -> float:
        return (self.long_axis_mm + self.short_axis_mm) / 2

    @property
    def spiculated(self) -> bool | None:
        """Whether spiculation is more likely than not."""
        return None if self.spiculation_probability is None else self.spiculation_probability >= 0.5


@dataclass(frozen=True)
class LobeMeasurement:
    lobe: Lobe
    volume_ml: float
    emphysema_fraction: float
    """The fraction of voxels below -950 HU, which depends on the kernel, the dose and the slice thickness."""


@dataclass(frozen=True)
class ScanNotes:
    """What is known of the scan as a whole."""

    slice_thickness_mm: float
    """The header's thickness or the distance between slices, whichever is larger."""
    lungs_partly_covered: bool | None = None
    """None unless detection was run."""
    default_threshold: float | None = None
    """The detection score from which a search reports a nodule; None if there was no search."""
    lobes: tuple[LobeMeasurement, ...] = ()
    """Empty unless the scan shows both lungs whole."""

    @property
    def was_searched(self) -> bool:
        return self.default_threshold is not None


@dataclass(frozen=True)
class ChestFindings:
    """The measurements of a chest CT, without masks."""

    nodules: tuple[LungNodule, ...]
    """In the order of the seed points, then by descending detection score."""
    study: Study
    notes: ScanNotes
    method: Method = Method.AUTO
    classifier: SpiculationClassifier = SpiculationClassifier.AUTO
    cards: tuple[ModelCard, ...] = ()

    def attach_masks(self, masks_by_label: Mapping[int, Mask]) -> "ChestResult":
        masks = tuple(masks_by_label[nodule.label] for nodule in self.nodules)
        return ChestResult(self.nodules, self.study, self.notes, self.method, self.classifier, self.cards, masks=masks)


@dataclass(frozen=True)
class ChestResult(ChestFindings):
    """The findings with their masks."""

    masks: tuple[Mask, ...] = field(kw_only=True)
    """One for each nodule; no two overlap."""
    lobe_labels: Volume | None = field(kw_only=True, default=None)
    """The lobes, numbered from 1 in the order of `Lobe`, on a grid parallel to the scan's canonical one."""

    @property
    def findings(self) -> ChestFindings:
        return ChestFindings(self.nodules, self.study, self.notes, self.method, self.classifier, self.cards)

    @property
    def masks_by_label(self) -> dict[int, Mask]:
        return {nodule.label: mask for nodule, mask in zip(self.nodules, self.masks, strict=True)}
