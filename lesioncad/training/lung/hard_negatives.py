"""The false peaks of the proposal network in the training scans."""

import numpy as np
import torch
from torch.nn import functional

from lesioncad.models.tiled_inference import SHAPE_MULTIPLE
from lesioncad.training.augmentation.sampling import to_device_tensor
from lesioncad.training.loop import ForwardFunction
from lesioncad.training.lung.arrays import BackgroundScan

_SLAB_SLICES = 96
_LUNG_MARGIN_CELLS = 4


@torch.no_grad()
def find_false_peaks(predict: ForwardFunction, scan: BackgroundScan, spacing_mm: float, peak_count: int) -> np.ndarray:
    """Positions in mm of the highest unannotated local maxima in and around the lungs, at `spacing_mm`."""
    extent_mm = scan.hu.shape * scan.spacing_mm
    shape = (np.ceil(extent_mm / spacing_mm / SHAPE_MULTIPLE).astype(int) * SHAPE_MULTIPLE).tolist()
    mode = "area" if spacing_mm > scan.spacing_mm.max() else "trilinear"
    image = functional.interpolate(to_device_tensor(scan.hu)[None, None], shape, mode=mode)
    logits = torch.cat([predict(slab) for slab in torch.split(image, _SLAB_SLICES, 2)], 2)
    lungs, annotated = (
        functional.adaptive_max_pool3d(to_device_tensor(mask)[None, None], logits.shape[2:])
        for mask in (scan.lungs, scan.annotated)
    )
    searched = functional.max_pool3d(lungs, 2 * _LUNG_MARGIN_CELLS + 1, 1, _LUNG_MARGIN_CELLS) > annotated
    is_peak = searched & (logits == functional.max_pool3d(logits, 3, 1, 1))
    cells = is_peak[0, 0].nonzero()[logits[is_peak].argsort(descending=True)[:peak_count]].cpu().numpy()
    return np.asarray((cells + 0.5) * extent_mm / logits.shape[2:] - scan.spacing_mm / 2)
