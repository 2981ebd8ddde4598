"""Scans with their results, built from known masks so that no network has to run."""

import json
from dataclasses import replace
from datetime import date
from html.parser import HTMLParser

import numpy as np

from lesioncad.export.writer import write_bundle
from lesioncad.images.study import Study
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.images.volume import crop_to_bounding_box
from lesioncad.liver import analysis as liver_analysis
from lesioncad.lung import analysis as lung_analysis
from lesioncad.lung.findings import ChestResult, ScanNotes
from lesioncad.thyroid import analysis as thyroid_analysis
from lesioncad.thyroid.findings import ThyroidResult
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid

EXAMPLE_STUDY = Study(
    source_name="Müller_scan",
    patient_name="Müller^Anna",
    patient_id="P-4711",
    study_date=date(2024, 1, 31),
    accession_number="A-77812",
    study_uid="1.2.3.4.5.678",
    series_uid="1.2.3.4.5.679",
    series_description="Follow-up Müller",
)
NODULE_DIAMETERS_BY_CENTRE_MM = {(-15, -8, 6): (17, 12, 12), (14, 6, -8): (7, 7, 7), (10, -14, 10): (6, 6, 18)}


def create_chest_scan_and_result(tilt_degrees=0, nodules_mm=NODULE_DIAMETERS_BY_CENTRE_MM, transform_ct=lambda ct: ct):
    """Return a CT and its result: three solid nodules in a block of lung; the third is longest from head to foot."""
    grid = create_scan_grid((24, 70, 80), tilt_degrees=tilt_degrees)
    shapes = [create_ellipsoid_mask(grid, centre, diameters) for centre, diameters in nodules_mm.items()]
    hu = np.where(np.any([shape.voxels_kji for shape in shapes], axis=0), 30, -850)
    hu += np.random.default_rng(0).integers(-20, 20, hu.shape)
    ct = transform_ct(replace(shapes[0].replace_voxels(hu.astype(np.int16)), study=EXAMPLE_STUDY))
    return ct, characterise_chest_masks(ct, tuple(map(crop_to_bounding_box, shapes)))


def characterise_chest_masks(ct, masks):
    nodules = tuple(lung_analysis.characterise_nodule(ct, mask, label) for label, mask in enumerate(masks, 1))
    return ChestResult(nodules, ct.study, ScanNotes(2.0), masks=masks)


def create_liver_scan_and_result(ct, liver_mask, tumour_masks):
    return ct, liver_analysis.measure_liver(ct, liver_mask, dict(enumerate(tumour_masks, 2)))


def create_thyroid_image_and_result(phantom):
    return characterise_thyroid_mask(
        Ultrasound.from_pixels(phantom.frame_yx[None], study=EXAMPLE_STUDY), phantom.mask_yx
    )


def characterise_thyroid_mask(ultrasound, frame_mask):
    mask = ultrasound.create_mask(0, frame_mask)
    return ultrasound, ThyroidResult(
        (thyroid_analysis.characterise_thyroid_nodule(ultrasound, mask),), (mask,), ultrasound.study
    )


class ParsedReport(HTMLParser):
    """The text and the elements of a bundle's report."""

    def __init__(self, bundle, output_directory, **options):
        super().__init__()
        self.text, self.elements = "", []
        self.feed(write_bundle(bundle, output_directory, **options).read_text("utf-8"))
        self.text = " ".join(self.text.split())
        self.result_json = json.loads((output_directory / "result.json").read_bytes())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag != "style":
            self.text += f" {data}"
