"""A segmentation node's data in the worker: one mask for each label, on the scan's grid."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lesioncad.images.grid import Grid
from lesioncad.images.imported import ImportedSegment
from lesioncad.images.masks import resample_mask
from lesioncad.images.volume import Mask, Volume, compute_bounding_box, crop_to_bounding_box
from lesioncad.progress import Progress
from lesioncad.worker.protocol import CachedArgument
from lesioncad.worker.volume_data import VolumeData

SCAN_DIGEST_KEY = 0
"""The key of the scan's digest among those of the labels."""


@dataclass(frozen=True, eq=False)
class LabelMapLayer:
    """One of the label maps that Slicer packs segments into, in world coordinates."""

    image: Volume
    labels_by_value: dict[int, int]
    """The lesion label of each voxel value."""


@dataclass(frozen=True, eq=False)
class SegmentationData(CachedArgument):
    grid: Grid
    layers: tuple[LabelMapLayer, ...]

    @cached_property
    def masks(self) -> dict[int, Mask]:
        """The non-empty masks by ascending label, in canonical orientation and cropped to their bounding boxes."""
        masks = {
            label: resample_mask(mask, self.grid)
            for layer in self.layers
            for label, mask in _split_layer(layer).items()
        }
        return {label: masks[label] for label in sorted(masks) if masks[label].voxels_kji.size}

    @cached_property
    def digests(self) -> dict[int, int]:
        return {label: _compute_mask_digest(mask, self.grid) for label, mask in self.masks.items()}


@dataclass(frozen=True, eq=False)
class ImportedLayers:
    """The segments of another tool's segmentation node, numbered from 1."""

    layers: tuple[LabelMapLayer, ...]
    names_by_number: dict[int, str]

    def create_segments(self) -> list[ImportedSegment]:
        masks = {number: mask for layer in self.layers for number, mask in _split_layer(layer).items()}
        return [
            ImportedSegment(number, self.names_by_number[number], crop_to_bounding_box(masks[number]))
            for number in sorted(masks)
            if masks[number].voxels_kji.any()
        ]


@dataclass(frozen=True)
class SegmentationUpdate[Findings]:
    """The result of a task that creates masks."""

    new_masks: dict[int, Mask]
    findings: Findings
    digests: dict[int, int]


def build_segmentation_update[Findings](
    scan: VolumeData,
    findings: Findings,
    new_masks: Mapping[int, Mask],
    existing_segmentation: SegmentationData | None = None,
) -> SegmentationUpdate[Findings]:
    """Return `new_masks` and `findings`, with the digests of the scan and of all existing and new masks."""
    new_digests = {label: _compute_mask_digest(mask, scan.grid) for label, mask in new_masks.items()}
    return SegmentationUpdate(
        dict(new_masks),
        findings,
        {SCAN_DIGEST_KEY: scan.digest} | (existing_segmentation.digests if existing_segmentation else {}) | new_digests,
    )


def compute_digests(_progress: Progress, scan: VolumeData, segmentation_data: SegmentationData) -> dict[int, int]:
    """Return the digest of each mask by label, and the scan's at `SCAN_DIGEST_KEY`."""
    return {SCAN_DIGEST_KEY: scan.digest} | segmentation_data.digests


def _compute_mask_digest(mask: Mask, grid: Grid) -> int:
    """Return a CRC of the voxels in the scan's stored order, which is invariant when scan and mask move together."""
    cropped_mask = mask.crop_to_box(compute_bounding_box(mask.voxels_kji))
    box = grid.get_covering_box(cropped_mask.grid)
    stored_mask = Mask(np.zeros(grid.crop_to_box(box).shape_kji, bool), grid.crop_to_box(box).ijk_to_lps)
    stored_mask.to_canonical_orientation().voxels_kji[...] = cropped_mask.to_canonical_orientation().voxels_kji
    return zlib.crc32(np.packbits(stored_mask.voxels_kji).data, zlib.crc32(repr(box).encode()))


def _split_layer(layer: LabelMapLayer) -> dict[int, Mask]:
    from scipy import ndimage

    voxels = layer.image.voxels_kji
    if len(layer.labels_by_value) == 1:
        return {label: layer.image.replace_voxels(voxels == value) for value, label in layer.labels_by_value.items()}
    boxes = ndimage.find_objects(voxels, max(layer.labels_by_value))
    crops = {value: layer.image.crop_to_box(box) for value in layer.labels_by_value if (box := boxes[value - 1])}
    return {
        layer.labels_by_value[value]: crop.replace_voxels(crop.voxels_kji == value) for value, crop in crops.items()
    }
