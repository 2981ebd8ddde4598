import numpy as np
import pytest

from lesioncad.images.masks import contains_point
from lesioncad.images.scan_checks import validate_scan
from lesioncad.lung.detection.lung_mask import are_lungs_truncated, segment_lungs
from lesioncad.phantoms.chest import create_chest_phantom

CENTRE_LPS_MM = (-75, 0, 90)


@pytest.mark.parametrize("padding_hu", [None, -1024, -3024])
def test_lung_is_found_in_a_120_mm_field_of_view(padding_hu):
    chest = create_chest_phantom((), spacing_kji_mm=(4, 2, 2)).ct
    _, j, i = chest.grid.map_lps_to_kji(CENTRE_LPS_MM).astype(int)
    ct = chest.crop_to_box(np.s_[:, j - 30 : j + 30, i - 30 : i + 30])
    if padding_hu:
        ct.voxels_kji[:, np.hypot(*(np.indices((60, 60)) - 29.5)) > 30] = padding_hu
    validate_scan(ct)
    lungs = segment_lungs(ct)
    assert contains_point(lungs, CENTRE_LPS_MM)
    assert are_lungs_truncated(lungs)
