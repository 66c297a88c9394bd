"""On a machine that works against it, Ferrule gives right results or a clear error."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import ferrule
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import noise, parse, session_of
from waiting import wait_until

X, W = noise(1, 300_000), noise(300_000)
MODEL = parse("g (float[n, 300000] x) => (y) { y = Mul(x, w) }", w=W)  # 1.2 MB
RUN = ["run", "m.onnx", "--input", "x=x.npy", "-o", "y.npy"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "m.onnx")
    np.save("x.npy", X)
    for name in ("cache", "tmp", "out"):
        os.mkdir(name)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("FERRULE_CC", "cc -O0")


def assert_ran():
    assert_array_equal(np.load("y.npy"), X * W)


# ---- Disks.


@pytest.fixture
def on_mount(program):
    """Runs the command with a file system of its own over a folder. Returns its status, its errors
    and the files left there.
    """

    def run(folder, options, *words):
        mounting = ["unshare", "-rm", "sh", "-c"]
        mount = f"mount -t tmpfs -o {options} none {folder}"
        if subprocess.run([*mounting, mount], capture_output=True).returncode:
            pytest.skip("this machine lets no process have mounts of its own")
        script = f'{mount} && "$@" >&2; status=$?; ls -A {folder}; exit $status'
        done = subprocess.run(
            [*mounting, script, "sh", program, *words], capture_output=True, text=True
        )
        return done.returncode, done.stderr, done.stdout.split()

    return run


@pytest.mark.parametrize(
    ("folder", "options", "files"),
    [
        ("cache", "ro", 0),
        ("cache", "size=4k", 0),
        ("cache", "size=1m", 0),
        ("cache", "nr_inodes=1", 0),
        ("cache", "noexec", 1),
        ("tmp", "noexec", 0),
    ],
)
def test_a_model_runs_in_spite_of(on_mount, folder, options, files):
    status, errors, left = on_mount(folder, options, *RUN)
    assert (status, errors, len(left)) == (0, "", files)
    assert_ran()


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("tmp", "ro", "Read-only file system; name another place in TMPDIR"),
        ("tmp", "size=4k", "No space left on device"),
        ("tmp", "nr_inodes=3", "No space left on device"),  # for the C compiler
        ("out", "ro", 'cannot write "out/m.frl": Read-only file system'),
        ("out", "size=1m", 'cannot write "out/m.frl": No space left on device'),
    ],
)
def test_a_compile_fails_cleanly_with(on_mount, folder, options, message):
    status, errors, left = on_mount(folder, options, "compile", "m.onnx", "-o", "out/m.frl")
    assert (status, left) == (1, [])
    assert message in errors
    assert os.listdir("out") == os.listdir("tmp") == []


@pytest.mark.parametrize("words", [["compile", "m.onnx", "-o", "y.npy"], RUN])
def test_a_failed_write_keeps_the_old_file(program, command, words):
    command(*RUN)
    done = subprocess.run(["prlimit", "--fsize=1000000", program, *words], capture_output=True)
    assert done.returncode == 1
    assert b"File too large" in done.stderr
    assert_ran()
    assert sorted(os.listdir()) == ["cache", "m.onnx", "out", "tmp", "x.npy", "y.npy"]


# ---- kill -9.

WITHOUT_NAMELESS_FILES = """
#define _GNU_SOURCE
#include <errno.h>
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>
int open(const char *path, int flags, int mode) {
    if ((flags & O_TMPFILE) != O_TMPFILE) return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    errno = EOPNOTSUPP;
    return -1;
}
"""


@pytest.mark.parametrize("nameless", [True, False], ids=["local disk", "as on NFS"])
def test_the_litter_of_a_killed_compile_is_cleared(program, command, monkeypatch, nameless):
    if not nameless:
        words = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "shim.so"]
        subprocess.run(words, input=WITHOUT_NAMELESS_FILES, text=True, check=True)
        monkeypatch.setenv("LD_PRELOAD", os.path.abspath("shim.so"))
    os.mkdir("tmp/ferrule-backup")
    with open("stuck", "w") as script:
        script.write("touch started; while [ -e started ]; do sleep 0.05; done")
    process = subprocess.Popen([program, *RUN], env=os.environ | {"FERRULE_CC": "sh stuck"})
    try:
        wait_until(lambda: os.path.exists("started"))
        at_work = os.listdir("tmp"), os.listdir("cache")
        assert list(map(len, at_work)) == [2, 0 if nameless else 1]
        command(*RUN, "--no-winograd")
        assert os.listdir("tmp") == at_work[0]  # a living compile's files are no litter
    finally:
        process.kill()
        process.wait()
        os.remove("started")
    command(*RUN)
    assert_ran()
    assert os.listdir("tmp") == ["ferrule-backup"]
    assert [name[-4:] for name in os.listdir("cache")] == [".frl"] * 2


# ---- fork.

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def in_child(work):
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@contextmanager
def meanwhile(work):
    ended = threading.Event()

    def repeat():
        while not ended.is_set():
            work()

    with ThreadPoolExecutor(1) as other:
        repeating = other.submit(repeat)
        try:
            yield
        finally:
            ended.set()
        repeating.result()


def test_a_fork_after_and_during_runs():
    session = session_of(MODEL)

    def run():
        assert_array_equal(session.run(None, {"x": X})[0], X * W)

    run()
    in_child(run)
    with meanwhile(lambda: session.run(None, {"x": X})):
        for _ in range(10):
            in_child(run)


def test_a_fork_while_code_is_loaded_and_unloaded(command):
    onnx.save(parse("g (float[1] x) => (y) { y = Neg(x) }"), "small.onnx")
    command("compile", "small.onnx")

    def load():
        assert ferrule.InferenceSession("small.frl").run(None, {"x": [2]})[0] == -2

    with meanwhile(load):
        for _ in range(100):
            in_child(load)


def test_a_fork_while_a_variant_is_compiled(monkeypatch):
    with open("held", "w") as script:
        script.write('touch started; while [ -e started ]; do sleep 0.05; done; exec cc "$@"')
    monkeypatch.setenv("FERRULE_CC", "sh held")
    session = session_of(parse("g (float[4] x, int64 axis) => (y) { y = CumSum(x, axis) }"))

    def run():
        assert_allclose(session.run(None, {"x": [1, 2, 3, 4], "axis": 0})[0], [1, 3, 6, 10])

    with ThreadPoolExecutor(1) as other:
        compiling = other.submit(run)
        wait_until(lambda: os.path.exists("started"))
        monkeypatch.setenv("FERRULE_CC", "cc -O0")
        try:
            in_child(run)
        finally:
            os.remove("started")
        compiling.result()
