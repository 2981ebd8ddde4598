"""Captures the documentation's screenshots: `python -m Utilities.screenshots [NAME ...]`.

Each NAME is a module here with `capture_screenshots(data_directory, output_directory)`.
"""

import importlib
import os
import sys
from pathlib import Path

from Testing.slicer_host import application

SCRIPT_DIRECTORY = Path(__file__).parent
REPOSITORY_ROOT = SCRIPT_DIRECTORY.parents[1]

for entry_file in (file for file in REPOSITORY_ROOT.glob("*/*.py") if file.stem == file.parent.name):
    application.load_module(entry_file)

import slicer  # noqa: E402

from lesioncad.slicer_common.job_queue import getJobQueue  # noqa: E402

output_directory = REPOSITORY_ROOT / "Resources/Screenshots"
output_directory.mkdir(parents=True, exist_ok=True)
for name in sys.argv[1:] or sorted(file.stem for file in SCRIPT_DIRECTORY.glob("[!_]*.py")):
    importlib.import_module(f"Utilities.screenshots.{name}").capture_screenshots(
        Path(os.environ.get("LESIONCAD_DATA", "")), output_directory
    )
    slicer.mrmlScene.Clear(0)
getJobQueue().worker.stopProcess()
