"""The translation template, and the translation of messages that were formatted outside Slicer."""

import re
from functools import cache

import pytest
import slicer

from lesioncad.slicer_common.translation import messages
from lesioncad.slicer_common.translation.extraction import MESSAGE_CONTEXT
from Testing.slicer_host.user import PanelDriver
from Testing.slicer_modules.nodule_cases import create_detected_case
from Utilities import translation_template

collect_messages = cache(translation_template.collect_messages)


@pytest.fixture
def upper_case_translation(monkeypatch):
    """A language in which every message of the template is in upper case."""
    templates = collect_messages()[MESSAGE_CONTEXT]
    monkeypatch.setattr(slicer.app, "applicationLocaleName", "de_DE")
    translator = messages.MessageTranslator({template: template.upper() for template in templates})
    monkeypatch.setattr(messages, "_loadTranslator", lambda: translator)
    messages.translateMessage.cache_clear()
    yield
    messages.translateMessage.cache_clear()


@pytest.mark.parametrize(
    ("context", "text"),
    [
        ("NoduleCAD", "Add by click"),
        ("NoduleCADLib.widget", "Find nodules"),
        ("widgets.actions", "Cancelled."),
        (MESSAGE_CONTEXT, "Writing the report"),
        (MESSAGE_CONTEXT, "part-solid"),
    ],
)
def test_template_has_text_in_context_that_slicer_uses(context, text):
    assert text in collect_messages()[context]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Solid, over 8 mm. Unknown sentence.", "Solide, über 8 mm. Unknown sentence."),
        ("CT in 3 months for nodule 12", "Für Herd 12: CT in 3 Monaten"),
        ("Size 4.5 mm", "Size 4.5 mm"),
    ],
)
def test_values_are_kept_and_invalid_translation_is_ignored(text, expected):
    translations = {
        "solid": "solide",
        "over {0} mm": "über {0} mm",
        "nodule {0}": "Herd {0}",
        "CT in {0} months for {1}": "für {1}: CT in {0} Monaten",
        "Size {0} mm": "Größe mm",
    }
    assert messages.MessageTranslator(translations).translateText(text) == expected


@pytest.mark.usefixtures("upper_case_translation")
def test_panel_translates_advice_but_not_impression():
    user = PanelDriver("NoduleCAD")
    create_detected_case(user, partly_covered=True)
    user.select_option(user.ui.settingBox, "Screening (Lung-RADS v2022)")
    user.select_row(0)
    ui = user.ui
    text = "\n".join(label.text for label in (ui.countLabel, ui.assessmentLabel, ui.reasonsLabel, ui.limitsLabel))
    assert "15 MM" in text.upper()
    assert set(re.findall(r"[a-z]{3,}", text)) == set(), text
    assert ui.impressionLabel.text == user.logic.impression(user.panel.case)
