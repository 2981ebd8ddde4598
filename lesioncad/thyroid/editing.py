"""Manual edits of a thyroid reading: its nodules and its edit log.

`masks` is by label, over all frames of one image. Slicer imports this module before the optional packages are
installed, so the analysis is imported in the function that needs it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from lesioncad.edits import allocate_label, classify_edits, format_method_edit
from lesioncad.errors import InputError
from lesioncad.images.masks import count_voxels, is_duplicate_mask, subtract_masks
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.images.volume import Mask
from lesioncad.models.card import ModelCard
from lesioncad.thyroid.findings import Method, ThyroidNodule

if TYPE_CHECKING:
    from lesioncad.models.store import ModelStore


def add_nodules(
    masks: Mapping[int, Mask],
    new_masks: Iterable[Mask],
    first_label: int,
    edited_labels: Collection[int],
    *,
    replace_duplicates: bool,
) -> dict[int, Mask]:
    """Return `new_masks` by label, without the voxels of other nodules. New labels start at `first_label`.

    A duplicate of an existing mask is dropped or, with `replace_duplicates`, takes its label. `InputError` is
    raised if that would replace a manually edited mask.
    """
    added_masks: dict[int, Mask] = {}
    for new_mask in new_masks:
        duplicate_label = next((label for label, mask in masks.items() if is_duplicate_mask(mask, new_mask)), None)
        if duplicate_label and not replace_duplicates:
            continue
        if duplicate_label in edited_labels:
            raise InputError(
                f"You have corrected nodule {duplicate_label} by hand. Remove it first to outline it again."
            )
        label = duplicate_label or allocate_label([first_label - 1, *added_masks])
        added_masks[label] = subtract_other_nodules(new_mask, label, masks)
    return added_masks


def subtract_other_nodules(new_mask: Mask, label: int, masks: Mapping[int, Mask]) -> Mask:
    """Return the new mask of nodule `label` without the voxels of the others. Raise `InputError` if none is left."""
    remainder = subtract_masks(new_mask, (mask for other_label, mask in masks.items() if other_label != label))
    if not count_voxels(remainder):
        raise InputError("That outline lies wholly inside others. Correct or remove those first.")
    return remainder


def remeasure_nodules(
    ultrasound: Ultrasound,
    nodules: Iterable[ThyroidNodule],
    cards: Sequence[ModelCard],
    masks: Mapping[int, Mask],
    changed_labels: Collection[int],
    models: "ModelStore",
) -> tuple[tuple[ThyroidNodule, ...], tuple[ModelCard, ...]]:
    """Return the nodules and model cards for `masks`, measuring only the new ones and those in `changed_labels`.

    All are measured if the classifier models have changed, because a report names one set of models.
    """
    from lesioncad.thyroid.analysis import characterise_thyroid_nodule, load_classifier_cards

    classifier_cards = load_classifier_cards(models)
    has_same_models = all(card in cards for card in classifier_cards)
    reusable = {nodule.label: nodule for nodule in nodules if has_same_models and nodule.label not in changed_labels}
    measured_nodules = tuple(
        reusable.get(label) or characterise_thyroid_nodule(ultrasound, mask, label, models=models)
        for label, mask in masks.items()
    )
    return measured_nodules, merge_cards(cards, classifier_cards)


def merge_cards(old_cards: Iterable[ModelCard], new_cards: Iterable[ModelCard]) -> tuple[ModelCard, ...]:
    """Return one card for each model name. Those in `new_cards` take precedence."""
    return tuple({card.name: card for card in (*old_cards, *new_cards)}.values())


def build_edit_log(
    view_names: Mapping[int, str],
    *,
    added: Iterable[int] = (),
    removed: Iterable[int] = (),
    edited: Iterable[int] = (),
    methods: Mapping[int, Method],
) -> tuple[str, ...]:
    """Return the report's sentences for these labels, and each view's method if `methods` has more than one."""
    is_mixed = len(set(methods.values())) > 1
    method_edits = {label: format_method_edit(method) for label, method in methods.items() if is_mixed}
    edits = *sorted(classify_edits(added, removed, edited).items()), *sorted(method_edits.items())
    return tuple(f"{view_names.get(label, f'The outline with label {label}')}: {edit}." for label, edit in edits)
