"""Times each implementation of one operator, or of those in a small graph."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _bridge, _dtypes, _native
from ._errors import InvalidArgument
from ._options import SessionOptions

Operand = Sequence[int] | NDArray[Any] | np.generic | str | None
_Packed = tuple[bytes, int, NDArray[np.int64], NDArray[Any]]

_MAX_RANK = 16


class Step(NamedTuple):
    implementation: str
    operators: str
    ms: float


@dataclass(frozen=True)
class Implementation:
    """The measurements of one implementation of an operator or graph."""

    name: str
    target: str
    workload: str
    """The node that it was applied to, as in tuning records; empty for the default."""
    default: bool
    ms: float
    """The time of one run, excluding compilation and copies to and from a device."""
    kernel_ms: float
    """As `ms`, but excluding the loops around the kernels, such as changes of layout."""
    error: float
    """Relative to the reference evaluator's result, in the L2 norm."""
    agrees: bool
    failure: str
    """Why it could not be run, or empty."""
    steps: tuple[Step, ...]


def _pack(name: str, value: object) -> _Packed:
    dtype, array, contents = _bridge.pack_input(name, value, 0, _MAX_RANK, 0)
    return _bridge.encode_name(name), dtype, np.array(array.shape, np.int64), contents


def _shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _attribute_text(name: str, value: object) -> bytes:
    items = value if isinstance(value, list | tuple | np.ndarray) else [value]
    words = (str(int(item) if isinstance(item, bool) else item) for item in items)
    return f"{name}={','.join(words)}".encode()


def _results(rows: list[tuple[Any, ...]]) -> list[Implementation]:
    plain = (Implementation(*row) for row in rows)
    return [replace(item, steps=tuple(map(Step._make, item.steps))) for item in plain]


def bench_op(
    op: str,
    operands: Sequence[Operand],
    attributes: Mapping[str, object] | None = None,
    *,
    constants: Collection[int] | None = None,
    sess_options: SessionOptions | None = None,
    seconds: float = 1.0,
    runs: int = 0,
) -> list[Implementation]:
    """Time an ONNX operator with each implementation, the default first.

    An operand is a shape, for random float32 values; an array; None, if it is left out; or a text
    as for `ferrule bench --input-shapes`. Weights are constants, and so is an array after the first
    operand, unless `constants` lists the positions of all the constant operands.
    """
    texts, given = [], []
    for place, operand in enumerate(operands):
        constant = None if constants is None else place in constants
        if operand is None or isinstance(operand, str):
            text = "_" if operand is None else operand
        elif isinstance(operand, np.ndarray | np.generic):
            given.append(_pack(f"x{place}", operand))
            text = f"{_dtypes.TYPES[given[-1][1]].numpy_name}:{_shape_text(operand.shape)}"
            constant = place > 0 if constant is None else constant
        else:
            text = _shape_text(operand)
        role = "" if constant is None or operand is None else "const:" if constant else "input:"
        texts.append(role + text)
    words = tuple(_attribute_text(*item) for item in (attributes or {}).items())
    settings = (sess_options or SessionOptions())._settings()
    return _results(
        _native.benchmark(op, " ".join(texts), words, b"", tuple(given), settings, runs, seconds)
    )


def bench_graph(
    path: str | os.PathLike[str],
    input_feed: Mapping[str, Any],
    *,
    sess_options: SessionOptions | None = None,
    seconds: float = 1.0,
    runs: int = 0,
) -> list[Implementation]:
    """Time a small model with its defaults, and then with each other choice for one node."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgument(f"the graph is given as a path, not as {type(path).__name__}")
    given = tuple(_pack(*item) for item in input_feed.items())
    settings = (sess_options or SessionOptions())._settings()
    return _results(
        _native.benchmark(None, None, (), os.fsencode(path), given, settings, runs, seconds)
    )
