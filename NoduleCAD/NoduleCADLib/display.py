"""The appearance of nodule segments and rulers in the views."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lesioncad.images.terminology import SegmentType
from lesioncad.report.formatting import format_lengths_mm
from lesioncad.slicer_common.logic.base import LesionRow
from lesioncad.slicer_common.scene import segmentations
from lesioncad.slicer_common.scene.case_node import CaseNode, getOwnedNodes
from lesioncad.slicer_common.scene.markups import getRulerName, setEndCaption
from NoduleCADLib.tasks import MIN_RULED_DIAMETER_MM

_RULER_COLOUR = (0.2, 0.8, 1.0)  # White is invisible on a nodule in the lung window.
_CAPTION_CLEARANCE_MM = 8


def updateSegmentVisibility(case: CaseNode[Any, Any], visibilityByLabel: dict[int, bool]) -> None:
    """Apply only the entries that changed since the last call, so that the reader can hide a segment."""
    previousVisibility = case.readParameter("Shown", dict[int, bool])
    if visibilityByLabel != previousVisibility:
        for label, isVisible in visibilityByLabel.items() - previousVisibility.items():
            case.segmentationNode.GetDisplayNode().SetSegmentVisibility(segmentations.getSegmentID(label), isVisible)
        case.writeParameter("Shown", visibilityByLabel)


def styleRulers(case: CaseNode[Any, Any], rows: Mapping[int, LesionRow]) -> None:
    """Draw no line across a small nodule, and caption only the long axis, at its right end on screen."""
    names = {label: SegmentType.LUNG_NODULE.format_segment_name(label) for label in rows}
    labelsByRulerName = {name: label for label, row in rows.items() for name in row.rulers}
    for node in getOwnedNodes(case.node):
        if not (label := labelsByRulerName.get(name := getRulerName(node))):
            continue
        longAxis, displayNode = rows[label].rulers[names[label]], node.GetDisplayNode()
        displayNode.SetPropertiesLabelVisibility(False)  # Slicer's own caption would cover the nodule.
        displayNode.SetSelectedColor(*_RULER_COLOUR)
        displayNode.SetGlyphScale(0.7 if longAxis.length_mm >= MIN_RULED_DIAMETER_MM else 0)
        displayNode.SetLineThickness(0.45)
        if name == names[label] and not _hasNeighbourInCaptionRow(label, rows):
            setEndCaption(node, f"    {name}: {format_lengths_mm(longAxis.length_mm)}")
        else:
            displayNode.SetPointLabelsVisibility(False)


def _hasNeighbourInCaptionRow(label: int, rows: Mapping[int, LesionRow]) -> bool:
    """Return whether another nodule is to the right of `label` on screen, in an axial, coronal or sagittal view."""
    row = rows[label]
    tolerance_mm = _CAPTION_CLEARANCE_MM + max(ruler.length_mm for ruler in row.rulers.values()) / 2
    for otherLabel, otherRow in rows.items():
        left_mm, posterior_mm, superior_mm = np.subtract(otherRow.centre_lps_mm, row.centre_lps_mm)
        isInRow = (left_mm > 0 and abs(posterior_mm) < tolerance_mm) or (
            posterior_mm > 0 and abs(left_mm) < tolerance_mm
        )
        if otherLabel != label and abs(superior_mm) < tolerance_mm and isInRow:
            return True
    return False
