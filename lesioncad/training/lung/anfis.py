"""Trains the ANFIS that maps area, perimeter and eccentricity to T1-T4.

No staged images are available, so real masks and enlarged copies of them are labelled by the TNM size rule.
"""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from lesioncad.algorithms import anfis
from lesioncad.datasets.manifest import read_cases
from lesioncad.guidelines.tnm import classify_t_by_size
from lesioncad.images.grid import FloatArray
from lesioncad.lung.classification.classifiers import T_CATEGORIES
from lesioncad.lung.classification.inputs import ClassifierInputs
from lesioncad.models.card import ModelCard
from lesioncad.models.store import write_model_card
from lesioncad.training.artefacts import write_model_parameters
from lesioncad.training.config import TrainingConfig
from lesioncad.training.lung.rating_dataset import load_classifier_inputs

_ENLARGED_SIZE_RANGE_MM = (20, 110)
_FUZZY_SET_COUNT = 4


def train_anfis(config: TrainingConfig) -> None:
    cases = read_cases(config.table_path, "train")
    inputs, categories = build_scaled_examples(
        [mask_inputs for case_inputs in load_classifier_inputs(config, cases) for mask_inputs in case_inputs],
        config.seed,
    )
    config.progress(0.5, "Hybrid learning")
    system, _ = anfis.fit_anfis(inputs, categories[:, None] + 1.0, _FUZZY_SET_COUNT)
    card = ModelCard(
        name=config.model_name,
        version=write_model_parameters(
            config, asdict(system) | {"input_range": np.array([inputs.min(0), inputs.max(0)])}
        ),
        predicts="how far the whole outline belongs to T1, T2, T3 and T4 by the TNM size rule; not a stage",
        method=f"ANFIS with {len(system.consequents)} Sugeno rules on area, perimeter and eccentricity.",
        data=f"Outlines of {len(cases)} nodules, also enlarged, labelled by their size. {config.data_credit}",
    )
    write_model_card(config.output_directory, card)


def build_scaled_examples(
    classifier_inputs: Sequence[ClassifierInputs], seed: int = 0
) -> tuple[FloatArray, NDArray[np.intp]]:
    """Return ANFIS inputs and indices into `T_CATEGORIES`: first of each mask, then of a randomly scaled copy."""
    inputs = np.array([mask_inputs.anfis_inputs for mask_inputs in classifier_inputs])
    sizes_mm = np.array([mask_inputs.size.axes.long.length_mm for mask_inputs in classifier_inputs])
    enlarged_sizes_mm = np.random.default_rng(seed).permutation(
        np.geomspace(*_ENLARGED_SIZE_RANGE_MM, len(classifier_inputs))
    )
    # Area and perimeter are logarithms, and scale with powers 2 and 1 of the size. Eccentricity is invariant.
    enlarged_inputs = inputs + np.log(enlarged_sizes_mm / sizes_mm)[:, None] * (2, 1, 0)
    categories = [
        T_CATEGORIES.index(classify_t_by_size(size_mm).main_category) for size_mm in (*sizes_mm, *enlarged_sizes_mm)
    ]
    return np.vstack([inputs, enlarged_inputs]), np.array(categories)
