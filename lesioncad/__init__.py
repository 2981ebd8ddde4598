"""Segmentations, measurements and guideline categories for lung, liver and thyroid lesions."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

# Names are imported on first use, so that Slicer's start-up and `lesioncad --help` load no library.
_EXPORTS = {
    "api.chest": ("ChestReading", "analyse_chest", "load_chest"),
    "api.liver": ("LiverReading", "analyse_liver", "load_liver"),
    "api.thyroid": ("ThyroidReading", "analyse_thyroid", "load_thyroid"),
    "errors": ("InputError",),
    "io.ct": ("read_ct",),
    "io.ultrasound": ("read_ultrasound",),
    "images.ultrasound": ("Ultrasound",),
    "images.volume": ("Volume",),
}

if TYPE_CHECKING:
    from lesioncad.api.chest import ChestReading, analyse_chest, load_chest
    from lesioncad.api.liver import LiverReading, analyse_liver, load_liver
    from lesioncad.api.thyroid import ThyroidReading, analyse_thyroid, load_thyroid
    from lesioncad.errors import InputError
    from lesioncad.images.ultrasound import Ultrasound
    from lesioncad.images.volume import Volume
    from lesioncad.io.ct import read_ct
    from lesioncad.io.ultrasound import read_ultrasound
else:

    def __getattr__(name):
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"lesioncad.{module}"), name)
        raise AttributeError(f"module 'lesioncad' has no attribute {name!r}")

    def __dir__():
        return [*globals(), *__all__]


__all__ = [
    "ChestReading",
    "InputError",
    "LiverReading",
    "ThyroidReading",
    "Ultrasound",
    "Volume",
    "analyse_chest",
    "analyse_liver",
    "analyse_thyroid",
    "load_chest",
    "load_liver",
    "load_thyroid",
    "read_ct",
    "read_ultrasound",
]
