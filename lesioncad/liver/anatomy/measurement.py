"""Adds the Couinaud segments and the veins to a liver's findings."""

from dataclasses import replace

import numpy as np

from lesioncad.guidelines.brisbane import SEGMENT_NUMBERS
from lesioncad.images.label_maps import resample_labels, split_label_map
from lesioncad.images.volume import Mask, Volume
from lesioncad.liver.anatomy.couinaud import fit_segments_to_liver
from lesioncad.liver.anatomy.labels import Vein
from lesioncad.liver.capsule import build_kd_tree, compute_min_distance_mm, list_face_centres_lps_mm
from lesioncad.liver.findings import MM3_PER_ML, LiverAnatomy, LiverLesion, LiverResult

_MIN_SEGMENT_FRACTION = 0.1


def measure_anatomy(result: LiverResult, anatomy: LiverAnatomy) -> LiverResult:
    """Return `result` with `anatomy`, the segments' volumes, and each lesion's segments and distances to the veins.

    The segments are fitted to the liver's mask, which may have been edited. A partly imaged liver has none.
    """
    findings, segments = result.findings, None
    if anatomy.segments and not findings.liver.partial:
        segments = fit_segments_to_liver(anatomy.segments, result.liver_mask.to_canonical_orientation())
    volumes_ml: tuple[float, ...] = ()
    if segments:
        voxel_ml = segments.grid.voxel_volume_mm3 / MM3_PER_ML
        volumes_ml = tuple(int(np.count_nonzero(segments.voxels_kji == n)) * voxel_ml for n in SEGMENT_NUMBERS)
    vein_masks = split_label_map(anatomy.veins) if anatomy.veins and findings.lesions else {}
    vein_trees = {label: build_kd_tree(list_face_centres_lps_mm(mask)) for label, mask in vein_masks.items()}

    def measure_lesion(lesion: LiverLesion, mask: Mask) -> LiverLesion:
        distances_mm = {
            label: compute_min_distance_mm(tree, list_face_centres_lps_mm(mask)) for label, tree in vein_trees.items()
        }
        if anatomy.veins:  # A vein that lies wholly inside the lesion crosses no surface.
            distances_mm |= dict.fromkeys(np.unique(_get_labels(anatomy.veins, mask)).tolist(), 0.0)
        return replace(
            lesion,
            segments=_list_segments(segments, mask) if segments else (),
            portal_vein_distance_mm=distances_mm.get(Vein.PORTAL),
            hepatic_vein_distance_mm=distances_mm.get(Vein.HEPATIC),
        )

    lesions = tuple(map(measure_lesion, findings.lesions, result.lesion_masks))
    findings = replace(findings, liver=replace(findings.liver, segment_volumes_ml=volumes_ml), lesions=lesions)
    return replace(result, findings=findings, anatomy=LiverAnatomy(segments, anatomy.veins))


def _get_labels(labels: Volume, mask: Mask) -> np.ndarray:
    mask = mask.to_canonical_orientation()
    return np.asarray(resample_labels(labels, mask.grid).voxels_kji[mask.voxels_kji])


def _list_segments(segments: Volume, mask: Mask) -> tuple[int, ...]:
    counts = np.bincount(_get_labels(segments, mask), minlength=len(SEGMENT_NUMBERS) + 1)
    numbers = (number for number in SEGMENT_NUMBERS if counts[number] >= _MIN_SEGMENT_FRACTION * counts.sum())
    return tuple(sorted(numbers, key=lambda number: -counts[number]))
