"""The text about the thyroid gland and the lymph nodes."""

from lesioncad.report.formatting import format_quantity, join_nonempty
from lesioncad.report.model import ReportFields
from lesioncad.thyroid.gland import Gland, GlandVolume, PartialAxes, SuspiciousNodes, VolumeFormula
from lesioncad.thyroid.measurement.size import format_axes

_FORMULA_NAMES = {VolumeFormula.ELLIPSOID: "ellipsoid formula, 0.524", VolumeFormula.BRUNN: "Brunn's formula, 0.479"}


def build_gland_fields(gland: Gland, volume: GlandVolume) -> ReportFields:
    has_volume = volume.right_lobe_ml or volume.left_lobe_ml
    return {
        "Right lobe": _format_lobe(gland.right_lobe_mm, volume.right_lobe_ml),
        "Left lobe": _format_lobe(gland.left_lobe_mm, volume.left_lobe_ml),
        "Isthmus": format_quantity(gland.isthmus_mm, "mm", 1),
        "Volume of both lobes": format_quantity(volume.total_ml, "mL", 1),
        "Volume from": f"{_FORMULA_NAMES[gland.volume_formula]} x length x width x depth" if has_volume else None,
        "Echotexture": gland.echotexture,
        "Vascularity": gland.vascularity,
        "Suspicious lymph nodes": gland.suspicious_nodes,
    }


def format_gland_summary(gland: Gland, volume: GlandVolume) -> str | None:
    volumes_ml = {"volume": volume.total_ml, "right lobe": volume.right_lobe_ml, "left lobe": volume.left_lobe_ml}
    volumes = [f"{name} {format_quantity(value, 'mL', 1)}" for name, value in volumes_ml.items() if value]
    summary = join_nonempty(
        volumes and f"{volumes[0]} ({_FORMULA_NAMES[gland.volume_formula]})",
        gland.echotexture and f"{gland.echotexture} echotexture",
        gland.vascularity and f"{gland.vascularity} vascularity",
    )
    return f"Gland: {summary}" if summary else None


def format_lymph_node_finding(gland: Gland) -> str | None:
    if gland.has_suspicious_nodes:
        return f"Suspicious cervical lymph nodes, {gland.suspicious_nodes}"
    return "No suspicious cervical lymph node" if gland.suspicious_nodes is SuspiciousNodes.NONE else None


def _format_lobe(axes_mm: PartialAxes, volume_ml: float | None) -> str:
    if volume_ml:
        return f"{format_axes(axes_mm)}, {format_quantity(volume_ml, 'mL', 1)}"
    named_axes = zip(("length", "width", "depth"), axes_mm, strict=True)
    return join_nonempty(*(f"{name} {format_axes((axis_mm,))}" for name, axis_mm in named_axes if axis_mm))
