"""The shared panel classes, specialised for thyroid ultrasound."""

from lesioncad.slicer_common.widgets.actions import ActionRunner
from lesioncad.slicer_common.widgets.bindings import ControlBindings
from lesioncad.slicer_common.widgets.view_state import CaseView, Selection, ViewState
from lesioncad.thyroid.advice import ThyroidAdvice
from lesioncad.thyroid.review import NoduleReview, Review
from ThyroidUSLib.ultrasound_data import ImageFindings

type ThyroidActions = ActionRunner[ImageFindings, Review]
type ThyroidBindings = ControlBindings[ImageFindings, Review, NoduleReview, ThyroidAdvice]
type ThyroidSelection = Selection[ImageFindings, Review]
type ThyroidView = CaseView[ImageFindings, Review, ThyroidAdvice]
type ThyroidViewState = ViewState[ImageFindings, Review, ThyroidAdvice]
