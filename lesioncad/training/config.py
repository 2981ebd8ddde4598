"""The options of a training run."""

from dataclasses import dataclass
from pathlib import Path

from lesioncad.models.card import CARD_FILE
from lesioncad.models.store import SHIPPED_MODELS, ModelStore
from lesioncad.progress import Progress, ignore_progress


@dataclass(frozen=True)
class TrainingConfig:
    """The inputs and options for training one model."""

    table_path: Path
    """The case table; only its `train` rows are read."""
    output_directory: Path
    """The model directory, for the card and the weights. Its name is the model's name."""
    data_credit: str
    """Sources and terms, for the card."""
    scans_table_path: Path | None = None
    """The table of whole chest scans, into which nodules are inserted to train the lung networks."""
    training_minutes: float | None = None
    """The time budget of one network; None selects the trainer's default."""
    from_shipped: bool = False
    biopsy_labels: bool = False
    """The labels are pathology, not a radiologist's rating."""
    seed: int = 0
    progress: Progress = ignore_progress
    shared_work_directory: Path | None = None
    """Replaces `work_directory` as the cache of prepared cases, so that several models read each scan once."""

    @property
    def model_name(self) -> str:
        return self.output_directory.name

    @property
    def work_directory(self) -> Path:
        """The directory of prepared cases and checkpoints. It holds patient images, so it is outside the model's."""
        return self.output_directory.with_name(f"{self.model_name}.work")

    @property
    def trained_models(self) -> ModelStore:
        """The models already trained into the parent of `output_directory`, with the shipped ones as the fallback."""
        return (
            ModelStore(self.output_directory.parent)
            if any(self.output_directory.parent.glob(f"*/{CARD_FILE}"))
            else SHIPPED_MODELS
        )
