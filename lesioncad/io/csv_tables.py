"""Reading CSV as spreadsheets save it, and writing CSV that they open as data, never as formulas."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lesioncad.errors import InputError

MAX_TABLE_BYTES = 50 * 2**20
_DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50
# Spreadsheets accept the full-width forms too.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_END_SENTINEL = "\x1a"
"""Appended to detect an unclosed quote. Strict parsing would also reject a space after a closing quote."""


def read_csv_table(path: Path, key_column: str = "id") -> list[dict[str, str]]:
    """Return the rows below the header, which is the first line that names the column `key_column`.

    Column names are lower-cased, cells are stripped, and every row has every column.
    """
    lines = _read_lines(path)
    header_index, delimiter = _find_header(lines, key_column, path)
    rows = _parse_rows(lines, header_index, delimiter, path)
    return build_table(rows, path, f"Put a cell with {delimiter!r} in quotes.")


def build_table(rows: Iterator[tuple[int, list[str]]], path: Path, extra_cell_remedy: str) -> list[dict[str, str]]:
    """Return a dictionary for each of the numbered `rows` after the first, which is the header."""
    columns = [name.lower() for name in next(rows)[1]]
    if duplicates := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{path.name} has two columns named {duplicates[0]!r}. Rename or remove one.")
    table = []
    for line, cells in rows:
        if any(cells[len(columns) :]):
            raise InputError(f"{path.name}, line {line}: more cells than the header has. {extra_cell_remedy}")
        if any(cells) and [cell.lower() for cell in cells] != columns:
            cells += [""] * (len(columns) - len(cells))
            table.append({name: cell for name, cell in zip(columns, cells, strict=False) if name})
    return table


def _read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path.name} is larger than {MAX_TABLE_BYTES // 2**20} MB. Split the table.")
        return io.StringIO(path.read_text("utf-8-sig")).readlines()
    except UnicodeDecodeError:
        raise InputError(f'{path.name} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _find_header(lines: list[str], key_column: str, path: Path) -> tuple[int, str]:
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            if key_column in (cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)):
                return index, delimiter
    raise InputError(f"{path.name} has no column {key_column!r}. Start the table with a line that names its columns.")


def _parse_rows(lines: list[str], header_index: int, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its line number."""
    reader = csv.reader([*lines[header_index:], "\n", _END_SENTINEL], delimiter=delimiter, skipinitialspace=True)
    line = header_index + 1
    try:
        for cells in reader:
            if cells == [_END_SENTINEL]:
                return
            if _END_SENTINEL in "".join(cells):
                break
            yield line, [cell.strip() for cell in cells]
            line = header_index + reader.line_num + 1
    except csv.Error:
        pass
    raise InputError(f"{path.name}, line {line}: a quote is not closed. Close or remove it.")


def escape_csv_cell(value: object) -> str:
    """Return `value` as text. None is empty, and text that could run as a formula gets a leading apostrophe."""
    if value is None:
        return ""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return str(value)


def flatten_lesion_record(lesion_record: Mapping[str, Any]) -> dict[str, object]:
    """Return the scalar values of a lesion in `result.json`, with its centre as three columns."""
    centre = zip(("centre_l_mm", "centre_p_mm", "centre_s_mm"), lesion_record.get("centre_lps_mm", ()), strict=False)
    scalars = {key: value for key, value in lesion_record.items() if not isinstance(value, dict | list | tuple)}
    return scalars | dict(centre)


def encode_csv(rows: Sequence[Mapping[str, object]], leading_columns: Sequence[str] = ()) -> bytes:
    """Encode `leading_columns`, then every other key of `rows`, as UTF-8 with the byte order mark that Excel needs."""
    names = list(dict.fromkeys([*leading_columns, *(name for row in rows for name in row)]))
    text = io.StringIO()
    # Quoting all text keeps a semicolon from starting a new cell where that is the separator.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(escape_csv_cell, names))
    for row in rows:
        writer.writerow(cell if type(cell) in (int, float) else escape_csv_cell(cell) for cell in map(row.get, names))
    return text.getvalue().encode("utf-8-sig", "replace")
