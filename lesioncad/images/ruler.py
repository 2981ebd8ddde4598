"""Line measurements in patient coordinates."""

import math
from dataclasses import dataclass

from lesioncad.images.grid import Point


@dataclass(frozen=True)
class Ruler:
    start_lps_mm: Point
    end_lps_mm: Point

    @property
    def length_mm(self) -> float:
        return math.dist(self.start_lps_mm, self.end_lps_mm)


@dataclass(frozen=True)
class LesionAxes:
    """The longest diameter in one slice, and the longest chord perpendicular to it."""

    long: Ruler
    short: Ruler
