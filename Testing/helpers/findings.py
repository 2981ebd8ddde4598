"""Findings with given sizes, for testing advice without a scan."""

import math
from datetime import date, timedelta

import numpy as np

from lesioncad.follow_up.alignment import Alignment, ScanExtent
from lesioncad.follow_up.changes import Prior
from lesioncad.guidelines.nodule import Density, NoduleAppearance
from lesioncad.images.ruler import LesionAxes, Ruler
from lesioncad.images.study import Study
from lesioncad.liver.findings import Liver, LiverFindings, LiverLesion
from lesioncad.liver.review import LiverReview
from lesioncad.lung.findings import AnatomicalPlane, ChestFindings, LungNodule, ScanNotes
from lesioncad.lung.review import ChestReview
from Testing.helpers.geometry import create_scan_grid


def make_appearance(size_mm, density=Density.SOLID, solid_mm=0.0, **overrides):
    return NoduleAppearance(size_mm, size_mm, density, (solid_mm, solid_mm), **overrides)


def make_axes(size_mm):
    return LesionAxes(Ruler((0, 0, 0), (size_mm, 0, 0)), Ruler((0, 0, 0), (0, size_mm, 0)))


def _build_sphere_fields(label, size_mm, centre_lps_mm):
    """Return the fields of a spherical lesion. By default each label has its own position."""
    centre = centre_lps_mm or (50.0 * (label % 5) - 100, 50.0 * (label // 5) - 100, 0.0)
    return {"label": label, "centre_lps_mm": centre, "volume_mm3": math.pi / 6 * size_mm**3, "axes": make_axes(size_mm)}


def make_nodule(label, size_mm, centre_lps_mm=None, **overrides):
    defaults = {"density": Density.SOLID, "mean_hu": 30.0, "spiculation_probability": 0.1}
    return LungNodule(
        **_build_sphere_fields(label, size_mm, centre_lps_mm),
        plane=AnatomicalPlane.AXIAL,
        axial_axes=make_axes(size_mm),
        **defaults | overrides,
    )


def make_lesion(label, size_mm, centre_lps_mm=None, **overrides):
    return LiverLesion(
        **_build_sphere_fields(label, size_mm, centre_lps_mm), **{"greatest_diameter_mm": size_mm} | overrides
    )


def _make_study(day):
    return Study(study_date=None if day is None else date(2024, 1, 1) + timedelta(day))


def make_chest_findings(*nodules, study_day=None, thickness_mm=1.0, searched=True, partly_covered=False):
    notes = ScanNotes(thickness_mm, partly_covered, 0.5) if searched else ScanNotes(thickness_mm)
    return ChestFindings(nodules, _make_study(study_day), notes)


def make_liver_findings(*lesions, study_day=None, thickness_mm=2.5, partial=False):
    return LiverFindings(Liver(1500.0, partial), lesions, _make_study(study_day), thickness_mm)


def make_alignment(shift_lps_mm=(0, 0, 0), height_mm=300, prior_height_mm=300):
    """Return an alignment of two scans centred on the origin, with a constant displacement."""
    current, prior = (
        ScanExtent.from_grid(create_scan_grid((size, 400, 400), (1, 1, 1))) for size in (height_mm, prior_height_mm)
    )
    nodes = ScanExtent.from_grid(create_scan_grid((1, 1, 1)))
    return Alignment(current, prior, nodes, np.array(shift_lps_mm, "<f4").tobytes(), 1.0)


def make_prior(findings, alignment=None, review=None):
    """Return a prior with an identity alignment and an empty review, unless they are given."""
    default_review = LiverReview() if isinstance(findings, LiverFindings) else ChestReview()
    return Prior(findings, alignment or make_alignment(), review or default_review)
