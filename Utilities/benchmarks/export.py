"""Times writing a case's output directory from finished findings."""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from lesioncad.export.chest import build_chest_bundle
from lesioncad.export.liver import build_liver_bundle
from lesioncad.export.writer import write_bundle
from lesioncad.images.masks import iterate_connected_components
from lesioncad.images.volume import Volume, crop_to_bounding_box
from lesioncad.io.ct import read_ct
from lesioncad.lung.findings import ChestResult
from Testing.helpers import readings
from Utilities.benchmarks.timing import Timing, measure_median_seconds


def run_benchmarks(data_directory: Path) -> list[Timing]:
    ct, truth = read_ct(data_directory / "liver/ircad17"), read_ct(data_directory / "liver/ircad17-truth.nrrd")
    liver = readings.create_liver_scan_and_result(
        ct,
        crop_to_bounding_box(truth.replace_voxels(truth.voxels_kji > 0)),
        list(iterate_connected_components(truth.replace_voxels(truth.voxels_kji == 2))),
    )
    chest = _create_200_nodule_result(read_ct(data_directory / "chest/LIDC-IDRI-0002"))
    with tempfile.TemporaryDirectory() as name:
        output_directory = Path(name)
        tasks = {
            "Write a liver case": lambda: write_bundle(build_liver_bundle(*liver), output_directory),
            "Write a liver case, with DICOM": lambda: write_bundle(
                build_liver_bundle(*liver), output_directory, write_dicom=True
            ),
            "Write 200 nodules": lambda: write_bundle(build_chest_bundle(*chest), output_directory),
            "Write 200 nodules, with DICOM": lambda: write_bundle(
                build_chest_bundle(*chest), output_directory, write_dicom=True
            ),
        }
        return [Timing(task, measure_median_seconds(function, repeat_count=1)) for task, function in tasks.items()]


def _create_200_nodule_result(ct: Volume) -> tuple[Volume, ChestResult]:
    sphere = np.linalg.norm((np.indices((7, 13, 13)).T - (3, 6, 6)) / (3.2, 6.2, 6.2), axis=-1).T <= 1
    corners = product(range(20, 220, 10), (200, 300), range(100, 400, 60))
    masks = tuple(
        ct.crop_to_box(np.s_[k : k + 7, j : j + 13, i : i + 13]).replace_voxels(sphere) for k, j, i in corners
    )
    return ct, readings.characterise_chest_masks(ct, masks)
