"""Modules that stand in for ONNX Runtime's."""

import sys
import warnings
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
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

_INNER_MODULES = [
    "capi",
    "capi._pybind_state",
    "capi.onnxruntime_inference_collection",
    "capi.onnxruntime_pybind11_state",
]


def _install(name: str, members: dict[str, Any]) -> ModuleType:
    module = module_from_spec(ModuleSpec(name, None, origin="ferrule", is_package=True))
    vars(module).update(members)
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module


def patch_onnxruntime() -> None:
    """Make every later `import onnxruntime` in this process give Ferrule.

    Call it before importing the library that is to use Ferrule. ONNX Runtime need not be installed.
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
    public = {name: getattr(ferrule, name) for name in ferrule.__all__}
    _install("onnxruntime", public | {"__version__": INTERFACE_VERSION, "__file__": __file__})
    for name in _INNER_MODULES:
        _install(f"onnxruntime.{name}", public | _EXCEPTIONS)
