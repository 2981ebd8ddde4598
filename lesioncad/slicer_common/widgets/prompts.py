"""The checkable buttons that collect points in the views."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lesioncad.slicer_common.scene.markups import MarkupsPrompt, PointsCallback
from lesioncad.slicer_common.widgets.actions import ActionRunner
from lesioncad.slicer_common.widgets.controls import Widget

type PromptFactory = Callable[[PointsCallback, Callable[[], None]], MarkupsPrompt]
"""Creates a prompt from its `onPointsPlaced` and `onFinished` callbacks."""


class PromptController:
    """Keeps at most one prompt active, with its button checked."""

    def __init__(self, actions: ActionRunner[Any, Any]) -> None:
        self._actions = actions
        self._activePrompt: MarkupsPrompt | None = None

    def connectPointButton(self, button: Widget, onPointsPlaced: PointsCallback) -> None:
        """Call `onPointsPlaced` for each click in a view while `button` is checked."""
        createPrompt = partial(MarkupsPrompt, "vtkMRMLMarkupsFiducialNode", 1)
        self._actions.connectButton(button, lambda: self.togglePrompt(button, createPrompt, onPointsPlaced))

    def connectContourButton(self, button: Widget, onPointsPlaced: PointsCallback) -> None:
        """Call `onPointsPlaced` with the control points of a closed curve, once it is finished."""
        createPrompt = partial(MarkupsPrompt, "vtkMRMLMarkupsClosedCurveNode", None)
        self._actions.connectButton(button, lambda: self.togglePrompt(button, createPrompt, onPointsPlaced))

    def togglePrompt(self, button: Widget, createPrompt: PromptFactory, onPointsPlaced: PointsCallback) -> None:
        """Stop the active prompt, and start a new one if `button` is checked."""
        isChecked = button.checked
        self.stopPrompt()
        if isChecked:
            button.checked = True
            self._activePrompt = createPrompt(
                lambda points_lps_mm: self._actions.runAction(lambda: onPointsPlaced(points_lps_mm), button),
                lambda: button.setChecked(False),
            )

    def stopPrompt(self) -> None:
        if prompt := self._activePrompt:
            self._activePrompt = None
            prompt.stopPlacing()
