"""Adds an ultrasound image and its nodule masks to a thyroid table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from lesioncad.datasets.importers.writer import DatasetWriter, TableCell
from lesioncad.errors import InputError
from lesioncad.images.ultrasound import FrameMask
from lesioncad.thyroid.segmentation.prompts import clip_box_to_image, compute_padded_box

_MIN_PIXEL_COUNT = 100


def select_disjoint_nodules(masks: Sequence[FrameMask]) -> list[FrameMask]:
    """Subtract earlier masks from each mask, and drop small remainders such as stray clicks and JPEG noise."""
    nodules: list[FrameMask] = []
    for mask in masks:
        if np.count_nonzero(remainder := mask & ~np.any(nodules, axis=0)) >= _MIN_PIXEL_COUNT:
            nodules.append(remainder)
    if not nodules:
        raise InputError("It has no nodule mask.")
    return nodules


def add_ultrasound_image(
    writer: DatasetWriter,
    row: dict[str, TableCell],
    image_path: Path,
    nodule_masks: Sequence[FrameMask],
    columns: dict[str, TableCell],
) -> None:
    """Add one row for each nodule. `row["id"]` identifies the image."""
    boxes = [clip_box_to_image(compute_padded_box(nodule), nodule.shape) for nodule in nodule_masks]
    labels = np.sum([label * nodule for label, nodule in enumerate(nodule_masks, 1)], axis=0, dtype=np.uint8)
    Image.fromarray(labels).save(truth := writer.prepare_output_path(f"thyroid/truth/{row['id']}.png"))
    for label, box in enumerate(boxes, 1):
        nodule_columns: dict[str, TableCell] = {
            "id": f"{row['id']}-{label}",
            "input": image_path,
            "truth": truth,
            "label": label,
            "box": box,
        }
        writer.tables["thyroid/cases.csv"].append(row | nodule_columns | columns)
