"""What the Extensions Index asks for."""

import json
import re

from PIL import Image

from Utilities.catalogue import IMAGE_PATHS, REPOSITORY_ROOT, read_repository_url, render_derived_files

EXAMPLE = "https://example.org/owner/SlicerLesionCAD"


def test_derived_files_are_up_to_date():
    for file, text in render_derived_files(read_repository_url()).items():
        assert (REPOSITORY_ROOT / file).read_text() == text, "Run `python -m Utilities.catalogue`"


def test_new_url_replaces_old_url_in_all_files():
    files = render_derived_files(EXAMPLE)
    assert not any(read_repository_url() in text for text in files.values())
    assert json.loads(files["LesionCAD.json"])["scm_url"] == f"{EXAMPLE}.git"
    assert f'set(EXTENSION_ICONURL "{EXAMPLE}/raw/main/Resources/LesionCAD.png")' in files["CMakeLists.txt"]


def test_icon_and_screenshots_are_png_files():
    for file in (*IMAGE_PATHS["ICONURL"], *IMAGE_PATHS["SCREENSHOTURLS"]):
        with Image.open(REPOSITORY_ROOT / file) as picture:
            assert picture.format == "PNG"


def test_notice_names_training_data_of_each_model():
    terms = dict(re.findall(r"^(\S+)\n((?:  .*\n)+)", (REPOSITORY_ROOT / "NOTICE").read_text(), re.MULTILINE))
    for card in (REPOSITORY_ROOT / "lesioncad/models/shipped").glob("*/card.json"):
        (paragraph,) = [text for pattern, text in terms.items() if card.parent.match(pattern)]
        sources = re.findall(r"LIDC-IDRI|LiTS|3D-IRCADb|DDTI", json.loads(card.read_text())["data"])
        assert sources, card
        assert all(source in paragraph for source in sources), card
