"""ThyroidUS's scripting interface, which the panel also uses."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, override

import slicer
from numpy.typing import ArrayLike
from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.guidelines.tirads import POINTS_BY_CATEGORY
from lesioncad.images.grid import Point
from lesioncad.images.terminology import SegmentType
from lesioncad.report.thyroid.impression import format_thyroid_impression
from lesioncad.slicer_common.job_queue import callInWorker
from lesioncad.slicer_common.logic.base import LesionLogic, LesionRow
from lesioncad.slicer_common.logic.settings import ModuleOption
from lesioncad.slicer_common.scene import segmentations, transform_tracking, volumes
from lesioncad.slicer_common.scene.case_node import getOwnedNodes
from lesioncad.slicer_common.scene.markups import setEndCaption
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.thyroid import editing
from lesioncad.thyroid.advice import ThyroidAdvice, compute_thyroid_advice, merge_view_reviews
from lesioncad.thyroid.findings import Method, SuspicionClassifier, ThyroidNodule
from lesioncad.thyroid.follow_up import PriorExam, attach_prior_exam, get_prior_fields
from lesioncad.thyroid.review import NoduleReview, Plane, Review
from lesioncad.worker.common_tasks import ExportOptions
from lesioncad.worker.segmentation_data import SegmentationData
from lesioncad.worker.volume_data import VolumeData
from ThyroidUSLib import table_rows, tasks
from ThyroidUSLib.scene import contour_editor, exam, exam_images, exam_review, frames, sequences
from ThyroidUSLib.scene.calibration import getCalibrations
from ThyroidUSLib.scene.exam import ThyroidCase
from ThyroidUSLib.scene.source_files import findSourceFile, recordSourceFile
from ThyroidUSLib.tasks import SegmentationPrompts, UltrasoundData
from ThyroidUSLib.ultrasound_data import ImageFindings

type AddedNodules = tuple[ThyroidCase, list[int]]
"""The case, which for a sequence is that of its static copy, and the labels of the new segments."""

METHOD_OPTION = ModuleOption("Method", Method.AUTO)
CLASSIFIER_OPTION = ModuleOption("Classifier", SuspicionClassifier.AUTO)
AS_DRAWN_OPTION = ModuleOption("AsDrawn", False)
_DEFAULT_NAME = re.compile(r"Nodule \d+[a-z]*")


class ThyroidUSLogic(LesionLogic[ImageFindings, Review, ThyroidAdvice]):
    findingsType = ImageFindings
    reviewType = Review
    preloadedModules = ("lesioncad.thyroid.analysis", "lesioncad.io.dicom.ultrasound", "lesioncad.models.onnx_session")

    def process(
        self,
        volumeNode: MrmlNode,
        boxes_xyxy: Sequence[Sequence[float]] = (),
        curves_xy: Sequence[ArrayLike] = (),
        frame: int = 0,
    ) -> ThyroidCase:
        """Segment nodules as `analyse_thyroid` does. Blocks, and replaces any earlier case of `volumeNode`.

        For a sequence's proxy, `frame` is ignored and the browser's selected item is used.
        """
        prompts = SegmentationPrompts(frame, boxes_xyxy, curves_xy)
        case, _labels = self.run(self.segmentNodules(volumeNode, prompts, replaceExisting=True))
        return case

    # The exam's images.

    async def openExam(self, directory: Path) -> list[MrmlNode]:
        """Load every image and clip in `directory` with LesionCAD's own reader, as one exam."""
        volumeNodes = []
        for file, pixels, ijk_to_lps in await callInWorker(tasks.readExamImages, directory):
            className = "vtkMRMLVectorVolumeNode" if pixels.ndim > 3 else "vtkMRMLScalarVolumeNode"
            name = slicer.mrmlScene.GenerateUniqueName(file.stem)
            volumeNodes.append(
                slicer.util.addVolumeFromArray(pixels, volumes.RAS_LPS_FLIP @ ijk_to_lps, name, className)
            )
            recordSourceFile(volumeNodes[-1], file)
        exam_images.joinVolumes(volumeNodes)
        return volumeNodes

    def addImagesToExam(self, volumeNode: MrmlNode, otherVolumeNodes: Sequence[MrmlNode]) -> None:
        """Add volumes, with the rest of their exams, to the exam of `volumeNode`."""
        exam_images.joinVolumes(
            [member for node in (volumeNode, *otherVolumeNodes) for member in exam.getExamVolumes(node)]
        )

    def removeImageFromExam(self, volumeNode: MrmlNode) -> None:
        """Make an image without a DICOM study an exam of its own. The gland and the prior exam stay behind."""
        case = self.getCase(volumeNode)
        if case and exam.hasViewOnOtherImage(case):
            raise InputError(_("A nodule on this image has a view on another. Make it a nodule of its own first."))
        if case and (otherCases := exam.getExamCases(case)[1:]):
            review = replace(self.getReview(case), confirmed=False)
            for otherCase in otherCases:
                self.storeReview(otherCase, replace(review, nodules=otherCase.review.nodules))
            self.storeReview(case, Review(case.review.nodules, guideline=review.guideline))
        exam_images.separateVolume(volumeNode)

    # Segmentation.

    @override
    async def addExampleVolume(self) -> MrmlNode:
        name = _("Example thyroid (ticks {spacing} mm apart)").format(spacing=tasks.EXAMPLE_TICKS_MM)
        return volumes.addVolumeNode(await callInWorker(tasks.createExampleVolume), name)

    @override
    async def analyseVolume(self, volumeNode: MrmlNode) -> ThyroidCase:
        prompts = SegmentationPrompts(frames.getDisplayedFrameIndex(volumeNode))
        case, _labels = await self.segmentNodules(volumeNode, prompts, replaceExisting=True)
        return case

    async def segmentNodules(
        self, volumeNode: MrmlNode, prompts: SegmentationPrompts, replaceExisting: bool = False
    ) -> AddedNodules:
        """Segment nodules, and add them to the existing ones unless `replaceExisting` is set."""
        volumeNode, frameIndex = await sequences.getStaticVolume(volumeNode, prompts.frameIndex)
        exam_images.storeStudyKeys()
        existingCase = self.getCase(volumeNode)
        editedLabels: list[int] = []
        if case := None if replaceExisting else existingCase:
            await self.stopContourEditing(case)
            image, editedLabels = await self._getUltrasoundData(case), case.getEditedLabels()
        else:
            image = UltrasoundData(await volumes.getVolumeData(volumeNode), findSourceFile(volumeNode))
        firstLabel = exam.getNextSceneLabel(None if case else existingCase)
        prompts, method = replace(prompts, frameIndex=frameIndex), self.getOption(METHOD_OPTION)
        result = await callInWorker(
            tasks.segmentNodules, image, prompts, firstLabel, editedLabels, method, self.modelDirectory
        )
        if case:
            await self.addSegments(case, image.scan, result)
        else:
            case = await self.createCase(volumeNode, image.scan, result)
        state, drawnLabels = case.state, result.new_masks.keys() - result.findings.methods.keys()
        case.updateState(
            automatic=tuple(sorted({*state.automatic, *result.new_masks} - drawnLabels)),
            outlined={label: digest for label, digest in state.outlined.items() if label not in drawnLabels},
            last_label=max(state.last_label, firstLabel - 1),
        )
        return case, list(result.new_masks)

    async def segmentOtherPlane(
        self, volumeNode: MrmlNode, prompts: SegmentationPrompts, firstViewLabel: int, plane: Plane
    ) -> AddedNodules:
        """Segment one nodule, and mark it as the view in `plane` of the nodule with `firstViewLabel`."""
        case, labels = await self.segmentNodules(volumeNode, prompts)
        if labels == [firstViewLabel]:
            raise InputError(_("That box is around the same view. Draw it around the nodule's other plane."))
        await self.linkViews(case, labels[0], firstViewLabel)
        self.changeLesion(case, labels[0], plane=plane)
        return case, labels

    async def segmentFromContour(
        self, volumeNode: MrmlNode, points_lps_mm: Sequence[Point], asDrawn: bool
    ) -> AddedNodules:
        """Segment from the control points of a closed curve. With `asDrawn`, the curve itself is the boundary."""
        frameIndex, points_xy = frames.mapWorldToPixels(volumeNode, points_lps_mm)
        curve_xy = await callInWorker(tasks.interpolateContour, points_xy)
        if asDrawn:
            return await self.segmentNodules(volumeNode, SegmentationPrompts(frameIndex, exact_contour_xy=curve_xy))
        return await self.segmentNodules(volumeNode, SegmentationPrompts(frameIndex, curves_xy=[curve_xy]))

    async def reloadFromFile(self, volumeNode: MrmlNode) -> MrmlNode:
        """Replace a volume's pixels with the grey values that LesionCAD's own reader decodes from its file."""
        volumeNode, _frameIndex = await sequences.getStaticVolume(volumeNode, 0)
        if not (sourceFile := findSourceFile(volumeNode)):
            raise InputError(_("The volume's file was moved or deleted. Load it again."))
        greyFrames, pixels = await callInWorker(tasks.readFrames, sourceFile), slicer.util.arrayFromVolume(volumeNode)
        if greyFrames.shape != pixels.shape[:3]:
            raise InputError(_("The volume no longer has the size of its file. Load it again."))
        pixels[...] = greyFrames[..., None] if pixels.ndim > 3 else greyFrames
        slicer.util.arrayFromVolumeModified(volumeNode)
        return volumeNode

    # Editing.

    async def startContourEditing(self, case: ThyroidCase, label: int) -> None:
        await self.stopContourEditing(case)
        if nodule := case.findings.getNodule(label):
            scan, segmentationData = await self.getTaskInputs(case)
            points_xy = await callInWorker(tasks.fitControlPoints, scan, segmentationData, case.findings, label)
            contour_editor.createContourNode(case, label, nodule.frame, points_xy)

    async def stopContourEditing(self, case: ThyroidCase) -> None:
        await self.update(case)
        contour_editor.removeContourNode(case)

    @override
    async def removeLesion(self, case: ThyroidCase, label: int) -> None:
        await self.stopContourEditing(case)
        await super().removeLesion(case, label)

    async def _applyEditedContour(self, case: ThyroidCase, nodule: ThyroidNodule) -> None:
        scan, segmentationData = await self.getTaskInputs(case)
        controlPointsKey, points_xy = contour_editor.getControlPointsKey(case), contour_editor.getCurvePointsXy(case)
        try:
            mask = await callInWorker(
                tasks.rasteriseContour, scan, segmentationData, case.findings, nodule.label, nodule.frame, points_xy
            )
        except InputError:
            contour_editor.removeContourNode(case)  # The segment keeps its last valid shape.
            raise
        if case.segmentationNode and nodule.label in segmentations.getSegmentLabels(case.segmentationNode):
            segmentations.writeSegment(case.segmentationNode, scan, nodule.label, SegmentType.THYROID_NODULE, mask)
        contour_editor.recordAppliedPoints(case, controlPointsKey)

    # Updating.

    @override
    async def getTaskInputs(self, case: ThyroidCase) -> tuple[VolumeData, SegmentationData]:
        """Also reject a changed grid. Setting the spacing by hand is common, and misaligns pixels and segments."""
        if case.volumeNode and (
            volumes.getLocalGrid(case.volumeNode).shape_kji != case.findings.shape_kji
            or transform_tracking.hasGeometryMismatch(case)
        ):
            message = _(
                "The size, spacing or origin of {name} was changed after it was outlined. Restore it, or delete its "
                "segmentation and start again. Calibrate in this panel, not in the Volumes module."
            )
            raise InputError(message.format(name=case.volumeNode.GetName()))
        return await super().getTaskInputs(case)

    async def _getUltrasoundData(self, case: ThyroidCase) -> UltrasoundData:
        scan, segmentationData = await self.getTaskInputs(case)
        return UltrasoundData(scan, findSourceFile(case.volumeNode), segmentationData, case.findings)

    @override
    def getModificationKey(self, case: ThyroidCase) -> Hashable:
        return tuple(
            (
                examCase.getModificationKey(),
                contour_editor.hasUnappliedChanges(examCase) and contour_editor.getControlPointsKey(examCase),
            )
            for examCase in exam.getExamCases(case)
        )

    @override
    async def updateMeasurements(self, case: ThyroidCase) -> None:
        if contour_editor.hasUnappliedChanges(case) and (
            nodule := case.findings.getNodule(contour_editor.getContourLabel(case))
        ):
            await self._applyEditedContour(case, nodule)
        await super().updateMeasurements(case)

    @override
    async def remeasureLesions(
        self, case: ThyroidCase, scan: VolumeData, segmentationData: SegmentationData, changedLabels: set[int]
    ) -> ImageFindings:
        return await callInWorker(
            tasks.remeasureLesions, scan, segmentationData, case.findings, changedLabels, self.modelDirectory
        )

    @override
    async def updateDerivedData(self, case: ThyroidCase) -> None:
        """Remeasure the exam's other images."""
        for otherCase in exam.getExamCases(case)[1:]:
            await self.updateMeasurements(otherCase)

    # The review.

    def getReview(self, case: ThyroidCase) -> Review:
        """Return the review of the whole exam, with each segment's calibration."""
        return exam_review.readExamReview(exam.getExamCases(case))

    def getNoduleReview(self, case: ThyroidCase, advice: ThyroidAdvice, label: int | None) -> NoduleReview:
        """Return the merged review of all views of the nodule with `label`; an empty one if there is none."""
        noduleAdvice, review = advice.get_nodule_advice(label or 0), self.getReview(case)
        return merge_view_reviews(
            [review.get_lesion_review(view.label) for view in noduleAdvice.views] if noduleAdvice else []
        )

    @override
    def changeReview(self, case: ThyroidCase, **changes: Any) -> None:
        """Replace fields of the review. All but `nodules` apply to the whole exam."""
        if "nodules" in changes:
            super().changeReview(case, nodules=changes.pop("nodules"))
        if changes:
            exam_review.writeExamFields(exam.getExamCases(case), **changes)

    async def compareWithResult(self, case: ThyroidCase, resultDirectory: Path) -> None:
        """Compare the exam with the earlier one that was exported to `resultDirectory`."""
        self.setPriorExam(case, await callInWorker(tasks.readPriorExam, resultDirectory))

    def setPriorExam(self, case: ThyroidCase, prior: PriorExam | None) -> None:
        """Store `prior`, or remove the comparison with None. The matches and the confirmation are reset."""
        examCases, review = exam.getExamCases(case), Review()
        if prior:
            review = attach_prior_exam(
                review, prior, [exam_images.readStudy(member.volumeNode) for member in examCases]
            )
        self.changeReview(case, **get_prior_fields(review), confirmed=False)
        for member in examCases:
            for label in member.review.nodules:
                self.changeLesion(member, label, prior_number=None)

    @override
    def changeLesion(self, case: ThyroidCase, label: int, **changes: Any) -> None:
        noduleReview = replace(case.review.get_lesion_review(label), **changes)
        self.changeReview(case, nodules=case.review.nodules | {label: noduleReview})

    def changeNodule(self, case: ThyroidCase, label: int, **changes: Any) -> None:
        """Set review fields or worksheet categories on every view of a nodule, so that removing one loses nothing."""
        answers = {name: changes.pop(name) for name in POINTS_BY_CATEGORY if name in changes}
        noduleAdvice, examCases = self.advice(case).get_nodule_advice(label), exam.getExamCases(case)
        for viewLabel in [view.label for view in noduleAdvice.views] if noduleAdvice else [label]:
            if owner := exam.findCaseByLabel(examCases, viewLabel):
                worksheet = replace(owner.review.get_lesion_review(viewLabel).worksheet, **answers)
                self.changeLesion(owner, viewLabel, worksheet=worksheet, **changes)

    async def linkViews(self, case: ThyroidCase, label: int, otherLabel: int | None) -> None:
        """Mark segment `label` as a view of nodule `otherLabel`, in any image, or as a separate nodule with None."""
        otherCase = exam.findCaseByLabel(exam.getJoinableCases(case), otherLabel)
        if otherLabel and not otherCase:
            raise InputError(_("There is no nodule {label} to join.").format(label=otherLabel))
        if otherCase and otherCase not in exam.getExamCases(case):
            self.addImagesToExam(case.volumeNode, [otherCase.volumeNode])
        exam.recordViewLink(case, label, otherCase or case)
        self.changeLesion(case, label, same_nodule_as=otherLabel)
        self.changeReview(case, confirmed=False)
        await self.update(case)

    @override
    def hasReaderChanges(self, case: ThyroidCase) -> bool:
        return super().hasReaderChanges(case) or bool(getCalibrations(case))

    # Results. Each covers all images of the exam.

    def nodules(self, case: ThyroidCase) -> list[ThyroidNodule]:
        """Return the measurements of every segment, with the selected classifier's prediction first."""
        nodules = (nodule for examCase in exam.getExamCases(case) for nodule in self._sortPredictions(examCase).nodules)
        return sorted(nodules, key=lambda nodule: nodule.label)

    @override
    def advice(self, case: ThyroidCase) -> ThyroidAdvice:
        return compute_thyroid_advice(self.nodules(case), self.getReview(case))

    def findExamAdvice(self, volumeNode: MrmlNode) -> ThyroidAdvice | None:
        """Return the advice for the exam of `volumeNode`, or None if none of its images has a case."""
        cases = map(exam.findCaseByVolume, exam.getExamVolumes(volumeNode) if volumeNode else ())
        return self.advice(case) if (case := next(filter(None, cases), None)) else None

    @override
    def getReportCases(self, case: ThyroidCase) -> list[ThyroidCase]:
        return exam.getExamCases(case)

    @override
    def formatImpression(self, case: ThyroidCase, advice: ThyroidAdvice) -> str:
        return format_thyroid_impression(advice, self.getReview(case), len(exam.getExamCases(case)))

    @override
    def formatTableRows(self, case: ThyroidCase, advice: ThyroidAdvice) -> dict[int, LesionRow]:
        return table_rows.buildTableRows(case, self.nodules(case), self.getReview(case), advice)

    @override
    def buildEditLog(self, case: ThyroidCase) -> tuple[str, ...]:
        examCases = exam.getExamCases(case)
        return editing.build_edit_log(
            self.advice(case).get_view_names(),
            added=[label for examCase in examCases for label in examCase.getAddedLabels()],
            removed=[label for examCase in examCases for label in examCase.getRemovedLabels()],
            edited=[label for examCase in examCases for label in examCase.getEditedLabels()],
            methods={label: method for examCase in examCases for label, method in examCase.findings.methods.items()},
        )

    @override
    async def writeExportFiles(
        self, case: ThyroidCase, scan: VolumeData, segmentationData: SegmentationData, exportOptions: ExportOptions
    ) -> Path:
        images = [
            replace(await self._getUltrasoundData(examCase), findings=self._sortPredictions(examCase))
            for examCase in exam.getExamCases(case)
        ]
        classifier = self.getOption(CLASSIFIER_OPTION)
        return await callInWorker(tasks.exportCase, images, self.getReview(case), classifier, exportOptions)

    def _sortPredictions(self, case: ThyroidCase) -> ImageFindings:
        """Return the findings with the selected classifier's prediction first for each nodule."""
        classifier, nodules = self.getOption(CLASSIFIER_OPTION), []
        for nodule in case.findings.nodules:
            predictions = sorted(nodule.ratings, key=lambda prediction: prediction.classifier != classifier)
            nodules.append(replace(nodule, ratings=tuple(predictions)))
        return replace(case.findings, nodules=tuple(nodules))

    # Display.

    @override
    def getSegmentType(self, label: int) -> SegmentType:
        return SegmentType.THYROID_NODULE

    @override
    def styleSegments(self, case: ThyroidCase) -> None:
        displayNode = case.segmentationNode.GetDisplayNode()
        displayNode.SetOpacity2DFill(0)  # A fill would change the apparent echogenicity.
        displayNode.SetSliceIntersectionThickness(2)

    @override
    def updateDisplayNodes(
        self, case: ThyroidCase, rows: Mapping[int, LesionRow], selectedLabel: int | None = None
    ) -> None:
        super().updateDisplayNodes(case, rows, selectedLabel)
        for label, row in rows.items():
            segment = case.segmentationNode.GetSegmentation().GetSegment(segmentations.getSegmentID(label))
            if (
                segment
                and segment.GetName() != (name := row.cells[_("Name")])
                and _DEFAULT_NAME.fullmatch(segment.GetName())
            ):
                segment.SetName(name)
        for node in getOwnedNodes(case.node) if rows else ():
            if node.IsA("vtkMRMLMarkupsLineNode"):
                frames.restrictMarkupsToFrame(node, frames.getScreenGrid(case.volumeNode))
                setEndCaption(node, node.GetName())
