"""InferenceSession. Its `run` is the extension module's own, so a call passes no Python code."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _native, _process, _profiling
from ._binding import IOBinding, OrtValue
from ._dtypes import TYPES
from ._errors import InvalidArgument
from ._options import RunOptions, SessionOptions

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
Source = str | os.PathLike[str] | bytes | bytearray | memoryview

_INPUT, _OUTPUT, _DEFAULTED = range(3)  # fr_port_kind


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size that may vary is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _check_providers(providers: Providers | None) -> None:
    available = _process.get_available_providers()
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name not in available:
            warnings.warn(f"{name} is not available; Ferrule has {available}", stacklevel=3)


def _read_source(source: Source) -> tuple[bytes, bool]:
    """Return the path or the model as bytes, and whether it is the path."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), False
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"a model is given as a path or as bytes, not as {type(source).__name__}")
    path = os.fsencode(source)
    if b"\0" in path:
        raise InvalidArgument("the model's path has a null character")
    return path, True


class InferenceSession(_native.Session):
    """A model, compiled once and then cached. Any number of threads may call `run`."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(options, SessionOptions):
            raise TypeError(f"sess_options must be a ferrule.SessionOptions, not {options!r}")
        _check_providers(providers)
        if options.optimized_model_filepath:
            warnings.warn("Ferrule writes no optimised ONNX file: it caches code", stacklevel=2)
        self._settings = options._settings()
        super().__init__(*_read_source(path_or_bytes), self._settings)
        self._sess_options = options
        if options.enable_profiling:
            _profiling.start(self, options.profile_file_prefix)

    def __getstate__(self) -> tuple[Any, dict[str, Any]]:
        """The compiled code goes along, so that unpickling needs no C compiler."""
        return self._snapshot(), vars(self)

    def __setstate__(self, state: tuple[Any, dict[str, Any]]) -> None:
        snapshot, members = state
        vars(self).update(members)
        super().__init__(snapshot, False, self._settings)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(x) for x in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Run on a new thread, which calls `callback(outputs, user_data, error)` at the end."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:  # nobody else would hear of it
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def _node_args(self, kind: int) -> list[NodeArg]:
        fixed = self._sess_options._sizes
        return [
            NodeArg(
                name,
                f"tensor({TYPES[dtype].onnx_name})" if dtype in TYPES else "",
                [fixed.get(size, size) if isinstance(size, str) else size for size in shape],
            )
            for name, dtype, shape in self._ports(kind)
        ]

    def get_inputs(self) -> list[NodeArg]:
        return self._node_args(_INPUT)

    def get_outputs(self) -> list[NodeArg]:
        return self._node_args(_OUTPUT)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value, and so need not be fed."""
        return self._node_args(_DEFAULTED)

    def get_modelmeta(self) -> ModelMetadata:
        notes = self._notes()
        model = {key: value for section, key, value in notes if section == "model"}
        return ModelMetadata(
            producer_name=model.get("producer_name", ""),
            graph_name=model.get("graph_name", ""),
            graph_description=model.get("graph_description", ""),
            domain=model.get("domain", ""),
            description=model.get("description", ""),
            version=int(model.get("version", 0)),
            custom_metadata_map={
                key: value for section, key, value in notes if section == "metadata"
            },
        )

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [_process.CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        _check_providers(providers)

    def end_profiling(self) -> str:
        """With `enable_profiling`, write a Chrome trace of the runs so far, and return its name."""
        return _profiling.end(self)

    def enable_fallback(self) -> None:
        """Accepted for ONNX Runtime's sake."""

    def disable_fallback(self) -> None:
        """Accepted for ONNX Runtime's sake."""
