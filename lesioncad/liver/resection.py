"""The remnant of a planned resection, with its margins and its share of the liver."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lesioncad.errors import InputError
from lesioncad.guidelines.brisbane import name_resection
from lesioncad.guidelines.liver_volume import MIN_REMNANT_PERCENT, compute_standard_liver_volumes
from lesioncad.guidelines.rounding import round_half_up
from lesioncad.images.volume import Volume
from lesioncad.liver.anatomy.labels import Vein
from lesioncad.liver.findings import LiverFindings, LiverResult
from lesioncad.liver.review import LiverReview, Plan

if TYPE_CHECKING:
    from lesioncad.liver.planning.specimen import Specimen

NARROW_MARGIN_MM = 5
_ML_PER_KG = 1000


@dataclass(frozen=True)
class Remnant:
    """Volumes and percentages exclude all lesions, and are None if the liver is only partly imaged."""

    side: str | None
    """Where the remnant lies, if the plan is a single plane."""
    volume_ml: float | None
    percent_of_functional: float | None
    percent_of_vauthey: float | None
    """Of the standard liver volume; needs height and weight."""
    percent_of_urata: float | None
    smallest_margin_mm: float | None
    """From the transection to the nearest tumour that is removed: 0 if one is cut, None if none is removed whole."""
    removed: tuple[int, ...]
    """Labels of tumours, as are `cut` and `left_behind`. Lesions marked benign are in none of the three."""
    cut: tuple[int, ...]
    left_behind: tuple[int, ...]
    rule: str | None
    """The smallest percentage compared with the limit for the review's `parenchyma`, if that is given."""
    operation: str = ""
    """The name of the plan, such as "left lateral sectionectomy (segments 2, 3) + wedge of Lesion 2"."""
    percent_of_body_weight: float | None = None
    """With a density of 1 g/mL."""
    margins_mm: dict[int, float | None] = field(default_factory=dict)
    """By label, for the tumours in `removed` and `cut`. None if the scan truncates the tumour."""
    without_inflow_ml: float | None = None
    """The part of `volume_ml` whose portal branch is cut off. None without veins, as is `without_outflow_ml`."""
    without_outflow_ml: float | None = None
    provisional: bool = False
    """The plan removes Couinaud segments whose boundaries the reader has not checked."""


def validate_plan(plan: Plan, findings: LiverFindings) -> None:
    """Raise `InputError` if `plan` removes Couinaud segments that `findings` does not have."""
    if plan.removed_segments and not findings.liver.segment_volumes_ml:
        cause = "the liver is only partly imaged" if findings.liver.partial else "this result has none"
        raise InputError(f"The plan removes Couinaud segments, but {cause}. Analyse a scan of the whole liver.")


class ResectionPlanner:
    """Prepares a liver once, and then evaluates each plan in milliseconds."""

    def __init__(self, result: LiverResult) -> None:
        from lesioncad.liver.planning.specimen import SpecimenModel  # It imports SciPy, which is slow.

        self._findings = result.findings
        self._model = SpecimenModel(result)
        self._last_specimen: tuple[Plan, Specimen] | None = None

    def compute_remnant(self, review: LiverReview) -> Remnant | None:
        """Return the remnant for the review's plan and cut, or None without either."""
        if (plan := review.complete_plan).is_empty:
            return None
        specimen, is_partial = self._compute_specimen(plan), self._findings.liver.partial
        tumours = [lesion for lesion in self._findings.lesions if not review.get_lesion_review(lesion.label).benign]
        removed = tuple(tumour.label for tumour in tumours if tumour.label in specimen.margins_mm)
        transected = tuple(tumour.label for tumour in tumours if tumour.label in specimen.transected_labels)
        truncated = {tumour.label for tumour in tumours if tumour.possibly_truncated}
        margins_mm = {label: None if label in truncated else specimen.margins_mm[label] for label in removed}
        known_margins_mm = [margin_mm for margin_mm in margins_mm.values() if margin_mm is not None]
        smallest_margin_mm = min(known_margins_mm, default=None) if None not in margins_mm.values() else None

        def compute_percent(reference_ml: float | None) -> float | None:
            return 100 * specimen.remnant_ml / reference_ml if reference_ml and not is_partial else None

        standard = compute_standard_liver_volumes(review.height_cm or 0, review.weight_kg or 0)
        functional, vauthey = (
            compute_percent(self._model.parenchyma_ml),
            compute_percent(standard.vauthey_ml if standard else None),
        )
        is_single_plane = plan == Plan(planes=plan.planes[:1])
        return Remnant(
            side=plan.planes[0].remnant_side if is_single_plane else None,
            volume_ml=None if is_partial else specimen.remnant_ml,
            percent_of_functional=functional,
            percent_of_vauthey=vauthey,
            percent_of_urata=compute_percent(standard.urata_ml if standard else None),
            smallest_margin_mm=0.0 if transected else smallest_margin_mm,
            removed=removed,
            cut=transected,
            left_behind=tuple(tumour.label for tumour in tumours if tumour.label not in (*removed, *transected)),
            rule=_format_remnant_rule(
                review, {"the functional liver": functional, "Vauthey's standard volume": vauthey}
            ),
            operation=_name_plan(plan),
            percent_of_body_weight=compute_percent(_ML_PER_KG * (review.weight_kg or 0)),
            margins_mm=margins_mm | dict.fromkeys(transected, 0.0),
            without_inflow_ml=None if is_partial else specimen.disconnected_ml.get(Vein.PORTAL),
            without_outflow_ml=None if is_partial else specimen.disconnected_ml.get(Vein.HEPATIC),
            provisional=bool(plan.removed_segments) and not review.segments_confirmed,
        )

    def create_label_map(self, plan: Plan) -> Volume:
        """Return the remnant and the specimen of `plan` as `PlanRegion` values, on a grid of 2 mm."""
        validate_plan(plan, self._findings)
        return self._model.create_label_map(plan)

    def _compute_specimen(self, plan: Plan) -> "Specimen":
        if not self._last_specimen or self._last_specimen[0] != plan:
            validate_plan(plan, self._findings)
            self._last_specimen = plan, self._model.compute_specimen(plan)
        return self._last_specimen[1]


def _name_plan(plan: Plan) -> str:
    parts = [name_resection(plan.removed_segments)] if plan.removed_segments else []
    parts += [f"wedge of Lesion {wedge.label}" for wedge in plan.wedges]
    if plan.planes:
        parts.append("one plane" if len(plan.planes) == 1 else f"{len(plan.planes)} planes")
    return " + ".join(parts)


def _format_remnant_rule(review: LiverReview, percents: Mapping[str, float | None]) -> str | None:
    known_percents = [
        (round_half_up(percent, 1), reference_name)
        for reference_name, percent in percents.items()
        if percent is not None
    ]
    if not known_percents or review.parenchyma is None:
        return None
    (percent, reference_name), min_percent = min(known_percents), MIN_REMNANT_PERCENT[review.parenchyma]
    comparison = "reaches" if percent >= min_percent else "is below"
    limit = f"the lowest published limit, {min_percent}% ({review.parenchyma})"
    return f"{percent:.1f}% of {reference_name} {comparison} {limit}."
