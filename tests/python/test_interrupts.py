"""Stopping what would never end: by Ctrl-C, by another signal, or from another thread."""

import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import ferrule
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx_models import noise, parse, session_of, session_with
from waiting import wait_until

LOOP = """y = Loop(trips, go, x) <body = b (int64 i, bool c, float[4] a) => (bool d, float[4] e)
                               {{ d = Identity(c)  e = {}(a) }}>"""
X = noise(4)
FED = "g (float[4] x, bool go) => (y) {{ {} }}"
AGES = np.int64(2**62)
ENDLESS = {
    "working": (parse(FED.format(LOOP.format("Neg")), trips=AGES), {"x": X, "go": True}),
    "empty": (parse(FED.format(LOOP.format("Identity")), trips=AGES), {"x": X, "go": True}),
    "constant": (parse(f"g () => (y) {{ {LOOP.format('Neg')} }}", x=X, go=True, trips=AGES), {}),
}
SUM_ALONG = parse("g (float[4] x, int64 axis) => (y) { y = CumSum(x, axis) }")

both_targets = pytest.mark.parametrize("target", ["native", "reference"])


@pytest.fixture(autouse=True)
def _usual_handler():
    """A shell's background job ignores SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def when(condition, action):
    threading.Thread(target=lambda: (wait_until(condition), action()), daemon=True).start()


def is_busy():
    """Makes a condition: this thread has since computed for longer than a call takes to begin."""
    clock = time.pthread_getcpuclockid(threading.get_ident())
    start = time.clock_gettime(clock)
    return lambda: time.clock_gettime(clock) > start + 0.03


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


@both_targets
@pytest.mark.parametrize("loop", ENDLESS)
def test_ctrl_c_and_terminate_stop_an_endless_loop(loop, target):
    model, feed = ENDLESS[loop]
    session, options = session_with(model, target=target), ferrule.RunOptions()
    when(is_busy(), press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        session.run(None, feed)
    when(is_busy(), lambda: setattr(options, "terminate", True))
    with pytest.raises(ferrule.Cancelled):
        session.run(None, feed, options)
    options.terminate = False
    if feed:
        assert_array_equal(session.run(None, feed | {"go": False}, options)[0], X)


def test_a_handler_that_raises_nothing_lets_the_run_go_on():
    """It can use the session too, and its arithmetic keeps denormals."""
    model, feed = ENDLESS["working"]
    session, options, seen = session_of(model), ferrule.RunOptions(), []

    def handle(number, frame):
        seen.append((session.run(None, feed | {"go": False})[0].tolist(), float("1e-308") / 100))
        when(is_busy(), lambda: setattr(options, "terminate", True))

    signal.signal(signal.SIGINT, handle)
    when(is_busy(), press_ctrl_c)
    with pytest.raises(ferrule.Cancelled):
        session.run(None, feed, options)
    assert options.terminate
    assert seen == [(X.tolist(), 1e-310)]


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) / os.sysconf("SC_CLK_TCK")


@both_targets
def test_ctrl_c_stops_the_command_in_an_endless_loop(program, tmp_path, target):
    onnx.save(ENDLESS["constant"][0], tmp_path / "m.onnx")
    process = subprocess.Popen([program, "run", "m.onnx", "--target", target], cwd=tmp_path)
    try:
        wait_until(lambda: cpu_seconds(process) > 0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    finally:
        process.kill()


@pytest.fixture
def stuck_compiler(tmp_path, monkeypatch, cache):
    """The file in which a C compiler that never ends leaves its process's number."""
    (tmp_path / "cc").write_text('echo $$ > "$0.new"; mv "$0.new" "$0.pid"; exec sleep 300')
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("FERRULE_CC", f"sh {tmp_path}/cc")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    yield tmp_path / "cc.pid"
    assert not Path("/proc", (tmp_path / "cc.pid").read_text().strip()).exists()
    assert os.listdir(tmp_path / "tmp") == []


def test_ctrl_c_stops_a_compile(stuck_compiler, cache):
    when(stuck_compiler.exists, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        session_of(ENDLESS["working"][0])
    assert os.listdir(cache) == []


def test_a_run_can_be_stopped_while_it_compiles_or_waits_for_that(stuck_compiler, monkeypatch):
    session, feed, options = session_of(SUM_ALONG), {"x": X, "axis": 0}, ferrule.RunOptions()
    errors = []
    session.run_async(None, feed, lambda _, __, error: errors.append(error), None, options)
    wait_until(stuck_compiler.exists)
    threading.Timer(0.2, press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(None, feed)
    options.terminate = True
    wait_until(lambda: errors)
    assert "cancelled" in errors[0]
    monkeypatch.delenv("FERRULE_CC")
    np.testing.assert_allclose(session.run(None, feed)[0], X.cumsum(), atol=1e-6)
