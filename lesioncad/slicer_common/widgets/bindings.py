"""Two-way bindings between controls and the selected case or the module's options."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from lesioncad.slicer_common.logic.base import LesionLogic
from lesioncad.slicer_common.logic.settings import ModuleOption
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.slicer_common.widgets.actions import ActionRunner
from lesioncad.slicer_common.widgets.controls import ComboBoxControl, Control
from lesioncad.slicer_common.widgets.view_state import CaseView, Selection


class ControlBindings[Findings, Review, LesionReview, Advice]:
    """A field is named by a selector such as `lambda review: review.patient.sex`, which mypy checks."""

    def __init__(
        self,
        selection: Selection[Findings, Review],
        logic: LesionLogic[Findings, Review, Advice],
        actions: ActionRunner[Findings, Review],
        onOptionChanged: Callable[[], None],
    ) -> None:
        self._selection = selection
        self._logic = logic
        self._actions = actions
        self._onOptionChanged = onOptionChanged
        self._caseUpdaters: list[Callable[[CaseView[Findings, Review, Advice]], None]] = []
        self._optionUpdaters: list[Callable[[], None]] = []
        self._isUpdatingControls = False

    def updateControls(self, view: CaseView[Findings, Review, Advice] | None) -> None:
        """Set every bound control's value, without writing it back."""
        self._isUpdatingControls = True
        try:
            for updateOptionControl in self._optionUpdaters:
                updateOptionControl()
            if view:
                for updateCaseControl in self._caseUpdaters:
                    updateCaseControl(view)
        finally:
            self._isUpdatingControls = False

    def bindControl[Value](
        self,
        control: Control[Value],
        readValue: Callable[[CaseView[Findings, Review, Advice]], Value],
        writeValue: Callable[[CaseNode[Findings, Review], Value], None],
    ) -> None:
        """Bind `control` to a value of the selected case."""

        def onValueChanged() -> None:
            if not self._isUpdatingControls and (case := self._selection.case):
                self._actions.runAction(lambda: writeValue(case, control.getValue()), control.widget)

        control.widget.connect(control.signal, onValueChanged)
        self._caseUpdaters.append(lambda view: control.setValue(readValue(view)))

    def bindLesionControl[Value](
        self,
        control: Control[Value],
        readValue: Callable[[CaseView[Findings, Review, Advice]], Value],
        writeValue: Callable[[CaseNode[Findings, Review], int, Value], None],
    ) -> None:
        """Bind `control` to a value of the selected lesion. `writeValue` also receives the label."""

        def writeToSelectedLesion(case: CaseNode[Findings, Review], value: Value) -> None:
            if label := self._selection.selectedLabel:
                writeValue(case, label, value)

        self.bindControl(control, readValue, writeToSelectedLesion)

    def bindChoices[Value](
        self,
        control: ComboBoxControl[Value],
        readChoices: Callable[[CaseView[Findings, Review, Advice]], Mapping[Value, str]],
    ) -> None:
        """Refill a combo box at each refresh. The choices are set before any value is."""
        self._caseUpdaters.insert(0, lambda view: control.setChoices(readChoices(view)))

    def bindReviewField[Value](self, control: Control[Value], selectField: Callable[[Review], Value]) -> None:
        self.bindControl(
            control,
            lambda view: selectField(view.review),
            lambda case, value: self._logic.changeReview(case, **buildFieldChange(case.review, selectField, value)),
        )

    def bindLesionField[Value](self, control: Control[Value], selectField: Callable[[LesionReview], Value]) -> None:
        """Bind `control` to a field of the selected lesion's review."""

        def writeField(case: CaseNode[Findings, Any], label: int, value: Value) -> None:
            changes = buildFieldChange(case.review.get_lesion_review(label), selectField, value)
            self._logic.changeLesion(case, label, **changes)

        def readField(view: CaseView[Findings, Any, Advice]) -> Value:
            return selectField(view.review.get_lesion_review(view.selectedLabel))

        self.bindLesionControl(control, readField, writeField)

    def bindOption[Value: Any](self, control: Control[Value], option: ModuleOption[Value]) -> None:
        def onValueChanged() -> None:
            if not self._isUpdatingControls:
                self._logic.setOption(option.name, control.getValue())
                self._onOptionChanged()

        control.widget.connect(control.signal, onValueChanged)
        self._optionUpdaters.append(lambda: control.setValue(self._logic.getOption(option)))


def buildFieldChange[Value](instance: Any, selectField: Callable[[Any], Value], value: Value) -> dict[str, Any]:
    """Return the arguments for `dataclasses.replace(instance, ...)` that set the selected, possibly nested, field."""
    recorder = _AttributeRecorder()
    selectField(recorder)
    return _buildNestedChange(instance, recorder.recordedNames, value)


class _AttributeRecorder:
    """Records the names in a chain of attribute accesses."""

    def __init__(self) -> None:
        self.recordedNames: list[str] = []

    def __getattr__(self, name: str) -> "_AttributeRecorder":
        self.recordedNames.append(name)
        return self


def _buildNestedChange(instance: Any, fieldNames: list[str], value: object) -> dict[str, Any]:
    name, *nestedNames = fieldNames
    if nestedNames:
        child = getattr(instance, name)
        value = replace(child, **_buildNestedChange(child, nestedNames, value))
    return {name: value}
