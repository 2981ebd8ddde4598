"""A volume node's data in the worker: its voxels in world coordinates, and its study."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.images.grid import FloatArray, Grid, Point, as_point
from lesioncad.images.resampling import compute_resampling_weights
from lesioncad.images.study import ScanOverrides, SourceImage, Study
from lesioncad.images.volume import Volume
from lesioncad.worker.protocol import CachedArgument

_POSITION_TOLERANCE_VOXELS = 0.2


@dataclass(frozen=True, eq=False)
class VolumeData(CachedArgument):
    name: str
    voxels_kji: NDArray[Any]
    """As the node stores them; a colour image has a fourth axis."""
    local_grid: Grid
    """Of the stored voxels, before any parent transform."""
    grid: Grid
    """In the world. Under a non-linear transform it is a new grid that encloses the transformed scan."""
    nonlinear_map_kji: FloatArray | None
    """Under a non-linear transform, the stored index at points spread evenly over `grid`, shaped (3, k, j, i)."""
    dicom_files: tuple[str, ...]
    modality: str | None
    overrides: ScanOverrides = field(default_factory=ScanOverrides)

    @cached_property
    def ct(self) -> Volume:
        voxels = self.voxels_kji if self.nonlinear_map_kji is None else self._resample_nonlinear(self.nonlinear_map_kji)
        return Volume(voxels, self.grid.ijk_to_lps, replace(self.study, overrides=self.overrides))

    def get_ct_with_study(self, stored_study: Study) -> Volume:
        """Return `ct`, with `stored_study` if the DICOM database lacks the scan, as on another computer."""
        study = replace(stored_study, source_name=self.name, overrides=self.overrides)
        return self.ct if self.dicom_files else replace(self.ct, study=study)

    @cached_property
    def study(self) -> Study:
        """The study. Image numbers and source files are kept only while they still describe these voxels."""
        if not self.dicom_files:
            return Study(source_name=self.name, modality=self.modality)
        from lesioncad.io.dicom.header import read_study_from_files

        study = read_study_from_files(self.dicom_files, self.name)
        positions_mm = [image.position_lps_mm for image in study.images]
        if not positions_mm:
            return study
        if self.nonlinear_map_kji is not None:
            has_image_numbers = self._restores_slice_positions(self.nonlinear_map_kji, positions_mm)
            return replace(study, images=study.images if has_image_numbers else (), dicom_files=())
        if _are_slice_origins(self.grid, positions_mm):
            return study
        if _are_slice_origins(self.local_grid, positions_mm):
            moved_mm = self.grid.map_kji_to_lps(self.local_grid.map_lps_to_kji(positions_mm))
            images = (SourceImage(old.number, as_point(new)) for old, new in zip(study.images, moved_mm, strict=True))
            return replace(study, images=tuple(images), dicom_files=())
        return replace(study, images=(), dicom_files=())

    @cached_property
    def digest(self) -> int:
        """A CRC of the voxels and the geometry, which shows whether stored findings are still current."""
        sample = np.ascontiguousarray(self.voxels_kji[:, ::7])
        geometry = (
            [self.grid.ijk_to_lps] if self.nonlinear_map_kji is None else [self.grid.ijk_to_lps, self.nonlinear_map_kji]
        )
        micrometres = np.concatenate([np.rint(array.ravel() * 1000 + 0.123) for array in geometry]).astype(np.int64)
        return zlib.crc32(sample.data, zlib.crc32(micrometres.data))

    def _restores_slice_positions(self, map_kji: FloatArray, positions_lps_mm: list[Point]) -> bool:
        """Return whether the transform only moves each slice to its DICOM position, as for uneven spacing."""
        world_k = np.sort(self.grid.map_lps_to_kji(positions_lps_mm)[:, 0])
        stored_k = np.interp(world_k, np.arange(self.grid.shape_kji[0]), map_kji[0].mean(axis=(1, 2)))
        is_flat = np.ptp(map_kji[0], axis=(1, 2)).max() < _POSITION_TOLERANCE_VOXELS
        return bool(is_flat and np.array_equal(np.rint(stored_k), np.arange(len(self.voxels_kji))))

    def _resample_nonlinear(self, map_kji: FloatArray) -> NDArray[Any]:
        from scipy import ndimage

        weights_k, weights_j, weights_i = (
            compute_resampling_weights(0, (samples - 1) / max(size - 1, 1), size, samples)
            for size, samples in zip(self.grid.shape_kji, map_kji.shape[1:], strict=True)
        )
        last_kji = np.subtract(self.voxels_kji.shape, 1)[:, None, None]
        resampled, fill_value = np.empty(self.grid.shape_kji, self.voxels_kji.dtype), self.voxels_kji.min()
        for image, weights in zip(resampled, weights_k, strict=True):
            kji = weights_j @ np.tensordot(weights, map_kji, (0, 1)) @ weights_i.T
            ndimage.map_coordinates(self.voxels_kji, kji, image, order=1, mode="nearest")
            image[((kji < -0.5) | (kji > last_kji + 0.5)).any(axis=0)] = fill_value
        return resampled


def _are_slice_origins(grid: Grid, positions_lps_mm: list[Point]) -> bool:
    """Return whether the DICOM positions are the origins of the slices of `grid`, one each. A crop breaks that."""
    kji = grid.map_lps_to_kji(positions_lps_mm)
    expected = np.outer(np.arange(grid.shape_kji[0]), [1, 0, 0])
    return kji.shape == expected.shape and np.allclose(
        kji[kji[:, 0].argsort()], expected, atol=_POSITION_TOLERANCE_VOXELS
    )
