"""The "Analyse with ..." action in a volume's context menu. Slicer requires the file to be named after the class."""

from collections.abc import Collection
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from lesioncad.slicer_common.scene.volumes import MrmlNode


class LesionCADSubjectHierarchyPlugin:
    def __init__(self, scriptedPlugin: Any) -> None:
        self._scriptedPlugin = scriptedPlugin

    def registerForModule(self, moduleName: str, volumeTypes: Collection[str]) -> None:
        self._moduleName, self._volumeTypes = moduleName, volumeTypes
        self._action = qt.QAction(_("Analyse with {module}").format(module=moduleName), self._scriptedPlugin)
        self._action.connect("triggered()", self._analyseCurrentItem)
        self._scriptedPlugin.name = moduleName
        _getPluginHandler().registerPlugin(self._scriptedPlugin)

    def itemContextMenuActions(self) -> list[Any]:
        return [self._action]

    def showContextMenuActionsForItem(self, itemID: int) -> None:
        node = _getDataNode(itemID)
        self._action.visible = bool(node) and node.GetClassName() in self._volumeTypes

    def _analyseCurrentItem(self) -> None:
        volumeNode = _getDataNode(_getPluginHandler().currentItem())
        slicer.util.selectModule(self._moduleName)
        slicer.util.getModuleWidget(self._moduleName).openVolume(volumeNode)


def _getPluginHandler() -> Any:
    return slicer.qSlicerSubjectHierarchyPluginHandler.instance()


def _getDataNode(itemID: int) -> MrmlNode:
    return _getPluginHandler().subjectHierarchyNode().GetItemDataNode(itemID) if itemID else None
