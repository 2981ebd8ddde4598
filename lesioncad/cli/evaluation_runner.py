"""Runs an evaluation or a comparison on a labelled table, and writes its tables and plots."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from lesioncad.cli.case_options import MODELS_HELP, validate_output_directory
from lesioncad.cli.progress import open_terminal_progress
from lesioncad.errors import InputError
from lesioncad.export.backups import back_up_if_changed

if TYPE_CHECKING:
    from lesioncad.evaluation.config import ResultTable, TaskEvaluationConfig

type Evaluation = Callable[[TaskEvaluationConfig], list[ResultTable]]

_LISTING_FILE = ".lesioncad-figures"
_OUTPUT_SUFFIXES = (".csv", ".md", ".png")


def add_table_arguments(parser: ArgumentParser) -> None:
    table_help = "labelled cases, as docs/user-guide/own-data.md describes"
    parser.add_argument("table", type=Path, metavar="TABLE", help=table_help)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="directory for tables and plots"
    )
    split_help = "the rows to evaluate on, or all (default: %(default)s)"
    parser.add_argument("--split", type=str.lower, default="val", help=split_help)
    parser.add_argument("--models", type=Path, metavar="DIR", help=MODELS_HELP)


def run_evaluation(
    evaluation: Evaluation,
    arguments: Namespace,
    *,
    method: str = "auto",
    classifier: str = "auto",
    crf: bool = True,
    scans_table_path: Path | None = None,
    training_minutes: float | None = None,
) -> "list[ResultTable]":
    """Run `evaluation` with the `arguments` of `add_table_arguments`, then save, print and return its tables."""
    from lesioncad.evaluation.config import TaskEvaluationConfig
    from lesioncad.evaluation.tables import write_result_tables
    from lesioncad.models.store import ModelStore

    models = ModelStore(arguments.models)
    with _manage_output_directory(arguments.output), open_terminal_progress() as progress:
        config = TaskEvaluationConfig(
            table_path=arguments.table,
            output_directory=arguments.output,
            split=None if arguments.split == "all" else arguments.split,
            models=models,
            progress=progress,
            scans_table_path=scans_table_path,
            training_minutes=training_minutes,
            method=method,
            classifier=classifier,
            crf=crf,
        )
        tables = evaluation(config)
        markdown = write_result_tables(tables, arguments.output)
    print(f"{markdown}\nTables and plots: {arguments.output}")
    return tables


@contextmanager
def _manage_output_directory(directory: Path) -> Iterator[None]:
    """Require `directory` to be empty or an earlier run's, since the outputs have generic names such as figures.csv.

    `_LISTING_FILE` lists what a run wrote, so that the next run removes those stale files and no others.
    Files that the run changes or removes are kept in a backup directory.
    """
    validate_output_directory(directory)
    listing_path = directory / _LISTING_FILE
    directory.mkdir(parents=True, exist_ok=True)
    if any(directory.iterdir()) and not listing_path.exists():
        raise InputError(f"{directory} contains other files. Give a new or empty directory after -o.")
    listing_path.touch()
    listed_names, initial_times = set(listing_path.read_text("utf-8").splitlines()), _read_modification_times(directory)
    with back_up_if_changed(directory, [path for path in directory.iterdir() if path.suffix in _OUTPUT_SUFFIXES]):
        yield
        written_names = {name for name, _ in _read_modification_times(directory).items() - initial_times.items()}
        for name in (listed_names - written_names) & initial_times.keys():
            (directory / name).unlink()
    listing_path.write_text("\n".join(sorted(written_names)), "utf-8")


def _read_modification_times(directory: Path) -> dict[str, int]:
    return {path.name: path.stat().st_mtime_ns for path in directory.iterdir() if path.is_file()}
