"""The controls that import a segmentation, and those that settle a failed scan check."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from lesioncad.images.study import PatientAxis
from lesioncad.slicer_common.job_queue import JobCoroutine
from lesioncad.slicer_common.scene import volumes
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.slicer_common.widgets.base import LesionPanel
from lesioncad.slicer_common.widgets.controls import ComboBoxControl, setDisabledReason
from lesioncad.slicer_common.widgets.view_state import ViewState


class InputSection:
    def __init__(
        self,
        panel: LesionPanel[Any, Any, Any, Any],
        importSegmentation: Callable[[MrmlNode, MrmlNode], JobCoroutine[Any]],
    ) -> None:
        """Add the controls to the panel's last tab. `importSegmentation` takes a volume and a segmentation node."""
        self._panel = panel
        self._importSegmentation = importSegmentation
        form = slicer.util.loadUI(str(Path(__file__).with_name("input_section.ui")))
        panel.ui.advancedContainer.layout().insertWidget(0, form)
        self.ui = slicer.util.childWidgetVariables(form)
        self.ui.segmentationSelector.setMRMLScene(slicer.mrmlScene)
        self.ui.segmentationSelector.connect("currentNodeIDChanged(QString)", panel.sceneObserver.scheduleCallback)
        checks = {"": _("On"), volumes.SITUS_INVERSUS: _("On, with situs inversus"), volumes.SKIP_CHECKS: _("Off")}
        self._checksControl = ComboBoxControl(self.ui.scanChecksBox, checks)
        self.ui.scanChecksBox.connect("currentIndexChanged(int)", self._storeScanChecks)
        axes = dict(zip(PatientAxis, (_("Left-right"), _("Front-back"), _("Head-foot")), strict=True))
        self._axisControl = ComboBoxControl(self.ui.flipAxisBox, axes)
        panel.actions.connectButton(self.ui.useSegmentationButton, self._useSegmentation)
        panel.actions.connectButton(
            self.ui.flipVolumeButton, lambda: volumes.flipVolume(panel.volumeNode, self._axisControl.getValue())
        )

    def updateWidgets(self, state: ViewState[Any, Any, Any]) -> None:
        ui, reason = self.ui, state.noVolumeReason or state.busyReason
        noSegmentationReason = None if ui.segmentationSelector.currentNode() else _("Choose a segmentation.")
        setDisabledReason(ui.useSegmentationButton, reason or noSegmentationReason)
        for widget in (ui.scanChecksBox, ui.flipVolumeButton):
            setDisabledReason(widget, reason)
        self._checksControl.setValue(volumes.getScanChecks(state.volumeNode) if state.volumeNode else "")

    def _storeScanChecks(self, _index: int) -> None:
        if not self._panel.isRefreshing:
            volumes.setScanChecks(self._panel.volumeNode, self._checksControl.getValue())

    def _useSegmentation(self) -> None:
        panel = self._panel
        question = _("This replaces your edits to the segmentation, and what you have entered for this volume. Go on?")
        case = panel.case
        if case and panel.logic.hasReaderChanges(case) and not slicer.util.confirmOkCancelDisplay(question):
            return
        job = self._importSegmentation(panel.volumeNode, self.ui.segmentationSelector.currentNode())
        panel.actions.startJob(job, _("Measuring"), lambda _case: panel.selectFirstLesion())
