"""Times the CT panels on the test host, which does not render."""

import time
from pathlib import Path

import numpy as np

from lesioncad.images.volume import Volume
from lesioncad.io.ct import read_ct
from lesioncad.worker import server
from Testing.slicer_host import application
from Testing.slicer_host.user import PanelDriver
from Utilities.benchmarks.nodule_click import SCAN_ID, read_first_finding
from Utilities.benchmarks.timing import Timing, measure_seconds

_SLICE_COUNT = 1000


def run_benchmarks(data_directory: Path) -> list[Timing]:
    for name in ("NoduleCAD", "LiverSeg"):
        application.load_module(Path(__file__).parents[2] / name / f"{name}.py")
    from lesioncad.slicer_common.job_queue import getJobQueue

    timings = [*_time_nodule_panel(data_directory), *_time_liver_panel(data_directory)]
    getJobQueue().worker.stopProcess()
    return timings


def _time_nodule_panel(data_directory: Path) -> list[Timing]:
    """The first click also sends the scan to the worker and loads the networks."""
    import slicer

    from lesioncad.slicer_common.job_queue import callInWorker, getJobQueue
    from lesioncad.slicer_common.scene import volumes

    point, _ = read_first_finding(data_directory, SCAN_ID)
    ct = read_ct(data_directory / "chest" / SCAN_ID)
    user, timings = PanelDriver("NoduleCAD"), []
    getJobQueue().runUntilComplete(callInWorker(server.preload_modules, ()))  # Idle time in real use.
    user.select_node(user.ui.volumeSelector, volumes.addVolumeNode(ct, SCAN_ID))
    user.click_widget(user.ui.addButton)
    for task, action in {
        "first click to table": lambda: user.click_in_view(point),
        "second click, on the same nodule, to table": lambda: user.click_in_view(point),
        "Find nodules to table": lambda: user.click_widget(user.ui.mainButton),
    }.items():
        seconds = measure_seconds(action)
        timings.append(Timing(f"NoduleCAD panel, {len(ct.voxels_kji)} slices: {task}", seconds))
        assert user.read_table_rows(), user.ui.messageLabel.text
    slicer.mrmlScene.Clear(0)
    return timings


def _time_liver_panel(data_directory: Path) -> list[Timing]:
    import qt
    import slicer

    from lesioncad.slicer_common.scene import volumes

    user, timer = PanelDriver("LiverSeg"), qt.QTimer()
    tick_times: list[float] = []
    timer.connect("timeout()", lambda: tick_times.append(time.perf_counter()))
    timer.start(5)
    ct, timings = read_ct(data_directory / "liver/ircad17"), []
    for name, scan in (("ircad17", ct), (f"{_SLICE_COUNT:,} slices", _create_long_scan(ct))):
        user.select_node(user.ui.volumeSelector, volumes.addVolumeNode(scan, name))
        tick_times[:] = [time.perf_counter()]
        user.click_widget(user.ui.mainButton)
        timings.append(
            Timing(f"LiverSeg panel, {name}: button to table and surfaces", time.perf_counter() - tick_times[0])
        )
        timings.append(Timing(f"LiverSeg panel, {name}: longest pause of the window", float(np.diff(tick_times).max())))
        user.click_widget(user.ui.planeButton)
        start_time = time.perf_counter()
        user.click_in_view((0, 0, 0))
        timings.append(Timing(f"LiverSeg panel, {name}: place a resection plane", time.perf_counter() - start_time))
        slicer.mrmlScene.Clear(0)
    timer.stop()
    return timings


def _create_long_scan(ct: Volume) -> Volume:
    """Repeat each slice three times, then pad with the lowest slice to `_SLICE_COUNT` slices."""
    canonical_ct = ct.to_canonical_orientation()
    thin_grid = canonical_ct.grid.create_subgrid((0, 0, 0), canonical_ct.grid.shape_kji, (1 / 3, 1, 1))
    slice_indices = (
        np.arange(3 * len(canonical_ct.voxels_kji) - _SLICE_COUNT, 3 * len(canonical_ct.voxels_kji)).clip(0) // 3
    )
    return Volume(canonical_ct.voxels_kji[slice_indices], thin_grid.ijk_to_lps)
