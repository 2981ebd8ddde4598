"""Key images of a liver and its lesions."""

from collections.abc import Iterator

import numpy as np

from lesioncad.images.grid import as_point
from lesioncad.images.label_maps import split_label_map
from lesioncad.images.measurements import compute_centre_lps_mm
from lesioncad.images.resampling import resample_volume
from lesioncad.images.terminology import Colour, SegmentType
from lesioncad.images.volume import Mask, Volume
from lesioncad.liver.anatomy.labels import PLAN_SEGMENTS
from lesioncad.liver.findings import PARENCHYMA_LABEL, LiverLesion, LiverResult
from lesioncad.liver.resection import Remnant
from lesioncad.report.figures import build_ct_figure, compute_close_up_width_mm, extract_slice
from lesioncad.report.formatting import join_nonempty
from lesioncad.report.model import ReportFigure

_LESION = SegmentType.LIVER_TUMOUR
WINDOW_HU = (-60.0, 220.0)


def build_overview_figures(ct: Volume, result: LiverResult) -> Iterator[ReportFigure]:
    liver = result.liver_mask.to_canonical_orientation()
    masks: list[tuple[Mask, Colour]] = [
        (mask, (SegmentType.LIVER if label == PARENCHYMA_LABEL else _LESION).get_colour(label))
        for label, mask in result.get_labelled_masks()
    ]
    largest = max(result.findings.lesions, key=lambda lesion: lesion.volume_mm3, default=None)
    middle = as_point(liver.grid.map_kji_to_lps(np.multiply(liver.grid.shape_kji, (0.6, 0.5, 0.5))))
    point = largest.centre_lps_mm if largest else middle
    slab = _crop_around_liver(ct, liver)
    for slice_axis, plane in enumerate(("Axial", "Coronal")):
        caption = f"{plane}, through {_LESION.format_segment_name(largest.label)}" if largest else plane
        yield build_ct_figure(
            caption, extract_slice(slab, point, slice_axis), WINDOW_HU, slice_axis=slice_axis, masks=masks
        )


def build_plan_figures(ct: Volume, result: LiverResult, regions: Volume, remnant: Remnant) -> Iterator[ReportFigure]:
    """Yield the plan's `regions` in two slices through the lesion with the smallest margin, or else the specimen."""
    region_masks = split_label_map(regions)
    lesions = {lesion.label: lesion for lesion in result.findings.lesions}
    if remnant.margins_mm:
        point = lesions[min(remnant.margins_mm, key=lambda label: remnant.margins_mm[label] or 0)].centre_lps_mm
    else:
        point = compute_centre_lps_mm(region_masks[max(region_masks)])
    lesion_masks = [(mask, _LESION.get_colour(label)) for label, mask in result.get_labelled_masks()[1:]]
    for slice_axis, plane in enumerate(("Axial", "Coronal")):
        image = extract_slice(_crop_around_liver(ct, result.liver_mask), point, slice_axis)
        masks = [
            (
                Mask(resample_volume(mask, image.grid, fill_value=0).voxels_kji > 0.5, image.ijk_to_lps),
                PLAN_SEGMENTS[label].colour,
            )
            for label, mask in region_masks.items()
        ]
        caption = f"{plane}: remnant green, specimen red"
        yield build_ct_figure(caption, image, WINDOW_HU, slice_axis=slice_axis, masks=[*masks, *lesion_masks])


def build_lesion_figures(ct: Volume, lesion: LiverLesion, mask: Mask) -> list[ReportFigure]:
    """Return the whole slice, and a close-up with the contour and axes."""
    axes, colour = lesion.axes, _LESION.get_colour(lesion.label)
    close_up = extract_slice(ct, axes.long, width_mm=compute_close_up_width_mm(lesion.long_axis_mm, 70))
    caption = join_nonempty("Axial", lesion.image_number is not None and f"image {lesion.image_number}")
    return [
        build_ct_figure("Location", extract_slice(ct, axes.long), WINDOW_HU, masks=[(mask, colour)], is_locator=True),
        build_ct_figure(caption, close_up, WINDOW_HU, masks=[(mask, colour)], rulers=[axes.long, axes.short]),
    ]


def _crop_around_liver(ct: Volume, liver_mask: Mask) -> Volume:
    """Return the slices near the liver, so that a whole-body scan is not shown whole."""
    ct = ct.to_canonical_orientation()
    return ct.crop_to_box((ct.grid.get_covering_box(liver_mask.grid, 60)[0], slice(None), slice(None)))
