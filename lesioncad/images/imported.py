"""Segments that were made in another program: their roles by name, and their lesions on the scan's grid."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lesioncad.errors import InputError
from lesioncad.images.grid import Grid
from lesioncad.images.masks import add_disjoint_mask, count_voxels, iterate_connected_components, resample_mask
from lesioncad.images.volume import Mask, Volume

IMPORT_PREFIX = "Imported segmentation: "
"""Starts each sentence of the edit log that describes an import."""
SELECTION_HINT = "Select the lesions with --mask-label (in Slicer, hide or rename segments)."
MISPLACEMENT_HINT = (
    "The segmentation may be mirrored, or of another scan. If it is right as it is, use --skip-scan-checks. "
    'In Slicer, see "Scan checks" under Advanced.'
)
_LESION_NAME = re.compile(r"nodule|lesion|tumou?r|\bmass|neoplasm|cancer|carcinoma|metasta|\bgtv|\bhcc|\bcyst(?!ic)")
_LIVER_NAME = re.compile(r"liver|hepat")
_LUNG_NAME = re.compile(r"lung|pulmon|\b[lr][uml]l\b")
_OTHER_ORGAN_NAME = re.compile(
    r"kidney|renal|spleen|pancrea|thyroid|brain|breast|bone|vertebra|\brib\b|heart|aorta|bladder|stomach|colon|bowel"
    r"|trachea|muscle|skin"
)
_STRUCTURE_NAME = re.compile(r"vessel|vein|vena|arter|airway|bronch|\bduct|\bbody|couinaud|liver segment")
"""In a lesion's name, these give its location or the scan's phase."""
_EXCLUDED_NAME = re.compile(r"lymph|thromb|effusion|\b[cp]tv")
_DEFAULT_NAME = re.compile(r"(segment|label|roi)?[ _]?\d*", re.IGNORECASE)
MAX_UNNAMED_ML = 200
"""A larger segment without a name is more likely an organ than a lesion."""
_MAX_LISTED_SEGMENTS = 12
_MIN_LESION_VOLUME_MM3 = 4
"""A sphere of 2 mm. Smaller components are stray voxels."""
_MAX_LESION_COUNT = 1000
_MIN_INSIDE_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class ImportedSegment:
    value: int
    """The label value or the segment number."""
    name: str
    """Empty if the file has no names."""
    mask: Mask
    """Not empty, cropped, and on the segmentation's own grid."""

    @property
    def volume_ml(self) -> float:
        return count_voxels(self.mask) * self.mask.grid.voxel_volume_mm3 / 1000


@dataclass(frozen=True)
class SegmentRole:
    """What a segment's name says. Both are empty for a name such as "Segment_1"."""

    is_lesion: bool
    organ: str | None
    """`liver`, `lung` or `other`."""

    @classmethod
    def from_name(cls, name: str) -> "SegmentRole":
        text = name.lower().replace("_", " ")
        is_lesion, organs = bool(_LESION_NAME.search(text)), [(_LIVER_NAME, "liver"), (_LUNG_NAME, "lung")]
        if is_lesion:  # A metastasis may be named after its primary too.
            patterns = [(_EXCLUDED_NAME, "other"), *organs, (_OTHER_ORGAN_NAME, "other")]
        else:
            patterns = [*((each, "other") for each in (_EXCLUDED_NAME, _OTHER_ORGAN_NAME, _STRUCTURE_NAME)), *organs]
        return cls(is_lesion, next((organ for pattern, organ in patterns if pattern.search(text)), None))


def split_label_values(label_map: Volume, source_name: str) -> dict[int, Mask]:
    """Return a cropped mask for each non-zero value. Raise InputError unless the values are labels."""
    from lesioncad.images.label_maps import split_label_map  # The panels import this module, and SciPy is slow.

    voxels = label_map.voxels_kji
    if not (0 <= voxels.min() <= voxels.max() < 2**16) or (voxels.dtype.kind == "f" and np.any(voxels % 1)):
        raise InputError(
            f"{source_name} is no label map: its values are not whole numbers from 0 to 65535. "
            "Give a segmentation, with any probabilities thresholded."
        )
    masks = split_label_map(label_map if voxels.dtype.kind in "iu" else label_map.replace_voxels(voxels.astype("u2")))
    if len(masks) > _MAX_LESION_COUNT:
        raise InputError(f"{source_name} is no label map: it has {len(masks)} values. Give a segmentation.")
    return masks


def select_segments(segments: Sequence[ImportedSegment], selectors: Iterable[int | str]) -> list[ImportedSegment]:
    """Return the segments whose value or name is in `selectors`. Raise InputError for a selector without one."""
    selected_segments = []
    for selector in selectors:
        matches = [each for each in segments if str(selector).lower() in (str(each.value), each.name.lower())]
        if not matches:
            raise InputError(f"The segmentation has no label {selector!r}. It has {describe_segments(segments)}.")
        selected_segments += matches
    return list(dict.fromkeys(selected_segments))


def find_named_lesions(segments: Sequence[ImportedSegment], organ: str) -> list[ImportedSegment]:
    """Return the segments that are named as lesions, unless their name is of another organ.

    Raise InputError if there are any, and a segment of a lesion's size still has a default name such as "Segment_2".
    """
    roles = ((segment, SegmentRole.from_name(segment.name)) for segment in segments)
    lesions = [segment for segment, role in roles if role.is_lesion and role.organ in (None, organ)]
    unclear = [each for each in segments if _DEFAULT_NAME.fullmatch(each.name) and each.volume_ml <= MAX_UNNAMED_ML]
    if lesions and unclear:
        raise InputError(
            f"It is unclear whether {describe_segments(unclear)} is a lesion, like {describe_segments(lesions)}. "
            f"{SELECTION_HINT}"
        )
    return lesions


def find_unnamed_segments(segments: Sequence[ImportedSegment]) -> list[ImportedSegment]:
    """Return the segments whose name says neither that they are a lesion nor that they are anatomy."""
    return [segment for segment in segments if SegmentRole.from_name(segment.name) == SegmentRole(False, None)]


def describe_segments(segments: Sequence[ImportedSegment]) -> str:
    descriptions = [
        f"{each.value}{f' {each.name!r}' if each.name else ''} ({each.volume_ml:,.1f} mL)"
        for each in segments[:_MAX_LISTED_SEGMENTS]
    ]
    remaining_count = len(segments) - len(descriptions)
    return ", ".join(descriptions) + (f" and {remaining_count} more" if remaining_count else "")


def resample_segment(segment: ImportedSegment, grid: Grid) -> Mask:
    """Return the mask on the scan's `grid`. Raise InputError if most of it is lost."""
    mask = resample_mask(segment.mask, grid)
    if count_voxels(mask) * grid.voxel_volume_mm3 < _MIN_INSIDE_FRACTION * 1000 * segment.volume_ml:
        raise InputError(
            f"Segment {describe_segments([segment])} lies outside the scan, or between its slices. "
            "Give the segmentation that was made on this scan."
        )
    return mask


def extract_lesion_masks(segments: Sequence[ImportedSegment], grid: Grid) -> tuple[list[Mask], list[str]]:
    """Return the disjoint connected components of `segments` on `grid`, largest first, and edit log sentences."""
    components = [
        component
        for segment in segments
        for component in iterate_connected_components(resample_segment(segment, grid), fully_connected=True)
    ]
    lesions = [each for each in components if count_voxels(each) * grid.voxel_volume_mm3 >= _MIN_LESION_VOLUME_MM3]
    if components and not lesions:
        raise InputError(
            f"Every component of the selected labels is under {_MIN_LESION_VOLUME_MM3} mm³. Check the mask."
        )
    if len(lesions) > _MAX_LESION_COUNT:
        raise InputError(f"The segmentation has {len(lesions):,} components, too many for lesions. {SELECTION_HINT}")
    masks: list[Mask] = []
    for lesion in sorted(lesions, key=count_voxels, reverse=True):
        add_disjoint_mask(masks, lesion)
    counts = {
        f"components under {_MIN_LESION_VOLUME_MM3} mm³ were ignored": len(components) - len(lesions),
        "overlapping duplicates were replaced by the largest": len(lesions) - len(masks),
    }
    return masks, [f"{IMPORT_PREFIX}{text} ({count})." for text, count in counts.items() if count]
