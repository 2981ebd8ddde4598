"""Loading a saved thyroid exam: onto its images, or as the prior of a later exam."""

import math
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

from lesioncad.errors import InputError
from lesioncad.export.bundle import validate_masks_on_grid
from lesioncad.export.input_digest import compute_input_digest
from lesioncad.export.thyroid import SavedImage, read_image_result, read_saved_exam
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.report.thyroid.sections import format_thyroid_reader_changes
from lesioncad.thyroid.advice import compute_thyroid_advice, list_prior_nodules
from lesioncad.thyroid.findings import ThyroidResult
from lesioncad.thyroid.follow_up import PriorExam
from lesioncad.thyroid.review import Review


def read_prior_exam(result_directory: str | PathLike[str]) -> PriorExam:
    saved = read_saved_exam(result_directory)
    nodules = sorted(saved.result.nodules, key=lambda nodule: nodule.label)
    advice = compute_thyroid_advice(nodules, saved.review)
    return PriorExam(saved.result.study, list_prior_nodules(advice), advice.history)


def read_exam_results(
    result_directory: str | PathLike[str], images: Sequence[Ultrasound]
) -> tuple[list[tuple[Ultrasound, ThyroidResult]], Review, tuple[str, ...]]:
    """Return each saved image's match in `images` with its findings, the review, and the edit log."""
    saved, remaining, results = read_saved_exam(result_directory), list(images), []
    if len(saved.result.nodules) > sum(len(image.labels) for image in saved.images):
        raise InputError(
            f"LesionCAD 0.1 saved only the first image's outlines in {result_directory}. Analyse the exam again; "
            "the result can still serve as a prior exam."
        )
    digests = {image: compute_input_digest(image) for image in images}
    for number, saved_image in enumerate(saved.images, 1):
        result = read_image_result(result_directory, saved, saved_image)
        match = next((image for image in remaining if _is_same_image(saved_image, result, image, digests[image])), None)
        if match is None:
            raise InputError(
                f"Image {number} of the result in {result_directory} is not among those given. "
                "Give the images that it was made from."
            )
        remaining.remove(match)
        results.append((match, replace(result, study=match.study)))
    nodules = sorted(saved.result.nodules, key=lambda nodule: nodule.label)
    review = _prune_review(saved.review, {nodule.label for nodule in nodules})
    derived_changes = set(format_thyroid_reader_changes(nodules, review, compute_thyroid_advice(nodules, review)))
    return results, review, tuple(change for change in saved.reader_changes if change not in derived_changes)


def contains_saved_image(result_directory: str | PathLike[str], images: Sequence[Ultrasound]) -> bool:
    """Return whether any of `images` is an image of the saved exam."""
    saved = read_saved_exam(result_directory)
    results = {saved_image: read_image_result(result_directory, saved, saved_image) for saved_image in saved.images}
    return any(
        _is_same_image(saved_image, result, image, digest)
        for image, digest in zip(images, map(compute_input_digest, images), strict=True)
        for saved_image, result in results.items()
    )


def _prune_review(review: Review, labels: set[int]) -> Review:
    """Rejected views are not saved, so nothing may refer to them."""
    nodules = {
        label: view if view.same_nodule_as in labels else replace(view, same_nodule_as=None)
        for label, view in review.nodules.items()
        if label in labels
    }
    return replace(review, nodules=nodules)


def _is_same_image(saved: SavedImage, result: ThyroidResult, image: Ultrasound, digest: str) -> bool:
    """The images of an exam share their UIDs and grid, so the pixels decide."""
    if len({saved.study.series_uid, image.study.series_uid} - {None}) > 1:
        return False
    try:
        validate_masks_on_grid(image.grid, result.masks)
    except InputError:
        return False
    if saved.input_digest:
        return saved.input_digest == digest
    return any(nodule.texture for nodule in result.nodules) and _has_saved_texture(result, image)


def _has_saved_texture(result: ThyroidResult, image: Ultrasound) -> bool:
    from lesioncad.thyroid.analysis import extract_mask_features  # Slow to import.

    return all(
        math.isclose(texture.get(name, math.inf), value, rel_tol=1e-6)
        for nodule, mask in zip(result.nodules, result.masks, strict=True)
        for texture in [extract_mask_features(image, mask)[1].texture]
        for name, value in nodule.texture.items()
    )
