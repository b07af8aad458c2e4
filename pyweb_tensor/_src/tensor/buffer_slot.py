"""The buffer protocol for Python 3.11, which does not yet look for a `__buffer__` method.

Compiled code, such as scikit-image's, takes its arrays by that protocol. This base class is made
with the stable C API, and has the slot that calls the method.
"""

import ctypes
from typing import Any

_GET_BUFFER_SLOT = 1  # Py_bf_getbuffer
_RELEASE_BUFFER_SLOT = 2  # Py_bf_releasebuffer
_CAN_BE_A_BASE = 1 << 10  # Py_TPFLAGS_BASETYPE

_GetBuffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
_get_buffer = _GetBuffer(("PyObject_GetBuffer", ctypes.pythonapi))


class _Slot(ctypes.Structure):
    _fields_ = (("slot", ctypes.c_int), ("function", ctypes.c_void_p))


class _Spec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("basicsize", ctypes.c_int),
        ("itemsize", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.POINTER(_Slot)),
    )


def _fill(exporter: Any, view: int, flags: int) -> int:
    try:
        return int(_get_buffer(exporter.__buffer__(flags), view, flags))
    except BaseException:  # A callback cannot raise. Python reports the failure in its own words.
        return -1


# A buffer belongs to the memoryview, so the second is never called: see `__release_buffer__`.
_callbacks = {
    _GET_BUFFER_SLOT: _GetBuffer(_fill),
    _RELEASE_BUFFER_SLOT: ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(
        lambda *_: None
    ),
}
_slots = (_Slot * 3)(
    *(_Slot(slot, ctypes.cast(call, ctypes.c_void_p)) for slot, call in _callbacks.items())
)
_spec = _Spec(b"pyweb_tensor.BufferExporter", 0, 0, _CAN_BE_A_BASE, _slots)
_from_spec = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(_Spec))

BufferExporter: Any = _from_spec(("PyType_FromSpec", ctypes.pythonapi))(_spec)
BufferExporter._callbacks = _callbacks  # The class has to keep them alive.
