"""The record of who signed a report, and when. It is not a cryptographic signature."""

from dataclasses import dataclass
from datetime import datetime

from lesioncad.errors import InputError


@dataclass(frozen=True)
class Signature:
    reader: str | None
    """None in a de-identified result, as is `signed_at`."""
    signed_at: datetime | None
    """In the reader's time zone."""


WITHHELD_SIGNATURE = Signature(None, None)


def create_signature(reader: str, *, is_provisional: bool) -> Signature:
    """Return the signature of `reader` at the current time. Raise InputError if the reading cannot be signed."""
    if not (name := " ".join(reader.split())):
        raise InputError("The reader's name is empty. Give the name that signs the report.")
    if is_provisional:
        raise InputError("A provisional reading cannot be signed. Complete its review and confirm it first.")
    return Signature(name, datetime.now().astimezone().replace(microsecond=0))


def format_signature(signature: Signature | None) -> str:
    if signature is None:
        return "Not signed."
    if not (signature.reader and signature.signed_at):
        return "Signed. The reader's name and the time are withheld."
    return f"Signed by {signature.reader} on {signature.signed_at:%Y-%m-%d at %H:%M (UTC%:z)}."
