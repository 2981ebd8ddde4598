from dataclasses import replace

import msgspec
import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage.draw import ellipse, polygon2mask

from lesioncad.datasets.manifest import read_cases
from lesioncad.datasets.thyroid import LabelledFrame, read_labelled_frame
from lesioncad.errors import InputError
from lesioncad.evaluation.config import EvaluationConfig
from lesioncad.evaluation.metrics import compute_dice
from lesioncad.experiments.thyroid_segmentation import PERTURBATIONS, compare_thyroid_segmentation
from lesioncad.guidelines.tirads import Shape
from lesioncad.images.ultrasound import CalibrationRegion, PixelLayout, Ultrasound
from lesioncad.images.volume import Volume
from lesioncad.io.ultrasound import read_ultrasound
from lesioncad.models.store import SHIPPED_MODELS
from lesioncad.phantoms.neck import create_neck_phantom
from lesioncad.thyroid import analysis
from lesioncad.thyroid.advice import compute_thyroid_advice
from lesioncad.thyroid.findings import Method, SuspicionClassifier, ThyroidNodule
from lesioncad.thyroid.review import NoduleReview, Plane, Review, ScaleSource
from lesioncad.thyroid.segmentation import contour
from Testing.helpers.geometry import reorient_volume

NECK = create_neck_phantom()
SCAN = Ultrasound.from_pixels(NECK.frame_yx[None])
TRANSVERSE = Review({1: NoduleReview(Plane.TRANSVERSE)})


def create_ellipse(x, y, width, height, shape=NECK.frame_yx.shape):
    pixels = np.zeros(shape, bool)
    pixels[ellipse(y, x, height / 2, width / 2, shape)] = True
    return pixels


def characterise_pixels(pixels, frame=NECK.frame_yx, layout=None, **options):
    ultrasound = Ultrasound.from_pixels(frame[None], layout=layout)
    return analysis.characterise_thyroid_nodule(ultrasound, ultrasound.create_mask(0, pixels), **options)


def compute_frame_dice(mask, reference=NECK.mask_yx, ultrasound=SCAN):
    return compute_dice(ultrasound.extract_largest_slice(mask)[1], reference)


@pytest.mark.parametrize("method", Method)
def test_a_box_gives_the_nodule_its_size_and_the_cards_of_the_models_used(method):
    result = analysis.analyse_frame(SCAN, [NECK.box_xyxy], method=method)
    (nodule,) = result.nodules
    assert compute_frame_dice(result.masks[0]) > 0.93
    assert (nodule.long_axis_px, nodule.short_axis_px) == pytest.approx((170, 120), rel=0.07)
    assert ("thyroid-outline" in [card.name for card in result.cards]) == (method is Method.AUTO)
    assert msgspec.json.decode(msgspec.json.encode(nodule), type=ThyroidNodule) == nodule


@pytest.mark.parametrize("padding_px", [-9, 15])
def test_the_contour_follows_the_edge_from_a_tight_or_a_loose_box(padding_px):
    box = np.add(NECK.box_xyxy, [-padding_px, -padding_px, padding_px, padding_px])
    assert compute_frame_dice(analysis.segment_from_box(SCAN, box, method=Method.RBAC)) > 0.96


@pytest.mark.parametrize("method", Method)
def test_a_rough_curve_is_drawn_onto_the_edge(method):
    rough = [(128, 150), (170, 100), (265, 108), (315, 170), (270, 228), (160, 215)]
    result = analysis.analyse_frame(SCAN, curves_xy=[rough], method=method)
    assert compute_frame_dice(result.masks[0]) > 0.94 > compute_frame_dice(contour.rasterise_contour(SCAN, rough))
    assert result.searched_frame is None


@pytest.mark.parametrize("method", Method)
def test_without_a_prompt_the_frame_is_searched(method):
    result = analysis.analyse_frame(SCAN, method=method)
    assert max(map(compute_frame_dice, result.masks)) > 0.85
    assert result.searched_frame == 0
    assert result.cards[0].name == "thyroid-search"


def test_several_nodules_on_any_frame_keep_their_order_and_a_repeat_is_dropped():
    tall = create_neck_phantom(10, 14, seed=1)
    panels = np.hstack([NECK.frame_yx, tall.frame_yx])
    cine = Ultrasound.from_pixels(np.stack([panels * 0, panels * 0, panels]))
    boxes = [np.add(tall.box_xyxy, [440, 0, 440, 0]), NECK.box_xyxy, np.add(NECK.box_xyxy, 3)]
    result = analysis.analyse_frame(cine, boxes, frame_index=2, method=Method.RBAC)
    assert [(item.label, item.frame, item.height_to_width > 1) for item in result.nodules] == [
        (1, 2, True),
        (2, 2, False),
    ]


def test_a_box_may_be_given_by_any_corners_and_overhang_the_image():
    x0, y0, x1, y1 = NECK.box_xyxy
    cut = Ultrasound.from_pixels(NECK.frame_yx[None, :, :310])
    assert (
        compute_frame_dice(
            analysis.segment_from_box(cut, (x1, y0, x0, y1), method=Method.RBAC), NECK.mask_yx[:, :310], cut
        )
        > 0.95
    )


@pytest.mark.parametrize(
    ("box", "cause"),
    [((500, 10, 600, 90), "outside"), ((10, 10, 16, 90), "under 8"), ((1, 2, 3), "four"), ((0, 0, np.nan, 9), "four")],
)
def test_a_bad_box_is_rejected_with_its_cause(box, cause):
    with pytest.raises(InputError, match=cause):
        analysis.segment_from_box(SCAN, box)


@pytest.mark.parametrize("method", Method)
def test_a_box_on_a_blank_part_of_the_screen_gives_no_nodule(method):
    with pytest.raises(InputError, match="no echoes"):
        analysis.segment_from_box(
            Ultrasound.from_pixels(np.zeros((1, 99, 99), np.uint8)), (9, 9, 80, 80), method=method
        )


@pytest.mark.parametrize("points", [[(1, 1), (9, 9)], [(-50, -50), (-9, -50), (-9, -9)], [(1, 1), (np.nan, 3), (5, 9)]])
def test_a_curve_that_encloses_nothing_is_rejected(points):
    with pytest.raises(InputError, match="curve"):
        contour.rasterise_contour(SCAN, points)


def test_a_corrected_curve_is_taken_as_it_is():
    nodule = analysis.characterise_thyroid_nodule(
        SCAN, contour.rasterise_contour(SCAN, [(99.5, 49.5), (139.5, 49.5), (139.5, 79.5), (99.5, 79.5)])
    )
    assert nodule.box == (100, 50, 139, 79)
    assert nodule.area_px2 == 1200


def test_any_curve_is_filled_as_scikit_image_fills_it():
    points = np.random.default_rng(0).uniform(-50, 480, (12, 2))
    _, pixels = SCAN.extract_largest_slice(contour.rasterise_contour(SCAN, points))
    np.testing.assert_array_equal(pixels, polygon2mask(pixels.shape, points[:, ::-1]))


def test_a_few_points_reproduce_a_mask_and_a_lobulated_one_gets_more():
    counts = []
    for pixels in NECK.mask_yx, NECK.mask_yx | create_ellipse(290, 120, 60, 60) | create_ellipse(170, 220, 50, 50):
        points = contour.fit_control_points(SCAN, SCAN.create_mask(0, pixels))
        assert (
            compute_frame_dice(contour.rasterise_contour(SCAN, contour.interpolate_closed_spline(points)), pixels)
            > 0.985
        )
        counts.append(len(points))
    assert counts[0] <= 12 < counts[1] <= 32


@pytest.mark.parametrize(
    "pixels", [create_ellipse(50, 50, 1, 1), create_ellipse(50, 50, 7, 7), np.eye(360, 440, dtype=bool)]
)
def test_a_mask_too_small_or_thin_to_classify_is_still_measured(pixels):
    nodule = characterise_pixels(pixels)
    assert nodule.long_axis_px > 0
    assert nodule.suspicion_probability is None
    assert nodule.texture == {}


def test_a_stray_small_component_changes_nothing():
    assert characterise_pixels(NECK.mask_yx | create_ellipse(20, 20, 6, 6)) == characterise_pixels(NECK.mask_yx)


def test_an_empty_mask_is_rejected():
    with pytest.raises(InputError, match="empty"):
        analysis.characterise_thyroid_nodule(SCAN, Volume(np.zeros((1, 4, 4), bool), np.eye(4)))


def test_a_mask_at_the_edge_of_image_or_region_may_be_truncated():
    assert not characterise_pixels(NECK.mask_yx).possibly_truncated
    assert characterise_pixels(create_ellipse(420, 100, 80, 60)).possibly_truncated
    assert characterise_pixels(
        NECK.mask_yx, layout=PixelLayout((CalibrationRegion((0, 0, 300, 359), 0.1, 0.1),))
    ).possibly_truncated


LEFT, RIGHT = CalibrationRegion((0, 0, 219, 359), 0.1, 0.1), CalibrationRegion((220, 0, 439, 359), 0.2, 0.2)


@pytest.mark.parametrize(
    ("regions", "x", "pixel_mm"),
    [
        ((LEFT, RIGHT), 100, 0.1),
        ((LEFT, RIGHT), 300, 0.2),
        ((LEFT, RIGHT), 183, 0.1),
        ((LEFT, RIGHT), 200, None),
        ((LEFT,), 300, None),
        ((LEFT, CalibrationRegion((90, 90, 150, 200), 0.1, 0.1)), 100, 0.1),
        ((LEFT, CalibrationRegion((20, 20, 200, 200), 0.05, 0.05)), 100, None),
    ],
)
def test_the_pixel_size_is_that_of_the_region_that_contains_the_nodule(regions, x, pixel_mm):
    nodule = characterise_pixels(create_ellipse(x, 100, 80, 60), layout=PixelLayout(regions))
    assert nodule.region_pixel_mm == pixel_mm
    assert (nodule.calibration_note is None) == (pixel_mm is not None)


def test_non_square_pixels_decide_taller_than_wide():
    layout = PixelLayout((CalibrationRegion((0, 0, 439, 359), 0.1, 0.2),))
    (advice,) = compute_thyroid_advice(
        [characterise_pixels(create_ellipse(200, 150, 101, 71), layout=layout)], TRANSVERSE
    ).nodules
    assert advice.measured_shape is Shape.TALLER_THAN_WIDE
    assert (advice.views[0].long_axis_mm, advice.views[0].short_axis_mm) == pytest.approx((14.2, 10.1), abs=0.2)


@pytest.mark.parametrize(("axes", "flips"), [((0, 1, 2), (1, 2)), ((0, 2, 1), (1,))])
def test_no_finding_depends_on_the_voxel_order(axes, flips):
    image, mask = (
        reorient_volume(Volume(item[None], np.eye(4)), axes, flips) for item in (NECK.frame_yx, NECK.mask_yx)
    )
    assert analysis.characterise_thyroid_nodule(
        Ultrasound.from_pixels(image.voxels_kji, image.ijk_to_lps), mask
    ) == characterise_pixels(NECK.mask_yx)


@pytest.mark.parametrize("classifier", SuspicionClassifier)
def test_the_chosen_classifier_leads_with_its_cards_words_and_auc(classifier):
    nodule, card = (
        characterise_pixels(NECK.mask_yx, classifier=classifier),
        SHIPPED_MODELS.load_card("thyroid-suspicion"),
    )
    chosen = nodule.ratings[0]
    assert {rating.classifier for rating in nodule.ratings} == set(SuspicionClassifier)
    assert chosen.classifier == classifier
    assert chosen.probability == nodule.suspicion_probability
    assert chosen.predicts == card.predicts
    assert chosen.auc == card.figures[f"{classifier}_auc"]
    assert chosen.verdict in ("suspicious", "not suspicious")


@pytest.mark.parametrize("stroke_px", [1, 4])
def test_calipers_and_text_on_the_nodule_do_not_count_as_bright_foci(stroke_px):
    screen = Image.fromarray(NECK.frame_yx.copy())
    draw = ImageDraw.Draw(screen)
    for x, y in (140, 165), (300, 165), (220, 110), (220, 220):
        draw.line([(x - 5, y), (x + 5, y)], 255, stroke_px)
        draw.line([(x, y - 5), (x, y + 5)], 255, stroke_px)
    draw.point([(x, 165) for x in range(150, 300, 24)], 255)
    draw.text((180, 180), "TIRADS 5", 255)
    marked, clean = characterise_pixels(NECK.mask_yx, np.asarray(screen)), characterise_pixels(NECK.mask_yx)
    assert marked.suspicion_probability == pytest.approx(clean.suspicion_probability, abs=0.05)
    assert marked.texture["contrast"] == pytest.approx(clean.texture["contrast"], rel=0.1)


def test_border_content_changes_no_prediction():
    blank = NECK.frame_yx * (np.arange(440) < 315)
    lettered = Image.fromarray(blank.copy())
    ImageDraw.Draw(lettered).text((322, 130), "4B\nMI 0.7\n12L6", 255)
    ratings = [
        characterise_pixels(NECK.mask_yx, frame).suspicion_probability for frame in (blank, np.asarray(lettered))
    ]
    assert ratings[0] == pytest.approx(ratings[1], abs=0.01)


@pytest.mark.parametrize("change", list(PERTURBATIONS)[1:-1])
def test_size_gain_and_border_change_neither_contour_nor_prediction(change):
    case = PERTURBATIONS[change](LabelledFrame(NECK.frame_yx, 1, NECK.mask_yx, NECK.mask_yx, NECK.box_xyxy))
    ultrasound = Ultrasound.from_pixels(case.frame[None])
    assert (
        compute_frame_dice(
            analysis.segment_from_box(ultrasound, case.box_xyxy, method=Method.RBAC), case.nodule_mask, ultrasound
        )
        > 0.97
    )
    expected = characterise_pixels(NECK.mask_yx).suspicion_probability
    assert characterise_pixels(case.nodule_mask, case.frame).suspicion_probability == pytest.approx(expected, abs=0.06)


def test_the_scanners_own_caliper_of_1_06_cm_is_reproduced(real_data):
    ultrasound = read_ultrasound(real_data / "thyroid" / "dicom" / "OBXXXX1A.dcm")
    diamond = [(458.9, 290), (476, 304), (498.1, 301), (481, 287)]
    nodule = analysis.characterise_thyroid_nodule(ultrasound, contour.rasterise_contour(ultrasound, diamond))
    (view,) = compute_thyroid_advice([nodule], Review()).nodules[0].views
    assert view.scale_source == ScaleSource.DICOM_REGION
    assert view.long_axis_mm == pytest.approx(10.6, abs=0.15)
    assert replace(nodule.long_axis, start_xy=(459, 290), end_xy=(498, 301)).compute_length_px(
        1
    ) * view.pixel_width_mm == (pytest.approx(10.63, abs=0.005))


@pytest.mark.parametrize(
    ("name", "box", "frame", "calibrated"),
    [
        ("gdcm-US-ALOKA-16.dcm", (370, 215, 585, 325), 0, True),
        ("US1_J2KR.dcm", (85, 165, 315, 285), 0, False),
        ("examples_ybr_color.dcm", (140, 60, 200, 140), 29, False),
    ],
)
def test_real_dicom_gets_millimetres_only_from_a_region_that_fits(name, box, frame, calibrated, real_data):
    result = analysis.analyse_frame(read_ultrasound(real_data / "thyroid" / "dicom" / name), [box], frame, Method.RBAC)
    (advice,) = compute_thyroid_advice(result.nodules, Review()).nodules
    assert advice.size.text.endswith("mm" if calibrated else "pixels")
    assert any("resized" in note for note in advice.notes) == (frame > 0)


def test_the_contour_keeps_its_accuracy_on_real_nodules(real_data):
    overlaps = []
    for case in map(read_labelled_frame, read_cases(real_data / "thyroid" / "cases.csv", "train")[::4]):
        ultrasound = Ultrasound.from_pixels(case.frame[None])
        overlaps.append(
            compute_frame_dice(
                analysis.segment_from_box(ultrasound, case.box_xyxy, method=Method.RBAC), case.nodule_mask, ultrasound
            )
        )
    assert np.mean(overlaps) > 0.865


def test_the_comparison_scores_every_method_and_change(tmp_path):
    Image.fromarray(NECK.frame_yx).save(tmp_path / "neck.png")
    Image.fromarray(NECK.mask_yx).save(tmp_path / "truth.png")
    (tmp_path / "cases.csv").write_text("id,input,truth\n1,neck.png,truth.png\n")
    methods, changes = compare_thyroid_segmentation(EvaluationConfig(tmp_path / "cases.csv", tmp_path, split=None))
    overlaps = {row["method"]: row["Dice"].value for row in methods.rows}
    assert overlaps["rbac"] > overlaps["rbac's first contour"]
    assert [row["image"] for row in changes.rows] == list(PERTURBATIONS)
    assert min(row[column] for row in changes.rows for column in ("auto", "rbac", "no prompt")) > 0.7
