"""Records a measured Dice in a model's card, for the panels to display."""

from dataclasses import replace
from pathlib import Path

from lesioncad.errors import InputError
from lesioncad.evaluation.config import ResultTable
from lesioncad.evaluation.statistics import IntervalEstimate
from lesioncad.models.card import CARD_FILE
from lesioncad.models.store import ModelStore, write_model_card


def validate_custom_model(model_directory: Path | None, model_name: str) -> Path:
    if model_directory is None or not (model_directory / model_name / CARD_FILE).exists():
        raise InputError(f"--record writes into the card of {model_name}. Give its parent directory with --models.")
    return model_directory


def record_dice_in_card(
    model_directory: Path, model_name: str, method: str, split: str, metrics_table: ResultTable
) -> None:
    """Write the first row of `metrics_table`. Metrics from other cases are removed, as a card names only one set."""
    row, card = metrics_table.rows[0], ModelStore(model_directory).load_card(model_name)
    dice, name = row["Value"], "dice" if method == "auto" else f"dice_{method}"
    measured_on = f"{row['Cases']} cases of {row['Patients']} patients, in the split {split}"
    value_by_suffix = (
        {"": dice.value, "_low": dice.low, "_high": dice.high} if isinstance(dice, IntervalEstimate) else {"": dice}
    )
    existing_metrics = card.figures if card.measured_on == measured_on else {}
    new_metrics = {
        name + suffix: round(value, 3) for suffix, value in value_by_suffix.items() if isinstance(value, float)
    }
    write_model_card(
        model_directory / model_name, replace(card, figures=existing_metrics | new_metrics, measured_on=measured_on)
    )
