"""The real CMakeLists.txt files, on the stand-ins for Slicer's macros in cmake/."""

import json
import shutil
from pathlib import Path

import pytest

from Testing.packaging.environments import run_checked_command
from Utilities.catalogue import MODULE_NAMES, REPOSITORY_ROOT

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")

# Slicer needs project() to enable C and C++, but nothing is compiled.
NO_COMPILERS = [
    f"-DCMAKE_{language}_COMPILER{key}" for language in ("C", "CXX") for key in ("=true", "_ID_RUN=1", "_FORCED=1")
]


def configure_build(build, *options):
    stand_ins = Path(__file__).with_name("cmake")
    run_checked_command(
        "cmake",
        "-S",
        REPOSITORY_ROOT,
        "-B",
        build,
        f"-DSlicer_DIR={stand_ins}",
        *NO_COMPILERS,
        *options,
        cwd=REPOSITORY_ROOT,
    )


def read_files(directory):
    return {
        file.relative_to(directory).as_posix(): file.read_bytes() for file in directory.rglob("*") if file.is_file()
    }


@pytest.mark.parametrize(
    ("cmake_options", "archive_options", "share"),
    [
        ([], [], "share/Slicer-5.12"),
        (
            ["-DMACOS_REVISION=34567"],
            ["--macos", "34567", "--slicer", "5.12.3"],
            "Slicer.app/Contents/Extensions-34567/LesionCAD/share/Slicer-5.12",
        ),
    ],
    ids=["linux-windows", "macos"],
)
def test_cmake_installs_same_files_as_archive(unpack_archive, tmp_path, cmake_options, archive_options, share):
    configure_build(tmp_path / "build", *cmake_options)
    run_checked_command("cmake", "--install", "build", "--prefix", tmp_path / "installed", cwd=tmp_path)
    installed, archived = read_files(tmp_path / "installed"), read_files(unpack_archive(*archive_options))
    description = f"{share}/LesionCAD.s4ext"
    assert set(installed.pop(description).splitlines()) < set(archived.pop(description).splitlines())
    assert installed.keys() == archived.keys()
    assert [name for name in installed if installed[name] != archived[name]] == []


def test_self_tests_are_registered_with_ctest(tmp_path):
    configure_build(tmp_path)
    tests = json.loads(run_checked_command("ctest", "--show-only=json-v1", cwd=tmp_path))["tests"]
    assert [test["name"] for test in tests] == [f"py_{module}" for module in MODULE_NAMES]


def test_module_file_names_are_unique():
    """Their directories merge, and one file would silently replace the other."""
    files = [
        file.relative_to(REPOSITORY_ROOT / module)
        for module in MODULE_NAMES
        for file in (REPOSITORY_ROOT / module).rglob("*.*")
    ]
    names = [file for file in files if file.name != "CMakeLists.txt" and file.suffix != ".pyc"]
    assert len(names) == len(set(names))
