"""Dataclasses of options, which both a command line and a row of a batch fill.

A field declared with `declare_option` or `declare_switch` is one option. A field declared with `declare_group` is a
nested dataclass of options. Field names are unique across the nesting.
"""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal

from lesioncad.cli.argument_types import ChoiceParser, to_kebab_case

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_SPECIFICATION_KEY = "specification"


@dataclass(frozen=True)
class Option:
    """The syntax of one option."""

    parse: Callable[[str], Any] | None
    """Converts one argument. None for a switch, which takes no argument."""
    description: str | None = None
    metavar: str | tuple[str, ...] | None = None
    nargs: int | Literal["+"] | None = None
    action: Literal["store", "append", "extend"] = "store"
    name: str | None = None
    """The name without dashes, if it differs from the field's."""
    short_flag: str | None = None
    is_positional: bool = False

    def get_name(self, field_name: str) -> str:
        return self.name or to_kebab_case(field_name)


@dataclass(frozen=True)
class _Group:
    options_type: "type[DataclassInstance]"
    title: str
    description: str | None


def declare_option(option: Option, default: object = None) -> Any:
    """Return a dataclass field for `option`. With `default=dataclasses.MISSING`, the option is required."""
    return field(default=default, metadata={_SPECIFICATION_KEY: option})


def declare_switch(description: str, *, default: bool | None = False, name: str | None = None) -> Any:
    """Return a dataclass field for an option without an argument. `default=None` leaves a review field unset."""
    return declare_option(Option(None, description, name=name), default)


def declare_group(options_type: "type[DataclassInstance]", title: str, description: str | None = None) -> Any:
    """Return a dataclass field for nested options, which `--help` lists under `title`."""
    return field(metadata={_SPECIFICATION_KEY: _Group(options_type, title, description)})


def add_options(parser: ArgumentParser, options_type: "type[DataclassInstance]") -> None:
    """Add every option of `options_type` to `parser`. An option that is not given parses as None."""

    def add_fields(add_argument: Callable[..., object], group_type: "type[DataclassInstance]") -> None:
        for member in fields(group_type):
            option = member.metadata[_SPECIFICATION_KEY]
            if isinstance(option, _Group):
                add_fields(
                    parser.add_argument_group(option.title, option.description).add_argument, option.options_type
                )
            elif option.is_positional:
                add_argument(member.name, **_build_argparse_keywords(option))
            else:
                flags = filter(None, (option.short_flag, f"--{option.get_name(member.name)}"))
                is_required = member.default is MISSING
                add_argument(*flags, dest=member.name, required=is_required, **_build_argparse_keywords(option))

    add_fields(parser.add_argument, options_type)


def build_options[Options: "DataclassInstance"](options_type: type[Options], values: Mapping[str, Any]) -> Options:
    """Build `options_type` from parsed `values` by field name. A missing value or None gives the field's default."""
    arguments = {}
    for member in fields(options_type):
        if isinstance(group := member.metadata[_SPECIFICATION_KEY], _Group):
            arguments[member.name] = build_options(group.options_type, values)
        elif values.get(member.name) is not None:
            arguments[member.name] = values[member.name]
    return options_type(**arguments)


def iterate_options(options_type: "type[DataclassInstance]") -> Iterator[tuple[str, Option]]:
    """Yield the field name and syntax of every option, including those of nested groups."""
    for member in fields(options_type):
        if isinstance(option := member.metadata[_SPECIFICATION_KEY], _Group):
            yield from iterate_options(option.options_type)
        else:
            yield member.name, option


def iterate_values(options: "DataclassInstance") -> Iterator[tuple[str, object]]:
    """Yield the field name and value of every option, including those of nested groups."""
    for member in fields(options):
        value = getattr(options, member.name)
        if isinstance(member.metadata[_SPECIFICATION_KEY], _Group):
            yield from iterate_values(value)
        else:
            yield member.name, value


def _build_argparse_keywords(option: Option) -> dict[str, Any]:
    if option.parse is None:
        return {"action": "store_true", "default": None, "help": option.description}
    return {
        "type": option.parse,
        "action": option.action,
        "nargs": option.nargs,
        "metavar": option.parse.metavar if isinstance(option.parse, ChoiceParser) else option.metavar,
        "help": option.description,
    }
