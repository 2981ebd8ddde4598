"""Python environments that see neither the checkout nor any package that was not asked for."""

import os
import subprocess
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement


def create_isolated_environment(directory, packages):
    """A new environment with links to these installed packages and to what they require. Nothing is downloaded."""
    venv.create(directory, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
    for distribution in _resolve_requirements(packages):
        for entry in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / entry).exists():
                (site / entry).symlink_to(distribution.locate_file(entry))
    return directory / "bin/python"


def run_checked_command(*command, cwd):
    """The standard output of a command that must succeed. Its errors show in pytest's report."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output([*map(str, command)], cwd=cwd, env=variables, text=True)


def _resolve_requirements(packages):
    distributions, pending_names = {}, list(packages)
    while pending_names:
        distribution = metadata.distribution(pending_names.pop())
        if distribution.name not in distributions:
            distributions[distribution.name] = distribution
            required = map(Requirement, distribution.requires or ())
            pending_names += [
                requirement.name
                for requirement in required
                if not requirement.marker or requirement.marker.evaluate({"extra": ""})
            ]
    return distributions.values()
