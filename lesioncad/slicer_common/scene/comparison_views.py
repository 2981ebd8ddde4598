"""The current and the prior scan side by side, in two views that follow each other through the registration.

Slicer's own view linking needs one coordinate system, and a transform on the prior would move its measurements.
"""

from typing import Any

import numpy as np
import slicer
import vtk

from lesioncad.follow_up.alignment import Alignment
from lesioncad.follow_up.matching import LesionMatch
from lesioncad.images.grid import as_point
from lesioncad.slicer_common.scene.case_node import CaseNode, getOwnedNodes
from lesioncad.slicer_common.scene.slice_views import getBackgroundVolume
from lesioncad.slicer_common.scene.volumes import MrmlNode, swapRasAndLps

_CURRENT_VIEW, _PRIOR_VIEW = "Red", "Yellow"


class ComparisonViews:
    """Shows the comparison from its construction until `close`, which closing or saving the scene also calls."""

    def __init__(self, case: CaseNode[Any, Any], priorCase: CaseNode[Any, Any], alignment: Alignment) -> None:
        self.case, self.priorCase, self._alignment = case, priorCase, alignment
        self.isOpen, self._isSynchronising = True, False
        self._residual_lps_mm = np.zeros(3)
        layoutManager = slicer.app.layoutManager()
        self._previousLayout = layoutManager.layout
        layoutManager.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView)
        self._currentLogic, self._priorLogic = map(
            slicer.app.applicationLogic().GetSliceLogicByLayoutName, (_CURRENT_VIEW, _PRIOR_VIEW)
        )
        self._currentView, self._priorView = self._currentLogic.GetSliceNode(), self._priorLogic.GetSliceNode()
        self._previousViewGroup = self._priorView.GetViewGroup()
        self._priorView.SetViewGroup(self._currentView.GetViewGroup() + 1)
        self._priorLogic.GetSliceCompositeNode().SetBackgroundVolumeID(priorCase.volumeNode.GetID())
        scene, modifiedEvent = slicer.mrmlScene, vtk.vtkCommand.ModifiedEvent
        self._observerTags = [
            *(
                (view, view.AddObserver(modifiedEvent, self._onViewModified))
                for view in (self._currentView, self._priorView)
            ),
            *((scene, scene.AddObserver(event, self.close)) for event in (scene.StartCloseEvent, scene.StartSaveEvent)),
        ]
        priorCase.segmentationNode.SetDisplayVisibility(True)

    def update(self, alignment: Alignment, selectedMatch: LesionMatch | None) -> None:
        """Restrict each scan's findings to its view, and remove the registration error at `selectedMatch`."""
        self._alignment, self._residual_lps_mm = alignment, np.zeros(3)
        if selectedMatch:
            self._residual_lps_mm = (
                selectedMatch.prior_centre_lps_mm - alignment.map_to_prior(selectedMatch.centre_lps_mm)[0]
            )
        for case, view in ((self.case, self._currentView), (self.priorCase, self._priorView)):
            for displayNode in _getDisplayNodes(case):
                if not displayNode.GetNumberOfViewNodeIDs():
                    displayNode.AddViewNodeID(view.GetID())
        self._onViewModified(self._currentView)

    def close(self, *_event: object) -> None:
        """Restore the layout and the views."""
        if not self.isOpen:
            return
        self.isOpen = False
        for observed, tag in self._observerTags:
            observed.RemoveObserver(tag)
        if self.priorCase.segmentationNode and self.priorCase.volumeNode is not getBackgroundVolume():
            self.priorCase.segmentationNode.SetDisplayVisibility(False)
        for displayNode in (*_getDisplayNodes(self.case), *_getDisplayNodes(self.priorCase)):
            displayNode.RemoveAllViewNodeIDs()
        backgroundID = self._currentLogic.GetSliceCompositeNode().GetBackgroundVolumeID()
        self._priorLogic.GetSliceCompositeNode().SetBackgroundVolumeID(backgroundID)
        self._priorView.SetViewGroup(self._previousViewGroup)
        self._priorView.SetOrientation("Sagittal")
        self._priorView.JumpSliceByCentering(*_getCentreRas(self._currentView))
        if slicer.app.layoutManager().layout == slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView:
            slicer.app.layoutManager().setLayout(self._previousLayout)

    def _onViewModified(self, view: MrmlNode, *_event: object) -> None:
        """The prior's view leads only while the reader moves it: a jump of all views is in the current scan."""
        if self._isSynchronising:
            return
        self._isSynchronising = True
        try:
            if view is self._priorView and view.GetInteractionFlags():
                source, target = self._priorView, self._currentView
                centre_lps_mm = self._alignment.map_to_current(
                    swapRasAndLps(_getCentreRas(source)) - self._residual_lps_mm
                )[0]
            else:
                source, target = self._currentView, self._priorView
                centre_lps_mm = (
                    self._alignment.map_to_prior(swapRasAndLps(_getCentreRas(source)))[0] + self._residual_lps_mm
                )
            target.GetSliceToRAS().DeepCopy(source.GetSliceToRAS())
            pixel_mm = source.GetFieldOfView()[0] / source.GetDimensions()[0]
            width_px, height_px, _depth = target.GetDimensions()
            target.SetFieldOfView(pixel_mm * width_px, pixel_mm * height_px, target.GetFieldOfView()[2])
            target.SetXYZOrigin(0, 0, 0)
            target.JumpSliceByCentering(*swapRasAndLps(as_point(centre_lps_mm)))
        finally:
            self._isSynchronising = False


def _getCentreRas(view: MrmlNode) -> tuple[float, float, float]:
    return as_point(view.GetSliceToRAS().MultiplyPoint((*view.GetXYZOrigin(), 1))[:3])


def _getDisplayNodes(case: CaseNode[Any, Any]) -> list[MrmlNode]:
    nodes = [node for node in getOwnedNodes(case.node) if node.IsA("vtkMRMLDisplayableNode")]
    return [displayNode for node in nodes if (displayNode := node.GetDisplayNode())]
