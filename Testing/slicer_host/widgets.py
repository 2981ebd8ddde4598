"""Stand-ins for the CTK and qMRML widgets that the modules use, and dialogs that a test answers."""

from PySide6 import QtCore, QtUiTools, QtWidgets

from Testing.slicer_host.pythonqt import unhandled_errors

queued_answers = []
"""The answers to the next dialogs: a bool for a question, a path for a directory dialog."""
shown_questions = []


def _pop_dialog_answer(question):
    shown_questions.append(question)
    if not queued_answers:
        unhandled_errors.append(AssertionError(f"Unexpected dialog: {question}"))
        return ""
    return queued_answers.pop(0)


def _create_property(value_type, name, default):
    """Create a Qt property whose setter updates the widget."""

    def set_value(self, value):
        setattr(self, f"_{name}", value)
        self._update_state()

    return QtCore.Property(value_type, lambda self: getattr(self, f"_{name}", default), set_value)


class ctkMessageBox(QtWidgets.QMessageBox):
    def exec(self):
        return self.StandardButton.Ok if _pop_dialog_answer(self.text()) else self.StandardButton.Cancel


class QFileDialog:
    @staticmethod
    def getExistingDirectory(_parent, caption, _initial_directory=""):
        return str(_pop_dialog_answer(caption))


class ctkCollapsibleButton(QtWidgets.QWidget):
    text = _create_property(str, "text", "")
    collapsed = _create_property(bool, "collapsed", False)
    _HEADER_PX = 24

    def __init__(self, parent=None):
        super().__init__(parent)
        self._header = QtWidgets.QPushButton(self)
        self._header.setStyleSheet("text-align: left; padding-left: 6px")
        self._header.clicked.connect(lambda: self.setProperty("collapsed", not self.collapsed))
        self.setContentsMargins(0, self._HEADER_PX, 0, 0)

    def resizeEvent(self, _event):
        self._header.resize(self.width(), self._HEADER_PX)

    def _update_state(self):
        self._header.setText(f"{'▸' if self.collapsed else '▾'} {self.text}")
        self.setMinimumHeight(self._HEADER_PX if self.collapsed else 0)
        self.setMaximumHeight(self._HEADER_PX if self.collapsed else 100_000)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it moves to another node when its own is removed."""

    currentNodeIDChanged = QtCore.Signal(str)
    nodeActivated = QtCore.Signal(object)
    nodeTypes = _create_property("QStringList", "nodeTypes", ())
    showChildNodeTypes = _create_property(bool, "showChildNodeTypes", True)
    noneEnabled = _create_property(bool, "noneEnabled", False)
    addEnabled = _create_property(bool, "addEnabled", True)
    removeEnabled = _create_property(bool, "removeEnabled", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._ids, self._current_id = None, [], ""
        self._box = QtWidgets.QComboBox()
        self._box.activated.connect(lambda index: self._activate_node(self._ids[index]))
        QtWidgets.QHBoxLayout(self).addWidget(self._box)
        self.layout().setContentsMargins(0, 0, 0, 0)

    def setMRMLScene(self, scene):
        self._scene = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            scene.AddObserver(event, lambda *_: self._update_state())
        self._update_state()

    def currentNode(self):
        return self._scene.GetNodeByID(self._current_id) if self._current_id else None

    def setCurrentNode(self, node):
        self._update_state(node.GetID() if node else "")

    def _activate_node(self, node_id):
        assert node_id in self._ids, "The selector does not offer that node"
        self._update_state(node_id)
        self.nodeActivated.emit(self.currentNode())

    def _is_listed(self, node):
        matches = node.IsA if self.showChildNodeTypes else node.GetClassName().__eq__
        return any(map(matches, self.nodeTypes)) and not node.GetHideFromEditors()

    def _update_state(self, requested_id=None):
        nodes = [node for node in self._scene.GetNodes() if self._is_listed(node)] if self._scene else []
        self._ids = [""] * self.noneEnabled + [node.GetID() for node in nodes]
        self._box.clear()
        self._box.addItems(["None"] * self.noneEnabled + [node.GetName() for node in nodes])
        previous_id, self._current_id = self._current_id, self._current_id if requested_id is None else requested_id
        if self._current_id not in self._ids and requested_id != "":
            self._current_id = self._ids[-1 if previous_id else 0] if self._ids else ""
        self._box.setCurrentIndex(self._ids.index(self._current_id) if self._current_id in self._ids else -1)
        if self._current_id != previous_id:
            self.currentNodeIDChanged.emit(self._current_id)


class QUiLoader(QtUiTools.QUiLoader):
    def __init__(self):
        super().__init__()
        self.registerCustomWidget(ctkCollapsibleButton)
        self.registerCustomWidget(qMRMLNodeComboBox)

    def load(self, file):
        """Qt stores a property that a class does not have as a dynamic one, which would hide a misspelt name."""
        root_widget = super().load(file)
        for widget in root_widget.findChildren(QtWidgets.QWidget):
            names = [name.data().decode() for name in widget.dynamicPropertyNames()]
            if unknown := [name for name in names if not name.startswith("_")]:
                unhandled_errors.append(AttributeError(f"{widget.objectName()} has no property {unknown[0]}"))
        return root_widget
