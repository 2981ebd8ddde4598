"""The Brock (PanCan) full model with spiculation. McWilliams et al., N Engl J Med 2013;369:910."""

import math
from enum import StrEnum

from lesioncad.guidelines.nodule import MAX_NODULE_DIAMETER_MM, Density

SIZE_RANGE_MM = (3, MAX_NODULE_DIAMETER_MM)
DERIVATION_AGE_RANGE_YEARS = (50, 75)
_DENSITY_TERMS = {Density.SOLID: 0.0, Density.PART_SOLID: 0.3770, Density.GROUND_GLASS: -0.1276}


class Sex(StrEnum):
    FEMALE = "female"
    MALE = "male"


def compute_brock_probability(
    *,
    age_years: float,
    sex: Sex,
    family_history: bool,
    emphysema: bool,
    long_axis_mm: float,
    density: Density,
    upper_lobe: bool,
    nodule_count: int,
    spiculated: bool,
) -> float:
    """Return the probability, from 0 to 1, that a nodule on a first screening CT is diagnosed as cancer."""
    log_odds = (
        -6.7892
        + 0.0287 * (age_years - 62)
        + 0.6011 * (sex is Sex.FEMALE)
        + 0.2961 * family_history
        + 0.2953 * emphysema
        - 5.3854 * ((long_axis_mm / 10) ** -0.5 - 1.58113883)  # The constant centres the term at 4 mm.
        + _DENSITY_TERMS[density]
        + 0.6581 * upper_lobe
        - 0.0824 * (nodule_count - 4)
        + 0.7729 * spiculated
    )
    return 1 / (1 + math.exp(-log_odds))
