"""The change of each liver lesion since a prior CT."""

from dataclasses import dataclass, replace
from typing import override

from lesioncad.follow_up.changes import Change, CtPrior, FollowUp, compare_volumes
from lesioncad.follow_up.matching import Presence, match_lesions
from lesioncad.follow_up.tracking import find_lesion_numbers
from lesioncad.liver.findings import LiverFindings, LiverLesion
from lesioncad.liver.review import LiverReview

type LiverPrior = CtPrior[LiverFindings, LiverReview]


@dataclass(frozen=True)
class LiverLesionChange(Change[LiverLesion]):
    lesion: LiverLesion | None
    benign: bool = False
    """From the current review or, for a lesion that only the prior scan has, from the prior review."""

    @property
    @override
    def current(self) -> LiverLesion | None:
        return self.lesion


type LiverFollowUp = FollowUp[LiverLesionChange]


def compute_liver_follow_up(findings: LiverFindings, review: LiverReview, prior: LiverPrior) -> LiverFollowUp | None:
    """Match the lesions of both scans and compare their volumes. Return None if the prior scan is the later one."""
    interval_days = review.comparison.compute_interval_days(findings.study, prior.findings.study)
    if interval_days and interval_days < 0:
        return None
    current_lesions = {lesion.label: lesion for lesion in findings.lesions}
    prior_lesions = {lesion.label: lesion for lesion in prior.findings.lesions}
    matches = match_lesions(findings.lesions, prior.findings.lesions, prior.alignment, review.comparison.corrections)
    if prior.history:
        numbers = find_lesion_numbers(prior.history, findings.lesions, matches, prior.alignment)
        matches = tuple(
            replace(match, presence=Presence.RETURNED)
            if match.presence is Presence.NEW and match.label in numbers
            else match
            for match in matches
        )
    changes = []
    for match in matches:
        lesion, prior_lesion = match.get_lesion_pair(current_lesions, prior_lesions)
        if lesion:
            is_benign = review.get_lesion_review(lesion.label).benign
        else:
            is_benign = prior_lesion is not None and prior.review.get_lesion_review(prior_lesion.label).benign
        volume_change = compare_volumes(lesion, prior_lesion, interval_days)
        changes.append(LiverLesionChange(match, prior_lesion, volume_change, lesion, is_benign))
    return FollowUp(interval_days, tuple(changes), is_prior_confirmed=prior.review.confirmed)
