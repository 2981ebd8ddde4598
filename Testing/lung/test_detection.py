import math

import numpy as np
import pytest

from lesioncad.errors import InputError
from lesioncad.images.masks import compute_mask_dice
from lesioncad.images.measurements import compute_volume_mm3
from lesioncad.images.volume import Volume
from lesioncad.lung.analysis import detect_nodules, segment_nodule
from lesioncad.lung.detection.candidates import find_candidates
from lesioncad.lung.detection.lung_mask import are_lungs_truncated, segment_lungs
from lesioncad.phantoms.chest import NODULE_SITES_LPS_MM, PhantomNodule, create_chest_phantom


@pytest.fixture(scope="module")
def chest():
    return create_chest_phantom()


def test_phantom_nodules_are_detected_with_at_most_two_false_positives(chest):
    detections = find_candidates(chest.ct)
    centres = [
        candidate.centre_lps_mm
        for candidate in detections.candidates
        if candidate.score >= detections.default_threshold
    ]
    assert all(any(math.dist(point, centre) < 4 for centre in centres) for point in chest.points_lps_mm)
    assert len(centres) <= len(chest.nodules) + 2
    assert not detections.lungs_partly_covered


def test_the_lung_mask_includes_the_nodules(chest):
    lungs = segment_lungs(chest.ct)
    assert lungs.voxels_kji[tuple(lungs.grid.map_lps_to_kji(chest.points_lps_mm).round().astype(int).T)].all()


@pytest.mark.parametrize("box", [np.s_[60:, :, :], np.s_[:, :, 80:-80]], ids=["bases", "narrow field"])
def test_truncated_lungs_are_segmented_and_flagged(chest, box):
    lungs = segment_lungs(chest.ct.crop_to_box(box))
    assert compute_volume_mm3(lungs) > 0.4 * compute_volume_mm3(segment_lungs(chest.ct))
    assert are_lungs_truncated(lungs)


def test_a_body_whose_only_air_is_gas_is_rejected(chest):
    hu = chest.ct.voxels_kji
    with pytest.raises(InputError, match="No lungs"):
        find_candidates(chest.ct.replace_voxels(np.where(hu < -450, -1000, hu)))


def test_a_mass_is_listed_once_at_its_size():
    mass = PhantomNodule(NODULE_SITES_LPS_MM[1], 50)
    chest = create_chest_phantom([mass], spacing_kji_mm=(2.5, 1.3, 1.3))
    result = detect_nodules(chest.ct.crop_to_box(np.s_[26:76, :, 120:]))
    (nodule,) = (nodule for nodule in result.nodules if math.dist(nodule.centre_lps_mm, mass.centre_lps_mm) < 25)
    assert nodule.long_axis_mm == pytest.approx(50, rel=0.15)


def test_gas_that_touches_the_base_of_a_lung_is_excluded():
    hu = np.full((90, 60, 60), 30, np.float32)
    hu[30:80, 10:50, 10:50] = -850
    hu[10:29, 20:40, 20:40] = -970
    hu[29, 28:30, 28:30] = -700
    lungs = segment_lungs(Volume(hu, np.diag([3.0, 3, 3, 1]))).voxels_kji
    assert lungs[32:78, 12:48, 12:48].all()
    assert not lungs[:28].any()


def test_a_seed_point_in_the_core_of_a_part_solid_nodule_gives_the_whole_nodule(chest):
    assert compute_mask_dice(segment_nodule(chest.ct, chest.points_lps_mm[2]), chest.masks[2]) > 0.9
