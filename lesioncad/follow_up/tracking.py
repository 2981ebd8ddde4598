"""Following the lesions and the rejected findings of a CT history into the next scan."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from lesioncad.follow_up.alignment import Alignment
from lesioncad.follow_up.history import History, LesionHistory, Measurement, Site, Visit
from lesioncad.follow_up.matching import LesionMatch, MatchableLesion, Presence, match_lesions
from lesioncad.guidelines.growth import VolumeTrend, compute_volume_change
from lesioncad.guidelines.lung_rads import has_diameter_grown
from lesioncad.images.grid import as_point

# Stricter than lesion matching, because an inherited rejection removes a finding from the report.
_MAX_REJECTION_DISTANCE_MM = 6.0
_ENLARGED_VOLUME_RATIO = 2.0


def create_site(lesion: MatchableLesion) -> Site:
    return Site(lesion.label, lesion.centre_lps_mm, lesion.volume_mm3)


def has_enlarged(prior_mm3: float, current_mm3: float) -> bool:
    """Return whether the volume has doubled, or has grown by 25% and the equivalent diameter by over 1.5 mm."""
    prior_mm, current_mm = (math.cbrt(6 / math.pi * volume_mm3) for volume_mm3 in (prior_mm3, current_mm3))
    is_growing = compute_volume_change(prior_mm3, current_mm3, None).trend is VolumeTrend.GROWING
    return current_mm3 >= _ENLARGED_VOLUME_RATIO * prior_mm3 or (
        is_growing and has_diameter_grown(prior_mm, current_mm)
    )


def has_enlarged_over_visits(lesion: LesionHistory | None, current_mm3: float) -> bool:
    """Return whether `current_mm3` is an enlargement of the first whole measurement of `lesion`.

    An earlier enlargement removed any inherited benign mark, so the volume at that visit replaces the first.
    """
    reference_mm3 = 0.0
    for measurement in lesion.course if lesion else ():
        volume_mm3 = None if measurement.is_truncated else measurement.volume_mm3
        if volume_mm3 and (not reference_mm3 or has_enlarged(reference_mm3, volume_mm3)):
            reference_mm3 = volume_mm3
    return reference_mm3 > 0 and has_enlarged(reference_mm3, current_mm3)


def find_lesion_numbers(
    history: History, lesions: Sequence[MatchableLesion], matches: Iterable[LesionMatch], alignment: Alignment
) -> dict[int, int]:
    """Return the number of each of `lesions` that `history` knows, by label.

    A lesion that the prior scan lacks is also compared with the positions of the lesions of earlier visits.
    """
    numbers, corrected_labels = {}, set()
    for match in matches:
        if match.label is not None and (lesion_history := history.find_lesion(match.prior_label)):
            numbers[match.label] = lesion_history.number
        elif match.by_reader:
            corrected_labels.add(match.label)
    unknown = [lesion for lesion in lesions if lesion.label not in numbers and lesion.label not in corrected_labels]
    earlier_sites = [
        Site(lesion.number, lesion.centre_lps_mm, lesion.measurements[-1].volume_mm3 or 1)
        for lesion in history.lesions
        if lesion.label is None and lesion.centre_lps_mm
    ]
    earlier_matches = match_lesions(unknown, earlier_sites, alignment) if unknown and earlier_sites else ()
    return numbers | {match.label: match.prior_label for match in earlier_matches if match.label and match.prior_label}


def find_repeated_rejections(
    history: History, unmatched_lesions: Sequence[MatchableLesion], alignment: Alignment
) -> set[int]:
    """Return the labels of the lesions that lie on a rejected finding, and have not enlarged since."""
    sites = [replace(site, label=index) for index, site in enumerate(history.rejections)]
    volumes_mm3 = {lesion.label: lesion.volume_mm3 for lesion in unmatched_lesions}
    return {
        match.label
        for match in (match_lesions(unmatched_lesions, sites, alignment) if sites else ())
        if match.label is not None
        and match.prior_label is not None
        and not has_enlarged(sites[match.prior_label].volume_mm3, volumes_mm3[match.label])
        and math.dist(alignment.map_to_prior(match.centre_lps_mm)[0], match.prior_centre_lps_mm)
        <= _MAX_REJECTION_DISTANCE_MM
    }


def select_free_label(preferred_label: int, used_labels: Collection[int]) -> int:
    return max(used_labels) + 1 if preferred_label in used_labels else preferred_label


def is_at_site(lesion: MatchableLesion, sites: Iterable[MatchableLesion]) -> bool:
    return any(math.dist(lesion.centre_lps_mm, site.centre_lps_mm) <= _MAX_REJECTION_DISTANCE_MM for site in sites)


def start_history(
    visit: Visit,
    lesions: Sequence[MatchableLesion],
    measurements: Mapping[int, Measurement],
    rejections: Iterable[Site],
) -> History:
    """Return the history of a first visit. `lesions` are the reported ones, with `measurements` by label."""
    return _update_positions(History().append_visit(visit, measurements), lesions, rejections)


def extend_history(
    history: History,
    visit: Visit,
    lesions: Sequence[MatchableLesion],
    measurements: Mapping[int, Measurement],
    rejections: Iterable[Site],
    *,
    matches: Collection[LesionMatch],
    alignment: Alignment,
    prior_measurements: Mapping[int, Measurement],
) -> History:
    """Return `history` with the current visit. `prior_measurements` is by the labels of the prior scan."""
    numbers = find_lesion_numbers(history, lesions, matches, alignment)
    resolved_labels = {match.prior_label for match in matches if match.presence is Presence.GONE}
    presences = {match.label: match.presence for match in matches}
    for match in matches:
        if match.label is None or match.label not in measurements:
            continue
        if match.prior_label and not history.find_lesion(match.prior_label):
            used_numbers = {lesion.number for lesion in history.lesions} | measurements.keys() - {match.label}
            number = numbers.setdefault(match.label, select_free_label(match.label, used_numbers))
            history = history.insert_missed_lesion(match.prior_label, prior_measurements[match.prior_label], number)
    moved = replace(
        history,
        lesions=tuple(_move_lesion(lesion, alignment, resolved_labels) for lesion in history.lesions),
        rejections=tuple(
            replace(site, centre_lps_mm=as_point(alignment.map_to_current(site.centre_lps_mm)[0]))
            for site in history.rejections
        ),
    )
    measurements = {label: replace(value, presence=presences[label]) for label, value in measurements.items()}
    return _update_positions(moved.append_visit(visit, measurements, numbers), lesions, rejections)


def compute_label_mapping(
    numbers: Mapping[int, int], reported_labels: Collection[int], other_labels: Iterable[int], last_number: int
) -> dict[int, int]:
    """Return the new label of each lesion whose label must change.

    A known lesion gets its number from `numbers`. Any other needs a label above `last_number`, and the reported
    lesions get the lowest ones. The mapping is empty for labels that it has produced.
    """
    mapping = dict(numbers)
    for group in (reported_labels, other_labels):
        unknown_labels = sorted(set(group) - mapping.keys())
        taken_labels = set(mapping.values())
        mapping |= {label: label for label in unknown_labels if label > last_number and label not in taken_labels}
        free_label = last_number
        for label in (label for label in unknown_labels if label not in mapping):
            while (free_label := free_label + 1) in mapping.values():
                pass
            mapping[label] = free_label
    return {label: new_label for label, new_label in mapping.items() if label != new_label}


def relabel_keys[Value](values: Mapping[int, Value], mapping: Mapping[int, int]) -> dict[int, Value]:
    """Return `values` by their new labels, in ascending order. An entry whose label another one takes is dropped."""
    unchanged = {label: value for label, value in values.items() if label not in {*mapping, *mapping.values()}}
    relabelled = unchanged | {mapping[label]: value for label, value in values.items() if label in mapping}
    return {label: relabelled[label] for label in sorted(relabelled)}


def _move_lesion(lesion: LesionHistory, alignment: Alignment, resolved_labels: Collection[int | None]) -> LesionHistory:
    centre_lps_mm = lesion.centre_lps_mm and as_point(alignment.map_to_current(lesion.centre_lps_mm)[0])
    return replace(
        lesion, centre_lps_mm=centre_lps_mm, is_resolved=lesion.is_resolved or lesion.label in resolved_labels
    )


def _update_positions(history: History, lesions: Sequence[MatchableLesion], rejections: Iterable[Site]) -> History:
    """Store the centres of `lesions`, and add `rejections`. A reported lesion cancels a rejection at its position.

    A repeated rejection keeps the smaller volume, so that slow growth ends it too.
    """
    centres = {lesion.label: lesion.centre_lps_mm for lesion in lesions}
    sites = []
    earlier_sites = [*history.rejections]
    for site in rejections:
        repeated = [earlier for earlier in earlier_sites if is_at_site(earlier, [site])]
        earlier_sites = [earlier for earlier in earlier_sites if earlier not in repeated]
        sites.append(replace(site, volume_mm3=min(each.volume_mm3 for each in (site, *repeated))))
    return replace(
        history,
        lesions=tuple(
            replace(lesion, centre_lps_mm=centres[lesion.label]) if lesion.label else lesion
            for lesion in history.lesions
        ),
        rejections=tuple(site for site in (*earlier_sites, *sites) if not is_at_site(site, lesions)),
    )
