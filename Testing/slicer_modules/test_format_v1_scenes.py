"""Scenes that release 0.1.0 saved open with the same values and advice."""

import json

import pytest
import slicer

from Testing.helpers.stored_format import FORMAT_V1_DIRECTORY, assert_contains, assert_same_advice, load_json
from Testing.slicer_host.user import PanelDriver


def open_scene(module_name):
    """Returns the logic, and each case with its parameters as the file has them."""
    assert slicer.mrmlScene.ReadFromMRB(str(FORMAT_V1_DIRECTORY / "scenes" / f"{module_name}.mrb"))
    nodes = [node for node in slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode") if node.GetParameter("Review")]
    parameters = [{name: json.loads(node.GetParameter(name)) for name in node.GetParameterNames()} for node in nodes]
    logic = PanelDriver(module_name).logic
    cases = [logic.getCase(node.GetNodeReference("Scan")) for node in nodes]
    return logic, list(zip(cases, parameters, strict=True))


@pytest.mark.parametrize("module_name", ["NoduleCAD", "LiverSeg", "ThyroidUS"])
def test_stored_scene_opens_with_same_values_and_advice(module_name):
    logic, stored_cases = open_scene(module_name)
    assert len(stored_cases) == 2
    for case, parameters in stored_cases:
        logic.run(logic.update(case))
        # Release 0.1.0 stored an empty placeholder for the chest masks, which are in the segmentation node.
        assert parameters["Findings"].pop("masks", []) == []
        assert_contains(case.findings, parameters["Findings"])
        assert_contains(case.review, parameters["Review"])
        assert_contains(case.state, parameters["Record"])
        if "Alignment" in parameters:
            assert_contains(logic.getAlignment(case), parameters["Alignment"])

    case = logic.getCase(slicer.util.getFirstNodeByName("Current", "vtkMRMLScalarVolumeNode"))
    actual = {"advice": logic.advice(case), "remnant": module_name == "LiverSeg" and logic.computeRemnant(case)}
    assert_same_advice(actual, load_json(f"scenes/{module_name}.json"))
