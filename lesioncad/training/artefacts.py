"""The files that training reads and writes: the cache of prepared cases, and a model's parameters and provenance."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.datasets.manifest import DatasetCase
from lesioncad.images.volume import Volume
from lesioncad.models.card import NETWORK_FILE, PARAMETERS_FILE, ModelCard
from lesioncad.models.store import SHIPPED_MODELS
from lesioncad.training.config import TrainingConfig

type NamedArrays = dict[str, NDArray[Any]]


def load_prepared_cases(
    config: TrainingConfig, cases: Sequence[DatasetCase], prepare_case: Callable[[DatasetCase], NamedArrays]
) -> list[NamedArrays]:
    """Return `prepare_case(case)` for each case, cached in the work directory by function and table row."""
    cache_directory = (config.shared_work_directory or config.work_directory) / prepare_case.__name__
    cache_directory.mkdir(parents=True, exist_ok=True)
    partial_path = cache_directory / "part.npz"
    prepared_cases = []
    for number, case in enumerate(cases, 1):
        row_digest = hashlib.sha256(repr(sorted(case.columns.items())).encode()).hexdigest()[:16]
        path = cache_directory / f"{row_digest}.npz"
        if not path.exists():
            config.progress(0, f"Reading case {number} of {len(cases)}")
            np.savez(partial_path, allow_pickle=False, **prepare_case(case))
            partial_path.replace(path)
        with np.load(path) as arrays:
            prepared_cases.append(dict(arrays))
    return prepared_cases


def convert_arrays_to_volume(arrays: NamedArrays) -> Volume:
    """Return the CT of a prepared case, with its first voxel at the origin."""
    return Volume(arrays["hu"], np.diag([*arrays["spacing_mm"][::-1], 1]))


def write_model_parameters(config: TrainingConfig, parameters: NamedArrays) -> str:
    """Write `parameters` to the model directory, and return the model's new version."""
    config.output_directory.mkdir(parents=True, exist_ok=True)
    np.savez(config.output_directory / PARAMETERS_FILE, allow_pickle=False, **parameters)
    return compute_model_version(config.output_directory)


def compute_model_version(model_directory: Path) -> str:
    """Return today's date and a digest of the weight files in `model_directory`."""
    paths = [model_directory / name for name in (PARAMETERS_FILE, NETWORK_FILE)]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths if path.exists()))
    return f"{date.today()}+{digest.hexdigest()[:8]}"


def append_starting_model(card: ModelCard) -> ModelCard:
    """Return the card of a fine-tuned model, extended by the method and data of the shipped model that it started from.

    The terms of the starting model's data still apply to the fine-tuned weights.
    """
    starting_card = SHIPPED_MODELS.load_card(card.name)
    return replace(
        card,
        method=f"{card.method} Starting model {starting_card.version}: {starting_card.method}",
        data=f"{card.data.rstrip()} Starting model: {starting_card.data}",
    )
