"""Observes the scene changes that require a panel refresh."""

from collections.abc import Callable, Iterator
from typing import Any

import qt
import slicer
import vtk

from lesioncad.slicer_common.scene.case_node import getOwnedNodes, iterateCaseNodes

_DEBOUNCE_MS = 30


class SceneObserver:
    """Calls `onChanged` once after a burst of changes to a module's cases, from a timer and not from a VTK event."""

    def __init__(self, moduleName: str, onChanged: Callable[[], None]) -> None:
        self._moduleName, self._onChanged = moduleName, onChanged
        self.isStopped = False
        self._observerTags: dict[tuple[Any, int], int] = {}
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._onTimeout)

    @property
    def isPending(self) -> bool:
        return bool(self._timer.isActive())

    def scheduleCallback(self, *_event: object) -> None:
        if not (self.isPending or self.isStopped):
            self._timer.start(_DEBOUNCE_MS)

    def updateObservers(self) -> None:
        """Observe the current nodes, and cancel a pending callback, since the caller has just refreshed."""
        self._setObservedEvents(set(self._iterateEvents()))

    def removeObservers(self) -> None:
        """Stop permanently: a panel's widgets outlive Reload, and their signals still call `scheduleCallback`."""
        self.isStopped = True
        self._setObservedEvents(set())

    def _setObservedEvents(self, events: set[tuple[Any, int]]) -> None:
        self._timer.stop()
        for observed, event in self._observerTags.keys() - events:
            observed.RemoveObserver(self._observerTags.pop((observed, event)))
        for observed, event in events - self._observerTags.keys():
            self._observerTags[observed, event] = observed.AddObserver(event, self.scheduleCallback)

    def _onTimeout(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            self.scheduleCallback()
        else:
            self._onChanged()

    def _iterateEvents(self) -> Iterator[tuple[Any, int]]:
        scene, modified = slicer.mrmlScene, vtk.vtkCommand.ModifiedEvent
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            yield scene, event
        yield from ((node, modified) for node in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"))
        for caseNode in iterateCaseNodes(self._moduleName):
            yield caseNode, modified
            if volume := caseNode.GetNodeReference("Scan"):
                yield from (
                    (volume, event)
                    for event in (modified, volume.ImageDataModifiedEvent, volume.TransformModifiedEvent)
                )
            for node in getOwnedNodes(caseNode):
                if node.IsA("vtkMRMLSegmentationNode"):
                    segmentationType = slicer.vtkSegmentation
                    editEvents = (
                        segmentationType.SourceRepresentationModified,
                        segmentationType.SegmentAdded,
                        segmentationType.SegmentRemoved,
                        segmentationType.SegmentModified,
                    )
                    yield from ((node, event) for event in (*editEvents, node.TransformModifiedEvent))
                elif node.IsA("vtkMRMLMarkupsNode") and not node.GetLocked():
                    markupsEvents = (
                        modified,
                        node.PointModifiedEvent,
                        node.PointRemovedEvent,
                        node.TransformModifiedEvent,
                    )
                    yield from ((node, event) for event in markupsEvents)
