import math
import shutil

import numpy as np
import pytest
from PIL import Image

from lesioncad.cli.main import main
from lesioncad.datasets.importers.writer import DatasetWriter
from lesioncad.datasets.manifest import read_cases
from lesioncad.evaluation import lung_detection
from lesioncad.images.volume import Volume, create_label_map
from lesioncad.io.csv_tables import read_csv_table
from lesioncad.lung.detection import candidates as detection_candidates
from lesioncad.models.store import SHIPPED_MODEL_DIRECTORY, ModelStore
from lesioncad.phantoms.abdomen import create_abdomen_phantom
from lesioncad.phantoms.chest import create_chest_phantom
from lesioncad.phantoms.neck import create_neck_phantom
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid, reorient_volume

HEADER = "id,patient,split,input,truth"


@pytest.fixture
def write_volume(tmp_path):
    return DatasetWriter(tmp_path).write_volume


@pytest.fixture
def nodules(tmp_path, write_volume):
    """Three seed points for one sphere, the last in air. Two readers segmented it exactly, and a third too large."""
    grid = create_scan_grid((20, 40, 40), (1.25, 0.7, 0.7))
    sphere, larger_sphere = (
        create_ellipsoid_mask(grid, (0, 0, 0), [diameter_mm] * 3).voxels_kji for diameter_mm in (10, 14)
    )
    write_volume("ct.nrrd", Volume(np.where(sphere, 30, -850).astype(np.int16), grid.ijk_to_lps))
    write_volume(
        "readers.nrrd",
        reorient_volume(Volume((3 * sphere + 4 * larger_sphere).astype(np.uint8), grid.ijk_to_lps), (2, 0, 1), (0,)),
    )
    rows = [("a", "1 1 0", "1 1 2"), ("b", "", "1 1 1"), ("c", "11 11 0", "5 4 4")]
    lines = [f"{name},{name},val,ct.nrrd,readers.nrrd,3,{point},{rating}" for name, point, rating in rows]
    return write_lines(tmp_path / "cases.csv", f"{HEADER},readers,point,spiculation", *lines)


def write_lines(table, *lines):
    table.write_text("\n".join(lines))
    return table


def run_evaluation(task, table, *options):
    assert main(["evaluate", task, table, "-o", table.with_name("out"), *options]) == 0
    return {row["figure"]: row for row in read_csv_table(table.with_name("out") / "figures.csv", "figure")}


def get_metric(metric_rows, name):
    (match,) = (row for title, row in metric_rows.items() if title == name or title.startswith(f"{name}, of"))
    return float(match["value"])


def test_rejected_seed_point_scores_zero_and_records_the_error(nodules, capsys):
    metric_rows = run_evaluation("nodule", nodules, "--method", "mem")
    cases = read_csv_table(nodules.with_name("out") / "by-case.csv")
    assert [float(case["dice"]) for case in cases] == pytest.approx([1, 1, 0], abs=0.03)
    assert "not on a nodule" in cases[2]["refusal"]
    assert get_metric(metric_rows, "Dice") == pytest.approx(2 / 3, abs=0.03)
    assert get_metric(metric_rows, "Dice among the readers") == pytest.approx(
        (1 + 2 * 2 * 10**3 / (10**3 + 14**3)) / 3, abs=0.03
    )
    assert "Malignancy rating AUC" not in metric_rows
    assert "3 nodules of 3 patients; 1 refused" in capsys.readouterr().out
    assert {file.name for file in nodules.with_name("out").glob("*.png")} >= {"dice.png", "spiculated-roc.png"}


def test_a_recorded_dice_replaces_those_measured_on_other_cases(nodules, capsys):
    assert main(["evaluate", "nodule", nodules, "-o", nodules.with_name("out"), "--record"]) == 2
    assert "--models" in capsys.readouterr().err
    model_directory = shutil.copytree(
        SHIPPED_MODEL_DIRECTORY / "nodule-outline", nodules.parent / "own/nodule-outline"
    ).parent
    metric_rows = run_evaluation("nodule", nodules, "--method", "mem", "--models", model_directory, "--record")
    card = ModelStore(model_directory).load_card("nodule-outline")
    assert card.figures == {"dice_mem": round(get_metric(metric_rows, "Dice"), 3)}
    assert card.measured_on == "3 cases of 3 patients, in the split val"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("c,val,ct.nrrd", "c,val,gone.nrrd", "does not exist"),
        ("readers.nrrd", "shifted.nrrd", "not on the scan's grid"),
        ("1 1 0", "1 1", "point has 2 numbers"),
        (",val,", ",train,", "no case in the split"),
    ],
)
def test_invalid_table_stops_the_run(nodules, write_volume, capsys, old, new, cause):
    grid = create_scan_grid((20, 40, 40), (1.25, 0.7, 0.7))
    write_volume(
        "shifted.nrrd",
        Volume(np.ones(grid.shape_kji, np.uint8), grid.create_subgrid((0, 2, 0), grid.shape_kji).ijk_to_lps),
    )
    write_lines(nodules, nodules.read_text().replace(old, new))
    assert main(["evaluate", "nodule", nodules, "-o", nodules.with_name("out"), "--method", "mem"]) == 2
    assert cause in capsys.readouterr().err


def test_a_rerun_leaves_no_plot_of_the_last_run_and_keeps_the_users_files(nodules):
    run_evaluation("nodule", nodules, "--method", "mem")
    write_lines(nodules.with_name("out") / "notes.csv", "mine")
    write_lines(nodules, nodules.read_text().replace("spiculation", "unused"))
    run_evaluation("nodule", nodules, "--method", "mem")
    names = {file.name for file in nodules.with_name("out").iterdir()}
    assert "notes.csv" in names
    assert "spiculated-roc.png" not in names
    assert (nodules.with_name("out") / "previous-1" / "spiculated-roc.png").exists()


def test_output_directory_with_unrelated_files_is_rejected(nodules, capsys):
    assert main(["evaluate", "nodule", nodules, "-o", nodules.parent]) == 2
    assert "other files" in capsys.readouterr().err


def test_segmentation_comparison_has_a_row_for_every_method(nodules):
    output_directory = nodules.with_name("out")
    assert main(["compare", "outlines", nodules, "-o", output_directory]) == 0
    aom, clustering = (read_csv_table(output_directory / name, "method") for name in ("aom.csv", "clustering.csv"))
    assert [row["method"] for row in aom] == ["Fixed threshold", "Plain snake", "Improved snake", "Network"]
    assert [row["method"] for row in clustering] == ["FCM", "FLICM", "MEM"]
    assert min(float(row["smooth"]) for row in aom) > 0.75
    assert {float(row["spiculated"]) for row in aom} == {0}
    assert [float(row["dice less mem's"]) for row in clustering[:2]] == pytest.approx([0, 0], abs=0.05)


def test_detections_are_counted_as_luna16_counts_them(tmp_path):
    table = write_lines(tmp_path / "cases.csv", HEADER, "s,s,val,s,s")
    findings = ["s,4,0 0 0,20", "s,3,50 0 0,4", "s,2,100 0 0,6", "other,4,0 50 0,6"]
    write_lines(tmp_path / "findings.csv", "id,readers,centre,diameter_mm", *findings)
    write_lines(tmp_path / "ignored.csv", "id,centre,diameter_mm", "s,150 0 0,-1")
    scores_by_l_mm = {9.9: 0.9, 1: 0.8, 53.1: 0.7, 102.9: 0.6, 154.9: 0.5, 155.1: 0.4}
    detections = [((l_mm, 0, 0), score) for l_mm, score in scores_by_l_mm.items()]
    hit_scores, false_scores = lung_detection.match_detections(
        detections, lung_detection.read_reference_findings(table, read_cases(table, None))["s"]
    )
    assert hit_scores == [0.9, -math.inf]
    assert false_scores == [0.7, 0.4]


def test_chest_tasks_score_seeded_segmentation_and_detection(tmp_path, write_volume, monkeypatch):
    phantom = create_chest_phantom(spacing_kji_mm=(2.5, 1.2, 1.2))
    write_volume("ct.nrrd", phantom.ct)
    write_volume("truth.nrrd", create_label_map(phantom.ct.grid, enumerate(phantom.masks, 1)))
    findings = [
        f"s,{label},{' '.join(map(str, nodule.centre_lps_mm))},{nodule.diameter_mm}"
        for label, nodule in enumerate(phantom.nodules, 1)
    ]
    write_lines(tmp_path / "findings.csv", "id,label,centre,diameter_mm", *findings)
    table = write_lines(tmp_path / "cases.csv", HEADER, "s,s,val,ct.nrrd,truth.nrrd")
    assert get_metric(run_evaluation("chest-clicks", table, "--method", "gvf-snake"), "Lowest Dice") > 0.7
    candidates = [
        detection_candidates.Candidate(point, score)
        for point, score in zip(phantom.points_lps_mm, (0.9, 0.6, 0.2), strict=True)
    ]
    match = detection_candidates.CandidateDetections(
        candidates=candidates, default_threshold=0.5, lungs_partly_covered=False
    )
    monkeypatch.setattr("lesioncad.lung.analysis.find_candidates", lambda *_: match)
    metric_rows = run_evaluation("chest", table, "--method", "mem")
    assert get_metric(metric_rows, "Sensitivity") == pytest.approx(2 / 3)
    assert get_metric(metric_rows, "False positives a scan") == 0
    assert (tmp_path / "out" / "froc.png").exists()


def test_liver_task_reports_overlap_and_surface_distances(tmp_path, write_volume):
    phantom = create_abdomen_phantom()
    write_volume("ct.nrrd", phantom.ct)
    write_volume(
        "truth.nrrd",
        create_label_map(phantom.ct.grid, [(1, phantom.liver_mask), *((2, mask) for mask in phantom.masks)]),
    )
    metric_rows = run_evaluation(
        "liver", write_lines(tmp_path / "cases.csv", HEADER, "s,s,,ct.nrrd,truth.nrrd"), "--split", "all"
    )
    assert get_metric(metric_rows, "Liver Dice") > 0.8
    assert get_metric(metric_rows, "Liver ASD (mm)") < get_metric(metric_rows, "Liver MSD (mm)")


@pytest.mark.parametrize(("task", "unit"), [("thyroid", "2 outlines"), ("thyroid-auto", "1 images")])
def test_thyroid_tasks_score_each_box_or_each_image(tmp_path, capsys, task, unit):
    neck = create_neck_phantom()
    Image.fromarray(neck.frame_yx).save(tmp_path / "us.png")
    Image.fromarray(neck.mask_yx).save(tmp_path / "truth.png")
    rows = [f"{name},p,val,us.png,truth.png,{tirads}" for name, tirads in [("a", "2"), ("b", "5")]]
    assert (
        get_metric(run_evaluation(task, write_lines(tmp_path / "cases.csv", f"{HEADER},tirads", *rows)), "Dice") > 0.6
    )
    assert unit in capsys.readouterr().out
