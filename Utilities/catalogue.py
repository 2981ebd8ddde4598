"""Writes the files that derive from the repository URL in pyproject.toml: `python -m Utilities.catalogue`."""

import json
import re
import tomllib
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[1]
EXTENSION_NAME = "LesionCAD"
MODULE_NAMES = ("NoduleCAD", "LiverSeg", "ThyroidUS")
BRANCH = "main"
IMAGE_PATHS = {
    "ICONURL": [f"Resources/{EXTENSION_NAME}.png"],
    "SCREENSHOTURLS": [f"Resources/Screenshots/{module.lower()}-findings.png" for module in MODULE_NAMES],
}
_SCHEMA_URL = (
    "https://raw.githubusercontent.com/Slicer/Slicer/main/Schemas/slicer-extension-catalog-entry-schema-v1.0.2.json#"
)
_URL_MODULE_PATH = "lesioncad/slicer_common/repository.py"
_SETTING_PATTERN = re.compile(r'set\(EXTENSION_(\w+) "(.*)"\)')


def read_repository_url() -> str:
    url: str = tomllib.loads(_read_repository_file("pyproject.toml"))["project"]["urls"]["Repository"]
    return url.removesuffix("/").removesuffix(".git")


def read_extension_settings() -> dict[str, str]:
    """Return the `EXTENSION_*` variables of CMakeLists.txt, without the prefix."""
    return dict(_SETTING_PATTERN.findall(_read_repository_file("CMakeLists.txt")))


def render_derived_files(url: str) -> dict[str, str]:
    """Return the content of each file that contains `url`, by file name."""
    links = {key: " ".join(f"{url}/raw/{BRANCH}/{file}" for file in files) for key, files in IMAGE_PATHS.items()}
    values = read_extension_settings() | links | {"HOMEPAGE": url}
    entry = {
        "$schema": _SCHEMA_URL,
        "build_dependencies": [],
        "build_subdirectory": ".",
        "category": values["CATEGORY"],
        "scm_revision": BRANCH,
        "scm_url": f"{url}.git",
        "tier": 1,
    }
    return {
        "CMakeLists.txt": _SETTING_PATTERN.sub(
            lambda match: f'set(EXTENSION_{match[1]} "{values[match[1]]}")', _read_repository_file("CMakeLists.txt")
        ),
        f"{EXTENSION_NAME}.json": json.dumps(entry, indent=2) + "\n",
        _URL_MODULE_PATH: f'"""Written by Utilities/catalogue.py."""\n\nREPOSITORY_URL = "{url}"\n',
    }


def _read_repository_file(file: str) -> str:
    return (REPOSITORY_ROOT / file).read_text(encoding="utf-8")


if __name__ == "__main__":
    for file, text in render_derived_files(read_repository_url()).items():
        (REPOSITORY_ROOT / file).write_text(text, encoding="utf-8", newline="\n")
