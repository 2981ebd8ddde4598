"""`lesioncad liver`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, override

import lesioncad
from lesioncad.cli.argument_types import (
    ChoiceParser,
    parse_boolean,
    parse_finite_float,
    parse_positive_float,
    parse_positive_int,
)
from lesioncad.cli.case_options import CtCaseOptions, run_single_case
from lesioncad.cli.options import Option, add_options, build_options, declare_group, declare_option, declare_switch
from lesioncad.cli.prior_options import PriorOptions
from lesioncad.cli.review_options import REVIEW_HELP, ReviewOptions, build_review
from lesioncad.cli.scan_options import LiverMaskOptions
from lesioncad.errors import InputError
from lesioncad.guidelines.brisbane import Operation
from lesioncad.guidelines.liver_volume import Parenchyma
from lesioncad.guidelines.recist import NewLesionCall
from lesioncad.images.grid import as_point
from lesioncad.liver.anatomy.labels import Boundary
from lesioncad.liver.corrections import Correction, Diameter, Merge, NotLiver, Offset, Split
from lesioncad.liver.review import LiverReview, validate_liver_review
from lesioncad.progress import Progress

if TYPE_CHECKING:
    from lesioncad.api.liver import LiverReading

_create_labels_option = partial(Option, parse_positive_int, metavar="LABEL", nargs="+", action="extend")
_create_two_points_option = partial(
    Option, parse_finite_float, metavar=("L", "P", "S", "L2", "P2", "S2"), nargs=6, action="append"
)
_create_label_and_length_option = partial(Option, parse_finite_float, metavar=("LABEL", "MM"), nargs=2, action="append")


@dataclass(frozen=True, kw_only=True)
class LesionOptions:
    points_lps_mm: Sequence[Sequence[float]] = declare_option(
        Option(
            parse_finite_float,
            "a missed tumour, in LPS millimetres; repeat for more",
            ("L", "P", "S"),
            nargs=3,
            action="append",
            name="point",
        ),
        (),
    )
    remove: Sequence[int] = declare_option(_create_labels_option("false positives, which become parenchyma"), ())
    benign: Sequence[int] = declare_option(
        _create_labels_option("lesions to exclude from burden, RECIST and transplant criteria"), ()
    )
    not_liver: Sequence[int] = declare_option(_create_labels_option("false lesions that are not liver either"), ())
    merge: Sequence[int] = declare_option(_create_labels_option("lesions that are parts of one tumour"), ())
    split: Sequence[Sequence[float]] = declare_option(
        _create_two_points_option("the centres of two tumours that are segmented as one"), ()
    )
    diameter: Sequence[Sequence[float]] = declare_option(
        _create_two_points_option("the ends of a lesion's axial long axis, from which it is segmented again"), ()
    )
    grow: Sequence[Sequence[float]] = declare_option(
        _create_label_and_length_option("grow a lesion by MM, or shrink it if MM is negative"), ()
    )
    equivocal: Sequence[int] = declare_option(_create_labels_option("new lesions that are equivocal"), ())
    unequivocal: Sequence[int] = declare_option(_create_labels_option("new lesions that are unequivocal"), ())

    def __post_init__(self) -> None:
        if labels := set(self.equivocal) & set(self.unequivocal):
            raise InputError(f"Lesion {min(labels)} is in both --equivocal and --unequivocal. Keep one.")

    def build_review_options(self) -> ReviewOptions:
        calls = dict.fromkeys(self.equivocal, NewLesionCall.EQUIVOCAL)
        calls |= dict.fromkeys(self.unequivocal, NewLesionCall.UNEQUIVOCAL)
        return {
            str(label): {"benign": label in self.benign or None, "new_lesion": calls.get(label)}
            for label in (*self.benign, *calls)
        }

    def list_corrections(self) -> list[Correction]:
        """Return the corrections in the order of the fields."""
        return [
            *map(NotLiver, self.not_liver),
            *([Merge(tuple(self.merge))] if self.merge else []),
            *(Split(as_point(numbers[:3]), as_point(numbers[3:])) for numbers in self.split),
            *(Diameter(as_point(numbers[:3]), as_point(numbers[3:])) for numbers in self.diameter),
            *(Offset(_parse_label(label, "--grow"), offset_mm) for label, offset_mm in self.grow),
        ]


@dataclass(frozen=True, kw_only=True)
class AnatomyOptions:
    vessels: bool = declare_switch("segment the portal and the hepatic veins")
    landmark: Sequence[Sequence[str]] = declare_option(
        Option(
            str,
            f"move a boundary between segments ({', '.join(Boundary)}) through a point; repeat for more",
            ("BOUNDARY", "L", "P", "S"),
            nargs=4,
            action="append",
        ),
        (),
    )

    def group_landmarks(self) -> dict[Boundary, list[list[float]]]:
        landmarks: dict[Boundary, list[list[float]]] = {}
        for name, *coordinates in self.landmark:
            try:
                boundary = Boundary(ChoiceParser(Boundary)(name))
                landmarks.setdefault(boundary, []).append(list(map(parse_finite_float, coordinates)))
            except ArgumentTypeError as error:
                raise InputError(f"--landmark: {error}") from None
        return landmarks


@dataclass(frozen=True, kw_only=True)
class ExamReviewOptions:
    """Fields of `LiverReview`, by name."""

    targets: Sequence[int] | None = declare_option(_create_labels_option("RECIST targets (default: the proposed ones)"))
    prior_is_baseline: bool | None = declare_switch(
        "--prior is the baseline, unless its result has an earlier one", default=None
    )
    baseline_sum_mm: float | None = declare_option(
        Option(parse_positive_float, "RECIST's sum of diameters at baseline", "N")
    )
    nadir_sum_mm: float | None = declare_option(Option(parse_finite_float, "the smallest sum since then", "N"))
    non_target_progression: bool | None = declare_switch(
        "non-target disease has progressed unequivocally", default=None
    )
    hepatocellular_carcinoma: bool | None = declare_switch(
        "hepatocellular carcinoma, for the transplant criteria", default=None, name="hcc"
    )
    vascular_invasion: bool | None = declare_option(Option(parse_boolean, "macrovascular invasion", "yes|no"))
    extrahepatic_spread: bool | None = declare_option(Option(parse_boolean, "nodal or distant spread", "yes|no"))
    confirmed: bool | None = declare_switch(
        "the segmentation is checked, so the advice is no longer provisional", default=None
    )


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    operation: Sequence[Operation] = declare_option(
        Option(ChoiceParser(Operation), "a named operation; repeat for more", action="append"), ()
    )
    segments: Sequence[int] = declare_option(
        Option(parse_positive_int, "Couinaud segments to remove", "N", nargs="+", action="extend"), ()
    )
    wedge: Sequence[Sequence[float]] = declare_option(
        _create_label_and_length_option("a wedge around a lesion, with a margin of MM; repeat for more"), ()
    )
    cut: Sequence[Sequence[float]] = declare_option(
        Option(
            parse_finite_float,
            "a point on a plane, and its normal towards the remnant; repeat for more",
            ("L", "P", "S", "NL", "NP", "NS"),
            nargs=6,
            action="append",
        ),
        (),
    )

    def build_review_options(self) -> ReviewOptions:
        planes = [{"origin_lps_mm": numbers[:3], "normal_lps": numbers[3:]} for numbers in self.cut]
        wedges = [{"label": _parse_label(label, "--wedge"), "margin_mm": margin_mm} for label, margin_mm in self.wedge]
        plan = {"operations": self.operation, "segments": self.segments, "wedges": wedges, "planes": planes[1:]}
        return {"cut": planes[0] if planes else None, "plan": {name: parts or None for name, parts in plan.items()}}


@dataclass(frozen=True, kw_only=True)
class ResectionOptions:
    """Fields of `LiverReview`, by name."""

    segments_confirmed: bool | None = declare_switch(
        "the segment boundaries are checked, so the plan is no longer provisional", default=None
    )
    height_cm: float | None = declare_option(Option(parse_positive_float, "for the standard liver volume", "N"))
    weight_kg: float | None = declare_option(Option(parse_positive_float, "for the standard liver volume", "N"))
    parenchyma: Parenchyma | None = declare_option(Option(ChoiceParser(Parenchyma), "sets the smallest safe remnant"))


@dataclass(frozen=True, kw_only=True)
class LiverOptions(CtCaseOptions):
    task = "liver"

    crf: bool = declare_switch("refine the segmentation with a conditional random field, which is the default")
    no_crf: bool = declare_switch("skip that refinement")
    anatomy: AnatomyOptions = declare_group(AnatomyOptions, "anatomy")
    segmentation: LiverMaskOptions = declare_group(LiverMaskOptions, "an existing segmentation")
    lesions: LesionOptions = declare_group(LesionOptions, "the reader's inputs on lesions")
    exam: ExamReviewOptions = declare_group(ExamReviewOptions, "the reader's inputs on the exam", REVIEW_HELP)
    plan: PlanOptions = declare_group(PlanOptions, "the planned resection, whose specimen is the union of these parts")
    resection: ResectionOptions = declare_group(ResectionOptions, "the remnant")
    follow_up: PriorOptions = declare_group(PriorOptions, "follow-up")

    @override
    def analyse_case(self, progress: Progress) -> "LiverReading":
        self.follow_up.validate_output_directory(self.output_directory)
        review = build_review(LiverReview, self.review_file, self._build_review_options())
        validate_liver_review(review)  # Before the analysis.
        if self.exam.prior_is_baseline and not self.follow_up.prior:
            raise InputError("--prior-is-baseline needs the earlier CT. Give it with --prior, or give both sums.")
        if self.crf and self.no_crf:
            raise InputError("--crf and --no-crf contradict each other. Give one of them.")
        corrections, landmarks = self.lesions.list_corrections(), self.anatomy.group_landmarks()
        prior_ct = self.follow_up.read_prior_ct(self.overrides)
        analyse_liver = partial(
            lesioncad.analyse_liver, crf=not self.no_crf, models=self.model_directory, progress=progress
        )
        reading = analyse_liver(self.read_input_ct(progress), vessels=self.anatomy.vessels, **asdict(self.segmentation))
        for boundary, points_lps_mm in landmarks.items():
            reading = reading.with_boundary(boundary, points_lps_mm)
        if prior_ct is None:
            return self._edit_lesions(reading, corrections).reviewed(review)
        if self.follow_up.prior_result:
            prior = lesioncad.load_liver(self.follow_up.prior_result, prior_ct)
        else:
            prior = analyse_liver(prior_ct)
        # The inputs on lesions are applied after the comparison, because they refer to the lifelong labels.
        dates_review = LiverReview(comparison=replace(review.comparison, corrections=()))
        reading = reading.reviewed(dates_review).compared_with(prior, progress)
        reading = self._edit_lesions(reading, corrections)
        # A match correction replaces the lesion's inherited inputs, so it precedes the reader's own.
        comparison = replace(reading.review.comparison, corrections=review.comparison.corrections)
        reading = reading.reviewed(replace(reading.review, comparison=comparison))
        return reading.reviewed(
            build_review(LiverReview, self.review_file, self._build_review_options(), reading.review)
        )

    def _edit_lesions(self, reading: "LiverReading", corrections: Sequence[Correction]) -> "LiverReading":
        reading = reading.edited(self.lesions.points_lps_mm, self.lesions.remove)
        return reading.corrected(*corrections, models=self.model_directory)

    def _build_review_options(self) -> ReviewOptions:
        return {
            **asdict(self.exam),
            **asdict(self.resection),
            **self.follow_up.build_review_options(),
            "lesions": self.lesions.build_review_options(),
            **self.plan.build_review_options(),
        }


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, LiverOptions)


def run_command(arguments: Namespace) -> int:
    return run_single_case(build_options(LiverOptions, vars(arguments)))


def _parse_label(number: float, option_name: str) -> int:
    if not number.is_integer():
        raise InputError(f"{option_name} names the lesion {number:g}. Give its label, which is a whole number.")
    return int(number)
