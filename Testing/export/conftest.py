from dataclasses import replace

import pytest

from lesioncad.export.chest import build_chest_bundle
from lesioncad.export.liver import build_liver_bundle
from lesioncad.export.thyroid import build_thyroid_bundle
from lesioncad.phantoms.abdomen import create_abdomen_phantom
from lesioncad.phantoms.neck import create_neck_phantom
from Testing.helpers import readings


@pytest.fixture(scope="package")
def chest():
    return readings.create_chest_scan_and_result()


@pytest.fixture(scope="package")
def liver():
    abdomen = create_abdomen_phantom(spacing_kji_mm=(4, 2, 2))
    return readings.create_liver_scan_and_result(
        replace(abdomen.ct, study=readings.EXAMPLE_STUDY), abdomen.liver_mask, abdomen.masks
    )


@pytest.fixture(scope="package")
def thyroid():
    return readings.create_thyroid_image_and_result(create_neck_phantom())


@pytest.fixture(params=["chest", "liver", "thyroid"])
def bundle(request):
    build_bundle = {"chest": build_chest_bundle, "liver": build_liver_bundle, "thyroid": build_thyroid_bundle}[
        request.param
    ]
    return build_bundle(*request.getfixturevalue(request.param))
