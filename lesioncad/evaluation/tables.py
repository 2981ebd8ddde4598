"""Writes result tables as CSV files and as one Markdown page."""

import math
from collections.abc import Sequence
from pathlib import Path

from lesioncad.evaluation.config import ResultRow, ResultTable
from lesioncad.evaluation.markdown import format_markdown_table
from lesioncad.evaluation.statistics import IntervalEstimate
from lesioncad.io.csv_tables import encode_csv

MARKDOWN_FILE = "tables.md"


def write_result_tables(tables: Sequence[ResultTable], output_directory: Path) -> str:
    """Write every table to `output_directory`, and return the Markdown."""
    for table in tables:
        (output_directory / f"{table.file_stem}.csv").write_bytes(encode_csv([_flatten_row(row) for row in table.rows]))
    markdown = "\n".join(_format_section(table) for table in tables if not table.is_per_case)
    (output_directory / MARKDOWN_FILE).write_text(markdown, "utf-8")
    return markdown


def _format_section(table: ResultTable) -> str:
    header = list(dict.fromkeys(name for row in table.rows for name in row))
    body = format_markdown_table(header, ([row.get(name) for name in header] for row in table.rows))
    return f"## {table.title}\n\n{body}" + (f"\n{table.note}\n" if table.note else "")


def _flatten_row(row: ResultRow) -> dict[str, object]:
    """Expand each interval estimate to three columns, and replace NaN by None."""
    cells: dict[str, object] = {}
    for name, cell in row.items():
        value_by_suffix = (
            {"": cell.value, " low": cell.low, " high": cell.high} if isinstance(cell, IntervalEstimate) else {"": cell}
        )
        for suffix, value in value_by_suffix.items():
            cells[name + suffix] = (None if math.isnan(value) else float(value)) if isinstance(value, float) else value
    return cells
