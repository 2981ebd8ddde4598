"""The follow-up model of all organs: a prior visit, and the change of each lesion since then."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Protocol

from lesioncad.follow_up.alignment import Alignment
from lesioncad.follow_up.history import History
from lesioncad.follow_up.matching import LesionMatch
from lesioncad.guidelines.growth import VolumeChange, compute_volume_change
from lesioncad.images.volume import Mask


@dataclass(frozen=True)
class Prior[Findings, Review, Registration]:
    """The findings and the review of an earlier visit, and its registration to the current one."""

    findings: Findings
    alignment: Registration
    """An `Alignment` for CT. Ultrasound images cannot be registered."""
    review: Review
    history: History | None = None
    """Up to and including that visit. None makes it the first visit."""

    def get_lesion_number(self, label: int) -> int:
        """Return the lifelong number of the prior's lesion `label`."""
        lesion = self.history.find_lesion(label) if self.history else None
        return lesion.number if lesion else label


type CtPrior[Findings, Review] = Prior[Findings, Review, Alignment]


@dataclass(frozen=True)
class Change[Lesion](ABC):
    """One lesion at two visits. Each organ's subclass holds the current lesion under its stored key."""

    match: LesionMatch
    prior: Lesion | None
    volume: VolumeChange | None
    """None unless both scans show the whole lesion."""

    @property
    @abstractmethod
    def current(self) -> Lesion | None:
        """The lesion in the current scan, or None if only the prior scan has it."""

    @property
    def status(self) -> str:
        """The volume trend or, without a volume change, the `Presence`."""
        return self.volume.trend if self.volume else self.match.presence


@dataclass(frozen=True)
class FollowUp[ChangeType]:
    """The comparison of two visits."""

    interval_days: int | None
    changes: tuple[ChangeType, ...]
    """The current lesions in order, then those that only the prior scan has."""
    is_prior_confirmed: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class RecoveredLesions[Findings, Lesion]:
    """The lesions that were segmented at the registered position of a lesion of the other scan."""

    findings: Findings
    """Of the current scan, with the recovered lesions."""
    masks: dict[int, Mask]
    """Of the lesions that were recovered in the current scan."""
    prior_lesions: dict[int, Lesion]
    """Those recovered in the prior scan, by the label of their match in the current one."""


class MeasuredLesion(Protocol):
    @property
    def volume_mm3(self) -> float: ...
    @property
    def possibly_truncated(self) -> bool: ...


def compare_volumes(
    current: MeasuredLesion | None, prior: MeasuredLesion | None, interval_days: int | None
) -> VolumeChange | None:
    """Return the volume change, or None if the lesion is missing or truncated in either scan."""
    if not (current and prior) or current.possibly_truncated or prior.possibly_truncated:
        return None
    return compute_volume_change(prior.volume_mm3, current.volume_mm3, interval_days)
