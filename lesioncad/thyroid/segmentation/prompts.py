"""Box prompts for thyroid nodules."""

from collections.abc import Sequence

import numpy as np

from lesioncad.errors import InputError
from lesioncad.images.ultrasound import FrameMask, PixelBox
from lesioncad.images.volume import compute_bounding_box

_MIN_BOX_SIZE_PX = 8
_BOX_MARGIN_FRACTION = 0.075
"""Both methods expect a margin of about this fraction of the nodule's size on each side."""


def clip_box_to_image(box_xyxy: Sequence[float], shape_yx: tuple[int, ...]) -> PixelBox:
    """Return the box, given by any two opposite corners, clipped to the image. Raise InputError if it is unusable."""
    if len(box_xyxy) != 4 or not np.isfinite(box_xyxy).all():
        raise InputError(f"The box is {np.ravel(box_xyxy).tolist()}. Expected four numbers: X0 Y0 X1 Y1, in pixels.")
    corners = np.rint(np.sort(np.reshape(box_xyxy, (2, 2)), axis=0))
    height, width = shape_yx
    clipped = corners.clip(0, [width - 1, height - 1])
    box_text = f"The box {' '.join(f'{value:g}' for value in box_xyxy)}"
    if np.prod(np.ptp(clipped, axis=0) + 1) < np.prod(np.ptp(corners, axis=0) + 1) / 4:
        raise InputError(
            f"{box_text} lies outside the {width} x {height} image. Give pixels, x to the right and y down."
        )
    if np.ptp(clipped, axis=0).min() + 1 < _MIN_BOX_SIZE_PX:
        raise InputError(f"{box_text} is under {_MIN_BOX_SIZE_PX} pixels across. Draw it around the whole nodule.")
    x0, y0, x1, y1 = clipped.astype(int).ravel().tolist()
    return x0, y0, x1, y1


def compute_padded_box(frame_mask: FrameMask) -> list[float]:
    """Return the bounding box of `frame_mask`, with the margin that a reader would leave."""
    rows, columns = compute_bounding_box(frame_mask)
    corners = np.array([[columns.start, rows.start], [columns.stop - 1, rows.stop - 1]])
    return [
        float(value) for value in (corners + np.outer([-1, 1], _BOX_MARGIN_FRACTION * np.ptp(corners, axis=0))).ravel()
    ]
