"""LiTS (Bilic et al. 2023): `volume-N.nii` and `segmentation-N.nii`, optionally gzipped, at any depth."""

from pathlib import Path

import numpy as np

from lesioncad.datasets.importers.writer import DatasetWriter, build_identity_columns, find_files
from lesioncad.errors import InputError
from lesioncad.images.volume import Volume
from lesioncad.io.ct import read_ct

CREDIT = "LiTS (Bilic et al. 2023); treat it as non-commercial"


def import_dataset(source_directory: Path, writer: DatasetWriter) -> None:
    scan_paths, label_paths = (
        {
            _get_stem(file).removeprefix(prefix): file
            for file in find_files(source_directory, f"{prefix}*.nii*")
            if _is_nifti(file)
        }
        for prefix in ("volume-", "segmentation-")
    )
    if not scan_paths:
        raise InputError(f"{source_directory} holds no volume-N.nii. Give the directory into which LiTS was unpacked.")
    for number, scan in writer.iterate_with_progress(list(scan_paths.items())):
        with writer.skip_on_input_error(scan.name):
            if number not in label_paths:
                raise InputError(f"There is no segmentation-{number}.nii. Unpack the labels into the same directory.")
            add_liver_case(writer, f"lits{number:0>3}", scan, label_paths[number])


def add_liver_case(writer: DatasetWriter, case_id: str, scan_path: Path, labels_path: Path) -> None:
    """Add one scan as its own patient, because the dataset does not identify patients."""
    ct, truth = read_scan_and_labels(scan_path, labels_path)
    if np.array_equal(ct.grid.spacing_kji_mm, [1, 1, 1]):
        raise InputError("Its voxel size is the placeholder 1 x 1 x 1 mm. Take this scan from 3D-IRCADb-01 instead.")
    if truth.voxels_kji.max() > 2 or not (truth.voxels_kji == 1).any():
        raise InputError("Its labels are not 1 for liver and 2 for tumour. Correct or remove it.")
    truth_path = writer.write_volume(f"liver/truth/{case_id}.nrrd", truth)
    writer.tables["liver/cases.csv"].append(
        build_identity_columns(case_id, case_id) | {"input": scan_path, "truth": truth_path}
    )


def read_scan_and_labels(scan_path: Path, labels_path: Path) -> tuple[Volume, Volume]:
    """Return the scan, and the labels on the scan's grid. The labels' header geometry is unreliable."""
    ct, truth = read_ct(scan_path), read_ct(labels_path)
    if truth.grid.shape_kji != ct.grid.shape_kji:
        raise InputError(
            f"{labels_path.name} has the shape {truth.grid.shape_kji}, but the scan has {ct.grid.shape_kji}. "
            "Download both again."
        )
    return ct, ct.replace_voxels(truth.voxels_kji.astype(np.uint8))


def _get_stem(file: Path) -> str:
    return file.name.split(".")[0]


def _is_nifti(file: Path) -> bool:
    return file.name.endswith((".nii", ".nii.gz"))
