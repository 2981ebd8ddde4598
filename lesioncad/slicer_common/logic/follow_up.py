"""Comparison with a prior CT, for the modules whose review has a `comparison` field."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Protocol, override

import slicer
from slicer.i18n import tr as _

from lesioncad.edits import withdraw_confirmation
from lesioncad.errors import InputError
from lesioncad.follow_up.alignment import Alignment
from lesioncad.follow_up.changes import CtPrior, Prior, RecoveredLesions
from lesioncad.follow_up.history import History
from lesioncad.follow_up.inheritance import update_inherited
from lesioncad.follow_up.matching import LesionMatch, MatchCorrection
from lesioncad.follow_up.tracking import is_at_site, select_free_label
from lesioncad.images.terminology import SegmentType
from lesioncad.report.history import build_size_chart
from lesioncad.slicer_common.job_queue import callInWorker
from lesioncad.slicer_common.logic.base import LesionLogic, LesionRow
from lesioncad.slicer_common.scene import segmentations, volumes
from lesioncad.slicer_common.scene.case_node import CaseNode, iterateCaseNodes
from lesioncad.slicer_common.scene.deletion import PRIOR_DELETED_KEY
from lesioncad.slicer_common.scene.history_plot import CHART_ROLE, updateHistoryPlot
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.worker.common_tasks import align_scans
from lesioncad.worker.segmentation_data import SCAN_DIGEST_KEY, SegmentationUpdate
from lesioncad.worker.volume_data import VolumeData

_HISTORY_KEY = "History"
_INHERITED_KEY = "InheritedReview"
"""The inherited values that the reader has not changed. A case of the first release has none, and inherits nothing."""
_PRIOR_LESIONS_KEY = "RecoveredPriorLesions"
"""Stored with the later case, so that a comparison does not alter the prior's reading."""


class Linking(Protocol):
    """An organ's `linking` module."""

    def build_inherited_review(self, findings: Any, review: Any, prior: Any) -> Any: ...
    def compute_label_mapping(
        self, findings: Any, review: Any, prior: Any, unused_labels: Iterable[int]
    ) -> dict[int, int]: ...
    def relabel_findings(self, findings: Any, mapping: Mapping[int, int]) -> Any: ...
    def relabel_review(self, review: Any, mapping: Mapping[int, int]) -> Any: ...
    def add_prior_lesions(self, prior: Any, lesions: Iterable[Any]) -> Any: ...


class FollowUpLogic[Findings, Review, Advice](LesionLogic[Findings, Review, Advice]):
    linking: ClassVar[Linking]
    lesionType: ClassVar[type]
    lesionSegmentType: ClassVar[SegmentType]

    @abstractmethod
    def getLesions(self, findings: Findings) -> Sequence[Any]: ...

    @abstractmethod
    async def recoverLesions(
        self, case: CaseNode[Findings, Review], priorCase: CaseNode[Findings, Review], prior: CtPrior[Findings, Review]
    ) -> tuple[SegmentationUpdate[Findings], RecoveredLesions[Findings, Any]]:
        """Segment the unmatched lesions at their registered positions."""

    @abstractmethod
    def resetPriorInputs(self, case: CaseNode[Findings, Review]) -> None:
        """Clear the review's inputs on the previous prior scan, and withdraw the confirmation."""

    def getPriorCase(self, case: CaseNode[Findings, Review]) -> CaseNode[Findings, Review] | None:
        """Return the prior scan's own case, which the reader corrects by selecting its volume."""
        return self.getCase(case.node.GetNodeReference("Prior"))

    def getAlignment(self, case: CaseNode[Findings, Review]) -> Alignment:
        return case.readParameter("Alignment", Alignment)

    def getPrior(self, case: CaseNode[Findings, Review]) -> CtPrior[Findings, Review] | None:
        if not (priorCase := self.getPriorCase(case)):
            return None
        history = self.getHistory(priorCase)
        prior = Prior(
            priorCase.findings, self.getAlignment(case), priorCase.review, history if history.visits else None
        )
        lesions = [*self.getLesions(prior.findings)]
        reported = [lesion for lesion in lesions if history.find_lesion(lesion.label)]
        for lesion in self._readRecoveredPriorLesions(case):
            if not is_at_site(lesion, reported):  # The reader may have added it to the prior since.
                lesions.append(replace(lesion, label=select_free_label(lesion.label, [each.label for each in lesions])))
        extended: CtPrior[Findings, Review] = self.linking.add_prior_lesions(
            prior, lesions[len(self.getLesions(prior.findings)) :]
        )
        return extended

    def getHistory(self, case: CaseNode[Findings, Review]) -> History:
        """Return the stored history, which outlives the earlier scans in the scene."""
        return case.readParameter(_HISTORY_KEY, History)

    async def getPriorScan(self, case: CaseNode[Findings, Review]) -> VolumeData | None:
        priorCase = self.getPriorCase(case)
        return await volumes.getVolumeData(priorCase.volumeNode) if priorCase else None

    async def setPriorVolume(self, case: CaseNode[Findings, Review], volumeNode: MrmlNode) -> None:
        """Register `volumeNode` as the prior scan, and analyse it if it has no case. None ends the comparison.

        The lesions get their lifelong numbers as labels, and the review inherits the prior's inputs.
        """
        if volumeNode is case.volumeNode:
            raise InputError(_("That is the current scan. Choose an earlier one as the prior."))
        if any(laterCase.volumeNode is volumeNode for laterCase in self._findDescendantCases(case)):
            raise InputError(_("That scan is a follow-up of this one. Select it, and clear its prior scan first."))
        if volumeNode:
            registration = await _registerVolumes(volumeNode, case.volumeNode)
            if not self.getCase(volumeNode):
                await self.analyseVolume(volumeNode)
        case.node.SetNodeReferenceID("Prior", None)
        case.node.UnsetParameter(_HISTORY_KEY)
        case.writeParameter(_INHERITED_KEY, case.readParameter(_INHERITED_KEY, self.reviewType))
        self.storeReview(case, case.review)  # Removes the previous prior's inputs.
        self.resetPriorInputs(case)
        if volumeNode:
            _storeRegistration(case, *registration)
            case.node.SetNodeReferenceID("Prior", volumeNode.GetID())
        await self.linkLesions(case)

    async def linkLesions(self, case: CaseNode[Findings, Review]) -> dict[int, int]:
        """Give the lesions their lifelong numbers, and look for the unmatched ones. Return the changed labels."""
        await self.update(case)
        mapping = self._renumberLesions(case) if self.getPriorCase(case) else {}
        await self.update(case)
        if not ((priorCase := self.getPriorCase(case)) and (prior := self.getPrior(case))):
            return mapping
        modificationKey, scan = self.getModificationKey(case), await volumes.getVolumeData(case.volumeNode)
        update, recovered = await self.recoverLesions(case, priorCase, prior)
        if modificationKey != self.getModificationKey(case):
            raise InputError(_("A scan or a segment changed during the comparison. Press Match again."))
        if labels := [*recovered.masks, *recovered.prior_lesions]:
            priorLesions = [*self._readRecoveredPriorLesions(case), *recovered.prior_lesions.values()]
            case.writeParameter(_PRIOR_LESIONS_KEY, {"lesions": priorLesions})
            comparison = case.review.comparison.add_recovered_labels(labels)  # type: ignore[attr-defined]
            self.storeReview(case, withdraw_confirmation(replace(case.review, comparison=comparison)))  # type: ignore[type-var]
        if recovered.masks:
            case.updateState(automatic=(*case.state.automatic, *recovered.masks))
            await self.addSegments(case, scan, update)
        return mapping

    def relabelLesions(self, case: CaseNode[Findings, Review], mapping: Mapping[int, int]) -> None:
        """Apply new labels to everything that the case stores by label."""
        segmentations.relabelSegments(case.segmentationNode, mapping, self.lesionSegmentType)
        case.writeParameter("Record", case.state.relabelLesions(mapping))
        case.writeParameter("Findings", self.linking.relabel_findings(case.findings, mapping))
        for key in ("Review", _INHERITED_KEY):
            case.writeParameter(key, self.linking.relabel_review(case.readParameter(key, self.reviewType), mapping))
        self.styleSegments(case)

    def _renumberLesions(self, case: CaseNode[Findings, Review]) -> dict[int, int]:
        prior, state = self.getPrior(case), case.state
        storedLabels = {*state.automatic, *state.outlined, *segmentations.getSegmentLabels(case.segmentationNode)}
        if mapping := self.linking.compute_label_mapping(case.findings, case.review, prior, storedLabels):
            self.relabelLesions(case, mapping)
            self.storeReview(case, withdraw_confirmation(case.review))
            for laterCase in self._findLaterCases(case):
                corrections = tuple(
                    replace(each, prior_label=mapping.get(each.prior_label, each.prior_label))
                    for each in laterCase.review.comparison.corrections
                )
                self.changeFollowUpSettings(laterCase, corrections=corrections)
        case.updateState(last_label=max(case.state.last_label, self.getHistory(case).last_number))
        return mapping

    def _readRecoveredPriorLesions(self, case: CaseNode[Findings, Review]) -> list[Any]:
        return case.readParameter(_PRIOR_LESIONS_KEY, dict[str, list[self.lesionType]]).get("lesions", [])  # type: ignore[name-defined]

    def showHistoryPlot(self, case: CaseNode[Findings, Review]) -> None:
        slicer.modules.plots.logic().ShowChartInLayout(self._updateHistoryPlot(case))

    def _updateHistoryPlot(self, case: CaseNode[Findings, Review]) -> MrmlNode:
        return updateHistoryPlot(case, build_size_chart(self.lesionSegmentType, self.getHistory(case)))

    @override
    def updateDisplayNodes(
        self, case: CaseNode[Findings, Review], rows: Mapping[int, LesionRow], selectedLabel: int | None = None
    ) -> None:
        super().updateDisplayNodes(case, rows, selectedLabel)
        if case.getOwnedNode(CHART_ROLE):
            self._updateHistoryPlot(case)

    def changeFollowUpSettings(self, case: CaseNode[Findings, Any], **changes: Any) -> None:
        self.changeReview(case, comparison=replace(case.review.comparison, **changes))

    def correctMatch(self, case: CaseNode[Findings, Any], label: int, priorLabel: int | None) -> None:
        """Match lesion `label` to `priorLabel`, or mark it as new with None. Conflicting corrections are dropped."""
        otherCorrections = [
            correction
            for correction in case.review.comparison.corrections
            if correction.label != label and (priorLabel is None or correction.prior_label != priorLabel)
        ]
        self.changeFollowUpSettings(case, corrections=(*otherCorrections, MatchCorrection(label, priorLabel)))

    @override
    async def createCase(
        self, volumeNode: MrmlNode, scan: VolumeData, result: SegmentationUpdate[Findings]
    ) -> CaseNode[Findings, Review]:
        case = await super().createCase(volumeNode, scan, result)
        case.writeParameter(_INHERITED_KEY, self.reviewType())
        self.storeReview(case, case.review)
        for laterCase in self._findLaterCases(case):
            self.changeFollowUpSettings(laterCase, corrections=())  # Their prior labels now name other lesions.
        return case

    @override
    def hasReaderChanges(self, case: CaseNode[Findings, Review]) -> bool:
        """A new analysis also discards the match corrections of later scans."""
        return super().hasReaderChanges(case) or any(
            laterCase.review.comparison.corrections for laterCase in self._findLaterCases(case)
        )

    @override
    def getInitialReview(self, case: CaseNode[Findings, Review]) -> Review:
        return self.buildInheritedReview(case, self.reviewType(), None)

    def buildInheritedReview(
        self, case: CaseNode[Findings, Review], review: Review, prior: CtPrior[Findings, Review] | None
    ) -> Review:
        inherited: Review = self.linking.build_inherited_review(case.findings, review, prior)
        return inherited

    @override
    def getModificationKey(self, case: CaseNode[Findings, Review]) -> Hashable:
        priorCase = self.getPriorCase(case)
        return case.getModificationKey(), priorCase and priorCase.getModificationKey()

    @override
    def reconcileReview(self, case: CaseNode[Findings, Review]) -> None:
        if case.node.GetParameter(PRIOR_DELETED_KEY):
            case.node.UnsetParameter(PRIOR_DELETED_KEY)
            case.node.UnsetParameter(_INHERITED_KEY)  # The inherited values become the reader's own.
            self.resetPriorInputs(case)

    @override
    def storeFindings(
        self, case: CaseNode[Findings, Review], findings: Findings, measuredDigests: dict[int, int]
    ) -> None:
        super().storeFindings(case, findings, measuredDigests)
        self._withdrawLaterConfirmations(case)

    @override
    def storeReview(self, case: CaseNode[Findings, Review], review: Review) -> None:
        """Also update the inherited inputs and the history, of `case` and of every later visit."""
        previousReview = case.review
        self._storeVisit(case, review)
        for laterCase in self._findDescendantCases(case):
            self._storeVisit(
                laterCase,
                laterCase.review if case.review == previousReview else withdraw_confirmation(laterCase.review),
            )

    def _storeVisit(self, case: CaseNode[Findings, Review], review: Review) -> None:
        if case.node.GetParameter(_INHERITED_KEY) and not case.node.GetParameter(PRIOR_DELETED_KEY):
            inherited = self.buildInheritedReview(case, review, self.getPrior(case))
            merged, applied = update_inherited(review, case.readParameter(_INHERITED_KEY, self.reviewType), inherited)
            case.writeParameter(_INHERITED_KEY, applied)
            review = review if merged == review else withdraw_confirmation(merged)
        super().storeReview(case, review)
        # Once its prior is deleted, a follow-up's history cannot be computed again.
        if self.getPriorCase(case) or len(self.getHistory(case).visits) < 2:
            case.writeParameter(_HISTORY_KEY, self.advice(case).history)  # type: ignore[attr-defined]

    @override
    async def updateDerivedData(self, case: CaseNode[Findings, Review]) -> None:
        """Remeasure the prior, and repeat the registration if either scan has changed."""
        if not (priorCase := self.getPriorCase(case)):
            return
        await self.updateMeasurements(priorCase)
        scanDigests = [priorCase.state.measured[SCAN_DIGEST_KEY], case.state.measured[SCAN_DIGEST_KEY]]
        if case.readParameter("AlignedDigests", list[int]) != scanDigests:
            _storeRegistration(case, *await _registerVolumes(priorCase.volumeNode, case.volumeNode))
        if not self.getHistory(priorCase).visits:  # A scene of the first release.
            self._storeVisit(priorCase, priorCase.review)
        self.storeReview(case, case.review)

    def _withdrawLaterConfirmations(self, case: CaseNode[Findings, Review]) -> None:
        """The advice that the reader confirmed on a later scan depends on this case's findings and review."""
        for laterCase in self._findDescendantCases(case):
            super().storeReview(laterCase, withdraw_confirmation(laterCase.review))

    def _findDescendantCases(self, case: CaseNode[Findings, Review]) -> list[CaseNode[Findings, Any]]:
        """Return every later visit of `case`, each after its own prior."""
        cases = [case]
        for earlierCase in cases:
            cases += [laterCase for laterCase in self._findLaterCases(earlierCase) if laterCase not in cases]
        return cases[1:]

    def _findLaterCases(self, case: CaseNode[Findings, Review]) -> list[CaseNode[Findings, Any]]:
        """Return the cases whose prior is `case`."""
        return [
            laterCase
            for node in iterateCaseNodes(self.moduleName)
            if node.GetNodeReference("Prior") is case.volumeNode
            and (laterCase := self.getCase(node.GetNodeReference("Scan")))
        ]


def getLesionMatches(advice: Any) -> list[LesionMatch]:
    """Return the matches in a chest or liver advice; the list is empty without a prior."""
    return [change.match for change in advice.follow_up.changes] if advice.follow_up else []


async def _registerVolumes(priorNode: MrmlNode, currentNode: MrmlNode) -> tuple[Alignment, tuple[int, int]]:
    priorScan, currentScan = await volumes.getVolumeData(priorNode), await volumes.getVolumeData(currentNode)
    return await callInWorker(align_scans, priorScan, currentScan)


def _storeRegistration(case: CaseNode[Any, Any], alignment: Alignment, scanDigests: tuple[int, int]) -> None:
    case.node.UnsetParameter(_PRIOR_LESIONS_KEY)
    case.writeParameter("Alignment", alignment)
    case.writeParameter("AlignedDigests", scanDigests)
