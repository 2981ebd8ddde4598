"""Accuracy floors for the shipped networks, on a few `val` cases of real data. They detect a regression, no more."""

import numpy as np

from lesioncad.datasets.ground_truth import (
    compute_consensus_mask,
    read_labelled_ct,
    read_labelled_liver,
    unpack_reader_masks,
)
from lesioncad.datasets.labels import parse_malignancy_label
from lesioncad.datasets.manifest import read_cases
from lesioncad.datasets.thyroid import read_labelled_frame
from lesioncad.evaluation.lung_detection import match_detections, read_reference_findings
from lesioncad.evaluation.lung_segmentation import get_seed_point
from lesioncad.evaluation.metrics import compute_dice
from lesioncad.evaluation.statistics import compute_auc
from lesioncad.images.masks import compute_mask_dice
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.images.volume import create_label_map
from lesioncad.io.ct import read_ct
from lesioncad.liver.segmentation.cascade import segment_liver
from lesioncad.lung.analysis import segment_nodule
from lesioncad.lung.classification.inputs import extract_classifier_inputs
from lesioncad.lung.classification.patches import extract_classifier_patches
from lesioncad.lung.detection.candidates import find_candidates
from lesioncad.models.names import MALIGNANCY_MODEL
from lesioncad.models.store import SHIPPED_MODELS
from lesioncad.thyroid.analysis import detect_thyroid_nodules
from lesioncad.thyroid.segmentation.network import segment_box_with_network


def read_validation_cases(directory):
    return read_cases(directory / "cases.csv", "val")


def read_nodule(case):
    ct, truth = read_labelled_ct(case)
    return ct, ct.replace_voxels(compute_consensus_mask(case, unpack_reader_masks(case, truth)))


def test_nodule_segmentation_dice(real_data):
    dice_values = []
    for case in read_validation_cases(real_data / "nodules")[::12]:
        ct, reference_mask = read_nodule(case)
        dice_values.append(compute_mask_dice(segment_nodule(ct, get_seed_point(case, reference_mask)), reference_mask))
    assert np.mean(dice_values) > 0.84


def test_nodule_proposal_and_scoring_networks_detect_every_required_nodule(real_data):
    case = read_validation_cases(real_data / "chest")[0]
    findings = read_reference_findings(real_data / "chest" / "cases.csv", [case])[case.id]
    result = find_candidates(read_ct(case.input_path), SHIPPED_MODELS)
    detections = [(candidate.centre_lps_mm, candidate.score) for candidate in result.candidates]
    hit_scores, false_scores = match_detections(detections, findings)
    assert min(hit_scores) >= result.default_threshold
    assert sum(score >= result.default_threshold for score in false_scores) <= 3


def test_malignancy_cnn_auc(real_data):
    network, class_labels, logits = SHIPPED_MODELS.load_network(MALIGNANCY_MODEL), [], []
    for case in read_validation_cases(real_data / "nodules")[::3]:
        if not np.isnan(class_label := parse_malignancy_label(case).class_label):
            class_labels.append(class_label)
            logits.append(
                network(extract_classifier_patches(extract_classifier_inputs(*read_nodule(case)).images)).mean()
            )
    assert compute_auc(class_labels, logits) > 0.93


def test_liver_cascade_dice(real_data):
    (case,) = (case for case in read_validation_cases(real_data / "liver") if case.id == "ircad17")
    ct, truth = read_labelled_liver(case)
    liver_mask, tumour_masks = segment_liver(ct, SHIPPED_MODELS)
    labels = create_label_map(ct.grid, [(1, liver_mask), *((2, mask) for mask in tumour_masks)]).voxels_kji
    assert compute_dice(labels > 0, truth.voxels_kji > 0) > 0.95
    assert compute_dice(labels > 1, truth.voxels_kji > 1) > 0.6


def test_thyroid_box_segmentation_dice(real_data):
    frames = map(read_labelled_frame, read_validation_cases(real_data / "thyroid")[::4])
    dice_values = [
        compute_dice(segment_box_with_network(labelled.frame, labelled.box_xyxy, SHIPPED_MODELS), labelled.nodule_mask)
        for labelled in frames
    ]
    assert np.mean(dice_values) > 0.89


def test_thyroid_detection_dice(real_data):
    dice_values = []
    for labelled in map(read_labelled_frame, read_validation_cases(real_data / "thyroid")[::8]):
        ultrasound, predicted_mask = Ultrasound.from_pixels(labelled.frame[None]), np.zeros_like(labelled.nodule_mask)
        for mask in detect_thyroid_nodules(ultrasound):
            predicted_mask |= ultrasound.extract_largest_slice(mask)[1]
        dice_values.append(compute_dice(predicted_mask, labelled.all_nodules_mask))
    assert np.mean(dice_values) > 0.82
