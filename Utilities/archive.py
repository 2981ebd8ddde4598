"""Builds the archive for Extensions Manager's "Install from file", with no Slicer build and no other package."""

import re
import zipfile
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from pathlib import Path

from lesioncad import __version__
from lesioncad.models.names import MODEL_NAMES_BY_TASK
from Utilities.catalogue import (
    EXTENSION_NAME,
    MODULE_NAMES,
    REPOSITORY_ROOT,
    read_extension_settings,
    read_repository_url,
)

# An allow-list, so that a scan or a cache in the checkout is not distributed.
_SHIPPED_SUFFIXES = {
    ".css",
    ".html",
    ".json",
    ".npz",
    ".onnx",
    ".py",
    ".svg",
    ".ttc",
    ".license",
    ".typ",
    ".typed",
    ".ui",
}


def build_archive(output_directory: Path, slicer_version: str, macos_revision: int | None) -> Path:
    validate_shipped_models(REPOSITORY_ROOT / "lesioncad" / "models" / "shipped")
    top_directory = f"{EXTENSION_NAME}-{__version__}"
    system, root = "linux-windows", top_directory
    if macos_revision:
        system, root = (
            f"macos-{macos_revision}",
            f"{top_directory}/Slicer.app/Contents/Extensions-{macos_revision}/{EXTENSION_NAME}",
        )
    scripts_directory, share_directory = (
        f"{root}/lib/Slicer-{slicer_version}/qt-scripted-modules",
        f"{root}/share/Slicer-{slicer_version}",
    )

    output_directory.mkdir(parents=True, exist_ok=True)
    path = output_directory / f"{top_directory}-Slicer-{slicer_version}-{system}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file, name in _iterate_installed_files():
            archive.write(file, f"{scripts_directory}/{name}")
        for name in ("LICENSE", "NOTICE"):
            archive.write(REPOSITORY_ROOT / name, f"{share_directory}/{name}")
        archive.writestr(f"{share_directory}/{EXTENSION_NAME}.s4ext", _format_extension_description())
    return path


def validate_shipped_models(shipped_directory: Path) -> None:
    """Exit if training left backups (`previous-N`) or patient images (`*.work`) among the shipped models."""
    model_names = {name for names in MODEL_NAMES_BY_TASK.values() for name in names}
    if unexpected_names := sorted({path.name for path in shipped_directory.glob("*/")} - model_names):
        raise SystemExit(
            f"{shipped_directory} contains directories that are not models: {', '.join(unexpected_names)}. "
            "Move or delete them."
        )


def _iterate_installed_files() -> Iterator[tuple[Path, str]]:
    """Yield each file with its installed path. The module directories merge, with the package inside them."""
    for directory, base in [
        *((REPOSITORY_ROOT / module, REPOSITORY_ROOT / module) for module in MODULE_NAMES),
        (REPOSITORY_ROOT / "lesioncad", REPOSITORY_ROOT),
    ]:
        for file in sorted(directory.rglob("*")):
            if file.suffix in _SHIPPED_SUFFIXES:
                yield file, file.relative_to(base).as_posix()


def _format_extension_description() -> str:
    source = {"scm": "git", "scmurl": f"{read_repository_url()}.git", "scmrevision": f"v{__version__}", "enabled": "1"}
    return "".join(f"{key.lower()} {value}\n" for key, value in (source | read_extension_settings()).items())


def _parse_minor_version(text: str) -> str:
    """Return `major.minor`, because Slicer loads modules only from the directory of its minor version."""
    if not (match := re.fullmatch(r"(\d+\.\d+)(\.\d+)?", text)):
        raise ArgumentTypeError(f"{text!r} is not a Slicer version, such as 5.12")
    return match[1]


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m Utilities.archive", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("dist"), metavar="DIR", help="default: dist")
    parser.add_argument("--slicer", type=_parse_minor_version, default="5.12", metavar="VERSION", help="default: 5.12")
    parser.add_argument("--macos", type=int, metavar="REVISION", help="for a Mac whose slicer.app.revision is this")
    options = parser.parse_args()
    print(build_archive(options.output, options.slicer, options.macos))
