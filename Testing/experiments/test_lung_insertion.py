import numpy as np
import pytest

from lesioncad.cli.main import main
from lesioncad.datasets.importers.writer import DatasetWriter
from lesioncad.datasets.nodule_insertion import insert_nodule
from lesioncad.images.measurements import compute_volume_mm3
from lesioncad.images.volume import create_label_map
from lesioncad.io.csv_tables import read_csv_table
from lesioncad.phantoms.chest import NODULE_SITES_LPS_MM, create_chest_phantom


@pytest.fixture(scope="module")
def chest():
    return create_chest_phantom(spacing_kji_mm=(2.5, 1.3, 1.3))


def crop_nodule(chest, index):
    crop = chest.ct.crop_to_box(chest.ct.grid.get_covering_box(chest.masks[index].grid, 10))
    return crop, crop.replace_voxels(create_label_map(crop.grid, [(1, chest.masks[index])]).voxels_kji > 0)


def test_inserted_nodule_keeps_its_volume_and_attenuation(chest):
    background_ct, (crop, mask) = chest.ct.replace_voxels(chest.ct.voxels_kji.copy()), crop_nodule(chest, 1)
    inserted_mask = insert_nodule(background_ct, crop, mask, NODULE_SITES_LPS_MM[3])
    assert compute_volume_mm3(inserted_mask) == compute_volume_mm3(mask)
    expected_hu = crop.get_masked_values(mask).mean()
    assert background_ct.get_masked_values(inserted_mask).mean() == pytest.approx(expected_hu, abs=30)
    assert chest.ct.get_masked_values(inserted_mask).mean() < -700


def test_compare_set_in_detects_a_visible_nodule_and_misses_an_invisible_one(chest, tmp_path):
    writer, (crop, mask) = DatasetWriter(tmp_path), crop_nodule(chest, 0)
    writer.write_volume("scan.nrrd", chest.ct.crop_to_box(np.s_[30:90, :, :125]))
    writer.write_volume("visible.nrrd", crop)
    writer.write_volume("invisible.nrrd", crop.replace_voxels(np.full_like(crop.voxels_kji, -850)))
    writer.write_volume("mask.nrrd", mask.replace_voxels(mask.voxels_kji.astype(np.uint8)))
    (tmp_path / "scans.csv").write_text("id,split,input,truth\nscan,val,scan.nrrd,unused")
    findings = [f"scan,{' '.join(map(str, nodule.centre_lps_mm))},{nodule.diameter_mm}" for nodule in chest.nodules]
    (tmp_path / "findings.csv").write_text("\n".join(["id,centre,diameter_mm", *findings]))
    # The mean texture rating of `a` is 3.67, but classes follow the median.
    (tmp_path / "cases.csv").write_text(
        "id,split,input,truth,texture\na,val,visible.nrrd,mask.nrrd,5 4 2\nb,val,invisible.nrrd,mask.nrrd,1 2"
    )
    arguments = ["compare", "set-in", tmp_path / "cases.csv", "--scans", tmp_path / "scans.csv", "-o", tmp_path / "out"]
    assert main(arguments) == 0
    groups = {row["nodules"]: row for row in read_csv_table(tmp_path / "out" / "set-in.csv", "nodules")}
    sensitivities = {name: float(groups[name]["sensitivity"]) for name in ("All", "Solid", "Ground-glass")}
    assert sensitivities == {"All": 0.5, "Solid": 1, "Ground-glass": 0}
    assert float(groups["Solid"]["dice from a click"]) > 0.7
    assert float(groups["Ground-glass"]["dice from a click"]) < 0.2
