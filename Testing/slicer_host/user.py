"""A driver that clicks real widgets, places points, paints, saves scenes and takes screenshots."""

import time
from contextlib import contextmanager

import numpy as np
import slicer
import vtk
from PIL import Image
from PySide6 import QtCore, QtGui, QtTest, QtWidgets
from vtk.util.numpy_support import numpy_to_vtk

from Testing.slicer_host import application, pythonqt, widgets

_LEFT = QtCore.Qt.MouseButton.LeftButton
DOCK_HEIGHT_PX = 720
"""The height of Slicer's module dock on a 1080-line screen, less the title, tool bars, help section and Data Probe."""


def wait_until(condition, timeout_seconds=120):
    """Run the event loop until a condition holds. An exception in a slot is raised here."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        QtTest.QTest.qWait(2)
        raise_unhandled_errors()
        if condition():
            return
        assert time.monotonic() < deadline, f"The condition did not hold within {timeout_seconds} s"


def raise_unhandled_errors():
    if errors := pythonqt.unhandled_errors[:]:
        pythonqt.unhandled_errors.clear()
        raise errors[0]


@contextmanager
def use_dark_theme():
    """Switch the palette of the running application, as Slicer's appearance settings do."""
    light_palette = QtWidgets.QApplication.palette()
    QtWidgets.QApplication.setPalette(QtGui.QPalette(QtGui.QColor("#3c3c3c"), QtGui.QColor("#323232")))
    QtWidgets.QApplication.processEvents()
    try:
        yield
    finally:
        QtWidgets.QApplication.setPalette(light_palette)


def queue_dialog_answers(*answers):
    """Queue the answers to the next dialogs: True or False for a question, a path for a directory dialog."""
    widgets.queued_answers.extend(answers)


class PanelDriver:
    """Drives one module's panel. Each action waits until the panel is idle, unless `wait` is False."""

    def __init__(self, module_name):
        application.select_module(module_name)
        self.panel = application.get_module_widget(module_name)
        self.ui, self.logic = self.panel.ui, self.panel.logic
        self.wait_until_idle()

    def wait_until_idle(self):
        wait_until(lambda: not self.panel.jobQueue.currentJob and not self.panel.sceneObserver.isPending)

    def click_widget(self, control, wait=True):
        widget = _get_usable_widget(control)
        position = QtCore.QPoint(8, widget.height() // 2)  # On a check box's square too.
        QtTest.QTest.mouseClick(widget, _LEFT, pos=position)
        self._finish_action(wait)

    def select_option(self, control, text):
        box = _get_usable_widget(control)
        assert box.findText(text) >= 0, (
            f"{text!r} is not among {[box.itemText(column_index) for column_index in range(box.count())]}"
        )
        box.setCurrentIndex(box.findText(text))
        self.wait_until_idle()

    def press_key(self, key):
        """Press `key` with the panel's window active, and no text input focused."""
        frame = self.panel.parent._target
        frame.activateWindow()
        wait_until(frame.isActiveWindow)
        QtTest.QTest.keyClick(frame, key.lower())
        self.wait_until_idle()

    def select_node(self, selector, node, wait=True):
        _get_usable_widget(selector)._activate_node(node.GetID() if node else "")
        self._finish_action(wait)

    def enter_text(self, control, text):
        """Replace what a line or a spin box holds, and press Enter."""
        widget = _get_usable_widget(control)
        widget.selectAll()
        QtTest.QTest.keyClick(widget, QtCore.Qt.Key.Key_Delete)
        QtTest.QTest.keyClicks(widget, str(text))
        QtTest.QTest.keyClick(widget, QtCore.Qt.Key.Key_Return)
        self.wait_until_idle()

    def select_row(self, row_index):
        table = _get_usable_widget(self.ui.lesionTable)
        table.scrollToItem(table.item(row_index, 0))
        QtTest.QTest.mouseClick(table.viewport(), _LEFT, pos=table.visualItemRect(table.item(row_index, 0)).center())
        self.wait_until_idle()

    def select_lesion(self, label):
        self.select_row(list(self.logic.buildTableRows(self.panel.case)).index(label))

    def read_table_rows(self):
        """Return the visible rows of the lesion table, by column heading; empty when it is hidden."""
        table = self.ui.lesionTable._target
        headings = [
            table.horizontalHeaderItem(column_index).text().replace("\n", " ")
            for column_index in range(table.columnCount())
        ]
        row_count = table.rowCount() if table.isVisible() else 0
        return [
            {name: table.item(row, column_index).text() for column_index, name in enumerate(headings)}
            for row in range(row_count)
        ]

    def read_table_column(self, heading):
        return [row[heading] for row in self.read_table_rows()]

    def click_in_view(self, point_lps_mm, wait=True):
        """Place a point as Slicer's markups widget does; a finished shape ends placing unless it is persistent."""
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        assert interaction.GetCurrentInteractionMode() == interaction.Place, "Nothing is being placed"
        node = slicer.mrmlScene.GetNodeByID(slicer.app.applicationLogic().GetSelectionNode().GetActivePlaceNodeID())
        node.AddControlPointWorld(np.multiply(point_lps_mm, (-1, -1, 1)))
        required_point_count = 1 if node.IsA("vtkMRMLMarkupsFiducialNode") else node.GetMaximumNumberOfControlPoints()
        if node.GetNumberOfControlPoints() == required_point_count and not interaction.GetPlaceModePersistence():
            interaction.SetCurrentInteractionMode(interaction.ViewTransform)
        self._finish_action(wait)

    @contextmanager
    def use_real_mouse_events(self):
        """Yield `click(lps_mm, button, drag_to)`: through Slicer's own widgets in the red view, to a pixel."""
        logic = slicer.app.applicationLogic().GetSliceLogicByLayoutName("Red")
        with slicer.app.layoutManager()._open_render_window("Red") as (window, managers):
            interactor, style = window.GetInteractor(), slicer.vtkMRMLSliceViewInteractorStyle()
            interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
            interactor.Initialize()
            style.SetSliceLogic(logic)
            style.SetDisplayableManagers(managers)
            style.SetInteractor(interactor)
            slicer.app.layoutManager()._interactors["Red"] = interactor

            def move_mouse(lps_mm):
                ras = np.multiply(lps_mm, (-1, -1, 1))
                logic.GetSliceNode().JumpSliceByOffsetting(*ras)
                xy = np.linalg.solve(slicer.util.arrayFromVTKMatrix(logic.GetSliceNode().GetXYToRAS()), [*ras, 1])
                interactor.SetEventPosition(round(xy[0]), round(xy[1]))
                interactor.InvokeEvent("MouseMoveEvent")

            def click_mouse(lps_mm, button="Left", drag_to=None):
                move_mouse(lps_mm)
                interactor.InvokeEvent(f"{button}ButtonPressEvent")
                if drag_to is not None:
                    move_mouse(drag_to)
                interactor.InvokeEvent(f"{button}ButtonReleaseEvent")
                interactor.InvokeEvent("MouseMoveEvent")
                self.wait_until_idle()

            yield click_mouse
            interactor.InvokeEvent("LeaveEvent")
            style.SetInteractor(None)

    def right_click_in_view(self):
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        interaction.SetCurrentInteractionMode(interaction.ViewTransform)
        self.wait_until_idle()

    def paint_segment(self, segment_id, voxels_kji, erase=False):
        """One stroke of Segment Editor's brush over these voxels of the volume, overwriting other segments."""
        case, brush = self.panel.case, slicer.vtkOrientedImageData()
        case.volumeNode.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
        brush.SetImageToWorldMatrix(matrix)
        brush.SetDimensions(voxels_kji.shape[::-1])
        brush.GetPointData().SetScalars(numpy_to_vtk(voxels_kji.astype(np.uint8).ravel(), deep=True))
        parameters = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
        editor = slicer.vtkSlicerSegmentEditorLogic()
        editor.SetMRMLScene(slicer.mrmlScene)
        editor.SetSegmentEditorNode(parameters)
        editor.SetSegmentationNode(case.segmentationNode)
        editor.SetSourceVolumeNode(case.volumeNode)
        editor.SetCurrentSegmentID(segment_id)
        mode = editor.ModificationModeRemove if erase else editor.ModificationModeAdd
        editor.ModifySegmentByLabelmap(case.segmentationNode, segment_id, brush, mode, False, False)
        editor.SetSegmentEditorNode(None)
        slicer.mrmlScene.RemoveNode(parameters)
        self.wait_until_idle()

    def save_and_reopen_scene(self, bundle_path):
        assert slicer.mrmlScene.WriteToMRB(str(bundle_path))
        slicer.mrmlScene.Clear(0)
        self.wait_until_idle()
        assert slicer.mrmlScene.ReadFromMRB(str(bundle_path))
        self.wait_until_idle()

    def sign_report(self):
        self.click_widget(self.ui.confirmedBox)
        self.enter_text(self.ui.readerLine, "Reader")
        self.click_widget(self.ui.signButton)

    def render_view(self, view_name):
        """Return the pixels of "Red", "Green", "Yellow" or "3D"."""
        return slicer.app.layoutManager()._render_view(view_name)

    def resize_panel(self, width_px=480):
        """Size the panel as Slicer's scroll area does, and return it. It exceeds the dock if it needs scrolling."""
        frame = self.panel.parent._target
        for _ in range(3):  # Wrapped labels settle one nested layout at a time.
            frame.resize(width_px, max(frame.heightForWidth(width_px), DOCK_HEIGHT_PX))
            QtTest.QTest.qWait(5)
        return frame

    def show_widget(self, control):
        """Open the tab and the sections that contain `control`, and return whether it is then visible."""
        return _reveal_widget(control).isVisible()

    def save_screenshot(self, file, views=(("Red", "3D"), ("Green", "Yellow")), width_px=480, page=None):
        """Save an image of the panel beside rows of `views`, with the tab of `page` open and scrolled to it."""
        if page:
            self.show_widget(page)
            self.resize_panel(width_px)
            if not page.objectName.endswith("Page"):
                self.ui.tabWidget.currentWidget().ensureWidgetVisible(page)
        view_image = Image.fromarray(np.vstack([np.hstack([self.render_view(name) for name in row]) for row in views]))
        panel = Image.fromqpixmap(self.resize_panel(width_px).grab())
        if view_image.height > panel.height:
            view_image.thumbnail((view_image.width, panel.height))
        screenshot = Image.new("RGB", (panel.width + view_image.width, panel.height))
        screenshot.paste(panel)
        screenshot.paste(view_image, (panel.width, (panel.height - view_image.height) // 2))
        _convert_to_palette(screenshot).save(file, optimize=True)

    def _finish_action(self, wait):
        if wait:
            self.wait_until_idle()
        raise_unhandled_errors()


def _convert_to_palette(image):
    """Give 128 palette entries to the greys and 128 to the colours, so that neither tints the other."""
    pixels = np.asarray(image)
    is_coloured = np.ptp(pixels, axis=2) > 2
    colours = Image.fromarray(pixels[is_coloured][None]).quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=1)
    indices = pixels[..., 1] // 2
    indices[is_coloured] = np.asarray(colours)[0] + 128
    result = Image.fromarray(indices)
    result.putpalette([*np.linspace(0, 255, 128).astype(int).repeat(3).tolist(), *colours.getpalette()[: 3 * 128]])
    return result


def _reveal_widget(control):
    """Open the tab and the sections that contain `control`, and return the Qt widget."""
    widget = parent = control._target
    while parent := parent.parentWidget():
        if isinstance(parent, widgets.ctkCollapsibleButton):
            parent.setProperty("collapsed", False)
        elif isinstance(parent.parentWidget(), QtWidgets.QStackedWidget):
            parent.parentWidget().parentWidget().setCurrentWidget(parent)
    for _ in range(3):  # Nested layouts settle one level at a time.
        QtWidgets.QApplication.processEvents()
    return widget


def _get_usable_widget(control):
    """Reveal `control`, assert that it is visible and enabled, and return the Qt widget."""
    widget = _reveal_widget(control)
    assert widget.isVisible(), f"{widget.objectName()} is hidden"
    assert widget.isEnabled(), f"{widget.objectName()} is disabled: {widget.toolTip()}"
    return widget
