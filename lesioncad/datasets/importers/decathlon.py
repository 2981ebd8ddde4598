"""The Medical Segmentation Decathlon (Antonelli et al. 2022): its liver and lung tasks."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from lesioncad.datasets.ground_truth import compute_equivalent_diameter_mm
from lesioncad.datasets.importers.lits import add_liver_case, read_scan_and_labels
from lesioncad.datasets.importers.nodule_crops import add_nodule_crop
from lesioncad.datasets.importers.writer import DatasetWriter, build_identity_columns, find_files
from lesioncad.errors import InputError
from lesioncad.images.masks import iterate_connected_components

CREDIT = "Medical Segmentation Decathlon (Antonelli et al. 2022), CC BY-SA 4.0"
_MIN_NODULE_DIAMETER_MM = 3


@dataclass(frozen=True)
class _TrainingPair:
    image: str
    label: str


@dataclass(frozen=True)
class _TaskDescription:
    name: str
    training: list[_TrainingPair]


def import_dataset(source_directory: Path, writer: DatasetWriter) -> None:
    pairs = []
    for file in find_files(source_directory, "dataset.json"):
        with writer.skip_on_input_error(file.parent.name):
            task = _read_description(file)
            if not (add_case := {"liver": add_liver_case, "lung": _add_lung_case}.get(task.name.lower())):
                raise InputError(f"The task {task.name!r} is neither Liver nor Lung. Give Task03_Liver or Task06_Lung.")
            pairs += [(add_case, file.parent / pair.image, file.parent / pair.label) for pair in task.training]
    if not pairs and not writer.skipped_cases:
        raise InputError(f"{source_directory} holds no dataset.json. Give the directory Task03_Liver or Task06_Lung.")
    for add_case, scan_path, labels_path in writer.iterate_with_progress(pairs):
        with writer.skip_on_input_error(scan_path.name):
            add_case(writer, scan_path.name.split(".")[0], scan_path, labels_path)


def _read_description(file: Path) -> _TaskDescription:
    try:
        return msgspec.json.decode(file.read_bytes(), type=_TaskDescription)
    except msgspec.DecodeError as error:
        raise InputError(f"dataset.json is not the Decathlon's: {error}. Download it again.") from None


def _add_lung_case(writer: DatasetWriter, case_id: str, scan_path: Path, labels_path: Path) -> None:
    """Add nodule crops only: just the cancer is segmented, so these scans cannot supply negatives for detection."""
    ct, truth = read_scan_and_labels(scan_path, labels_path)
    nodule_masks = [
        mask
        for mask in iterate_connected_components(truth.replace_voxels(truth.voxels_kji > 0), fully_connected=True)
        if compute_equivalent_diameter_mm(mask) >= _MIN_NODULE_DIAMETER_MM
    ]
    if not nodule_masks:
        raise InputError("Its labels have no nodule of 3 mm or more. Correct or remove it.")
    for number, mask in enumerate(nodule_masks, 1):
        add_nodule_crop(writer, build_identity_columns(f"{case_id}-{number}", case_id), ct, mask, mask, {"readers": 1})
