"""NoduleCAD's scripting interface, which the panel also uses."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, override

from slicer.i18n import tr as _

from lesioncad.follow_up.changes import RecoveredLesions
from lesioncad.follow_up.tracking import relabel_keys
from lesioncad.images.grid import Point, as_point
from lesioncad.images.terminology import LOBE_SEGMENTS, SegmentType
from lesioncad.lung import editing, linking
from lesioncad.lung.advice.exam import ChestAdvice, compute_chest_advice
from lesioncad.lung.findings import ChestFindings, LungNodule, Method, SpiculationClassifier
from lesioncad.lung.follow_up import ChestPrior
from lesioncad.lung.review import ChestReview, Setting
from lesioncad.report.chest.impression import format_chest_impression
from lesioncad.slicer_common.job_queue import JobQueue, callInWorker
from lesioncad.slicer_common.logic import importing
from lesioncad.slicer_common.logic.base import LesionRow
from lesioncad.slicer_common.logic.follow_up import FollowUpLogic, Linking
from lesioncad.slicer_common.logic.settings import ModuleOption
from lesioncad.slicer_common.scene import segmentations, volumes
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.worker.common_tasks import ExportOptions
from lesioncad.worker.segmentation_data import SCAN_DIGEST_KEY, SegmentationData, SegmentationUpdate
from lesioncad.worker.volume_data import VolumeData
from NoduleCADLib import display, table_rows, tasks

type ChestCase = CaseNode[ChestFindings, ChestReview]

METHOD_OPTION = ModuleOption("Method", Method.AUTO)
CLASSIFIER_OPTION = ModuleOption("Classifier", SpiculationClassifier.AUTO)

_DEFERRED_KEY = "WeakCandidatesDeferred"
_LOBES_ROLE = "Lobes"
_LOBE_SURFACE_OPACITY = 0.15


class NoduleCADLogic(FollowUpLogic[ChestFindings, ChestReview, ChestAdvice]):
    findingsType = ChestFindings
    reviewType = ChestReview
    linking: ClassVar[Linking] = linking
    lesionType = LungNodule
    lesionSegmentType = SegmentType.LUNG_NODULE
    preloadedModules = ("lesioncad.lung.analysis", "lesioncad.models.onnx_session", "lesioncad.report.svg")

    def __init__(self, jobQueue: JobQueue | None = None, defersWeakCandidates: bool = False) -> None:
        """With `defersWeakCandidates`, candidates below the default threshold are segmented once it is lowered."""
        super().__init__(jobQueue)
        self._defersWeakCandidates = defersWeakCandidates
        self._figuresByCaseID: dict[str, dict[Hashable, tuple[tasks.PanelFigure, ...]]] = {}

    def process(self, volumeNode: MrmlNode, points_lps_mm: Iterable[Sequence[float]] = ()) -> ChestCase:
        """Segment the nodules at `points_lps_mm`, or detect nodules if it is empty. Blocks, and replaces the case."""
        seeds = [as_point(point) for point in points_lps_mm]
        return self.run(self.analyseSeedPoints(volumeNode, seeds) if seeds else self.analyseVolume(volumeNode))

    @property
    def analysisOptions(self) -> tasks.AnalysisOptions:
        return tasks.AnalysisOptions(
            self.getOption(METHOD_OPTION),
            self.getOption(CLASSIFIER_OPTION),
            self.modelDirectory,
            not self._defersWeakCandidates,
        )

    # Detection and segmentation.

    @override
    async def addExampleVolume(self) -> MrmlNode:
        return volumes.addVolumeNode(await callInWorker(tasks.createExampleVolume), _("Example chest"))

    @override
    async def analyseVolume(self, volumeNode: MrmlNode) -> ChestCase:
        scan = await volumes.getVolumeData(volumeNode)
        result = await callInWorker(tasks.detectNodules, scan, self.analysisOptions)
        case = await self.createCase(volumeNode, scan, result)
        _setWeakCandidatesDeferred(case, self._defersWeakCandidates)
        return case

    async def importSegmentation(self, volumeNode: MrmlNode, segmentationNode: MrmlNode) -> ChestCase:
        """Measure copies of the visible segments of another tool's segmentation. Replaces any earlier case."""
        scan = await volumes.getVolumeData(volumeNode)
        layers = importing.getImportedLayers(self, volumeNode, segmentationNode)
        result, editLog = await callInWorker(tasks.importSegmentation, scan, layers, self.analysisOptions)
        case = await self.createCase(volumeNode, scan, result)
        importing.recordImport(case, segmentationNode, editLog)
        return case

    async def analyseSeedPoints(self, volumeNode: MrmlNode, points_lps_mm: Sequence[Point]) -> ChestCase:
        scan = await volumes.getVolumeData(volumeNode)
        result = await callInWorker(tasks.analyseSeedPoints, scan, points_lps_mm, self.analysisOptions)
        return await self.createCase(volumeNode, scan, result)

    async def searchBeside(self, case: ChestCase) -> ChestCase:
        """Run detection on a case that has only clicked or drawn nodules, keeping those and the review."""
        await self.update(case)
        await self._addDetections(case, self.analysisOptions)
        return case

    async def _addDetections(self, case: ChestCase, options: tasks.AnalysisOptions, maxScore: float = math.inf) -> None:
        scan, segmentationData = await self.getTaskInputs(case)
        result = await callInWorker(
            tasks.detectAdditionalNodules,
            scan,
            segmentationData,
            case.findings,
            case.getNextLabel(),
            options,
            maxScore,
        )
        _setWeakCandidatesDeferred(case, not options.includesWeakCandidates)
        await self.addSegments(case, scan, result)
        case.updateState(automatic=(*case.state.automatic, *result.new_masks))
        await self.linkLesions(case)

    async def addNodule(self, volumeNode: MrmlNode, point_lps_mm: Point) -> int:
        """Segment and accept the nodule at `point_lps_mm`, and return its label."""
        if not (case := self.getCase(volumeNode)):
            return (await self.analyseSeedPoints(volumeNode, [point_lps_mm])).findings.nodules[0].label
        await self.update(case)
        scan, segmentationData = await self.getTaskInputs(case)
        options = self.analysisOptions
        request = editing.SeedPointRequest(
            point_lps_mm, case.getNextLabel(), self.listed(case), frozenset(case.getEditedLabels())
        )
        result = await callInWorker(tasks.addNoduleAtPoint, scan, segmentationData, case.findings, request, options)
        if result.segmentationUpdate.new_masks:
            await self.addSegments(case, scan, result.segmentationUpdate, options.method)
        if result.label != request.new_label:
            self.changeLesion(case, result.label, accepted=True)
        case.updateState(
            automatic=tuple(label for label in case.state.automatic if label not in result.supersededLabels)
        )
        for label in result.supersededLabels:
            await self.removeLesion(case, label)
        return (await self.linkLesions(case)).get(result.label, result.label)

    @override
    async def addSegments(
        self, case: ChestCase, scan: VolumeData, result: SegmentationUpdate[ChestFindings], method: Method | None = None
    ) -> None:
        """Also store each segment's method, since a case may mix them, and its score, since Undo may restore it."""
        newScores = {nodule.label: nodule.detection_score for nodule in result.findings.nodules}
        newMethods = dict.fromkeys(result.new_masks, method or result.findings.method)
        case.writeParameter("Scores", _readScores(case) | newScores)
        case.writeParameter("Methods", _readMethods(case) | newMethods)
        await super().addSegments(case, scan, result)

    # Follow-up.

    @override
    def getLesions(self, findings: ChestFindings) -> Sequence[LungNodule]:
        return findings.nodules

    @override
    async def recoverLesions(
        self, case: ChestCase, priorCase: ChestCase, prior: ChestPrior
    ) -> tuple[SegmentationUpdate[ChestFindings], RecoveredLesions[ChestFindings, LungNodule]]:
        inputs, priorInputs = await self.getTaskInputs(case), await self.getTaskInputs(priorCase)
        return await callInWorker(
            tasks.recoverNodules, inputs, priorInputs, case.findings, case.review, prior, self.analysisOptions
        )

    def setDefaultSetting(self, case: ChestCase, setting: Setting) -> None:
        """Give `case` a setting that the reader's choice, or that of a prior reading, replaces."""
        case.node.SetParameter("DefaultSetting", setting.value)
        self.storeReview(case, case.review)

    @override
    def buildInheritedReview(self, case: ChestCase, review: ChestReview, prior: ChestPrior | None) -> ChestReview:
        inherited, defaultSetting = (
            super().buildInheritedReview(case, review, prior),
            case.node.GetParameter("DefaultSetting"),
        )
        return replace(inherited, setting=inherited.setting or (Setting(defaultSetting) if defaultSetting else None))

    @override
    def relabelLesions(self, case: ChestCase, mapping: Mapping[int, int]) -> None:
        case.writeParameter("Scores", relabel_keys(_readScores(case), mapping))
        case.writeParameter("Methods", relabel_keys(_readMethods(case), mapping))
        super().relabelLesions(case, mapping)

    # Updating.

    @override
    def getModificationKey(self, case: ChestCase) -> Hashable:
        return super().getModificationKey(case), self.getOption(CLASSIFIER_OPTION), _needsWeakCandidates(case)

    @override
    async def remeasureLesions(
        self, case: ChestCase, scan: VolumeData, segmentationData: SegmentationData, changedLabels: set[int]
    ) -> ChestFindings:
        findings = await callInWorker(
            tasks.remeasureLesions, scan, segmentationData, case.findings, changedLabels, self.analysisOptions
        )
        scores = _readScores(case)
        nodules = tuple(replace(nodule, detection_score=scores.get(nodule.label)) for nodule in findings.nodules)
        return replace(findings, nodules=nodules)

    @override
    def reconcileReview(self, case: ChestCase) -> None:
        super().reconcileReview(case)
        self.storeReview(case, editing.accept_edited_candidates(case.findings, case.review, case.getEditedLabels()))

    @override
    async def updateDerivedData(self, case: ChestCase) -> None:
        """Also segment deferred candidates, apply a change of classifier, and render the missing figures."""
        await super().updateDerivedData(case)
        if _needsWeakCandidates(case):
            options = replace(self.analysisOptions, includesWeakCandidates=True)
            await self._addDetections(case, options, case.findings.notes.default_threshold or 0.0)
        if case.findings.classifier != self.getOption(CLASSIFIER_OPTION):
            findings = await self.remeasureLesions(case, *await self.getTaskInputs(case), set())
            self.storeFindings(case, findings, case.state.measured)
        await self._renderMissingFigures(case)

    async def _renderMissingFigures(self, case: ChestCase) -> None:
        keys = {nodule.label: _getFigureKey(case, nodule.label) for nodule in case.findings.nodules}
        figures = self._figuresByCaseID.get(case.node.GetID(), {})
        if missingLabels := {label for label, key in keys.items() if key not in figures}:
            scan, segmentationData = await self.getTaskInputs(case)
            rendered = await callInWorker(
                tasks.renderNoduleFigures, scan, segmentationData, case.findings, missingLabels
            )
            figures = figures | {keys[label]: noduleFigures for label, noduleFigures in rendered.items()}
        self._figuresByCaseID[case.node.GetID()] = {key: figures[key] for key in keys.values() if key in figures}

    # The review.

    def listed(self, case: ChestCase) -> frozenset[int]:
        """Return the labels of the reported nodules, which are neither rejected nor below the threshold."""
        return case.review.get_reported_labels(case.findings)

    def getUndecidedLabels(self, case: ChestCase) -> list[int]:
        """Return the labels of the reported candidates that are neither accepted nor rejected."""
        return case.review.get_undecided_labels(case.findings)

    @override
    def changeReview(self, case: ChestCase, **changes: Any) -> None:
        """Replace fields of the review. As in the API, `confirmed=True` accepts the undecided candidates."""
        self.storeReview(case, editing.change_review(case.findings, case.review, **changes))

    def setConfirmed(self, case: ChestCase, isConfirmed: bool) -> None:
        """Set `confirmed` as the panel does: it raises `InputError` while a reported candidate is undecided."""
        if isConfirmed:
            editing.validate_all_decided(case.findings, case.review)
        self.changeReview(case, confirmed=isConfirmed)

    @override
    def changeLesion(self, case: ChestCase, label: int, **changes: Any) -> None:
        """A change to a reported candidate also accepts it, so that a lower sensitivity cannot drop it."""
        self.storeReview(case, editing.change_nodule_review(case.findings, case.review, label, **changes))

    @override
    def resetPriorInputs(self, case: ChestCase) -> None:
        self.storeReview(case, editing.reset_prior_inputs(case.review))

    @override
    def hasReaderChanges(self, case: ChestCase) -> bool:
        return super().hasReaderChanges(case) or any(nodule.detection_score is None for nodule in case.findings.nodules)

    # Results.

    @override
    def advice(self, case: ChestCase) -> ChestAdvice:
        return compute_chest_advice(case.findings, case.review, self.getPrior(case))

    @override
    def formatImpression(self, case: ChestCase, advice: ChestAdvice) -> str:
        return format_chest_impression(case.findings, case.review, advice)

    @override
    def formatTableRows(self, case: ChestCase, advice: ChestAdvice) -> dict[int, LesionRow]:
        return table_rows.buildTableRows(case.findings, case.review, advice)

    def getNoduleFigures(self, case: ChestCase, label: int) -> tuple[tasks.PanelFigure, ...]:
        """Return a nodule's close-up and its maximum intensity projection."""
        return self._figuresByCaseID.get(case.node.GetID(), {}).get(_getFigureKey(case, label), ())

    @override
    def buildEditLog(self, case: ChestCase) -> tuple[str, ...]:
        reportedLabels = self.listed(case)
        return importing.readImportLog(case) + editing.build_edit_log(
            reported=reportedLabels,
            drawn=reportedLabels - case.state.outlined.keys(),
            removed=case.getRemovedLabels(),
            edited=case.getEditedLabels(),
            methods=_readMethods(case),
        )

    @override
    async def writeExportFiles(
        self, case: ChestCase, scan: VolumeData, segmentationData: SegmentationData, exportOptions: ExportOptions
    ) -> Path:
        method = editing.get_main_method(_readMethods(case), self.listed(case), case.findings.method)
        findings = replace(case.findings, method=method)
        prior, priorScan = self.getPrior(case), await self.getPriorScan(case)
        return await callInWorker(
            tasks.exportCase,
            scan,
            segmentationData,
            findings,
            case.review,
            prior,
            self.analysisOptions,
            exportOptions,
            priorScan,
        )

    # Display.

    def areLobesShown(self, case: ChestCase) -> bool:
        return bool(case.getOwnedNode(_LOBES_ROLE))

    async def showLobes(self, case: ChestCase, isShown: bool = True) -> None:
        """Add the lobes to the scene as a segmentation that is translucent in 3D, or remove it."""
        case.removeNode(_LOBES_ROLE)
        if not isShown:
            return
        scan, segmentationData = await self.getTaskInputs(case)
        masks = await callInWorker(tasks.getLobeMasks, scan, segmentationData, self.listed(case), self.analysisOptions)
        node = case.getOrCreateNode(_LOBES_ROLE, "vtkMRMLSegmentationNode", _("{name} lobes").format(name=case.name))
        segmentations.attachToVolume(node, case.volumeNode, scan)
        for label, mask in masks.items():
            segmentations.writeSegment(node, scan, label, LOBE_SEGMENTS[label], mask)
        node.GetDisplayNode().SetOpacity2DFill(0)
        node.GetDisplayNode().SetOpacity3D(_LOBE_SURFACE_OPACITY)
        node.CreateClosedSurfaceRepresentation()

    @override
    def getSegmentType(self, label: int) -> SegmentType:
        return SegmentType.LUNG_NODULE

    @override
    def styleSegments(self, case: ChestCase) -> None:
        super().styleSegments(case)
        case.segmentationNode.GetDisplayNode().SetOpacity2DFill(0)  # A fill would hide ground glass and solid parts.

    @override
    def updateDisplayNodes(
        self, case: ChestCase, rows: Mapping[int, LesionRow], selectedLabel: int | None = None
    ) -> None:
        """A nodule that is not reported is visible only while it is selected."""
        visibleLabels = self.listed(case) | {selectedLabel}
        rows = {label: row if label in visibleLabels else replace(row, rulers={}) for label, row in rows.items()}
        super().updateDisplayNodes(case, rows, selectedLabel)
        display.styleRulers(case, rows)
        display.updateSegmentVisibility(
            case, {nodule.label: nodule.label in visibleLabels for nodule in case.findings.nodules}
        )


def _setWeakCandidatesDeferred(case: ChestCase, isDeferred: bool) -> None:
    case.node.SetParameter(_DEFERRED_KEY, "true" if isDeferred else "")


def _needsWeakCandidates(case: ChestCase) -> bool:
    """Return whether the review's threshold includes candidates that have not been segmented."""
    if not case.node.GetParameter(_DEFERRED_KEY):
        return False
    return case.review.get_threshold(case.findings) < (case.findings.notes.default_threshold or 0.0)


def _readMethods(case: ChestCase) -> dict[int, Method]:
    return case.readParameter("Methods", dict[int, Method])


def _readScores(case: ChestCase) -> dict[int, float | None]:
    return case.readParameter("Scores", dict[int, float | None])


def _getFigureKey(case: ChestCase, label: int) -> Hashable:
    digests = case.state.measured
    return label, digests.get(label), digests.get(SCAN_DIGEST_KEY)
