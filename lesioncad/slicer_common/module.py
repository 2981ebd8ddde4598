"""The base classes of the three modules and their self-tests."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from lesioncad.slicer_common import installer
from lesioncad.slicer_common.job_queue import getJobQueue
from lesioncad.slicer_common.repository import REPOSITORY_URL
from lesioncad.slicer_common.scene.deletion import observeVolumeDeletion


class LesionModule(ScriptedLoadableModule):  # type: ignore[misc]
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        observeVolumeDeletion()

    def setMetadata(self, title: str, helpText: str) -> None:
        self.parent.title = title
        self.parent.categories = [translate("qSlicerAbstractCoreModule", "LesionCAD")]
        self.parent.dependencies = [
            "Markups",
            "SampleData",
            "SegmentEditor",
            "Segmentations",
            "SubjectHierarchy",
            "Tables",
        ]
        self.parent.contributors = ["The LesionCAD contributors"]
        links = (
            f'<a href="{REPOSITORY_URL}/blob/main/docs/{directory}/{self.moduleName.lower()}.md">{text}</a>'
            for directory, text in (("tutorials", _("Tutorial")), ("user-guide", _("User guide")))
        )
        self.parent.helpText = f"{helpText}<p>{' | '.join(links)}</p>"
        self.parent.acknowledgementText = _("Each report cites the methods and the data behind its models.")

    def setup(self) -> None:
        """Register the sample and the context menu action. Slicer calls this after loading the dependencies."""
        import SampleData  # type: ignore[import-not-found]

        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="LesionCAD",
            sampleName=f"{self.moduleName} phantom",
            uris=[],  # The phantom is generated, not downloaded.
            fileNames=[],
            customDownloader=self._openExample,
            thumbnailFileName=str(Path(self.parent.path).parent / "Resources" / "Icons" / f"{self.moduleName}.svg"),
        )
        self._plugin = slicer.qSlicerSubjectHierarchyScriptedPlugin(None)
        self._plugin.setPythonSource(str(Path(__file__).with_name("LesionCADSubjectHierarchyPlugin.py")))
        panelType = getattr(sys.modules[self.__module__], f"{self.moduleName}Widget")
        self._plugin.self().registerForModule(self.moduleName, panelType.volumeTypes)

    def _openExample(self, _source: object) -> None:
        slicer.util.selectModule(self.moduleName)
        slicer.util.getModuleWidget(self.moduleName).ui.exampleButton.click()


class LesionSelfTest(ScriptedLoadableModuleTest):  # type: ignore[misc]
    """Slicer calls `runTest`; CTest finds the `test` methods by itself."""

    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)
        jobQueue = getJobQueue()
        if installer.findMissingPackages() and installer.confirmInstallation(jobQueue.worker):
            jobQueue.runUntilComplete(installer.installMissingPackages(jobQueue.worker))

    def runTest(self) -> None:
        for name in dir(self):
            if name.startswith("test"):
                self.setUp()
                getattr(self, name)()
        self.delayDisplay(_("Test passed"))
