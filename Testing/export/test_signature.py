"""Free text and signing, through the API and the command line."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from lesioncad import ChestReading, InputError, load_chest
from lesioncad.cli.main import main
from lesioncad.lung.review import ChestReview, Setting
from Testing.helpers.dicom_files import write_dicom_series


@pytest.fixture
def reading(chest):
    return ChestReading(*chest, ChestReview(Setting.SCREENING, confirmed=True, significant_other_finding=True))


def read_record(directory):
    return json.loads((directory / "result.json").read_bytes())


def test_free_text_explains_modifier_s_and_precedes_recommendation(reading):
    reading = reading.with_text(other_findings="Aortic aneurysm,\n55 mm.").with_text(impression_addition="Phoned.")
    *_, modifier, addition, recommendation = reading.impression.splitlines()
    assert modifier == "Clinically significant other finding (modifier S): Aortic aneurysm, 55 mm."
    assert addition == "Phoned."
    assert recommendation.startswith("Recommendation: ")
    assert "Phoned" not in reading.with_text(impression_addition="").impression


def test_signature_is_written_with_its_time(reading, tmp_path):
    report_path = reading.signed_by(" Dr  <b>Ö</b> ").save(tmp_path)
    signature = read_record(tmp_path)["signature"]
    assert signature["reader"] == "Dr <b>Ö</b>"
    assert abs(datetime.fromisoformat(signature["signed_at"]) - datetime.now(UTC)) < timedelta(minutes=5)
    assert "Signed by Dr &lt;b&gt;Ö&lt;/b&gt; on " in report_path.read_text("utf-8")
    assert reading.signature is None


def test_any_change_withdraws_signature(reading):
    signed = reading.signed_by("Dr A")
    assert signed.with_text(indication="Cough").signature is None
    assert signed.reviewed(ChestReview(Setting.INCIDENTAL, confirmed=True)).signature is None


def test_signature_needs_confirmation_and_name(reading):
    with pytest.raises(InputError, match="provisional"):
        reading.reviewed(ChestReview()).signed_by("Dr A")
    with pytest.raises(InputError, match="name is empty"):
        reading.signed_by(" ")


def test_loaded_reading_keeps_free_text_and_signed_files_are_backed_up(reading, tmp_path):
    reading.with_text(indication="Cough").signed_by("Dr A").save(tmp_path)
    loaded = load_chest(tmp_path, reading.ct)
    assert (loaded.free_text.indication, loaded.signature) == ("Cough", None)
    loaded.save(tmp_path)
    assert read_record(tmp_path / "previous-1")["signature"]["reader"] == "Dr A"


def test_draft_with_free_text_is_backed_up(chest, tmp_path):
    ChestReading(*chest).with_text(other_findings="Effusion").save(tmp_path)
    ChestReading(*chest).save(tmp_path)
    assert read_record(tmp_path / "previous-1")["free_text"]["other_findings"] == "Effusion"


def test_batch_columns_sign_only_confirmed_rows(chest, tmp_path):
    write_dicom_series(tmp_path / "ct", chest[0])
    point = " ".join(map(str, chest[1].nodules[0].centre_lps_mm))
    rows = [f"{name},nodule,ct,mem,{point},{confirm},Dr A,Cough" for name, confirm in (("a", "yes"), ("b", ""))]
    (tmp_path / "cases.csv").write_text("\n".join(["id,task,input,method,point,confirmed,reader,indication", *rows]))
    assert main(["batch", str(tmp_path / "cases.csv"), "-o", str(tmp_path / "out")]) != 0
    record = read_record(tmp_path / "out" / "a")
    assert (record["signature"]["reader"], record["free_text"]["indication"]) == ("Dr A", "Cough")
    assert not (tmp_path / "out" / "b" / "result.json").exists()
    assert "cannot be signed" in (tmp_path / "out" / "summary.csv").read_text("utf-8")
