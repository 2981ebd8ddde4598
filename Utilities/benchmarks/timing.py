"""The result type of the benchmarks, and their timer."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    task: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    peak_gb: float | None = None


def measure_median_seconds(function: Callable[[], object], repeat_count: int = 5, *, warm_up: bool = True) -> float:
    """Return the median wall-clock time of `function`. With `warm_up`, one untimed call comes first."""
    if warm_up:
        function()
    return statistics.median(measure_seconds(function) for _ in range(repeat_count))


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time
