"""Converts labelled liver scans to training arrays with the full HU range, veins and Couinaud segments."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lesioncad.datasets.ground_truth import read_labelled_ct, read_labelled_liver
from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.errors import InputError
from lesioncad.guidelines.brisbane import SEGMENT_NUMBERS
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Volume, crop_to_bounding_box
from lesioncad.io.ct import read_ct
from lesioncad.liver.anatomy import couinaud, veins
from lesioncad.liver.anatomy.labels import Vein
from lesioncad.liver.anatomy.network_input import RANGE_HU
from lesioncad.models.names import COUINAUD_MODEL, VEIN_MODEL
from lesioncad.training.artefacts import NamedArrays

VEIN_COLUMN, COUINAUD_COLUMN = "vessels", "couinaud"
_MARGIN_MM = 35


def read_cases_with_column(table_path: Path, column: str) -> list[DatasetCase]:
    """Return the `train` cases that name a label map in `column`, with every such path made absolute."""
    cases = [
        replace(case, columns=case.columns | _resolve_label_paths(table_path, case.columns))
        for case in read_cases(table_path, "train")
        if case.columns.get(column)
    ]
    if not cases:
        raise InputError(f"{table_path.name} has no train case with a label map in the column {column!r}. Add one.")
    return cases


def list_models_without_labels(table_path: Path) -> list[str]:
    """Return the anatomy models for which no `train` case has a label map."""
    cases = read_cases(table_path, "train")
    columns_by_model = {COUINAUD_MODEL: COUINAUD_COLUMN, VEIN_MODEL: VEIN_COLUMN}
    return [name for name, column in columns_by_model.items() if not any(case.columns.get(column) for case in cases)]


def prepare_full_range_region(case: DatasetCase) -> NamedArrays:
    """Return `hu`, and each voxel's fraction of `liver` and `tumour`."""
    return _prepare_region(case, veins.SPACING_KJI_MM, ())


def prepare_vein_region(case: DatasetCase) -> NamedArrays:
    """As `prepare_full_range_region`, with two channels of `vessels`."""
    return _prepare_region(case, veins.SPACING_KJI_MM, (VEIN_COLUMN,))


def prepare_couinaud_region(case: DatasetCase) -> NamedArrays:
    """As `prepare_full_range_region`, with eight channels of `couinaud`, and `vessels` if the case has them."""
    return _prepare_region(case, [0.75 * couinaud.SPACING_MM] * 3, (COUINAUD_COLUMN, VEIN_COLUMN))


def read_label_only_segments(table_path: Path) -> list[NamedArrays]:
    """Return the Couinaud label maps without a CT in `shapes/couinaud`, a sibling of the table's directory."""
    scans = []
    for path in sorted((table_path.resolve().parent.parent / "shapes" / COUINAUD_COLUMN).glob("*.nrrd")):
        labels = read_ct(path).to_canonical_orientation()
        grid = labels.grid.create_respaced_grid([0.75 * couinaud.SPACING_MM] * 3)
        masks = (labels.replace_voxels(labels.voxels_kji == number) for number in SEGMENT_NUMBERS)
        fractions = np.stack([resample_volume(mask, grid, fill_value=0).voxels_kji for mask in masks])
        scans.append({COUINAUD_COLUMN: fractions, "spacing_mm": grid.spacing_kji_mm})
    return scans


def compute_median_parenchyma_hu(scan: NamedArrays) -> float:
    liver = scan["liver"] > 0.5
    parenchyma = liver & (scan["tumour"] < 0.5)
    return float(np.median(scan["hu"][parenchyma if parenchyma.any() else liver]))


def _resolve_label_paths(table_path: Path, row: Mapping[str, str]) -> dict[str, str]:
    return {name: str(table_path.parent / row[name]) for name in (VEIN_COLUMN, COUINAUD_COLUMN) if row.get(name)}


def _prepare_region(case: DatasetCase, spacing_kji_mm: Sequence[float], columns: Sequence[str]) -> NamedArrays:
    ct, truth = read_labelled_liver(case)
    liver_mask = crop_to_bounding_box(truth.replace_voxels(truth.voxels_kji > 0))
    region = ct.grid.crop_to_box(ct.grid.get_covering_box(liver_mask.grid, _MARGIN_MM))
    is_finer = region.spacing_kji_mm < 0.8 * np.array(spacing_kji_mm)
    grid = region.create_respaced_grid(np.where(is_finer, spacing_kji_mm, region.spacing_kji_mm))

    def compute_fraction(mask: Volume) -> np.ndarray:
        return resample_volume(mask, grid, fill_value=0).voxels_kji.astype(np.float16)

    arrays: NamedArrays = {
        "hu": resample_volume(ct, grid, clip_range=RANGE_HU).voxels_kji.round().astype(np.int16),
        "liver": compute_fraction(liver_mask),
        "tumour": compute_fraction(truth.replace_voxels(truth.voxels_kji > 1)),
        "spacing_mm": grid.spacing_kji_mm,
    }
    for column in filter(case.columns.get, columns):
        labels = read_labelled_ct(replace(case, truth_path=Path(case.columns[column])))[1]
        values = SEGMENT_NUMBERS if column == COUINAUD_COLUMN else Vein
        arrays[column] = np.stack(
            [compute_fraction(labels.replace_voxels(labels.voxels_kji == value)) for value in values]
        )
    return arrays
