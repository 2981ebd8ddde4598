"""`lesioncad nodule`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, override

import lesioncad
from lesioncad.cli.argument_types import (
    ChoiceParser,
    parse_boolean,
    parse_finite_float,
    parse_fraction,
    parse_positive_float,
)
from lesioncad.cli.case_options import CtCaseOptions, run_single_case
from lesioncad.cli.options import Option, add_options, build_options, declare_group, declare_option, declare_switch
from lesioncad.cli.prior_options import PriorOptions
from lesioncad.cli.review_options import REVIEW_HELP, assign_to_single_nodule, build_review
from lesioncad.cli.scan_options import MaskOptions
from lesioncad.guidelines.brock import Sex
from lesioncad.guidelines.fleischner import Risk
from lesioncad.guidelines.lung_rads import IncompleteReason, LungRadsCategory
from lesioncad.guidelines.nodule import Calcification, Cyst, Density, Lobe, NoduleLocation
from lesioncad.lung.findings import Method, SpiculationClassifier
from lesioncad.lung.review import ChestReview, Setting
from lesioncad.progress import Progress

if TYPE_CHECKING:
    from lesioncad.api.chest import ChestReading

_YES_NO = "{yes,no}"


@dataclass(frozen=True, kw_only=True)
class ExamReviewOptions:
    """Fields of `ChestReview`, by name."""

    setting: Setting | None = declare_option(
        Option(ChoiceParser(Setting), "Lung-RADS for screening, Fleischner for incidental nodules, or BTS 2015")
    )
    confirmed: bool | None = declare_switch(
        "the list is complete, so the exam's category is no longer provisional", default=None
    )
    incomplete: IncompleteReason | None = declare_option(
        Option(ChoiceParser(IncompleteReason), "the reason for Lung-RADS 0")
    )
    lungs_fully_covered: bool | None = declare_switch(
        "override a search that finds the lungs partly covered", default=None
    )
    significant_other_finding: bool | None = declare_switch("Lung-RADS's S modifier", default=None)
    threshold: float | None = declare_option(
        Option(parse_fraction, "minimum detection score to report; lower finds more", "N")
    )


@dataclass(frozen=True, kw_only=True)
class PatientOptions:
    """Fields of `Patient`, by name."""

    age_years: float | None = declare_option(
        Option(parse_positive_float, "for Brock and Fleischner (default: from DICOM)", "YEARS", name="age")
    )
    sex: Sex | None = declare_option(Option(ChoiceParser(Sex), "for Brock (default: from DICOM)"))
    family_history: bool | None = declare_option(Option(parse_boolean, "of lung cancer, for Brock", _YES_NO))
    emphysema: bool | None = declare_option(Option(parse_boolean, "for Brock", _YES_NO))
    risk: Risk | None = declare_option(Option(ChoiceParser(Risk), "of lung cancer, for Fleischner"))
    known_cancer: bool | None = declare_option(Option(parse_boolean, "Fleischner does not apply if so", _YES_NO))
    immunosuppressed: bool | None = declare_option(Option(parse_boolean, "Fleischner does not apply if so", _YES_NO))


@dataclass(frozen=True, kw_only=True)
class NoduleReviewOptions:
    """Fields of `NoduleReview`, by name."""

    lobe: Lobe | None = declare_option(Option(ChoiceParser(Lobe), "on the side where the nodule was measured"))
    density: Density | None = declare_option(Option(ChoiceParser(Density), "overrides the measured one"))
    solid_part_mm: float | None = declare_option(
        Option(parse_positive_float, "overrides the measured one; at most the long axis", "N")
    )
    calcification: Calcification | None = declare_option(Option(ChoiceParser(Calcification), "its pattern"))
    spiculated: bool | None = declare_option(Option(parse_boolean, "overrides the model's prediction", _YES_NO))
    location: NoduleLocation | None = declare_option(Option(ChoiceParser(NoduleLocation)))
    cyst: Cyst | None = declare_option(Option(ChoiceParser(Cyst), "an atypical pulmonary cyst"))
    suspected_cancer: bool | None = declare_switch("report the minimum T category", default=None)
    confirmed_4x: bool | None = declare_switch("raise a Lung-RADS 3 or 4 to 4X", default=None)
    prior_category: LungRadsCategory | None = declare_option(
        Option(ChoiceParser(LungRadsCategory), "its Lung-RADS category on the earlier screen")
    )
    slow_growth: bool | None = declare_switch("it has grown slowly over several screens", default=None)
    proven_benign: bool | None = declare_switch("a work-up has shown it benign", default=None)


@dataclass(frozen=True, kw_only=True)
class NoduleOptions(CtCaseOptions):
    task = "nodule"

    points_lps_mm: Sequence[Sequence[float]] = declare_option(
        Option(
            parse_finite_float,
            "a nodule, in LPS millimetres; repeat for more (default: search the scan)",
            ("L", "P", "S"),
            nargs=3,
            action="append",
            name="point",
        ),
        (),
    )
    search: bool = declare_switch("search the scan although points or a mask are given")
    method: Method = declare_option(Option(ChoiceParser(Method), "of segmentation"), Method.AUTO)
    classifier: SpiculationClassifier = declare_option(
        Option(ChoiceParser(SpiculationClassifier), "of spiculation"), SpiculationClassifier.AUTO
    )
    segmentation: MaskOptions = declare_group(MaskOptions, "an existing segmentation")
    exam: ExamReviewOptions = declare_group(ExamReviewOptions, "the reader's inputs on the exam", REVIEW_HELP)
    patient: PatientOptions = declare_group(PatientOptions, "the reader's inputs on the patient")
    nodule: NoduleReviewOptions = declare_group(
        NoduleReviewOptions, "the reader's inputs on a scan's only nodule", "For several, use --review."
    )
    follow_up: PriorOptions = declare_group(PriorOptions, "follow-up")

    @override
    def analyse_case(self, progress: Progress) -> "ChestReading":
        self.follow_up.validate_output_directory(self.output_directory)
        review_options = asdict(self.exam) | {"patient": asdict(self.patient)} | self.follow_up.build_review_options()
        review = build_review(ChestReview, self.review_file, review_options)
        prior_ct = self.follow_up.read_prior_ct(self.overrides)
        analyse_chest = partial(
            lesioncad.analyse_chest,
            threshold=review.threshold,
            method=self.method,
            classifier=self.classifier,
            models=self.model_directory,
            progress=progress,
        )
        reading = analyse_chest(
            self.read_input_ct(progress),
            self.points_lps_mm,
            search=self.search,
            **asdict(self.segmentation),
            # Matching, and a candidate that the reader accepts, need the candidates below the threshold.
            all_candidates=prior_ct is not None or any(nodule.accepted for nodule in review.nodules.values()),
        )
        prompted_centres = {nodule.centre_lps_mm for nodule in reading.result.nodules if nodule.detection_score is None}
        if prior_ct is not None:
            if self.follow_up.prior_result:
                prior = lesioncad.load_chest(self.follow_up.prior_result, prior_ct)
            else:
                prior = analyse_chest(prior_ct, all_candidates=True)
            # The inputs on nodules are applied afterwards, because they refer to the lifelong labels.
            exam_review = replace(review, nodules={}, comparison=replace(review.comparison, corrections=()))
            reading = reading.reviewed(exam_review).compared_with(prior, progress)
            # A match correction replaces the nodule's inherited inputs, so it precedes the reader's own.
            comparison = replace(reading.review.comparison, corrections=review.comparison.corrections)
            reading = reading.reviewed(replace(reading.review, comparison=comparison))
        review = build_review(ChestReview, self.review_file, review_options, reading.review)
        labels = [
            nodule.label
            for nodule in review.get_reported_nodules(reading.result)
            # With a prompt, a nodule that only the comparison segmented is not the subject of the options.
            if not prompted_centres or nodule.detection_score is not None or nodule.centre_lps_mm in prompted_centres
        ]
        review_options["nodules"] = assign_to_single_nodule(labels, asdict(self.nodule))
        return reading.reviewed(build_review(ChestReview, self.review_file, review_options, reading.review))


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, NoduleOptions)


def run_command(arguments: Namespace) -> int:
    return run_single_case(build_options(NoduleOptions, vars(arguments)))
