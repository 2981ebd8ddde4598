"""The base of the three Logic classes. An `async` method is a job: pass it to `run`, or let a panel enqueue it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from lesioncad.edits import withdraw_confirmation
from lesioncad.errors import InputError
from lesioncad.images.grid import Point
from lesioncad.images.ruler import Ruler
from lesioncad.images.terminology import SegmentType
from lesioncad.report.free_text import FreeText, format_full_impression
from lesioncad.report.signature import Signature, create_signature
from lesioncad.slicer_common import installer
from lesioncad.slicer_common.job_queue import JobCoroutine, JobQueue, callInWorker, getJobQueue
from lesioncad.slicer_common.logic.export_directory import createExportDirectory
from lesioncad.slicer_common.logic.settings import ModuleOption, readModelDirectory, writeModelDirectory
from lesioncad.slicer_common.scene import report_state, segmentations, transform_tracking, volumes
from lesioncad.slicer_common.scene.case_node import CaseNode, CaseState, addCaseNode, findCaseNode
from lesioncad.slicer_common.scene.markups import showRulers
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.worker.common_tasks import ExportOptions, read_case_name
from lesioncad.worker.segmentation_data import SCAN_DIGEST_KEY, SegmentationData, SegmentationUpdate, compute_digests
from lesioncad.worker.volume_data import VolumeData

# Each ruler is a node with a widget in every view, and hundreds would slow Slicer down.
_MAX_LESIONS_WITH_RULERS = 10


@dataclass(frozen=True)
class LesionRow:
    """The display data of one lesion, for the table, the rulers and the views."""

    cells: Mapping[str, str | None]
    """Text by column heading; None if the value is unknown."""
    centre_lps_mm: Point
    rulers: Mapping[str, Ruler]
    """Rulers by node name."""


class LesionLogic[Findings, Review, Advice](ScriptedLoadableModuleLogic, ABC):  # type: ignore[misc]
    findingsType: type[Findings]
    reviewType: type[Review]
    preloadedModules: ClassVar[tuple[str, ...]] = ()
    """Modules that the worker imports as soon as the panel opens."""

    def __init__(self, jobQueue: JobQueue | None = None) -> None:
        """Use `jobQueue`, or by default the queue that all modules share."""
        ScriptedLoadableModuleLogic.__init__(self)
        self.jobQueue = jobQueue or getJobQueue()
        self._updatedKeysByCaseID: dict[str, Hashable] = {}
        self._discardableEditKeys: dict[MrmlNode, Hashable] = {}

    # Abstract methods.

    @abstractmethod
    def getSegmentType(self, label: int) -> SegmentType: ...

    @abstractmethod
    async def addExampleVolume(self) -> MrmlNode:
        """Add a phantom to the scene."""

    @abstractmethod
    async def analyseVolume(self, volumeNode: MrmlNode) -> CaseNode[Findings, Review]:
        """Analyse the whole volume and store the result with `createCase`."""

    @abstractmethod
    async def remeasureLesions(
        self,
        case: CaseNode[Findings, Review],
        scan: VolumeData,
        segmentationData: SegmentationData,
        changedLabels: set[int],
    ) -> Findings:
        """Return the findings for edited segments. Lesions that are not in `changedLabels` keep their values."""

    @abstractmethod
    def changeLesion(self, case: CaseNode[Findings, Review], label: int, **changes: Any) -> None:
        """Replace fields of one lesion's review."""

    @abstractmethod
    def advice(self, case: CaseNode[Findings, Review]) -> Advice:
        """Apply the guidelines to the findings and the review."""

    @abstractmethod
    def formatImpression(self, case: CaseNode[Findings, Review], advice: Advice) -> str: ...

    @abstractmethod
    def formatTableRows(self, case: CaseNode[Findings, Review], advice: Advice) -> dict[int, LesionRow]:
        """Return the rows by label, in table order."""

    @abstractmethod
    def buildEditLog(self, case: CaseNode[Findings, Review]) -> tuple[str, ...]:
        """Return the report's sentences on the reader's segmentation edits."""

    @abstractmethod
    async def writeExportFiles(
        self,
        case: CaseNode[Findings, Review],
        scan: VolumeData,
        segmentationData: SegmentationData,
        exportOptions: ExportOptions,
    ) -> Path:
        """Write the files and return the report's path."""

    @abstractmethod
    async def updateDerivedData(self, case: CaseNode[Findings, Review]) -> None:
        """Recompute what depends on the measurements, such as a registration. This must not change the review."""

    # Settings.

    @property
    def modelDirectory(self) -> Path | None:
        """The directory of custom models; None selects the shipped ones."""
        return readModelDirectory()

    @modelDirectory.setter
    def modelDirectory(self, directory: Path | None) -> None:
        writeModelDirectory(directory)

    def getOption[Value: Any](self, option: ModuleOption[Value]) -> Value:
        return option.parseText(self.getParameterNode().GetParameter(option.name))

    def setOption(self, name: str, value: str | bool) -> None:
        self.getParameterNode().SetParameter(name, str(value or ""))

    # Cases.

    def run[Result](self, job: JobCoroutine[Result]) -> Result:
        """Block until `job` has finished, and return its result or raise its error."""
        if packageNames := installer.findMissingPackages():
            job.close()
            message = _(
                "LesionCAD needs {packages}. Open one of its modules and press its main button to install them."
            )
            raise InputError(message.format(packages=", ".join(packageNames)))
        return self.jobQueue.runUntilComplete(job)

    def getCase(self, volumeNode: MrmlNode) -> CaseNode[Findings, Review] | None:
        """Return the case of `volumeNode`, or None if there is none or its segmentation was deleted."""
        node = findCaseNode(self.moduleName, volumeNode)
        case = CaseNode(node, self.findingsType, self.reviewType) if node else None
        return case if case and case.segmentationNode else None

    async def analyseUnlessEdited(self, volumeNode: MrmlNode) -> CaseNode[Findings, Review]:
        """Analyse the volume. Existing edits are discarded, but an edit during the analysis cancels the result."""
        self._discardableEditKeys[volumeNode] = self._getEditKey(volumeNode)
        try:
            return await self.analyseVolume(volumeNode)
        finally:
            del self._discardableEditKeys[volumeNode]

    async def createCase(
        self, volumeNode: MrmlNode, scan: VolumeData, result: SegmentationUpdate[Findings]
    ) -> CaseNode[Findings, Review]:
        """Store a new analysis in the scene, replacing any earlier case of `volumeNode`."""
        _validateVolumeUnchanged(volumeNode, scan)
        editKey = self._getEditKey(volumeNode)
        if self._discardableEditKeys.get(volumeNode, editKey) != editKey:
            raise InputError(_("You made changes during the analysis, so they were kept and its result was dropped."))
        node = findCaseNode(self.moduleName, volumeNode) or addCaseNode(self.moduleName, volumeNode)
        case = CaseNode(node, self.findingsType, self.reviewType)
        freeText = report_state.readFreeText([case])  # It does not depend on the findings.
        case.clearContents()
        if freeText != FreeText():
            report_state.writeFreeText([case], freeText)
        segmentations.attachToVolume(case.segmentationNode, volumeNode, scan)
        state = CaseState(automatic=tuple(result.new_masks), warped=scan.nonlinear_map_kji is not None)
        case.writeParameter("Record", state)
        # Defaults are stored too, so that a saved scene does not depend on a later version's defaults.
        case.writeParameter("Review", self.reviewType())
        transform_tracking.recordVolumeGeometry(case)
        await self.addSegments(case, scan, result)
        return case

    def getInitialReview(self, case: CaseNode[Findings, Review]) -> Review:
        """Return the review that a new analysis would start with."""
        return self.reviewType()

    def hasReaderChanges(self, case: CaseNode[Findings, Review]) -> bool:
        """Return whether a new analysis would discard an edit or a review input."""
        try:
            return (
                not self.isUpToDate(case) or bool(self.buildEditLog(case)) or case.review != self.getInitialReview(case)
            )
        except InputError:
            return True

    # Segments.

    async def getTaskInputs(self, case: CaseNode[Findings, Review]) -> tuple[VolumeData, SegmentationData]:
        """Return the scan and the segments as arguments for a worker task."""
        case.validateNodesExist()
        transform_tracking.followVolumeTransform(case)
        scan = await volumes.getVolumeData(case.volumeNode)
        case.validateNodesExist()
        return scan, segmentations.getSegmentationData(case.segmentationNode, scan)

    async def addSegments(
        self, case: CaseNode[Findings, Review], scan: VolumeData, result: SegmentationUpdate[Findings]
    ) -> None:
        """Add the masks of `result` as segments, replacing segments with the same labels."""
        case.validateNodesExist()
        _validateVolumeUnchanged(case.volumeNode, scan)
        for label, mask in result.new_masks.items():
            segmentations.writeSegment(case.segmentationNode, scan, label, self.getSegmentType(label), mask)
        state, newDigests = case.state, {label: result.digests[label] for label in result.new_masks}
        case.updateState(outlined=state.outlined | newDigests, last_label=max([state.last_label, *newDigests]))
        self.storeFindings(case, result.findings, result.digests)
        self.styleSegments(case)
        await self.update(case)

    async def addEmptyLesion(self, case: CaseNode[Findings, Review]) -> int:
        """Add an empty coded segment for the reader to paint, and return its label."""
        scan, _segmentationData = await self.getTaskInputs(case)
        label = case.getNextLabel()
        segmentations.writeSegment(case.segmentationNode, scan, label, self.getSegmentType(label), None)
        case.updateState(last_label=label)
        return label

    async def removeLesion(self, case: CaseNode[Findings, Review], label: int) -> None:
        case.validateNodesExist()
        segmentations.removeSegment(case.segmentationNode, label)
        await self.update(case)

    def styleSegments(self, case: CaseNode[Findings, Review]) -> None:
        case.segmentationNode.GetDisplayNode().SetOpacity2DFill(0.2)
        case.segmentationNode.CreateClosedSurfaceRepresentation()

    # Updating.

    def getModificationKey(self, case: CaseNode[Findings, Review]) -> Hashable:
        """Return a value that changes whenever `update` has work to do."""
        return case.getModificationKey()

    def isUpToDate(self, case: CaseNode[Findings, Review]) -> bool:
        """Return whether the findings are known to match the current scan and segments."""
        return self._updatedKeysByCaseID.get(case.node.GetID()) == self.getModificationKey(case)

    async def update(self, case: CaseNode[Findings, Review]) -> None:
        """Update the findings to match the scan and the segments. The worker is not called if they already do."""
        while not self.isUpToDate(case):
            modificationKey = self.getModificationKey(case)
            await self.updateMeasurements(case)
            self.reconcileReview(case)
            await self.updateDerivedData(case)
            self._updatedKeysByCaseID[case.node.GetID()] = modificationKey
        self.updateDisplayNodes(case, self.buildTableRows(case))

    async def updateMeasurements(self, case: CaseNode[Findings, Review]) -> None:
        """Remeasure the segments whose digests changed.

        Modification times do not suffice: saving repacks the segments, and a reopened scene must keep its numbers.
        """
        scan, segmentationData = await self.getTaskInputs(case)
        digests, measuredDigests = await callInWorker(compute_digests, scan, segmentationData), case.state.measured
        if digests == measuredDigests:
            return
        changedLabels = set(digests)
        if digests[SCAN_DIGEST_KEY] == measuredDigests.get(SCAN_DIGEST_KEY):
            changedLabels = {label for label in digests if digests[label] != measuredDigests.get(label)}
        findings = await self.remeasureLesions(case, scan, segmentationData, changedLabels - {SCAN_DIGEST_KEY})
        case.validateNodesExist()
        self.storeFindings(case, findings, digests)

    def reconcileReview(self, case: CaseNode[Findings, Review]) -> None:
        """Adapt the review to changes that were made outside the module, such as an edit in Segment Editor."""

    def storeFindings(
        self, case: CaseNode[Findings, Review], findings: Findings, measuredDigests: dict[int, int]
    ) -> None:
        """Store new findings, and withdraw the confirmation of the previous ones."""
        case.writeParameter("Findings", findings)
        case.updateState(measured=measuredDigests)
        self.storeReview(case, withdraw_confirmation(case.review))

    def storeReview(self, case: CaseNode[Findings, Review], review: Review) -> None:
        if review != case.review:
            case.writeParameter("Review", review)

    def changeReview(self, case: CaseNode[Findings, Review], **changes: Any) -> None:
        """Replace fields of the review."""
        self.storeReview(case, replace(case.review, **changes))  # type: ignore[type-var]

    # Free text and signature.

    def getReportCases(self, case: CaseNode[Findings, Review]) -> Sequence[CaseNode[Findings, Review]]:
        """Return the cases that share the report of `case`."""
        return [case]

    def getFreeText(self, case: CaseNode[Findings, Review]) -> FreeText:
        return report_state.readFreeText(self.getReportCases(case))

    def changeFreeText(self, case: CaseNode[Findings, Review], **texts: str) -> None:
        """Replace fields of the report's `FreeText`. An empty string removes a text."""
        changes = {name: text.strip() or None for name, text in texts.items()}
        if (freeText := replace(self.getFreeText(case), **changes)) != self.getFreeText(case):
            report_state.writeFreeText(self.getReportCases(case), freeText)

    async def signReport(self, case: CaseNode[Findings, Review], reader: str) -> None:
        """Sign the report as `reader`. Raise InputError unless the findings are confirmed."""
        await self.update(case)
        cases, advice = self.getReportCases(case), self.advice(case)
        signature = create_signature(reader, is_provisional=advice.provisional)  # type: ignore[attr-defined]
        digest = report_state.computeContentDigest(cases, advice)
        report_state.writeSignature(cases, report_state.StoredSignature(signature, digest))

    def updateSignature(self, case: CaseNode[Findings, Review], advice: Advice) -> Signature | None:
        """Withdraw the signature of an up-to-date `case` if anything has changed since. Return it if it remains."""
        stored = report_state.readSignature(cases := self.getReportCases(case))
        if stored and stored.content_sha256 == report_state.computeContentDigest(cases, advice):
            return stored.signature
        report_state.removeSignature(cases)
        return None

    # Results.

    def impression(self, case: CaseNode[Findings, Review]) -> str:
        return self.formatFullImpression(case, self.advice(case))

    def formatFullImpression(self, case: CaseNode[Findings, Review], advice: Advice) -> str:
        """Return the impression with the reader's free text."""
        return format_full_impression(self.formatImpression(case, advice), self.getFreeText(case))

    def buildTableRows(self, case: CaseNode[Findings, Review]) -> dict[int, LesionRow]:
        return self.formatTableRows(case, self.advice(case))

    def updateDisplayNodes(
        self, case: CaseNode[Findings, Review], rows: Mapping[int, LesionRow], selectedLabel: int | None = None
    ) -> None:
        """Update the table node and the rulers to match `rows`. Nodes that already match are not modified."""
        rulers = {
            name: ruler
            for index, (label, row) in enumerate(rows.items())
            if index < _MAX_LESIONS_WITH_RULERS or label == selectedLabel
            for name, ruler in row.rulers.items()
        }
        showRulers(case, rulers)
        tableNode = case.getOrCreateNode("Table", "vtkMRMLTableNode", f"{case.name} lesions")
        volumes.fillTableNode(tableNode, [row.cells for row in rows.values()])

    async def export(
        self, case: CaseNode[Findings, Review], parentDirectory: Path, identify: bool = True, dicom: bool = False
    ) -> Path:
        """Export the case to a new directory in `parentDirectory`, and return the report's path.

        If only the DICOM export fails, the other files are kept and `PartialExportError` is raised.
        """
        case.validateNodesExist()
        dicomFiles, volumeName = volumes.getDicomFiles(case.volumeNode), case.volumeNode.GetName()
        caseName = await callInWorker(read_case_name, dicomFiles[:1], volumeName) if identify else ""
        await self.update(case)
        scan, segmentationData = await self.getTaskInputs(case)
        with createExportDirectory(parentDirectory, self.moduleName, caseName) as directory:
            signature = self.updateSignature(case, self.advice(case))
            exportOptions = ExportOptions(
                directory, identify, dicom, self.buildEditLog(case), self.getFreeText(case), signature
            )
            return await self.writeExportFiles(case, scan, segmentationData, exportOptions)

    def _getEditKey(self, volumeNode: MrmlNode) -> Hashable:
        """Return a value that changes with the segments and the review of `volumeNode`."""
        if not (case := self.getCase(volumeNode)):
            return None
        return segmentations.getSegmentationModificationKey(case.segmentationNode), case.node.GetParameter("Review")


def _validateVolumeUnchanged(volumeNode: MrmlNode, scan: VolumeData) -> None:
    if volumes.getVolumeModificationKey(volumeNode) != scan.cache_key:
        raise InputError(
            _("The volume was changed or deleted during the analysis, so the result was dropped. Try again.")
        )
