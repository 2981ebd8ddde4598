"""`lesioncad compare`: the papers' comparison tables, on a labelled table."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lesioncad.cli.argument_types import parse_positive_float
from lesioncad.cli.evaluation_runner import Evaluation, add_table_arguments, run_evaluation

TOPICS = {
    "set-in": "nodule table: detection and segmentation of its nodules, inserted into --scans",
    "repeatability": "nodule table: false growth calls for its nodules, inserted into --scans and resliced",
    "masses": "table of chest scans: detection of synthetic masses, pairs and scattered nodules",
    "liver": "liver table: a plain U-Net, and the shipped design with and without CRF, cross-validated",
    "outlines": "nodule table: snakes, a fixed threshold, the network; MEM, FCM, FLICM",
    "ratings": "nodule table: spiculation with and without MIP; ELM, SVM, CNNs; ANFIS",
    "thyroid-outlines": "thyroid table: the network and the active contour, also at other sizes and gains",
    "thyroid-classifiers": "thyroid table: SVM, kNN, naive Bayes and auto",
}


def add_arguments(parser: ArgumentParser) -> None:
    topics = parser.add_subparsers(title="topics", metavar="TOPIC", dest="topic", required=True)
    for name, summary in TOPICS.items():
        add_table_arguments(topics.add_parser(name, help=summary, description=f"On a {summary}."))
    for name in ("set-in", "repeatability"):
        topics.choices[name].add_argument("--scans", type=Path, metavar="TABLE", required=True)
    topics.choices["liver"].add_argument(
        "--minutes", type=parse_positive_float, metavar="N", help="training time of each network"
    )
    topics.choices["liver"].set_defaults(split="train")
    parser.set_defaults(scans=None, minutes=None)


def run_command(arguments: Namespace) -> None:
    comparison = _import_comparison(arguments.topic)
    run_evaluation(comparison, arguments, scans_table_path=arguments.scans, training_minutes=arguments.minutes)


def _import_comparison(topic: str) -> Evaluation:
    """Import only the module of `topic`, since some topics need torch."""
    match topic:
        case "set-in":
            from lesioncad.experiments.lung_insertion import evaluate_inserted_nodules

            return evaluate_inserted_nodules
        case "repeatability":
            from lesioncad.experiments.lung_repeatability import evaluate_repeatability

            return evaluate_repeatability
        case "masses":
            from lesioncad.experiments.lung_masses import evaluate_synthetic_lesions

            return evaluate_synthetic_lesions
        case "liver":
            from lesioncad.experiments.liver_ablation import compare_liver_networks

            return compare_liver_networks
        case "outlines":
            from lesioncad.experiments.lung_segmentation import compare_lung_segmentation

            return compare_lung_segmentation
        case "ratings":
            from lesioncad.experiments.lung_classification import compare_lung_classifiers

            return compare_lung_classifiers
        case "thyroid-outlines":
            from lesioncad.experiments.thyroid_segmentation import compare_thyroid_segmentation

            return compare_thyroid_segmentation
        case "thyroid-classifiers":
            from lesioncad.experiments.thyroid_classification import compare_thyroid_classifiers

            return compare_thyroid_classifiers
    raise KeyError(topic)
