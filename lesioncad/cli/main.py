"""The `lesioncad` command. It imports only the subcommand that is asked for, so help is instant."""

import io
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Protocol

from lesioncad import __version__
from lesioncad.cli.argument_types import CommandParser
from lesioncad.cli.exit_status import EXIT_BAD_INPUT, EXIT_FAILED, EXIT_INTERRUPTED, EXIT_SUCCESS, report_error
from lesioncad.errors import InputError, SeriesSelectionError

COMMANDS = {
    "demo": "analyse three phantoms and print the paths of the reports",
    "nodule": "detect, segment and classify lung nodules in a chest CT",
    "liver": "segment the liver and its tumours in an abdominal CT",
    "thyroid": "segment and classify thyroid nodules in an ultrasound image",
    "batch": "analyse every case of a table",
    "import": "convert a public data set to case tables",
    "train": "train the models on your own labelled cases",
    "evaluate": "measure accuracy on labelled cases",
    "compare": "make the papers' comparison tables on labelled cases",
}


_EXTRA_BY_MODULE = {
    "torch": "train",
    "onnx": "train",
    "sklearn": "evaluate",
    "matplotlib": "evaluate",
    "distributed": "cluster",
}


class _Command(Protocol):
    """A module of `lesioncad.cli.commands`."""

    def add_arguments(self, parser: ArgumentParser) -> None: ...

    def run_command(self, arguments: Namespace) -> int | None:
        """Run the command, and return its exit status or None for success."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A Windows pipe cannot encode every name.
    try:
        return _dispatch_command(sys.argv[1:] if arguments is None else [str(argument) for argument in arguments])
    except SeriesSelectionError as error:
        return report_error(f"{error}\nSelect it with --series.", EXIT_BAD_INPUT)
    except InputError as error:
        return report_error(str(error), EXIT_BAD_INPUT)
    except OSError as error:
        return report_error(f"{error}. Check the directory's free space and permissions.", EXIT_FAILED)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA_BY_MODULE:
            raise
        message = f'This needs {error.name}. In a LesionCAD checkout: pip install ".[{_EXTRA_BY_MODULE[error.name]}]"'
        return report_error(message, EXIT_FAILED)
    except KeyboardInterrupt:
        return report_error("Interrupted.", EXIT_INTERRUPTED)


def _dispatch_command(arguments: list[str]) -> int:
    parser = CommandParser(
        prog="lesioncad",
        description="Segmentations, measurements and guideline categories for lung, liver and thyroid lesions.",
        epilog="Research software, not a medical device. `lesioncad COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"lesioncad {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command_parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if arguments[:1] == [name]:
            module = _import_command(name)
            module.add_arguments(command_parser)
            return module.run_command(command_parser.parse_args(arguments[1:])) or EXIT_SUCCESS
    parser.parse_args(arguments or ["--help"])
    return EXIT_SUCCESS


def _import_command(name: str) -> _Command:
    match name:
        case "demo":
            from lesioncad.cli.commands import demo

            return demo
        case "nodule":
            from lesioncad.cli.commands import nodule

            return nodule
        case "liver":
            from lesioncad.cli.commands import liver

            return liver
        case "thyroid":
            from lesioncad.cli.commands import thyroid

            return thyroid
        case "batch":
            from lesioncad.cli.commands import batch

            return batch
        case "import":
            from lesioncad.cli.commands import import_dataset

            return import_dataset
        case "train":
            from lesioncad.cli.commands import train

            return train
        case "evaluate":
            from lesioncad.cli.commands import evaluate

            return evaluate
        case "compare":
            from lesioncad.cli.commands import compare

            return compare
    raise KeyError(name)
