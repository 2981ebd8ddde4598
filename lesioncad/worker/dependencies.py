"""The Python packages that the modules need, their installation, and the diagnosis of a failed import."""

import contextlib
import io
import re
import runpy
import sys
import tempfile
import traceback
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import override

from lesioncad.errors import InputError
from lesioncad.progress import Progress

BUNDLED_PACKAGES = {
    "highdicom": "highdicom",
    "numpy": "numpy",
    "pillow": "PIL",
    "pydicom": "pydicom",
    "scipy": "scipy",
    "SimpleITK": "SimpleITK",
}
"""Import names by distribution name. Slicer ships these, some as its own builds, so they are never reinstalled."""
REQUIRED_PACKAGES = BUNDLED_PACKAGES | {
    "filelock": "filelock",
    "jinja2": "jinja2",
    "msgspec": "msgspec",
    "onnxruntime": "onnxruntime",
    "scikit-image": "skimage",
    "typst": "typst",
}
"""The dependencies in pyproject.toml that the modules use. An installed extension does not have that file."""
_PROGRESS_BY_PIP_STEP = {"Collecting": 0.2, "Downloading": 0.4, "Processing": 0.4, "Installing": 0.8}
_WRITE_DENIED = re.compile(r"\[(Errno (1|13|30)|WinError 5)\]")  # EPERM, EACCES, EROFS; ERROR_ACCESS_DENIED.
_DISK_FULL = re.compile(r"\[(Errno 28|WinError 112)\]")


def find_missing_packages() -> list[str]:
    """Return the required packages that cannot be imported.

    Import names decide, because another distribution may provide one, as onnxruntime-gpu does onnxruntime.
    A leftover directory imports as a namespace package, whose `origin` is None.
    """
    return [
        name for name, import_name in REQUIRED_PACKAGES.items() if not getattr(find_spec(import_name), "origin", None)
    ]


def install_packages(progress: Progress, package_names: list[str], wheel_directory: Path | None) -> None:
    """Install the packages and their missing requirements. An installed provider stands for its package."""
    providers = _get_providers(package_names)
    _run_pip(progress, [providers.get(name, name) for name in package_names], wheel_directory)


def reinstall_packages(progress: Progress, package_names: list[str], wheel_directory: Path | None) -> None:
    """Replace the files of those of `package_names` that have an installed provider, and of no requirement."""
    if providers := _get_providers(package_names):
        _run_pip(progress, ["--force-reinstall", "--no-deps", *providers.values()], wheel_directory)


def find_import_failure(error: BaseException | None) -> tuple[str, str] | None:
    """Return the required package whose import raised `error` or one of its causes, and that exception's text."""
    names = {import_name: name for name, import_name in REQUIRED_PACKAGES.items()}
    while error:
        for module_name in _iterate_importing_modules(error):
            if name := names.get(module_name.partition(".")[0]):
                return name, f"{type(error).__name__}: {error}"
        error = error.__cause__
    return None


def _iterate_importing_modules(error: BaseException) -> Iterator[str]:
    """Yield the modules whose import `error` interrupted, innermost first."""
    if isinstance(error, ImportError) and error.name:
        yield error.name
    if isinstance(error, SyntaxError) and error.filename:
        yield from reversed(Path(error.filename).parts)
    for frame, _line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_code.co_name == "<module>":
            yield frame.f_globals.get("__name__", "")


def _get_providers(names: list[str]) -> dict[str, str]:
    """Return the installed distribution for each of `names` that has one, preferring an alternative provider."""
    by_import_name, providers = metadata.packages_distributions(), {}
    for name in names:
        candidates = [*by_import_name.get(REQUIRED_PACKAGES[name], ()), name]
        if installed := [provider for provider in candidates if provider and _get_version(provider)]:
            providers[name] = min(installed, key=lambda provider: provider.lower() == name.lower())
    return providers


def _get_version(name: str) -> str | None:
    """Return the installed version. The leftover of an interrupted pip, such as `~orch-2.2.2.dist-info`, has none."""
    return next((distribution.metadata.get("Version") for distribution in metadata.distributions(name=name)), None)


def _run_pip(progress: Progress, arguments: list[str], wheel_directory: Path | None) -> None:
    """Install from the package index, or only from `wheel_directory`, with all installed versions pinned."""
    output = _PipOutput(progress)
    installed = {name for distribution in metadata.distributions() if (name := distribution.metadata.get("Name"))}
    with tempfile.TemporaryDirectory() as directory:
        constraints_path = Path(directory, "installed.txt")
        constraints_path.write_text(
            "\n".join(f"{name}==={version}" for name in installed if (version := _get_version(name)))
        )
        source = ["--no-index", "--find-links", str(wheel_directory)] if wheel_directory else ["--retries", "1"]
        options = ["--only-binary", ":all:", "--no-input", "--disable-pip-version-check", "--progress-bar", "off"]
        sys.argv = ["pip", "install", "--constraint", str(constraints_path), *options, *source, *arguments]
        # In-process, so that cancelling the worker also stops pip.
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            try:
                runpy.run_module("pip", run_name="__main__", alter_sys=True)
            except SystemExit as system_exit:
                if system_exit.code:
                    raise InputError(_format_pip_failure(output.getvalue(), wheel_directory)) from None


def _format_pip_failure(output: str, wheel_directory: Path | None) -> str:
    cause = " ".join(line.removeprefix("ERROR: ") for line in output.splitlines() if line.startswith("ERROR"))
    # A firewall's refusal is also EACCES, but pip reports it in a warning about retrying.
    errors = output.partition("ERROR")[2]
    if _WRITE_DENIED.search(errors):
        remedy = (
            "This account cannot write to Slicer's installation directory. Install Slicer in a directory that it can "
            "write to, or have an administrator install the packages."
        )
    elif _DISK_FULL.search(errors):
        remedy = "The disk is full."
    elif wheel_directory:
        remedy = "Check that the folder holds wheels for this system and for Slicer's Python version."
    else:
        remedy = "Check the network and its proxy, or install from a folder of wheels."
    return f"The packages were not installed. {remedy} pip said: {(cause or output)[-600:]}"


class _PipOutput(io.StringIO):
    """Captures pip's output, and reports its steps as progress."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress

    @override
    def write(self, text: str) -> int:
        if fraction := _PROGRESS_BY_PIP_STEP.get(text.strip().partition(" ")[0]):
            self._progress(fraction, text.strip()[:60])
        return super().write(text)
