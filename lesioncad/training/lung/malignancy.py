"""Trains the malignancy classifier: a weighted mean of the logits of a multi-scale CNN and a linear classifier."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from lesioncad.datasets.manifest import read_cases
from lesioncad.images.grid import FloatArray
from lesioncad.lung.classification.patches import CLASSIFIER_PATCH_SHAPE
from lesioncad.models.card import NETWORK_FILE
from lesioncad.training.config import TrainingConfig
from lesioncad.training.linear_classifier import (
    FOLD_COUNT,
    compute_validation_auc,
    fit_linear_classifier,
    predict_out_of_fold,
    write_calibrated_classifier,
)
from lesioncad.training.lung.multiscale_cnn import predict_cnn_logits, train_multiscale_cnn
from lesioncad.training.lung.rating_dataset import CLASSIFIER_SETTINGS, load_rating_dataset
from lesioncad.training.onnx_export import export_onnx

_RATING_OUTPUT_DESCRIPTION = (
    "the probability that radiologists would rate the nodule as suspicious rather than benign; not pathology"
)
_BIOPSY_OUTPUT_DESCRIPTION = (
    "the probability that a biopsy would be malignant, among nodules like those that were biopsied for training"
)
_CNN_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0)


def train_malignancy_classifier(config: TrainingConfig) -> None:
    dataset = load_rating_dataset(
        config,
        read_cases(config.table_path, "train"),
        "biopsy" if config.biopsy_labels else "malignancy",
    )
    linear_fit = fit_linear_classifier(dataset, dataset.features)

    def predict_fold_with_cnn(fold: int, is_held_out: NDArray[np.bool_]) -> FloatArray:
        return predict_cnn_logits(
            train_multiscale_cnn(dataset[~is_held_out], _create_fold_config(config, fold)), dataset[is_held_out]
        )

    cnn_logits = predict_out_of_fold(dataset, predict_fold_with_cnn)
    logits_by_weight = {
        weight: weight * cnn_logits + (1 - weight) * linear_fit.out_of_fold_logits for weight in _CNN_WEIGHTS
    }
    cnn_weight = max(logits_by_weight, key=lambda weight: compute_validation_auc(dataset, logits_by_weight[weight]))
    export_onnx(
        train_multiscale_cnn(dataset, _create_fold_config(config, FOLD_COUNT)),
        torch.zeros(1, *CLASSIFIER_PATCH_SHAPE),
        config.output_directory / NETWORK_FILE,
    )
    write_calibrated_classifier(
        config,
        dataset,
        linear_fit.parameters,
        logits_by_weight[cnn_weight],
        predicts=_BIOPSY_OUTPUT_DESCRIPTION if config.biopsy_labels else _RATING_OUTPUT_DESCRIPTION,
        method=f"A multi-scale CNN ({cnn_weight:.0%}) blended with logistic regression on size, core, shape and rim.",
        is_fine_tuned=config.from_shipped,
        settings=CLASSIFIER_SETTINGS | {"cnn_share": cnn_weight},
    )


def _create_fold_config(config: TrainingConfig, index: int) -> TrainingConfig:
    """Return the config of one fold's CNN, or of the final CNN, with its own checkpoint and an equal time budget."""
    return replace(
        config,
        output_directory=config.work_directory / f"network-{index}" / config.model_name,
        training_minutes=config.training_minutes and config.training_minutes / (FOLD_COUNT + 1),
        progress=lambda fraction, message: config.progress((index + fraction) / (FOLD_COUNT + 1), message),
    )
