"""`ferrule compile --emit c`. tests/packaging builds larger models, and with other compilers."""

import subprocess

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx_models import assert_same, noise, parse, peer_of
from standalone import call, imports_of, make, run_example


@pytest.fixture
def emit(command, tmp_path):
    def write(model, folder, *flags):
        onnx.save(model, tmp_path / "m.onnx")
        command("compile", "m.onnx", "--emit", "c", "-o", folder, *flags, FERRULE_CC="/no/cc")
        return tmp_path / folder

    return write


def test_open_sizes_scratch_space_and_threads(emit):
    """Softmax needs scratch space that grows with its row, here on one side of a branch."""
    model = parse(
        """g (float[n, 40] x, float[40, m] w, bool soft) => (float[n, m] y) {
            p = MatMul(x, w)
            y = If(soft) <
                then_branch = a () => (float[n, m] s) { s = Softmax(p) },
                else_branch = b () => (float[n, m] t) { t = Sin(p) }>
        }"""
    )
    folder, peer = emit(model, "net"), peer_of(model)
    make(folder, "CFLAGS=-Wall -Wextra -Werror -fopenmp")
    assert not imports_of(folder) & {"malloc", "aligned_alloc", "free", "cos"}
    for n, m, soft in [(1, 3, True), (0, 5, True), (37, 5000, True), (9, 70, False)]:
        feed = {"x": noise(n, 40) / 9, "w": noise(40, m) / 9, "soft": np.array(soft)}
        outputs = run_example(folder, feed.values())
        assert_same(outputs, peer.run(None, feed))
        assert_array_equal(run_example(folder, feed.values(), "threads=3"), outputs)


def test_sizes_that_depend_on_data_and_names_that_are_no_identifiers(emit):
    model = parse("g (float[n] x) => (a, b) { a = NonZero(x) b = Gather(w, a) }", w=noise(6))
    names = {"x": "int */ \n#error", "a": "é.1", "b": "é/1"}
    for port in [*model.graph.input, *model.graph.output]:
        port.name = names[port.name]
    for node in model.graph.node:
        for side in (node.input, node.output):
            side[:] = [names.get(name, name) for name in side]
    folder = emit(model, "2nd try")
    make(folder, "WEIGHTS=pointer")
    for x in np.float32([[0, 1, 0, 2, 3], [0] * 5]):
        outputs = run_example(folder, [x], "weights=m_2nd_try.weights", "runs=2")
        assert_same(outputs, peer_of(model).run(None, {names["x"]: x}))
    with pytest.raises(AssertionError, match="weights are not linked"):
        run_example(folder, [np.ones(2, "f")])
    with pytest.raises(AssertionError, match="index is out of range"):
        run_example(folder, [np.ones(7, "f")], "weights=m_2nd_try.weights")


BOTH = r"""
#include <stdio.h>
#include "one/one.h"
#include "other/two.h"

int main(void) {
    static _Alignas(64) char memory[4096];
    float x[2] = {1, 2}, y[2], z[2];
    one_context first = {.workspace = memory + 1, .workspace_size = one_workspace_size(1)};
    two_sizes sizes = {.n_n = 1}, wrong = {.n_n = -1};
    two_context second = {.workspace = memory + 1, .workspace_size = 64};
    if (one_run(&first, x, y) || !two_run(&second, &sizes, y, z)) return 1;
    puts(second.error);
    second.workspace_size = two_workspace_size(&sizes, 1);
    if (two_run(&second, &sizes, y, z) || two_workspace_size(&wrong, 1)) return 2;
    printf("%g %g\n", z[0], z[1]);
}
"""


def test_two_models_link_into_one_program(emit, tmp_path):
    first = parse("g (float[2] x) => (y) { y = Mul(x, w) }", w=np.float32([3, 5]))
    second = parse(
        "g (float[n, 2] x) => (y) { s = ReduceSum(x) y = Add(x, s) }",
    )
    make(emit(first, "one"), "libone.a")
    make(emit(second, "other", "--name", "two"), "libtwo.a")
    (tmp_path / "both.c").write_text(BOTH)
    call("cc", "both.c", "one/libone.a", "other/libtwo.a", "-lm", cwd=tmp_path)
    lines = subprocess.check_output(tmp_path / "a.out", text=True).splitlines()
    assert lines == ["the workspace is too small for these sizes", "16 23"]


def test_the_library_builds_for_each_object_format(emit):
    """One folder serves them in turn. `make test-embedded` also links and runs such builds."""
    w = noise(40, 24)
    model = parse("g (float[n, 40] x) => (y) { y = MatMul(x, w) }", w=w)
    folder = emit(model, "net", "--target=generic")
    for triple, start in [
        ("wasm32 -msimd128", b"\0asm"),
        ("armv7a-none-eabihf -mfpu=neon", b"\x7fELF\1"),
        ("arm64-apple-macos11", b"\xcf\xfa\xed\xfe"),
        ("x86_64-windows-gnu", b"\x64\x86"),
    ]:
        make(folder, f"CC=clang -ffreestanding --target={triple}", "libnet.a")
        assert all(path.read_bytes().startswith(start) for path in folder.glob("src/*.o"))
        assert (folder / "net.weights").read_bytes() in (folder / "src/weights.o").read_bytes()


def test_only_its_own_folder_is_written_again(emit, command, tmp_path):
    model = parse("g (float[2] x) => (y) { y = Neg(x) }")
    emit(model, "net")
    for name in "kernels3.c", "mine.c":  # of a larger model, and of the user
        (tmp_path / "net/src" / name).touch()
    emit(model, "net")
    assert not (tmp_path / "net/src/kernels3.c").exists()
    assert (tmp_path / "net/src/mine.c").exists()
    (tmp_path / "Makefile").write_text("mine")
    assert "did not write" in command("compile", "m.onnx", "--emit", "c", "-o", ".", status=1)
    assert (tmp_path / "Makefile").read_text() == "mine"
    assert "needs -o" in command("compile", "m.onnx", "--emit", "c", status=2)
    words = "compile", "m.onnx", "--emit", "c", "-o", "new"
    assert "C names" in command(*words, "--name", "a;b", status=1)
    assert "one target" in command(*words, "--target=generic", "--target=native", status=1)


def test_code_that_constants_make_dead_gives_no_warning(emit):
    """Integers are never NaN, and this product has no terms left over."""
    text = """g (int64[3, 9] x, float[4, 40] a, float[40, 50] b) => (v, i, best, y) {
        v, i = TopK(x, k)
        best = ArgMax<axis=1>(x)
        y = MatMul(a, b)
    }"""
    feed = {"x": noise(3, 9, dtype=np.int64), "a": noise(4, 40) / 9, "b": noise(40, 50) / 9}
    model = parse(text, k=[4])
    folder = emit(model, "net")
    make(folder)
    assert_same(run_example(folder, feed.values()), peer_of(model).run(None, feed))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_kernels_that_share_parts(emit, compiler):
    """The two products have one tile, and the example asks each for its scratch space."""
    text = """g (float[n, 1200] x) => (y) {
        a = MatMul(x, v)
        b = Relu(a)
        y = MatMul(b, w)
    }"""
    model = parse(text, v=noise(1200, 24) / 35, w=noise(24, 24) / 5)
    feed = {"x": noise(19, 1200)}
    folder = emit(model, "net")
    assert "_parts" in (folder / "src/measure.c").read_text()
    make(folder, f"CC={compiler}")
    assert_same(run_example(folder, feed.values()), peer_of(model).run(None, feed))
