"""The history of a chest CT's nodules."""

from collections.abc import Mapping
from dataclasses import replace

from lesioncad.follow_up.history import History, Measurement, Visit
from lesioncad.follow_up.tracking import create_site, extend_history, start_history
from lesioncad.guidelines.nodule import NoduleAppearance
from lesioncad.lung.findings import ChestFindings, LungNodule
from lesioncad.lung.follow_up import ChestFollowUp, ChestPrior, get_prior_appearance
from lesioncad.lung.review import ChestReview


def start_chest_history(findings: ChestFindings, review: ChestReview) -> History:
    """Return the history of a first visit, without categories."""
    return build_chest_history(findings, review, None, None)


def build_chest_history(
    findings: ChestFindings, review: ChestReview, prior: ChestPrior | None, follow_up: ChestFollowUp | None
) -> History:
    """Return the history up to this visit, without this visit's categories."""
    nodules = review.get_reported_nodules(findings)
    measurements = {
        nodule.label: _measure_nodule(nodule, review.get_lesion_review(nodule.label).resolve_appearance(nodule))
        for nodule in nodules
    }
    rejected = [nodule for nodule in findings.nodules if review.get_lesion_review(nodule.label).accepted is False]
    rejections = [*review.comparison.rejections, *map(create_site, rejected)]
    interval_days = follow_up.interval_days if follow_up else None
    visit = Visit(review.comparison.study_date or findings.study.study_date, interval_days)
    if not (prior and follow_up):
        return start_history(visit, nodules, measurements, rejections)
    return extend_history(
        prior.history or start_chest_history(prior.findings, prior.review),
        visit,
        nodules,
        measurements,
        rejections,
        matches=[change.match for change in follow_up.changes],
        alignment=prior.alignment,
        prior_measurements={
            change.prior.label: _measure_nodule(
                change.prior, get_prior_appearance(change.nodule, change.prior, review, prior)
            )
            for change in follow_up.changes
            if change.nodule and change.prior
        },
    )


def record_categories(history: History, categories_by_label: Mapping[int, str]) -> History:
    """Return `history` with the Lung-RADS categories of its latest visit."""
    lesions = []
    for lesion in history.lesions:
        *earlier, latest = lesion.measurements
        category = categories_by_label.get(lesion.label or 0, latest.category)
        lesions.append(replace(lesion, measurements=(*earlier, replace(latest, category=category))))
    return replace(history, lesions=tuple(lesions))


def _measure_nodule(nodule: LungNodule, appearance: NoduleAppearance) -> Measurement:
    axes_mm = nodule.long_axis_mm, nodule.short_axis_mm
    return Measurement(axes_mm, nodule.volume_mm3, nodule.possibly_truncated, appearance=appearance)
