"""A lobe is rejected on the strength of the laterality, so an ambiguous position must give none."""

import numpy as np
import pytest

from lesioncad.guidelines.nodule import LungLaterality
from lesioncad.images.volume import Volume
from lesioncad.lung.measurement.laterality import estimate_laterality
from Testing.helpers.geometry import create_scan_grid


def create_chest(*lung_extents_mm):
    """Return a CT of a body 300 mm wide, with one lung between each pair of LPS x coordinates."""
    grid = create_scan_grid((3, 100, 120), (3, 3, 3))
    y_mm, x_mm = np.abs(np.arange(100) - 49.5)[:, None] * 3, (np.arange(120) - 59.5) * 3
    slice_hu = np.where((np.abs(x_mm) < 150) & (y_mm < 110), 30, -1000)
    for start_mm, stop_mm in lung_extents_mm:
        slice_hu[(start_mm < x_mm) & (x_mm < stop_mm) & (y_mm < 70)] = -850
    return Volume(np.stack([slice_hu] * 3).astype(np.int16), grid.ijk_to_lps)


@pytest.mark.parametrize(
    ("x_mm", "expected"), [(-15, LungLaterality.RIGHT), (-2, None), (2, None), (15, LungLaterality.LEFT)]
)
def test_a_point_between_the_lungs_has_a_laterality_only_if_one_is_clearly_nearer(x_mm, expected):
    assert estimate_laterality(create_chest((-130, -12), (12, 130)), (x_mm, 0, 0)) is expected


@pytest.mark.parametrize(("x_mm", "expected"), [(-60, LungLaterality.RIGHT), (15, LungLaterality.RIGHT), (35, None)])
def test_a_right_lung_that_crosses_the_midline_is_never_called_left(x_mm, expected):
    assert estimate_laterality(create_chest((-130, 45)), (x_mm, 0, 0)) is expected
