"""Scores the cases of a table, and aggregates the scores with intervals by patient."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from lesioncad.datasets.manifest import DatasetCase
from lesioncad.errors import InputError
from lesioncad.evaluation.config import EvaluationConfig, ResultRow, ResultTable
from lesioncad.evaluation.plots import plot_calibration, plot_roc
from lesioncad.evaluation.statistics import IntervalEstimate, bootstrap_by_patient, compute_auc

INPUT_ERROR_COLUMN = "refusal"
_MIN_PATIENTS_FOR_INTERVAL = 5


@dataclass(frozen=True)
class CaseScores:
    """One row for each case. A case whose value in a column is None or NaN is excluded from that column's metrics."""

    rows: list[ResultRow]

    def get_column(self, column_name: str) -> NDArray[np.float64]:
        return np.array([row.get(column_name) for row in self.rows], float)

    def compute_metric(self, title: str, metric_function: Callable[..., Any], *column_names: str) -> ResultRow:
        """Return a row with `metric_function` of the named columns, its interval, and the case and patient counts."""
        is_defined, columns = self._select_defined_rows(column_names)
        patients = np.array([row["patient"] for row in self.rows])[is_defined]
        value: float | IntervalEstimate | None = float(metric_function(*columns)) if is_defined.any() else None
        # The bootstrap is not valid for a minimum, nor for very few patients.
        if metric_function is not np.min and len(set(patients)) >= _MIN_PATIENTS_FOR_INTERVAL:
            value = bootstrap_by_patient(metric_function, patients, *columns)
        return {"Figure": title, "Value": value, "Cases": len(patients), "Patients": len(set(patients))}

    def compute_mean(self, title: str, column_name: str) -> ResultRow:
        return self.compute_metric(title, np.mean, column_name)

    def compute_ratio(self, title: str, numerator_column: str, denominator_column: str) -> ResultRow:
        return self.compute_metric(
            title,
            lambda numerators, denominators: numerators.sum() / denominators.sum() if denominators.any() else math.nan,
            numerator_column,
            denominator_column,
        )

    def evaluate_classifier(
        self, title: str, truth_column: str, probability_column: str, output_directory: Path
    ) -> ResultRow:
        """Return the AUC row. If both classes occur, write ROC and calibration plots to `output_directory`."""
        _, (classes, probabilities) = self._select_defined_rows([truth_column, probability_column])
        if len(set(classes)) == 2:
            plot_roc(output_directory / f"{truth_column}-roc.png", title, classes, {"LesionCAD": probabilities})
            plot_calibration(
                output_directory / f"{truth_column}-calibration.png", title, classes, {"LesionCAD": probabilities}
            )
        return self.compute_metric(f"{title} AUC", compute_auc, truth_column, probability_column)

    def plot_dice(self, dice_column: str, size_column: str, size_title: str, output_directory: Path) -> None:
        """Plot each case's Dice against the size of its reference."""
        figure = Figure(figsize=(6, 4), dpi=90, layout="constrained")
        axes = figure.add_subplot(xlabel=size_title, ylabel="Dice", ylim=(-0.02, 1.02))
        _, (sizes, dice_values) = self._select_defined_rows([size_column, dice_column])
        axes.scatter(sizes, dice_values, s=14, alpha=0.7)
        figure.savefig(output_directory / f"{dice_column.replace('_', '-')}.png")

    def build_tables(self, title: str, metric_rows: list[ResultRow], case_noun: str) -> list[ResultTable]:
        return [
            ResultTable(
                "figures", title, [row for row in metric_rows if row["Cases"]], self.format_sample_note(case_noun)
            ),
            ResultTable("by-case", "Each case", self.rows, is_per_case=True),
        ]

    def format_sample_note(self, case_noun: str) -> str:
        rejected_count = sum(bool(row.get(INPUT_ERROR_COLUMN)) for row in self.rows)
        return (
            f"{len(self.rows)} {case_noun} of {len({row['patient'] for row in self.rows})} patients; "
            f"{rejected_count} refused, which count as nothing found. "
            f"Intervals, from {_MIN_PATIENTS_FOR_INTERVAL} patients up, are 95% and resample patients."
        )

    def _select_defined_rows(self, names: Sequence[str]) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        columns = np.array([self.get_column(name) for name in names])
        is_defined = np.asarray(~np.isnan(columns).any(axis=0))
        return is_defined, columns[:, is_defined]


def score_cases(
    config: EvaluationConfig,
    cases: Sequence[DatasetCase],
    score_case: Callable[[DatasetCase], ResultRow | list[ResultRow]],
) -> CaseScores:
    """Apply `score_case` to each case. An error in the table raises, because scoring it as a miss biases metrics."""
    for case in cases:
        if missing_path := next((path for path in (case.input_path, case.truth_path) if not path.exists()), None):
            raise InputError(f"Case {case.id}: {missing_path} does not exist. Paths are relative to the table.")
    rows: list[ResultRow] = []
    for index, case in enumerate(cases):
        config.progress(index / len(cases), f"Case {index + 1} of {len(cases)}")
        case_rows = score_case(case)
        rows += [
            {"id": case.id, "patient": case.patient} | row
            for row in (case_rows if isinstance(case_rows, list) else [case_rows])
        ]
    if not rows:
        raise InputError(f"{config.table_path.name} has nothing to measure in this split. Choose another with --split.")
    return validate_any_case_scored(CaseScores(rows))


def validate_any_case_scored(scores: CaseScores) -> CaseScores:
    """Raise InputError if every case was rejected, which indicates a corrupt model or the wrong kind of table."""
    if all(row.get(INPUT_ERROR_COLUMN) for row in scores.rows):
        raise InputError(f"Every case was refused. Case {scores.rows[0]['id']}: {scores.rows[0][INPUT_ERROR_COLUMN]}")
    return scores


@contextmanager
def record_input_error(row: ResultRow) -> Iterator[None]:
    """Record an InputError in `row` and continue, so that a rejected case counts as an empty prediction."""
    try:
        yield
    except InputError as error:
        row[INPUT_ERROR_COLUMN] = str(error)
