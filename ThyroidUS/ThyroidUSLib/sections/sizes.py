"""The section in which the reader types a nodule's sizes, or sets them with calipers."""

from functools import partial
from typing import Any

from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.images.grid import Point
from lesioncad.slicer_common.widgets.controls import Widget
from lesioncad.slicer_common.widgets.prompts import PromptController
from lesioncad.thyroid.findings import Chord
from lesioncad.thyroid.gland import NO_AXES
from ThyroidUSLib.logic import ThyroidUSLogic
from ThyroidUSLib.panel_types import ThyroidActions, ThyroidBindings, ThyroidSelection
from ThyroidUSLib.scene import frames
from ThyroidUSLib.scene.exam import ThyroidCase
from ThyroidUSLib.sections.axes import bindAxes
from ThyroidUSLib.sections.drag_button import toggleDragPrompt


class SizeSection:
    def __init__(
        self,
        ui: Any,
        selection: ThyroidSelection,
        logic: ThyroidUSLogic,
        actions: ThyroidActions,
        bindings: ThyroidBindings,
        prompts: PromptController,
    ) -> None:
        self._selection, self._logic, self._prompts = selection, logic, prompts
        bindAxes(
            bindings,
            (ui.noduleLengthSpin, ui.noduleWidthSpin, ui.noduleDepthSpin),
            lambda view: logic.getNoduleReview(view.case, view.advice, view.selectedLabel).axes_mm,
            lambda case, axes_mm: logic.changeNodule(case, selection.selectedLabel or 0, axes_mm=axes_mm),
        )
        for button, fieldName in ((ui.longAxisButton, "long_axis"), (ui.shortAxisButton, "short_axis")):
            actions.connectButton(button, partial(self._toggleCaliperPrompt, button, fieldName))
        actions.connectLesionButton(ui.clearSizesButton, self._clearSizes)

    def _toggleCaliperPrompt(self, button: Widget, fieldName: str) -> None:
        storeCaliper = partial(self._storeCaliper, fieldName)
        toggleDragPrompt(self._prompts, button, self._selection.volumeNode, storeCaliper, isBox=False)

    def _storeCaliper(self, fieldName: str, ends_lps_mm: list[Point]) -> None:
        if (case := self._selection.case) and (nodule := case.findings.getNodule(self._selection.selectedLabel)):
            frameIndex, ends_xy = frames.mapWorldToPixels(case.volumeNode, ends_lps_mm)
            if frameIndex != nodule.frame:
                raise InputError(_("Measure on frame {frame}, where the outline is.").format(frame=nodule.frame))
            self._logic.changeLesion(case, nodule.label, **{fieldName: Chord(*map(tuple, ends_xy.tolist()))})

    def _clearSizes(self, case: ThyroidCase, label: int) -> None:
        self._logic.changeNodule(case, label, axes_mm=NO_AXES)
        self._logic.changeLesion(case, label, long_axis=None, short_axis=None)
