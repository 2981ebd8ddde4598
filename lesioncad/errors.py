"""The errors that front ends show to the user without a traceback."""


class InputError(ValueError):
    """Input that cannot be analysed. The message names the cause and the remedy."""


class SeriesSelectionError(InputError):
    """No single DICOM series is selected. The message lists the series; a front end adds how to select one."""
