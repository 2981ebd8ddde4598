"""Maximum intensity projection: eq. 1 of "Spiculation Sign Recognition in a Pulmonary Nodule Based on
Spiking Neural P Systems" (2020).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_mip(voxels: NDArray[Any], axis: int, slab: slice = slice(None)) -> NDArray[Any]:
    """Return the maximum along `axis` within `slab`. The axis is kept, with length 1."""
    return np.asarray(voxels[(slice(None),) * axis + (slab,)].max(axis, keepdims=True))
