"""A panel, the command line and the API write the same `result.json` for the same input."""

import json
from dataclasses import replace

import pytest
import SimpleITK as sitk
import slicer
from PIL import Image

import lesioncad
from lesioncad.cli.main import main
from lesioncad.liver.analysis import measure_liver
from lesioncad.liver.review import LesionReview, LiverReview
from lesioncad.lung.review import ChestReview, NoduleReview, Setting
from Testing.slicer_host.user import PanelDriver
from Testing.slicer_modules.liver_cases import create_liver_case, get_abdomen_phantom
from Testing.slicer_modules.nodule_cases import PHANTOM_NODULES, get_chest_phantom
from Testing.slicer_modules.thyroid_cases import add_frames_volume, get_neck_phantom


def load_ct(ct, directory):
    """Write `ct` to a file, and load that with Slicer's own reader. Return the file and the node."""
    canonical_ct, file = ct.to_canonical_orientation(), directory / "scan.nrrd"
    image = sitk.GetImageFromArray(canonical_ct.voxels_kji.copy())
    image.SetSpacing(canonical_ct.ijk_to_lps.diagonal()[:3].tolist())
    image.SetOrigin(canonical_ct.ijk_to_lps[:3, 3].tolist())
    sitk.WriteImage(image, file)
    return file, slicer.modules.volumes.logic().AddArchetypeVolume(str(file), file.name, 0)


def read_rounded_result(directory):
    """Read `result.json` with rounded floats, because the two readers' slice positions differ in their last bits."""
    return json.loads((directory / "result.json").read_text(), parse_float=lambda text: round(float(text), 8))


def prepare_nodule_case(directory):
    point = PHANTOM_NODULES[1].centre_lps_mm
    return "NoduleCAD", *load_ct(get_chest_phantom().ct, directory), [[point]], ["--point", *point]


def prepare_liver_case(directory):
    return "LiverSeg", *load_ct(get_abdomen_phantom().ct, directory), [], []


def prepare_thyroid_case(directory):
    Image.fromarray(get_neck_phantom().frame_yx).save(file := directory / "scan.png")
    box = get_neck_phantom().box_xyxy
    return "ThyroidUS", file, add_frames_volume(get_neck_phantom().frame_yx[None], file.name), [[box]], ["--box", *box]


@pytest.mark.parametrize(
    ("command", "prepare_case"),
    [("nodule", prepare_nodule_case), ("liver", prepare_liver_case), ("thyroid", prepare_thyroid_case)],
)
def test_panel_export_equals_command_line_result(command, prepare_case, tmp_path):
    module, file, volume, prompts, options = prepare_case(tmp_path)
    assert main([command, *map(str, (file, "-o", tmp_path / "command", *options))]) == 0
    logic = PanelDriver(module).logic
    report = logic.run(logic.export(logic.process(volume, *prompts), tmp_path / "panel"))
    assert read_rounded_result(report.parent) == read_rounded_result(tmp_path / "command")


def test_edited_and_reviewed_liver_is_the_same_in_panel_and_api(liver_user, tmp_path):
    phantom, logic = get_abdomen_phantom(), liver_user.logic
    file, volume = load_ct(phantom.ct, tmp_path)
    known_masks, missed_point = phantom.masks[:2], phantom.points_lps_mm[2]

    case = create_liver_case(liver_user, volume, phantom.liver_mask, known_masks)
    logic.changeLesion(case, 3, benign=True)
    logic.changeReview(case, hepatocellular_carcinoma=True, confirmed=True)
    logic.run(logic.removeLesion(case, 3))
    logic.changeLesion(case, logic.run(logic.addTumour(case, missed_point)), benign=True)
    report = logic.run(logic.export(case, tmp_path / "panel"))

    ct = lesioncad.read_ct(file)
    result = measure_liver(ct, phantom.liver_mask, dict(enumerate(known_masks, 2)), case.findings.cards)
    review = LiverReview({3: LesionReview(benign=True)}, hepatocellular_carcinoma=True, confirmed=True)
    reading = lesioncad.LiverReading(ct, result).reviewed(review).edited([missed_point], remove=[3])
    reading.reviewed(replace(reading.review, lesions={4: LesionReview(benign=True)})).save(tmp_path / "api")

    record = read_rounded_result(report.parent)
    assert record == read_rounded_result(tmp_path / "api")
    assert record["provisional"]
    assert record["reader_changes"] == ["Lesion 3: removed.", "Lesion 4: added.", "Lesion 4: marked benign."]


def test_extended_and_reviewed_chest_is_the_same_in_panel_and_api(tmp_path):
    file, volume = load_ct(get_chest_phantom().ct, tmp_path)
    first_point, second_point = (nodule.centre_lps_mm for nodule in PHANTOM_NODULES[:2])

    logic = PanelDriver("NoduleCAD").logic
    case = logic.process(volume, [first_point])
    logic.changeLesion(case, logic.run(logic.addNodule(volume, second_point)), suspected_cancer=True)
    logic.changeReview(case, setting=Setting.SCREENING, confirmed=True)
    report = logic.run(logic.export(case, tmp_path / "panel"))

    nodule_reviews = {2: NoduleReview(accepted=True, suspected_cancer=True)}
    review = ChestReview(Setting.SCREENING, nodules=nodule_reviews, confirmed=True)
    lesioncad.analyse_chest(file, [first_point, second_point]).reviewed(review).save(tmp_path / "api")

    assert read_rounded_result(report.parent) == read_rounded_result(tmp_path / "api")
