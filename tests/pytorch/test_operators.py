"""Each operator against PyTorch: as torch.export leaves it, and taken apart into Core ATen."""

import math

import cases_elementwise
import cases_layers
import cases_structure
import pytest
import torch
from exports import Sweep, export, open_program
from sweeps import sampled

GROUPS = {
    name.lower(): cases
    for module in (cases_elementwise, cases_structure, cases_layers)
    for name, cases in vars(module).items()
    if name.isupper() and isinstance(cases, list) and hasattr(cases[0], "__code__")
}


def tensors(seed):
    torch.manual_seed(seed)
    return {
        "x": torch.randn(2, 3, 4),
        "y": torch.randn(4),
        "s": torch.randn(()),
        "p": torch.rand(3, 4) + 0.1,
        "d": torch.randn(3, 4, dtype=torch.float64),
        "h": torch.randn(3, 4).half(),
        "g": torch.randn(3, 4).bfloat16(),
        "i": torch.randint(-6, 7, (3, 4)),
        "j": torch.tensor([3, -2, 1, -5], dtype=torch.int32)[torch.randperm(4)],
        "k": torch.randint(0, 3, (3, 4)),
        "u": torch.randint(0, 256, (3, 4), dtype=torch.uint8),
        "m": torch.rand(3, 4) < 0.5,
        "odd": torch.tensor([0.0, -0.0, 0.5, -1.5, 2.5, math.nan, math.inf, -math.inf]),
        "image": torch.randn(2, 4, 7, 8),
        "volume": torch.randn(2, 2, 4, 5, 6),
        "w": torch.randn(6, 4, 3, 2) / 4,
    }


@pytest.mark.parametrize("group", sampled(GROUPS, quick=["activation", "indexing"]))
def test_operators(group, request):
    sweep = Sweep(GROUPS[group], tensors(0))
    program = export(sweep, *sweep.inputs(tensors(0)))
    # Resizing turns into thousands of the operators that the other groups test.
    for form in [program] if group == "resize" else [program, program.run_decompositions()]:
        session = open_program(form, request.config.getoption("--sweep-target"))
        for seed in (1, 2):
            sweep.check(session, tensors(seed))
