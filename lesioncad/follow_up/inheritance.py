"""Merging the inputs that a review inherits, from a prior visit or a DICOM header, with the reader's own.

An inherited review has the default value in every field that is not inherited. Fields are merged one by one, through
nested dataclasses and through the dictionaries of lesion reviews.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any


def fill_unanswered[Review](review: Review, inherited: Review) -> Review:
    """Return `review` with its None values, and its missing lesion reviews, taken from `inherited`."""
    filled: Review = _fill_value(review, inherited)
    return filled


def update_inherited[Review](review: Review, previous: Review, inherited: Review) -> tuple[Review, Review]:
    """Replace the values of `previous` in `review` by those of `inherited`. Values that the reader changed are kept.

    Return the new review, and the `previous` for the next call. For the first call, `previous` is a default review.
    """
    return (
        _merge_values(review, previous, inherited, lambda own, old, new: new if own == old else own),
        _merge_values(review, previous, inherited, lambda own, old, new: new if own == old else old),
    )


def _fill_value(own: Any, inherited: Any) -> Any:
    if own is None or inherited is None:
        return inherited if own is None else own
    if isinstance(own, dict):
        return inherited | {key: _fill_value(value, inherited.get(key)) for key, value in own.items()}
    if is_dataclass(own) and not isinstance(own, type):
        names = [field.name for field in fields(own)]
        return replace(own, **{name: _fill_value(getattr(own, name), getattr(inherited, name)) for name in names})
    return own


def _merge_values(own: Any, old: Any, new: Any, select: Callable[[Any, Any, Any], Any]) -> Any:
    values = own, old, new
    if all(isinstance(value, dict) for value in values):
        merged = {}
        for key, entry in (new | old | own).items():
            default = type(entry)()
            value = _merge_values(own.get(key, default), old.get(key, default), new.get(key, default), select)
            if value != default or own.get(key) == default:
                merged[key] = value
        return merged
    if all(map(is_dataclass, values)):
        names = [field.name for field in fields(own)]
        changes = {
            name: _merge_values(getattr(own, name), getattr(old, name), getattr(new, name), select) for name in names
        }
        return replace(own, **changes)
    return select(own, old, new)
