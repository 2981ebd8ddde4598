"""Case tables of phantoms. Each has a `val` row whose files are missing, so reading it fails the test."""

import inspect
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from lesioncad.datasets.importers.writer import DatasetWriter
from lesioncad.images.label_maps import resample_labels
from lesioncad.images.volume import create_label_map
from lesioncad.liver.analysis import measure_liver, segment_anatomy
from lesioncad.lung.lobes.segmentation import segment_lobes
from lesioncad.models.store import SHIPPED_MODELS
from lesioncad.phantoms.abdomen import create_abdomen_phantom
from lesioncad.phantoms.chest import create_chest_phantom
from lesioncad.phantoms.neck import create_neck_phantom
from lesioncad.training import loop
from lesioncad.training.registry import TRAINERS


def write_case_table(path, *rows, extra_columns=""):
    path.write_text("\n".join([f"id,split,input,truth{extra_columns}", *rows, "held-out,val,missing,missing"]))
    return path


@pytest.fixture
def step_clock(monkeypatch):
    """Make each training step take one second, so that a time budget is a step count on any machine."""
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=count().__next__))


@pytest.fixture
def small_batches(monkeypatch):
    for trainer in TRAINERS.values():
        monkeypatch.setattr(inspect.getmodule(trainer), "get_batch_size", lambda _: 2, raising=False)


@pytest.fixture(scope="session")
def thyroid_dataset(tmp_path_factory):
    directory, phantom = tmp_path_factory.mktemp("thyroid"), create_neck_phantom()
    Image.fromarray(phantom.frame_yx).save(directory / "neck.png")
    Image.fromarray(phantom.mask_yx.astype(np.uint8)).save(directory / "truth.png")
    table_path = write_case_table(directory / "cases.csv", "a,train,neck.png,truth.png")
    return SimpleNamespace(phantom=phantom, table_path=table_path, scans_table_path=None)


@pytest.fixture(scope="session")
def liver_dataset(tmp_path_factory):
    directory, phantom = tmp_path_factory.mktemp("liver"), create_abdomen_phantom(spacing_kji_mm=(4, 2, 2))
    writer = DatasetWriter(directory)
    writer.write_volume("ct.nrrd", phantom.ct)
    labelled_masks = [(1, phantom.liver_mask), *((2, mask) for mask in phantom.masks)]
    writer.write_volume("truth.nrrd", create_label_map(phantom.ct.grid, labelled_masks))
    result = measure_liver(phantom.ct, phantom.liver_mask, dict(enumerate(phantom.masks, 2)))
    anatomy = segment_anatomy(phantom.ct, result, SHIPPED_MODELS, vessels=True).anatomy
    writer.write_volume("couinaud.nrrd", resample_labels(anatomy.segments, phantom.ct.grid))
    writer.write_volume("vessels.nrrd", resample_labels(anatomy.veins, phantom.ct.grid))
    table_path = write_case_table(
        directory / "cases.csv",
        "a,train,ct.nrrd,truth.nrrd,couinaud.nrrd,vessels.nrrd",
        extra_columns=",couinaud,vessels",
    )
    return SimpleNamespace(phantom=phantom, table_path=table_path, scans_table_path=None)


@pytest.fixture(scope="session")
def nodule_dataset(tmp_path_factory):
    directory, phantom = tmp_path_factory.mktemp("nodule"), create_chest_phantom(spacing_kji_mm=(2.5, 1.3, 1.3))
    writer, grid, one_lung = DatasetWriter(directory), phantom.ct.grid, np.s_[30:90, :, :125]
    writer.write_volume("ct.nrrd", phantom.ct.crop_to_box(one_lung))
    writer.write_volume("all.nrrd", create_label_map(grid, enumerate(phantom.masks, 1)).crop_to_box(one_lung))
    writer.write_volume("one.nrrd", create_label_map(grid, [(1, phantom.masks[0])]).crop_to_box(one_lung))
    return SimpleNamespace(
        phantom=phantom,
        table_path=write_case_table(directory / "cases.csv", "a,train,ct.nrrd,one.nrrd"),
        scans_table_path=write_case_table(
            directory / "scans.csv", "a,train,ct.nrrd,all.nrrd", "b,train,ct.nrrd,all.nrrd"
        ),
    )


@pytest.fixture(scope="session")
def lobes_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lobes")
    lobes = segment_lobes(create_chest_phantom(spacing_kji_mm=(3, 2, 2)).ct)
    DatasetWriter(directory).write_volume("lobes.nrrd", lobes.labels)
    table_path = write_case_table(directory / "cases.csv", "a,train,lobes.nrrd,lobes.nrrd")
    return SimpleNamespace(table_path=table_path, scans_table_path=None)
