import pytest

from lesioncad.datasets.labels import parse_biopsy_label, parse_density_label, parse_thyroid_label
from lesioncad.datasets.manifest import DatasetCase
from lesioncad.errors import InputError
from lesioncad.guidelines.nodule import Density


def create_case(**columns):
    return DatasetCase("1", "1", None, None, columns)


@pytest.mark.parametrize(("text", "expected"), [("Benign", False), ("0", False), ("malignant", True), ("1", True)])
def test_lung_and_thyroid_tables_accept_the_same_biopsy_values(text, expected):
    assert parse_biopsy_label(create_case(biopsy=text)).class_label == expected
    assert parse_thyroid_label(create_case(biopsy=text), biopsy_labels=True) is expected


def test_unknown_biopsy_value_is_rejected():
    with pytest.raises(InputError, match="biopsy is '2'"):
        parse_biopsy_label(create_case(biopsy="2"))


@pytest.mark.parametrize(("text", "expected"), [("4a", False), ("4B", True), ("", None)])
def test_4b_is_the_lowest_suspicious_category(text, expected):
    assert parse_thyroid_label(create_case(tirads=text), biopsy_labels=False) is expected


def test_ambiguous_tirads_category_is_rejected():
    with pytest.raises(InputError, match="tirads is '4'"):
        parse_thyroid_label(create_case(tirads="4"), biopsy_labels=False)


@pytest.mark.parametrize(
    ("ratings", "expected"),
    [
        ("1 2 5", Density.GROUND_GLASS),
        ("2 3", Density.PART_SOLID),
        ("3 4", Density.PART_SOLID),
        ("1 4 4", Density.SOLID),
        ("", None),
    ],
)
def test_density_follows_the_median_texture_rating(ratings, expected):
    assert parse_density_label(create_case(texture=ratings)) is expected
