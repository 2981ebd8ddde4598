"""Markdown tables."""

import math
from collections.abc import Iterable, Sequence


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format floats with three decimals, and None and NaN as a dash."""
    lines = [header, ["---" for _ in header], *rows]
    return "".join(f"| {' | '.join(map(_format_cell, line))} |\n" for line in lines)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.3f}"
    return "-" if value is None else f"{value}".replace("|", r"\|")
