"""ROC and calibration plots of several classifiers on the same cases."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from lesioncad.evaluation.statistics import compute_auc, compute_brier_score


def plot_roc(path: Path, title: str, truth: ArrayLike, scores_by_name: Mapping[str, ArrayLike]) -> None:
    figure, axes = _create_unit_axes(title, "1 - specificity", "Sensitivity")
    for name, scores in scores_by_name.items():
        axes.plot(*roc_curve(truth, scores)[:2], label=f"{name}: AUC {compute_auc(truth, scores):.3f}")
    axes.legend(loc="lower right", fontsize="small")
    figure.savefig(path)


def plot_calibration(path: Path, title: str, truth: ArrayLike, probabilities_by_name: Mapping[str, ArrayLike]) -> None:
    """Plot the observed frequency against the predicted probability, in five bins of equal width."""
    figure, axes = _create_unit_axes(title, "Predicted probability", "Observed share")
    for name, probabilities in probabilities_by_name.items():
        observed, predicted = calibration_curve(np.asarray(truth, bool), probabilities, n_bins=5, strategy="uniform")
        axes.plot(predicted, observed, "o-", label=f"{name}: Brier {compute_brier_score(truth, probabilities):.3f}")
    axes.legend(loc="upper left", fontsize="small")
    figure.savefig(path)


def _create_unit_axes(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5, 5), dpi=90, layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.plot([0, 1], [0, 1], ":", color="grey")
    return figure, axes
