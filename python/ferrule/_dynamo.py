"""The back end of `torch.compile(model, backend="ferrule")`, for inference.

Dynamo passes weights to a graph like any other input, but kernels want them packed beforehand. So
a graph is compiled at its first call, for those weights, and again if they change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._errors import InvalidArgument
from ._options import SessionOptions
from ._torch import CompiledModule, export


def _is_weight(value: Any) -> bool:
    return isinstance(value, torch.nn.Parameter) or hasattr(value, "_dynamo_static_input_type")


def _version(tensor: Any) -> tuple[int, int]:
    return tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version


def _size_symbol(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) and size.node.expr.is_symbol else None


@dataclass
class _Roles:
    """What each of a graph's arguments is, by position. The rest are Python values."""

    inputs: list[int]
    weights: list[int]
    written: list[int]  # the inputs that the graph changes
    returned: dict[int, int]  # result index -> the written input that it aliases
    sizes: dict[int, tuple[int, int]]  # integer argument -> the (input, axis) whose size it is


def _find_roles(graph: Any, examples: Sequence[Any], args: Sequence[Any]) -> _Roles:
    """Classify the graph's arguments. A trial run on copies shows which ones it mutates."""
    tensors = [i for i, value in enumerate(args) if isinstance(value, torch.Tensor)]
    with torch.inference_mode(False), torch.no_grad():
        copies = [value.clone() if i in tensors else value for i, value in enumerate(args)]
        before = {i: copies[i]._version for i in tensors}
        results = graph(*copies)
    written = [i for i in tensors if copies[i]._version != before[i]]
    inputs = [i for i in tensors if i in written or not _is_weight(args[i])]
    places = {
        _size_symbol(size): (i, axis) for i in inputs for axis, size in enumerate(examples[i].shape)
    }
    places.pop(None, None)
    return _Roles(
        inputs,
        [i for i in tensors if i not in inputs],
        written,
        {k: i for k, result in enumerate(results) for i in written if result is copies[i]},
        {i: places[s] for i, value in enumerate(examples) if (s := _size_symbol(value)) in places},
    )


class _Frozen(torch.nn.Module):
    """The graph as a function of its inputs alone. Mutated inputs are extra results."""

    def __init__(self, graph: Any, roles: _Roles, args: Sequence[Any]) -> None:
        super().__init__()
        self.graph, self.roles = graph, roles
        self.values = [None if isinstance(value, torch.Tensor) else value for value in args]
        for i in roles.weights:
            self.register_buffer(f"weight_{i}", args[i].detach())

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        args: list[Any] = list(self.values)
        for i, tensor in zip(self.roles.inputs, inputs, strict=True):
            args[i] = tensor.clone() if i in self.roles.written else tensor
        for i in self.roles.weights:
            args[i] = getattr(self, f"weight_{i}")
        for i, (source, axis) in self.roles.sizes.items():
            args[i] = args[source].shape[axis]
        return *self.graph(*args), *(args[i] for i in self.roles.written)


@dataclass
class _Variants:
    """The compiled forms for one set of weights. There are several if exports fix sizes."""

    weights: list[Any]  # kept alive, so that their ids are not reused
    versions: list[tuple[int, int]]
    modules: list[CompiledModule]


class _Graph:
    def __init__(self, graph: Any, options: SessionOptions) -> None:
        self.graph, self.options = graph, options
        self.examples = [
            node.meta["example_value"] for node in graph.graph.find_nodes(op="placeholder")
        ]
        self.roles: _Roles | None = None
        self.variants: dict[tuple[Any, ...], _Variants] = {}

    def _variants_for(self, roles: _Roles, args: Sequence[Any]) -> _Variants:
        weights = [args[i] for i in roles.weights]
        versions = [_version(weight) for weight in weights]
        values = [
            value
            for i, value in enumerate(args)
            if not isinstance(value, torch.Tensor) and i not in roles.sizes
        ]
        key = (*map(id, weights), *values)
        variants = self.variants.get(key)
        if variants is None or variants.versions != versions:
            variants = self.variants[key] = _Variants(weights, versions, [])
        return variants

    def _compile(self, roles: _Roles, args: Sequence[Any]) -> CompiledModule:
        shapes = tuple(
            {
                axis: torch.export.Dim.AUTO
                for axis, size in enumerate(self.examples[i].shape)
                if isinstance(size, torch.SymInt)
            }
            for i in roles.inputs
        )
        with torch.inference_mode(False):
            inputs = tuple(args[i] for i in roles.inputs)
            program = export(
                _Frozen(self.graph, roles, args), inputs, (shapes,) if inputs else None
            )
            return CompiledModule(program, self.options)

    def _run(self, roles: _Roles, args: Sequence[Any]) -> Any:
        modules = self._variants_for(roles, args).modules
        inputs = [args[i] for i in roles.inputs]
        for module in modules:
            try:
                return module(*inputs)
            except InvalidArgument:
                continue  # if the sizes are not at fault, a new variant fails in the same way
        module = self._compile(roles, args)
        results = module(*inputs)
        modules.append(module)
        return results

    def __call__(self, *args: Any) -> list[Any]:
        roles = self.roles = self.roles or _find_roles(self.graph, self.examples, args)
        results = list(self._run(roles, args))
        for i in reversed(roles.written):
            args[i].detach().copy_(results.pop())
        for k, i in roles.returned.items():
            results[k] = args[i]
        return results


def backend(
    graph: Any, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Any:
    """`options` may hold `sess_options`. By default, the model uses PyTorch's thread count."""
    given = dict(options or {})
    session_options = given.pop("sess_options", None)
    if given:
        raise InvalidArgument(f"the only option is sess_options, not {', '.join(given)}")
    usual = SessionOptions(intra_op_num_threads=torch.get_num_threads())
    return _Graph(graph, session_options or usual).__call__
