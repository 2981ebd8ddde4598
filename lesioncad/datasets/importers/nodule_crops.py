"""Crops a nodule with its surroundings from a scan, as one row of a nodule table."""

import numpy as np

from lesioncad.datasets.ground_truth import find_deepest_point
from lesioncad.datasets.importers.writer import DatasetWriter, TableCell
from lesioncad.images.volume import Mask, Volume

# Along every axis: a network could infer the nodule's size from a crop without a margin.
_MARGIN_MM = 30


def add_nodule_crop(
    writer: DatasetWriter,
    row: dict[str, TableCell],
    ct: Volume,
    labels: Volume,
    nodule_mask: Mask,
    columns: dict[str, TableCell],
) -> None:
    """Write the crop around `labels`, which must be on the grid of `ct`. The seed point lies in `nodule_mask`."""
    crop = ct.crop_to_box(ct.grid.get_covering_box(labels.grid, _MARGIN_MM))
    truth = crop.replace_voxels(np.zeros(crop.grid.shape_kji, np.uint8))
    canonical_truth = truth.to_canonical_orientation()  # A view of `truth`.
    box = canonical_truth.grid.get_covering_box(labels.grid)
    canonical_truth.voxels_kji[box] = labels.to_canonical_orientation().voxels_kji
    files: dict[str, TableCell] = {
        "input": writer.write_volume(f"nodules/ct/{row['id']}.nrrd", crop),
        "truth": writer.write_volume(f"nodules/readers/{row['id']}.nrrd", truth),
    }
    writer.tables["nodules/cases.csv"].append(row | files | {"point": find_deepest_point(nodule_mask)} | columns)
