"""The documentation's scripts for Slicer's console run as printed. Known lesions replace the two slow networks."""

import numpy as np
import pytest
import slicer
from LiverSegLib import tasks as liver_tasks
from NoduleCADLib import tasks as nodule_tasks

from lesioncad.images.volume import Volume
from lesioncad.slicer_common.job_queue import callInWorker
from lesioncad.slicer_common.scene import volumes
from Testing.helpers import doc_examples
from Testing.slicer_modules import tasks

VOLUMES = {
    "chest.nrrd": doc_examples.create_chest_ct,
    "abdomen.nrrd": lambda: doc_examples.create_abdomen()[0],
    "thyroid.dcm": lambda: Volume(doc_examples.create_thyroid_frame()[None], np.eye(4)),
}


def call_without_networks(task, *arguments):
    if task is liver_tasks.segmentLiver:
        return callInWorker(tasks.segment_reference_liver, arguments[0], *doc_examples.create_abdomen()[1:])
    if task in (nodule_tasks.detectNodules, nodule_tasks.detectAdditionalNodules):
        return callInWorker(
            tasks.run_with_fixed_candidates, {doc_examples.NODULE_CENTRES_LPS_MM[2]: 0.9}, task, *arguments
        )
    return callInWorker(task, *arguments)


@pytest.mark.parametrize("page", doc_examples.find_python_pages(needs_slicer=True), ids=lambda page: page.name)
def test_console_scripts_run(page, tmp_path, monkeypatch):
    monkeypatch.setattr(slicer.util, "loadVolume", lambda name: volumes.addVolumeNode(VOLUMES[name](), name))
    for package in ("LiverSegLib", "NoduleCADLib"):
        monkeypatch.setattr(f"{package}.logic.callInWorker", call_without_networks)
    monkeypatch.chdir(tmp_path)
    namespace = {"slicer": slicer}
    for source in doc_examples.extract_code_blocks(page, "python"):
        exec(compile(source, page, "exec"), namespace)
    assert namespace["report"].is_file()
