"""The size limits for input."""

import math
from collections.abc import Sequence

from lesioncad.errors import InputError

MAX_VOXELS = 2**30
"""4,096 slices of 512 x 512, or 1,024 of 1,024 x 1,024."""
MAX_FILES = 50_000
"""In a directory or an archive."""


def validate_voxel_count(shape: Sequence[int], source_name: str) -> None:
    """Raise InputError if a header's `shape` exceeds `MAX_VOXELS`. Call it before allocating the array."""
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{source_name} declares {' x '.join(map(str, shape))} voxels, and the limit is {MAX_VOXELS:,}. "
            "Crop it to the region of interest; if the size is wrong, export it again."
        )
