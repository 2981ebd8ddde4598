"""Worker tasks for tests."""

import errno
import importlib
import os
import sys
import time
from pathlib import Path
from unittest import mock

from lesioncad.errors import InputError
from lesioncad.images.measurements import get_slice_thickness_mm
from lesioncad.images.volume import crop_to_bounding_box
from lesioncad.liver.analysis import measure_liver
from lesioncad.lung import analysis as lung
from lesioncad.lung.detection.candidates import Candidate, CandidateDetections
from lesioncad.lung.findings import ChestFindings, Method, ScanNotes, SpiculationClassifier
from lesioncad.worker import dependencies
from lesioncad.worker.common_tasks import deidentify_findings
from lesioncad.worker.segmentation_data import build_segmentation_update
from Testing.helpers.geometry import create_ellipsoid_mask

# The worker adds only the outermost task's directory, and `run_with_fixed_candidates` receives NoduleCAD's tasks.
sys.path.append(str(Path(__file__).parents[2] / "NoduleCAD"))


def measure_reference_liver(_progress, scan, liver_mask, tumour_masks):
    """Measure the phantom's masks instead of running the network."""
    result = measure_liver(scan.ct, liver_mask, dict(enumerate(tumour_masks, 2)))
    return build_segmentation_update(scan, deidentify_findings(result.findings), dict(result.get_labelled_masks()))


def segment_reference_liver(progress, scan, liver_mask, tumour_masks):
    """Return what `segmentLiver` does, for the given masks and without Couinaud segments."""
    return measure_reference_liver(progress, scan, liver_mask, tumour_masks), {}


def segment_fixed_liver(progress, scan, _model_directory, _crf):
    """Replace `segmentLiver` in tests that do not depend on the network."""
    liver = crop_to_bounding_box(
        create_ellipsoid_mask(scan.grid.crop_to_box((slice(40, 60), slice(50, 70), slice(30, 50))), (-88, -6, -35), 30)
    )
    return segment_reference_liver(progress, scan, liver, [])


def get_world_volume(_progress, scan):
    return scan.ct.replace_voxels(scan.ct.voxels_kji)


def get_study_fields(_progress, scan):
    return vars(scan.study)


def echo_value(_progress, value):
    print("A library's output must not corrupt the reply.")
    return value


def block_indefinitely(progress):
    progress(0.5, "Working")
    time.sleep(600)


def raise_key_error(_progress, text):
    raise KeyError(text)


def detect_reference_nodules(_progress, scan, masks, scores, partly_covered):
    """Simulate a detection that finds `masks` with `scores`, at a default threshold of 0.437."""
    labelled = dict(enumerate(masks, 1))
    nodules = tuple(
        lung.characterise_nodule(scan.ct, mask, label, detection_score=score)
        for (label, mask), score in zip(labelled.items(), scores, strict=True)
    )
    notes = ScanNotes(get_slice_thickness_mm(scan.ct), partly_covered, 0.437)
    cards = lung.load_lung_model_cards(Method.MEM, SpiculationClassifier.AUTO)
    return build_segmentation_update(scan, ChestFindings(nodules, scan.study, notes, cards=cards), labelled)


def run_with_fixed_candidates(progress, scores_by_point, task, *args):
    """Run a task with a detector that proposes these points."""
    detections = CandidateDetections(
        tuple(Candidate(*item) for item in scores_by_point.items()), 0.5, lungs_partly_covered=False
    )
    with mock.patch.object(lung, "find_candidates", return_value=detections):
        return task(progress, *args)


def get_environment_variable(_progress, name):
    return os.environ.get(name)


def load_model_with(_progress, import_name):
    """Import a package inside a model reader, which reports any failure as the model file's."""
    try:
        importlib.import_module(import_name)
    except Exception as error:
        raise InputError("The model file cannot be used.") from error


def install_read_only(progress, *args):
    """Run the installer with a read-only PIP_TARGET. File modes would not restrict a test that runs as root."""

    def deny_mkdir(event, arguments):
        if event == "os.mkdir" and str(arguments[0]).startswith(os.environ["PIP_TARGET"]):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), arguments[0])

    sys.addaudithook(deny_mkdir)
    dependencies.install_packages(progress, *args)


def get_scan_digest(_progress, scan):
    return scan.digest
