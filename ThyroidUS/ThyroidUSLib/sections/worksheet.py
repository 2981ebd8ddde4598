"""The TI-RADS worksheet of the selected nodule."""

from enum import StrEnum
from typing import Any

from slicer.i18n import tr as _

from lesioncad.guidelines.tirads import POINTS_BY_CATEGORY, Composition, Focus
from lesioncad.report.formatting import capitalise_first_letter, join_nonempty
from lesioncad.report.thyroid import panel_text
from lesioncad.slicer_common.widgets.choice_buttons import ChoiceButtonsControl
from lesioncad.slicer_common.widgets.controls import (
    CheckBoxControl,
    ComboBoxControl,
    Control,
    Widget,
    createYesNoControl,
    setDisabledReason,
    showLines,
)
from lesioncad.thyroid.advice import ThyroidNoduleAdvice
from lesioncad.thyroid.findings import ThyroidNodule
from lesioncad.thyroid.review import Guideline, NoduleReview, Plane, Pole, ThyroidLaterality
from ThyroidUSLib.logic import ThyroidUSLogic
from ThyroidUSLib.panel_types import ThyroidActions, ThyroidBindings, ThyroidView
from ThyroidUSLib.scene import exam
from ThyroidUSLib.scene.exam import ThyroidCase

type Location = tuple[ThyroidLaterality | None, Pole | None]


class WorksheetSection:
    def __init__(self, ui: Any, logic: ThyroidUSLogic, actions: ThyroidActions, bindings: ThyroidBindings) -> None:
        self._ui = ui
        self._logic = logic
        self._actions = actions
        self._bindings = bindings
        self._buttonsByCategory = {
            "composition": ui.compositionButtons,
            "echogenicity": ui.echogenicityButtons,
            "margin": ui.marginButtons,
        }
        self._boxesByFocus = {
            Focus.COMET_TAIL: ui.cometTailBox,
            Focus.MACROCALCIFICATION: ui.macrocalcificationBox,
            Focus.RIM: ui.rimBox,
            Focus.PUNCTATE: ui.punctateBox,
        }
        self._bindLocation()
        for category, container in self._buttonsByCategory.items():
            columnCount = 2 if category == "echogenicity" else 3  # Its answers are too long for three columns.
            self._bindCategory(category, ChoiceButtonsControl(container, _buildAnswerChoices(category), columnCount))
        shapeControl = ComboBoxControl[Any](ui.shapeBox)
        bindings.bindChoices(shapeControl, lambda view: _buildShapeChoices(_getSelectedAdvice(view)))
        self._bindCategory("shape", shapeControl)
        bindings.bindLesionControl(
            createYesNoControl(ui.purePatternBox),
            lambda view: self._getNoduleReview(view).pure_pattern,
            lambda case, label, isPure: logic.changeNodule(case, label, pure_pattern=isPure),
        )
        for focus, box in self._boxesByFocus.items():
            self._bindFocus(focus, box)
        bindings.bindLesionControl(
            CheckBoxControl(ui.noFociBox),
            lambda view: _getFoci(view) == (),
            lambda case, label, isChecked: logic.changeNodule(case, label, foci=() if isChecked else None),
        )
        actions.connectLesionButton(ui.confirmButton, self._acceptSuggestions)

    def updateWidgets(self, view: ThyroidView, nodule: ThyroidNodule, advice: ThyroidNoduleAdvice) -> None:
        ui, guideline = self._ui, Guideline.EU if advice.eu_tirads else Guideline.ACR
        isScoreFinal = advice.worksheet.composition in (Composition.CYSTIC, Composition.SPONGIFORM)
        ui.purePatternRow.visible = isScoreFinal and guideline is Guideline.EU
        if guideline is Guideline.EU and self._getNoduleReview(view).pure_pattern is False:
            isScoreFinal = False
        reason = _("A cystic or spongiform nodule scores no further points.") if isScoreFinal else None
        for box in (ui.echogenicityButtons, ui.shapeBox, ui.marginButtons, *self._boxesByFocus.values(), ui.noFociBox):
            setDisabledReason(box, reason)
        suggestions = _getSuggestions(advice)
        showLines(ui.suggestionLabel, _formatSuggestions(suggestions) if suggestions else None)
        ui.confirmButton.visible = bool(suggestions)
        showLines(ui.levelLabel, *panel_text.format_tirads_level(advice))
        showLines(ui.adviceLabel, advice.text)
        # The calibration section already shows the calibration note.
        showLines(ui.ruleLabel, advice.rule, *(note for note in advice.notes if note != nodule.calibration_note))

    def _bindLocation(self) -> None:
        ui, bindings = self._ui, self._bindings
        planes = {plane: capitalise_first_letter(_(str(plane))) for plane in Plane}
        bindings.bindLesionField(ChoiceButtonsControl(ui.planeButtons, planes, 2), lambda nodule: nodule.plane)
        linkControl = ComboBoxControl[int | None](ui.linkedViewBox)
        bindings.bindChoices(linkControl, self._buildLinkChoices)
        bindings.bindLesionControl(linkControl, _getLinkedLabel, self._linkViews)
        bindings.bindLesionControl(
            ChoiceButtonsControl(ui.locationButtons, _buildLocationChoices(), 5), _getLocation, self._storeLocation
        )

    def _storeLocation(self, case: ThyroidCase, label: int, location: Location | None) -> None:
        side, pole = location or (None, None)
        self._logic.changeNodule(case, label, side=side, pole=pole)

    def _bindCategory(self, category: str, control: Control[Any]) -> None:
        """Bind `control` to the reader's answer in `category`, which is a key of `POINTS_BY_CATEGORY`."""
        self._bindings.bindLesionControl(
            control,
            lambda view: getattr(self._getNoduleReview(view).worksheet, category),
            lambda case, label, answer: self._logic.changeNodule(case, label, **{category: answer}),
        )

    def _bindFocus(self, focus: Focus, box: Widget) -> None:
        box.text = f"{box.text} ({POINTS_BY_CATEGORY['foci'][focus]})"
        self._bindings.bindLesionControl(
            CheckBoxControl(box), lambda view: focus in (_getFoci(view) or ()), self._storeCheckedFoci
        )

    def _storeCheckedFoci(self, case: ThyroidCase, label: int, _isChecked: bool) -> None:
        """With no box checked the category is unanswered; only `noFociBox` means that there are no foci."""
        foci = tuple(focus for focus, box in self._boxesByFocus.items() if box.checked)
        self._logic.changeNodule(case, label, foci=foci or None)

    def _getNoduleReview(self, view: ThyroidView) -> NoduleReview:
        return self._logic.getNoduleReview(view.case, view.advice, view.selectedLabel)

    def _buildLinkChoices(self, view: ThyroidView) -> dict[int | None, str]:
        """List the nodules to link to, except one whose first view is selected, since that would form a cycle."""
        choices: dict[int | None, str] = {None: _("A nodule of its own")}
        examCases = exam.getExamCases(view.case)
        for case in exam.getJoinableCases(view.case):
            advice = view.advice if case in examCases else self._logic.advice(case)
            suffix = "" if case == view.case else f", {case.volumeNode.GetName()}"
            for nodule in advice.nodules:
                if nodule.label != view.selectedLabel and case.findings.getNodule(nodule.label):
                    choices[nodule.label] = _("Another view of {name}").format(name=nodule.name) + suffix
        return choices

    def _acceptSuggestions(self, case: ThyroidCase, label: int) -> None:
        self._logic.changeNodule(case, label, **_getSuggestions(self._logic.advice(case).get_nodule_advice(label)))

    def _linkViews(self, case: ThyroidCase, label: int, otherLabel: int | None) -> None:
        self._actions.startJob(self._logic.linkViews(case, label, otherLabel), _("Measuring"))


def _getSelectedAdvice(view: ThyroidView) -> ThyroidNoduleAdvice | None:
    return view.advice.get_nodule_advice(view.selectedLabel or 0)


def _getFoci(view: ThyroidView) -> tuple[Focus, ...] | None:
    return advice.worksheet.foci if (advice := _getSelectedAdvice(view)) else None


def _getSuggestions(advice: ThyroidNoduleAdvice | None) -> dict[str, Any]:
    suggestions = vars(advice.suggested) if advice else {}
    return {category: answer for category, answer in suggestions.items() if answer is not None}


def _getLinkedLabel(view: ThyroidView) -> int | None:
    """Return the label of the nodule of which the selected segment is a further view."""
    advice = _getSelectedAdvice(view)
    return advice.label if advice and advice.label != view.selectedLabel else None


def _getLocation(view: ThyroidView) -> Location | None:
    if not (advice := _getSelectedAdvice(view)):
        return None
    return advice.side, None if advice.side is ThyroidLaterality.ISTHMUS else advice.pole


def _buildLocationChoices() -> dict[Location, str]:
    right, left = (
        [(side, pole) for pole in (*Pole, None)] for side in (ThyroidLaterality.RIGHT, ThyroidLaterality.LEFT)
    )
    return {
        location: capitalise_first_letter(_(join_nonempty(*location, separator=" ")))
        for location in (*right, (ThyroidLaterality.ISTHMUS, None), *left)
    }


def _buildAnswerChoices(category: str) -> dict[Any, str]:
    return {
        answer: f"{capitalise_first_letter(_formatAnswer(answer))} ({points})"
        for answer, points in POINTS_BY_CATEGORY[category].items()
    }


def _buildShapeChoices(advice: ThyroidNoduleAdvice | None) -> dict[Any, str]:
    text: str = _("Measured once a view is transverse")
    if advice and (shape := advice.measured_shape):
        points = POINTS_BY_CATEGORY["shape"][shape]
        text = _("Measured: {shape} ({points})").format(shape=_formatAnswer(shape), points=points)
    return {None: text, **_buildAnswerChoices("shape")}


def _formatAnswer(answer: StrEnum) -> str:
    return str(_(str(answer))).replace("very-", "very ").replace("-than-", " than ")


def _formatSuggestions(suggestions: dict[str, Any]) -> str:
    answers = [
        (join_nonempty(*map(_formatAnswer, answer)) or _("no foci")) if category == "foci" else _formatAnswer(answer)
        for category, answer in suggestions.items()
    ]
    return str(_("Suggested, not confirmed: {answers}").format(answers="; ".join(answers)))
