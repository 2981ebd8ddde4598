"""Formatting of numbers, lists and sentences."""

from lesioncad.guidelines.rounding import round_half_up

RESEARCH_USE_NOTICE = "LesionCAD is research software, not a medical device."


def format_quantity(value: float | None, unit: str = "", digits: int = 0) -> str | None:
    """Round half up, as the guidelines do, so that a printed size agrees with its category."""
    return None if value is None else f"{round_half_up(value, digits):.{digits}f} {unit}".rstrip()


def format_lengths_mm(*lengths_mm: float) -> str:
    return " x ".join(f"{format_quantity(length, digits=1)}" for length in lengths_mm) + " mm"


def format_percent(value: float | None) -> str | None:
    return None if value is None else f"{format_quantity(value, digits=1)}%"


def format_probability(value: float | None) -> str | None:
    """Format in whole percent, but never as 0% or 100%, since no model is certain."""
    if value is None:
        return None
    return "under 1%" if value < 0.01 else "over 99%" if value > 0.99 else f"{format_quantity(100 * value)}%"


def format_risk(probability: float | None) -> str | None:
    """Format to a tenth of a percent, since management depends on small differences in risk."""
    return None if probability is None else "under 0.1%" if probability < 0.001 else format_percent(100 * probability)


def format_count(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'s' if count > 1 else ''}"


def join_nonempty(*parts: object, separator: str = ", ") -> str:
    """Join the truthy `parts`."""
    return separator.join(str(part) for part in parts if part)


def capitalise_first_letter(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_sentence(text: str) -> str:
    return capitalise_first_letter(text) + ("" if text.endswith(".") else ".")
