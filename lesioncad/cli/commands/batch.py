"""`lesioncad batch`: every case of a table, on all cores or on a cluster, resumable."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from lesioncad.cli.argument_types import parse_positive_int
from lesioncad.cli.batch.executors import get_default_worker_count, run_in_process_pool
from lesioncad.cli.batch.fingerprint import compute_software_fingerprint
from lesioncad.cli.batch.manifest import CASE_SUMMARY_FILE, LESION_SUMMARY_FILE, BatchItem, read_batch_items
from lesioncad.cli.batch.runner import BatchOutcome, BatchStatus, mark_result_outdated, run_batch_item
from lesioncad.cli.batch.summary import validate_deidentified_batch, write_batch_summary
from lesioncad.cli.case_options import OutputOptions, validate_output_directory
from lesioncad.cli.exit_status import EXIT_FAILED, EXIT_SUCCESS
from lesioncad.cli.options import add_options, build_options
from lesioncad.cli.progress import create_progress_bar
from lesioncad.errors import InputError
from lesioncad.models.store import ModelStore

_CRASH_OUTCOME = BatchOutcome(
    BatchStatus.FAILED, "Its worker process died, and again on retry. Check the input and the free memory."
)
_NO_PRIOR_RESULT_MESSAGE = "Its prior-row has no result. Correct that row, and run the batch again."
_PROGRESS_FORMAT = "{percentage:3.0f}%|{bar:20}| {n} of {total} cases{postfix}, {remaining} left"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "table",
        type=Path,
        metavar="CASES.csv",
        help="CSV or .xlsx with the columns id, task (nodule, liver, thyroid) and input, and any option of the task",
    )
    add_options(parser, OutputOptions)
    executor = parser.add_mutually_exclusive_group()
    executor.add_argument("--workers", type=parse_positive_int, metavar="N", help="processes (default: one per core)")
    executor.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")


def run_command(arguments: Namespace) -> int:
    options = build_options(OutputOptions, vars(arguments))
    output_directory, include_identifiers = options.output_directory.absolute(), not options.no_identification
    _validate_batch(arguments.table, options)
    items, unused_columns = read_batch_items(arguments.table, options)
    if unused_columns:
        print(f"Columns that are not used: {', '.join(unused_columns)}", file=sys.stderr)
    output_directory.mkdir(parents=True, exist_ok=True)
    # Written first, so that a killed batch does not leave the summary of an earlier run.
    write_batch_summary(output_directory, items, {}, include_identifiers)
    outcomes: dict[int, BatchOutcome] = {}
    try:
        with closing(_submit_visits(items, options, arguments.workers, arguments.scheduler)) as results:
            _collect_outcomes(results, outcomes, len(items))
    finally:
        case_rows = write_batch_summary(output_directory, items, outcomes, include_identifiers)
    for row in case_rows:
        if row["message"]:
            print(f"Case {row['id']!r}: {row['message']}", file=sys.stderr)
    failed_count = sum(row["status"] != BatchStatus.DONE for row in case_rows)
    reused_count = sum(outcome.reused for outcome in outcomes.values())
    counts = f"{len(items) - failed_count} done ({reused_count} in an earlier run), {failed_count} failed"
    print(f"{counts}: {output_directory / CASE_SUMMARY_FILE}")
    return EXIT_FAILED if failed_count else EXIT_SUCCESS


def _validate_batch(table_path: Path, options: OutputOptions) -> None:
    validate_output_directory(options.output_directory)
    ModelStore(options.model_directory)  # Raises InputError for a directory without models.
    directory = options.output_directory.resolve()
    if table_path.resolve() in (directory / CASE_SUMMARY_FILE, directory / LESION_SUMMARY_FILE):
        raise InputError(f"The summary would replace {table_path}. Rename the table, or choose another directory.")
    if options.no_identification:
        validate_deidentified_batch(options.output_directory.absolute())


def _submit_visits(
    items: Sequence[BatchItem], options: OutputOptions, worker_count: int | None, scheduler_address: str | None
) -> Generator[tuple[BatchItem, BatchOutcome | None], None, None]:
    """Run all first visits, then all second ones, and so on. A row whose prior row has no result fails."""
    rows_with_result: set[int | None] = {None}
    for visit_index in sorted({item.visit_index for item in items}):
        visit_items = [
            item
            if item.prior_row_index in rows_with_result or not item.options
            else replace(item, options=None, validation_error=_NO_PRIOR_RESULT_MESSAGE)
            for item in items
            if item.visit_index == visit_index
        ]
        with closing(_submit_items(visit_items, options, worker_count, scheduler_address)) as results:
            for item, outcome in results:
                if outcome and outcome.has_result:
                    rows_with_result.add(item.row_index)
                yield item, outcome


def _submit_items(
    items: Sequence[BatchItem], options: OutputOptions, worker_count: int | None, scheduler_address: str | None
) -> Generator[tuple[BatchItem, BatchOutcome | None], None, None]:
    run_item = partial(run_batch_item, software_fingerprint=compute_software_fingerprint(options.model_directory))
    if scheduler_address:
        from lesioncad.cli.batch.cluster import run_on_cluster  # An optional extra.

        return run_on_cluster(run_item, items, scheduler_address)
    return run_in_process_pool(run_item, items, worker_count or get_default_worker_count())


def _collect_outcomes(
    results: Iterator[tuple[BatchItem, BatchOutcome | None]], outcomes: dict[int, BatchOutcome], item_count: int
) -> None:
    """Add each result to `outcomes` by row index, so that an interrupted batch can still be summarised."""
    failed_count = 0
    with create_progress_bar(item_count, _PROGRESS_FORMAT) as bar:
        for item, result in results:
            if result is None and item.output_directory:
                mark_result_outdated(item.output_directory)
            outcomes[item.row_index] = outcome = result or _CRASH_OUTCOME
            failed_count += outcome.status == BatchStatus.FAILED
            bar.set_postfix_str(f"{failed_count} failed", refresh=False)
            bar.update()
