"""The order of a measurement report's values, and its qualitative evaluations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from highdicom import sr
from pydicom.sr.coding import Code

from lesioncad.export.bundle import ExportBundle, ExportSegment
from lesioncad.export.dicom_codes import iterate_exam_evaluations
from lesioncad.report.formatting import RESEARCH_USE_NOTICE

_CONTAINS = sr.RelationshipTypeValues.CONTAINS
_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
_IMPRESSION = Code("121073", "DCM", "Impression")


def align_measurements(segments: Sequence[ExportSegment]) -> tuple[ExportSegment, ...]:
    """Order segments and measurements so that each segment's quantities are a prefix of the first segment's.

    Slicer takes its column headings from the first measurement group and fills later rows by position. It also pairs
    groups with segments by position, so the SEG uses the same order. A value after a missing one is omitted.
    """
    counts = Counter(
        quantity for segment in segments for quantity, value in segment.measurements.items() if value is not None
    )
    aligned = []
    for segment in segments:
        row = ((quantity, segment.measurements.get(quantity)) for quantity, _ in counts.most_common())
        aligned.append(replace(segment, measurements=dict(takewhile(lambda cell: cell[1] is not None, row))))
    return tuple(sorted(aligned, key=lambda segment: -len(segment.measurements)))


def build_evaluations(bundle: ExportBundle) -> sr.ContainerContentItem:
    """Build the container of the exam's coded categories, and the impression as text."""
    text = "\r\n".join([*bundle.full_impression.splitlines(), RESEARCH_USE_NOTICE])
    items = [sr.CodeContentItem(name, value, _CONTAINS) for name, value in iterate_exam_evaluations(bundle)]
    evaluations = sr.ContainerContentItem(_EVALUATIONS, relationship_type=_CONTAINS)
    evaluations.ContentSequence = sr.ContentSequence([*items, sr.TextContentItem(_IMPRESSION, text, _CONTAINS)])
    return evaluations
