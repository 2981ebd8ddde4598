"""Matching the lesions of a scan to those of a prior one.

Matching is fast and needs no image, so it is repeated whenever either list changes.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lesioncad.follow_up.alignment import Alignment
from lesioncad.images.grid import FloatArray, Point, as_point

# The registration error allowed in addition to a lesion's radius.
_REGISTRATION_TOLERANCE_MM = 10.0
# In millimetres for each factor of e between diameters: size only decides between close neighbours.
_SIZE_PENALTY_MM = 4.0
# A position nearer than this to the edge of a scan may not have been imaged.
_COVERAGE_MARGIN_MM = 5.0


class MatchableLesion(Protocol):
    @property
    def label(self) -> int: ...
    @property
    def centre_lps_mm(self) -> Point: ...
    @property
    def volume_mm3(self) -> float: ...


class Presence(StrEnum):
    BOTH = "in both scans"
    NEW = "new"
    GONE = "gone"
    NOT_COVERED = "outside the other scan"
    """Neither new nor gone."""
    CONFLUENT = "within another lesion of the other scan"
    """Merged or split: neither new nor gone."""
    RETURNED = "seen again"
    """Replaces `NEW` for a liver lesion that an earlier visit had: it has recurred, or the prior missed it."""
    NOT_SOUGHT = "not looked for"
    """Replaces `GONE` while the current scan is neither searched nor confirmed."""


@dataclass(frozen=True)
class MatchCorrection:
    """The reader's match of a current lesion to `prior_label`. None marks it as new."""

    label: int
    prior_label: int | None


@dataclass(frozen=True)
class LesionMatch:
    presence: Presence
    label: int | None
    prior_label: int | None
    centre_lps_mm: Point
    """In the current scan; for a lesion that only the prior has, its mapped position."""
    prior_centre_lps_mm: Point
    """In the prior scan, likewise."""
    by_reader: bool = False

    @property
    def correction_text(self) -> str:
        """The reader's correction, worded for the report."""
        return "marked new" if self.prior_label is None else f"matched to {self.prior_label} of the prior scan"

    def get_lesion_pair[Lesion](
        self, current_lesions: Mapping[int, Lesion], prior_lesions: Mapping[int, Lesion]
    ) -> tuple[Lesion | None, Lesion | None]:
        """Return the current and the prior lesion, from mappings by label."""
        return (
            None if self.label is None else current_lesions[self.label],
            None if self.prior_label is None else prior_lesions[self.prior_label],
        )


def match_lesions(
    current_lesions: Sequence[MatchableLesion],
    prior_lesions: Sequence[MatchableLesion],
    alignment: Alignment,
    corrections: Collection[MatchCorrection] = (),
) -> tuple[LesionMatch, ...]:
    """Return one match for each current lesion, in order, then one for each unmatched prior lesion.

    Of contradictory corrections the last applies. Those that name an unknown label are ignored.
    """
    centres, prior_centres = _stack_centres_lps_mm(current_lesions), _stack_centres_lps_mm(prior_lesions)
    centres_in_prior, prior_centres_in_current = (
        alignment.map_to_prior(centres),
        alignment.map_to_current(prior_centres),
    )
    radii_mm, prior_radii_mm = _compute_radii_mm(current_lesions)[:, None], _compute_radii_mm(prior_lesions)
    distances_mm = np.linalg.norm(centres_in_prior[:, None] - prior_centres, axis=2)
    cost = distances_mm + _SIZE_PENALTY_MM * np.abs(np.log(radii_mm / prior_radii_mm))
    cost[distances_mm > _REGISTRATION_TOLERANCE_MM + np.maximum(radii_mm, prior_radii_mm)] = np.inf
    corrected_columns = _index_corrections(current_lesions, prior_lesions, corrections)
    matched_columns = _pair_cheapest_first(cost, corrected_columns)
    # A lesion that the reader marked as new is confluent with none.
    distances_mm[[row for row, column in corrected_columns.items() if column is None]] = np.inf

    unmatched_presences = _classify_unmatched(
        Presence.NEW, alignment.prior.compute_edge_distance_mm(centres_in_prior), distances_mm < prior_radii_mm
    )
    prior_unmatched_presences = _classify_unmatched(
        Presence.GONE, alignment.current.compute_edge_distance_mm(prior_centres_in_current), (distances_mm < radii_mm).T
    )
    matches = []
    for row, lesion in enumerate(current_lesions):
        if (column := matched_columns.get(row)) is None:
            presence = Presence.NEW if row in corrected_columns else unmatched_presences[row]
            prior_label, prior_centre = None, centres_in_prior[row]
        else:
            presence, prior_label, prior_centre = Presence.BOTH, prior_lesions[column].label, prior_centres[column]
        matches.append(
            LesionMatch(
                presence,
                lesion.label,
                prior_label,
                lesion.centre_lps_mm,
                as_point(prior_centre),
                row in corrected_columns,
            )
        )
    return (
        *matches,
        *(
            LesionMatch(
                prior_unmatched_presences[column],
                None,
                lesion.label,
                as_point(prior_centres_in_current[column]),
                lesion.centre_lps_mm,
            )
            for column, lesion in enumerate(prior_lesions)
            if column not in matched_columns.values()
        ),
    )


def _stack_centres_lps_mm(lesions: Sequence[MatchableLesion]) -> FloatArray:
    return np.reshape([lesion.centre_lps_mm for lesion in lesions], (-1, 3))


def _compute_radii_mm(lesions: Sequence[MatchableLesion]) -> FloatArray:
    return np.asarray(np.cbrt([lesion.volume_mm3 * 3 / (4 * np.pi) for lesion in lesions]))


def _index_corrections(
    current: Sequence[MatchableLesion], prior: Sequence[MatchableLesion], corrections: Collection[MatchCorrection]
) -> dict[int, int | None]:
    """Return the corrections as a mapping from current index to prior index, which is None for a new lesion."""
    rows, columns = ({lesion.label: index for index, lesion in enumerate(lesions)} for lesions in (current, prior))
    corrected_columns: dict[int, int | None] = {}
    for correction in corrections:
        column = None if correction.prior_label is None else columns.get(correction.prior_label, -1)
        if correction.label in rows and column != -1:
            corrected_columns = {
                row: other for row, other in corrected_columns.items() if other is None or other != column
            }
            corrected_columns[rows[correction.label]] = column
    return corrected_columns


def _pair_cheapest_first(cost: FloatArray, corrected_columns: dict[int, int | None]) -> dict[int, int | None]:
    """Pair rows and columns greedily. An optimal assignment could split a close pair to make two poor ones."""
    matched_columns, used_columns = dict(corrected_columns), set(corrected_columns.values())
    is_allowed = np.isfinite(cost)
    for row, column in np.argwhere(is_allowed)[cost[is_allowed].argsort(kind="stable")].tolist():
        if row not in matched_columns and column not in used_columns:
            matched_columns[row] = column
            used_columns.add(column)
    return matched_columns


def _classify_unmatched(
    default_presence: Presence, edge_distances_mm: FloatArray, containment: NDArray[np.bool_]
) -> list[Presence]:
    """Return the `Presence` that each lesion has if it stays unmatched."""
    return [
        Presence.CONFLUENT
        if is_contained
        else Presence.NOT_COVERED
        if edge_distance_mm < _COVERAGE_MARGIN_MM
        else default_presence
        for edge_distance_mm, is_contained in zip(edge_distances_mm, map(np.any, containment), strict=True)
    ]
