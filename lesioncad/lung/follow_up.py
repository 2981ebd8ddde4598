"""The change of each lung nodule since a prior CT."""

from dataclasses import dataclass, replace
from typing import override

from lesioncad.follow_up.changes import Change, CtPrior, FollowUp
from lesioncad.follow_up.matching import Presence, match_lesions
from lesioncad.guidelines import fleischner, lung_rads
from lesioncad.guidelines.growth import VolumeTrend, compute_volume_change
from lesioncad.guidelines.nodule import Cyst, Density, NoduleAppearance
from lesioncad.lung.findings import ChestFindings, LungNodule
from lesioncad.lung.measurement.repeatability import (
    are_segmented_alike,
    compute_repeatability_limits,
    is_solid_growth_real,
)
from lesioncad.lung.review import ChestReview, Setting

type ChestPrior = CtPrior[ChestFindings, ChestReview]


@dataclass(frozen=True)
class LungNoduleChange(Change[LungNodule]):
    nodule: LungNodule | None
    grown_by_diameter: bool = False
    """Whether the diameter of the nodule or of its solid part meets a guideline's definition of growth."""
    is_inconclusive: bool = False
    """A diameter or the density meets that definition, but within the measurement error. The guidelines then judge
    the nodule as if first seen: neither as growing nor as stable."""
    is_segmented_alike: bool = True

    @property
    @override
    def current(self) -> LungNodule | None:
        return self.nodule

    @property
    @override
    def status(self) -> str:
        """As in the base class, except that growth by diameter overrides the volume trend."""
        if self.is_inconclusive:
            return VolumeTrend.INDETERMINATE
        return VolumeTrend.GROWING if self.grown_by_diameter else super().status


@dataclass(frozen=True)
class ChestFollowUp(FollowUp[LungNoduleChange]):
    new_is_unsure: bool = False
    """A nodule is unmatched, but the prior scan was not searched. It is classified as new, the conservative error."""


def compute_chest_follow_up(findings: ChestFindings, review: ChestReview, prior: ChestPrior) -> ChestFollowUp | None:
    """Match the nodules of both scans and compare their sizes. Return None if the prior scan is the later one.

    Candidates below the threshold are matched too, because a nodule with a low score in one scan is neither new
    nor gone.
    """
    interval_days = review.comparison.compute_interval_days(findings.study, prior.findings.study)
    if interval_days and interval_days < 0:
        return None
    nodules = _get_unrejected_nodules(findings, review)
    prior_nodules = _get_unrejected_nodules(prior.findings, prior.review)
    reported_labels = review.get_reported_labels(findings)
    prior_reported_labels = prior.review.get_reported_labels(prior.findings)
    matches = match_lesions(
        [*nodules.values()], [*prior_nodules.values()], prior.alignment, review.comparison.corrections
    )
    if not review.is_search_complete(findings):
        matches = tuple(
            replace(match, presence=Presence.NOT_SOUGHT) if match.presence is Presence.GONE else match
            for match in matches
        )
    changes = []
    for match in matches:
        if match.label not in reported_labels and match.prior_label not in prior_reported_labels:
            continue
        nodule, prior_nodule = match.get_lesion_pair(nodules, prior_nodules)
        change = LungNoduleChange(match, prior_nodule, None, nodule)
        changes.append(_compare_sizes(change, findings, review, prior, interval_days))
    has_new = any(change.match.presence is Presence.NEW and not change.match.by_reader for change in changes)
    new_is_unsure = has_new and not prior.review.is_search_complete(prior.findings)
    return ChestFollowUp(interval_days, tuple(changes), new_is_unsure, is_prior_confirmed=prior.review.confirmed)


def get_prior_appearance(
    nodule: LungNodule, prior_nodule: LungNodule, review: ChestReview, prior: ChestPrior
) -> NoduleAppearance:
    """Return the appearance of `prior_nodule` with the reader's overrides.

    If both scans measured the same density and only the current one has an override, it applies to both.
    Otherwise a corrected density would look like a new solid part.
    """
    nodule_review = review.get_lesion_review(nodule.label)
    prior_review = prior.review.get_lesion_review(prior_nodule.label)
    density = prior_review.density or (nodule_review.density if nodule.density is prior_nodule.density else None)
    was_unilocular = prior_review.cyst in (Cyst.THICK_WALLED, Cyst.CYSTIC_PART_GROWING)
    cyst = Cyst.THICK_WALLED if was_unilocular and nodule_review.cyst is Cyst.MULTILOCULAR else nodule_review.cyst
    overrides = replace(prior_review, density=density, location=nodule_review.location, cyst=cyst)
    return overrides.resolve_appearance(prior_nodule)


def _compare_sizes(
    change: LungNoduleChange, findings: ChestFindings, review: ChestReview, prior: ChestPrior, interval_days: int | None
) -> LungNoduleChange:
    """Add the volume change and growth to `change`. A truncated current size can prove growth; a prior cannot."""
    nodule, prior_nodule = change.nodule, change.prior
    if not (nodule and prior_nodule) or prior_nodule.possibly_truncated:
        return change
    limits = compute_repeatability_limits(nodule, prior_nodule, findings, prior.findings)
    volume = (
        None
        if nodule.possibly_truncated
        else compute_volume_change(prior_nodule.volume_mm3, nodule.volume_mm3, interval_days, limits.log_volume_ratio)
    )
    prior_appearance = get_prior_appearance(nodule, prior_nodule, review, prior)
    nodule_review = review.get_lesion_review(nodule.label)
    appearance = nodule_review.resolve_appearance(nodule)
    meets_guideline = lung_rads.has_nodule_grown(prior_appearance, appearance) or (
        review.setting is Setting.INCIDENTAL and fleischner.has_nodule_grown(prior_appearance, appearance)
    )
    has_override = any(
        each.density or each.solid_part_mm
        for each in (nodule_review, prior.review.get_lesion_review(prior_nodule.label))
    )
    is_solid_in_both = appearance.density is prior_appearance.density is Density.SOLID
    has_more_solid = not is_solid_in_both and appearance.solid_mean_axis_mm > prior_appearance.solid_mean_axis_mm
    is_real = (
        (volume is not None and volume.trend is VolumeTrend.GROWING)
        or appearance.mean_axis_mm - prior_appearance.mean_axis_mm > limits.mean_diameter_mm
        or (has_more_solid and (has_override or is_solid_growth_real(nodule, prior_nodule, limits)))
    )
    return replace(
        change,
        volume=volume,
        grown_by_diameter=meets_guideline and is_real,
        is_inconclusive=meets_guideline and not is_real,
        is_segmented_alike=are_segmented_alike(findings, prior.findings),
    )


def _get_unrejected_nodules(findings: ChestFindings, review: ChestReview) -> dict[int, LungNodule]:
    return {
        nodule.label: nodule
        for nodule in findings.nodules
        if review.get_lesion_review(nodule.label).accepted is not False
    }
