import pytest

from lesioncad.cli.review_options import build_review
from lesioncad.errors import InputError
from lesioncad.lung.review import ChestReview


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"nodules": {"1": {"slow_growth": true}, "1": {"lobe": "left upper"}}}', "lesion 1 more than once"),
        ('{"nodules": {"1": {"accepted": true, "accepted": false}}}', "'accepted' more than once"),
        ('{"setting": "screening", "setting": "incidental"}', "'setting' more than once"),
        ('{"nodules": {"1": {"slow_growth": true}, "01": {}}}', r"review\.json"),
    ],
)
def test_duplicate_key_is_rejected(text, message, tmp_path):
    (path := tmp_path / "review.json").write_text(text)
    with pytest.raises(InputError, match=message):
        build_review(ChestReview, path, {})
