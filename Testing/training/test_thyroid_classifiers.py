import csv

import numpy as np
import pytest
from PIL import Image
from skimage.draw import disk
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from lesioncad.datasets.manifest import DatasetCase
from lesioncad.errors import InputError
from lesioncad.evaluation.config import EvaluationConfig
from lesioncad.evaluation.statistics import IntervalEstimate, compute_auc
from lesioncad.experiments import thyroid_classification
from lesioncad.guidelines.tirads import Echogenicity, Focus, Margin, Worksheet
from lesioncad.io.ultrasound import read_ultrasound
from lesioncad.models.names import DESCRIPTOR_MODEL, SUSPICION_MODEL
from lesioncad.models.store import ModelStore
from lesioncad.thyroid.analysis import characterise_thyroid_nodule
from lesioncad.thyroid.classification import classifiers as classification_classifiers
from lesioncad.thyroid.findings import SuspicionClassifier
from lesioncad.training.config import TrainingConfig
from lesioncad.training.registry import train_models
from lesioncad.training.thyroid import descriptors as thyroid_descriptors
from lesioncad.training.thyroid import suspicion
from lesioncad.training.thyroid.features import MASK_SOURCES


def create_case(**columns):
    return DatasetCase("1", "1", None, None, columns)


@pytest.mark.parametrize("classifier", [SuspicionClassifier.SVM, SuspicionClassifier.KNN, SuspicionClassifier.BAYES])
def test_stored_parameters_reproduce_scikit_learns_scores(classifier):
    rng = np.random.default_rng(0)
    rows, test_rows = rng.uniform(0, 9, (100, 5)), rng.uniform(0, 9, (30, 5))
    truth = rows[:, 0] + rng.normal(0, 2, 100) > 4
    standardised, standardised_test_rows = ((features - rows.mean(0)) / rows.std(0) for features in (rows, test_rows))
    if classifier is SuspicionClassifier.SVM:
        expected = (
            SVC(C=2 / len(MASK_SOURCES), gamma=0.1).fit(standardised, truth).decision_function(standardised_test_rows)
        )
    elif classifier is SuspicionClassifier.KNN:
        expected = KNeighborsClassifier(20).fit(standardised, truth).predict_proba(standardised_test_rows)[:, 1]
    else:
        expected = GaussianNB().fit(standardised, truth).predict_log_proba(standardised_test_rows) @ [-1, 1]
    parameters = suspicion.fit_suspicion_classifier(classifier, rows, truth)
    np.testing.assert_allclose(
        classification_classifiers.compute_decision_scores(classifier, parameters, test_rows), expected, atol=1e-9
    )


def test_cross_validation_does_not_leak_patients():
    rng = np.random.default_rng(0)
    patients = np.arange(120).repeat(3)
    vectors, truth = rng.normal(size=(120, 1, 12))[patients], (rng.random(120) > 0.5)[patients]
    held_out_results = suspicion.cross_validate_classifier(SuspicionClassifier.SVM, vectors, truth, patients)
    assert compute_auc(truth, held_out_results[:, 0]) < 0.62
    assert np.abs(held_out_results - 0.5).mean() < 0.12


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(1500, 1, 1)).repeat(4, axis=2)
    risk = 1 / (1 + np.exp(1 - 1.5 * vectors[:, 0, 0]))
    parameters = suspicion.fit_calibrated_classifier(
        SuspicionClassifier.BAYES, vectors, rng.random(1500) < risk, np.arange(1500)
    )
    assert (
        np.abs(
            classification_classifiers.compute_calibrated_probabilities(
                SuspicionClassifier.BAYES, parameters, vectors[:, 0]
            )
            - risk
        ).mean()
        < 0.03
    )


@pytest.mark.parametrize(
    ("category", "columns", "expected"),
    [
        ("margin", {"margins": "ill- defined"}, Margin.ILL_DEFINED),
        ("margin", {"margin": "Extrathyroidal"}, Margin.EXTRATHYROIDAL),
        ("echogenicity", {"echogenicity": "marked hypoechogenicity"}, Echogenicity.VERY_HYPOECHOIC),
        ("foci", {"calcifications": "non"}, ()),
        ("foci", {"foci": "none"}, ()),
        ("foci", {"calcifications": "microcalcifications"}, (Focus.PUNCTATE,)),
        ("foci", {"calcifications": ""}, None),
        ("composition", {"composition": "dense"}, None),
    ],
)
def test_descriptors_are_parsed_from_worksheet_and_ddti_terms(category, columns, expected):
    index = thyroid_descriptors.parse_descriptor_index(create_case(**columns), category)
    assert (None if index < 0 else classification_classifiers.DESCRIPTOR_CLASSES[category][index]) == expected


@pytest.fixture(scope="module")
def custom_models(tmp_path_factory):
    """A table in which the dark nodules are the malignant ones, and margins are random; and its models."""
    directory, rng = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    nodule = np.zeros((70, 70), bool)
    nodule[disk((35, 35), 20)] = True
    Image.fromarray(nodule).save(directory / "truth.png")
    with (directory / "cases.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "split", "input", "truth", "biopsy", "echogenicity", "margin", "composition"])
        for case_index in range(28):
            is_dark = case_index % 2
            grey = rng.normal(120, 12, nodule.shape) * np.where(nodule, 0.4 if is_dark else 1.3, 1)
            Image.fromarray(grey.astype(np.uint8)).save(directory / f"{case_index}.png")
            labels = ("malignant", "hypoechoic", "solid") if is_dark else ("benign", "hyperechoic", "spongiform")
            split, margin = "val" if case_index >= 24 else "train", rng.choice(["smooth", "irregular"])
            table.writerow([case_index, split, f"{case_index}.png", "truth.png", *labels[:2], margin, labels[2]])
    config = TrainingConfig(directory / "cases.csv", directory / "models", "Synthetic.", biopsy_labels=True)
    train_models("thyroid", [SUSPICION_MODEL, DESCRIPTOR_MODEL], config)
    return directory, nodule


@pytest.mark.parametrize(
    ("image", "expected_verdict", "echogenicity"),
    [("26.png", "benign", Echogenicity.HYPERECHOIC), ("27.png", "malignant", Echogenicity.HYPOECHOIC)],
)
def test_biopsy_labels_give_benign_or_malignant_and_only_learnable_descriptors(
    custom_models, image, expected_verdict, echogenicity
):
    directory, pixels = custom_models
    ultrasound = read_ultrasound(directory / image)
    nodule = characterise_thyroid_nodule(
        ultrasound, ultrasound.create_mask(0, pixels), models=ModelStore(directory / "models")
    )
    assert {rating.verdict for rating in nodule.ratings} == {expected_verdict}
    assert "biopsy" in nodule.ratings[0].predicts
    assert nodule.ratings[0].auc > 0.95
    assert nodule.suggested == Worksheet(echogenicity=echogenicity)


def test_table_without_labels_is_rejected(custom_models):
    with pytest.raises(InputError, match="tirads column"):
        suspicion.train_suspicion_classifiers(
            TrainingConfig(custom_models[0] / "cases.csv", custom_models[0] / "other" / "model", "")
        )


def test_comparison_reports_every_classifier(custom_models, tmp_path):
    config = EvaluationConfig(custom_models[0] / "cases.csv", tmp_path, models=ModelStore(custom_models[0] / "models"))
    metrics, _, held_out_results, descriptors = thyroid_classification.compare_thyroid_classifiers(config)
    assert metrics.rows[-1] == {"metric": "AUC", **dict.fromkeys(SuspicionClassifier, IntervalEstimate(1, 1, 1))}
    assert held_out_results.note.startswith("4 outlines of 4 patients")
    assert [row["category"] for row in descriptors.rows if row["suggested"] == "yes"] == ["echogenicity"]
