import sys
import zipfile

import pytest

from Testing.packaging.environments import run_checked_command
from Utilities.catalogue import REPOSITORY_ROOT


@pytest.fixture
def unpack_archive(tmp_path):
    """Runs the command with these options, on the standard library alone, and gives the archive's one top directory."""

    def unpack(*options):
        file = run_checked_command(
            sys.executable, "-S", "-m", "Utilities.archive", "-o", tmp_path / "dist", *options, cwd=REPOSITORY_ROOT
        )
        with zipfile.ZipFile(file.strip()) as archive:
            archive.extractall(directory := tmp_path / "Erweiterungen für Slicer")
        (top_directory,) = directory.iterdir()
        return top_directory

    return unpack
