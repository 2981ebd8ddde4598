"""SimpleITK, set up to open any path. Importing it is slow, so import this module where it is needed."""

import locale
import sys

import SimpleITK as sitk  # noqa: N813

if sys.platform == "win32":
    # SimpleITK passes UTF-8 to fopen, which reads it in the ANSI code page unless the C locale is UTF-8.
    locale.setlocale(locale.LC_CTYPE, ".UTF8")

__all__ = ["sitk"]
