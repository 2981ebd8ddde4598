"""Written by Utilities/catalogue.py."""

REPOSITORY_URL = "https://url-not-set.invalid/SlicerLesionCAD"
