"""The inputs of a panel's widgets: the current selection, and the state that one refresh draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from slicer.i18n import tr as _

from lesioncad.slicer_common.logic.base import LesionRow
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.slicer_common.scene.volumes import MrmlNode


class Selection[Findings, Review](Protocol):
    """What the reader has selected in a panel. Event handlers read this; drawing code reads a `ViewState`."""

    @property
    def volumeNode(self) -> MrmlNode: ...

    @property
    def case(self) -> CaseNode[Findings, Review] | None: ...

    @property
    def selectedLabel(self) -> int | None: ...


class LesionSelector(Protocol):
    """For a section that changes the selected lesion."""

    @property
    def selectedLabel(self) -> int | None: ...

    def selectLesion(self, label: int | None) -> None: ...


@dataclass(frozen=True)
class CaseView[Findings, Review, Advice]:
    """A case with the values that are computed once for each refresh."""

    case: CaseNode[Findings, Review]
    advice: Advice
    rows: Mapping[int, LesionRow]
    """Empty if the findings are outdated and no job is updating them."""
    selectedLabel: int | None
    isUpToDate: bool

    @property
    def findings(self) -> Findings:
        return self.case.findings

    @property
    def review(self) -> Review:
        return self.case.review

    @property
    def noSelectionReason(self) -> str | None:
        return None if self.selectedLabel else _("Choose a row of the table.")


@dataclass(frozen=True)
class ViewState[Findings, Review, Advice]:
    """Everything that one refresh draws. A `...Reason` is an argument for `setDisabledReason`."""

    volumeNode: MrmlNode
    isBusy: bool
    caseView: CaseView[Findings, Review, Advice] | None
    """None if the volume has no case, or its stored data cannot be read."""

    @property
    def noVolumeReason(self) -> str | None:
        return None if self.volumeNode else _("Load a scan, or try an example.")

    @property
    def busyReason(self) -> str | None:
        return _("Wait for the current step, or cancel it.") if self.isBusy else None
