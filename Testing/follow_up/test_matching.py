import numpy as np

from lesioncad.follow_up.matching import MatchCorrection, Presence, match_lesions
from Testing.helpers.findings import make_alignment, make_lesion


def list_match_tuples(*arguments):
    return [(match.label, match.prior_label, match.presence) for match in match_lesions(*arguments)]


def test_lesions_match_through_the_alignment_one_to_one():
    current = [make_lesion(1, 8, (0, 0, 0)), make_lesion(2, 8, (9, 0, 0))]
    prior = [make_lesion(5, 8, (42, 0, 0)), make_lesion(6, 8, (0, 0, 0))]
    matches = match_lesions(current, prior, make_alignment((40, 0, 0)))
    assert list_match_tuples(current, prior, make_alignment((40, 0, 0))) == [
        (1, 5, Presence.BOTH),
        (2, None, "new"),
        (None, 6, "gone"),
    ]
    np.testing.assert_allclose([matches[1].prior_centre_lps_mm, matches[2].centre_lps_mm], [(49, 0, 0), (-40, 0, 0)])


def test_the_match_radius_is_ten_millimetres_beyond_the_larger_radius():
    assert [
        list_match_tuples([make_lesion(1, 6, (x, 0, 0))], [make_lesion(1, 20, (0, 0, 0))], make_alignment())[0][1]
        for x in (19.9, 20.1)
    ] == [
        1,
        None,
    ]


def test_size_decides_between_close_neighbours():
    prior = [make_lesion(1, 4, (-5, 0, 0)), make_lesion(2, 9, (6, 0, 0))]
    assert list_match_tuples([make_lesion(1, 9, (0, 0, 0))], prior, make_alignment())[0] == (1, 2, Presence.BOTH)


def test_a_lesion_beyond_the_other_scan_is_neither_new_nor_gone():
    high = [make_lesion(1, 8, (0, 0, 48))]
    assert list_match_tuples(high, [], make_alignment(prior_height_mm=100)) == [(1, None, Presence.NOT_COVERED)]
    assert list_match_tuples([], high, make_alignment(height_mm=100)) == [(None, 1, Presence.NOT_COVERED)]


def test_lesions_that_merge_or_split_are_neither_new_nor_gone():
    two, one = [make_lesion(1, 20, (-8, 0, 0)), make_lesion(2, 15, (12, 0, 0))], [make_lesion(1, 45, (0, 0, 0))]
    assert list_match_tuples(one, two, make_alignment())[1] == (None, 2, Presence.CONFLUENT)
    assert list_match_tuples(two, one, make_alignment())[1] == (2, None, Presence.CONFLUENT)


def test_corrections_win_and_the_last_one_holds():
    both = [make_lesion(1, 8), make_lesion(2, 8)]
    assert list_match_tuples(both, both, make_alignment(), [MatchCorrection(1, None)]) == [
        (1, None, "new"),
        (2, 2, Presence.BOTH),
        (None, 1, "gone"),
    ]
    contradicted = match_lesions(both, both, make_alignment(), [MatchCorrection(2, 2), MatchCorrection(1, 2)])
    assert [(match.label, match.prior_label) for match in contradicted] == [(1, 2), (2, None), (None, 1)]


def test_a_correction_that_names_a_removed_lesion_is_ignored():
    one = [make_lesion(1, 8)]
    assert list_match_tuples(one, one, make_alignment(), [MatchCorrection(1, 9), MatchCorrection(9, 1)]) == [
        (1, 1, Presence.BOTH)
    ]


def test_two_empty_scans_have_no_matches():
    assert match_lesions([], [], make_alignment()) == ()
