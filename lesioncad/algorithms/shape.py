"""The boundary and shape features of a 2D mask."""

import math

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage.measure import find_contours

from lesioncad.algorithms.arrays import BoolArray, FloatArray


def extract_boundary_contour(mask: BoolArray) -> FloatArray:
    """Return ordered, smoothed (x, y) points around the largest component of a non-empty mask."""
    contour = max(find_contours(np.pad(mask, 1), 0.5, fully_connected="high"), key=compute_polygon_area)[:-1, ::-1] - 1
    # Sigma is proportional to the contour's length, so that the coarser steps of an enlarged image are smoothed too.
    return np.asarray(ndimage.gaussian_filter1d(contour, len(contour) / 150, axis=0, mode="wrap"))


def compute_polygon_area(points: FloatArray) -> float:
    first, second = points.T
    return abs(float(first @ np.roll(second, 1) - second @ np.roll(first, 1))) / 2


def compute_shape_features(mask: BoolArray, pixel_aspect: float = 1.0) -> dict[str, float]:
    """Return shape features by name. Lengths are in pixel widths; `pixel_aspect` is a pixel's height over width.

    The axes are those of the ellipse with the same second moments; its orientation is anticlockwise from x.
    """
    pixel_size = np.array([1, pixel_aspect])
    contour = extract_boundary_contour(mask) * pixel_size
    perimeter = float(np.linalg.norm(contour - np.roll(contour, 1, axis=0), axis=1).sum())
    centres = np.argwhere(mask)[:, ::-1] * pixel_size
    area = len(centres) * pixel_aspect
    moments = np.cov(centres.T, bias=True) + np.diag(pixel_size**2) / 12
    minor, major = (4 * np.sqrt(np.linalg.eigvalsh(moments))).tolist()
    width, height = (np.ptp(centres, axis=0) + pixel_size).tolist()
    return {
        "area_px2": area,
        "perimeter_px": perimeter,
        "area_to_perimeter_px": area / perimeter,
        "major_axis_px": major,
        "minor_axis_px": minor,
        "width_px": width,
        "height_px": height,
        "compactness": perimeter**2 / compute_polygon_area(contour),
        "solidity": compute_polygon_area(contour) / float(ConvexHull(contour).volume),
        "axis_ratio": minor / major,
        "eccentricity": math.sqrt(1 - (minor / major) ** 2),
        "extent": area / (width * height),
        "height_to_width": height / width,
        "orientation_degrees": math.degrees(math.atan2(-2 * moments[0, 1], moments[0, 0] - moments[1, 1]) / 2),
    }
