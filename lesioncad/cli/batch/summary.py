"""The batch's two tables: a row for each case, and a row for each lesion."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from lesioncad import __version__
from lesioncad.cli.batch.manifest import CASE_SUMMARY_FILE, LESION_SUMMARY_FILE, BatchItem
from lesioncad.cli.batch.runner import BatchOutcome, BatchStatus
from lesioncad.errors import InputError
from lesioncad.export.atomic_write import FileSet, commit_files, stage_files
from lesioncad.export.backups import list_backup_directories
from lesioncad.export.bundle import REPORT_FILE, RESULT_FILE
from lesioncad.export.existing_result import validate_result_deidentified
from lesioncad.export.result_json import JsonObject, read_result_json
from lesioncad.io.csv_tables import encode_csv, flatten_lesion_record

_CASE_COLUMNS = ("id", "task", "input", "status", "message", "lesions", "provisional", "impression")
_VERSION_COLUMN = {"lesioncad_version": __version__}
_MISSING_RESULT_MESSAGE = "The result is not in the output directory. Every worker must see it under the same path."
_WITHHELD_MESSAGE = "The cause may name a file, so it was only printed. Run the batch again to see it."


def write_batch_summary(
    output_directory: Path, items: Sequence[BatchItem], outcomes: Mapping[int, BatchOutcome], include_identifiers: bool
) -> list[JsonObject]:
    """Write both tables in the case table's order, and return the cases' rows."""
    case_rows, lesion_rows = [], list[JsonObject]()
    for item in items:
        outcome = outcomes.get(item.row_index, BatchOutcome(BatchStatus.NOT_RUN))
        case_row: JsonObject = {
            "id": item.id,
            "task": item.task,
            "status": outcome.status.value,
            "message": _collapse_whitespace(outcome.message),
        }
        if outcome.has_result and item.output_directory:
            try:
                record = read_result_json(item.output_directory)
            except InputError:
                case_row |= {"status": BatchStatus.FAILED.value, "message": _MISSING_RESULT_MESSAGE}
            else:
                case_row |= {
                    "provisional": record["provisional"],
                    "impression": _collapse_whitespace(record["impression"]),
                }
                lesions = [*record["lesions"], *record.get("other_images", ())]
                case_row["lesions"] = len(lesions)
                lesion_rows += (
                    {"id": item.id, "task": item.task} | _VERSION_COLUMN | flatten_lesion_record(lesion)
                    for lesion in lesions
                )
        case_rows.append(case_row | _VERSION_COLUMN | {"input": item.input})
    written_rows = case_rows if include_identifiers else [_remove_identification(case_row) for case_row in case_rows]
    existing = FileSet(output_directory, (LESION_SUMMARY_FILE, CASE_SUMMARY_FILE))
    with stage_files(existing) as staged:
        (staged.directory / LESION_SUMMARY_FILE).write_bytes(
            encode_csv(lesion_rows, ("id", "task", *_VERSION_COLUMN, "label"))
        )
        (staged.directory / CASE_SUMMARY_FILE).write_bytes(encode_csv(written_rows, _CASE_COLUMNS))
        commit_files(staged, existing, back_up=existing.is_modified())
    return case_rows


def validate_deidentified_batch(output_directory: Path) -> None:
    """Refuse an output directory in which any case, backup or summary contains identification."""
    for directory in (output_directory, *output_directory.glob("*/")):
        for result_directory in (directory, *list_backup_directories(directory)):
            if (result_directory / RESULT_FILE).exists() or (result_directory / REPORT_FILE).exists():
                validate_result_deidentified(result_directory)
        if (summary_path := directory / CASE_SUMMARY_FILE).is_file():
            rows = csv.DictReader(summary_path.read_text("utf-8-sig", "replace").splitlines())
            # A summary that was saved with another delimiter has no column "input", and may name inputs too.
            if any(row.get("input") != "" for row in rows):
                raise InputError(f"{summary_path} may name input files. Choose another output directory.")


def _remove_identification(case_row: JsonObject) -> JsonObject:
    return case_row | {
        "input": None,
        "message": _WITHHELD_MESSAGE if case_row["status"] == BatchStatus.FAILED else case_row["message"],
    }


def _collapse_whitespace(text: str) -> str:
    """Return `text` as one line, so that line-based tools see one case on each line."""
    return " ".join(text.split())
