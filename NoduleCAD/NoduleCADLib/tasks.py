"""The worker tasks of NoduleCAD. Slicer imports this module too, so the analysis is imported inside each task."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lesioncad.follow_up.changes import RecoveredLesions
from lesioncad.images.grid import Point
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung import editing, linking
from lesioncad.lung.findings import ChestFindings, ChestResult, LungNodule, Method, SpiculationClassifier
from lesioncad.lung.follow_up import ChestPrior
from lesioncad.lung.review import ChestReview
from lesioncad.progress import Progress
from lesioncad.report.model import ReportFigure
from lesioncad.worker.common_tasks import ExportOptions, deidentify_findings
from lesioncad.worker.segmentation_data import (
    ImportedLayers,
    SegmentationData,
    SegmentationUpdate,
    build_segmentation_update,
)
from lesioncad.worker.volume_data import VolumeData

if TYPE_CHECKING:
    from lesioncad.models.store import ModelStore

MIN_RULED_DIAMETER_MM = 10
"""Rulers are not drawn across a smaller nodule, which they would hide."""
_FIGURE_SIZE_PX = 420  # Three device pixels for each pixel of the panel.


@dataclass(frozen=True)
class AnalysisOptions:
    method: Method
    classifier: SpiculationClassifier
    modelDirectory: Path | None
    includesWeakCandidates: bool = True
    """Whether a detection also segments the candidates below the default threshold."""

    @property
    def models(self) -> "ModelStore":
        from lesioncad.models.store import ModelStore

        return ModelStore(self.modelDirectory)


@dataclass(frozen=True)
class SeedPointResult:
    label: int
    segmentationUpdate: SegmentationUpdate[ChestFindings]
    supersededLabels: tuple[int, ...] = ()
    """The unreported candidates that the new mask overlaps."""


@dataclass(frozen=True)
class PanelFigure:
    caption: str
    svg: str


def createExampleVolume(_progress: Progress) -> Volume:
    from lesioncad.phantoms.chest import create_chest_phantom

    return create_chest_phantom().ct


def analyseSeedPoints(
    progress: Progress, scan: VolumeData, points_lps_mm: Sequence[Point], options: AnalysisOptions
) -> SegmentationUpdate[ChestFindings]:
    from lesioncad.lung.analysis import analyse_seed_points

    result = analyse_seed_points(scan.ct, points_lps_mm, options.method, options.classifier, options.models, progress)
    return build_segmentation_update(scan, deidentify_findings(result.findings), result.masks_by_label)


def importSegmentation(
    _progress: Progress, scan: VolumeData, layers: ImportedLayers, options: AnalysisOptions
) -> tuple[SegmentationUpdate[ChestFindings], tuple[str, ...]]:
    from lesioncad.lung.importing import import_nodules

    result, editLog = import_nodules(scan.ct, layers.create_segments(), (), options.classifier, options.models)
    return build_segmentation_update(scan, deidentify_findings(result.findings), result.masks_by_label), editLog


def detectNodules(progress: Progress, scan: VolumeData, options: AnalysisOptions) -> SegmentationUpdate[ChestFindings]:
    result = _detectCandidates(progress, scan.ct, options)
    return build_segmentation_update(scan, deidentify_findings(result.findings), result.masks_by_label)


def detectAdditionalNodules(
    progress: Progress,
    scan: VolumeData,
    segmentationData: SegmentationData,
    findings: ChestFindings,
    firstLabel: int,
    options: AnalysisOptions,
    maxScore: float = math.inf,
) -> SegmentationUpdate[ChestFindings]:
    """Add the detected nodules that score below `maxScore` to `segmentationData`, labelled from `firstLabel`."""
    ct, masks = scan.get_ct_with_study(findings.study), segmentationData.masks
    findings = editing.remeasure_nodules(ct, findings, masks, (), options.classifier, options.models)
    detectionResult = _detectCandidates(progress, ct, options)
    nodules = tuple(nodule for nodule in detectionResult.nodules if (nodule.detection_score or 0) < maxScore)
    detectedMasks = tuple(detectionResult.masks_by_label[nodule.label] for nodule in nodules)
    detectionResult = replace(detectionResult, nodules=nodules, masks=detectedMasks)
    result = editing.merge_detections(ct, findings.attach_masks(masks), detectionResult, firstLabel, options.models)
    newMasks = {label: mask for label, mask in result.masks_by_label.items() if label >= firstLabel}
    return build_segmentation_update(scan, deidentify_findings(result.findings), newMasks, segmentationData)


def addNoduleAtPoint(
    _progress: Progress,
    scan: VolumeData,
    segmentationData: SegmentationData,
    findings: ChestFindings,
    request: editing.SeedPointRequest,
    options: AnalysisOptions,
) -> SeedPointResult:
    ct = scan.get_ct_with_study(findings.study)
    addition = editing.add_nodule(
        ct, findings, segmentationData.masks, request, options.method, options.classifier, options.models
    )
    newMasks = {addition.label: addition.mask} if addition.mask else {}
    update = build_segmentation_update(scan, deidentify_findings(addition.findings), newMasks, segmentationData)
    return SeedPointResult(addition.label, update, addition.superseded_labels)


def remeasureLesions(
    _progress: Progress,
    scan: VolumeData,
    segmentationData: SegmentationData,
    findings: ChestFindings,
    changedLabels: set[int],
    options: AnalysisOptions,
) -> ChestFindings:
    ct, masks = scan.get_ct_with_study(findings.study), segmentationData.masks
    return deidentify_findings(
        editing.remeasure_nodules(ct, findings, masks, changedLabels, options.classifier, options.models)
    )


def recoverNodules(
    progress: Progress,
    inputs: tuple[VolumeData, SegmentationData],
    priorInputs: tuple[VolumeData, SegmentationData],
    findings: ChestFindings,
    review: ChestReview,
    prior: ChestPrior,
    options: AnalysisOptions,
) -> tuple[SegmentationUpdate[ChestFindings], RecoveredLesions[ChestFindings, LungNodule]]:
    progress(0.9, "Looking for unmatched nodules")
    (scan, segmentationData), (priorScan, priorData) = inputs, priorInputs
    result = findings.attach_masks(segmentationData.masks)
    recovered = linking.recover_nodules(scan.ct, result, review, priorScan.ct, priorData.masks, prior, options.models)
    return build_segmentation_update(scan, recovered.findings, recovered.masks, segmentationData), recovered


def renderNoduleFigures(
    _progress: Progress,
    scan: VolumeData,
    segmentationData: SegmentationData,
    findings: ChestFindings,
    labels: Collection[int],
) -> dict[int, tuple[PanelFigure, ...]]:
    """Return the report's two close-up figures for each nodule in `labels`."""
    from lesioncad.report.chest.figures import build_nodule_figures
    from lesioncad.report.svg import render_svg

    return {
        nodule.label: tuple(
            PanelFigure(figure.caption, render_svg(_removeObscuringRulers(figure, nodule), _FIGURE_SIZE_PX))
            for figure in build_nodule_figures(scan.ct, nodule, segmentationData.masks[nodule.label])
            if not figure.is_locator
        )
        for nodule in findings.nodules
        if nodule.label in labels and nodule.label in segmentationData.masks
    }


def getLobeMasks(
    _progress: Progress,
    scan: VolumeData,
    segmentationData: SegmentationData,
    labels: Collection[int],
    options: AnalysisOptions,
) -> dict[int, Mask]:
    """Return each lobe's mask by its label, including the nodules in `labels`."""
    from lesioncad.images.label_maps import split_label_map
    from lesioncad.lung.analysis import get_lobe_labels
    from lesioncad.lung.lobes.location import include_lesions

    lobeLabels = get_lobe_labels(scan.ct, options.models)
    noduleMasks = [mask for label, mask in segmentationData.masks.items() if label in labels]
    return split_label_map(include_lesions(scan.ct, lobeLabels, noduleMasks)) if lobeLabels else {}


def exportCase(
    progress: Progress,
    scan: VolumeData,
    segmentationData: SegmentationData,
    findings: ChestFindings,
    review: ChestReview,
    prior: ChestPrior | None,
    options: AnalysisOptions,
    exportOptions: ExportOptions,
    priorScan: VolumeData | None = None,
) -> Path:
    from lesioncad.export.chest import build_chest_bundle
    from lesioncad.lung.analysis import get_lobe_labels

    progress(0.2, "Writing the report")
    ct = scan.get_ct_with_study(findings.study)
    lobeLabels = get_lobe_labels(ct, options.models) if findings.notes.lobes else None
    result = replace(findings.attach_masks(segmentationData.masks), study=ct.study, lobe_labels=lobeLabels)
    return exportOptions.export_bundle(
        build_chest_bundle(
            ct, result, review, prior, edit_log=exportOptions.edit_log, prior_ct=priorScan.ct if priorScan else None
        )
    )


def _removeObscuringRulers(figure: ReportFigure, nodule: LungNodule) -> ReportFigure:
    if nodule.long_axis_mm >= MIN_RULED_DIAMETER_MM or all(line.is_spicule for line in figure.line_overlays):
        return figure
    return replace(figure, caption=nodule.plane.capitalize(), line_overlays=())


def _detectCandidates(progress: Progress, ct: Volume, options: AnalysisOptions) -> ChestResult:
    from lesioncad.lung.analysis import detect_nodules

    threshold = 0 if options.includesWeakCandidates else None
    return detect_nodules(ct, options.method, options.classifier, options.models, progress, threshold)
