"""Thyroid nodule segmentation by the networks, from a box or from the whole image."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from lesioncad.images.grid import BoolArray, Grid
from lesioncad.images.masks import fill_holes, get_largest_component, iterate_connected_components
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume, create_label_map
from lesioncad.models.names import THYROID_DETECTION_MODEL, THYROID_SEGMENTATION_MODEL
from lesioncad.models.onnx_session import OnnxNetwork
from lesioncad.models.store import SHIPPED_MODELS, ModelStore
from lesioncad.thyroid.segmentation.region_of_interest import (
    BOX_CONTEXT_SCALE,
    BOX_PATCH_SHAPE_YX,
    FIELD_PATCH_SHAPE_YX,
    convert_frame_to_volume,
    create_box_grid,
    detect_field_of_view_box,
)

_DETECTION_CONTEXT_SCALES = (0.95, 0.95, 1.05, 1.05, 1.2, 1.2)
"""Each scale is predicted twice, once mirrored."""
_MIN_AREA_FRACTION = 0.003
DEFAULT_DETECTION_SETTINGS = {"mask_threshold": 0.4, "peak_threshold": 0.6, "ultrasound_threshold": 0.0}
"""For a card that sets none of them."""


class FieldPrediction(NamedTuple):
    nodule_probability: Volume
    """Over the field of view."""
    ultrasound_probability: float
    """That the image is linear-probe ultrasound of the neck. 1 from a network without that output channel."""


def segment_box_with_network(
    frame_yx: NDArray[np.uint8], box_xyxy: ArrayLike, models: ModelStore = SHIPPED_MODELS
) -> BoolArray:
    """Return the nodule in an inclusive box, as a mask of the frame's size; empty if the network finds none."""
    frame, patch_grid = (
        convert_frame_to_volume(frame_yx),
        create_box_grid(box_xyxy, BOX_PATCH_SHAPE_YX, BOX_CONTEXT_SCALE),
    )
    outputs = _predict_with_alternating_flips(models.load_network(THYROID_SEGMENTATION_MODEL), frame, [patch_grid] * 2)
    probability = Volume(outputs.mean(axis=0), patch_grid.ijk_to_lps)
    native = resample_volume(probability, frame.grid.crop_to_box(frame.grid.get_covering_box(patch_grid)))
    return _convert_to_frame_mask(frame, get_largest_component(native.replace_voxels(native.voxels_kji > 0.5)))


def detect_with_network(frame_yx: NDArray[np.uint8], models: ModelStore = SHIPPED_MODELS) -> list[BoolArray] | None:
    """Return every nodule in the image, largest first, or None if the image is not ultrasound of the neck."""
    settings = DEFAULT_DETECTION_SETTINGS | models.load_card(THYROID_DETECTION_MODEL).settings
    prediction = predict_field(frame_yx, models.load_network(THYROID_DETECTION_MODEL))
    if prediction is None or prediction.ultrasound_probability < settings["ultrasound_threshold"]:
        return None
    return extract_nodule_masks(
        frame_yx, prediction.nodule_probability, settings["mask_threshold"], settings["peak_threshold"]
    )


def predict_field(frame_yx: NDArray[np.uint8], network: OnnxNetwork) -> FieldPrediction | None:
    """Return the mean prediction over three scales, or None if the frame has no field of view."""
    frame, field_xyxy = convert_frame_to_volume(frame_yx), detect_field_of_view_box(frame_yx)
    if field_xyxy is None:
        return None
    field = frame.crop_to_box(frame.grid.get_covering_box(create_box_grid(field_xyxy, FIELD_PATCH_SHAPE_YX)))
    grids = [create_box_grid(field_xyxy, FIELD_PATCH_SHAPE_YX, scale) for scale in _DETECTION_CONTEXT_SCALES]
    outputs = _predict_with_alternating_flips(network, frame, grids)
    probabilities = [
        resample_volume(Volume(output[:1], grid.ijk_to_lps), field.grid).voxels_kji
        for output, grid in zip(outputs, grids, strict=True)
    ]
    ultrasound_probability = float(outputs[:, 1].mean()) if outputs.shape[1] > 1 else 1.0
    return FieldPrediction(field.replace_voxels(np.mean(probabilities, axis=0)), ultrasound_probability)


def extract_nodule_masks(
    frame_yx: NDArray[np.uint8], probability: Volume, mask_threshold: float, peak_threshold: float
) -> list[BoolArray]:
    """Return the components above `mask_threshold` that reach `peak_threshold`, largest first."""
    masks = [
        _convert_to_frame_mask(convert_frame_to_volume(frame_yx), component)
        for component in iterate_connected_components(
            probability.replace_voxels(probability.voxels_kji > mask_threshold)
        )
        if component.voxels_kji.sum() >= _MIN_AREA_FRACTION * probability.voxels_kji.size
        and probability.get_masked_values(component).max() >= peak_threshold
    ]
    return sorted(masks, key=np.count_nonzero, reverse=True)


def _predict_with_alternating_flips(network: OnnxNetwork, frame: Volume, grids: list[Grid]) -> NDArray[np.float32]:
    """Return probabilities shaped (grid, channel, y, x). Every second patch is mirrored, and mirrored back."""
    patches = np.stack([resample_volume(frame, grid, fill_value=0).voxels_kji for grid in grids])
    patches[1::2] = patches[1::2, ..., ::-1]
    probabilities: NDArray[np.float32] = expit(network(patches))
    probabilities[1::2] = probabilities[1::2, ..., ::-1]
    return probabilities


def _convert_to_frame_mask(frame: Volume, component: Mask | None) -> BoolArray:
    labels = create_label_map(frame.grid, [(1, fill_holes(component))] if component else [])
    return np.asarray(labels.voxels_kji[0] > 0)
