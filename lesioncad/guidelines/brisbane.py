"""The Brisbane 2000 names of liver resections. Strasberg et al., HPB 2000;2:333."""

from collections.abc import Collection
from enum import StrEnum

SEGMENT_NUMBERS = (1, 2, 3, 4, 5, 6, 7, 8)


class Operation(StrEnum):
    RIGHT_HEPATECTOMY = "right hepatectomy"
    LEFT_HEPATECTOMY = "left hepatectomy"
    RIGHT_TRISECTIONECTOMY = "right trisectionectomy"
    LEFT_TRISECTIONECTOMY = "left trisectionectomy"
    RIGHT_ANTERIOR_SECTIONECTOMY = "right anterior sectionectomy"
    RIGHT_POSTERIOR_SECTIONECTOMY = "right posterior sectionectomy"
    LEFT_MEDIAL_SECTIONECTOMY = "left medial sectionectomy"
    LEFT_LATERAL_SECTIONECTOMY = "left lateral sectionectomy"
    CENTRAL_HEPATECTOMY = "central hepatectomy"
    """In common use, although not a Brisbane term."""

    @property
    def segments(self) -> frozenset[int]:
        """The Couinaud segments that are removed. No operation includes segment 1."""
        return frozenset(_SEGMENTS_BY_OPERATION[self])


_SEGMENTS_BY_OPERATION = {
    Operation.RIGHT_HEPATECTOMY: (5, 6, 7, 8),
    Operation.LEFT_HEPATECTOMY: (2, 3, 4),
    Operation.RIGHT_TRISECTIONECTOMY: (4, 5, 6, 7, 8),
    Operation.LEFT_TRISECTIONECTOMY: (2, 3, 4, 5, 8),
    Operation.RIGHT_ANTERIOR_SECTIONECTOMY: (5, 8),
    Operation.RIGHT_POSTERIOR_SECTIONECTOMY: (6, 7),
    Operation.LEFT_MEDIAL_SECTIONECTOMY: (4,),
    Operation.LEFT_LATERAL_SECTIONECTOMY: (2, 3),
    Operation.CENTRAL_HEPATECTOMY: (4, 5, 8),
}
_ADJOINING_PAIRS = ({5, 6}, {7, 8}, {4, 5}, {4, 8}, {3, 4}, {2, 4})
_MAJOR_SEGMENT_COUNT = 3


def name_resection(segments: Collection[int]) -> str:
    """Return the name of the resection of `segments`, such as "left lateral sectionectomy (segments 2, 3)"."""
    others = set(segments) - {1}
    operation = next((operation for operation in Operation if operation.segments == others), None)
    if operation:
        numbers = f"segment{'s' * (len(others) > 1)} {_join_numbers(others)}"
        caudate = " and 1" if 1 in segments else "; 1 stays" * (len(others) >= _MAJOR_SEGMENT_COUNT)
        return f"{operation} ({numbers}{caudate})"
    if len(segments) == 1:
        return f"segmentectomy {_join_numbers(segments)}"
    if set(segments) in _ADJOINING_PAIRS:
        return f"bisegmentectomy {_join_numbers(segments)}"
    return f"resection of segments {_join_numbers(segments)}"


def _join_numbers(segments: Collection[int]) -> str:
    return ", ".join(map(str, sorted(segments)))
