"""The base of the chest and liver readings: loading a CT, and comparing it with a prior one."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from lesioncad.api.base import AnyPath, Reading, validate_labels, validate_unique_labels
from lesioncad.api.saved_result import SavedComparison, compute_comparison_fingerprint
from lesioncad.edits import withdraw_confirmation
from lesioncad.errors import InputError
from lesioncad.export.bundle import ExportBundle
from lesioncad.follow_up.alignment import Alignment
from lesioncad.follow_up.changes import CtPrior, FollowUp, Prior
from lesioncad.follow_up.history import History
from lesioncad.follow_up.inheritance import fill_unanswered, update_inherited
from lesioncad.follow_up.matching import MatchableLesion, MatchCorrection
from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.images.grid import Point, as_point
from lesioncad.images.imported import ImportedSegment
from lesioncad.images.study import ScanOverrides
from lesioncad.images.volume import Volume
from lesioncad.io.ct import read_ct
from lesioncad.io.segmentations import create_segments, read_segments
from lesioncad.progress import Progress, ignore_progress

_POSITION_TOLERANCE_MM = 3.0


class CtReview(Protocol):
    @property
    def comparison(self) -> FollowUpSettings: ...


class CtAdvice(Protocol):
    """The fields that lung and liver advice share."""

    @property
    def follow_up(self) -> FollowUp[Any] | None: ...

    @property
    def history(self) -> History: ...


@dataclass(frozen=True, eq=False)
class CtReading[Result, Findings, Review: CtReview](Reading):
    """A CT with its result, its review and an optional prior."""

    ct: Volume = field(repr=False)
    result: Result
    review: Review
    prior: CtPrior[Findings, Review] | None = field(default=None, repr=False)
    edit_log: tuple[str, ...] = ()
    """One report sentence for each manual edit of the segmentation."""
    saved_comparison: SavedComparison | None = field(default=None, repr=False)
    """The comparison in the loaded `result.json`, which does not contain the prior scan itself."""
    awaits_prior: bool = field(default=False, repr=False)
    """The review was saved with a prior that is not registered yet, so its confirmation does not apply."""
    saved_history: History | None = field(default=None, repr=False, kw_only=True)
    """The history of a loaded follow-up, which cannot be computed without its prior."""
    prior_reading: Self | None = field(default=None, repr=False, kw_only=True)
    """For its scan and masks. It has no `prior_reading` itself, so a chain of readings holds two scans."""

    def __post_init__(self) -> None:
        if not self.prior:
            return
        labels = [correction.label for correction in self.review.comparison.corrections]
        prior_labels = [correction.prior_label for correction in self.review.comparison.corrections]
        validate_labels(labels, (lesion.label for lesion in self._get_lesions(self._findings)))
        validate_labels(
            prior_labels, (lesion.label for lesion in self._get_lesions(self.prior.findings)), "the prior scan"
        )
        validate_unique_labels(labels, "the corrections' label")
        validate_unique_labels(prior_labels, "the corrections' prior_label")

    @property
    @abstractmethod
    def _findings(self) -> Findings: ...

    @property
    @abstractmethod
    def advice(self) -> CtAdvice: ...

    @abstractmethod
    def _build_inherited_review(self, review: Review) -> Review:
        """Return the inputs that the header and the prior give, for the dates and match corrections in `review`."""

    @abstractmethod
    def _link_lesions(self, prior: Self) -> Self:
        """Return the reading with lifelong labels, and with the lesions that one of the two analyses missed."""

    @property
    def _prior_ct(self) -> Volume | None:
        return self.prior_reading.ct if self.prior_reading else None

    @property
    def history(self) -> History:
        """The visits up to and including this one, with each lesion's measurements."""
        return self.saved_history if self.saved_history and not self.prior else self.advice.history

    def _restore_saved_history(self, bundle: ExportBundle) -> ExportBundle:
        """Return `bundle` with `saved_history` in its stored advice, if there is no prior to compute the history."""
        if self.prior or not self.saved_history:
            return bundle
        advice = bundle.details["advice"]
        advice_fields: dict[str, Any] = dict(advice if isinstance(advice, dict) else vars(advice))
        advice_fields["history"] = self.saved_history
        return replace(bundle, details={**bundle.details, "advice": advice_fields})

    def _inherit_inputs(self) -> Self:
        """Return the reading with the inherited value in each field of the review that has its default."""
        review, _ = update_inherited(self.review, type(self.review)(), self._build_inherited_review(self.review))
        return replace(self, review=review)

    def _complete_review(self, review: Review) -> Review:
        """Return `review` with the inherited value in each unanswered field, and with the stored records."""
        comparison = replace(
            review.comparison,
            rejections=review.comparison.rejections or self.review.comparison.rejections,
            recovered_labels=self.review.comparison.recovered_labels,
        )
        review = replace(review, comparison=comparison)  # type: ignore[type-var]
        if comparison.corrections != self.review.comparison.corrections:
            review = self._remove_inherited_inputs(review, self._build_inherited_review(review))
        return fill_unanswered(review, self._build_inherited_review(review))

    @property
    def _effective_review(self) -> Review:
        return withdraw_confirmation(self.review) if self.awaits_prior else self.review

    @staticmethod
    @abstractmethod
    def _get_lesions(findings: Findings) -> Sequence[MatchableLesion]: ...

    def compared_with(self, prior: Self, progress: Progress = ignore_progress) -> Self:
        """Return the reading with the earlier reading `prior` registered to it, so that the advice has a follow-up.

        The lesions get their lifelong numbers as labels, and the review inherits the prior's inputs. That changes
        the advice, so it withdraws the confirmation, unless it restores a loaded reading's comparison.
        """
        self._validate_corrected_lesions(prior._findings)
        alignment = register_prior_scan(prior.ct, self.ct, progress)
        reading = replace(
            self,
            review=self._remove_inherited_inputs(self.review) if self.prior else self.review,
            prior=Prior(prior._findings, alignment, prior.review, prior.history),
            prior_reading=replace(prior, prior_reading=None),
            awaits_prior=False,
        )
        if self.awaits_prior and reading._has_saved_comparison():
            return reading
        progress(0.9, "Looking for unmatched lesions")
        linked = reading._link_lesions(prior)
        if self.awaits_prior and (restored := replace(reading, prior=linked.prior))._has_saved_comparison():
            return restored
        return replace(linked, review=withdraw_confirmation(linked.review))

    def _remove_inherited_inputs(self, review: Review, retained: Review | None = None) -> Review:
        """Return `review` without the lesion inputs of the present matches, which other matches must not keep.

        A lesion keeps its inputs if `retained` has the same ones for it.
        """
        inherited, default = self._build_inherited_review(self.review), type(review)()
        lesion_reviews = {
            name: dict(value.items() - getattr(retained or default, name).items())
            for name, value in vars(inherited).items()
            if isinstance(value, dict)
        }
        return update_inherited(review, replace(default, **lesion_reviews), default)[0]  # type: ignore[type-var]

    def _has_saved_comparison(self) -> bool:
        saved, follow_up = self.saved_comparison, self.advice.follow_up
        return bool(saved and follow_up and saved.fingerprint == compute_comparison_fingerprint(follow_up))

    def _validate_corrected_lesions(self, prior_findings: Findings) -> None:
        """Raise `InputError` if a match correction was made for a lesion that `prior_findings` has elsewhere.

        Labels are not stable between analyses, so centres identify the lesions.
        """
        if self.prior:
            expected_centres = self._get_corrected_centres(self.prior.findings)
        else:
            expected_centres = self.saved_comparison.corrected_centres_lps_mm if self.saved_comparison else {}
        actual_centres = self._get_corrected_centres(prior_findings)
        if any(
            math.dist(expected_centres[correction], actual_centres[correction]) > _POSITION_TOLERANCE_MM
            for correction in expected_centres.keys() & actual_centres.keys()
        ):
            raise InputError(
                "The review's match corrections were made for another prior reading. "
                "Compare without them, and then correct the matches again."
            )

    def _get_corrected_centres(self, prior_findings: Findings) -> Mapping[MatchCorrection, Point]:
        centres = {lesion.label: lesion.centre_lps_mm for lesion in self._get_lesions(prior_findings)}
        return {
            correction: centres[correction.prior_label]
            for correction in self.review.comparison.corrections
            if correction.prior_label in centres
        }


def resolve_ct(scan: AnyPath | Volume, series: str | int | None, progress: Progress = ignore_progress) -> Volume:
    """Return `scan` if it is a `Volume`, and otherwise read it."""
    if isinstance(scan, Volume):
        return scan
    progress(0, "Reading the scan")
    return read_ct(scan, series)


def resolve_saved_ct(scan: AnyPath | Volume, series: str | int | None, overrides: ScanOverrides) -> Volume:
    """Return `scan` if it is a `Volume`, and otherwise read it with the `overrides` of its saved reading."""
    return scan if isinstance(scan, Volume) else read_ct(scan, series, **asdict(overrides))


def resolve_segments(mask: AnyPath | Volume, ct: Volume) -> list[ImportedSegment]:
    return create_segments(mask, ct, "The mask") if isinstance(mask, Volume) else read_segments(mask, ct)


def validate_mask_labels(mask: AnyPath | Volume | None, *label_lists: Sequence[int | str]) -> None:
    if any(isinstance(labels, str) for labels in label_lists):
        raise InputError("The mask labels are a single string. Give a list of values or names.")
    if mask is None and any(label_lists):
        raise InputError("Mask labels are given without a mask. Give the segmentation with --mask.")


def parse_points_lps_mm(points_lps_mm: Iterable[Sequence[float]]) -> list[Point]:
    """Return the points as tuples. Raise `InputError` unless each is three finite numbers."""
    points = list(points_lps_mm)
    for point in points:
        if np.shape(point) != (3,) or not np.isfinite(point).all():
            raise InputError(
                f"{point!r} is not a point. Give a list of points, each three numbers: L, P and S in millimetres."
            )
    return [as_point(point) for point in points]


def register_prior_scan(prior_ct: Volume, current_ct: Volume, progress: Progress) -> Alignment:
    from lesioncad.follow_up.registration import register_scans  # Slow to import, and most readings have no prior.

    return register_scans(prior_ct, current_ct, progress)
