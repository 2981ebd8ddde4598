"""A thyroid exam: its keys in `result.json`, and reading them back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike

import msgspec

from lesioncad.errors import InputError
from lesioncad.export.bundle import (
    SEGMENTATION_FILE,
    DicomQuantity,
    ExportBundle,
    ExportImage,
    ExportSegment,
    number_file_name,
    validate_masks_on_grid,
)
from lesioncad.export.input_digest import compute_input_digest
from lesioncad.export.result_json import decode_review, extract_label_masks, open_result_json, read_label_map
from lesioncad.images.patient_identity import validate_same_exam
from lesioncad.images.study import Study
from lesioncad.images.terminology import SegmentType
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.images.volume import Mask
from lesioncad.report.thyroid.document import SegmentedView, build_thyroid_report
from lesioncad.report.thyroid.impression import format_thyroid_impression
from lesioncad.report.thyroid.sections import format_thyroid_reader_changes
from lesioncad.thyroid.advice import ThyroidNoduleAdvice, compute_thyroid_advice
from lesioncad.thyroid.findings import ThyroidNodule, ThyroidResult
from lesioncad.thyroid.review import Review


@dataclass(frozen=True)
class SavedImage:
    """An item of `images` in `result.json`."""

    study: Study
    segmentation_file: str | None
    labels: tuple[int, ...]
    searched_frame: int | None = None
    search_rejection: str | None = None
    input_digest: str | None = None
    """None in a result of LesionCAD 0.1."""


@dataclass(frozen=True)
class SavedExam:
    """A result directory without its masks."""

    result: ThyroidResult
    """With the nodules of all images."""
    images: tuple[SavedImage, ...]
    review: Review
    reader_changes: tuple[str, ...]


def build_thyroid_bundle(
    ultrasound: Ultrasound,
    result: ThyroidResult,
    review: Review | None = None,
    *,
    other_images: Sequence[tuple[Ultrasound, ThyroidResult]] = (),
    edit_log: Sequence[str] = (),
) -> ExportBundle:
    """Each view that the reader has not rejected is one lesion; the views of a nodule share their advice.

    `other_images` of the exam have labels of their own. `edit_log` has sentences on the reader's edits of the masks.
    """
    images, review = [(ultrasound, result), *other_images], review or Review()
    results, views = [image_result for _, image_result in images], _index_views(images)
    nodules = [nodule for _, nodule, _ in views.values()]
    advice = compute_thyroid_advice(nodules, review)
    reader_changes = [*edit_log, *format_thyroid_reader_changes(nodules, review, advice)]
    export_images = [
        ExportImage(
            number,
            image,
            image_result.study,
            tuple(
                _build_segment(nodule, mask, nodule_advice, number)
                for nodule, mask in zip(image_result.nodules, image_result.masks, strict=True)
                if (nodule_advice := advice.get_nodule_advice(nodule.label))
            ),
        )
        for number, (image, image_result) in enumerate(images, 1)
    ]
    first, *others = export_images
    skipped_image_count = sum(bool(image_result.search_rejection) for image_result in results)
    return ExportBundle(
        task="thyroid",
        method=result.method,
        image=ultrasound,
        study=_get_exam_study([image.study for image in export_images]),
        segments=first.segments,
        cards=tuple({card.name: card for image_result in results for card in image_result.cards}.values()),
        impression=format_thyroid_impression(advice, review, len(images), skipped_image_count),
        provisional=advice.provisional,
        details={
            "classifier": result.classifier,
            "searched_frame": result.searched_frame,
            "images": [_describe_image(*pair) for pair in zip(export_images, results, strict=True)],
            "nodules": [_summarise_nodule(nodule) for nodule in advice.nodules],
            "other_images": [segment.json_record for image in others for segment in image.segments],
            "advice": {
                "notes": advice.notes,
                "gland_volume": advice.gland_volume,
                "unmatched_prior_nodules": advice.unmatched_prior_nodules,
                "history": advice.history,
            },
            "review": review,
            "reader_changes": reader_changes,
        },
        report=build_thyroid_report(results, views, review, advice, reader_changes),
        other_images=tuple(image for image in others if image.segments),
    )


def _index_views(images: Sequence[tuple[Ultrasound, ThyroidResult]]) -> dict[int, SegmentedView]:
    validate_same_exam([result.study for _, result in images])
    views = {}
    for ultrasound, result in images:
        validate_masks_on_grid(ultrasound.grid, result.masks)
        for nodule, mask in zip(result.nodules, result.masks, strict=True):
            if nodule.label in views:
                raise InputError(f"Two images have a nodule {nodule.label}. Give each outline a label of its own.")
            views[nodule.label] = ultrasound, nodule, mask
    return dict(sorted(views.items()))


def _get_exam_study(studies: Sequence[Study]) -> Study:
    """Return the first image's study, identified by another image's header if it has none."""
    identified = next((study for study in studies if study.study_uid or study.patient_id), studies[0])
    return replace(identified, source_name=studies[0].source_name, dicom_files=studies[0].dicom_files)


def _describe_image(image: ExportImage, result: ThyroidResult) -> SavedImage:
    has_file = image.number == 1 or image.segments
    return SavedImage(
        image.study,
        number_file_name(SEGMENTATION_FILE, image.number) if has_file else None,
        tuple(segment.label for segment in image.segments),
        result.searched_frame,
        result.search_rejection,
        compute_input_digest(image.ultrasound),
    )


def _summarise_nodule(advice: ThyroidNoduleAdvice) -> dict[str, object]:
    return {
        "number": advice.number,
        "labels": [view.label for view in advice.views],
        "axes_mm": advice.size.axes_mm,
        **_build_nodule_columns(advice),
    }


def _build_nodule_columns(advice: ThyroidNoduleAdvice) -> dict[str, object]:
    growth = advice.change.growth if advice.change else None
    return {
        "side": advice.side,
        "pole": advice.pole,
        "size": advice.size.text,
        "volume_ml": advice.size.volume_ml,
        "tirads_points": None if advice.score.missing else advice.score.least_points,
        "tirads_level": advice.score.level,
        "eu_tirads": advice.eu_tirads.category if advice.eu_tirads else None,
        "tirads_action": advice.action,
        "significant_growth": growth.is_significant if growth else None,
    }


def _build_segment(nodule: ThyroidNodule, mask: Mask, advice: ThyroidNoduleAdvice, image_number: int) -> ExportSegment:
    view = advice.get_view(nodule.label)
    row = {
        "nodule": advice.number,
        "view_of": advice.label,
        "image": image_number,
        "frame": nodule.frame,
        **vars(view),
        **_build_nodule_columns(advice),
        "suspicion_probability": nodule.suspicion_probability,
        **{f"{rating.classifier}_probability": rating.probability for rating in nodule.ratings},
        **{f"texture_{name}": value for name, value in nodule.texture.items()},
        **{f"shape_{name}": value for name, value in nodule.shape_features.items()},
    }
    sizes = {
        DicomQuantity.LONG_AXIS: view.long_axis_mm,
        DicomQuantity.SHORT_AXIS: view.short_axis_mm,
        DicomQuantity.AREA: view.area_mm2,
    }
    details, name = {"findings": nodule, "advice": advice}, advice.get_view_name(nodule.label)
    return ExportSegment(nodule.label, SegmentType.THYROID_NODULE, mask, sizes, row, details, custom_name=name)


def read_thyroid(folder: str | PathLike[str]) -> tuple[ThyroidResult, Review]:
    """Return the findings on the first image of the exam saved in `folder`, and the exam's review."""
    saved = read_saved_exam(folder)
    return read_image_result(folder, saved, saved.images[0]), saved.review


def read_saved_exam(result_directory: str | PathLike[str]) -> SavedExam:
    with open_result_json(result_directory, "thyroid") as record:
        nodules = [lesion["findings"] for lesion in (*record["lesions"], *record["other_images"])]
        result = msgspec.convert(record | {"nodules": nodules, "masks": (), "cards": record["models"]}, ThyroidResult)
        labels = tuple(lesion["label"] for lesion in record["lesions"])
        images = msgspec.convert(record.get("images", ()), tuple[SavedImage, ...]) or (
            SavedImage(result.study, SEGMENTATION_FILE, labels, result.searched_frame),
        )
        return SavedExam(result, images, decode_review(record, Review), tuple(record["reader_changes"]))


def read_image_result(result_directory: str | PathLike[str], saved: SavedExam, image: SavedImage) -> ThyroidResult:
    """Return the findings on one of `saved.images`, with their masks."""
    nodules_by_label: Mapping[int, ThyroidNodule] = {nodule.label: nodule for nodule in saved.result.nodules}
    masks: tuple[Mask, ...] = ()
    if image.labels:
        file_name = number_file_name(SEGMENTATION_FILE, saved.images.index(image) + 1)
        masks = extract_label_masks(read_label_map(result_directory, file_name), image.labels)
    return replace(
        saved.result,
        nodules=tuple(nodules_by_label[label] for label in image.labels),
        masks=masks,
        study=image.study,
        searched_frame=image.searched_frame,
        search_rejection=image.search_rejection,
    )
