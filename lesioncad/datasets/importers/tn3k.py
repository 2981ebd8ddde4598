"""TN3K (Gong et al. 2021): `trainval-image`, `trainval-mask`, `test-image` and `test-mask`."""

import csv
from pathlib import Path

from scipy import ndimage

from lesioncad.datasets.importers.ultrasound import add_ultrasound_image, select_disjoint_nodules
from lesioncad.datasets.importers.writer import DatasetWriter, build_identity_columns, find_files
from lesioncad.errors import InputError
from lesioncad.io.ultrasound import read_ultrasound

CREDIT = "TN3K (Gong et al. 2021)"
# Keep the published split: patients are not identified, so another split could put one in both sets.
_SPLITS = {"trainval": "train", "test": "val"}
_DIAGNOSES = {"0": "benign", "1": "malignant"}


def import_dataset(source_directory: Path, writer: DatasetWriter) -> None:
    images = [(subset, file) for subset in _SPLITS for file in find_files(source_directory, f"{subset}-image/*.jpg")]
    if not images:
        raise InputError(f"{source_directory} holds no trainval-image or test-image. Give TN3K's directory.")
    diagnoses = {
        (subset, name): diagnosis
        for subset in _SPLITS
        for name, diagnosis in _read_diagnoses(source_directory, subset).items()
    }
    for subset, image in writer.iterate_with_progress(images):
        name = f"{subset}-{image.stem}"
        with writer.skip_on_input_error(f"{image.parent.name}/{image.name}"):
            # The masks are JPEG, with grey noise around their edges.
            mask = read_ultrasound(image.parents[1] / f"{subset}-mask" / image.name).get_frame() > 127
            if mask.shape != read_ultrasound(image).get_frame().shape:
                raise InputError("Its mask differs from it in size. Download both again.")
            labels, count = ndimage.label(mask)
            nodules = select_disjoint_nodules([labels == label for label in range(1, count + 1)])
            # A diagnosis applies to the image, so it is ambiguous if there are several nodules.
            biopsy = diagnoses.get((subset, image.name), "") if len(nodules) == 1 else ""
            add_ultrasound_image(
                writer, build_identity_columns(name, name, _SPLITS[subset]), image, nodules, {"biopsy": biopsy}
            )


def _read_diagnoses(source_directory: Path, subset: str) -> dict[str, str]:
    """Read `label4<subset>.csv`, which has no header and is published separately from the images."""
    lines = [
        line
        for file in find_files(source_directory, f"label4{subset}.csv")
        for line in file.read_text("utf-8-sig").split()
    ]
    return {cells[0]: _DIAGNOSES.get(cells[-1], "") for cells in csv.reader(lines)}
