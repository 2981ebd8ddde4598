"""Times the snake and MEM against scikit-image and scikit-learn, on the same slices and voxels of real nodules."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from skimage.segmentation import active_contour
from sklearn.mixture import GaussianMixture

from lesioncad.algorithms.mem import fit_gaussian_mixture
from lesioncad.datasets.manifest import read_cases
from lesioncad.images.grid import FloatArray, as_point
from lesioncad.io.ct import read_ct
from lesioncad.lung.segmentation import gvf_snake, mem
from lesioncad.lung.segmentation.convex_envelope import find_convex_envelope
from Utilities.benchmarks.timing import Timing, measure_median_seconds


def run_benchmarks(data_directory: Path) -> list[Timing]:
    cases = read_cases(data_directory / "nodules" / "cases.csv", "val")[::10]
    seeded_scans = [
        (read_ct(case.input_path).to_canonical_orientation(), as_point(case.parse_numbers("point"))) for case in cases
    ]
    envelopes = [(ct, find_convex_envelope(ct, point)) for ct, point in seeded_scans]
    stacks = [
        (slices.voxels_kji, initial_contours)
        for slices, initial_contours in (gvf_snake.extract_isolated_slices(*arguments) for arguments in envelopes)
    ]
    voxels = [(mem.extract_enhanced_patch(*arguments)[0].voxels_kji.reshape(-1, 1),) for arguments in envelopes]
    sample_note = f"mean of {len(cases)} nodules"
    return [
        Timing(
            f"Click to `gvf-snake` segmentation, {sample_note}",
            _measure_seconds_per_input(gvf_snake.segment_with_gvf_snake, seeded_scans),
        ),
        Timing(
            f"Click to `mem` segmentation, {sample_note}",
            _measure_seconds_per_input(mem.segment_with_mem, seeded_scans),
        ),
        Timing(
            f"Snakes and their fields, {sample_note}",
            _measure_seconds_per_input(gvf_snake.fit_snakes, stacks),
            "`skimage.segmentation.active_contour`, same slices and starts, to its own convergence",
            _measure_seconds_per_input(_fit_skimage_snakes, stacks, repeat_count=1),
        ),
        Timing(
            f"MEM, {sample_note}",
            _measure_seconds_per_input(
                lambda grey: fit_gaussian_mixture(grey, mem.INITIAL_CLASS_MEANS, shared_variance=True), voxels
            ),
            "`sklearn.mixture.GaussianMixture`, same voxels, model and tolerance",
            _measure_seconds_per_input(GaussianMixture(2, covariance_type="tied", random_state=0).fit, voxels),
        ),
    ]


def _fit_skimage_snakes(slices: FloatArray, initial_contours: Sequence[FloatArray]) -> list[FloatArray]:
    return [active_contour(image, contour) for image, contour in zip(slices, initial_contours, strict=True)]


def _measure_seconds_per_input(
    function: Callable[..., object], inputs: Sequence[tuple[Any, ...]], repeat_count: int = 5
) -> float:
    return measure_median_seconds(lambda: [function(*arguments) for arguments in inputs], repeat_count) / len(inputs)
