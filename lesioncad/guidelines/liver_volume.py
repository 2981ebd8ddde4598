"""Standard liver volumes, and how much liver must remain after a resection.

Vauthey et al., Liver Transpl 2002;8:233. Urata et al., Hepatology 1995;21:1317.
"""

import math
from dataclasses import dataclass
from enum import StrEnum

HEIGHT_RANGE_CM = (120, 230)
WEIGHT_RANGE_KG = (30, 250)
"""Adults. Vauthey's line reaches 0 mL at a child's size, and a height in metres or inches must be rejected."""


class Parenchyma(StrEnum):
    NORMAL = "normal liver"
    CHEMOTHERAPY = "after more than 3 months of chemotherapy"
    CIRRHOSIS = "fibrosis or cirrhosis"


MIN_REMNANT_PERCENT = {Parenchyma.NORMAL: 20, Parenchyma.CHEMOTHERAPY: 30, Parenchyma.CIRRHOSIS: 40}
"""The lowest of the published limits; some authors ask for up to 27% of a normal and 50% of a cirrhotic liver."""


@dataclass(frozen=True)
class StandardLiverVolumes:
    vauthey_ml: float
    """From Mosteller's body surface area."""
    urata_ml: float
    """From Du Bois's body surface area."""


def compute_standard_liver_volumes(height_cm: float, weight_kg: float) -> StandardLiverVolumes | None:
    """Return the expected liver volumes, or None outside `HEIGHT_RANGE_CM` or `WEIGHT_RANGE_KG`."""
    if not (
        HEIGHT_RANGE_CM[0] <= height_cm <= HEIGHT_RANGE_CM[1] and WEIGHT_RANGE_KG[0] <= weight_kg <= WEIGHT_RANGE_KG[1]
    ):
        return None
    mosteller_m2 = math.sqrt(height_cm * weight_kg / 3600)
    du_bois_m2 = 0.007184 * weight_kg**0.425 * height_cm**0.725
    return StandardLiverVolumes(1267.28 * mosteller_m2 - 794.41, 706.2 * du_bois_m2 + 2.4)
