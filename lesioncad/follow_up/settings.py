"""The reader's inputs for a comparison of two scans."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date

from lesioncad.follow_up.history import Site
from lesioncad.follow_up.matching import MatchCorrection
from lesioncad.images.study import Study


@dataclass(frozen=True)
class FollowUpSettings:
    """Match corrections, dates that override those in the scans' headers, and records for the next comparison."""

    study_date: date | None = None
    prior_date: date | None = None
    corrections: tuple[MatchCorrection, ...] = ()
    rejections: tuple[Site, ...] = ()
    """The rejected findings that the current scan has no segment for."""
    recovered_labels: tuple[int, ...] = ()
    """The lesions that were segmented, in either scan, at the registered position of the other scan's."""

    def compute_interval_days(self, study: Study, prior_study: Study) -> int | None:
        """Return the days since the prior scan: negative if it is the later one, None if unknown.

        Equal dates count as unknown, because anonymisers write one date into every header.
        """
        current_date, prior_date = self.study_date or study.study_date, self.prior_date or prior_study.study_date
        return (current_date - prior_date).days if current_date and prior_date and current_date != prior_date else None

    def reset_prior_inputs(self) -> "FollowUpSettings":
        """Return the settings without the values that refer to one particular prior scan."""
        return replace(self, prior_date=None, corrections=(), recovered_labels=())

    def relabel_lesions(self, mapping: Mapping[int, int]) -> "FollowUpSettings":
        """Return the settings for the current scan's new labels."""
        return replace(
            self,
            corrections=tuple(replace(each, label=mapping.get(each.label, each.label)) for each in self.corrections),
            recovered_labels=tuple(mapping.get(label, label) for label in self.recovered_labels),
        )

    def add_recovered_labels(self, labels: Iterable[int]) -> "FollowUpSettings":
        return replace(self, recovered_labels=tuple(sorted({*self.recovered_labels, *labels})))
