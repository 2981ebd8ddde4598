"""`lesioncad train` fine-tunes the shipped networks for three steps on phantoms, and inference loads the result."""

import pytest

from lesioncad.cli.main import main
from lesioncad.evaluation.metrics import compute_dice
from lesioncad.images.masks import compute_mask_dice
from lesioncad.liver.segmentation.cascade import segment_liver
from lesioncad.lung.detection.candidates import MIN_DETECTION_SCORE, Candidate, CandidateDetections
from lesioncad.lung.segmentation.network import segment_with_network
from lesioncad.models.card import NETWORK_FILE, ModelCard
from lesioncad.models.store import SHIPPED_MODEL_DIRECTORY, SHIPPED_MODELS, ModelStore, write_model_card
from lesioncad.thyroid.segmentation.network import segment_box_with_network
from lesioncad.training.config import TrainingConfig
from lesioncad.training.lung import detection

pytestmark = pytest.mark.usefixtures("step_clock", "small_batches")


def fine_tune_models(task, table_path, output_directory, *options):
    assert (
        main(["train", task, table_path, "-o", output_directory, "--from-shipped", "--minutes", "0.03", *options]) == 0
    )
    assert not list(output_directory.glob("*.work")), "prepared cases contain patient images"
    for directory in output_directory.iterdir():
        shipped_weights = (SHIPPED_MODEL_DIRECTORY / directory.name / NETWORK_FILE).read_bytes()
        assert (directory / NETWORK_FILE).read_bytes() != shipped_weights
    return ModelStore(output_directory)


def test_fine_tuned_thyroid_networks_segment_and_keep_the_starting_models_provenance(thyroid_dataset, tmp_path):
    options = "--only", "thyroid-outline", "thyroid-search", "--credit", "Our clinic."
    models, neck = fine_tune_models("thyroid", thyroid_dataset.table_path, tmp_path, *options), thyroid_dataset.phantom
    assert compute_dice(segment_box_with_network(neck.frame_yx, neck.box_xyxy, models), neck.mask_yx) > 0.9
    card, starting_card = models.load_card("thyroid-search"), SHIPPED_MODELS.load_card("thyroid-search")
    assert card.data == f"1 cases of 1 patients. Our clinic. Starting model: {starting_card.data}"
    assert card.method.endswith(
        f"3 steps from the shipped weights. Starting model {starting_card.version}: {starting_card.method}"
    )


def test_fine_tuned_liver_networks_segment(liver_dataset, tmp_path):
    abdomen = liver_dataset.phantom
    liver_mask, tumour_masks = segment_liver(abdomen.ct, fine_tune_models("liver", liver_dataset.table_path, tmp_path))
    assert compute_mask_dice(liver_mask, abdomen.liver_mask) > 0.8
    assert compute_mask_dice(tumour_masks[0], abdomen.masks[0]) > 0.8


def test_fine_tuned_lung_networks_segment_and_hold_out_one_scan(nodule_dataset, tmp_path):
    options = (
        "--scans",
        nodule_dataset.scans_table_path,
        "--only",
        "nodule-outline",
        "nodule-proposals",
        "nodule-search",
    )
    models, chest = fine_tune_models("nodule", nodule_dataset.table_path, tmp_path, *options), nodule_dataset.phantom
    assert "into 1 whole scans" in models.load_card("nodule-search").method
    assert compute_mask_dice(segment_with_network(chest.ct, chest.points_lps_mm[1], models), chest.masks[1]) > 0.6


@pytest.mark.parametrize(
    ("false_scores", "expected_threshold"),
    [([0.7, 0.6, 0.4, 0.3], 0.7), ([], MIN_DETECTION_SCORE)],
)
def test_threshold_allows_one_false_positive_in_two_scans(
    nodule_dataset, tmp_path, monkeypatch, false_scores, expected_threshold
):
    candidates = [Candidate((0, 0, 0), score) for score in false_scores]
    detections = CandidateDetections(candidates=candidates, default_threshold=0.5, lungs_partly_covered=False)
    monkeypatch.setattr(detection, "find_candidates", lambda *_: detections)
    config = TrainingConfig(
        nodule_dataset.table_path,
        tmp_path / "nodule-search",
        "",
        scans_table_path=nodule_dataset.scans_table_path,
        shared_work_directory=nodule_dataset.table_path.with_name("cases.work"),
    )
    write_model_card(config.output_directory, ModelCard("nodule-search", "", "", "", ""))
    detection.select_detection_threshold(config)
    assert ModelStore(tmp_path).load_card("nodule-search").settings == {"threshold": expected_threshold}


@pytest.mark.parametrize(("options", "cause"), [(["--only", "liver"], "'liver'"), ([], "--scans")])
def test_invalid_options_are_rejected_before_any_scan_is_read(tmp_path, capsys, options, cause):
    (table_path := tmp_path / "cases.csv").write_text("id,input,truth\na,missing,missing")
    assert main(["train", "nodule", table_path, "-o", tmp_path / "models", *options]) == 2
    assert cause in capsys.readouterr().err
