import shutil

import numpy as np
import pytest

from lesioncad.errors import InputError
from lesioncad.lung import analysis
from lesioncad.lung.detection.candidates import Candidate, CandidateDetections
from lesioncad.lung.findings import Method, SpiculationClassifier
from lesioncad.lung.segmentation import mem
from lesioncad.models.card import NETWORK_FILE
from lesioncad.models.store import SHIPPED_MODEL_DIRECTORY, ModelStore
from lesioncad.phantoms.chest import create_chest_phantom


@pytest.fixture(scope="module")
def chest():
    return create_chest_phantom()


@pytest.fixture
def candidates(chest, monkeypatch):
    """Replace the detector: the second nodule twice, the first with a low score, and a point outside the body."""
    first, second, third = chest.points_lps_mm
    scores = {first: 0.2, second: 0.9, (second[0] + 1, *second[1:]): 0.8, third: 0.6, (-155, -110, 100): 0.7}
    detections = CandidateDetections(
        tuple(Candidate(*item) for item in sorted(scores.items(), key=lambda item: -item[1])), 0.5, False
    )
    monkeypatch.setattr(analysis, "find_candidates", lambda *_: detections)
    monkeypatch.setattr(analysis, "DETECTION_MODELS", ())


@pytest.mark.parametrize("method", Method)
def test_each_method_gives_the_nodules_in_seed_point_order(chest, method):
    result = analysis.analyse_seed_points(chest.ct, chest.points_lps_mm[::-1], method)
    assert [nodule.label for nodule in result.nodules] == [1, 2, 3]
    np.testing.assert_allclose([nodule.centre_lps_mm for nodule in result.nodules], chest.points_lps_mm[::-1], atol=2)
    assert ("nodule-outline" in [card.name for card in result.cards]) == (method == Method.AUTO)
    assert not result.notes.was_searched


def test_the_result_names_the_classifier_that_was_used(chest):
    result = analysis.analyse_seed_points(chest.ct, chest.points_lps_mm[:1], Method.MEM, SpiculationClassifier.SNP)
    assert [card.name for card in result.cards] == [
        "lung-lobes",
        "nodule-spiculation-snp",
        "nodule-malignancy",
        "nodule-anfis",
    ]


def test_two_seed_points_on_one_nodule_give_one_nodule(chest):
    x, y, z = chest.points_lps_mm[1]
    assert len(analysis.analyse_seed_points(chest.ct, [(x - 2, y, z), (x + 2, y + 1, z)], Method.MEM).nodules) == 1


@pytest.mark.parametrize("method", Method)
def test_a_seed_point_outside_the_volume_is_rejected(chest, method):
    with pytest.raises(InputError, match="outside the volume"):
        analysis.analyse_seed_points(chest.ct, [(0, 0, 900)], method)


def test_a_volume_that_is_not_in_hounsfield_units_is_rejected(chest):
    with pytest.raises(InputError, match="not Hounsfield"):
        analysis.analyse_seed_points(chest.ct.replace_voxels(chest.ct.voxels_kji + 1100), chest.points_lps_mm)


@pytest.mark.usefixtures("candidates")
def test_a_lower_threshold_only_adds_to_the_end_of_the_list(chest):
    default, all_candidates = (analysis.detect_nodules(chest.ct, threshold=threshold) for threshold in (None, 0))
    assert [nodule.detection_score for nodule in all_candidates.nodules] == [0.9, 0.6, 0.2]
    assert default.nodules == all_candidates.nodules[:2]
    assert all_candidates.notes.default_threshold == 0.5


@pytest.mark.usefixtures("candidates")
def test_a_corrupt_segmentation_network_is_not_reported_as_no_nodules(chest, tmp_path):
    shutil.copytree(SHIPPED_MODEL_DIRECTORY / "nodule-outline", tmp_path / "nodule-outline")
    (tmp_path / "nodule-outline" / NETWORK_FILE).write_bytes(b"")
    with pytest.raises(InputError, match="cannot be used"):
        analysis.detect_nodules(chest.ct, models=ModelStore(tmp_path))


@pytest.mark.usefixtures("candidates")
def test_a_detected_nodule_is_reported_when_the_chosen_method_cannot_segment_it(chest, monkeypatch):
    def raise_input_error(*_):
        raise InputError("not on a nodule")

    monkeypatch.setattr(mem, "segment_with_mem", raise_input_error)
    assert len(analysis.detect_nodules(chest.ct, Method.MEM).nodules) == 2
