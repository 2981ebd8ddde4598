"""A command line and a batch row fill the same options."""

import shlex

import pytest

from lesioncad.cli.argument_types import CommandParser
from lesioncad.cli.batch.manifest import read_batch_items
from lesioncad.cli.case_options import OutputOptions
from lesioncad.cli.commands.liver import LiverOptions
from lesioncad.cli.commands.nodule import NoduleOptions
from lesioncad.cli.commands.thyroid import ThyroidOptions
from lesioncad.cli.options import add_options, build_options, iterate_options


def read_item(directory, task, cells):
    (table_path := directory / "cases.csv").write_text(
        f"id|task|input|{'|'.join(cells)}\na|{task}|scan|{'|'.join(cells.values())}"
    )
    (item,), _ = read_batch_items(table_path, build_options(OutputOptions, {"output_directory": directory}))
    return item


@pytest.mark.parametrize(
    ("options_type", "cells", "command_line"),
    [
        (
            NoduleOptions,
            {"point": "1 2 3; 4 5 -6", "age": "61,5", "emphysema": "no", "confirmed": "no", "search": "yes"},
            "--point 1 2 3 --point 4 5 -6 --age 61.5 --emphysema no --search",
        ),
        (
            LiverOptions,
            {"targets": "2.0 3", "hcc": "x", "cut": "1 2 3 0 0 1"},
            "--targets 2 --targets 3 --hcc --cut 1 2 3 0 0 1",
        ),
        (
            ThyroidOptions,
            {"curve": "0 0 9 0 9 9", "frame": "2.0", "foci": "rim, punctate"},
            "--curve 0 0 9 0 9 9 --frame 2 --foci rim punctate",
        ),
    ],
)
def test_row_equals_command_line(options_type, cells, command_line, tmp_path):
    add_options(parser := CommandParser(), options_type)
    arguments = parser.parse_args([str(tmp_path / "scan"), "-o", str(tmp_path / "a"), *shlex.split(command_line)])
    assert read_item(tmp_path, options_type.task, cells).options == build_options(options_type, vars(arguments))


@pytest.mark.parametrize(
    ("task", "cells", "expected"),
    [
        ("thyroid", {"scale-line": "0 0 0 50 10; 0 0 0 60 12"}, "has 10 values"),
        ("thyroid", {"pixel-mm": "0.1", "scale-line": "0 0 0 50 10"}, "not allowed with --pixel-mm"),
        ("thyroid", {"frame": "1.5"}, "not an integer"),
    ],
)
def test_invalid_row_has_validation_error(task, cells, expected, tmp_path):
    assert expected in read_item(tmp_path, task, cells).validation_error


@pytest.mark.parametrize("options_type", [NoduleOptions, LiverOptions, ThyroidOptions])
def test_field_names_are_unique_across_groups(options_type):
    field_names = [name for name, _ in iterate_options(options_type)]
    assert len(set(field_names)) == len(field_names)
