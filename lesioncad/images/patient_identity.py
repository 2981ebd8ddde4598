"""Comparison and removal of the patient identifiers in a `Study`. No error message quotes an identifier."""

from collections.abc import Sequence
from itertools import combinations

from lesioncad.errors import InputError
from lesioncad.images.study import Study


def find_patient_conflict(first: Study, second: Study) -> str | None:
    """Return the name of a patient attribute that both headers contain and that differs, or None.

    Names are compared only if an ID is missing. Birth date and sex are always compared, because IDs can collide
    between sites.
    """
    if first.patient_id and second.patient_id:
        if first.patient_id.strip() != second.patient_id.strip():
            return "ID"
    elif len({_normalise_name(first), _normalise_name(second)} - {()}) > 1:
        return "name"
    if len({first.patient_birth_date, second.patient_birth_date} - {None}) > 1:
        return "birth date"
    return "sex" if {first.patient_sex, second.patient_sex} == {"M", "F"} else None


def validate_prior_study(prior_study: Study, current_study: Study) -> None:
    """Raise `InputError` if the headers are of different patients, or of the same series."""
    if attribute := find_patient_conflict(prior_study, current_study):
        raise InputError(
            f"The prior scan's header names another patient: the patient's {attribute} differs. "
            "Choose a prior CT of the same patient, or correct the header."
        )
    if prior_study.series_uid and prior_study.series_uid == current_study.series_uid:
        raise InputError("The prior and the current scan are the same series. Choose an earlier CT as the prior.")


def validate_same_exam(studies: Sequence[Study]) -> None:
    """Raise `InputError` if two headers differ in patient or study. An image without a header matches any."""
    for first, second in combinations(studies, 2):
        if attribute := find_patient_conflict(first, second):
            raise InputError(
                f"That image is of another patient: the patient's {attribute} differs. Choose a view from this exam."
            )
    if len({study.study_uid for study in studies} - {None}) > 1:
        raise InputError("That image is of another study. Choose a view from this exam.")


def deidentify_study(study: Study) -> Study:
    """Return only the date, the age, the sex and the technical attributes of `study`, which the advice needs."""
    return Study(
        study_date=study.study_date,
        series_number=study.series_number,
        slice_thickness_mm=study.slice_thickness_mm,
        modality=study.modality,
        input_notes=study.input_notes,
        overrides=study.overrides,
        patient_sex=study.patient_sex,
        patient_age_years=study.patient_age_years,
        convolution_kernel=study.convolution_kernel,
    )


def _normalise_name(study: Study) -> tuple[str, ...]:
    return tuple((study.patient_name or "").replace("^", " ").casefold().split())
