"""Key images of a lung nodule."""

from collections.abc import Iterator

from lesioncad.images.terminology import SegmentType
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung.findings import (
    AnatomicalPlane,
    LungNodule,
)
from lesioncad.lung.measurement.mip import compute_nodule_mip
from lesioncad.report.figures import build_ct_figure, compute_close_up_width_mm, extract_slice
from lesioncad.report.formatting import (
    format_count,
    join_nonempty,
)
from lesioncad.report.model import ReportFigure

_NODULE = SegmentType.LUNG_NODULE
WINDOW_HU = (-1350.0, 150.0)


def build_nodule_figures(ct: Volume, nodule: LungNodule, mask: Mask) -> Iterator[ReportFigure]:
    """Yield the whole slice, a close-up with the contour and axes, and the MIP with the spicules."""
    overlays, axes, slice_axis = [(mask, _NODULE.get_colour(nodule.label))], nodule.axes, nodule.plane.slice_axis
    width_mm = compute_close_up_width_mm(nodule.long_axis_mm, 40)
    image = nodule.image_number is not None and f"image {nodule.image_number}"
    whole_slice = extract_slice(ct, nodule.axial_axes.long)
    yield build_ct_figure(join_nonempty("Location", image), whole_slice, WINDOW_HU, masks=overlays, is_locator=True)
    close_up = extract_slice(ct, axes.long, slice_axis, width_mm)
    caption = f"Contour and axes, {nodule.plane}"
    yield build_ct_figure(
        caption, close_up, WINDOW_HU, slice_axis=slice_axis, masks=overlays, rulers=[axes.long, axes.short]
    )
    projection = extract_slice(
        compute_nodule_mip(ct, mask, AnatomicalPlane.AXIAL, width_mm), nodule.centre_lps_mm, width_mm=width_mm
    )
    yield build_ct_figure(
        f"Axial MIP, {format_count(len(nodule.spikes), 'spicule')}", projection, WINDOW_HU, spicules=nodule.spikes
    )
