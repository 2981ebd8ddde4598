"""A thyroid ultrasound exam, from Python."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from typing import override

from numpy.typing import ArrayLike

from lesioncad.api.base import (
    AnyPath,
    Reading,
    open_model_store,
    parse_enum,
    validate_labels,
    validate_review,
    validate_unique_labels,
)
from lesioncad.edits import withdraw_confirmation
from lesioncad.errors import InputError
from lesioncad.export.bundle import ExportBundle
from lesioncad.export.result_json import decode_free_text, read_result_json
from lesioncad.export.thyroid import build_thyroid_bundle
from lesioncad.export.thyroid_loading import read_exam_results, read_prior_exam
from lesioncad.images.patient_identity import validate_same_exam
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.io.ultrasound_exam import read_ultrasound_exam
from lesioncad.progress import Progress, ignore_progress
from lesioncad.thyroid import analysis
from lesioncad.thyroid.advice import ThyroidAdvice, compute_thyroid_advice, list_prior_nodules
from lesioncad.thyroid.findings import Method, SuspicionClassifier, ThyroidNodule, ThyroidResult
from lesioncad.thyroid.follow_up import PriorExam, attach_prior_exam, get_prior_fields
from lesioncad.thyroid.review import Review, Scale

type ImageSource = AnyPath | Ultrasound
type Boxes = Iterable[Sequence[float]]


@dataclass(frozen=True, eq=False)
class ThyroidReading(Reading):
    """An exam. `ultrasound`, `result` and `scale` are those of its first image."""

    ultrasound: Ultrasound = field(repr=False)
    result: ThyroidResult
    review: Review = field(default_factory=Review)
    scale: Scale | None = None
    """The image's calibration, for every view whose review has none."""
    other_images: tuple["ThyroidReading", ...] = ()
    edit_log: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        reviews = self.review.nodules
        joined_labels = (review.same_nodule_as for review in reviews.values())
        validate_labels([*reviews, *joined_labels], (view.label for view in self.outlines), "this exam")
        prior_numbers = [review.prior_number or None for review in reviews.values() if not review.same_nodule_as]
        validate_labels(prior_numbers, (nodule.number for nodule in self.review.prior_nodules or ()), "the prior exam")
        validate_unique_labels(prior_numbers, "prior_number")

    @property
    def images(self) -> tuple["ThyroidReading", ...]:
        return self, *self.other_images

    @property
    def outlines(self) -> tuple[ThyroidNodule, ...]:
        """The views on all images, in pixels. Millimetres are in the advice, which joins the views of a nodule."""
        return tuple(sorted((view for image in self.images for view in image.result.nodules), key=lambda v: v.label))

    @cached_property
    def advice(self) -> ThyroidAdvice:
        return compute_thyroid_advice(self.outlines, self._get_calibrated_review())

    def reviewed(self, review: Review) -> "ThyroidReading":
        """Return the same findings under `review`. A comparison with a prior exam is kept."""
        if review.prior_nodules is None:
            review = replace(review, **get_prior_fields(self.review))
        return replace(self, review=validate_review(review))

    def with_image(self, other: "ThyroidReading") -> "ThyroidReading":
        """Add the images of `other`, with their own calibration. Their labels continue from this reading's.

        Review the joined reading: `same_nodule_as` then ties a transverse to a longitudinal view.
        """
        if other.review != Review():
            raise InputError("The labels of an added image change. Add the images first, and review them afterwards.")
        validate_same_exam([image.result.study for image in (*self.images, *other.images)])
        last_label = max((view.label for view in self.outlines), default=0)
        added = (
            ThyroidReading(image.ultrasound, analysis.offset_labels(image.result, last_label), scale=image.scale)
            for image in other.images
        )
        return replace(self, review=withdraw_confirmation(self.review), other_images=(*self.other_images, *added))

    def compared_with(self, prior: "ThyroidReading | AnyPath") -> "ThyroidReading":
        """Compare with an earlier exam: a reading, or a result directory. Its images are not needed."""
        if isinstance(prior, ThyroidReading):
            prior_exam = PriorExam(prior._export_bundle.study, list_prior_nodules(prior.advice), prior.advice.history)
        else:
            prior_exam = read_prior_exam(prior)
        studies = [image.result.study for image in self.images]
        return replace(self, review=attach_prior_exam(self.review, prior_exam, studies))

    def _get_calibrated_review(self) -> Review:
        calibrated = {}
        for image in self.images:
            for view in image.result.nodules:
                review = self.review.get_lesion_review(view.label)
                calibrated[view.label] = replace(review, scale=review.scale or image.scale)
        return replace(self.review, nodules=calibrated)

    @override
    def _build_export_bundle(self) -> ExportBundle:
        others = [(image.ultrasound, image.result) for image in self.other_images]
        review = self._get_calibrated_review()
        return build_thyroid_bundle(self.ultrasound, self.result, review, other_images=others, edit_log=self.edit_log)


def analyse_thyroid(
    image: ImageSource | Iterable[ImageSource],
    boxes_xyxy: Boxes | Mapping[str, Boxes] = (),
    *,
    curves_xy: Iterable[ArrayLike] = (),
    frame: int = 0,
    pixel_mm: float | Scale | None = None,
    method: Method | str = Method.AUTO,
    classifier: SuspicionClassifier | str = SuspicionClassifier.AUTO,
    models: AnyPath | None = None,
    progress: Progress = ignore_progress,
) -> ThyroidReading:
    """Segment the nodules in the boxes and then in the rough closed curves; without either, search every image.

    `image` is one image, a directory, a ZIP archive, or a list of these. For several images, `boxes_xyxy` maps
    file names to boxes, and `frame` applies to the clips. `pixel_mm` is a pixel's width or `Scale.from_line(...)`,
    and replaces the DICOM calibration of every image.
    """
    analyse_frame = partial(
        analysis.analyse_frame,
        method=parse_enum(Method, method, "method"),
        classifier=parse_enum(SuspicionClassifier, classifier, "classifier"),
        models=open_model_store(models),
    )
    scale = pixel_mm if pixel_mm is None or isinstance(pixel_mm, Scale) else Scale(pixel_mm)
    curves = list(curves_xy)
    boxes_by_name = dict(boxes_xyxy) if isinstance(boxes_xyxy, Mapping) else {}
    boxes = [] if isinstance(boxes_xyxy, Mapping) else list(boxes_xyxy)
    images = _read_images(image, expects_one=bool(boxes or curves))
    if len(images) == 1 and not boxes_by_name:
        result = analyse_frame(images[0], boxes, frame, progress=progress, curves_xy=curves)
        return ThyroidReading(images[0], result, scale=scale)
    if boxes or curves:
        raise InputError(f"There are {len(images)} images. Give one image, or the boxes by file name (--image-box).")
    results = analysis.analyse_exam(images, boxes_by_name, frame, analyse_frame, progress)
    first, *others = (ThyroidReading(*pair, scale=scale) for pair in zip(images, results, strict=True))
    return replace(first, other_images=tuple(others))


def load_thyroid(folder: AnyPath, image: ImageSource | Iterable[ImageSource]) -> ThyroidReading:
    """Load the reading saved in `folder`. `image` must give all images that it was made from, in any order."""
    results, review, edit_log = read_exam_results(folder, _read_images(image))
    first, *others = (ThyroidReading(*pair, scale=_get_shared_scale(pair[1], review)) for pair in results)
    free_text = decode_free_text(read_result_json(folder))
    return replace(first, review=review, other_images=tuple(others), edit_log=edit_log, free_text=free_text)


def _get_shared_scale(result: ThyroidResult, review: Review) -> Scale | None:
    """Return the calibration that all views of an image were saved with, so that a new review keeps it."""
    scales = {review.get_lesion_review(view.label).scale for view in result.nodules}
    return scales.pop() if len(scales) == 1 else None


def _read_images(source: ImageSource | Iterable[ImageSource], *, expects_one: bool = False) -> list[Ultrasound]:
    if isinstance(source, Ultrasound):
        return [source]
    if isinstance(source, str | PathLike):
        images = read_ultrasound_exam(source)
        dicom_images = [image for image in images if image.study.dicom_files]
        # Pictures beside a single DICOM file are usually its previews.
        return dicom_images if expects_one and len(dicom_images) == 1 else images
    if not (images := [image for item in source for image in _read_images(item)]):
        raise InputError("image is an empty list. Give at least one image.")
    validate_same_exam([image.study for image in images])
    return images
