"""The text that the reader types into a report."""

from dataclasses import astuple, dataclass

from lesioncad.report.impression import RECOMMENDATION_PREFIX, SIGNIFICANT_OTHER_FINDING, split_recommendation

WITHHELD_TEXT = "[Free text withheld]"


@dataclass(frozen=True)
class FreeText:
    indication: str | None = None
    other_findings: str | None = None
    impression_addition: str | None = None

    def redact_fields(self) -> "FreeText":
        """Return a copy with a placeholder for each text, since free text may identify the patient."""
        return FreeText(*(WITHHELD_TEXT if text else None for text in astuple(self)))


def split_lines(text: str | None) -> list[str]:
    """Return the non-blank lines of `text`, stripped."""
    return [stripped for line in (text or "").splitlines() if (stripped := line.strip())]


def insert_free_text(impression: str, free_text: FreeText) -> tuple[list[str], str | None]:
    """Return the impression's lines and its recommendation. The other findings explain Lung-RADS's modifier S."""
    lines, recommendation = split_recommendation(impression)
    if other_findings := " ".join(split_lines(free_text.other_findings)):
        explained_line = f"{SIGNIFICANT_OTHER_FINDING}: {other_findings}"
        lines = [explained_line if line == f"{SIGNIFICANT_OTHER_FINDING}." else line for line in lines]
    return [*lines, *split_lines(free_text.impression_addition)], recommendation


def format_full_impression(impression: str, free_text: FreeText) -> str:
    """Return an organ's `impression` with the reader's text before the recommendation."""
    lines, recommendation = insert_free_text(impression, free_text)
    return "\n".join([*lines, RECOMMENDATION_PREFIX + recommendation] if recommendation else lines)
