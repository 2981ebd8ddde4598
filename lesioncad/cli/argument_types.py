"""Parsers of single arguments, and an `ArgumentParser` that raises `InputError`."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from enum import StrEnum
from typing import NoReturn, override

from lesioncad.errors import InputError

_TRUE_WORDS, _FALSE_WORDS = ("yes", "y", "true", "1", "x"), ("no", "n", "false", "0")
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y")


class CommandParser(ArgumentParser):
    @override
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.rstrip('.')}. See `{self.prog} --help`.")


class ChoiceParser:
    """Parses an enum member, ignoring case: by its value or, if the value contains a space, by its name."""

    def __init__(self, members: Iterable[StrEnum], *extra_choices: str) -> None:
        self._choices: dict[str, str] = {
            to_kebab_case(member.name) if " " in member else member.value: member for member in members
        }
        self._choices.update({choice: choice for choice in extra_choices})
        self.metavar = f"{{{','.join(self._choices)}}}"

    def __call__(self, text: str) -> str:
        for name, choice in self._choices.items():
            if to_kebab_case(text) == name.lower():
                return choice
        raise ArgumentTypeError(f"{text!r} is not one of {', '.join(self._choices)}")


def parse_finite_float(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise ArgumentTypeError(f"{text!r} is not a finite number")


def parse_positive_float(text: str) -> float:
    if (value := parse_finite_float(text)) <= 0:
        raise ArgumentTypeError(f"{text} is not above 0")
    return value


def parse_fraction(text: str) -> float:
    if not 0 <= (value := parse_finite_float(text)) <= 1:
        raise ArgumentTypeError(f"{text} is not between 0 and 1")
    return value


def parse_int(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not an integer") from None


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def parse_boolean(text: str) -> bool:
    if text.lower() not in _TRUE_WORDS + _FALSE_WORDS:
        raise ArgumentTypeError(f"{text!r} is neither yes nor no")
    return text.lower() in _TRUE_WORDS


def parse_date(text: str) -> date:
    """Parse an ISO date, or a date in a spreadsheet's format if that is unambiguous."""
    dates = set()
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            dates.add(datetime.strptime(text, date_format).date())
    if len(dates) != 1:
        raise ArgumentTypeError(f"{text!r} is {'ambiguous' if dates else 'not a date'}. Write YYYY-MM-DD")
    return dates.pop()


def to_kebab_case(text: str) -> str:
    return re.sub(r"[\s_]+", "-", text.strip().lower())
