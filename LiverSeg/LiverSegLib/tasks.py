"""The worker tasks of LiverSeg. Slicer imports this module too, so the analysis is imported inside each task."""

from dataclasses import dataclass, replace
from pathlib import Path

from lesioncad.errors import InputError
from lesioncad.follow_up.changes import RecoveredLesions
from lesioncad.images.grid import Point
from lesioncad.images.masks import contains_point
from lesioncad.images.volume import Mask, Volume, create_label_map
from lesioncad.liver import editing, linking
from lesioncad.liver.anatomy.labels import Boundary
from lesioncad.liver.corrections import Correction, Merge
from lesioncad.liver.findings import PARENCHYMA_LABEL, LiverAnatomy, LiverFindings, LiverLesion, LiverResult
from lesioncad.liver.follow_up import LiverPrior
from lesioncad.liver.resection import ResectionPlanner
from lesioncad.liver.review import LiverReview
from lesioncad.progress import Progress
from lesioncad.worker.common_tasks import ExportOptions, deidentify_findings
from lesioncad.worker.segmentation_data import (
    ImportedLayers,
    SegmentationData,
    SegmentationUpdate,
    build_segmentation_update,
)
from lesioncad.worker.volume_data import VolumeData

type Masks = dict[int, Mask]
type MaskChanges = dict[int, Mask | None]


@dataclass(frozen=True)
class CaseInputs:
    """A case's scan, segments, findings and anatomy, as one task argument."""

    scan: VolumeData
    segmentationData: SegmentationData
    findings: LiverFindings
    couinaudData: SegmentationData | None
    veinData: SegmentationData | None


@dataclass(frozen=True)
class DerivedData:
    findings: LiverFindings
    """With the measurements of the anatomy."""
    landmarks: list[tuple[Boundary, Point]]
    planner: ResectionPlanner | None


def createExampleVolume(_progress: Progress) -> Volume:
    from lesioncad.phantoms.abdomen import create_abdomen_phantom

    return create_abdomen_phantom().ct


def segmentLiver(
    progress: Progress, scan: VolumeData, modelDirectory: Path | None, crf: bool
) -> tuple[SegmentationUpdate[LiverFindings], Masks]:
    """Return the liver with its lesions, and the Couinaud segments."""
    from lesioncad.liver.analysis import segment_and_measure_liver
    from lesioncad.models.store import ModelStore

    result = segment_and_measure_liver(scan.ct, ModelStore(modelDirectory), progress, crf=crf)
    update = build_segmentation_update(scan, deidentify_findings(result.findings), dict(result.get_labelled_masks()))
    return update, _splitLabels(result.anatomy.segments)


def segmentAnatomy(
    progress: Progress, inputs: CaseInputs, vessels: bool, modelDirectory: Path | None
) -> tuple[Masks, Masks, LiverFindings]:
    """Return the veins, the Couinaud segments, which are added if they were missing, and the findings."""
    from lesioncad.liver.analysis import segment_anatomy
    from lesioncad.models.store import ModelStore

    result = segment_anatomy(
        inputs.scan.ct, _buildResult(inputs), ModelStore(modelDirectory), progress, vessels=vessels
    )
    return _splitLabels(result.anatomy.veins), _splitLabels(result.anatomy.segments), result.findings


def moveBoundary(_progress: Progress, inputs: CaseInputs, boundary: Boundary, points_lps_mm: list[Point]) -> Masks:
    from lesioncad.liver.anatomy.boundaries import move_boundary

    if not (segments := _buildResult(inputs).anatomy.segments):
        raise InputError("This case has no Couinaud segments. Segment a scan of the whole liver.")
    return _splitLabels(move_boundary(segments, boundary, points_lps_mm))


def computeCorrection(
    _progress: Progress,
    scan: VolumeData,
    segmentationData: SegmentationData,
    correction: Correction,
    newLabel: int,
    modelDirectory: Path | None,
) -> tuple[MaskChanges, MaskChanges]:
    """Return the masks that `correction` changes, and the changes that undo it."""
    from lesioncad.models.store import ModelStore

    masks = segmentationData.masks
    changes = editing.compute_correction(scan.ct, masks, correction, newLabel, ModelStore(modelDirectory))
    return changes, {label: masks.get(label) for label in changes}


def createMerge(_progress: Progress, segmentationData: SegmentationData, label: int, point_lps_mm: Point) -> Merge:
    for otherLabel, mask in segmentationData.masks.items():
        if otherLabel not in (PARENCHYMA_LABEL, label) and contains_point(mask, point_lps_mm):
            return Merge((label, otherLabel))
    raise InputError("That point is in no other lesion. Click the lesion to merge with the selected one.")


def importSegmentation(
    progress: Progress, scan: VolumeData, layers: ImportedLayers, modelDirectory: Path | None
) -> tuple[SegmentationUpdate[LiverFindings], tuple[str, ...]]:
    from lesioncad.liver.importing import import_liver
    from lesioncad.models.store import ModelStore

    result, editLog = import_liver(scan.ct, layers.create_segments(), (), (), ModelStore(modelDirectory), progress)
    masks = dict(result.get_labelled_masks())
    return build_segmentation_update(scan, deidentify_findings(result.findings), masks), editLog


def addTumour(
    _progress: Progress,
    scan: VolumeData,
    segmentationData: SegmentationData,
    point_lps_mm: Point,
    label: int,
    previousFindings: LiverFindings,
) -> SegmentationUpdate[LiverFindings]:
    newMask = editing.segment_new_lesion(scan.ct, segmentationData.masks, point_lps_mm)
    if newMask is None:
        raise InputError("That lesion is outlined already. Click a missed one, or press Edit to correct this one.")
    findings = _measureFindings(scan, segmentationData.masks | {label: newMask}, previousFindings)
    return build_segmentation_update(scan, findings, {label: newMask}, segmentationData)


def recoverLesions(
    progress: Progress,
    inputs: tuple[VolumeData, SegmentationData],
    priorInputs: tuple[VolumeData, SegmentationData],
    findings: LiverFindings,
    review: LiverReview,
    prior: LiverPrior,
) -> tuple[SegmentationUpdate[LiverFindings], RecoveredLesions[LiverFindings, LiverLesion]]:
    progress(0.9, "Looking for unmatched lesions")
    (scan, segmentationData), (priorScan, priorData) = inputs, priorInputs
    recovered = linking.recover_lesions(
        scan.ct, findings, segmentationData.masks, review, priorScan.ct, priorData.masks, prior
    )
    return build_segmentation_update(scan, recovered.findings, recovered.masks, segmentationData), recovered


def remeasureLesions(
    _progress: Progress, scan: VolumeData, segmentationData: SegmentationData, previousFindings: LiverFindings
) -> LiverFindings:
    return _measureFindings(scan, segmentationData.masks, previousFindings)


def mergeTumourIntoLiver(
    _progress: Progress, scan: VolumeData, segmentationData: SegmentationData, label: int
) -> Mask | None:
    return editing.merge_lesion_into_liver(scan.ct, segmentationData.masks, label)


def computeDerivedData(_progress: Progress, inputs: CaseInputs, needsPlanner: bool) -> DerivedData:
    from lesioncad.liver.anatomy.boundaries import place_landmarks

    result = _buildResult(inputs)
    landmarks = place_landmarks(result.anatomy.segments) if result.anatomy.segments else {}
    return DerivedData(
        result.findings,
        [(boundary, point) for boundary, points in landmarks.items() for point in points],
        ResectionPlanner(result) if needsPlanner else None,
    )


def exportCase(
    progress: Progress,
    inputs: CaseInputs,
    review: LiverReview,
    prior: LiverPrior | None,
    exportOptions: ExportOptions,
    priorScan: VolumeData | None = None,
) -> Path:
    from lesioncad.export.liver import build_liver_bundle

    progress(0.2, "Writing the report")
    ct = inputs.scan.get_ct_with_study(inputs.findings.study)
    result = replace(_buildResult(inputs), findings=replace(inputs.findings, study=ct.study))
    return exportOptions.export_bundle(
        build_liver_bundle(
            ct, result, review, prior, edit_log=exportOptions.edit_log, prior_ct=priorScan.ct if priorScan else None
        )
    )


def _measureFindings(scan: VolumeData, masks: dict[int, Mask], previousFindings: LiverFindings) -> LiverFindings:
    ct = scan.get_ct_with_study(previousFindings.study)
    return deidentify_findings(editing.remeasure_lesions(ct, masks, previousFindings.cards).findings)


def _buildResult(inputs: CaseInputs) -> LiverResult:
    """Return the stored findings with their masks, and with the anatomy measured again."""
    from lesioncad.liver.anatomy.measurement import measure_anatomy

    result = replace(editing.remeasure_lesions(inputs.scan.ct, inputs.segmentationData.masks), findings=inputs.findings)
    return measure_anatomy(result, LiverAnatomy(_joinLabels(inputs.couinaudData), _joinLabels(inputs.veinData)))


def _splitLabels(labels: Volume | None) -> Masks:
    from lesioncad.images.label_maps import split_label_map

    return split_label_map(labels) if labels else {}


def _joinLabels(data: SegmentationData | None) -> Volume | None:
    from lesioncad.liver.mask_operations import compute_union_box

    if not (data and data.masks):
        return None
    grid = data.grid.crop_to_box(compute_union_box(data.grid, list(data.masks.values())))
    return create_label_map(grid, data.masks.items()).to_canonical_orientation()
