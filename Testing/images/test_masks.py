import numpy as np
import pytest

from lesioncad.images.masks import (
    add_disjoint_mask,
    contains_point,
    count_voxels,
    fill_holes,
    find_nearest_component,
    get_largest_component,
    iterate_connected_components,
)
from lesioncad.images.measurements import compute_centre_lps_mm
from lesioncad.images.volume import Mask, create_label_map, crop_to_bounding_box
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid

GRID = create_scan_grid((30, 50, 80), (1, 1, 1))


def create_touching_cubes():
    voxels = np.zeros((8, 8, 8), bool)
    voxels[1:4, 1:4, 1:4] = voxels[4:6, 4:6, 4:6] = True
    return Mask(voxels, np.eye(4))


def test_corners_join_components_only_when_asked():
    assert len(list(iterate_connected_components(create_touching_cubes()))) == 2
    assert len(list(iterate_connected_components(create_touching_cubes(), fully_connected=True))) == 1


def test_components_keep_their_position():
    cubes = create_touching_cubes()
    assert compute_centre_lps_mm(get_largest_component(cubes)) == (2, 2, 2)
    assert compute_centre_lps_mm(find_nearest_component(cubes, (7, 5, 5), max_distance_mm=2)) == (4.5, 4.5, 4.5)
    assert find_nearest_component(cubes, (7, 5, 5), max_distance_mm=1.9) is None


def test_cavities_are_filled_but_tunnels_are_not():
    hollow = np.ones((3, 3, 3), bool)
    hollow[1, 1, 1] = False
    assert fill_holes(Mask(hollow, np.eye(4))).voxels_kji.all()
    assert fill_holes(Mask(hollow[1:2], np.eye(4))).voxels_kji.all()
    hollow[0, 1, 1] = False
    np.testing.assert_array_equal(fill_holes(Mask(hollow, np.eye(4))).voxels_kji, hollow)


def test_a_point_on_the_far_face_of_a_mask_is_in_its_last_voxel():
    mask = Mask(np.ones((4, 4, 4), bool), np.eye(4))
    assert contains_point(mask, (0, 0, 3.5))
    assert not contains_point(mask, (0, 0, 3.6))


def create_sphere(x_mm, diameter_mm):
    return crop_to_bounding_box(create_ellipsoid_mask(GRID, (x_mm, 0, 0), diameter_mm))


def test_neighbouring_masks_percentage_no_voxel():
    masks = [create_sphere(-25, 8), create_sphere(0, 20)]
    add_disjoint_mask(masks, create_sphere(15, 20))
    assert len(masks) == 3
    assert count_voxels(masks[1]) == count_voxels(create_sphere(0, 20)) > count_voxels(masks[2])
    assert count_voxels(create_label_map(GRID, enumerate(masks, 1))) == sum(map(count_voxels, masks))


@pytest.mark.parametrize("diameters_mm", [(8, 16), (16, 8)])
def test_of_two_masks_of_one_nodule_the_larger_is_kept(diameters_mm):
    masks = []
    for diameter_mm in diameters_mm:
        add_disjoint_mask(masks, create_sphere(0, diameter_mm))
    assert list(map(count_voxels, masks)) == [count_voxels(create_sphere(0, 16))]
