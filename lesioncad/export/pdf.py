"""The PDF report, typeset by Typst.

The report reaches the template as JSON strings, which Typst never parses as markup. The PDF/UA standard makes a
missing glyph an error, so no character is printed as a box.
"""

import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, cast

import typst

from lesioncad.export.document import PrintedReport

_REPORT_DIRECTORY = Path(__file__).parents[1] / "report"
_GLYPH_TEST_SOURCE = b'#set document(title: "Glyph test")\n#sys.inputs.text'
_CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ufeff\ufffe\uffff]")
_NON_ASCII_CHARACTERS = re.compile("[^\x00-\x7f]")
_CODE_POINT_NOTICE = "Characters without an installed font are printed as code points. report.html has them."
_logger = logging.getLogger(__name__)


def render_pdf_report(report: PrintedReport) -> bytes:
    """Return the PDF. Its metadata has the report's title, and neither a name nor a date."""
    content = _map_strings(asdict(report), _sanitise_text)
    for include_system_fonts in (False, True):  # Listing the system's fonts is slow, and rarely needed.
        with suppress(typst.TypstError):
            return _compile_report(content, include_system_fonts)
    characters = set(_NON_ASCII_CHARACTERS.findall(json.dumps(content, ensure_ascii=False)))
    code_points = {ord(character): f"[U+{ord(character):04X}]" for character in characters if not _has_glyph(character)}
    content = _map_strings(content, lambda text: text.translate(code_points))
    pdf = _compile_report(content | {"font_notice": _CODE_POINT_NOTICE}, include_system_fonts=True)
    _logger.warning("report.pdf: %s", _CODE_POINT_NOTICE)
    return pdf


def _sanitise_text(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(" ", text.encode(errors="replace").decode())


def _map_strings(value: Any, transform: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_strings(item, transform) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, transform) for item in value]
    return transform(value) if isinstance(value, str) else value


def _compile_report(content: dict[str, Any], include_system_fonts: bool) -> bytes:
    template = (_REPORT_DIRECTORY / "templates" / "report.typ").read_bytes()
    return _compile_source(template, {"report": json.dumps(content)}, include_system_fonts)


def _has_glyph(character: str) -> bool:
    try:
        _compile_source(_GLYPH_TEST_SOURCE, {"text": character}, include_system_fonts=True)
    except typst.TypstError:
        return False
    return True


def _compile_source(source: bytes, inputs: dict[str, str], include_system_fonts: bool) -> bytes:
    compiler = typst.Compiler(source, font_paths=_load_fonts(include_system_fonts), sys_inputs=inputs)
    return cast("bytes", compiler.compile(format="pdf", pdf_standards="ua-1"))


@cache
def _load_fonts(include_system_fonts: bool) -> typst.Fonts:
    return typst.Fonts(include_system_fonts=include_system_fonts, font_paths=[str(_REPORT_DIRECTORY / "fonts")])
