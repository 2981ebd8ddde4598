"""The reader's corrections, and the anatomy, through the Python API on the abdomen phantom."""

import numpy as np
import pytest

from lesioncad import InputError, load_liver
from lesioncad.api.liver import LiverReading
from lesioncad.images.masks import compute_mask_dice
from lesioncad.liver.analysis import measure_liver, segment_anatomy
from lesioncad.liver.corrections import Diameter, Merge, NotLiver, Offset, Split
from lesioncad.liver.review import LiverReview, Plan, Wedge
from lesioncad.models.store import SHIPPED_MODELS
from lesioncad.phantoms.abdomen import DEFAULT_TUMOURS, create_abdomen_phantom

TUMOUR = DEFAULT_TUMOURS[0]


def offset_centre(left_mm):
    return tuple(np.add(TUMOUR.centre_lps_mm, (left_mm, 0, 0)))


@pytest.fixture(scope="module")
def phantom():
    return create_abdomen_phantom(spacing_kji_mm=(3, 1.6, 1.6))


@pytest.fixture(scope="module")
def reading(phantom):
    result = measure_liver(phantom.ct, phantom.liver_mask, dict(enumerate(phantom.masks, 2)))
    return LiverReading(phantom.ct, result, LiverReview(confirmed=True))


def test_diameter_replaces_the_fragments_of_a_tumour(reading, phantom):
    fragmented = reading.corrected(Offset(2, -6), Split(offset_centre(-6), offset_centre(6)))
    assert [lesion.label for lesion in fragmented.lesions] == [2, 3, 4, 5]
    assert fragmented.lesions[0].volume_mm3 == pytest.approx(fragmented.lesions[3].volume_mm3, rel=0.3)
    assert not fragmented.review.confirmed
    radius_mm = TUMOUR.diameter_mm / 2
    corrected = fragmented.corrected(Diameter(offset_centre(-radius_mm), offset_centre(radius_mm)))
    assert [lesion.label for lesion in corrected.lesions] == [2, 3, 4]
    assert compute_mask_dice(corrected.result.lesion_masks[0], phantom.masks[0]) > 0.88
    assert corrected.lesions[0].long_axis_mm == pytest.approx(TUMOUR.diameter_mm, abs=3)


def test_merge_restores_a_split_lesion(reading):
    merged = reading.corrected(Split(offset_centre(-8), offset_centre(8)), Merge((2, 5)))
    assert [lesion.label for lesion in merged.lesions] == [2, 3, 4]
    assert merged.lesions[0].volume_mm3 == pytest.approx(reading.lesions[0].volume_mm3, rel=0.01)


@pytest.mark.parametrize("offset_mm", [-3, 3])
def test_offset_changes_the_diameter_but_not_the_liver(reading, offset_mm):
    corrected = reading.corrected(Offset(3, offset_mm))
    assert corrected.lesions[1].long_axis_mm == pytest.approx(reading.lesions[1].long_axis_mm + 2 * offset_mm, abs=2)
    assert corrected.liver.volume_ml == reading.liver.volume_ml


def test_not_liver_leaves_the_functional_volume_unchanged(reading):
    corrected = reading.corrected(NotLiver(2))
    assert corrected.liver.volume_ml == pytest.approx(reading.liver.volume_ml - reading.lesions[0].volume_mm3 / 1000)
    assert corrected.advice.functional_volume_ml == pytest.approx(reading.advice.functional_volume_ml)


@pytest.mark.parametrize(
    ("correction", "expected_error"),
    [
        (NotLiver(9), "no lesion 9"),
        (Merge((2, 2)), "two different lesions"),
        (Offset(4, -10), "would erase"),
        (Split(offset_centre(0), offset_centre(60)), "inside one lesion"),
        (Diameter(offset_centre(0), offset_centre(1)), "1.0 mm long"),
        (Diameter(offset_centre(0), offset_centre(900)), "outside the scan"),
    ],
)
def test_invalid_correction_is_rejected(reading, correction, expected_error):
    with pytest.raises(InputError, match=expected_error):
        reading.corrected(correction)


def test_unenhanced_liver_cannot_exclude_lesions(reading, phantom):
    ct = phantom.ct.replace_voxels(np.minimum(phantom.ct.voxels_kji, 55))
    result = measure_liver(ct, phantom.liver_mask, {})
    assert "lesions cannot be excluded" in LiverReading(ct, result).impression
    assert "cannot be excluded" not in reading.impression
    with pytest.raises(InputError, match="no contrast enhancement"):
        segment_anatomy(ct, result, SHIPPED_MODELS, vessels=True)


def test_anatomy_and_plan_survive_saving(reading, tmp_path):
    result = segment_anatomy(reading.ct, reading.result, SHIPPED_MODELS, vessels=True)
    planned = LiverReading(reading.ct, result).reviewed(LiverReview(plan=Plan(segments=(2, 3), wedges=(Wedge(3),))))
    assert sum(planned.liver.segment_volumes_ml) == pytest.approx(planned.liver.volume_ml)
    assert "specimen red" in planned.save(tmp_path).read_text("utf-8")
    loaded = load_liver(tmp_path, reading.ct)
    assert loaded.lesions == planned.lesions
    assert loaded.remnant.volume_ml == pytest.approx(planned.remnant.volume_ml, rel=1e-3)
    assert loaded.remnant.without_inflow_ml == pytest.approx(planned.remnant.without_inflow_ml)
    assert loaded.edited(remove=[3]).review.plan == Plan(segments=(2, 3))
