"""Writes the fixtures in this directory. Run it in a checkout of commit ef73eac: see README.md."""

import json
import runpy
import shutil
import sys
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
from PIL import Image

import lesioncad
from lesioncad.guidelines import tirads
from lesioncad.images.comparison import Comparison
from lesioncad.images.matching import Correction
from lesioncad.images.study import Study
from lesioncad.images.volume import tight
from lesioncad.liver import analysis as liver_analysis
from lesioncad.liver.findings import LiverFindings
from lesioncad.liver.review import Cut, LesionReview, LiverReview
from lesioncad.lung import analysis as lung_analysis
from lesioncad.lung.findings import ChestResult, Classifier, Method, ScanNotes
from lesioncad.lung.review import ChestReview, NoduleReview, Patient
from lesioncad.models.card import Card
from lesioncad.models.store import SHIPPED, SHIPPED_FOLDER, Models, write_card
from lesioncad.phantoms.neck import draw_neck
from lesioncad.thyroid import analysis as thyroid_analysis
from lesioncad.thyroid import review as thyroid
from lesioncad.thyroid.findings import ThyroidResult
from Testing.cli.scans import write_volume
from Testing.geometry import ellipsoid, scan_grid

OUTPUT = Path(__file__).parent
helpers = runpy.run_path(OUTPUT.parents[1] / "stored_format.py")

DATES = date(2024, 7, 1), date(2023, 7, 3)
SCORES = 0.95, 0.9, 0.8, 0.7, 0.6
CHEST_REVIEW = ChestReview(
    "screening",
    Patient(64.0, "female", True, True, "high", False, False),
    {
        1: NoduleReview(
            True, "right upper", "solid", spiculated=False, suspected_cancer=True, prior_category="3", slow_growth=True
        ),
        2: NoduleReview(True, "left lower", "part-solid", 5.0, "other pattern", True, confirmed_4x=True),
        3: NoduleReview(True, location="juxtapleural, typical of a lymph node", proven_benign=True),
        4: NoduleReview(True, density="ground-glass", cyst="multilocular, or becoming so"),
        5: NoduleReview(False),
    },
    threshold=0.55,
    confirmed=True,
    lungs_fully_covered=True,
    significant_other_finding=True,
    comparison=Comparison(*DATES, (Correction(1, 1),)),
)
PRIOR_CHEST_REVIEW = ChestReview("screening", confirmed=True, incomplete="a prior CT is awaited")
LIVER_REVIEW = LiverReview(
    {2: LesionReview(couinaud="VII"), 4: LesionReview(True, "IVa")},
    confirmed=True,
    hepatocellular_carcinoma=True,
    targets=(2, 3),
    prior_is_baseline=True,
    baseline_sum_mm=70.0,
    nadir_sum_mm=65.0,
    comparison=Comparison(*DATES, (Correction(2, 2),)),
    cut=Cut((-8.0, 0.0, 0.0), (1.0, 0.0, 0.0)),
    height_cm=172.0,
    weight_kg=70.0,
    parenchyma="fibrosis or cirrhosis",
)
PRIOR_LIVER_REVIEW = LiverReview({4: LesionReview(True)}, confirmed=True, targets=(2, 3))
WORKSHEET = tirads.Worksheet("solid", "hypoechoic", "taller-than-wide", "lobulated", ("rim", "punctate"))
LINE_SCALE = thyroid.Scale.from_line((5.0, 10.0), (5.0, 110.0), 25.0)
NECKS = draw_neck(17, 12, pixel_mm=0.25), draw_neck(21, 12, pixel_mm=0.3, seed=1)
REJECTED_BOX = 6, 62, 34, 90


def write_json(name, value):
    (OUTPUT / name).write_text(json.dumps(helpers["to_json_value"](value), indent=1) + "\n")


def create_ct(grid, background_hu, shapes_hu, name):
    """A block texture, which registers and compresses well, and shapes of uniform attenuation."""
    blocks = np.random.default_rng(0).integers(-6, 7, np.floor_divide(grid.shape_kji, (4, 8, 8))) * 10
    hu = background_hu + np.kron(blocks, np.ones((4, 8, 8), int))
    for shape, value_hu in shapes_hu:
        hu[shape.voxels_kji] = value_hu
    hu[0, 0, :2] = -1000, 1000
    study = Study(source_name=name, patient_name="Phantom^Test", patient_id="P-001", modality="CT")
    return lesioncad.Volume(hu.astype(np.int16), grid.ijk_to_lps, study)


def create_chest(name, first_mm):
    grid = scan_grid((32, 64, 64), (2.0, 1.0, 1.0))
    centres = (-15, -15, 1), (15, 15, 1), (-15, 15, -13), (15, -15, 13), (0, 0, -17)
    masks = [ellipsoid(grid, *each) for each in zip(centres, (first_mm, 14, 7, 12, 6), strict=True)]
    return create_ct(grid, -850, zip(masks, (30, -500, 30, -600, 30), strict=True), name), tuple(map(tight, masks))


def create_abdomen(name, first_mm):
    grid = scan_grid((32, 64, 64), (4.0, 2.5, 2.5))
    organ = ellipsoid(grid, (0, 0, 0), (140, 120, 100))
    centres = (-36, 0, 2), (22, 24, 2), (22, -26, -6)
    masks = [ellipsoid(grid, *each) for each in zip(centres, (first_mm, 18, 14), strict=True)]
    ct = create_ct(grid, -80, [(organ, 110), *zip(masks, (50, 50, 5), strict=True)], name)
    return ct, tight(organ), tuple(map(tight, masks))


def save_compared(name, current, prior):
    for directory, reading in ((name, current.compared_with(prior)), (f"{name}-prior", prior)):
        reading.save(OUTPUT / directory)
        path = write_volume(OUTPUT / "scans" / f"{directory}.nrrd", reading.ct)
        sitk = sys.modules["SimpleITK"]
        sitk.WriteImage(sitk.ReadImage(path), path, useCompression=True)


def create_chest_reading(name, first_mm, review):
    ct, masks = create_chest(name, first_mm)
    scored = enumerate(zip(masks, SCORES, strict=True), 1)
    nodules = tuple(lung_analysis.describe(ct, mask, label, detection_score=score) for label, (mask, score) in scored)
    cards = lung_analysis.cards(Method.MEM, Classifier.AUTO)
    result = ChestResult(nodules, masks, ct.study, ScanNotes(2.0, True, 0.437), Method.MEM, cards=cards)
    return lesioncad.ChestReading(ct, result).reviewed(review)


def create_liver_reading(name, first_mm, review):
    ct, organ, masks = create_abdomen(name, first_mm)
    result = liver_analysis.describe(ct, organ, dict(enumerate(masks, 2)), (SHIPPED.card("liver"),))
    return lesioncad.LiverReading(ct, result).reviewed(review)


def write_results():
    (OUTPUT / "scans").mkdir(exist_ok=True)
    chests = ("chest", 10, CHEST_REVIEW), ("chest-prior", 9.5, PRIOR_CHEST_REVIEW)
    save_compared("chest", *(create_chest_reading(*each) for each in chests))
    livers = ("liver", 24, LIVER_REVIEW), ("liver-prior", 46, PRIOR_LIVER_REVIEW)
    save_compared("liver", *(create_liver_reading(*each) for each in livers))

    Image.fromarray(NECKS[0].frame_yx).save(OUTPUT / "scans" / "thyroid.png")
    transverse = lesioncad.analyse_thyroid(OUTPUT / "scans" / "thyroid.png", [NECKS[0].box_xyxy, REJECTED_BOX])
    second_image = lesioncad.Ultrasound.from_pixels(NECKS[1].frame_yx[None])
    longitudinal = lesioncad.analyse_thyroid(second_image, [NECKS[1].box_xyxy], pixel_mm=0.3)
    views = {
        1: thyroid.NoduleReview("transverse", LINE_SCALE, None, "left", "lower", WORKSHEET),
        2: thyroid.NoduleReview(rejected=True),
        3: thyroid.NoduleReview("longitudinal", same_nodule_as=1),
    }
    transverse.with_image(longitudinal).reviewed(thyroid.Review(views)).save(OUTPUT / "thyroid")

    types = {"chest": (ChestResult, ChestReview), "liver": (LiverFindings, LiverReview)}
    types |= {"thyroid": (ThyroidResult, thyroid.Review), "card": (Card,)}
    write_json("schema.json", {name: list(map(helpers["list_schema"], each)) for name, each in types.items()})


def write_models():
    import torch

    from lesioncad.training.export_onnx import export_onnx

    directory = OUTPUT / "models"
    for parameters in SHIPPED_FOLDER.glob("*/parameters.npz"):
        name = parameters.parent.name
        write_card(directory / name, replace(SHIPPED.card(name), version="format-1"))
        shutil.copy(parameters, directory / name)

    class MeanIntensity(torch.nn.Linear):
        def forward(self, patches):
            return super().forward(patches.flatten(1).mean(1, keepdim=True))

    from lesioncad.lung import rating

    torch.manual_seed(0)
    network_path = directory / "nodule-malignancy" / "network.onnx"
    shape = SHIPPED.network(rating.MALIGNANCY_MODEL)._session.get_inputs()[0].shape
    export_onnx(MeanIntensity(1, 1), torch.zeros(1, *shape[1:]), network_path)

    from lesioncad.export.chest import read_chest
    from lesioncad.export.thyroid import read_thyroid

    models, ct = Models(directory), lesioncad.read_ct(OUTPUT / "scans" / "chest.nrrd")
    mask, keys = read_chest(OUTPUT / "chest")[0].masks[0], ("spiculation_probability", "malignancy_probability")
    nodules = {each.value: lung_analysis.describe(ct, mask, 1, each, models) for each in Classifier}
    expected = {name: {key: getattr(n, key) for key in (*keys, "anfis_memberships")} for name, n in nodules.items()}
    image = lesioncad.read_ultrasound(OUTPUT / "scans" / "thyroid.png")
    nodule = thyroid_analysis.describe(image, read_thyroid(OUTPUT / "thyroid")[0].masks[0], models=models)
    write_json(
        "predictions.json", {"chest": expected, "thyroid": {"ratings": nodule.ratings, "suggested": nodule.suggested}}
    )


def write_scenes():
    runpy.run_module("Testing.modules.conftest")  # Starts the test host and loads the modules.
    import slicer
    from ThyroidUSLib.calibration import Calibration, calibrate

    from lesioncad.api.reading import checked
    from lesioncad.slicer_side import nodes
    from lesioncad.slicer_side.jobs import call, jobs
    from Testing.host.user import User
    from Testing.modules import tasks

    async def start_case(logic, ct, name, task, *arguments):
        volume = nodes.addVolume(ct, name)
        scan = await nodes.scanOf(volume)
        return await logic.startCase(volume, scan, await call(task, scan, *arguments))

    def compare_cases(logic, case, prior, review, prior_review):
        logic.run(logic.choosePrior(case, prior.volume))
        for each, each_review in ((prior, prior_review), (case, review)):
            logic.changeReview(each, **vars(checked(each_review)))

    def save_scene(logic, case):
        logic.run(logic.update(case))
        expected = {"advice": logic.advice(case)}
        if logic.moduleName == "LiverSeg":
            expected["remnant"] = logic.remnant(case)
        write_json(f"scenes/{logic.moduleName}.json", expected)
        assert slicer.mrmlScene.WriteToMRB(str(OUTPUT / "scenes" / f"{logic.moduleName}.mrb"))
        slicer.mrmlScene.Clear(0)

    (OUTPUT / "scenes").mkdir(exist_ok=True)
    logic, cases = User("NoduleCAD").logic, []
    for name, first_mm in (("Current", 10), ("Prior", 9.5)):
        ct, masks = create_chest(name, first_mm)
        cases.append(logic.run(start_case(logic, ct, name, tasks.drawn_search, masks, SCORES, True)))
    compare_cases(logic, *cases, CHEST_REVIEW, PRIOR_CHEST_REVIEW)
    save_scene(logic, cases[0])

    logic, cases = User("LiverSeg").logic, []
    for name, first_mm in (("Current", 24), ("Prior", 46)):
        ct, organ, masks = create_abdomen(name, first_mm)
        cases.append(logic.run(start_case(logic, ct, name, tasks.drawn_liver, organ, masks)))
    compare_cases(logic, *cases, replace(LIVER_REVIEW, cut=None), PRIOR_LIVER_REVIEW)
    logic.setCut(cases[0], LIVER_REVIEW.cut)
    save_scene(logic, cases[0])

    logic, cases = User("ThyroidUS").logic, []
    for name, neck, boxes in (("Current", NECKS[0], [REJECTED_BOX]), ("Longitudinal", NECKS[1], [])):
        volume = nodes.addVolume(lesioncad.Volume(neck.frame_yx[None], np.eye(4)), name)
        cases.append(logic.process(volume, [neck.box_xyxy, *boxes]))
    calibrate(cases[0], Calibration(line=LINE_SCALE.line, line_mm=LINE_SCALE.length_mm))
    calibrate(cases[1], Calibration(pixel_mm=0.3), 3)
    logic.run(logic.join(cases[1], 3, 1))
    logic.changeLesion(cases[0], 1, plane="transverse", side="left", pole="lower", worksheet=WORKSHEET)
    logic.changeLesion(cases[0], 2, rejected=True, scale=thyroid.Scale(0.25))
    logic.changeLesion(cases[1], 3, plane="longitudinal")
    save_scene(logic, cases[0])
    jobs().worker.stop()


if __name__ == "__main__":
    {"results": write_results, "models": write_models, "scenes": write_scenes}[sys.argv[1]]()
