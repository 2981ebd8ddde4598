import pytest

from lesioncad.errors import InputError
from lesioncad.follow_up.registration import register_scans
from lesioncad.guidelines.recist import ResponseCategory
from lesioncad.liver.advice import compute_liver_advice
from lesioncad.liver.review import LiverReview
from Testing.helpers.findings import make_prior
from Testing.helpers.follow_up_scans import read_reference_liver_findings


def test_repeat_scans_of_one_patient_match_lesion_for_lesion(real_data):
    (prior_ct, prior), (ct, current) = (
        read_reference_liver_findings(real_data, name) for name in ("lits009", "lits010")
    )
    advice = compute_liver_advice(
        current, LiverReview(prior_is_baseline=True), make_prior(prior, register_scans(prior_ct, ct))
    )
    assert len(advice.follow_up.changes) == len(current.lesions) == len(prior.lesions) == 6
    assert all(abs(change.lesion.long_axis_mm - change.prior.long_axis_mm) < 5 for change in advice.follow_up.changes)
    assert advice.recist.response.response is ResponseCategory.STABLE


def test_another_patient_without_a_header_is_rejected(real_data):
    with pytest.raises(InputError, match="could not be aligned"):
        register_scans(*(read_reference_liver_findings(real_data, name)[0] for name in ("lits000", "lits046")))
