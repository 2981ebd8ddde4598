"""The NoduleCAD module: the four classes that Slicer looks for."""

import sys
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

# In an installation, the shared package is beside this file; in a checkout, it is in the parent directory.
if (_checkout := Path(__file__).resolve().parents[1]).joinpath("lesioncad").is_dir():
    sys.path.insert(0, str(_checkout))

from NoduleCADLib.logic import NoduleCADLogic
from NoduleCADLib.self_test import NoduleCADTest
from NoduleCADLib.widget import NoduleCADWidget

from lesioncad.slicer_common.module import LesionModule

__all__ = ["NoduleCAD", "NoduleCADLogic", "NoduleCADTest", "NoduleCADWidget"]


class NoduleCAD(LesionModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        self.setMetadata(
            _("NoduleCAD"),
            _(
                "Finds, outlines and rates lung nodules in a chest CT, follows them from a prior scan, and says what "
                "Lung-RADS or Fleischner advises. Choose a volume, then press Find nodules or click a nodule."
            ),
        )
