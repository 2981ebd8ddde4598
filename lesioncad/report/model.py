"""The content of a report, independent of its layout. HTML, PDF and the panels all render it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from numpy.typing import NDArray

from lesioncad.images.terminology import Colour

type ReportFields = Mapping[str, str | None]
"""Names and values; a value of None is not shown."""
type PixelPoint = tuple[float, float]
"""x to the right and y down, from the centre of a figure's first pixel."""


@dataclass(frozen=True, eq=False)
class MaskOverlay:
    mask_yx: NDArray[Any]
    origin_xy: tuple[int, int]
    """The position of the mask's first pixel in the figure."""
    colour: Colour


@dataclass(frozen=True)
class LineOverlay:
    start_xy: PixelPoint
    end_xy: PixelPoint
    is_spicule: bool = False


@dataclass(frozen=True, eq=False)
class ReportFigure:
    """A key image with its overlays."""

    caption: str
    pixels_yx: NDArray[Any]
    display_range: tuple[float, float]
    """The pixel values that are displayed as black and as white."""
    pixel_aspect: float
    """A pixel's height over its width."""
    pixel_width_mm: float | None
    mask_overlays: Sequence[MaskOverlay] = ()
    line_overlays: Sequence[LineOverlay] = ()
    orientation_labels: str = ""
    """The patient's directions at the left and the top edge, such as "RA"."""
    is_locator: bool = False
    """Whether the figure only shows a lesion's position, and may be rendered at low resolution."""
    may_contain_identifiers: bool = False
    """Whether patient identifiers may be burnt into the pixels."""


@dataclass(frozen=True)
class GuidelineAssessment:
    """A guideline's category and advice, and the rule that gave them."""

    guideline: str
    category: str | None
    advice: str | None = None
    rule: str | None = None
    provisional: bool = False


@dataclass(frozen=True)
class ReportSection:
    """A part of the report: one lesion, or one topic of the whole exam."""

    title: str
    fields: ReportFields | None = None
    assessments: Sequence[GuidelineAssessment] = ()
    rows: Sequence[ReportFields] = ()
    """The rows of a table. Columns without any value are not shown."""
    notes: Sequence[str] = ()
    figures: Sequence[ReportFigure] = ()
    colour: Colour | None = None
    details: ReportFields | None = None
    chart_svg: str | None = None
    """An `svg` element with a view box. It is inserted unescaped, and printed without identification too."""


@dataclass(frozen=True)
class Report:
    """The first page is for the referrer: `finding_sections` and `key_figures`. The rest is the appendix."""

    title: str
    exam_sections: Sequence[ReportSection]
    lesion_sections: Sequence[ReportSection]
    reader_changes: Sequence[str]
    methods: ReportFields
    citations: Sequence[str]
    technique: str
    finding_sections: Sequence[ReportSection]
    """The deciding lesion comes first. No model rating, method or instruction to the operator belongs here."""
    key_figures: Sequence[ReportFigure]
    """In order of importance; one row of them is printed."""
    indication: str | None = None
    """What the review implies, such as screening."""
    comparison: str | None = None
    """Replaces the description of the bundle's prior study. It is also printed without identification."""
    comparison_date: date | None = None
    """Appended to `comparison`, with identification only."""
