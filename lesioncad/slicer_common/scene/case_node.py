"""A case: one module's findings, review and nodes for one volume, all stored in the scene."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import slicer
from slicer.i18n import tr as _

from lesioncad.edits import allocate_label
from lesioncad.errors import InputError
from lesioncad.follow_up.tracking import relabel_keys
from lesioncad.slicer_common.scene import segmentations, volumes
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.worker.segmentation_data import SCAN_DIGEST_KEY

SCENE_FORMAT_VERSION = 1
_MODULE_ATTRIBUTE = "LesionCAD.Module"


@dataclass(frozen=True)
class CaseState:
    """Change-tracking state, which shows whether the findings are current and what the reader has edited."""

    measured: dict[int, int] = field(default_factory=dict)
    """The digests of the scan and the segments when last measured, by label."""
    outlined: dict[int, int] = field(default_factory=dict)
    """The digests of the segments as the algorithm created them, by label."""
    automatic: tuple[int, ...] = ()
    """The labels of the automatically created segments."""
    last_label: int = 0
    shape_kji: tuple[int, ...] = ()
    local_probes_mm: list[list[float]] = field(default_factory=list)
    world_probes_mm: list[list[float]] = field(default_factory=list)
    warped: bool = False
    sequence_item: str | None = None
    """The index value of the analysed item, if the volume is a sequence's proxy."""

    def relabelLesions(self, mapping: Mapping[int, int]) -> "CaseState":
        return replace(
            self,
            measured=relabel_keys(self.measured, mapping),
            outlined=relabel_keys(self.outlined, mapping),
            automatic=tuple(mapping.get(label, label) for label in self.automatic),
            last_label=max([self.last_label, *mapping.values()]),
        )


def iterateCaseNodes(moduleName: str | None = None) -> Iterator[MrmlNode]:
    """Yield the case nodes of `moduleName`, or by default of all modules."""
    for node in slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode"):
        if node.GetAttribute(_MODULE_ATTRIBUTE) and moduleName in (None, node.GetAttribute(_MODULE_ATTRIBUTE)):
            yield node


def findCaseNode(moduleName: str, volumeNode: MrmlNode) -> MrmlNode:
    """Return the module's case node for `volumeNode`, or None."""
    nodes = (node for node in iterateCaseNodes(moduleName) if node.GetNodeReference("Scan") is volumeNode)
    return next(nodes, None) if volumeNode else None


def addCaseNode(moduleName: str, volumeNode: MrmlNode) -> MrmlNode:
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", f"{moduleName} findings")
    node.SetAttribute(_MODULE_ATTRIBUTE, moduleName)
    node.SetNodeReferenceID("Scan", volumeNode.GetID())
    return node


def getOwnedNodes(caseNode: MrmlNode) -> list[MrmlNode]:
    caseNode.GetNodeReferenceRoles(roles := list[str]())
    return [node for role in roles if role.startswith("Own") and (node := caseNode.GetNodeReference(role))]


@dataclass(frozen=True)
class CaseNode[Findings, Review]:
    node: MrmlNode
    findingsType: type[Findings]
    reviewType: type[Review]

    @property
    def volumeNode(self) -> MrmlNode:
        return self.node.GetNodeReference("Scan")

    @property
    def name(self) -> str:
        return f"{self.volumeNode.GetName()} {self.node.GetAttribute(_MODULE_ATTRIBUTE)}"

    @property
    def segmentationNode(self) -> MrmlNode:
        return self.getOwnedNode("Segmentation")

    @property
    def findings(self) -> Findings:
        return self.readParameter("Findings", self.findingsType)

    @property
    def review(self) -> Review:
        return self.readParameter("Review", self.reviewType)

    @property
    def state(self) -> CaseState:
        return self.readParameter("Record", CaseState)

    def validateNodesExist(self) -> None:
        if not (self.node.GetScene() and self.volumeNode and self.segmentationNode):
            raise InputError(_("The volume or its segmentation was deleted. Start again."))

    def clearContents(self) -> None:
        """Remove all stored data and owned nodes, leaving a segmentation node without lesion segments."""
        for node in getOwnedNodes(self.node):
            if node is not self.segmentationNode:
                slicer.mrmlScene.RemoveNode(node)
        segmentationNode = self.getOrCreateNode("Segmentation", "vtkMRMLSegmentationNode", self.name)
        for label in segmentations.getSegmentLabels(segmentationNode):
            segmentations.removeSegment(segmentationNode, label)
        self.node.UnsetAllParameters()
        self.node.RemoveNodeReferenceIDs("Prior")

    def readParameter[Value](self, name: str, valueType: type[Value]) -> Value:
        """Decode the JSON parameter `name`. A missing parameter gives the defaults of `valueType`."""
        if self.node.GetParameter("FormatVersion") not in ("", str(SCENE_FORMAT_VERSION)):
            raise InputError(_("These findings were saved by a newer LesionCAD. Update the extension to read them."))
        value: Value = _decodeJson(self.node.GetParameter(name) or "{}", valueType, name == "Review")  # type: ignore[arg-type]
        return value

    def writeParameter(self, name: str, value: object) -> None:
        import msgspec  # Installed on first use.

        self.node.SetParameter("FormatVersion", str(SCENE_FORMAT_VERSION))
        self.node.SetParameter(name, msgspec.json.encode(value).decode())

    def updateState(self, **changes: Any) -> None:
        self.writeParameter("Record", replace(self.state, **changes))

    def getOwnedNode(self, role: str) -> MrmlNode:
        """Return the case's node in `role`, or None. Owned nodes are visible only while their volume is selected."""
        return self.node.GetNodeReference(f"Own{role}")

    def getOrCreateNode(self, role: str, className: str, name: str) -> MrmlNode:
        """Return the case's node in `role`, and create it if there is none."""
        if not self.getOwnedNode(role):
            # Slicer makes each new markup the active place node, so the reader's next click would go to a ruler.
            selection = slicer.app.applicationLogic().GetSelectionNode()
            activePlaceNode = selection.GetActivePlaceNodeClassName(), selection.GetActivePlaceNodeID()
            node = slicer.mrmlScene.AddNewNodeByClass(className, name)
            selection.SetReferenceActivePlaceNodeClassName(activePlaceNode[0])
            selection.SetActivePlaceNodeID(activePlaceNode[1])
            if node.IsA("vtkMRMLDisplayableNode"):
                node.CreateDefaultDisplayNodes()
            self.node.SetNodeReferenceID(f"Own{role}", node.GetID())
            volumes.addToSameStudy(node, self.volumeNode)
        return self.getOwnedNode(role)

    def removeNode(self, role: str) -> None:
        if node := self.getOwnedNode(role):
            slicer.mrmlScene.RemoveNode(node)

    def getModificationKey(self) -> Hashable:
        segmentationKey = self.segmentationNode and segmentations.getSegmentationModificationKey(self.segmentationNode)
        return volumes.getVolumeModificationKey(self.volumeNode), segmentationKey

    def getNextLabel(self) -> int:
        """Return a label that was never used, so that a new lesion does not inherit the review of a removed one."""
        return allocate_label([self.state.last_label, *segmentations.getSegmentLabels(self.segmentationNode)])

    def getEditedLabels(self) -> list[int]:
        """Return the labels of the segments that the reader had drawn or edited when they were last measured."""
        state = self.state
        return [
            label
            for label, digest in state.measured.items()
            if label != SCAN_DIGEST_KEY and digest != state.outlined.get(label)
        ]

    def getAddedLabels(self) -> list[int]:
        return [label for label in self.state.measured if label not in (SCAN_DIGEST_KEY, *self.state.automatic)]

    def getRemovedLabels(self) -> list[int]:
        return [label for label in self.state.automatic if label not in self.state.measured]


@lru_cache(maxsize=32)
def _decodeJson(text: str, valueType: Any, rejectUnknownKeys: bool) -> Any:
    import msgspec

    from lesioncad.unknown_keys import find_unknown_keys

    try:
        value = msgspec.json.decode(text, type=valueType)
    except msgspec.DecodeError as error:
        raise InputError(_("The saved findings are damaged ({error}). Outline again.").format(error=error)) from None
    for key in find_unknown_keys(msgspec.json.decode(text), value) if rejectUnknownKeys else ():
        if key.value is not None:  # Dropping it could change the advice.
            message = _("The saved review has the unknown key {key!r}. Update the extension to read it.")
            raise InputError(message.format(key=key.name))
    return value
