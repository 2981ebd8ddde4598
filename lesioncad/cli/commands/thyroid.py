"""`lesioncad thyroid`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from dataclasses import MISSING, asdict, dataclass, fields, replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, override

import lesioncad
from lesioncad.cli.argument_types import (
    ChoiceParser,
    parse_boolean,
    parse_finite_float,
    parse_int,
    parse_positive_float,
)
from lesioncad.cli.case_options import CaseOptions, run_single_case
from lesioncad.cli.options import Option, add_options, build_options, declare_group, declare_option, declare_switch
from lesioncad.cli.review_options import REVIEW_HELP, ReviewOptions, assign_to_single_nodule, build_review
from lesioncad.errors import InputError
from lesioncad.guidelines.tirads import Composition, Echogenicity, Focus, Margin, Shape, TiradsLevel, Worksheet
from lesioncad.progress import Progress
from lesioncad.thyroid.findings import Method, SuspicionClassifier
from lesioncad.thyroid.gland import Echotexture, SuspiciousNodes, Vascularity, VolumeFormula
from lesioncad.thyroid.review import Guideline, Plane, Pole, Review, Scale, ThyroidLaterality

if TYPE_CHECKING:
    from lesioncad.api.thyroid import ThyroidReading

_NO_FOCI = "none"
_CORNERS = ("X0", "Y0", "X1", "Y1")
_create_box_option = partial(Option, parse_finite_float, metavar=_CORNERS, nargs=4, action="append")
_create_axes_option = partial(Option, parse_positive_float, metavar=("LENGTH", "WIDTH", "DEPTH"), nargs=3)


@dataclass(frozen=True, kw_only=True)
class SecondImageOptions:
    second_image: Path | None = declare_option(Option(Path, metavar="INPUT"))
    second_boxes_xyxy: Sequence[Sequence[float]] = declare_option(_create_box_option(name="second-box"), ())
    second_frame: int = declare_option(Option(parse_int, metavar="N"), 0)
    second_pixel_mm: float | None = declare_option(Option(parse_positive_float, metavar="N"))

    def __post_init__(self) -> None:
        if not self.second_image and (self.second_boxes_xyxy or self.second_frame or self.second_pixel_mm):
            raise InputError("Options describe a second image, but there is none. Give it with --second-image.")


@dataclass(frozen=True, kw_only=True)
class ViewOptions:
    planes: Sequence[Plane] = declare_option(
        Option(ChoiceParser(Plane), "of all views, or of each", nargs="+", action="extend", name="plane"), ()
    )
    same_nodule: bool = declare_switch("the segmentations are views of one nodule")
    guideline: Guideline | None = declare_option(Option(ChoiceParser(Guideline), "ACR TI-RADS (default) or EU-TIRADS"))
    confirmed: bool | None = declare_switch("the reader has read the whole exam", default=None)
    prior_result: Path | None = declare_option(Option(Path, "the saved result of an earlier exam", "DIR"))


@dataclass(frozen=True, kw_only=True)
class GlandOptions:
    """The fields of `Gland`, by name."""

    right_lobe_mm: Sequence[float] | None = declare_option(_create_axes_option())
    left_lobe_mm: Sequence[float] | None = declare_option(_create_axes_option())
    isthmus_mm: float | None = declare_option(Option(parse_positive_float, "thickness", "N"))
    volume_formula: VolumeFormula | None = declare_option(Option(ChoiceParser(VolumeFormula), "default: ellipsoid"))
    echotexture: Echotexture | None = declare_option(Option(ChoiceParser(Echotexture)))
    vascularity: Vascularity | None = declare_option(Option(ChoiceParser(Vascularity)))
    suspicious_nodes: SuspiciousNodes | None = declare_option(Option(ChoiceParser(SuspiciousNodes)))


@dataclass(frozen=True, kw_only=True)
class NoduleReviewOptions:
    """Fields of `NoduleReview` and of its `Worksheet`, by name."""

    side: ThyroidLaterality | None = declare_option(Option(ChoiceParser(ThyroidLaterality)))
    pole: Pole | None = declare_option(Option(ChoiceParser(Pole)))
    composition: Composition | None = declare_option(Option(ChoiceParser(Composition)))
    echogenicity: Echogenicity | None = declare_option(Option(ChoiceParser(Echogenicity)))
    shape: Shape | None = declare_option(Option(ChoiceParser(Shape), "default: measured, on a transverse view"))
    margin: Margin | None = declare_option(Option(ChoiceParser(Margin)))
    foci: Sequence[str] | None = declare_option(
        Option(ChoiceParser(Focus, _NO_FOCI), "every kind present", nargs="+", action="extend")
    )
    pure_pattern: bool | None = declare_option(
        Option(parse_boolean, "for EU-TIRADS: purely cystic, or spongiform throughout", "{yes,no}")
    )
    axes_mm: Sequence[float] | None = declare_option(_create_axes_option("in place of the measured", name="size-mm"))
    prior_axes_mm: Sequence[float] | None = declare_option(
        _create_axes_option("at the prior exam", name="prior-size-mm")
    )
    prior_level: TiradsLevel | None = declare_option(Option(ChoiceParser(TiradsLevel), "at the prior exam"))

    def __post_init__(self) -> None:
        if self.foci and _NO_FOCI in self.foci and set(self.foci) != {_NO_FOCI}:
            raise InputError(f"--foci is {' '.join(self.foci)}. Give either {_NO_FOCI!r} or the kinds present.")

    def build_review_options(self) -> ReviewOptions:
        options = asdict(self)
        worksheet = {category.name: options.pop(category.name) for category in fields(Worksheet)}
        if self.foci:
            worksheet["foci"] = [focus for focus in dict.fromkeys(self.foci) if focus != _NO_FOCI]
        return options | {"worksheet": worksheet}


@dataclass(frozen=True, kw_only=True)
class ThyroidOptions(CaseOptions):
    task = "thyroid"

    input_path: Path = declare_option(
        Option(
            Path,
            "an exam's directory or ZIP, or one DICOM, JPEG, PNG, BMP, TIFF, AVI, MP4, NRRD, NIfTI or MetaImage file",
            "INPUT",
            is_positional=True,
        ),
        MISSING,
    )
    boxes_xyxy: Sequence[Sequence[float]] = declare_option(
        _create_box_option(
            "a nodule: inclusive, in pixels, x to the right and y down; repeat for more (default: search the image)",
            name="box",
        ),
        (),
    )
    image_boxes: Sequence[Sequence[str]] = declare_option(
        Option(
            str, "as --box, on one image of an exam", ("FILE", *_CORNERS), nargs=5, action="append", name="image-box"
        ),
        (),
    )
    curves_xy: Sequence[Sequence[float]] = declare_option(
        Option(
            parse_finite_float,
            "a nodule, by a rough closed curve of three or more points; repeat for more",
            "X Y",
            nargs="+",
            action="append",
            name="curve",
        ),
        (),
    )
    frame: int = declare_option(Option(parse_int, "of a cine, counted from 0", "N"), 0)
    pixel_mm: float | None = declare_option(
        Option(parse_positive_float, "a pixel's width (default: from DICOM, or unknown)", "N")
    )
    scale_line: Sequence[float] | None = declare_option(
        Option(parse_finite_float, "a line on the image's scale, and its length", (*_CORNERS, "MM"), nargs=5)
    )
    method: Method = declare_option(Option(ChoiceParser(Method), "of segmentation"), Method.AUTO)
    classifier: SuspicionClassifier = declare_option(
        Option(ChoiceParser(SuspicionClassifier), "of suspicion"), SuspicionClassifier.AUTO
    )
    second: SecondImageOptions = declare_group(
        SecondImageOptions, "a second image", "For the other plane. Its labels continue from the first image's."
    )
    views: ViewOptions = declare_group(ViewOptions, "the reader's inputs", REVIEW_HELP)
    nodule: NoduleReviewOptions = declare_group(
        NoduleReviewOptions, "an exam's only nodule", "For several, use --review."
    )
    gland: GlandOptions = declare_group(GlandOptions, "the gland")

    @override
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pixel_mm and self.scale_line:
            raise InputError("--scale-line is not allowed with --pixel-mm. Give one calibration.")
        if self.image_boxes and (self.boxes_xyxy or self.curves_xy):
            raise InputError("--image-box is not allowed with --box or --curve. Name the image of every box.")
        if self.views.prior_result and self.views.prior_result.resolve() == self.output_directory.resolve():
            raise InputError(
                f"-o and --prior-result are both {self.output_directory}. Choose another output directory."
            )
        for curve_xy in self.curves_xy:
            if len(curve_xy) % 2:
                raise InputError(f"--curve has {len(curve_xy)} numbers. Give X and Y for each of its points.")

    @override
    def analyse_case(self, progress: Progress) -> "ThyroidReading":
        analyse_thyroid = partial(
            lesioncad.analyse_thyroid, method=self.method, classifier=self.classifier, models=self.model_directory
        )
        line, second = self.scale_line, self.second
        reading = analyse_thyroid(
            self.input_path,
            self._group_image_boxes() or self.boxes_xyxy,
            curves_xy=self.curves_xy,
            frame=self.frame,
            pixel_mm=Scale.from_line((line[0], line[1]), (line[2], line[3]), line[4]) if line else self.pixel_mm,
            progress=progress,
        )
        if second.second_image:
            second_reading = analyse_thyroid(
                second.second_image,
                second.second_boxes_xyxy,
                frame=second.second_frame,
                pixel_mm=second.second_pixel_mm,
            )
            reading = reading.with_image(second_reading)
        nodule_options = self._build_nodule_options([view.label for view in reading.outlines])
        for image in reading.images:
            for view in image.result.nodules:
                nodule_options[str(view.label)]["scale"] = image.scale  # It overrides the review file's.
        review_options = {
            "nodules": nodule_options,
            "guideline": self.views.guideline,
            "confirmed": self.views.confirmed,
            "gland": asdict(self.gland),
        }
        review = build_review(Review, self.review_file, review_options)
        if self.views.prior_result:
            reading = reading.compared_with(self.views.prior_result)
            review = replace(review, prior_nodules=None)  # The option overrides the review file's.
        return reading.reviewed(review)

    def _group_image_boxes(self) -> dict[str, list[Sequence[float]]]:
        boxes_by_name: dict[str, list[Sequence[float]]] = {}
        for name, *corners in self.image_boxes:
            try:
                boxes_by_name.setdefault(name, []).append(list(map(parse_finite_float, corners)))
            except ArgumentTypeError as error:
                raise InputError(f"--image-box {name}: {error}. Give the file name, then four numbers.") from None
        return boxes_by_name

    def _build_nodule_options(self, labels: list[int]) -> ReviewOptions:
        """Return the review options of each of `labels`."""
        planes: Sequence[Plane | None] = self.views.planes or [None]
        if len(planes) not in (1, len(labels)):
            raise InputError(
                f"--plane has {len(planes)} values for {len(labels)} views. Give one for all, or one each."
            )
        nodule_labels = labels[:1] if self.views.same_nodule else labels
        nodule_options = assign_to_single_nodule(nodule_labels, self.nodule.build_review_options())
        for label, plane in zip(labels, cycle(planes), strict=False):
            same_nodule_as = None if label in nodule_labels else labels[0]
            nodule_options.setdefault(str(label), {}).update(plane=plane, same_nodule_as=same_nodule_as)
        return nodule_options


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, ThyroidOptions)


def run_command(arguments: Namespace) -> int:
    return run_single_case(build_options(ThyroidOptions, vars(arguments)))
