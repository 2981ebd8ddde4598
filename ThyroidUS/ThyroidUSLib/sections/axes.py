"""Three spin boxes for a length, a width and a depth."""

from collections.abc import Callable, Sequence

from lesioncad.slicer_common.widgets.controls import SpinBoxControl, Widget
from lesioncad.thyroid.gland import PartialAxes
from ThyroidUSLib.panel_types import ThyroidBindings, ThyroidView
from ThyroidUSLib.scene.exam import ThyroidCase


def bindAxes(
    bindings: ThyroidBindings,
    spinBoxes: Sequence[Widget],
    readAxes: Callable[[ThyroidView], PartialAxes],
    writeAxes: Callable[[ThyroidCase, PartialAxes], None],
) -> None:
    length, width, depth = controls = list(map(SpinBoxControl, spinBoxes))

    def bindAxis(index: int) -> None:
        bindings.bindControl(
            controls[index],
            lambda view: readAxes(view)[index],
            lambda case, _value: writeAxes(case, (length.getValue(), width.getValue(), depth.getValue())),
        )

    for index in range(len(controls)):
        bindAxis(index)
