"""The editing rules that all organs share: label allocation, the edit log and the reset of `confirmed`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from enum import StrEnum

from lesioncad.images.terminology import SegmentType

_LOGGED_LABEL = re.compile(r"^(\w+) (\d+):")


class Edit(StrEnum):
    """A manual change of one lesion's segmentation, in the edit log's wording."""

    ADDED = "added"
    REMOVED = "removed"
    MODIFIED = "outline edited by the reader"
    DRAWN = "outline drawn by the reader"


def classify_edits(added: Iterable[int], removed: Iterable[int], edited: Iterable[int]) -> dict[int, Edit]:
    """Return one edit for each label. A removal takes precedence over an addition, and that over a modification."""
    return (
        dict.fromkeys(edited, Edit.MODIFIED) | dict.fromkeys(added, Edit.ADDED) | dict.fromkeys(removed, Edit.REMOVED)
    )


def format_method_edit(method: str) -> str:
    """Return the edit log's wording for a lesion whose segmentation method is not the one that the report names."""
    return f"outlined by the method {method}"


def format_edit_log(segment_type: SegmentType, edits_by_label: Mapping[int, str]) -> tuple[str, ...]:
    """Return one report sentence for each edit, sorted by label. `allocate_label` parses the prefix."""
    return tuple(
        f"{segment_type.format_segment_name(label)}: {edit}." for label, edit in sorted(edits_by_label.items())
    )


def list_logged_labels(edit_log: Iterable[str]) -> list[int]:
    return [int(match[2]) for sentence in edit_log if (match := _LOGGED_LABEL.match(sentence))]


def relabel_edit_log(edit_log: Iterable[str], mapping: Mapping[int, int]) -> tuple[str, ...]:
    return tuple(
        _LOGGED_LABEL.sub(lambda match: f"{match[1]} {mapping.get(int(match[2]), match[2])}:", sentence)
        for sentence in edit_log
    )


def allocate_label(used_labels: Iterable[int], edit_log: Iterable[str] = ()) -> int:
    """Return a label above all in `used_labels` and `edit_log`, so that a new lesion inherits no review.

    The edit log is the only record of removed labels in `result.json`.
    """
    return max([0, *used_labels, *list_logged_labels(edit_log)]) + 1


def withdraw_confirmation[Review](review: Review) -> Review:
    """Return `review` with `confirmed` reset. A review without that field is returned unchanged."""
    return replace(review, confirmed=False) if getattr(review, "confirmed", False) else review  # type: ignore[type-var]
