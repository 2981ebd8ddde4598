"""Export of a chest case, and decoding of its `result.json`."""

from collections.abc import Sequence
from os import PathLike

import msgspec

from lesioncad.export.bundle import (
    LOBES_FILE,
    AnatomyMap,
    DicomQuantity,
    ExportBundle,
    ExportSegment,
    validate_masks_on_grid,
)
from lesioncad.export.result_json import (
    JsonObject,
    decode_review,
    extract_label_masks,
    open_result_json,
    read_label_map,
)
from lesioncad.guidelines.nodule import Density
from lesioncad.images.terminology import LOBE_SEGMENTS, SegmentType
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung.advice.exam import compute_chest_advice
from lesioncad.lung.advice.nodule import LungNoduleAdvice
from lesioncad.lung.findings import ChestFindings, ChestResult, LungNodule
from lesioncad.lung.follow_up import ChestPrior
from lesioncad.lung.lobes.location import include_lesions
from lesioncad.lung.review import ChestReview, NoduleReview
from lesioncad.report.chest.document import build_chest_report
from lesioncad.report.chest.impression import format_chest_impression
from lesioncad.report.follow_up import apply_prior_date, build_change_columns


def build_chest_bundle(
    ct: Volume,
    result: ChestResult,
    review: ChestReview | None = None,
    prior: ChestPrior | None = None,
    *,
    edit_log: Sequence[str] = (),
    prior_ct: Volume | None = None,
) -> ExportBundle:
    """Build the bundle of the reported nodules, which excludes those rejected or below the threshold.

    `edit_log` has one sentence for each manual edit of the segmentation.
    """
    validate_masks_on_grid(ct.grid, result.masks)
    review = review or ChestReview()
    advice = compute_chest_advice(result, review, prior)
    reader_changes = [*edit_log, *advice.reader_changes]
    nodules_with_masks = {
        nodule.label: (nodule, mask) for nodule, mask in zip(result.nodules, result.masks, strict=True)
    }
    reported_nodules = [(*nodules_with_masks[nodule_advice.label], nodule_advice) for nodule_advice in advice.nodules]
    return ExportBundle(
        task="nodule",
        method=result.method,
        image=ct,
        study=result.study,
        segments=tuple(
            _build_segment(nodule, mask, nodule_advice, review.get_lesion_review(nodule.label))
            for nodule, mask, nodule_advice in reported_nodules
        ),
        cards=result.cards,
        impression=format_chest_impression(result, review, advice),
        provisional=advice.provisional,
        details={
            "classifier": result.classifier,
            "scan": result.notes,
            "advice": {name: value for name, value in vars(advice).items() if name != "nodules"},
            "review": review,
            "reader_changes": reader_changes,
        },
        report=build_chest_report(ct, result, reported_nodules, review, advice, reader_changes, prior_ct),
        prior_study=apply_prior_date(prior.findings.study, review.comparison) if prior else None,
        lung_rads=advice.lung_rads,
        anatomy={
            LOBES_FILE: AnatomyMap(
                include_lesions(ct, result.lobe_labels, (mask for _, mask, _ in reported_nodules)), LOBE_SEGMENTS
            )
        }
        if result.lobe_labels
        else {},
    )


def _build_segment(
    nodule: LungNodule, mask: Mask, advice: LungNoduleAdvice, nodule_review: NoduleReview
) -> ExportSegment:
    appearance = advice.appearance
    has_solid_part = appearance.density is Density.PART_SOLID and appearance.solid_mean_axis_mm
    row = {
        "centre_lps_mm": nodule.centre_lps_mm,
        "volume_mm3": nodule.volume_mm3,
        "long_axis_mm": nodule.long_axis_mm,
        "short_axis_mm": nodule.short_axis_mm,
        "mean_axis_mm": nodule.mean_axis_mm,
        "plane": nodule.plane,
        "mean_hu": nodule.mean_hu,
        "density": appearance.density,
        "solid_long_axis_mm": appearance.solid_long_axis_mm if has_solid_part else None,
        "solid_mean_axis_mm": appearance.solid_mean_axis_mm if has_solid_part else None,
        "possibly_calcified": nodule.calcified,
        "side": nodule.side,
        "lobe": nodule_review.resolve_lobe(nodule),
        "juxtapleural": nodule.juxtapleural,
        "series_number": nodule.series_number,
        "image_number": nodule.image_number,
        "detection_score": nodule.detection_score,
        "spiculation_probability": nodule.spiculation_probability,
        "spiculated": advice.spiculated,
        "malignancy_probability": nodule.malignancy_probability,
        **vars(advice.assumed),
        "fleischner": advice.fleischner.management if advice.fleischner else None,
        "brock_probability": advice.brock.probability if advice.brock else None,
        **build_change_columns(advice.change),
        "possibly_truncated": nodule.possibly_truncated,
        "beyond_validated_range": nodule.beyond_validated_range,
    }
    measurements = DicomQuantity.build_ct_measurements(nodule.volume_mm3, nodule.axes, nodule.mean_hu)
    return ExportSegment(
        nodule.label, SegmentType.LUNG_NODULE, mask, measurements, row, {"findings": nodule, "advice": advice}
    )


def read_chest(folder: str | PathLike[str]) -> tuple[ChestResult, ChestReview]:
    """Read the result and the review that `write_bundle` saved in the directory `folder`."""
    with open_result_json(folder, "nodule") as record:
        return decode_chest(record, read_label_map(folder))


def decode_chest(record: JsonObject, label_map: Volume) -> tuple[ChestResult, ChestReview]:
    """Decode a chest record. Call this inside `open_result_json`, which reports a corrupt record."""
    nodules = [lesion["findings"] for lesion in record["lesions"]]
    renamed_fields = {"nodules": nodules, "notes": record["scan"], "cards": record["models"]}
    findings = msgspec.convert(record | renamed_fields, ChestFindings)
    masks = extract_label_masks(label_map, [nodule.label for nodule in findings.nodules])
    return ChestResult(**vars(findings), masks=masks), decode_review(record, ChestReview)
