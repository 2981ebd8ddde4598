"""The frame slider, which is synchronised with the red view and Slicer's sequence toolbar."""

from collections.abc import Callable
from typing import Any

import vtk
from slicer.i18n import tr as _

from lesioncad.slicer_common.scene.volumes import MrmlNode, getSelectedItemIndex, getSequenceBrowser
from ThyroidUSLib.panel_types import ThyroidSelection
from ThyroidUSLib.scene import frames, sequences


class CineSection:
    def __init__(self, ui: Any, selection: ThyroidSelection, onFrameChanged: Callable[[], None]) -> None:
        self._ui = ui
        self._selection = selection
        self._onFrameChanged = onFrameChanged
        self._observerTags: dict[MrmlNode, int] = {}
        self._lastBrowserPosition: tuple[MrmlNode, int] | None = None
        ui.frameSlider.connect("valueChanged(int)", self._onSliderMoved)

    def pollRequestedFrame(self) -> tuple[MrmlNode, int] | None:
        """Return the volume and frame to switch to, if a sequence was played or its proxy has a static copy."""
        volumeNode, previousPosition = self._selection.volumeNode, self._lastBrowserPosition
        proxyNode = sequences.getProxyNode(volumeNode)
        browser = getSequenceBrowser(proxyNode)
        self._lastBrowserPosition = (browser, getSelectedItemIndex(browser)) if browser else None
        wasPlayed = (
            previousPosition and previousPosition[0] is browser and previousPosition != self._lastBrowserPosition
        )
        if not browser or not (volumeNode is proxyNode or wasPlayed):
            return None
        copyNode, frameIndex = sequences.findStaticCopy(proxyNode)
        if copyNode:
            return copyNode, frameIndex
        return None if volumeNode is proxyNode else (proxyNode, 0)

    def updateWidgets(self, volumeNode: MrmlNode) -> None:
        ui, (frameIndex, frameCount) = self._ui, _getFramePosition(volumeNode)
        ui.frameRow.visible = frameCount > 1
        ui.frameLabel.text = _("Frame {frame} (0-{last})").format(frame=frameIndex, last=frameCount - 1)
        ui.frameSlider.blockSignals(True)
        ui.frameSlider.maximum, ui.frameSlider.value = max(frameCount - 1, 0), frameIndex
        ui.frameSlider.blockSignals(False)
        self._observeNodes({frames.getRedSliceNode(), getSequenceBrowser(sequences.getProxyNode(volumeNode))} - {None})

    def removeObservers(self) -> None:
        self._observeNodes(set())

    def _observeNodes(self, nodes: set[MrmlNode]) -> None:
        for node in self._observerTags.keys() - nodes:
            node.RemoveObserver(self._observerTags.pop(node))
        for node in nodes - self._observerTags.keys():
            self._observerTags[node] = node.AddObserver(vtk.vtkCommand.ModifiedEvent, self._onNodeModified)

    def _onNodeModified(self, node: MrmlNode, _event: object) -> None:
        """Ignore panning and zooming, which modify the slice node but not the frame."""
        frameIndex, _frameCount = _getFramePosition(self._selection.volumeNode)
        if node is not frames.getRedSliceNode() or frameIndex != self._ui.frameSlider.value:
            self._onFrameChanged()

    def _onSliderMoved(self, frameIndex: int) -> None:
        volumeNode = self._selection.volumeNode
        if browser := getSequenceBrowser(volumeNode):
            browser.SetSelectedItemNumber(frameIndex)
        else:
            frames.showFrame(volumeNode, frameIndex)
            sequences.selectSequenceItem(volumeNode, frameIndex)
        self._onFrameChanged()


def _getFramePosition(volumeNode: MrmlNode) -> tuple[int, int]:
    """Return the index of the displayed frame, and the frame count."""
    if browser := getSequenceBrowser(volumeNode):
        return getSelectedItemIndex(browser), browser.GetNumberOfItems()
    return frames.getDisplayedFrameIndex(volumeNode), frames.getFrameCount(volumeNode)
