"""The section that describes the gland and the lymph nodes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from slicer.i18n import tr as _

from lesioncad.report.text import render_fields
from lesioncad.report.thyroid.gland import build_gland_fields
from lesioncad.slicer_common.widgets.bindings import buildFieldChange
from lesioncad.slicer_common.widgets.controls import (
    ComboBoxControl,
    Control,
    SpinBoxControl,
    createEnumControl,
    showLines,
)
from lesioncad.thyroid.gland import Echotexture, Gland, SuspiciousNodes, Vascularity, VolumeFormula
from ThyroidUSLib.logic import ThyroidUSLogic
from ThyroidUSLib.panel_types import ThyroidBindings, ThyroidView
from ThyroidUSLib.scene.exam import ThyroidCase
from ThyroidUSLib.sections.axes import bindAxes


class GlandSection:
    def __init__(self, ui: Any, logic: ThyroidUSLogic, bindings: ThyroidBindings) -> None:
        self._ui, self._logic, self._bindings = ui, logic, bindings
        rightBoxes = ui.rightLengthSpin, ui.rightWidthSpin, ui.rightDepthSpin
        leftBoxes = ui.leftLengthSpin, ui.leftWidthSpin, ui.leftDepthSpin
        bindAxes(bindings, rightBoxes, *self._createAccessors(lambda gland: gland.right_lobe_mm))
        bindAxes(bindings, leftBoxes, *self._createAccessors(lambda gland: gland.left_lobe_mm))
        formulas = {VolumeFormula.ELLIPSOID: _("Ellipsoid (0.524)"), VolumeFormula.BRUNN: _("Brunn (0.479)")}
        self._bindField(SpinBoxControl(ui.isthmusSpin), lambda gland: gland.isthmus_mm)
        self._bindField(ComboBoxControl(ui.formulaBox, formulas), lambda gland: gland.volume_formula)
        self._bindField(createEnumControl(ui.echotextureBox, Echotexture), lambda gland: gland.echotexture)
        self._bindField(createEnumControl(ui.vascularityBox, Vascularity), lambda gland: gland.vascularity)
        self._bindField(createEnumControl(ui.lymphNodesBox, SuspiciousNodes), lambda gland: gland.suspicious_nodes)

    def updateWidgets(self, view: ThyroidView) -> None:
        fields = build_gland_fields(self._logic.getReview(view.case).gland, view.advice.gland_volume)
        showLines(self._ui.glandLabel, *render_fields(fields, "Right lobe", "Left lobe", "Volume of both lobes"))

    def _bindField[Value](self, control: Control[Value], selectField: Callable[[Gland], Value]) -> None:
        self._bindings.bindControl(control, *self._createAccessors(selectField))

    def _createAccessors[Value](
        self, selectField: Callable[[Gland], Value]
    ) -> tuple[Callable[[ThyroidView], Value], Callable[[ThyroidCase, Value], None]]:
        def writeField(case: ThyroidCase, value: Value) -> None:
            gland = self._logic.getReview(case).gland
            self._logic.changeReview(case, gland=replace(gland, **buildFieldChange(gland, selectField, value)))

        return lambda view: selectField(self._logic.getReview(view.case).gland), writeField
