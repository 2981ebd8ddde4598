import pytest

from lesioncad.errors import InputError
from lesioncad.io.csv_tables import read_csv_table

ROWS = [{"id": "007", "input": "Müller, J/ct.nrrd", "point": "1 2 3"}, {"id": "b", "input": "b.nii", "point": ""}]


def read_table_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "cases.csv").write_bytes(text.encode(encoding))
    return read_csv_table(tmp_path / "cases.csv")


@pytest.mark.parametrize(
    "text",
    [
        'id,input,point\n007,"Müller, J/ct.nrrd",1 2 3\nb,b.nii,\n',
        "\ufeffID;Input;Point\r\n007;Müller, J/ct.nrrd;1 2 3\r\n;;\r\nb;b.nii\r\n\r\n",
        "id\tinput\tpoint\t\r007\tMüller, J/ct.nrrd\t1 2 3\t\rb\tb.nii\t\t",
        'sep=,\nCases; 24,,\n\n "id" , input ,point\n007 , "Müller, J/ct.nrrd" , 1 2 3\nid,input,point\nb,b.nii,,,',
    ],
    ids=["clean", "German Excel", "tabs and an empty column", "titles, padding and a repeated header"],
)
def test_spreadsheet_dialects_give_same_rows(tmp_path, text):
    assert read_table_text(tmp_path, text) == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column 'id'"),
        ("id,point\na,1,2,3", "line 2: more cells"),
        ("id,input,Input\n", "two columns named 'input'"),
        ('id,input\na,"b\nc,d\n', "line 2: a quote"),
    ],
)
def test_ambiguous_table_is_rejected_with_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table_text(tmp_path, text)


@pytest.mark.parametrize(("text", "encoding"), [("id\nMüller", "cp1252"), ("id\tinput\r\na\tb", "utf-16")])
def test_another_encoding_is_rejected_with_remedy(tmp_path, text, encoding):
    with pytest.raises(InputError, match=r"not UTF-8 text.*CSV UTF-8"):
        read_table_text(tmp_path, text, encoding)


def test_ascii_table_saved_as_cp1252_is_read(tmp_path):
    assert read_table_text(tmp_path, "id;input\r\na;b.nii\r\n", "cp1252") == [{"id": "a", "input": "b.nii"}]
