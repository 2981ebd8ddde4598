"""Trains and compares the lung classifiers on synthetic nodules, of which the large ones have high ratings."""

import csv
from collections import Counter

import numpy as np
import pytest
import SimpleITK
import torch
from scipy import ndimage

from lesioncad.errors import InputError
from lesioncad.evaluation.config import EvaluationConfig
from lesioncad.experiments import lung_classification
from lesioncad.images.volume import crop_to_bounding_box
from lesioncad.lung.analysis import characterise_nodule
from lesioncad.lung.classification.patches import CLASSIFIER_PATCH_SHAPE
from lesioncad.lung.findings import SpiculationClassifier
from lesioncad.models.card import NETWORK_FILE
from lesioncad.models.store import SHIPPED_MODEL_DIRECTORY, SHIPPED_MODELS, ModelStore
from lesioncad.training.config import TrainingConfig
from lesioncad.training.lung import multiscale_cnn, rating_dataset, spiculation
from lesioncad.training.onnx_export import load_onnx_weights
from lesioncad.training.registry import train_models
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid

MODELS = ("nodule-spiculation", "nodule-spiculation-snp", "nodule-malignancy", "nodule-anfis")


def create_nodule(diameter_mm, seed=0):
    mask = create_ellipsoid_mask(create_scan_grid((12, 44, 44)), (0, 0, 0), diameter_mm)
    noise = np.random.default_rng(seed).normal(0, 20, mask.grid.shape_kji)
    return mask.replace_voxels(-850 + 880 * ndimage.gaussian_filter(mask.voxels_kji * 1.0, 0.6) + noise), mask


def write_table(directory, case_count):
    rows = []
    for index in range(case_count):
        is_large = index % 2
        for name, volume in zip(("ct", "truth"), create_nodule(5 + 9 * is_large + index / 8, index), strict=True):
            image = SimpleITK.GetImageFromArray(volume.voxels_kji.astype(np.int16))
            image.SetSpacing((0.7, 0.7, 2))
            SimpleITK.WriteImage(image, directory / f"{name}{index}.nrrd")
        rating = "4 5" if is_large else "1 2"
        rows.append(
            {"id": index, "input": f"ct{index}.nrrd", "truth": f"truth{index}.nrrd"}
            | {"split": "train" if index < 12 else "val", "texture": "5 5", "calcification": "6 6"}
            | {"spiculation": rating, "malignancy": rating, "biopsy": "benign" if is_large else "malignant"}
        )
    with (directory / "cases.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return directory / "cases.csv"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("nodules"), 22)


@pytest.fixture(autouse=True)
def _use_fastest_segmentation(monkeypatch):
    monkeypatch.setattr(rating_dataset, "Method", [rating_dataset.Method.MEM])


def test_custom_classifiers_learn_the_tables_labels(table, tmp_path):
    train_models("nodule", MODELS, TrainingConfig(table, tmp_path, "Drawn.", training_minutes=0.01, biopsy_labels=True))
    models = ModelStore(tmp_path)
    for classifier in SpiculationClassifier:
        small, large = (
            characterise_nodule(ct, crop_to_bounding_box(mask), 1, classifier, models)
            for ct, mask in (create_nodule(5.5), create_nodule(15))
        )
        assert small.spiculation_probability < 0.5 < large.spiculation_probability
    # The biopsies contradict the ratings, and the shipped model.
    assert small.malignancy_probability > 0.5 > large.malignancy_probability
    assert large.anfis_memberships["T1"] > 0.5
    assert "biopsy" in models.load_card("nodule-malignancy").predicts
    assert models.load_card("nodule-spiculation").data == "12 nodules of 12 patients. Drawn."


def test_class_with_too_few_patients_is_rejected(tmp_path):
    with pytest.raises(InputError, match="spiculation, the rarer class has 2 patients"):
        spiculation.train_spiculation_classifier(TrainingConfig(write_table(tmp_path, 5), tmp_path / "model", ""))


def test_comparison_returns_every_table_and_writes_only_plots(table, tmp_path, monkeypatch):
    monkeypatch.setattr(multiscale_cnn, "_TRAINING_MINUTES", 0.002)
    tables = {
        result_table.file_stem: result_table.rows
        for result_table in lung_classification.compare_lung_classifiers(EvaluationConfig(table, tmp_path))
    }
    assert tables["spiculation"][0]["AUC"].value == tables["malignancy"][0]["AUC"].value == 1
    assert tables["density"][2]["Called solid"] == tables["calcification"][0]["Called not calcified"] == 10
    assert Counter(path.suffix for path in tmp_path.iterdir()) == {".png": 4}


def test_comparison_rejects_the_training_split(table, tmp_path):
    with pytest.raises(InputError, match="another"):
        lung_classification.compare_lung_classifiers(EvaluationConfig(table, tmp_path, "train"))


def test_shipped_cnn_output_equals_torch_output():
    network, batch = multiscale_cnn.MultiScaleCnn().eval(), torch.rand(3, *CLASSIFIER_PATCH_SHAPE)
    load_onnx_weights(network, SHIPPED_MODEL_DIRECTORY / "nodule-malignancy" / NETWORK_FILE)
    np.testing.assert_allclose(
        SHIPPED_MODELS.load_network("nodule-malignancy")(batch.numpy()), network(batch).detach(), atol=1e-4
    )
