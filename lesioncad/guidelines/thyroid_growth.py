"""The ACR's definition of significant growth of a thyroid nodule: Tessler et al., Radiology 2018;287:29."""

import math
from dataclasses import dataclass

from lesioncad.guidelines.rounding import round_half_up

_MIN_AXIS_INCREASE_PERCENT = 20
_MIN_AXIS_INCREASE_MM = 2
_MIN_ENLARGED_AXIS_COUNT = 2
_MIN_VOLUME_INCREASE_PERCENT = 50

type Axes = tuple[float, float, float]


@dataclass(frozen=True)
class NoduleGrowth:
    volume_change_percent: int
    by_axes: bool
    by_volume: bool
    within_measurement_error: bool
    """No axis changed by `_MIN_AXIS_INCREASE_MM` or more."""

    @property
    def is_significant(self) -> bool:
        return self.by_axes or self.by_volume


def assess_growth(prior_axes_mm: Axes, current_axes_mm: Axes) -> NoduleGrowth:
    """Compare axes paired by rank, since two exams need not list them in one order.

    They are rounded to 0.1 mm: in whole millimetres, a change from 6.4 to 6.5 mm would add 59% to the volume.
    """
    prior, current = (
        sorted(max(0.1, round_half_up(axis, 1)) for axis in axes) for axes in (prior_axes_mm, current_axes_mm)
    )
    increases_mm = [round_half_up(after - before, 1) for before, after in zip(prior, current, strict=True)]
    enlarged_count = sum(
        increase >= _MIN_AXIS_INCREASE_MM and round_half_up(100 * increase / before, 2) >= _MIN_AXIS_INCREASE_PERCENT
        for before, increase in zip(prior, increases_mm, strict=True)
    )
    volume_change_percent = int(round_half_up(100 * math.prod(current) / math.prod(prior))) - 100
    return NoduleGrowth(
        volume_change_percent,
        by_axes=enlarged_count >= _MIN_ENLARGED_AXIS_COUNT,
        by_volume=volume_change_percent >= _MIN_VOLUME_INCREASE_PERCENT,
        within_measurement_error=max(map(abs, increases_mm)) < _MIN_AXIS_INCREASE_MM,
    )
