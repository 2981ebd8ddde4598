"""`lesioncad import`: a public data set as case tables for `train` and `evaluate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lesioncad.cli.case_options import validate_output_directory
from lesioncad.cli.progress import open_terminal_progress
from lesioncad.errors import InputError

_LAYOUTS = ("lidc", "lits", "decathlon", "ddti", "tn3k")
_SKIPPED_CASES_FILE = "left-out.txt"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("layout", type=str.lower, choices=_LAYOUTS, help="the data set")
    parser.add_argument("source", type=Path, metavar="SOURCE", help="where it was unpacked; nothing there is changed")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="new directory for the tables")


def run_command(arguments: Namespace) -> None:
    from lesioncad.datasets.importers import ddti, decathlon, lidc, lits, tn3k
    from lesioncad.datasets.importers.writer import DatasetWriter

    if not arguments.source.is_dir():
        raise InputError(f"{arguments.source} is not a directory. Unpack the data set, and give its directory.")
    validate_output_directory(arguments.output)
    if arguments.output.exists() and any(arguments.output.iterdir()):
        raise InputError(
            f"{arguments.output} is not empty. Give a new directory after -o, so that no table is replaced."
        )
    import_dataset, credit = {
        "lidc": (lidc.import_dataset, lidc.CREDIT),
        "lits": (lits.import_dataset, lits.CREDIT),
        "decathlon": (decathlon.import_dataset, decathlon.CREDIT),
        "ddti": (ddti.import_dataset, ddti.CREDIT),
        "tn3k": (tn3k.import_dataset, tn3k.CREDIT),
    }[arguments.layout]
    with open_terminal_progress() as progress:
        writer = DatasetWriter(arguments.output.absolute(), progress)
        import_dataset(arguments.source.absolute(), writer)
    if not any(writer.tables.values()):
        raise InputError(f"No case could be imported. {writer.skipped_cases[0]}")
    writer.write_tables()
    for name, rows in writer.tables.items():
        validation_note = f", {sum(row['split'] == 'val' for row in rows)} in val" if name.endswith("cases.csv") else ""
        print(f"{arguments.output / name}: {len(rows)} rows{validation_note}")
    if writer.skipped_cases:
        writer.prepare_output_path(_SKIPPED_CASES_FILE).write_text(
            "".join(f"{line}\n" for line in writer.skipped_cases), "utf-8"
        )
        print(f"{len(writer.skipped_cases)} left out; {arguments.output / _SKIPPED_CASES_FILE} says why.")
    print(f'To credit the source in model cards, train with --credit "{credit}"')
