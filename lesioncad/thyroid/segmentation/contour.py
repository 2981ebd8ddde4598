"""Conversion between a mask and the control points of an editable closed curve."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import CubicSpline

from lesioncad.algorithms.shape import extract_boundary_contour
from lesioncad.errors import InputError
from lesioncad.images.ultrasound import FrameMask, Ultrasound
from lesioncad.images.volume import Mask

_POINT_COUNTS = (8, 10, 12, 16, 20, 24, 32)
_TOLERANCE_FRACTION = 0.012
"""The maximum distance between the curve and the mask's contour, as a fraction of the contour's diagonal."""
_SAMPLES_PER_SPAN = 10


def rasterise_contour(ultrasound: Ultrasound, points_xy: ArrayLike, frame_index: int = 0) -> Mask:
    """Return the mask of the pixels whose centres lie inside the closed polygon `points_xy`, without smoothing.

    Pass the points along the displayed curve, or `interpolate_closed_spline` of its control points.
    """
    points = np.asarray(points_xy, float).reshape(-1, 2)
    if len(points) < 3 or not np.isfinite(points).all():
        raise InputError("A closed curve needs at least three points. Place more around the nodule.")
    if not 0 <= frame_index < ultrasound.frame_count:
        raise InputError(f"The curve lies on none of the {ultrasound.frame_count} frames. Draw it on the image.")
    frame_mask = _fill_polygon(points, *ultrasound.screen_grid.shape_kji[1:])
    if not frame_mask.any():
        raise InputError("The curve encloses no part of the image. Draw it around the nodule.")
    return ultrasound.create_mask(frame_index, frame_mask)


def fit_control_points(ultrasound: Ultrasound, mask: Mask) -> NDArray[np.float64]:
    """Return the fewest evenly spaced (x, y) points whose spline follows the contour of `mask`."""
    contour = extract_boundary_contour(ultrasound.extract_largest_slice(mask)[1])
    closed = np.vstack([contour, contour[:1]])
    arc_lengths = np.append(0, np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum())
    tolerance_px = max(1.0, _TOLERANCE_FRACTION * float(np.linalg.norm(np.ptp(contour, axis=0))))
    for point_count in _POINT_COUNTS:
        sample_positions = np.linspace(0, arc_lengths[-1], point_count * _SAMPLES_PER_SPAN, endpoint=False)
        samples = np.column_stack([np.interp(sample_positions, arc_lengths, coordinate) for coordinate in closed.T])
        points = samples[::_SAMPLES_PER_SPAN]
        if np.linalg.norm(interpolate_closed_spline(points) - samples, axis=1).max() <= tolerance_px:
            break
    return points


def interpolate_closed_spline(control_points_xy: ArrayLike) -> NDArray[np.float64]:
    """Return points along the closed cubic spline through `control_points_xy`."""
    points = np.asarray(control_points_xy, float)
    spline = CubicSpline(np.arange(len(points) + 1), np.vstack([points, points[:1]]), bc_type="periodic")
    return np.asarray(spline(np.arange(len(points) * _SAMPLES_PER_SPAN) / _SAMPLES_PER_SPAN))


def _fill_polygon(polygon_xy: NDArray[np.float64], height: int, width: int) -> FrameMask:
    """Fill by the even-odd rule along rows. scikit-image tests every pixel against every edge, too slowly to drag."""
    (x0, y0), (x1, y1) = polygon_xy.T, np.roll(polygon_xy, 1, axis=0).T
    row_y = np.arange(height)[:, None]
    rows, edges = np.nonzero((y0 <= row_y) != (y1 <= row_y))
    crossings_x = x0[edges] + (rows - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
    parity_changes = np.zeros((height, width + 1), bool)
    np.logical_xor.at(parity_changes, (rows, np.ceil(crossings_x).clip(0, width).astype(int)), True)
    return np.asarray(np.logical_xor.accumulate(parity_changes[:, :-1], axis=1))
