"""A checkable button that collects a box or a line in the views."""

from functools import partial

from lesioncad.images.grid import Point
from lesioncad.slicer_common.scene.markups import PointsCallback
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.slicer_common.widgets.controls import Widget
from lesioncad.slicer_common.widgets.prompts import PromptController
from ThyroidUSLib.scene import frames
from ThyroidUSLib.scene.drag_prompt import DragPrompt
from ThyroidUSLib.tasks import SegmentationPrompts


def toggleDragPrompt(
    prompts: PromptController, button: Widget, volumeNode: MrmlNode, onPointsPlaced: PointsCallback, *, isBox: bool
) -> None:
    isChecked, button.checked = button.checked, False  # It must be unchecked if `getScreenGrid` rejects the volume.
    screenGrid = frames.getScreenGrid(volumeNode)
    button.checked = isChecked
    prompts.togglePrompt(button, partial(DragPrompt, screenGrid, isBox), onPointsPlaced)


def createBoxPrompts(volumeNode: MrmlNode, corners_lps_mm: list[Point]) -> SegmentationPrompts:
    frameIndex, corners_xy = frames.mapWorldToPixels(volumeNode, corners_lps_mm)
    return SegmentationPrompts(frameIndex, [corners_xy.ravel().tolist()])
