"""The shared panel classes, specialised for chest CT."""

from lesioncad.lung.advice.exam import ChestAdvice
from lesioncad.lung.findings import ChestFindings
from lesioncad.lung.review import ChestReview, NoduleReview
from lesioncad.slicer_common.widgets.actions import ActionRunner
from lesioncad.slicer_common.widgets.bindings import ControlBindings
from lesioncad.slicer_common.widgets.view_state import CaseView, ViewState

type ChestActions = ActionRunner[ChestFindings, ChestReview]
type ChestBindings = ControlBindings[ChestFindings, ChestReview, NoduleReview, ChestAdvice]
type ChestView = CaseView[ChestFindings, ChestReview, ChestAdvice]
type ChestViewState = ViewState[ChestFindings, ChestReview, ChestAdvice]
