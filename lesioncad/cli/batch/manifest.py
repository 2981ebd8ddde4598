"""Parsing of a case table into the options of each case."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from lesioncad.cli.argument_types import to_kebab_case
from lesioncad.cli.batch.cells import parse_cell, resolve_cell_path
from lesioncad.cli.case_options import CaseOptions, OutputOptions
from lesioncad.cli.commands.liver import LiverOptions
from lesioncad.cli.commands.nodule import NoduleOptions
from lesioncad.cli.commands.thyroid import ThyroidOptions
from lesioncad.cli.options import Option, build_options, iterate_options, iterate_values
from lesioncad.errors import InputError
from lesioncad.io.tables import read_table

CASE_SUMMARY_FILE, LESION_SUMMARY_FILE = "summary.csv", "summary-lesions.csv"

_OPTIONS_BY_TASK: dict[str, type[CaseOptions]] = {
    NoduleOptions.task: NoduleOptions,
    LiverOptions.task: LiverOptions,
    ThyroidOptions.task: ThyroidOptions,
}
_REQUIRED_COLUMNS = ("id", "task", "input")
_PROMPT_COLUMNS = ("point", "box", "curve")
_PRIOR_ROW_COLUMN = "prior-row"
_PRIOR_COLUMNS = {"prior": "input", "prior-series": "series", "prior-date": "study-date"}
"""The columns that `prior-row` fills, and the prior row's column for each."""
_EMPTY_CELLS = ("", "na", "n/a", "nan", "null")
"""As R and pandas write a missing value."""
_MAX_ID_BYTES = 200
# Windows' rules apply on every system, so that an output directory can be copied anywhere.
_UNSAFE_ID = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|\.$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)


@dataclass(frozen=True)
class BatchItem:
    """One row of the table. It has either `options` or a `validation_error`."""

    row_index: int
    id: str
    task: str
    input: str
    output_directory: Path | None = None
    """None if `id` is not a valid directory name."""
    options: CaseOptions | None = None
    validation_error: str | None = None
    prior_row_index: int | None = None
    visit_index: int = 0
    """The number of rows in the chain of prior rows, all of which must run first."""


def read_batch_items(table_path: Path, batch_options: OutputOptions) -> tuple[list[BatchItem], list[str]]:
    """Return an item for each row, and the columns that no row's task uses."""
    rows = [{to_kebab_case(column): cell for column, cell in row.items()} for row in read_table(table_path)]
    if not rows:
        raise InputError(f"{table_path.name} has no cases. Add a row for each, with its id, task and input.")
    if missing_columns := [column for column in _REQUIRED_COLUMNS if column not in rows[0]]:
        raise InputError(f"{table_path.name} has no column {missing_columns[0]!r}. It needs id, task and input.")
    if batch_options.model_directory:  # A cluster's workers have another working directory.
        batch_options = replace(batch_options, model_directory=batch_options.model_directory.absolute())
    items, reserved_names = [], {CASE_SUMMARY_FILE, LESION_SUMMARY_FILE}
    for row_index, row in enumerate(rows):
        item = BatchItem(row_index, row["id"], row["task"].lower(), row["input"])
        try:
            directory = _reserve_case_directory(item.id, batch_options.output_directory.absolute(), reserved_names)
            item = replace(item, output_directory=directory)
            output_options = replace(batch_options, output_directory=directory)
            if prior_indices := _find_prior_rows(rows, row_index):
                item = replace(item, prior_row_index=prior_indices[0], visit_index=len(prior_indices))
            cells = _fill_prior_columns(row, rows[prior_indices[0]], directory.parent) if prior_indices else row
            item = replace(item, options=_parse_row(cells, table_path.parent, output_options))
        except InputError as error:
            item = replace(item, validation_error=str(error))
        items.append(item)
    known_columns = {*_REQUIRED_COLUMNS, *_PROMPT_COLUMNS, _PRIOR_ROW_COLUMN, "method", "classifier"}
    known_columns.update(*(_get_option_columns(item.task) for item in items if item.task in _OPTIONS_BY_TASK))
    return items, [column for column in rows[0] if column not in known_columns]


def _find_prior_rows(rows: Sequence[Mapping[str, str]], row_index: int) -> list[int]:
    """Return the indices of a row's prior row, of that row's prior row, and so on."""
    indices = [row_index]
    while (prior_id := rows[indices[-1]].get(_PRIOR_ROW_COLUMN, "")).lower() not in _EMPTY_CELLS:
        prior_index = next((index for index, row in enumerate(rows) if row["id"] == prior_id), None)
        if prior_index is None:
            raise InputError(
                f"The prior-row {prior_id!r} is no id in the table. Give the id of the earlier scan's row."
            )
        if prior_index in indices:
            raise InputError(f"The prior rows form a cycle through {prior_id!r}. Empty the first visit's prior-row.")
        indices.append(prior_index)
    return indices[1:]


def _fill_prior_columns(row: Mapping[str, str], prior_row: Mapping[str, str], output_directory: Path) -> dict[str, str]:
    if prior_row["task"].lower() != row["task"].lower():
        raise InputError(
            f"The prior-row {prior_row['id']!r} is a {prior_row['task']} case. Name a row of the same task."
        )
    given_columns = {column for column, cell in row.items() if cell.lower() not in _EMPTY_CELLS}
    if conflicts := given_columns & {"prior", "prior-series", "prior-result"}:
        raise InputError(f"The row has both a prior-row and a {min(conflicts)}. Empty one of them.")
    cells = {
        column: prior_row.get(source, "") for column, source in _PRIOR_COLUMNS.items() if column not in given_columns
    }
    return {**row, **cells, "prior-result": str(output_directory / prior_row["id"])}


def _reserve_case_directory(case_id: str, output_directory: Path, reserved_names: set[str]) -> Path:
    if not case_id or _UNSAFE_ID.search(case_id) or len(case_id.encode()) > _MAX_ID_BYTES:
        raise InputError(f"The id {case_id!r} is not a valid directory name. Use letters, digits, - and _.")
    name = unicodedata.normalize("NFC", case_id).casefold()  # As Windows and macOS compare names.
    if name in reserved_names:
        raise InputError(f"The id {case_id!r} is already in use. Ids must differ in more than letter case.")
    reserved_names.add(name)
    if (directory := output_directory / case_id).is_symlink():
        raise InputError(f"{directory} is a symbolic link, which may lead out of the output directory. Remove it.")
    return directory


@cache
def _get_option_columns(task: str) -> dict[str, tuple[str, Option]]:
    """Return the field name and syntax of each option that a row of `task` may set, by column name."""
    batch_fields = dict(iterate_options(OutputOptions))
    return {
        option.get_name(field_name): (field_name, option)
        for field_name, option in iterate_options(_OPTIONS_BY_TASK[task])
        if field_name not in batch_fields and not option.is_positional
    }


def _parse_row(row: Mapping[str, str], table_directory: Path, output_options: OutputOptions) -> CaseOptions:
    task = row["task"].lower()
    if task not in _OPTIONS_BY_TASK:
        raise InputError(f"The task is {row['task']!r}. Write one of {', '.join(_OPTIONS_BY_TASK)}.")
    if not row["input"]:
        raise InputError("The input is empty. Give the path of a scan.")
    values = dict(iterate_values(output_options), input_path=resolve_cell_path(row["input"], table_directory))
    option_columns = _get_option_columns(task)
    for column, cell in row.items():
        if cell.lower() in _EMPTY_CELLS:
            continue
        if column in option_columns:
            field_name, option = option_columns[column]
            values[field_name] = parse_cell(column, option, cell, table_directory)
        elif column in _PROMPT_COLUMNS:
            raise InputError(f"A {task} case takes no {column}. Empty that cell, or change the task.")
    return build_options(_OPTIONS_BY_TASK[task], values)
