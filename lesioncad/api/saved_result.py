"""Loading a saved CT reading, and checking it against its scan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from lesioncad.api.base import AnyPath
from lesioncad.errors import InputError
from lesioncad.export.result_json import (
    JsonObject,
    decode_free_text,
    extract_label_masks,
    open_result_json,
    read_label_map,
)
from lesioncad.follow_up.changes import FollowUp
from lesioncad.follow_up.history import History
from lesioncad.follow_up.matching import MatchCorrection
from lesioncad.images.grid import Point, as_point
from lesioncad.images.volume import Volume
from lesioncad.report.free_text import FreeText

type ComparisonFingerprint = tuple[int | None, list[tuple[int | None, int | None, float | None]]]
"""The interval in days and, for each match, its label, its prior label and the prior volume."""

_MEAN_TOLERANCE_HU = 1.0
_MATRIX_TOLERANCE_MM = 0.01


@dataclass(frozen=True)
class SavedComparison:
    """What `result.json` records of the comparison with a prior scan."""

    corrected_centres_lps_mm: Mapping[MatchCorrection, Point]
    """The centre of the prior lesion that each correction names."""
    fingerprint: ComparisonFingerprint


@dataclass(frozen=True, eq=False)
class SavedResult[Result, Review]:
    directory: AnyPath
    result: Result
    review: Review
    label_map: Volume
    edit_log: tuple[str, ...]
    comparison: SavedComparison | None
    history: History | None
    """None in a result of the first release."""
    categories_by_label: Mapping[int, str]
    """The Lung-RADS categories that were reported."""
    free_text: FreeText

    def validate_scan(self, ct: Volume, series_uid: str | None, mean_hu_by_label: Mapping[int, float | None]) -> None:
        """Raise `InputError` unless `ct` has the saved grid, `series_uid` and mean attenuation of each label.

        The attenuation is needed because files without a UID often share a grid.
        """
        saved_grid, grid = self.label_map.to_canonical_orientation().grid, ct.to_canonical_orientation().grid
        if (
            saved_grid.shape_kji != grid.shape_kji
            or not np.allclose(saved_grid.ijk_to_lps, grid.ijk_to_lps, atol=_MATRIX_TOLERANCE_MM)
            or len({series_uid, ct.study.series_uid} - {None}) > 1
            or not self._has_mean_attenuations(ct, mean_hu_by_label)
        ):
            raise InputError(
                f"The result in {self.directory} belongs to another scan. Give the scan that it was made from."
            )

    def _has_mean_attenuations(self, ct: Volume, mean_hu_by_label: Mapping[int, float | None]) -> bool:
        expected_hu = {label: mean_hu for label, mean_hu in mean_hu_by_label.items() if mean_hu is not None}
        masks = extract_label_masks(self.label_map, list(expected_hu))
        actual_hu = [ct.get_masked_values(mask).mean(dtype=float) for mask in masks]
        return np.allclose(actual_hu, list(expected_hu.values()), rtol=0, atol=_MEAN_TOLERANCE_HU)


def read_saved_result[Result, Review](
    directory: AnyPath, task: str, decode: Callable[[JsonObject, Volume], tuple[Result, Review]]
) -> SavedResult[Result, Review]:
    """Read `result.json` and the label map of `task`, once each. `decode` builds the result and the review."""
    with open_result_json(directory, task) as record:
        label_map, advice = read_label_map(directory), record["advice"]
        # The other reader changes follow from the review, and are generated again.
        edit_log = tuple(sentence for sentence in record["reader_changes"] if sentence not in advice["reader_changes"])
        comparison = _decode_comparison(advice["follow_up"]) if advice["follow_up"] else None
        history = msgspec.convert(advice.get("history"), History | None)
        categories = {
            lesion["label"]: assessment["category"]
            for lesion in record["lesions"]
            if (assessment := lesion.get("advice", {}).get("lung_rads"))
        }
        return SavedResult(
            directory,
            *decode(record, label_map),
            label_map,
            edit_log,
            comparison,
            history,
            categories,
            decode_free_text(record),
        )


def compute_comparison_fingerprint(follow_up: FollowUp[Any]) -> ComparisonFingerprint:
    """Return the fingerprint that a `SavedComparison` of `follow_up` would have."""
    matches = [
        (change.match.label, change.match.prior_label, change.prior and change.prior.volume_mm3)
        for change in follow_up.changes
    ]
    return follow_up.interval_days, matches


def _decode_comparison(follow_up: JsonObject) -> SavedComparison:
    corrected_centres_lps_mm = {
        MatchCorrection(change["match"]["label"], prior["label"]): as_point(prior["centre_lps_mm"])
        for change in follow_up["changes"]
        if change["match"]["by_reader"] and (prior := change["prior"])
    }
    matches = [
        (change["match"]["label"], change["match"]["prior_label"], change["prior"] and change["prior"]["volume_mm3"])
        for change in follow_up["changes"]
    ]
    return SavedComparison(corrected_centres_lps_mm, (follow_up["interval_days"], matches))
