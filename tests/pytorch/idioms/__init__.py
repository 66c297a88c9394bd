"""Awkward things that people write in PyTorch, from which programs.py makes programs.

Each public function of a family's module is an idiom. Its first parameter is a `Draws`. The others
are named after the inputs that it wants (see `programs.AXES`). Inputs are multiples of 1/16, so
sums and comparisons of them are exact: an idiom may round or branch on those, but not on a value
that has been rounded. They do hold ties, so an idiom returns no position that a tie would leave
open."""

import importlib
import inspect

FAMILIES = [
    "slices",
    "integers",
    "masks",
    "attention",
    "filters",
    "writes",
    "scatters",
    "order",
    "resizing",
    "windows",
    "layers",
    "halves",
]

IDIOMS = [
    value
    for family in FAMILIES
    for name, value in vars(importlib.import_module(f"idioms.{family}")).items()
    if inspect.isfunction(value) and not name.startswith("_")
]
