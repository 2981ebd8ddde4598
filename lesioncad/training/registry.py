"""The trainer of every model."""

import shutil
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from lesioncad.models import names
from lesioncad.training.config import TrainingConfig
from lesioncad.training.liver.anatomy import train_couinaud_network, train_vein_network
from lesioncad.training.liver.diameter import train_diameter_network
from lesioncad.training.liver.segmentation import train_liver_network, train_locator_network, train_tumour_network
from lesioncad.training.lung.anfis import train_anfis
from lesioncad.training.lung.detection import train_proposal_network, train_scoring_network
from lesioncad.training.lung.lobes import train_lobe_network
from lesioncad.training.lung.malignancy import train_malignancy_classifier
from lesioncad.training.lung.segmentation import train_nodule_segmentation
from lesioncad.training.lung.spiculation import train_spiculation_classifier
from lesioncad.training.lung.spiculation_snp import train_snp_classifier
from lesioncad.training.thyroid.descriptors import train_descriptor_classifiers
from lesioncad.training.thyroid.segmentation import train_box_network, train_detection_network
from lesioncad.training.thyroid.suspicion import train_suspicion_classifiers

TRAINERS: dict[str, Callable[[TrainingConfig], None]] = {
    names.NODULE_SEGMENTATION_MODEL: train_nodule_segmentation,
    names.PROPOSAL_MODEL: train_proposal_network,
    names.NODULE_SCORING_MODEL: train_scoring_network,
    names.SPICULATION_MODEL: train_spiculation_classifier,
    names.SPICULATION_SNP_MODEL: train_snp_classifier,
    names.MALIGNANCY_MODEL: train_malignancy_classifier,
    names.ANFIS_MODEL: train_anfis,
    names.LOBE_MODEL: train_lobe_network,
    names.LOCATOR_MODEL: train_locator_network,
    names.LIVER_MODEL: train_liver_network,
    names.TUMOUR_MODEL: train_tumour_network,
    names.COUINAUD_MODEL: train_couinaud_network,
    names.VEIN_MODEL: train_vein_network,
    names.DIAMETER_MODEL: train_diameter_network,
    names.THYROID_SEGMENTATION_MODEL: train_box_network,
    names.THYROID_DETECTION_MODEL: train_detection_network,
    names.SUSPICION_MODEL: train_suspicion_classifiers,
    names.DESCRIPTOR_MODEL: train_descriptor_classifiers,
}


def train_models(task: str, model_names: Collection[str], base_config: TrainingConfig) -> None:
    """Train the models of `task` that are in `model_names`, each into `base_config.output_directory / name`.

    Checkpoints are deleted only after the last model, so repeating the call resumes an interrupted run.
    """
    ordered_names = [name for name in names.MODEL_NAMES_BY_TASK[task] if name in model_names]

    def report_progress(index: int, fraction: float, message: str) -> None:
        base_config.progress((index + fraction) / len(ordered_names), f"{ordered_names[index]}: {message}")

    shared_work_directory = base_config.output_directory / f"{task}-cases.work"
    work_directories = [shared_work_directory]
    for index, name in enumerate(ordered_names):
        config = replace(
            base_config,
            output_directory=base_config.output_directory / name,
            shared_work_directory=shared_work_directory,
            progress=partial(report_progress, index),
        )
        TRAINERS[name](config)
        work_directories.append(config.work_directory)
    for directory in work_directories:
        if directory.exists():
            shutil.rmtree(directory)
