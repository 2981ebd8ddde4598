"""The errors for a seed point that is not on a nodule, shared by all segmentation methods."""

from enum import StrEnum

from lesioncad.errors import InputError
from lesioncad.images.grid import Point
from lesioncad.images.volume import Volume


class SeedPointRejection(StrEnum):
    """The reason for rejecting a seed point, as shown to the user."""

    AIR = "it lies in air or clear lung"
    SOFT_TISSUE = "it lies in the chest wall or other tissue outside the lungs"
    VESSEL = "it lies on a vessel"
    NOTHING_FOUND = "no nodule was found there"


def create_seed_point_error(
    point_lps_mm: Point, reason: SeedPointRejection = SeedPointRejection.NOTHING_FOUND
) -> InputError:
    return InputError(f"The point {_format_point(point_lps_mm)} is not on a nodule: {reason}. Click inside the nodule.")


def validate_point_in_scan(ct: Volume, point_lps_mm: Point) -> None:
    if not ct.grid.contains_point(point_lps_mm):
        raise InputError(
            f"The point {_format_point(point_lps_mm)} is outside the volume. Click inside the nodule, on this scan. "
            "Typed coordinates are LPS millimetres: negate the first two of Slicer's RAS coordinates."
        )


def _format_point(point_lps_mm: Point) -> str:
    return "LPS ({:.1f}, {:.1f}, {:.1f}) mm".format(*point_lps_mm)
