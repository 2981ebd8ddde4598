"""The minimum T category of a lung cancer by its size, TNM 8 and 9.

Rami-Porta et al., J Thorac Oncol 2015;10:990. Subsolid nodules: Travis et al., J Thorac Oncol 2016;11:1204.
"""

from bisect import bisect_left
from dataclasses import dataclass
from enum import StrEnum

from lesioncad.guidelines.nodule import Density
from lesioncad.guidelines.rounding import format_whole_mm, round_half_up

T_CATEGORY_CAVEAT = "Size gives a minimum T category, not a stage: invasion and separate tumour nodules raise it."


class TCategory(StrEnum):
    """In ascending order."""

    TIS = "Tis"
    T1MI = "T1mi"
    T1A = "T1a"
    T1B = "T1b"
    T1C = "T1c"
    T2A = "T2a"
    T2B = "T2b"
    T3 = "T3"
    T4 = "T4"

    @property
    def main_category(self) -> str:
        """The category without its subdivision: "T1" for T1b."""
        return self.value if self is TCategory.TIS else self[:2]


@dataclass(frozen=True)
class MinimumTCategory:
    category: TCategory | None
    """None for pure ground glass under 6 mm."""
    rule: str
    size_mm: float = 0.0
    """The size that decided the category, before rounding."""


_CATEGORIES_BY_SIZE = tuple(TCategory)[2:]
_UPPER_BOUNDS_MM = (10, 20, 30, 40, 50, 70)
_MIN_GROUND_GLASS_MM = 6
_MAX_LEPIDIC_MM = 30
_MAX_MINIMAL_INVASION_MM = 5


def classify_t_by_size(size_mm: float) -> TCategory:
    """Return the category for an invasive tumour's greatest dimension, in whole mm. Upper bounds are inclusive."""
    return _CATEGORIES_BY_SIZE[bisect_left(_UPPER_BOUNDS_MM, round_half_up(size_mm))]


def assess_minimum_t_category(
    long_axis_mm: float, density: Density = Density.SOLID, solid_long_axis_mm: float = 0.0
) -> MinimumTCategory:
    """Return the category if the nodule is a cancer. `solid_long_axis_mm` applies only to a part-solid one."""
    total_mm, solid_mm = round_half_up(long_axis_mm), round_half_up(solid_long_axis_mm)
    is_lepidic_size = total_mm <= _MAX_LEPIDIC_MM
    total_text = format_whole_mm(long_axis_mm)
    if density is Density.SOLID:
        return MinimumTCategory(
            classify_t_by_size(total_mm),
            f"Solid, greatest dimension {total_text}: {_format_size_range(total_mm)}.",
            long_axis_mm,
        )
    if density is Density.GROUND_GLASS:
        if total_mm < _MIN_GROUND_GLASS_MM:
            rule = f"Pure ground-glass, {total_text}: no T category under {_MIN_GROUND_GLASS_MM} mm."
            return MinimumTCategory(None, rule, long_axis_mm)
        category, comparison = (TCategory.TIS, "up to") if is_lepidic_size else (TCategory.T1A, "over")
        return MinimumTCategory(
            category, f"Pure ground-glass, {total_text}: {comparison} {_MAX_LEPIDIC_MM} mm.", long_axis_mm
        )
    sizes = f"Part-solid, {total_text} with a solid part {format_whole_mm(solid_long_axis_mm)} long"
    if is_lepidic_size and solid_mm <= _MAX_MINIMAL_INVASION_MM:
        limits = f"up to {_MAX_LEPIDIC_MM} mm, solid part up to {_MAX_MINIMAL_INVASION_MM} mm"
        return MinimumTCategory(TCategory.T1MI, f"{sizes}: {limits}.", solid_long_axis_mm)
    return MinimumTCategory(
        classify_t_by_size(solid_mm), f"{sizes}: solid part {_format_size_range(solid_mm)}.", solid_long_axis_mm
    )


def _format_size_range(size_mm: float) -> str:
    index = bisect_left(_UPPER_BOUNDS_MM, size_mm)
    over = [f"over {_UPPER_BOUNDS_MM[index - 1]}"] if index else []
    up_to = [f"up to {bound}" for bound in _UPPER_BOUNDS_MM[index : index + 1]]
    return f"{' and '.join(over + up_to)} mm"
