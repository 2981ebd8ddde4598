"""Times nodule detection against a blob detector and liver segmentation against nnU-Net, with peak memory."""

import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813
import torch
from skimage.feature import blob_log
from torch import nn

from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Volume, crop_to_bounding_box
from lesioncad.io.ct import read_ct
from lesioncad.lung.analysis import detect_nodules
from lesioncad.lung.detection.lung_mask import segment_lungs
from Utilities.benchmarks.timing import Timing, measure_median_seconds

NNUNET_PATCH_COUNT = 9


def run_benchmarks(data_directory: Path) -> list[Timing]:
    chest, abdomen = read_ct(data_directory / "chest/LIDC-IDRI-0002"), read_ct(data_directory / "liver/ircad17")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        liver = min(_measure_command("liver", data_directory / "liver/ircad17", directory) for _ in range(3))
        thin_chest = _measure_command("nodule", _write_scan(_resample_to_slice_count(chest, 700), directory), directory)
        whole_body = _measure_command(
            "liver", _write_scan(_create_whole_body_scan(chest, abdomen), directory), directory
        )
    return [
        Timing(
            "Detect, segment and rate the nodules in 261 slices, after reading",
            measure_median_seconds(lambda: detect_nodules(chest), 3),
            "`skimage.feature.blob_log` on the lungs at 1.5 mm",
            _time_blob_detector(chest),
        ),
        Timing("`lesioncad nodule`, 700 slices, whole process", thin_chest[0], peak_gb=thin_chest[1]),
        Timing(
            "`lesioncad liver`, 119 slices of DICOM, whole process",
            liver[0],
            f"nnU-Net's low-resolution network alone, {NNUNET_PATCH_COUNT} patches of 128³",
            _time_nnunet(),
            liver[1],
        ),
        Timing("`lesioncad liver`, 900 slices, whole process", whole_body[0], peak_gb=whole_body[1]),
    ]


def _measure_command(command: str, scan: Path, directory: Path) -> tuple[float, float]:
    """Return wall-clock seconds and peak GB. A launcher spawns the command, as a child inherits its parent's peak."""
    launcher = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, sys.argv[1:]), 0)[2].ru_maxrss)"
    output_directory = tempfile.mkdtemp(dir=directory)
    arguments = [sys.executable, "-m", "lesioncad", command, str(scan), "-o", output_directory]
    start_time = time.perf_counter()
    stdout = subprocess.run([sys.executable, "-c", launcher, *arguments], capture_output=True, check=True).stdout
    seconds = time.perf_counter() - start_time
    assert Path(output_directory, "result.json").exists()
    return seconds, int(stdout.split()[-1]) / 1e6


def _resample_to_slice_count(ct: Volume, slice_count: int) -> Volume:
    spacing_mm = ct.grid.spacing_kji_mm * (len(ct.voxels_kji) / slice_count, 1, 1)
    thin = resample_volume(
        ct.to_canonical_orientation(), ct.to_canonical_orientation().grid.create_respaced_grid(spacing_mm)
    )
    return thin.replace_voxels(thin.voxels_kji.astype(np.int16))


def _create_whole_body_scan(chest: Volume, abdomen: Volume) -> Volume:
    """Return 900 slices of 1.6 mm: `abdomen` between copies of its lowest slices and of the upper `chest`."""
    middle = abdomen.to_canonical_orientation()
    below, above = middle.voxels_kji[:10], chest.to_canonical_orientation().voxels_kji[150:]
    slabs = np.resize(below, (450, 512, 512)), middle.voxels_kji, np.resize(above, (331, 512, 512))
    return Volume(np.concatenate(slabs), middle.ijk_to_lps)


def _write_scan(ct: Volume, directory: Path) -> Path:
    image = sitk.GetImageFromArray(ct.voxels_kji)
    image.SetSpacing(ct.grid.spacing_kji_mm[::-1].tolist())
    sitk.WriteImage(image, directory / "scan.nrrd")
    return directory / "scan.nrrd"


def _time_blob_detector(chest: Volume) -> float:
    grid = crop_to_bounding_box(segment_lungs(chest)).grid.create_respaced_grid([1.5] * 3)
    density = resample_volume(chest.to_canonical_orientation(), grid, clip_range=(-1000, 0)).voxels_kji / 1000 + 1
    return measure_median_seconds(lambda: blob_log(density, 1, 6, num_sigma=5, threshold=0.15), 1, warm_up=False)


def _time_nnunet() -> float:
    """Time nnU-Net's plan of six stages of two convolutions, with random weights, in float32."""

    def build_stage(in_channels: int, out_channels: int, stride: int = 1) -> nn.Module:
        layers = (nn.Conv3d(in_channels, out_channels, 3, stride, 1), nn.Conv3d(out_channels, out_channels, 3, 1, 1))
        return nn.Sequential(
            *(
                module
                for conv in layers
                for module in (conv, nn.InstanceNorm3d(out_channels, affine=True), nn.LeakyReLU(0.01, True))
            )
        )

    widths = (32, 64, 128, 256, 320, 320)
    encoder = [build_stage(1, widths[0]), *(build_stage(fine, coarse, 2) for fine, coarse in pairwise(widths))]
    decoder = [
        (nn.ConvTranspose3d(coarse, fine, 2, 2), build_stage(2 * fine, fine)) for fine, coarse in pairwise(widths)
    ]

    @torch.inference_mode()
    def predict_patch() -> None:
        skips = [torch.randn(1, 1, 128, 128, 128)]
        for layer in encoder:
            skips.append(layer(skips[-1]))
        features = skips.pop()
        for upsample, layer in reversed(decoder):
            features = layer(torch.cat([upsample(features), skips.pop()], 1))

    return NNUNET_PATCH_COUNT * measure_median_seconds(predict_patch, 2)
