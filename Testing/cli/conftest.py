import pytest
from PIL import Image

from lesioncad.phantoms.neck import create_neck_phantom
from Testing.cli.scans import create_lung_crop, write_volume


@pytest.fixture
def lung_file(tmp_path):
    return write_volume(tmp_path / "lung.nrrd", create_lung_crop())


@pytest.fixture(scope="session")
def neck():
    return create_neck_phantom(17, 12, pixel_mm=0.2)


@pytest.fixture
def neck_file(tmp_path, neck):
    Image.fromarray(neck.frame_yx).save(tmp_path / "neck.png")
    return tmp_path / "neck.png"
