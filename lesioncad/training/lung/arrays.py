"""Nodule crops and whole scans in the form that the lung networks are trained on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class NoduleCrop:
    hu: NDArray[np.int16]
    truth_percent: NDArray[np.uint8]
    """Above 50 where two readers agree, or where the only reader drew."""
    spacing_mm: NDArray[np.float64]
    is_subsolid: bool

    @property
    def mask(self) -> NDArray[np.bool_]:
        return self.truth_percent > 50


@dataclass(frozen=True)
class BackgroundScan:
    """The lungs and the chest wall. The label maps have a coarser grid, with the same first voxel as `hu`."""

    hu: NDArray[np.int16]
    spacing_mm: NDArray[np.float64]
    lungs: NDArray[np.bool_]
    annotated: NDArray[np.bool_]
    """The surroundings of every finding of any reader, which are never negatives."""
    nodules: NDArray[np.uint8]
    """A label for each nodule that is a positive."""
    label_spacing_mm: NDArray[np.float64]

    @cached_property
    def hu_on_label_grid(self) -> NDArray[np.int16]:
        axes = zip(self.lungs.shape, self.label_spacing_mm / self.spacing_mm, self.hu.shape, strict=True)
        indices = [(np.arange(count) * stride).round().astype(int).clip(max=size - 1) for count, stride, size in axes]
        return self.hu[np.ix_(*indices)]
