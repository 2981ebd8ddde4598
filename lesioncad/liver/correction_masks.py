"""Computes the masks that a correction changes."""

from collections.abc import Iterable, Mapping

import numpy as np

from lesioncad.errors import InputError
from lesioncad.images.masks import contains_point, count_overlap_voxels, count_voxels, is_duplicate_mask, subtract_masks
from lesioncad.images.volume import Mask, Volume
from lesioncad.liver import mask_operations
from lesioncad.liver.corrections import Correction, Diameter, Merge, NotLiver, Offset, Split
from lesioncad.liver.findings import PARENCHYMA_LABEL
from lesioncad.liver.parenchyma import estimate_parenchyma_hu
from lesioncad.liver.segmentation.diameter import segment_tumour_from_diameter
from lesioncad.models.store import ModelStore

type MaskChanges = dict[int, Mask | None]
"""New masks by label. None removes a lesion."""


def compute_mask_changes(
    ct: Volume,
    liver_mask: Mask,
    lesions: Mapping[int, Mask],
    correction: Correction,
    new_label: int,
    models: ModelStore,
) -> MaskChanges:
    """Return what `correction` changes. A new lesion gets `new_label`, and no lesion takes voxels from another.

    The voxels that a lesion loses are liver, except with `NotLiver`. `liver_mask` need not include `lesions`.
    """
    changes: MaskChanges
    match correction:
        case NotLiver(label):
            return {PARENCHYMA_LABEL: subtract_masks(liver_mask, _select_masks(lesions, [label])), label: None}
        case Diameter():
            changes = _apply_diameter(ct, liver_mask, lesions, correction, new_label, models)
        case Offset(label, offset_mm):
            (mask,) = _select_masks(lesions, [label])
            moved = mask_operations.offset_mask(ct.grid, mask, offset_mm)
            changes = {label: subtract_masks(moved, [subtract_masks(moved, [liver_mask, mask])])}
        case Merge(labels):
            if len(set(labels)) < 2:
                raise InputError("Merging needs two different lesions. Give both labels.")
            merged = mask_operations.merge_masks(ct.grid, _select_masks(lesions, labels))
            changes = dict.fromkeys(labels) | {labels[0]: merged}
        case Split(first_lps_mm, second_lps_mm):
            containing = [label for label, mask in lesions.items() if contains_point(mask, first_lps_mm)]
            if not containing:
                raise InputError("The first point is in no lesion. Give the centre of each part of one lesion.")
            parts = mask_operations.split_mask(lesions[containing[0]], (first_lps_mm, second_lps_mm))
            changes = dict(zip((containing[0], new_label), parts, strict=True))
    unchanged_masks = [mask for label, mask in lesions.items() if label not in changes]
    changes = {label: mask and subtract_masks(mask, unchanged_masks) for label, mask in changes.items()}
    replaced_masks = [lesions[label] for label in changes if label in lesions]
    if any(count_overlap_voxels(liver_mask, mask) < count_voxels(mask) for mask in replaced_masks):
        changes[PARENCHYMA_LABEL] = mask_operations.unite_masks(ct.grid, [liver_mask, *replaced_masks])
    return changes


def _apply_diameter(
    ct: Volume, liver_mask: Mask, lesions: Mapping[int, Mask], diameter: Diameter, new_label: int, models: ModelStore
) -> MaskChanges:
    named_labels = [] if diameter.label is None else [diameter.label]
    _select_masks(lesions, named_labels)
    ends_lps_mm = diameter.start_lps_mm, diameter.end_lps_mm
    if not np.isfinite(ends_lps_mm).all():
        raise InputError(f"The diameter's ends are {ends_lps_mm}. Give two points of three finite numbers.")
    parenchyma_hu = estimate_parenchyma_hu(ct, subtract_masks(liver_mask, lesions.values()))
    mask = segment_tumour_from_diameter(ct, ends_lps_mm, parenchyma_hu, models)
    if not any(count_overlap_voxels(mask, other) for other in (liver_mask, *lesions.values())):
        raise InputError("That diameter lies outside the liver. Give two points on the edge of a liver lesion.")
    labels = [*named_labels, *(label for label, other in lesions.items() if is_duplicate_mask(mask, other))]
    return dict.fromkeys(labels) | {labels[0] if labels else new_label: mask}


def _select_masks(lesions: Mapping[int, Mask], labels: Iterable[int]) -> list[Mask]:
    try:
        return [lesions[label] for label in labels]
    except KeyError as error:
        known = ", ".join(map(str, lesions)) or "none"
        raise InputError(f"There is no lesion {error.args[0]}. The lesions are: {known}.") from None
