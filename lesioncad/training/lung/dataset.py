"""Nodule crops and whole chest scans, as the arrays that the lung networks learn from."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lesioncad.datasets.ground_truth import (
    FINDINGS_FILE,
    IGNORED_FILE,
    MIN_AGREEING_READERS,
    compute_consensus_mask,
    read_labelled_ct,
    unpack_reader_masks,
)
from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.errors import InputError
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import crop_to_bounding_box
from lesioncad.io.csv_tables import read_csv_table
from lesioncad.lung.detection.lung_mask import segment_lungs
from lesioncad.lung.segmentation.network import CLIP_RANGE_HU
from lesioncad.training.artefacts import NamedArrays, load_prepared_cases
from lesioncad.training.config import TrainingConfig
from lesioncad.training.lung.arrays import BackgroundScan, NoduleCrop

_SHARE_BY_READERS = np.array([0, 25, 75, 100], np.uint8)
_CROP_MARGIN_MM = 20
_CHEST_WALL_MM = 22
_LABEL_SPACING_MM = 1.5
_SUBSOLID_BELOW_TEXTURE = 3.75
_IGNORED_RADIUS_MM = 5


def prepare_nodule_crop(case: DatasetCase) -> NamedArrays:
    """`truth` is a percentage that passes 50 where two readers agree, or where the only one drew."""
    ct, bits = read_labelled_ct(case)
    outlines = unpack_reader_masks(case, bits)
    agreed = compute_consensus_mask(case, outlines)
    truth = ct.replace_voxels(_SHARE_BY_READERS[np.sum(outlines, axis=0).clip(max=3) if outlines[1:] else 3 * agreed])
    box = ct.grid.get_covering_box(crop_to_bounding_box(truth).grid, _CROP_MARGIN_MM)
    hu = ct.voxels_kji[box].clip(-1024, 3000).astype(np.int16)
    return {"hu": hu, "truth": truth.voxels_kji[box], "spacing_mm": ct.grid.spacing_kji_mm}


def load_nodule_crops(config: TrainingConfig) -> list[NoduleCrop]:
    cases = read_cases(config.table_path, "train")
    return [
        NoduleCrop(
            arrays["hu"],
            arrays["truth"],
            arrays["spacing_mm"],
            bool(np.mean(case.parse_numbers("texture") or 5) < _SUBSOLID_BELOW_TEXTURE),
        )
        for case, arrays in zip(cases, load_prepared_cases(config, cases, prepare_nodule_crop), strict=True)
    ]


def load_background_scans(config: TrainingConfig, cases: Sequence[DatasetCase]) -> list[BackgroundScan]:
    return [BackgroundScan(**arrays) for arrays in load_prepared_cases(config, cases, prepare_background_scan)]


def prepare_background_scan(case: DatasetCase) -> NamedArrays:
    """Return the fields of a BackgroundScan."""
    whole_ct, truth = read_labelled_ct(case)
    lungs = segment_lungs(whole_ct)
    box = whole_ct.grid.get_covering_box(crop_to_bounding_box(lungs).grid, _CHEST_WALL_MM)
    ct, labels = whole_ct.crop_to_box(box), truth.voxels_kji[box]
    annotated = ct.replace_voxels(ndimage.maximum_filter(labels > 0, (3, 9, 9)))
    for row in _read_scan_rows(case, IGNORED_FILE):
        width_mm = 2 * _IGNORED_RADIUS_MM + max(0.0, float(row["diameter_mm"]))
        cube = ct.grid.create_patch_grid(np.array(row["centre"].split(), float), (1, 1, 1), [width_mm] * 3)
        annotated.voxels_kji[ct.grid.get_covering_box(cube)] = True
    disputed_labels = [
        int(row["label"])
        for row in _read_scan_rows(case, FINDINGS_FILE)
        if int(row.get("readers") or MIN_AGREEING_READERS) < MIN_AGREEING_READERS
    ]
    strides = np.maximum(1, np.round(_LABEL_SPACING_MM / ct.grid.spacing_kji_mm)).astype(int)
    subsample = tuple(slice(None, None, stride) for stride in strides)
    labels = labels[subsample]
    label_grid = ct.grid.create_subgrid((0, 0, 0), labels.shape, strides)
    return {
        "hu": ct.voxels_kji.clip(*CLIP_RANGE_HU).astype(np.int16),
        "spacing_mm": ct.grid.spacing_kji_mm,
        "lungs": resample_volume(lungs, label_grid).voxels_kji > 0.5,
        "annotated": annotated.voxels_kji[subsample],
        "nodules": (labels * ~np.isin(labels, disputed_labels)).astype(np.uint8),
        "label_spacing_mm": label_grid.spacing_kji_mm,
    }


def read_background_cases(config: TrainingConfig) -> list[DatasetCase]:
    if config.scans_table_path is None:
        raise InputError(
            f"{config.output_directory.name} sets nodules into whole chest scans. Give their table with --scans."
        )
    return read_cases(config.scans_table_path, "train")


def _read_scan_rows(case: DatasetCase, file_name: str) -> list[dict[str, str]]:
    """Return the rows of `case` in an optional table beside its label map."""
    path = case.truth_path.with_name(file_name)
    return [row for row in read_csv_table(path) if row["id"] == case.id] if path.exists() else []
