import unicodedata
from dataclasses import replace

import pypdf
import pytest

from lesioncad.export.chest import build_chest_bundle
from lesioncad.export.writer import write_bundle
from lesioncad.report.free_text import FreeText
from lesioncad.report.signature import create_signature


def write_pdf_pages(bundle, directory, **options):
    write_bundle(bundle, directory, **options)
    return [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(directory / "report.pdf").pages]


def build_bundle_for_patient(chest, patient_name):
    ct, result = chest
    return build_chest_bundle(ct, replace(result, study=replace(result.study, patient_name=patient_name)))


def test_first_page_has_whole_impression_and_every_page_names_patient(bundle, tmp_path):
    pages = write_pdf_pages(bundle, tmp_path)
    assert " ".join(bundle.impression.split()) in pages[0]
    assert "Not signed." in pages[0]
    assert pages[1].startswith("Appendix")
    assert all("Müller, Anna | P-4711" in page for page in pages)


@pytest.mark.parametrize("name", ["山田髙橋", "王小明", "홍길동", "Иванова", "Nguyễn", "Παππάς", "כהן", "محمد"])
def test_name_in_another_script_is_printed(name, chest, tmp_path):
    first_page = unicodedata.normalize("NFKC", write_pdf_pages(build_bundle_for_patient(chest, name), tmp_path)[0])
    assert set(name) <= set(first_page)
    assert "code points" not in first_page


def test_character_without_font_is_printed_as_code_point_with_notice(chest, tmp_path, caplog):
    first_page = write_pdf_pages(build_bundle_for_patient(chest, "A\U00050000\x01\udc80山"), tmp_path)[0]
    assert "A[U+50000]" in first_page
    assert "山" in first_page
    assert all("printed as code points" in text for text in (first_page, caplog.text))


def test_markup_in_free_text_stays_text(chest, tmp_path):
    text = '#panic("x") *a* $b$ <c> @d \\ // e ]'
    bundle = replace(build_chest_bundle(*chest), free_text=FreeText(text, text, text))
    assert write_pdf_pages(bundle, tmp_path)[0].count(text) == 3


def test_deidentified_pdf_has_no_name_date_or_free_text(bundle, tmp_path):
    signature = create_signature("Dr Reader", is_provisional=False)
    bundle = replace(bundle, free_text=FreeText("Anna coughs"), signature=signature)
    text = " ".join(write_pdf_pages(bundle, tmp_path, include_identifiers=False))
    reader = pypdf.PdfReader(tmp_path / "report.pdf")
    metadata = f"{reader.metadata} {reader.xmp_metadata.stream.get_data().decode()}"
    for identifier in ("Anna", "P-4711", "2024-01-31", "Dr Reader", f"{signature.signed_at:%Y-%m-%d}"):
        assert identifier not in text + metadata + (tmp_path / "result.json").read_text("utf-8")
    assert reader.metadata.creation_date is None
    assert "Free text withheld" in text


def test_edited_pdf_is_backed_up(chest, tmp_path):
    bundle = build_chest_bundle(*chest)
    write_bundle(bundle, tmp_path)
    (tmp_path / "report.pdf").write_bytes(b"annotated")
    write_bundle(bundle, tmp_path)
    assert (tmp_path / "previous-1" / "report.pdf").read_bytes() == b"annotated"
