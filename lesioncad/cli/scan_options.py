"""The options that settle a failed scan check, and those that import a segmentation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lesioncad.cli.argument_types import ChoiceParser, parse_positive_float, parse_positive_int
from lesioncad.cli.options import Option, declare_option, declare_switch
from lesioncad.images.study import NiftiGeometry, PatientAxis


@dataclass(frozen=True, kw_only=True)
class ScanOverrideOptions:
    """Keyword parameters of `read_ct`, by name."""

    nifti_geometry: NiftiGeometry | None = declare_option(
        Option(ChoiceParser(NiftiGeometry), "the part of a contradictory NIfTI header to trust")
    )
    phase: Sequence[int] | None = declare_option(
        Option(parse_positive_int, "one of several interleaved phases", ("NUMBER", "COUNT"), nargs=2)
    )
    spacing_mm: Sequence[float] | None = declare_option(
        Option(parse_positive_float, "the true voxel size in millimetres", ("I", "J", "K"), nargs=3, name="spacing")
    )
    flip: Sequence[PatientAxis] = declare_option(
        Option(ChoiceParser(PatientAxis), "axes along which the header is mirrored", nargs="+", action="extend"), ()
    )
    situs_inversus: bool = declare_switch("the patient's anatomy is mirrored")
    skip_scan_checks: bool = declare_switch("analyse a scan that the checks refuse wrongly; the report says so")


@dataclass(frozen=True, kw_only=True)
class MaskOptions:
    """Keyword parameters of `analyse_chest`, by name."""

    mask: Path | None = declare_option(Option(Path, "measure this NRRD, NIfTI or DICOM SEG segmentation", "FILE"))
    mask_labels: Sequence[str] = declare_option(
        Option(str, "the values or names of its lesions", "LABEL", nargs="+", action="extend", name="mask-label"), ()
    )


@dataclass(frozen=True, kw_only=True)
class LiverMaskOptions(MaskOptions):
    """Keyword parameters of `analyse_liver`, by name."""

    mask_liver_labels: Sequence[str] = declare_option(
        Option(str, "the values or names of its liver", "LABEL", nargs="+", action="extend", name="mask-liver-label"),
        (),
    )
