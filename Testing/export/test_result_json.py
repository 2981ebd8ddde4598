import json
from datetime import date

import numpy as np
import pytest

from lesioncad.errors import InputError
from lesioncad.export.chest import build_chest_bundle, read_chest
from lesioncad.export.liver import build_liver_bundle, read_liver
from lesioncad.export.thyroid import build_thyroid_bundle, read_thyroid
from lesioncad.export.writer import write_bundle
from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.guidelines.nodule import Density, Lobe
from lesioncad.guidelines.tirads import Composition, Focus, Worksheet
from lesioncad.liver.review import Couinaud, Cut, LesionReview, LiverReview
from lesioncad.lung.review import ChestReview, NoduleReview, Patient, Setting
from lesioncad.thyroid import review as thyroid_review
from Testing.helpers import readings
from Testing.helpers.geometry import reorient_volume

CHEST_REVIEW = ChestReview(
    Setting.SCREENING,
    Patient(age_years=61.0),
    {2: NoduleReview(lobe=Lobe.LEFT_LOWER, density=Density.GROUND_GLASS)},
    comparison=FollowUpSettings(prior_date=date(2023, 2, 1)),
)


def assert_same_masks(loaded, written):
    for loaded_mask, written_mask in zip(loaded, written, strict=True):
        assert np.array_equal(
            loaded_mask.to_canonical_orientation().voxels_kji, written_mask.to_canonical_orientation().voxels_kji
        )
        assert np.allclose(
            loaded_mask.to_canonical_orientation().ijk_to_lps, written_mask.to_canonical_orientation().ijk_to_lps
        )


@pytest.mark.parametrize("seed", range(4))
def test_any_chest_result_survives_saving_and_loading(seed, tmp_path):
    rng = np.random.default_rng(seed)
    nodules_mm = {centre: rng.uniform(4, 14, 3) for centre in readings.NODULE_DIAMETERS_BY_CENTRE_MM}
    axes, flips = tuple(rng.permutation(3)), tuple(np.flatnonzero(rng.random(3) < 0.5))
    ct, result = readings.create_chest_scan_and_result(
        rng.uniform(-20, 20), nodules_mm, lambda ct: reorient_volume(ct, axes, flips)
    )
    write_bundle(build_chest_bundle(ct, result, CHEST_REVIEW), tmp_path)
    loaded, review = read_chest(tmp_path)
    assert vars(loaded) | {"masks": ()} == vars(result) | {"masks": ()}
    assert review == CHEST_REVIEW
    assert_same_masks(loaded.masks, result.masks)


def test_liver_result_survives_saving_and_loading(liver, tmp_path):
    ct, result = liver
    review = LiverReview({3: LesionReview(True, Couinaud.S4A)}, targets=(2,), cut=Cut((0.0, 0.0, 0.0), (1.0, 0.0, 0.0)))
    write_bundle(build_liver_bundle(ct, result, review), tmp_path)
    loaded, loaded_review = read_liver(tmp_path)
    assert loaded.findings == result.findings
    assert loaded_review == review
    assert_same_masks([loaded.liver_mask, *loaded.lesion_masks], [result.liver_mask, *result.lesion_masks])


def test_thyroid_result_survives_saving_and_loading(thyroid, tmp_path):
    ultrasound, result = thyroid
    worksheet = Worksheet(Composition.SOLID, foci=(Focus.RIM, Focus.PUNCTATE))
    scale = thyroid_review.Scale.from_line((10.0, 10.0), (10.0, 110.0), 10.0)
    review = thyroid_review.Review({1: thyroid_review.NoduleReview(scale=scale, worksheet=worksheet)})
    write_bundle(build_thyroid_bundle(ultrasound, result, review), tmp_path)
    loaded, loaded_review = read_thyroid(tmp_path)
    assert vars(loaded) | {"masks": ()} == vars(result) | {"masks": ()}
    assert loaded_review == review
    assert_same_masks(loaded.masks, result.masks)


def test_result_without_identification_can_be_read(chest, tmp_path):
    write_bundle(build_chest_bundle(*chest, CHEST_REVIEW), tmp_path, include_identifiers=False)
    assert read_chest(tmp_path)[0].nodules == chest[1].nodules


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer LesionCAD"),
        ({"task": "liver"}, "is a liver result"),
        ({"lesions": [{"findings": {"label": "one"}}]}, "is corrupt"),
        ({"lesions": None}, "is corrupt"),
    ],
)
def test_invalid_record_raises_input_error(change, message, chest, tmp_path):
    write_bundle(build_chest_bundle(*chest), tmp_path)
    path = tmp_path / "result.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(InputError, match=message):
        read_chest(tmp_path)


def test_directory_without_record_raises_input_error(tmp_path):
    with pytest.raises(InputError, match=r"contains no result\.json"):
        read_chest(tmp_path)
