"""The history of a liver CT's lesions."""

from lesioncad.follow_up.changes import Change
from lesioncad.follow_up.history import History, Measurement, Visit
from lesioncad.follow_up.tracking import extend_history, has_enlarged, has_enlarged_over_visits, start_history
from lesioncad.liver.findings import LiverFindings, LiverLesion
from lesioncad.liver.follow_up import LiverFollowUp, LiverPrior
from lesioncad.liver.review import LiverReview


def get_prior_history(prior: LiverPrior) -> History:
    """Return the prior's history, which is a first visit unless one was stored."""
    return prior.history or build_liver_history(prior.findings, prior.review, None, None)


def build_liver_history(
    findings: LiverFindings, review: LiverReview, prior: LiverPrior | None, follow_up: LiverFollowUp | None
) -> History:
    """Return the history up to this visit, with the RECIST targets and sums of the prior visit."""
    measurements = {lesion.label: _measure_lesion(lesion) for lesion in findings.lesions}
    interval_days = follow_up.interval_days if follow_up else None
    visit = Visit(review.comparison.study_date or findings.study.study_date, interval_days)
    if not (prior and follow_up):
        return start_history(visit, findings.lesions, measurements, review.comparison.rejections)
    return extend_history(
        get_prior_history(prior),
        visit,
        findings.lesions,
        measurements,
        review.comparison.rejections,
        matches=[change.match for change in follow_up.changes],
        alignment=prior.alignment,
        prior_measurements={lesion.label: _measure_lesion(lesion) for lesion in prior.findings.lesions},
    )


def has_lesion_enlarged(change: Change[LiverLesion], prior_history: History) -> bool:
    """Return whether a matched lesion has enlarged since the prior scan, or over the visits in `prior_history`."""
    if not (change.volume and change.prior and change.current):
        return False
    current_mm3, lesion_history = change.current.volume_mm3, prior_history.find_lesion(change.prior.label)
    return has_enlarged(change.prior.volume_mm3, current_mm3) or has_enlarged_over_visits(lesion_history, current_mm3)


def _measure_lesion(lesion: LiverLesion) -> Measurement:
    return Measurement((lesion.long_axis_mm, lesion.axes.short.length_mm), lesion.volume_mm3, lesion.possibly_truncated)
