"""A local process pool in which a crash fails only the item that causes it."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress

_BYTES_PER_WORKER = 3 * 2**30
"""The peak memory for the largest scans."""
_MAX_WORKERS_WITH_UNKNOWN_MEMORY = 4
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


def count_usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def get_default_worker_count() -> int:
    """Return the number of cores, limited by the physical memory."""
    if sys.platform == "win32":
        return min(count_usable_cores(), _MAX_WORKERS_WITH_UNKNOWN_MEMORY)
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(count_usable_cores(), memory_bytes // _BYTES_PER_WORKER))


def run_in_process_pool[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int
) -> Generator[tuple[Item, Result | None], None, None]:
    """Yield each item with its result, in order of completion. The result is None if the item crashes its worker.

    A crash breaks the whole pool, so the items that were running are retried at the end, one at a time. That
    identifies the cause, and gives the item the memory that the others were using. There are two retries, because
    another item may have caused the first interruption.
    """
    for pool_size in (worker_count, 1):
        interrupted_items = []
        for item, result in _run_items(function, items, pool_size):
            if result is None:
                interrupted_items.append(item)
            else:
                yield item, result
        items = interrupted_items
    yield from _run_items(function, items, 1)


def _run_items[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int
) -> Iterator[tuple[Item, Result | None]]:
    """Yield each item with its result, or with None if a crash interrupted it. A broken pool is replaced."""
    pending, running = deque(items), dict[Future[Result], Item]()
    worker_count = max(1, min(worker_count, len(items)))
    thread_count = max(1, count_usable_cores() // worker_count)
    while pending:
        with _open_pool(worker_count) as pool:
            while True:
                # Nothing is queued beyond the running items, so a crash interrupts at most `worker_count`.
                with suppress(BrokenProcessPool), _limit_child_threads(thread_count):
                    while pending and len(running) < worker_count:
                        future = pool.submit(function, pending[0])
                        running[future] = pending.popleft()
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    is_interrupted = isinstance(future.exception(), BrokenProcessPool)
                    yield running.pop(future), None if is_interrupted else future.result()


@contextmanager
def _open_pool(worker_count: int) -> Iterator[ProcessPoolExecutor]:
    """Yield a pool whose workers exit at once if the block raises or this process is killed.

    A worker that outlived its batch would write into the directories of the next one.
    """
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    with receiver, sender, ProcessPoolExecutor(worker_count, context, _initialise_worker, (receiver,)) as pool:
        try:
            yield pool
        except BaseException:
            sender.close()
            raise


def _initialise_worker(parent_pipe: multiprocessing.connection.Connection) -> None:
    def exit_when_pipe_closes() -> None:
        multiprocessing.connection.wait([parent_pipe])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=exit_when_pipe_closes, daemon=True).start()


@contextmanager
def _limit_child_threads(thread_count: int) -> Iterator[None]:
    """Set the thread limits that the user has not set, for the processes that the block starts.

    Libraries size their thread pools on import, which a spawned process does before its initialiser runs.
    """
    unset_variables = [name for name in _THREAD_VARIABLES if name not in os.environ]
    os.environ.update(dict.fromkeys(unset_variables, str(thread_count)))
    try:
        yield
    finally:
        for name in unset_variables:
            del os.environ[name]
