"""Rounding as guidelines do it: before comparing, so that the printed size and the category agree."""

import math

# Far below any measurement, far above the error of a few float32 operations on it.
_NOISE_DIGITS = 4


def round_half_up(value: float, digits: int = 0) -> float:
    """Round to `digits` decimals. 5.5 gives 6 and so does 5.4999999; Python's `round` rounds halves to even."""
    scale = 10.0**digits
    return math.floor(round(value * scale, _NOISE_DIGITS) + 0.5) / scale


def format_whole_mm(size_mm: float) -> str:
    """Format the size that a whole-millimetre rule compares, such as "10 mm".

    Measurements are printed to 0.1 mm, where 10.46 reads 10.5 and seems to round up. Such a size is
    formatted as "10 mm (rounded from 10.46)".
    """
    whole_mm = round_half_up(size_mm)
    if round_half_up(round_half_up(size_mm, 1)) == whole_mm:
        return f"{whole_mm:.0f} mm"
    return f"{whole_mm:.0f} mm (rounded from {min(round_half_up(size_mm, 2), whole_mm + 0.49):.2f})"
