"""Simulated follow-up scans with another posture, breath, origin and field of view, and a known transform."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lesioncad.images.masks import iterate_connected_components
from lesioncad.images.volume import Volume
from lesioncad.io.ct import read_ct
from lesioncad.liver.analysis import measure_liver


class SimulatedFollowUp:
    """A random transform of `baseline_ct`. `respiratory_motion_mm` is the displacement of the lowest slices."""

    def __init__(self, baseline_ct, seed=0, respiratory_motion_mm=20.0, rotation_degrees=5.0):
        rng = np.random.default_rng(seed)
        self.baseline_ct = baseline_ct.to_canonical_orientation()
        grid = self.baseline_ct.grid
        self.centre = grid.map_kji_to_lps(np.subtract(grid.shape_kji, 1) / 2)
        self.height_mm = grid.shape_kji[0] * grid.spacing_kji_mm[0]
        self.shift = rng.uniform(-400, 400, 3)
        axis = rng.normal(size=3) * (0.5, 0.5, 1)
        self.rotation = Rotation.from_rotvec(axis / np.linalg.norm(axis) * rotation_degrees, degrees=True).as_matrix()
        self.respiratory_motion_mm = respiratory_motion_mm
        self.waves, self.phases = rng.normal(size=(3, 3)) / 60, rng.uniform(0, 2 * np.pi, 3)

    def map_to_baseline(self, points_lps_mm):
        offsets = (np.asarray(points_lps_mm) - self.shift - self.centre) @ self.rotation
        depth = np.clip(0.5 - offsets[..., 2] / self.height_mm, 0, 1)
        radial_weight = np.exp(-((np.linalg.norm(offsets[..., :2], axis=-1) / 150) ** 4))
        moved = offsets * (1, 1 - 0.002 * self.respiratory_motion_mm, 1) + 4 * np.sin(
            offsets @ self.waves + self.phases
        )
        moved[..., 2] += self.respiratory_motion_mm * depth * radial_weight
        return moved + self.centre

    def map_to_follow_up(self, points_lps_mm):
        points = np.asarray(points_lps_mm) + self.shift
        for _ in range(30):
            points = points + 0.7 * (points_lps_mm - self.map_to_baseline(points))
        return points

    def simulate_scan(self, spacing_kji_mm, height_fractions=(0.0, 1.0), noise_hu=20.0):
        """Return the follow-up scan, which covers `height_fractions` of the baseline's height."""
        grid = self.baseline_ct.grid.create_respaced_grid(spacing_kji_mm)
        grid = grid.crop_to_box(
            (slice(*(round(fraction * grid.shape_kji[0]) for fraction in height_fractions)), slice(None), slice(None))
        )
        matrix = grid.ijk_to_lps.copy()
        matrix[:3, 3] += self.shift
        follow_up_ct = Volume(np.zeros(grid.shape_kji, np.float32), matrix)
        rng, plane = np.random.default_rng(0), np.moveaxis(np.indices((1, *grid.shape_kji[1:])), 0, -1)[0]
        for k, image in enumerate(follow_up_ct.voxels_kji):
            kji = self.baseline_ct.grid.map_lps_to_kji(
                self.map_to_baseline(follow_up_ct.grid.map_kji_to_lps(plane + np.array([k, 0, 0])))
            )
            image[:] = ndimage.map_coordinates(
                self.baseline_ct.voxels_kji, np.moveaxis(kji, -1, 0), order=1, mode="nearest"
            )
            image += rng.normal(0, noise_hu, image.shape)
        return follow_up_ct


def sample_lung_points_lps_mm(ct, stride=97):
    """Return every `stride`-th aerated voxel inside the body."""
    in_plane = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))
    body = ndimage.binary_fill_holes(ct.voxels_kji > -400, in_plane)
    return ct.grid.map_kji_to_lps(np.argwhere(body & (ct.voxels_kji < -600))[::stride])


def read_reference_liver_findings(data_directory, case_id):
    """Return a public scan, and the findings of its reference segmentation."""
    ct, reference = (
        read_ct(data_directory / "liver" / "ct" / f"{case_id}{suffix}.nii.gz") for suffix in ("", "-truth")
    )
    tumours = iterate_connected_components(reference.replace_voxels(reference.voxels_kji == 2), fully_connected=True)
    return ct, measure_liver(
        ct, reference.replace_voxels(reference.voxels_kji > 0), dict(enumerate(tumours, 2))
    ).findings
