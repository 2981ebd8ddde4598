"""A portal venous CT of the upper abdomen with liver tumours of known size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lesioncad.images.grid import FloatArray, Point
from lesioncad.images.resampling import resample_volume
from lesioncad.images.study import Study
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box
from lesioncad.phantoms.canvas import CtCanvas, create_axial_grid
from lesioncad.phantoms.torso import BLOOD_HU, create_torso_phantom, sample_organ_points_lps_mm
from lesioncad.phantoms.vessels import paint_vessel_tree

_FIELD_LPS_MM = (-168, -126, -185), (168, 126, 70)
_TERMINAL_BRANCH_COUNT = 90
_RIM_ENHANCEMENT_HU = 20


@dataclass(frozen=True)
class PhantomTumour:
    """A sphere whose rim enhances a little more than its core."""

    centre_lps_mm: Point
    diameter_mm: float
    core_hu: float = 45.0


DEFAULT_TUMOURS = (
    PhantomTumour((-88, 12, -32), 38),
    PhantomTumour((-58, -44, -12), 22),
    PhantomTumour((-100, -24, -72), 15),
)


@dataclass(frozen=True)
class AbdomenPhantom:
    ct: Volume
    liver_mask: Mask
    """The whole organ, tumours included."""
    tumours: tuple[PhantomTumour, ...]
    masks: tuple[Mask, ...]

    @property
    def points_lps_mm(self) -> list[Point]:
        """A seed point in each tumour."""
        return [tumour.centre_lps_mm for tumour in self.tumours]


def create_abdomen_phantom(
    tumours: Sequence[PhantomTumour] = DEFAULT_TUMOURS,
    *,
    seed: int = 0,
    spacing_kji_mm: tuple[float, float, float] = (2.5, 1.2, 1.2),
    noise_hu: float = 11.0,
) -> AbdomenPhantom:
    """Return a CT from the lung bases to below the kidneys. `seed` determines the anatomy, whatever the tumours."""
    rng = np.random.default_rng(seed)
    torso = create_torso_phantom(create_axial_grid(*_FIELD_LPS_MM, (3.5, 2, 2)), rng)
    grid = create_axial_grid(*_FIELD_LPS_MM, spacing_kji_mm)
    canvas, liver_fraction = CtCanvas(resample_volume(torso.ct, grid)), resample_volume(torso.liver_fraction, grid)
    for root in ((-36, -8, -52), (-22, -2, 4)):  # The portal vein, then the hepatic veins.
        paint_vessel_tree(
            canvas,
            rng,
            np.array(root),
            sample_organ_points_lps_mm(torso.liver_fraction, rng, _TERMINAL_BRANCH_COUNT),
            5,
            BLOOD_HU,
            liver_fraction.voxels_kji,
        )
    masks = tuple(_paint_tumour(canvas, tumour) for tumour in tumours)
    study = Study(source_name="Abdomen phantom", slice_thickness_mm=spacing_kji_mm[0])
    ct = replace(canvas.simulate_scan(rng, noise_hu), study=study)
    return AbdomenPhantom(
        ct, crop_to_bounding_box(liver_fraction.replace_voxels(liver_fraction.voxels_kji >= 0.5)), tuple(tumours), masks
    )


def _paint_tumour(canvas: CtCanvas, tumour: PhantomTumour) -> Mask:
    radius_mm = tumour.diameter_mm / 2

    def compute_sphere_distance(offsets_mm: FloatArray) -> FloatArray:
        return np.asarray(np.linalg.norm(offsets_mm, axis=-1) - radius_mm)

    mask = canvas.paint_lesion(
        tumour.centre_lps_mm, radius_mm, compute_sphere_distance, tumour.core_hu + _RIM_ENHANCEMENT_HU
    )
    canvas.paint_lesion(
        tumour.centre_lps_mm, radius_mm, lambda offsets: compute_sphere_distance(offsets) / 6 + 0.6, tumour.core_hu
    )
    return mask
