"""One patient ID on the scans of two patients."""

import numpy as np
import pytest

import lesioncad
from lesioncad.images.patient_identity import validate_prior_study, validate_same_exam
from lesioncad.io.dicom.header import read_study_from_files
from Testing.helpers.dicom_files import write_dicom_series

CT = lesioncad.Volume(np.zeros((2, 4, 4)), np.eye(4))
PATIENT = {"PatientBirthDate": "19500102", "PatientSex": "F", "StudyInstanceUID": "1.2.3"}


def read_studies(directory, changed_tags):
    tag_sets = {"first": PATIENT, "second": PATIENT | changed_tags}
    return [read_study_from_files(write_dicom_series(directory / name, CT, **tags)) for name, tags in tag_sets.items()]


@pytest.mark.parametrize(
    ("tags", "attribute"), [({"PatientBirthDate": "19850102"}, "birth date"), ({"PatientSex": "M"}, "sex")]
)
def test_another_birth_date_or_sex_is_rejected(tags, attribute, tmp_path):
    studies = read_studies(tmp_path, tags)
    with pytest.raises(lesioncad.InputError, match=f"{attribute} differs"):
        validate_prior_study(*studies)
    with pytest.raises(lesioncad.InputError, match="another patient"):
        validate_same_exam(studies)


@pytest.mark.parametrize("tags", [{}, {"PatientBirthDate": "", "PatientSex": ""}, {"PatientSex": "O"}])
def test_an_attribute_that_one_header_lacks_is_no_conflict(tags, tmp_path):
    assert validate_prior_study(*read_studies(tmp_path, tags)) is None
