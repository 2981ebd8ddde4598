"""The file that a volume was loaded from, whose header calibrates and identifies it."""

from pathlib import Path

import slicer

from lesioncad.slicer_common.scene import volumes
from lesioncad.slicer_common.scene.volumes import MrmlNode

_openedFiles: dict[MrmlNode, Path] = {}
"""Of volumes that LesionCAD's own reader loaded. A path often names the patient, so the scene does not store it."""


def recordSourceFile(volumeNode: MrmlNode, file: Path) -> None:
    for node in [node for node in _openedFiles if not slicer.mrmlScene.IsNodePresent(node)]:
        del _openedFiles[node]
    _openedFiles[volumeNode] = file


def findSourceFile(volumeNode: MrmlNode) -> Path | None:
    """Return the file from the DICOM database or the storage node; None for a stack, which lacks one calibration."""
    if (file := _openedFiles.get(volumeNode)) and file.is_file():
        return file
    files = volumes.getDicomFiles(volumeNode)
    if not files and (storage := volumeNode.GetStorageNode()) and storage.GetFileName():
        files = storage.GetFileName(), *map(storage.GetNthFileName, range(storage.GetNumberOfFileNames()))
    paths = set(map(Path, files))
    return paths.pop() if len(paths) == 1 and min(paths).is_file() else None
