"""The choice of segmentation method and classifier, with their measured accuracy."""

from typing import Any

from slicer.i18n import tr as _

from lesioncad.lung.findings import Method, SpiculationClassifier
from lesioncad.models.names import MALIGNANCY_MODEL, NODULE_SEGMENTATION_MODEL, SPICULATION_MODEL, SPICULATION_SNP_MODEL
from lesioncad.slicer_common.widgets.controls import ComboBoxControl, showLines
from lesioncad.slicer_common.widgets.model_accuracy import formatModelAccuracy
from NoduleCADLib.logic import CLASSIFIER_OPTION, METHOD_OPTION, NoduleCADLogic
from NoduleCADLib.panel_types import ChestBindings

_DICE_METRICS = {Method.AUTO: "dice", Method.GVF_SNAKE: "dice_gvf-snake", Method.MEM: "dice_mem"}
_SPICULATION_MODELS = {SpiculationClassifier.AUTO: SPICULATION_MODEL, SpiculationClassifier.SNP: SPICULATION_SNP_MODEL}


class MethodsSection:
    def __init__(self, ui: Any, logic: NoduleCADLogic, bindings: ChestBindings) -> None:
        self._ui = ui
        self._logic = logic
        methods = {Method.AUTO: _("Automatic (3D network)"), Method.GVF_SNAKE: _("GVF snake"), Method.MEM: _("MEM")}
        classifiers = {
            SpiculationClassifier.AUTO: _("Automatic"),
            SpiculationClassifier.SNP: _("Spiking neural P system"),
        }
        bindings.bindOption(ComboBoxControl(ui.methodBox, methods), METHOD_OPTION)
        bindings.bindOption(ComboBoxControl(ui.classifierBox, classifiers), CLASSIFIER_OPTION)

    def updateWidgets(self) -> None:
        ui, options = self._ui, self._logic.analysisOptions
        for label, modelName, metricName, title in (
            (ui.methodLabel, NODULE_SEGMENTATION_MODEL, _DICE_METRICS[options.method], _("Dice")),
            (ui.classifierLabel, _SPICULATION_MODELS[options.classifier], "auc", _("AUC")),
            (ui.malignancyLabel, MALIGNANCY_MODEL, "auc", _("AUC")),
        ):
            showLines(label, formatModelAccuracy(self._logic.modelDirectory, modelName, metricName, title))
