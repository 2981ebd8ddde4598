"""The output of an importer: case tables, the files that they reference, and the list of skipped cases."""

import csv
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813

from lesioncad.errors import InputError
from lesioncad.images.volume import Volume
from lesioncad.io.csv_tables import escape_csv_cell
from lesioncad.progress import Progress, ignore_progress

type TableCell = str | int | Path | Sequence[float]
_VALIDATION_MODULUS = 4


@dataclass(frozen=True)
class DatasetWriter:
    output_directory: Path
    progress: Progress = ignore_progress
    tables: dict[str, list[dict[str, TableCell]]] = field(default_factory=lambda: defaultdict(list))
    """Rows, by their table's path relative to `output_directory`."""
    skipped_cases: list[str] = field(default_factory=list)

    def iterate_with_progress[Item](self, items: Sequence[Item]) -> Iterator[Item]:
        for index, item in enumerate(items):
            self.progress(index / len(items), f"Importing {index + 1} of {len(items)}")
            yield item

    @contextmanager
    def skip_on_input_error(self, case_name: str) -> Iterator[None]:
        """Record an InputError in `skipped_cases` and continue, because public datasets contain a few corrupt cases."""
        try:
            yield
        except InputError as error:
            self.skipped_cases.append(f"{case_name}: {error}")

    def prepare_output_path(self, relative_path: str) -> Path:
        path = self.output_directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_volume(self, relative_path: str, volume: Volume) -> Path:
        image = sitk.GetImageFromArray(np.ascontiguousarray(volume.voxels_kji))
        spacing_mm = volume.grid.spacing_kji_mm[::-1]
        image.SetSpacing(spacing_mm.tolist())
        image.SetOrigin(volume.ijk_to_lps[:3, 3].tolist())
        image.SetDirection((volume.ijk_to_lps[:3, :3] / spacing_mm).ravel().tolist())
        sitk.WriteImage(image, path := self.prepare_output_path(relative_path), useCompression=True)
        return path

    def write_tables(self) -> None:
        for name, rows in self.tables.items():
            table_path = self.prepare_output_path(name)
            with table_path.open("w", encoding="utf-8-sig", newline="") as file:
                writer = csv.DictWriter(file, list(dict.fromkeys(["id", *(key for row in rows for key in row)])))
                writer.writeheader()
                writer.writerows(
                    {key: _format_cell(cell, table_path.parent) for key, cell in row.items()} for row in rows
                )


def build_identity_columns(case_id: str, patient: str, split: str | None = None) -> dict[str, TableCell]:
    """Return `id`, `patient` and `split`. The default split is a hash of `patient`, so it is stable as data grows."""
    hashed_split = "train" if zlib.crc32(patient.encode()) % _VALIDATION_MODULUS else "val"
    return {"id": case_id, "patient": patient, "split": split or hashed_split}


def find_files(directory: Path, pattern: str) -> list[Path]:
    """Return the files matching `pattern` at any depth, except hidden ones such as macOS resource forks."""
    return sorted(file for file in directory.rglob(pattern) if file.is_file() and not file.name.startswith("."))


def _format_cell(cell: TableCell, table_directory: Path) -> str:
    if isinstance(cell, Path):
        return (
            cell.relative_to(table_directory).as_posix()
            if cell.is_relative_to(table_directory)
            else str(cell.absolute())
        )
    return (
        escape_csv_cell(cell) if isinstance(cell, str | int) else " ".join(f"{round(number, 2):g}" for number in cell)
    )
