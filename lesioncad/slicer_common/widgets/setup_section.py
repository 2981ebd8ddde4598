"""The controls that install packages and select the model directory."""

from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from lesioncad.slicer_common import installer
from lesioncad.slicer_common.logic.settings import readModelDirectory, writeModelDirectory
from lesioncad.slicer_common.widgets.actions import ActionRunner
from lesioncad.slicer_common.widgets.controls import Widget, setDisabledReason
from lesioncad.slicer_common.widgets.view_state import ViewState
from lesioncad.slicer_common.worker_client import WorkerClient


class SetupSection:
    def __init__(self, ui: Any, dialogParent: Widget, worker: WorkerClient, actions: ActionRunner[Any, Any]) -> None:
        self._ui = ui
        self._dialogParent = dialogParent
        self._worker = worker
        self._actions = actions
        ui.wheelsButton.connect("clicked()", self._installFromWheels)
        ui.repairButton.connect("clicked()", self._repairPackages)
        actions.connectButton(ui.modelDirectoryButton, self._chooseModelDirectory)
        actions.connectButton(ui.shippedModelsButton, lambda: writeModelDirectory(None))

    def updateWidgets(self, state: ViewState[Any, Any, Any]) -> None:
        ui, modelDirectory = self._ui, readModelDirectory()
        ui.wheelsButton.visible = bool(installer.getPendingPackages(self._worker)) and not state.isBusy
        ui.repairButton.visible = bool(self._worker.brokenPackages) and not state.isBusy
        ui.modelDirectoryLine.text = str(modelDirectory or "")
        setDisabledReason(ui.shippedModelsButton, None if modelDirectory else _("The shipped models are in use."))

    def _installFromWheels(self) -> None:
        if directory := qt.QFileDialog.getExistingDirectory(self._dialogParent, _("Choose the folder of wheels")):
            self._startInstallation(Path(directory))

    def _repairPackages(self) -> None:
        if installer.confirmInstallation(self._worker):
            self._startInstallation(None)

    def _startInstallation(self, wheelDirectory: Path | None) -> None:
        self._actions.showMessage(None)
        self._actions.startJob(
            installer.installMissingPackages(self._worker, wheelDirectory),
            _("Installing"),
            lambda _result: self._actions.showMessage(_("Installed.")),
        )

    def _chooseModelDirectory(self) -> None:
        from lesioncad.models.store import ModelStore

        caption = _("Choose the folder that training wrote")
        if directory := qt.QFileDialog.getExistingDirectory(self._dialogParent, caption):
            writeModelDirectory(ModelStore(Path(directory)).custom_directory)
