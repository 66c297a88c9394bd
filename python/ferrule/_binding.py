"""OrtValue and IOBinding, for tensors in the CPU's memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _dlpack, _dtypes
from ._errors import InvalidArgument, Unsupported

if TYPE_CHECKING:
    from ._options import RunOptions
    from ._session import InferenceSession, NodeArg

ElementType = DTypeLike | int  # NumPy's type, or ONNX's number


def _check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise Unsupported(f'tensors can only lie on the device "cpu", not on "{device_type}"')


def _dtype_of(element_type: ElementType) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _dtypes.TYPES:
        raise Unsupported(f"Ferrule has no tensors of ONNX's type {element_type}")
    return _dtypes.numpy_dtype(element_type)


def _array_at(address: int, element_type: ElementType, shape: Sequence[int]) -> NDArray[Any]:
    dtype = _dtype_of(element_type)
    if dtype.name in _dtypes.NUMBERS and _dtypes.TYPES[_dtypes.NUMBERS[dtype.name]].bits < 8:
        raise Unsupported(f"{dtype.name} tensors cannot be bound by address")
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise InvalidArgument("the address of a tensor is null")
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


def _overwrite(target: NDArray[Any], source: NDArray[Any], what: str) -> None:
    if (target.dtype, target.shape) != (source.dtype, source.shape):
        raise InvalidArgument(
            f"{what} is {source.dtype}{list(source.shape)}, "
            f"but its buffer is {target.dtype}{list(target.shape)}"
        )
    if not target.flags.writeable:
        raise InvalidArgument(f"the buffer for {what} is read-only")
    np.copyto(target, source)


class OrtValue:
    """A tensor. It shares the memory of the array that it was made from, if that is contiguous."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = np.asarray(array, order="C")
        if self._array.dtype.name not in _dtypes.NUMBERS:
            raise Unsupported(f"Ferrule has no tensors of type {self._array.dtype}")

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _check_device(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> "OrtValue":
        """Take the array's bits as another type of the same width, such as bfloat16."""
        dtype = _dtype_of(onnx_element_type)
        if data.itemsize * 8 != _dtypes.TYPES[onnx_element_type].bits:
            raise InvalidArgument(f"{data.dtype} and {dtype} differ in width")
        return cls(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        _check_device(device_type)
        return cls(np.zeros(shape, _dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls(_dlpack.to_array(data))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        _overwrite(self._array, np.asarray(data), "the new value")

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def element_type(self) -> int:
        return _dtypes.NUMBERS[self._array.dtype.name]

    def data_type(self) -> str:
        return f"tensor({_dtypes.TYPES[self.element_type()].onnx_name})"

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return _dlpack.to_capsule(self._array, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()


def _check_name(name: str, ports: "list[NodeArg]", role: str) -> None:
    if all(port.name != name for port in ports):
        known = ", ".join(f'"{port.name}"' for port in ports)
        raise InvalidArgument(f'the model has no {role} "{name}"; its {role}s are: {known}')


def _place_of(array: NDArray[Any]) -> tuple[int, int]:
    return array.__array_interface__["data"][0], array.nbytes


def _fits(buffer: OrtValue, port: "NodeArg") -> bool:
    """Whether a run can write the output straight into the buffer, if their sizes are equal."""
    array, bits = buffer.numpy(), _dtypes.TYPES[buffer.element_type()].bits
    if not array.flags.carray or not array.dtype.isnative or bits < 8:
        return False
    sizes = zip(port.shape, array.shape, strict=False)
    same_shape = all(wanted == size for wanted, size in sizes if isinstance(wanted, int))
    return same_shape and (port.type, len(port.shape)) == (buffer.data_type(), array.ndim)


class IOBinding:
    """Inputs and outputs that stay in place between runs. Inputs are read when a run starts."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_ports = session.get_inputs() + session.get_overridable_initializers()
        self._output_ports = session._certain_outputs()
        self._ports = {port.name: port for port in self._output_ports}
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, OrtValue | None] = {}  # None where each run makes a new array
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        _check_name(name, self._input_ports, "input")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.numpy())

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(device_type)
        if buffer_ptr is None:
            self._bind_buffer(name, None)
        elif element_type is None or shape is None:
            raise InvalidArgument("an output that is bound by address needs a type and a shape")
        else:
            self._bind_buffer(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_buffer(name, ortvalue)

    def get_outputs(self) -> list[OrtValue]:
        """Return the outputs, in the order in which they were bound."""
        for name in self._buffers.keys() - self._results.keys():
            raise InvalidArgument(f'output "{name}" has no value until the model has run')
        return [self._results[name] for name in self._buffers]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for on the CPU."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for on the CPU."""

    def _bind_buffer(self, name: str, buffer: OrtValue | None) -> None:
        _check_name(name, self._output_ports, "output")
        self._buffers[name] = buffer
        self._results.pop(name, None)
        if buffer is not None:
            self._results[name] = buffer

    def _states(self) -> tuple[NDArray[Any] | None, ...]:
        """For each output, its buffer if that is state: the very memory of an input."""
        inputs = [
            np.asarray(x) for x in self._inputs.values() if isinstance(x, np.ndarray | OrtValue)
        ]
        places = {_place_of(x) for x in inputs if x.size and x.flags.c_contiguous}
        return tuple(
            buffer.numpy()
            if buffer and _place_of(buffer.numpy()) in places and _fits(buffer, self._ports[name])
            else None
            for name, buffer in self._buffers.items()
        )

    def _run(self, session: "InferenceSession", options: "RunOptions | None") -> None:
        """State is updated in place. Other buffers are written after the run, so they may overlap
        the inputs in any way.
        """
        if not self._buffers:
            raise InvalidArgument("no output is bound")
        arrays = session._run_on_state(list(self._buffers), self._inputs, options, self._states())
        for (name, buffer), array in zip(self._buffers.items(), arrays, strict=True):
            if buffer is None:
                self._results[name] = OrtValue(array)
            elif array is not buffer.numpy():
                _overwrite(buffer.numpy(), array, f'output "{name}"')
