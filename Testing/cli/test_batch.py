"""Handling of the batch table and the output directory. Cases run in this process; the workers have their own tests."""

import errno
import os

import pytest
from PIL import Image

import lesioncad as api
from lesioncad.cli.commands import batch, nodule
from lesioncad.lung.review import ChestReview, Setting
from Testing.cli.scans import (
    SEED_POINT_LPS_MM,
    create_lung_crop,
    load_result_json,
    read_csv_rows,
    run_cli,
    write_volume,
)
from Testing.helpers.dicom_files import write_dicom_series

HEADER = "id,task,input,point,method"
CASE_ROW = "nodule,lung.nrrd,-12.5 0 0,mem"


@pytest.fixture
def run_batch(tmp_path, lung_file, monkeypatch):
    monkeypatch.setattr(
        batch, "run_in_process_pool", lambda function, items, workers: ((item, function(item)) for item in items)
    )

    def run_batch(*lines, options=()):
        (tmp_path / "cases.csv").write_text("\n".join(lines), "utf-8")
        return run_cli("batch", tmp_path / "cases.csv", "-o", tmp_path / "out", *options)

    return run_batch


@pytest.fixture
def analysed_ids(monkeypatch):
    """The ids of the cases that were analysed, not reused."""
    ids, analyse = [], nodule.NoduleOptions.analyse_case
    monkeypatch.setattr(
        nodule.NoduleOptions,
        "analyse_case",
        lambda options, *rest: ids.append(options.output_directory.name) or analyse(options, *rest),
    )
    return ids


def read_summary_column(tmp_path, column):
    return [row[column] for row in read_csv_rows(tmp_path / "out" / "summary.csv")]


def test_row_result_equals_command_result(run_batch, tmp_path, lung_file):
    assert run_batch(f"{HEADER},Setting,suspected_cancer,age", f"a,{CASE_ROW},Screening,yes,61") == 0
    options = "--method mem --setting screening --suspected-cancer --age 61"
    run_cli("nodule", lung_file, "-o", tmp_path / "one", "--point", *SEED_POINT_LPS_MM, options)
    assert load_result_json(tmp_path / "out" / "a") == load_result_json(tmp_path / "one")
    (lesion,) = read_csv_rows(tmp_path / "out" / "summary-lesions.csv")
    assert float(lesion["volume_mm3"]) == load_result_json(tmp_path / "one")["lesions"][0]["volume_mm3"]


def test_tasks_mix_in_one_table(run_batch, tmp_path, neck, neck_file):
    box = " ".join(map(str, neck.box_xyxy))
    lines = f"a,{CASE_ROW},NA,,,", f'b,Thyroid,neck.png,,rbac,{box},"0,2","rim, punctate",train'
    assert run_batch(f"{HEADER},box,Pixel mm,foci,split", *lines) == 0
    assert load_result_json(tmp_path / "out" / "b")["review"]["nodules"]["1"]["worksheet"]["foci"] == [
        "rim",
        "punctate",
    ]
    assert read_summary_column(tmp_path, "lesions") == ["1", "1"]


@pytest.mark.parametrize("point", ["-12,5 0,0 0", "(-12.5, 0, 0)", "\N{MINUS SIGN}12.5\N{NO-BREAK SPACE}0 -1e-9"])
def test_point_cell_accepts_spreadsheet_formats(run_batch, tmp_path, point):
    assert run_batch(HEADER, f'a,nodule,lung.nrrd,"{point}",mem') == 0
    assert load_result_json(tmp_path / "out" / "a")["lesions"][0]["centre_lps_mm"] == pytest.approx(
        SEED_POINT_LPS_MM, abs=0.3
    )


def test_cell_accepts_several_points(run_batch, tmp_path):
    run_batch(HEADER, "a,nodule,lung.nrrd,-12.5 0 0; 14 3 0,mem")
    assert read_summary_column(tmp_path, "lesions") == ["2"]


def test_invalid_rows_do_not_stop_batch(run_batch, tmp_path, capsys):
    causes = {
        "nodule,gone.nrrd,,": "does not exist",
        "nodule,,,": "input is empty",
        "kidney,lung.nrrd,,": "task is 'kidney'",
        "nodule,lung.nrrd,1 2,": "Give 3 numbers",
        'nodule,lung.nrrd,"1,250 2 3",': "decimals or thousands",
        "nodule,lung.nrrd,nan 2 3,": "not a finite number",
        "nodule,lung.nrrd,,snake": "not one of auto, gvf-snake, mem",
        "thyroid,lung.nrrd,1 2 3,": "takes no point",
        CASE_ROW: "",
    }
    assert run_batch(f"{HEADER},poitn", *(f"{index},{row}" for index, row in enumerate(causes))) == 1
    assert read_summary_column(tmp_path, "status") == ["failed"] * 8 + ["done"]
    assert all(
        cause in message
        for cause, message in zip(causes.values(), read_summary_column(tmp_path, "message"), strict=True)
    )
    assert [file.parent.name for file in tmp_path.rglob("result.json")] == ["8"]
    assert "not used: poitn" in capsys.readouterr().err


def test_unsafe_or_duplicate_id_is_rejected(run_batch, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "out" / "link").symlink_to(tmp_path / "elsewhere")
    ids = ["../up", tmp_path / "absolute", "..", "a\\b", "C:x", "", "NUL", "dot.", "x" * 300, "Summary.csv", "link"]
    assert (
        run_batch(HEADER, *(f"{item},{CASE_ROW}" for item in ["Müller 1", "MU\N{COMBINING DIAERESIS}LLER 1", *ids]))
        == 1
    )
    assert read_summary_column(tmp_path, "status") == ["done"] + ["failed"] * 12
    assert list(tmp_path.rglob("result.json")) == [tmp_path / "out" / "Müller 1" / "result.json"]


def test_summary_escapes_formulas(run_batch, tmp_path):
    run_batch(HEADER, "=1+1,@task,+input,,")
    assert [read_summary_column(tmp_path, column) for column in ("id", "task", "input")] == [
        ["'=1+1"],
        ["'@task"],
        ["'+input"],
    ]


def test_without_identification_summary_names_no_file(run_batch, tmp_path):
    run_batch(HEADER, f"a,{CASE_ROW}", "b,nodule,lung-gone.nrrd,,", options=["--no-identification"])
    assert not [file for file in (tmp_path / "out").rglob("*.*") if b"lung.nrrd" in file.read_bytes()]
    assert "lung-gone" not in (tmp_path / "out" / "summary.csv").read_text()


def test_rerun_analyses_only_missing_or_changed_cases(run_batch, tmp_path, analysed_ids):
    write_volume(tmp_path / "edited.nrrd", create_lung_crop())
    slices = write_dicom_series(tmp_path / "series", create_lung_crop())
    lines = [f"{name},{CASE_ROW}" for name in ("same", "unfinished", "row")]
    lines += ["file,nodule,edited.nrrd,-12.5 0 0,mem", "slice,nodule,series/001.dcm,-12.5 0 0,mem"]
    run_batch(HEADER, *lines)
    analysed_ids.clear()
    (tmp_path / "out" / "unfinished" / "result.json").unlink()
    lines[2] = "row,nodule,lung.nrrd,14 3 0,mem"
    write_volume(tmp_path / "edited.nrrd", create_lung_crop(12))
    os.utime(slices[5], (0, 0))
    assert run_batch(HEADER, *reversed(lines)) == 0
    assert analysed_ids == ["slice", "file", "row", "unfinished"]
    assert read_summary_column(tmp_path, "status") == ["done"] * 5
    assert sorted(file.name for file in (tmp_path / "out").glob("*.csv")) == ["summary-lesions.csv", "summary.csv"]


def test_results_inside_input_directory_do_not_change_fingerprint(run_batch, tmp_path, analysed_ids):
    write_dicom_series(tmp_path / "out" / "a", create_lung_crop())
    assert [run_batch(HEADER, "a,nodule,out/a,-12.5 0 0,mem") for _ in range(2)] == [0, 0]
    assert analysed_ids == ["a"]


def test_changed_models_invalidate_result(run_batch, tmp_path, analysed_ids):
    card = tmp_path / "models" / "own" / "card.json"
    card.parent.mkdir(parents=True)
    for content in ("first", "first", "second"):
        card.write_text(content)
        run_batch(HEADER, f"a,{CASE_ROW}", options=["--models", card.parents[1]])
    assert analysed_ids == ["a", "a"]


def test_directory_that_single_command_rewrote_is_reanalysed(run_batch, tmp_path, lung_file):
    run_batch(HEADER, f"a,{CASE_ROW}")
    first = load_result_json(tmp_path / "out" / "a")
    run_cli("nodule", lung_file, "-o", tmp_path / "out" / "a", "--point 14 3 0 --method mem")
    run_batch(HEADER, f"a,{CASE_ROW}")
    assert load_result_json(tmp_path / "out" / "a") == first


@pytest.mark.parametrize("row", ["nodule,gone.nrrd,,", "nodlue,lung.nrrd,,"])
def test_outdated_result_moves_to_backup(run_batch, tmp_path, analysed_ids, row):
    run_batch(HEADER, f"a,{CASE_ROW}")
    first = (tmp_path / "out" / "a" / "result.json").read_bytes()
    assert run_batch(HEADER, f"a,{row}") == 1
    assert not (tmp_path / "out" / "a" / "result.json").exists()
    assert (tmp_path / "out" / "a" / "previous-1" / "result.json").read_bytes() == first


def test_full_disk_leaves_no_partial_result(run_batch, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("lesioncad.export.writer.encode_result_json", raise_disk_full)
        assert run_batch(HEADER, f"a,{CASE_ROW}") == 1
    assert "No space left" in read_summary_column(tmp_path, "message")[0]
    assert not list((tmp_path / "out" / "a").glob("[!.]*"))
    assert run_batch(HEADER, f"a,{CASE_ROW}") == 0


def test_interrupted_batch_marks_remaining_cases_not_run(run_batch, tmp_path, monkeypatch):
    def interrupt_after_first_item(function, items, workers):
        yield items[0], function(items[0])
        raise KeyboardInterrupt

    monkeypatch.setattr(batch, "run_in_process_pool", interrupt_after_first_item)
    assert run_batch(HEADER, f"a,{CASE_ROW}", f"b,{CASE_ROW}") == 130
    assert read_summary_column(tmp_path, "status") == ["done", "not run"]


@pytest.mark.parametrize(("lines", "cause"), [([HEADER], "no cases"), (["id,input", "a,b"], "no column 'task'")])
def test_bad_table_is_bad_input(run_batch, tmp_path, capsys, lines, cause):
    assert run_batch(*lines) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_summary_never_replaces_table(tmp_path):
    (tmp_path / "summary.csv").write_text(f"{HEADER}\na,{CASE_ROW}")
    assert run_cli("batch", tmp_path / "summary.csv", "-o", tmp_path) == 2
    assert (tmp_path / "summary.csv").read_text().endswith(CASE_ROW)


def review_case(tmp_path, scan, use_api=False):
    directory = tmp_path / "out" / "a"
    if use_api:
        api.load_chest(directory, scan).reviewed(ChestReview(Setting.SCREENING, confirmed=True)).save(directory)
    else:
        run_cli(
            "nodule", scan, "-o", directory, "--method mem --setting screening --confirmed --point", *SEED_POINT_LPS_MM
        )
    return load_result_json(directory)


@pytest.mark.parametrize("use_api", [False, True])
def test_review_survives_resuming_redoing_and_failed_row(run_batch, tmp_path, lung_file, use_api):
    run_batch(HEADER, f"a,{CASE_ROW}")
    expected = review_case(tmp_path, lung_file, use_api)
    assert run_batch(HEADER, "a,nodule,gone.nrrd,,") == 1
    for row in (CASE_ROW, "nodule,lung.nrrd,14 3 0,mem"):
        assert run_batch(HEADER, f"a,{row}") == 0
        assert load_result_json(tmp_path / "out" / "a") == expected
        assert read_summary_column(tmp_path, "provisional") == ["False"]
        assert "Reviewed outside the batch" in read_summary_column(tmp_path, "message")[0]


def test_review_of_another_scan_is_backed_up_and_not_summarised(run_batch, tmp_path):
    expected = review_case(tmp_path, write_volume(tmp_path / "other.nrrd", create_lung_crop(12)))
    assert run_batch(HEADER, f"a,{CASE_ROW}") == 0
    assert read_summary_column(tmp_path, "provisional") == ["True"]
    assert load_result_json(tmp_path / "out" / "a" / "previous-1") == expected


def test_thyroid_review_is_reused_only_for_same_pixels(run_batch, tmp_path, neck, neck_file):
    lines = "id,task,input,method,box", f"a,thyroid,neck.png,rbac,{' '.join(map(str, neck.box_xyxy))}"
    run_cli("thyroid", neck_file, "-o", tmp_path / "out" / "a", "--method rbac --side left --box", *neck.box_xyxy)
    expected = load_result_json(tmp_path / "out" / "a")
    assert run_batch(*lines) == 0
    assert load_result_json(tmp_path / "out" / "a") == expected
    Image.fromarray(neck.frame_yx[:, ::-1]).save(neck_file)
    assert run_batch(*lines) == 0
    assert load_result_json(tmp_path / "out" / "a" / "previous-1") == expected


def test_review_in_table_follows_table(run_batch, tmp_path):
    for setting in ("screening", "incidental"):
        run_batch(f"{HEADER},setting,confirmed", f"a,{CASE_ROW},{setting},yes")
        assert load_result_json(tmp_path / "out" / "a")["review"]["setting"] == setting


def test_edited_summary_is_backed_up_once(run_batch, tmp_path):
    run_batch(HEADER, f"a,{CASE_ROW}")
    edited = (tmp_path / "out" / "summary.csv").read_bytes() + b"my note"
    (tmp_path / "out" / "summary.csv").write_bytes(edited)
    for _ in range(2):
        run_batch(HEADER, f"a,{CASE_ROW}")
    assert [path.read_bytes() for path in tmp_path.glob("out/previous-*/summary.csv")] == [edited]


def test_failed_dicom_export_keeps_result_in_summary(run_batch, tmp_path):
    assert run_batch(HEADER, f"a,{CASE_ROW}", options=["--dicom"]) == 1
    assert read_summary_column(tmp_path, "status") == ["failed"]
    assert read_summary_column(tmp_path, "lesions") == ["1"]
    assert (tmp_path / "out" / "a" / "report.html").exists()


@pytest.mark.parametrize("row", [CASE_ROW, "nodule,gone.nrrd,,"])
def test_deidentified_batch_rejects_identified_directory(run_batch, analysed_ids, row):
    run_batch(HEADER, f"a,{row}")
    assert run_batch(HEADER, f"b,{CASE_ROW}", options=["--no-identification"]) == 2
    assert "b" not in analysed_ids


def test_deidentified_batch_resumes(run_batch, analysed_ids):
    assert [run_batch(HEADER, f"a,{CASE_ROW}", options=["--no-identification"]) for _ in range(2)] == [0, 0]
    assert analysed_ids == ["a"]
