"""Times start-up, reading DICOM, and a batch."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813

from lesioncad.datasets.manifest import read_cases
from lesioncad.images.volume import Volume
from lesioncad.io.ct import read_ct
from Testing.helpers.dicom_files import write_dicom_series
from Utilities.benchmarks.timing import Timing, measure_median_seconds


def run_benchmarks(data_directory: Path) -> list[Timing]:
    series_directory = data_directory / "chest" / "LIDC-IDRI-0002"
    with tempfile.TemporaryDirectory() as temporary_directory:
        ct = read_ct(series_directory)
        write_dicom_series(
            Path(temporary_directory) / "long", Volume(np.resize(ct.voxels_kji, (1000, 512, 512)), ct.ijk_to_lps)
        )
        return [
            Timing("`lesioncad --help`", measure_median_seconds(lambda: _run_cli("--help"))),
            _time_reading("Read 261 slices of JPEG-LS DICOM", series_directory),
            _time_reading("Read 1,000 slices of uncompressed DICOM", Path(temporary_directory) / "long"),
            *_time_batch(data_directory, Path(temporary_directory)),
        ]


def _time_reading(task: str, series_directory: Path) -> Timing:
    def read_with_itk() -> object:
        return sitk.GetArrayFromImage(
            sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series_directory)))
        )

    seconds, peer_seconds = (
        measure_median_seconds(lambda: read_ct(series_directory), 3),
        measure_median_seconds(read_with_itk, 3),
    )
    return Timing(task, seconds, "SimpleITK's series reader", peer_seconds)


def _time_batch(data_directory: Path, temporary_directory: Path) -> list[Timing]:
    cases = read_cases(data_directory / "nodules" / "cases.csv", "val")[:100]
    lines = [f'{case.id},nodule,"{case.input_path.absolute()}",{case.columns["point"]}' for case in cases]
    (temporary_directory / "cases.csv").write_text("\n".join(["id,task,input,point", *lines]), "utf-8")
    return [
        Timing(
            task,
            measure_median_seconds(
                lambda: _run_cli("batch", temporary_directory / "cases.csv", "-o", temporary_directory / "out"),
                1,
                warm_up=False,
            ),
        )
        for task in ("`lesioncad batch`, 100 nodule clicks with reports", "The same again, with nothing left to do")
    ]


def _run_cli(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "lesioncad", *arguments], check=True, capture_output=True)
