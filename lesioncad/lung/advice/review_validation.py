"""Review values that are out of range or contradict the measurements.

New input is rejected with `validate_chest_review`. A stored review, or one whose segmentation was edited
afterwards, still loads: the advice lists `find_review_errors` and stays provisional.
"""

from collections.abc import Iterator

from lesioncad.errors import InputError
from lesioncad.guidelines.nodule import Density, Lobe
from lesioncad.lung.findings import ChestFindings, LungNodule
from lesioncad.lung.review import ChestReview, NoduleReview, get_max_solid_part_mm

_MAX_AGE_YEARS = 120


def validate_chest_review(findings: ChestFindings, review: ChestReview) -> None:
    """Raise `InputError` for invalid values, and for a `solid_part_mm` that no rule would read."""
    errors = [*find_review_errors(findings, review)]
    for nodule in review.get_reported_nodules(findings):
        nodule_review = review.get_lesion_review(nodule.label)
        density = nodule_review.density or nodule.density
        if nodule_review.solid_part_mm and density is not Density.PART_SOLID:
            errors.append(
                f"Nodule {nodule.label} is {density}, and only a part-solid nodule has a solid part. "
                "Set its density to part-solid, or give no solid part."
            )
    if errors:
        raise InputError(" ".join(errors))


def validate_nodule_review(nodule: LungNodule, nodule_review: NoduleReview) -> None:
    """Raise `InputError` if `lobe` or `solid_part_mm` contradicts the nodule's measurements."""
    if errors := [*_find_nodule_errors(nodule, nodule_review)]:
        raise InputError(" ".join(errors))


def find_review_errors(findings: ChestFindings, review: ChestReview) -> Iterator[str]:
    """Yield one message for each invalid value of the exam or of a reported nodule, with the allowed values."""
    age_years = review.patient.age_years
    if age_years is not None and not 0 < age_years <= _MAX_AGE_YEARS:
        yield f"An age of {age_years:g} years is out of range. Give over 0 and up to {_MAX_AGE_YEARS} years."
    if review.threshold is not None and not 0 <= review.threshold <= 1:
        yield f"A detection threshold of {review.threshold:g} is out of range. Give 0 to 1."
    for nodule in review.get_reported_nodules(findings):
        yield from _find_nodule_errors(nodule, review.get_lesion_review(nodule.label))


def _find_nodule_errors(nodule: LungNodule, nodule_review: NoduleReview) -> Iterator[str]:
    if nodule_review.lobe and not nodule_review.get_valid_lobe(nodule):
        allowed = ", ".join(lobe for lobe in Lobe if lobe.laterality is nodule.side)
        yield (
            f"Nodule {nodule.label} is in the {nodule.side} lung, so its lobe cannot be {nodule_review.lobe}. "
            f"Choose one of: {allowed}."
        )
    if nodule_review.solid_part_mm and not nodule_review.get_valid_solid_part_mm(nodule):
        yield (
            f"Nodule {nodule.label} is {nodule.long_axis_mm:.1f} mm long, so its solid part cannot be "
            f"{nodule_review.solid_part_mm:g} mm. Give over 0 and up to {get_max_solid_part_mm(nodule)} mm."
        )
