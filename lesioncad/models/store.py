"""Loads models from a custom directory, with the shipped models as the fallback."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lesioncad.errors import InputError
from lesioncad.models.card import CARD_FILE, CARD_FORMAT_VERSION, NETWORK_FILE, PARAMETERS_FILE, ModelCard

if TYPE_CHECKING:
    from lesioncad.models.onnx_session import OnnxNetwork

SHIPPED_MODEL_DIRECTORY = Path(__file__).with_name("shipped")


@dataclass(frozen=True)
class ModelStore:
    """The shipped models, each overridden by the subdirectory of `custom_directory` with its name, if any."""

    custom_directory: Path | None = None

    def __post_init__(self) -> None:
        if self.custom_directory and not any(self.custom_directory.glob(f"*/{CARD_FILE}")):
            raise InputError(
                f"{self.custom_directory} holds no model. Choose the directory that `lesioncad train -o` wrote."
            )

    def load_card(self, model_name: str) -> ModelCard:
        return self._load_file(model_name, CARD_FILE, _read_card)

    def load_network(self, model_name: str) -> "OnnxNetwork":
        return self._load_file(model_name, NETWORK_FILE, _read_network)

    def load_parameters(self, model_name: str) -> dict[str, NDArray[Any]]:
        """Return the arrays in the model's `parameters.npz`."""
        return self._load_file(model_name, PARAMETERS_FILE, _read_parameters)

    def is_custom_model(self, model_name: str) -> bool:
        """Return whether `custom_directory` contains the model."""
        return self.custom_directory is not None and (self.custom_directory / model_name / CARD_FILE).exists()

    def _load_file[Loaded](self, model_name: str, file_name: str, read: Callable[[Path], Loaded]) -> Loaded:
        root = (
            self.custom_directory
            if self.custom_directory and self.is_custom_model(model_name)
            else SHIPPED_MODEL_DIRECTORY
        )
        path = root / model_name / file_name
        try:
            loaded: Loaded = _read_cached(read, path, path.stat().st_mtime_ns)
        except ImportError as error:
            raise InputError(f"A Python package cannot be imported: {error}. Install it again.") from error
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(f"The model file {path} cannot be used: {error}. Train or install it again.") from error
        return loaded


SHIPPED_MODELS = ModelStore()


def write_model_card(model_directory: Path, card: ModelCard) -> None:
    model_directory.mkdir(parents=True, exist_ok=True)
    (model_directory / CARD_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(asdict(card))) + b"\n")


@lru_cache(maxsize=64)
def _read_cached(read: Callable[[Path], Any], path: Path, _modified_ns: int) -> Any:
    """Return `read(path)`. `_modified_ns` is part of the cache key, so a rewritten file is read again."""
    return read(path)


def _read_card(path: Path) -> ModelCard:
    card = msgspec.json.decode(path.read_bytes(), type=ModelCard)
    if card.format_version > CARD_FORMAT_VERSION:
        raise ValueError(f"format_version is {card.format_version}, so it was written by a newer LesionCAD")
    return card


def _read_network(path: Path) -> "OnnxNetwork":
    from lesioncad.models.onnx_session import OnnxNetwork  # Deferred: reading cards must not need ONNX Runtime.

    return OnnxNetwork(path)


def _read_parameters(path: Path) -> dict[str, NDArray[Any]]:
    with np.load(path) as arrays:
        return dict(arrays)
