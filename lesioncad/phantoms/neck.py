"""A transverse ultrasound image of one thyroid lobe with a nodule of known size."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lesioncad.images.grid import FloatArray
from lesioncad.images.volume import compute_bounding_box
from lesioncad.phantoms.canvas import generate_smooth_noise

_WIDTH_MM, _DEPTH_MM = 44.0, 36.0
_GLAND_GREY = 118.0
_NODULE_CENTRE_MM = 22.0, 16.5
_BOX_MARGIN = 0.06


@dataclass(frozen=True)
class NeckPhantom:
    frame_yx: NDArray[np.uint8]
    pixel_mm: float
    mask_yx: NDArray[np.bool_]
    box_xyxy: tuple[int, int, int, int]
    """A loose, inclusive box around the nodule."""


def create_neck_phantom(
    width_mm: float = 17.0, height_mm: float = 12.0, *, echo_ratio: float = 0.55, seed: int = 0, pixel_mm: float = 0.1
) -> NeckPhantom:
    """Return a frame with an elliptical nodule, `echo_ratio` times as bright as the gland, beside the trachea."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[0:_DEPTH_MM:pixel_mm, 0:_WIDTH_MM:pixel_mm]
    shape = y.size, x.size

    def generate_texture(depth_mm: float, lateral_mm: float) -> FloatArray:
        return generate_smooth_noise(rng, shape, (depth_mm / pixel_mm, lateral_mm / pixel_mm))

    grey = _render_anatomy(
        x + 0.35 * generate_texture(1.5, 1.5), y + 0.3 * generate_texture(1.5, 2.5), generate_texture(0.18, 1.6)
    )
    nodule = _compute_ellipse_distance(x, y, _NODULE_CENTRE_MM, (width_mm / 2, height_mm / 2))
    grey = _blend_shape(grey, nodule, echo_ratio * _GLAND_GREY * (1 + 0.12 * generate_texture(0.5, 0.8)))
    grey *= 1 - 0.35 * np.exp(-(((nodule + 0.4) / 0.45) ** 2))  # The halo.
    # Speckle is the envelope of many echoes with random phases; the scanner shows its logarithm.
    speckle = np.log(
        ndimage.gaussian_filter(np.hypot(generate_texture(0.08, 0.25), generate_texture(0.08, 0.25)), 0.06 / pixel_mm)
    )
    grey = (
        grey * np.exp(-(y - 18).clip(0) / 22) + (6 + 0.26 * grey) * speckle + 0.07 * grey * generate_texture(0.4, 0.7)
    )
    rows, columns = compute_bounding_box(nodule <= 0)
    margin_x, margin_y = (round(_BOX_MARGIN * size_mm / pixel_mm) for size_mm in (width_mm, height_mm))
    box = columns.start - margin_x, rows.start - margin_y, columns.stop - 1 + margin_x, rows.stop - 1 + margin_y
    return NeckPhantom(grey.clip(0, 255).astype(np.uint8), pixel_mm, nodule <= 0, box)


def _render_anatomy(x: FloatArray, y: FloatArray, fibres: FloatArray) -> FloatArray:
    """Return the mean brightness of the tissues, `x` mm from the left edge and `y` mm below the skin."""
    # Strap muscles in connective tissue, the sternocleidomastoid, and the longus colli.
    grey = _blend_shape(85 + 24 * fibres, np.abs(y - 5.6) - 2.6, 48 + 15 * fibres)
    grey = _blend_shape(grey, _compute_ellipse_distance(x, y, (2, 7), (11, 4.5)), 42 + 13 * fibres)
    grey = _blend_shape(grey, _compute_ellipse_distance(x, y, (20, 33), (13, 4.5)), 45 + 13 * fibres)
    for depth_mm, brightness in ((0.5, 110), (2.9, 70)):  # Skin and fascia.
        grey += brightness * np.exp(-(((y - depth_mm) / 0.45) ** 2))
    gland = np.minimum(
        _compute_ellipse_distance(x, y, (22.5, 17), (14, 10.5)), _compute_ellipse_distance(x, y, (40, 10.5), (14, 3))
    )
    grey = _blend_shape(grey, gland, _GLAND_GREY) + 45 * np.exp(-((gland / 0.35) ** 2))
    carotid = _compute_ellipse_distance(x, y, (4.8, 19), (3.6, 3.6))
    grey = _blend_shape(_blend_shape(grey, carotid - 0.7, 150), carotid, 10)
    trachea = _compute_ellipse_distance(x, np.minimum(y, 22), (44, 22), (8.5, 8.5))
    grey = _blend_shape(grey, trachea, 30 + 6 * fibres)  # Air casts a shadow.
    return np.asarray(grey + 130 * np.exp(-(((trachea + 1.2) / 0.4) ** 2) - ((x - 44) / 6) ** 2))


def _compute_ellipse_distance(
    x: FloatArray, y: FloatArray, centre_mm: tuple[float, float], radii_mm: tuple[float, float]
) -> FloatArray:
    radius = np.hypot((x - centre_mm[0]) / radii_mm[0], (y - centre_mm[1]) / radii_mm[1])
    return np.asarray((radius - 1) * min(radii_mm))


def _blend_shape(grey: FloatArray, distance_mm: FloatArray, shape_grey: float | FloatArray) -> FloatArray:
    return np.asarray(grey + (0.5 - distance_mm / 0.5).clip(0, 1) * (shape_grey - grey))
