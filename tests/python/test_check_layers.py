"""scripts/check_layers.py, on a small tree of its own. `make lint` runs it on the real one."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check_layers.py"
PAGE = """# Architecture

## Folders

| Folder | Its job |
|---|---|
| `src/low` | Includes nothing; see `low.h` |
| `src/left`, `src/right` | Two that stand side by side |
| `src/high` | Includes them |
| `cli` | It may include only `src/low` |

## Passes

| `tidy` | Not a folder |
"""
TREE = {
    "docs/architecture.md": PAGE,
    "src/low/low.h": "#include <stddef.h>\ntypedef int low;",
    "src/left/left.c": '#include "low/low.h"',
    "src/left/kernels/tile.h": "typedef float low;",
    "src/right/right.h": "#define RIGHT 1",
    "src/high/inner/high.h": '#include "right/right.h"',
    "cli/main.h": "",
    "cli/main.c": '#include "main.h"\n#include "low/low.h"',
}


def check(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    done = subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_a_tree_that_follows_the_table_passes(tmp_path):
    assert check(tmp_path, TREE) == (0, "")


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("src/low/x.c", '\n#include "right/right.h"', "x.c:2: src/low may not include src/right/"),
        ("src/low/x.c", "#  include <high/inner/high.h>", "src/low may not include src/high/"),
        ("src/low/x.def", '#include "../right/right.h"', "src/low may not include src/right/"),
        ("src/left/x.c", '#include "right/right.h"', "src/left may not include src/right/"),
        ("cli/x.c", '#include "right/right.h"', "cli may not include src/right/"),
        ("src/new/x.c", "", "src/new is not in the table"),
        ("docs/architecture.md", PAGE.replace("`cli`", "`cli`, `gone`"), "no folder gone"),
        ("src/high/x.h", "typedef float low;", "cannot be included together"),
        ("src/high/x.h", "#define RIGHT 2", "cannot be included together"),
    ],
    ids=["down", "angled", "relative", "sideways", "private", "unlisted", "gone", "type", "macro"],
)
def test_a_fault_is_named(tmp_path, name, text, fault):
    status, output = check(tmp_path, TREE | {name: text})
    assert status == 1
    assert fault in output
