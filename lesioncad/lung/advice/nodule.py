"""The guideline advice for one lung nodule."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from lesioncad.follow_up.matching import Presence
from lesioncad.guidelines import brock, bts, fleischner, lung_rads
from lesioncad.guidelines.bts import BtsAction, BtsRecommendation
from lesioncad.guidelines.growth import VolumeTrend, format_doubling_time_rule
from lesioncad.guidelines.lung_rads import LungRadsCategory
from lesioncad.guidelines.nodule import Cyst, Density, NoduleAppearance, NoduleLocation
from lesioncad.guidelines.rounding import round_half_up
from lesioncad.guidelines.tnm import MinimumTCategory, TCategory, assess_minimum_t_category
from lesioncad.lung.advice.course import NoduleCourse
from lesioncad.lung.findings import LungNodule
from lesioncad.lung.follow_up import LungNoduleChange
from lesioncad.lung.review import ChestReview, NoduleReview, Patient, Setting, format_age

_ADULT_AGE_RANGE_YEARS = (18, 110)
_MAX_ANNUAL_INTERVAL_DAYS = 396


@dataclass(frozen=True)
class BrockEstimate:
    probability: float | None
    rule: str
    """The inputs of the probability, or why there is none."""


@dataclass(frozen=True)
class AssumedCategories:
    """The categories that `result.json` always carries. Panel and report do not show them."""

    t_category: TCategory | None
    """None for pure ground glass under 6 mm."""
    lung_rads: LungRadsCategory
    t_category_assumes: str
    lung_rads_assumes: str


@dataclass(frozen=True)
class LungNoduleAdvice:
    label: int
    appearance: NoduleAppearance
    """With the reader's overrides, as is `spiculated`."""
    spiculated: bool | None
    lung_rads: lung_rads.LungRadsAssessment | None
    """Only in screening."""
    suggest_4x: bool
    fleischner: fleischner.FleischnerRecommendation | None
    """Only for an incidental nodule, in a patient whom the guideline covers."""
    brock: BrockEstimate | None
    """None until the setting is chosen."""
    t_category: MinimumTCategory | None
    """Only for a suspected cancer."""
    change: LungNoduleChange | None
    assumed: AssumedCategories
    notes: tuple[str, ...]
    bts: BtsRecommendation | None = None
    """Only in the BTS setting, for an adult."""


@dataclass(frozen=True)
class NoduleContext:
    """One nodule with its review and its history."""

    nodule: LungNodule
    review: NoduleReview
    change: LungNoduleChange | None = None
    prior_appearance: NoduleAppearance | None = None
    interval_days: int | None = None
    prior_review: NoduleReview = field(default_factory=NoduleReview)
    course: NoduleCourse = field(default_factory=NoduleCourse)

    @property
    def appearance(self) -> NoduleAppearance:
        return self.review.resolve_appearance(self.nodule)

    @property
    def comparable_prior_appearance(self) -> NoduleAppearance | None:
        """`prior_appearance`, unless the nodule is truncated in either scan or the comparison is inconclusive."""
        return self.prior_appearance if self.change and self.change.volume and not self.change.is_inconclusive else None

    @property
    def appearance_at_prior_size(self) -> NoduleAppearance:
        """For a truncated nodule that the prior scan has, that scan's measurements; otherwise `appearance`."""
        if self.nodule.possibly_truncated and self.prior_appearance:
            return replace(self.prior_appearance, calcification=self.appearance.calcification)
        return self.appearance

    @property
    def is_inconclusive(self) -> bool:
        return bool(self.change and self.change.is_inconclusive)

    @property
    def had_grown_at_prior(self) -> bool:
        """Whether the prior scan already showed growth since the first, by Fleischner's measure."""
        first, prior = self.course.first_scan, self.prior_appearance
        return bool(first and prior and fleischner.has_nodule_grown(first.appearance, prior))

    @property
    def growth_reference(self) -> NoduleAppearance | None:
        """The appearance in the first scan if only that shows growth by Fleischner's measure; else the prior one."""
        first, prior = self.course.first_scan, self.prior_appearance
        if self.is_inconclusive:
            return first.appearance if first and self.had_grown_at_prior else None
        if first and not (prior and fleischner.has_nodule_grown(prior, self.appearance)):
            return first.appearance if fleischner.has_nodule_grown(first.appearance, self.appearance) else prior
        return prior

    @property
    def is_prior_truncated(self) -> bool:
        return bool(self.change and self.change.prior and self.change.prior.possibly_truncated)

    @property
    def screening_history(self) -> lung_rads.ScreeningHistory:
        return lung_rads.ScreeningHistory(
            is_new=self.change is not None and self.change.match.presence is Presence.NEW,
            prior=None if self.is_inconclusive else self.prior_appearance,
            interval_days=self.interval_days,
            prior_category=self.review.prior_category,
            slow_growth=self.review.slow_growth or self.course.grows_slowly,
            proven_benign=self.review.proven_benign,
            is_truncated=self.nodule.possibly_truncated,
            is_prior_truncated=self.is_prior_truncated,
            category_days=self.course.category_days if self.review.prior_category == self.course.category else None,
            is_inconclusive=self.is_inconclusive,
        )


def compute_nodule_advice(
    context: NoduleContext,
    review: ChestReview,
    nodule_count: int,
    fleischner_recommendation: fleischner.FleischnerRecommendation | None,
) -> LungNoduleAdvice:
    """Return the advice for one nodule. `nodule_count` is the exam's, for the Brock model."""
    nodule_review, appearance, history = context.review, context.appearance, context.screening_history
    spiculated = nodule_review.is_spiculated(context.nodule)
    assessment = lung_rads.assess_nodule(appearance, history, further_suspicion=nodule_review.confirmed_4x)
    minimum_t = assess_minimum_t_category(appearance.long_axis_mm, appearance.density, appearance.solid_long_axis_mm)
    is_screening = review.setting is Setting.SCREENING
    suggest_4x = is_screening and bool(spiculated) and LungRadsCategory.C3 <= assessment.category < LungRadsCategory.C4X
    comparison_text = "compared with the prior scan" if history.is_new or history.prior else "a baseline screen"
    notes = [
        *_list_nodule_notes(context),
        *_list_change_notes(context),
        *_list_comparison_notes(context),
        *(_list_screening_notes(context, assessment.category) if is_screening else ()),
    ]
    if suggest_4x:
        notes.append("Spiculation may justify category 4X, which the reader has not assigned.")
    brock_estimate = _estimate_brock(context, review.patient, nodule_count) if review.setting else None
    return LungNoduleAdvice(
        label=context.nodule.label,
        appearance=appearance,
        spiculated=spiculated,
        lung_rads=assessment if is_screening else None,
        suggest_4x=suggest_4x,
        fleischner=fleischner_recommendation,
        brock=brock_estimate,
        t_category=minimum_t if nodule_review.suspected_cancer else None,
        change=context.change,
        assumed=AssumedCategories(
            minimum_t.category,
            assessment.category,
            f"The minimum by size, were it a cancer. {minimum_t.rule}",
            f"Lung-RADS v2022, as screening CT, {comparison_text}. {assessment.rule}",
        ),
        notes=tuple(notes),
        bts=_recommend_bts(context, review.patient, brock_estimate) if review.setting is Setting.BTS else None,
    )


def _recommend_bts(context: NoduleContext, patient: Patient, estimate: BrockEstimate | None) -> BtsRecommendation:
    if context.review.proven_benign:
        return BtsRecommendation(BtsAction.DISCHARGE, "Proven benign by a diagnostic work-up.")
    if patient.age_years is not None and patient.age_years < bts.MIN_AGE_YEARS:
        return BtsRecommendation(BtsAction.INDIVIDUAL, f"The guideline applies from {bts.MIN_AGE_YEARS} years of age.")
    appearance, first_scan = context.appearance, context.course.first_scan
    probability = estimate.probability if estimate else None
    recommendation = bts.recommend_nodule_management(appearance, context.nodule.volume_mm3, probability, first_scan)
    if recommendation.action is BtsAction.RESECTION and context.is_inconclusive and not context.had_grown_at_prior:
        return BtsRecommendation(BtsAction.INDIVIDUAL, f"{recommendation.rule} That is within the measurement error.")
    if recommendation.action is not BtsAction.DISCHARGE or appearance.is_benignly_calcified:
        return recommendation
    if context.change and context.change.status == VolumeTrend.GROWING:
        return BtsRecommendation(BtsAction.INDIVIDUAL, f"{recommendation.rule} It has grown since the prior scan.")
    if first_scan:
        return recommendation
    if context.nodule.possibly_truncated:
        return BtsRecommendation(BtsAction.INDIVIDUAL, "The nodule is not wholly imaged, so its volume is unknown.")
    if patient.known_cancer and not appearance.is_typical_lymph_node:
        return BtsRecommendation(BtsAction.INDIVIDUAL, f"{recommendation.rule} The patient has a known cancer.")
    return recommendation


def _estimate_brock(context: NoduleContext, patient: Patient, nodule_count: int) -> BrockEstimate:
    appearance, spiculated = context.appearance, context.review.is_spiculated(context.nodule)
    lobe = context.review.resolve_lobe(context.nodule)
    age, sex, family_history, emphysema = patient.age_years, patient.sex, patient.family_history, patient.emphysema
    if context.review.proven_benign:
        return BrockEstimate(None, "Brock is not for a nodule that is proven benign.")
    if appearance.is_airway_or_cyst or appearance.is_typical_lymph_node or appearance.is_benignly_calcified:
        return BrockEstimate(
            None, "Brock is not for benign calcification, typical lymph nodes, airway nodules or cysts."
        )
    if not brock.SIZE_RANGE_MM[0] <= round_half_up(appearance.long_axis_mm) <= brock.SIZE_RANGE_MM[1]:
        return BrockEstimate(None, "Brock is for nodules of {}-{} mm.".format(*brock.SIZE_RANGE_MM))
    if context.nodule.possibly_truncated:
        return BrockEstimate(None, "Brock needs the size of the whole nodule.")
    if age is not None and not _ADULT_AGE_RANGE_YEARS[0] <= age <= _ADULT_AGE_RANGE_YEARS[1]:
        return BrockEstimate(None, "Brock needs an age of {}-{} years.".format(*_ADULT_AGE_RANGE_YEARS))
    if age is None or sex is None or family_history is None or emphysema is None or lobe is None or spiculated is None:
        names = "age", "sex", "family history", "emphysema", "lobe", "spiculation"
        values = age, sex, family_history, emphysema, lobe, spiculated
        return BrockEstimate(
            None, f"Brock needs: {', '.join(name for name, value in zip(names, values, strict=True) if value is None)}."
        )
    probability = brock.compute_brock_probability(
        age_years=age,
        sex=sex,
        family_history=family_history,
        emphysema=emphysema,
        long_axis_mm=appearance.long_axis_mm,
        density=appearance.density,
        upper_lobe=lobe.is_upper,
        nodule_count=nodule_count,
        spiculated=spiculated,
    )
    min_age, max_age = brock.DERIVATION_AGE_RANGE_YEARS
    return BrockEstimate(
        probability,
        f"{sex.capitalize()}, {format_age(age)}, {'' if family_history else 'no '}family history, "
        f"{'' if emphysema else 'no '}emphysema; {appearance.density}, {appearance.long_axis_mm:.1f} mm, {lobe} lobe, "
        f"{'' if spiculated else 'not '}spiculated; nodule count {nodule_count}. "
        f"The model comes from first screens of smokers aged {min_age}-{max_age}.",
    )


def _list_nodule_notes(context: NoduleContext) -> Iterator[str]:
    nodule, nodule_review, appearance = context.nodule, context.review, context.appearance
    if nodule.possibly_truncated:
        yield "The nodule reaches the edge of the scan: sizes and categories are minimums."
    if appearance.density is Density.PART_SOLID and not appearance.solid_mean_axis_mm:
        yield "No solid part was measured, so the categories are minimums."
    if nodule.adjacent_lobe and not nodule_review.resolve_lobe(nodule):
        yield f"Its lobe is uncertain: it lies near the border of the {nodule.lobe} and {nodule.adjacent_lobe} lobes."
    if (
        nodule.juxtapleural
        and nodule_review.location is None
        and replace(appearance, location=NoduleLocation.JUXTAPLEURAL).is_typical_lymph_node
    ):
        yield "Pleural contact. The reader has not classed it as a typical intrapulmonary lymph node."
    if nodule.calcified and nodule_review.calcification is None:
        yield "It may be calcified. Only a benign pattern, confirmed by the reader, changes the advice."
    if nodule_review.location is NoduleLocation.JUXTAPLEURAL and not appearance.is_typical_lymph_node:
        yield "Only a solid nodule under 10 mm counts as a lymph node."


def _list_change_notes(context: NoduleContext) -> Iterator[str]:
    appearance, change = context.appearance, context.change
    if change and change.prior and not change.volume:
        yield "It is not wholly imaged in one of the scans, so it cannot be called stable."
    if context.is_prior_truncated:
        yield "Its prior size is a minimum. Any growth from that size counts, although it may not be real."
    if change and not change.prior and change.match.presence is not Presence.NEW:
        yield f"It lies {change.match.presence}, so it is judged as if first seen."
    if change and change.is_inconclusive:
        yield (
            "It measures larger or more solid than before, but within the measurement error, so that change counts "
            "neither as growth nor as stability."
        )
    if change and not change.is_segmented_alike:
        yield "The two scans were segmented by different methods or models, which widens the error."
    if change and change.volume and change.volume.doubling_days and appearance.density is Density.SOLID:
        yield format_doubling_time_rule(change.volume.doubling_days)


def _list_comparison_notes(context: NoduleContext) -> Iterator[str]:
    """Yield a note for each override that only one scan has, since it can create or hide a change."""
    nodule_review, prior_review, prior_appearance = (
        context.review,
        context.prior_review,
        context.comparable_prior_appearance,
    )
    if not (prior_appearance and context.change and context.change.prior):
        return
    if not prior_review.density and prior_appearance.density is not context.change.prior.density:
        density = prior_appearance.density
        yield f"In the prior scan it is taken to be {density} too."
    both_part_solid = prior_appearance.density is context.appearance.density is Density.PART_SOLID
    if both_part_solid and bool(nodule_review.solid_part_mm) != bool(prior_review.solid_part_mm):
        yield "Only one scan's solid part was given by the reader, which can simulate or hide growth."
    if nodule_review.cyst is Cyst.MULTILOCULAR and not prior_review.cyst:
        yield "In the prior scan it is taken to be multilocular too. A cyst that has only now become so is not stable."


def _list_screening_notes(context: NoduleContext, category: LungRadsCategory) -> Iterator[str]:
    nodule_review, appearance, prior_appearance = (
        context.review,
        context.appearance,
        context.comparable_prior_appearance,
    )
    if nodule_review.confirmed_4x and category is not LungRadsCategory.C4X:
        yield "Only a category 3 or 4 nodule can be 4X."
    if not prior_appearance:
        is_truncated = context.nodule.possibly_truncated or context.is_prior_truncated
        if nodule_review.prior_category and not (
            is_truncated
            or context.is_inconclusive
            or nodule_review.slow_growth
            or nodule_review.cyst in lung_rads.GROWING_CYSTS
        ):
            yield "The prior category counts only once the nodule is compared with the prior scan."
    elif not lung_rads.has_diameter_grown(prior_appearance.mean_axis_mm, appearance.mean_axis_mm):
        if nodule_review.prior_category is None and category >= LungRadsCategory.C3:
            yield "Stepping down needs this nodule's prior category."
        if context.change and context.change.volume and context.change.volume.trend is VolumeTrend.GROWING:
            yield "The volume has grown, but not the mean diameter by the more than 1.5 mm that Lung-RADS requires."
    elif appearance.density is Density.GROUND_GLASS:
        if category is LungRadsCategory.C3 and not appearance.is_airway_or_cyst:
            yield "Lung-RADS has no entry for a fast-growing ground-glass nodule of 30 mm or more, so it is 3."
    elif (context.interval_days or 0) > _MAX_ANNUAL_INTERVAL_DAYS:
        yield "The scans are over a year apart. If this is slow growth over several screens, it is category 4B."
