"""Digests of everything that a result depends on, which distinguish a finished case from an outdated one."""

import glob
import hashlib
import re
from itertools import filterfalse
from pathlib import Path

from lesioncad import __version__
from lesioncad.cli.case_options import CaseOptions, CtCaseOptions
from lesioncad.cli.options import iterate_values
from lesioncad.export.bundle import DICOM_FILES, PDF_REPORT_FILE, RESULT_FILE, SEGMENTATION_FILE
from lesioncad.models.card import CARD_FILE, NETWORK_FILE, PARAMETERS_FILE
from lesioncad.models.store import SHIPPED_MODEL_DIRECTORY

_SELF_CONTAINED_SUFFIXES = (".nrrd", ".nii", ".gz", ".mha", ".json")
_DETACHED_HEADER_SUFFIXES = (".nhdr", ".mhd")
_OUTPUT_IMAGES = (SEGMENTATION_FILE, PDF_REPORT_FILE, *DICOM_FILES)


def compute_software_fingerprint(model_directory: Path | None) -> str:
    """Return a digest of the version and the models' contents."""
    digest = hashlib.sha256(__version__.encode())
    for directory in filter(None, (SHIPPED_MODEL_DIRECTORY, model_directory)):
        for path in sorted(directory.glob("*/*")):
            if path.name in (CARD_FILE, NETWORK_FILE, PARAMETERS_FILE):
                digest.update(path.read_bytes())
    return digest.hexdigest()


def compute_case_fingerprint(options: CaseOptions, software_fingerprint: str) -> str:
    """Return a digest of `options` and of the name, size and modification time of each file that they refer to."""
    digest = hashlib.sha256(f"{software_fingerprint} {options.task}".encode())
    is_ct = isinstance(options, CtCaseOptions)
    for name, value in iterate_values(options):
        if name in ("output_directory", "model_directory"):
            continue
        digest.update(f"{name}={value!a}".encode())
        if isinstance(value, Path):
            paths = [value / RESULT_FILE] if name == "prior_result" else _list_input_files(value, is_ct)
            for path in filter(Path.is_file, paths):
                status = path.stat()
                digest.update(f"{path.name!a} {status.st_size} {status.st_mtime_ns}".encode())
    return digest.hexdigest()


def _list_input_files(path: Path, is_ct: bool) -> list[Path]:
    if path.is_dir() or path.name.upper() == "DICOMDIR":
        paths = (path if path.is_dir() else path.parent).rglob("*")
    elif path.suffix.lower() in _DETACHED_HEADER_SUFFIXES:
        paths = path.parent.glob(f"{glob.escape(path.stem)}.*")
    elif is_ct and path.suffix.lower() not in _SELF_CONTAINED_SUFFIXES:
        paths = path.parent.glob("*")  # One DICOM slice selects its whole series.
    else:
        return [path]
    return sorted(filterfalse(_is_output_file, paths))


def _is_output_file(path: Path) -> bool:
    """Return whether `path` may be a result. The output directory may be inside the input directory."""
    return (
        path.name.startswith(".")
        or path.suffix in (".csv", ".html", ".json")
        or re.sub(r"-\d+\.", ".", path.name) in _OUTPUT_IMAGES
    )
