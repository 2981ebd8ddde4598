"""From pixels to millimetres, and from views to three axes. Light enough to import anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lesioncad.guidelines.rounding import round_half_up
from lesioncad.thyroid.findings import ThyroidNodule
from lesioncad.thyroid.gland import NO_AXES, PartialAxes, compute_volume_ml
from lesioncad.thyroid.review import NoduleReview, Plane, ScaleSource


@dataclass(frozen=True)
class ViewMeasurements:
    """The measurements of one view. Without a calibration, the fields in millimetres are None."""

    label: int
    plane: Plane | None
    long_axis_px: float
    short_axis_px: float
    height_to_width: float
    possibly_truncated: bool
    scale_source: ScaleSource | None = None
    pixel_width_mm: float | None = None
    pixel_height_mm: float | None = None
    long_axis_mm: float | None = None
    short_axis_mm: float | None = None
    area_mm2: float | None = None


@dataclass(frozen=True)
class ThyroidNoduleSize:
    """A nodule's size over all its views."""

    text: str
    largest_mm: float | None = None
    lower_bound: bool = True
    """The nodule may be larger than `largest_mm`."""
    axes_mm: tuple[float, float, float] | None = None
    """Length, width and depth as typed, or else the longitudinal view's long axis and the transverse view's axes."""
    volume_ml: float | None = None
    """Of the ellipsoid with these axes."""


def apply_calipers(nodule: ThyroidNodule, review: NoduleReview) -> ThyroidNodule:
    """Return `nodule` with the reader's calipers as its axes."""
    return replace(
        nodule, long_axis=review.long_axis or nodule.long_axis, short_axis=review.short_axis or nodule.short_axis
    )


def measure_view(nodule: ThyroidNodule, review: NoduleReview) -> ViewMeasurements:
    """Return the view's measurements. The reader's scale takes precedence over the DICOM region's."""
    nodule, aspect = apply_calipers(nodule, review), nodule.pixel_aspect
    short_px, long_px = sorted((nodule.long_axis_px, nodule.short_axis_px))
    pixel_fields = nodule.label, review.plane, long_px, short_px, nodule.height_to_width, nodule.possibly_truncated
    if review.scale:
        source, mm = review.scale.source, review.scale.compute_pixel_width_mm(aspect)
    elif nodule.region_pixel_mm:
        source, mm = ScaleSource.DICOM_REGION, nodule.region_pixel_mm
    else:
        return ViewMeasurements(*pixel_fields)
    return ViewMeasurements(
        *pixel_fields, source, mm, mm * aspect, long_px * mm, short_px * mm, nodule.area_px2 * mm**2
    )


def find_largest_view(views: Sequence[ViewMeasurements], plane: Plane | None = None) -> ViewMeasurements | None:
    """Return the view with the longest axis, in `plane` if given. Calibrated views take precedence."""
    matching_views = [view for view in views if plane in (None, view.plane)]
    return max(matching_views, key=lambda view: (view.long_axis_mm or 0, view.long_axis_px), default=None)


def get_measured_axes(views: Sequence[ViewMeasurements]) -> PartialAxes:
    transverse, longitudinal = (find_largest_view(views, plane) for plane in (Plane.TRANSVERSE, Plane.LONGITUDINAL))
    length_mm = longitudinal.long_axis_mm if longitudinal else None
    if transverse is None:
        return length_mm, None, None
    return length_mm, transverse.long_axis_mm, transverse.short_axis_mm


def combine_view_measurements(
    views: Sequence[ViewMeasurements], typed_axes_mm: PartialAxes = NO_AXES
) -> ThyroidNoduleSize:
    """Return three axes from typed sizes and a transverse and a longitudinal view; from fewer, a lower bound."""
    typed_length_mm, typed_width_mm, typed_depth_mm = typed_axes_mm
    length_mm, width_mm, depth_mm = get_measured_axes(views)
    transverse = find_largest_view(views, Plane.TRANSVERSE)
    if transverse and transverse.height_to_width > 1 and (typed_width_mm or typed_depth_mm):
        width_mm, depth_mm = depth_mm, width_mm  # The long axis of a tall nodule is its depth.
    length_mm, width_mm, depth_mm = typed_length_mm or length_mm, typed_width_mm or width_mm, typed_depth_mm or depth_mm
    # A view counts unless typed sizes replace all that its plane measures.
    replaced_planes = {
        Plane.LONGITUDINAL: typed_length_mm,
        Plane.TRANSVERSE: typed_width_mm and typed_depth_mm,
        None: all(typed_axes_mm),
    }
    used_views = [view for view in views if not replaced_planes[view.plane]]
    other_views = [view for view in used_views if view is not transverse]
    largest_mm = max(size or 0 for size in (length_mm, width_mm, depth_mm, *(v.long_axis_mm for v in other_views)))
    if not largest_mm:
        return ThyroidNoduleSize("; ".join(f"{v.long_axis_px:.0f} x {v.short_axis_px:.0f} pixels" for v in views))
    if not (length_mm and width_mm and depth_mm):
        return ThyroidNoduleSize(f"at least {format_axes((largest_mm,))}", largest_mm)
    axes_mm = length_mm, width_mm, depth_mm
    volume_ml = compute_volume_ml(axes_mm)
    is_truncated = any(view.possibly_truncated for plane in Plane if (view := find_largest_view(used_views, plane)))
    text = f"{format_axes(axes_mm)}, {format_volume(volume_ml or 0)}"
    if largest_mm > max(axes_mm):
        text += f"; {format_axes((largest_mm,))} in another view"
    return ThyroidNoduleSize(f"at least {text}" if is_truncated else text, largest_mm, is_truncated, axes_mm, volume_ml)


def format_axes(axes_mm: Sequence[float | None]) -> str:
    """Return such as "20 x 12 x 8 mm", without the axes that are None."""
    return " x ".join(f"{round_half_up(axis):.0f}" for axis in axes_mm if axis) + " mm"


def format_volume(volume_ml: float) -> str:
    return f"{volume_ml:.2g} mL" if volume_ml < 10 else f"{volume_ml:.0f} mL"
