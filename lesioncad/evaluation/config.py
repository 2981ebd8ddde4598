"""The options of an evaluation or experiment, and the tables that it returns."""

from dataclasses import dataclass
from pathlib import Path

from lesioncad.evaluation.statistics import IntervalEstimate
from lesioncad.models.store import SHIPPED_MODELS, ModelStore
from lesioncad.progress import Progress, ignore_progress

type ResultValue = str | float | IntervalEstimate | None
type ResultRow = dict[str, ResultValue]


@dataclass(frozen=True)
class EvaluationConfig:
    """The inputs and options of one evaluation or experiment."""

    table_path: Path
    output_directory: Path
    """An existing directory, for plots."""
    split: str | None = "val"
    """The split to evaluate; None selects all rows."""
    models: ModelStore = SHIPPED_MODELS
    progress: Progress = ignore_progress
    scans_table_path: Path | None = None
    """The table of whole chest scans, for experiments that insert nodules into them."""
    training_minutes: float | None = None
    """The time budget of each network, for experiments that train networks."""


@dataclass(frozen=True)
class TaskEvaluationConfig(EvaluationConfig):
    """Adds the analysis options of the evaluated task."""

    method: str = "auto"
    classifier: str = "auto"
    crf: bool = True


@dataclass(frozen=True)
class ResultTable:
    file_stem: str
    title: str
    rows: list[ResultRow]
    note: str = ""
    """On which cases it was measured, and how."""
    is_per_case: bool = False
    """Per-case tables are written as CSV only, and omitted from the Markdown page."""
