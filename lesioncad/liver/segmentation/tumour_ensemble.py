"""The ensemble of the liver network's tumour output and a dedicated tumour network.

Their errors differ, so the weighted mean is more accurate than either.
"""

import numpy as np
from scipy.special import expit

from lesioncad.images.grid import BoolArray, FloatArray
from lesioncad.models.names import TUMOUR_MODEL
from lesioncad.models.store import ModelStore
from lesioncad.models.tiled_inference import run_tiled_inference
from lesioncad.progress import Progress

# Chosen by cross-validation within `train`.
_TUMOUR_NETWORK_WEIGHT = 0.8
_SPATIAL_AXES = (2, 3, 4)


def predict_tumour_ensemble(
    base_probability: FloatArray,
    image_hu: FloatArray,
    liver_mask: BoolArray,
    models: ModelStore,
    progress: Progress,
) -> FloatArray:
    """Return the weighted mean of `base_probability` and the tumour network's output. Valid only in `liver_mask`."""
    # The threshold rises if the whole liver is predicted as tumour, so that the median has at least one voxel.
    parenchyma_hu = np.median(
        image_hu[liver_mask & (base_probability <= max(0.5, float(base_probability[liver_mask].min())))]
    )
    network = models.load_network(TUMOUR_MODEL)

    def predict_with_flip_augmentation(tile_hu: FloatArray) -> FloatArray:
        batch = np.concatenate([tile_hu, np.full_like(tile_hu, parenchyma_hu)], 1)
        flipped_logits = np.flip(network(np.flip(batch, _SPATIAL_AXES)), _SPATIAL_AXES)
        return np.asarray((expit(network(batch)) + expit(flipped_logits)) / 2)

    return np.asarray(
        (1 - _TUMOUR_NETWORK_WEIGHT) * base_probability
        + _TUMOUR_NETWORK_WEIGHT * run_tiled_inference(predict_with_flip_augmentation, image_hu, progress)[0]
    )
