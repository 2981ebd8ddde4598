"""The worker tasks of ThyroidUS. Slicer imports this module too, so the analysis is imported inside each task."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.images.grid import FloatArray
from lesioncad.images.ultrasound import GreyFrame, Ultrasound
from lesioncad.images.volume import Mask, Volume
from lesioncad.progress import Progress
from lesioncad.thyroid import editing
from lesioncad.thyroid.findings import Method, SuspicionClassifier, ThyroidResult
from lesioncad.thyroid.follow_up import PriorExam
from lesioncad.thyroid.review import Review
from lesioncad.worker.common_tasks import ExportOptions
from lesioncad.worker.segmentation_data import SegmentationData, SegmentationUpdate, build_segmentation_update
from lesioncad.worker.volume_data import VolumeData
from ThyroidUSLib.ultrasound_data import ImageFindings, createEmptyFindings, createUltrasound, readStudy

EXAMPLE_PIXEL_MM, EXAMPLE_TICKS_MM = 0.1, 10


@dataclass(frozen=True)
class SegmentationPrompts:
    """Prompts in pixels, as in the API. Without any, detection runs on the frame."""

    frameIndex: int = 0
    boxes_xyxy: Sequence[Sequence[float]] = ()
    curves_xy: Sequence[ArrayLike] = ()
    exact_contour_xy: ArrayLike | None = None
    """A closed curve that is rasterised without refinement."""


@dataclass(frozen=True)
class UltrasoundData:
    """A volume with its segmentation and findings, if it has any."""

    scan: VolumeData
    sourceFile: Path | None
    segmentationData: SegmentationData | None = None
    findings: ImageFindings | None = None


def createExampleVolume(_progress: Progress) -> Volume:
    """Return the phantom with a depth scale beside it, as on a scanner's screen."""
    from lesioncad.phantoms.neck import create_neck_phantom

    screen = np.pad(create_neck_phantom(pixel_mm=EXAMPLE_PIXEL_MM).frame_yx, ((0, 0), (0, 90)))
    for y in range(30, len(screen), round(EXAMPLE_TICKS_MM / EXAMPLE_PIXEL_MM)):
        screen[y - 1 : y + 2, -82:-68] = 230
    return Volume(screen[None], np.eye(4))


def readFrames(_progress: Progress, file: Path) -> GreyFrame:
    from lesioncad.io.ultrasound import read_ultrasound

    ultrasound = read_ultrasound(file)
    return np.stack([ultrasound.get_frame(index) for index in range(ultrasound.frame_count)])


def segmentNodules(
    progress: Progress,
    image: UltrasoundData,
    prompts: SegmentationPrompts,
    firstLabel: int,
    editedLabels: Collection[int],
    method: Method,
    modelDirectory: Path | None,
) -> SegmentationUpdate[ImageFindings]:
    """Segment the prompted nodules or, without prompts, detect all. Only a prompt replaces an existing mask."""
    from lesioncad.models.store import ModelStore
    from lesioncad.thyroid.analysis import analyse_frame
    from lesioncad.thyroid.segmentation.contour import rasterise_contour

    findings, models = image.findings or createEmptyFindings(image.scan, image.sourceFile), ModelStore(modelDirectory)
    ultrasound, frameIndex = createUltrasound(image.scan, findings), prompts.frameIndex
    hasPrompt = prompts.exact_contour_xy is not None or bool(prompts.boxes_xyxy or prompts.curves_xy)
    if prompts.exact_contour_xy is None:
        result = analyse_frame(
            ultrasound,
            prompts.boxes_xyxy,
            frameIndex,
            method,
            models=models,
            progress=progress,
            curves_xy=prompts.curves_xy,
        )
        masks, cards = result.masks, result.cards
    else:
        masks, cards = (rasterise_contour(ultrasound, prompts.exact_contour_xy, frameIndex),), ()
    existingMasks = image.segmentationData.masks if image.segmentationData else {}
    newMasks = editing.add_nodules(existingMasks, masks, firstLabel, editedLabels, replace_duplicates=hasPrompt)
    methods = {label: each for label, each in findings.methods.items() if label not in newMasks}
    findings = replace(
        findings,
        methods=methods | (dict.fromkeys(newMasks, method) if cards else {}),
        cards=editing.merge_cards(cards, findings.cards),  # The stored cards reveal a change of models.
        searched_frame=findings.searched_frame if hasPrompt else frameIndex,
    )
    findings = _measureFindings(ultrasound, findings, existingMasks | newMasks, newMasks, modelDirectory)
    return build_segmentation_update(image.scan, findings, newMasks, image.segmentationData)


def remeasureLesions(
    _progress: Progress,
    scan: VolumeData,
    segmentationData: SegmentationData,
    findings: ImageFindings,
    changedLabels: set[int],
    modelDirectory: Path | None,
) -> ImageFindings:
    return _measureFindings(
        createUltrasound(scan, findings), findings, segmentationData.masks, changedLabels, modelDirectory
    )


def interpolateContour(_progress: Progress, points_xy: FloatArray) -> FloatArray:
    from lesioncad.thyroid.segmentation.contour import interpolate_closed_spline

    return interpolate_closed_spline(points_xy)


def fitControlPoints(
    _progress: Progress, scan: VolumeData, segmentationData: SegmentationData, findings: ImageFindings, label: int
) -> FloatArray:
    from lesioncad.thyroid.segmentation.contour import fit_control_points

    return fit_control_points(createUltrasound(scan, findings), segmentationData.masks[label])


def rasteriseContour(
    _progress: Progress,
    scan: VolumeData,
    segmentationData: SegmentationData,
    findings: ImageFindings,
    label: int,
    frameIndex: int,
    points_xy: FloatArray,
) -> Mask:
    from lesioncad.thyroid.segmentation.contour import rasterise_contour

    newMask = rasterise_contour(createUltrasound(scan, findings), points_xy, frameIndex)
    return editing.subtract_other_nodules(newMask, label, segmentationData.masks)


def readExamImages(progress: Progress, directory: Path) -> list[tuple[Path, GreyFrame, FloatArray]]:
    """Return each image's file, frames and `ijk_to_lps`. Frames with a colour overlay or tint stay RGB."""
    from lesioncad.io.ultrasound_exam import read_ultrasound_exam

    images, decodedImages = read_ultrasound_exam(directory), []
    for index, image in enumerate(images):
        progress(index / len(images), f"Reading image {index + 1} of {len(images)}")
        decodedFrames = list(map(image.decode_frame, range(image.frame_count)))
        isRgb = all(frame.pixels.dtype == np.uint8 and frame.pixels.shape[2:] == (3,) for frame in decodedFrames)
        isColour = isRgb and any(np.ptp(frame.pixels, axis=2).any() for frame in decodedFrames)
        pixels = np.stack([frame.pixels if isColour else frame.grey for frame in decodedFrames])
        matrix = np.diag([1, image.layout.pixel_aspect, 1, 1.0])
        decodedImages.append((directory / (image.study.source_name or ""), pixels, matrix))
    return decodedImages


def readPriorExam(_progress: Progress, resultDirectory: Path) -> PriorExam:
    from lesioncad.export.thyroid_loading import read_prior_exam

    return read_prior_exam(resultDirectory)


def exportCase(
    progress: Progress,
    images: Sequence[UltrasoundData],
    review: Review,
    classifier: SuspicionClassifier,
    exportOptions: ExportOptions,
) -> Path:
    """Write one result for all `images`."""
    from lesioncad.export.thyroid import build_thyroid_bundle

    progress(0.2, "Writing the report")
    (ultrasound, result), *others = (_buildResult(image, classifier) for image in images)
    return exportOptions.export_bundle(
        build_thyroid_bundle(ultrasound, result, review, other_images=others, edit_log=exportOptions.edit_log)
    )


def _buildResult(image: UltrasoundData, classifier: SuspicionClassifier) -> tuple[Ultrasound, ThyroidResult]:
    assert image.findings
    assert image.segmentationData
    scan, findings, study = image.scan, image.findings, readStudy(image.scan, image.sourceFile)
    if scan.grid.find_nearest_anatomical_axes() != ((0, 1, 2), (1, 1, 1)):
        study = replace(study, dicom_files=())  # The masks would be flipped relative to the source.
    masks = tuple(image.segmentationData.masks[nodule.label] for nodule in findings.nodules)
    method = Method.RBAC if set(findings.methods.values()) == {Method.RBAC} else Method.AUTO
    result = ThyroidResult(findings.nodules, masks, study, method, classifier, findings.cards, findings.searched_frame)
    return replace(createUltrasound(scan, findings), study=study), result


def _measureFindings(
    ultrasound: Ultrasound,
    findings: ImageFindings,
    masks: dict[int, Mask],
    changedLabels: Collection[int],
    modelDirectory: Path | None,
) -> ImageFindings:
    from lesioncad.models.store import ModelStore

    nodules, cards = editing.remeasure_nodules(
        ultrasound, findings.nodules, findings.cards, masks, changedLabels, ModelStore(modelDirectory)
    )
    methods = {label: method for label, method in findings.methods.items() if label in masks}
    return replace(findings, nodules=nodules, methods=methods, cards=cards)
