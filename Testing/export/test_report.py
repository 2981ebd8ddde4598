import base64
import io
import re
import subprocess
import sys
from dataclasses import replace
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from lesioncad.errors import InputError
from lesioncad.export.chest import build_chest_bundle
from lesioncad.export.liver import build_liver_bundle
from lesioncad.export.thyroid import build_thyroid_bundle
from lesioncad.follow_up.alignment import Alignment, ScanExtent
from lesioncad.follow_up.changes import Prior
from lesioncad.guidelines import tirads
from lesioncad.guidelines.liver_volume import Parenchyma
from lesioncad.guidelines.nodule import Calcification, Density
from lesioncad.images.ruler import Ruler
from lesioncad.images.study import Study
from lesioncad.liver.review import Couinaud, Cut, LesionReview, LiverReview
from lesioncad.lung.advice.exam import compute_chest_advice
from lesioncad.lung.review import ChestReview, NoduleReview, Setting
from lesioncad.models.card import ModelCard
from lesioncad.phantoms.neck import create_neck_phantom
from lesioncad.report.chest.impression import format_lesion_name
from lesioncad.report.chest.panel_text import format_exam_assessment
from lesioncad.report.chest.sections import build_prediction_assessments
from lesioncad.report.formatting import format_probability, format_quantity
from lesioncad.report.model import ReportFigure
from lesioncad.report.svg import render_svg
from lesioncad.thyroid import review as thyroid_review
from Testing.helpers import readings
from Testing.helpers.geometry import reorient_volume
from Testing.helpers.readings import ParsedReport

PROVISIONAL = "Provisional: the reader has not confirmed"


def create_identity_alignment(ct):
    extent = ScanExtent.from_grid(ct.grid)
    return Alignment(extent, extent, ScanExtent.from_grid(ct.grid.create_subgrid((0, 0, 0), (1, 1, 1))), bytes(12), 1.0)


def parse_path_points(path):
    return np.array(re.findall(r"-?[\d.]+", path), float).reshape(-1, 2)


def test_report_is_self_contained_with_identifiers_and_one_notice(bundle, tmp_path):
    report = ParsedReport(bundle, tmp_path)
    links = [
        value
        for _, attributes in report.elements
        for key, value in attributes.items()
        if key in ("href", "xlink:href", "src")
    ]
    assert links
    assert all(link.startswith("data:image/") for link in links)
    assert all(phrase in report.text for phrase in ("Müller, Anna", "P-4711", "2024-01-31", "A-77812", PROVISIONAL))
    assert report.text.count("not a medical device") == 1
    assert "None " not in report.text


def test_names_are_escaped(chest, tmp_path):
    ct, result = chest
    text = '<script>alert("x")</script>{{ 7 * 7 }}'
    study = Study(source_name=text, patient_name=text, patient_id="=1+1", series_description=text)
    report = ParsedReport(build_chest_bundle(ct, replace(result, study=study), edit_log=[text]), tmp_path)
    assert report.text.count(text) == 4
    assert "script" not in dict(report.elements)
    assert '"\'=1+1"' in (tmp_path / "lesions.csv").read_text("utf-8")


def test_assumed_categories_are_in_result_json_but_not_in_report(chest, tmp_path):
    report = ParsedReport(build_chest_bundle(*chest), tmp_path)
    assert not re.search(r"\bT1[abc]\b|\b4[AB]\b|months", report.text)
    largest = report.result_json["lesions"][0]
    assert largest["t_category"] == "T1b"
    assert largest["lung_rads"] == "4A"
    assert "were it a cancer" in largest["t_category_assumes"]
    assert "baseline" in largest["lung_rads_assumes"]


def test_reviewed_screen_reports_advice_and_reader_changes(chest, tmp_path):
    lesion_reviews = {1: NoduleReview(suspected_cancer=True), 2: NoduleReview(density=Density.GROUND_GLASS)}
    bundle = build_chest_bundle(
        *chest, ChestReview(Setting.SCREENING, nodules=lesion_reviews, confirmed=True), edit_log=["Nodule 3: edited."]
    )
    report = ParsedReport(bundle, tmp_path)
    exam = report.result_json["advice"]["lung_rads"]
    assert f"Lung-RADS v2022 4A {exam['management']} {exam['rule']}" in report.text
    for phrase in ("Minimum T category T1b", "ground-glass instead of solid", "Nodule 3: edited.", "Christensen"):
        assert phrase in report.text
    assert "provisional" not in report.text.lower()


def test_impression_leads_with_nodule_that_decides_category(chest):
    review = ChestReview(Setting.SCREENING, nodules={1: NoduleReview(calcification=Calcification.BENIGN)})
    assert re.findall(r"Nodule (\d)", build_chest_bundle(*chest, review).impression) == ["3", "2", "1"]


def test_first_page_has_findings_and_recommendation_but_no_rating_or_instruction(chest, tmp_path):
    ct, result = chest
    card = ModelCard("nodule-malignancy", "1", "a rating", "Trained for 8895 steps", "our hospital")
    nodules = tuple(replace(nodule, malignancy_probability=0.24) for nodule in result.nodules)
    review = ChestReview(Setting.SCREENING, nodules={1: NoduleReview(calcification=Calcification.BENIGN)})
    bundle = build_chest_bundle(ct, replace(result, nodules=nodules, cards=(card,)), review)
    first_page, appendix = ParsedReport(bundle, tmp_path).text.split("Appendix")
    headings = "Patient", "Indication", "Technique", "Comparison", "Findings", "Impression", "Recommendation", "signed"
    assert sorted(headings, key=first_page.index) == list(headings)
    assert re.search(r"Nodule (\d)", first_page)[1] == "3"
    assert "Malignancy rating" not in first_page
    assert re.search("Model ratings .*Malignancy rating .*24%", appendix)
    assert "Trained for" not in first_page + appendix


def test_screening_impression_has_category_first_and_recommendation_last(chest):
    first, nodule, *_, last = build_chest_bundle(
        *chest, ChestReview(Setting.SCREENING, confirmed=True)
    ).impression.splitlines()
    assert first == "Lung-RADS 4A (suspicious)."
    assert f"solid, mean diameter {chest[1].nodules[0].mean_axis_mm:.1f} mm" in nodule
    assert last.startswith("Recommendation: Low-dose CT in 3 months")


def test_no_nodule_is_claimed_only_after_search(chest):
    ct, result = chest
    seeded_result = replace(result, nodules=(), masks=())
    searched = replace(seeded_result, notes=replace(result.notes, default_threshold=0.5))
    assert "not searched" in build_chest_bundle(ct, seeded_result).impression
    assert build_chest_bundle(ct, searched).impression.splitlines()[1:] == ["No lung nodule detected."]


def test_prediction_is_described_by_its_model_card(chest, tmp_path):
    ct, result = chest
    card = ModelCard("nodule-malignancy", "7.1", "cancer on biopsy", "a CNN", "our hospital", figures={"auc": 0.9})
    nodules = tuple(replace(nodule, malignancy_probability=0.345) for nodule in result.nodules)
    text = ParsedReport(build_chest_bundle(ct, replace(result, nodules=nodules, cards=(card,))), tmp_path).text
    assert all(phrase in text for phrase in ("35% Malignancy rating: Cancer on biopsy.", "version 7.1", "our hospital"))


@pytest.mark.parametrize(("axes", "flips"), [((0, 1, 2), ()), ((1, 2, 0), (0, 1))])
def test_overlays_align_with_nodule_in_every_plane(axes, flips, tmp_path):
    ct, result = readings.create_chest_scan_and_result(transform_ct=lambda ct: reorient_volume(ct, axes, flips))
    assert result.nodules[2].plane != "axial"
    elements = [
        attributes for tag, attributes in ParsedReport(build_chest_bundle(ct, result), tmp_path).elements if tag != "g"
    ]
    close_ups = [elements[n - 2 : n + 1] for n, item in enumerate(elements[:-1]) if item.get("class") == "ruler"][::2]
    assert len(close_ups) == 6  # On the first page and in the appendix.
    for image, contour, ruler in close_ups:
        bright = np.array(Image.open(io.BytesIO(base64.b64decode(image["xlink:href"].split(",")[1])))) > 170
        step = np.array([image["width"], image["height"]], float) / bright.shape[::-1]
        pixels, contour_xy = np.argwhere(bright)[:, ::-1], parse_path_points(contour["d"])
        assert np.allclose([contour_xy.min(0), contour_xy.max(0)], [pixels.min(0), pixels.max(0) + 1] * step, atol=0.05)
        assert all(np.abs((contour_xy - end) / step).max(axis=1).min() < 0.6 for end in parse_path_points(ruler["d"]))


def test_spicules_are_marked_on_mip(chest, tmp_path):
    ct, result = chest
    first, *others = result.nodules
    centre = np.array(first.centre_lps_mm)
    spiculated_nodule = replace(first, spikes=(Ruler(tuple(centre), tuple(centre + np.array([10, 0, 0]))),))
    report = ParsedReport(build_chest_bundle(ct, replace(result, nodules=(spiculated_nodule, *others))), tmp_path)
    (tip,) = (attributes for tag, attributes in report.elements if tag == "circle")
    (base, end) = parse_path_points(next(item["d"] for _, item in report.elements if item.get("class") == "spicule"))
    assert end.tolist() == [float(tip["cx"]), float(tip["cy"])]
    assert end - base == pytest.approx([25, 0], abs=2)  # 10 mm of about 40, and the patient's left is on the right.
    assert "MIP, 1 spicule" in report.text


def test_growth_since_prior_scan_is_reported(chest, tmp_path):
    ct, result = chest
    _, prior = readings.create_chest_scan_and_result(nodules_mm={(-15, -8, 6): (12, 9, 9), (-18, 14, -10): (6, 6, 6)})
    prior = Prior(
        replace(prior, study=replace(readings.EXAMPLE_STUDY, study_date=date(2023, 7, 31))),
        create_identity_alignment(ct),
        ChestReview(),
    )
    report = ParsedReport(build_chest_bundle(ct, result, prior=prior), tmp_path, include_identifiers=False)
    grown = report.result_json["lesions"][0]
    assert "1 growing, 2 new, 1 not reassessed" in report.text
    assert re.search(rf"\+{grown['volume_change_percent']:.0f}% \(.*?\) {grown['doubling_days']:.0f} days", report.text)
    assert "2023" not in report.text + str(report.result_json["prior_study"])
    assert "Comparison Exam of 2023-07-31" in ParsedReport(build_chest_bundle(ct, result, prior=prior), tmp_path).text


def test_liver_report_gives_response_milan_and_remnant(liver, tmp_path):
    ct, result = liver
    prior = replace(result.findings, study=replace(readings.EXAMPLE_STUDY, study_date=date(2023, 7, 31)))
    cut = Cut((-70.0, 0.0, 0.0), (1.0, 0.0, 0.0))
    review = LiverReview({3: LesionReview(True), 4: LesionReview(True)}, True, True, prior_is_baseline=True, cut=cut)
    report = ParsedReport(
        build_liver_bundle(ct, result, review, Prior(prior, create_identity_alignment(ct), LiverReview())), tmp_path
    )
    remnant = f"FLR {report.result_json['remnant']['volume_ml']:.0f} mL"
    for phrase in ("stable disease", "Within Milan", "vascular invasion", remnant, "Lesion 3: marked benign"):
        assert phrase in report.text


def test_liver_impression_gives_targets_borderline_response_and_flr_threshold(liver):
    ct, result = liver
    size_mm = round(result.findings.lesions[0].long_axis_mm)
    review = LiverReview(
        {2: LesionReview(couinaud=Couinaud.S7)},
        targets=(2,),
        baseline_sum_mm=(size_mm - 1) / 0.7,
        nadir_sum_mm=(size_mm - 1) / 0.7,
        cut=Cut((-70.0, 0.0, 0.0), (1.0, 0.0, 0.0)),
        parenchyma=next(iter(Parenchyma)),
    )
    impression = build_liver_bundle(ct, result, review).impression
    assert f"Lesion 2, segment VII (target): {size_mm} mm." in impression
    assert "stable disease" in impression
    assert "2 mm less, the targets would show partial response" in impression
    assert re.search(r"FLR \d+ mL \(\d+%\); threshold 20%", impression)


def test_liver_without_lesions_is_negative_only_once_confirmed(liver):
    ct, result = liver
    result = replace(result, findings=replace(result.findings, lesions=()), lesion_masks=())
    assert "No focal liver lesion detected." in build_liver_bundle(ct, result).impression
    assert build_liver_bundle(ct, result, LiverReview(confirmed=True)).impression.startswith("No focal liver lesion.")


def test_lesion_over_30_mm_is_called_mass(chest):
    nodule = chest[1].nodules[0]
    axes = [replace(nodule.axes, long=Ruler((0, 0, 0), (length_mm, 0, 0))) for length_mm in (30.4, 30.5)]
    assert [format_lesion_name(replace(nodule, axes=each)) for each in axes] == ["Nodule 1", "Mass 1"]


def test_partial_liver_has_only_a_lower_bound(liver, tmp_path):
    ct, result = liver
    findings = replace(result.findings, liver=replace(result.findings.liver, partial=True))
    report = ParsedReport(build_liver_bundle(ct, replace(result, findings=findings)), tmp_path)
    assert report.result_json["liver"]["volume_ml"] is None
    volume = f"{int(findings.liver.imaged_volume_ml)} mL"
    assert report.text.count(volume) == report.text.count(f"at least {volume}") > 0
    assert "only partly imaged" in report.text


def test_uncalibrated_ultrasound_has_no_millimetres(thyroid, tmp_path):
    report = ParsedReport(build_thyroid_bundle(*thyroid), tmp_path)
    assert not re.search(r"\d mm", report.text)
    assert report.result_json["lesions"][0]["long_axis_mm"] is None


def test_complete_worksheet_gives_level_its_rule_and_calibration(thyroid, tmp_path):
    worksheet = tirads.Worksheet(
        tirads.Composition.SOLID, tirads.Echogenicity.HYPOECHOIC, None, tirads.Margin.SMOOTH, ()
    )
    lesion_reviews = thyroid_review.NoduleReview(
        thyroid_review.Plane.TRANSVERSE, thyroid_review.Scale(0.1), worksheet=worksheet
    )
    text = ParsedReport(
        build_thyroid_bundle(*thyroid, thyroid_review.Review({1: lesion_reviews}, confirmed=True)), tmp_path
    ).text
    for phrase in ("at least 17 mm", "TR4 (4 points)", "biopsy from 15 mm", "0.1 mm, from a typed value"):
        assert phrase in text
    assert PROVISIONAL not in text


def test_view_on_another_image_gives_third_axis_but_no_label(thyroid, tmp_path):
    other, other_result = readings.create_thyroid_image_and_result(create_neck_phantom(22, 12, seed=1))
    other_result = replace(other_result, nodules=(replace(other_result.nodules[0], label=2),))
    scale = thyroid_review.Scale(0.1)
    views = {
        1: thyroid_review.NoduleReview(thyroid_review.Plane.TRANSVERSE, scale),
        2: thyroid_review.NoduleReview(thyroid_review.Plane.LONGITUDINAL, scale, same_nodule_as=1),
    }
    report = ParsedReport(
        build_thyroid_bundle(*thyroid, thyroid_review.Review(views), other_images=[(other, other_result)]), tmp_path
    )
    assert all(phrase in report.text for phrase in ("22 x 17 x 12 mm", "Nodule 1b"))
    assert [[item["label"] for item in report.result_json[key]] for key in ("lesions", "other_images")] == [[1], [2]]


def test_images_of_different_patients_are_rejected(thyroid):
    other, result = thyroid
    other_patient_result = replace(result, study=Study(patient_id="someone else"))
    with pytest.raises(InputError, match="another patient"):
        build_thyroid_bundle(*thyroid, other_images=[(other, other_patient_result)])


def test_without_identification_ultrasound_screen_is_not_shown(thyroid, tmp_path):
    assert "Whole image" in ParsedReport(build_thyroid_bundle(*thyroid), tmp_path).text
    assert [
        tag for tag, _ in ParsedReport(build_thyroid_bundle(*thyroid), tmp_path, include_identifiers=False).elements
    ].count("image") == 2  # The close-up, on the first page and in the appendix.


@pytest.mark.parametrize(
    ("value", "unit", "digits", "expected"),
    [(8.5, "mm", 0, "9 mm"), (5.95, "mm", 1, "6.0 mm"), (-0.2, "HU", 0, "0 HU")],
)
def test_format_quantity_rounds_half_up(value, unit, digits, expected):
    assert format_quantity(value, unit, digits) == expected


@pytest.mark.parametrize(("probability", "expected"), [(0.001, "under 1%"), (0.999, "over 99%"), (None, None)])
def test_format_probability_never_claims_certainty(probability, expected):
    assert format_probability(probability) == expected


def test_model_card_is_selected_by_exact_name(chest):
    nodule = replace(chest[1].nodules[0], spiculation_probability=None, malignancy_probability=0.5)
    cards = [ModelCard(name, "1", name, "", "") for name in ("old-nodule-malignancy", "nodule-malignancy")]
    (assessment,) = build_prediction_assessments(nodule, cards)
    assert assessment.rule == "Nodule-malignancy."


def test_panel_shows_report_assessment(chest, tmp_path):
    review = ChestReview(Setting.SCREENING)
    advice = compute_chest_advice(chest[1], review)
    management = advice.lung_rads.management
    assert format_exam_assessment(advice) == [f"Lung-RADS v2022 4A (provisional): {management}"]
    report = ParsedReport(build_chest_bundle(*chest, review), tmp_path)
    assert f"Lung-RADS v2022, provisional 4A {management}" in report.text


def test_standalone_svg_is_well_formed_with_markup_in_caption():
    figure = ReportFigure('<a> & "b"', np.zeros((4, 8)), (0, 1), 1.0, 0.5)
    root = ElementTree.fromstring(render_svg(figure, 200))
    assert root.get("aria-label") == figure.caption
    assert root.get("width") == "200"


def test_panel_text_imports_only_libraries_that_slicer_bundles():
    modules = (
        f"lesioncad.report.{organ}.{module}"
        for organ in ("chest", "liver", "thyroid")
        for module in ("impression", "sections", "panel_text")
    )
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"jinja2", "msgspec", "skimage", "onnxruntime"} & set(loaded)
