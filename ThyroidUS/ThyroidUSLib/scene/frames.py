"""The frames of an ultrasound volume: their geometry, the displayed frame, and the source file."""

from contextlib import suppress

import numpy as np
import slicer
from numpy.typing import ArrayLike
from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray, Grid, Point, as_point
from lesioncad.slicer_common import installer
from lesioncad.slicer_common.scene import slice_views, volumes
from lesioncad.slicer_common.scene.volumes import MrmlNode
from ThyroidUSLib.scene import exam
from ThyroidUSLib.ultrasound_data import NONLINEAR_TRANSFORM_MESSAGE, computeScreenGrid


def getScreenGrid(volumeNode: MrmlNode) -> Grid:
    """Return the volume's grid in world coordinates, indexed by frame, y and x."""
    local = volumes.getLocalGrid(volumeNode)
    if not (world := volumes.getWorldGrid(volumeNode)):
        raise InputError(_(NONLINEAR_TRANSFORM_MESSAGE))
    if not installer.findMissingPackages() and (case := exam.findCaseByVolume(volumeNode)):
        with suppress(InputError):  # Unreadable findings are reported where they are shown.
            local = case.findings.localGrid
    return computeScreenGrid(local, world)


def getFrameCount(volumeNode: MrmlNode) -> int:
    """Return the number of frames, or 0 if the volume cannot be analysed."""
    isUsable = (
        volumeNode and volumes.hasVoxels(volumeNode) and volumes.getLinearTransformToWorld(volumeNode) is not None
    )
    return getScreenGrid(volumeNode).shape_kji[0] if isUsable else 0


def mapWorldToPixels(volumeNode: MrmlNode, points_lps_mm: ArrayLike) -> tuple[int, FloatArray]:
    """Return the index of the frame that the points lie on, and their pixel coordinates."""
    grid = getScreenGrid(volumeNode)
    kji = grid.map_lps_to_kji(points_lps_mm)
    frameIndices = set(np.rint(kji[:, 0]).astype(int).tolist())
    if len(frameIndices) > 1 or not 0 <= min(frameIndices) < grid.shape_kji[0]:
        raise InputError(_("Those points do not lie on one frame. Draw in the view that shows the image."))
    return frameIndices.pop(), kji[:, :0:-1]


def mapPixelToWorld(grid: Grid, frameIndex: int, point_xy: ArrayLike) -> Point:
    return as_point(grid.map_kji_to_lps([frameIndex, *np.asarray(point_xy)[::-1]]))


def getRedSliceNode() -> MrmlNode:
    return slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed")


def getDisplayedFrameIndex(volumeNode: MrmlNode) -> int:
    """Return the index of the frame nearest to the red view's slice."""
    if (frameCount := getFrameCount(volumeNode)) <= 1:
        return 0
    centre = volumes.swapRasAndLps(slicer.util.arrayFromVTKMatrix(getRedSliceNode().GetSliceToRAS())[:3, 3])
    return int(np.clip(round(getScreenGrid(volumeNode).map_lps_to_kji(centre)[0]), 0, frameCount - 1))


def showFrame(volumeNode: MrmlNode, frameIndex: int) -> None:
    grid = getScreenGrid(volumeNode)
    slice_views.scrollViewsToPoint(mapPixelToWorld(grid, frameIndex, np.divide(grid.shape_kji[:0:-1], 2)))


def restrictMarkupsToFrame(markupsNode: MrmlNode, grid: Grid) -> None:
    """Show a markup only on its own frame. By default Slicer fades it over 10 mm, which in a cine spans many frames."""
    displayNode, step_mm = markupsNode.GetDisplayNode(), grid.spacing_kji_mm[0]
    displayNode.SetLineColorFadingStart(0.5 * step_mm)
    displayNode.SetLineColorFadingEnd(0.51 * step_mm)
    for index in range(markupsNode.GetNumberOfMeasurements()):
        markupsNode.GetNthMeasurement(index).SetEnabled(False)  # They are in Slicer's spacing.


def applyNativeGreyScale(volumeNode: MrmlNode) -> None:
    """Apply the scanner's grey scale, on which echogenicity is judged, once, so that the reader's window is kept."""
    displayNode = volumeNode.GetDisplayNode()
    isWindowUnset = (
        displayNode and volumes.hasVoxels(volumeNode) and not volumeNode.GetAttribute(slice_views.WINDOW_ATTRIBUTE)
    )
    if isWindowUnset and slicer.util.arrayFromVolume(volumeNode).dtype == np.uint8:
        volumeNode.SetAttribute(slice_views.WINDOW_ATTRIBUTE, "255 127.5")
        displayNode.SetAutoWindowLevel(False)
        displayNode.SetWindowLevelMinMax(0, 255)


def isBlank(volumeNode: MrmlNode) -> bool:
    """Return whether all pixels are 0, as Slicer's reader makes them for some palette colour files."""
    return volumes.hasVoxels(volumeNode) and volumeNode.GetImageData().GetScalarRange() == (0, 0)
