"""Regenerates docs/benchmarks.md: python -m Utilities.benchmarks.page DATA"""

import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from lesioncad.evaluation.markdown import format_markdown_table
from Utilities.benchmarks.timing import Timing

TOPICS = {
    "whole_scans": "Whole scans",
    "nodule_click": "A click on a lung nodule",
    "lung_segmentation": "The lung papers' methods",
    "thyroid": "Thyroid",
    "clinical": "Measuring, resection and follow-up",
    "panel": "Through the CT panels",
    "thyroid_panel": "Through the thyroid panel",
    "reading": "Start-up, reading and batches",
    "export": "Writing results",
}
PAGE_PATH = Path(__file__).parents[2] / "docs/benchmarks.md"
INTRODUCTION = """# Benchmarks

`python -m Utilities.benchmarks.page DATA` writes this page, where DATA is the directory that `LESIONCAD_DATA` names
for the [tests](development/guide.md). Run it in `.venv-slicer`, with the `train` extra added for the peers.
Times are wall-clock and warm, unless a whole process is named. Each peer ran in
the same process on the same input; `Utilities/benchmarks/` has the details. The longest scans are real ones,
resampled or repeated. Panels ran on the test host, not in the desktop application.

Measured on {cores} cores ({machine}, {system}), without a GPU, with Python {python}.
"""


def run_topic(topic: str, data_directory: Path) -> list[Timing]:
    """Import the topic's module only in the process that runs it, and return its timings."""
    timings: list[Timing] = import_module(f"Utilities.benchmarks.{topic}").run_benchmarks(data_directory)
    return timings


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def format_timing_table(timings: list[Timing]) -> str:
    columns = {
        "Task": [timing.task for timing in timings],
        "LesionCAD": [format_duration(timing.seconds) for timing in timings],
        "Peak memory": [f"{timing.peak_gb:.2f} GB" if timing.peak_gb else "" for timing in timings],
        "Peer": [timing.peer for timing in timings],
        "Peer's time": [format_duration(timing.peer_seconds) for timing in timings],
        "Speed-up": [
            f"{timing.peer_seconds / timing.seconds:.1f}x" if timing.peer_seconds else "" for timing in timings
        ],
    }
    nonempty_columns = {title: cells for title, cells in columns.items() if any(cells)}
    return format_markdown_table(list(nonempty_columns), zip(*nonempty_columns.values(), strict=True))


def write_benchmark_page(data_directory: Path) -> None:
    system = {"machine": platform.machine(), "system": platform.system(), "python": platform.python_version()}
    sections = [INTRODUCTION.format(cores=os.cpu_count(), **system)]
    # A fresh process for each topic, so that none inherits another's memory or threads.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for topic, title in TOPICS.items():
            sections.append(
                f"## {title}\n\n{format_timing_table(pool.submit(run_topic, topic, data_directory).result())}"
            )
            print(sections[-1], flush=True)
    PAGE_PATH.write_text("\n".join(sections), "utf-8")


if __name__ == "__main__":
    write_benchmark_page(Path(sys.argv[1]).resolve())
