"""Standalone C under other compilers and systems: it builds without a warning, and is right."""

import json
import re
import sys
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx_models import assert_same, noise, parse, peer_of
from standalone import UNDER_NODE, call, make, run_example

ZIG = f"{sys.executable} -m ziglang"
ARM_GCC = "arm-linux-gnueabihf-gcc -static"


class Toolchain(NamedTuple):
    cc: str
    ar: str
    target: str = "generic"
    launcher: tuple[str, ...] = ()  # without one, the example is only linked


def zig(triple, *rest):
    return Toolchain(f"{ZIG} cc -target {triple}", f"{ZIG} ar", *rest)


ON_ARM = "generic", ("qemu-arm", "example")
TOOLCHAINS = {
    "wasm32": Toolchain("clang --target=wasm32-wasi", "llvm-ar", "wasm32", UNDER_NODE),
    "wasm32 by zig": zig("wasm32-wasi", "wasm32", UNDER_NODE),
    "armv7 with NEON": Toolchain(f"{ARM_GCC} -mfpu=neon-vfpv4", "llvm-ar", *ON_ARM),
    "armv7 with NEON by zig": zig("arm-linux-musleabihf -mcpu=cortex_a9+neon", *ON_ARM),
    "i686": Toolchain("i686-linux-gnu-gcc -static", "llvm-ar", "generic", ("qemu-i386", "example")),
    "Cortex-M4": Toolchain(
        "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard --specs=rdimon.specs", "llvm-ar"
    ),
    "Windows": zig("x86_64-windows-gnu", "x86-64-v3"),
    "macOS": zig("aarch64-macos", "aarch64"),
}

# Nearly every template, and each function of vector.h that depends on the instruction set.
MODEL = """g (float[1, 16, 12, 12] image, float[n, 64] x, float[1, 2, n, 16] q, uint8[n, 64] bytes,
              double[n, 64] wide) => (pooled, normed, attended, last, exact, coded, doubles, curves,
                                      whole, halves, best, sums, found, waves, peaks) {
    c1 = Conv<pads=[1,1,1,1]>(image, filter)  c2 = Relu(c1)
    c3 = Conv<pads=[1,1,1,1]>(c2, filter)  c4 = Conv<group=16>(c3, depthwise)
    pooled = MaxPool<kernel_shape=[2,2]>(c4)
    p1 = MatMul(x, w)  p2 = Gelu(p1)  p3 = LayerNormalization(p2, gains)  normed = Softmax(p3)
    keys = Transpose<perm=[0,1,3,2]>(q)  a1 = MatMul(q, keys)  a2 = Softmax(a1)
    attended = MatMul(a2, q)
    steps = Unsqueeze(x, one)  all, last = GRU<hidden_size=8>(steps, gates, recurrence)
    exact = MatMulInteger(bytes, integers)
    coded = com.microsoft.MatMulNBits<K=64, N=24, bits=4, block_size=32>(x, codes, scales)
    w2 = Cast<to=11>(w)  doubles = MatMul(wide, w2)
    d1 = Sin(wide)  d2 = Tanh(d1)  waves = Softmax(d2)  peaks = ArgMax<axis=1>(wide)
    f1 = Sin(x)  f2 = Abs(x)  f3 = Sqrt(f2)  f4 = Erf(x)  f5 = Exp(x)  f6 = Tanh(x)
    curves = Concat<axis=1>(f1, f3, f4, f5, f6)
    r1 = Round(x)  r2 = Floor(x)  r3 = Ceil(x)  r4 = Clip(x, low, high)
    whole = Concat<axis=1>(r1, r2, r3, r4)
    halves = Cast<to=10>(x)
    values, best = TopK(x, one)
    sums = CumSum(x, axis)
    found = NonZero(r1)
}"""
RANDOM = np.random.default_rng(0)
CONSTANTS = {
    "filter": noise(16, 16, 3, 3) / 50,
    "depthwise": noise(16, 1, 3, 3) / 9,
    "w": noise(64, 24) / 20,
    "gains": noise(24) / 3,
    "gates": noise(1, 24, 64) / 30,
    "recurrence": noise(1, 24, 8) / 9,
    "integers": RANDOM.integers(-60, 60, (64, 24), np.int8),
    "codes": RANDOM.integers(0, 256, (24, 2, 16), np.uint8),
    "scales": noise(48) / 99,
    "one": [1],
    "axis": 1,
    "low": np.float32(-1),
    "high": np.float32(2),
}


def feed_of(n):
    x = noise(n, 64) / 2
    x[0, :6] = 0.5, 1.5, -2.5, -0.25, 7, 0
    return {
        "image": noise(1, 16, 12, 12) / 3,
        "x": x,
        "q": noise(1, 2, n, 16) / 5,
        "bytes": RANDOM.integers(0, 256, (n, 64), np.uint8),
        "wide": noise(n, 64, dtype=np.float64),
    }


def build(program, model, toolchain, folder, *flags):
    source = folder.with_suffix(".onnx")
    onnx.save(model, source)
    words = "--emit", "c", "--target", toolchain.target, "-o", folder, *flags
    call(program, "compile", source, *words)
    make(folder, f"CC={toolchain.cc}", f"AR={toolchain.ar}")


@pytest.mark.parametrize("name", TOOLCHAINS)
def test_a_model_of_many_kernels(name, program, tmp_path):
    toolchain, folder, model = TOOLCHAINS[name], tmp_path / "net", parse(MODEL, **CONSTANTS)
    model.opset_import.add(domain="com.microsoft", version=1)
    build(program, model, toolchain, folder)
    if not toolchain.launcher:
        weights = (folder / "net.weights").read_bytes()
        assert (folder / "example").read_bytes().index(weights) % 64 == 0
        return
    for feed in map(feed_of, [1, 23]):
        outputs = run_example(folder, feed.values(), launcher=toolchain.launcher)
        assert_same(outputs, peer_of(model).run(None, feed))


@pytest.mark.parametrize("name", TOOLCHAINS)
def test_rounded_products_and_planes(name, program, tmp_path):
    text = """g (float[n, 64] x, float[1, 32, 5, 6] image, float[1, 1, 9, 40] plane) => (a, b, c) {
        a = MatMul(x, w)  b = Conv<pads=[1, 1, 1, 1]>(image, filter)
        c = Conv<strides=[1, 2]>(plane, blur)
    }"""
    model = parse(text, w=noise(64, 24), filter=noise(8, 32, 3, 3), blur=noise(1, 1, 3, 5))
    toolchain, folder = TOOLCHAINS[name], tmp_path / "net"
    build(program, model, toolchain, folder, "--precision", "int8", "--no-winograd")
    if not toolchain.launcher:
        assert (folder / "example").is_file()
        return
    for n in 1, 7:
        feed = {"x": noise(n, 64), "image": noise(1, 32, 5, 6), "plane": noise(1, 1, 9, 40)}
        outputs = run_example(folder, feed.values(), launcher=toolchain.launcher)
        for got, wanted in zip(outputs, peer_of(model).run(None, feed), strict=True):
            assert np.linalg.norm(got - wanted) < 0.01 * np.linalg.norm(wanted)


@pytest.mark.parametrize("name", ["armv7 with NEON", "armv7 with NEON by zig"])
def test_products_use_neon_on_32_bit_arm(name, program, tmp_path):
    model = parse("g (float[48, 64] x) => (y) { y = MatMul(x, w) }", w=noise(64, 24))
    build(program, model, TOOLCHAINS[name], tmp_path / "net")
    code = call("arm-linux-gnueabihf-objdump", "-d", tmp_path / "net/src/model.o")
    registers = re.findall(r"\tv(?:fma|mla|mul)\.f32\t([qds])", code)
    assert registers.count("q") == len(registers) >= 8


@pytest.mark.parametrize("strategy", ["paired", "strassen"])
@pytest.mark.parametrize("name", ["wasm32", "armv7 with NEON"])
def test_products_that_add_first_on_32_bits(name, strategy, program, tmp_path):
    toolchain, folder, records = TOOLCHAINS[name], tmp_path / "net", tmp_path / "tuning.jsonl"
    model = parse("g (float[n, 70] x) => (y) { y = MatMul(x, w) }", w=noise(70, 51) / 30)
    target = {"wasm32": "wasm32 simd128"}.get(toolchain.target, toolchain.target)
    workload = "matmul f32[n0, 70], const f32[70, 51] : f32[n0, 51]"
    record = {"version": 1, "kind": "winner", "target": target, "threads": 1}
    records.write_text(json.dumps(record | {"workload": workload, "strategy": strategy}) + "\n")
    build(program, model, toolchain, folder, "--tuning", records)
    source = (folder / "src/model.c").read_text()
    assert {"paired": "COLUMN_EXCESS", "strassen": "Strassen"}[strategy] in source
    for x in noise(3, 70) / 3, noise(67, 70) / 3:
        outputs = run_example(folder, [x], launcher=toolchain.launcher)
        assert_same(outputs, peer_of(model).run(None, {"x": x}))


def test_neon_on_32_bit_arm_is_refused_where_denormals_matter(program, tmp_path):
    model = parse("g (float[8] x) => (y) { m = Max(x, tiny) y = Log(m) }", tiny=np.float32(1e-42))
    with pytest.raises(AssertionError, match="needs denormals"):
        build(program, model, TOOLCHAINS["armv7 with NEON"], tmp_path / "net")
    make(tmp_path / "net", f"CC={ARM_GCC}", "AR=llvm-ar")
    x = np.zeros(8, np.float32)
    assert_same(run_example(tmp_path / "net", [x], launcher=ON_ARM[1]), [np.log(x + 1e-42)])


def test_new_weights_get_past_a_compilers_cache(program, tmp_path):
    x = noise(8)
    for w in noise(8), noise(8)[::-1]:
        model = parse("g (float[8] x) => (y) { y = Add(x, w) }", w=w)
        build(program, model, TOOLCHAINS["wasm32 by zig"], tmp_path / "net")
        assert_same(run_example(tmp_path / "net", [x], launcher=UNDER_NODE), [x + w])
