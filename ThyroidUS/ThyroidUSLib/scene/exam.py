"""The cases of one exam: those whose volumes share an exam key, or whose segments are linked as views."""

from collections.abc import Sequence

from lesioncad.slicer_common.scene import segmentations
from lesioncad.slicer_common.scene.case_node import CaseNode, iterateCaseNodes
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.thyroid.review import Review
from ThyroidUSLib.scene import exam_images
from ThyroidUSLib.ultrasound_data import ImageFindings

type ThyroidCase = CaseNode[ImageFindings, Review]
_MODULE_NAME = "ThyroidUS"


def getExamCases(case: ThyroidCase) -> list[ThyroidCase]:
    """Return `case`, followed by the other cases of its exam, except those whose labels collide after a scene merge."""
    cases, remainingCases = [case], [candidate for candidate in _getAllCases() if candidate != case]
    keys = {other: exam_images.getExamKey(other.volumeNode) for other in (case, *remainingCases) if other.volumeNode}
    for member in cases:
        for other in list(remainingCases):
            isLinked = _hasViewLink(member, other) or _hasViewLink(other, member)
            hasSameKey = keys[other] and keys[other] == keys.get(member)
            if isLinked or (hasSameKey and not getCaseLabels(cases) & getCaseLabels([other])):
                remainingCases.remove(other)
                cases.append(other)
    return cases


def getExamVolumes(volumeNode: MrmlNode) -> list[MrmlNode]:
    """Return all volumes of the exam, with or without a case, in scene order."""
    volumeNodes = exam_images.listVolumesWithKeys([volumeNode])
    case = next(filter(None, map(findCaseByVolume, volumeNodes)), None)
    linkedNodes = [member.volumeNode for member in getExamCases(case)] if case else []
    return exam_images.listVolumesWithKeys([*volumeNodes, *linkedNodes])


def hasViewOnOtherImage(case: ThyroidCase) -> bool:
    return any(_hasViewLink(case, other) or _hasViewLink(other, case) for other in getExamCases(case)[1:])


def getJoinableCases(case: ThyroidCase) -> list[ThyroidCase]:
    """Return the exam's cases, and the others whose labels do not collide with them, as they may in merged scenes."""
    examCases = getExamCases(case)
    usedLabels, cases = getCaseLabels(examCases), list(examCases)
    for other in _getAllCases():
        if other not in cases and not usedLabels & (labels := getCaseLabels(otherExamCases := getExamCases(other))):
            usedLabels |= labels
            cases += otherExamCases
    return cases


def findCaseByVolume(volumeNode: MrmlNode) -> ThyroidCase | None:
    return next((case for case in _getAllCases() if case.volumeNode is volumeNode), None)


def findCaseByLabel(cases: list[ThyroidCase], label: int | None) -> ThyroidCase | None:
    return next((case for case in cases if label in segmentations.getSegmentLabels(case.segmentationNode)), None)


def recordViewLink(case: ThyroidCase, label: int, otherCase: ThyroidCase) -> None:
    """Store the link as a node reference, since in a merged scene a label could name another patient's nodule."""
    case.node.SetNodeReferenceID(f"ViewOf{label}", otherCase.node.GetID())


def getNextSceneLabel(replacedCase: ThyroidCase | None = None) -> int:
    """Return a label that is unique in the scene, so that the views of a nodule have different names."""
    cases = [CaseNode(node, ImageFindings, Review) for node in iterateCaseNodes(_MODULE_NAME)]
    if cases == [replacedCase]:
        return 1
    # A view may still refer to a label of a deleted image.
    referencedLabels = [view.same_nodule_as or 0 for case in cases for view in case.review.nodules.values()]
    return max([0, *referencedLabels, *(case.state.last_label for case in cases)]) + 1


def _getAllCases() -> list[ThyroidCase]:
    cases = (CaseNode(node, ImageFindings, Review) for node in iterateCaseNodes(_MODULE_NAME))
    return [case for case in cases if case.volumeNode and case.segmentationNode]


def getCaseLabels(cases: Sequence[ThyroidCase]) -> set[int]:
    return {label for case in cases for label in segmentations.getSegmentLabels(case.segmentationNode)}


def _hasViewLink(case: ThyroidCase, other: ThyroidCase) -> bool:
    return any(
        case.node.GetNodeReference(f"ViewOf{label}") is other.node
        and case.review.get_lesion_review(label).same_nodule_as
        in segmentations.getSegmentLabels(other.segmentationNode)
        for label in segmentations.getSegmentLabels(case.segmentationNode)
    )
