"""The review of a whole exam. Each image's case stores its own views, and a copy of the exam's fields."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from lesioncad.slicer_common.scene import segmentations
from lesioncad.thyroid.review import Review
from ThyroidUSLib.scene.calibration import getEffectiveCalibration
from ThyroidUSLib.scene.exam import ThyroidCase, getCaseLabels

_SHARED_FIELD_NAMES = [field.name for field in fields(Review) if field.name not in ("nodules", "confirmed")]


@dataclass(frozen=True)
class _Confirmation:
    labels: tuple[int, ...] = ()
    """The exam's labels when it was confirmed. Adding or deleting an image with a nodule voids the confirmation."""


def readExamReview(cases: Sequence[ThyroidCase]) -> Review:
    """Return the review of the exam of `cases`, with each segment's calibration."""
    viewReviews = {}
    for case in cases:
        for label in segmentations.getSegmentLabels(case.segmentationNode):
            review = case.review.get_lesion_review(label)
            viewReviews[label] = replace(review, scale=review.scale or getEffectiveCalibration(case, label).toScale())
    confirmation = _Confirmation(tuple(sorted(viewReviews)))
    isConfirmed = all(
        case.review.confirmed and case.readParameter("Confirmation", _Confirmation) == confirmation for case in cases
    )
    default = Review()
    sharedValues: dict[str, Any] = {}
    for case in sorted(cases, key=lambda case: case.node.GetID()):
        values = {name: getattr(case.review, name) for name in _SHARED_FIELD_NAMES}
        sharedValues |= {name: value for name, value in values.items() if value != getattr(default, name)}
    return Review(dict(sorted(viewReviews.items())), isConfirmed, **sharedValues)


def writeExamFields(cases: Sequence[ThyroidCase], **changes: Any) -> None:
    """Replace fields of the review, other than `nodules`, in all `cases`."""
    for case in cases:
        case.writeParameter("Review", replace(case.review, **changes))
        if changes.get("confirmed"):
            case.writeParameter("Confirmation", _Confirmation(tuple(sorted(getCaseLabels(cases)))))
