import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The directory of public scans in LESIONCAD_DATA. The test is skipped if that is not set."""
    if not (directory := os.environ.get("LESIONCAD_DATA")):
        pytest.skip("LESIONCAD_DATA is not set")
    return Path(directory)
