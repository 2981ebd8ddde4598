"""Checks that a CT's header and content describe one ordinary scan, since measurements would otherwise be wrong."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.errors import InputError
from lesioncad.images.hounsfield import validate_hounsfield_units
from lesioncad.images.orientation import find_reversed_axis, mirror_volume
from lesioncad.images.study import PatientAxis
from lesioncad.images.volume import Volume

_MIN_PLACEHOLDER_SIZE = 200
"""Smaller images at 1 mm are usually resampled crops. Scanners write at least 256 x 256."""
_SAMPLED_SLICE_COUNT = 24
_BLOCK_MM = 8
_SOFT_TISSUE_RANGE_HU = (-30, 400)
_MIN_PHASE_DIFFERENCE_HU = 8
_MIN_ALTERNATING_FRACTION = 0.04
_MAX_PHASE_COUNT = 4
_REPEATED_PEAK_FRACTION_RANGE = (0.2, 0.98)
"""Above it, slices are plain copies, as after nearest-neighbour resampling."""
_MIN_SAMPLE_COUNT = 200
_SKIP_HINT = 'If the scan is right as it is, use --skip-scan-checks. In Slicer, see "Scan checks" under Advanced.'
_CONTRADICTIONS = {
    PatientAxis.LEFT_RIGHT: "puts the liver on the patient's left",
    PatientAxis.FRONT_BACK: "does not put the spine at the back",
    PatientAxis.HEAD_FOOT: "puts the abdomen above the chest",
}


def validate_scan(ct: Volume) -> None:
    """Raise InputError unless `ct` is one phase of a plain CT in HU, whose header fits its anatomy."""
    validate_hounsfield_units(ct)
    overrides = ct.study.overrides
    if overrides.skip_scan_checks:
        return
    canonical_ct = ct.to_canonical_orientation()
    if not overrides.spacing_mm and _has_placeholder_geometry(ct):
        raise InputError(
            "The header has a placeholder geometry, a spacing of exactly 1 mm at the origin, so sizes would be wrong. "
            "Give the true spacing with --spacing (in Slicer, in the Volumes module), or convert the DICOM again. "
            f"{_SKIP_HINT}"
        )
    if phase_count := _count_interleaved_phases(canonical_ct):
        raise InputError(
            f"The slices alternate between {phase_count} interleaved phases or acquisitions. "
            f"Select one, such as the first with --phase 1 {phase_count}, or export it on its own. {_SKIP_HINT}"
        )
    if projection := ct.study.projection or _detect_sliding_projection(canonical_ct):
        raise InputError(
            f"This series is a {projection}, which distorts sizes and attenuation. "
            f"Choose the series that it was made from. {_SKIP_HINT}"
        )
    if axis := find_reversed_axis(to_usual_situs(ct, ct)):
        raise create_orientation_error(ct, axis)


def to_usual_situs[Image: Volume](volume: Image, ct: Volume) -> Image:
    """Return `volume` mirrored if `ct` has situs inversus, as the networks expect. It also maps results back."""
    return mirror_volume(volume, PatientAxis.LEFT_RIGHT) if ct.study.overrides.situs_inversus else volume


def create_orientation_error(ct: Volume, axis: PatientAxis) -> InputError:
    """Return the refusal of `ct`, whose anatomy is reversed along `axis` after `to_usual_situs`."""
    if axis == PatientAxis.LEFT_RIGHT and ct.study.overrides.situs_inversus:
        return InputError(f"Situs inversus is declared, but the liver is on the patient's right. {_SKIP_HINT}")
    situs_hint = " If the patient has situs inversus, use --situs-inversus." if axis == PatientAxis.LEFT_RIGHT else ""
    return InputError(
        f"The header's orientation does not fit the anatomy: it {_CONTRADICTIONS[axis]}. "
        f"If the image is mirrored, correct it with --flip {axis}, or convert the DICOM again.{situs_hint} {_SKIP_HINT}"
    )


def _has_placeholder_geometry(ct: Volume) -> bool:
    """Return whether the matrix is what libraries write when they are given none. MATLAB's origin is 1."""
    steps_mm, origin_mm = np.abs(ct.ijk_to_lps[:3, :3]), np.abs(ct.ijk_to_lps[:3, 3])
    return bool(
        sorted(ct.grid.shape_kji)[1] >= _MIN_PLACEHOLDER_SIZE
        and not ct.study.series_uid
        and np.array_equal(np.sort(steps_mm), [[0, 0, 1]] * 3)
        and np.isin(origin_mm, (0, 1)).all()
    )


def _detect_sliding_projection(canonical_ct: Volume) -> str | None:
    """Return the name of a projection over overlapping slabs: it repeats its noise peaks exactly in the next slice."""
    voxels = canonical_ct.voxels_kji
    indices = np.unique(np.linspace(0, len(voxels) - 2, _SAMPLED_SLICE_COUNT).astype(int).clip(0))
    if len(voxels) < 4 or min(voxels.shape[1:]) < 4:
        return None
    row_step = max(1, voxels.shape[1] // 48)
    rows, next_rows = (voxels[indices + offset, ::row_step].astype(np.float32) for offset in (0, 1))
    centre = rows[..., 1:-1]
    is_noise = (centre - rows[..., :-2]) * (centre - rows[..., 2:]) > 0
    is_noise &= (centre > rows.min()) & (centre < rows.max())
    if np.count_nonzero(is_noise) < _MIN_SAMPLE_COUNT:
        return None
    differences = np.abs(centre - next_rows[..., 1:-1])
    # Finely interpolated slices also have equal values, but as many that differ by 1 HU.
    weights = (differences == 0).astype(int) - ((differences > 0) & (differences <= 1))
    repeated_fractions = (weights * is_noise).sum(axis=(1, 2)) / is_noise.sum(axis=(1, 2)).clip(1)
    # Faint or coarsely quantised noise also repeats by chance, but then it does so within the slice too.
    chance_fraction = np.mean((rows[..., :-3] == rows[..., 3:])[is_noise[..., :-1]])
    low, high = _REPEATED_PEAK_FRACTION_RANGE
    is_projection = max(low, 2.5 * chance_fraction) < np.quantile(repeated_fractions, 0.5, method="lower") < high
    return "maximum or minimum intensity projection" if is_projection else None


def _count_interleaved_phases(canonical_ct: Volume) -> int | None:
    """Return the period with which the attenuation of soft tissue repeats from slice to slice, or None."""
    blocks = _average_blocks(canonical_ct)
    is_soft = (blocks > _SOFT_TISSUE_RANGE_HU[0]) & (blocks < _SOFT_TISSUE_RANGE_HU[1])
    for period in range(2, _MAX_PHASE_COUNT + 1):
        window = 3 * period
        if not (slice_count := len(blocks) // window * window):
            break
        shape = (-1, window, *blocks.shape[1:])
        windows, is_valid = blocks[:slice_count].reshape(shape), is_soft[:slice_count].reshape(shape).all(axis=1)
        adjacent_hu = np.abs(np.diff(windows, axis=1)).mean(axis=1)
        same_phase_hu = np.abs(windows[:, period:] - windows[:, :-period]).mean(axis=1)
        is_alternating = (adjacent_hu > 2 * same_phase_hu + _MIN_PHASE_DIFFERENCE_HU)[is_valid]
        if is_alternating.size >= _MIN_SAMPLE_COUNT and is_alternating.mean() > _MIN_ALTERNATING_FRACTION:
            return period
    return None


def _average_blocks(canonical_ct: Volume) -> NDArray[Any]:
    """Return the mean of square blocks in each slice, from up to 4 x 4 samples of each."""
    sizes = np.maximum(1, np.round(_BLOCK_MM / canonical_ct.grid.spacing_kji_mm[1:])).astype(int)
    stops = canonical_ct.grid.shape_kji[1:] // sizes * sizes
    offsets_j, offsets_i = (range(0, size, -(-size // 4)) for size in sizes)
    total = np.zeros((len(canonical_ct.voxels_kji), *(stops // sizes)), np.float32)
    for j in offsets_j:
        for i in offsets_i:
            total += canonical_ct.voxels_kji[:, j : stops[0] : sizes[0], i : stops[1] : sizes[1]]
    return total / (len(offsets_j) * len(offsets_i))
