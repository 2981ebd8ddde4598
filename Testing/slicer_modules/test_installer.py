"""First use, with real pip, into a directory that only this test's processes see."""

import importlib
import os
import sys
import zipfile

import numpy as np
import pytest

from lesioncad.errors import InputError
from lesioncad.slicer_common import installer
from lesioncad.slicer_common.job_queue import callInWorker, getJobQueue
from lesioncad.worker import dependencies
from Testing.slicer_host import widgets
from Testing.slicer_host.user import PanelDriver, queue_dialog_answers
from Testing.slicer_modules import tasks
from Testing.slicer_modules.conftest import ROOT
from Testing.slicer_modules.thyroid_cases import add_frames_volume, select_volume


def write_wheel(directory, name, version="1", dependency="", import_name=None, source=""):
    directory.mkdir(exist_ok=True)
    with zipfile.ZipFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        info, requirement = f"{name}-{version}.dist-info", dependency and f"Requires-Dist: {dependency}\n"
        wheel.writestr(f"{import_name or name}.py", source)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirement}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", f"{import_name or name}.py,,\n")
    return directory / f"{name}-{version}-py3-none-any.whl"


def unpack_wheel(wheel_path, site):
    """Install a wheel as another extension would have."""
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall(site)
    importlib.invalidate_caches()


@pytest.fixture
def site(liver_user, tmp_path, monkeypatch):
    """Slicer lacks the package `lacking`, and its index is the directory `index`."""
    getJobQueue().worker.stopProcess()
    # In a target directory, pip replaces files only with UPGRADE.
    options = {"TARGET": tmp_path / "site", "UPGRADE": 1, "NO_INDEX": 1, "FIND_LINKS": tmp_path / "index"}
    for name, value in options.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.syspath_prepend(tmp_path / "site")
    worker_patch = f"from {dependencies.__name__} import REQUIRED_PACKAGES\nREQUIRED_PACKAGES['lacking'] = 'lacking'"
    (tmp_path / "sitecustomize.py").write_text(worker_patch)
    for directory in (ROOT, tmp_path, tmp_path / "site"):  # For the worker.
        monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
    monkeypatch.setitem(dependencies.REQUIRED_PACKAGES, "lacking", "lacking")
    liver_user.panel.enter()
    yield tmp_path / "site"
    monkeypatch.undo()
    getJobQueue().worker.stopProcess()
    getJobQueue().worker.brokenPackages.clear()
    installer.findMissingPackages.cache_clear()


def test_action_runs_after_confirmed_installation(liver_user, site, tmp_path):
    write_wheel(tmp_path / "index", "lacking")
    with pytest.raises(InputError, match="needs lacking"):
        liver_user.logic.process(None)
    queue_dialog_answers(False)
    liver_user.click_widget(liver_user.ui.exampleButton)
    assert "lacking" in widgets.shown_questions[-1]
    assert not site.exists()
    queue_dialog_answers(True)
    liver_user.click_widget(liver_user.ui.exampleButton)
    assert (site / "lacking.py").exists()
    assert liver_user.panel.volumeNode


def test_prompt_button_is_checked_only_after_installation(site, tmp_path):
    write_wheel(tmp_path / "index", "lacking")
    user = PanelDriver("ThyroidUS")
    select_volume(user, add_frames_volume(np.zeros((1, 40, 40), np.uint8)))
    for allowed in (False, True):
        queue_dialog_answers(allowed)
        user.click_widget(user.ui.mainButton)
        assert user.ui.mainButton.checked == user.ui.stepLabel.visible == allowed


def test_wheel_directory_installs_offline_without_upgrades(liver_user, site, tmp_path):
    write_wheel(tmp_path / "wheels", "numpy", "99")
    write_wheel(tmp_path / "wheels", "lacking", "2", dependency="numpy>=99")
    queue_dialog_answers(tmp_path / "wheels")
    liver_user.click_widget(liver_user.ui.wheelsButton)
    assert "were not installed" in liver_user.ui.messageLabel.text
    assert "lacking" in liver_user.ui.messageLabel.text
    write_wheel(tmp_path / "wheels", "lacking", "1")
    queue_dialog_answers(tmp_path / "wheels")
    liver_user.click_widget(liver_user.ui.wheelsButton)
    assert [file.name for file in site.glob("*.dist-info")] == ["lacking-1.dist-info"]
    assert not liver_user.ui.wheelsButton.visible


def test_other_distribution_of_same_package_is_kept(liver_user, site, tmp_path):
    write_wheel(tmp_path / "index", "lacking")
    unpack_wheel(write_wheel(tmp_path / "other", "lacking_gpu", import_name="lacking", source="GPU = True"), site)
    liver_user.panel.enter()
    getJobQueue().runUntilComplete(installer.installMissingPackages(getJobQueue().worker))
    assert (site / "lacking.py").read_text() == "GPU = True"
    assert not installer.findMissingPackages()


def test_remains_of_interrupted_installation_are_ignored(site, tmp_path):
    write_wheel(tmp_path / "index", "lacking")
    (site / "~bsent-2.2.2.dist-info").mkdir(parents=True)
    (site / "~bsent-2.2.2.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: absent\nVersion: 2.2.2\n")
    (site / "empty-1.dist-info").mkdir()
    getJobQueue().runUntilComplete(installer.installMissingPackages(getJobQueue().worker))
    assert (site / "lacking.py").exists()


def test_read_only_installation_error_names_cause(site, tmp_path):
    write_wheel(tmp_path / "index", "lacking")
    with pytest.raises(InputError, match="cannot write to Slicer's installation") as raised:
        getJobQueue().runUntilComplete(callInWorker(tasks.install_read_only, ["lacking"], None))
    assert "network" not in str(raised.value)


def test_broken_package_is_reinstalled_at_same_version(liver_user, site, tmp_path):
    ui = liver_user.ui
    write_wheel(tmp_path / "index", "lacking")
    write_wheel(tmp_path / "index", "lacking_gpu", "2", import_name="lacking", source="VERSION = 2")
    unpack_wheel(write_wheel(tmp_path / "index", "lacking_gpu", import_name="lacking", source="VERSION = 1"), site)
    (site / "lacking.py").write_text("raise OSError('DLL initialization routine failed')")
    liver_user.panel.enter()
    assert not ui.repairButton.visible
    liver_user.panel.actions.startJob(callInWorker(tasks.load_model_with, "lacking"), "Loading")
    liver_user.wait_until_idle()
    assert "package lacking cannot be imported" in ui.messageLabel.text
    assert "DLL initialization" in ui.messageLabel.text
    assert "model" not in ui.messageLabel.text
    queue_dialog_answers(True)
    liver_user.click_widget(ui.repairButton)
    assert (site / "lacking.py").read_text() == "VERSION = 1"
    assert ui.messageLabel.text == "Installed."
    assert not ui.repairButton.visible


def test_failed_repair_reports_import_error(liver_user, site, tmp_path):
    write_wheel(tmp_path / "index", "lacking", source="raise ImportError('DLL load failed')")
    queue_dialog_answers(True)
    liver_user.click_widget(liver_user.ui.exampleButton)
    assert "DLL load failed" in liver_user.ui.messageLabel.text
    queue_dialog_answers(True)
    liver_user.click_widget(liver_user.ui.repairButton)
    assert "DLL load failed" in liver_user.ui.messageLabel.text
    assert liver_user.ui.repairButton.visible


def test_unimportable_msgspec_counts_as_missing(liver_user, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "msgspec", None)
        liver_user.panel.enter()
        assert installer.findMissingPackages() == ["msgspec"]
    installer.findMissingPackages.cache_clear()
