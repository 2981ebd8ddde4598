"""The advice notes that state the limits of a comparison with a prior scan."""

import math
from collections.abc import Iterable

DATES_MISSING_NOTE = "The dates of both scans are needed, and must differ."
DATES_REVERSED_NOTE = (
    "The prior scan is dated after the current one, so they are not compared. Swap them or correct a date."
)
UNMATCHED_LESIONS_NOTE = "New and resolved mean that no lesion is segmented at that position in the other scan."
PRIOR_NOT_SEARCHED_NOTE = "The prior scan was not searched, so a nodule called new may have been there."
PRIOR_NOT_CONFIRMED_NOTE = "No reader has confirmed the prior scan's findings, so the comparison is provisional."

_THICKNESS_RELATIVE_TOLERANCE = 0.1


def format_thickness_mismatch_note(thickness_mm: float, prior_thickness_mm: float) -> str | None:
    """Return a note if the two slice thicknesses differ enough to bias a volume change."""
    if math.isclose(thickness_mm, prior_thickness_mm, rel_tol=_THICKNESS_RELATIVE_TOLERANCE):
        return None
    return (
        f"The slices are {thickness_mm:.3g} mm thick, and the prior scan's {prior_thickness_mm:.3g} mm: "
        "that alone can change a small lesion's volume by a quarter or more."
    )


def format_recovery_note(recovered_labels: Iterable[int], matched_labels: Iterable[int | None]) -> str | None:
    """Return a note on the matched lesions that were segmented at a registered position."""
    if not (labels := ", ".join(map(str, sorted(set(recovered_labels).intersection(matched_labels))))):
        return None
    return f"Identified on one scan by comparison with the other, at the registered position: number {labels}."
