"""The rows of the lesion table, with their rulers."""

import numpy as np
from slicer.i18n import tr as _

from lesioncad.images.grid import as_point
from lesioncad.images.terminology import SegmentType
from lesioncad.liver.advice import LiverAdvice
from lesioncad.liver.findings import MM3_PER_ML, LiverFindings, LiverLesion
from lesioncad.liver.review import LiverReview
from lesioncad.report.formatting import format_quantity, join_nonempty
from lesioncad.report.impression import format_change_status
from lesioncad.report.liver.sections import format_lesion_segments
from lesioncad.slicer_common.logic.base import LesionRow
from lesioncad.slicer_common.widgets.lesion_table import LOWER_BOUND_PREFIX


def buildTableRows(findings: LiverFindings, review: LiverReview, advice: LiverAdvice) -> dict[int, LesionRow]:
    changes = (
        {change.match.label: format_change_status(change.status) for change in advice.follow_up.changes}
        if advice.follow_up
        else {}
    )
    rows = {}
    for lesion in findings.lesions:
        lesionReview = review.get_lesion_review(lesion.label)
        role = _("benign") if lesionReview.benign else _("target") if lesion.label in advice.recist.labels else None
        rows[lesion.label] = _buildRow(lesion, review, join_nonempty(role, changes.get(lesion.label)))
    return rows


def _buildRow(lesion: LiverLesion, review: LiverReview, status: str) -> LesionRow:
    name, ruler = SegmentType.LIVER_TUMOUR.format_segment_name(lesion.label), lesion.axes.long
    prefix = LOWER_BOUND_PREFIX if lesion.possibly_truncated else ""
    cells = {
        _("Name"): name,
        _("Status"): status,
        _("Long axis (mm)"): f"{prefix}{format_quantity(lesion.long_axis_mm, digits=1)}",
        _("Volume (mL)"): f"{prefix}{format_quantity(lesion.volume_mm3 / MM3_PER_ML, digits=2)}",
        _("Mean (HU)"): format_quantity(lesion.mean_hu),
        _("Capsule (mm)"): format_quantity(lesion.capsule_distance_mm),
        _("Image"): format_quantity(lesion.image_number),
        _("Seg."): format_lesion_segments(lesion, review),
    }
    return LesionRow(cells, as_point(np.add(ruler.start_lps_mm, ruler.end_lps_mm) / 2), {name: ruler})
