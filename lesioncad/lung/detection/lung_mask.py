"""The lungs in a chest CT, without the trachea and the gut."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lesioncad.errors import InputError
from lesioncad.images.grid import BoolArray
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume, compute_bounding_box

_SPACING_MM = 3.0
_VOXEL_ML = _SPACING_MM**3 / 1000
_AERATED_BELOW_HU = -450
# Bowel gas and the air between arm and chest are darker than the most emphysematous lung.
_GAS_BELOW_HU = -985
# Averaged into a voxel, the diaphragm and the wall of the trachea are at least this much denser than lung.
_WALL_CONTRAST_HU = 200
_MIN_LUNG_ML, _MIN_GUT_ML = 100, 0.3
_GUT_BELOW_HU, _MIN_GUT_CONTRAST_HU = -930, 40
_MIN_LUNG_FRACTION = 0.06
_AIRWAY_BELOW_HU = -760
_MIN_TRACHEA_LENGTH_MM, _MAX_TRACHEA_OFFSET_MM = 30, 30
_MAX_AIRWAY_AREA_CM2 = 8
_MAX_TARGETED_FIELD_MM, _PADDING_BELOW_HU = 210, -990
_CLOSING_VOXELS = 5
_IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


def segment_lungs(ct: Volume) -> Mask:
    """Return both lungs on a 3 mm grid over the whole scan, closed over vessels and pleural or hilar nodules.

    Raises InputError if the scan shows no lung.
    """
    aerated = segment_aerated_lungs(ct)
    if not aerated.voxels_kji.any():
        raise InputError(
            "No lungs were found, so the scan cannot be searched. Choose a chest CT with its full range of HU, "
            "or click the nodule."
        )
    return close_mask(aerated, _CLOSING_VOXELS)


def segment_aerated_lungs(ct: Volume) -> Mask:
    """Return the aerated lung on a 3 mm grid over the whole scan. It is empty if the scan shows no lung."""
    canonical_ct = ct.to_canonical_orientation()
    grid = canonical_ct.grid.create_respaced_grid([_SPACING_MM] * 3)
    hu = resample_volume(canonical_ct, grid, clip_range=(-1024, 200)).voxels_kji
    lungs = _find_large_air_spaces(hu)
    if lungs.any():
        box = compute_bounding_box(lungs)
        lungs[box] = _remove_gut(hu[box], lungs[box] & ~_find_central_airways(hu[box], lungs[box]))
    return Mask(lungs, grid.ijk_to_lps)


def are_lungs_truncated(lung_mask: Mask) -> bool:
    """Return whether lung runs out of the scan at any of its six faces."""
    face_voxels = max(np.count_nonzero(lung_mask.voxels_kji.take(end, axis)) for axis in range(3) for end in (0, -1))
    return bool(face_voxels * _SPACING_MM**2 / 100 > _MAX_AIRWAY_AREA_CM2)


def close_mask(mask: Mask, radius_voxels: int, max_hole_cm2: float = np.inf) -> Mask:
    """Return the closing of a non-empty `mask` with an octahedron, with its holes in axial slices filled."""
    box, voxels = compute_bounding_box(mask.voxels_kji), np.zeros_like(mask.voxels_kji)
    closed = ndimage.binary_closing(np.pad(mask.voxels_kji[box], radius_voxels), iterations=radius_voxels)
    background, _ = ndimage.label(~closed, _IN_PLANE)
    is_small = np.bincount(background.ravel()) * _SPACING_MM**2 / 100 <= max_hole_cm2
    voxels[box] = (closed | (is_small[background] & (background != background[:, :1, :1])))[
        (slice(radius_voxels, -radius_voxels),) * 3
    ]
    return Mask(voxels, mask.ijk_to_lps)


def _find_large_air_spaces(hu: NDArray[np.float32]) -> BoolArray:
    aerated = hu < _AERATED_BELOW_HU
    # Opening removes the table and blankets, which would enclose air of their own.
    body = ndimage.maximum_filter(ndimage.minimum_filter(~aerated, (1, 3, 3)), (1, 3, 3))
    # Tissue in front and behind is enough: a narrow field of view truncates the chest's sides.
    enclosed = np.maximum.accumulate(body, axis=1) & np.maximum.accumulate(body[:, ::-1], axis=1)[:, ::-1]
    if max(hu.shape[1:]) * _SPACING_MM <= _MAX_TARGETED_FIELD_MM:
        # A targeted field of view also cuts the lung in front and behind, where it borders on padding or the edge.
        enclosed |= ~ndimage.maximum_filter(hu < _PADDING_BELOW_HU, (1, 3, 3))
    labels, volumes_ml = _label_components(aerated & enclosed)
    result = np.zeros_like(aerated)
    for label in np.flatnonzero(volumes_ml >= _MIN_LUNG_ML):
        component = labels == label
        core = ndimage.minimum_filter(component, 3)
        if core.any() and np.median(hu[core]) > _GAS_BELOW_HU:
            result |= component
    return result


def _find_central_airways(hu: NDArray[np.float32], aerated: BoolArray) -> BoolArray:
    """Return the trachea and main bronchi: the longest chain of small axial cross-sections near the midline."""
    sections, section_volumes_ml = _label_components(aerated & (hu < _AIRWAY_BELOW_HU), _IN_PLANE)
    is_small = (section_volumes_ml > 0) & (section_volumes_ml < _MAX_AIRWAY_AREA_CM2 * _SPACING_MM / 10)
    chains, _ = ndimage.label(is_small[sections])
    lengths_mm = {
        label: (k.stop - k.start) * _SPACING_MM
        for label, (k, _, i) in enumerate(ndimage.find_objects(chains), 1)
        if abs(i.start + i.stop - hu.shape[2]) / 2 * _SPACING_MM < _MAX_TRACHEA_OFFSET_MM and 2 * k.stop > len(hu)
    }
    longest = max(lengths_mm, key=lengths_mm.__getitem__, default=None)
    if longest is None or lengths_mm[longest] < _MIN_TRACHEA_LENGTH_MM:
        return np.zeros_like(aerated)
    return np.asarray(ndimage.maximum_filter(chains == longest, 3))


def _remove_gut(hu: NDArray[np.float32], aerated: BoolArray) -> BoolArray:
    """Remove the gas that a wall separates from the lungs and that lies wholly below the lungs' centroid."""
    if not aerated.any():
        return aerated
    centroid_k = np.nonzero(aerated)[0].mean()

    def find_high_labels(labels: NDArray[np.int32]) -> BoolArray:
        return np.array([False, *(box[0].stop > centroid_k for box in ndimage.find_objects(labels))])

    # Erosion breaks the bridges where the diaphragm is too thin to show.
    lung_hu = float(np.median(hu[aerated]))
    cores = ndimage.binary_erosion(aerated & (hu < lung_hu + _WALL_CONTRAST_HU))
    labels, volumes_ml = _label_components(cores)
    is_high = find_high_labels(labels)
    # Lung below a band of atelectasis is separated too, but holds no pure gas.
    mean_hu = np.bincount(labels[cores], hu[cores], 1) * _VOXEL_ML / volumes_ml.clip(min=_VOXEL_ML)
    is_gas = mean_hu < min(_GUT_BELOW_HU, lung_hu - _MIN_GUT_CONTRAST_HU)
    gut = ndimage.maximum_filter((is_gas & ~is_high & (volumes_ml >= _MIN_GUT_ML))[labels], 7)
    gut &= ~ndimage.maximum_filter(is_high[labels], 3)
    labels, volumes_ml = _label_components(aerated & ~gut)
    return np.asarray((find_high_labels(labels) & (volumes_ml >= _MIN_LUNG_FRACTION * volumes_ml.max()))[labels])


def _label_components(
    mask: BoolArray, structure: BoolArray | None = None
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Return the connected components and the volume in mL of each label; that of the background is 0."""
    labels, _ = ndimage.label(mask, structure)
    return labels, np.bincount(labels[mask], minlength=1) * _VOXEL_ML
