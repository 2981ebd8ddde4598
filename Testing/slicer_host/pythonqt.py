"""Wrappers that make PySide6 behave like PythonQt, and reject what PythonQt rejects."""

import enum
import inspect
import sys
import types

from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

unhandled_errors = []
"""Exceptions that reached no caller, and mistakes that PythonQt silently ignores."""


class PythonQtEnum(int):
    """PythonQt's enumerators are integers."""

    def __new__(cls, member):
        self = super().__new__(cls, member.value)
        self._member = member
        return self

    def __or__(self, other):
        return PythonQtEnum(self._member | other._member)


class PythonQtObject:
    """A Qt object whose Qt properties are values, and which takes no new attributes."""

    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        if meta_property := self._find_property(name):
            return wrap_value(meta_property.read(self._target))
        member = getattr(self._target, name.removesuffix("_"))
        return PythonQtSignal(self, name) if isinstance(member, QtCore.SignalInstance) else wrap_value(member)

    def __setattr__(self, name, value):
        if not (meta_property := self._find_property(name)):
            raise AttributeError(f"'{name}' does not exist on {type(self._target).__name__}")
        if not meta_property.write(self._target, unwrap_value(value)):
            raise AttributeError(f"Property '{name}' does not accept {value!r}")

    def __eq__(self, other):
        return self._target == unwrap_value(other)

    def __hash__(self):
        return id(self._target)

    def connect(self, signature, slot):
        meta = self._target.metaObject()
        index = meta.indexOfSignal(signature.replace(" ", "").replace("vtkMRMLNode*", "PyObject"))
        if index < 0:
            unhandled_errors.append(ValueError(f"{meta.className()} has no signal {signature}"))
            return False
        signal_argument_count = meta.method(index).parameterCount()
        getattr(self._target, signature.partition("(")[0]).connect(_wrap_slot(slot, signal_argument_count))
        return True

    def _find_property(self, name):
        if not isinstance(self._target, QtCore.QObject):
            return None
        meta = self._target.metaObject()
        index = meta.indexOfProperty("objectName" if name == "name" else name)
        return meta.property(index) if index >= 0 else None


class PythonQtSignal:
    def __init__(self, sender, name):
        self._sender, self._name = sender, name

    def connect(self, _slot):
        raise TypeError(f"PythonQt picks any overload of {self._name}: spell out the signature in connect()")


class PythonQtClass:
    """A Qt class: constructor, enumerators and static functions."""

    def __init__(self, target):
        self._target = target

    def __call__(self, *args, **kwargs):
        return wrap_value(lambda *arguments: self._target(*arguments))(*args, **kwargs)

    def __getattr__(self, name):
        return wrap_value(getattr(self._target, name))


def _wrap_slot(slot, signal_argument_count):
    """A function or method gets as many arguments as it names, defaults included; anything else gets all."""
    argument_count = signal_argument_count
    if inspect.isfunction(slot) or inspect.ismethod(slot):
        code = slot.__code__
        if not code.co_flags & inspect.CO_VARARGS:
            argument_count = min(signal_argument_count, code.co_argcount - inspect.ismethod(slot))

    def call_slot(*args):
        try:
            slot(*map(wrap_value, args[:argument_count]))
        except Exception as error:
            unhandled_errors.append(error)

    # PySide6 leaves out a signal's optional arguments unless the slot names them.
    return [lambda: call_slot(), lambda a: call_slot(a), lambda a, b: call_slot(a, b), call_slot][
        min(argument_count, 3)
    ]


def wrap_value(value):
    if isinstance(value, enum.Enum):
        return PythonQtEnum(value)
    if isinstance(value, list):
        return tuple(map(wrap_value, value))
    if isinstance(value, type):
        return PythonQtClass(value)
    if isinstance(value, QtCore.QObject) or type(value).__module__.startswith("PySide6"):
        return PythonQtObject(value)
    return _wrap_positional_only(value) if inspect.isroutine(value) else value


def unwrap_value(value):
    if isinstance(value, PythonQtObject):
        return value._target
    if isinstance(value, PythonQtEnum):
        return value._member
    if isinstance(value, list | tuple):
        return [unwrap_value(item) for item in value]
    if isinstance(value, memoryview | bytearray) or hasattr(value, "__fspath__"):
        raise ValueError(f"PythonQt does not convert {type(value).__name__}")
    return _wrap_slot(value, 0) if inspect.isroutine(value) else value


def _wrap_positional_only(function):
    def call(*args, **kwargs):
        if kwargs:
            raise ValueError("PythonQt takes no keyword arguments")
        return wrap_value(function(*map(unwrap_value, args)))

    return call


def install_module(name, classes, modules=()):
    """Make `import name` give these classes, and those of these PySide6 modules."""

    def find_class(attribute):
        owners = [module for module in modules if attribute.startswith("Q") and hasattr(module, attribute)]
        if attribute not in classes and not owners:
            raise AttributeError(attribute)
        return PythonQtClass(classes.get(attribute) or getattr(owners[0], attribute))

    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__getattr__ = find_class


QT_MODULES = (QtCore, QtGui, QtWidgets, QtUiTools)
