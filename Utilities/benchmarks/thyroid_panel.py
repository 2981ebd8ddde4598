"""Times the ThyroidUS panel on the test host, which does not render."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from Testing.slicer_host import application
from Testing.slicer_host.user import PanelDriver
from Utilities.benchmarks.timing import Timing, measure_median_seconds, measure_seconds

_FRAME_COUNT = 1000


def run_benchmarks(_data_directory: Path) -> list[Timing]:
    application.load_module(Path(__file__).parents[2] / "ThyroidUS/ThyroidUS.py")
    import slicer

    from lesioncad.slicer_common.job_queue import getJobQueue
    from Testing.slicer_modules.thyroid_cases import add_frames_volume, add_sequence, get_neck_phantom, select_volume

    user, frame, timings = PanelDriver("ThyroidUS"), get_neck_phantom().frame_yx, []

    def segment_from_box() -> None:
        user.logic.process(user.panel.volumeNode, [get_neck_phantom().box_xyxy], frame=0)
        user.wait_until_idle()

    volumes: dict[str, Callable[[], object]] = {
        "one image": lambda: add_frames_volume(frame[None]),
        f"a sequence of {_FRAME_COUNT:,} frames": lambda: add_sequence(
            np.broadcast_to(frame, (_FRAME_COUNT, *frame.shape))
        )[1],
    }
    for name, add_volume in volumes.items():
        select_volume(user, add_volume())
        timings.append(Timing(f"ThyroidUS panel, {name}: first box to table", measure_seconds(segment_from_box)))
        timings.append(Timing(f"ThyroidUS panel, {name}: next box to table", measure_median_seconds(segment_from_box)))
        timings.append(
            Timing(f"ThyroidUS panel, {name}: redraw after an answer", measure_median_seconds(user.panel.refreshPanel))
        )
        slicer.mrmlScene.Clear(0)
    getJobQueue().worker.stopProcess()
    return timings
