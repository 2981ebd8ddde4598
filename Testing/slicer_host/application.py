"""`slicer.app`, the scene with its module logics, and the loading of scripted modules."""

import importlib
import os
import shlex
import sys
import tempfile
import types
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

os.environ["QT_QPA_PLATFORM"] = "offscreen"
os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")

import slicer
from PySide6 import QtCore, QtWidgets

from Testing.slicer_host import integration, pythonqt, scripted, widgets
from Testing.slicer_host.views import LayoutManager

_LOGICS = ("Volumes", "Segmentations", "Markups", "Tables", "Plots", "Sequences", "Units")
_panels_by_name = {}


class Application:
    applicationName = "Slicer"
    applicationLocaleName = "en_US"
    _module = None

    def __init__(self):
        self._qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        QtCore.qInstallMessageHandler(_on_qt_message)
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="slicer-host-")
        self._settings = QtCore.QSettings(
            f"{self._temporary_directory.name}/Slicer.ini", QtCore.QSettings.Format.IniFormat
        )
        self._logic = slicer.vtkSlicerApplicationLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self._logic.SetTemporaryPath(self._temporary_directory.name)
        self._layout = LayoutManager(slicer.mrmlScene, self._logic)

    def applicationLogic(self):
        return self._logic

    def clipboard(self):
        return pythonqt.wrap_value(self._qt.clipboard())

    def layoutManager(self):
        return self._layout

    def processEvents(self):
        self._qt.processEvents()

    def testingEnabled(self):
        return False

    def topLevelWidgets(self):
        return ()

    def userSettings(self):
        return pythonqt.wrap_value(self._settings)


@dataclass(slots=True)
class ScriptedModuleParent:
    """The argument that Slicer passes to a scripted module's constructor."""

    path: str
    title: str = ""
    categories: list = field(default_factory=list)
    dependencies: list = field(default_factory=list)
    contributors: list = field(default_factory=list)
    helpText: str = ""
    acknowledgementText: str = ""


@dataclass
class DicomDatabase:
    """`ctkDICOMDatabase`, reduced to finding an instance's file."""

    _files: dict = field(default_factory=dict)
    isOpen = True

    def fileForInstance(self, uid):
        return self._files.get(uid, "")


class DicomIndexer:
    """`ctkDICOMIndexer`, reduced to registering a file under its instance UID."""

    def addFile(self, database, file_path, copy_file):
        import pydicom

        database._files[pydicom.dcmread(file_path, stop_before_pixels=True).SOPInstanceUID] = file_path

    def waitForImportFinished(self):
        pass


class SegmentEditor:
    """`qMRMLSegmentEditorWidget`, reduced to recording what it should edit."""

    def __init__(self):
        self._segmentation = None

    def setSegmentationNode(self, node):
        self._segmentation = node

    def setSourceVolumeNode(self, node):
        self._volume = node

    def setCurrentSegmentID(self, segment_id):
        self._segment_id = segment_id


class SegmentEditorWidget:
    """On entering without a segmentation, the real one opens the scene's first, whichever scan that belongs to."""

    def __init__(self):
        self.editor, self._segmentation_on_enter = SegmentEditor(), None
        self._frame = QtWidgets.QWidget()
        self.layout = pythonqt.wrap_value(QtWidgets.QVBoxLayout(self._frame))

    def selectParameterNode(self):
        """The stand-in editor has no parameter node."""

    def enter(self):
        if not (self.editor._segmentation and self.editor._segmentation.GetScene()):
            self.editor.setSegmentationNode(slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSegmentationNode"))
        self._segmentation_on_enter = self.editor._segmentation

    def exit(self):
        """The stand-in editor has no effect to deactivate."""


class ModuleFrame(QtWidgets.QWidget):
    """`qSlicerScriptedLoadableModuleWidget`: the parent of a module's panel."""

    isEntered = QtCore.Property(bool, lambda self: slicer.app._module == self.objectName())


@cache
def start_application():
    """Start the one application that a process can have."""
    pythonqt.install_module(
        "qt", {"QFileDialog": widgets.QFileDialog, "QUiLoader": widgets.QUiLoader}, pythonqt.QT_MODULES
    )
    pythonqt.install_module("ctk", {"ctkMessageBox": widgets.ctkMessageBox, "ctkDICOMIndexer": DicomIndexer})
    sys.modules["slicer.ScriptedLoadableModule"] = scripted
    sys.modules["slicer.i18n"] = types.SimpleNamespace(tr=lambda text: text, translate=lambda _context, text: text)
    slicer.selfTests, slicer.modules, slicer.dicomDatabase = {}, types.SimpleNamespace(), DicomDatabase()
    slicer.mrmlScene = slicer.vtkMRMLScene()
    slicer.app = Application()
    directory = Path(slicer.app._temporary_directory.name)
    _add_cache_managers(directory / "cache")
    _add_launcher(directory / "bin")
    slicer.util.selectModule, slicer.util.getModuleWidget = select_module, get_module_widget
    integration.install_stand_ins()
    for name in _LOGICS:
        _add_logic(name)
    grey = slicer.vtkMRMLColorTableNode()
    grey.SetTypeToGrey()
    grey.SetSingletonTag("Grey")
    grey.SaveWithSceneOff()
    slicer.mrmlScene.AddNode(grey)


def load_module(entry_file):
    """Load a scripted module as Slicer does at start-up, with only its own directory on the path."""
    start_application()
    sys.path.insert(0, str(entry_file.parent))
    module = ScriptedModuleParent(str(entry_file))
    setattr(slicer.modules, entry_file.stem.lower(), module)
    getattr(importlib.import_module(entry_file.stem), entry_file.stem)(module).setup()
    return module


def get_module_widget(name):
    """Return a loaded module's panel, which is created on first use."""
    if name not in _panels_by_name:
        _panels_by_name[name] = SegmentEditorWidget() if name == "SegmentEditor" else _create_panel(name)
    return _panels_by_name[name]


def reload_module(name):
    """The Reload button: `cleanup` on the old panel, which stays alive, and `setup` but not `enter` on the new one."""
    old_panel = _panels_by_name.pop(name)
    old_panel.parent.hide()
    old_panel.cleanup()
    return get_module_widget(name)


def select_module(name):
    """Leave the module that is open and enter another; None enters none."""
    if slicer.app._module:
        get_module_widget(slicer.app._module).exit()
    panel = name and get_module_widget(name)
    slicer.app._module = name
    if panel:
        panel.enter()


def _create_panel(name):
    frame = ModuleFrame(objectName=name)
    QtWidgets.QVBoxLayout(frame)
    panel = getattr(sys.modules[name], f"{name}Widget")(pythonqt.wrap_value(frame))
    panel.setup()
    frame.show()
    return panel


def _on_qt_message(_kind, _context, message):
    if not message.startswith("This plugin does not support"):
        print(message, file=sys.stderr)


def _add_logic(name):
    logic_type = getattr(slicer, f"vtkSlicer{name}Logic", None) or getattr(slicer, f"vtkSlicer{name}ModuleLogic")
    logic = logic_type()
    logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
    slicer.app.applicationLogic().SetModuleLogic(name, logic)
    logic.SetMRMLScene(slicer.mrmlScene)
    setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda: logic))


def _add_cache_managers(directory):
    """Opening a scene bundle needs these two managers."""
    directory.mkdir()
    cache_manager, io_manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache_manager.SetRemoteCacheDirectory(str(directory))
    io_manager.SetCacheManager(cache_manager)
    slicer.mrmlScene.SetCacheManager(cache_manager)
    slicer.mrmlScene.SetDataIOManager(io_manager)
    slicer.app._managers = cache_manager, io_manager


def _add_launcher(directory):
    """Add a launcher that, like PythonSlicer, runs Python as a child, which survives when the launcher is killed."""
    directory.mkdir()
    (directory / "PythonSlicer").write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
    (directory / "PythonSlicer").chmod(0o755)
    os.environ["PATH"] = f"{directory}{os.pathsep}{os.environ['PATH']}"
