"""NoduleCAD's self-test, which needs no download."""

import numpy as np

from lesioncad.guidelines.lung_rads import LungRadsCategory
from lesioncad.lung.review import Setting
from lesioncad.slicer_common.module import LesionSelfTest
from lesioncad.slicer_common.scene import segmentations
from NoduleCADLib.logic import NoduleCADLogic


class NoduleCADTest(LesionSelfTest):
    def test_segments_detects_and_assesses_example_nodules(self) -> None:
        from lesioncad.phantoms.chest import DEFAULT_NODULES

        logic, (spiculated, smooth, _partSolid) = NoduleCADLogic(), DEFAULT_NODULES
        case = logic.process(logic.run(logic.addExampleVolume()), [smooth.centre_lps_mm])
        clicked = case.findings.nodules[0]
        np.testing.assert_allclose(clicked.centre_lps_mm, smooth.centre_lps_mm, atol=2)
        np.testing.assert_allclose(clicked.mean_axis_mm, smooth.diameter_mm, atol=2)
        assert case.segmentationNode.GetClosedSurfaceInternalRepresentation(segmentations.getSegmentID(clicked.label))
        assert logic.getNoduleFigures(case, clicked.label)

        logic.run(logic.searchBeside(case))
        assert case.findings.notes.was_searched
        assert case.findings.nodules[0] == clicked

        label = logic.run(logic.addNodule(case.volumeNode, spiculated.centre_lps_mm))
        logic.changeReview(case, setting=Setting.SCREENING)
        assessment = logic.advice(case).lung_rads
        assert assessment
        assert assessment.category >= LungRadsCategory.C4A
        logic.changeLesion(case, label, accepted=False)
        assert not logic.advice(case).get_nodule_advice(label)
