import json
import os
import signal
import subprocess
import time

import ferrule
import numpy as np
import onnx
import pytest
import tuning_rig as rig
from onnx_models import assert_same, noise, parse, peer_of
from sweeps import sampled

TWO_PRODUCTS = "g (float[n, 24] x) => (y) { h = MatMul(x, v) y = MatMul(h, w) }"
WEIGHTS = {"v": noise(24, 48) / 15, "w": noise(48, 40) / 20}
SHAPES = {"x": (30, 24)}


class Enough(Exception):
    pass


@pytest.fixture
def records(tmp_path):
    return tmp_path / "records.jsonl"


@pytest.fixture
def save(tmp_path):
    def save(text=TWO_PRODUCTS, **constants):
        onnx.save(parse(text, **(constants or WEIGHTS)), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


def assert_right(session, path, feed):
    assert_same(session.run(None, feed), peer_of(onnx.load(path)).run(None, feed))


def targets_in(records):
    return {line["target"] for line in rig.lines(records, "trial")} if records.exists() else set()


def search_until(done, model, records):
    def watch(report):
        if done(report):
            raise Enough

    with pytest.raises(Enough):
        ferrule.tune(model, records, 1e4, shapes=SHAPES, threads=1, progress=watch)


def test_winners_apply_at_any_size_and_losers_are_dropped(save, records):
    model = save()
    report = rig.tune_until(lambda r: len(r.winners) == 2, model, records, shapes=SHAPES)
    assert report.speedup > 1
    assert {tuple(line["sizes"]) for line in rig.lines(records, "winner")} == {(30,)}
    session = rig.open_tuned(model, records)
    assert rig.records_used(session) == 2
    for rows in (1, 30, 77):
        assert_right(session, model, {"x": noise(rows, 24)})

    # No time to search, so the same winners reach the last comparison, and this time lose it.
    with rig.doctored(records.parent, candidates=rig.SLOW):
        report = ferrule.tune(model, records, 1e-3, shapes=SHAPES, threads=1)
    assert (report.winners, report.speedup, report.candidates) == ([], 1, 0)
    assert report.resumed > 0
    assert rig.records_used(rig.open_tuned(model, records)) == 0


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        (rig.WRONG, "it is wrong"),
        (rig.CRASH, "it crashed"),
        (rig.HANG, "did not end"),
        (rig.SYNTAX_ERROR, "C compiler"),
    ],
    ids=["wrong", "crashing", "hanging", "unbuildable"],
)
def test_a_bad_candidate_is_rejected_and_its_neighbour_is_not(save, records, code, fault):
    doctoring = rig.doctored(records.parent, rig.SLOW, f"if (N == 48) {{ {code} }}")
    with doctoring, pytest.warns(UserWarning, match=f"rejected .*{fault}"):
        search_until(lambda report: report.rejected and report.candidates > 1, save(), records)
    for line in rig.lines(records, "trial"):
        is_bad = line["workload"].endswith("48]") or code == rig.SYNTAX_ERROR
        assert fault in line["fault"] if is_bad else "fault" not in line
        assert ("seconds" in line) != is_bad
    assert rig.lines(records, "winner") == []


def test_an_error_that_the_model_hides_is_found_in_the_kernel_alone(save, records):
    model = save(
        "g (float[n, 24] x) => (y) { h = MatMul(x, v) p = Sigmoid(h) y = Greater(p, least) }",
        v=WEIGHTS["v"],
        least=np.float32(-1),
    )
    misread = "a->at[1] = a->at[0];"
    shapes = {"x": (300, 24)}
    report = rig.tune_until(lambda r: r.rejected, model, records, candidates=misread, shapes=shapes)
    assert report.winners == []
    assert rig.lines(records, "winner") == []
    trials = rig.lines(records, "trial")
    for rejected in (line for line in trials if "fault" in line):
        assert "it is wrong" in rejected["fault"]
        assert sum(line["knobs"] == rejected["knobs"] and "seconds" in line for line in trials) > 1


def test_ctrl_c_loses_nothing_and_a_second_run_resumes(program, command, save, records, tmp_path):
    (tmp_path / "scratch").mkdir()
    words = ["tune", save(), "-o", records, "--shape", "x=30x24", "--threads", "1"]
    with subprocess.Popen(
        [program, *words, "--budget", "10000"],
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch"), "FERRULE_CC": "cc -O0"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        start_new_session=True,
    ) as search:
        while search.poll() is None and not (records.exists() and records.stat().st_size):
            time.sleep(0.05)
        os.killpg(search.pid, signal.SIGINT)
    assert search.returncode == -signal.SIGINT
    assert list((tmp_path / "scratch").iterdir()) == []
    before = rig.lines(records, "trial")
    assert all(line["seconds"] > 0 for line in before)
    tried = {(line["workload"], str(line["knobs"])) for line in before}
    assert f"{len(tried)} resumed" in command(*words, "--budget", "0.001", FERRULE_CC="cc -O0")

    with rig.doctored(tmp_path):
        search_until(lambda report: report.candidates > 0, save(), records)
    after = rig.lines(records, "trial")
    assert after[: len(before)] == before
    assert {(line["workload"], str(line["knobs"])) for line in after} > tried


def test_a_model_that_must_be_specialised_is_tuned_as_a_session_compiles_it(save, records):
    """`x` has no declared rank, and the value of `axes` decides the result's."""
    model = save("g (float[] x, int64[1] axes) => (y) { h = MatMul(x, v) y = Unsqueeze(h, axes) }")
    feed = {"x": noise(30, 24), "axes": np.array([1])}
    with pytest.raises(ferrule.Error, match="give it with --inputs"):
        ferrule.tune(model, records, shapes={"x": (30, 24), "axes": (1,)})
    rig.tune_until(lambda report: report.winners, model, records, inputs=feed)
    assert "f32[n0, " in rig.lines(records, "winner")[0]["workload"]
    assert_right(rig.open_tuned(model, records), model, feed | {"x": noise(7, 24)})


def test_static_tuning_serves_a_compile_with_the_same_shapes(program, command, save, records):
    words = [save(), "--shape", "x=30x24", "--threads", "1"]
    for budget in ("2", "10", "60"):
        with rig.doctored(records.parent, rig.SLOW):
            subprocess.run([program, "tune", *words, "--static", "-o", records, "--budget", budget])
        if rig.lines(records, "winner"):
            break
    assert "f32[30, " in rig.lines(records, "winner")[0]["workload"]
    assert "ok" in command("verify", *words, "--tuning", records, FERRULE_CC="cc -O0")


def test_a_device_and_its_host_are_tuned_and_checked(program, command, save, records):
    model = save(TWO_PRODUCTS.replace("MatMul", "Gemm", 1))
    words = ["tune", model, "-o", records, "--shape", "x=30x24", "--target", "opencl,native"]
    words += ["--on-cpu", "Gemm"]
    with subprocess.Popen([program, *words, "--budget", "10000"]) as search:
        while search.poll() is None and len(targets_in(records)) < 2:
            time.sleep(0.05)
        search.terminate()
    assert "opencl" in targets_in(records)
    assert all(line["seconds"] > 0 for line in rig.lines(records, "trial"))

    # As if each had halved its time, twice. A failed check would be a warning, and a line.
    gains = [
        line | {"seconds": 1, "default_seconds": 2, "noise": 0}
        for line in rig.lines(records, "trial")
    ]
    records.write_text("".join(f"{json.dumps(line)}\n" for line in gains * 2))
    command(*words, "--budget", "0.001")
    assert rig.lines(records, "trial") == gains * 2


def test_mistakes_are_named(command, save, records, tmp_path):
    model = save()
    assert "needs -o FILE" in command("tune", model, status=2)
    words = ["tune", model, "-o", records]
    assert "[n, 24], and tuning needs its sizes: give --shape x=" in command(*words, status=1)
    assert 'no input "z"' in command(*words, "--shape", "z=1", status=1)
    assert "has 1 axes" in command(*words, "--shape", "x=30", status=1)
    assert "axis 1 has size 25" in command(*words, "--shape", "x=30x25", status=1)
    sized = ["--shape", "x=30x24"]
    assert "one target" in command(*words, *sized, "--target", "reference", status=1)
    assert "C compiler" in command(*words, *sized, status=1, FERRULE_CC="/no/cc")
    assert "cannot write" in command("tune", model, *sized, "-o", tmp_path / "no/such", status=1)
    contents = model.read_bytes()
    assert "not hold tuning records" in command("tune", model, *sized, "-o", model, status=1)
    assert model.read_bytes() == contents
    with pytest.raises(ferrule.InvalidArgument, match="budget"):
        ferrule.tune(model, records, 0)
    with pytest.raises(ferrule.InvalidArgument, match="must be f"):
        ferrule.tune(model, records, inputs={"x": np.zeros((3, 24), np.float64)})


def test_a_model_without_heavy_kernels_takes_no_search(command, save, records):
    model = save("g (float[4] x) => (y) { y = Add(x, c) }", c=noise(4))
    assert "no kernel to tune" in command("tune", model, "-o", records, FERRULE_CC="/no/cc")
    assert records.read_text() == ""


@pytest.mark.parametrize("layers", sampled([1, 2], quick=[2]))
@pytest.mark.parametrize("direction", sampled(["forward", "bidirectional"], quick=["forward"]))
def test_tuned_grus_match_onnx_runtime(save, records, direction, layers):
    ways = 1 + (direction == "bidirectional")
    body, weights = "", {"shape": np.array([3, 1, 10 * ways])}
    for k in range(layers):
        weights[f"w{k}"] = noise(ways, 30, 10 * ways if k else 5) / 8
        weights[f"r{k}"], weights[f"b{k}"] = noise(ways, 30, 10) / (9 + k), noise(ways, 60) / 6
        body += f"""
            g{k} = GRU<hidden_size=10, linear_before_reset=1, direction="{direction}">
                (x{k}, w{k}, r{k}, b{k})
            t{k} = Transpose<perm=[0, 2, 1, 3]>(g{k})
            x{k + 1} = Reshape(t{k}, shape)"""
    model = save(f"g (float[3, 1, 5] x0) => (x{layers}) {{ {body} }}", **weights)
    assert_right(rig.tune_recurrent_layers(model, records, layers), model, {"x0": noise(3, 1, 5)})
