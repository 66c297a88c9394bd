"""What Python runs at start-up when this folder leads PYTHONPATH, as under `python -m ferrule`.

Nothing is patched until `onnxruntime` is first imported. So a program may still set the variables
that NumPy reads when it loads, and a child that runs no model pays nothing.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType

FOLDER = os.path.dirname(__file__)


def import_from(name: str, folders: "list[str]") -> None:
    spec = PathFinder.find_spec(name, folders)
    if spec and spec.loader:
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


class PatchOnImport:
    """A finder and loader for `onnxruntime` alone."""

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> "ModuleSpec | None":
        return ModuleSpec(name, self, origin="ferrule") if name == "onnxruntime" else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """The import returns whatever this leaves in sys.modules."""
        del sys.modules["onnxruntime"]
        if not find_spec("ferrule"):  # it was found in a working folder, or by another Python
            import_from("ferrule", [os.path.dirname(os.path.dirname(FOLDER))])
        import ferrule

        ferrule.patch_onnxruntime()


sys.meta_path.insert(0, PatchOnImport())
sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
import_from("sitecustomize", sys.path)  # any that this file hides
