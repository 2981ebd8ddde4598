"""Which volumes belong to one exam: those of one DICOM study, and those that the reader has added to it.

An exam is identified by a key in a volume attribute, because a saved scene no longer names the source files.
"""

import hashlib
import uuid
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.images.patient_identity import validate_same_exam
from lesioncad.images.study import Study
from lesioncad.slicer_common import installer
from lesioncad.slicer_common.scene import volumes
from lesioncad.slicer_common.scene.volumes import MrmlNode
from ThyroidUSLib.scene import sequences
from ThyroidUSLib.scene.source_files import findSourceFile

VOLUME_TYPES = ("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode", "vtkMRMLStreamingVolumeNode")
_STUDY_KEY_ATTRIBUTE = "LesionCAD.Study"
_ADDED_KEY_ATTRIBUTE = "LesionCAD.AddedTo"
_STUDY_KEY_PREFIX = "study-"


def getExamKey(volumeNode: MrmlNode) -> str | None:
    """Return None for a volume that has no DICOM study and was added to no exam."""
    proxyNode = sequences.getProxyNode(volumeNode) or volumeNode
    addedKey = volumeNode.GetAttribute(_ADDED_KEY_ATTRIBUTE) or proxyNode.GetAttribute(_ADDED_KEY_ATTRIBUTE)
    return getStudyKey(volumeNode) or addedKey


def getStudyKey(volumeNode: MrmlNode) -> str | None:
    """Return a digest of the study's identifiers, which themselves must not be stored in the scene."""
    if key := volumeNode.GetAttribute(_STUDY_KEY_ATTRIBUTE):
        return str(key)
    if not (study := readStudy(volumeNode)).study_uid:
        return None
    return _STUDY_KEY_PREFIX + hashlib.sha256(f"{study.study_uid} {study.patient_id}".encode()).hexdigest()[:24]


def storeStudyKeys() -> None:
    """Store every volume's study key while its file is still known. A proxy is skipped: its file changes."""
    for volumeNode in listImageVolumes():
        if not volumes.getSequenceBrowser(volumeNode) and (key := getStudyKey(volumeNode)):
            volumeNode.SetAttribute(_STUDY_KEY_ATTRIBUTE, key)


def readStudy(volumeNode: MrmlNode) -> Study:
    file = None if installer.findMissingPackages() else findSourceFile(volumeNode)
    return _readStudyFromFile(file, file.stat().st_mtime_ns) if file else Study()


def listImageVolumes() -> list[MrmlNode]:
    """Return the volumes that may be ultrasound. A sequence's static copy takes the place of its proxy."""
    return [
        node
        for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        if node.GetClassName() in VOLUME_TYPES
        and volumes.hasVoxels(node)
        and not node.GetHideFromEditors()
        and node.GetImageData().GetScalarRange()[0] >= 0
        and not (volumes.getSequenceBrowser(node) and sequences.findStaticCopy(node)[0])
    ]


def listVolumesWithKeys(volumeNodes: Collection[MrmlNode]) -> list[MrmlNode]:
    """Return `volumeNodes` and every volume that shares an exam key with one of them, in scene order."""
    keys = set(map(getExamKey, volumeNodes)) - {None}
    return [node for node in listImageVolumes() if node in volumeNodes or getExamKey(node) in keys]


def joinVolumes(volumeNodes: Sequence[MrmlNode]) -> None:
    """Make `volumeNodes` one exam. Raise `InputError` if they are of different patients or studies."""
    validate_same_exam(list(map(readStudy, volumeNodes)))
    studyKeys = {key for node in volumeNodes if (key := getExamKey(node)) and key.startswith(_STUDY_KEY_PREFIX)}
    if len(studyKeys) > 1:
        raise InputError(_("That image is of another study. Choose an image of this exam."))
    key = studyKeys.pop() if studyKeys else uuid.uuid4().hex
    for volumeNode in volumeNodes:
        volumeNode.SetAttribute(_ADDED_KEY_ATTRIBUTE, key)
    storeStudyKeys()


def separateVolume(volumeNode: MrmlNode) -> None:
    volumeNode.SetAttribute(_ADDED_KEY_ATTRIBUTE, uuid.uuid4().hex)


@lru_cache(maxsize=512)
def _readStudyFromFile(file: Path, _modificationTime: int) -> Study:
    from lesioncad.io.dicom.header import read_study_from_files  # Needs a package that is installed on first use.

    return read_study_from_files([file], file.name)
