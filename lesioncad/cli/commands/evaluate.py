"""`lesioncad evaluate`: accuracy on a labelled table."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from lesioncad.cli.argument_types import ChoiceParser
from lesioncad.cli.evaluation_runner import Evaluation, add_table_arguments, run_evaluation
from lesioncad.lung import findings as lung
from lesioncad.models.names import NODULE_SEGMENTATION_MODEL, THYROID_SEGMENTATION_MODEL
from lesioncad.thyroid import findings as thyroid

_LUNG_CHOICES = {"--method": ChoiceParser(lung.Method), "--classifier": ChoiceParser(lung.SpiculationClassifier)}
_THYROID_CHOICES = {"--method": ChoiceParser(thyroid.Method), "--classifier": ChoiceParser(thyroid.SuspicionClassifier)}
_TASKS = {
    "nodule": ("segmentation and classification from one seed point", _LUNG_CHOICES),
    "chest": ("detection in whole scans", _LUNG_CHOICES),
    "chest-clicks": ("segmentation from seed points in whole scans", _LUNG_CHOICES),
    "liver": ("liver and tumour segmentation", {}),
    "thyroid": ("segmentation and classification from a box", _THYROID_CHOICES),
    "thyroid-auto": ("segmentation without a prompt", _THYROID_CHOICES),
}
_RECORDED_MODELS = {"nodule": NODULE_SEGMENTATION_MODEL, "thyroid": THYROID_SEGMENTATION_MODEL}


def add_arguments(parser: ArgumentParser) -> None:
    tasks = parser.add_subparsers(title="tasks", metavar="TASK", dest="task", required=True)
    for name, (summary, choices_by_flag) in _TASKS.items():
        task_parser = tasks.add_parser(name, help=summary, description=f"Accuracy of {summary}.")
        add_table_arguments(task_parser)
        if model_name := _RECORDED_MODELS.get(name):
            description = f"store the Dice in the card of {model_name} in --models, for the panel to show"
            task_parser.add_argument("--record", action="store_true", help=description)
        for flag, choices in choices_by_flag.items():
            task_parser.add_argument(flag, type=choices, metavar=choices.metavar, default="auto", help="default: auto")
    tasks.choices["liver"].add_argument(
        "--crf",
        action=BooleanOptionalAction,
        default=True,
        help="refine the segmentation with a conditional random field",
    )
    parser.set_defaults(record=False, method="auto", classifier="auto", crf=True)


def run_command(arguments: Namespace) -> None:
    from lesioncad.evaluation.model_card import record_dice_in_card, validate_custom_model

    model_name = _RECORDED_MODELS[arguments.task] if arguments.record else None
    model_directory = validate_custom_model(arguments.models, model_name) if model_name else None
    metrics_table, *_ = run_evaluation(
        _import_evaluation(arguments.task),
        arguments,
        method=arguments.method,
        classifier=arguments.classifier,
        crf=arguments.crf,
    )
    if model_name and model_directory:
        record_dice_in_card(model_directory, model_name, arguments.method, arguments.split, metrics_table)


def _import_evaluation(task: str) -> Evaluation:
    from lesioncad.evaluation.liver import evaluate_liver_segmentation
    from lesioncad.evaluation.lung_detection import evaluate_nodule_detection, evaluate_seeded_segmentation
    from lesioncad.evaluation.lung_segmentation import evaluate_nodule_crops
    from lesioncad.evaluation.thyroid import evaluate_box_segmentation, evaluate_thyroid_detection

    evaluations: dict[str, Evaluation] = {
        "nodule": evaluate_nodule_crops,
        "chest": evaluate_nodule_detection,
        "chest-clicks": evaluate_seeded_segmentation,
        "liver": evaluate_liver_segmentation,
        "thyroid": evaluate_box_segmentation,
        "thyroid-auto": evaluate_thyroid_detection,
    }
    return evaluations[task]
