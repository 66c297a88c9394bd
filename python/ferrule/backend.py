"""Ferrule as a backend for the `onnx` package. The module can be used as the backend class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from ._errors import InvalidArgument, Unsupported
from ._session import InferenceSession, Source


def _feed(names: Sequence[str], inputs: Any, required: int) -> Mapping[str, Any]:
    """Name the inputs, which come as a mapping, in order, or as the only one."""
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if not required <= len(values) <= len(names):
        raise InvalidArgument(f"the model takes {required} inputs, not {len(values)}")
    return dict(zip(names, values, strict=False))


class FerruleBackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        required = self.session.get_inputs()
        names = [port.name for port in required + self.session.get_overridable_initializers()]
        arrays = self.session.run(None, _feed(names, inputs, len(required)))
        outputs = [port.name for port in self.session.get_outputs()]
        return base.namedtupledict("Outputs", outputs)(*arrays)


class FerruleBackend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device)

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | Source, device: str = "CPU", **kwargs: Any
    ) -> FerruleBackendRep:
        if not cls.supports_device(device):
            raise Unsupported(f'there is no device "{device}"')
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return FerruleBackendRep(InferenceSession(source))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        feed = {name: np.asarray(x) for name, x in _feed(names, inputs, len(names)).items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        latest = onnx.defs.onnx_opset_version()
        opsets = {"": latest}
        opsets[node.domain] = kwargs.get("opset_version", 1 if node.domain else latest)
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, outputs),
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        )
        return cls.prepare(model, device).run(feed)


is_compatible = FerruleBackend.is_compatible
prepare = FerruleBackend.prepare
run_model = FerruleBackend.run_model
run_node = FerruleBackend.run_node
supports_device = FerruleBackend.supports_device
