"""Network architectures in two or three dimensions.

The attribute names of the modules are the weight names in ONNX files, so they are part of the stored format.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, override

import torch
from torch import Tensor, nn
from torch.nn import functional

_DROPOUT = 0.03
# Most voxels are background; this output bias saves the first few hundred steps.
_PRIOR_LOGIT = -3.0


class _DilatedConv3d(nn.Conv3d):
    """A convolution with dilation 2. On a CPU it trains as a faster undilated one on eight interleaved subgrids."""

    @override
    def forward(self, features: Tensor) -> Tensor:
        batch, _, depth, height, width = features.shape
        # oneDNN computes wrong bfloat16 gradients on a subgrid of size 2.
        if not self.training or features.is_cuda or any(size % 2 or size < 6 for size in (depth, height, width)):
            return super().forward(features)
        subgrid_shape = depth // 2, height // 2, width // 2
        split = features.movedim(1, -1).reshape(
            batch, subgrid_shape[0], 2, subgrid_shape[1], 2, subgrid_shape[2], 2, -1
        )
        subgrids = split.permute(0, 2, 4, 6, 1, 3, 5, 7).reshape(8 * batch, *subgrid_shape, -1).movedim(-1, 1)
        result = (
            functional.conv3d(subgrids, self.weight, padding=1)
            .movedim(1, -1)
            .reshape(batch, 2, 2, 2, *subgrid_shape, -1)
        )
        return result.permute(0, 4, 1, 5, 2, 6, 3, 7).reshape(batch, depth, height, width, -1).movedim(-1, 1)


def build_convolution(
    spatial_dims: int,
    in_channels: int,
    out_channels: int,
    kernel_size: int = 3,
    stride: int = 1,
    dilation: int = 1,
    *,
    relu: bool = True,
) -> nn.Sequential:
    """Build a convolution with batch normalisation, which ONNX Runtime folds into one operation."""
    conv3d = _DilatedConv3d if dilation == 2 else nn.Conv3d
    conv, norm = (nn.Conv2d, nn.BatchNorm2d) if spatial_dims == 2 else (conv3d, nn.BatchNorm3d)
    padding = dilation * (kernel_size - 1) // 2
    layers = conv(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=False), norm(out_channels)
    return nn.Sequential(*layers, nn.ReLU() if relu else nn.Identity())


class PlainBlock(nn.Sequential):
    """The two convolutions of the original U-Net."""

    display_name: ClassVar[str] = "plain"

    def __init__(self, spatial_dims: int, channels: int) -> None:
        super().__init__(
            build_convolution(spatial_dims, channels, channels), build_convolution(spatial_dims, channels, channels)
        )


class ResidualBlock(nn.Module):
    """Two convolutions with an identity shortcut."""

    display_name: ClassVar[str] = "residual"

    def __init__(self, spatial_dims: int, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            build_convolution(spatial_dims, channels, channels),
            build_convolution(spatial_dims, channels, channels, relu=False),
        )

    @override
    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.body(features))


class InceptionBlock(nn.Module):
    """The block of Lin et al.: pointwise, local and dilated branches, a residual, then dropout."""

    display_name: ClassVar[str] = "inception"

    def __init__(self, spatial_dims: int, channels: int) -> None:
        super().__init__()
        self.entry = build_convolution(spatial_dims, channels, channels)
        self.branches = nn.ModuleList(
            build_convolution(spatial_dims, channels, channels // divisor, kernel, dilation=dilation, relu=False)
            for divisor, kernel, dilation in ((4, 1, 1), (2, 3, 1), (4, 3, 2))
        )
        self.dropout = (nn.Dropout2d if spatial_dims == 2 else nn.Dropout3d)(_DROPOUT)

    @override
    def forward(self, features: Tensor) -> Tensor:
        entry = self.entry(features)
        merged = torch.cat([branch(entry) for branch in self.branches], 1)
        output: Tensor = self.dropout(functional.relu(features + merged))
        return output


type BlockType = type[PlainBlock | ResidualBlock | InceptionBlock]


def _build_encoder_stages(spatial_dims: int, widths: Sequence[int], block: BlockType) -> list[nn.Sequential]:
    return [
        nn.Sequential(
            build_convolution(spatial_dims, fine_width, coarse_width, 2, 2), block(spatial_dims, coarse_width)
        )
        for fine_width, coarse_width in pairwise(widths)
    ]


class UNet(nn.Module):
    """A U-Net that returns logits. Its top level is narrow, because that level dominates CPU time.

    With `half_resolution`, the first convolution has stride 2 and the output is half the input's size.
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int],
        block: BlockType,
        *,
        half_resolution: bool = False,
    ) -> None:
        super().__init__()
        top_width = widths[0]
        self.stem: nn.Module = (
            build_convolution(spatial_dims, in_channels, top_width, 4, 2)
            if half_resolution
            else build_convolution(spatial_dims, in_channels, top_width)
        )
        self.down = nn.ModuleList(_build_encoder_stages(spatial_dims, widths, block))
        self.narrow = nn.ModuleList(
            build_convolution(spatial_dims, coarse_width, fine_width, 1)
            for fine_width, coarse_width in pairwise(widths)
        )
        self.up = nn.ModuleList(
            [
                build_convolution(spatial_dims, top_width, top_width),
                *(block(spatial_dims, width) for width in widths[1:-1]),
            ]
        )
        self.head: nn.Module = (nn.Conv2d if spatial_dims == 2 else nn.Conv3d)(top_width, out_channels, 1)

    @override
    def forward(self, image: Tensor) -> Tensor:
        return self.decode(self.encode(image))

    def encode(self, image: Tensor) -> list[Tensor]:
        """Return the features of each level, finest first."""
        levels = [self.stem(image)]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        return levels

    def decode(self, levels: Sequence[Tensor]) -> Tensor:
        features = levels[-1]
        for level in reversed(range(len(levels) - 1)):
            upsampled = functional.interpolate(self.narrow[level](features), scale_factor=2.0)
            features = self.up[level](levels[level] + upsampled)
        logits: Tensor = self.head(features)
        return logits + _PRIOR_LOGIT


class SubvoxelUNet(UNet):
    """A 3D U-Net that computes at half resolution, and restores full resolution by a transposed convolution."""

    def __init__(self, in_channels: int, out_channels: int, widths: Sequence[int], block: BlockType) -> None:
        super().__init__(3, in_channels, out_channels, widths, block, half_resolution=True)
        self.stem = nn.Sequential(self.stem, block(3, widths[0]))
        self.head = nn.ConvTranspose3d(widths[0], out_channels, 2, 2)


class PatchClassifier(nn.Sequential):
    """The encoder of the 3D U-Net, followed by global pooling and one logit."""

    def __init__(self, in_channels: int, widths: Sequence[int]) -> None:
        super().__init__(
            build_convolution(3, in_channels, widths[0]),
            *_build_encoder_stages(3, widths, ResidualBlock),
            nn.AdaptiveAvgPool3d(1),
            nn.Flatten(),
            nn.Dropout(0.2),
            nn.Linear(widths[-1], 1),
        )


class IntensityWindow(nn.Module):
    """Maps a range of HU to [-1, 1] inside the network, so that training and inference cannot differ."""

    def __init__(self, low_hu: float, high_hu: float) -> None:
        super().__init__()
        self.level_hu, self.half_width_hu = (high_hu + low_hu) / 2, (high_hu - low_hu) / 2

    @override
    def forward(self, image_hu: Tensor) -> Tensor:
        return ((image_hu - self.level_hu) / self.half_width_hu).clamp(-1, 1)


class IntensityStandardisation(nn.Module):
    """Standardises each 2D image to zero mean and unit variance, which removes gain and brightness."""

    @override
    def forward(self, image: Tensor) -> Tensor:
        centred = image - image.mean((2, 3), keepdim=True)
        return centred / ((centred * centred).mean((2, 3), keepdim=True) + 1).sqrt()


class CentrePromptChannel(nn.Module):
    """Appends a channel that peaks at the patch centre, where the prompt is."""

    peak: Tensor

    def __init__(self, shape: Sequence[int], radius_voxels: float) -> None:
        super().__init__()
        offsets = torch.stack(torch.meshgrid([torch.arange(size) - (size - 1) / 2 for size in shape], indexing="ij"))
        self.register_buffer("peak", 2 * torch.exp(-offsets.norm(dim=0) / radius_voxels)[None, None])

    @override
    def forward(self, image: Tensor) -> Tensor:
        return torch.cat([image, self.peak.expand_as(image)], 1)
