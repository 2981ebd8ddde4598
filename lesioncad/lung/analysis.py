"""Detection, segmentation and characterisation of the nodules in a chest CT."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from lesioncad.errors import InputError
from lesioncad.guidelines.rounding import round_half_up
from lesioncad.images import measurements
from lesioncad.images.grid import Point
from lesioncad.images.masks import add_disjoint_mask, contains_point, is_duplicate_mask, subtract_masks
from lesioncad.images.measurements import get_slice_thickness_mm
from lesioncad.images.scan_checks import validate_scan
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung.classification import classifiers
from lesioncad.lung.classification.inputs import extract_classifier_inputs
from lesioncad.lung.detection.candidates import DETECTION_MODELS, Candidate, find_candidates, score_point
from lesioncad.lung.findings import (
    MAX_VALIDATED_DIAMETER_MM,
    ChestResult,
    LungNodule,
    Method,
    ScanNotes,
    SpiculationClassifier,
)
from lesioncad.lung.lobes.location import locate_nodule
from lesioncad.lung.lobes.segmentation import get_lobes
from lesioncad.lung.measurement.diameters import measure_diameters, remove_spicules
from lesioncad.lung.measurement.laterality import estimate_laterality
from lesioncad.lung.measurement.spicules import detect_spicules
from lesioncad.lung.segmentation import gvf_snake, mem, network
from lesioncad.lung.segmentation.seed_point import SeedPointRejection, create_seed_point_error, validate_point_in_scan
from lesioncad.lung.segmentation.surroundings import count_dense_continuations
from lesioncad.models.card import ModelCard
from lesioncad.models.names import ANFIS_MODEL, LOBE_MODEL, MALIGNANCY_MODEL, NODULE_SEGMENTATION_MODEL
from lesioncad.models.store import SHIPPED_MODELS, ModelStore
from lesioncad.progress import Progress, ignore_progress

_DETECTION_PROGRESS_FRACTION = 0.7
_MAX_VESSEL_EXTENT_MM, _MAX_VESSEL_SCORE = 30, 0.13
_MIN_COARSE_LESION_MM = 22
"""Smaller lesions are left to the fine pass, which scores them better."""


def segment_nodule(
    ct: Volume, point_lps_mm: Point, method: Method = Method.AUTO, models: ModelStore = SHIPPED_MODELS
) -> Mask:
    """Return the mask of the nodule at `point_lps_mm`, or raise InputError if there is none."""
    validate_point_in_scan(ct, point_lps_mm)
    if method == Method.GVF_SNAKE:
        return gvf_snake.segment_with_gvf_snake(ct, point_lps_mm)
    if method == Method.MEM:
        return mem.segment_with_mem(ct, point_lps_mm)
    mask = network.segment_with_network(ct, point_lps_mm, models)
    if _is_vessel(ct.to_canonical_orientation(), mask, models):
        raise create_seed_point_error(point_lps_mm, SeedPointRejection.VESSEL)
    return mask


def characterise_nodule(
    ct: Volume,
    mask: Mask,
    label: int = 1,
    classifier: SpiculationClassifier = SpiculationClassifier.AUTO,
    models: ModelStore = SHIPPED_MODELS,
    detection_score: float | None = None,
) -> LungNodule:
    """Measure, locate and classify any mask on the grid of `ct`, including one that the reader drew or edited."""
    if not mask.voxels_kji.any():
        raise InputError(f"Nodule {label} has an empty outline. Draw it again or remove it.")
    inputs = extract_classifier_inputs(ct, mask)
    mask, density = inputs.mask, inputs.density_measurement
    thickness_mm, centre_lps_mm = get_slice_thickness_mm(ct), measurements.compute_centre_lps_mm(mask)
    size = measure_diameters(remove_spicules(mask), thickness_mm)  # The classifiers use the size with spicules.
    solid_part = density.solid_part_mask
    nodule = LungNodule(
        label=label,
        centre_lps_mm=centre_lps_mm,
        volume_mm3=measurements.compute_volume_mm3(mask),
        axes=size.axes,
        plane=size.plane,
        axial_axes=size.axial_axes,
        mean_hu=float(ct.get_masked_values(mask).mean(dtype=float)),
        density=density.density,
        solid_axes=measure_diameters(remove_spicules(solid_part), thickness_mm).axes if solid_part else None,
        calcified=density.calcified,
        side=estimate_laterality(ct, centre_lps_mm),
        series_number=ct.study.series_number,
        image_number=measurements.find_image_number(ct, size.axial_axes.long.start_lps_mm),
        spiculation_probability=classifiers.predict_spiculation(inputs, classifier, models),
        spikes=detect_spicules(inputs.mip_margin_maps, inputs.images.mip_grid),
        malignancy_probability=classifiers.predict_malignancy(inputs, models),
        anfis_memberships=classifiers.predict_anfis_memberships(inputs.anfis_inputs, models),
        detection_score=detection_score,
        possibly_truncated=measurements.touches_scan_edge(ct, mask),
        beyond_validated_range=round_half_up(size.axes.long.length_mm) > MAX_VALIDATED_DIAMETER_MM,
        solid_part_range_mm=density.solid_part_range_mm,
    )
    lobes = get_lobes(ct, models)
    return locate_nodule(nodule, mask, lobes.labels) if lobes else nodule


def characterise_scan(ct: Volume, models: ModelStore) -> ScanNotes:
    """Return the notes on `ct` that need no detection."""
    lobes = get_lobes(ct, models)
    return ScanNotes(get_slice_thickness_mm(ct), lobes=lobes.measurements if lobes else ())


def get_lobe_labels(ct: Volume, models: ModelStore) -> Volume | None:
    lobes = get_lobes(ct, models)
    return lobes.labels if lobes else None


def analyse_seed_points(
    ct: Volume,
    points_lps_mm: Sequence[Point],
    method: Method = Method.AUTO,
    classifier: SpiculationClassifier = SpiculationClassifier.AUTO,
    models: ModelStore = SHIPPED_MODELS,
    progress: Progress = ignore_progress,
) -> ChestResult:
    """Segment and characterise the nodule at each point, in order. Two points on one nodule give one nodule."""
    validate_scan(ct)
    masks: list[Mask] = []
    for index, point in enumerate(points_lps_mm):
        progress(index / len(points_lps_mm), f"Outlining nodule {index + 1} of {len(points_lps_mm)}")
        add_disjoint_mask(masks, segment_nodule(ct, point, method, models))
    nodules = tuple(characterise_nodule(ct, mask, label, classifier, models) for label, mask in enumerate(masks, 1))
    notes, lobe_labels = characterise_scan(ct, models), get_lobe_labels(ct, models)
    cards = load_lung_model_cards(method, classifier, models, include_lobes=bool(notes.lobes))
    return ChestResult(nodules, ct.study, notes, method, classifier, cards, masks=tuple(masks), lobe_labels=lobe_labels)


def detect_nodules(
    ct: Volume,
    method: Method = Method.AUTO,
    classifier: SpiculationClassifier = SpiculationClassifier.AUTO,
    models: ModelStore = SHIPPED_MODELS,
    progress: Progress = ignore_progress,
    threshold: float | None = None,
) -> ChestResult:
    """Return the nodules and masses whose detection score reaches `threshold`, by descending score.

    None is the detector's default, and 0 gives every candidate. A lower threshold only appends to the list: the
    labels and masks above it do not change.
    """
    validate_scan(ct)
    models.load_network(NODULE_SEGMENTATION_MODEL)  # A corrupt model must not look like a scan without nodules.
    detections = find_candidates(
        ct, models, lambda fraction, message: progress(fraction * _DETECTION_PROGRESS_FRACTION, message)
    )
    min_score = detections.default_threshold if threshold is None else threshold
    candidates = [candidate for candidate in detections.candidates if candidate.score >= min_score]
    masks: list[Mask] = []
    nodules: list[LungNodule] = []
    for index, candidate in enumerate(candidates):
        remaining_fraction = (1 - _DETECTION_PROGRESS_FRACTION) * (1 - index / len(candidates))
        progress(1 - remaining_fraction, "Outlining and rating")
        if any(contains_point(other, candidate.centre_lps_mm) for other in masks):
            continue
        mask = _segment_candidate(ct, candidate, method, models)
        if mask is None or any(is_duplicate_mask(mask, other) for other in masks):
            continue
        if (remainder := subtract_masks(mask, masks)).voxels_kji.any():
            masks.append(remainder)
            nodules.append(characterise_nodule(ct, remainder, len(masks), classifier, models, candidate.score))
    notes = replace(
        characterise_scan(ct, models),
        lungs_partly_covered=detections.lungs_partly_covered,
        default_threshold=detections.default_threshold,
    )
    cards = load_lung_model_cards(method, classifier, models, include_detection=True, include_lobes=bool(notes.lobes))
    lobe_labels = get_lobe_labels(ct, models)
    return ChestResult(
        tuple(nodules), ct.study, notes, method, classifier, cards, masks=tuple(masks), lobe_labels=lobe_labels
    )


def load_lung_model_cards(
    method: Method,
    classifier: SpiculationClassifier,
    models: ModelStore = SHIPPED_MODELS,
    *,
    include_detection: bool = False,
    include_lobes: bool = False,
) -> tuple[ModelCard, ...]:
    """Return the cards of the models behind a result."""
    names = [*DETECTION_MODELS] if include_detection else []
    if include_lobes:
        names.append(LOBE_MODEL)
    if include_detection or method == Method.AUTO:
        names.append(NODULE_SEGMENTATION_MODEL)
    return (*map(models.load_card, names), *load_classifier_cards(classifier, models))


def load_classifier_cards(classifier: SpiculationClassifier, models: ModelStore) -> tuple[ModelCard, ...]:
    """Return the cards of the models that `characterise_nodule` uses."""
    return tuple(map(models.load_card, [classifiers.SPICULATION_MODELS[classifier], MALIGNANCY_MODEL, ANFIS_MODEL]))


def _segment_candidate(ct: Volume, candidate: Candidate, method: Method, models: ModelStore) -> Mask | None:
    """Return the candidate's mask, or None. The network segments masses, and nodules on which `method` fails."""
    if method != Method.AUTO and candidate.zoom == 1:
        with suppress(InputError):
            return segment_nodule(ct, candidate.centre_lps_mm, method, models)
    try:
        mask = network.segment_with_network(ct, candidate.centre_lps_mm, models, candidate.zoom)
    except InputError:
        return None
    is_small = max(mask.grid.spacing_kji_mm * mask.grid.shape_kji) < _MIN_COARSE_LESION_MM
    return None if candidate.zoom > 1 and is_small else mask


def _is_vessel(canonical_ct: Volume, mask: Mask, models: ModelStore) -> bool:
    """Return whether `mask` continues in two directions and the detector is nearly sure that it is no nodule."""
    return bool(
        max(mask.grid.spacing_kji_mm * mask.grid.shape_kji) <= _MAX_VESSEL_EXTENT_MM
        and count_dense_continuations(canonical_ct, mask) >= 2
        and score_point(canonical_ct, measurements.compute_centre_lps_mm(mask), models) < _MAX_VESSEL_SCORE
    )
