"""Export of a liver case, and decoding of its `result.json`."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import msgspec

from lesioncad.export.bundle import AnatomyMap, DicomQuantity, ExportBundle, ExportSegment, validate_masks_on_grid
from lesioncad.export.result_json import (
    JsonObject,
    decode_review,
    extract_label_masks,
    open_result_json,
    read_label_map,
)
from lesioncad.images.terminology import SegmentType
from lesioncad.images.volume import Mask, Volume, compute_bounding_box, crop_to_bounding_box
from lesioncad.liver.advice import LiverAdvice, compute_liver_advice
from lesioncad.liver.anatomy.labels import COUINAUD_SEGMENTS, ROMAN_NUMERALS, VEIN_SEGMENTS
from lesioncad.liver.findings import MM3_PER_ML, PARENCHYMA_LABEL, LiverAnatomy, LiverFindings, LiverLesion, LiverResult
from lesioncad.liver.follow_up import LiverPrior
from lesioncad.liver.resection import ResectionPlanner
from lesioncad.liver.review import LiverReview
from lesioncad.report.follow_up import apply_prior_date, build_change_columns
from lesioncad.report.liver.document import build_liver_report
from lesioncad.report.liver.impression import format_liver_impression
from lesioncad.report.liver.sections import format_lesion_segments

_COUINAUD_FILE, _VEINS_FILE = "couinaud.seg.nrrd", "vessels.seg.nrrd"


def build_liver_bundle(
    ct: Volume,
    result: LiverResult,
    review: LiverReview | None = None,
    prior: LiverPrior | None = None,
    *,
    edit_log: Sequence[str] = (),
    prior_ct: Volume | None = None,
) -> ExportBundle:
    """Build the bundle. `edit_log` has one sentence for each manual edit of the segmentation."""
    validate_masks_on_grid(ct.grid, [result.liver_mask, *result.lesion_masks])
    review, findings = review or LiverReview(), result.findings
    advice = compute_liver_advice(findings, review, prior)
    planner = None if review.complete_plan.is_empty else ResectionPlanner(result)
    remnant = planner.compute_remnant(review) if planner else None
    changes = [*edit_log, *advice.reader_changes]
    parenchyma_ml = advice.functional_volume_ml
    measurements = {
        DicomQuantity.VOLUME: parenchyma_ml and parenchyma_ml * MM3_PER_ML,
        DicomQuantity.MEAN_HU: findings.liver.mean_hu,
    }
    lesions = (
        _build_segment(lesion, mask, review, advice)
        for lesion, mask in zip(findings.lesions, result.lesion_masks, strict=True)
    )
    return ExportBundle(
        task="liver",
        method="auto",
        image=ct,
        study=findings.study,
        segments=(ExportSegment(PARENCHYMA_LABEL, SegmentType.LIVER, result.liver_mask, measurements), *lesions),
        cards=findings.cards,
        impression=format_liver_impression(findings, review, advice, remnant),
        provisional=advice.provisional,
        details={
            "liver": {"volume_ml": findings.liver.volume_ml} | vars(findings.liver),
            "slice_thickness_mm": findings.slice_thickness_mm,
            "advice": advice,
            "remnant": remnant,
            "review": review,
            "reader_changes": changes,
        },
        report=build_liver_report(ct, result, review, advice, planner, changes, prior_ct),
        prior_study=apply_prior_date(prior.findings.study, review.comparison) if prior else None,
        anatomy=_build_anatomy_maps(result.anatomy),
    )


def _build_anatomy_maps(anatomy: LiverAnatomy) -> dict[str, AnatomyMap]:
    maps = {_COUINAUD_FILE: (anatomy.segments, COUINAUD_SEGMENTS), _VEINS_FILE: (anatomy.veins, VEIN_SEGMENTS)}
    return {file_name: AnatomyMap(labels, segments) for file_name, (labels, segments) in maps.items() if labels}


def _build_segment(lesion: LiverLesion, mask: Mask, review: LiverReview, advice: LiverAdvice) -> ExportSegment:
    changes = advice.follow_up.changes if advice.follow_up else ()
    main_segment = ROMAN_NUMERALS[lesion.segments[0]] if lesion.segments else None
    row = {
        "centre_lps_mm": lesion.centre_lps_mm,
        "volume_mm3": lesion.volume_mm3,
        "long_axis_mm": lesion.long_axis_mm,
        "short_axis_mm": lesion.axes.short.length_mm,
        "greatest_diameter_mm": lesion.greatest_diameter_mm,
        "mean_hu": lesion.mean_hu,
        "capsule_distance_mm": lesion.capsule_distance_mm,
        "image_number": lesion.image_number,
        "couinaud": review.get_lesion_review(lesion.label).couinaud or main_segment,
        "segments": format_lesion_segments(lesion, review),
        "portal_vein_distance_mm": lesion.portal_vein_distance_mm,
        "hepatic_vein_distance_mm": lesion.hepatic_vein_distance_mm,
        "benign": review.get_lesion_review(lesion.label).benign,
        "recist_target": lesion.label in advice.recist.labels,
        **build_change_columns(next((change for change in changes if change.match.label == lesion.label), None)),
        "possibly_truncated": lesion.possibly_truncated,
    }
    measurements = DicomQuantity.build_ct_measurements(lesion.volume_mm3, lesion.axes, lesion.mean_hu)
    return ExportSegment(lesion.label, SegmentType.LIVER_TUMOUR, mask, measurements, row, {"findings": lesion})


def read_liver(folder: str | PathLike[str]) -> tuple[LiverResult, LiverReview]:
    """Read the result and the review that `write_bundle` saved in the directory `folder`."""
    with open_result_json(folder, "liver") as record:
        result, review = decode_liver(record, read_label_map(folder))
    return replace(result, anatomy=read_liver_anatomy(folder, result.findings)), review


def read_liver_anatomy(directory: str | PathLike[str], findings: LiverFindings) -> LiverAnatomy:
    """Read the label maps of the anatomy that `findings` describes."""

    def read_cropped(file_name: str) -> Volume:
        labels = read_label_map(directory, file_name).to_canonical_orientation()
        return labels.crop_to_box(compute_bounding_box(labels.voxels_kji)) if labels.voxels_kji.any() else labels

    return LiverAnatomy(
        read_cropped(_COUINAUD_FILE) if findings.liver.segment_volumes_ml else None,
        read_cropped(_VEINS_FILE) if (Path(directory) / _VEINS_FILE).exists() else None,
    )


def decode_liver(record: JsonObject, label_map: Volume) -> tuple[LiverResult, LiverReview]:
    """Decode a liver record. Call this inside `open_result_json`, which reports a corrupt record."""
    lesions = [lesion["findings"] for lesion in record["lesions"]]
    findings = msgspec.convert(record | {"lesions": lesions, "cards": record["models"]}, LiverFindings)
    liver_mask = crop_to_bounding_box(Mask(label_map.voxels_kji > 0, label_map.ijk_to_lps))
    lesion_masks = extract_label_masks(label_map, [lesion.label for lesion in findings.lesions])
    return LiverResult(findings, liver_mask, lesion_masks), decode_review(record, LiverReview)
