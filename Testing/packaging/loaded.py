"""A separate module, because the worker imports it too."""

import sys


def get_loaded_module_files(_progress=None):
    """Return the files of the LesionCAD modules that this process has imported."""
    package_names = ("lesioncad", "NoduleCAD", "LiverSeg", "ThyroidUS")
    return [module.__file__ for name, module in sys.modules.items() if name.startswith(package_names)]
