"""One small adult in the portal venous phase, from the neck to below the kidneys, in LPS millimetres."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lesioncad.images.grid import FloatArray, Grid
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Volume
from lesioncad.phantoms.canvas import AIR_HU, CtCanvas, generate_smooth_noise, intersect_smoothly

FAT_HU, MUSCLE_HU, LUNG_HU, LIVER_HU, BLOOD_HU, BONE_HU = -100.0, 52.0, -850.0, 108.0, 175.0, 520.0
_HEART = ((22, -32, 42), (56, 46, 46))
_KIDNEYS = (((-62, 46, -118), (29, 26, 54)), ((66, 44, -104), (28, 26, 54)))
_SPLEEN = ((98, 38, -32), (30, 44, 50))
_STOMACH = ((58, -22, -34), (34, 32, 46))
_SPINE_P_MM = 46


@dataclass(frozen=True)
class TorsoPhantom:
    """The anatomy without small vessels or noise, and the fraction of each voxel that is lung or liver."""

    ct: Volume
    lung_fraction: Volume
    liver_fraction: Volume


def create_torso_phantom(grid: Grid, rng: np.random.Generator) -> TorsoPhantom:
    canvas = CtCanvas(Volume(np.full(grid.shape_kji, AIR_HU, np.float32), grid.ijk_to_lps))
    coarse = grid.create_respaced_grid((9, 9, 9))
    perturbation = resample_volume(
        Volume(generate_smooth_noise(rng, coarse.shape_kji, 1.3), coarse.ijk_to_lps), grid
    ).voxels_kji
    cavity = _paint_body_wall(canvas, perturbation)
    x, y, z = canvas.get_coordinates_lps_mm()
    domes = [top - (x - side) ** 2 / 130 - (y + 8) ** 2 / 130 for side, top in ((-58, 36), (62, 22))]
    above_diaphragm = (z - np.maximum(*domes).clip(-45)) * 0.8
    lungs = intersect_smoothly(cavity, -above_diaphragm, 6)
    lungs = intersect_smoothly(lungs, -_compute_mediastinum_distance(canvas) + perturbation, 14)
    canvas.paint_shape(lungs, LUNG_HU + 0.25 * y + 9 * perturbation)
    abdomen = intersect_smoothly(cavity + 1, above_diaphragm + 3, 10)
    _paint_gut(canvas, rng, abdomen + 2 * perturbation)
    liver = _compute_liver_distance(canvas, abdomen, perturbation)
    canvas.paint_shape(liver - 2.5, np.where(abdomen < 0, np.float32(FAT_HU), canvas.hu))
    canvas.paint_shape(liver, LIVER_HU + 2 * perturbation)
    _paint_heart_and_great_vessels(canvas)
    _paint_spine(canvas)
    ct = Volume(canvas.hu, grid.ijk_to_lps)
    return TorsoPhantom(
        ct,
        ct.replace_voxels(canvas.compute_fill_fraction(lungs)),
        ct.replace_voxels(canvas.compute_fill_fraction(liver)),
    )


def sample_organ_points_lps_mm(organ_fraction: Volume, rng: np.random.Generator, point_count: int) -> FloatArray:
    """Return `point_count` random voxel centres that lie wholly in the organ."""
    indices = rng.choice(np.flatnonzero(organ_fraction.voxels_kji == 1), point_count, replace=False)
    return organ_fraction.grid.map_kji_to_lps(np.column_stack(np.unravel_index(indices, organ_fraction.grid.shape_kji)))


def _paint_body_wall(canvas: CtCanvas, perturbation: FloatArray) -> FloatArray:
    """Paint skin, fat, muscle and ribs, and return the signed distance of the cavity that they enclose."""
    x, y, z = canvas.get_coordinates_lps_mm()
    skin = ((np.abs(x / 156) ** 2.5 + np.abs(y / 112) ** 2.5) ** 0.4 - 1) * 125 + 0.7 * perturbation
    canvas.paint_shape(skin, 10)
    canvas.paint_shape(skin + 2, FAT_HU)
    narrowing = np.sqrt((1 - ((z - 30).clip(0) / 200) ** 2.6).clip(0.02))
    cross_section = (np.abs(x / 130) ** 2.4 + np.abs((y + 2 - 14 * (1 - narrowing)) / 88) ** 2.4) ** (1 / 2.4)
    rib_cage = (cross_section - narrowing) * 105 + (z - 222).clip(0)
    beside_spine = np.hypot(x / 1.05, (y - _SPINE_P_MM - 32) / 1.75) - 31
    cavity = intersect_smoothly(rib_cage, -beside_spine, 18)
    canvas.paint_shape(np.maximum(skin + 11 + perturbation, 0.5 - cavity), MUSCLE_HU + 4 * perturbation)
    canvas.paint_shape(np.maximum(np.abs(rib_cage - 12) - 0.8 - perturbation, skin + 8), FAT_HU)
    # Ribs fall towards the front, where they end in cartilage.
    rib_offset = np.abs((z - 0.42 * y + 0.15 * np.abs(x) + 1.5 * perturbation) % 27 - 13.5)
    ribs = np.hypot(rib_cage - 4.5, rib_offset * 0.6) - 3.8 + (-0.9 * y - z - 70).clip(0) + (-z - 140).clip(0)
    canvas.paint_shape(ribs + (26 - np.abs(x)).clip(0), np.where(y > -62, np.float32(BONE_HU), np.float32(110)))
    canvas.paint_ellipsoid((0, -92, 90), (15, 5, 85), 300)
    canvas.paint_shape(np.maximum(np.abs(y - 114.5 + x * x / 3000) - 1.2, np.abs(x) - 150), 200)  # The table.
    return cavity


def _compute_mediastinum_distance(canvas: CtCanvas) -> FloatArray:
    x, y, _ = canvas.get_coordinates_lps_mm()
    septum = np.abs(x - 5) - 3 - 25 * np.exp(-(((y - 5) / 52) ** 4))
    return -intersect_smoothly(-septum, 3 - canvas.compute_ellipsoid_distance_mm(*_HEART), 16)


def _compute_liver_distance(canvas: CtCanvas, abdomen: FloatArray, perturbation: FloatArray) -> FloatArray:
    """Return the signed distance of a wedge under the right dome with a thin left lobe, less the adjacent organs."""
    x, y, z = canvas.get_coordinates_lps_mm()
    underside = (0.62 * x + 0.12 * y - z - 58) * 0.8
    inner_face = (y - 2 + 0.62 * x - 1.3 * (-x - 22).clip(0)) * 0.7
    liver = intersect_smoothly(
        intersect_smoothly(abdomen, underside + 2 * perturbation, 14), inner_face + perturbation, 16
    )
    for centre, radii in (_KIDNEYS[0], _STOMACH, _HEART):
        liver = intersect_smoothly(liver, 4 - canvas.compute_ellipsoid_distance_mm(centre, radii), 10)
    porta = canvas.compute_ellipsoid_distance_mm((-22, -16, -72), (34, 20, 36))
    return intersect_smoothly(liver, -porta, 10)


def _paint_gut(canvas: CtCanvas, rng: np.random.Generator, abdomen: FloatArray) -> None:
    inside = canvas.compute_fill_fraction(abdomen + 3)
    for _ in range(16):
        path = rng.uniform((-70, -70, -200), (105, 0, -85)) + rng.normal(0, 15, (4, 3)).cumsum(axis=0)
        radius_mm, content_hu = rng.uniform(8, 13), rng.choice([20, 35, 45, AIR_HU])
        for inset_mm, hu in ((0, 90), (3, content_hu)):
            for start, end in pairwise(path):
                canvas.paint_tube(start, end, radius_mm - inset_mm, hu, inside)
    canvas.paint_tube((-4, -14, -104), (62, 8, -78), 11, 88)  # The pancreas.
    spleen = intersect_smoothly(
        canvas.compute_ellipsoid_distance_mm(*_SPLEEN),
        2 - canvas.compute_ellipsoid_distance_mm((62, 16, -52), (34, 34, 50)),
        8,
    )
    canvas.paint_shape(intersect_smoothly(spleen, abdomen + 1, 6), 122)
    for (left, posterior, superior), radii in _KIDNEYS:
        canvas.paint_ellipsoid((left, posterior, superior), np.add(radii, 5), FAT_HU)
        canvas.paint_ellipsoid((left, posterior, superior), radii, 190)
        canvas.paint_ellipsoid((left, posterior, superior), np.subtract(radii, 7), 140)
        canvas.paint_ellipsoid((0.8 * left, posterior - 9, superior), (17, 11, 26), -60)
    stomach = intersect_smoothly(canvas.compute_ellipsoid_distance_mm(*_STOMACH), abdomen + 2, 6)
    canvas.paint_shape(stomach, 72)
    canvas.paint_shape(
        stomach + 6, np.where(canvas.get_coordinates_lps_mm()[1] < -36, np.float32(AIR_HU), np.float32(15))
    )
    canvas.paint_ellipsoid((-46, -34, -88), (13, 20, 15), 12)  # The gallbladder.


def _paint_heart_and_great_vessels(canvas: CtCanvas) -> None:
    canvas.paint_ellipsoid(*_HEART, FAT_HU)
    canvas.paint_ellipsoid((25, -32, 47), (51, 42, 41), 80)
    canvas.paint_ellipsoid((44, -30, 44), (23, 26, 28), BLOOD_HU + 20)
    canvas.paint_ellipsoid((-2, -38, 46), (24, 31, 33), BLOOD_HU)
    canvas.paint_ellipsoid((16, -2, 66), (28, 17, 20), BLOOD_HU + 20)
    aorta = [(0, -28, 70), (-4, -28, 130), (6, -10, 152), (18, 24, 144), (19, 30, 40), (9, 16, -90), (6, 14, -260)]
    for start, end in pairwise(aorta):
        canvas.paint_tube(start, end, 11, BLOOD_HU)
    canvas.paint_tube((-22, 14, -260), (-22, 6, -70), 10, 135)  # The inferior vena cava.
    canvas.paint_tube((-22, 6, -70), (-18, -4, 30), 10, 145)
    canvas.paint_tube((-2, -18, -100), (-36, -8, -52), 6, BLOOD_HU)  # The portal vein.
    canvas.paint_tube((-2, 4, 300), (-2, 8, 118), 8, AIR_HU)
    for side in (-1, 1):
        canvas.paint_tube((8, -16, 104), (20 * side, -2, 98), 9, BLOOD_HU)
        canvas.paint_tube((-2, 8, 118), (36 * side, 16, 98), 5, AIR_HU)
        canvas.paint_tube((26 * side, 52, -110), (36 * side, 44, -260), 11, MUSCLE_HU)  # The psoas.


def _paint_spine(canvas: CtCanvas) -> None:
    box = canvas.get_covering_box((0, _SPINE_P_MM + 18, 0), (40, 42, 400))
    x, y, z = canvas.get_coordinates_lps_mm(box, (0, _SPINE_P_MM, 0))
    in_disc = canvas.compute_fill_fraction(np.abs(z % 27 - 13.5) - 2.5)
    body = np.hypot(x / 1.15, y) - 16
    canvas.paint_shape(body, BONE_HU - 400 * in_disc, box)
    canvas.paint_shape(body + 2.5, 200 - 120 * in_disc, box)
    canal = np.hypot(x, y - 24) - 8
    processes = np.minimum(np.hypot(x / 8, y - 32 - np.abs(x) / 6), np.hypot(x, (y - 42) / 4)) - 3.5
    canvas.paint_shape(np.minimum(canal - 4, processes + 6 * in_disc), 420, box)
    canvas.paint_shape(canal, 30, box)
