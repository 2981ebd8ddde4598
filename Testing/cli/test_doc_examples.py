"""The documentation's examples run as printed. Known lesions replace the two slow networks."""

import shlex
from pathlib import Path

import pytest
from PIL import Image

import lesioncad
from lesioncad.cli.main import main
from lesioncad.lung import analysis
from lesioncad.lung.detection import candidates as detection_candidates
from Testing.cli.scans import load_result_json, read_csv_rows, write_volume
from Testing.helpers.dicom_files import write_dicom_series
from Testing.helpers.doc_examples import (
    NODULE_CENTRES_LPS_MM,
    create_abdomen,
    create_chest_ct,
    create_thyroid_frame,
    extract_code_blocks,
    find_page,
    find_python_pages,
)
from Testing.helpers.ultrasound_files import create_region_item, write_ultrasound_dicom

COMMAND_PAGE = find_page("command-line.md")
COMMANDS = [
    shlex.split(line)[1:]
    for block in extract_code_blocks(COMMAND_PAGE, "sh")
    for line in block.replace("\\\n", " ").splitlines()
    if line.startswith("lesioncad ") and "--scheduler" not in line  # test_batch_workers.py starts a cluster.
]


@pytest.fixture(scope="module")
def input_directories(tmp_path_factory):
    """Two working directories: `ct/` is an abdomen in the one, and a chest in the other."""
    liver_directory, directory = tmp_path_factory.mktemp("liver"), tmp_path_factory.mktemp("inputs")
    write_dicom_series(liver_directory / "ct", create_abdomen()[0])
    for name, study_date in {"ct": "20250131", "ct-2024": "20240131", "ct-2025": "20250131"}.items():
        write_dicom_series(directory / name, create_chest_ct(), StudyDate=study_date)
    frame = create_thyroid_frame()
    Image.fromarray(frame).save(directory / "image.png")
    for name in ("image.dcm", "across.dcm", "along.dcm"):
        calibration = create_region_item((0, 0, frame.shape[1] - 1, frame.shape[0] - 1), 0.08)
        write_ultrasound_dicom(directory / name, frame[None], [calibration], StudyInstanceUID="1.2.3")
    return liver_directory, directory


@pytest.fixture
def enter_directory(input_directories, tmp_path, monkeypatch):
    """Return a function that enters a fresh working directory with the inputs for an example's source text."""
    candidates = [detection_candidates.Candidate(centre, 0.9) for centre in NODULE_CENTRES_LPS_MM]
    monkeypatch.setattr(
        analysis, "find_candidates", lambda *_: detection_candidates.CandidateDetections(candidates, 0.5, False)
    )
    monkeypatch.setattr("lesioncad.liver.segmentation.cascade.segment_liver", lambda *_: create_abdomen()[1:])

    def enter_new_directory(source):
        (directory := tmp_path / str(len([*tmp_path.iterdir()]))).mkdir()
        is_liver = "analyse_liver" in source or source.startswith("liver")
        for path in input_directories[0 if is_liver else 1].iterdir():
            (directory / path.name).symlink_to(path)
        monkeypatch.chdir(directory)

    return enter_new_directory


def save_chest_result(scan, output_directory):
    lesioncad.analyse_chest(scan, NODULE_CENTRES_LPS_MM, method="mem").save(output_directory)


@pytest.mark.parametrize("page", find_python_pages(needs_slicer=False), ids=lambda page: page.name)
def test_python_examples_run(page, enter_directory, capsys):
    ct = create_chest_ct()
    namespace = {"hu_kji": ct.voxels_kji, "ijk_to_lps": ct.ijk_to_lps, "frame_yx": create_thyroid_frame()}
    for source in extract_code_blocks(page, "python"):
        enter_directory(source)
        if "out/case-1" in source:
            save_chest_result("ct", "out/case-1")
        exec(compile(source, page, "exec"), namespace)
        output = capsys.readouterr().out.strip()
        assert bool(output) == ("print(" in source)
        assert output != "None"


@pytest.mark.parametrize("arguments", COMMANDS, ids=lambda arguments: " ".join(arguments[:6]))
def test_command_examples_run(arguments, enter_directory):
    enter_directory(arguments[0])
    if "--prior-result" in arguments:
        save_chest_result("ct-2024", "out-2024")
    assert main(arguments) == 0
    assert load_result_json(Path(arguments[arguments.index("-o") + 1]))["lesions"]


def test_review_file_example_is_applied(enter_directory):
    enter_directory("nodule")
    (text,) = extract_code_blocks(COMMAND_PAGE, "json")
    Path("review.json").write_text(text)
    assert main(shlex.split("nodule ct-2025 -o out --method mem --prior ct-2024 --review review.json")) == 0
    first, third = load_result_json(Path("out"))["lesions"]
    assert first["lobe"] == "right upper"
    assert first["density"] == "part-solid"
    assert first["prior_label"] == 3
    assert third["label"] == 3


def test_batch_table_example_runs(enter_directory, monkeypatch):
    enter_directory("batch")
    # Worker processes would not have the replaced networks.
    monkeypatch.setattr(
        "lesioncad.cli.batch.executors._run_items", lambda work, items, _: ((item, work(item)) for item in items)
    )
    (text,) = extract_code_blocks(COMMAND_PAGE, "csv")
    Path("cases.csv").write_text(text)
    write_dicom_series(Path("scans/p01"), create_chest_ct())
    write_volume(Path("scans/p02.nrrd"), create_chest_ct())
    write_volume(Path("scans/p03.nii.gz"), create_abdomen()[0])
    Path("images").mkdir()
    Path("image.png").rename("images/p04.png")
    assert main(shlex.split("batch cases.csv -o out --workers 1")) == 0
    assert [row["status"] for row in read_csv_rows(Path("out/summary.csv"))] == ["done"] * 4
