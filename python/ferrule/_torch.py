"""Compiling a PyTorch module. This imports torch, so the package loads it only on demand."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument
from torch.utils import _pytree as pytree

from . import _dtypes, _native
from ._errors import InvalidArgument, Unsupported
from ._options import SessionOptions
from ._session import InferenceSession

# Types that NumPy lacks are converted through an integer view of the same width.
_CARRIERS = {1: (torch.uint8, np.uint8), 2: (torch.int16, np.int16)}


def _to_array(tensor: Any) -> NDArray[Any]:
    if not isinstance(tensor, torch.Tensor) or not tensor.is_cpu:
        kind = f"on {tensor.device}" if hasattr(tensor, "device") else f"{tensor!r}"
        raise InvalidArgument(f"an input must be a tensor on the CPU; it is {kind}")
    array: NDArray[Any]
    try:
        array = tensor.numpy(force=True)
    except TypeError:
        dtype = _dtypes.numpy_dtype(_dtypes.NUMBERS[str(tensor.dtype).removeprefix("torch.")])
        array = tensor.view(_CARRIERS[dtype.itemsize][0]).numpy(force=True).view(dtype)
    return np.asarray(array)


def _to_tensor(array: NDArray[Any]) -> Any:
    try:
        return torch.from_numpy(array)
    except TypeError:
        carrier = torch.from_numpy(array.view(_CARRIERS[array.itemsize][1]))
        return carrier.view(getattr(torch, array.dtype.name))


def _output_reader(argument: Any) -> Callable[[Any], Any]:
    """Return a function that builds one result of `forward` from the session's next output."""
    if isinstance(argument, TensorArgument):
        return lambda arrays: _to_tensor(next(arrays))
    if isinstance(argument, ConstantArgument) and not isinstance(argument.value, int | float):
        return lambda arrays: argument.value
    return lambda arrays: next(arrays).item()


def _plain_pytree(spec: Any) -> Any:
    """Rebuild a pytree from tuples and dicts, which can be saved, unlike a model's own types."""
    if spec is None or spec.is_leaf():
        return 0
    children = [_plain_pytree(spec.child(i)) for i in range(spec.num_children)]
    keys = getattr(spec.context, "_fields", spec.context)
    listed = isinstance(keys, list | tuple) and all(isinstance(key, str | int) for key in keys)
    if listed and len(keys) == len(children):
        return dict(zip(keys, children, strict=True))
    return tuple(children)


def _save(program: Any, path: Path) -> None:
    signature = program.module_call_graph[0].signature
    kept = signature.in_spec, signature.out_spec, program._example_inputs
    try:
        signature.in_spec, signature.out_spec = (
            pytree.tree_structure(_plain_pytree(spec)) for spec in kept[:2]
        )
        program._example_inputs = None
        torch.export.save(program, path)
    finally:
        signature.in_spec, signature.out_spec, program._example_inputs = kept


def _open(program: Any, path: Path, options: SessionOptions | None) -> InferenceSession:
    """Open the program, having PyTorch decompose only the operators that Ferrule lacks."""
    table: dict[Any, Any] = {}
    while True:
        _save(program, path)
        try:
            return InferenceSession(path, options)
        except Unsupported as error:
            words = {word.rstrip(",.") for word in str(error).split()}
            known = torch.export.default_decompositions().materialize()
            more = {op: rule for op, rule in known.items() if str(op) in words and op not in table}
            if not more and (table or "autocast" not in words):
                raise
            table |= more or {torch.ops.aten.detach.default: torch.ops.aten.alias.default}
            program = program.run_decompositions(dict(table))


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a child that was forked from it
        shutil.rmtree(folder, ignore_errors=True)


class CompiledModule:
    """Call it as the module's `forward`. Any number of threads may do so."""

    session: InferenceSession
    """The underlying session, which takes NumPy arrays."""

    def __init__(self, program: Any, options: SessionOptions | None = None) -> None:
        self._archive = Path(tempfile.mkdtemp(prefix="ferrule-"), "model.pt2")  # kept for `save`
        weakref.finalize(self, _remove, self._archive.parent, os.getpid())
        self.session = _open(program, self._archive, options)

        signature = program.graph_signature
        self._inputs = [s.arg for s in signature.input_specs if s.kind == InputKind.USER_INPUT]
        self._names = [port.name for port in self.session.get_inputs()]
        self._readers = [
            _output_reader(spec.arg)
            for spec in signature.output_specs
            if spec.kind == OutputKind.USER_OUTPUT
        ]
        self._in_spec, self._out_spec = program.call_spec
        positional, named = self._in_spec.child(0), self._in_spec.child(1)
        self._positions = positional.num_children
        self._parameters = [
            *(program.module_call_graph[0].signature.forward_arg_names or [])[: self._positions],
            *named.context,
        ]
        self._is_flat = self._in_spec == pytree.tree_structure(((0,) * self._positions, {}))
        self._is_single = self._out_spec.is_leaf()

    def _flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        given = dict(zip(self._parameters, args, strict=False)) | kwargs
        if len(given) != len(args) + len(kwargs) or given.keys() != set(self._parameters):
            raise InvalidArgument(f"the model was compiled for the arguments {self._parameters}")
        ordered = [(name, given[name]) for name in self._parameters]
        nest = tuple(value for _, value in ordered[: self._positions])
        try:
            return list(self._in_spec.flatten_up_to((nest, dict(ordered[self._positions :]))))
        except ValueError as error:
            raise InvalidArgument(f"the arguments are not nested as the example: {error}") from None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_flat = self._is_flat and not kwargs and len(args) == self._positions
        leaves = args if is_flat else self._flatten(args, kwargs)
        values: list[Any] = []
        for expected, leaf in zip(self._inputs, leaves, strict=True):
            if isinstance(expected, TensorArgument):
                values.append(_to_array(leaf))
            elif not isinstance(expected, ConstantArgument):
                values.append(leaf)
            elif isinstance(leaf, torch.Tensor) or leaf != expected.value:
                raise InvalidArgument(
                    f"the model was compiled for {expected.name}={expected.value!r}, not {leaf!r}"
                )
        arrays = iter(self.session.run(None, dict(zip(self._names, values, strict=True))))
        results = [read(arrays) for read in self._readers]
        return results[0] if self._is_single else pytree.tree_unflatten(results, self._out_spec)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an artifact, which needs neither PyTorch nor a C compiler."""
        _native.compile(os.fsencode(self._archive), os.fsencode(path), self.session._settings)


def export(module: Any, example_inputs: Any, dynamic_shapes: Any) -> Any:
    if isinstance(module, torch.export.ExportedProgram):
        if dynamic_shapes is not None:
            raise InvalidArgument("an exported program has its dynamic shapes already")
        return module
    if example_inputs is None:
        raise InvalidArgument("a module needs example inputs")
    # Clone the examples: export would treat a tensor that is passed twice as a single input.
    examples = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), example_inputs)
    if isinstance(examples, Mapping):
        args, kwargs = (), dict(examples)
    else:
        args, kwargs = tuple(examples) if isinstance(examples, list | tuple) else (examples,), {}
    return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
