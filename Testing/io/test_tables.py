from datetime import datetime

import openpyxl
import pytest

from lesioncad.errors import InputError
from lesioncad.io.tables import read_table

ROWS = [
    ["Cases"],
    [],
    [" ID ", "Input", "Age", "Date", "Confirmed"],
    [7, "a.nii", 61.5, datetime(2024, 1, 31), True],
    [],
    ["b"],
]


def write_workbook(path, *sheets):
    workbook = openpyxl.Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
        sheet["A4"].number_format = "000"
    workbook.save(path)
    return path


def test_a_workbook_reads_as_its_csv_would(tmp_path):
    assert read_table(write_workbook(tmp_path / "cases.XLSX", [["Notes"]], ROWS)) == [
        {"id": "007", "input": "a.nii", "age": "61.5", "date": "2024-01-31", "confirmed": "True"},
        {"id": "b", "input": "", "age": "", "date": "", "confirmed": ""},
    ]


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ([[["Notes"]]], "no column 'id'"),
        ([ROWS, ROWS], "several sheets"),
        ([[*ROWS, ["c", "c.nii", "=60+1"]]], "cell C7: the formula has no stored result"),
    ],
)
def test_an_ambiguous_workbook_is_refused(tmp_path, sheets, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write_workbook(tmp_path / "cases.xlsx", *sheets))


def test_a_file_that_is_no_workbook_is_refused(tmp_path):
    (tmp_path / "cases.xlsx").write_text("id,input\n")
    with pytest.raises(InputError, match="no Excel workbook"):
        read_table(tmp_path / "cases.xlsx")
