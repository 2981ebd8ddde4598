"""Painting shapes into a CT volume. A shape is its signed distance in millimetres, negative inside."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lesioncad.images.grid import FloatArray, Grid, IndexBox
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box

AIR_HU = -1000.0
_FULL_BOX = (slice(None),) * 3
_SAMPLES_ACROSS_SLICE = 5


def create_axial_grid(min_lps_mm: ArrayLike, max_lps_mm: ArrayLike, spacing_kji_mm: ArrayLike) -> Grid:
    matrix = np.diag([*np.asarray(spacing_kji_mm, float)[::-1], 1.0])
    matrix[:3, 3] = min_lps_mm
    shape_kji = (np.asarray(max_lps_mm) - np.asarray(min_lps_mm))[::-1] / np.asarray(spacing_kji_mm)
    return Grid(tuple(np.rint(shape_kji).astype(int).tolist()), matrix)


def generate_smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], sigma_px: ArrayLike) -> FloatArray:
    """Return correlated noise of unit variance."""
    noise: FloatArray = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigma_px, mode="wrap")
    return noise / float(noise.std())


def intersect_smoothly(first_distance_mm: FloatArray, second_distance_mm: FloatArray, radius_mm: float) -> FloatArray:
    """Return the signed distance of the intersection of two shapes, with its edge rounded by `radius_mm`."""
    blend = np.maximum(radius_mm - np.abs(first_distance_mm - second_distance_mm), 0)
    return np.asarray(np.maximum(first_distance_mm, second_distance_mm) + blend * blend / (4 * radius_mm))


class CtCanvas:
    """Hounsfield units on an axial grid; later shapes cover earlier ones, with partial-volume edges."""

    def __init__(self, background: Volume) -> None:
        self.grid, self.hu = background.grid, background.voxels_kji
        self._origin_mm, self._spacing_mm = self.grid.ijk_to_lps[:3, 3], self.grid.spacing_kji_mm[::-1]
        self._edge_mm = 1.3 * float(self._spacing_mm[0])
        self._axes_mm = [
            (origin + spacing * np.arange(size)).astype(np.float32)
            for origin, spacing, size in zip(self._origin_mm, self._spacing_mm, self.hu.shape[::-1], strict=True)
        ]

    def get_coordinates_lps_mm(
        self, box: IndexBox = _FULL_BOX, origin_lps_mm: ArrayLike = (0, 0, 0)
    ) -> list[FloatArray]:
        """Return the L, P and S coordinates of the voxels in `box`, as three arrays that broadcast."""
        origin = np.asarray(origin_lps_mm, np.float32)
        x, y, z = (self._axes_mm[axis][box[2 - axis]] - origin[axis] for axis in range(3))
        return [x[None, None], y[None, :, None], z[:, None, None]]

    def get_covering_box(self, centre_lps_mm: ArrayLike, radius_mm: ArrayLike) -> IndexBox:
        centre = (np.asarray(centre_lps_mm) - self._origin_mm) / self._spacing_mm
        radius_voxels = np.divide(radius_mm, self._spacing_mm) + 1.5
        bounds = np.maximum([centre - radius_voxels + 1, centre + radius_voxels + 1], 0).astype(int).T[::-1].tolist()
        return tuple(slice(start, stop) for start, stop in bounds)

    def compute_fill_fraction(self, distance_mm: FloatArray) -> FloatArray:
        """Return the fraction of each voxel that a shape fills."""
        return np.asarray((0.5 - distance_mm / self._edge_mm).clip(0, 1))

    def blend_hu(self, fill_fraction: FloatArray, hu: float | FloatArray, box: IndexBox = _FULL_BOX) -> None:
        self.hu[box] += fill_fraction * (hu - self.hu[box])

    def paint_shape(self, distance_mm: FloatArray, hu: float | FloatArray, box: IndexBox = _FULL_BOX) -> None:
        self.blend_hu(self.compute_fill_fraction(distance_mm), hu, box)

    def compute_ellipsoid_distance_mm(
        self, centre_lps_mm: ArrayLike, radii_mm: ArrayLike, box: IndexBox = _FULL_BOX
    ) -> FloatArray:
        radii = np.asarray(radii_mm, np.float32)
        x, y, z = (
            coordinate / radius
            for coordinate, radius in zip(self.get_coordinates_lps_mm(box, centre_lps_mm), radii, strict=True)
        )
        return np.asarray((np.sqrt(x * x + y * y + z * z) - 1) * radii.min())

    def paint_ellipsoid(self, centre_lps_mm: ArrayLike, radii_mm: ArrayLike, hu: float) -> None:
        box = self.get_covering_box(centre_lps_mm, radii_mm)
        self.paint_shape(self.compute_ellipsoid_distance_mm(centre_lps_mm, radii_mm, box), hu, box)

    def paint_tube(
        self,
        start_lps_mm: ArrayLike,
        end_lps_mm: ArrayLike,
        radius_mm: float,
        hu: float,
        opacity_map: FloatArray | None = None,
    ) -> None:
        """Paint a tube with round ends, weighted by `opacity_map`. One thinner than a slice has less contrast."""
        axis_mm = np.asarray(end_lps_mm, np.float32) - np.asarray(start_lps_mm, np.float32)
        box = self.get_covering_box(np.add(start_lps_mm, axis_mm / 2), np.abs(axis_mm) / 2 + radius_mm)
        x, y, z = self.get_coordinates_lps_mm(box, start_lps_mm)
        position = ((x * axis_mm[0] + y * axis_mm[1] + z * axis_mm[2]) / (axis_mm @ axis_mm)).clip(0, 1)
        half_slice_mm = float(self._spacing_mm[2]) / 2
        z_scale = min(1.0, radius_mm / half_slice_mm + 0.2)
        squared_distances = (
            (x - position * axis_mm[0]) ** 2
            + (y - position * axis_mm[1]) ** 2
            + (z_scale * (z - position * axis_mm[2])) ** 2
        )
        fill_fraction = self.compute_fill_fraction(np.sqrt(squared_distances) - radius_mm) * z_scale
        self.blend_hu(fill_fraction if opacity_map is None else fill_fraction * opacity_map[box], hu, box)

    def paint_lesion(
        self,
        centre_lps_mm: ArrayLike,
        radius_mm: float,
        distance_function: Callable[[FloatArray], FloatArray],
        hu: float,
    ) -> Mask:
        """Paint a shape, averaged across each slice, and return its mask. `distance_function` takes centre offsets."""
        box = self.get_covering_box(centre_lps_mm, radius_mm)
        x, y, z = self.get_coordinates_lps_mm(box, centre_lps_mm)
        depths_mm = ((np.arange(_SAMPLES_ACROSS_SLICE) + 0.5) / _SAMPLES_ACROSS_SLICE - 0.5) * self._spacing_mm[2]
        distances_mm = np.stack(
            [distance_function(np.stack(np.broadcast_arrays(x, y, z + depth), -1)) for depth in depths_mm]
        )
        self.blend_hu(self.compute_fill_fraction(distances_mm).mean(axis=0), hu, box)
        return crop_to_bounding_box(
            Mask(distances_mm[_SAMPLES_ACROSS_SLICE // 2] <= 0, self.grid.crop_to_box(box).ijk_to_lps)
        )

    def simulate_scan(self, rng: np.random.Generator, noise_hu: float) -> Volume:
        """Add correlated noise to the canvas in place, and return it as an int16 CT."""
        _, rows, columns = self.hu.shape
        # Each slice takes a random crop of one large noise field, which is far cheaper than generating its own.
        noise_field = noise_hu * generate_smooth_noise(rng, (2 * rows, 2 * columns), 0.6)
        for image in self.hu:
            top, left = rng.integers((rows, columns))
            image += noise_field[top : top + rows, left : left + columns]
        return Volume(np.rint(self.hu).clip(-1024).astype(np.int16), self.grid.ijk_to_lps)
