import numpy as np
import pytest

import lesioncad
from lesioncad.evaluation.metrics import compute_dice
from lesioncad.guidelines.nodule import Lobe
from lesioncad.images.volume import Mask, Volume
from lesioncad.io.volume_files import read_volume_file
from lesioncad.lung.lobes.fissures import compute_fissure_maps
from lesioncad.lung.lobes.location import locate_nodule
from lesioncad.lung.lobes.segmentation import segment_lobes
from lesioncad.lung.review import NoduleReview
from lesioncad.phantoms.chest import create_chest_phantom


@pytest.fixture(scope="module")
def reading():
    chest = create_chest_phantom(spacing_kji_mm=(2.5, 1.3, 1.3))
    return lesioncad.analyse_chest(chest.ct, chest.points_lps_mm[:1])


def test_a_whole_chest_has_five_lobes_and_a_proposed_lobe(reading):
    assert [measurement.lobe for measurement in reading.result.notes.lobes] == list(Lobe)
    assert reading.nodules[0].lobe is Lobe.RIGHT_UPPER


def test_lobes_are_saved_on_the_input_grid_and_survive_reloading(reading, tmp_path):
    reading.save(tmp_path / "first")
    lesioncad.load_chest(tmp_path / "first", reading.ct).save(tmp_path / "second")
    first, second = (read_volume_file(tmp_path / name / "lobes.seg.nrrd") for name in ("first", "second"))
    np.testing.assert_allclose(first.ijk_to_lps, reading.ct.ijk_to_lps, atol=1e-4)
    assert compute_dice(first.voxels_kji == 1, second.voxels_kji == 1) == 1
    volumes_ml = np.bincount(first.voxels_kji.ravel())[1:] * first.grid.voxel_volume_mm3 / 1000
    np.testing.assert_allclose(volumes_ml, [lobe.volume_ml for lobe in reading.result.notes.lobes], rtol=0.02)


@pytest.mark.parametrize("box", [np.s_[45:, :, :], np.s_[:, :, :128]], ids=["no bases", "one lung"])
def test_a_partial_chest_has_no_lobes(reading, box):
    assert segment_lobes(reading.ct.crop_to_box(box)) is None


@pytest.mark.parametrize(
    ("first_kji", "expected_lobe", "is_juxtapleural"),
    [((32, 18, 18), Lobe.LEFT_UPPER, False), ((32, 18, 0), Lobe.LEFT_UPPER, True), ((21, 18, 18), None, False)],
    ids=["central", "on the pleura", "near the fissure"],
)
def test_the_proposed_lobe_counts_only_away_from_a_fissure(reading, first_kji, expected_lobe, is_juxtapleural):
    labels = Volume(np.full((44, 40, 40), 4, np.uint8), np.diag([1.5, 1.5, 1.5, 1]))
    labels.voxels_kji[:20] = 5
    mask = Mask(np.ones((4, 4, 4), bool), labels.grid.create_subgrid(first_kji, (4, 4, 4)).ijk_to_lps)
    nodule = locate_nodule(reading.nodules[0], mask, labels)
    assert NoduleReview().resolve_lobe(nodule) is expected_lobe
    assert NoduleReview(lobe=Lobe.LEFT_LOWER).resolve_lobe(nodule) is Lobe.LEFT_LOWER
    assert nodule.juxtapleural is is_juxtapleural


def test_the_fissure_filter_responds_to_a_faint_plane():
    hu = np.random.default_rng(0).normal(-850, 15, (60, 60, 8))
    hu[31] += 45
    fissures, _ = compute_fissure_maps(hu, np.ones((20, 20, 8), bool))
    assert fissures[10, :, 1:-1].mean() > 0.4
    assert np.delete(fissures, 10, axis=0).mean() < 0.1
