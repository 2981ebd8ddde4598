"""Training patches for the thyroid networks. Boxes are (batch, corner, xy), in [-1, 1] over the frame."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.thyroid.segmentation.region_of_interest import (
    BOX_CONTEXT_SCALE,
    BOX_PATCH_SHAPE_YX,
    FIELD_PATCH_SHAPE_YX,
)
from lesioncad.training.augmentation.acquisition import blur_in_plane
from lesioncad.training.augmentation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_per_image_values,
    sample_signs,
    sample_uniform,
)
from lesioncad.training.loop import DEVICE
from lesioncad.training.thyroid.appearance import (
    create_unit_coordinates,
    randomise_grey_map,
    randomise_speckle,
    sample_trapezoid_masks,
    warp_to_sector,
)

_CONTROL_POINTS = 6


@dataclass(frozen=True)
class TrainingFrames:
    """One row for each segmented nodule."""

    pixels: Tensor
    """uint8 (row, channel, y, x): grey levels, and a mask of 0 or 255."""
    nodule_boxes: Tensor
    field_boxes: Tensor
    empty_boxes: Tensor
    """Parts of the fields that hold no nodule."""
    empty_rows: Tensor
    """The row of each of `empty_boxes`."""


def _expand_boxes(boxes: Tensor, margins: Tensor) -> Tensor:
    """Each side moved out by its margin, a fraction of the box's size."""
    first, last = boxes.unbind(1)
    margins = margins.expand_as(boxes)
    return torch.stack([first - margins[:, 0] * (last - first), last + margins[:, 1] * (last - first)], 1)


def _sample_close_crops(nodule_boxes: Tensor, field_boxes: Tensor) -> Tensor:
    batch_size = len(nodule_boxes)
    crops = _expand_boxes(
        nodule_boxes, sample_log_uniform(0.1, 1.5, batch_size, 1, 1) * sample_log_uniform(0.4, 2, batch_size, 2, 2)
    )
    return crops.clamp(field_boxes[:, :1], field_boxes[:, 1:])


def _sample_patches(
    pixels: Tensor, patches: Tensor, sources: Tensor, reflects: Tensor, shape_yx: tuple[int, int], distortion: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Grey levels, mask and validity of rotated, distorted and mirrored patches.

    Beyond its box in `sources` a frame is reflected where `reflects` is true, and invalid elsewhere.
    """
    batch_size = len(pixels)
    y, x = torch.broadcast_tensors(*create_unit_coordinates((_CONTROL_POINTS, _CONTROL_POINTS)))  # type: ignore[no-untyped-call]
    mirroring = sample_signs(batch_size, 1, 1)
    angle = torch.randn(batch_size, 1, 1, device=DEVICE) * 0.06 * sample_bernoulli(0.7, batch_size, 1, 1)
    offsets = torch.stack([(x * angle.cos() - y * angle.sin()) * mirroring, x * angle.sin() + y * angle.cos()], 1)
    offsets = offsets + torch.randn_like(offsets) * sample_per_image_values(offsets, 0, 2 * distortion, 0.7)
    first, last = patches[..., None, None].unbind(1)
    # Sampled twice as finely and averaged, as inference averages the speckle.
    fine_yx = [2 * size for size in shape_yx]
    points = functional.interpolate(
        torch.lerp(first, last, (offsets + 1) / 2), fine_yx, mode="bilinear", align_corners=True
    )
    first, last = sources[..., None, None].unbind(1)
    relative = (points - first) / (last - first)
    points = torch.lerp(first, last, 1 - (relative % 2 - 1).abs())
    values = functional.grid_sample(pixels / 255, points.movedim(1, -1), align_corners=False)
    grey, mask = functional.avg_pool2d(values, 2).chunk(2, 1)
    # The border stays straight, as at inference.
    coordinates_yx = torch.broadcast_tensors(*create_unit_coordinates(shape_yx))  # type: ignore[no-untyped-call]
    straight = torch.stack(coordinates_yx[::-1])
    straight = straight * mirroring[..., None].where(torch.arange(2, device=DEVICE).view(2, 1, 1) == 0, 1)
    patch_first, patch_last = patches[..., None, None].unbind(1)
    border = torch.lerp(patch_first, patch_last, (straight + 1) / 2)
    valid = ((border >= first) & (border <= last)).all(1, keepdim=True) | reflects.view(-1, 1, 1, 1)
    return grey, mask * valid, valid


def _randomise_echogenicity(grey: Tensor, mask: Tensor) -> Tensor:
    return grey * (1 + sample_per_image_values(grey, -0.55, 0.15, 0.25) * blur_in_plane(blur_in_plane(mask)))


def _randomise_scanner(grey: Tensor, valid: Tensor) -> Tensor:
    varied = torch.where(sample_bernoulli(0.88, len(grey), 1, 1, 1), randomise_grey_map(randomise_speckle(grey)), grey)
    return 255 * varied * valid


def sample_box_batch(frames: TrainingFrames, batch_size: int) -> tuple[Tensor, Tensor]:
    rows = torch.randint(len(frames.pixels), (batch_size,), device=DEVICE)
    nodules = frames.nodule_boxes[rows]
    margins = torch.where(
        sample_bernoulli(0.12, batch_size, 1, 1),
        sample_uniform(-0.1, 0.4, batch_size, 2, 2),
        sample_uniform(-0.04, 0.19, batch_size, 2, 2),
    )
    whole = torch.stack([-torch.ones_like(nodules[:, 0]), torch.ones_like(nodules[:, 0])], 1)
    sources = torch.where(sample_bernoulli(0.4, batch_size, 1, 1), _sample_close_crops(nodules, whole), whole)
    prompts = _expand_boxes(nodules, margins).clamp(sources[:, :1], sources[:, 1:])
    patches = _expand_boxes(prompts, torch.full_like(prompts, (BOX_CONTEXT_SCALE - 1) / 2))
    grey, mask, valid = _sample_patches(
        frames.pixels[rows], patches, sources, sample_bernoulli(0, batch_size), BOX_PATCH_SHAPE_YX, 0.03
    )
    return _randomise_scanner(_randomise_echogenicity(grey, mask), valid), mask


def sample_detection_batch(frames: TrainingFrames, negatives: Tensor, batch_size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Patches, nodule masks, and whether each patch is linear-probe neck ultrasound."""
    empty_count, negative_count = max(batch_size // 8, 1) if len(frames.empty_rows) else 0, max(batch_size // 10, 1)
    positive_count = max(batch_size - empty_count - negative_count, 1)
    rows = torch.randint(len(frames.pixels), (positive_count,), device=DEVICE)
    empty = torch.randint(max(len(frames.empty_rows), 1), (empty_count,), device=DEVICE)
    fields = frames.field_boxes[rows]
    is_cropped = sample_bernoulli(0.5, positive_count, 1, 1)
    sources = torch.where(is_cropped, _sample_close_crops(frames.nodule_boxes[rows], fields), fields)
    sources = torch.cat([sources, frames.empty_boxes[empty]])
    total = len(sources)
    is_empty = torch.arange(total, device=DEVICE) >= positive_count
    # Reflection makes nodules smaller and empty strips wider. Both classes get it, so symmetry predicts neither.
    reflects = sample_uniform(0, 1, total) < 0.12 + 0.5 * is_empty
    margins = sample_uniform(-0.05, 0.05, total, 2, 2) + sample_uniform(-0.04, 0.12, total, 1, 1)
    reflected_margins = sample_uniform(0, 0.7, total, 2, 2)
    reflected_margins[:, 0, 1] = 0
    reflected_margins[:, 1, 1] *= 0.5
    patches = _expand_boxes(sources, torch.where(reflects.view(-1, 1, 1), reflected_margins, margins))
    pixels = frames.pixels[torch.cat([rows, frames.empty_rows[empty]])]
    grey, mask, valid = _sample_patches(pixels, patches, sources, reflects, FIELD_PATCH_SHAPE_YX, 0.035)
    valid = valid & sample_trapezoid_masks(grey, 0.1)
    grey, mask = _randomise_echogenicity(grey, mask), mask * valid
    # Real speckle in a sector keeps the network from classifying by simulated speckle alone.
    sector_start = total - math.ceil(empty_count / 4)
    others = negatives[torch.randint(len(negatives), (negative_count,), device=DEVICE)]
    others = torch.cat([warp_to_sector(grey[sector_start:]), others])
    others = torch.where(sample_bernoulli(0.5, len(others), 1, 1, 1), others.flip(-1), others)
    y, x = create_unit_coordinates(FIELD_PATCH_SHAPE_YX)
    others_valid = (torch.maximum(y.abs(), x.abs()) <= sample_per_image_values(others, 0.82, 1.1)) & (others > 0)
    grey, valid = torch.cat([grey[:sector_start], others]), torch.cat([valid[:sector_start], others_valid])
    mask = torch.cat([mask[:sector_start], torch.zeros_like(others)])
    return _randomise_scanner(grey, valid), mask, (torch.arange(len(grey), device=DEVICE) < sector_start).float()
