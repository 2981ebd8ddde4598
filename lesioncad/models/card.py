"""The model card: what a model predicts, how it was trained, and its accuracy."""

from dataclasses import dataclass, field

CARD_FILE = "card.json"
NETWORK_FILE = "network.onnx"
PARAMETERS_FILE = "parameters.npz"
CARD_FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelCard:
    """The `card.json` in a model directory."""

    name: str
    version: str
    predicts: str
    """What the output means, in the words that panel and report use."""
    method: str
    """The architecture and its training, including that of any model from which it was fine-tuned."""
    data: str
    """Sources, their terms, and how many patients."""
    settings: dict[str, float] = field(default_factory=dict)
    """Values chosen in training that inference needs, such as a threshold."""
    figures: dict[str, float] = field(default_factory=dict)
    """Accuracy metrics, on the cases that `measured_on` describes."""
    measured_on: str = ""
    format_version: int = CARD_FORMAT_VERSION
