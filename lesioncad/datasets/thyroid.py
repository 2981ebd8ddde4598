"""Reads the frames and reference masks of a thyroid case table."""

from dataclasses import dataclass

from lesioncad.datasets.manifest import DatasetCase
from lesioncad.errors import InputError
from lesioncad.images.ultrasound import FrameMask, GreyFrame, PixelBox
from lesioncad.io.ultrasound import read_ultrasound
from lesioncad.thyroid.segmentation.prompts import clip_box_to_image, compute_padded_box


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    frame: GreyFrame
    pixel_aspect: float
    nodule_mask: FrameMask
    all_nodules_mask: FrameMask
    box_xyxy: PixelBox
    """The table's `box`, or else the nodule's padded bounding box."""


def read_labelled_frame(case: DatasetCase) -> LabelledFrame:
    """Read a case's frame and masks. Without a `label` column, the nodule is every marked pixel."""
    ultrasound, labels = read_ultrasound(case.input_path), read_ultrasound(case.truth_path).get_frame()
    frame = ultrasound.get_frame()
    # Masks saved as JPEG have grey noise around their edge.
    all_nodules = labels > (127 if labels.max() == 255 else 0)
    nodule = labels == label[0] if (label := case.parse_numbers("label")) else all_nodules
    if labels.shape != frame.shape or not nodule.any():
        raise InputError(f"Case {case.id}: the truth is empty or not the image's size. Correct or remove it.")
    box = clip_box_to_image(case.parse_numbers("box") or compute_padded_box(nodule), frame.shape)
    return LabelledFrame(frame, ultrasound.layout.pixel_aspect, nodule, all_nodules, box)
