"""The worker's main loop: run one task after another until Slicer closes the pipe."""

import contextlib
import importlib
import io
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Hashable, Iterable
from queue import SimpleQueue
from typing import Any, BinaryIO, override

from lesioncad.errors import InputError
from lesioncad.progress import Progress
from lesioncad.worker.dependencies import find_import_failure
from lesioncad.worker.protocol import LENGTH_PREFIX, CachedArgument, PartialExportError, ReplyKind, WorkerRequest


def serve_requests() -> None:
    """Run each request, and reply with its result or its error. Never returns."""
    request_pipe, reply_pipe = _detach_pipes()
    requests: SimpleQueue[list[bytearray]] = SimpleQueue()
    threading.Thread(target=_read_requests, args=(request_pipe, requests), daemon=True).start()
    cached_arguments: dict[Hashable, CachedArgument] = {}
    _send_reply(reply_pipe, ReplyKind.STARTED, os.getpid())
    while True:
        try:
            _send_reply(reply_pipe, ReplyKind.RESULT, _run_request(requests.get(), cached_arguments, reply_pipe))
        except Exception as error:
            _send_reply(reply_pipe, *_classify_error(error))


def preload_modules(_progress: Progress, module_names: Iterable[str]) -> None:
    """Import `module_names` ahead of the first task, to hide their import time."""
    for module in module_names:
        importlib.import_module(module)


def _classify_error(error: Exception) -> tuple[ReplyKind, object]:
    if failure := find_import_failure(error):
        return ReplyKind.IMPORT_FAILED, failure
    if isinstance(error, InputError):
        return ReplyKind.INPUT_ERROR, error if isinstance(error, PartialExportError) else InputError(str(error))
    return ReplyKind.FAILED, (repr(error), "".join(traceback.format_tb(error.__traceback__)))


def _detach_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Duplicate standard input and output for the protocol, and redirect the originals.

    A library's print would corrupt the replies, and on Windows loading a DLL hangs while a thread reads standard input.
    """
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes


def _read_requests(pipe: io.BufferedReader, requests: SimpleQueue[list[bytearray]]) -> None:
    """Queue the frames of each request. Exit the process, even during a task, when Slicer closes the pipe."""

    def read_bytes(size: int) -> bytearray:
        if pipe.readinto(data := bytearray(size)) < size:
            raise EOFError
        return data

    def read_length() -> int:
        return int(LENGTH_PREFIX.unpack(read_bytes(LENGTH_PREFIX.size))[0])

    with contextlib.suppress(EOFError, OSError, MemoryError):
        while True:
            requests.put([read_bytes(read_length()) for _ in range(read_length())])
    os._exit(1)


def _run_request(frames: list[bytearray], cached_arguments: dict[Hashable, CachedArgument], pipe: BinaryIO) -> Any:
    """Update the argument cache from a request, and call its task."""
    request: WorkerRequest = pickle.loads(frames[0], buffers=frames[1:])
    cached_arguments.update({argument.cache_key: argument for argument in request.new_arguments})
    for key in cached_arguments.keys() - request.retained_keys:
        del cached_arguments[key]
    if request.import_directory not in sys.path:
        sys.path.append(request.import_directory)

    class CachedArgumentUnpickler(pickle.Unpickler):
        @override
        def persistent_load(self, key: Hashable) -> CachedArgument:
            return cached_arguments[key]

    task, args, kwargs = CachedArgumentUnpickler(io.BytesIO(request.pickled_call)).load()
    return task(lambda fraction, step: _send_reply(pipe, ReplyKind.PROGRESS, (fraction, step)), *args, **kwargs)


def _send_reply(pipe: BinaryIO, kind: ReplyKind, content: object) -> None:
    frame = pickle.dumps((kind, content), pickle.HIGHEST_PROTOCOL)
    pipe.write(LENGTH_PREFIX.pack(len(frame)))
    pipe.write(frame)
    pipe.flush()
