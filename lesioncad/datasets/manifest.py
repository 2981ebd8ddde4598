"""Reads the labelled case tables of training and evaluation."""

from dataclasses import dataclass
from pathlib import Path

from lesioncad.errors import InputError
from lesioncad.io.tables import read_table


@dataclass(frozen=True)
class DatasetCase:
    id: str
    patient: str
    input_path: Path
    truth_path: Path
    columns: dict[str, str]

    def parse_numbers(self, column: str) -> list[float]:
        """Return the space-separated numbers in `column`; an empty list if the cell is empty or missing."""
        try:
            return [float(token) for token in self.columns.get(column, "").split()]
        except ValueError:
            raise InputError(
                f"Case {self.id}: {column} is {self.columns[column]!r}. Expected space-separated numbers."
            ) from None


def read_cases(table_path: Path, split: str | None) -> list[DatasetCase]:
    """Return the rows of `split`, or all rows if it is None. A row without a split belongs to `train`."""
    rows = read_table(table_path)
    cases, split_by_patient = [], dict[str, str]()
    for row in rows:
        if missing_columns := [column for column in ("id", "input", "truth") if not row.get(column)]:
            raise InputError(
                f"{table_path.name}: case {row.get('id', '')!r} has no {missing_columns[0]}. Fill in that column."
            )
        patient, row_split = row.get("patient") or row["id"], row.get("split", "").lower() or "train"
        if split_by_patient.setdefault(patient, row_split) != row_split:
            raise InputError(f"{table_path.name}: patient {patient} is in two splits. Keep each patient in one.")
        if split in (None, row_split):
            cases.append(
                DatasetCase(row["id"], patient, table_path.parent / row["input"], table_path.parent / row["truth"], row)
            )
    if not cases:
        raise InputError(f"{table_path.name} has no case in the split {split!r}. Check its split column.")
    return cases
