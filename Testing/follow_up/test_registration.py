from dataclasses import replace

import numpy as np
import pytest

from lesioncad.errors import InputError
from lesioncad.follow_up.registration import register_scans
from lesioncad.images.patient_identity import validate_prior_study
from lesioncad.images.study import Study
from lesioncad.phantoms.chest import NODULE_SITES_LPS_MM, create_chest_phantom
from Testing.helpers.follow_up_scans import SimulatedFollowUp
from Testing.helpers.geometry import reorient_volume


@pytest.fixture(scope="module")
def visit():
    return SimulatedFollowUp(create_chest_phantom(spacing_kji_mm=(4, 3, 3)).ct)


@pytest.fixture(scope="module")
def upper_half(visit):
    return visit.simulate_scan((4, 4, 4), height_fractions=(0.4, 1))


@pytest.fixture(scope="module")
def alignment(visit, upper_half):
    return register_scans(visit.baseline_ct, upper_half)


def test_another_origin_posture_breath_and_coverage_are_followed_both_ways(visit, alignment):
    sites = np.array([site for site in NODULE_SITES_LPS_MM if site[2] > 100])
    assert np.linalg.norm(alignment.map_to_prior(visit.map_to_follow_up(sites)) - sites, axis=1).max() < 4
    assert np.linalg.norm(alignment.map_to_current(sites) - visit.map_to_follow_up(sites), axis=1).max() < 4


def test_what_the_current_scan_does_not_cover_lies_outside_it(alignment):
    low, high = alignment.current.compute_edge_distance_mm(
        alignment.map_to_current([(-76, 44, 10), NODULE_SITES_LPS_MM[0]])
    )
    assert low < 0 < high


def test_the_result_repeats_whatever_the_voxel_order(visit, upper_half, alignment):
    repeated = register_scans(
        reorient_volume(visit.baseline_ct, (2, 0, 1), (0,)), reorient_volume(upper_half, (0, 1, 2), (0, 1))
    )
    np.testing.assert_allclose(
        repeated.map_to_current(NODULE_SITES_LPS_MM), alignment.map_to_current(NODULE_SITES_LPS_MM), atol=0.01
    )


def test_scans_of_different_regions_are_rejected(visit, upper_half):
    with pytest.raises(InputError, match="could not be aligned"):
        register_scans(visit.baseline_ct.crop_to_box(np.s_[:20, :, :]), upper_half)


@pytest.mark.parametrize("box", [np.s_[30:32, :, :], np.s_[30:36, 30:36, 28:34]])
def test_a_tiny_scan_is_rejected(visit, box):
    with pytest.raises(InputError, match="too little"):
        register_scans(visit.baseline_ct.crop_to_box(box), visit.baseline_ct)


def test_another_patient_is_rejected_without_being_named(visit):
    one, other = (
        replace(visit.baseline_ct, study=Study(patient_id=patient_id, patient_name="Doe^J"))
        for patient_id in ("17", "18")
    )
    with pytest.raises(InputError, match="another patient") as error:
        register_scans(one, other)
    assert not any(identifier in str(error.value) for identifier in ("17", "18", "Doe"))


def test_names_decide_only_where_an_id_is_missing():
    validate_prior_study(Study(patient_id="1", patient_name="Doe^J"), Study(patient_id="1", patient_name="Roe^J"))
    validate_prior_study(Study(patient_id="1", patient_name="Doe^J^^"), Study(patient_name="DOE^J"))
    with pytest.raises(InputError, match="another patient"):
        validate_prior_study(Study(patient_name="Doe^J"), Study(patient_name="Roe^J"))


def test_a_series_is_not_its_own_prior():
    with pytest.raises(InputError, match="same series"):
        validate_prior_study(Study(series_uid="1.2"), Study(series_uid="1.2"))
