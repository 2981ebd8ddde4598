"""Segmentation and measurement of the liver and its lesions."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from lesioncad.errors import InputError
from lesioncad.images import measurements
from lesioncad.images.hounsfield import is_window_clipped, validate_hounsfield_units
from lesioncad.images.masks import iterate_connected_components, subtract_masks
from lesioncad.images.measurements import get_slice_thickness_mm, measure_axes_on_longest_slices
from lesioncad.images.scan_checks import to_usual_situs, validate_scan
from lesioncad.images.volume import Mask, Volume, compute_bounding_box, crop_to_bounding_box
from lesioncad.liver.anatomy.couinaud import segment_couinaud
from lesioncad.liver.anatomy.measurement import measure_anatomy
from lesioncad.liver.anatomy.veins import segment_veins
from lesioncad.liver.capsule import LiverCapsule, extract_surface
from lesioncad.liver.findings import FIRST_LESION_LABEL, MM3_PER_ML, Liver, LiverFindings, LiverLesion, LiverResult
from lesioncad.liver.mask_operations import compute_union_box
from lesioncad.liver.parenchyma import detect_enhancement, estimate_parenchyma_hu
from lesioncad.liver.segmentation import cascade
from lesioncad.models.card import ModelCard
from lesioncad.models.names import COUINAUD_MODEL, VEIN_MODEL
from lesioncad.models.store import SHIPPED_MODELS, ModelStore
from lesioncad.progress import Progress, ignore_progress

_SEGMENTATION_PROGRESS_FRACTION = 0.8
_MAX_POINTS_WITHOUT_HULL = 200


def segment_and_measure_liver(
    ct: Volume,
    models: ModelStore = SHIPPED_MODELS,
    progress: Progress = ignore_progress,
    *,
    crf: bool = True,
    vessels: bool = False,
) -> LiverResult:
    """Segment and measure the liver, its tumours and its anatomy. Tumours are labelled from the largest down."""
    validate_scan(ct)
    liver, tumours = cascade.segment_liver(
        ct, models, lambda fraction, step: progress(_SEGMENTATION_PROGRESS_FRACTION * fraction, step), crf
    )
    progress(_SEGMENTATION_PROGRESS_FRACTION, "Measuring")
    cards = cascade.load_liver_model_cards(models)
    result = measure_liver(ct, liver, dict(enumerate(tumours, FIRST_LESION_LABEL)), cards)
    return segment_anatomy(ct, result, models, progress, vessels=vessels)


def segment_anatomy(
    ct: Volume, result: LiverResult, models: ModelStore, progress: Progress = ignore_progress, *, vessels: bool
) -> LiverResult:
    """Return `result` with the Couinaud segments of a whole liver and, with `vessels`, the veins.

    The anatomy that `result` has already is kept.
    """
    ct, anatomy, cards = ct.to_canonical_orientation(), result.anatomy, list(result.findings.cards)
    liver_mask = result.liver_mask.to_canonical_orientation()
    parenchyma_hu = estimate_parenchyma_hu(ct, subtract_masks(liver_mask, result.lesion_masks))

    def run_network(segment: Callable[[Volume, Mask, float, ModelStore], Volume]) -> Volume:
        usual_ct, usual_mask = to_usual_situs(ct, ct), to_usual_situs(liver_mask, ct)
        labels = segment(
            usual_ct.to_canonical_orientation(), usual_mask.to_canonical_orientation(), parenchyma_hu, models
        )
        return to_usual_situs(labels, ct).to_canonical_orientation()

    if not (anatomy.segments or result.findings.liver.partial):
        progress(0.85, "Finding the Couinaud segments")
        anatomy = replace(anatomy, segments=run_network(segment_couinaud))
        cards.append(models.load_card(COUINAUD_MODEL))
    if vessels and not anatomy.veins:
        if result.findings.liver.enhanced is False:
            raise InputError(
                "The liver shows no contrast enhancement, so its veins cannot be segmented. Use a venous phase."
            )
        progress(0.9, "Segmenting the veins")
        anatomy = replace(anatomy, veins=run_network(segment_veins))
        cards.append(models.load_card(VEIN_MODEL))
    findings = replace(result.findings, cards=tuple({card.name: card for card in cards}.values()))
    return measure_anatomy(replace(result, findings=findings), anatomy)


def measure_liver(
    ct: Volume, liver_mask: Mask, lesion_masks: Mapping[int, Mask], cards: tuple[ModelCard, ...] = ()
) -> LiverResult:
    """Measure a liver and its lesions, given by label and returned in the order of their labels.

    `liver_mask` may include the lesions or leave them out. Empty lesions are dropped, and where two overlap
    the later one keeps the voxels, as in the saved segmentation.
    """
    validate_hounsfield_units(ct)
    ct = ct.to_canonical_orientation()
    if not liver_mask.voxels_kji.any():
        raise InputError("The liver's segment is empty. Segment the liver again, or undo the last edit.")
    organ_mask, parenchyma_mask, masks = _make_masks_disjoint(ct, liver_mask, lesion_masks)
    is_clipped, surface = is_window_clipped(ct), extract_surface(ct, organ_mask)
    capsule = LiverCapsule(surface)
    findings = LiverFindings(
        Liver(
            measurements.compute_volume_mm3(organ_mask) / MM3_PER_ML,
            surface.is_truncated,
            None if is_clipped else _compute_mean_hu(ct, parenchyma_mask),
            detect_enhancement(ct, parenchyma_mask),
        ),
        tuple(_measure_lesion(ct, label, mask, capsule, is_clipped) for label, mask in masks.items()),
        ct.study,
        get_slice_thickness_mm(ct),
        cards,
    )
    return LiverResult(findings, organ_mask, tuple(masks.values()))


def _make_masks_disjoint(ct: Volume, liver: Mask, lesions: Mapping[int, Mask]) -> tuple[Mask, Mask, dict[int, Mask]]:
    """Return the liver with its lesions, the parenchyma and the disjoint lesions, in canonical orientation."""
    nonempty_masks = {
        label: crop_to_bounding_box(mask.to_canonical_orientation())
        for label, mask in lesions.items()
        if mask.voxels_kji.any()
    }
    liver = liver.to_canonical_orientation()
    liver = liver.crop_to_box(compute_bounding_box(liver.voxels_kji))
    region = ct.crop_to_box(compute_union_box(ct.grid, [liver, *nonempty_masks.values()]))
    organ, lesion_union = (region.replace_voxels(np.zeros(region.grid.shape_kji, bool)) for _ in range(2))
    organ.crop_to_mask(liver).voxels_kji[...] = liver.voxels_kji
    disjoint_masks = {}
    for label, mask in reversed(nonempty_masks.items()):
        occupied_view = lesion_union.crop_to_mask(mask).voxels_kji
        disjoint_masks[label] = crop_to_bounding_box(mask.replace_voxels(mask.voxels_kji & ~occupied_view))
        occupied_view |= mask.voxels_kji
    return (
        region.replace_voxels(organ.voxels_kji | lesion_union.voxels_kji),
        region.replace_voxels(organ.voxels_kji > lesion_union.voxels_kji),
        {label: disjoint_masks[label] for label in sorted(nonempty_masks) if disjoint_masks[label].voxels_kji.size},
    )


def _measure_lesion(ct: Volume, label: int, mask: Mask, capsule: LiverCapsule, is_clipped: bool) -> LiverLesion:
    axes, surface = measure_axes_on_longest_slices(mask), extract_surface(ct, mask)
    return LiverLesion(
        label=label,
        centre_lps_mm=measurements.compute_centre_lps_mm(mask),
        volume_mm3=measurements.compute_volume_mm3(mask),
        axes=axes,
        greatest_diameter_mm=max(
            axes.long.length_mm,
            *map(_compute_max_diameter_mm, iterate_connected_components(mask, fully_connected=True)),
        ),
        mean_hu=None if is_clipped else _compute_mean_hu(ct, mask),
        capsule_distance_mm=capsule.compute_distance_mm(surface),
        image_number=measurements.find_image_number(ct, axes.long.start_lps_mm),
        possibly_truncated=surface.truncated_area_mm2 > 0,
    )


def _compute_mean_hu(ct: Volume, mask: Mask) -> float | None:
    values = ct.get_masked_values(mask)
    return float(values.mean(dtype=float)) if values.size else None


def _compute_max_diameter_mm(mask: Mask) -> float:
    """Return the greatest distance between voxel centres, which thick slices cannot inflate."""
    voxels = mask.voxels_kji
    k, j = np.nonzero(voxels.any(axis=2))
    row_ends = voxels.argmax(axis=2), voxels.shape[2] - 1 - voxels[..., ::-1].argmax(axis=2)
    points = mask.grid.map_kji_to_lps(np.concatenate([np.column_stack([k, j, end[k, j]]) for end in row_ends]))
    if len(points) > _MAX_POINTS_WITHOUT_HULL:
        points = points[ConvexHull(points, qhull_options="QJ").vertices]  # QJ allows coplanar points.
    return float(pdist(points).max())
