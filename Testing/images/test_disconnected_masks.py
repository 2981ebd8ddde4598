"""A ruler never spans two connected components of a mask."""

import numpy as np
import pytest

from lesioncad.images.measurements import measure_axes_on_longest_slices
from lesioncad.images.ultrasound import PixelLayout
from lesioncad.liver.analysis import measure_liver
from lesioncad.lung.measurement.diameters import measure_diameters
from lesioncad.thyroid.measurement.axes import measure_nodule_geometry
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid

GRID = create_scan_grid((31, 120, 120), (2.0, 1.0, 1.0))
SPHERE = create_ellipsoid_mask(GRID, (-25, -25, 0), 50)


def add_island(slices):
    voxels = SPHERE.voxels_kji.copy()
    voxels[slices, 100:102, 100:102] = True
    return SPHERE.replace_voxels(voxels)


@pytest.mark.parametrize("slices", [np.s_[15], np.s_[4:8]], ids=["on the longest slice", "on shorter slices"])
def test_an_island_does_not_change_the_axes(slices):
    assert measure_axes_on_longest_slices(add_island(slices)) == measure_axes_on_longest_slices(SPHERE)
    assert measure_diameters(add_island(slices), 2.0) == measure_diameters(SPHERE, 2.0)


def test_an_island_does_not_change_a_liver_lesions_diameters():
    liver = create_ellipsoid_mask(GRID, (0, 0, 0), (110, 110, 56))
    ct = liver.replace_voxels(np.where(liver.voxels_kji, 100, -1000))
    expected, actual = (measure_liver(ct, liver, {2: mask}).findings.lesions[0] for mask in (SPHERE, add_island(15)))
    assert actual.long_axis_mm == pytest.approx(expected.long_axis_mm, abs=0.1)
    assert actual.greatest_diameter_mm == pytest.approx(50, abs=1)


def test_an_island_does_not_change_a_thyroid_nodules_size():
    pixels = SPHERE.voxels_kji[15].copy()
    pixels[90:110, 90:110] = True
    nodule = measure_nodule_geometry(pixels, PixelLayout(), label=1, frame_index=0)
    assert nodule.long_axis.compute_length_px(1) == pytest.approx(50, abs=1)
    assert nodule.width_px == pytest.approx(50, abs=1)
    assert nodule.height_px == pytest.approx(50, abs=1)
