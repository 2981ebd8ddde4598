"""The ThyroidUS module: the four classes that Slicer looks for."""

import sys
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

# In an installation, the shared package is beside this file; in a checkout, it is in the parent directory.
if (_checkout := Path(__file__).resolve().parents[1]).joinpath("lesioncad").is_dir():
    sys.path.insert(0, str(_checkout))

from ThyroidUSLib.logic import ThyroidUSLogic
from ThyroidUSLib.self_test import ThyroidUSTest
from ThyroidUSLib.widget import ThyroidUSWidget

from lesioncad.slicer_common.module import LesionModule

__all__ = ["ThyroidUS", "ThyroidUSLogic", "ThyroidUSTest", "ThyroidUSWidget"]


class ThyroidUS(LesionModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        self.setMetadata(
            _("ThyroidUS"),
            _(
                "Outlines thyroid nodules in an ultrasound image or cine, and gives texture, shape, a classifier's "
                "rating and ACR TI-RADS with its advice. Press the main button and drag a box around a nodule."
            ),
        )
