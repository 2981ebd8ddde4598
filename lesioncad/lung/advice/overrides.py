"""The report sentences for the reader's overrides of the automatic findings."""

from collections.abc import Iterator
from dataclasses import replace

from lesioncad.guidelines.nodule import Calcification, Density, NoduleLocation
from lesioncad.lung.findings import ChestFindings, LungNodule
from lesioncad.lung.follow_up import ChestFollowUp
from lesioncad.lung.review import ChestReview, NoduleReview


def format_chest_reader_changes(
    findings: ChestFindings, review: ChestReview, follow_up: ChestFollowUp | None
) -> Iterator[str]:
    """Yield the exam's overrides, then one sentence for each nodule that has any."""
    default_threshold = findings.notes.default_threshold
    reported_nodules = review.get_reported_nodules(findings)
    default_labels = {nodule.label for nodule in replace(review, nodules={}).get_reported_nodules(findings)}
    if default_threshold is not None and review.threshold not in (None, default_threshold):
        yield f"Detection threshold {review.threshold:.2f} instead of {default_threshold:.2f}."
    if rejected_count := len(default_labels - {nodule.label for nodule in reported_nodules}):
        yield f"Candidates rejected: {rejected_count}."
    if review.lungs_fully_covered and findings.notes.lungs_partly_covered:
        yield "The lungs were declared fully covered."
    corrected_matches = {
        change.match.label: change.match
        for change in (follow_up.changes if follow_up else ())
        if change.match.by_reader
    }
    for nodule in reported_nodules:
        is_added = nodule.detection_score is None and nodule.label not in review.comparison.recovered_labels
        changes = [
            *(["added"] if findings.notes.was_searched and is_added else []),
            *(["accepted below the threshold"] if nodule.label not in default_labels else []),
            *_list_overrides(nodule, review.get_lesion_review(nodule.label)),
            *([corrected_matches[nodule.label].correction_text] if nodule.label in corrected_matches else []),
        ]
        if changes:
            yield f"Nodule {nodule.label}: {'; '.join(changes)}."


def _list_overrides(nodule: LungNodule, nodule_review: NoduleReview) -> list[str]:
    default_calcifications = (None,) if nodule.calcified else (None, Calcification.NONE)
    is_part_solid = (nodule_review.density or nodule.density) is Density.PART_SOLID
    solid_part_mm = nodule_review.get_valid_solid_part_mm(nodule) if is_part_solid else None
    is_overridden_by_text = {
        f"{nodule_review.density} instead of {nodule.density}": nodule_review.density not in (None, nodule.density),
        f"solid part {solid_part_mm or 0:g} mm": bool(solid_part_mm),
        f"calcification: {nodule_review.calcification}": nodule_review.calcification not in default_calcifications,
        "spiculated" if nodule_review.spiculated else "not spiculated": nodule_review.spiculated
        not in (None, nodule.spiculated),
        f"location: {nodule_review.location}": nodule_review.location not in (None, NoduleLocation.PARENCHYMAL),
        f"atypical cyst: {nodule_review.cyst}": bool(nodule_review.cyst),
        "suspected cancer": nodule_review.suspected_cancer,
        "further suspicious features (4X)": nodule_review.confirmed_4x,
        "slow growth": nodule_review.slow_growth,
        "proven benign": nodule_review.proven_benign,
    }
    return [text for text, is_overridden in is_overridden_by_text.items() if is_overridden]
