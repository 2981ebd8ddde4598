import shutil
from dataclasses import replace

import numpy as np
import pytest

from lesioncad.errors import InputError
from lesioncad.images.masks import compute_mask_dice
from lesioncad.images.measurements import compute_volume_mm3, measure_in_plane_axes
from lesioncad.liver.segmentation.cascade import load_liver_model_cards, segment_liver
from lesioncad.liver.segmentation.seeded import segment_tumour_from_seed
from lesioncad.models.store import SHIPPED_MODEL_DIRECTORY, SHIPPED_MODELS, ModelStore
from lesioncad.phantoms.abdomen import DEFAULT_TUMOURS, create_abdomen_phantom
from Testing.helpers.geometry import reorient_volume


@pytest.fixture(scope="module")
def abdomen():
    return create_abdomen_phantom()


@pytest.fixture(scope="module")
def segmentation(abdomen):
    return segment_liver(abdomen.ct)


def test_the_liver_and_each_tumour_are_segmented_largest_first(abdomen, segmentation):
    liver, tumours = segmentation
    assert compute_mask_dice(liver, abdomen.liver_mask) > 0.92
    assert min(compute_mask_dice(*pair) for pair in zip(tumours, abdomen.masks, strict=True)) > 0.75
    assert all(liver.get_masked_values(tumour).all() for tumour in tumours)


def test_sharp_tumours_measure_within_a_millimetre(segmentation):
    long_axes_mm = [measure_in_plane_axes(mask).long.length_mm for mask in segmentation[1]]
    assert long_axes_mm == pytest.approx([tumour.diameter_mm for tumour in DEFAULT_TUMOURS], abs=1)


def test_a_clipped_scan_in_another_voxel_order_gives_the_same_volumes(abdomen, segmentation):
    clipped = abdomen.ct.replace_voxels(abdomen.ct.voxels_kji.clip(-40, 160))
    liver, tumours = segment_liver(reorient_volume(clipped, (1, 2, 0), (0, 1)))
    expected = [compute_volume_mm3(mask) for mask in (segmentation[0], *segmentation[1])]
    assert [compute_volume_mm3(mask) for mask in (liver, *tumours)] == pytest.approx(expected, rel=0.001)


def test_the_crf_moves_the_edge_a_little(abdomen, segmentation):
    assert 0.97 < compute_mask_dice(segment_liver(abdomen.ct, crf=False)[0], segmentation[0]) < 1


def test_a_custom_liver_network_is_not_combined_with_the_shipped_tumour_network(abdomen, tmp_path, monkeypatch):
    shutil.copytree(SHIPPED_MODEL_DIRECTORY / "liver", tmp_path / "liver")
    monkeypatch.delattr("lesioncad.liver.segmentation.tumour_ensemble.predict_tumour_ensemble")
    assert compute_mask_dice(segment_liver(abdomen.ct, ModelStore(tmp_path))[1][0], abdomen.masks[0]) > 0.75
    assert [card.name for card in load_liver_model_cards(ModelStore(tmp_path))] == ["liver-locator", "liver"]


def test_custom_liver_and_tumour_networks_are_both_used(tmp_path):
    for name in ("liver", "liver-tumours"):
        shutil.copytree(SHIPPED_MODEL_DIRECTORY / name, tmp_path / name)
    assert load_liver_model_cards(ModelStore(tmp_path)) == load_liver_model_cards(SHIPPED_MODELS)
    assert load_liver_model_cards(SHIPPED_MODELS)[-1].name == "liver-tumours"


def test_a_scan_without_a_liver_is_rejected(abdomen):
    with pytest.raises(InputError, match="No liver"):
        segment_liver(abdomen.ct.crop_to_box(np.s_[:14, :, :]))


@pytest.mark.parametrize("index", range(3))
def test_a_seed_point_segments_a_tumour(abdomen, index):
    seed_point = tuple(np.add(abdomen.points_lps_mm[index], 2))
    assert (
        compute_mask_dice(segment_tumour_from_seed(abdomen.ct, abdomen.liver_mask, seed_point), abdomen.masks[index])
        > 0.8
    )


def test_a_tumour_as_bright_as_the_vessels_is_segmented_without_them():
    bright = create_abdomen_phantom([replace(DEFAULT_TUMOURS[1], core_hu=150)])
    assert (
        compute_mask_dice(
            segment_tumour_from_seed(bright.ct, bright.liver_mask, bright.points_lps_mm[0]), bright.masks[0]
        )
        > 0.8
    )


def test_a_seed_point_outside_a_tumour_is_rejected(abdomen):
    healthy = create_abdomen_phantom(())
    on_vessel, on_parenchyma = abdomen.points_lps_mm[:2]
    with pytest.raises(InputError, match="like a vessel"):
        segment_tumour_from_seed(healthy.ct, healthy.liver_mask, on_vessel)
    with pytest.raises(InputError, match="No lesion stands out"):
        segment_tumour_from_seed(healthy.ct, healthy.liver_mask, on_parenchyma)
    with pytest.raises(InputError, match="outside the liver"):
        segment_tumour_from_seed(healthy.ct, healthy.liver_mask, (120, 60, -100))
