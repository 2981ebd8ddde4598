import logging
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import qt
import slicer

from lesioncad.images.volume import Volume
from lesioncad.slicer_common.job_queue import callInWorker, getJobQueue
from lesioncad.slicer_common.scene import volumes
from lesioncad.slicer_common.worker_client import WorkerError
from Testing.slicer_host.user import wait_until
from Testing.slicer_modules import tasks
from Testing.slicer_modules.liver_cases import create_phantom_liver_case


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_blocking_job(user):
    user.panel.actions.startJob(callInWorker(tasks.block_indefinitely), "Starting")
    wait_until(lambda: user.ui.progressBar.format == "Working" and user.ui.progressBar.value == 50)
    return getJobQueue().worker.pid


def run_task_with_scan(task, volume):
    async def run_job():
        return await callInWorker(task, await volumes.getVolumeData(volume))

    return getJobQueue().runUntilComplete(run_job())


def test_cancel_kills_worker_and_next_job_restarts_it(liver_user):
    pid = start_blocking_job(liver_user)
    liver_user.click_widget(liver_user.ui.cancelButton)
    wait_until(lambda: has_exited(pid), timeout_seconds=10)
    assert liver_user.ui.messageLabel.text == "Cancelled."
    assert getJobQueue().runUntilComplete(callInWorker(tasks.echo_value, "ü")) == "ü"


def test_killed_worker_shows_message_and_keeps_scene(liver_user, scene, tmp_path, monkeypatch):
    getJobQueue().worker.stopProcess()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    create_phantom_liver_case(liver_user)
    before = scene.GetNumberOfNodes(), liver_user.read_table_rows()
    os.kill(getJobQueue().worker.pid, signal.SIGSTOP)
    liver_user.click_widget(liver_user.ui.mainButton, wait=False)
    wait_until(lambda: getJobQueue().currentJob.isInWorker)
    os.kill(getJobQueue().worker.pid, signal.SIGKILL)
    liver_user.wait_until_idle()
    assert "ended unexpectedly" in liver_user.ui.messageLabel.text
    assert (scene.GetNumberOfNodes(), liver_user.read_table_rows()) == before
    liver_user.select_row(0)
    liver_user.click_widget(liver_user.ui.removeButton)
    assert len(liver_user.read_table_rows()) == 2
    assert not list(tmp_path.iterdir())


def test_closing_scene_cancels_running_job(liver_user, scene):
    create_phantom_liver_case(liver_user)
    pid = start_blocking_job(liver_user)
    scene.Clear(0)
    liver_user.wait_until_idle()
    wait_until(lambda: has_exited(pid), timeout_seconds=10)
    assert not liver_user.read_table_rows()
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_worker_error_text_is_not_logged(caplog):
    with caplog.at_level(logging.DEBUG), pytest.raises(WorkerError, match="Doe"):
        getJobQueue().runUntilComplete(callInWorker(tasks.raise_key_error, "Doe^Jane"))
    assert "in raise_key_error" in caplog.text
    assert "Doe" not in caplog.text


def test_volume_is_resent_only_after_change(monkeypatch):
    volume = volumes.addVolumeNode(Volume(np.zeros((20, 256, 256), np.int16), np.eye(4)), "CT")
    worker, sent = getJobQueue().worker, []
    request = worker._buildRequest
    monkeypatch.setattr(
        worker, "_buildRequest", lambda item: sent.append(built_request := request(item)) or built_request
    )
    run_task_with_scan(tasks.get_study_fields, volume)
    volume.GetDisplayNode().SetWindowLevel(1, 2)
    run_task_with_scan(tasks.get_study_fields, volume)
    slicer.util.arrayFromVolume(volume)[3, 4, 5] = 6
    slicer.util.arrayFromVolumeModified(volume)
    assert run_task_with_scan(tasks.get_world_volume, volume).voxels_kji[3, 4, 5] == 6
    assert [len(item.new_arguments) for item in sent] == [1, 0, 1]


def test_large_scan_is_sent_in_chunks():
    volume = volumes.addVolumeNode(Volume(np.zeros((100, 512, 512), np.int16), np.eye(4)), "CT")
    timer, buffered = qt.QTimer(), []
    timer.connect("timeout()", lambda: buffered.append(getJobQueue().worker._process.bytesToWrite()))
    timer.start(0)
    run_task_with_scan(tasks.get_study_fields, volume)
    timer.stop()
    assert np.count_nonzero(buffered) > 25
    assert max(buffered) <= 2**21


def test_startup_imports_no_slow_package_and_worker_exits_with_slicer():
    script = """
import os, sys
from Testing.slicer_modules.conftest import ENTRY_FILES
heavy = {"highdicom", "jinja2", "msgspec", "onnxruntime", "pydicom", "scipy", "SimpleITK", "skimage", "torch"}
from Testing.slicer_host.user import PanelDriver, wait_until
at_start_up = heavy & sys.modules.keys()
for file in ENTRY_FILES:
    user = PanelDriver(file.stem)
print(sorted(at_start_up | (heavy - {"msgspec"}) & sys.modules.keys()))  # An open panel may read a model's card.
from lesioncad.slicer_common.job_queue import callInWorker, getJobQueue
from Testing.slicer_modules import tasks
getJobQueue().worker.stopProcess()  # Skips the imports that the panels asked for.
user.panel.actions.startJob(callInWorker(tasks.block_indefinitely), "")
wait_until(lambda: getJobQueue().currentJob.progressFraction)
print(getJobQueue().worker.pid, flush=True)
os._exit(0)
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    heavy, pid = process.stdout.splitlines()
    assert heavy == "[]"
    wait_until(lambda: has_exited(int(pid)), timeout_seconds=10)


def test_worker_clears_itk_autoload_path(monkeypatch, tmp_path):
    getJobQueue().worker.stopProcess()
    monkeypatch.setenv("ITK_AUTOLOAD_PATH", str(tmp_path))
    assert getJobQueue().runUntilComplete(callInWorker(tasks.get_environment_variable, "ITK_AUTOLOAD_PATH")) is None
