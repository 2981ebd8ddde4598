"""Ultrasound volumes as Slicer's loaders make them, and a reader's usual steps in ThyroidUS."""

from functools import cache

import numpy as np
import pydicom
import slicer
from PySide6 import QtWidgets
from ThyroidUSLib.scene import frames

from lesioncad.images.volume import Volume
from lesioncad.phantoms.neck import create_neck_phantom
from lesioncad.slicer_common.scene import volumes
from Testing.slicer_host.pythonqt import wrap_value

get_neck_phantom = cache(create_neck_phantom)


def add_frames_volume(pixels, name="Neck", spacing=(1, 1, 1)):
    """Indexed frame, row, column and, for colour, channel."""
    if pixels.ndim == 3:
        return volumes.addVolumeNode(Volume(pixels, np.diag([*spacing, 1.0])), name)
    return slicer.util.addVolumeFromArray(pixels, volumes.RAS_LPS_FLIP, name, "vtkMRMLVectorVolumeNode")


def load_volume_file(file):
    """As "Add Data" loads it: without the DICOM database."""
    volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(file), "Loaded", 0)
    volume.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeGrey")
    return volume


def add_sequence(pixels, file=None):
    """As the DICOM module loads ultrasound. Returns the browser and its proxy."""
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "Cine")
    for index, frame in enumerate(pixels):
        volume = add_frames_volume(frame[None])
        if file:
            uid = pydicom.dcmread(file, stop_before_pixels=True).SOPInstanceUID
            slicer.dicomDatabase._files[uid] = str(file)
            volume.SetAttribute("DICOM.instanceUIDs", uid)
        sequence.SetDataNodeAtValue(volume, str(index))
        slicer.mrmlScene.RemoveNode(volume)
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.AddSynchronizedSequenceNode(sequence)  # This leaves the selected item at -1.
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return browser, browser.GetProxyNode(sequence)


def select_volume(user, volume):
    user.select_node(user.ui.volumeSelector, volume)
    return volume


def get_pixel_position_lps_mm(user, x, y):
    """A pixel of the frame in view, in the world."""
    volume = user.panel.volumeNode
    return frames.mapPixelToWorld(frames.getScreenGrid(volume), frames.getDisplayedFrameIndex(volume), (x, y))


def click_two_points(user, button, x0, y0, x1, y1):
    user.click_widget(button)
    user.click_in_view(get_pixel_position_lps_mm(user, x0, y0))
    user.click_in_view(get_pixel_position_lps_mm(user, x1, y1))


def place_box_prompt(user, box_xyxy):
    click_two_points(user, user.ui.mainButton, *box_xyxy)


def create_ellipse_points_xy(centre_xy, width_px, height_px, point_count=12):
    angles = np.linspace(0, 2 * np.pi, point_count, endpoint=False)
    return centre_xy + np.column_stack([width_px * np.cos(angles), height_px * np.sin(angles)]) / 2


def trace_contour(user, points_xy):
    user.click_widget(user.ui.traceButton)
    for point in points_xy:
        user.click_in_view(get_pixel_position_lps_mm(user, *point))
    user.right_click_in_view()


def draw_ellipse_nodule(user, centre_xy, width_px, height_px):
    """Draw a segment of known size, without running a segmentation model."""
    if not user.ui.asDrawnBox.checked:
        user.click_widget(user.ui.asDrawnBox)
    trace_contour(user, create_ellipse_points_xy(centre_xy, width_px, height_px))


def click_choice(user, container, text):
    (button,) = (button for button in _list_buttons(container) if button.text() == text)
    user.click_widget(wrap_value(button))


def get_checked_choice(container):
    return next((button.text() for button in _list_buttons(container) if button.isChecked()), None)


def _list_buttons(container):
    return container._target.findChildren(QtWidgets.QPushButton)


def complete_worksheet(user):
    """Four points, unless the shape adds three."""
    ui = user.ui
    click_choice(user, ui.compositionButtons, "Solid (2)")
    click_choice(user, ui.echogenicityButtons, "Hypoechoic (2)")
    click_choice(user, ui.marginButtons, "Smooth (0)")
    user.click_widget(ui.noFociBox)
