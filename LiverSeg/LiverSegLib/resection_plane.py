"""The resection planes: markups planes whose normals point into the remnant."""

from collections.abc import Sequence
from typing import Any

from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.images.grid import Point
from lesioncad.liver.findings import LiverFindings
from lesioncad.liver.review import Cut, LiverReview
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.slicer_common.scene.volumes import swapRasAndLps

_PLANE_ROLES = ("Plane", *(f"Plane{number}" for number in range(2, 9)))
_SIZE_MM = 200
_LEFT_LPS = (1.0, 0.0, 0.0)


def hasResectionPlane(case: CaseNode[Any, Any]) -> bool:
    return any(map(case.getOwnedNode, _PLANE_ROLES))


def placeResectionPlane(case: CaseNode[LiverFindings, LiverReview], origin_lps_mm: Point, isAdditional: bool) -> None:
    """Move the last plane to `origin_lps_mm`, or add one: sagittal, and resecting the side with the largest tumour."""
    cuts = getResectionPlanes(case)
    if cuts and not isAdditional:
        setResectionPlanes(case, [*cuts[:-1], Cut(origin_lps_mm, cuts[-1].normal_lps)])
        return
    tumours = [lesion for lesion in case.findings.lesions if not case.review.get_lesion_review(lesion.label).benign]
    largestTumour = max(tumours, key=lambda tumour: tumour.volume_mm3, default=None)
    isTumourOnLeft = largestTumour and largestTumour.centre_lps_mm[0] > origin_lps_mm[0]
    cut = Cut(origin_lps_mm, _LEFT_LPS)
    setResectionPlanes(case, [*cuts, cut.flip_normal() if isTumourOnLeft else cut])


def flipResectionPlane(case: CaseNode[Any, Any]) -> None:
    """Swap the sides of the last plane."""
    if cuts := getResectionPlanes(case):
        setResectionPlanes(case, [*cuts[:-1], cuts[-1].flip_normal()])


def removeLastPlane(case: CaseNode[Any, Any]) -> None:
    setResectionPlanes(case, getResectionPlanes(case)[:-1])


def setResectionPlanes(case: CaseNode[Any, Any], cuts: Sequence[Cut]) -> None:
    if len(cuts) > len(_PLANE_ROLES):
        raise InputError(_("A plan has at most {count} planes. Remove one.").format(count=len(_PLANE_ROLES)))
    for role, cut in zip(_PLANE_ROLES, cuts, strict=False):
        _writePlane(case, role, cut)
    for role in _PLANE_ROLES[len(cuts) :]:
        case.removeNode(role)


def getResectionPlanes(case: CaseNode[Any, Any]) -> list[Cut]:
    nodes = (node for node in map(case.getOwnedNode, _PLANE_ROLES) if node and node.GetIsPlaneValid())
    return [Cut(swapRasAndLps(node.GetOriginWorld()), swapRasAndLps(node.GetNormalWorld())) for node in nodes]


def _writePlane(case: CaseNode[Any, Any], role: str, cut: Cut) -> None:
    if not (node := case.getOwnedNode(role)):
        name = f"{_('Resection plane')} {role.removeprefix('Plane')}".rstrip()
        node = case.getOrCreateNode(role, "vtkMRMLMarkupsPlaneNode", name)
        node.SetAndObserveTransformNodeID(case.segmentationNode.GetTransformNodeID())
        node.SetPlaneType(node.PlaneTypePointNormal)
        node.SetSizeMode(node.SizeModeAbsolute)
        node.SetSize(_SIZE_MM, _SIZE_MM)
        displayNode = node.GetDisplayNode()
        displayNode.SetSelectedColor(0.3, 0.9, 0.5)
        displayNode.SetPropertiesLabelVisibility(False)
        displayNode.SetHandlesInteractive(True)
        displayNode.SetTranslationHandleVisibility(True)
        displayNode.SetRotationHandleVisibility(True)
        displayNode.SetScaleHandleVisibility(False)  # The plane is unbounded, whatever its displayed size.
    node.SetOriginWorld(swapRasAndLps(cut.origin_lps_mm))
    node.SetNormalWorld(swapRasAndLps(cut.normal_lps))
