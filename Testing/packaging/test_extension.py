"""The modules as Slicer gets them, where the checkout's editable installation cannot be seen."""

import json
import shutil
from pathlib import Path

import pytest

from lesioncad.worker.dependencies import REQUIRED_PACKAGES
from Testing.packaging.environments import create_isolated_environment, run_checked_command
from Utilities.catalogue import MODULE_NAMES, REPOSITORY_ROOT


@pytest.fixture
def run_in_slicer(tmp_path):
    """Runs a function of in_slicer.py on module directories, in a Slicer that has these packages."""
    for directory in ("Testing/slicer_host", "Testing/packaging"):
        shutil.copytree(REPOSITORY_ROOT / directory, tmp_path / "host" / directory)

    def run_function(packages, function, *directories):
        python = create_isolated_environment(tmp_path / "python", ["slicer-core", "PySide6-Essentials", *packages])
        return json.loads(
            run_checked_command(
                python, "-m", "Testing.packaging.in_slicer", function, *directories, cwd=tmp_path / "host"
            )
        )

    return run_function


def test_self_tests_pass_from_archive(unpack_archive, run_in_slicer):
    directory = unpack_archive() / "lib/Slicer-5.12/qt-scripted-modules"
    outcome = run_in_slicer(REQUIRED_PACKAGES, "run_self_tests", directory)
    for files in (outcome["in_slicer"], outcome["in_worker"]):
        assert files
        assert [file for file in files if not Path(file).is_relative_to(directory)] == []
    assert sorted(outcome["passed"]) == sorted(MODULE_NAMES)


def test_checkout_opens_in_fresh_slicer_and_offers_installation(run_in_slicer):
    offers = run_in_slicer(["numpy"], "open_panels", *(REPOSITORY_ROOT / module for module in MODULE_NAMES))
    assert offers == dict.fromkeys(MODULE_NAMES, True)
