"""The register tile's loop, disassembled, for processors that the tests may not be able to time."""

import re
from collections import Counter
from dataclasses import dataclass

import onnx
import pytest
from onnx_models import noise, parse
from standalone import call


@dataclass
class Assembly:
    triple: str
    fma: str
    prefetch: str
    load: str  # a whole instruction that reads memory into a vector register
    vector: str
    stack: str


ASSEMBLIES = {
    "aarch64": Assembly(
        "aarch64-linux-gnu", "fmla", "prfu?m", r"ld(u?r|p)\s", r"\b[vqsd]\d+\b", r"\bsp\b"
    ),
    "x86-64-v4": Assembly(
        "x86_64-linux-gnu",
        "vfmadd",
        "prefetch",
        r"v(mov[au]ps|broadcastss)\s.*\),%zmm",
        r"%[xyz]mm",
        r"%rsp",
    ),
}

PRODUCTS = {
    "matmul": ("float[n, 256]", "MatMul(x, w)", (256, 256)),
    "direct": ("float[1, 64, 28, 28]", "Conv<strides=[2, 2]>(x, w)", (64, 64, 3, 3)),
    "winograd": ("float[1, 64, 28, 28]", "Conv<pads=[1, 1, 1, 1]>(x, w)", (64, 64, 3, 3)),
}


def straight_loops(listing):
    """The instructions of each loop that has no branch inside."""
    run = {}
    for address, text in re.findall(r"^ +([0-9a-f]+):\t(.*)$", listing, re.MULTILINE):
        run[int(address, 16)] = text
        if re.match(r"j|b[.\s]|[ct]bn?z|ret", text):
            goal = re.search(r"([0-9a-f]+) <", text)
            if goal and int(goal[1], 16) in run:
                yield [line for at, line in run.items() if at >= int(goal[1], 16)]
            run = {}


def kind_of(line, assembly):
    if re.match(assembly.fma, line) and not re.search(assembly.stack, line):
        return "fma"
    if not re.search(assembly.vector, line):
        return "prefetch" if re.match(assembly.prefetch, line) else "scalar"
    return "load" if re.match(assembly.load, line) and not re.search(assembly.stack, line) else line


@pytest.mark.parametrize("compiler", ["{}-gcc", "clang --target={}"])
@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("name", ASSEMBLIES)
def test_they_are_multiply_adds_and_loads(name, product, compiler, command, tmp_path):
    assembly, (x, y, weights) = ASSEMBLIES[name], PRODUCTS[product]
    onnx.save(parse(f"g ({x} x) => (y) {{ y = {y} }}", w=noise(*weights)), tmp_path / "m.onnx")
    command("compile", "m.onnx", "--target", name, FERRULE_CC=compiler.format(assembly.triple))
    assert product in command("inspect", "m.frl")
    artifact = (tmp_path / "m.frl").read_bytes()
    (tmp_path / "code").write_bytes(artifact[artifact.rindex(b"\x7fELF") :])
    listing = call(f"{assembly.triple}-objdump", "-d", "--no-show-raw-insn", tmp_path / "code")

    loops = [Counter(kind_of(line, assembly) for line in loop) for loop in straight_loops(listing)]
    tiles = [loop for loop in loops if loop["fma"] and loop["prefetch"]]
    for tile in tiles:
        assert set(tile) <= {"fma", "load", "prefetch", "scalar"}
    whole = max(tiles, key=lambda tile: tile["fma"])
    assert whole["fma"] >= 2 * whole["load"]
