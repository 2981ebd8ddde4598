"""The measurements and predictions for an ultrasound image. Imports no optional package.

Findings are in pixels, so that the calibration can change without repeating the analysis.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum

from lesioncad.guidelines.tirads import Worksheet
from lesioncad.images.study import Study
from lesioncad.images.ultrasound import PixelBox
from lesioncad.images.volume import Mask
from lesioncad.models.card import ModelCard

type PixelPoint = tuple[float, float]
"""x to the right and y down; (0, 0) is the centre of the first pixel."""


class Method(StrEnum):
    """The segmentation method."""

    AUTO = "auto"
    RBAC = "rbac"


class SuspicionClassifier(StrEnum):
    AUTO = "auto"
    SVM = "svm"
    KNN = "knn"
    BAYES = "bayes"


@dataclass(frozen=True)
class Chord:
    """A line segment on a frame."""

    start_xy: PixelPoint
    end_xy: PixelPoint

    def compute_length_px(self, pixel_aspect: float) -> float:
        """Return the length in pixel widths."""
        return math.hypot(self.end_xy[0] - self.start_xy[0], (self.end_xy[1] - self.start_xy[1]) * pixel_aspect)


@dataclass(frozen=True)
class SuspicionPrediction:
    """One classifier's prediction, with the wording and the AUC from its card. It never changes the advice."""

    classifier: SuspicionClassifier
    probability: float
    predicts: str
    """The event that `probability` refers to."""
    verdict: str
    """Such as "suspicious" or, from a model trained on biopsies, "malignant"."""
    auc: float
    auc_low: float
    auc_high: float
    """With `auc_low`, the 95% interval."""


@dataclass(frozen=True)
class ThyroidNodule:
    """The measurements of one mask on one frame. Lengths are in pixel widths, and unknown values are None."""

    label: int
    frame: int
    box: PixelBox
    centre_xy: PixelPoint
    long_axis: Chord
    short_axis: Chord
    """The longest chord at right angles to `long_axis`."""
    width_px: float
    height_px: float
    """Along the beam, which runs down the screen."""
    area_px2: float
    pixel_aspect: float = 1.0
    """A pixel's height over its width."""
    region_pixel_mm: float | None = None
    """A pixel's width in the DICOM region that contains the mask."""
    calibration_note: str | None = None
    """Why the file's regions give no size for this mask."""
    possibly_truncated: bool = False
    """It reaches the edge of the image, or of its region."""
    texture: dict[str, float] = field(default_factory=dict)
    """The 13 co-occurrence features."""
    shape_features: dict[str, float] = field(default_factory=dict)
    ratings: tuple[SuspicionPrediction, ...] = ()
    """Of every classifier, the chosen one first; none for a mask too small to classify."""
    suggested: Worksheet = field(default_factory=Worksheet)
    """Descriptors that a model suggests. They score nothing until the reader enters them in the review."""
    has_colour_overlay: bool = False
    """Colour, as of Doppler flow, covers part of it. It then has no texture, predictions or suggestions."""

    @property
    def long_axis_px(self) -> float:
        return self.long_axis.compute_length_px(self.pixel_aspect)

    @property
    def short_axis_px(self) -> float:
        return self.short_axis.compute_length_px(self.pixel_aspect)

    @property
    def height_to_width(self) -> float:
        return self.height_px / self.width_px

    @property
    def suspicion_probability(self) -> float | None:
        return self.ratings[0].probability if self.ratings else None


@dataclass(frozen=True)
class ThyroidResult:
    """The nodules of one image or cine, in the order of their prompts."""

    nodules: tuple[ThyroidNodule, ...]
    masks: tuple[Mask, ...]
    """One for each nodule, on the input's grid; no two overlap."""
    study: Study
    method: Method = Method.AUTO
    classifier: SuspicionClassifier = SuspicionClassifier.AUTO
    cards: tuple[ModelCard, ...] = ()
    searched_frame: int | None = None
    """The frame on which detection ran, if it did."""
    search_rejection: str | None = None
    """Why detection skipped this image of an exam."""
