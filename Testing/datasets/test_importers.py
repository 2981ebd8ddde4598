import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813
from PIL import Image

from lesioncad.cli.main import main
from lesioncad.datasets.ground_truth import compute_consensus_mask, read_labelled_ct, unpack_reader_masks
from lesioncad.datasets.importers.writer import build_identity_columns
from lesioncad.datasets.labels import parse_thyroid_label
from lesioncad.datasets.manifest import read_cases
from lesioncad.datasets.thyroid import read_labelled_frame
from lesioncad.evaluation.metrics import compute_dice
from lesioncad.images.masks import compute_mask_dice
from lesioncad.images.volume import Volume
from lesioncad.io.csv_tables import read_csv_table
from lesioncad.io.ct import read_ct
from Testing.helpers.dicom_files import write_dicom_series
from Testing.helpers.geometry import create_scan_grid

SERIES_UID = "1.2.3.4"


@pytest.fixture
def source_directory(tmp_path):
    (directory := tmp_path / "Öffentlich").mkdir()
    return directory


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


def format_square_roi(z_mm, first, last, is_inclusion=True):
    ring = [(first, x) for x in range(first, last)] + [(y, last) for y in range(first, last)]
    ring += [(first + last - y, first + last - x) for y, x in ring]
    points = "".join(f"<edgeMap><xCoord>{x + 10}</xCoord><yCoord>{y}</yCoord></edgeMap>" for y, x in ring)
    return (
        f"<roi><imageZposition>{z_mm}</imageZposition><inclusion>{str(is_inclusion).upper()}</inclusion>{points}</roi>"
    )


def write_lidc(directory, rois_by_reader):
    grid = create_scan_grid((5, 40, 40))
    ct = Volume(np.full(grid.shape_kji, -800), grid.ijk_to_lps)
    write_dicom_series(directory / "a" / "b", ct, PatientID="../P 1", SeriesInstanceUID=SERIES_UID)
    write_xml(directory / "069.xml", rois_by_reader)


def write_xml(file, rois_by_reader):
    sessions = "".join(
        f"<readingSession><unblindedReadNodule><characteristics><malignancy>{reader + 1}</malignancy>"
        f"</characteristics>{rois}</unblindedReadNodule></readingSession>"
        for reader, rois in enumerate(rois_by_reader)
    )
    header = f"<ResponseHeader><SeriesInstanceUid>{SERIES_UID}</SeriesInstanceUid></ResponseHeader>"
    file.write_text(f'<LidcReadMessage xmlns="http://www.nih.gov">{header}{sessions}</LidcReadMessage>')


def write_nifti(file, voxels, spacing_mm=(0.8, 0.8, 2.5)):
    file.parent.mkdir(parents=True, exist_ok=True)
    image = sitk.GetImageFromArray(voxels.astype(np.int16))
    image.SetSpacing(spacing_mm)
    sitk.WriteImage(image, file)


def create_liver_labels():
    labels = np.zeros((6, 20, 20), int)
    labels[1:5, 2:15, 3:12], labels[2:4, 5:9, 5:9] = 1, 2
    return labels


def test_lidc_masks_exclude_contour_pixels_and_holes(source_directory, output_directory):
    with_hole = format_square_roi(0, 13, 15, is_inclusion=False) + format_square_roi(0, 10, 20)
    write_lidc(
        source_directory,
        [format_square_roi(0, 10, 20) + format_square_roi(2, 12, 16), format_square_roi(0, 12, 22), with_hole],
    )
    (source_directory / "radiograph.xml").write_text("<IdriReadMessage/>")
    assert main(["import", "lidc", source_directory, "-o", output_directory]) == 0
    (case,) = read_cases(output_directory / "nodules" / "cases.csv", None)
    ct, truth = read_labelled_ct(case)
    reader_masks = unpack_reader_masks(case, truth)
    assert [mask.sum() for mask in reader_masks] == [81 + 9, 81, 81 - 9]
    assert reader_masks[0][3, 13:16, 23:26].all()
    assert case.id == "___P_1-1"
    assert case.parse_numbers("malignancy") == [1, 2, 3]
    assert compute_consensus_mask(case, reader_masks)[
        tuple(ct.grid.map_lps_to_kji(case.parse_numbers("point")).round().astype(int))
    ]


def test_a_lidc_scan_without_nodules_is_kept_as_a_negative(source_directory, output_directory):
    write_lidc(source_directory, [])
    assert main(["import", "lidc", source_directory, "-o", output_directory]) == 0
    assert not read_ct(read_cases(output_directory / "chest" / "cases.csv", None)[0].truth_path).voxels_kji.any()
    assert read_csv_table(output_directory / "chest" / "findings.csv") == []


@pytest.mark.parametrize(("z_mm", "second_z_mm", "cause"), [(1, 1, "on no image"), (0, 2, "XML files differ")])
def test_ambiguous_lidc_marks_are_rejected(source_directory, output_directory, capsys, z_mm, second_z_mm, cause):
    write_lidc(source_directory, [format_square_roi(z_mm, 10, 20)])
    write_xml(source_directory / "again.xml", [format_square_roi(second_z_mm, 10, 20)])
    assert main(["import", "lidc", source_directory, "-o", output_directory]) == 2
    assert cause in capsys.readouterr().err


def test_real_lidc_sample_matches_the_published_masks_and_ratings(real_data, source_directory, output_directory):
    name = "LIDC-IDRI-0006"
    shutil.copytree(real_data / "chest" / name, source_directory / name, copy_function=shutil.copyfile)
    shutil.copyfile(real_data / "chest" / f"{name}.xml", source_directory / "any.xml")
    assert main(["import", "lidc", source_directory, "-o", output_directory]) == 0
    (imported_case,) = read_cases(output_directory / "nodules" / "cases.csv", None)
    (published_data,) = (case for case in read_cases(real_data / "nodules" / "cases.csv", None) if case.patient == name)
    readers = []
    for case in (imported_case, published_data):
        _, truth = read_labelled_ct(case)
        readers.append(
            sorted(map(truth.replace_voxels, unpack_reader_masks(case, truth)), key=lambda mask: mask.voxels_kji.sum())
        )
    assert [compute_mask_dice(*pair) for pair in zip(*readers, strict=True)] == [1, 1, 1, 1]
    assert sorted(imported_case.parse_numbers("spiculation")) == sorted(published_data.parse_numbers("spiculation"))
    published, imported = (
        read_ct(directory / "chest" / f"{name}-nodules.nrrd").to_canonical_orientation()
        for directory in (real_data, output_directory)
    )
    assert compute_dice(published.voxels_kji > 0, imported.voxels_kji > 0) == 1
    assert [row["readers"] for row in read_csv_table(output_directory / "chest" / "findings.csv")] == [
        "1",
        "4",
        "2",
        "1",
    ]


def test_lits_labels_take_their_scans_geometry_and_placeholder_spacing_is_left_out(source_directory, output_directory):
    for number, spacing_mm in [(3, (0.8, 0.8, 2.5)), (30, (1, 1, 1))]:
        write_nifti(source_directory / "batch 1" / f"volume-{number}.nii", create_liver_labels() * 50, spacing_mm)
        write_nifti(source_directory / "labels" / f"segmentation-{number}.nii.gz", create_liver_labels(), (1, 1, 1))
    write_nifti(source_directory / "volume-7.nii", create_liver_labels())
    assert main(["import", "lits", source_directory, "-o", output_directory]) == 0
    (case,) = read_cases(output_directory / "liver" / "cases.csv", None)
    ct, truth = read_labelled_ct(case)
    np.testing.assert_array_equal(ct.voxels_kji, 50 * truth.voxels_kji.astype(int))
    left_out = (output_directory / "left-out.txt").read_text("utf-8")
    assert "volume-30.nii: Its voxel size" in left_out
    assert "no segmentation-7" in left_out


def test_the_decathlon_gives_livers_and_lung_tumours_and_names_other_tasks(source_directory, output_directory):
    for name, labels in [
        ("Liver", create_liver_labels()),
        ("Lung", create_liver_labels() == 2),
        ("Spleen", create_liver_labels() > 0),
    ]:
        pair = {"image": f"./imagesTr/{name.lower()}_1.nii.gz", "label": f"./labelsTr/{name.lower()}_1.nii.gz"}
        write_nifti(source_directory / name / pair["image"], labels * 100)
        write_nifti(source_directory / name / pair["label"], labels)
        (source_directory / name / "dataset.json").write_text(
            json.dumps({"name": name, "numTraining": 1, "training": [pair]})
        )
    assert main(["import", "decathlon", source_directory, "-o", output_directory]) == 0
    assert [case.id for case in read_cases(output_directory / "liver" / "cases.csv", None)] == ["liver_1"]
    ct, truth = read_labelled_ct(*read_cases(output_directory / "nodules" / "cases.csv", None))
    assert ct.voxels_kji[truth.voxels_kji > 0].tolist() == [100] * 32
    assert "'Spleen'" in (output_directory / "left-out.txt").read_text("utf-8")


def test_ddti_separates_nodules_and_skips_a_corrupt_image(source_directory, output_directory):
    corners = [[(10, 10), (40, 10), (40, 30), (10, 30)], [(60, 10), (90, 10), (90, 40)]]
    drawing = json.dumps([{"points": [{"x": x, "y": y} for x, y in polygon]} for polygon in corners])
    marks = "".join(f"<mark><image>{k}</image><svg>{svg}</svg></mark>" for k, svg in [(1, drawing), (2, drawing[:50])])
    (source_directory / "8.xml").write_text(f"<case><tirads>4b</tirads><margins>=1+1</margins>{marks}</case>")
    for k in (1, 2):
        Image.new("RGB", (100, 60)).save(source_directory / f"8_{k}.jpg")
    assert main(["import", "ddti", source_directory, "-o", output_directory]) == 0
    first, second = read_cases(output_directory / "thyroid" / "cases.csv", None)
    assert [first.id, second.id] == ["8_1-1", "8_1-2"]
    assert second.patient == "8"
    assert parse_thyroid_label(first, biopsy_labels=False) is True
    assert read_labelled_frame(first).nodule_mask[10:31, 10:41].all()
    assert first.columns["margins"] == "'=1+1"
    assert "8_2.jpg" in (output_directory / "left-out.txt").read_text("utf-8")


def test_real_ddti_sample_matches_the_published_mask_and_descriptors(real_data, source_directory, output_directory):
    for file in ("2.xml", "images/2_1.jpg"):
        shutil.copy(real_data / "thyroid" / file, source_directory)
    assert main(["import", "ddti", source_directory, "-o", output_directory]) == 0
    (imported_case,), published_data = (
        read_cases(directory / "thyroid" / "cases.csv", None) for directory in (output_directory, real_data)
    )
    assert (
        compute_dice(read_labelled_frame(imported_case).nodule_mask, read_labelled_frame(published_data[0]).nodule_mask)
        > 0.99
    )
    assert list(imported_case.columns) == list(published_data[0].columns)
    assert list(imported_case.columns.values())[-5:] == list(published_data[0].columns.values())[-5:]


def test_tn3k_keeps_its_own_split_and_gives_a_diagnosis_only_to_a_lone_nodule(source_directory, output_directory):
    single_mask = np.zeros((60, 100), np.uint8)
    single_mask[11:30, 13:40] = 255
    for subset, mask in [("trainval", single_mask), ("test", single_mask | single_mask[::-1, ::-1])]:
        for kind in ("image", "mask"):
            (source_directory / "tn3k" / f"{subset}-{kind}").mkdir(parents=True)
            Image.fromarray(mask).save(source_directory / "tn3k" / f"{subset}-{kind}" / "0000.jpg")
        (source_directory / "tn3k" / f"label4{subset}.csv").write_text("0000.jpg,1\r\n")
    assert main(["import", "tn3k", source_directory, "-o", output_directory]) == 0
    table = output_directory / "thyroid" / "cases.csv"
    (single_case,), pair = read_cases(table, "train"), read_cases(table, "val")
    np.testing.assert_array_equal(read_labelled_frame(single_case).nodule_mask, single_mask > 0)
    assert [parse_thyroid_label(case, True) for case in (single_case, *pair)] == [True, None, None]


@pytest.mark.parametrize("layout", ["lidc", "lits", "decathlon", "ddti", "tn3k"])
def test_directory_of_another_layout_is_rejected_without_output(layout, source_directory, output_directory, capsys):
    assert main(["import", layout, source_directory, "-o", output_directory]) == 2
    assert "holds no" in capsys.readouterr().err
    assert not output_directory.exists()


def test_an_import_never_replaces_a_table(source_directory, tmp_path, capsys):
    assert main(["import", "lits", source_directory, "-o", tmp_path]) == 2
    assert "not empty" in capsys.readouterr().err


def test_about_a_quarter_of_the_patients_go_to_val():
    assert (
        200
        < sum(build_identity_columns("", f"LIDC-IDRI-{number:04}")["split"] == "val" for number in range(1000))
        < 300
    )


def test_importing_needs_neither_torch_nor_the_plotting_libraries():
    modules = ", ".join(f"lesioncad.datasets.importers.{name}" for name in ("lidc", "decathlon", "ddti", "tn3k"))
    code = f"import sys, {modules}; sys.exit(bool({{'torch', 'matplotlib', 'sklearn'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
