"""Writing into a directory that already holds a result."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from lesioncad.errors import InputError
from lesioncad.export.atomic_write import FileSet, commit_files, stage_files
from lesioncad.export.backups import back_up_if_changed
from lesioncad.export.chest import build_chest_bundle
from lesioncad.export.writer import write_bundle
from lesioncad.guidelines.nodule import Lobe
from lesioncad.lung.review import ChestReview, NoduleReview, Patient, Setting
from Testing.export.test_writer import RESULT_FILE_NAMES, read_files

SCREENING = ChestReview(Setting.SCREENING)
CONFIRMED = ChestReview(Setting.SCREENING, confirmed=True)


def assert_backed_up(bundle, directory, caplog):
    expected = read_files(directory)
    write_bundle(bundle, directory)
    assert read_files(directory / "previous-1") == expected
    assert str(directory / "previous-1") in caplog.text


def test_another_patient_does_not_destroy_result(chest, tmp_path, caplog):
    ct, result = chest
    write_bundle(build_chest_bundle(ct, result), tmp_path)
    other = replace(result, study=replace(result.study, patient_id="other"))
    assert_backed_up(build_chest_bundle(ct, other), tmp_path, caplog)


def test_another_scan_of_same_name_does_not_destroy_result(chest, tmp_path, caplog):
    ct, result = chest
    write_bundle(build_chest_bundle(ct, result), tmp_path)
    other = replace(result, nodules=result.nodules[:1], masks=result.masks[:1])
    assert_backed_up(build_chest_bundle(ct, other), tmp_path, caplog)


@pytest.mark.parametrize(
    "review",
    [
        CONFIRMED,
        ChestReview(patient=Patient(emphysema=False)),
        ChestReview(nodules={1: NoduleReview(lobe=Lobe.LEFT_UPPER)}),
        ChestReview(nodules={2: NoduleReview(accepted=False)}),
    ],
)
def test_new_analysis_does_not_destroy_review(review, chest, tmp_path, caplog):
    write_bundle(build_chest_bundle(*chest, review), tmp_path)
    assert_backed_up(build_chest_bundle(*chest), tmp_path, caplog)


@pytest.mark.parametrize("name", [*sorted(RESULT_FILE_NAMES), "segmentation.dcm"])
def test_file_that_user_edited_or_added_is_backed_up(name, chest, tmp_path, caplog):
    write_bundle(build_chest_bundle(*chest), tmp_path)
    with (tmp_path / name).open("ab") as file:
        file.write(b"\n")
    assert_backed_up(build_chest_bundle(*chest), tmp_path, caplog)


def test_result_without_checksums_is_backed_up(chest, tmp_path, caplog):
    write_bundle(build_chest_bundle(*chest), tmp_path)
    (tmp_path / ".lesioncad-result.json.sha256").unlink()
    assert_backed_up(build_chest_bundle(*chest, SCREENING), tmp_path, caplog)


def test_extending_review_or_saving_twice_makes_no_backup(chest, tmp_path):
    (tmp_path / "notes.txt").write_text("notes")
    for review in (None, SCREENING, CONFIRMED, CONFIRMED):
        write_bundle(build_chest_bundle(*chest, review), tmp_path)
    assert set(read_files(tmp_path)) == RESULT_FILE_NAMES | {"notes.txt"}


@pytest.mark.parametrize("reviews", [[SCREENING], [CONFIRMED], [CONFIRMED, None]])
def test_deidentified_result_is_never_written_beside_identified_files(reviews, chest, tmp_path):
    for review in reviews:
        write_bundle(build_chest_bundle(*chest, review), tmp_path)
    expected = (tmp_path / "result.json").read_bytes()
    with pytest.raises(InputError, match="may identify a patient"):
        write_bundle(build_chest_bundle(*chest), tmp_path, include_identifiers=False)
    assert (tmp_path / "result.json").read_bytes() == expected


def test_deidentified_review_is_backed_up(chest, tmp_path):
    for review in (CONFIRMED, None):
        write_bundle(build_chest_bundle(*chest, review), tmp_path, include_identifiers=False)
    assert (tmp_path / "previous-1" / "result.json").exists()


def test_second_writer_waits_for_first(tmp_path):
    target, second_has_staged = FileSet(tmp_path, ("a", "b")), threading.Event()

    def write_second_set():
        with stage_files(target) as staged:
            second_has_staged.set()
            (staged.directory / "b").write_text("second")
            commit_files(staged, target, back_up=True)

    with ThreadPoolExecutor(1) as executor:
        with stage_files(target) as staged:
            (staged.directory / "a").write_text("first")
            future = executor.submit(write_second_set)
            assert not second_has_staged.wait(0.3)
            (staged.directory / "b").write_text("first")
            commit_files(staged, target, back_up=True)
        future.result()
    assert read_files(tmp_path / "previous-1") == {"a": b"first", "b": b"first"}
    assert target.list_files() == [tmp_path / "b"]


def test_staging_directory_has_default_permissions(tmp_path):
    (tmp_path / "reference").mkdir()
    with stage_files(FileSet(tmp_path, ("a",))) as staged:
        assert staged.directory.stat().st_mode == (tmp_path / "reference").stat().st_mode


def test_only_files_changed_in_place_are_backed_up(tmp_path):
    for name in ("retrained/card", "retrained/weights", "untouched/card", "changed.csv", "deleted.csv", "same.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("old")
    with back_up_if_changed(tmp_path, tmp_path.iterdir()):
        (tmp_path / "retrained/weights").write_text("new")
        (tmp_path / "changed.csv").write_text("new")
        (tmp_path / "deleted.csv").unlink()
    backup = tmp_path / "previous-1"
    assert {path.name for path in backup.iterdir()} == {"retrained", "changed.csv", "deleted.csv"}
    assert read_files(backup / "retrained") == {"card": b"old", "weights": b"old"}


def test_directory_of_first_release_is_backed_up(chest, tmp_path, caplog):
    shutil.copytree(Path(__file__).parents[1] / "data/format_v1/chest", tmp_path, dirs_exist_ok=True)
    assert_backed_up(build_chest_bundle(*chest), tmp_path, caplog)
