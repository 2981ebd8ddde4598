"""The lobe of a nodule, its contact with the pleura, and the lobes' label map on the scan's grid."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lesioncad.guidelines.nodule import LungLaterality
from lesioncad.images.grid import FloatArray
from lesioncad.images.label_maps import extend_labels, resample_labels
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung.findings import LungNodule
from lesioncad.lung.lobes.segmentation import LOBES_BY_LABEL

_FISSURE_MARGINS_MM = {LungLaterality.RIGHT: 25.0, LungLaterality.LEFT: 10.0}
"""A nodule nearer than this to another lobe of its lung may belong to either. The right fissures are less accurate."""
_MAX_MARGIN_MM = max(_FISSURE_MARGINS_MM.values())
_VOTING_RADIUS_MM = 8.0
_PLEURAL_SHELL_MM = (1.4, 3.6)
_MIN_PLEURAL_FRACTION = 0.05


def locate_nodule(nodule: LungNodule, mask: Mask, lobe_labels: Volume) -> LungNodule:
    """Return `nodule` with `lobe`, `adjacent_lobe` and `juxtapleural` set. `mask` is its segmentation."""
    labels, distance_mm = _measure_distances(mask, lobe_labels)
    # Nearer voxels count more.
    votes = np.bincount(labels.ravel(), (_VOTING_RADIUS_MM - distance_mm).clip(0).ravel(), len(LOBES_BY_LABEL) + 1)[1:]
    if not votes.any():
        return nodule
    lobe = LOBES_BY_LABEL[int(votes.argmax()) + 1]
    distances_mm = {
        other: distance_mm[labels == label].min(initial=np.inf)
        for label, other in LOBES_BY_LABEL.items()
        if other is not lobe and other.laterality is lobe.laterality
    }
    nearest_lobe = min(distances_mm, key=distances_mm.__getitem__)
    shell = (distance_mm > _PLEURAL_SHELL_MM[0]) & (distance_mm <= _PLEURAL_SHELL_MM[1])
    return replace(
        nodule,
        side=lobe.laterality,
        lobe=lobe,
        adjacent_lobe=nearest_lobe if distances_mm[nearest_lobe] < _FISSURE_MARGINS_MM[lobe.laterality] else None,
        juxtapleural=bool(np.count_nonzero(labels[shell] == 0) > _MIN_PLEURAL_FRACTION * np.count_nonzero(shell)),
    )


def include_lesions(ct: Volume, lobe_labels: Volume, lesion_masks: Iterable[Mask]) -> Volume:
    """Return `lobe_labels` on the voxels of `ct`, with each lesion voxel outside them given the nearest lobe."""
    labels = resample_labels(lobe_labels, ct.to_canonical_orientation().grid)
    for mask in lesion_masks:
        region = labels.crop_to_box(labels.grid.get_covering_box(mask.grid, _PLEURAL_SHELL_MM[1]))
        if region.voxels_kji.any() and not region.get_masked_values(mask).all():
            nearest_labels = extend_labels(region).get_masked_values(mask)
            region.crop_to_mask(mask).voxels_kji[mask.to_canonical_orientation().voxels_kji] = nearest_labels
    return labels


def _measure_distances(mask: Mask, lobe_labels: Volume) -> tuple[np.ndarray, FloatArray]:
    """Return the lobe labels around `mask`, 0 beyond their extent, and each voxel's distance in mm from `mask`."""
    margin = np.ceil(_MAX_MARGIN_MM / lobe_labels.grid.spacing_kji_mm)
    corners_kji = lobe_labels.grid.map_lps_to_kji(mask.grid.map_kji_to_lps([(0, 0, 0), mask.grid.shape_kji])).round()
    grid = lobe_labels.grid.create_subgrid(
        corners_kji.min(axis=0) - margin, np.ptp(corners_kji, axis=0) + 2 * margin + 1
    )
    labels = resample_labels(lobe_labels, grid).voxels_kji
    coverage = resample_volume(mask.to_canonical_orientation(), grid, fill_value=0).voxels_kji
    return labels, np.asarray(ndimage.distance_transform_edt(coverage < 0.5 * coverage.max(), grid.spacing_kji_mm))
