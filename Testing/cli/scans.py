"""Small input files, and helpers that run the command line and read its output."""

import csv
import json

import numpy as np
import SimpleITK as sitk  # noqa: N813

from lesioncad.cli.main import main
from lesioncad.images.volume import Volume
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid

SEED_POINT_LPS_MM, SECOND_SEED_POINT_LPS_MM = (-12.5, 0.0, 0.0), (14.0, 3.0, 0.0)


def create_lung_crop(diameter_mm=9):
    """Create lung with a solid nodule of `diameter_mm` at the first seed point, and one of 6 mm at the second."""
    grid = create_scan_grid((20, 48, 80), (1.25, 0.7, 0.7))
    solid = (
        create_ellipsoid_mask(grid, SEED_POINT_LPS_MM, diameter_mm).voxels_kji
        | create_ellipsoid_mask(grid, SECOND_SEED_POINT_LPS_MM, 6).voxels_kji
    )
    hu = np.random.default_rng(0).normal(np.where(solid, 30, -850), 20)
    return Volume(hu.astype(np.int16), grid.ijk_to_lps)


def write_volume(path, volume):
    """Write an axial `volume` without gantry tilt, and return `path`."""
    image = sitk.GetImageFromArray(volume.voxels_kji)
    image.SetSpacing(volume.grid.spacing_kji_mm[::-1].tolist())
    image.SetOrigin(volume.ijk_to_lps[:3, 3].tolist())
    sitk.WriteImage(image, path)
    return path


def run_cli(*arguments):
    """Return the exit status of the command. Strings are split at spaces; a path or number is one argument."""
    return main([part for word in arguments for part in (word.split() if isinstance(word, str) else [str(word)])])


def load_result_json(result_directory):
    return json.loads((result_directory / "result.json").read_bytes())


def read_csv_rows(table_path):
    with table_path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
