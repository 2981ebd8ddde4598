"""The content of reports and panels.

Each organ's package has `impression`, `sections` and `panel_text`, which Slicer imports before the dependencies are
installed, and `figures` and `document`, which only the worker and the command line import.
"""
