"""How far two measurements of one unchanged nodule may differ.

The coefficients were chosen on resliced `train` nodules. `lesioncad compare repeatability` measures the error rates.
"""

import math
from dataclasses import dataclass

from lesioncad.guidelines.nodule import Density
from lesioncad.lung.findings import ChestFindings, LungNodule, Method
from lesioncad.models.names import NODULE_SEGMENTATION_MODEL

# Simulated pairs share one acquisition, so the floor is the repeatability published for two acquisitions.
_MIN_LOG_VOLUME_LIMIT = math.log(1.2)
_SLICE_COEFFICIENT = 0.9
_SUBSOLID_LOG_VOLUME_LIMIT = 0.25
_METHOD_LOG_VOLUME_LIMIT = 0.35
_DIAMETER_FRACTION, _DIAMETER_SLICE_COEFFICIENT = 0.12, 0.5
_SOLID_SLICE_COEFFICIENT = 0.5
_REAL_ATTENUATION_INCREASE_HU = 150


@dataclass(frozen=True)
class RepeatabilityLimits:
    log_volume_ratio: float
    mean_diameter_mm: float
    solid_diameter_mm: float


def compute_repeatability_limits(
    nodule: LungNodule, prior_nodule: LungNodule, findings: ChestFindings, prior_findings: ChestFindings
) -> RepeatabilityLimits:
    """Return the limits for a pair, from the smaller nodule, the thicker slices, the density and the methods."""
    thickness_mm = max(findings.notes.slice_thickness_mm, prior_findings.notes.slice_thickness_mm)
    diameter_mm = math.cbrt(6 / math.pi * min(nodule.volume_mm3, prior_nodule.volume_mm3))
    is_subsolid = Density.SOLID not in (nodule.density, prior_nodule.density)
    log_volume_ratio = math.hypot(
        _MIN_LOG_VOLUME_LIMIT,
        _SLICE_COEFFICIENT * thickness_mm / diameter_mm,
        _SUBSOLID_LOG_VOLUME_LIMIT if is_subsolid else 0,
        0 if are_segmented_alike(findings, prior_findings) else _METHOD_LOG_VOLUME_LIMIT,
    )
    mean_diameter_mm = math.hypot(_DIAMETER_FRACTION * diameter_mm, _DIAMETER_SLICE_COEFFICIENT * thickness_mm)
    return RepeatabilityLimits(log_volume_ratio, mean_diameter_mm, _SOLID_SLICE_COEFFICIENT * thickness_mm)


def is_solid_growth_real(nodule: LungNodule, prior_nodule: LungNodule, limits: RepeatabilityLimits) -> bool:
    """Return whether a larger solid part stays larger when either scan's attenuation threshold is moved against it."""
    if not (nodule.solid_part_range_mm and prior_nodule.solid_part_range_mm):
        return True
    lower_mm, nominal_mm, _ = nodule.solid_part_range_mm
    _, prior_nominal_mm, prior_upper_mm = prior_nodule.solid_part_range_mm
    return (
        max(lower_mm - prior_nominal_mm, nominal_mm - prior_upper_mm) > limits.solid_diameter_mm
        or nodule.mean_hu - prior_nodule.mean_hu > _REAL_ATTENUATION_INCREASE_HU
    )


def are_segmented_alike(findings: ChestFindings, prior_findings: ChestFindings) -> bool:
    """Return whether both scans were segmented by the same method and, for the network, the same weights."""
    current_versions, prior_versions = (
        {card.version for card in cards if card.name == NODULE_SEGMENTATION_MODEL}
        for cards in (findings.cards, prior_findings.cards)
    )
    is_network = findings.method is Method.AUTO
    return findings.method is prior_findings.method and (not is_network or current_versions == prior_versions)
