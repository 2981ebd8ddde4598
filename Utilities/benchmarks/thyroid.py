"""Times thyroid analysis, the active contour against scikit-image's, and reading one frame of a long cine."""

import tempfile
from pathlib import Path

import numpy as np
import pydicom
from skimage.segmentation import morphological_chan_vese

from lesioncad.algorithms import rbac
from lesioncad.datasets.manifest import read_cases
from lesioncad.datasets.thyroid import read_labelled_frame
from lesioncad.images.grid import FloatArray
from lesioncad.images.ultrasound import GreyFrame, Ultrasound
from lesioncad.io.ultrasound import read_ultrasound
from lesioncad.thyroid.advice import compute_thyroid_advice
from lesioncad.thyroid.analysis import analyse_frame
from lesioncad.thyroid.findings import Method
from lesioncad.thyroid.review import Review
from lesioncad.thyroid.segmentation import rbac as segmentation_rbac
from Testing.helpers.ultrasound_files import write_ultrasound_dicom
from Utilities.benchmarks.timing import Timing, measure_median_seconds


def run_benchmarks(data_directory: Path) -> list[Timing]:
    cases = [read_labelled_frame(case) for case in read_cases(data_directory / "thyroid" / "cases.csv", "val")[:20]]

    def measure_seconds_per_case(method: Method, prompted: bool = True) -> float:
        def analyse_cases() -> None:
            for case in cases:
                result = analyse_frame(
                    Ultrasound.from_pixels(case.frame[None]), [case.box_xyxy] if prompted else [], method=method
                )
                compute_thyroid_advice(result.nodules, Review())

        return measure_median_seconds(analyse_cases, repeat_count=3) / len(cases)

    x0, y0, x1, y1 = cases[0].box_xyxy
    return [
        Timing("Thyroid: box to advice, auto", measure_seconds_per_case(Method.AUTO)),
        Timing("Thyroid: box to advice, rbac", measure_seconds_per_case(Method.RBAC)),
        Timing("Thyroid: no prompt to advice", measure_seconds_per_case(Method.AUTO, prompted=False)),
        _time_active_contour(segmentation_rbac.extract_filtered_patch(cases[0].frame, cases[0].box_xyxy)),
        _time_active_contour(cases[0].frame[y0 : y1 + 1, x0 : x1 + 1] / 255),
        _time_cine_reading(cases[0].frame),
    ]


def _time_active_contour(image: FloatArray) -> Timing:
    settings = segmentation_rbac.DEFAULT_RBAC_SETTINGS
    initial_level_set = np.hypot(*(np.indices(image.shape).T - np.divide(image.shape, 2)).T) - min(image.shape) * 0.28
    return Timing(
        f"Thyroid: RBAC, {settings.iterations} iterations on {image.shape[1]} x {image.shape[0]} pixels",
        measure_median_seconds(lambda: rbac.evolve_level_set(image, initial_level_set, settings), repeat_count=15),
        "skimage morphological_chan_vese",
        measure_median_seconds(
            lambda: morphological_chan_vese(image, settings.iterations, initial_level_set < 0), repeat_count=15
        ),
    )


def _time_cine_reading(frame: GreyFrame) -> Timing:
    with tempfile.TemporaryDirectory() as directory:
        path = write_ultrasound_dicom(Path(directory, "cine.dcm"), np.broadcast_to(frame, (1000, *frame.shape)))
        return Timing(
            "Thyroid: read the last frame of a 1,000-frame cine",
            measure_median_seconds(lambda: read_ultrasound(path).get_frame(999)),
            "pydicom dcmread",
            measure_median_seconds(lambda: pydicom.dcmread(path).pixel_array[999]),
        )
