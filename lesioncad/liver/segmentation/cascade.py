"""Liver and tumour segmentation by a cascade: a coarse locator, a fine network, and a tumour network."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.special import expit

from lesioncad.algorithms.crf import refine_with_crf
from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray
from lesioncad.images.masks import fill_holes, get_largest_component, iterate_connected_components
from lesioncad.images.measurements import compute_volume_mm3
from lesioncad.images.resampling import resample_volume
from lesioncad.images.scan_checks import create_orientation_error, to_usual_situs
from lesioncad.images.study import PatientAxis
from lesioncad.images.volume import Mask, Volume, create_label_map, crop_to_bounding_box
from lesioncad.liver.segmentation import tumour_ensemble
from lesioncad.liver.segmentation.boundary_refinement import refine_tumour_boundary
from lesioncad.models.card import ModelCard
from lesioncad.models.names import LIVER_MODEL, LOCATOR_MODEL, TUMOUR_MODEL
from lesioncad.models.store import SHIPPED_MODELS, ModelStore
from lesioncad.models.tiled_inference import SHAPE_MULTIPLE, create_half_resolution_grid, run_tiled_inference
from lesioncad.progress import Progress, ignore_progress

CLIP_RANGE_HU = (-40.0, 160.0)
SPACING_KJI_MM = (2.0, 1.5, 1.5)
LOCATOR_SPACING_MM = 4.0

_CONTEXT_MM = 4.0
_MIN_TIP_PROBABILITY = 0.15
_MIN_LIVER_VOLUME_ML = 100
_MAX_SLAB_MM = 125
_MIN_CERTAIN_FRACTION, _MIN_MIRRORED_VOLUME_ML, _MIN_MIRRORED_RATIO = 0.52, 300, 1.4
_MIRRORED_ARRAY_AXES = ((PatientAxis.LEFT_RIGHT, (2,)), (PatientAxis.HEAD_FOOT, (0,)), (PatientAxis.HEAD_FOOT, (0, 2)))
_MIN_TUMOUR_VOLUME_MM3 = 50
_MIN_SINGLE_NETWORK_PEAK, _MIN_ENSEMBLE_PEAK = 0.8, 0.75


def segment_liver(
    ct: Volume, models: ModelStore = SHIPPED_MODELS, progress: Progress = ignore_progress, crf: bool = True
) -> tuple[Mask, list[Mask]]:
    """Return the liver's mask, tumours included, and the tumours' masks, largest first."""
    progress(0, "Finding the liver")
    canonical_ct = to_usual_situs(ct, ct).to_canonical_orientation()
    coarse_mask = _locate_liver(canonical_ct, models)
    region = canonical_ct.grid.crop_to_box(canonical_ct.grid.get_covering_box(coarse_mask.grid, _CONTEXT_MM))
    image = resample_volume(
        canonical_ct, region.create_respaced_grid(SPACING_KJI_MM, SHAPE_MULTIPLE), clip_range=CLIP_RANGE_HU
    )
    liver_probability, tumour_probability, liver_mask = _predict_probabilities(
        image, coarse_mask, models, progress, crf
    )
    progress(0.9, "Drawing the outlines")
    refined_probability = refine_tumour_boundary(tumour_probability, liver_probability, image)
    min_peak_probability = _MIN_ENSEMBLE_PEAK if _uses_tumour_ensemble(models) else _MIN_SINGLE_NETWORK_PEAK
    tumour_masks = [
        _resample_to_scan(canonical_ct, refined_probability, component)
        for component in _select_tumours(refined_probability, tumour_probability, min_peak_probability)
    ]
    sorted_masks = sorted((mask for mask in tumour_masks if mask.voxels_kji.size), key=compute_volume_mm3, reverse=True)
    masks = [_resample_to_scan(canonical_ct, liver_probability, liver_mask), *sorted_masks]
    liver_mask, *tumour_masks = (to_usual_situs(mask, ct).to_canonical_orientation() for mask in masks)
    return liver_mask, tumour_masks


def locate_liver(ct: Volume, models: ModelStore) -> Mask:
    """Return a generous mask of the liver, on a coarse grid of its own."""
    return to_usual_situs(_locate_liver(to_usual_situs(ct, ct).to_canonical_orientation(), models), ct)


def load_liver_model_cards(models: ModelStore) -> tuple[ModelCard, ...]:
    """Return the cards of the models that `segment_liver` runs."""
    names = [LOCATOR_MODEL, LIVER_MODEL, *([TUMOUR_MODEL] if _uses_tumour_ensemble(models) else [])]
    return tuple(map(models.load_card, names))


def _uses_tumour_ensemble(models: ModelStore) -> bool:
    """Return False if only the liver network is custom, so that the shipped tumour network cannot override it."""
    return models.is_custom_model(TUMOUR_MODEL) or not models.is_custom_model(LIVER_MODEL)


def _locate_liver(canonical_ct: Volume, models: ModelStore) -> Mask:
    """Return the locator's liver mask, dilated by one 8 mm voxel."""
    grid = canonical_ct.grid.create_respaced_grid([LOCATOR_SPACING_MM] * 3, SHAPE_MULTIPLE)
    # The locator does not recognise a slab of liver between layers of air, so a slab's edge is repeated instead.
    is_slab = min(canonical_ct.grid.spacing_kji_mm * canonical_ct.grid.shape_kji) < _MAX_SLAB_MM
    hu = resample_volume(
        canonical_ct, grid, fill_value=None if is_slab else CLIP_RANGE_HU[0], clip_range=CLIP_RANGE_HU
    ).voxels_kji
    probability = Volume(_run_locator(hu, models), create_half_resolution_grid(grid).ijk_to_lps)
    if not canonical_ct.study.overrides.skip_scan_checks and (axis := _find_mirrored_axis(hu, probability, models)):
        raise create_orientation_error(canonical_ct, axis)
    liver = create_label_map(probability.grid, [(1, _extract_liver_component(probability))]).voxels_kji
    # Thin tips fill less than half of a voxel.
    with_tips = ndimage.binary_propagation(liver, mask=probability.voxels_kji > _MIN_TIP_PROBABILITY)
    return crop_to_bounding_box(probability.replace_voxels(ndimage.binary_dilation(with_tips)))


def _run_locator(hu: FloatArray, models: ModelStore) -> FloatArray:
    return np.asarray(expit(run_tiled_inference(models.load_network(LOCATOR_MODEL), np.ascontiguousarray(hu))[0]))


def _find_mirrored_axis(hu: FloatArray, probability: Volume, models: ModelStore) -> PatientAxis | None:
    """Return an axis if the locator is unsure of this scan, and finds a far larger liver in its mirror image."""

    def measure_confidence(values: FloatArray) -> tuple[float, bool]:
        certain_count, possible_count = np.count_nonzero(values > 0.9), np.count_nonzero(values > 0.1)
        volume_ml = certain_count * probability.grid.voxel_volume_mm3 / 1000
        return float(volume_ml), bool(certain_count > _MIN_CERTAIN_FRACTION * possible_count)

    volume_ml, is_confident = measure_confidence(probability.voxels_kji)
    for axis, array_axes in () if is_confident else _MIRRORED_ARRAY_AXES:
        if axis == PatientAxis.HEAD_FOOT and len(hu) * LOCATOR_SPACING_MM < _MAX_SLAB_MM:
            break
        mirrored_ml, is_mirror_confident = measure_confidence(_run_locator(np.flip(hu, array_axes), models))
        if is_mirror_confident and mirrored_ml > max(_MIN_MIRRORED_VOLUME_ML, _MIN_MIRRORED_RATIO * volume_ml):
            return axis
    return None


def _predict_probabilities(
    image: Volume, coarse_mask: Mask, models: ModelStore, progress: Progress, crf: bool
) -> tuple[Volume, Volume, Mask]:
    """Return the liver probability, the tumour probability, and the liver's mask, outside which the latter is 0."""
    hu = image.voxels_kji

    def apply_optional_crf(probability: FloatArray) -> FloatArray:
        return refine_with_crf(probability, hu, SPACING_KJI_MM) if crf else probability

    logits = run_tiled_inference(
        models.load_network(LIVER_MODEL), hu, lambda fraction, _: progress(0.2 + 0.25 * fraction, "Outlining the liver")
    )
    # The fine network has too little context to distinguish liver from spleen or heart, so the locator masks it.
    organ, tumour = expit(logits) * resample_volume(coarse_mask, image.grid, fill_value=0).voxels_kji
    liver_probability = image.replace_voxels(apply_optional_crf(np.maximum(organ, tumour)))
    liver_mask = fill_holes(_extract_liver_component(liver_probability))
    is_liver = create_label_map(image.grid, [(1, liver_mask)]).voxels_kji > 0
    if _uses_tumour_ensemble(models):
        tumour = tumour_ensemble.predict_tumour_ensemble(
            tumour, hu, is_liver, models, lambda fraction, _: progress(0.45 + 0.45 * fraction, "Looking for tumours")
        )
    return liver_probability, image.replace_voxels(apply_optional_crf(tumour * is_liver) * is_liver), liver_mask


def _extract_liver_component(probability: Volume) -> Mask:
    """Return the largest component above 0.5. Raise InputError if it is too small to be a liver."""
    liver = get_largest_component(probability.replace_voxels(probability.voxels_kji > 0.5))
    if liver is None or compute_volume_mm3(liver) < 1000 * _MIN_LIVER_VOLUME_ML:
        raise InputError("No liver was found in this scan. Choose an abdominal CT, best in the portal venous phase.")
    return liver


def _select_tumours(refined_probability: Volume, probability: Volume, min_peak_probability: float) -> Iterator[Mask]:
    """Yield the components of `refined_probability` with sufficient volume and a sufficient peak in `probability`."""
    foreground = refined_probability.replace_voxels(refined_probability.voxels_kji > 0.5)
    for component in iterate_connected_components(foreground, fully_connected=True):
        if (
            compute_volume_mm3(component) >= _MIN_TUMOUR_VOLUME_MM3
            and probability.get_masked_values(component).max() >= min_peak_probability
        ):
            yield fill_holes(component)


def _resample_to_scan(canonical_ct: Volume, probability: Volume, component: Mask) -> Mask:
    """Return `component` on the scan's grid. Interpolating before thresholding avoids a blocky surface."""
    region = probability.crop_to_box(probability.grid.get_covering_box(component.grid, max(SPACING_KJI_MM)))
    is_component, values = create_label_map(region.grid, [(1, component)]).voxels_kji > 0, region.voxels_kji
    # Include filled holes, and exclude other components.
    isolated = region.replace_voxels(np.where(is_component == (values > 0.5), values, is_component))
    resampled = resample_volume(
        isolated, canonical_ct.grid.crop_to_box(canonical_ct.grid.get_covering_box(region.grid)), average=False
    )
    return crop_to_bounding_box(resampled.replace_voxels(resampled.voxels_kji > 0.5))
