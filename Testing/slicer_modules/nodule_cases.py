"""NoduleCAD cases whose masks are a phantom's own, so that no test depends on the networks' exact output."""

from functools import cache

from lesioncad.phantoms.chest import NODULE_SITES_LPS_MM, PhantomNodule, PhantomNoduleKind, create_chest_phantom
from lesioncad.slicer_common.job_queue import callInWorker
from lesioncad.slicer_common.scene import volumes
from Testing.slicer_modules import tasks

PHANTOM_NODULES = (
    PhantomNodule(NODULE_SITES_LPS_MM[0], 18, PhantomNoduleKind.SPICULATED),
    PhantomNodule(NODULE_SITES_LPS_MM[1], 11),
    PhantomNodule(NODULE_SITES_LPS_MM[2], 16, PhantomNoduleKind.PART_SOLID),
    PhantomNodule(NODULE_SITES_LPS_MM[3], 9),
)
DETECTION_SCORES = (0.95, 0.8, 0.6, 0.2)


@cache
def get_chest_phantom(nodules=PHANTOM_NODULES):
    return create_chest_phantom(nodules, spacing_kji_mm=(2.5, 1.25, 1.25))


def create_detected_case(user, phantom=None, scores=DETECTION_SCORES, partly_covered=False):
    """With fewer scores than the phantom has nodules, the search has missed the last ones."""
    phantom = phantom or get_chest_phantom()
    volume = volumes.addVolumeNode(phantom.ct, "Chest")

    async def run_job():
        scan = await volumes.getVolumeData(volume)
        result = await callInWorker(
            tasks.detect_reference_nodules, scan, phantom.masks[: len(scores)], scores, partly_covered
        )
        return await user.logic.createCase(volume, scan, result)

    user.select_node(user.ui.volumeSelector, volume)
    case = user.logic.run(run_job())
    user.wait_until_idle()
    return case
