"""Running the reader's actions and jobs, and showing their messages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.slicer_common import installer
from lesioncad.slicer_common.job_queue import JobCancelledError, JobCoroutine, JobQueue
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.slicer_common.widgets.controls import Widget
from lesioncad.slicer_common.widgets.message import MessageLabel
from lesioncad.slicer_common.widgets.view_state import Selection
from lesioncad.slicer_common.worker_client import WorkerError


class ActionRunner[Findings, Review]:
    def __init__(
        self,
        selection: Selection[Findings, Review],
        jobQueue: JobQueue,
        messageLabel: MessageLabel,
        onActionFinished: Callable[[], None],
    ) -> None:
        self._selection = selection
        self._jobQueue = jobQueue
        self._messageLabel = messageLabel
        self._onActionFinished = onActionFinished
        self._sourceWidget: Widget = None

    def showMessage(self, message: str | None, isError: bool = False) -> None:
        """Show `message` below the control that started the current action or job."""
        self._messageLabel.showMessage(message, isError, self._sourceWidget)

    def runAction(self, action: Callable[[], None], sourceWidget: Widget = None) -> None:
        """Call `action`, and show an `InputError` as a message below `sourceWidget`."""
        self.showMessage(None)
        with self._useSourceWidget(sourceWidget):
            try:
                action()
            except InputError as error:
                self.showMessage(str(error), isError=True)
        self._onActionFinished()

    def startJob[Result](
        self, coroutine: JobCoroutine[Result], title: str, onSuccess: Callable[[Result], None] | None = None
    ) -> None:
        """Enqueue a job, and show its failure as a message. `onSuccess` is skipped if another volume was selected."""
        volumeNode, sourceWidget = self._selection.volumeNode, self._sourceWidget

        @self._useSourceWidget(sourceWidget)
        def onFinished(result: Result, error: Exception | None) -> None:
            if isinstance(error, JobCancelledError):
                self.showMessage(_("Cancelled."))
            elif error:
                self.showMessage(str(error), isError=True)
                if not isinstance(error, InputError | WorkerError):
                    raise error
            elif onSuccess and self._selection.volumeNode is volumeNode:
                onSuccess(result)

        self._jobQueue.enqueueJob(coroutine, title, onFinished)

    def connectButton(self, button: Widget, action: Callable[[], None]) -> None:
        """Run `action` on a click, after installing any missing packages."""
        worker = self._jobQueue.worker

        def onClicked() -> None:
            if not installer.findMissingPackages():
                self.runAction(action, button)
                return
            button.checked = False  # No prompt is active during the installation.
            if installer.confirmInstallation(worker):
                self.startJob(installer.installMissingPackages(worker), _("Installing"), onInstalled)
            self._onActionFinished()

        def onInstalled(_result: None) -> None:
            button.checked = button.checkable
            self.runAction(action, button)

        button.connect("clicked()", onClicked)

    def connectCaseButton(self, button: Widget, action: Callable[[CaseNode[Findings, Review]], None]) -> None:
        """Run `action` with the selected volume's case, if it has one."""
        self.connectButton(button, lambda: action(case) if (case := self._selection.case) else None)

    def connectLesionButton(self, button: Widget, action: Callable[[CaseNode[Findings, Review], int], None]) -> None:
        """Run `action` with the case and the selected label, if a lesion is selected."""
        self.connectCaseButton(
            button, lambda case: action(case, label) if (label := self._selection.selectedLabel) else None
        )

    @contextmanager
    def _useSourceWidget(self, widget: Widget) -> Iterator[None]:
        previousWidget, self._sourceWidget = self._sourceWidget, widget
        try:
            yield
        finally:
            self._sourceWidget = previousWidget
