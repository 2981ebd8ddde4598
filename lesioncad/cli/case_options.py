"""The options of every command that analyses one scan, and the function that runs such a command."""

from abc import ABC, abstractmethod
from dataclasses import MISSING, asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import lesioncad
from lesioncad.cli.exit_status import EXIT_FAILED, EXIT_SUCCESS, report_error
from lesioncad.cli.options import Option, declare_group, declare_option, declare_switch
from lesioncad.cli.progress import open_terminal_progress
from lesioncad.cli.scan_options import ScanOverrideOptions
from lesioncad.errors import InputError
from lesioncad.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from lesioncad.api.base import Reading
    from lesioncad.images.volume import Volume

FINGERPRINT_FILE = ".stamp"
"""In a result directory of a batch: the fingerprint of the row that produced the result."""
MODELS_HELP = "custom models, as `lesioncad train` wrote them"


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The options that a batch sets for all of its rows."""

    output_directory: Path = declare_option(
        Option(Path, "directory for the results", "DIR", name="output", short_flag="-o"), MISSING
    )
    model_directory: Path | None = declare_option(Option(Path, MODELS_HELP, "DIR", name="models"))
    write_dicom: bool = declare_switch("also write a DICOM SEG, SR and encapsulated PDF", name="dicom")
    no_identification: bool = declare_switch("name no patient, study, file, reader or date; omit free text")

    def __post_init__(self) -> None:
        if self.write_dicom and self.no_identification:
            raise InputError("--no-identification is not allowed with --dicom, whose objects name the patient.")


@dataclass(frozen=True, kw_only=True)
class CaseOptions(OutputOptions, ABC):
    task: ClassVar[str]
    """The name of the command, of the batch task, and the `task` in `result.json`."""

    input_path: Path
    review_file: Path | None = declare_option(
        Option(Path, 'reader\'s inputs, shaped as "review" in result.json', "FILE.json", name="review")
    )
    indication: str | None = declare_option(Option(str, "the report's indication", "TEXT"))
    other_findings: str | None = declare_option(Option(str, "the report's other findings", "TEXT"))
    impression_addition: str | None = declare_option(Option(str, "an addition to the impression", "TEXT"))
    reader: str | None = declare_option(Option(str, "sign the report; the reading must be confirmed", "NAME"))

    @abstractmethod
    def analyse_case(self, progress: Progress) -> "Reading":
        """Analyse `input_path` and apply the reader's inputs."""

    def create_reading(self, progress: Progress) -> "Reading":
        """Analyse the case, add the free text and, last, the signature."""
        reading = self.analyse_case(progress).with_text(
            indication=self.indication, other_findings=self.other_findings, impression_addition=self.impression_addition
        )
        return reading if self.reader is None else reading.signed_by(self.reader)

    def save_reading(self, reading: "Reading") -> Path:
        """Write the result directory, and return the path of the report."""
        return reading.save(self.output_directory, identify=not self.no_identification, dicom=self.write_dicom)


@dataclass(frozen=True, kw_only=True)
class CtCaseOptions(CaseOptions, ABC):
    input_path: Path = declare_option(
        Option(Path, "DICOM directory or file, NRRD, NIfTI, MetaImage or ZIP", "INPUT", is_positional=True), MISSING
    )
    series: str | None = declare_option(Option(str, "of several DICOM series: its number, UID or description", "NAME"))
    overrides: ScanOverrideOptions = declare_group(ScanOverrideOptions, "answers to a failed scan check")

    def read_input_ct(self, progress: Progress = ignore_progress) -> "Volume":
        progress(0, "Reading the scan")
        return lesioncad.read_ct(self.input_path, self.series, **asdict(self.overrides))


def validate_output_directory(output_directory: Path) -> None:
    """Raise InputError if `output_directory` is a file or lies below one. Call this before the analysis."""
    existing_path = next(path for path in (output_directory, *output_directory.absolute().parents) if path.exists())
    if not existing_path.is_dir():
        raise InputError(f"{existing_path} is a file. Give a directory after -o.")


def run_single_case(options: CaseOptions) -> int:
    """Analyse and save one case, print its impression, and return the exit status."""
    from lesioncad.export.existing_result import validate_deidentified_export  # Not needed for --help.
    from lesioncad.export.writer import DicomExportError

    validate_output_directory(options.output_directory)
    if options.no_identification:
        validate_deidentified_export(options.output_directory)
    dicom_error = None
    with open_terminal_progress() as progress:
        reading = options.create_reading(progress)
        progress(1, "Writing the report")
        try:
            report_path = options.save_reading(reading)
        except DicomExportError as error:
            report_path, dicom_error = error.report_path, error
    (options.output_directory / FINGERPRINT_FILE).unlink(missing_ok=True)
    print(f"{reading.impression}\nReport: {report_path}")
    # Not EXIT_BAD_INPUT, which means that no result.json was written.
    return report_error(str(dicom_error), EXIT_FAILED) if dicom_error else EXIT_SUCCESS
