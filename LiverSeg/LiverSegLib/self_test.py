"""LiverSeg's self-test, which needs no download."""

import numpy as np

from lesioncad.liver.review import Cut
from lesioncad.slicer_common.module import LesionSelfTest
from lesioncad.slicer_common.scene import segmentations
from LiverSegLib.logic import LiverSegLogic

_EXAMPLE_LIVER_ML = 1665


class LiverSegTest(LesionSelfTest):
    def test_segments_edits_and_resects_example_liver(self) -> None:
        from lesioncad.phantoms.abdomen import DEFAULT_TUMOURS

        logic, phantomTumour = LiverSegLogic(), DEFAULT_TUMOURS[0]
        case = logic.process(logic.run(logic.addExampleVolume()))
        # This shows that the network runs and finds a liver; its accuracy is measured on real scans.
        np.testing.assert_allclose(case.findings.liver.imaged_volume_ml, _EXAMPLE_LIVER_ML, rtol=0.15)

        for detectedLesion in case.findings.lesions:
            logic.run(logic.removeLesion(case, detectedLesion.label))
        label = logic.run(logic.addTumour(case, phantomTumour.centre_lps_mm))
        (lesion,) = case.findings.lesions
        np.testing.assert_allclose(lesion.centre_lps_mm, phantomTumour.centre_lps_mm, atol=3)
        np.testing.assert_allclose(lesion.long_axis_mm, phantomTumour.diameter_mm, atol=4)
        assert case.segmentationNode.GetClosedSurfaceInternalRepresentation(segmentations.getSegmentID(label))

        logic.setResectionPlane(
            case, Cut((phantomTumour.centre_lps_mm[0] + phantomTumour.diameter_mm / 2 + 10, 0, 0), (1, 0, 0))
        )
        logic.run(logic.update(case))
        remnant = logic.computeRemnant(case)
        assert remnant
        assert remnant.removed == (label,)
        np.testing.assert_allclose(remnant.smallest_margin_mm or 0, 10, atol=3)
