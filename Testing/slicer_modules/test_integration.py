"""Slicer's conventions: sample data, help, the subject hierarchy, and the return from Segment Editor."""

from pathlib import Path

import pytest
import slicer

from lesioncad.slicer_common.repository import REPOSITORY_URL
from lesioncad.slicer_common.scene import volumes
from Testing.slicer_host import application, integration
from Testing.slicer_host.user import PanelDriver
from Testing.slicer_modules.conftest import ENTRY_FILES, ROOT
from Testing.slicer_modules.nodule_cases import create_detected_case, get_chest_phantom


def test_sample_data_opens_module_with_its_phantom():
    assert len(integration.sample_sources) == len(ENTRY_FILES)
    assert all(Path(source.thumbnailFileName).is_file() for source in integration.sample_sources.values())
    source = integration.sample_sources["ThyroidUS phantom"]
    source.customDownloader(source)
    assert slicer.app._module == "ThyroidUS"
    assert PanelDriver("ThyroidUS").panel.volumeNode.GetName().startswith("Example")


@pytest.mark.parametrize("name", [file.stem for file in ENTRY_FILES])
def test_help_links_to_existing_pages(name):
    links = getattr(slicer.modules, name.lower()).helpText.split(f'href="{REPOSITORY_URL}/blob/main/')[1:]
    assert [(ROOT / link.partition('"')[0]).is_file() for link in links] == [True, True]


def test_context_menu_analyses_clicked_volume_unless_it_has_findings(monkeypatch):
    user, analysed_volumes = PanelDriver("NoduleCAD"), []
    case = create_detected_case(user)
    other_volume = volumes.addVolumeNode(get_chest_phantom().ct, "Other")

    async def record_volume(volume):
        analysed_volumes.append(volume)

    monkeypatch.setattr(user.logic, "analyseVolume", record_volume)
    handler = slicer.qSlicerSubjectHierarchyPluginHandler
    assert not handler._open_context_menu(case.segmentationNode)
    for volume in (other_volume, case.volumeNode):
        application.select_module(None)
        handler._open_context_menu(volume)["Analyse with NoduleCAD"].trigger()
        user.wait_until_idle()
        assert (slicer.app._module, user.panel.volumeNode) == ("NoduleCAD", volume)
    assert analysed_volumes == [other_volume]


def test_segment_editor_has_button_that_returns_to_module():
    user = PanelDriver("NoduleCAD")
    create_detected_case(user)
    user.select_row(0)
    user.click_widget(user.ui.editButton)
    button = application.get_module_widget("SegmentEditor").layout.itemAt(0).widget()
    assert (button.text, button.isHidden()) == ("Back to NoduleCAD", False)
    button.click()
    assert (slicer.app._module, button.isHidden()) == ("NoduleCAD", True)
