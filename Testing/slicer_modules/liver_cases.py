"""LiverSeg cases whose masks are a phantom's own."""

from functools import cache

from lesioncad.phantoms.abdomen import DEFAULT_TUMOURS, create_abdomen_phantom
from lesioncad.slicer_common.job_queue import callInWorker
from lesioncad.slicer_common.scene import volumes
from Testing.slicer_modules import tasks


@cache
def get_abdomen_phantom(tumours=DEFAULT_TUMOURS):
    return create_abdomen_phantom(tumours, spacing_kji_mm=(3, 2, 2))


def create_liver_case(user, volume, liver_mask, tumour_masks):
    async def run_job():
        scan = await volumes.getVolumeData(volume)
        return await user.logic.createCase(
            volume, scan, await callInWorker(tasks.measure_reference_liver, scan, liver_mask, tumour_masks)
        )

    user.select_node(user.ui.volumeSelector, volume)
    case = user.logic.run(run_job())
    user.wait_until_idle()
    return case


def create_phantom_liver_case(user, phantom=None):
    phantom = phantom or get_abdomen_phantom()
    return create_liver_case(user, volumes.addVolumeNode(phantom.ct, "Abdomen"), phantom.liver_mask, phantom.masks)
