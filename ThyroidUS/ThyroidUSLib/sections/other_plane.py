"""The button that segments the last selected nodule in the plane that it lacks, on any image of the exam."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from lesioncad.images.grid import Point
from lesioncad.slicer_common.job_queue import JobCoroutine
from lesioncad.slicer_common.widgets.controls import setDisabledReason
from lesioncad.slicer_common.widgets.prompts import PromptController
from lesioncad.thyroid.advice import ThyroidAdvice, ThyroidNoduleAdvice
from lesioncad.thyroid.review import Plane
from ThyroidUSLib.logic import AddedNodules, ThyroidUSLogic
from ThyroidUSLib.panel_types import ThyroidActions, ThyroidSelection, ThyroidViewState
from ThyroidUSLib.sections.drag_button import createBoxPrompts, toggleDragPrompt


class OtherPlaneSection:
    def __init__(
        self,
        ui: Any,
        selection: ThyroidSelection,
        logic: ThyroidUSLogic,
        actions: ThyroidActions,
        prompts: PromptController,
        startSegmentation: Callable[[JobCoroutine[AddedNodules]], None],
    ) -> None:
        self._button, self._selection, self._logic = ui.otherPlaneButton, selection, logic
        self._startSegmentation = startSegmentation
        self._lastLabel: int | None = None
        actions.connectButton(
            self._button,
            lambda: toggleDragPrompt(prompts, self._button, selection.volumeNode, self._segmentFromBox, isBox=True),
        )

    def updateWidgets(self, state: ThyroidViewState, examAdvice: ThyroidAdvice | None) -> None:
        self._lastLabel = self._selection.selectedLabel or self._lastLabel
        target = self._findTarget(examAdvice)
        self._button.visible = bool(target)
        setDisabledReason(self._button, state.busyReason)
        if target:
            self._button.text = _("Outline the {plane} view of {name}").format(plane=target[1], name=target[0].name)

    def _findTarget(self, examAdvice: ThyroidAdvice | None) -> tuple[ThyroidNoduleAdvice, Plane] | None:
        """Return the last selected nodule and its missing plane, if it is in this exam and lacks exactly one."""
        if not examAdvice or not (nodule := examAdvice.get_nodule_advice(self._lastLabel or 0)):
            return None
        missingPlanes = set(Plane) - {view.plane for view in nodule.views}
        return (nodule, missingPlanes.pop()) if len(missingPlanes) == 1 else None

    def _segmentFromBox(self, corners_lps_mm: list[Point]) -> None:
        volumeNode = self._selection.volumeNode
        if target := self._findTarget(self._logic.findExamAdvice(volumeNode)):
            prompts = createBoxPrompts(volumeNode, corners_lps_mm)
            self._startSegmentation(self._logic.segmentOtherPlane(volumeNode, prompts, target[0].label, target[1]))
