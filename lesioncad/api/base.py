"""The base class and the argument validation of the three organs' readings."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from lesioncad.errors import InputError
from lesioncad.export.bundle import ExportBundle
from lesioncad.export.writer import write_bundle
from lesioncad.images.volume import Volume, create_label_map
from lesioncad.models.store import SHIPPED_MODELS, ModelStore
from lesioncad.report.free_text import FreeText
from lesioncad.report.signature import Signature, create_signature

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

type AnyPath = str | PathLike[str]


@dataclass(frozen=True, eq=False)
class Reading(ABC):
    """A scan with its findings and the reader's review. Immutable."""

    free_text: FreeText = field(default_factory=FreeText, kw_only=True)
    signature: Signature | None = field(default=None, init=False)
    """Not an `__init__` parameter, so no reading that is derived from this one has it."""

    @abstractmethod
    def _build_export_bundle(self) -> ExportBundle: ...

    @cached_property
    def _export_bundle(self) -> ExportBundle:
        return replace(self._build_export_bundle(), free_text=self.free_text, signature=self.signature)

    @property
    def impression(self) -> str:
        """The report's summary, to paste into a reporting system."""
        return self._export_bundle.full_impression

    @property
    def labels(self) -> Volume:
        """The label map, on the input's grid."""
        return create_label_map(
            self._export_bundle.grid, [(segment.label, segment.mask) for segment in self._export_bundle.segments]
        )

    def with_text(
        self,
        *,
        indication: str | None = None,
        other_findings: str | None = None,
        impression_addition: str | None = None,
    ) -> Self:
        """Return the reading with the reader's free text. None keeps the current text, and "" removes it."""
        texts = vars(FreeText(indication, other_findings, impression_addition))
        changes = {name: text.strip() or None for name, text in texts.items() if text is not None}
        return replace(self, free_text=replace(self.free_text, **changes))

    def signed_by(self, reader: str) -> Self:
        """Return the reading signed by `reader` now. It must be confirmed, and any later change is unsigned."""
        signature = create_signature(reader, is_provisional=self._export_bundle.provisional)
        reading = replace(self)
        object.__setattr__(reading, "signature", signature)
        return reading

    def save(self, folder: AnyPath, *, identify: bool = True, dicom: bool = False) -> Path:
        """Write the result files to the directory `folder`, as the command line does, and return the report's path."""
        return write_bundle(self._export_bundle, folder, include_identifiers=identify, write_dicom=dicom)


def open_model_store(model_directory: AnyPath | None) -> ModelStore:
    """Return the store for `model_directory`, or the shipped models for None."""
    return SHIPPED_MODELS if model_directory is None else ModelStore(Path(model_directory))


def parse_enum[Choice: StrEnum](enum_type: type[Choice], value: str, parameter_name: str) -> Choice:
    """Return the member of `enum_type` for `value`, or raise an `InputError` that lists the choices."""
    try:
        return enum_type(value)
    except ValueError:
        raise InputError(f"{value!r} is no {parameter_name}. Choose one of {', '.join(enum_type)}.") from None


def validate_review[Review: "DataclassInstance"](review: Review) -> Review:
    """Return a copy of `review` with every field converted to its declared type, or raise `InputError`.

    The rules compare enums by identity, so a plain string would count as unanswered.
    """
    try:
        builtins = msgspec.to_builtins(asdict(review), enc_hook=lambda array: array.tolist())
        return msgspec.convert(builtins, type(review))
    except msgspec.ValidationError as error:
        raise InputError(f"The review: {error}. Give a value of that field's type.") from None


def validate_labels(
    requested_labels: Iterable[int | None], existing_labels: Iterable[int], scan_description: str = "this scan"
) -> None:
    """Raise `InputError` for a requested label that does not exist, so that no review is silently dropped."""
    labels = list(existing_labels)
    if unknown_labels := [label for label in requested_labels if label is not None and label not in labels]:
        label_list = ", ".join(map(str, labels)) or "none"
        raise InputError(
            f"There is no lesion {unknown_labels[0]} in {scan_description}. Use one of its labels: {label_list}."
        )


def validate_unique_labels(labels: Iterable[int | None], field_name: str) -> None:
    """Raise `InputError` if a label occurs twice in the review's `field_name`."""
    for label, count in Counter(labels).items():
        if label is not None and count > 1:
            raise InputError(f"The review names lesion {label} more than once in {field_name}. Keep one entry.")
