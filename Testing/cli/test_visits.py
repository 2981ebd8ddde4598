"""Chains of visits through the command line and a batch. All scans share one coordinate system."""

import shutil

import pytest

import lesioncad
from lesioncad.cli.commands import batch
from Testing.cli.scans import (
    SECOND_SEED_POINT_LPS_MM,
    SEED_POINT_LPS_MM,
    create_lung_crop,
    load_result_json,
    read_csv_rows,
    run_cli,
    write_volume,
)
from Testing.helpers.dicom_files import write_dicom_series
from Testing.helpers.findings import make_alignment
from Testing.helpers.stored_format import FORMAT_V1_DIRECTORY

DATES = "2021-03-17", "2021-06-16", "2021-12-15", "2022-12-14"


@pytest.fixture(autouse=True)
def _skip_registration(monkeypatch):
    monkeypatch.setattr("lesioncad.api.ct.register_prior_scan", lambda *_: make_alignment())


@pytest.fixture
def run_batch(tmp_path, lung_file, monkeypatch):
    monkeypatch.setattr(batch, "run_in_process_pool", lambda run, items, _: ((item, run(item)) for item in items))

    def run_batch(*rows):
        (tmp_path / "cases.csv").write_text(
            "\n".join(["id,task,input,point,method,setting,study-date,prior-row", *rows])
        )
        run_cli("batch", tmp_path / "cases.csv", "-o", tmp_path / "out")
        return read_csv_rows(tmp_path / "out" / "summary.csv")

    return run_batch


def test_four_visits_need_only_the_previous_result(tmp_path, lung_file):
    first_point, second_point = (("--point", *point) for point in (SEED_POINT_LPS_MM, SECOND_SEED_POINT_LPS_MM))
    inputs = [
        (*first_point, "--setting screening --lobe right-upper"),
        (*second_point, *first_point),
        second_point,
        first_point,
    ]
    for index, (study_date, options) in enumerate(zip(DATES, inputs, strict=True)):
        prior = ("--prior", lung_file, "--prior-result", tmp_path / str(index - 1)) if index else ()
        privacy = "--no-identification" if index == 3 else ""
        arguments = "--method mem --confirmed --study-date", study_date, privacy, *options, *prior
        assert run_cli("nodule", lung_file, "-o", tmp_path / str(index), *arguments) == 0
        shutil.rmtree(tmp_path / str(index - 1), ignore_errors=True)
    record = load_result_json(tmp_path / "3")
    assert [record["lesions"][0][key] for key in ("label", "lobe", "change")] == [1, "right upper", "stable"]
    first, second = record["advice"]["history"]["lesions"]
    assert [measurement["category"] for measurement in first["measurements"]] == ["4A", "3", "2", "2"]
    assert [measurement["visit_index"] for measurement in second["measurements"]] == [0, 1, 2, 3]
    assert "Compared with the prior CT, 364 days earlier" in record["impression"]
    for path in (tmp_path / "3").iterdir():
        assert not any(study_date.encode() in path.read_bytes() for study_date in DATES), path.name


def test_nodule_is_new_if_the_prior_scan_does_not_show_it(tmp_path, lung_file):
    empty_file = write_volume(tmp_path / "empty.nrrd", create_lung_crop(0.1))
    prior = lesioncad.analyse_chest(empty_file, [SECOND_SEED_POINT_LPS_MM], method="mem")
    reading = lesioncad.analyse_chest(lung_file, [SEED_POINT_LPS_MM], method="mem").compared_with(prior)
    assert [(change.match.label, change.status) for change in reading.advice.follow_up.changes] == [
        (1, "stable"),
        (2, "new"),
    ]


def test_batch_runs_each_row_after_its_prior_row(run_batch):
    rows = [
        f"v{index},nodule,lung.nrrd,-12.5 0 0,mem,{'' if index else 'screening'},{DATES[index]},{prior_id}"
        for index, prior_id in enumerate(["", "v0", "v1"])
    ]
    summary = run_batch(*reversed(rows))
    assert [row["impression"].split("Lung-RADS ")[1].split()[0] for row in summary] == ["2", "3", "4A"]


def test_batch_fails_rows_whose_prior_row_is_unusable(run_batch):
    prior_ids = {"a": "", "b": "a", "c": "unknown", "d": "e", "e": "d"}
    summary = run_batch(*(f"{name},nodule,missing.nrrd,,,,,{prior_id}" for name, prior_id in prior_ids.items()))
    for row, expected in zip(summary[1:], ["has no result", "no id in the table", "cycle", "cycle"], strict=True):
        assert (row["status"], expected in row["message"]) == ("failed", True)


@pytest.mark.parametrize(
    ("tags", "expected_years"),
    [({"PatientAge": "029Y"}, 29), ({"PatientBirthDate": "19640202"}, 59), ({"PatientBirthDate": "19000101"}, None)],
)
def test_age_and_sex_come_from_dicom(tmp_path, tags, expected_years):
    write_dicom_series(tmp_path, create_lung_crop(), StudyDate="20240201", PatientSex="F", **tags)
    patient = lesioncad.analyse_chest(tmp_path, [SEED_POINT_LPS_MM], method="mem").review.patient
    assert (patient.age_years, patient.sex) == (expected_years, "female")


def test_follow_up_of_the_first_release_opens_as_a_first_visit():
    reading = lesioncad.load_chest(FORMAT_V1_DIRECTORY / "chest", FORMAT_V1_DIRECTORY / "scans" / "chest.nrrd")
    assert len(reading.history.visits) == 1
    assert reading.history.find_lesion(1).measurements[0].category == "4B"


def test_options_describe_the_only_point_although_another_nodule_is_recovered(tmp_path, lung_file):
    first_point, second_point = (("--point", *point) for point in (SEED_POINT_LPS_MM, SECOND_SEED_POINT_LPS_MM))
    assert run_cli("nodule", lung_file, "-o", tmp_path / "0", "--method mem", *first_point, *second_point) == 0
    options = "--method mem --spiculated yes --prior", lung_file, "--prior-result", tmp_path / "0"
    assert run_cli("nodule", lung_file, "-o", tmp_path / "1", *second_point, *options) == 0
    reviews = load_result_json(tmp_path / "1")["review"]["nodules"]
    assert {label: review["spiculated"] for label, review in reviews.items()} == {"1": None, "2": True}


def test_match_correction_drops_the_inputs_of_the_automatic_match(tmp_path, lung_file):
    common = "--method mem --setting screening --point", *SEED_POINT_LPS_MM
    assert run_cli("nodule", lung_file, "-o", tmp_path / "0", *common, "--proven-benign --spiculated no") == 0
    (tmp_path / "review.json").write_text('{"comparison": {"corrections": [{"label": 1, "prior_label": null}]}}')
    options = "--spiculated no --review", tmp_path / "review.json", "--prior-result", tmp_path / "0"
    assert run_cli("nodule", lung_file, "-o", tmp_path / "1", *common, *options, "--prior", lung_file) == 0
    record = load_result_json(tmp_path / "1")
    assert [record["review"]["nodules"]["1"][key] for key in ("proven_benign", "spiculated")] == [False, False]
    assert "Lung-RADS 4B" in record["impression"]
