"""The text of a chest CT's report, section by section."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lesioncad.guidelines.fleischner import MIN_AGE_YEARS
from lesioncad.guidelines.nodule import NoduleLocation
from lesioncad.images.terminology import SegmentType
from lesioncad.lung.advice.exam import ChestAdvice
from lesioncad.lung.advice.nodule import LungNoduleAdvice
from lesioncad.lung.findings import (
    MAX_VALIDATED_DIAMETER_MM,
    ChestFindings,
    LobeMeasurement,
    LungNodule,
)
from lesioncad.lung.review import ChestReview, NoduleReview, format_age
from lesioncad.models.card import ModelCard
from lesioncad.models.names import MALIGNANCY_MODEL, SPICULATION_MODEL, SPICULATION_SNP_MODEL
from lesioncad.report.chest.impression import (
    format_lesion_name,
    format_lung_location,
    format_solid_part_size,
    sort_by_severity,
)
from lesioncad.report.formatting import (
    format_lengths_mm,
    format_probability,
    format_quantity,
    format_risk,
    format_sentence,
    join_nonempty,
)
from lesioncad.report.impression import format_change_status
from lesioncad.report.model import GuidelineAssessment, ReportFields, ReportSection

_NODULE = SegmentType.LUNG_NODULE
_FIELDS_SHOWN_ELSEWHERE = ("Series", "Image", "Detection score")


def build_advice_section(review: ChestReview, advice: ChestAdvice) -> ReportSection | None:
    assessments = [
        *build_guideline_assessments(advice, provisional=advice.provisional),
        *_build_patient_assessments(review),
    ]
    scope = f"Fleischner applies from age {MIN_AGE_YEARS}, without known cancer or immunosuppression."
    notes = [scope] if advice.fleischner else []
    return ReportSection("Basis of the recommendation", assessments=assessments, notes=notes) if assessments else None


def build_nodule_table(result: ChestFindings, review: ChestReview, advice: ChestAdvice) -> ReportSection | None:
    nodules = {nodule.label: nodule for nodule in result.nodules}
    rows = [
        _build_nodule_row(nodules[nodule_advice.label], nodule_advice, review.get_lesion_review(nodule_advice.label))
        for nodule_advice in sort_by_severity(advice)
    ]
    return ReportSection("Nodules", rows=rows, notes=advice.notes) if rows or advice.notes else None


def _build_lung_volume_row(name: str, measurements: list[LobeMeasurement]) -> ReportFields:
    volume_ml = sum(measurement.volume_ml for measurement in measurements)
    emphysema_ml = sum(measurement.volume_ml * measurement.emphysema_fraction for measurement in measurements)
    return {
        "Lobe": name,
        "Volume": format_quantity(volume_ml, "mL"),
        "Below -950 HU": f"{100 * emphysema_ml / volume_ml:.1f}%" if volume_ml else "-",
    }


def build_lobe_section(result: ChestFindings) -> ReportSection | None:
    """Return the volumes of the left lobes and of the whole right lung, whose lobe borders are unreliable."""
    groups: dict[str, list[LobeMeasurement]] = {}
    for measurement in result.notes.lobes:
        name = "right lung" if measurement.lobe.startswith("right") else str(measurement.lobe)
        groups.setdefault(name, []).append(measurement)
    rows = [_build_lung_volume_row(name, measurements) for name, measurements in groups.items()]
    note = (
        "Automatic and not reviewed. The right lung is given as a whole, because its lobe borders are unreliable. "
        f"Kernel {result.study.convolution_kernel or 'unknown'}, slices of "
        f"{format_quantity(result.notes.slice_thickness_mm, 'mm', 2)}. A sharp kernel, a low dose and thin slices "
        "raise the fraction below -950 HU without any emphysema."
    )
    return ReportSection("Lobes", rows=rows, notes=[note]) if rows else None


def build_nodule_section(nodule: LungNodule, nodule_review: NoduleReview, advice: LungNoduleAdvice) -> ReportSection:
    """Build the section of one nodule, without figures. A category is given with its rule, but without its advice."""
    fields = build_nodule_fields(nodule, nodule_review)
    assessments = [
        replace(assessment, advice=None)
        if advice.lung_rads and assessment.advice == advice.lung_rads.management
        else assessment
        for assessment in build_nodule_assessments(nodule, advice)
        if assessment.category or assessment.advice
    ]
    return ReportSection(
        format_lesion_name(nodule),
        {name: value for name, value in fields.items() if name not in _FIELDS_SHOWN_ELSEWHERE},
        assessments,
        notes=[*advice.notes, *list_validity_warnings(nodule)],
        colour=_NODULE.get_colour(nodule.label),
    )


def build_rating_table(nodules: Sequence[LungNodule], cards: Sequence[ModelCard]) -> ReportSection | None:
    """Build one table of the models' outputs, so that no rating stands beside a risk of cancer."""
    rows: list[ReportFields] = []
    meanings: dict[str, str] = {}
    for nodule in nodules:
        ratings = list(build_prediction_assessments(nodule, cards))
        meanings |= {rating.guideline: rating.rule for rating in ratings if rating.rule}
        row = {
            "Lesion": format_lesion_name(nodule),
            "Detection score": format_quantity(nodule.detection_score, digits=2),
        }
        rows.append(row | {rating.guideline: rating.category for rating in ratings})
    notes = [f"{name}: {meaning}" for name, meaning in meanings.items()]
    return ReportSection("Model ratings", rows=rows, notes=notes) if rows else None


def list_validity_warnings(nodule: LungNodule) -> list[str]:
    if not nodule.beyond_validated_range:
        return []
    return [f"Over {MAX_VALIDATED_DIAMETER_MM} mm: segmentation and ratings are beyond the validated range."]


def build_nodule_assessments(nodule: LungNodule, advice: LungNoduleAdvice) -> Iterator[GuidelineAssessment]:
    yield from build_guideline_assessments(advice)
    if brock := advice.brock:
        yield GuidelineAssessment("Brock probability of cancer", format_risk(brock.probability), rule=brock.rule)
    if minimum_t := advice.t_category:
        memberships = join_nonempty(
            *(f"{name} {membership:.2f}" for name, membership in (nodule.anfis_memberships or {}).items())
        )
        anfis = minimum_t.category and memberships and f"ANFIS memberships, which do not decide it: {memberships}."
        yield GuidelineAssessment("Minimum T category", minimum_t.category or "none", minimum_t.rule, anfis)


def build_prediction_assessments(nodule: LungNodule, cards: Sequence[ModelCard]) -> Iterator[GuidelineAssessment]:
    """Yield each classifier's output with the meaning on its card, since a custom model may predict pathology."""
    for title, model_names, probability in (
        ("Spiculation rating", (SPICULATION_MODEL, SPICULATION_SNP_MODEL), nodule.spiculation_probability),
        ("Malignancy rating", (MALIGNANCY_MODEL,), nodule.malignancy_probability),
    ):
        if probability is not None:
            meaning = next((format_sentence(card.predicts) for card in cards if card.name in model_names), None)
            yield GuidelineAssessment(title, format_probability(probability), rule=meaning)


def build_nodule_fields(nodule: LungNodule, nodule_review: NoduleReview) -> ReportFields:
    appearance = nodule_review.resolve_appearance(nodule)
    spiculation_override = {True: "present (reader)", False: "absent (reader)", None: None}[nodule_review.spiculated]
    return {
        "Location": join_nonempty(
            format_lung_location(nodule, nodule_review),
            nodule_review.location or (nodule.juxtapleural and "pleural contact"),
        ),
        "Series": format_quantity(nodule.series_number),
        "Image": format_quantity(nodule.image_number),
        f"Axes, {nodule.plane}": format_lengths_mm(nodule.long_axis_mm, nodule.short_axis_mm),
        "Mean diameter": format_lengths_mm(nodule.mean_axis_mm),
        "Volume": format_quantity(nodule.volume_mm3, "mm³"),
        "Density": join_nonempty(
            appearance.density, nodule_review.cyst and f"atypical cyst: {nodule_review.cyst}", separator="; "
        ),
        "Solid part": format_solid_part_size(nodule, nodule_review),
        "Mean attenuation": format_quantity(nodule.mean_hu, "HU"),
        "Calcification": nodule_review.calcification
        or ("possible, by attenuation" if nodule.calcified else "none detected"),
        "Spiculation": spiculation_override,
        "Detection score": format_quantity(nodule.detection_score, digits=2),
    }


def build_guideline_assessments(
    advice: ChestAdvice | LungNoduleAdvice, *, provisional: bool = False
) -> Iterator[GuidelineAssessment]:
    if lung_rads := advice.lung_rads:
        yield GuidelineAssessment("Lung-RADS v2022", lung_rads.code, lung_rads.management, lung_rads.rule, provisional)
    if fleischner := advice.fleischner:
        yield GuidelineAssessment("Fleischner 2017", None, fleischner.management, fleischner.rule, provisional)
    if bts := advice.bts:
        yield GuidelineAssessment("BTS 2015", None, bts.management, bts.rule, provisional)


def _build_nodule_row(nodule: LungNodule, advice: LungNoduleAdvice, nodule_review: NoduleReview) -> ReportFields:
    appearance = advice.appearance
    return {
        "Lesion": format_lesion_name(nodule),
        "Location": nodule_review.resolve_lobe(nodule) or nodule.side,
        "Image": format_quantity(nodule.image_number),
        "Type": join_nonempty(
            appearance.density,
            advice.spiculated and ("spiculated" if nodule_review.spiculated else "probably spiculated"),
            appearance.location is not NoduleLocation.PARENCHYMAL and appearance.location,
            appearance.cyst and "atypical cyst",
            appearance.is_benignly_calcified and "benign calcification or fat",
            nodule_review.proven_benign and "proven benign",
            nodule.possibly_truncated and "not wholly imaged",
        ),
        "Size": format_lengths_mm(nodule.long_axis_mm, nodule.short_axis_mm),
        "Mean": format_lengths_mm(nodule.mean_axis_mm),
        "Volume": format_quantity(nodule.volume_mm3, "mm³"),
        "Solid part": format_solid_part_size(nodule, nodule_review),
        "Change": format_change_status(advice.change.status) if advice.change else None,
        "Lung-RADS": advice.lung_rads.code if advice.lung_rads else None,
        "Brock risk": format_risk(advice.brock.probability) if advice.brock else None,
    }


def _build_patient_assessments(review: ChestReview) -> Iterator[GuidelineAssessment]:
    patient = review.patient
    history = {
        "family history of lung cancer": patient.family_history,
        "emphysema": patient.emphysema,
        "known cancer": patient.known_cancer,
        "immunosuppression": patient.immunosuppressed,
    }
    stated = join_nonempty(
        review.setting,
        format_age(patient.age_years) if patient.age_years else None,
        patient.sex,
        patient.risk and f"{patient.risk} risk",
        *(f"{name}: {'yes' if present else 'no'}" for name, present in history.items() if present is not None),
        separator="; ",
    )
    if stated:
        yield GuidelineAssessment("Clinical data", None, format_sentence(stated))
