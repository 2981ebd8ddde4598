"""A harsh imitation of other scanners' exports, made with other filters than the training augmentations."""

import zlib

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.restoration import denoise_tv_chambolle

from lesioncad.datasets.thyroid import LabelledFrame
from lesioncad.images.ultrasound import convert_to_grey

_CROP_MARGIN_RANGE = (0.1, 0.8)
_WIDTH_RANGE_PX = (300, 750)


def simulate_other_scanner(case: LabelledFrame) -> LabelledFrame:
    """Crop around the box, despeckle, change the grey map, resize and tint, at random but the same for each call."""
    frame_yx, box_xyxy = case.frame, case.box_xyxy
    generator = np.random.default_rng([zlib.crc32(frame_yx.tobytes()), *box_xyxy])
    corners_xy = np.reshape(box_xyxy, (2, 2))
    margins = generator.uniform(*_CROP_MARGIN_RANGE, (2, 2)) * np.ptp(corners_xy, axis=0) * [[-1], [1]]
    (left, top), (right, bottom) = (corners_xy + margins).round().astype(int).clip(0, frame_yx.shape[::-1])
    grey = ndimage.median_filter(frame_yx[top:bottom, left:right], (3, generator.choice([3, 5, 7]))) / 255
    grey = denoise_tv_chambolle(grey, weight=generator.uniform(0.02, 0.12))
    black_level, white_level = generator.uniform(-0.05, 0.1), generator.uniform(0.6, 1.1)
    grey = ((grey - black_level) / (white_level - black_level)).clip(0, 1) ** generator.uniform(0.65, 1.5)
    scale = generator.uniform(*_WIDTH_RANGE_PX) / max(grey.shape)
    size_xy = round(scale * grey.shape[1]), round(scale * grey.shape[0])
    grey = np.asarray(Image.fromarray(grey.astype(np.float32)).resize(size_xy, Image.Resampling.BICUBIC)).clip(0, 1)
    tinted = np.rint(255 * grey[..., None] ** generator.uniform(0.8, 1.25, 3)).astype(np.uint8)
    nodule, all_nodules = (
        np.asarray(Image.fromarray(mask[top:bottom, left:right]).resize(size_xy))
        for mask in (case.nodule_mask, case.all_nodules_mask)
    )
    x0, y0, x1, y1 = np.rint((corners_xy - (left, top) + 0.5) * scale - 0.5).astype(int).ravel().tolist()
    return LabelledFrame(convert_to_grey(tinted), case.pixel_aspect, nodule, all_nodules, (x0, y0, x1, y1))
