"""`lesioncad train`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lesioncad.cli.argument_types import parse_positive_float
from lesioncad.cli.progress import open_terminal_progress
from lesioncad.errors import InputError
from lesioncad.export.backups import back_up_if_changed
from lesioncad.models.names import MODEL_NAMES_BY_TASK


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", choices=MODEL_NAMES_BY_TASK)
    parser.add_argument("table", type=Path, help="the labelled cases; rows whose split is not train are left out")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the model directory to write")
    parser.add_argument("--only", nargs="+", metavar="MODEL", help="train these of the task's models, not all")
    parser.add_argument("--scans", type=Path, metavar="TABLE", help="whole chest scans, for the lung networks")
    parser.add_argument("--from-shipped", action="store_true", help="start the networks from the shipped weights")
    parser.add_argument("--minutes", type=parse_positive_float, metavar="N", help="how long each network trains")
    parser.add_argument("--biopsy-labels", action="store_true", help="learn from the column biopsy, not from ratings")
    parser.add_argument("--credit", default="", metavar="TEXT", help="the data's sources and terms, for the cards")
    parser.add_argument("--seed", type=int, default=0, metavar="N")


def run_command(arguments: Namespace) -> None:
    from lesioncad.training.config import TrainingConfig
    from lesioncad.training.liver.anatomy_dataset import list_models_without_labels
    from lesioncad.training.registry import train_models

    task_models = list(MODEL_NAMES_BY_TASK[arguments.task])
    if unknown_names := [name for name in arguments.only or () if name not in task_models]:
        raise InputError(f"{arguments.task} has no model {unknown_names[0]!r}. Choose from {', '.join(task_models)}.")
    model_names = arguments.only or task_models
    if arguments.task == "liver" and not arguments.only:
        unlabelled_names = list_models_without_labels(arguments.table)
        model_names = [name for name in task_models if name not in unlabelled_names]
    with (
        back_up_if_changed(arguments.output, [arguments.output / name for name in model_names]),
        open_terminal_progress() as progress,
    ):
        config = TrainingConfig(
            arguments.table,
            arguments.output,
            arguments.credit,
            scans_table_path=arguments.scans,
            training_minutes=arguments.minutes,
            from_shipped=arguments.from_shipped,
            biopsy_labels=arguments.biopsy_labels,
            seed=arguments.seed,
            progress=progress,
        )
        train_models(arguments.task, model_names, config)
    print(f"The models are in {arguments.output}. Choose that directory in a panel, or give it to --models.")
