"""The geometry of a plan. It is prepared once for a liver, so that each plan then takes milliseconds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from lesioncad.guidelines.brisbane import SEGMENT_NUMBERS
from lesioncad.images.grid import FloatArray
from lesioncad.images.label_maps import extend_labels, resample_labels, split_label_map
from lesioncad.images.masks import subtract_masks
from lesioncad.images.volume import Mask, Volume
from lesioncad.liver.anatomy.labels import PlanRegion, Vein
from lesioncad.liver.capsule import build_kd_tree, compute_min_distance_mm, list_face_centres_lps_mm
from lesioncad.liver.findings import MM3_PER_ML, LiverResult
from lesioncad.liver.planning.liver_points import SPACING_MM, LiverPoints
from lesioncad.liver.planning.territories import MIN_VEIN_FRACTION, VeinTerritories
from lesioncad.liver.planning.wedge import WedgeShape
from lesioncad.liver.review import Plan

_MIN_TREE_ML = 3.0
# A surgeon follows, and spares, a vein that runs this close to the boundary of a segment.
_SPARED_VEIN_VOXELS = 3
_OUTSIDE_MM = -2 * SPACING_MM


@dataclass(frozen=True)
class Specimen:
    """What a plan removes. Volumes are of parenchyma."""

    remnant_ml: float
    margins_mm: dict[int, float | None]
    """By label, for each lesion that is removed whole. None if no liver is transected."""
    transected_labels: tuple[int, ...]
    disconnected_ml: dict[Vein, float]
    """The part of the remnant that is cut off from each vein whose tree is known."""


@dataclass(frozen=True)
class _Lesion:
    surface_lps_mm: FloatArray
    surface_segments: NDArray[np.uint8]
    """The Couinaud segment at each point of the surface, or 0."""
    wedge: WedgeShape


class SpecimenModel:
    def __init__(self, result: LiverResult) -> None:
        liver_mask, segments = result.liver_mask.to_canonical_orientation(), result.anatomy.segments
        self._is_partial = result.findings.liver.partial
        self._points = points = LiverPoints(liver_mask)
        self._weights_ml = self._compute_weights_ml(subtract_masks(liver_mask, result.lesion_masks))
        self.parenchyma_ml = float(self._weights_ml.sum())
        self._segment_fractions = self._compute_segment_fractions(segments) if segments else {}
        capsule_lps_mm = list_face_centres_lps_mm(Mask(points.in_liver, points.grid.ijk_to_lps))
        self._lesions = {
            lesion.label: _prepare_lesion(mask.to_canonical_orientation(), segments, capsule_lps_mm)
            for lesion, mask in zip(result.findings.lesions, result.lesion_masks, strict=True)
        }
        self._territories: dict[Vein, VeinTerritories] = {}
        self._segments_near_hepatic_nodes: dict[int, NDArray[np.bool_]] = {}
        if veins := result.anatomy.veins:
            coarse_segments = extend_labels(resample_labels(segments, points.grid)).voxels_kji if segments else None
            for vein in Vein:
                fraction = points.compute_fraction(veins.replace_voxels(veins.voxels_kji == vein))
                self._prepare_vein(vein, fraction, coarse_segments)

    def compute_specimen(self, plan: Plan) -> Specimen:
        depth_mm, removed_fraction = self._compute_fields(plan)
        remnant_weights_ml = self._weights_ml * (1 - removed_fraction)
        transection = build_kd_tree(self._points.find_zero_crossings(depth_mm))
        margins_mm: dict[int, float | None] = {}
        transected_labels = []
        for label, lesion in self._lesions.items():
            lesion_depth_mm = self._compute_depth_mm(plan, lesion.surface_lps_mm)
            is_removed = (lesion_depth_mm >= 0) | np.isin(lesion.surface_segments, list(plan.removed_segments))
            if is_removed.all():
                margins_mm[label] = self._compute_margin_mm(lesion, float(lesion_depth_mm.min()), transection)
            elif is_removed.any():
                transected_labels.append(label)
        disconnected_ml = {
            vein: float(
                remnant_weights_ml @ territories.find_disconnected_points(self._find_resected_nodes(plan, vein))
            )
            for vein, territories in self._territories.items()
        }
        return Specimen(float(remnant_weights_ml.sum()), margins_mm, tuple(transected_labels), disconnected_ml)

    def create_label_map(self, plan: Plan) -> Volume:
        """Return `PlanRegion` values on a grid of 2 mm, for display."""
        is_removed = self._compute_fields(plan)[0] > 0
        labels = self._points.to_volume(
            np.where(is_removed, np.uint8(PlanRegion.SPECIMEN), np.uint8(PlanRegion.REMNANT))
        )
        label_map: Volume = labels.replace_voxels(labels.voxels_kji * self._points.in_liver)
        return label_map

    def _compute_margin_mm(self, lesion: _Lesion, depth_mm: float, transection: KDTree) -> float | None:
        """Return the distance to `transection`, or else the lesion's `depth_mm` in the planes and wedges.

        That depth is a lower bound. It is exact where the two agree, and safe if the transection leaves the scan.
        """
        distance_mm = compute_min_distance_mm(transection, lesion.surface_lps_mm)
        if self._is_partial or (depth_mm >= 0 and distance_mm - depth_mm < SPACING_MM / 2):
            return depth_mm
        return distance_mm if transection.n else None

    def _compute_weights_ml(self, mask: Mask) -> FloatArray:
        """Return each point's volume of `mask`. The sum is the mask's voxel count times its voxel volume."""
        fraction = self._points.to_field(self._points.compute_fraction(mask)).astype(float)
        volume_ml = np.count_nonzero(mask.voxels_kji) * mask.grid.voxel_volume_mm3 / MM3_PER_ML
        return np.asarray(fraction * (volume_ml / max(fraction.sum(), 1e-9)))

    def _compute_segment_fractions(self, segments: Volume) -> dict[int, FloatArray]:
        """Return, by segment number, the fraction of each point's liver that the segment holds."""
        fractions = {
            number: self._points.to_field(self._points.compute_fraction(mask))
            for number, mask in split_label_map(segments).items()
        }
        total = np.maximum(np.sum(list(fractions.values()), axis=0), 1e-6)
        return {number: fractions.get(number, 0) / total for number in SEGMENT_NUMBERS}

    def _prepare_vein(self, vein: Vein, fraction: FloatArray, coarse_segments: NDArray[Any] | None) -> None:
        if (fraction * self._points.in_liver).sum() * SPACING_MM**3 / MM3_PER_ML < _MIN_TREE_ML:
            return
        # A Couinaud segment is a portal territory by definition. Hepatic veins drain across segments.
        regions = coarse_segments if vein is Vein.PORTAL else None
        self._territories[vein] = VeinTerritories(self._points, fraction, regions)
        if coarse_segments is not None and vein is Vein.HEPATIC:
            is_node, size = fraction > MIN_VEIN_FRACTION, 2 * _SPARED_VEIN_VOXELS - 1
            self._segments_near_hepatic_nodes = {
                number: ndimage.maximum_filter(coarse_segments == number, size)[is_node] for number in SEGMENT_NUMBERS
            }

    def _compute_fields(self, plan: Plan) -> tuple[FloatArray, FloatArray]:
        """Return each point's signed depth in the specimen, and the fraction of it that is removed."""
        depth_mm = self._compute_depth_mm(plan, self._points.lps_mm)
        if plan.removed_segments:
            fraction = sum(self._segment_fractions[number] for number in plan.removed_segments)
            depth_mm = np.maximum(depth_mm, (fraction - 0.5) * SPACING_MM)
        return depth_mm, (0.5 + depth_mm / SPACING_MM).clip(0, 1)

    def _compute_depth_mm(self, plan: Plan, points_lps_mm: FloatArray) -> FloatArray:
        """Return the depth of each point in the plan's planes and wedges."""
        depth_mm = np.full(len(points_lps_mm), _OUTSIDE_MM, np.float32)
        for plane in plan.planes:
            normal = np.divide(plane.normal_lps, np.linalg.norm(plane.normal_lps))
            np.maximum(depth_mm, normal @ plane.origin_lps_mm - points_lps_mm @ normal.astype(np.float32), out=depth_mm)
        for wedge in plan.wedges:
            shape = self._lesions[wedge.label].wedge
            np.maximum(depth_mm, shape.compute_depth_mm(points_lps_mm, wedge.margin_mm, _OUTSIDE_MM), out=depth_mm)
        return depth_mm

    def _find_resected_nodes(self, plan: Plan, vein: Vein) -> NDArray[np.bool_]:
        is_resected = self._compute_depth_mm(plan, self._territories[vein].nodes_lps_mm) > 0
        # An anatomical resection spares the portal pedicles of the segments that stay.
        if plan.removed_segments and vein is Vein.HEPATIC:
            near_segments = self._segments_near_hepatic_nodes
            is_spared = [near_segments[number] for number in SEGMENT_NUMBERS if number not in plan.removed_segments]
            is_resected |= ~np.any(is_spared, axis=0)
        return np.asarray(is_resected)


def _prepare_lesion(mask: Mask, segments: Volume | None, capsule_lps_mm: FloatArray) -> _Lesion:
    surface_lps_mm = list_face_centres_lps_mm(mask)
    faces_kji = mask.grid.map_lps_to_kji(surface_lps_mm).round(1)
    labels = (
        resample_labels(segments, mask.grid).voxels_kji * mask.voxels_kji
        if segments
        else np.zeros(mask.grid.shape_kji, np.uint8)
    )
    # Of a face's two voxels, the one outside the lesion is 0.
    before, after = (np.pad(labels, 1)[*rounded(faces_kji + 1).astype(int).T] for rounded in (np.floor, np.ceil))
    distances_mm = np.linalg.norm(capsule_lps_mm - surface_lps_mm.mean(0), axis=1)
    wedge = WedgeShape(surface_lps_mm, capsule_lps_mm[distances_mm.argmin()])
    return _Lesion(surface_lps_mm.astype(np.float32), np.maximum(before, after), wedge)
