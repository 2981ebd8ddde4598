"""Review values that contradict the measurements, through the command line, the API and a stored result."""

import json
from dataclasses import replace

import pytest

import lesioncad as api
from lesioncad.guidelines.nodule import Lobe, LungLaterality
from lesioncad.lung.review import ChestReview, NoduleReview
from lesioncad.phantoms.chest import NODULE_SITES_LPS_MM, PhantomNodule, create_chest_phantom
from Testing.cli.scans import load_result_json, run_cli, write_volume

LEFT_POINT = next(point for point in NODULE_SITES_LPS_MM if point[0] > 0)


@pytest.fixture(scope="module")
def chest_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("chest") / "chest.nrrd"
    write_volume(path, create_chest_phantom([PhantomNodule(LEFT_POINT, 12)]).ct)
    return path


@pytest.fixture(scope="module")
def reading(chest_file):
    return api.analyse_chest(chest_file, [LEFT_POINT], method="mem")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--lobe right-upper --confirmed", "Nodule 1 is in the left lung"),
        ("--density part-solid --solid-part-mm 65", "its solid part cannot be 65 mm"),
    ],
)
def test_command_rejects_value_and_writes_no_result(tmp_path, chest_file, capsys, options, expected):
    assert run_cli("nodule", chest_file, "-o", tmp_path, "--method mem --point", *LEFT_POINT, options) == 2
    assert expected in capsys.readouterr().err
    assert not (tmp_path / "result.json").exists()


def test_api_rejects_lobe_on_wrong_side(reading):
    assert reading.nodules[0].side is LungLaterality.LEFT
    with pytest.raises(api.InputError, match="one of: left upper, left lower"):
        reading.reviewed(ChestReview(nodules={1: NoduleReview(lobe=Lobe.RIGHT_UPPER)}))


def test_stored_wrong_lobe_loads_and_is_exported_as_provisional_until_corrected(tmp_path, chest_file, reading):
    valid = ChestReview(nodules={1: NoduleReview(lobe=Lobe.LEFT_UPPER)}, confirmed=True)
    reading.reviewed(valid).save(tmp_path / "stored")
    stored = load_result_json(tmp_path / "stored")
    stored["review"]["nodules"]["1"]["lobe"] = "right upper"
    (tmp_path / "stored" / "result.json").write_text(json.dumps(stored))

    loaded = api.load_chest(tmp_path / "stored", chest_file)
    assert loaded.review.get_lesion_review(1).lobe is Lobe.RIGHT_UPPER
    report = loaded.save(tmp_path / "exported")
    exported = load_result_json(tmp_path / "exported")
    assert exported["advice"]["provisional"]
    assert exported["lesions"][0]["lobe"] == "left lower"  # The automatic proposal.
    assert "right upper lobe" not in report.read_text("utf-8")
    assert not loaded.reviewed(replace(loaded.review, nodules=valid.nodules)).advice.provisional
