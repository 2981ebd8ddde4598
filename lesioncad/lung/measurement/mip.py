"""A nodule's maximum intensity projection, in patient coordinates."""

import numpy as np

from lesioncad.algorithms.mip import compute_mip
from lesioncad.images.volume import Mask, Volume, compute_bounding_box
from lesioncad.lung.findings import AnatomicalPlane

# In a thicker slab, overlapping vessels hide the nodule's margin.
_HALF_SLAB_MM = 5.0


def crop_nodule_region(
    ct: Volume, mask: Mask, margin_mm: float, plane: AnatomicalPlane = AnatomicalPlane.AXIAL
) -> tuple[Volume, Mask]:
    """Return the CT and the mask on one canonical grid: the mask's slices in `plane`, with an in-plane margin."""
    canonical_ct = ct.to_canonical_orientation()
    box = list(canonical_ct.grid.get_covering_box(mask.grid, margin_mm))
    box[plane.slice_axis] = canonical_ct.grid.get_covering_box(mask.grid)[plane.slice_axis]
    region_ct = canonical_ct.crop_to_box(tuple(box))
    region_mask = region_ct.replace_voxels(np.zeros(region_ct.grid.shape_kji, bool))
    region_mask.crop_to_mask(mask).voxels_kji[...] = mask.to_canonical_orientation().voxels_kji
    return region_ct, region_mask


def project_nodule_slab(
    scan: Volume, mask: Mask, plane: AnatomicalPlane = AnatomicalPlane.AXIAL
) -> tuple[Volume, Mask]:
    """Project both results of `crop_nodule_region` over a slab around the largest slice, onto that slice's grid."""
    areas = np.moveaxis(mask.voxels_kji, plane.slice_axis, 0).sum(axis=(1, 2))
    ties = np.flatnonzero(areas == areas.max())
    largest_index, (occupied,) = int(ties[len(ties) // 2]), compute_bounding_box(areas)
    half_slab_slices = int(_HALF_SLAB_MM / scan.grid.spacing_kji_mm[plane.slice_axis] + 1e-6)
    slab = slice(
        max(occupied.start, largest_index - half_slab_slices), min(occupied.stop, largest_index + half_slab_slices + 1)
    )
    largest_slice = scan.crop_to_box(
        tuple(slice(largest_index, largest_index + 1) if axis == plane.slice_axis else slice(None) for axis in range(3))
    )
    return (
        largest_slice.replace_voxels(compute_mip(scan.voxels_kji, plane.slice_axis, slab)),
        largest_slice.replace_voxels(compute_mip(mask.voxels_kji, plane.slice_axis, slab)),
    )


def compute_nodule_mip(
    ct: Volume, mask: Mask, plane: AnatomicalPlane = AnatomicalPlane.AXIAL, margin_mm: float = 20.0
) -> Volume:
    """Return the projection for display, one voxel thick. `LungNodule.spikes` lie in the axial projection."""
    return project_nodule_slab(*crop_nodule_region(ct, mask, margin_mm, plane), plane)[0]
