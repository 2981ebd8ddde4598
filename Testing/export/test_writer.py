import csv
import errno
import gzip
import json
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813

from lesioncad.errors import InputError
from lesioncad.export.chest import build_chest_bundle
from lesioncad.export.writer import write_bundle
from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.images.volume import create_label_map
from lesioncad.io.csv_tables import encode_csv
from lesioncad.io.ct import read_ct
from lesioncad.lung.review import ChestReview, NoduleReview
from Testing.helpers import readings
from Testing.helpers.geometry import reorient_volume

RESULT_FILE_NAMES = {"segmentation.seg.nrrd", "report.html", "report.pdf", "lesions.csv", "result.json"}


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def test_lesion_records_match_label_map(bundle, tmp_path):
    write_bundle(bundle, tmp_path)
    assert set(read_files(tmp_path)) == RESULT_FILE_NAMES
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(sitk.ReadImage(tmp_path / "segmentation.seg.nrrd"))
    lesions = json.loads((tmp_path / "result.json").read_bytes())["lesions"]
    assert [lesion["label"] for lesion in lesions] == list(shapes.GetLabels())[bundle.task == "liver" :]
    for lesion in lesions if bundle.task != "thyroid" else ():
        assert lesion["volume_mm3"] == pytest.approx(shapes.GetPhysicalSize(lesion["label"]))
        assert lesion["centre_lps_mm"] == pytest.approx(shapes.GetCentroid(lesion["label"]), abs=1e-3)


def test_csv_matches_result_json(bundle, tmp_path):
    write_bundle(bundle, tmp_path)
    rows = list(csv.DictReader((tmp_path / "lesions.csv").read_text("utf-8-sig").splitlines()))
    for row, lesion in zip(rows, json.loads((tmp_path / "result.json").read_bytes())["lesions"], strict=True):
        flat = {key: value for key, value in lesion.items() if not isinstance(value, dict | list)}
        assert {key: row[key] for key in flat} == {key: "" if v is None else str(v) for key, v in flat.items()}


@pytest.mark.parametrize(("axes", "flips"), [((0, 1, 2), ()), ((2, 0, 1), (0, 2))])
def test_segmentation_keeps_inputs_voxel_order_and_shear(axes, flips, tmp_path):
    ct, result = readings.create_chest_scan_and_result(
        tilt_degrees=20, transform_ct=lambda ct: reorient_volume(ct, axes, flips)
    )
    write_bundle(build_chest_bundle(ct, result), tmp_path)
    labels = read_ct(tmp_path / "segmentation.seg.nrrd")
    assert np.allclose(labels.ijk_to_lps, ct.ijk_to_lps)
    assert np.array_equal(labels.voxels_kji > 0, ct.voxels_kji > -400)


def test_labels_above_255_are_written_as_valid_gzip(chest, tmp_path):
    ct, result = chest
    result = replace(result, nodules=tuple(replace(item, label=150 * item.label) for item in result.nodules))
    write_bundle(build_chest_bundle(ct, result), tmp_path)
    voxels = gzip.decompress((tmp_path / "segmentation.seg.nrrd").read_bytes().split(b"\n\n", 1)[1])
    assert voxels == create_label_map(ct.grid, zip((150, 300, 450), result.masks, strict=True)).voxels_kji.tobytes()


def test_rejected_nodule_is_absent_from_every_file(chest, tmp_path):
    write_bundle(build_chest_bundle(*chest, ChestReview(nodules={2: NoduleReview(accepted=False)})), tmp_path)
    assert np.unique(read_ct(tmp_path / "segmentation.seg.nrrd").voxels_kji).tolist() == [0, 1, 3]
    assert not any(b"Nodule 2" in data for data in read_files(tmp_path).values())


def test_case_without_lesions_is_written(chest, tmp_path):
    ct, result = chest
    write_bundle(build_chest_bundle(ct, replace(result, nodules=(), masks=())), tmp_path)
    assert json.loads((tmp_path / "result.json").read_bytes())["lesions"] == []
    assert not read_ct(tmp_path / "segmentation.seg.nrrd").voxels_kji.any()


def test_overlapping_masks_are_rejected(chest, tmp_path):
    ct, result = chest
    with pytest.raises(InputError, match="Nodule 1 and Nodule 2 overlap"):
        write_bundle(build_chest_bundle(ct, replace(result, masks=(result.masks[0], *result.masks[::2]))), tmp_path)


def test_findings_of_another_scan_are_rejected(chest, liver, tmp_path):
    with pytest.raises(InputError, match="another scan"):
        write_bundle(build_chest_bundle(liver[0], chest[1]), tmp_path)


def test_without_identification_no_file_names_patient(bundle, tmp_path):
    values = [value for value in vars(readings.EXAMPLE_STUDY).values() if isinstance(value, str | date)]
    identifiers = [str(value).split("^")[0].encode() for value in values]
    write_bundle(bundle, tmp_path)
    assert all(identifier in read_files(tmp_path)["result.json"] for identifier in identifiers)
    write_bundle(bundle, tmp_path, include_identifiers=False)
    assert not [
        identifier for identifier in identifiers for data in read_files(tmp_path).values() if identifier in data
    ]


def test_deidentification_removes_review_dates(chest, tmp_path):
    review = ChestReview(comparison=FollowUpSettings(date(2031, 5, 6), date(2030, 5, 6)))
    write_bundle(build_chest_bundle(*chest, review), tmp_path, include_identifiers=False)
    assert b"-05-06" not in (tmp_path / "result.json").read_bytes()


def test_file_name_that_is_not_unicode_does_not_stop_export(chest, tmp_path):
    ct, result = chest
    write_bundle(
        build_chest_bundle(ct, replace(result, study=replace(ct.study, source_name="M\udcfcller.nrrd"))), tmp_path
    )
    assert json.loads((tmp_path / "result.json").read_bytes())["study"]["source_name"] == "M?ller.nrrd"


def test_paths_of_source_are_never_stored(chest, tmp_path):
    ct, result = chest
    write_bundle(
        build_chest_bundle(ct, replace(result, study=replace(ct.study, dicom_files=("/ward/1.dcm",)))), tmp_path
    )
    assert not any(b"/ward" in data for data in read_files(tmp_path).values())


@pytest.mark.parametrize(("step", "calls"), [("write_bytes", 4), ("replace", 10)], ids=["full disk", "locked file"])
def test_failed_write_preserves_existing_result(step, calls, chest, tmp_path, monkeypatch):
    write_bundle(build_chest_bundle(*chest, ChestReview(nodules={2: NoduleReview(accepted=False)})), tmp_path)
    initial_files, bundle, original = read_files(tmp_path), build_chest_bundle(*chest), getattr(Path, step)
    for failing_index in range(calls):
        outcomes = iter([False] * failing_index + [True])

        def fail_once(*arguments, outcomes=outcomes):
            if next(outcomes, False):
                raise OSError(errno.ENOSPC, "No space left on device")
            return original(*arguments)

        monkeypatch.setattr(Path, step, fail_once)
        with pytest.raises(OSError, match="No space"):
            write_bundle(bundle, tmp_path)
        assert read_files(tmp_path) == initial_files


def test_result_json_is_removed_first_and_written_last(chest, tmp_path, monkeypatch):
    write_bundle(build_chest_bundle(*chest), tmp_path)
    original, record_states = Path.replace, []

    def record_state(source, target):
        original(source, target)
        record_states.append((tmp_path / "result.json").exists())

    monkeypatch.setattr(Path, "replace", record_state)
    write_bundle(build_chest_bundle(*chest), tmp_path)
    assert record_states == [False] * 11 + [True]


def test_abandoned_staging_directory_is_removed(chest, tmp_path):
    (tmp_path / ".lesioncad-writing-x").mkdir()
    (tmp_path / ".lesioncad-writing-x" / "report.html").write_text("half")
    write_bundle(build_chest_bundle(*chest), tmp_path)
    assert not list(tmp_path.glob(".lesioncad-writing*"))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-cmd", "@SUM(A1)", "\t=1", " =1", "\uff1d1"])
def test_csv_escapes_formulas_but_not_numbers(text):
    lines = encode_csv([{"text": text, "hu": -620.5, "unknown": None}]).decode("utf-8-sig").splitlines()
    assert list(csv.reader(lines))[1] == [f"'{text}", "-620.5", ""]
