"""Loss functions for segmentation networks."""

import torch
from torch import Tensor
from torch.nn import functional


def compute_dice_bce_loss(
    logits: Tensor, target: Tensor, valid_mask: Tensor | None = None, *, batch_dice_weight: float = 0
) -> Tensor:
    """Return the Dice loss plus twice the binary cross-entropy, over the voxels in `valid_mask`.

    `batch_dice_weight` interpolates between the mean Dice per patch (0), in which small lesions count fully, and the
    Dice of the pooled batch (1), in which every voxel counts equally.
    """
    weight = torch.ones_like(target) if valid_mask is None else valid_mask
    spatial_axes = list(range(2, logits.ndim))
    probability = logits.sigmoid()
    numerator = 2 * (probability * target * weight).sum(spatial_axes)
    denominator = ((probability * probability + target * target) * weight).sum(spatial_axes)
    patch_dice = (numerator + 1) / (denominator + 1)
    batch_dice = (numerator.sum(0) + 1) / (denominator.sum(0) + 1)
    dice = torch.lerp(patch_dice.mean(), batch_dice.mean(), batch_dice_weight)
    return 1 - dice + 2 * functional.binary_cross_entropy_with_logits(logits, target, weight)
