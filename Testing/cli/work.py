"""Functions for worker processes, in a module that they import quickly."""

import os


def exit_if_requested(marker_path):
    if marker_path.name == "always" or (marker_path.name == "once" and not marker_path.exists()):
        marker_path.touch()
        os._exit(9)
    return marker_path.name


def get_thread_limit(_item):
    return os.environ["OMP_NUM_THREADS"]
