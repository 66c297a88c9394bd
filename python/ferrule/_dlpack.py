"""DLPack for the floats that NumPy lacks. They cross as unsigned integers of their width."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dtypes

_UNSIGNED = 1
# ONNX's numbers for the types, by DLDataTypeCode.
_NUMBERS = {4: 16, 10: 17, 11: 18, 12: 19, 13: 20, 14: 24}
_CODES = {_dtypes.TYPES[number].numpy_name: code for code, number in _NUMBERS.items()}

# The offset of DLTensor.dtype.code in the structure that a capsule of each name points to.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _type_code(capsule: object) -> ctypes.c_uint8:
    name = _capsule_name(capsule)
    return ctypes.c_uint8.from_address(_capsule_pointer(capsule, name) + _CODE_OFFSETS[name])


class _Relabelled:
    """Hands a tensor on, as unsigned integers if NumPy lacks its type."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.number: int | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.tensor.__dlpack__(**options)
        code = _type_code(capsule)
        self.number = _NUMBERS.get(code.value)
        if self.number:
            code.value = _UNSIGNED
        return capsule

    def __dlpack_device__(self) -> Any:
        return self.tensor.__dlpack_device__()


def to_array(tensor: Any) -> NDArray[Any]:
    source = _Relabelled(tensor)
    array: NDArray[Any] = np.from_dlpack(source)
    return array.view(_dtypes.numpy_dtype(source.number)) if source.number else array


def to_capsule(array: NDArray[Any], **options: Any) -> Any:
    if array.dtype.name not in _CODES:
        return array.__dlpack__(**options)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**options)
    _type_code(capsule).value = _CODES[array.dtype.name]
    return capsule


def as_array(value: Any) -> NDArray[Any]:
    """An array-like or a DLPack tensor. PyTorch's `__array__` fails for the types above."""
    if not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    try:
        return np.asarray(value) if hasattr(value, "__array__") else to_array(value)
    except TypeError:
        return to_array(value)
