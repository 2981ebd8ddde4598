"""A method's measured accuracy, from the card of the model that is in use."""

from pathlib import Path

from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.report.formatting import format_quantity, join_nonempty
from lesioncad.slicer_common import installer


def formatModelAccuracy(modelDirectory: Path | None, modelName: str, metricName: str, title: str) -> str | None:
    """Format a card's metric with its confidence interval and test cases. Return None while packages are missing."""
    if installer.findMissingPackages():
        return None
    from lesioncad.models.store import ModelStore

    try:
        card = ModelStore(modelDirectory).load_card(modelName)
    except InputError as error:
        return str(error)
    value, low, high = (
        format_quantity(card.figures.get(f"{metricName}{suffix}"), digits=2) for suffix in ("", "_low", "_high")
    )
    if value is None:
        return str(_("The model's card gives no measured accuracy."))
    result = join_nonempty(title, value, low and high and f"({low}-{high})", separator=" ")
    return str(_("{result} on {cases}.")).format(result=result, cases=card.measured_on)
