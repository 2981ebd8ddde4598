from dataclasses import replace
from datetime import date

import numpy as np
import pytest

import lesioncad
from lesioncad import InputError, analyse_chest, load_chest, load_liver
from lesioncad.follow_up.matching import MatchCorrection
from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.images.measurements import compute_volume_mm3
from lesioncad.images.volume import create_label_map, crop_to_bounding_box
from lesioncad.liver.analysis import measure_liver
from lesioncad.liver.corrections import NotLiver
from lesioncad.liver.review import Cut, LesionReview, LiverReview
from lesioncad.lung import analysis
from lesioncad.lung.detection import candidates
from lesioncad.lung.review import ChestReview, NoduleReview, Patient, Setting
from lesioncad.phantoms.abdomen import create_abdomen_phantom
from Testing.cli.scans import SECOND_SEED_POINT_LPS_MM, SEED_POINT_LPS_MM, create_lung_crop, load_result_json
from Testing.helpers.findings import make_alignment


@pytest.fixture
def two_candidates(monkeypatch):
    """Replace the detector, which needs whole lungs, by one candidate above its threshold and one below."""
    detections = candidates.CandidateDetections(
        [candidates.Candidate(SEED_POINT_LPS_MM, 0.9), candidates.Candidate(SECOND_SEED_POINT_LPS_MM, 0.2)], 0.5, False
    )
    monkeypatch.setattr(analysis, "find_candidates", lambda *_: detections)
    monkeypatch.setattr(analysis, "DETECTION_MODELS", ())


@pytest.fixture(scope="module")
def abdomen():
    return create_abdomen_phantom(spacing_kji_mm=(3, 2, 2))


def create_reference_reading(abdomen, tumour_count=None):
    return lesioncad.LiverReading(
        abdomen.ct, measure_liver(abdomen.ct, abdomen.liver_mask, dict(enumerate(abdomen.masks[:tumour_count], 2)))
    )


def test_every_public_name_can_be_imported():
    assert all(getattr(lesioncad, name).__name__ == name for name in lesioncad.__all__)
    assert set(lesioncad.__all__) <= set(dir(lesioncad))
    assert not hasattr(lesioncad, "analyse_kidney")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"points_lps_mm": SEED_POINT_LPS_MM}, "a list of points"), ({"method": "snake"}, "auto, gvf-snake, mem")],
)
def test_an_invalid_argument_is_rejected_with_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        analyse_chest(create_lung_crop(), **arguments)


@pytest.mark.usefixtures("two_candidates")
def test_the_threshold_moves_only_over_candidates_that_were_kept():
    ct, sensitive = create_lung_crop(), ChestReview(threshold=0.1)
    assert len(analyse_chest(ct, method="mem", threshold=0.1).reviewed(ChestReview(Setting.SCREENING)).nodules) == 2
    retained = analyse_chest(ct, method="mem", all_candidates=True)
    assert len(retained.nodules) == 1
    assert len(retained.reviewed(sensitive).nodules) == 2
    with pytest.raises(InputError, match="were not kept"):
        analyse_chest(ct, method="mem").reviewed(sensitive)


@pytest.mark.usefixtures("two_candidates")
def test_detection_adds_to_the_readers_points_without_repeating_them():
    reading = analyse_chest(create_lung_crop(), [SECOND_SEED_POINT_LPS_MM], search=True, threshold=0, method="mem")
    assert [(nodule.label, nodule.detection_score) for nodule in reading.nodules] == [(1, None), (2, 0.9)]
    assert reading.result.notes.was_searched
    assert np.unique(reading.labels.voxels_kji).tolist() == [0, 1, 2]


def test_a_review_in_plain_strings_counts_and_a_wrong_one_is_rejected():
    reading = analyse_chest(create_lung_crop(), [SEED_POINT_LPS_MM], method="mem")
    review = ChestReview("screening", nodules={np.int64(1): NoduleReview(density="ground-glass")})
    assert reading.reviewed(review).advice.lung_rads.code == "2"
    with pytest.raises(InputError, match="setting"):
        reading.reviewed(ChestReview("screen"))


def test_a_saved_reading_loads_only_with_its_own_scan(tmp_path):
    ct, review = create_lung_crop(), ChestReview(Setting.SCREENING, nodules={1: NoduleReview(accepted=False)})
    reading = analyse_chest(ct, [SEED_POINT_LPS_MM, SECOND_SEED_POINT_LPS_MM], method="mem").reviewed(review)
    reading.save(tmp_path)
    loaded = load_chest(tmp_path, ct)
    assert loaded.nodules == reading.nodules
    assert loaded.advice.lung_rads == reading.advice.lung_rads
    with pytest.raises(InputError, match="another scan"):
        load_chest(tmp_path, ct.crop_to_box(np.s_[1:, :, :]))


def test_a_seed_point_on_an_existing_lesion_is_ignored(abdomen):
    first, second = abdomen.points_lps_mm[:2]
    reading = create_reference_reading(abdomen, 1).edited([first, second, second])
    assert [lesion.label for lesion in reading.lesions] == [2, 3]


def test_a_removed_lesion_becomes_parenchyma(abdomen):
    reading = create_reference_reading(abdomen, 1)
    assert reading.edited(remove=[2]).liver.volume_ml == pytest.approx(reading.liver.volume_ml)


def test_edits_are_logged_and_saved(abdomen, tmp_path):
    reading = create_reference_reading(abdomen, 1).reviewed(LiverReview({2: LesionReview(benign=True)}))
    edited = reading.edited([abdomen.points_lps_mm[1]], remove=[2])
    assert edited.edit_log == ("Lesion 2: removed.", "Lesion 3: added.")
    edited.save(tmp_path)
    assert load_liver(tmp_path, abdomen.ct).lesions == edited.lesions


def test_removing_an_unknown_label_is_rejected(abdomen):
    with pytest.raises(InputError, match="no lesion 9"):
        create_reference_reading(abdomen, 1).edited(remove=[9])


def test_an_added_tumour_takes_nothing_from_a_known_one(abdomen, monkeypatch):
    before, (known, missed) = create_reference_reading(abdomen, 1), abdomen.masks[:2]
    both = create_label_map(abdomen.ct.grid, [(1, known), (1, missed)])
    monkeypatch.setattr(
        "lesioncad.liver.segmentation.seeded.segment_tumour_from_seed", lambda *_: crop_to_bounding_box(both)
    )
    retained, added = before.edited([abdomen.points_lps_mm[1]]).lesions
    assert retained == before.lesions[0]
    assert added.volume_mm3 == pytest.approx(compute_volume_mm3(missed))


@pytest.mark.parametrize("removed", [[2], [2, 3]])
def test_removing_a_target_does_not_make_a_response(abdomen, removed):
    reading = create_reference_reading(abdomen, 2).reviewed(
        LiverReview(targets=(2, 3), baseline_sum_mm=60, nadir_sum_mm=60)
    )
    assert reading.advice.recist.response.response == "stable disease"
    assert reading.edited(remove=removed).advice.recist.response is None


def test_a_comparison_follows_each_lesion_and_checks_corrections(abdomen):
    dates = FollowUpSettings(date(2024, 4, 1), date(2024, 1, 1))
    reading = (
        create_reference_reading(abdomen, 2)
        .reviewed(LiverReview(comparison=dates))
        .compared_with(create_reference_reading(abdomen, 1))
    )
    assert [change.status for change in reading.advice.follow_up.changes] == ["stable", "stable"]
    assert reading.review.comparison.recovered_labels == (3,)
    with pytest.raises(InputError, match="no lesion 4 in the prior scan"):
        reading.reviewed(LiverReview(comparison=replace(dates, corrections=(MatchCorrection(3, 4),))))


@pytest.mark.parametrize("loaded", [False, True])
def test_corrections_are_not_applied_to_another_priors_lesions(abdomen, tmp_path, loaded):
    prior, corrected = (
        create_reference_reading(abdomen, 2),
        LiverReview(comparison=FollowUpSettings(corrections=(MatchCorrection(2, 3),))),
    )
    relabelled = replace(
        prior, result=measure_liver(abdomen.ct, abdomen.liver_mask, {3: abdomen.masks[0], 2: abdomen.masks[1]})
    )
    reading = prior.compared_with(prior).reviewed(corrected)
    if loaded:
        reading.save(tmp_path, identify=False)
        dated = replace(corrected.comparison, prior_date=date(2024, 1, 1))
        reading = load_liver(tmp_path, abdomen.ct).reviewed(LiverReview(comparison=dated))
    assert reading.compared_with(prior).advice.follow_up.changes[0].match.prior_label == 3
    with pytest.raises(InputError, match="another prior reading"):
        reading.compared_with(relabelled)
    uncorrected = reading.reviewed(LiverReview()).compared_with(relabelled)
    assert [change.status for change in uncorrected.advice.follow_up.changes] == ["stable", "stable"]


def test_a_loaded_chest_rejects_a_prior_with_other_labels_than_its_correction(tmp_path, monkeypatch):
    monkeypatch.setattr("lesioncad.api.ct.register_prior_scan", lambda *_: make_alignment())
    prior, swapped = (
        analyse_chest(create_lung_crop(), [SEED_POINT_LPS_MM, SECOND_SEED_POINT_LPS_MM][::step], method="mem")
        for step in (1, -1)
    )
    corrected = ChestReview(comparison=FollowUpSettings(corrections=(MatchCorrection(1, 1),)))
    prior.reviewed(corrected).compared_with(prior).save(tmp_path)
    with pytest.raises(InputError, match="another prior reading"):
        load_chest(tmp_path, create_lung_crop()).compared_with(swapped)


@pytest.mark.parametrize("organ", ["chest", "liver"])
def test_a_loaded_follow_up_keeps_its_history_when_saved_again(abdomen, tmp_path, monkeypatch, organ):
    monkeypatch.setattr("lesioncad.api.ct.register_prior_scan", lambda *_: make_alignment())
    if organ == "chest":
        prior = analyse_chest(create_lung_crop(), [SEED_POINT_LPS_MM], method="mem")
        reading, load_reading = prior.compared_with(prior), load_chest
    else:
        prior = create_reference_reading(abdomen, 1)
        reading, load_reading = prior.compared_with(prior).reviewed(LiverReview(prior_is_baseline=True)), load_liver
        assert reading.history.recist
    reading.save(tmp_path / "first")
    load_reading(tmp_path / "first", prior.ct).save(tmp_path / "second")
    assert len(reading.history.visits) == 2
    assert load_reading(tmp_path / "second", prior.ct).history == reading.history


def test_a_saved_reading_is_rejected_for_another_scan_on_the_same_grid(abdomen, tmp_path):
    analyse_chest(create_lung_crop(), [SEED_POINT_LPS_MM], method="mem").save(tmp_path / "chest")
    with pytest.raises(InputError, match="another scan"):
        load_chest(tmp_path / "chest", create_lung_crop(5))
    create_reference_reading(abdomen, 0).save(tmp_path / "liver")
    with pytest.raises(InputError, match="another scan"):
        load_liver(tmp_path / "liver", abdomen.ct.replace_voxels(abdomen.ct.voxels_kji[:, :, ::-1]))


def test_a_loaded_liver_keeps_its_edit_log(abdomen, tmp_path):
    edited = (
        create_reference_reading(abdomen, 2).edited(remove=[2]).reviewed(LiverReview({3: LesionReview(benign=True)}))
    )
    edited.save(tmp_path / "first")
    load_liver(tmp_path / "first", abdomen.ct).save(tmp_path / "again")
    assert load_result_json(tmp_path / "again")["reader_changes"] == ["Lesion 2: removed.", "Lesion 3: marked benign."]


def test_an_edit_withdraws_the_confirmation(abdomen):
    confirmed = create_reference_reading(abdomen, 2).reviewed(LiverReview(confirmed=True))
    assert confirmed.edited(remove=[3]).impression.startswith("Provisional")
    assert confirmed.edited([abdomen.points_lps_mm[2]]).advice.provisional
    assert not confirmed.edited([abdomen.points_lps_mm[0]]).advice.provisional  # On a known tumour: no change.


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_a_removed_label_is_never_reused(abdomen, tmp_path, is_reloaded):
    reading = create_reference_reading(abdomen, 2).edited(remove=[3])
    if is_reloaded:
        reading.save(tmp_path)
        reading = load_liver(tmp_path, abdomen.ct)
    assert [lesion.label for lesion in reading.edited([abdomen.points_lps_mm[2]]).lesions] == [2, 4]


def test_removing_a_lesion_removes_its_match_correction(abdomen, monkeypatch):
    monkeypatch.setattr("lesioncad.api.ct.register_prior_scan", lambda *_: make_alignment())
    prior, review = (
        create_reference_reading(abdomen, 2),
        LiverReview(comparison=FollowUpSettings(corrections=(MatchCorrection(3, 3),))),
    )
    assert prior.compared_with(prior).reviewed(review).edited(remove=[3]).review.comparison.corrections == ()


@pytest.mark.parametrize(
    "review",
    [
        LiverReview(targets=(2, 2)),
        LiverReview(comparison=FollowUpSettings(corrections=(MatchCorrection(2, 2), MatchCorrection(2, 3)))),
        LiverReview(comparison=FollowUpSettings(corrections=(MatchCorrection(2, 2), MatchCorrection(3, 2)))),
    ],
)
def test_a_review_that_repeats_a_label_is_rejected(abdomen, monkeypatch, review):
    monkeypatch.setattr("lesioncad.api.ct.register_prior_scan", lambda *_: make_alignment())
    reading = create_reference_reading(abdomen, 2)
    with pytest.raises(InputError, match="lesion 2 more than once"):
        reading.compared_with(reading).reviewed(review)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"baseline_sum_mm": np.inf}, "baseline_sum_mm is inf"),
        ({"nadir_sum_mm": -1}, "nadir_sum_mm is -1"),
        ({"cut": Cut((0, 0, 0), (0, 0, 0))}, "normal is 0 0 0"),
        ({"cut": Cut((np.nan, 0, 0), (1, 0, 0))}, "not finite"),
    ],
)
def test_an_invalid_number_in_a_liver_review_is_rejected(abdomen, fields, message):
    with pytest.raises(InputError, match=message):
        create_reference_reading(abdomen, 0).reviewed(LiverReview(**fields))


def test_a_solid_part_larger_than_its_nodule_is_rejected():
    review = ChestReview(nodules={1: NoduleReview(density="part-solid", solid_part_mm=65)})
    with pytest.raises(InputError, match=r"Nodule 1 .* cannot be 65 mm"):
        analyse_chest(create_lung_crop(), [SEED_POINT_LPS_MM], method="mem").reviewed(review)


@pytest.fixture
def confirmed_follow_up(abdomen, monkeypatch):
    monkeypatch.setattr("lesioncad.api.ct.register_prior_scan", lambda *_: make_alignment())
    return (
        create_reference_reading(abdomen, 2)
        .compared_with(create_reference_reading(abdomen, 1))
        .reviewed(LiverReview(confirmed=True))
    )


def test_changing_the_prior_withdraws_the_confirmation(abdomen, confirmed_follow_up):
    assert not confirmed_follow_up.advice.provisional
    assert confirmed_follow_up.compared_with(create_reference_reading(abdomen, 2)).advice.provisional


def test_choosing_a_prior_withdraws_the_confirmation(monkeypatch):
    monkeypatch.setattr("lesioncad.api.ct.register_prior_scan", lambda *_: make_alignment())
    reading = analyse_chest(create_lung_crop(), [SEED_POINT_LPS_MM], method="mem").reviewed(ChestReview(confirmed=True))
    assert reading.compared_with(reading).impression.startswith("Provisional")


def test_loaded_follow_up_is_confirmed_only_with_its_own_prior(abdomen, confirmed_follow_up, tmp_path):
    confirmed_follow_up.save(tmp_path)
    loaded = load_liver(tmp_path, abdomen.ct)
    assert loaded.impression.startswith("Provisional")
    assert loaded.compared_with(create_reference_reading(abdomen, 2)).advice.provisional
    assert not loaded.compared_with(create_reference_reading(abdomen, 1)).advice.provisional
    assert not loaded.reviewed(LiverReview(confirmed=True)).advice.provisional


def test_removed_lesion_keeps_its_lifelong_number_in_the_edit_log(abdomen, monkeypatch):
    monkeypatch.setattr("lesioncad.api.ct.register_prior_scan", lambda *_: make_alignment())
    reading = create_reference_reading(abdomen)
    assert reading.compared_with(reading).corrected(NotLiver(3)).edit_log[-1] == "Lesion 3: removed."


@pytest.mark.parametrize(("age_years", "expected"), [(89, 89), (93, None)])
def test_a_deidentified_export_omits_an_age_of_90_or_more(tmp_path, age_years, expected):
    reading = analyse_chest(create_lung_crop(), [SEED_POINT_LPS_MM], method="mem")
    report_path = reading.reviewed(ChestReview(patient=Patient(age_years))).save(tmp_path, identify=False)
    assert load_result_json(tmp_path)["review"]["patient"]["age_years"] == expected
    assert ("89 years" if expected else "90 years or older") in report_path.read_text(encoding="utf-8")
