"""A confirmed reading becomes provisional when its prior scan changes."""

from Testing.slicer_modules.liver_cases import create_phantom_liver_case


def test_changing_prior_withdraws_confirmation(liver_user):
    logic = liver_user.logic
    prior, case = create_phantom_liver_case(liver_user), create_phantom_liver_case(liver_user)
    changes = {
        "select the prior": lambda: logic.run(logic.setPriorVolume(case, prior.volumeNode)),
        "change its review": lambda: logic.changeLesion(prior, 2, benign=True),
        "remove its lesion": lambda: logic.run(logic.removeLesion(prior, 3)),
        "clear the prior": lambda: logic.run(logic.setPriorVolume(case, None)),
    }
    for description, apply_change in changes.items():
        logic.changeReview(case, confirmed=True)
        liver_user.wait_until_idle()
        assert case.review.confirmed, description
        apply_change()
        assert not case.review.confirmed, description
