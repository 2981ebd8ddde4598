"""The parts of an impression that all organs share. An impression is plain text for a reporting system."""

from collections import Counter
from collections.abc import Iterable

from lesioncad.follow_up.matching import Presence
from lesioncad.report.formatting import format_sentence, join_nonempty

PROVISIONAL_NOTICE = "Provisional: the reader has not confirmed these findings."
SIGNIFICANT_OTHER_FINDING = "Clinically significant other finding (modifier S)"
RECOMMENDATION_PREFIX = "Recommendation: "
_UNCONFIRMED_GONE_TEXT = "not detected (resolved or missed)"
_STATUS_TEXTS: dict[str, str] = {
    Presence.BOTH: "still present",
    Presence.GONE: "resolved",
    Presence.NOT_COVERED: "imaged in one scan only",
    Presence.CONFLUENT: "merged or split",
    Presence.NOT_SOUGHT: "not reassessed",
}


def join_impression_lines(*lines: object) -> str:
    """Return the non-empty `lines` as sentences, one on each line."""
    return "\n".join(format_sentence(str(line)) for line in lines if line)


def format_recommendation(*sentences: object) -> str | None:
    """Return an impression's last line from the non-empty `sentences`, or None if there are none."""
    text = " ".join(format_sentence(str(sentence)) for sentence in sentences if sentence)
    return RECOMMENDATION_PREFIX + text if text else None


def split_recommendation(impression: str) -> tuple[list[str], str | None]:
    """Return the lines before the recommendation, and its text without the prefix."""
    *lines, last_line = impression.splitlines() or [""]
    if last_line.startswith(RECOMMENDATION_PREFIX):
        return lines, last_line.removeprefix(RECOMMENDATION_PREFIX)
    return [*lines, last_line], None


def format_change_status(status: str, *, is_provisional: bool = False) -> str:
    """Return the words for a stored follow-up status. Only a reader can tell a resolved lesion from a missed one."""
    return _UNCONFIRMED_GONE_TEXT if is_provisional and status == Presence.GONE else _STATUS_TEXTS.get(status, status)


def format_change_counts(statuses: Iterable[str], *, is_provisional: bool) -> str | None:
    """Return the number of lesions with each follow-up status, or None if there are no lesions."""
    counts = [
        f"{count} {format_change_status(status, is_provisional=is_provisional)}"
        for status, count in Counter(statuses).items()
    ]
    return f"Since the prior scan: {join_nonempty(*counts)}" if counts else None
