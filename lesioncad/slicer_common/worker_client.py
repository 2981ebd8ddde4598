"""The client of the persistent worker process that runs all analysis."""

import contextlib
import io
import logging
import os
import pickle
import shutil
import signal
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from lesioncad.progress import Progress, ignore_progress
from lesioncad.worker.dependencies import BUNDLED_PACKAGES
from lesioncad.worker.protocol import LENGTH_PREFIX, CachedArgument, ReplyKind, WorkerRequest

_CHUNK_BYTES = 1 << 20
_MAX_CACHED_ARGUMENTS_PER_TYPE = 2  # A scan and its prior.


class WorkerError(RuntimeError):
    """The worker failed for a reason other than its input. The message is for the user."""


@dataclass(frozen=True)
class TaskCall:
    """A call of the module-level function `task`, which receives a `Progress` before `args`."""

    task: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


type FinishedCallback = Callable[[Any, Exception | None], None]


class WorkerClient:
    def __init__(self) -> None:
        self.pid: int | None = None
        """The process ID of the interpreter, which is a child of the PythonSlicer launcher."""
        self.brokenPackages: set[str] = set()
        """The packages that failed on import and that the installer may reinstall."""
        self.isRunning = False
        self._pendingCalls: deque[tuple[FinishedCallback, Progress]] = deque()
        self._cachedTypesByKey: dict[Hashable, type] = {}
        self._sendQueue: deque[memoryview] = deque()
        self._receiveBuffer = bytearray()
        self._stderrTail = b""
        self._process = qt.QProcess()
        self._process.connect("bytesWritten(qint64)", self._writeChunks)
        self._process.connect("readyReadStandardOutput()", self._readReplies)
        self._process.connect("readyReadStandardError()", self._readStandardError)
        self._process.connect("finished(int,QProcess::ExitStatus)", self._onProcessFinished)

    def submitCall(
        self, call: TaskCall, onFinished: FinishedCallback = lambda *_: None, progress: Progress = ignore_progress
    ) -> None:
        if not self.isRunning:
            self._startProcess()
        self._sendQueue.extend(_encodeFrames(self._buildRequest(call)))
        self._pendingCalls.append((onFinished, progress))
        self._writeChunks()

    def clearArgumentCache(self) -> None:
        """Make the worker release its cached scans at the next call."""
        self._cachedTypesByKey.clear()

    def stopProcess(self) -> None:
        """Kill the process. The callbacks of pending calls are never called."""
        if self.isRunning:
            pid = self.pid
            self._resetState()
            if pid:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGTERM)
            self._process.kill()
            self._process.waitForFinished(2000)

    def _startProcess(self) -> None:
        script = Path(__file__).parents[1] / "worker" / "main.py"
        self._process.start(shutil.which("PythonSlicer") or "PythonSlicer", [str(script)])
        if not self._process.waitForStarted(10_000):
            raise WorkerError(_("Slicer's PythonSlicer program could not be started. Install Slicer again."))
        self.isRunning, self._stderrTail = True, b""

    def _resetState(self) -> None:
        self.isRunning, self.pid = False, None
        for container in (self._pendingCalls, self._cachedTypesByKey, self._sendQueue, self._receiveBuffer):
            container.clear()

    def _buildRequest(self, call: TaskCall) -> WorkerRequest:
        usedArguments: dict[Hashable, CachedArgument] = {}

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> Hashable:
                return (
                    usedArguments.setdefault(value.cache_key, value).cache_key
                    if isinstance(value, CachedArgument)
                    else None
                )

        Pickler(pickled := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump((call.task, call.args, call.kwargs))
        newArguments = [
            argument for key, argument in usedArguments.items() if self._cachedTypesByKey.pop(key, None) is None
        ]
        self._cachedTypesByKey.update({key: type(argument) for key, argument in usedArguments.items()})
        for argumentType in set(self._cachedTypesByKey.values()):
            keys = [key for key, cachedType in self._cachedTypesByKey.items() if cachedType is argumentType]
            for key in set(keys[:-_MAX_CACHED_ARGUMENTS_PER_TYPE]) - usedArguments.keys():
                del self._cachedTypesByKey[key]
        return WorkerRequest(
            _getImportDirectory(call.task), list(self._cachedTypesByKey), newArguments, pickled.getvalue()
        )

    def _writeChunks(self) -> None:
        """Write in chunks, so that a large scan is not copied whole and does not block the event loop."""
        while self._sendQueue and self._process.bytesToWrite() < _CHUNK_BYTES:
            data = self._sendQueue.popleft()
            if len(data) > _CHUNK_BYTES:
                self._sendQueue.appendleft(data[_CHUNK_BYTES:])
            # PythonQt also converts plain bytes to a C string, which would end at the first zero.
            self._process.write(qt.QByteArray(bytes(data[:_CHUNK_BYTES])))

    def _readReplies(self) -> None:
        data = self._process.readAllStandardOutput().data()
        self._receiveBuffer += data if self.isRunning else b""
        while len(self._receiveBuffer) >= LENGTH_PREFIX.size:
            end = LENGTH_PREFIX.size + LENGTH_PREFIX.unpack_from(self._receiveBuffer)[0]
            if len(self._receiveBuffer) < end:
                return
            frame = self._receiveBuffer[LENGTH_PREFIX.size : end]
            del self._receiveBuffer[:end]
            self._handleReply(*pickle.loads(frame))

    def _handleReply(self, kind: ReplyKind, content: Any) -> None:
        match kind:
            case ReplyKind.STARTED:
                self.pid = content
            case ReplyKind.PROGRESS:
                self._pendingCalls[0][1](*content)
            case ReplyKind.RESULT:
                self._pendingCalls.popleft()[0](content, None)
            case ReplyKind.INPUT_ERROR:
                self._pendingCalls.popleft()[0](None, content)
            case ReplyKind.FAILED:
                error, frames = content
                logging.error("LesionCAD's worker failed in:\n%s", frames)  # The error's text may name a patient.
                message = _("The analysis failed: {error}. Slicer's log says where; please report it.")
                self._pendingCalls.popleft()[0](None, WorkerError(message.format(error=error)))
            case ReplyKind.IMPORT_FAILED:
                self._onImportFailed(*content)

    def _onImportFailed(self, name: str, cause: str) -> None:
        if name in BUNDLED_PACKAGES:
            remedy = _("It is part of Slicer: install Slicer again.")
        else:
            self.brokenPackages.add(name)
            remedy = _('Press "Repair packages" in the panel.')
        if "DLL" in cause:
            remedy += " " + _("If that does not help, update the Microsoft Visual C++ Redistributable.")
        message = _("The Python package {name} cannot be imported ({cause}). {remedy}")
        self._pendingCalls.popleft()[0](None, WorkerError(message.format(name=name, cause=cause, remedy=remedy)))

    def _readStandardError(self) -> None:
        self._stderrTail = (self._stderrTail + self._process.readAllStandardError().data())[-300:]

    def _onProcessFinished(self) -> None:
        pendingCalls = list(self._pendingCalls)
        self._resetState()
        message = _("The analysis process ended unexpectedly, perhaps short of memory. Your work is intact: try again.")
        for onFinished, _progress in pendingCalls:
            onFinished(None, WorkerError(f"{message} {self._stderrTail.decode(errors='replace')}".strip()))


def _encodeFrames(request: WorkerRequest) -> Iterator[memoryview]:
    """Yield the frame count, then each frame after its length. Each array is a separate, uncopied frame."""
    arrays: list[pickle.PickleBuffer] = []
    frames = [memoryview(pickle.dumps(request, 5, buffer_callback=arrays.append)), *(array.raw() for array in arrays)]
    yield memoryview(LENGTH_PREFIX.pack(len(frames)))
    for frame in frames:
        yield memoryview(LENGTH_PREFIX.pack(len(frame)))
        yield frame


def _getImportDirectory(task: Callable[..., Any]) -> str:
    return str(Path(sys.modules[task.__module__].__file__ or "").parents[task.__module__.count(".")])
