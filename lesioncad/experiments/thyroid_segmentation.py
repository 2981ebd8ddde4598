"""Compares thyroid segmentation methods, on the original images and on simulated output of other scanners."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image, ImageDraw
from skimage.draw import ellipse

from lesioncad.algorithms.rbac import RbacEnergy
from lesioncad.datasets.manifest import read_cases
from lesioncad.datasets.thyroid import LabelledFrame, read_labelled_frame
from lesioncad.errors import InputError
from lesioncad.evaluation.config import EvaluationConfig, ResultRow, ResultTable
from lesioncad.evaluation.metrics import compute_dice
from lesioncad.evaluation.statistics import bootstrap_by_patient
from lesioncad.experiments.scanner_proxy import simulate_other_scanner
from lesioncad.guidelines import tirads
from lesioncad.images.ultrasound import FrameMask, PixelLayout, Ultrasound
from lesioncad.models.names import THYROID_DETECTION_MODEL, THYROID_SEGMENTATION_MODEL
from lesioncad.models.store import ModelStore
from lesioncad.thyroid import analysis
from lesioncad.thyroid.findings import Method
from lesioncad.thyroid.measurement.axes import measure_nodule_geometry
from lesioncad.thyroid.segmentation import rbac

type MetricValues = dict[str, float]
_ELLIPSE_SCALE = 0.86
"""The baseline ellipse's size relative to the box, fitted to the training masks."""


def resize_case(case: LabelledFrame, factor: float) -> LabelledFrame:
    size_xy = round(case.frame.shape[1] * factor), round(case.frame.shape[0] * factor)
    frame = np.asarray(Image.fromarray(case.frame).resize(size_xy, Image.Resampling.BICUBIC))
    nodule, all_nodules = (
        np.asarray(Image.fromarray(mask).resize(size_xy)) for mask in (case.nodule_mask, case.all_nodules_mask)
    )
    exclusive_offset = np.array([0, 0, 1, 1])
    x0, y0, x1, y1 = (np.rint((case.box_xyxy + exclusive_offset) * factor).astype(int) - exclusive_offset).tolist()
    return LabelledFrame(frame, case.pixel_aspect, nodule, all_nodules, (x0, y0, x1, y1))


def apply_gain(case: LabelledFrame, factor: float) -> LabelledFrame:
    return replace(case, frame=np.rint(case.frame * factor).clip(0, 255).astype(np.uint8))


def add_screen_border(case: LabelledFrame) -> LabelledFrame:
    """Embed the frame in a larger screen with a title bar, a grey scale and text."""
    top, left = 90, 140
    margins = (top, 60), (left, 100)
    frame, nodule, all_nodules = (
        np.pad(case.frame, margins),
        np.pad(case.nodule_mask, margins),
        np.pad(case.all_nodules_mask, margins),
    )
    frame[:50] = 70
    frame[100:300, 20:40] = np.linspace(255, 0, 200)[: len(frame) - 100, None]
    screen = Image.fromarray(frame)
    for position, text in (((20, 15), "GENERAL HOSPITAL   THYROID   L12-5   MI 0.7"), ((55, 100), "2D\nGn 60\nC 56")):
        ImageDraw.Draw(screen).text(position, text, fill=255, font_size=16)
    x0, y0, x1, y1 = case.box_xyxy
    return LabelledFrame(
        np.asarray(screen), case.pixel_aspect, nodule, all_nodules, (x0 + left, y0 + top, x1 + left, y1 + top)
    )


PERTURBATIONS: dict[str, Callable[[LabelledFrame], LabelledFrame]] = {
    "as it is": lambda case: case,
    "doubled": partial(resize_case, factor=2),
    "halved": partial(resize_case, factor=0.5),
    "gain x 0.6": partial(apply_gain, factor=0.6),
    "gain x 1.4": partial(apply_gain, factor=1.4),
    "screen border": add_screen_border,
    "simulated other scanner": simulate_other_scanner,
}


def compare_thyroid_segmentation(config: EvaluationConfig) -> list[ResultTable]:
    for model in THYROID_SEGMENTATION_MODEL, THYROID_DETECTION_MODEL:
        config.models.load_network(model)  # A corrupt model's InputError must not be scored as a miss.
    cases = read_cases(config.table_path, config.split)
    first_case_by_image = {case.input_path: case for case in reversed(cases)}
    metrics_by_method, metrics_by_perturbation = (
        defaultdict[str, list[MetricValues]](list),
        defaultdict[str, list[MetricValues]](list),
    )
    for index, case in enumerate(cases):
        config.progress(index / len(cases), f"Outlining case {index + 1} of {len(cases)}")
        original = read_labelled_frame(case)
        for name, predicted_mask in _segment_with_baselines(original, config.models).items():
            metrics_by_method[name].append(_compute_agreement(predicted_mask, original))
        for name, scores in _score_perturbations(
            original, first_case_by_image[case.input_path] is case, config.models
        ).items():
            metrics_by_perturbation[name].append(scores)
    patients = [case.patient for case in cases]
    sample_note = f"{len(cases)} outlines in {len(first_case_by_image)} images of {len(set(patients))} patients"
    method_rows: list[ResultRow] = [
        {
            "method": name,
            **_average_metrics(scores),
            "Dice": bootstrap_by_patient(np.mean, patients, [metrics["Dice"] for metrics in scores]),
        }
        for name, scores in metrics_by_method.items()
    ]
    perturbation_rows: list[ResultRow] = [
        {"image": name, **_average_metrics(scores)} for name, scores in metrics_by_perturbation.items()
    ]
    column_note = "The last column is the mean absolute change of the drawn outline's probability."
    return [
        ResultTable(
            "thyroid-outlines", "Outlines from a box", method_rows, f"{sample_note}; 95% intervals by patient."
        ),
        ResultTable("thyroid-changes", "Dice on changed images", perturbation_rows, f"{sample_note}. {column_note}"),
    ]


def _average_metrics(scores: list[MetricValues]) -> MetricValues:
    return {name: float(np.nanmean([metrics[name] for metrics in scores])) for name in scores[0]}


def _compute_agreement(predicted_mask: FrameMask, case: LabelledFrame) -> MetricValues:
    """Return the Dice, and the errors in the long axis and shape, which TI-RADS advice depends on."""
    if not predicted_mask.any():
        return {"Dice": 0, "long axis error": 1, "same shape": 0}
    layout = PixelLayout(pixel_aspect=case.pixel_aspect)
    predicted, reference = (measure_nodule_geometry(mask, layout, 1, 0) for mask in (predicted_mask, case.nodule_mask))
    return {
        "Dice": compute_dice(predicted_mask, case.nodule_mask),
        "long axis error": abs(predicted.long_axis_px / reference.long_axis_px - 1),
        "same shape": tirads.classify_shape(predicted.height_to_width)
        is tirads.classify_shape(reference.height_to_width),
    }


def _score_perturbations(original: LabelledFrame, run_detection: bool, models: ModelStore) -> dict[str, MetricValues]:
    suspicion, perturbed_cases = (
        _predict_suspicion(original, models),
        {name: perturb(original) for name, perturb in PERTURBATIONS.items()},
    )
    return {
        name: {
            **{
                str(method): compute_dice(_segment_from_box(case, method, models), case.nodule_mask)
                for method in Method
            },
            "no prompt": compute_dice(_detect_nodules(case, models), case.all_nodules_mask)
            if run_detection
            else np.nan,
            "change in suspicion": abs(_predict_suspicion(case, models) - suspicion),
        }
        for name, case in perturbed_cases.items()
    }


def _segment_with_baselines(case: LabelledFrame, models: ModelStore) -> dict[str, FrameMask]:
    x0, y0, x1, y1 = case.box_xyxy
    radii_yx = np.array([y1 - y0 + 1, x1 - x0 + 1]) * _ELLIPSE_SCALE / 2
    ellipse_mask = np.zeros_like(case.nodule_mask)
    ellipse_mask[ellipse((y0 + y1) / 2, (x0 + x1) / 2, *radii_yx, shape=ellipse_mask.shape)] = True
    variants = {
        "rbac": rbac.DEFAULT_RBAC_SETTINGS,
        "rbac, mean separation": replace(rbac.DEFAULT_RBAC_SETTINGS, energy=RbacEnergy.MEAN_SEPARATION),
        "rbac, without tether or polarity": replace(
            rbac.DEFAULT_RBAC_SETTINGS, initial_contour_weight=0, dark_interior_bias=0
        ),
        "rbac's first contour": replace(rbac.DEFAULT_RBAC_SETTINGS, iterations=0),
    }
    rbac_masks = {
        name: rbac.segment_box_with_rbac(case.frame, case.box_xyxy, settings) for name, settings in variants.items()
    }
    return {"auto": _segment_from_box(case, Method.AUTO, models), **rbac_masks, "an ellipse in the box": ellipse_mask}


def _segment_from_box(case: LabelledFrame, method: Method, models: ModelStore) -> FrameMask:
    ultrasound = Ultrasound.from_pixels(case.frame[None])
    with suppress(InputError):
        return ultrasound.extract_largest_slice(
            analysis.segment_from_box(ultrasound, case.box_xyxy, method=method, models=models)
        )[1]
    return np.zeros_like(case.nodule_mask)


def _detect_nodules(case: LabelledFrame, models: ModelStore) -> FrameMask:
    ultrasound, predicted = Ultrasound.from_pixels(case.frame[None]), np.zeros_like(case.nodule_mask)
    with suppress(InputError):
        for mask in analysis.detect_thyroid_nodules(ultrasound, models=models):
            predicted |= ultrasound.extract_largest_slice(mask)[1]
    return predicted


def _predict_suspicion(case: LabelledFrame, models: ModelStore) -> float:
    ultrasound = Ultrasound.from_pixels(case.frame[None])
    probability = analysis.characterise_thyroid_nodule(
        ultrasound, ultrasound.create_mask(0, case.nodule_mask), models=models
    ).suspicion_probability
    return np.nan if probability is None else probability
