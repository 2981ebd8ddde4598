"""What the tests run in a copy of the test host, outside the checkout. Each function prints JSON."""

import json
import sys
import unittest
from pathlib import Path

import numpy as np
import slicer

from Testing.packaging.loaded import get_loaded_module_files
from Testing.slicer_host import application
from Testing.slicer_host.user import raise_unhandled_errors


def open_panels(*module_directories):
    """Whether each module's panel offers to install packages, with a scan and a colleague's findings in the scene."""
    offers, names = {}, _load_modules(module_directories)
    from lesioncad.slicer_common.scene.case_node import addCaseNode

    volume = slicer.util.addVolumeFromArray(np.full((3, 8, 8), -1000, np.int16))
    for name in names:
        segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        addCaseNode(name, volume).SetNodeReferenceID("OwnSegmentation", segmentation.GetID())
        application.select_module(name)
        slicer.app.processEvents()
        offers[name] = application.get_module_widget(name).ui.wheelsButton.visible
    raise_unhandled_errors()
    print(json.dumps(offers))


def run_self_tests(*module_directories):
    """Find and run the tests as CTest does."""
    names = _load_modules(module_directories)
    from lesioncad.slicer_common.job_queue import callInWorker, getJobQueue

    passed = []
    for name in names:
        result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromName(name))
        passed += [name] if result.testsRun and result.wasSuccessful() else []
    in_worker = getJobQueue().runUntilComplete(callInWorker(get_loaded_module_files))
    getJobQueue().worker.stopProcess()
    print(json.dumps({"passed": passed, "in_slicer": get_loaded_module_files(), "in_worker": in_worker}))


def _load_modules(directories):
    """Slicer takes every Python file at the top of a module directory for a module."""
    files = [file for directory in directories for file in Path(directory).glob("*.py")]
    for file in files:
        application.load_module(file)
    return [file.stem for file in files]


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
