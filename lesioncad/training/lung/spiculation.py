"""Trains the `auto` spiculation classifier."""

from lesioncad.datasets.manifest import read_cases
from lesioncad.training.config import TrainingConfig
from lesioncad.training.linear_classifier import fit_linear_classifier, write_calibrated_classifier
from lesioncad.training.lung.rating_dataset import CLASSIFIER_SETTINGS, load_rating_dataset

SPICULATION_OUTPUT_DESCRIPTION = (
    "the probability that radiologists would rate the nodule as spiculated (a mean of 2.5 or more out of 5)"
)


def train_spiculation_classifier(config: TrainingConfig) -> None:
    dataset = load_rating_dataset(config, read_cases(config.table_path, "train"), "spiculation")
    config.progress(0.5, "Cross-validating")
    linear_fit = fit_linear_classifier(dataset, dataset.features)
    method = f"Logistic regression on {len(linear_fit.classifier.weights)} features of size, core, shape and rim."
    write_calibrated_classifier(
        config,
        dataset,
        linear_fit.parameters,
        linear_fit.out_of_fold_logits,
        predicts=SPICULATION_OUTPUT_DESCRIPTION,
        method=method,
        settings=CLASSIFIER_SETTINGS,
    )
