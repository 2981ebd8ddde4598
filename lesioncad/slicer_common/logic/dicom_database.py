"""Adding exported objects to Slicer's DICOM database, from which Slicer sends them to a PACS."""

from pathlib import Path

import ctk
import slicer
from slicer.i18n import tr as _

from lesioncad.errors import InputError


def addToDicomDatabase(directory: Path) -> None:
    """Copy the DICOM files in `directory` into the database. Raise InputError if one is not there afterwards."""
    import pydicom  # Slow to import.

    paths, indexer, database = sorted(directory.glob("*.dcm")), ctk.ctkDICOMIndexer(), slicer.dicomDatabase
    for path in paths:
        indexer.addFile(database, str(path), True)
    indexer.waitForImportFinished()
    for path in paths:  # The indexer reports no failure.
        if not database.fileForInstance(str(pydicom.dcmread(path, stop_before_pixels=True).SOPInstanceUID)):
            message = _("The DICOM database did not accept {file}. Check that its directory is writable.")
            raise InputError(message.format(file=path.name))
