"""A queue that runs coroutines one at a time on Qt's event loop.

A job reads the scene, awaits `callInWorker`, and only then modifies the scene, so a cancelled job changes nothing.
"""

import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from functools import cache
from typing import Any, Concatenate, cast

import qt
import slicer

from lesioncad.progress import Progress
from lesioncad.slicer_common.worker_client import FinishedCallback, TaskCall, WorkerClient
from lesioncad.worker import server

type JobCoroutine[Result] = Coroutine[Any, Any, Result]


class JobCancelledError(Exception):
    """The user pressed Cancel, or closed the scene."""


async def callInWorker[**Arguments, Result](
    task: Callable[Concatenate[Progress, Arguments], Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Run the module-level function `task` in the worker.

    Slicer imports the module of `task` too, so slow imports belong inside the function.
    """
    result: Result = await _suspendJob(TaskCall(task, args, kwargs))
    return result


async def yieldToEventLoop() -> None:
    """Suspend the job until Qt has processed its pending events."""
    await _suspendJob(None)


@types.coroutine
def _suspendJob(request: TaskCall | None) -> Generator[TaskCall | None, Any, Any]:
    return (yield request)


@dataclass(eq=False)
class Job:
    coroutine: JobCoroutine[Any]
    statusText: str
    onFinished: FinishedCallback
    progressFraction: float = 0.0
    isInWorker: bool = False


class JobQueue:
    def __init__(self) -> None:
        self.worker = WorkerClient()
        self.listeners: list[Callable[[], None]] = []
        """Called when a job starts, advances or ends."""
        self._queue: deque[Job] = deque()
        slicer.mrmlScene.AddObserver(slicer.vtkMRMLScene.StartCloseEvent, self._onSceneClosing)

    @property
    def currentJob(self) -> Job | None:
        return self._queue[0] if self._queue else None

    def enqueueJob(self, coroutine: JobCoroutine[Any], title: str, onFinished: FinishedCallback) -> None:
        self._queue.append(job := Job(coroutine, title, onFinished))
        if job is self.currentJob:
            self._scheduleResume(job)
        self._notifyListeners()

    def runUntilComplete[Result](self, coroutine: JobCoroutine[Result]) -> Result:
        """Block until `coroutine` has finished, while Qt keeps processing events."""
        loop, outcome = qt.QEventLoop(), list[Any]()

        def onFinished(result: Result, error: Exception | None) -> None:
            outcome.extend((result, error))
            loop.quit()

        self.enqueueJob(coroutine, "", onFinished)
        loop.exec_()
        result, error = outcome or (None, JobCancelledError())  # The loop also ends when Slicer quits.
        if error:
            raise error
        return cast(Result, result)

    def cancelAllJobs(self) -> None:
        """Cancel the running job and the queued ones."""
        cancelledJobs, self._queue = self._queue, deque()
        if cancelledJobs and cancelledJobs[0].isInWorker:
            self.worker.stopProcess()
        for job in cancelledJobs:
            job.coroutine.close()
            job.onFinished(None, JobCancelledError())
        self._notifyListeners()

    def preloadModules(self, moduleNames: tuple[str, ...]) -> None:
        self.worker.submitCall(TaskCall(server.preload_modules, (moduleNames,), {}))

    def _onSceneClosing(self, *_event: object) -> None:
        self.cancelAllJobs()
        if self.worker.isRunning:
            self.worker.clearArgumentCache()
            self.preloadModules(())

    def _scheduleResume(self, job: Job, result: Any = None, error: Exception | None = None) -> None:
        job.isInWorker = False
        qt.QTimer.singleShot(0, lambda: self._resumeJob(job, result, error))

    def _resumeJob(self, job: Job, result: Any, error: Exception | None) -> None:
        if job is not self.currentJob:
            return
        try:
            if request := job.coroutine.throw(error) if error else job.coroutine.send(result):
                self._submitCall(job, request)
            else:
                self._scheduleResume(job)
        except StopIteration as end:
            self._finishJob(job, end.value, None)
        except Exception as failure:
            job.coroutine.close()
            self._finishJob(job, None, failure)

    def _submitCall(self, job: Job, request: TaskCall) -> None:
        def onProgress(fraction: float, statusText: str) -> None:
            job.progressFraction, job.statusText = fraction, statusText
            self._notifyListeners()

        self.worker.submitCall(request, lambda result, error: self._scheduleResume(job, result, error), onProgress)
        job.isInWorker = True

    def _finishJob(self, job: Job, result: Any, error: Exception | None) -> None:
        self._queue.remove(job)
        if nextJob := self.currentJob:
            self._scheduleResume(nextJob)
        try:
            job.onFinished(result, error)
        finally:
            self._notifyListeners()

    def _notifyListeners(self) -> None:
        for listener in self.listeners:
            listener()


@cache
def getJobQueue() -> JobQueue:
    """Return the queue, with its worker, that all modules share."""
    return JobQueue()
