"""A thyroid exam of several images, through the command line and the API."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from PIL import Image

from lesioncad import InputError, analyse_thyroid, load_thyroid
from lesioncad.phantoms.neck import create_neck_phantom
from lesioncad.thyroid.review import NoduleReview, Review
from Testing.cli.scans import load_result_json, run_cli
from Testing.helpers.ultrasound_files import create_region_item, write_ultrasound_dicom

NECK = create_neck_phantom()
BOX = " ".join(map(str, NECK.box_xyxy))
TR4 = "--composition solid --echogenicity hypoechoic --margin smooth --foci none"
TR5_WORKSHEET = {"composition": "solid", "echogenicity": "hypoechoic", "margin": "smooth", "foci": ["punctate"]}


def write_image(path, shift_px=0, pixel_mm=0.1, **tags):
    tags = {"StudyInstanceUID": "1.2.3", "PatientID": "A", "SOPClassUID": pydicom.uid.UltrasoundImageStorage} | tags
    frames = np.roll(NECK.frame_yx, shift_px, 1)[None]
    return write_ultrasound_dicom(path, frames, [create_region_item((0, 0, 439, 359), pixel_mm)], **tags)


@pytest.fixture
def exam(tmp_path):
    (directory := tmp_path / "exam").mkdir()
    for index, pixel_mm in enumerate((0.1, 0.07, 0.12)):
        write_image(directory / f"IM{index}", index, pixel_mm)
    (directory / "notes.txt").write_text("Not an image.")
    return directory


def test_directory_gives_one_impression_with_two_biopsies(exam, tmp_path):
    review = {"nodules": {str(label): {"worksheet": TR5_WORKSHEET} for label in (1, 2, 3)}}
    (review_file := tmp_path / "review.json").write_text(json.dumps(review))
    output = exam / "out"
    for _ in range(2):  # The second run must not read the first one's files as images.
        assert run_cli("thyroid", exam, "-o", output, "--review", review_file, "--plane transverse --dicom") == 0
    result = load_result_json(output)
    assert [nodule["tirads_action"] for nodule in result["nodules"]] == ["biopsy", "follow-up", "biopsy"]
    assert [line[:9] for line in result["impression"].splitlines()[1:4]] == ["Nodule 1:", "Nodule 3:", "Nodule 2:"]
    assert result["provisional"]
    assert len((output / "lesions.csv").read_text().splitlines()) == 1 + 3
    (reference,) = pydicom.dcmread(output / "segmentation-3.dcm").ReferencedSeriesSequence
    assert reference.SeriesInstanceUID == pydicom.dcmread(exam / "IM2").SeriesInstanceUID

    assert run_cli("thyroid", exam / "IM0", "-o", output) == 0
    assert [path.name for path in output.glob("*.seg.nrrd")] == ["segmentation.seg.nrrd"]
    assert list(output.glob("previous-*/segmentation-3.seg.nrrd"))


def test_batch_row_takes_archive_with_boxes_by_file_name(exam, tmp_path):
    shutil.make_archive(tmp_path / "exam", "zip", exam)
    (table := tmp_path / "cases.csv").write_text(
        "id,task,input,image-box,plane,same-nodule\n"
        f"a,thyroid,exam.zip,IM0 {BOX}; IM2 {BOX},transverse longitudinal,yes"
    )
    assert run_cli("batch", table, "-o", tmp_path / "out") == 0
    rows = csv.DictReader((tmp_path / "out/summary-lesions.csv").read_text("utf-8-sig").splitlines())
    assert [(row["name"], row["image"]) for row in rows] == [("Nodule 1a", "1"), ("Nodule 1b", "3")]


def test_loaded_exam_equals_saved_exam(exam, tmp_path):
    review = Review({2: NoduleReview(rejected=True), 3: NoduleReview(same_nodule_as=1)}, confirmed=True)
    reading = analyse_thyroid(exam).reviewed(review)
    reading.save(tmp_path / "out", identify=False)
    loaded = load_thyroid(tmp_path / "out", sorted(exam.glob("IM*"), reverse=True))
    assert loaded.advice == reading.advice
    assert loaded.impression == reading.impression
    loaded.save(tmp_path / "again", identify=False)
    for name in ("segmentation.seg.nrrd", "segmentation-3.seg.nrrd"):
        assert (tmp_path / "again" / name).read_bytes() == (tmp_path / "out" / name).read_bytes()
    assert "IM" not in json.dumps(load_result_json(tmp_path / "out")["images"])
    with pytest.raises(InputError, match="Image 2 of the result"):
        load_thyroid(tmp_path / "out", exam / "IM0")


def test_unsearchable_image_is_skipped_and_reported(exam):
    Image.new("L", (300, 200)).save(exam / "blank.png")
    reading = analyse_thyroid(exam)
    assert len(reading.outlines) == 3
    assert "not neck ultrasound: 1 image." in reading.impression


def test_loaded_exam_keeps_its_calibration_under_a_new_review(exam, tmp_path):
    reading = analyse_thyroid(exam / "IM0", [NECK.box_xyxy], pixel_mm=0.2)
    reading.save(tmp_path / "out")
    loaded = load_thyroid(tmp_path / "out", exam / "IM0").reviewed(Review(confirmed=True))
    assert loaded.advice.nodules[0].size == reading.advice.nodules[0].size


def test_added_image_withdraws_confirmation(exam):
    first, second = (analyse_thyroid(exam / name, [NECK.box_xyxy]) for name in ("IM0", "IM1"))
    assert not first.reviewed(replace(first.review, confirmed=True)).with_image(second).review.confirmed


@pytest.mark.parametrize(
    ("prepare", "arguments", "expected_message"),
    [
        (lambda exam: write_image(exam / "other", PatientID="B"), "", "several patients or studies"),
        (lambda exam: (exam / "bad.jpg").write_text("text"), "", "bad.jpg is corrupt"),
        (lambda _exam: None, f"--box {BOX}", "--image-box"),
        (lambda _exam: None, f"--image-box IM7 {BOX}", "Use one of IM0, IM1, IM2"),
    ],
)
def test_invalid_exam_is_rejected(exam, tmp_path, capsys, prepare, arguments, expected_message):
    prepare(exam)
    assert run_cli("thyroid", exam, "-o", tmp_path / "out", arguments) == 2
    assert expected_message in capsys.readouterr().err


def test_follow_up_uses_saved_result_of_same_patient(tmp_path, capsys):
    def run_exam(name, arguments, *paths, **tags):
        image = write_image(tmp_path / f"{name}.dcm", **tags)
        options = f"--box {BOX} {TR4} --side left --pole mid --confirmed {arguments}"
        return run_cli("thyroid", image, "-o", tmp_path / name, options, *paths)

    assert run_exam("prior", "--size-mm 10 8 8") == 0
    arguments = (
        "--size-mm 12 10 8 --right-lobe-mm 50 20 18 --left-lobe-mm 50 20 18 --volume-formula brunn --prior-result"
    )
    assert run_exam("current", arguments, tmp_path / "prior", StudyInstanceUID="1.2.4") == 0
    assert load_result_json(tmp_path / "current")["impression"].splitlines() == [
        "Nodule 1, left mid: solid, hypoechoic, wider-than-tall, smooth margin; 12 x 10 x 8 mm (length x width x "
        "depth), 0.5 mL. ACR TI-RADS TR4 (4 points), follow-up indicated. Significant growth (prior 10 x 8 x 8 mm, "
        "volume +50%). ACR level unchanged.",
        "Gland: volume 17.2 mL (Brunn's formula, 0.479).",
        "Recommendation: Follow-up ultrasound at 1, 2, 3 and 5 years from the first exam.",
    ]
    report = (tmp_path / "current/report.html").read_text()
    assert "From the front" in report
    assert "95% interval" not in report
    assert run_exam("other", arguments, tmp_path / "prior", StudyInstanceUID="1.2.5", PatientID="B") == 2
    assert "another patient" in capsys.readouterr().err
