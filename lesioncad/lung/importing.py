"""Finding the nodules in a segmentation that another program made."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lesioncad.errors import InputError
from lesioncad.images import imported
from lesioncad.images.imported import IMPORT_PREFIX, MISPLACEMENT_HINT, SELECTION_HINT, ImportedSegment
from lesioncad.images.volume import Mask, Volume, create_label_map
from lesioncad.lung.analysis import analyse_seed_points
from lesioncad.lung.editing import remeasure_nodules
from lesioncad.lung.findings import ChestResult, Method, SpiculationClassifier
from lesioncad.models.names import NODULE_SEGMENTATION_MODEL
from lesioncad.models.store import ModelStore

_AERATED_BELOW_HU = -500
_MIN_CONTRAST_HU = 25
_RIM_VOXELS = 2


def import_nodules(
    ct: Volume,
    segments: Sequence[ImportedSegment],
    lesion_labels: Sequence[int | str],
    classifier: SpiculationClassifier,
    models: ModelStore,
) -> tuple[ChestResult, tuple[str, ...]]:
    """Return the measured nodules, largest first, and the edit log. Raise InputError if the labels are ambiguous."""
    result = analyse_seed_points(ct, (), Method.AUTO, classifier, models)
    if not segments:
        raise InputError("The segmentation is empty. Give one with nodules, or search the scan without it.")
    selected_segments = (
        imported.select_segments(segments, lesion_labels)
        or imported.find_named_lesions(segments, "lung")
        or _find_unnamed_nodules(ct, segments)
    )
    masks, notes = imported.extract_lesion_masks(selected_segments, ct.grid)
    misplaced_count = 0 if ct.study.overrides.skip_scan_checks else sum(_is_normal_lung(ct, mask) for mask in masks)
    if misplaced_count > len(masks) / 2:
        raise InputError(
            f"{misplaced_count} of {len(masks)} nodules cannot be told from the lung around them. {MISPLACEMENT_HINT}"
        )
    findings = remeasure_nodules(ct, result.findings, dict(enumerate(masks, 1)), (), classifier, models)
    cards = tuple(card for card in findings.cards if card.name != NODULE_SEGMENTATION_MODEL)
    result = replace(result, nodules=findings.nodules, masks=tuple(masks), cards=cards)
    return result, (f"{IMPORT_PREFIX}the nodules were segmented in another program.", *notes)


def _find_unnamed_nodules(ct: Volume, segments: Sequence[ImportedSegment]) -> list[ImportedSegment]:
    """Return all labels if each is small enough for a nodule, or the only small label beside the lungs."""
    unnamed_segments = imported.find_unnamed_segments(segments)
    small_segments = [segment for segment in unnamed_segments if segment.volume_ml <= imported.MAX_UNNAMED_ML]
    large_segments = [segment for segment in unnamed_segments if segment not in small_segments]
    if small_segments and not large_segments:
        return small_segments
    if len(small_segments) == 1 and all(_is_aerated(ct, segment) for segment in large_segments):
        return small_segments
    raise InputError(
        f"It is unclear which labels are nodules: {imported.describe_segments(segments)}. {SELECTION_HINT}"
    )


def _is_aerated(ct: Volume, segment: ImportedSegment) -> bool:
    return bool(ct.get_masked_values(imported.resample_segment(segment, ct.grid)).mean() < _AERATED_BELOW_HU)


def _is_normal_lung(ct: Volume, mask: Mask) -> bool:
    """Return whether `mask` is aerated, and differs from its rim by less than any visible ground glass or cyst."""
    padded_mask = Mask(
        np.pad(mask.voxels_kji, _RIM_VOXELS),
        mask.grid.create_subgrid([-_RIM_VOXELS] * 3, np.add(mask.grid.shape_kji, 2 * _RIM_VOXELS)).ijk_to_lps,
    )
    region = ct.crop_to_mask(padded_mask)
    is_inside = create_label_map(region.grid, [(1, mask)]).voxels_kji > 0
    is_rim = ndimage.binary_dilation(is_inside, iterations=_RIM_VOXELS) & ~is_inside
    inside_hu, rim_hu = (np.median(region.voxels_kji[selection]) for selection in (is_inside, is_rim))
    return bool(inside_hu < _AERATED_BELOW_HU and abs(inside_hu - rim_hu) < _MIN_CONTRAST_HU)
