import json
import subprocess
import sys

import numpy as np
import pydicom
import pytest
from PIL import Image

import lesioncad as api
from lesioncad.cli.main import COMMANDS
from lesioncad.guidelines import tirads
from lesioncad.guidelines.brisbane import Operation
from lesioncad.guidelines.brock import Sex
from lesioncad.guidelines.nodule import Lobe
from lesioncad.liver.corrections import Offset
from lesioncad.liver.review import Cut, LesionReview, LiverReview, Plan, Wedge
from lesioncad.lung.review import ChestReview, NoduleReview, Patient, Setting
from lesioncad.phantoms.abdomen import create_abdomen_phantom
from lesioncad.phantoms.chest import NODULE_SITES_LPS_MM, PhantomNodule, create_chest_phantom
from lesioncad.thyroid import review as thyroid
from Testing.cli.scans import (
    SECOND_SEED_POINT_LPS_MM,
    SEED_POINT_LPS_MM,
    create_lung_crop,
    load_result_json,
    run_cli,
    write_volume,
)
from Testing.helpers.dicom_files import write_dicom_series
from Testing.helpers.ultrasound_files import write_ultrasound_dicom

SEED_POINT_ARGUMENTS = ("--method mem --point", *SEED_POINT_LPS_MM)
TWO_SEED_POINT_ARGUMENTS = (*SEED_POINT_ARGUMENTS, "--point", *SECOND_SEED_POINT_LPS_MM)


def assert_same_files(tmp_path, reading):
    reading.save(tmp_path / "api")
    for name in ("result.json", "segmentation.seg.nrrd", "lesions.csv"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "api" / name).read_bytes()


def test_help_lists_commands_without_importing_library():
    command = [sys.executable, "-X", "importtime", "-m", "lesioncad", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in process.stdout for name in COMMANDS)
    assert "numpy" not in process.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_command_help_prints_usage(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        run_cli(command, "--help")
    assert capsys.readouterr().out.startswith(f"usage: lesioncad {command}")


def test_nodule_and_api_write_same_files(tmp_path, lung_file):
    brock = "--age 62 --sex Female --family-history no --emphysema yes --lobe right-upper --spiculated no"
    assert (
        run_cli("nodule", lung_file, "-o", tmp_path / "out", *SEED_POINT_ARGUMENTS, "--setting screening", brock) == 0
    )
    review = ChestReview(
        Setting.SCREENING,
        Patient(62.0, Sex.FEMALE, False, True),
        {1: NoduleReview(lobe=Lobe.RIGHT_UPPER, spiculated=False)},
    )
    assert_same_files(tmp_path, api.analyse_chest(lung_file, [SEED_POINT_LPS_MM], method="mem").reviewed(review))
    (nodule,) = load_result_json(tmp_path / "out")["lesions"]
    assert nodule["long_axis_mm"] == pytest.approx(9, abs=0.7)
    assert nodule["lung_rads"] == "4A"
    assert nodule["brock_probability"] > 0


def test_liver_and_api_write_same_files(tmp_path, monkeypatch):
    abdomen = create_abdomen_phantom(spacing_kji_mm=(4, 2, 2))
    scan = write_volume(tmp_path / "abdomen.nrrd", abdomen.ct)
    # The ground truth replaces the networks, which the demo's test runs.
    monkeypatch.setattr(
        "lesioncad.liver.segmentation.cascade.segment_liver", lambda *_: (abdomen.liver_mask, list(abdomen.masks))
    )
    options = "--remove 3 --benign 2 --hcc --cut -40 0 0 1 0 0 --height-cm 170 --weight-kg 70"
    options += " --operation left-lateral-sectionectomy --wedge 4 5 --grow 4 2 --vascular-invasion no"
    assert run_cli("liver", scan, "-o", tmp_path / "out", options) == 0
    cut = Cut((-40.0, 0.0, 0.0), (1.0, 0.0, 0.0))
    review = LiverReview(
        {2: LesionReview(True)},
        hepatocellular_carcinoma=True,
        cut=cut,
        height_cm=170.0,
        weight_kg=70.0,
        vascular_invasion=False,
        plan=Plan((Operation.LEFT_LATERAL_SECTIONECTOMY,), wedges=(Wedge(4, 5.0),)),
    )
    reading = api.analyse_liver(scan).edited(remove=[3]).corrected(Offset(4, 2)).reviewed(review)
    assert_same_files(tmp_path, reading)
    assert reading.remnant is not None


def test_thyroid_and_api_write_same_files(tmp_path, neck, neck_file):
    options = (
        "--pixel-mm 0.2 --plane transverse --composition solid --echogenicity hypoechoic --margin smooth --foci none"
    )
    assert run_cli("thyroid", neck_file, "-o", tmp_path / "out", "--method rbac --box", *neck.box_xyxy, options) == 0
    worksheet = tirads.Worksheet(
        tirads.Composition.SOLID, tirads.Echogenicity.HYPOECHOIC, None, tirads.Margin.SMOOTH, ()
    )
    review = thyroid.Review({1: thyroid.NoduleReview(thyroid.Plane.TRANSVERSE, worksheet=worksheet)})
    reading = api.analyse_thyroid(neck_file, [neck.box_xyxy], pixel_mm=0.2, method="rbac").reviewed(review)
    assert_same_files(tmp_path, reading)
    assert reading.advice.nodules[0].level_text == "TR4 (4 points)"


def test_two_views_by_box_and_curve_make_one_calibrated_nodule(tmp_path, neck, neck_file):
    Image.fromarray(np.hstack([neck.frame_yx] * 2)).save(neck_file)
    x0, y0, x1, y1 = np.add(neck.box_xyxy, [neck.frame_yx.shape[1], 0] * 2)
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    curve = np.column_stack([(x0 + x1) / 2 + 43 * np.cos(angles), (y0 + y1) / 2 + 30 * np.sin(angles)]).round().ravel()
    options = (
        "--method rbac --scale-line 0 0 0 50 10 --same-nodule --plane transverse longitudinal --composition cystic"
    )
    prompts = "--box", *neck.box_xyxy, "--curve", *curve
    assert run_cli("thyroid", neck_file, "-o", tmp_path / "out", *prompts, options) == 0
    first, second = load_result_json(tmp_path / "out")["review"]["nodules"].values()
    assert first["plane"] == "transverse"
    assert second["plane"] == "longitudinal"
    assert second["same_nodule_as"] == 1
    assert "TR1" in load_result_json(tmp_path / "out")["impression"]


def test_second_image_keeps_its_own_calibration(tmp_path, neck, neck_file):
    first = neck_file, "--method rbac --pixel-mm 0.2 --box", *neck.box_xyxy
    second = "--second-image", neck_file, "--second-pixel-mm 0.3 --second-box", *neck.box_xyxy
    assert run_cli("thyroid", *first, *second, "--same-nodule --plane transverse longitudinal -o", tmp_path) == 0
    (first_view,), (other,) = load_result_json(tmp_path)["lesions"], load_result_json(tmp_path)["other_images"]
    assert other["long_axis_mm"] == pytest.approx(1.5 * first_view["long_axis_mm"])
    assert first_view["volume_ml"] > 0


def test_pixel_size_option_overrides_review_file(tmp_path, neck, neck_file):
    scale = {"length_mm": 10, "line": {"start_xy": [0, 0], "end_xy": [0, 100]}}
    (tmp_path / "review.json").write_text(json.dumps({"nodules": {"1": {"scale": scale}}}))
    for option, pixel_mm in (("", 0.1), ("--pixel-mm 0.2", 0.2)):
        review = "--review", tmp_path / "review.json"
        run_cli("thyroid", neck_file, "-o", tmp_path, "--method rbac --box", *neck.box_xyxy, *review, option)
        assert load_result_json(tmp_path)["lesions"][0]["pixel_width_mm"] == pixel_mm


def test_options_override_review_file(tmp_path, lung_file):
    review = {"setting": "incidental", "patient": {"sex": "male"}, "nodules": {"1": {"accepted": False}}}
    (tmp_path / "review.json").write_text(json.dumps(review), "utf-8-sig")
    options = "--review", tmp_path / "review.json", "--setting screening --age 70 --density ground-glass"
    assert run_cli("nodule", lung_file, "-o", tmp_path / "out", *TWO_SEED_POINT_ARGUMENTS, *options) == 0
    saved = load_result_json(tmp_path / "out")
    assert [(item["label"], item["density"]) for item in saved["lesions"]] == [(2, "ground-glass")]
    assert saved["review"]["setting"] == "screening"
    assert saved["review"]["patient"]["sex"] == "male"


def test_saved_review_is_valid_review_file(tmp_path, lung_file):
    run_cli(
        "nodule",
        lung_file,
        "-o",
        tmp_path / "first",
        *SEED_POINT_ARGUMENTS,
        "--setting screening --calcification benign",
    )
    (tmp_path / "review.json").write_text(json.dumps(load_result_json(tmp_path / "first")["review"]))
    run_cli("nodule", lung_file, "-o", tmp_path / "second", *SEED_POINT_ARGUMENTS, "--review", tmp_path / "review.json")
    assert load_result_json(tmp_path / "second") == load_result_json(tmp_path / "first")


def test_chosen_series_is_exported_as_dicom(tmp_path, capsys):
    write_dicom_series(tmp_path / "study", create_lung_crop(5), "a{}")
    write_dicom_series(tmp_path / "study", create_lung_crop(), "b{}", SeriesNumber=5, SeriesInstanceUID="1.2.3")
    assert run_cli("nodule", tmp_path / "study", "-o", tmp_path / "out", *SEED_POINT_ARGUMENTS) == 2
    assert "Select it with --series" in capsys.readouterr().err
    assert (
        run_cli("nodule", tmp_path / "study", "-o", tmp_path / "out", *SEED_POINT_ARGUMENTS, "--series 5 --dicom") == 0
    )
    segmentation = pydicom.dcmread(tmp_path / "out" / "segmentation.dcm")
    assert segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.3"


def test_identification_can_be_left_out(tmp_path):
    write_dicom_series(tmp_path / "study", create_lung_crop(), PatientID="MRN4711")
    for directory, options, expected in (("named", "", True), ("unnamed", "--no-identification", False)):
        run_cli("nodule", tmp_path / "study", "-o", tmp_path / directory, *SEED_POINT_ARGUMENTS, options)
        assert any(b"MRN4711" in file.read_bytes() for file in (tmp_path / directory).iterdir()) == expected


@pytest.mark.parametrize(
    ("arguments", "review", "cause"),
    [
        (("--point 1 2",), None, "expected 3 arguments"),
        (("--point 1 2 nan",), None, "not a finite number"),
        (("--method mem --point 500 0 0",), None, "outside"),
        ((*SEED_POINT_ARGUMENTS, "--lobe upper"), None, "not one of right-upper"),
        ((*SEED_POINT_ARGUMENTS, "--dicom --no-identification"), None, "not allowed with"),
        ((*SEED_POINT_ARGUMENTS, "--models nowhere"), None, "no model"),
        ((*SEED_POINT_ARGUMENTS, "--prior nowhere"), None, "The earlier CT: nowhere does not exist"),
        ((*SEED_POINT_ARGUMENTS, "--prior-date 2020-01-31"), None, "Give it with --prior"),
        ((*SEED_POINT_ARGUMENTS, "--study-date 01/02/2024"), None, "ambiguous"),
        ((*TWO_SEED_POINT_ARGUMENTS, "--lobe left-upper"), None, "but there are 2"),
        (SEED_POINT_ARGUMENTS, '{"nodules": {"1": {"lob": "left upper"}}}', "unknown key 'lob'"),
        (SEED_POINT_ARGUMENTS, '{"nodules": {"7": {"accepted": false}}}', "no lesion 7"),
        (SEED_POINT_ARGUMENTS, '{"setting": "screen"}', "$.setting"),
        (SEED_POINT_ARGUMENTS, '{"setting": ', "review.json"),
    ],
)
def test_bad_input_prints_one_message_without_result(tmp_path, lung_file, capsys, arguments, review, cause):
    if review:
        (tmp_path / "review.json").write_text(review)
        arguments = (*arguments, "--review", tmp_path / "review.json")
    assert run_cli("nodule", lung_file, "-o", tmp_path / "out", *arguments) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert not (tmp_path / "out" / "result.json").exists()


def test_failed_rerun_keeps_earlier_result(tmp_path, lung_file):
    run_cli("nodule", lung_file, "-o", tmp_path / "out", *SEED_POINT_ARGUMENTS)
    first = load_result_json(tmp_path / "out")
    assert run_cli("nodule", tmp_path / "gone.nrrd", "-o", tmp_path / "out") == 2
    assert load_result_json(tmp_path / "out") == first


def test_nodule_command_rejects_output_directory_below_file(lung_file, capsys):
    assert run_cli("nodule", lung_file, "-o", lung_file / "out", *SEED_POINT_ARGUMENTS) == 2
    assert "is a file" in capsys.readouterr().err


def test_missing_extra_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "lesioncad.cli.batch.cluster", raising=False)
    (tmp_path / "cases.csv").write_text("id,task,input\na,liver,a.nrrd")
    assert run_cli("batch", tmp_path / "cases.csv", "-o", tmp_path / "out", "--scheduler unused") == 1
    assert 'pip install ".[cluster]"' in capsys.readouterr().err


def test_demo_prints_three_report_paths(tmp_path, capsys):
    assert run_cli("demo -o", tmp_path) == 0
    printed = capsys.readouterr().out
    for task in ("nodule", "liver", "thyroid"):
        assert str(tmp_path / task / "report.html") in printed
        assert load_result_json(tmp_path / task)["lesions"]


def test_nodule_is_followed_from_saved_prior_reading(tmp_path):
    scans = {}
    for name, diameter_mm in (("then", 7), ("now", 10)):
        chest = create_chest_phantom(
            [PhantomNodule(NODULE_SITES_LPS_MM[0], diameter_mm)], spacing_kji_mm=(2.5, 1.3, 1.3)
        )
        scans[name] = write_volume(tmp_path / f"{name}.nrrd", chest.ct)
    seed_arguments = "--method mem --setting screening --point", *NODULE_SITES_LPS_MM[0]
    run_cli("nodule", scans["then"], "-o", tmp_path / "then", *seed_arguments)
    prior = "--prior", scans["then"], "--prior-result", tmp_path / "then", "--prior-date 10.01.2023 --confirmed"
    assert (
        run_cli("nodule", scans["now"], "-o", tmp_path / "now", *seed_arguments, *prior, "--study-date 2024-01-10") == 0
    )
    saved = load_result_json(tmp_path / "now")
    assert saved["advice"]["follow_up"]["interval_days"] == 365
    assert saved["lesions"][0]["lung_rads"] == "4B"
    assert not saved["provisional"]


def test_output_directory_must_differ_from_prior_result(tmp_path, lung_file, capsys):
    assert run_cli("nodule", lung_file, "-o", tmp_path, "--prior", lung_file, "--prior-result", tmp_path) == 2
    assert "Choose another output directory" in capsys.readouterr().err


def test_slow_growth_option_reaches_review(tmp_path, lung_file):
    assert (
        run_cli("nodule", lung_file, "-o", tmp_path / "out", *SEED_POINT_ARGUMENTS, "--setting screening --slow-growth")
        == 0
    )
    assert load_result_json(tmp_path / "out")["review"]["nodules"]["1"]["slow_growth"] is True


def test_second_image_of_another_study_is_rejected(tmp_path, neck, capsys):
    current, prior = (
        write_ultrasound_dicom(tmp_path / name, neck.frame_yx[None], PatientID="A") for name in ("now", "then")
    )
    second = "--second-image", prior, "--second-box", *neck.box_xyxy
    assert run_cli("thyroid", current, "--method rbac --box", *neck.box_xyxy, *second, "-o", tmp_path / "out") == 2
    assert "another study" in capsys.readouterr().err


def test_baseline_needs_prior_scan(tmp_path, capsys):
    assert run_cli("liver unread.nrrd --prior-is-baseline -o", tmp_path) == 2
    assert "Give it with --prior" in capsys.readouterr().err


def test_failed_dicom_export_still_prints_report(tmp_path, lung_file, capsys):
    assert run_cli("nodule", lung_file, "-o", tmp_path / "out", *SEED_POINT_ARGUMENTS, "--dicom") == 1
    assert load_result_json(tmp_path / "out")["lesions"]
    output = capsys.readouterr()
    assert str(tmp_path / "out" / "report.html") in output.out
    assert "source is not DICOM" in output.err


def test_deidentified_run_over_confirmed_result_is_rejected_before_analysis(tmp_path, lung_file, capsys):
    run_cli("nodule", lung_file, "-o", tmp_path / "out", *SEED_POINT_ARGUMENTS, "--confirmed")
    assert run_cli("nodule", tmp_path / "missing.nrrd", "-o", tmp_path / "out", "--no-identification") == 2
    assert "may identify a patient" in capsys.readouterr().err
