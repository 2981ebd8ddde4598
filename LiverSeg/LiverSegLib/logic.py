"""LiverSeg's scripting interface, which the panel also uses."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, override

from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.follow_up.changes import RecoveredLesions
from lesioncad.images.grid import Point
from lesioncad.images.terminology import SegmentType
from lesioncad.liver import editing, linking
from lesioncad.liver.advice import LiverAdvice, compute_liver_advice
from lesioncad.liver.anatomy.labels import Boundary, PlanRegion
from lesioncad.liver.corrections import Correction, NotLiver
from lesioncad.liver.findings import PARENCHYMA_LABEL, LiverFindings, LiverLesion
from lesioncad.liver.follow_up import LiverPrior
from lesioncad.liver.resection import Remnant, ResectionPlanner, validate_plan
from lesioncad.liver.review import Cut, LiverReview, Plan, validate_liver_review
from lesioncad.report.formatting import format_quantity
from lesioncad.report.liver.impression import format_liver_impression
from lesioncad.slicer_common.job_queue import JobQueue, callInWorker
from lesioncad.slicer_common.logic import importing
from lesioncad.slicer_common.logic.base import LesionRow
from lesioncad.slicer_common.logic.follow_up import FollowUpLogic, Linking
from lesioncad.slicer_common.logic.settings import ModuleOption
from lesioncad.slicer_common.scene import segmentations, volumes
from lesioncad.slicer_common.scene.case_node import CaseNode, getOwnedNodes
from lesioncad.slicer_common.scene.markups import setEndCaption
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.worker.common_tasks import ExportOptions
from lesioncad.worker.segmentation_data import SegmentationData, SegmentationUpdate
from lesioncad.worker.volume_data import VolumeData
from LiverSegLib import anatomy_nodes, resection_plane, table_rows, tasks
from LiverSegLib.anatomy_nodes import AnatomyRole

type LiverCase = CaseNode[LiverFindings, LiverReview]

SKIP_CRF_OPTION = ModuleOption("SkipCRF", False)
_BOUNDARY_EDITED_PARAMETER = "BoundaryEdited"


class LiverSegLogic(FollowUpLogic[LiverFindings, LiverReview, LiverAdvice]):
    findingsType = LiverFindings
    reviewType = LiverReview
    linking: ClassVar[Linking] = linking
    lesionType = LiverLesion
    lesionSegmentType = SegmentType.LIVER_TUMOUR
    preloadedModules = (
        "lesioncad.liver.analysis",
        "lesioncad.liver.segmentation.cascade",
        "lesioncad.models.onnx_session",
    )

    def __init__(self, jobQueue: JobQueue | None = None) -> None:
        super().__init__(jobQueue)
        self._derivedDataByCaseID: dict[str, tasks.DerivedData] = {}
        self._displayedPlansByCaseID: dict[str, Plan] = {}
        self._scansByCaseID: dict[str, VolumeData] = {}
        self._undoStacksByCaseID: dict[str, list[tuple[Hashable, tasks.MaskChanges]]] = {}

    def process(self, volumeNode: MrmlNode) -> LiverCase:
        """Segment the liver and its tumours. Blocks, and replaces any earlier case of `volumeNode`."""
        return self.run(self.analyseVolume(volumeNode))

    # Segmentation.

    @override
    async def addExampleVolume(self) -> MrmlNode:
        return volumes.addVolumeNode(await callInWorker(tasks.createExampleVolume), _("Example abdomen"))

    @override
    async def analyseVolume(self, volumeNode: MrmlNode) -> LiverCase:
        scan = await volumes.getVolumeData(volumeNode)
        crf = not self.getOption(SKIP_CRF_OPTION)
        result, segmentMasks = await callInWorker(tasks.segmentLiver, scan, self.modelDirectory, crf)
        case = await self.createCase(volumeNode, scan, result)
        self._undoStacksByCaseID.pop(case.node.GetID(), None)
        if segmentMasks:
            anatomy_nodes.writeAnatomy(case, AnatomyRole.COUINAUD, scan, segmentMasks)
            await self.update(case)
        return case

    async def segmentVeins(self, case: LiverCase) -> None:
        """Add the portal and the hepatic veins."""
        await self._addAnatomy(case, withVeins=True)

    async def _addAnatomy(self, case: LiverCase, withVeins: bool) -> None:
        inputs = await self._getUpdatedInputs(case)
        veinMasks, segmentMasks, findings = await callInWorker(
            tasks.segmentAnatomy, inputs, withVeins, self.modelDirectory
        )
        self._validateCaseUnchanged(case)
        if withVeins:
            anatomy_nodes.writeAnatomy(case, AnatomyRole.VEINS, inputs.scan, veinMasks)
        if segmentMasks and not inputs.couinaudData:
            anatomy_nodes.writeAnatomy(case, AnatomyRole.COUINAUD, inputs.scan, segmentMasks)
        case.writeParameter("Findings", findings)
        await self.update(case)

    async def moveBoundary(self, case: LiverCase, boundary: Boundary, points_lps_mm: Sequence[Point]) -> None:
        """Move one boundary between Couinaud segments, so that it passes through `points_lps_mm`."""
        inputs = await self._getUpdatedInputs(case)
        segmentMasks = await callInWorker(tasks.moveBoundary, inputs, boundary, list(points_lps_mm))
        self._validateCaseUnchanged(case)
        anatomy_nodes.writeAnatomy(case, AnatomyRole.COUINAUD, inputs.scan, segmentMasks)
        case.writeParameter(_BOUNDARY_EDITED_PARAMETER, True)
        self.changeReview(case, segments_confirmed=False)
        await self.update(case)

    async def importSegmentation(self, volumeNode: MrmlNode, segmentationNode: MrmlNode) -> LiverCase:
        """Measure copies of the visible segments of another tool's segmentation. Replaces any earlier case."""
        scan = await volumes.getVolumeData(volumeNode)
        layers = importing.getImportedLayers(self, volumeNode, segmentationNode)
        result, editLog = await callInWorker(tasks.importSegmentation, scan, layers, self.modelDirectory)
        case = await self.createCase(volumeNode, scan, result)
        importing.recordImport(case, segmentationNode, editLog)
        await self._addAnatomy(case, withVeins=False)
        return case

    async def addTumour(self, case: LiverCase, point_lps_mm: Point) -> int:
        """Segment the tumour at `point_lps_mm`, and return its label."""
        scan, segmentationData = await self.getTaskInputs(case)
        label = case.getNextLabel()
        result = await callInWorker(tasks.addTumour, scan, segmentationData, point_lps_mm, label, case.findings)
        await self.addSegments(case, scan, result)
        return (await self.linkLesions(case)).get(label, label)

    @override
    async def removeLesion(self, case: LiverCase, label: int) -> None:
        """Remove a tumour, and assign its voxels to the liver. Later visits remove it too."""
        self.storeReview(case, editing.record_rejections(case.review, case.findings, [label]))
        scan, segmentationData = await self.getTaskInputs(case)
        if liverMask := await callInWorker(tasks.mergeTumourIntoLiver, scan, segmentationData, label):
            segmentations.writeSegment(case.segmentationNode, scan, PARENCHYMA_LABEL, SegmentType.LIVER, liverMask)
            self.styleSegments(case)
        await super().removeLesion(case, label)

    # Corrections.

    async def correctLesions(self, case: LiverCase, correction: Correction) -> None:
        """Apply a correction of `lesioncad.liver.corrections`, which `undoCorrection` can revert."""
        inputs = await self._getUpdatedInputs(case)
        changes, inverseChanges = await callInWorker(
            tasks.computeCorrection,
            inputs.scan,
            inputs.segmentationData,
            correction,
            case.getNextLabel(),
            self.modelDirectory,
        )
        self._validateCaseUnchanged(case)
        if isinstance(correction, NotLiver):
            self.storeReview(case, editing.record_rejections(case.review, case.findings, [correction.label]))
        await self._applyMaskChanges(case, inputs.scan, changes)
        self._undoStacksByCaseID.setdefault(case.node.GetID(), []).append((_getUndoKey(case), inverseChanges))

    async def mergeLesionAtPoint(self, case: LiverCase, label: int, point_lps_mm: Point) -> None:
        _scan, segmentationData = await self.getTaskInputs(case)
        await self.correctLesions(case, await callInWorker(tasks.createMerge, segmentationData, label, point_lps_mm))

    def canUndoCorrection(self, case: LiverCase) -> bool:
        """Return False after any later edit, such as one in Segment Editor, which undoing would discard."""
        stack = self._undoStacksByCaseID.get(case.node.GetID())
        return bool(stack and stack[-1][0] == _getUndoKey(case))

    async def undoCorrection(self, case: LiverCase) -> None:
        inputs = await self._getUpdatedInputs(case)
        if not self.canUndoCorrection(case):
            raise InputError(_("There is no correction to undo."))
        await self._applyMaskChanges(case, inputs.scan, self._undoStacksByCaseID[case.node.GetID()].pop()[1])

    async def _applyMaskChanges(self, case: LiverCase, scan: VolumeData, changes: tasks.MaskChanges) -> None:
        for label, mask in changes.items():
            if mask:
                segmentations.writeSegment(case.segmentationNode, scan, label, self.getSegmentType(label), mask)
            else:
                segmentations.removeSegment(case.segmentationNode, label)
        case.updateState(last_label=max([case.state.last_label, *changes]))
        self.styleSegments(case)
        await self.update(case)

    # Updating.

    @override
    def getModificationKey(self, case: LiverCase) -> Hashable:
        return super().getModificationKey(case), anatomy_nodes.getAnatomyModificationKey(case), _hasPlan(case)

    @override
    async def remeasureLesions(
        self, case: LiverCase, scan: VolumeData, segmentationData: SegmentationData, changedLabels: set[int]
    ) -> LiverFindings:
        return await callInWorker(tasks.remeasureLesions, scan, segmentationData, case.findings)

    @override
    async def updateDerivedData(self, case: LiverCase) -> None:
        await super().updateDerivedData(case)
        caseID = case.node.GetID()
        self._derivedDataByCaseID.pop(caseID, None)
        self._displayedPlansByCaseID.pop(caseID, None)
        inputs = await self._getInputs(case)
        if inputs.couinaudData or inputs.veinData or _hasPlan(case) or _hasAnatomyMeasurements(case.findings):
            derivedData = await callInWorker(tasks.computeDerivedData, inputs, _hasPlan(case))
            case.validateNodesExist()
            self._derivedDataByCaseID[caseID], self._scansByCaseID[caseID] = derivedData, inputs.scan
            case.writeParameter("Findings", derivedData.findings)

    async def _getInputs(self, case: LiverCase) -> tasks.CaseInputs:
        scan, segmentationData = await self.getTaskInputs(case)
        anatomy = (anatomy_nodes.readAnatomy(case, role, scan) for role in (AnatomyRole.COUINAUD, AnatomyRole.VEINS))
        return tasks.CaseInputs(scan, segmentationData, case.findings, *anatomy)

    async def _getUpdatedInputs(self, case: LiverCase) -> tasks.CaseInputs:
        await self.update(case)
        return await self._getInputs(case)

    def _validateCaseUnchanged(self, case: LiverCase) -> None:
        case.validateNodesExist()
        if not self.isUpToDate(case):
            raise InputError(_("The case was changed meanwhile, so the result was dropped. Try again."))

    # Follow-up.

    @override
    def getLesions(self, findings: LiverFindings) -> Sequence[LiverLesion]:
        return findings.lesions

    @override
    async def linkLesions(self, case: LiverCase) -> dict[int, int]:
        """First remove the automatic, unedited lesions that a reader removed at an earlier visit."""
        await self.update(case)
        if prior := self.getPrior(case):
            rejectedLabels = linking.find_repeated_rejections(case.findings, self.getReview(case), prior)
            for label in sorted(rejectedLabels - {*case.getAddedLabels(), *case.getEditedLabels()}):
                await self.removeLesion(case, label)
        return await super().linkLesions(case)

    @override
    async def recoverLesions(
        self, case: LiverCase, priorCase: LiverCase, prior: LiverPrior
    ) -> tuple[SegmentationUpdate[LiverFindings], RecoveredLesions[LiverFindings, LiverLesion]]:
        inputs, priorInputs = await self.getTaskInputs(case), await self.getTaskInputs(priorCase)
        return await callInWorker(tasks.recoverLesions, inputs, priorInputs, case.findings, self.getReview(case), prior)

    # The review.

    def getReview(self, case: LiverCase) -> LiverReview:
        """Return the review with the planes' current positions, and without entries for removed lesions.

        The stored review keeps those entries, because Undo in Segment Editor can restore a lesion.
        """
        review, cuts = editing.prune_review(case.review, case.findings), resection_plane.getResectionPlanes(case)
        return replace(
            review,
            cut=cuts[0] if cuts else None,
            plan=replace(review.plan, planes=tuple(cuts[1:])),
            prior_is_baseline=case.review.prior_is_baseline and bool(self.getPriorCase(case)),
        )

    @override
    def changeLesion(self, case: LiverCase, label: int, **changes: Any) -> None:
        lesionReview = replace(case.review.get_lesion_review(label), **changes)
        self.changeReview(case, lesions=case.review.lesions | {label: lesionReview})

    def setRecistTarget(self, case: LiverCase, label: int, isTarget: bool) -> None:
        """Add or remove one target. The other targets, proposed or chosen, are kept."""
        otherLabels = set(self.advice(case).recist.labels) - {label}
        self.changeReview(case, targets=tuple(sorted(otherLabels | {label} if isTarget else otherLabels)))

    def setResectionPlane(self, case: LiverCase, cut: Cut | None) -> None:
        """Make `cut` the only resection plane, or remove all planes if it is None."""
        resection_plane.setResectionPlanes(case, [cut] if cut else [])

    def setPlan(self, case: LiverCase, plan: Plan) -> None:
        """Replace the whole plan, planes included."""
        validate_liver_review(LiverReview(plan=plan))
        validate_plan(plan, case.findings)
        resection_plane.setResectionPlanes(case, plan.planes)
        self.changeReview(case, plan=replace(plan, planes=()))

    @override
    def resetPriorInputs(self, case: LiverCase) -> None:
        self.storeReview(case, editing.reset_prior_inputs(case.review))

    @override
    def hasReaderChanges(self, case: LiverCase) -> bool:
        return resection_plane.hasResectionPlane(case) or super().hasReaderChanges(case)

    # Results.

    @override
    def advice(self, case: LiverCase) -> LiverAdvice:
        return compute_liver_advice(case.findings, self.getReview(case), self.getPrior(case))

    def computeRemnant(self, case: LiverCase) -> Remnant | None:
        """Compute the remnant without the worker, so that it updates while the plane is dragged."""
        planner = self._getPlanner(case)
        return planner.compute_remnant(self.getReview(case)) if planner else None

    def getLandmarks(self, case: LiverCase) -> list[tuple[Boundary, Point]]:
        """Return one or two points on each boundary between Couinaud segments."""
        derivedData = self._derivedDataByCaseID.get(case.node.GetID())
        return derivedData.landmarks if derivedData else []

    def _getPlanner(self, case: LiverCase) -> ResectionPlanner | None:
        """Return None while the case is outdated, and if the plan removes segments that the case has lost."""
        derivedData = self._derivedDataByCaseID.get(case.node.GetID())
        lacksSegments = case.review.plan.removed_segments and not case.findings.liver.segment_volumes_ml
        return derivedData.planner if derivedData and self.isUpToDate(case) and not lacksSegments else None

    @override
    def formatImpression(self, case: LiverCase, advice: LiverAdvice) -> str:
        return format_liver_impression(case.findings, self.getReview(case), advice, self.computeRemnant(case))

    @override
    def formatTableRows(self, case: LiverCase, advice: LiverAdvice) -> dict[int, LesionRow]:
        return table_rows.buildTableRows(case.findings, case.review, advice)

    @override
    def buildEditLog(self, case: LiverCase) -> tuple[str, ...]:
        editLog = importing.readImportLog(case) + editing.build_edit_log(
            added=case.getAddedLabels(), removed=case.getRemovedLabels(), edited=case.getEditedLabels()
        )
        return (*editLog, editing.BOUNDARY_EDIT) if case.node.GetParameter(_BOUNDARY_EDITED_PARAMETER) else editLog

    @override
    async def writeExportFiles(
        self, case: LiverCase, scan: VolumeData, segmentationData: SegmentationData, exportOptions: ExportOptions
    ) -> Path:
        review, prior = self.getReview(case), self.getPrior(case)
        inputs, priorScan = await self._getInputs(case), await self.getPriorScan(case)
        return await callInWorker(tasks.exportCase, inputs, review, prior, exportOptions, priorScan)

    # Display.

    @override
    def getSegmentType(self, label: int) -> SegmentType:
        return SegmentType.LIVER if label == PARENCHYMA_LABEL else SegmentType.LIVER_TUMOUR

    @override
    def styleSegments(self, case: LiverCase) -> None:
        super().styleSegments(case)
        displayNode, liverID = case.segmentationNode.GetDisplayNode(), segmentations.getSegmentID(PARENCHYMA_LABEL)
        displayNode.SetSegmentOpacity3D(liverID, 0.35)
        displayNode.SetSegmentOpacity2DFill(liverID, 0)  # A fill could hide a missed tumour.

    @override
    def updateDisplayNodes(
        self, case: LiverCase, rows: Mapping[int, LesionRow], selectedLabel: int | None = None
    ) -> None:
        super().updateDisplayNodes(case, rows, selectedLabel)
        self._updatePlanNode(case)
        rulers = {name: ruler for row in rows.values() for name, ruler in row.rulers.items()}
        for node in getOwnedNodes(case.node):
            if ruler := rulers.get(node.GetName()):
                setEndCaption(node, f"{node.GetName()}: {format_quantity(ruler.length_mm, digits=1)} mm")

    def _updatePlanNode(self, case: LiverCase) -> None:
        """Show the remnant and the specimen as segments, and remove them when they are not known."""
        caseID, plan, planner = case.node.GetID(), self.getReview(case).complete_plan, self._getPlanner(case)
        if not planner or plan.is_empty:
            self._displayedPlansByCaseID.pop(caseID, None)
            case.removeNode(AnatomyRole.PLAN)
        elif self._displayedPlansByCaseID.get(caseID) != plan:
            self._displayedPlansByCaseID[caseID], labels = plan, planner.create_label_map(plan)
            masks = {region.value: labels.replace_voxels(labels.voxels_kji == region) for region in PlanRegion}
            anatomy_nodes.writeAnatomy(case, AnatomyRole.PLAN, self._scansByCaseID[caseID], masks, labels.grid)


def _hasPlan(case: LiverCase) -> bool:
    return resection_plane.hasResectionPlane(case) or not case.review.plan.is_empty


def _hasAnatomyMeasurements(findings: LiverFindings) -> bool:
    distances_mm = ((lesion.portal_vein_distance_mm, lesion.hepatic_vein_distance_mm) for lesion in findings.lesions)
    return bool(findings.liver.segment_volumes_ml) or any(pair != (None, None) for pair in distances_mm)


def _getUndoKey(case: LiverCase) -> Hashable:
    return volumes.getVolumeModificationKey(case.volumeNode), tuple(case.state.measured.items())
