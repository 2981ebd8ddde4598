import math

import numpy as np
import pytest

from lesioncad.images.measurements import (
    compute_centre_lps_mm,
    compute_volume_mm3,
    measure_in_plane_axes,
    touches_scan_edge,
)
from lesioncad.images.volume import compute_bounding_box
from lesioncad.phantoms.abdomen import create_abdomen_phantom
from lesioncad.phantoms.chest import NODULE_SITES_LPS_MM, PhantomNodule, PhantomNoduleKind, create_chest_phantom
from lesioncad.phantoms.neck import create_neck_phantom

COARSE_MM = (3.0, 1.5, 1.5)


def test_spheres_have_the_requested_size_and_position():
    chest = create_chest_phantom(
        [PhantomNodule(*arguments) for arguments in zip(NODULE_SITES_LPS_MM, (4, 6, 10, 15, 22, 30), strict=True)]
    )
    for nodule, mask in zip(chest.nodules, chest.masks, strict=True):
        assert measure_in_plane_axes(mask).long.length_mm == pytest.approx(nodule.diameter_mm, abs=0.6)
        assert math.dist(compute_centre_lps_mm(mask), nodule.centre_lps_mm) < 0.5
        assert np.median(chest.ct.get_masked_values(mask)) > -300


def test_every_site_lies_in_lung():
    empty = create_chest_phantom([], spacing_kji_mm=COARSE_MM)
    for mask in create_chest_phantom(
        [PhantomNodule(site, 30) for site in NODULE_SITES_LPS_MM], spacing_kji_mm=COARSE_MM
    ).masks:
        assert np.mean(empty.ct.get_masked_values(mask) < -500) > 0.9


def test_kinds_of_nodule_differ_in_density():
    kinds = (
        PhantomNoduleKind.GROUND_GLASS,
        PhantomNoduleKind.PART_SOLID,
        PhantomNoduleKind.SMOOTH,
        PhantomNoduleKind.CALCIFIED,
    )
    nodules = [PhantomNodule(site, 18, kind) for site, kind in zip(NODULE_SITES_LPS_MM, kinds, strict=False)]
    chest = create_chest_phantom(nodules, spacing_kji_mm=COARSE_MM)
    assert np.all(np.diff([chest.ct.get_masked_values(mask).mean() for mask in chest.masks]) > 50)


def test_the_liver_is_not_truncated_and_contains_darker_tumours():
    abdomen = create_abdomen_phantom()
    assert 1200 < compute_volume_mm3(abdomen.liver_mask) / 1000 < 2000
    assert not touches_scan_edge(abdomen.ct, abdomen.liver_mask)
    for tumour, mask in zip(abdomen.tumours, abdomen.masks, strict=True):
        assert abdomen.liver_mask.get_masked_values(mask).all()
        assert compute_volume_mm3(mask) == pytest.approx(math.pi / 6 * tumour.diameter_mm**3, rel=0.05)
        assert (
            abdomen.ct.get_masked_values(mask).mean() < np.median(abdomen.ct.get_masked_values(abdomen.liver_mask)) - 30
        )


def test_the_thyroid_nodule_has_its_size_and_lies_in_its_box():
    neck = create_neck_phantom(10, 14, pixel_mm=0.08)
    rows, columns = compute_bounding_box(neck.mask_yx)
    left, top, right, bottom = neck.box_xyxy
    assert [(axis_slice.stop - axis_slice.start) * neck.pixel_mm for axis_slice in (columns, rows)] == pytest.approx(
        [10, 14], abs=0.1
    )
    assert neck.mask_yx[top : bottom + 1, left : right + 1].sum() == neck.mask_yx.sum()


@pytest.mark.parametrize(
    "create_image",
    [
        lambda seed: create_neck_phantom(seed=seed).frame_yx,
        lambda seed: create_abdomen_phantom(seed=seed).ct.voxels_kji,
    ],
    ids=["neck", "abdomen"],
)
def test_the_seed_determines_the_image(create_image):
    assert np.array_equal(create_image(1), create_image(1))
    assert not np.array_equal(create_image(1), create_image(2))
