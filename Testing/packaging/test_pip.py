"""The Python package, installed offline into an environment that has only what it declares."""

import shutil
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement

from Testing.packaging.environments import create_isolated_environment, run_checked_command
from Utilities.catalogue import REPOSITORY_ROOT


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's package, committed."""
    directory = tmp_path_factory.mktemp("repository")
    shutil.copytree(REPOSITORY_ROOT / "lesioncad", directory / "lesioncad")
    for file in (".gitignore", "LICENSE", "NOTICE", "README.md", "pyproject.toml"):
        shutil.copy(REPOSITORY_ROOT / file, directory)
    settings = ["user.name=Test", "user.email=test@example.org", "commit.gpgsign=false", "core.compression=0"]
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--message", "Test"]):
        run_checked_command("git", *(word for item in settings for word in ("-c", item)), *command, cwd=directory)
    return directory


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_checked_command(
        sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", directory, cwd=repository
    )
    (file,) = directory.glob("*.whl")
    return file


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installation_runs_demo_without_torch_or_qt(source, wheel, repository, tmp_path):
    requirement, builder = (wheel, []) if source == "wheel" else (f"git+{repository.as_uri()}", ["hatchling"])
    dependencies = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    python = create_isolated_environment(
        tmp_path / "python", [*(Requirement(item).name for item in dependencies), *builder]
    )
    offline = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile", "--disable-pip-version-check"]
    run_checked_command(sys.executable, "-m", "pip", "--python", python, "install", *offline, requirement, cwd=tmp_path)
    probe_script = "from importlib.util import find_spec as f; print(f('torch'), f('PySide6'), f('lesioncad').origin)"
    assert run_checked_command(python, "-c", probe_script, cwd=tmp_path).startswith(f"None None {tmp_path}")

    run_checked_command(python.with_name("lesioncad"), "demo", cwd=tmp_path)
    reports = tmp_path.glob("lesioncad-demo/*/report.html")
    assert sorted(report.parent.name for report in reports) == ["liver", "nodule", "thyroid"]


def test_wheel_and_archive_contain_same_package(wheel, unpack_archive):
    directory = unpack_archive() / "lib/Slicer-5.12/qt-scripted-modules"
    archived = {file.relative_to(directory).as_posix() for file in directory.glob("lesioncad/**/*") if file.is_file()}
    with zipfile.ZipFile(wheel) as files:
        names = files.namelist()
    assert {name for name in names if name.startswith("lesioncad/")} == archived
    assert any(name.endswith(".dist-info/licenses/NOTICE") for name in names)
