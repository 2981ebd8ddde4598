"""The thumbnails of the exam's images, and the controls that change which images belong to it."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from lesioncad.report.formatting import join_nonempty
from lesioncad.slicer_common.scene import segmentations, volumes
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.slicer_common.widgets.controls import Widget, setDisabledReason, showLines
from lesioncad.thyroid.advice import ThyroidAdvice
from ThyroidUSLib.logic import ThyroidUSLogic
from ThyroidUSLib.panel_types import ThyroidActions, ThyroidSelection, ThyroidViewState
from ThyroidUSLib.scene import exam, exam_images

_THUMBNAIL_SIZE_PX = 96


class ThumbnailSection:
    def __init__(
        self,
        ui: Any,
        selection: ThyroidSelection,
        logic: ThyroidUSLogic,
        actions: ThyroidActions,
        showVolume: Callable[[MrmlNode], None],
    ) -> None:
        self._ui, self._selection, self._logic, self._actions = ui, selection, logic, actions
        self._showVolume = showVolume
        self._examVolumes: list[MrmlNode] = []
        self._otherVolumes: list[MrmlNode] = []
        self._contentKey: Hashable = None
        ui.thumbnailList.connect("currentRowChanged(int)", self._onRowChanged)
        ui.addImageBox.connect("activated(int)", lambda index: actions.runAction(lambda: self._addImages(index)))
        actions.connectButton(ui.openExamButton, self._openDirectory)
        actions.connectButton(ui.removeImageButton, lambda: logic.removeImageFromExam(selection.volumeNode))

    def updateWidgets(self, state: ThyroidViewState, examAdvice: ThyroidAdvice | None) -> None:
        ui, volumeNode = self._ui, state.volumeNode
        self._examVolumes = exam.getExamVolumes(volumeNode) if volumeNode else []
        self._otherVolumes = [node for node in exam_images.listImageVolumes() if node not in self._examVolumes]
        self._updateThumbnails(volumeNode, examAdvice.get_view_names() if examAdvice else {})
        ui.addImageBox.visible = bool(volumeNode and self._otherVolumes)
        ui.removeImageButton.visible = len(self._examVolumes) > 1 and not exam_images.getStudyKey(volumeNode)
        setDisabledReason(ui.openExamButton, state.busyReason)
        choices = [_("Add an image..."), _("All without a DICOM study"), *(n.GetName() for n in self._otherVolumes)]
        if choices != [ui.addImageBox.itemText(index) for index in range(ui.addImageBox.count)]:
            ui.addImageBox.clear()
            ui.addImageBox.addItems(choices)
        ui.addImageBox.currentIndex = 0
        omittedNames = [node.GetName() for node in self._listHeaderlessVolumes() if _getLabels(node)]
        message = _(
            "Outlined, but not part of this exam or its report: {names}. Add them under Images if they belong to it."
        )
        showLines(ui.otherImagesLabel, message.format(names=join_nonempty(*omittedNames)) if omittedNames else None)

    def _updateThumbnails(self, volumeNode: MrmlNode, names: Mapping[int, str]) -> None:
        thumbnails = self._ui.thumbnailList
        thumbnails.visible = len(self._examVolumes) > 1
        captions = [
            join_nonempty(*(names.get(label) for label in _getLabels(node))) or node.GetName()
            for node in self._examVolumes
        ]
        contentKey = tuple(captions), tuple(map(volumes.getVolumeModificationKey, self._examVolumes))
        thumbnails.blockSignals(True)
        if contentKey != self._contentKey:
            self._contentKey = contentKey
            thumbnails.clear()
            thumbnails.addItems(captions)
            for index, node in enumerate(self._examVolumes):
                thumbnails.item(index).setIcon(_createThumbnail(node))
        thumbnails.currentRow = self._examVolumes.index(volumeNode) if volumeNode in self._examVolumes else -1
        thumbnails.blockSignals(False)

    def _listHeaderlessVolumes(self) -> list[MrmlNode]:
        return [node for node in self._otherVolumes if not exam_images.getStudyKey(node)]

    def _onRowChanged(self, index: int) -> None:
        if 0 <= index < len(self._examVolumes):
            self._showVolume(self._examVolumes[index])

    def _addImages(self, choiceIndex: int) -> None:
        if choiceIndex:
            nodes = self._listHeaderlessVolumes() if choiceIndex == 1 else [self._otherVolumes[choiceIndex - 2]]
            self._logic.addImagesToExam(self._selection.volumeNode, nodes)

    def _openDirectory(self) -> None:
        caption = _("Choose the folder with the exam's images and clips")
        if directory := qt.QFileDialog.getExistingDirectory(self._ui.openExamButton, caption, ""):
            self._actions.startJob(self._openAndShow(Path(directory)), _("Reading"))

    async def _openAndShow(self, directory: Path) -> None:
        self._showVolume((await self._logic.openExam(directory))[0])


def _getLabels(volumeNode: MrmlNode) -> list[int]:
    case = exam.findCaseByVolume(volumeNode)
    return segmentations.getSegmentLabels(case.segmentationNode) if case else []


def _createThumbnail(volumeNode: MrmlNode) -> Widget:
    """Return an icon of the first frame, by way of a binary PPM image."""
    frame = np.atleast_3d(slicer.util.arrayFromVolume(volumeNode)[0])
    stride = max(1, max(frame.shape[:2]) // (2 * _THUMBNAIL_SIZE_PX))
    rgb = frame[::stride, ::stride, [0, 1, 2] if frame.shape[2] >= 3 else [0, 0, 0]].astype(np.float32)
    pixels = (rgb * (255 / max(float(rgb.max()), 1))).astype(np.uint8)
    pixmap = qt.QPixmap()
    pixmap.loadFromData(qt.QByteArray(f"P6 {pixels.shape[1]} {pixels.shape[0]} 255\n".encode() + pixels.tobytes()))
    return qt.QIcon(pixmap)
