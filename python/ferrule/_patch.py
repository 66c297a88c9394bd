"""Modules that stand in for ONNX Runtime's."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from typing import Any

from . import _errors

# Libraries choose features by this number, so it is ONNX Runtime's version, not Ferrule's.
INTERFACE_VERSION = "1.26.0"

# ONNX Runtime's exception names, each mapped to the closest of Ferrule's classes.
_EXCEPTIONS = {
    "EPFail": _errors.Error,
    "EngineError": _errors.Error,
    "Fail": _errors.Error,
    "InvalidArgument": _errors.InvalidArgument,
    "InvalidGraph": _errors.InvalidModel,
    "InvalidProtobuf": _errors.InvalidModel,
    "NoSuchFile": _errors.FileError,
    "NotImplemented": _errors.Unsupported,
    "RuntimeException": _errors.Error,
}

_EXTENSION = "onnxruntime.capi.onnxruntime_pybind11_state"
_INNER_MODULES = [
    "onnxruntime.capi._pybind_state",
    "onnxruntime.capi.onnxruntime_inference_collection",
    _EXTENSION,
]

# The functions of ONNX Runtime's extension module that its tools call, and which run no model.
_TOOL_PREFIXES = (
    "quantize_",
    "get_shape_inference_function",
    "get_all_op",
    "schemadef",
    "opkernel",
)


def _install(name: str, members: dict[str, Any], folders: Sequence[str] = ()) -> None:
    """Make a package, whose other submodules are found in `folders`."""
    spec = ModuleSpec(name, None, origin="ferrule")
    spec.submodule_search_locations = list(folders)
    module = module_from_spec(spec)
    vars(module).update(members)
    for other, imported in list(sys.modules.items()):  # after a late patch, there are some
        if other.rpartition(".")[0] == name:
            setattr(module, other.rpartition(".")[2], imported)
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


class _ToolSupport:
    """A module's `__getattr__`. It loads ONNX Runtime's extension only if a tool needs that."""

    def __init__(self, folders: list[str]) -> None:
        self._spec = PathFinder.find_spec(_EXTENSION, folders)
        self._extension = sys.modules.get(_EXTENSION)

    def __call__(self, name: str) -> Any:
        if not (name.startswith(_TOOL_PREFIXES) and self._spec and self._spec.loader):
            raise AttributeError(f'Ferrule, in the place of onnxruntime.capi, has no "{name}"')
        if not self._extension:
            stand_in = sys.modules.pop(_EXTENSION)  # which the extension would fill or replace
            try:
                extension = module_from_spec(self._spec)
                self._spec.loader.exec_module(extension)
                self._extension = extension
            finally:
                sys.modules[_EXTENSION] = stand_in
        return getattr(self._extension, name)


def patch_onnxruntime() -> None:
    """Make every later `import onnxruntime` in this process give Ferrule.

    Call it before importing the library that is to use Ferrule. ONNX Runtime need not be installed.
    If it is, its tools (`quantization`, `transformers`, `tools`) can still be imported.
    """
    ferrule = sys.modules["ferrule"]
    present = sys.modules.get("onnxruntime")
    if getattr(present, "InferenceSession", None) is ferrule.InferenceSession:
        return
    if present is not None:
        warnings.warn(
            "onnxruntime was imported before ferrule.patch_onnxruntime() was called; "
            "the modules that imported it go on using it",
            RuntimeWarning,
            stacklevel=2,
        )
    installed = PathFinder.find_spec("onnxruntime")
    folders = list((installed and installed.submodule_search_locations) or ())
    capi = [os.path.join(folder, "capi") for folder in folders]
    public = {name: getattr(ferrule, name) for name in ferrule.__all__} | {
        "SessionIOBinding": ferrule.IOBinding,
        "get_build_info": lambda: f"Ferrule {ferrule.__version__}",
        "get_version_string": lambda: INTERFACE_VERSION,
    }
    inner = (
        public
        | _EXCEPTIONS
        | {"Session": ferrule.InferenceSession, "__getattr__": _ToolSupport(capi)}
    )
    _install(
        "onnxruntime", public | {"__version__": INTERFACE_VERSION, "__file__": __file__}, folders
    )
    _install("onnxruntime.capi", inner, capi)
    for name in _INNER_MODULES:
        _install(name, inner)
