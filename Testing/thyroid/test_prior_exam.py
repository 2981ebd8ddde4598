from lesioncad.follow_up.history import History, Measurement, Visit
from lesioncad.images.study import Study
from lesioncad.thyroid.follow_up import PriorExam, attach_prior_exam, compare_with_prior
from lesioncad.thyroid.measurement.size import ThyroidNoduleSize
from lesioncad.thyroid.review import NoduleReview, PriorNodule, Review

PRIOR_NODULE = PriorNodule(1, axes_mm=(23, 17, 11))


def describe_change(axes_mm, history=None):
    size = ThyroidNoduleSize("", max(axes_mm), False, axes_mm)
    return compare_with_prior(NoduleReview(), PRIOR_NODULE, size, None, history).text


def test_slow_growth_is_reported_against_the_first_exam():
    history = History()
    for axes_mm in ((20, 15, 10), PRIOR_NODULE.axes_mm):
        history = history.append_visit(Visit(), {1: Measurement(axes_mm, 1000)}, {1: 1})
    assert describe_change((26, 19, 12), history) == (
        "No significant growth (prior 23 x 17 x 11 mm, volume +38%). "
        "Significant growth since it was first measured (20 x 15 x 10 mm, volume +98%)."
    )
    assert "first measured" not in describe_change((23, 17, 11), history)


def test_fractional_axes_are_printed_as_compared():
    assert "(prior 23 x 17 x 11 mm, now 23.4 x 17 x 11 mm, volume +2%)" in describe_change((23.44, 17, 11))


def test_only_a_new_comparison_withdraws_the_confirmation():
    prior = PriorExam(Study(), (PRIOR_NODULE,))
    assert not attach_prior_exam(Review(confirmed=True), prior, [Study()]).confirmed
    assert attach_prior_exam(Review(confirmed=True, prior_nodules=prior.nodules), prior, [Study()]).confirmed
