"""Detection, segmentation and characterisation of the nodules in an ultrasound frame."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lesioncad.errors import InputError
from lesioncad.images.masks import count_voxels, subtract_masks
from lesioncad.images.ultrasound import FrameMask, GreyFrame, Ultrasound
from lesioncad.images.volume import Mask
from lesioncad.models.card import ModelCard
from lesioncad.models.names import (
    DESCRIPTOR_MODEL,
    SUSPICION_MODEL,
    THYROID_DETECTION_MODEL,
    THYROID_SEGMENTATION_MODEL,
)
from lesioncad.models.store import SHIPPED_MODELS, ModelStore
from lesioncad.progress import Progress, ignore_progress
from lesioncad.thyroid.classification import classifiers
from lesioncad.thyroid.classification.features import ThyroidFeatures, extract_thyroid_features
from lesioncad.thyroid.findings import Method, SuspicionClassifier, ThyroidNodule, ThyroidResult
from lesioncad.thyroid.measurement.axes import measure_nodule_geometry, remove_small_components
from lesioncad.thyroid.segmentation import network, rbac
from lesioncad.thyroid.segmentation.prompts import clip_box_to_image, compute_padded_box
from lesioncad.thyroid.segmentation.region_of_interest import detect_field_of_view_box

_CURVE_MARGIN_FRACTION = 0.12
"""How far a mask may extend beyond the rough curve, as a fraction of the square root of its area."""
_FIELD_EDGE_FRACTION = 0.15
_MAX_COLOURED_FRACTION = 0.01


class UnsearchableImageError(InputError):
    """The image is not grey-scale ultrasound of the neck."""


def analyse_exam(
    images: Sequence[Ultrasound],
    boxes_by_name: Mapping[str, Iterable[Sequence[float]]],
    frame_index: int,
    analyse: Callable[[Ultrasound, Sequence[Sequence[float]], int], ThyroidResult],
    progress: Progress = ignore_progress,
) -> list[ThyroidResult]:
    """Return a result for each image, with labels that count through the exam.

    With any box, only the named images are analysed. Otherwise all are searched, except those that the search rejects.
    """
    names = [image.study.source_name or "" for image in images]
    if unknown_names := [name for name in boxes_by_name if names.count(name) != 1]:
        raise InputError(f"{unknown_names[0]!r} does not name one image of the exam. Use one of {', '.join(names)}.")
    results: list[ThyroidResult] = []
    for index, (image, name) in enumerate(zip(images, names, strict=True)):
        progress(index / len(images), f"Image {index + 1} of {len(images)}")
        result, boxes = ThyroidResult((), (), image.study), list(boxes_by_name.get(name, ()))
        try:
            if boxes or not boxes_by_name:
                result = analyse(image, boxes, frame_index if image.frame_count > 1 else 0)
        except UnsearchableImageError as error:
            result = replace(result, search_rejection=str(error))
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        results.append(offset_labels(result, sum(len(earlier.nodules) for earlier in results)))
    if all(result.search_rejection for result in results):
        raise UnsearchableImageError(f"None of the {len(images)} images can be searched. {results[0].search_rejection}")
    analysed = next((result for result in results if result.cards), results[0])
    return [replace(result, method=analysed.method, classifier=analysed.classifier) for result in results]


def offset_labels(result: ThyroidResult, offset: int) -> ThyroidResult:
    return replace(result, nodules=tuple(replace(view, label=view.label + offset) for view in result.nodules))


def analyse_frame(
    ultrasound: Ultrasound,
    boxes_xyxy: Sequence[Sequence[float]] = (),
    frame_index: int = 0,
    method: Method = Method.AUTO,
    classifier: SuspicionClassifier = SuspicionClassifier.AUTO,
    models: ModelStore = SHIPPED_MODELS,
    progress: Progress = ignore_progress,
    curves_xy: Sequence[ArrayLike] = (),
) -> ThyroidResult:
    """Analyse the nodules in `boxes_xyxy`, then those in `curves_xy` or, without a prompt, all detected nodules.

    Two prompts around one nodule give one nodule.
    """
    progress(0, "Outlining")
    prompted_masks = [segment_from_box(ultrasound, box, frame_index, method, models) for box in boxes_xyxy]
    prompted_masks += [segment_from_contour(ultrasound, curve, frame_index, method, models) for curve in curves_xy]
    masks = (
        _make_disjoint(prompted_masks)
        if prompted_masks
        else detect_thyroid_nodules(ultrasound, frame_index, method, models)
    )
    nodules = []
    for index, mask in enumerate(masks):
        progress((index + 1) / (len(masks) + 1), f"Describing nodule {index + 1} of {len(masks)}")
        nodules.append(characterise_thyroid_nodule(ultrasound, mask, index + 1, classifier, models))
    cards = load_thyroid_model_cards(method, not prompted_masks, models)
    return ThyroidResult(
        tuple(nodules),
        tuple(masks),
        ultrasound.study,
        method,
        classifier,
        cards,
        None if prompted_masks else frame_index,
    )


def segment_from_box(
    ultrasound: Ultrasound,
    box_xyxy: Sequence[float],
    frame_index: int = 0,
    method: Method = Method.AUTO,
    models: ModelStore = SHIPPED_MODELS,
) -> Mask:
    """Segment the nodule in `box_xyxy`, which is inclusive and may give any two opposite corners."""
    grey = ultrasound.get_frame(frame_index)
    x0, y0, x1, y1 = clipped_box = clip_box_to_image(box_xyxy, grey.shape)
    if not np.ptp(grey[y0 : y1 + 1, x0 : x1 + 1]):
        raise InputError(f"There are no echoes in the box {x0} {y0} {x1} {y1}. Draw it around the nodule.")
    if method == Method.RBAC:
        return _create_nonempty_mask(ultrasound, frame_index, rbac.segment_box_with_rbac(grey, clipped_box))
    return _create_nonempty_mask(ultrasound, frame_index, network.segment_box_with_network(grey, clipped_box, models))


def segment_from_contour(
    ultrasound: Ultrasound,
    points_xy: ArrayLike,
    frame_index: int = 0,
    method: Method = Method.AUTO,
    models: ModelStore = SHIPPED_MODELS,
) -> Mask:
    """Segment the nodule near a rough closed curve. `rasterise_contour` takes a curve without refinement."""
    from lesioncad.thyroid.segmentation.contour import rasterise_contour

    _, curve_pixels = ultrasound.extract_largest_slice(rasterise_contour(ultrasound, points_xy, frame_index))
    box = clip_box_to_image(compute_padded_box(curve_pixels), curve_pixels.shape)
    if method == Method.RBAC:
        return _create_nonempty_mask(
            ultrasound, frame_index, rbac.refine_mask_with_rbac(ultrasound.get_frame(frame_index), curve_pixels)
        )
    _, predicted_pixels = ultrasound.extract_largest_slice(
        segment_from_box(ultrasound, box, frame_index, method, models)
    )
    allowed_pixels = ndimage.maximum_filter(
        curve_pixels, 2 * round(_CURVE_MARGIN_FRACTION * np.count_nonzero(curve_pixels) ** 0.5) + 1
    )
    return _create_nonempty_mask(ultrasound, frame_index, predicted_pixels & allowed_pixels)


def detect_thyroid_nodules(
    ultrasound: Ultrasound, frame_index: int = 0, method: Method = Method.AUTO, models: ModelStore = SHIPPED_MODELS
) -> list[Mask]:
    """Segment all nodules of a frame. RBAC has no detection step, so it refines the network's masks."""
    grey = ultrasound.get_frame(frame_index)
    if _has_colour_in_field(grey, ultrasound.find_colour_overlay(frame_index)):
        raise UnsearchableImageError(
            "The image is in colour, as Doppler or a photograph is. Choose a grey-scale image."
        )
    if (detections := network.detect_with_network(grey, models)) is None:
        raise UnsearchableImageError(
            "The image does not look like ultrasound of the neck. Choose another image or frame, or give a box."
        )
    if method == Method.RBAC:
        detections = [rbac.refine_mask_with_rbac(grey, pixels) for pixels in detections]
    return _make_disjoint([ultrasound.create_mask(frame_index, pixels) for pixels in detections if pixels.any()])


def characterise_thyroid_nodule(
    ultrasound: Ultrasound,
    mask: Mask,
    label: int = 1,
    classifier: SuspicionClassifier = SuspicionClassifier.AUTO,
    models: ModelStore = SHIPPED_MODELS,
) -> ThyroidNodule:
    """Measure and classify any mask, including a manual one, on the frame where it is largest."""
    nodule, features = extract_mask_features(ultrasound, mask, label)
    nodule = replace(nodule, shape_features=features.shape)
    if ultrasound.find_colour_overlay(nodule.frame)[ultrasound.extract_largest_slice(mask)[1]].any():
        return replace(nodule, has_colour_overlay=True)
    nodule = replace(nodule, texture=features.texture)
    if not features.texture:
        return nodule
    return replace(
        nodule,
        ratings=classifiers.predict_suspicion(features, classifier, models),
        suggested=classifiers.suggest_descriptors(features, models),
    )


def extract_mask_features(ultrasound: Ultrasound, mask: Mask, label: int = 1) -> tuple[ThyroidNodule, ThyroidFeatures]:
    """Return the geometry and the features of `mask`, on the frame where it is largest."""
    frame_index, pixels = ultrasound.extract_largest_slice(mask)
    pixels = remove_small_components(pixels)
    nodule = measure_nodule_geometry(pixels, ultrasound.layout, label, frame_index)
    return nodule, extract_thyroid_features(ultrasound.get_frame(frame_index), pixels, nodule.pixel_aspect)


def load_thyroid_model_cards(
    method: Method, include_detection: bool, models: ModelStore = SHIPPED_MODELS
) -> tuple[ModelCard, ...]:
    """Return the cards of all models that contribute to a result."""
    if include_detection:
        names = [THYROID_DETECTION_MODEL]
    else:
        names = [THYROID_SEGMENTATION_MODEL] if method == Method.AUTO else []
    return (*map(models.load_card, names), *load_classifier_cards(models))


def load_classifier_cards(models: ModelStore) -> tuple[ModelCard, ...]:
    """Return the cards of the models that `characterise_thyroid_nodule` uses."""
    return models.load_card(SUSPICION_MODEL), models.load_card(DESCRIPTOR_MODEL)


def _has_colour_in_field(grey: GreyFrame, coloured: FrameMask) -> bool:
    """The edge of the field is left out, since it may hold a coloured title bar or scale."""
    if not coloured.any() or (field_xyxy := detect_field_of_view_box(grey)) is None:
        return False
    left, top, right, bottom = field_xyxy
    margin_x, margin_y = round(_FIELD_EDGE_FRACTION * (right - left)), round(_FIELD_EDGE_FRACTION * (bottom - top))
    centre = coloured[top + margin_y : bottom + 1 - margin_y, left + margin_x : right + 1 - margin_x]
    return bool(centre.mean() > _MAX_COLOURED_FRACTION)


def _create_nonempty_mask(ultrasound: Ultrasound, frame: int, pixels: FrameMask) -> Mask:
    if not pixels.any():
        raise InputError("No nodule was found there. Draw the box closer around it, or draw its outline yourself.")
    return ultrasound.create_mask(frame, pixels)


def _make_disjoint(masks: Sequence[Mask]) -> list[Mask]:
    """Return each mask without the voxels of the earlier ones, and drop those that lose half or more."""
    disjoint_masks: list[Mask] = []
    for mask in masks:
        remainder = subtract_masks(mask, disjoint_masks)
        if count_voxels(remainder) > count_voxels(mask) / 2:
            disjoint_masks.append(remainder)
    return disjoint_masks
