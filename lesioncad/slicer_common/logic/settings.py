"""Settings that are not part of a case: a module's options, and the model directory."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import slicer

_MODEL_DIRECTORY_KEY = "LesionCAD/ModelFolder"


@dataclass(frozen=True)
class ModuleOption[Value: StrEnum | bool]:
    """An option that is stored as text in the module's parameter node. A Boolean option must default to False."""

    name: str
    default: Value

    def parseText(self, text: str) -> Value:
        return type(self.default)(text) if text else self.default


def readModelDirectory() -> Path | None:
    """Return the directory of custom models, or None if the shipped models are in use."""
    directory = slicer.app.userSettings().value(_MODEL_DIRECTORY_KEY)
    return Path(directory) if directory else None


def writeModelDirectory(directory: Path | None) -> None:
    """Store `directory` as an application setting, so that closing a scene does not restore the shipped models."""
    slicer.app.userSettings().setValue(_MODEL_DIRECTORY_KEY, str(Path(directory).absolute()) if directory else "")
