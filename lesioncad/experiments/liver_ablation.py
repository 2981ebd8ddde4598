"""Cross-validates the liver paper's ablation: a plain U-Net, inception blocks, and inception blocks with the CRF."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, product
from pathlib import Path

from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.evaluation import liver
from lesioncad.evaluation.config import EvaluationConfig, ResultRow, ResultTable, TaskEvaluationConfig
from lesioncad.evaluation.results import CaseScores, score_cases
from lesioncad.evaluation.statistics import split_patient_folds
from lesioncad.models.card import CARD_FILE
from lesioncad.models.names import LIVER_MODEL, TUMOUR_MODEL
from lesioncad.models.store import ModelStore
from lesioncad.training.config import TrainingConfig
from lesioncad.training.liver.segmentation import train_liver_network_on_cases, train_tumour_network_on_cases
from lesioncad.training.networks import BlockType, InceptionBlock, PlainBlock

FOLD_COUNT = 3
_BLOCKS: tuple[BlockType, ...] = (InceptionBlock, PlainBlock)
_VARIANTS: dict[str, tuple[BlockType, bool]] = {
    "Plain U-Net": (PlainBlock, False),
    "Ours": (InceptionBlock, False),
    "Ours with CRF": (InceptionBlock, True),
}


def compare_liver_networks(config: EvaluationConfig) -> list[ResultTable]:
    """Train and score each variant. Networks already in the output directory are reused, so a rerun resumes."""
    cases = read_cases(config.table_path, config.split)
    trainers = {
        LIVER_MODEL: train_liver_network_on_cases,
        TUMOUR_MODEL: train_tumour_network_on_cases,
    }
    for (fold, training_cases, _), block, name in product(split_case_folds(cases), _BLOCKS, trainers):
        model_directory = _get_fold_directory(config, fold, block) / name
        if not (model_directory / CARD_FILE).exists():
            training_config = TrainingConfig(
                config.table_path,
                model_directory,
                f"Fold {fold} of {FOLD_COUNT}.",
                training_minutes=config.training_minutes,
                progress=config.progress,
            )
            trainers[name](training_config, training_cases, block)
            shutil.rmtree(training_config.work_directory)
    scores = {name: _score_out_of_fold(config, cases, *column) for name, column in _VARIANTS.items()}
    metric_rows = {name: liver.summarise_liver_metrics(variant_scores) for name, variant_scores in scores.items()}
    rows: list[ResultRow] = [
        {"Figure": row["Figure"]} | {name: column[index]["Value"] for name, column in metric_rows.items()}
        for index, row in enumerate(metric_rows["Ours"])
    ]
    note = (
        f"{scores['Ours'].format_sample_note('scans')} "
        f"{FOLD_COUNT} folds by patient; the locator that finds the box is not retrained."
    )
    by_case = [{"method": name} | row for name, variant_scores in scores.items() for row in variant_scores.rows]
    return [
        ResultTable("liver", "Liver and tumours, cross-validated", rows, note),
        ResultTable("liver-by-case", "Each scan", by_case, is_per_case=True),
    ]


def split_case_folds(cases: Sequence[DatasetCase]) -> Iterator[tuple[int, list[DatasetCase], list[DatasetCase]]]:
    """Yield each fold's number, training cases and held-out cases."""
    for fold, held_out in enumerate(split_patient_folds([case.patient for case in cases], FOLD_COUNT), 1):
        yield fold, list(compress(cases, ~held_out)), list(compress(cases, held_out))


def _get_fold_directory(config: EvaluationConfig, fold: int, block: BlockType) -> Path:
    return config.output_directory / f"{block.display_name}-{fold}"


def _score_out_of_fold(
    config: EvaluationConfig, cases: Sequence[DatasetCase], block: BlockType, crf: bool
) -> CaseScores:
    base_config = TaskEvaluationConfig(config.table_path, config.output_directory, crf=crf)
    config_by_case: dict[str, TaskEvaluationConfig] = {}
    for fold, _, held_out in split_case_folds(cases):
        fold_config = replace(base_config, models=ModelStore(_get_fold_directory(config, fold, block)))
        config_by_case |= {case.id: fold_config for case in held_out}
    return score_cases(config, cases, lambda case: liver.score_liver_case(case, config_by_case[case.id]))
