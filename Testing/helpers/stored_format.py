"""Comparison of stored JSON with today's. It imports nothing from `lesioncad`, so any release can run it."""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import msgspec
import pytest
from msgspec import inspect

FORMAT_V1_DIRECTORY = Path(__file__).parents[1] / "data" / "format_v1"
# Lists of sentences. Their wording is no part of the format.
_PROSE_KEYS = {"notes", "missing", "reader_changes", "assumptions"}


def load_json(path):
    return json.loads((FORMAT_V1_DIRECTORY / path).read_bytes())


def copy_fixture(name, directory):
    return Path(shutil.copytree(FORMAT_V1_DIRECTORY / name, directory / name))


def to_json_value(value):
    return json.loads(msgspec.json.encode(value, enc_hook=lambda scalar: scalar.item()))


def flatten_json(value, path=""):
    """Return each scalar and empty container of a JSON value, by its path."""
    if not (value and isinstance(value, dict | list)):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf_path: leaf for key, item in items for leaf_path, leaf in flatten_json(item, f"{path}/{key}").items()}


def assert_contains(actual, expected):
    """Assert that every value of `expected` is at the same path in `actual`, which may have further keys."""
    _assert_leaves(actual, flatten_json(expected))


def assert_same_advice(actual, expected):
    """As `assert_contains`, but a sentence may be reworded, and a float may vary with the libraries' versions."""
    expected_leaves = {}
    for path, value in flatten_json(expected).items():
        if isinstance(value, float):
            value = pytest.approx(value, rel=1e-3, abs=0.01)
        elif isinstance(value, str) and value.endswith("."):
            value = ANY
        if not _PROSE_KEYS.intersection(path.split("/")):
            expected_leaves[path] = value
    _assert_leaves(actual, expected_leaves)


def _assert_leaves(actual, expected_leaves):
    actual_leaves = flatten_json(to_json_value(actual))
    differences = [
        f"{path}: {actual_leaves.get(path, 'absent')}, expected {value}"
        for path, value in expected_leaves.items()
        if path not in actual_leaves or actual_leaves[path] != value
    ]
    assert not differences, "\n".join(differences)


def list_schema(stored_type):
    """Return the path of every field of a dataclass, at any depth, and `path=value` for every enum member."""
    return sorted(set(_walk_type(inspect.type_info(stored_type), "")))


def _walk_type(node, path):
    match node:
        case inspect.DataclassType():
            for field in node.fields:
                if field.name != "masks":  # Stored in the segmentation.
                    yield f"{path}/{field.name}"
                    yield from _walk_type(field.type, f"{path}/{field.name}")
        case inspect.EnumType():
            yield from (f"{path}={member.value}" for member in node.cls)
        case inspect.UnionType():
            for member in node.types:
                yield from _walk_type(member, path)
        case inspect.DictType():
            yield from _walk_type(node.value_type, path)
        case inspect.CollectionType():
            yield from _walk_type(node.item_type, path)
