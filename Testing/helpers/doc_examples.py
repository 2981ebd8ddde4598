"""The code blocks of the user documentation, and phantoms with lesions at the coordinates that they name."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from lesioncad.images.volume import Volume, crop_to_bounding_box
from lesioncad.phantoms.canvas import create_axial_grid
from lesioncad.phantoms.neck import create_neck_phantom
from Testing.helpers.geometry import create_ellipsoid_mask

_DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
NODULE_CENTRES_LPS_MM = (-79, 94, -146), (54, 87, -117), (-60, 12, -90)


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def find_page(name):
    (page,) = _DOCS_DIRECTORY.rglob(name)
    return page


def find_python_pages(needs_slicer):
    """Return the pages with Python examples that do, or do not, run in Slicer's console."""
    sources = {page: "".join(extract_code_blocks(page, "python")) for page in sorted(_DOCS_DIRECTORY.rglob("*.md"))}
    return [page for page, source in sources.items() if source and ("slicer." in source) == needs_slicer]


def _create_ct(grid, background_hu, shapes_hu):
    """Create a CT with a block texture, which registration needs."""
    blocks_hu = np.random.default_rng(0).integers(-60, 60, np.floor_divide(grid.shape_kji, 6) + 1)
    hu = background_hu + blocks_hu[tuple(np.indices(grid.shape_kji) // 6)]
    for shape, value_hu in shapes_hu:
        hu[shape.voxels_kji] = value_hu
    hu += np.random.default_rng(1).integers(-8, 8, hu.shape)
    return Volume(hu.astype(np.int16), grid.ijk_to_lps)


@cache
def create_chest_ct():
    grid = create_axial_grid((-104, -12, -170), (80, 118, -66), (2.5, 1.25, 1.25))
    return _create_ct(grid, -850, [(create_ellipsoid_mask(grid, centre, 18), 30) for centre in NODULE_CENTRES_LPS_MM])


@cache
def create_abdomen():
    """Return the CT, the liver, and four tumours. A fifth is left for the reader to add."""
    grid = create_axial_grid((-140, -70, -270), (40, 80, -150), (4, 2.5, 2.5))
    liver = create_ellipsoid_mask(grid, (-50, 5, -210), (160, 130, 100))
    centres = (-95, -15, -210), (-20, 35, -210), (-15, -15, -210), (-55, -30, -210), (-62, 14, -210)
    tumours = [create_ellipsoid_mask(grid, centre, 20) for centre in centres]
    ct = _create_ct(grid, -500, [(liver, 110), *((tumour, 45) for tumour in tumours)])
    return ct, crop_to_bounding_box(liver), [crop_to_bounding_box(tumour) for tumour in tumours[:-1]]


@cache
def create_thyroid_frame():
    return create_neck_phantom(pixel_mm=0.08).frame_yx[45:]
