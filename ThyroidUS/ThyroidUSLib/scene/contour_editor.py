"""The closed curve whose points the reader drags to correct a segment."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from lesioncad.images.grid import FloatArray
from lesioncad.slicer_common.scene import volumes
from lesioncad.slicer_common.scene.case_node import CaseNode
from ThyroidUSLib.scene import frames

_CURVE_ROLE = "Curve"
_LABEL_ATTRIBUTE = "LesionCAD.Label"
_APPLIED_ATTRIBUTE = "LesionCAD.Applied"


def createContourNode(case: CaseNode[Any, Any], label: int, frameIndex: int, points_xy: FloatArray) -> None:
    removeContourNode(case)
    curve = case.getOrCreateNode(_CURVE_ROLE, "vtkMRMLMarkupsClosedCurveNode", _("Outline"))
    grid = frames.getScreenGrid(case.volumeNode)
    curve.SetAndObserveTransformNodeID(case.volumeNode.GetTransformNodeID())
    for point_xy in points_xy:
        curve.AddControlPointWorld(volumes.swapRasAndLps(frames.mapPixelToWorld(grid, frameIndex, point_xy)))
    displayNode = curve.GetDisplayNode()
    displayNode.SetSelectedColor(0.3, 0.9, 1.0)
    displayNode.SetGlyphScale(2.2)
    displayNode.SetPropertiesLabelVisibility(False)
    displayNode.SetVisibility3D(False)
    frames.restrictMarkupsToFrame(curve, grid)
    curve.SetAttribute(_LABEL_ATTRIBUTE, str(label))
    recordAppliedPoints(case, getControlPointsKey(case))


def removeContourNode(case: CaseNode[Any, Any]) -> None:
    case.removeNode(_CURVE_ROLE)


def getContourLabel(case: CaseNode[Any, Any]) -> int | None:
    """Return the label of the segment whose contour is being edited, or None."""
    return int(curve.GetAttribute(_LABEL_ATTRIBUTE)) if (curve := case.getOwnedNode(_CURVE_ROLE)) else None


def getControlPointsKey(case: CaseNode[Any, Any]) -> str | None:
    """Return a value that changes when a point is moved, added or deleted, and not when the scene is saved."""
    curve = case.getOwnedNode(_CURVE_ROLE)
    points = map(curve.GetNthControlPointPosition, range(curve.GetNumberOfControlPoints())) if curve else ()
    return " ".join(f"{coordinate + 0:.3f}" for point in points for coordinate in point) if curve else None


def hasUnappliedChanges(case: CaseNode[Any, Any]) -> bool:
    """Return whether the curve was edited. It only approximates the segment, so an unedited one must not replace it."""
    return bool(
        (curve := case.getOwnedNode(_CURVE_ROLE))
        and curve.GetAttribute(_APPLIED_ATTRIBUTE) != getControlPointsKey(case)
    )


def recordAppliedPoints(case: CaseNode[Any, Any], controlPointsKey: str | None) -> None:
    if curve := case.getOwnedNode(_CURVE_ROLE):
        curve.SetAttribute(_APPLIED_ATTRIBUTE, controlPointsKey)


def getCurvePointsXy(case: CaseNode[Any, Any]) -> FloatArray:
    """Return the pixel coordinates along the curve as Slicer interpolates it."""
    curve = case.getOwnedNode(_CURVE_ROLE)
    if curve.GetNumberOfControlPoints() < 3:
        return np.empty((0, 2))
    points_lps_mm = slicer.util.arrayFromMarkupsCurvePoints(curve, True) @ volumes.RAS_LPS_FLIP[:3, :3]
    return frames.getScreenGrid(case.volumeNode).map_lps_to_kji(points_lps_mm)[:, :0:-1]
