"""Reads a CT case together with its reference labels."""

import numpy as np
from scipy import ndimage

from lesioncad.datasets.manifest import DatasetCase
from lesioncad.errors import InputError
from lesioncad.images.grid import BoolArray, Point, as_point
from lesioncad.images.measurements import compute_volume_mm3
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box
from lesioncad.io.ct import read_ct

FINDINGS_FILE, IGNORED_FILE = "findings.csv", "ignored.csv"
MIN_AGREEING_READERS = 3
"""A nodule of a whole scan counts towards sensitivity if this many readers segmented it, as in LUNA16."""
_MAX_READER_COUNT = 8


def read_labelled_ct(case: DatasetCase) -> tuple[Volume, Volume]:
    """Return the scan and its labels on one grid, in canonical orientation."""
    ct, truth = read_ct(case.input_path).to_canonical_orientation(), read_ct(case.truth_path).to_canonical_orientation()
    corners_kji = np.indices((2, 2, 2)).reshape(3, -1).T * ct.grid.shape_kji
    max_offset_voxels = np.abs(ct.grid.map_lps_to_kji(truth.grid.map_kji_to_lps(corners_kji)) - corners_kji).max()
    if truth.grid.shape_kji != ct.grid.shape_kji or max_offset_voxels > 0.5:
        raise InputError(f"Case {case.id}: the truth is not on the scan's grid. Save it with the scan's geometry.")
    return ct, ct.replace_voxels(truth.voxels_kji)


def read_labelled_liver(case: DatasetCase) -> tuple[Volume, Volume]:
    ct, truth = read_labelled_ct(case)
    if not (truth.voxels_kji == 1).any():
        raise InputError(f"Case {case.id}: the truth has no liver. Label the liver 1 and tumours 2.")
    return ct, truth


def unpack_reader_masks(case: DatasetCase, truth: Volume) -> list[BoolArray]:
    """Return one mask for each reader, from bit k of `truth`; or `truth > 0` if `readers` is 1 or missing."""
    reader_count = int(max(case.parse_numbers("readers"), default=1))
    if reader_count > _MAX_READER_COUNT:
        raise InputError(f"Case {case.id} has {reader_count} readers. Keep at most {_MAX_READER_COUNT}.")
    bits = truth.voxels_kji.astype(np.uint8)
    return [bits >> reader & 1 > 0 for reader in range(reader_count)] if reader_count > 1 else [truth.voxels_kji > 0]


def compute_consensus_mask(case: DatasetCase, reader_masks: list[BoolArray]) -> BoolArray:
    """Return the voxels segmented by at least two readers, or the only reader's mask."""
    consensus_mask = np.asarray(np.sum(reader_masks, axis=0, dtype=np.uint8) >= min(2, len(reader_masks)))
    if not consensus_mask.any():
        raise InputError(f"Case {case.id}: the truth is empty, or no two readers agree. Correct or remove it.")
    return consensus_mask


def find_deepest_point(mask: Mask) -> Point:
    """Return the LPS position of the voxel farthest from the surface of `mask`, as a simulated click."""
    mask = crop_to_bounding_box(mask)
    depth_mm = ndimage.distance_transform_edt(np.pad(mask.voxels_kji, 1), mask.grid.spacing_kji_mm)
    return as_point(mask.grid.map_kji_to_lps(np.subtract(np.unravel_index(depth_mm.argmax(), depth_mm.shape), 1)))


def compute_equivalent_diameter_mm(mask: Mask) -> float:
    """Return the diameter of the sphere with the volume of `mask`."""
    return float(np.cbrt(6 / np.pi * compute_volume_mm3(mask)))
