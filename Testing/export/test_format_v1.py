"""Result and model directories that release 0.1.0 wrote load to the same values and advice."""

import json
from functools import cache

import msgspec
import pytest

import lesioncad
from lesioncad.export.chest import read_chest
from lesioncad.export.liver import read_liver
from lesioncad.export.thyroid import read_thyroid
from lesioncad.liver.findings import LiverFindings
from lesioncad.liver.review import LiverReview
from lesioncad.lung import analysis as lung_analysis
from lesioncad.lung.findings import ChestResult
from lesioncad.lung.review import ChestReview
from lesioncad.models.card import ModelCard
from lesioncad.models.store import ModelStore
from lesioncad.thyroid import analysis as thyroid_analysis
from lesioncad.thyroid.advice import compute_thyroid_advice
from lesioncad.thyroid.findings import ThyroidNodule, ThyroidResult
from lesioncad.thyroid.review import Review
from Testing.helpers.stored_format import (
    FORMAT_V1_DIRECTORY,
    assert_contains,
    assert_same_advice,
    copy_fixture,
    flatten_json,
    list_schema,
    load_json,
)

READERS = {"chest": read_chest, "liver": read_liver, "thyroid": read_thyroid}
CT_RESULTS = ["chest", "chest-prior", "liver", "liver-prior"]
MODEL_DIRECTORY = FORMAT_V1_DIRECTORY / "models"


@cache
def load_reading(name):
    load = lesioncad.load_chest if name.startswith("chest") else lesioncad.load_liver
    reading = load(FORMAT_V1_DIRECTORY / name, FORMAT_V1_DIRECTORY / "scans" / f"{name}.nrrd")
    return reading if name.endswith("-prior") else reading.compared_with(load_reading(f"{name}-prior"))


def load_thyroid_image():
    return lesioncad.read_ultrasound(FORMAT_V1_DIRECTORY / "scans" / "thyroid.png")


def list_missing_paths(actual, expected):
    actual_paths = flatten_json(actual)
    return [path for path in flatten_json(expected) if not any(item.startswith(path) for item in actual_paths)]


@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("chest", (ChestResult, ChestReview)),
        ("liver", (LiverFindings, LiverReview)),
        ("thyroid", (ThyroidResult, Review)),
        ("card", (ModelCard,)),
    ],
)
def test_no_stored_field_or_enum_value_is_renamed(name, types):
    for expected, stored_type in zip(load_json("schema.json")[name], types, strict=True):
        assert set(expected) - set(list_schema(stored_type)) == set()


@pytest.mark.parametrize("name", [*CT_RESULTS, "thyroid"])
def test_every_stored_value_is_read(name):
    record = load_json(f"{name}/result.json")
    result, review = READERS[name.removesuffix("-prior")](FORMAT_V1_DIRECTORY / name)
    findings = result.findings if name.startswith("liver") else result
    lesions = findings.lesions if name.startswith("liver") else findings.nodules
    assert_contains(review, record["review"])
    assert_contains(lesions, [lesion["findings"] for lesion in record["lesions"]])
    assert_contains(findings.study, record["study"])
    assert_contains(findings.cards, record["models"])
    if name.startswith("chest"):
        assert_contains(findings.notes, record["scan"])
    if name.startswith("liver"):
        assert_contains(vars(findings.liver) | {"volume_ml": findings.liver.volume_ml}, record["liver"])


@pytest.mark.parametrize("name", CT_RESULTS)
def test_ct_result_gives_its_stored_advice_and_is_saved_with_every_key(name, tmp_path):
    load_reading(name).save(tmp_path)
    actual, expected = json.loads((tmp_path / "result.json").read_bytes()), load_json(f"{name}/result.json")
    assert actual.keys() >= expected.keys()
    for key in ("generator", "impression", "study", "prior_study"):  # The studies are now those of the NRRD files.
        if isinstance(value := expected.pop(key), dict):
            assert actual[key].keys() >= value.keys()
    if name.startswith("chest"):  # Loading keeps one review for each saved nodule, and a rejected one is not saved.
        for label, nodule_review in expected["review"].pop("nodules").items():
            if nodule_review["accepted"] is not False:
                assert_contains(actual["review"]["nodules"][label], nodule_review)
    assert_same_advice(actual, expected)


def test_slow_growth_keeps_stored_nodule_at_lung_rads_4b():
    assert load_reading("chest").advice.get_nodule_advice(1).lung_rads.category == "4B"


def test_thyroid_result_gives_its_stored_advice():
    record = load_json("thyroid/result.json")
    result, review = read_thyroid(FORMAT_V1_DIRECTORY / "thyroid")
    other_views = [msgspec.convert(item["findings"], ThyroidNodule) for item in record["other_images"]]
    (advice,) = compute_thyroid_advice([*result.nodules, *other_views], review).nodules
    assert_same_advice(advice, record["lesions"][0]["advice"])


def test_thyroid_result_is_saved_with_every_key(tmp_path):
    image, (result, review) = load_thyroid_image(), read_thyroid(FORMAT_V1_DIRECTORY / "thyroid")
    reading = lesioncad.ThyroidReading(image, result)
    views = {1: review.get_lesion_review(1), 2: review.get_lesion_review(3)}
    reading.with_image(reading).reviewed(Review(views)).save(tmp_path)
    actual, expected = json.loads((tmp_path / "result.json").read_bytes()), load_json("thyroid/result.json")
    assert actual.keys() >= expected.keys()
    assert list_missing_paths(actual["lesions"], expected["lesions"]) == []
    assert actual["other_images"][0].keys() >= expected["other_images"][0].keys()


@pytest.mark.parametrize("name", CT_RESULTS)
def test_csv_keeps_every_column(name, tmp_path):
    load_reading(name).save(tmp_path)
    actual, expected = (
        set((directory / "lesions.csv").read_text("utf-8-sig").splitlines()[0].split(","))
        for directory in (tmp_path, FORMAT_V1_DIRECTORY / name)
    )
    assert expected - actual == set()


@pytest.mark.parametrize("name", READERS)
def test_unknown_review_key_is_rejected_unless_it_is_null(name, tmp_path):
    directory, record = copy_fixture(name, tmp_path), load_json(f"{name}/result.json")
    _, expected = READERS[name](directory)
    lesion_review = record["review"]["lesions" if name == "liver" else "nodules"]["2"]
    lesion_review["future_field"] = None
    (directory / "result.json").write_text(json.dumps(record))
    assert READERS[name](directory)[1] == expected
    lesion_review["future_field"] = True
    (directory / "result.json").write_text(json.dumps(record))
    with pytest.raises(lesioncad.InputError, match="unknown key 'future_field'"):
        READERS[name](directory)


@pytest.mark.parametrize("name", sorted(path.name for path in MODEL_DIRECTORY.iterdir()))
def test_every_value_of_model_card_is_read(name):
    assert_contains(ModelStore(MODEL_DIRECTORY).load_card(name), load_json(f"models/{name}/card.json"))


@pytest.mark.parametrize("classifier", ["auto", "snp"])
def test_stored_lung_models_give_their_stored_predictions(classifier):
    reading = load_reading("chest")
    nodule = lung_analysis.characterise_nodule(
        reading.ct, reading.result.masks[0], 1, classifier, ModelStore(MODEL_DIRECTORY)
    )
    assert_same_advice(nodule, load_json("predictions.json")["chest"][classifier])


def test_stored_thyroid_models_give_their_stored_predictions():
    mask = read_thyroid(FORMAT_V1_DIRECTORY / "thyroid")[0].masks[0]
    nodule = thyroid_analysis.characterise_thyroid_nodule(
        load_thyroid_image(), mask, models=ModelStore(MODEL_DIRECTORY)
    )
    assert_same_advice(nodule, load_json("predictions.json")["thyroid"])
