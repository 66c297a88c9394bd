"""`ferrule.compile`, for PyTorch modules. It imports torch only when it is called."""

from typing import TYPE_CHECKING, Any

from ._options import SessionOptions

if TYPE_CHECKING:
    from ._torch import CompiledModule


def compile(
    module: Any,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    *,
    sess_options: SessionOptions | None = None,
) -> "CompiledModule":
    """Compile a `torch.nn.Module` in evaluation mode, or an `ExportedProgram`.

    `example_inputs` is a tensor, a tuple of arguments or a dict of named ones. `dynamic_shapes` is
    as for `torch.export.export`. The weights are those that the module has now.
    """
    from . import _torch

    return _torch.CompiledModule(
        _torch.export(module, example_inputs, dynamic_shapes), sess_options
    )
