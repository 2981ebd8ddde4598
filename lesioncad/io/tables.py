"""Reading a case table from CSV or from an Excel workbook."""

import warnings
import zipfile
from contextlib import closing
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from lesioncad.errors import InputError
from lesioncad.io.csv_tables import MAX_TABLE_BYTES, MAX_TITLE_LINES, build_table, read_csv_table

_MAX_XML_BYTES = 4 * MAX_TABLE_BYTES
_MAX_COLUMN_COUNT = 256

type _NumberedRows = list[tuple[int, list[str]]]


def read_table(path: Path, key_column: str = "id") -> list[dict[str, str]]:
    """As `read_csv_table`, and also for the one visible sheet of an `.xlsx` file that has the column `key_column`."""
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f'{path.name} has an unsupported format. Save it as .xlsx or "CSV UTF-8".')
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return read_csv_table(path, key_column)
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about features that it would not save.
            rows_by_sheet = _read_sheets(path, key_column)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except Exception as error:  # The ZIP and XML parsers have their own exception types.
        raise InputError(f"{path.name} is corrupt, encrypted or no Excel workbook. Save it again.") from error
    if not rows_by_sheet:
        raise InputError(
            f"{path.name} has no column {key_column!r}. Start the table with a row that names its columns."
        )
    if len(rows_by_sheet) > 1:
        raise InputError(f"{path.name} has cases on several sheets ({', '.join(rows_by_sheet)}). Hide all but one.")
    [rows] = rows_by_sheet.values()
    return build_table(iter(rows), path, "Name that column.")


def _read_sheets(path: Path, key_column: str) -> dict[str, _NumberedRows]:
    """Return the rows from the header on, for each visible sheet that has one."""
    from openpyxl import load_workbook  # Slow to import, and not installed in Slicer.

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_XML_BYTES:
            raise InputError(f"{path.name} expands to more than {_MAX_XML_BYTES // 2**20} MB. Split the table.")
    rows_by_sheet = {}
    with (
        closing(load_workbook(path, read_only=True, data_only=True)) as values,
        closing(load_workbook(path, read_only=True)) as formulas,
    ):
        for sheet in (sheet for sheet in values.worksheets if sheet.sheet_state == "visible"):
            if (header_number := _find_header_row(sheet, key_column)) is not None:
                row_pairs = zip(
                    *(_iterate_rows(each, header_number) for each in (sheet, formulas[sheet.title])), strict=True
                )
                rows_by_sheet[sheet.title] = [
                    (number, [_format_cell(cell, source, path) for cell, source in zip(*pair, strict=True)])
                    for number, pair in enumerate(row_pairs, header_number)
                ]
    return rows_by_sheet


def _iterate_rows(sheet: Any, first_row_number: int) -> Any:
    sheet.reset_dimensions()  # Some writers declare a wrong range, which would drop rows.
    return (row[:_MAX_COLUMN_COUNT] for row in sheet.iter_rows(min_row=first_row_number))


def _find_header_row(sheet: Any, key_column: str) -> int | None:
    rows = enumerate(islice(_iterate_rows(sheet, 1), MAX_TITLE_LINES), 1)
    return next(
        (number for number, row in rows if key_column in (str(cell.value).strip().lower() for cell in row)), None
    )


def _format_cell(cell: Any, source_cell: Any, path: Path) -> str:
    """Return the value as a CSV file would have it. An id such as 007 is a number with the format 000."""
    value = cell.value
    if value is None and source_cell.data_type == "f" and cell.data_type != "str":
        raise InputError(
            f"{path.name}, cell {source_cell.coordinate}: the formula has no stored result. Open and save it in Excel."
        )
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if type(value) in (int, float) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return "" if value is None else str(value).strip()
