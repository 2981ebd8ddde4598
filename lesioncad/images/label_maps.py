"""Label maps on parallel grids: nearest-neighbour resampling, and extension beyond the labelled voxels."""

import numpy as np
from scipy import ndimage

from lesioncad.images.grid import Grid
from lesioncad.images.volume import Mask, Volume


def resample_labels(labels: Volume, target_grid: Grid, *, repeat_edge: bool = False) -> Volume:
    """Return the nearest label at each voxel of `target_grid`. Outside `labels` it is 0, unless `repeat_edge`."""
    first_kji, second_kji = labels.grid.map_lps_to_kji(target_grid.map_kji_to_lps([[0, 0, 0], [1, 1, 1]]))
    voxels = labels.voxels_kji
    for axis in (2, 1, 0):
        positions = first_kji[axis] + (second_kji[axis] - first_kji[axis]) * np.arange(target_grid.shape_kji[axis])
        indices, size = np.floor(positions + 0.5 + 1e-6).astype(int), voxels.shape[axis]
        voxels = voxels.take(indices, axis, mode="clip")
        if not repeat_edge:
            voxels.swapaxes(0, axis)[(indices < 0) | (indices >= size)] = 0
    return Volume(voxels, target_grid.ijk_to_lps)


def extend_labels(labels: Volume) -> Volume:
    """Give each background voxel its nearest label. `labels` must not be empty."""
    nearest_kji = ndimage.distance_transform_edt(
        labels.voxels_kji == 0, labels.grid.spacing_kji_mm, return_distances=False, return_indices=True
    )
    extended: Volume = labels.replace_voxels(labels.voxels_kji[tuple(nearest_kji)])
    return extended


def split_label_map(labels: Volume) -> dict[int, Mask]:
    """Return a cropped mask for each label that occurs."""
    crops = {
        label: labels.crop_to_box(box) for label, box in enumerate(ndimage.find_objects(labels.voxels_kji), 1) if box
    }
    return {label: crop.replace_voxels(crop.voxels_kji == label) for label, crop in crops.items()}
