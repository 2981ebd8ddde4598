"""The Python API for lung nodules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self, override

from lesioncad.api.base import AnyPath, open_model_store, parse_enum, validate_labels, validate_review
from lesioncad.api.ct import (
    CtReading,
    parse_points_lps_mm,
    resolve_ct,
    resolve_saved_ct,
    resolve_segments,
    validate_mask_labels,
)
from lesioncad.api.saved_result import read_saved_result
from lesioncad.edits import allocate_label, list_logged_labels, relabel_edit_log
from lesioncad.errors import InputError
from lesioncad.export.bundle import LOBES_FILE, ExportBundle
from lesioncad.export.chest import build_chest_bundle, decode_chest
from lesioncad.export.result_json import read_label_map
from lesioncad.images.volume import Volume
from lesioncad.lung import analysis, linking
from lesioncad.lung.advice.exam import ChestAdvice, compute_chest_advice
from lesioncad.lung.advice.review_validation import validate_chest_review
from lesioncad.lung.editing import merge_detections
from lesioncad.lung.findings import ChestFindings, ChestResult, LungNodule, Method, SpiculationClassifier
from lesioncad.lung.history import record_categories, start_chest_history
from lesioncad.lung.importing import import_nodules
from lesioncad.lung.review import ChestReview
from lesioncad.models.store import SHIPPED_MODELS, ModelStore
from lesioncad.progress import Progress, ignore_progress


@dataclass(frozen=True, eq=False)
class ChestReading(CtReading[ChestResult, ChestFindings, ChestReview]):
    """A chest CT with its nodules and its review."""

    review: ChestReview = field(default_factory=ChestReview)
    min_retained_score: float = 0.0
    """The detection score below which candidates were dropped."""
    model_store: ModelStore = field(default=SHIPPED_MODELS, repr=False, kw_only=True)

    @override
    def __post_init__(self) -> None:
        if self.review.threshold is not None and self.review.threshold < self.min_retained_score:
            raise InputError(
                f"Candidates below {self.min_retained_score:g} were not kept, so the threshold cannot be "
                f"{self.review.threshold:g}. Search with all_candidates=True."
            )
        validate_labels(self.review.nodules, (nodule.label for nodule in self.result.nodules))
        super().__post_init__()

    @property
    def nodules(self) -> tuple[LungNodule, ...]:
        """The reported nodules: those that are neither rejected nor below the threshold."""
        return self.review.get_reported_nodules(self.result)

    @cached_property
    def advice(self) -> ChestAdvice:
        return compute_chest_advice(self.result, self._effective_review, self.prior)

    def reviewed(self, review: ChestReview) -> "ChestReading":
        """Return the reading with `review` instead of its own. A `threshold` of None keeps the current one.

        Unanswered fields are taken from the prior reading and from the DICOM header.
        """
        if review.threshold is None:
            review = replace(review, threshold=self.review.threshold)
        reading = replace(self, review=self._complete_review(validate_review(review)), awaits_prior=False)
        validate_chest_review(self.result, reading.review)
        return reading

    @property
    @override
    def _findings(self) -> ChestFindings:
        return self.result.findings

    @override
    def _build_inherited_review(self, review: ChestReview) -> ChestReview:
        return linking.build_inherited_review(self.result, review, self.prior)

    @override
    def _link_lesions(self, prior: Self) -> Self:
        if not (registered := self.prior):
            return self
        review = self._inherit_inputs().review
        mapping = linking.compute_label_mapping(self.result, review, registered, list_logged_labels(self.edit_log))
        result, review = linking.relabel_findings(self.result, mapping), linking.relabel_review(review, mapping)
        recovered = linking.recover_nodules(
            self.ct, result, review, prior.ct, prior.result.masks_by_label, registered, self.model_store
        )
        comparison = review.comparison.add_recovered_labels([*recovered.masks, *recovered.prior_lesions])
        return replace(
            self,
            result=replace(
                recovered.findings.attach_masks(result.masks_by_label | recovered.masks), lobe_labels=result.lobe_labels
            ),
            review=replace(review, comparison=comparison),
            prior=linking.add_prior_lesions(registered, recovered.prior_lesions.values()),
            edit_log=relabel_edit_log(self.edit_log, mapping),
        )._inherit_inputs()

    @staticmethod
    @override
    def _get_lesions(findings: ChestFindings) -> tuple[LungNodule, ...]:
        return findings.nodules

    @override
    def _build_export_bundle(self) -> ExportBundle:
        bundle = build_chest_bundle(
            self.ct, self.result, self._effective_review, self.prior, edit_log=self.edit_log, prior_ct=self._prior_ct
        )
        return self._restore_saved_history(bundle)


def analyse_chest(
    scan: AnyPath | Volume,
    points_lps_mm: Iterable[Sequence[float]] = (),
    *,
    mask: AnyPath | Volume | None = None,
    mask_labels: Sequence[int | str] = (),
    search: bool = False,
    threshold: float | None = None,
    all_candidates: bool = False,
    method: Method | str = Method.AUTO,
    classifier: SpiculationClassifier | str = SpiculationClassifier.AUTO,
    series: str | int | None = None,
    models: AnyPath | None = None,
    progress: Progress = ignore_progress,
) -> ChestReading:
    """Segment, measure and classify the nodules at `points_lps_mm` or, without points, all detected nodules.

    `search` runs the detection in addition to the points. Candidates are reported from `threshold` up (None is the
    detector's default). `all_candidates` retains the others too, for a later review or comparison.
    `mask` is a segmentation to measure instead of points, and `mask_labels` the values or names of its nodules.
    """
    method = parse_enum(Method, method, "method")
    classifier = parse_enum(SpiculationClassifier, classifier, "classifier")
    model_store = open_model_store(models)
    points = parse_points_lps_mm(points_lps_mm)
    validate_mask_labels(mask, mask_labels)
    if mask is not None and points:
        raise InputError("Both a mask and points are given. Give only one of them.")
    ct, edit_log = resolve_ct(scan, series, progress), tuple[str, ...]()
    if mask is None:
        result = analysis.analyse_seed_points(ct, points, method, classifier, model_store, progress)
    else:
        result, edit_log = import_nodules(ct, resolve_segments(mask, ct), mask_labels, classifier, model_store)
    if search or (mask is None and not points):
        min_score = 0 if all_candidates else threshold
        detection_result = analysis.detect_nodules(ct, method, classifier, model_store, progress, min_score)
        result = merge_detections(ct, result, detection_result, allocate_label(result.masks_by_label), model_store)
    review = replace(linking.build_inherited_review(result, ChestReview(), None), threshold=threshold)
    min_retained_score = 0 if all_candidates else review.get_threshold(result)
    return ChestReading(
        ct, result, review, edit_log=edit_log, min_retained_score=min_retained_score, model_store=model_store
    )


def load_chest(folder: AnyPath, scan: AnyPath | Volume, *, series: str | int | None = None) -> ChestReading:
    """Load the reading saved in `folder`. `scan` must be the CT that it was made from."""
    saved = read_saved_result(folder, "nodule", decode_chest)
    ct, nodules = resolve_saved_ct(scan, series, saved.result.study.overrides), saved.result.nodules
    saved.validate_scan(ct, saved.result.study.series_uid, {nodule.label: nodule.mean_hu for nodule in nodules})
    history = saved.history or record_categories(
        start_chest_history(saved.result, saved.review), saved.categories_by_label
    )
    # Rejected nodules are not saved, so their reviews are dropped and only their positions remain.
    comparison = replace(saved.review.comparison, rejections=history.rejections)
    nodule_reviews = {nodule.label: saved.review.get_lesion_review(nodule.label) for nodule in nodules}
    has_lobes = Path(folder, LOBES_FILE).is_file()
    lobe_labels = read_label_map(folder, LOBES_FILE).to_canonical_orientation() if has_lobes else None
    return ChestReading(
        ct,
        replace(saved.result, study=ct.study, lobe_labels=lobe_labels),
        replace(saved.review, nodules=nodule_reviews, comparison=comparison),
        free_text=saved.free_text,
        edit_log=saved.edit_log,
        saved_comparison=saved.comparison,
        awaits_prior=saved.comparison is not None,
        saved_history=history if saved.comparison or len(history.visits) > 1 else None,
        min_retained_score=saved.review.get_threshold(saved.result),
    )
