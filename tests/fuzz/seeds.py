"""Writes the first inputs of a fuzz target, and its dictionary: seeds.py TARGET FOLDER

`artifact` needs `ferrule` on the PATH, and `torch` needs what tests/pytorch does.
"""

import hashlib
import io
import itertools
import json
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "tests/python"), str(ROOT / "tests/pytorch")]
CASES = sorted(ROOT.glob("tests/cases/*/model.onnx"))
LONGEST = 16384


def saved(save, *values, **named):
    file = io.BytesIO()
    save(file, *values, **named)
    return file.getvalue()


def forms_of(case):
    """A model of the ONNX suite: as it is, with open sizes, and with constants for inputs."""
    from onnx import numpy_helper

    model = case.model
    yield model.SerializeToString()
    tensors = [value for value in model.graph.input if value.type.HasField("tensor_type")]
    for value, array in zip(model.graph.input, case.data_sets[0][0], strict=False):
        if value in tensors:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
    yield model.SerializeToString()
    if tensors and model.graph.initializer:
        del model.graph.initializer[0]
        for size in tensors[0].type.tensor_type.shape.dim:
            size.dim_param = f"n{size.dim_value}"
        yield model.SerializeToString()


def onnx_seeds():
    from onnx_suite import node_cases
    from random_onnx import model_of
    from random_steps import random_graph

    yield from (path.read_bytes() for path in CASES)
    for g, outputs in (random_graph(seed) for seed in range(1200) if seed % 60 < 8):
        yield model_of([g], outputs).SerializeToString()
    for case in node_cases():
        if "expanded" not in case.name:
            yield from forms_of(case)


def as_json(archive):
    """The form that torch.c takes, without the notes that the importer does not read."""

    def without_notes(entries):
        return {key: value for key, value in entries.items() if key != "metadata"}

    members = {}
    with zipfile.ZipFile(io.BytesIO(archive)) as file:
        for path in file.namelist():
            name = path[path.index("/") :]
            if name.endswith(".json"):
                members[name] = json.loads(file.read(path), object_hook=without_notes)
            elif name.startswith(("/data/weights", "/data/constants")):
                members[name] = "<" * len(file.read(path))
    return json.dumps(members, separators=(",", ":")).encode()


def torch_seeds():
    import exports
    import torch
    from test_operators import GROUPS, tensors

    given = tensors(0)
    for case in itertools.chain(*GROUPS.values()):
        sweep = exports.Sweep([case], given)
        yield as_json(exports.saved(exports.export(sweep, *sweep.inputs(given))))
    open_size = [{0: torch.export.Dim.AUTO}]
    for layer in torch.nn.Linear(4, 2), torch.nn.BatchNorm1d(3).eval(), torch.nn.GRU(4, 2):
        archive = exports.saved(exports.export(layer, given["x"], shapes=open_size))
        yield from (archive, as_json(archive))


def torch_sizes_seeds():
    a, b = (f"Symbol('s{k}', positive=True, integer=True)" for k in range(2))
    x, y = (f"L['x'].size()[{axis}]" for axis in range(2))
    sizes = [b, f"Add(Mul(Integer(2), {b}), Integer(1))", f"Max(FloorDiv({a}, Integer(2)), {a})"]
    guards = [f"{x} % 2 == 0", f"min({x}, 4) != -{y} // 3", f"({x} * {y} <= 9 or {y} > 1) and 1"]
    for size, guard in itertools.product(sizes, guards):
        yield "\n".join([a, size, a, guard]).encode()


def text_seeds():
    for path in sorted(ROOT.glob("tests/passes/*.ir")):
        yield from re.findall(rb"^graph.*?^}", path.read_bytes(), re.M | re.S)
    for path in sorted(ROOT.glob("tests/c/*.c")):
        for strings in re.findall(rb'"graph\(.*"(?:\s*".*")*', path.read_bytes()):
            yield b"".join(re.findall(rb'"(.*?)(?<!\\)"', strings)).replace(b"\\n", b"\n")


def arrays():
    for dtype, shape in itertools.product(["<f4", ">i8", "?", "V2"], [(), (0, 3), (2, 3)]):
        yield from (np.zeros(shape, dtype, order) for order in "CF")


def npy_seeds():
    return (saved(np.save, array) for array in arrays())


def npz_seeds():
    for save, array in itertools.product([np.savez, np.savez_compressed], arrays()):
        yield saved(save, x=array, y=array)


def artifact_seeds():
    """Each with its manifest straight after the header, since the rest is only checksummed."""
    with tempfile.TemporaryDirectory() as folder:
        for model in CASES[::6]:
            subprocess.run(["ferrule", "compile", model, "-o", f"{folder}/model.frl"], check=True)
            data = Path(folder, "model.frl").read_bytes()
            (offset,) = struct.unpack_from("<Q", data, 24)
            yield data[:24] + struct.pack("<Q", 48) + data[32:48] + data[offset:]


def records_seeds():
    common = {"version": 1, "target": "generic", "workload": "matmul f32[n0, 8]", "sizes": [3]}
    choices = [{"strategy": "matmul", "knobs": {"rows": 4}, "seconds": 1e-3}, {"fault": "wrong"}]
    lines = [
        json.dumps(common | choice | {"kind": kind, "cpu": cpu, "threads": threads})
        for choice in choices
        for kind, cpu, threads in itertools.product(["trial", "winner"], "ab", [1, 4])
    ]
    return ("\n".join(lines[k::5]).encode() for k in range(5))


# For each target, its seeds, and the sources whose short strings make its dictionary.
TARGETS = {
    "onnx": (onnx_seeds, ["src/import/onnx/**/*.c"]),
    "torch": (torch_seeds, ["src/import/torch/**/*.c"]),
    "torch_sizes": (torch_sizes_seeds, ["src/import/torch/sizes.c"]),
    "text": (text_seeds, ["src/ir/*.c", "src/ops/**/*.c"]),
    "records": (records_seeds, ["src/strategy/records.c"]),
    "npy": (npy_seeds, ["cli/npy.c"]),
    "npz": (npz_seeds, ["cli/npz.c"]),
    "artifact": (artifact_seeds, ["src/runtime/os/cpu.c"]),
}


def main(target, folder):
    seeds, patterns = TARGETS[target]
    seeds = [seed for seed in seeds() if len(seed) <= LONGEST]
    Path(folder, target).mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        Path(folder, target, hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    sources = "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    words = {word for word in re.findall(r'"(?:[^"\\\n]|\\.)*"', sources) if 2 < len(word) < 32}
    words |= {f'"{2**bits - 1}"' for bits in (31, 32, 63)}
    Path(folder, f"{target}.dict").write_text("\n".join(sorted(w for w in words if "\\" not in w)))


if __name__ == "__main__":
    main(*sys.argv[1:])
