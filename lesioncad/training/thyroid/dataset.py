"""Converts ultrasound cases, and CT slices as negatives, to the tensors on which the thyroid networks train."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.datasets.thyroid import read_labelled_frame
from lesioncad.images.grid import BoolArray, FloatArray
from lesioncad.images.volume import compute_bounding_box
from lesioncad.io.ct import read_ct
from lesioncad.thyroid.segmentation.region_of_interest import FIELD_PATCH_SHAPE_YX, detect_field_of_view_box
from lesioncad.training.artefacts import NamedArrays, load_prepared_cases
from lesioncad.training.augmentation.sampling import to_device_tensor
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import DEVICE
from lesioncad.training.thyroid.samplers import TrainingFrames

_FRAME_SHAPE_YX = (360, 560)
_NODULE_CLEARANCE_PX = 8
_MIN_SIDE_FRACTION, _MIN_BELOW_FRACTION = 0.25, 0.5
_SLICES_PER_SCAN = 60
_CT_WINDOWS_HU = ((-160, 240), (-160, 240), (-1350, 150), (-1000, 1000), (-40, 160))


def load_training_frames(config: TrainingConfig, cases: Sequence[DatasetCase], *, all_nodules: bool) -> TrainingFrames:
    """With `all_nodules`, each row's mask has every nodule of its image, and otherwise only the row's own."""
    images = load_prepared_cases(config, cases, prepare_ultrasound_frame)
    pixels = np.array([[image["grey"], image["nodules" if all_nodules else "nodule"]] for image in images])
    empty_rows = [row for row, image in enumerate(images) for _ in image["empty_boxes"]]
    return TrainingFrames(
        torch.as_tensor(pixels, device=DEVICE),
        to_device_tensor([image["nodule_box"] for image in images]),
        to_device_tensor([image["field_box"] for image in images]),
        to_device_tensor(np.concatenate([image["empty_boxes"] for image in images])),
        torch.tensor(empty_rows, dtype=torch.long, device=DEVICE),
    )


def load_ct_slices(config: TrainingConfig) -> Tensor | None:
    """Return windowed slices in [0, 1] of the training scans, or None without a table of scans."""
    if config.scans_table_path is None:
        return None
    scans = load_prepared_cases(config, read_cases(config.scans_table_path, "train"), prepare_ct_slices)
    return to_device_tensor(np.concatenate([scan["slices"] for scan in scans]))[:, None] / 255


def prepare_ultrasound_frame(case: DatasetCase) -> NamedArrays:
    image = read_labelled_frame(case)
    size_xy, nodules = np.array(image.frame.shape[::-1]), _get_corners_xy(image.all_nodules_mask)
    field_xyxy = detect_field_of_view_box(image.frame) or (0, 0, *(size_xy - 1))
    field = np.reshape(field_xyxy, (2, 2)) + np.array([[0], [1]])
    field = np.array([np.minimum(field[0], nodules[0]), np.maximum(field[1], nodules[1])])
    boxes = {
        "nodule_box": _get_corners_xy(image.nodule_mask),
        "field_box": field,
        "empty_boxes": _find_empty_boxes(field, nodules),
    }
    planes: NamedArrays = {
        "grey": image.frame,
        "nodule": 255 * image.nodule_mask,
        "nodules": 255 * image.all_nodules_mask,
    }
    return {name: 2 * box / size_xy - 1 for name, box in boxes.items()} | {
        name: _resize_plane(plane, _FRAME_SHAPE_YX) for name, plane in planes.items()
    }


def prepare_ct_slices(case: DatasetCase) -> NamedArrays:
    """Three of four slices are axial, and the others coronal."""
    hu, generator, slices = read_ct(case.input_path).voxels_kji, np.random.default_rng(0), []
    for index in range(_SLICES_PER_SCAN):
        coronal_row = int(generator.uniform(0.35, 0.65) * hu.shape[1])
        plane = hu[generator.integers(len(hu))] if index % 4 else hu[::-1, coronal_row]
        window_hu = _CT_WINDOWS_HU[generator.integers(len(_CT_WINDOWS_HU))]
        slices.append(_resize_plane(np.interp(plane, window_hu, (0, 255)), FIELD_PATCH_SHAPE_YX))
    return {"slices": np.array(slices)}


def _find_empty_boxes(field: FloatArray, nodules: FloatArray) -> FloatArray:
    """Return the strips of `field` beside and below `nodules` that are large enough, shaped (strip, corner, xy)."""
    (left, top), (right, bottom) = field
    strips = np.array(
        [
            [[left, top], [nodules[0, 0] - _NODULE_CLEARANCE_PX, bottom]],
            [[nodules[1, 0] + _NODULE_CLEARANCE_PX, top], [right, bottom]],
            [[left, nodules[1, 1] + _NODULE_CLEARANCE_PX], [right, bottom]],
        ]
    )
    fractions = ((strips[:, 1] - strips[:, 0]) / (field[1] - field[0])).min(axis=1)
    return np.asarray(strips[fractions > (_MIN_SIDE_FRACTION, _MIN_SIDE_FRACTION, _MIN_BELOW_FRACTION)])


def _get_corners_xy(mask: BoolArray) -> FloatArray:
    rows, columns = compute_bounding_box(mask)
    return np.array([[columns.start, rows.start], [columns.stop, rows.stop]], float)


def _resize_plane(plane: NDArray[np.number], shape_yx: tuple[int, int]) -> NDArray[np.uint8]:
    return np.asarray(Image.fromarray(plane.astype(np.uint8)).resize(shape_yx[::-1], Image.Resampling.BILINEAR))
