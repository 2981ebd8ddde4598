"""ThyroidUS's self-test, which needs no download."""

import numpy as np

from lesioncad.guidelines.tirads import Composition, Echogenicity, Focus, Margin, TiradsAction, TiradsLevel
from lesioncad.slicer_common.module import LesionSelfTest
from lesioncad.thyroid.review import Plane
from ThyroidUSLib.logic import ThyroidUSLogic
from ThyroidUSLib.scene.calibration import Calibration, setCalibration
from ThyroidUSLib.tasks import EXAMPLE_PIXEL_MM

_EXAMPLE_BOX, _EXAMPLE_WIDTH_MM = (125, 98, 315, 232), 17


class ThyroidUSTest(LesionSelfTest):
    def test_segments_calibrates_and_scores_example_nodule(self) -> None:
        logic = ThyroidUSLogic()
        case = logic.process(logic.run(logic.addExampleVolume()), [_EXAMPLE_BOX])
        logic.changeLesion(case, 1, plane=Plane.TRANSVERSE)
        logic.changeNodule(case, 1, composition=Composition.SOLID, echogenicity=Echogenicity.HYPOECHOIC)
        logic.changeNodule(case, 1, margin=Margin.SMOOTH, foci=(Focus.PUNCTATE,))
        (nodule,) = logic.advice(case).nodules
        assert (nodule.score.level, nodule.size.largest_mm, nodule.action) == (TiradsLevel.TR5, None, None)

        setCalibration(case, Calibration(pixel_mm=EXAMPLE_PIXEL_MM))
        (nodule,) = logic.advice(case).nodules
        np.testing.assert_allclose(nodule.size.largest_mm or 0, _EXAMPLE_WIDTH_MM, atol=2)
        assert nodule.action is TiradsAction.BIOPSY
