"""Installing the missing Python packages on first use, and repairing those that fail on import."""

import importlib
from functools import cache
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from lesioncad.slicer_common.job_queue import callInWorker
from lesioncad.slicer_common.worker_client import WorkerClient
from lesioncad.worker import dependencies, server


@cache
def findMissingPackages() -> list[str]:
    """Return the packages that are not installed. msgspec must also import in Slicer, since the panels use it."""
    names = set(dependencies.find_missing_packages())
    try:
        importlib.import_module("msgspec")
    except Exception:  # A damaged package can raise any error.
        names.add("msgspec")
    return sorted(names)


def getPendingPackages(worker: WorkerClient) -> list[str]:
    """Return the missing packages, and those that `worker` failed to import."""
    return sorted({*findMissingPackages(), *worker.brokenPackages})


def confirmInstallation(worker: WorkerClient) -> bool:
    """Ask the user before anything is downloaded."""
    question = _(
        "LesionCAD needs these Python packages: {packages}.\n\n"
        "Download them from the Python Package Index and install them into Slicer? "
        "No package that Slicer has changes its version."
    )
    return bool(slicer.util.confirmOkCancelDisplay(question.format(packages=", ".join(getPendingPackages(worker)))))


async def installMissingPackages(worker: WorkerClient, wheelDirectory: Path | None = None) -> None:
    """Install the pending packages from the package index, or offline from `wheelDirectory`, and import them."""
    _clearCaches()
    if not (names := getPendingPackages(worker)):
        return
    try:
        for task in (dependencies.reinstall_packages, dependencies.install_packages):
            worker.stopProcess()  # Windows cannot replace a loaded library, and pip runs only once in a process.
            await callInWorker(task, names, wheelDirectory)
    finally:
        worker.stopProcess()
        _clearCaches()
    worker.brokenPackages.clear()
    await callInWorker(server.preload_modules, [dependencies.REQUIRED_PACKAGES[name] for name in names])


def _clearCaches() -> None:
    importlib.invalidate_caches()
    findMissingPackages.cache_clear()
