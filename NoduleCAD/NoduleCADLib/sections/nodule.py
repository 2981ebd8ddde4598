"""The measurements, figures, advice and review inputs of the selected nodule."""

from typing import Any

import qt
from slicer.i18n import tr as _

from lesioncad.guidelines.lung_rads import LungRadsCategory
from lesioncad.guidelines.nodule import Calcification, Cyst, Density, Lobe, NoduleLocation
from lesioncad.report.chest import panel_text
from lesioncad.slicer_common.translation.messages import translateMessage
from lesioncad.slicer_common.widgets.controls import (
    CheckBoxControl,
    SpinBoxControl,
    createEnumControl,
    createYesNoControl,
    setDisabledReason,
    showLines,
)
from NoduleCADLib.logic import NoduleCADLogic
from NoduleCADLib.panel_types import ChestBindings, ChestView
from NoduleCADLib.tasks import PanelFigure

_FIGURE_SIZE_PX = 140


class NoduleSection:
    def __init__(self, ui: Any, logic: NoduleCADLogic, bindings: ChestBindings) -> None:
        self._ui = ui
        self._logic = logic
        bind = bindings.bindLesionField
        bind(createEnumControl(ui.lobeBox, Lobe, _("As found")), lambda nodule: nodule.lobe)
        bind(createEnumControl(ui.densityBox, Density, _("As found")), lambda nodule: nodule.density)
        bind(createEnumControl(ui.calcificationBox, Calcification), lambda nodule: nodule.calcification)
        bind(createYesNoControl(ui.spiculatedBox, _("As found")), lambda nodule: nodule.spiculated)
        bind(createEnumControl(ui.locationBox, NoduleLocation), lambda nodule: nodule.location)
        bind(createEnumControl(ui.cystBox, Cyst, _("No")), lambda nodule: nodule.cyst)
        bind(createEnumControl(ui.priorCategoryBox, LungRadsCategory), lambda nodule: nodule.prior_category)
        bind(SpinBoxControl(ui.solidPartSpin), lambda nodule: nodule.solid_part_mm)
        bind(CheckBoxControl(ui.cancerBox), lambda nodule: nodule.suspected_cancer)
        bind(CheckBoxControl(ui.suspiciousBox), lambda nodule: nodule.confirmed_4x)
        bind(CheckBoxControl(ui.slowGrowthBox), lambda nodule: nodule.slow_growth)
        bind(CheckBoxControl(ui.benignBox), lambda nodule: nodule.proven_benign)

    def updateWidgets(self, view: ChestView) -> None:
        ui = self._ui
        nodule = next((nodule for nodule in view.findings.nodules if nodule.label == view.selectedLabel), None)
        ui.nodulePage.visible = ui.overridePage.visible = bool(nodule)
        setDisabledReason(ui.priorCategoryBox, view.noSelectionReason)
        if not nodule:
            return
        review, advice = view.review.get_lesion_review(nodule.label), view.advice.get_nodule_advice(nodule.label)
        showLines(ui.headingLabel, panel_text.format_nodule_heading(nodule, review))
        showLines(ui.measurementsLabel, *panel_text.format_measurements(nodule, review))
        showLines(ui.predictionsLabel, *panel_text.format_predictions(nodule, view.findings))
        showLines(ui.noduleAdviceLabel, *panel_text.format_nodule_advice(nodule, advice))
        showLines(ui.warningsLabel, *panel_text.format_warnings(nodule, advice))
        self._showFigures(self._logic.getNoduleFigures(view.case, nodule.label))
        ui.suspiciousBox.visible = bool(
            advice and advice.lung_rads and (advice.lung_rads.category >= LungRadsCategory.C3 or review.confirmed_4x)
        )
        isPartSolid = (review.density or nodule.density) is Density.PART_SOLID
        setDisabledReason(ui.solidPartSpin, None if isPartSolid else _("Only a part-solid nodule has a solid part."))

    def _showFigures(self, figures: tuple[PanelFigure, ...]) -> None:
        ui = self._ui
        ui.figures.visible = bool(figures)
        labels = (ui.closeUpFigure, ui.closeUpCaption), (ui.mipFigure, ui.mipCaption)
        for figure, (imageLabel, captionLabel) in zip(figures, labels, strict=False):
            pixmap = qt.QPixmap()
            pixmap.loadFromData(qt.QByteArray(figure.svg.encode()))
            pixelRatio = imageLabel.devicePixelRatioF()
            pixmap = pixmap.scaledToWidth(round(_FIGURE_SIZE_PX * pixelRatio), qt.Qt.SmoothTransformation)
            pixmap.setDevicePixelRatio(pixelRatio)
            imageLabel.setPixmap(pixmap)
            captionLabel.text = translateMessage(figure.caption)
