"""Volume change and doubling time. Schwartz, Cancer 1961;14:1272; Callister et al. (BTS), Thorax 2015;70:ii1."""

import math
from dataclasses import dataclass
from enum import StrEnum

from lesioncad.guidelines.rounding import round_half_up

# The repeatability of volumetry between two scans on one day.
_MIN_SIGNIFICANT_CHANGE_PERCENT = 25
_SUSPICIOUS_DAYS = 400
_INDETERMINATE_DAYS = 600


class VolumeTrend(StrEnum):
    SMALLER = "smaller"
    STABLE = "stable"
    GROWING = "growing"
    INDETERMINATE = "within measurement error"


@dataclass(frozen=True)
class VolumeChange:
    percent: float
    trend: VolumeTrend
    doubling_days: float | None
    """Only for a growing lesion, and only if the interval is known."""
    interval_percent: tuple[float, float] | None = None
    """The range of true changes that the measurement allows, if its repeatability is known."""


def compute_volume_change(
    prior_mm3: float, current_mm3: float, interval_days: int | None, log_ratio_limit: float | None = None
) -> VolumeChange:
    """Return the change. It is growth or shrinkage only from 25%, and only outside `log_ratio_limit` if given."""
    ratio = current_mm3 / prior_mm3
    percent, interval = 100 * (ratio - 1), None
    if log_ratio_limit is not None:
        interval = 100 * (ratio / math.exp(log_ratio_limit) - 1), 100 * (ratio * math.exp(log_ratio_limit) - 1)
    if round_half_up(abs(percent)) < _MIN_SIGNIFICANT_CHANGE_PERCENT:
        return VolumeChange(percent, VolumeTrend.STABLE, None, interval)
    if interval and interval[0] <= 0 <= interval[1]:
        return VolumeChange(percent, VolumeTrend.INDETERMINATE, None, interval)
    if percent < 0:
        return VolumeChange(percent, VolumeTrend.SMALLER, None, interval)
    doubling_days = interval_days / math.log2(ratio) if interval_days else None
    return VolumeChange(percent, VolumeTrend.GROWING, doubling_days, interval)


def format_doubling_time_rule(doubling_days: float) -> str:
    """Return the interpretation of a solid lung nodule's doubling time."""
    days = round_half_up(doubling_days)
    if days <= _SUSPICIOUS_DAYS:
        interpretation = f"up to {_SUSPICIOUS_DAYS} days is suspicious"
    elif days <= _INDETERMINATE_DAYS:
        interpretation = f"over {_SUSPICIOUS_DAYS} and up to {_INDETERMINATE_DAYS} days is indeterminate"
    else:
        interpretation = f"over {_INDETERMINATE_DAYS} days is probably benign"
    return f"Volume doubling time {days:.0f} days: {interpretation}."
