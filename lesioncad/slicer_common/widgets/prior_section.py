"""The section that selects a prior scan, corrects the comparison, and shows the history."""

from datetime import date
from pathlib import Path
from typing import Any, Protocol

import slicer
from slicer.i18n import tr as _

from lesioncad.report.history import build_history_rows
from lesioncad.slicer_common.logic.base import LesionRow
from lesioncad.slicer_common.logic.follow_up import FollowUpLogic, getLesionMatches
from lesioncad.slicer_common.scene import slice_views
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.slicer_common.scene.comparison_views import ComparisonViews
from lesioncad.slicer_common.widgets.actions import ActionRunner
from lesioncad.slicer_common.widgets.bindings import ControlBindings
from lesioncad.slicer_common.widgets.controls import ComboBoxControl, DateControl, Widget, setDisabledReason
from lesioncad.slicer_common.widgets.lesion_table import LesionTable
from lesioncad.slicer_common.widgets.view_state import CaseView, LesionSelector, Selection, ViewState


class _Panel(Selection[Any, Any], LesionSelector, Protocol): ...


class PriorSection:
    def __init__(
        self,
        container: Widget,
        selection: _Panel,
        logic: FollowUpLogic[Any, Any, Any],
        actions: ActionRunner[Any, Any],
        bindings: ControlBindings[Any, Any, Any, Any],
    ) -> None:
        self._selection = selection
        self._logic = logic
        self._actions = actions
        form = slicer.util.loadUI(str(Path(__file__).with_name("prior_section.ui")))
        container.layout().addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        self.ui.priorSelector.setMRMLScene(slicer.mrmlScene)
        # Not `currentNodeChanged`: when the prior is deleted, the selector selects another volume by itself.
        self.ui.priorSelector.connect("nodeActivated(vtkMRMLNode*)", self._onPriorActivated)
        bindings.bindReviewField(DateControl(self.ui.priorDateLine), lambda review: review.comparison.prior_date)
        bindings.bindReviewField(DateControl(self.ui.studyDateLine), lambda review: review.comparison.study_date)
        matchControl = ComboBoxControl[int | None](self.ui.matchBox)
        bindings.bindChoices(matchControl, self._buildMatchChoices)
        bindings.bindLesionControl(matchControl, _getMatchedPriorLabel, logic.correctMatch)
        self._comparisonViews: ComparisonViews | None = None
        self._historyTable = LesionTable(self.ui.historyTable, self._selectHistoryRow)
        actions.connectCaseButton(self.ui.sideBySideButton, self._toggleSideBySide)
        actions.connectCaseButton(self.ui.plotButton, self._showPlot)
        actions.connectCaseButton(self.ui.matchAgainButton, self._matchAgain)

    def updateWidgets(self, state: ViewState[Any, Any, Any]) -> None:
        view = state.caseView
        priorCase = self._logic.getPriorCase(view.case) if view else None
        if not state.isBusy:  # The selector keeps showing a prior that is being registered.
            self.ui.priorSelector.setCurrentNode(priorCase.volumeNode if priorCase else None)
        self.ui.comparison.visible = bool(priorCase)
        if view and priorCase:
            setDisabledReason(self.ui.matchBox, view.noSelectionReason)
            self.ui.priorDateLine.placeholderText = _("Prior: {date}").format(date=_formatHeaderDate(priorCase))
            self.ui.studyDateLine.placeholderText = _("Now: {date}").format(date=_formatHeaderDate(view.case))
            self._updateHistoryTable(view)
        self._updateComparisonViews(view, priorCase)

    def _updateHistoryTable(self, view: CaseView[Any, Any, Any]) -> None:
        history = view.advice.history
        historyRows = build_history_rows(self._logic.lesionSegmentType, history, is_provisional=view.advice.provisional)
        rows = {
            lesion.number: LesionRow(cells, lesion.centre_lps_mm, {})
            for lesion, cells in zip(history.lesions, historyRows, strict=True)
        }
        selected = history.find_lesion(view.selectedLabel)
        self._historyTable.setRows(rows, selected.number if selected else None)

    def _selectHistoryRow(self, number: int) -> None:
        """Select the lesion or, if this scan has no segment for it, centre the views on its position."""
        if case := self._selection.case:
            lesion = next(each for each in self._logic.advice(case).history.lesions if each.number == number)
            self._selection.selectLesion(lesion.label)
            if lesion.label is None:
                slice_views.centreViewsOnPoint(lesion.centre_lps_mm)

    def _updateComparisonViews(
        self, view: CaseView[Any, Any, Any] | None, priorCase: CaseNode[Any, Any] | None
    ) -> None:
        if views := self._comparisonViews:
            if view and views.isOpen and (views.case, views.priorCase) == (view.case, priorCase):
                matches = (match for match in getLesionMatches(view.advice) if match.label == (view.selectedLabel or 0))
                views.update(self._logic.getAlignment(view.case), next(matches, None))
            else:
                self._closeComparisonViews()
        self.ui.sideBySideButton.checked = bool(self._comparisonViews)

    def _closeComparisonViews(self) -> None:
        if self._comparisonViews:
            self._comparisonViews.close()
        self._comparisonViews = None

    def _toggleSideBySide(self, case: CaseNode[Any, Any]) -> None:
        wasOpen = bool(self._comparisonViews and self._comparisonViews.isOpen)
        self._closeComparisonViews()
        if not wasOpen and (priorCase := self._logic.getPriorCase(case)):
            slice_views.copyWindowLevel(case.volumeNode, priorCase.volumeNode)
            self._comparisonViews = ComparisonViews(case, priorCase, self._logic.getAlignment(case))
            self._selection.selectLesion(
                self._selection.selectedLabel or next(iter(self._logic.buildTableRows(case)), None)
            )

    def _showPlot(self, case: CaseNode[Any, Any]) -> None:
        self._closeComparisonViews()
        self._logic.showHistoryPlot(case)

    def _matchAgain(self, case: CaseNode[Any, Any]) -> None:
        self._selection.selectLesion(None)  # The labels may change.
        self._actions.startJob(self._logic.linkLesions(case), _("Matching"))

    def _onPriorActivated(self) -> None:
        if not (case := self._selection.case):
            return
        volumeNode, priorCase = self.ui.priorSelector.currentNode(), self._logic.getPriorCase(case)
        if volumeNode is not (priorCase.volumeNode if priorCase else None):
            self._actions.showMessage(None)
            self._selection.selectLesion(None)  # The labels may change.
            self._actions.startJob(self._logic.setPriorVolume(case, volumeNode), _("Sending the prior scan"))

    def _buildMatchChoices(self, view: CaseView[Any, Any, Any]) -> dict[int | None, str]:
        """List the lesions in the prior's table, and those of its hidden candidates that are matched."""
        choices: dict[int | None, str] = {None: _("Not in the prior scan")}
        if priorCase := self._logic.getPriorCase(view.case):
            matchedLabels = {match.prior_label for match in getLesionMatches(view.advice) if match.prior_label}
            for label in sorted(self._logic.buildTableRows(priorCase).keys() | matchedLabels):
                name = self._logic.getSegmentType(label).format_segment_name(label)
                choices[label] = _("{name} of the prior").format(name=name)
        return choices


def _getMatchedPriorLabel(view: CaseView[Any, Any, Any]) -> int | None:
    priorLabels = {match.label: match.prior_label for match in getLesionMatches(view.advice) if match.label}
    return priorLabels.get(view.selectedLabel or 0)


def _formatHeaderDate(case: CaseNode[Any, Any]) -> str:
    studyDate: date | None = case.findings.study.study_date
    return studyDate.isoformat() if studyDate else _("YYYY-MM-DD")
