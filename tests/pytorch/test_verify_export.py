"""`ferrule verify` names the nodes of an export."""

import os
import subprocess
from pathlib import Path

import ferrule
import torch
from exports import export


def test_a_fault_is_traced_to_its_node(tmp_path):
    layers = [torch.nn.Linear(8, 16), torch.nn.Sigmoid(), torch.nn.Linear(16, 4), torch.nn.ReLU()]
    torch.export.save(export(torch.nn.Sequential(*layers), torch.ones(30, 8)), tmp_path / "m.pt2")
    faulty = {
        "FERRULE_CC": f"sh {Path(__file__).parents[1] / 'python/faulty_cc.sh'}",
        "FAULT": r"s/= fr_sigmoid\((v[0-9]+)\)/= fr_tanh(\1)/",
    }
    words = [Path(ferrule.__file__).parents[2] / "ferrule", "verify", tmp_path / "m.pt2"]
    done = subprocess.run(words, env=os.environ | faulty, capture_output=True, text=True)
    assert done.returncode == 1
    assert 'first diverge at node "sigmoid" (aten.sigmoid.default)' in done.stderr
    assert 'anywhere in the group: aten.linear.default "linear"' in done.stdout
