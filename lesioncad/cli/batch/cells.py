"""Parsing of a batch table's cell as the value of the option that its column names."""

import re
from argparse import ArgumentTypeError
from itertools import batched
from pathlib import Path

from lesioncad.cli.argument_types import (
    parse_boolean,
    parse_finite_float,
    parse_fraction,
    parse_int,
    parse_positive_float,
    parse_positive_int,
)
from lesioncad.cli.options import Option
from lesioncad.errors import InputError

_NUMERIC_PARSERS = (parse_finite_float, parse_positive_float, parse_fraction, parse_int, parse_positive_int)
_SEPARATORS = re.compile(r"[\s;()\[\]]+")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+")
_THOUSANDS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def resolve_cell_path(cell: str, table_directory: Path) -> Path:
    return (table_directory / cell).absolute()


def parse_cell(column: str, option: Option, cell: str, table_directory: Path) -> object:
    """Return the value that argparse would store for `option`. A cell may hold several points or boxes."""
    try:
        return _parse_value(option, cell, table_directory)
    except ArgumentTypeError as error:
        raise InputError(f"Column {column}: {error}.") from None


def _parse_value(option: Option, cell: str, table_directory: Path) -> object:
    if option.parse is None:
        return parse_boolean(cell) or None  # As on a command line, a switch that is off is not given.
    if option.parse is Path:
        return resolve_cell_path(cell, table_directory)
    is_numeric = option.parse in _NUMERIC_PARSERS
    if option.nargs is None:
        return option.parse(_normalise_number(cell) if is_numeric else cell)
    tokens = [token for part in _SEPARATORS.split(cell) if (token := part.strip(","))]
    tokens = list(map(_normalise_number, tokens)) if is_numeric else ",".join(tokens).split(",")
    group_size = option.nargs if isinstance(option.nargs, int) else max(len(tokens), 1)
    if not tokens or len(tokens) % group_size or (option.action == "store" and len(tokens) != group_size):
        raise ArgumentTypeError(f"{cell!r} has {len(tokens)} values. Give {group_size} numbers, separated by spaces")
    values = list(map(option.parse, tokens))
    return list(map(list, batched(values, group_size))) if option.action == "append" else values


def _normalise_number(token: str) -> str:
    """Return a number as a spreadsheet wrote it in Python's syntax, with "2.0" as "2" for integer options."""
    text = token.replace("\N{MINUS SIGN}", "-")
    if _THOUSANDS_COMMA.fullmatch(text):
        raise ArgumentTypeError(f"the comma in {token!r} may mark decimals or thousands. Use a point, or omit it")
    return repr(parse_finite_float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)).removesuffix(
        ".0"
    )
