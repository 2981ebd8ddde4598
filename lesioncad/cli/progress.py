"""Progress bars on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tqdm import tqdm

from lesioncad.progress import Progress

_LOG_INTERVAL_S = 10


def create_progress_bar(total: float, bar_format: str) -> "tqdm[NoReturn]":
    """Create a bar that is redrawn at each update on a terminal, and at most every `_LOG_INTERVAL_S` in a log."""
    interval_s = 0 if sys.stderr.isatty() else _LOG_INTERVAL_S
    return tqdm(total=total, bar_format=bar_format, leave=False, delay=interval_s, mininterval=interval_s, miniters=0)


@contextmanager
def open_terminal_progress() -> Iterator[Progress]:
    """Yield a progress callback that drives a bar. Steps differ in duration, so it shows no time estimate."""
    with create_progress_bar(1, "{percentage:3.0f}%|{bar:20}| {desc}") as bar:

        def show_progress(progress_fraction: float, step: str) -> None:
            bar.set_description_str(step, refresh=False)
            bar.n = min(progress_fraction, 1)
            bar.last_print_n = 0  # The fraction starts again for a prior scan.
            bar.update(0)

        yield show_progress
