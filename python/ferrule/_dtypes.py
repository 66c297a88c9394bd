"""Element types, and the packing of those that are narrower than a byte."""

import importlib
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._errors import Unsupported


class Type(NamedTuple):
    numpy_name: str
    onnx_name: str
    bits: int


# By fr_dtype, which is ONNX's numbering.
TYPES = {
    1: Type("float32", "float", 32),
    2: Type("uint8", "uint8", 8),
    3: Type("int8", "int8", 8),
    4: Type("uint16", "uint16", 16),
    5: Type("int16", "int16", 16),
    6: Type("int32", "int32", 32),
    7: Type("int64", "int64", 64),
    9: Type("bool", "bool", 8),
    10: Type("float16", "float16", 16),
    11: Type("float64", "double", 64),
    12: Type("uint32", "uint32", 32),
    13: Type("uint64", "uint64", 64),
    16: Type("bfloat16", "bfloat16", 16),
    17: Type("float8_e4m3fn", "float8e4m3fn", 8),
    18: Type("float8_e4m3fnuz", "float8e4m3fnuz", 8),
    19: Type("float8_e5m2", "float8e5m2", 8),
    20: Type("float8_e5m2fnuz", "float8e5m2fnuz", 8),
    21: Type("uint4", "uint4", 4),
    22: Type("int4", "int4", 4),
    23: Type("float4_e2m1fn", "float4e2m1", 4),
    24: Type("float8_e8m0fnu", "float8e8m0", 8),
    25: Type("uint2", "uint2", 2),
    26: Type("int2", "int2", 2),
    27: Type("float6_e2m3fn", "float6e2m3", 6),
    28: Type("float6_e3m2fn", "float6e3m2", 6),
}
FIRST_EXTENDED = 16  # NumPy itself lacks the types from here on
NUMBERS = {entry.numpy_name: number for number, entry in TYPES.items()}


def numpy_dtype(number: int) -> np.dtype[Any]:
    name = TYPES[number].numpy_name
    try:
        if number >= FIRST_EXTENDED:
            importlib.import_module("ml_dtypes")  # registers its type names with NumPy
        return np.dtype(name)
    except (ImportError, TypeError) as error:
        raise Unsupported(f"{name} tensors need a recent ml_dtypes package") from error


def pack(array: NDArray[Any], bits: int) -> NDArray[Any]:
    """Pack sub-byte elements, the first in the low bits. ml_dtypes stores one in each byte."""
    if bits >= 8:
        return array
    codes = array.reshape(-1, 1).view(np.uint8)
    stream = np.unpackbits(codes, axis=1, count=bits, bitorder="little")
    return np.packbits(stream, bitorder="little")


def unpack(packed: NDArray[Any], number: int, shape: list[int]) -> NDArray[Any]:
    bits = TYPES[number].bits
    if bits < 8:
        stream = np.unpackbits(packed, count=math.prod(shape) * bits, bitorder="little")
        packed = np.packbits(stream.reshape(-1, bits), axis=1, bitorder="little")
    return packed.view(numpy_dtype(number)).reshape(shape)
