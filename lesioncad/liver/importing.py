"""Finding the liver and its lesions in a segmentation that another program made."""

from collections.abc import Sequence

from lesioncad.errors import InputError
from lesioncad.images import imported
from lesioncad.images.imported import IMPORT_PREFIX, MISPLACEMENT_HINT, SELECTION_HINT, ImportedSegment, SegmentRole
from lesioncad.images.masks import count_overlap_voxels, count_voxels, fill_holes, resample_mask
from lesioncad.images.scan_checks import validate_scan
from lesioncad.images.volume import Mask, Volume, create_label_map, crop_to_bounding_box
from lesioncad.liver.analysis import measure_liver
from lesioncad.liver.findings import FIRST_LESION_LABEL, LiverResult
from lesioncad.liver.segmentation import cascade
from lesioncad.models.card import ModelCard
from lesioncad.models.store import ModelStore
from lesioncad.progress import Progress

_MIN_LIVER_COVERAGE = 0.4
"""Of the locator's mask, which is dilated, so that a true liver covers about two thirds of it."""
_MIN_INSIDE_FRACTION = 0.5
_MAX_UNNAMED_LESION_LABELS = 50
_FAT_BELOW_HU = -70
_MAX_FAT_AND_AIR_FRACTION = 0.15


def import_liver(
    ct: Volume,
    segments: Sequence[ImportedSegment],
    lesion_labels: Sequence[int | str],
    liver_labels: Sequence[int | str],
    models: ModelStore,
    progress: Progress,
) -> tuple[LiverResult, tuple[str, ...]]:
    """Return the measurements and the edit log. If `segments` has only the liver or only lesions, segment the other."""
    validate_scan(ct)
    if not segments:
        raise InputError("The segmentation is empty. Give one with the liver or lesions, or analyse without it.")
    livers, lesions = (imported.select_segments(segments, labels) for labels in (liver_labels, lesion_labels))
    if not (livers and lesions):
        named_livers = [each for each in segments if SegmentRole.from_name(each.name) == SegmentRole(False, "liver")]
        livers = livers or [each for each in named_livers if each not in lesions]
        lesions = lesions or imported.find_named_lesions([each for each in segments if each not in livers], "liver")
    if not (lesions or liver_labels):
        livers, lesions = _classify_unnamed_segments(ct, segments, livers, models)
    if liver_labels and not lesions:
        _validate_unselected_segments(ct, segments, livers, models)
    lesion_masks, notes = imported.extract_lesion_masks(lesions, ct.grid)
    cards: tuple[ModelCard, ...] = ()
    if livers and lesions:
        liver_mask, text = _build_liver_mask(ct, livers), "the liver and its lesions were segmented in another program"
    else:
        liver_mask, tumour_masks = cascade.segment_liver(ct, models, progress)
        cards = cascade.load_liver_model_cards(models)
        text = "the lesions were segmented in another program, and the liver by LesionCAD"
    if not lesions:
        liver_mask = _build_liver_mask(ct, livers)
        # The segment may exclude the tumours, which then only lie in its cavities or adjoin it.
        filled_mask = fill_holes(liver_mask)
        lesion_masks = [mask for mask in tumour_masks if filled_mask.crop_to_mask(mask).voxels_kji.any()]
        text = "the liver was segmented in another program, and its lesions by LesionCAD"
    result = measure_liver(ct, liver_mask, dict(enumerate(lesion_masks, FIRST_LESION_LABEL)), cards)
    return result, (f"{IMPORT_PREFIX}{text}.", *notes)


def _classify_unnamed_segments(
    ct: Volume, segments: Sequence[ImportedSegment], livers: list[ImportedSegment], models: ModelStore
) -> tuple[list[ImportedSegment], list[ImportedSegment]]:
    """Return the liver's and the lesions' segments, by their overlap with the locator's liver.

    Without names, the unambiguous files are: a liver alone; lesions alone; and LiTS's 1 for liver and 2 for tumour.
    """
    if not (unnamed_segments := imported.find_unnamed_segments(segments)) and livers:
        return livers, []
    located_mask = resample_mask(cascade.locate_liver(ct, models), ct.grid)
    masks = [resample_mask(each.mask, ct.grid) for each in unnamed_segments[:_MAX_UNNAMED_LESION_LABELS]]
    overlap_counts = [count_overlap_voxels(mask, located_mask) for mask in masks]
    is_inside = len(masks) == len(unnamed_segments) > 0 and all(
        count > _MIN_INSIDE_FRACTION * count_voxels(mask) for count, mask in zip(overlap_counts, masks, strict=True)
    )
    if is_inside and sum(overlap_counts) < _MIN_LIVER_COVERAGE * count_voxels(located_mask):
        return livers, unnamed_segments
    if is_inside and not livers and (len(masks) == 1 or [each.value for each in unnamed_segments] == [1, 2]):
        return unnamed_segments[:1], unnamed_segments[1:]
    raise InputError(
        f"It is unclear which labels are the liver and its lesions: {imported.describe_segments(segments)}. "
        f"{SELECTION_HINT} Select the liver with --mask-liver-label."
    )


def _validate_unselected_segments(
    ct: Volume, segments: Sequence[ImportedSegment], livers: list[ImportedSegment], models: ModelStore
) -> None:
    """Raise InputError if `livers` encloses an unnamed segment, or if all of them lie in the locator's liver.

    The second test finds tumours on the capsule. It needs all, because the locator's mask covers adjacent organs.
    """
    if not (unselected := [each for each in imported.find_unnamed_segments(segments) if each not in livers]):
        return
    masks = [resample_mask(each.mask, ct.grid) for each in unselected]

    def list_inside_flags(liver_mask: Mask) -> list[bool]:
        region = resample_mask(liver_mask, ct.grid)
        return [count_overlap_voxels(mask, region) > _MIN_INSIDE_FRACTION * count_voxels(mask) for mask in masks]

    is_any_enclosed = any(list_inside_flags(fill_holes(_build_liver_mask(ct, livers))))
    if is_any_enclosed or all(list_inside_flags(cascade.locate_liver(ct, models))):
        raise InputError(
            f"It is unclear whether these labels include liver lesions: {imported.describe_segments(unselected)}. "
            "Select lesions with --mask-label, or add labels that are no lesions to --mask-liver-label."
        )


def _build_liver_mask(ct: Volume, segments: Sequence[ImportedSegment]) -> Mask:
    """Return the union of `segments`. Raise InputError if its attenuation shows that it is misplaced."""
    labels = create_label_map(ct.grid, ((1, imported.resample_segment(each, ct.grid)) for each in segments))
    mask = crop_to_bounding_box(labels.replace_voxels(labels.voxels_kji > 0).to_canonical_orientation())
    fraction = (ct.to_canonical_orientation().get_masked_values(mask) < _FAT_BELOW_HU).mean()
    if fraction > _MAX_FAT_AND_AIR_FRACTION and not ct.study.overrides.skip_scan_checks:
        raise InputError(f"{fraction:.0%} of the liver's segment is fat or air. {MISPLACEMENT_HINT}")
    return mask
