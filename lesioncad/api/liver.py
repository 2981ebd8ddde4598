"""The Python API for the liver and its tumours."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, override

from lesioncad.api.base import (
    AnyPath,
    open_model_store,
    parse_enum,
    validate_labels,
    validate_review,
    validate_unique_labels,
)
from lesioncad.api.ct import (
    CtReading,
    parse_points_lps_mm,
    resolve_ct,
    resolve_saved_ct,
    resolve_segments,
    validate_mask_labels,
)
from lesioncad.api.saved_result import read_saved_result
from lesioncad.edits import list_logged_labels, relabel_edit_log
from lesioncad.errors import InputError
from lesioncad.export.bundle import ExportBundle
from lesioncad.export.liver import build_liver_bundle, decode_liver, read_liver_anatomy
from lesioncad.images.grid import Point
from lesioncad.images.volume import Volume
from lesioncad.liver import analysis, linking
from lesioncad.liver.advice import LiverAdvice, compute_liver_advice
from lesioncad.liver.anatomy.boundaries import move_boundary, place_landmarks
from lesioncad.liver.anatomy.labels import Boundary
from lesioncad.liver.anatomy.measurement import measure_anatomy
from lesioncad.liver.corrections import Correction
from lesioncad.liver.editing import BOUNDARY_EDIT, correct_lesions, edit_lesions, prune_review
from lesioncad.liver.findings import PARENCHYMA_LABEL, Liver, LiverFindings, LiverLesion, LiverResult
from lesioncad.liver.importing import import_liver
from lesioncad.liver.resection import Remnant, ResectionPlanner, validate_plan
from lesioncad.liver.review import LiverReview, validate_liver_review
from lesioncad.progress import Progress, ignore_progress


@dataclass(frozen=True, eq=False)
class LiverReading(CtReading[LiverResult, LiverFindings, LiverReview]):
    """An abdominal CT with its liver, its lesions and its review."""

    review: LiverReview = field(default_factory=LiverReview)

    @override
    def __post_init__(self) -> None:
        target_labels = self.review.targets or ()
        wedge_labels = [wedge.label for wedge in self.review.plan.wedges]
        validate_labels(
            [*self.review.lesions, *target_labels, *wedge_labels], (lesion.label for lesion in self.lesions)
        )
        validate_unique_labels(target_labels, "targets")
        validate_unique_labels(wedge_labels, "wedges")
        validate_plan(self.review.plan, self.result.findings)
        super().__post_init__()

    @property
    def liver(self) -> Liver:
        return self.result.findings.liver

    @property
    def lesions(self) -> tuple[LiverLesion, ...]:
        return self.result.findings.lesions

    @cached_property
    def advice(self) -> LiverAdvice:
        return compute_liver_advice(self.result.findings, self._effective_review, self.prior)

    @cached_property
    def remnant(self) -> Remnant | None:
        """The remnant after the review's `plan` and `cut`, or None without either."""
        if self.review.complete_plan.is_empty:
            return None
        return ResectionPlanner(self.result).compute_remnant(self.review)

    def reviewed(self, review: LiverReview) -> "LiverReading":
        """Return the reading with `review` instead of its own. Unanswered fields are taken from the prior reading."""
        review = self._complete_review(validate_review(review))
        validate_liver_review(review)
        return replace(self, review=review, awaits_prior=False)

    def edited(self, add_lps_mm: Iterable[Sequence[float]] = (), remove: Iterable[int] = ()) -> Self:
        """Return the reading with a lesion segmented at each of `add_lps_mm`, and without the labels in `remove`.

        A point on an existing lesion is ignored. Any edit withdraws the confirmation, and no label is reused.
        """
        removed_labels = set(remove)
        validate_labels(removed_labels, (lesion.label for lesion in self.lesions))
        result, review, edit_log = edit_lesions(
            self.ct, self.result, self.review, self.edit_log, parse_points_lps_mm(add_lps_mm), removed_labels
        )
        reading = replace(self, result=result, review=review, edit_log=edit_log)
        has_added_lesion = len(result.lesion_masks) > len(self.lesions) - len(removed_labels)
        return reading._renumber_and_recover(self.prior_reading) if self.prior_reading and has_added_lesion else reading

    def _renumber_lesions(self, *, is_linked: bool = True) -> Self:
        """If `is_linked`, the edit log has lifelong numbers, so a removed lesion keeps one that no other takes."""
        if not self.prior:
            return self
        mapping = linking.compute_label_mapping(
            self._findings, self.review, self.prior, list_logged_labels(self.edit_log)
        )
        if is_linked:
            used_labels = {*(lesion.label for lesion in self.lesions), *mapping.values()}
            mapping = {label: new_label for label, new_label in mapping.items() if label in used_labels}
        return replace(
            self,
            result=linking.relabel_result(self.result, mapping),
            review=linking.relabel_review(self.review, mapping),
            edit_log=relabel_edit_log(self.edit_log, mapping),
        )

    def corrected(self, *corrections: Correction, models: AnyPath | None = None) -> "LiverReading":
        """Return the reading after each of `corrections` in turn. Any correction withdraws the confirmation."""
        state = self.result, self.review, self.edit_log
        for correction in corrections:
            state = correct_lesions(self.ct, *state, correction, open_model_store(models))
        reading = replace(self, result=state[0], review=state[1], edit_log=state[2])
        return reading._renumber_lesions() if corrections else reading

    @property
    def landmarks(self) -> dict[Boundary, tuple[Point, ...]]:
        """One or two points in LPS mm on each boundary between Couinaud segments."""
        return place_landmarks(self._get_segments())

    def with_boundary(self, boundary: Boundary | str, points_lps_mm: Iterable[Sequence[float]]) -> "LiverReading":
        """Return the reading with one boundary between Couinaud segments moved to pass through `points_lps_mm`."""
        points = list(parse_points_lps_mm(points_lps_mm))
        segments = move_boundary(self._get_segments(), parse_enum(Boundary, boundary, "boundary"), points)
        return replace(
            self,
            result=measure_anatomy(self.result, replace(self.result.anatomy, segments=segments)),
            review=replace(self.review, segments_confirmed=False),
            edit_log=tuple(dict.fromkeys((*self.edit_log, BOUNDARY_EDIT))),
        )

    def _get_segments(self) -> Volume:
        if not self.result.anatomy.segments:
            raise InputError("This reading has no Couinaud segments. Analyse a scan of the whole liver.")
        return self.result.anatomy.segments

    @property
    @override
    def _findings(self) -> LiverFindings:
        return self.result.findings

    @override
    def _build_inherited_review(self, review: LiverReview) -> LiverReview:
        return linking.build_inherited_review(self._findings, review, self.prior)

    @override
    def _link_lesions(self, prior: Self) -> Self:
        reading = self._inherit_inputs()
        if self.prior:
            rejected_labels = linking.find_repeated_rejections(reading._findings, reading.review, self.prior)
            reading = reading.edited(remove=rejected_labels - set(list_logged_labels(self.edit_log)))
        return reading._renumber_lesions(is_linked=False)._renumber_and_recover(prior)

    def _renumber_and_recover(self, prior: "LiverReading") -> Self:
        if not (registered := self.prior):
            return self
        reading = self._renumber_lesions()
        masks, prior_masks = dict(reading.result.get_labelled_masks()), dict(prior.result.get_labelled_masks())
        recovered = linking.recover_lesions(
            self.ct, reading._findings, masks, reading.review, prior.ct, prior_masks, registered
        )
        masks |= recovered.masks
        lesion_masks = tuple(masks[lesion.label] for lesion in recovered.findings.lesions)
        comparison = reading.review.comparison.add_recovered_labels([*recovered.masks, *recovered.prior_lesions])
        result = replace(reading.result, findings=recovered.findings, lesion_masks=lesion_masks)
        reading = replace(
            reading,
            result=measure_anatomy(result, result.anatomy) if recovered.masks else result,
            review=replace(reading.review, comparison=comparison),
            prior=linking.add_prior_lesions(registered, recovered.prior_lesions.values()),
        )
        return replace(reading, review=reading._complete_review(reading.review))

    @staticmethod
    @override
    def _get_lesions(findings: LiverFindings) -> tuple[LiverLesion, ...]:
        return findings.lesions

    @override
    def _build_export_bundle(self) -> ExportBundle:
        bundle = build_liver_bundle(
            self.ct, self.result, self._effective_review, self.prior, edit_log=self.edit_log, prior_ct=self._prior_ct
        )
        return self._restore_saved_history(bundle)


def analyse_liver(
    scan: AnyPath | Volume,
    *,
    crf: bool = True,
    vessels: bool = False,
    mask: AnyPath | Volume | None = None,
    mask_labels: Sequence[int | str] = (),
    mask_liver_labels: Sequence[int | str] = (),
    series: str | int | None = None,
    models: AnyPath | None = None,
    progress: Progress = ignore_progress,
) -> LiverReading:
    """Segment and measure the liver, its tumours, its Couinaud segments and, with `vessels`, its veins.

    `crf` refines the masks with a conditional random field.
    """
    validate_mask_labels(mask, mask_labels, mask_liver_labels)
    model_store, ct = open_model_store(models), resolve_ct(scan, series, progress)
    if mask is not None:
        segments = resolve_segments(mask, ct)
        result, edit_log = import_liver(ct, segments, mask_labels, mask_liver_labels, model_store, progress)
        result = analysis.segment_anatomy(ct, result, model_store, progress, vessels=vessels)
        return LiverReading(ct, result, edit_log=edit_log)
    return LiverReading(ct, analysis.segment_and_measure_liver(ct, model_store, progress, crf=crf, vessels=vessels))


def load_liver(folder: AnyPath, scan: AnyPath | Volume, *, series: str | int | None = None) -> LiverReading:
    """Load the reading saved in `folder`. `scan` must be the CT that it was made from."""
    saved = read_saved_result(folder, "liver", decode_liver)
    ct, findings = resolve_saved_ct(scan, series, saved.result.findings.study.overrides), saved.result.findings
    mean_hu_by_label = {lesion.label: lesion.mean_hu for lesion in findings.lesions}
    saved.validate_scan(ct, findings.study.series_uid, {PARENCHYMA_LABEL: findings.liver.mean_hu} | mean_hu_by_label)
    return LiverReading(
        ct,
        replace(saved.result, findings=replace(findings, study=ct.study), anatomy=read_liver_anatomy(folder, findings)),
        prune_review(saved.review, findings),
        free_text=saved.free_text,
        edit_log=saved.edit_log,
        saved_comparison=saved.comparison,
        awaits_prior=saved.comparison is not None,
        saved_history=saved.history if saved.history and len(saved.history.visits) > 1 else None,
    )
