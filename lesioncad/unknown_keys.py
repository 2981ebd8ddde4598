"""Detection of the JSON keys that msgspec skips when it decodes a dataclass."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import msgspec


@dataclass(frozen=True)
class UnknownKey:
    name: str
    value: Any
    known_names: tuple[str, ...]


def find_unknown_keys(source: Any, decoded: Any) -> Iterator[UnknownKey]:
    """Yield the keys of the JSON value `source`, at any depth, that the dataclass `decoded` has no field for."""
    # msgspec alone omits the fields that decoding left at their class default.
    return _compare_keys(source, msgspec.to_builtins(asdict(decoded), str_keys=True))


def _compare_keys(source: Any, encoded: Any) -> Iterator[UnknownKey]:
    if isinstance(source, dict) and isinstance(encoded, dict):
        for name, value in source.items():
            if name not in encoded:
                yield UnknownKey(name, value, tuple(encoded))
            yield from _compare_keys(value, encoded.get(name))
    elif isinstance(source, list) and isinstance(encoded, list | tuple):
        for pair in zip(source, encoded, strict=False):
            yield from _compare_keys(*pair)
