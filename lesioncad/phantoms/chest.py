"""A chest CT with nodules of known size and kind."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from lesioncad.images.grid import FloatArray, Point
from lesioncad.images.resampling import resample_volume
from lesioncad.images.study import Study
from lesioncad.images.volume import Mask, Volume
from lesioncad.phantoms.canvas import CtCanvas, create_axial_grid
from lesioncad.phantoms.torso import create_torso_phantom, sample_organ_points_lps_mm
from lesioncad.phantoms.vessels import paint_vessel_tree

_FIELD_LPS_MM = (-162, -118, -56), (162, 120, 240)
_TERMINAL_BRANCH_COUNT = 900
_SPICULE_COUNT = 26
_VESSEL_CLEARANCE_MM = 3


class PhantomNoduleKind(StrEnum):
    SMOOTH = "smooth"
    SPICULATED = "spiculated"
    GROUND_GLASS = "ground-glass"
    PART_SOLID = "part-solid"
    CALCIFIED = "calcified"


_HU_BY_KIND = {
    PhantomNoduleKind.SMOOTH: 35,
    PhantomNoduleKind.SPICULATED: 35,
    PhantomNoduleKind.GROUND_GLASS: -560,
    PhantomNoduleKind.PART_SOLID: -520,
    PhantomNoduleKind.CALCIFIED: 700,
}


@dataclass(frozen=True)
class PhantomNodule:
    """A sphere. Spicules extend beyond `diameter_mm`; a solid part has half that diameter."""

    centre_lps_mm: Point
    diameter_mm: float
    kind: PhantomNoduleKind = PhantomNoduleKind.SMOOTH


NODULE_SITES_LPS_MM: tuple[Point, ...] = (
    (-70, 10, 140),
    (82, 38, 70),
    (-84, -28, 84),
    (68, -6, 146),
    (-76, 44, 66),
    (74, 36, 116),
)
"""Positions where a nodule of up to 30 mm lies wholly in lung and clear of the others."""

DEFAULT_NODULES = (
    PhantomNodule(NODULE_SITES_LPS_MM[0], 16, PhantomNoduleKind.SPICULATED),
    PhantomNodule(NODULE_SITES_LPS_MM[1], 9),
    PhantomNodule(NODULE_SITES_LPS_MM[2], 14, PhantomNoduleKind.PART_SOLID),
)


@dataclass(frozen=True)
class ChestPhantom:
    ct: Volume
    nodules: tuple[PhantomNodule, ...]
    masks: tuple[Mask, ...]

    @property
    def points_lps_mm(self) -> list[Point]:
        """A seed point in each nodule."""
        return [nodule.centre_lps_mm for nodule in self.nodules]


def create_chest_phantom(
    nodules: Sequence[PhantomNodule] = DEFAULT_NODULES,
    *,
    seed: int = 0,
    spacing_kji_mm: tuple[float, float, float] = (2.0, 0.8, 0.8),
    noise_hu: float = 22.0,
) -> ChestPhantom:
    """Return a CT of both lungs from apex to base. `seed` determines the anatomy, whatever the nodules."""
    rng = np.random.default_rng(seed)
    torso = create_torso_phantom(create_axial_grid(*_FIELD_LPS_MM, (4, 2, 2)), rng)
    grid = create_axial_grid(*_FIELD_LPS_MM, spacing_kji_mm)
    canvas = CtCanvas(resample_volume(torso.ct, grid))
    vessel_opacity, targets = (
        resample_volume(torso.lung_fraction, grid).voxels_kji,
        sample_organ_points_lps_mm(torso.lung_fraction, rng, _TERMINAL_BRANCH_COUNT),
    )
    for nodule in nodules:  # A vessel that touched a nodule would make its ground truth ambiguous.
        radii_mm = [nodule.diameter_mm / 2 + _VESSEL_CLEARANCE_MM] * 3
        box = canvas.get_covering_box(nodule.centre_lps_mm, radii_mm)
        vessel_opacity[box] *= 1 - canvas.compute_fill_fraction(
            canvas.compute_ellipsoid_distance_mm(nodule.centre_lps_mm, radii_mm, box)
        )
    for side in (-1, 1):
        side_targets = targets[(targets[:, 0] - 5) * side > 0]
        for root, branch_targets in (
            ((20 * side, -2, 98), side_targets[::2]),
            ((14 * side, 2, 72), side_targets[1::2]),
        ):
            paint_vessel_tree(canvas, rng, np.array(root), branch_targets, 4.6, 90, vessel_opacity)
    masks = tuple(_paint_nodule(canvas, np.random.default_rng(seed), nodule) for nodule in nodules)
    study = Study(source_name="Chest phantom", slice_thickness_mm=spacing_kji_mm[0])
    return ChestPhantom(replace(canvas.simulate_scan(rng, noise_hu), study=study), tuple(nodules), masks)


def _paint_nodule(canvas: CtCanvas, rng: np.random.Generator, nodule: PhantomNodule) -> Mask:
    radius_mm = nodule.diameter_mm / 2
    directions = rng.normal(size=(_SPICULE_COUNT, 3)) * (1, 1, 0.5)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    tips_mm = radius_mm * rng.uniform(1.4, 2.0, _SPICULE_COUNT)

    def compute_sphere_distance(offsets_mm: FloatArray) -> FloatArray:
        return np.asarray(np.linalg.norm(offsets_mm, axis=-1) - radius_mm)

    def compute_spiculated_distance(offsets_mm: FloatArray) -> FloatArray:
        axial_mm = (offsets_mm @ directions.T).clip(0)
        radial_mm = np.sqrt(((offsets_mm**2).sum(-1, keepdims=True) - axial_mm**2).clip(0))
        return np.asarray(
            np.minimum(compute_sphere_distance(offsets_mm), (radial_mm - 0.2 * (tips_mm - axial_mm) - 0.1).min(axis=-1))
        )

    distance_function, extent_mm = (
        (compute_spiculated_distance, 2 * radius_mm)
        if nodule.kind is PhantomNoduleKind.SPICULATED
        else (compute_sphere_distance, radius_mm)
    )
    mask = canvas.paint_lesion(nodule.centre_lps_mm, extent_mm, distance_function, _HU_BY_KIND[nodule.kind])
    if nodule.kind is PhantomNoduleKind.PART_SOLID:
        canvas.paint_lesion(
            nodule.centre_lps_mm,
            radius_mm,
            lambda offsets: compute_sphere_distance(offsets) + radius_mm / 2,
            _HU_BY_KIND[PhantomNoduleKind.SMOOTH],
        )
    return mask
