"""The host refuses what PythonQt refuses, so that passing here means something in Slicer."""

import functools

import pytest
import qt
import slicer
import vtk

from Testing.slicer_host.user import raise_unhandled_errors


@pytest.mark.parametrize(("kind", "name"), [("QLabel", "text"), ("QComboBox", "count"), ("QTableWidget", "rowCount")])
def test_qt_property_is_not_callable(kind, name):
    with pytest.raises(TypeError):
        getattr(getattr(qt, kind)(), name)()


def test_non_property_getter_is_callable():
    assert not qt.QCheckBox().isChecked()
    assert qt.QTableWidget().currentRow() == -1
    assert qt.QTableWidgetItem("a").text() == "a"
    assert qt.QVBoxLayout().count() == 0


def test_keyword_arguments_are_rejected():
    with pytest.raises(ValueError, match="keyword"):
        qt.QLabel(text="a")
    with pytest.raises(ValueError, match="keyword"):
        qt.QComboBox().addItem("a", userData=1)


def test_new_widget_attribute_is_rejected():
    with pytest.raises(AttributeError):
        qt.QLabel().txet = "a"


def test_path_argument_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="does not convert"):
        qt.QFile(tmp_path)


def test_byte_array_converts_only_through_data():
    assert qt.QByteArray(b"a\0b").data() == b"a\0b"
    with pytest.raises(TypeError):
        bytes(qt.QByteArray(b"a"))


def test_enumerators_are_integers_and_lists_are_tuples():
    assert qt.Qt.Checked + 1 == 3
    assert qt.QWidget().children() == ()


def test_wrong_signal_signature_fails_test():
    assert not qt.QPushButton().connect("clicked(int)", print)
    with pytest.raises(ValueError, match="no signal"):
        raise_unhandled_errors()


def test_signal_requires_explicit_signature():
    with pytest.raises(TypeError, match="signature"):
        qt.QProcess().finished.connect(print)


def test_signal_overwrites_default_argument():
    button, received = qt.QPushButton(), []
    button.connect("clicked(bool)", lambda label=7: received.append(label))
    button.click()
    assert received == [False]


def test_partial_slot_receives_all_arguments():
    button = qt.QPushButton()
    button.connect("clicked(bool)", functools.partial(lambda _label: None, 7))
    button.click()
    with pytest.raises(TypeError):
        raise_unhandled_errors()


def test_exception_in_timer_or_observer_fails_test():
    qt.QTimer.singleShot(0, lambda: 1 / 0)
    slicer.app.processEvents()
    with pytest.raises(ZeroDivisionError):
        raise_unhandled_errors()
    observed = vtk.vtkObject()
    observed.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_: 1 / 0)
    observed.Modified()
    with pytest.raises(ZeroDivisionError):
        raise_unhandled_errors()


def test_unexpected_dialog_fails_test():
    assert not slicer.util.confirmOkCancelDisplay("Sure?")
    with pytest.raises(AssertionError, match="Sure"):
        raise_unhandled_errors()
