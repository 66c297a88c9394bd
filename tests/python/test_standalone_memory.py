"""The size of standalone C's workspace: its macro, its function and `inspect`."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import assert_same, noise, parse, peer_of
from standalone import call, make, run_example

DIGITS = Path(__file__).parents[2] / "examples/digits/digits.onnx"

TREE = """ai.onnx.ml.TreeEnsembleRegressor<
    n_targets=1, nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2],
    nodes_featureids=[1,0,0], nodes_values=[0.5,0.0,0.0], nodes_modes=["BRANCH_LEQ","LEAF","LEAF"],
    nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0], target_treeids=[0,0],
    target_nodeids=[1,2], target_ids=[0,0], target_weights=[1.0,2.0]>(x)"""
ATTENTION = "t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, k)"
CONV = "y = Conv<pads=[1,1,1,1]>(x, w)"

# For each template that asks for scratch space, a model in which it asks for the most.
KERNELS = {
    "matmul": ("float[30, 20000] x", "y = MatMul(x, w)", (20000, 20), ""),
    "matmul, unpacked": ("float[30, 70] x, float[70, 50] z", "y = MatMul(x, z)", (), ""),
    "coded_matmul": ("float[30, 640] x", "y = MatMul(x, w)", (640, 64), "--weights=int4"),
    "direct": ("float[1, 40, 9, 9] x", CONV, (20, 40, 3, 3), "--optimize=size"),
    "winograd": ("float[1, 47, 30, 30] x", CONV, (40, 47, 3, 3), ""),
    "strassen": ("float[512, 768] x", "y = MatMul(x, w)", (768, 768), "--target=x86-64-v3"),
    "few_rows": ("float[3, 70] x, float[70, 50] z", "y = MatMul(x, z)", (), ""),
    "typed_matmul": ("double[9, 70] x, double[70, 50] z", "y = MatMul(x, z)", (), ""),
    "depthwise": ("float[1, 70, 3, 3] x", "y = Conv<group=70>(x, w)", (70, 1, 3, 3), ""),
    "plane_conv": ("float[1, 2, 30, 99] x", CONV, (2, 2, 3, 3), ""),
    "plane_pool": ("float[1, 1, 9, 99] x", "y = MaxPool<kernel_shape=[2,3]>(x)", (), ""),
    "softmax": ("float[2, 999] x", "y = Softmax(x)", (), ""),
    "layer_norm": ("float[2, 999] x", "t = Abs(x) y = LayerNormalization(t, w)", (999,), ""),
    "attention": ("float[1, 2, 40, 20] q, float[1, 2, 300, 20] k", ATTENTION, (), ""),
    "scan": ("float[5, 99] x", "a = Constant<value_int=0>() y = CumSum(x, a)", (), ""),
    "top_k": ("float[999] x", "k = Constant<value_ints=[500]>() v, y = TopK(x, k)", (), ""),
    "trees": ("float[99, 2] x", f"y = {TREE}", (), ""),
}


def stated_size(folder):
    return int(re.search(r"#define NET_WORKSPACE_BYTES (\d+)", (folder / "net.h").read_text())[1])


def measured_size(folder):
    """One unoptimised translation unit is the quickest to build."""
    sources = "".join(f'#include "src/{path.name}"\n' for path in folder.glob("src/*.c"))
    main = '#include <stdio.h>\nint main(void) { printf("%zu", net_workspace_size(1)); }'
    (folder / "size.c").write_text(sources + main)
    flags = re.search(r"MODEL_FLAGS = \S+ (.*)", (folder / "Makefile").read_text())[1].split()
    call("cc", *flags, "size.c", "-lm", cwd=folder)
    return int(call(folder / "a.out"))


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_macro_covers_what_a_kernel_asks_for(kernel, command, tmp_path):
    ports, body, weights, flags = KERNELS[kernel]
    model = parse(f"g ({ports}) => (y) {{ {body} }}", w=np.float32(noise(*weights)))
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    onnx.save(model, tmp_path / "m.onnx")
    plan = json.loads(command("inspect", "m.onnx", "--json", *flags.split()))
    assert any(kernel.split(",")[0] in step["implementation"] for step in plan["steps"])
    command("compile", "m.onnx", "--emit", "c", "-o", "net", *flags.split())
    folder = tmp_path / "net"
    assert stated_size(folder) == measured_size(folder) == int(plan["workspace"])


def test_the_digits_need_little_more_than_their_two_largest_tensors(command, tmp_path):
    flags = "--optimize", "size", "--shape", "image=1x1x8x8", "--target", "generic"
    command("compile", DIGITS, "--emit", "c", "-o", "net", *flags)
    folder, image = tmp_path / "net", noise(1, 1, 8, 8) / 9
    assert 4 * 64 * (16 + 32) <= stated_size(folder) < 13_000
    assert f"workspace: {stated_size(folder)} bytes" in command("inspect", DIGITS, *flags)
    make(folder)
    expected = peer_of(onnx.load(DIGITS)).run(None, {"image": image})
    assert_same(run_example(folder, [image]), expected)
    assert '// softmax for "/1/Softmax"\n' in (folder / "src/host.c").read_text()
    assert "Apache License" in (folder / "LICENSE").read_text()


def test_the_largest_tensors_get_their_slots_first(command, tmp_path):
    """In the order of time, the narrow `a` would keep a wide slot from a later wide tensor."""
    model = parse(
        """g (float[64, 8] x) => (y) {
            wide = MatMul(x, up)  small = MatMul(wide, down)  a = MatMul(small, same)
            b = MatMul(a, same)  wide2 = MatMul(b, up)  c = MatMul(wide2, down)
            d = MatMul(c, same)  y = Add(a, d)
        }""",
        up=noise(8, 256) / 9,
        down=noise(256, 8) / 50,
        same=noise(8, 8) / 9,
    )
    onnx.save(model, tmp_path / "m.onnx")
    command("compile", "m.onnx", "--emit", "c", "-o", "net", "--optimize", "size")
    assert stated_size(tmp_path / "net") < 1.2 * 4 * 64 * 256
    make(tmp_path / "net", "CFLAGS=-O0")
    x = noise(64, 8) / 3
    assert_same(run_example(tmp_path / "net", [x]), peer_of(model).run(None, {"x": x}))


def test_open_sizes_give_no_macro_and_a_goal_must_be_known(command, tmp_path):
    command("compile", DIGITS, "--emit", "c", "-o", "net")
    assert "WORKSPACE_BYTES" not in (tmp_path / "net/net.h").read_text()
    assert "speed or size" in command("inspect", DIGITS, "--optimize", "small", status=1)
    assert "--emit c" in command("compile", DIGITS, "--target", "wasm32", "-o", "a.frl", status=1)
