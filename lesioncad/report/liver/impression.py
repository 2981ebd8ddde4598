"""The impression of a liver CT."""

from collections.abc import Iterator

from lesioncad.guidelines.rounding import format_whole_mm
from lesioncad.images.terminology import SegmentType
from lesioncad.liver.advice import UNENHANCED_NOTE, LiverAdvice
from lesioncad.liver.findings import LiverFindings, LiverLesion
from lesioncad.liver.resection import Remnant
from lesioncad.liver.review import LiverReview
from lesioncad.report.follow_up import format_prior_size
from lesioncad.report.formatting import format_count, format_quantity, join_nonempty
from lesioncad.report.history import format_comparison
from lesioncad.report.impression import (
    PROVISIONAL_NOTICE,
    format_change_counts,
    format_change_status,
    join_impression_lines,
)
from lesioncad.report.liver.resection import list_resection_sentences
from lesioncad.report.liver.response import (
    format_borderline_response,
    format_recist_response,
    list_missed_target_caveats,
)
from lesioncad.report.liver.sections import format_imaged_volume, format_lesion_segments
from lesioncad.report.liver.transplant import list_transplant_sentences

_LESION = SegmentType.LIVER_TUMOUR


def format_liver_impression(
    findings: LiverFindings, review: LiverReview, advice: LiverAdvice, remnant: Remnant | None = None
) -> str:
    volume = format_quantity(findings.liver.volume_ml, "mL")
    if not volume:
        volume = f"{format_imaged_volume(findings.liver)}: the liver is only partly imaged, and lesions may be missed"
    lacks_transplant_criteria = review.hepatocellular_carcinoma and not (advice.milan or advice.transplant_exclusions)
    return join_impression_lines(
        advice.provisional and PROVISIONAL_NOTICE,
        format_recist_response(advice),
        *list_missed_target_caveats(advice),
        format_borderline_response(advice),
        _format_lesions(findings, review, advice),
        findings.liver.enhanced is False and UNENHANCED_NOTE,
        *_list_target_sentences(findings, review, advice),
        format_comparison(advice.follow_up, advice.history),
        advice.follow_up
        and format_change_counts(
            [change.status for change in advice.follow_up.changes if not change.benign],
            is_provisional=advice.provisional,
        ),
        *list_transplant_sentences(advice),
        lacks_transplant_criteria and "Transplant criteria cannot be assessed on this scan",
        f"Liver volume {volume}",
        *(list_resection_sentences(remnant, review) if remnant else ()),
    )


def _format_lesions(findings: LiverFindings, review: LiverReview, advice: LiverAdvice) -> str:
    tumours = [lesion for lesion in findings.lesions if not review.get_lesion_review(lesion.label).benign]
    benign_count = len(findings.lesions) - len(tumours)
    benign_text = format_count(benign_count, "benign lesion") if benign_count else None
    if not tumours:
        return join_nonempty(
            f"{benign_text}. No other focal liver lesion" if benign_text else "No focal liver lesion",
            (advice.provisional or findings.liver.enhanced is False) and "detected",
            findings.liver.partial and "in the imaged part",
            separator=" ",
        )
    largest = max(tumours, key=lambda lesion: lesion.long_axis_mm)
    total = f"{format_count(len(tumours), 'focal liver lesion')}, {format_quantity(advice.burden.volume_ml, 'mL', 1)}"
    if len(tumours) > 1:
        total += " in total"
    if largest.label not in advice.recist.labels:  # A target has its own line.
        size = f"{'the largest ' if len(tumours) > 1 else ''}{_format_long_axis(largest)}"
        total = join_nonempty(total, f"{size} ({_format_location(largest, review)})", _format_prior(largest, advice))
    return join_nonempty(total, benign_text, separator="; also ")


def _list_target_sentences(findings: LiverFindings, review: LiverReview, advice: LiverAdvice) -> Iterator[str]:
    """Yield each RECIST target, those that only the prior scan has, and the sum unless the response states it."""
    recist, changes = advice.recist, advice.follow_up.changes if advice.follow_up else ()
    role = "proposed target" if recist.proposed else "target"
    for lesion in sorted(findings.lesions, key=lambda lesion: -lesion.long_axis_mm):
        if lesion.label in recist.labels:
            details = join_nonempty(_format_long_axis(lesion), _format_prior(lesion, advice))
            yield f"{_format_location(lesion, review)} ({role}): {details}"
    for change in changes:
        if change.prior and not change.lesion and change.prior.label in recist.prior_labels:
            details = join_nonempty(
                format_change_status(change.status, is_provisional=advice.provisional), format_prior_size(change)
            )
            yield f"{_LESION.format_segment_name(change.prior.label)} of the prior scan ({role}): {details}"
    if recist.sum_mm is not None and not recist.response:
        yield f"RECIST 1.1 sum of the {role}s {format_quantity(recist.sum_mm, 'mm')}"
    if recist.missing:
        yield "No RECIST 1.1 response is given for the targets"


def _format_location(lesion: LiverLesion, review: LiverReview) -> str:
    couinaud = format_lesion_segments(lesion, review)
    return join_nonempty(
        _LESION.format_segment_name(lesion.label),
        couinaud and f"segment {couinaud}",
        lesion.image_number is not None and f"image {lesion.image_number}",
    )


def _format_prior(lesion: LiverLesion, advice: LiverAdvice) -> str | None:
    changes = advice.follow_up.changes if advice.follow_up else ()
    return next((format_prior_size(change) for change in changes if change.match.label == lesion.label), None)


def _format_long_axis(lesion: LiverLesion) -> str:
    return f"{'at least ' if lesion.possibly_truncated else ''}{format_whole_mm(lesion.long_axis_mm)}"
