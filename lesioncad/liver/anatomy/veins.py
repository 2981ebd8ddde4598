"""The portal and the hepatic veins: a label map of `Vein` values on the scan's grid, in which each is one tree."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import expit

from lesioncad.images.grid import FloatArray
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume, compute_bounding_box
from lesioncad.liver.anatomy.labels import Vein
from lesioncad.liver.anatomy.network_input import SHAPE_MULTIPLE, build_anatomy_input
from lesioncad.models.names import VEIN_MODEL
from lesioncad.models.store import ModelStore

SPACING_KJI_MM = (1.25, 1.0, 1.0)
MARGIN_MM = 10.0
"""Veins are segmented up to this far outside the liver, which includes the hilum and the vena cava."""
_THRESHOLD = 0.5
_MAX_GAP_MM = 12.0
_MIN_BRANCH_MM3 = 15.0
_FULL_CONNECTIVITY = np.ones((3, 3, 3))


def segment_veins(canonical_ct: Volume, liver_mask: Mask, parenchyma_hu: float, models: ModelStore) -> Volume:
    """Return the veins in and near the liver. `liver_mask` is in canonical orientation."""
    grid = liver_mask.grid.create_respaced_grid(SPACING_KJI_MM, SHAPE_MULTIPLE)
    channels = build_anatomy_input(canonical_ct, liver_mask, parenchyma_hu, grid)
    logits = models.load_network(VEIN_MODEL)(channels[None])[0]
    kernel_size = 2 * np.rint(MARGIN_MM / grid.spacing_kji_mm).astype(int) + 1
    probabilities = expit(logits) * ndimage.maximum_filter(channels[-1] > 0, kernel_size)
    is_candidate = probabilities.sum(0) > _THRESHOLD / 2
    box = compute_bounding_box(is_candidate if is_candidate.any() else channels[-1])
    scan_grid = canonical_ct.grid.crop_to_box(canonical_ct.grid.get_covering_box(grid.crop_to_box(box)))
    # Interpolating before thresholding keeps the veins from being blocky.
    portal, hepatic = (resample_volume(Volume(each, grid.ijk_to_lps), scan_grid).voxels_kji for each in probabilities)
    return Volume(connect_vein_trees(portal, hepatic, scan_grid.spacing_kji_mm), scan_grid.ijk_to_lps)


def connect_vein_trees(portal: FloatArray, hepatic: FloatArray, spacing_kji_mm: FloatArray) -> NDArray[np.uint8]:
    """Threshold the probabilities `portal` and `hepatic`, and make each vein one connected component.

    Each vein's largest component is its trunk. Another component is joined to the tree of its own vein across a short
    gap. Failing that, it is relabelled if it touches the other tree, and otherwise removed.
    """
    is_vein, is_portal = portal + hepatic > _THRESHOLD, portal > hepatic
    trees, detached = np.zeros(portal.shape, np.uint8), []
    min_voxel_count = _MIN_BRANCH_MM3 / np.prod(spacing_kji_mm)
    for vein, mask in zip(Vein, (is_vein & is_portal, is_vein & ~is_portal), strict=True):
        components = [component for component in _split_components(mask) if len(component) >= min_voxel_count]
        if components:
            trees[*components[0].T] = vein
        detached.append(_attach_branches(trees, vein, components[1:], spacing_kji_mm, _MAX_GAP_MM))
    touching_mm = 1.01 * float(np.linalg.norm(spacing_kji_mm))
    for vein, branches in zip(Vein, detached[::-1], strict=True):
        _attach_branches(trees, vein, branches, spacing_kji_mm, touching_mm)
    return trees


def _list_voxels(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return what `np.argwhere` does, several times faster."""
    return np.column_stack(np.unravel_index(np.flatnonzero(mask), mask.shape))


def _split_components(mask: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
    """Return the voxel indices of each connected component, largest first."""
    voxels_kji = _list_voxels(mask)
    if not len(voxels_kji):
        return []
    components = ndimage.label(mask, _FULL_CONNECTIVITY)[0][*voxels_kji.T]
    groups = np.split(voxels_kji[components.argsort(kind="stable")], np.bincount(components).cumsum()[1:-1])
    return sorted(groups, key=len, reverse=True)


def _attach_branches(
    trees: NDArray[np.uint8],
    vein: Vein,
    branches: list[NDArray[np.intp]],
    spacing_kji_mm: FloatArray,
    max_gap_mm: float,
) -> list[NDArray[np.intp]]:
    """Paint each branch within `max_gap_mm` of the tree, with a straight bridge. Return the branches that remain."""
    added_kji = _list_voxels(trees == vein)
    while branches and len(added_kji):
        index, attached, remaining = KDTree(added_kji * spacing_kji_mm, balanced_tree=False), [], []
        for branch_kji in branches:
            gaps_mm, nearest = index.query(branch_kji * spacing_kji_mm, distance_upper_bound=max_gap_mm)
            if np.isfinite(gaps_mm.min()):
                start_kji, end_kji = branch_kji[gaps_mm.argmin()], added_kji[nearest[gaps_mm.argmin()]]
                step_count = int(np.abs(end_kji - start_kji).max())
                line_kji = np.linspace(start_kji, end_kji, step_count + 1)
                bridge_kji = line_kji.round().astype(int)
                bridge_labels = trees[*bridge_kji.T]
                if np.isin(bridge_labels, (0, vein)).all():
                    attached += [branch_kji, bridge_kji]
                    continue
            remaining.append(branch_kji)
        added_kji, branches = np.concatenate(attached or [added_kji[:0]]), remaining
        trees[*added_kji.T] = vein
    return branches
