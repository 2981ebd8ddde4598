"""The options for a comparison with a prior CT."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import lesioncad
from lesioncad.cli.argument_types import parse_date
from lesioncad.cli.options import Option, declare_option
from lesioncad.cli.review_options import ReviewOptions
from lesioncad.cli.scan_options import ScanOverrideOptions
from lesioncad.errors import InputError, SeriesSelectionError
from lesioncad.images.volume import Volume


@dataclass(frozen=True, kw_only=True)
class PriorOptions:
    prior: Path | None = declare_option(Option(Path, "an earlier CT of the patient", "INPUT"))
    prior_series: str | None = declare_option(Option(str, "as --series, for the earlier CT", "NAME"))
    prior_result: Path | None = declare_option(
        Option(Path, "the earlier CT's saved result (default: analyse that CT)", "DIR")
    )
    study_date: date | None = declare_option(Option(parse_date, "of this CT (default: its DICOM date)", "YYYY-MM-DD"))
    prior_date: date | None = declare_option(
        Option(parse_date, "of the earlier CT (default: its DICOM date)", "YYYY-MM-DD")
    )

    def __post_init__(self) -> None:
        if not self.prior and (self.prior_series or self.prior_result or self.prior_date):
            raise InputError("A comparison needs the earlier CT itself, to register it. Give it with --prior.")

    def validate_output_directory(self, output_directory: Path) -> None:
        if self.prior_result and self.prior_result.resolve() == output_directory.resolve():
            raise InputError(f"-o and --prior-result are both {output_directory}. Choose another output directory.")

    def build_review_options(self) -> ReviewOptions:
        return {"comparison": {"study_date": self.study_date, "prior_date": self.prior_date}}

    def read_prior_ct(self, current: ScanOverrideOptions) -> Volume | None:
        """Read it with the overrides of its saved result, or else with the `current` ones that concern the patient."""
        from lesioncad.export.result_json import read_result_json  # Not needed for --help.

        overrides: dict[str, Any] = {"situs_inversus": current.situs_inversus}
        if self.prior_result:
            overrides = read_result_json(self.prior_result)["study"].get("overrides", overrides)
        if current.skip_scan_checks:
            overrides["skip_scan_checks"] = True
        try:
            return lesioncad.read_ct(self.prior, self.prior_series, **overrides) if self.prior else None
        except SeriesSelectionError as error:
            raise InputError(f"The earlier CT: {error}\nSelect it with --prior-series.") from error
        except InputError as error:
            raise InputError(f"The earlier CT: {error}") from error
