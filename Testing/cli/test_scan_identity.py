"""A batch reuses a review only if it is verified to be of the row's scan."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import lesioncad
from lesioncad.cli.batch.scan_identity import is_result_of_input
from lesioncad.cli.commands.nodule import NoduleOptions
from lesioncad.cli.commands.thyroid import ThyroidOptions
from lesioncad.cli.options import build_options
from lesioncad.export.chest import build_chest_bundle
from lesioncad.export.input_digest import INPUT_DIGEST_KEY, compute_input_digest
from lesioncad.export.thyroid import build_thyroid_bundle
from lesioncad.export.writer import write_bundle
from lesioncad.thyroid.findings import ThyroidResult
from Testing.cli.scans import create_lung_crop, load_result_json, write_volume
from Testing.helpers import readings
from Testing.helpers.geometry import reorient_volume


def is_verified(options_type, input_path):
    directory = input_path.with_name("out")
    options = build_options(options_type, {"input_path": input_path, "output_directory": directory})
    return is_result_of_input(directory, options)


def remove_digest(directory):
    record = load_result_json(directory)
    del record[INPUT_DIGEST_KEY]
    record.pop("images", None)
    (directory / "result.json").write_text(json.dumps(record))


@pytest.fixture
def empty_chest_result(lung_file, tmp_path):
    ct = lesioncad.read_ct(lung_file)
    write_bundle(build_chest_bundle(ct, readings.characterise_chest_masks(ct, ())), tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def empty_thyroid_result(neck_file, tmp_path):
    image = lesioncad.read_ultrasound(neck_file)
    write_bundle(build_thyroid_bundle(image, ThyroidResult((), (), image.study)), tmp_path / "out")
    return tmp_path / "out"


def test_empty_chest_result_is_rejected_for_other_voxels_on_same_grid(empty_chest_result, lung_file):
    assert is_verified(NoduleOptions, lung_file)
    write_volume(lung_file, create_lung_crop(12))
    assert not is_verified(NoduleOptions, lung_file)


def test_empty_thyroid_result_is_rejected_for_other_pixels(empty_thyroid_result, neck, neck_file):
    assert is_verified(ThyroidOptions, neck_file)
    Image.fromarray(neck.frame_yx[:, ::-1]).save(neck_file)
    assert not is_verified(ThyroidOptions, neck_file)


def test_empty_chest_result_without_digest_is_not_verified(empty_chest_result, lung_file):
    remove_digest(empty_chest_result)
    assert not is_verified(NoduleOptions, lung_file)


def test_empty_thyroid_result_without_digest_is_not_verified(empty_thyroid_result, neck_file):
    remove_digest(empty_thyroid_result)
    assert not is_verified(ThyroidOptions, neck_file)


def test_thyroid_result_without_digest_is_verified_by_texture(neck, neck_file, tmp_path):
    image = lesioncad.read_ultrasound(neck_file)
    write_bundle(build_thyroid_bundle(*readings.characterise_thyroid_mask(image, neck.mask_yx)), tmp_path / "out")
    remove_digest(tmp_path / "out")
    assert is_verified(ThyroidOptions, neck_file)
    Image.fromarray(neck.frame_yx[:, ::-1]).save(neck_file)
    assert not is_verified(ThyroidOptions, neck_file)


def test_digest_is_independent_of_voxel_order_and_data_type():
    ct = create_lung_crop()
    float_ct = replace(ct, voxels_kji=ct.voxels_kji.astype(np.float32))
    assert compute_input_digest(reorient_volume(float_ct, (1, 2, 0), (0, 2))) == compute_input_digest(ct)
