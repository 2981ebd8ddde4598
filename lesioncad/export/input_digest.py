"""A digest of the analysed image, which identifies it even if it has no UID and no lesion."""

import hashlib

import numpy as np

from lesioncad.images.ultrasound import Ultrasound
from lesioncad.images.volume import Volume

INPUT_DIGEST_KEY = "input_sha256"
"""Its key in `result.json`. Results of LesionCAD 0.1.0 lack it."""


def compute_input_digest(image: Volume | Ultrasound) -> str:
    """Return a SHA-256 digest that is independent of the file format, the voxel order and the data type.

    It covers every voxel of a CT, in whole HU. Of a cine it covers the first, middle and last frames, since decoding
    every frame would take seconds and speckle makes each one unique.
    """
    if isinstance(image, Ultrasound):
        shape_kji = image.screen_grid.shape_kji
        frame_indices = sorted({0, image.frame_count // 2, image.frame_count - 1})
        planes = [image.get_frame(index) for index in frame_indices]
    else:
        voxels_kji = image.to_canonical_orientation().voxels_kji
        shape_kji, planes = voxels_kji.shape, list(voxels_kji)
    digest = hashlib.sha256(np.array(shape_kji, "<i8").data)
    for plane in planes:
        integers = np.rint(plane).clip(-(2**15), 2**15 - 1) if plane.dtype.kind == "f" else plane
        digest.update(np.ascontiguousarray(integers, "<i2").data)
    return digest.hexdigest()
