"""The parts of the report model that each label of the ThyroidUS panel shows, as lines of plain text."""

from collections.abc import Mapping

from lesioncad.report.formatting import capitalise_first_letter, format_probability, format_sentence
from lesioncad.report.text import render_fields
from lesioncad.report.thyroid.sections import build_feature_fields, format_pixel_size_source
from lesioncad.thyroid.advice import ThyroidNoduleAdvice
from lesioncad.thyroid.findings import SuspicionPrediction, ThyroidNodule
from lesioncad.thyroid.measurement.size import ViewMeasurements


def format_suspicion(nodule: ThyroidNodule) -> list[str]:
    if nodule.has_colour_overlay:
        return ["Colour covers part of this outline, so it has no rating or texture. Use a grey-scale image."]
    if not nodule.ratings:
        return ["This outline is too small for the classifiers."]
    prediction = nodule.ratings[0]
    return [f"Classifier {_format_prediction(prediction)}. {format_sentence(prediction.predicts)} Not in the report."]


def format_predictions(nodule: ThyroidNodule) -> list[str]:
    return list(map(_format_prediction, nodule.ratings))


def _format_prediction(prediction: SuspicionPrediction) -> str:
    return (
        f"{prediction.classifier}: {format_probability(prediction.probability)}, {prediction.verdict} (cross-validated "
        f"AUC {prediction.auc:.2f}, 95% interval {prediction.auc_low:.2f}-{prediction.auc_high:.2f})"
    )


def format_features(title: str, features: Mapping[str, float]) -> list[str]:
    return [title, *map(capitalise_first_letter, render_fields(build_feature_fields(features)))]


def format_tirads_level(advice: ThyroidNoduleAdvice) -> list[str]:
    level = f"EU-TIRADS {advice.level_text}" if advice.eu_tirads else advice.level_text
    return [f"{level}, {advice.size.text}", *([advice.change.text] if advice.change else [])]


def format_pixel_size(view: ViewMeasurements, nodule: ThyroidNodule, *, has_line: bool, has_length: bool) -> list[str]:
    """Return the pixel size and its source, and the next step of a calibration that lacks its line or its length."""
    lines = render_fields({"Pixel size": format_pixel_size_source(view)})
    if has_line != has_length:
        return [*lines, "Now type the length of the line." if has_line else "Now draw the line on the scale."]
    return lines or list(
        filter(None, [nodule.calibration_note, "Not calibrated: sizes are in pixels, and give no advice."])
    )
