"""Converts labelled liver scans to training arrays, and samples patch centres in them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lesioncad.datasets.ground_truth import read_labelled_liver
from lesioncad.datasets.manifest import DatasetCase
from lesioncad.images.masks import iterate_connected_components
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box
from lesioncad.liver.segmentation.cascade import CLIP_RANGE_HU, LOCATOR_SPACING_MM, SPACING_KJI_MM
from lesioncad.training.artefacts import NamedArrays
from lesioncad.training.augmentation.sampling import (
    WeightedPointSampler,
    sample_bernoulli,
    sample_mask_points,
    sample_uniform,
)

_MARGIN_MM = 40
_TUMOUR_PATCH_PROBABILITY = 0.4


class PatchCentreSampler:
    """Samples patch centres anywhere in a liver, or on one of its tumours."""

    def __init__(self, cases: Sequence[DatasetCase], scans: Sequence[NamedArrays]) -> None:
        weights = compute_patient_weights(cases)
        self._liver_points = WeightedPointSampler(
            [sample_mask_points(scan["truth"], scan["spacing_mm"], 2000) for scan in scans], weights
        )
        points = [_sample_tumour_points(scan) for scan in scans]
        # A scan's weight grows sublinearly with its tumour count.
        self._tumour_points = WeightedPointSampler(
            points, np.multiply(weights, [len(scan_points) ** 0.35 for scan_points in points])
        )

    def sample_centres(self, batch_size: int, jitter_mm: float) -> tuple[Tensor, Tensor]:
        """Return each patch's scan index, and its centre in mm."""
        on_tumour, liver_rows, tumour_rows = (
            sample_bernoulli(_TUMOUR_PATCH_PROBABILITY, batch_size),
            self._liver_points.sample_rows(batch_size),
            self._tumour_points.sample_rows(batch_size),
        )
        scan_indices = torch.where(
            on_tumour, self._tumour_points.image_indices[tumour_rows], self._liver_points.image_indices[liver_rows]
        )
        centres_mm = torch.where(
            on_tumour[:, None], self._tumour_points.points[tumour_rows], self._liver_points.points[liver_rows]
        )
        return scan_indices, centres_mm + sample_uniform(-jitter_mm, jitter_mm, batch_size, 3)


def prepare_liver_region(case: DatasetCase) -> NamedArrays:
    ct, truth = read_labelled_liver(case)
    box = ct.grid.get_covering_box(crop_to_bounding_box(truth.replace_voxels(truth.voxels_kji > 0)).grid, _MARGIN_MM)
    return _downsample_case(ct.crop_to_box(box), truth.crop_to_box(box), SPACING_KJI_MM)


def prepare_whole_scan(case: DatasetCase) -> NamedArrays:
    """Read the scan of the same name from the sibling directory `overview` if it exists, as it is uncropped."""
    ct_path, truth_path = (path.parent.parent / "overview" / path.name for path in (case.input_path, case.truth_path))
    ct, truth = read_labelled_liver(
        replace(case, input_path=ct_path, truth_path=truth_path) if ct_path.exists() else case
    )
    return _downsample_case(ct, truth, [LOCATOR_SPACING_MM] * 3)


def _downsample_case(ct: Volume, truth: Volume, spacing_kji_mm: Sequence[float]) -> NamedArrays:
    """Clip and area-average as inference does, along the axes finer than 0.75 times `spacing_kji_mm`."""
    native_spacing_mm = ct.grid.spacing_kji_mm
    grid = ct.grid.create_respaced_grid(
        np.where(native_spacing_mm < 0.75 * np.array(spacing_kji_mm), spacing_kji_mm, native_spacing_mm)
    )
    labels = sum(
        resample_volume(truth.replace_voxels(truth.voxels_kji > threshold), grid).voxels_kji > 0.5
        for threshold in (0, 1)
    )
    hu = resample_volume(ct, grid, clip_range=CLIP_RANGE_HU).voxels_kji.round().astype(np.int16)
    return {"hu": hu, "truth": np.asarray(labels, np.uint8), "spacing_mm": grid.spacing_kji_mm}


def compute_patient_weights(cases: Sequence[DatasetCase]) -> list[float]:
    """Return a sampling weight for each case, lower if its patient has several scans."""
    scan_counts = Counter(case.patient for case in cases)
    return [scan_counts[case.patient] ** -0.7 for case in cases]


def _sample_tumour_points(scan: NamedArrays) -> np.ndarray:
    """Return up to 30 points in mm in each tumour, or in the liver if it has no tumour."""
    tumours = iterate_connected_components(Mask(scan["truth"] > 1, np.eye(4)))
    points_kji = [
        tumour.grid.map_kji_to_lps(sample_mask_points(tumour.voxels_kji, 1, 30))[:, ::-1] for tumour in tumours
    ]
    return np.asarray(np.concatenate(points_kji or [sample_mask_points(scan["truth"], 1, 30)]) * scan["spacing_mm"])
