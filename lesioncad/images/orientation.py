"""Mirroring a scan's header, and finding the axis along which the header contradicts the anatomy."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.images.grid import BoolArray, FloatArray
from lesioncad.images.study import PatientAxis
from lesioncad.images.volume import Volume

_SAMPLE_SPACING_KJI_MM = (8.0, 4.0, 4.0)
_MIN_TORSO_WIDTH_MM, _MIN_TORSO_DEPTH_MM, _MIN_TORSO_LENGTH_MM = 200, 120, 60
_AERATED_BELOW_HU = -450
_SOFT_TISSUE_RANGE_HU = (-15, 250)
_BONE_ABOVE_HU = 155
"""Below the upper limit of a liver window, so that a clipped scan still shows its spine."""
_MIN_SPINE_FRACTION, _MAX_POSTERIOR_BONE_RATIO = 0.15, 0.35
_MIN_LUNG_SLICE_AREA_MM2, _MIN_LUNG_VOLUME_ML, _MIN_ORGAN_VOLUME_ML = 3000, 1000, 150
_ORGAN_RANGE_MM = 80
"""How far beyond the lungs solid organs count. It excludes the brain and the bowel."""
_MIN_LIVER_ASYMMETRY, _MIN_HEART_ASYMMETRY = 0.2, 0.15
_MIN_TAPER = 0.03
_MIN_SYMMETRY, _MAX_EDGE_TISSUE_FRACTION = 0.78, 0.02


def mirror_volume[Image: Volume](volume: Image, axis: PatientAxis | str) -> Image:
    """Return the same voxels with one patient coordinate negated. Applying it twice restores `volume`."""
    signs = np.ones((4, 1))
    signs[list(PatientAxis).index(PatientAxis(axis))] = -1
    return replace(volume, ijk_to_lps=signs * volume.ijk_to_lps + 0.0)


@dataclass(frozen=True, eq=False)
class _Torso:
    """A coarse sample of a scan, in canonical orientation."""

    hu: NDArray[Any]
    tissue: BoolArray
    spacing_kji_mm: FloatArray
    left: FloatArray
    posterior: FloatArray
    """With `left`, the position within the body's cross-section, from -1 to 1."""

    def compute_volume_ml(self, region: BoolArray) -> float:
        return float(np.count_nonzero(region) * self.spacing_kji_mm.prod() / 1000)

    def compute_asymmetry(self, region: BoolArray) -> float:
        """Return 1 if `region` is all on the patient's right, and -1 if it is all on the left."""
        right_ml, left_ml = (self.compute_volume_ml(region & (sign * self.left > 0.15)) for sign in (-1, 1))
        return (right_ml - left_ml) / max(right_ml + left_ml, _MIN_ORGAN_VOLUME_ML)


def find_reversed_axis(ct: Volume) -> PatientAxis | None:
    """Return an axis along which the anatomy is clearly reversed, or None.

    The spine must be at the back. If the scan shows lungs, they must lie above the solid organs, with the liver on
    the right. A crop, a thin slab or a targeted field of view gives None.
    """
    if not (torso := _sample_torso(ct)):
        return None
    posterior_fraction, anterior_fraction, *lateral_fractions = _measure_longitudinal_bone(torso)
    spine_fraction = max(_MIN_SPINE_FRACTION, posterior_fraction / _MAX_POSTERIOR_BONE_RATIO)
    is_transposed = (
        max(lateral_fractions) > spine_fraction
        and torso.tissue[..., [0, -1]].mean() < _MAX_EDGE_TISSUE_FRACTION
        and _measure_symmetry(torso.hu.swapaxes(1, 2), torso.posterior[:, 0]) > _MIN_SYMMETRY
    )
    if is_transposed:
        return PatientAxis.FRONT_BACK
    if _measure_symmetry(torso.hu, torso.left[0]) < _MIN_SYMMETRY:  # The scan shows one side of the body.
        return None
    if anterior_fraction > spine_fraction:
        return PatientAxis.FRONT_BACK
    lungs = _segment_lungs(torso)
    if torso.compute_volume_ml(lungs) < _MIN_LUNG_VOLUME_ML or not lungs.any():
        return None
    lung_k, _, lung_i = np.nonzero(lungs)
    organs, margin = _segment_solid_organs(torso), round(_ORGAN_RANGE_MM / torso.spacing_kji_mm[0])
    organs[: max(lung_k[0] - margin, 0)] = organs[lung_k[-1] + margin :] = False
    if torso.compute_volume_ml(organs) < _MIN_ORGAN_VOLUME_ML:
        return None
    # The lungs also taper towards their apex.
    lowest, *_, highest = np.array_split(np.abs(torso.left[0, lung_i]), 5)
    if highest.mean() - lowest.mean() > _MIN_TAPER and np.nonzero(organs)[0].mean() > lung_k.mean() - 2:
        return PatientAxis.HEAD_FOOT
    if np.count_nonzero(lungs[0]) > 0.5 * lungs.sum(axis=(1, 2)).max():  # The scan ends above the liver.
        return None
    organs[int(np.quantile(lung_k, 0.1)) :] = False
    # A heart on the left, which displaces the front of that lung, overrules a small liver.
    is_heart_left = torso.compute_asymmetry(lungs & (torso.posterior < 0)) > _MIN_HEART_ASYMMETRY
    is_liver_left = torso.compute_asymmetry(organs) < -_MIN_LIVER_ASYMMETRY
    return PatientAxis.LEFT_RIGHT if is_liver_left and not is_heart_left else None


def _sample_torso(ct: Volume) -> _Torso | None:
    from scipy import ndimage

    canonical_ct = ct.to_canonical_orientation()
    strides = np.maximum(1, np.round(_SAMPLE_SPACING_KJI_MM / canonical_ct.grid.spacing_kji_mm)).astype(int)
    hu = canonical_ct.voxels_kji[:: strides[0], :: strides[1], :: strides[2]].astype(np.float32)
    spacing_mm = canonical_ct.grid.spacing_kji_mm * strides
    # Opening removes the table. In a scan that is clipped to a window, air has the minimum value.
    tissue = ndimage.grey_opening(hu > max(float(hu.min()), _AERATED_BELOW_HU), (1, 3, 3))
    (front, back), (right, left) = (
        np.searchsorted(np.cumsum(counts), np.multiply([0.005, 0.995], counts.sum()))
        for counts in (tissue.sum(axis=(0, 2)), tissue.sum(axis=(0, 1)))
    )
    depth_mm, width_mm = sorted(np.multiply([back - front, left - right], spacing_mm[1:]))
    if (
        width_mm < _MIN_TORSO_WIDTH_MM
        or depth_mm < _MIN_TORSO_DEPTH_MM
        or len(hu) * spacing_mm[0] < _MIN_TORSO_LENGTH_MM
    ):
        return None
    rows, columns = np.ogrid[: hu.shape[1], : hu.shape[2]]
    return _Torso(
        hu,
        tissue,
        spacing_mm,
        (2 * columns - left - right) / (left - right),
        (2 * rows - front - back) / (back - front),
    )


def _measure_longitudinal_bone(torso: _Torso) -> list[float]:
    """Return the peak fraction of bone that runs the scan's length: at the back, the front, the left and the right."""
    from scipy import ndimage

    bone = np.quantile(ndimage.uniform_filter((torso.hu > _BONE_ABOVE_HU).astype("f4"), (5, 11, 11)), 0.2, axis=0)
    left, posterior = torso.left, torso.posterior
    return [
        float(bone[(radial > 0.3) & (radial < 0.9) & (np.abs(tangential) < 0.3)].max(initial=0))
        for radial, tangential in ((posterior, left), (-posterior, left), (left, posterior), (-left, posterior))
    ]


def _measure_symmetry(hu: NDArray[Any], column_positions: FloatArray) -> float:
    """Return the correlation of the mean slice with its mirror image, over `column_positions` from -1 to 1."""
    columns = hu.clip(_AERATED_BELOW_HU, _BONE_ABOVE_HU).mean(axis=0)[:, np.abs(column_positions) <= 1]
    columns -= columns.mean()
    return float((columns * columns[:, ::-1]).sum() / max((columns * columns).sum(), 1))


def _segment_lungs(torso: _Torso) -> BoolArray:
    """Return the air with tissue in front and behind, in the slices that have more of it than bowel explains."""
    from scipy import ndimage

    tissue = torso.tissue
    enclosed = np.maximum.accumulate(tissue, axis=1) & np.maximum.accumulate(tissue[:, ::-1], axis=1)[:, ::-1]
    air: BoolArray = ndimage.minimum_filter(enclosed & (torso.hu < _AERATED_BELOW_HU), (1, 3, 3))
    air[air.sum(axis=(1, 2)) * torso.spacing_kji_mm[1:].prod() < _MIN_LUNG_SLICE_AREA_MM2] = False
    return air


def _segment_solid_organs(torso: _Torso) -> BoolArray:
    """Return the cores of uninterrupted soft tissue, which are mostly liver, spleen and heart."""
    from scipy import ndimage

    hu = ndimage.uniform_filter(torso.hu, (1, 3, 3))
    is_soft = (hu > _SOFT_TISSUE_RANGE_HU[0]) & (hu < _SOFT_TISSUE_RANGE_HU[1])
    is_soft &= np.hypot(torso.left, torso.posterior) < 0.9
    return np.asarray(ndimage.uniform_filter(is_soft.astype("f4"), (1, 9, 9)) > 0.97)
