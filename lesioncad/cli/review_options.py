"""Construction of a review from a JSON file and from options, which override the file."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from lesioncad.errors import InputError
from lesioncad.unknown_keys import find_unknown_keys

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

type ReviewOptions = dict[str, Any]
"""Part of a review, shaped as in `result.json`. A value of None was not given."""

REVIEW_HELP = "What is not given is unknown, and is never assumed. Options override --review."


def build_review[Review: "DataclassInstance"](
    review_type: type[Review], review_file: Path | None, review_options: ReviewOptions, base: Review | None = None
) -> Review:
    """Return the review of `base`, overridden by `review_file` and then by `review_options`."""
    source = review_file.name if review_file else "The review"
    try:
        text = review_file.read_text("utf-8-sig") if review_file else "{}"
        file_values = msgspec.json.decode(text, type=dict)
        values = _merge_options(msgspec.to_builtins(base, str_keys=True), file_values) if base else file_values
        review = msgspec.convert(_merge_options(values, review_options), review_type, str_keys=True)
    except OSError as error:
        raise InputError(f"{review_file} cannot be read: {error.strerror}. Check the path.") from None
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(f'{source}: {error}. Write UTF-8 JSON, shaped as "review" in result.json.') from None
    json.loads(text, object_pairs_hook=lambda pairs: _validate_unique_keys(pairs, source))
    for key in find_unknown_keys(file_values, review):
        raise InputError(f"{source} has the unknown key {key.name!r}. Use one of {', '.join(key.known_names)}.")
    return review


def assign_to_single_nodule(labels: Sequence[int], nodule_options: ReviewOptions) -> ReviewOptions:
    """Return `nodule_options` keyed by the only label. Raise InputError if `labels` makes their subject ambiguous."""
    if not (specified := _merge_options({}, nodule_options)):
        return {}
    if len(labels) != 1:
        raise InputError(
            f"Options describe one nodule ({', '.join(specified)}), but there are {len(labels)}. "
            "Give one prompt, or describe each by its label in --review."
        )
    return {str(labels[0]): specified}


def _merge_options(file_values: ReviewOptions, overrides: ReviewOptions) -> ReviewOptions:
    merged = dict(file_values)
    for key, value in overrides.items():
        if isinstance(value, dict):
            value = _merge_options(merged[key] if isinstance(merged.get(key), dict) else {}, value) or None
        if value is not None:
            merged[key] = value
    return merged


def _validate_unique_keys(pairs: list[tuple[str, Any]], source: str) -> None:
    """Raise InputError for a duplicate key, of which a JSON decoder would keep only the last value."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            subject = f"lesion {key}" if key.isdecimal() else f"the key {key!r}"
            raise InputError(f"{source} names {subject} more than once. Merge the entries into one.")
