"""Stand-ins for the Sample Data module and for the subject hierarchy's scripted plugins."""

import runpy
import sys
import types
from pathlib import Path

import slicer
from PySide6 import QtCore

from Testing.slicer_host import pythonqt

sample_sources = {}
"""The registered samples, by name."""


def register_sample_source(*, category, sampleName, uris, fileNames, customDownloader, thumbnailFileName):
    assert len(uris) == len(fileNames), "All fields of a sample data source must have the same length"
    sample_sources[sampleName] = types.SimpleNamespace(
        category=category, customDownloader=customDownloader, thumbnailFileName=thumbnailFileName
    )


class ScriptedPlugin(QtCore.QObject):
    """`qSlicerSubjectHierarchyScriptedPlugin`, which instantiates the class that is named after its source file."""

    def setPythonSource(self, file):
        assert file.endswith("SubjectHierarchyPlugin.py")
        self._instance = runpy.run_path(file)[Path(file).stem](pythonqt.wrap_value(self))

    def self(self):
        return self._instance


class PluginHandler:
    """`qSlicerSubjectHierarchyPluginHandler`."""

    def __init__(self):
        self._plugins, self._current_item = {}, 0

    def instance(self):
        return self

    def registerPlugin(self, plugin):
        assert plugin.name not in self._plugins, f"A plugin named {plugin.name} is already registered"
        self._plugins[plugin.name] = plugin

    def subjectHierarchyNode(self):
        return slicer.mrmlScene.GetSubjectHierarchyNode()

    def currentItem(self):
        return self._current_item

    def _open_context_menu(self, node):
        """Return the visible actions for `node`, by text."""
        hierarchy = self.subjectHierarchyNode()
        self._current_item = hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)
        instances = [plugin.self() for plugin in self._plugins.values()]
        for instance in instances:
            instance.showContextMenuActionsForItem(self._current_item)
        actions = [action for instance in instances for action in instance.itemContextMenuActions()]
        return {action.text: action for action in actions if action.visible}


def install_stand_ins():
    logic = types.SimpleNamespace(registerCustomSampleDataSource=register_sample_source)
    sys.modules["SampleData"] = types.SimpleNamespace(SampleDataLogic=logic)
    slicer.qSlicerSubjectHierarchyScriptedPlugin = pythonqt.PythonQtClass(ScriptedPlugin)
    slicer.qSlicerSubjectHierarchyPluginHandler = PluginHandler()
