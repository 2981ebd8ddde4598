import sys
from pathlib import Path

import pytest

from Testing.slicer_host import application, pythonqt, widgets
from Testing.slicer_host.user import PanelDriver, raise_unhandled_errors

ROOT = Path(__file__).parents[2]
ENTRY_FILES = sorted(file for file in ROOT.glob("*/*.py") if file.stem == file.parent.name)

# Before collection, since the tests import the modules' code, which imports `qt`.
for entry_file in ENTRY_FILES:
    application.load_module(entry_file)


@pytest.fixture(autouse=True)
def scene(monkeypatch):
    """An empty scene. An exception in a slot or an observer fails the test."""
    import slicer

    monkeypatch.setattr(sys, "excepthook", lambda _kind, error, _traceback: pythonqt.unhandled_errors.append(error))
    yield slicer.mrmlScene
    application.select_module(None)
    slicer.mrmlScene.Clear(0)
    slicer.app.userSettings().clear()
    slicer.dicomDatabase._files.clear()
    unused, widgets.queued_answers[:], widgets.shown_questions[:] = widgets.queued_answers[:], [], []
    slicer.app.processEvents()
    raise_unhandled_errors()
    assert not unused, "A dialog that the test expected did not appear"


@pytest.fixture
def liver_user():
    return PanelDriver("LiverSeg")


@pytest.fixture(scope="session", autouse=True)
def _stop_worker():
    from lesioncad.slicer_common.job_queue import getJobQueue

    yield
    getJobQueue().worker.stopProcess()
