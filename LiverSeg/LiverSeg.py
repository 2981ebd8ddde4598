"""The LiverSeg module: the four classes that Slicer looks for."""

import sys
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

# In an installation, the shared package is beside this file; in a checkout, it is in the parent directory.
if (_checkout := Path(__file__).resolve().parents[1]).joinpath("lesioncad").is_dir():
    sys.path.insert(0, str(_checkout))

from LiverSegLib.logic import LiverSegLogic
from LiverSegLib.self_test import LiverSegTest
from LiverSegLib.widget import LiverSegWidget

from lesioncad.slicer_common.module import LesionModule

__all__ = ["LiverSeg", "LiverSegLogic", "LiverSegTest", "LiverSegWidget"]


class LiverSeg(LesionModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        self.setMetadata(
            _("LiverSeg"),
            _(
                "Segments the liver and its tumours in a contrast CT, and gives volumes, RECIST 1.1, transplant "
                "criteria and the remnant of a planned operation. Choose a volume and press the main button."
            ),
        )
