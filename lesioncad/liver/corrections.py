"""The reader's corrections of a liver's lesions, which `LiverReading.corrected` applies."""

from dataclasses import dataclass

from lesioncad.images.grid import Point


@dataclass(frozen=True)
class Diameter:
    """Segments a lesion from the two ends of its axial long axis. It replaces the lesions that it mostly covers."""

    start_lps_mm: Point
    end_lps_mm: Point
    label: int | None = None
    """A lesion to replace in any case."""


@dataclass(frozen=True)
class Offset:
    """Grows a lesion within the liver, or shrinks it if `offset_mm` is negative."""

    label: int
    offset_mm: float


@dataclass(frozen=True)
class Merge:
    """Joins lesions, and the tissue between them, under the first label."""

    labels: tuple[int, ...]


@dataclass(frozen=True)
class Split:
    """Divides one lesion in two, given the centre of each part."""

    first_lps_mm: Point
    second_lps_mm: Point


@dataclass(frozen=True)
class NotLiver:
    """Removes a lesion, and takes its voxels out of the liver too."""

    label: int


type Correction = Diameter | Offset | Merge | Split | NotLiver
