"""Models and artifacts that are damaged, or written to while they are in use."""

import contextlib
import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import ferrule
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import noise, parse

SMALL, LARGE = 3000, 300_000  # weights up to 1 MiB are copied, and larger ones mapped
PRODUCT = "g (float[1] x) => (y) { y = Mul(x, w) }"
# The rank of `y` depends on `axes`, so each length of that compiles a variant.
VARIED = """g (float[1] x, int64[n] axes) => (y)
            { h = Unsqueeze(x, axes)  y = Mul(h, w) }"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FERRULE_CC", "cc -O0")


def save(folder, text, w, external=False):
    """Returns the name of the file that has the weights."""
    os.makedirs(folder, exist_ok=True)
    with contextlib.chdir(folder):  # onnx refuses a location that exists in the current folder
        onnx.save(parse(text, w=w), "m.onnx", save_as_external_data=external, location="data")
    return "data" if external else "m.onnx"


def weights_of(session, axes=None):
    feed = {"x": [1]} | ({} if axes is None else {"axes": axes})
    return session.run(None, feed)[0].reshape(-1)


def write_over(path, new):
    with open(path, "r+b") as file:
        file.write(Path(new).read_bytes())


def flip_a_bit(path, at=5000):
    """Keeps the file's times, as the decay of a disk does."""
    before = os.stat(path)
    os.chmod(path, 0o600)
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, at)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1]), at)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def checking():
    options = ferrule.SessionOptions()
    options.add_session_config_entry("ferrule.verify_weights", "1")
    return options


HARMS = {"in place": write_over, "truncated": lambda path, new: os.truncate(path, 0)}
each_harm = pytest.mark.parametrize("harm", HARMS.values(), ids=HARMS)
each_place = pytest.mark.parametrize("external", [False, True], ids=["inside", "external"])

# ---- Models.


def when_compiling(monkeypatch, action):
    """Acts at the next report of progress: after the import, and before weights are packed."""
    actions = [action]
    monkeypatch.setattr(ferrule._bridge, "show_progress", lambda *_: actions and actions.pop()())
    return actions


@each_harm
@each_place
@pytest.mark.parametrize("text", [PRODUCT, VARIED], ids=["first", "variant"])
def test_a_model_rewritten_while_it_compiles(monkeypatch, harm, external, text):
    w, axes = noise(LARGE), [0] if text == VARIED else None
    name = save(".", text, w, external)
    save("old", text, w, external)
    save("new", text, -w, external)
    left = when_compiling(monkeypatch, lambda: harm(name, f"new/{name}"))
    assert_array_equal(weights_of(ferrule.InferenceSession("m.onnx"), axes), w)
    assert not left
    left = when_compiling(monkeypatch, lambda: None)
    assert_array_equal(weights_of(ferrule.InferenceSession("old/m.onnx"), axes), w)
    assert left  # so that came from the cache


@each_place
def test_the_command_builds_all_targets_from_one_version(command, external):
    w = noise(LARGE)
    name = save(".", PRODUCT, w, external)
    save("new", PRODUCT, -w, external)
    Path("cc.sh").write_text(f'cp new/{name} {name}; exec cc -O0 "$@"')
    command("compile", "m.onnx", "--target", "generic", "--target", "native", FERRULE_CC="sh cc.sh")
    assert Path(name).read_bytes() == Path("new", name).read_bytes()
    assert_array_equal(weights_of(ferrule.InferenceSession("m.frl", checking())), w)


@each_harm
@each_place
def test_the_reference_evaluator_keeps_the_model_that_was_opened(monkeypatch, harm, external):
    monkeypatch.setenv("FERRULE_TARGET", "reference")
    w = noise(LARGE)
    name = save(".", PRODUCT, w, external)
    save("new", PRODUCT, -w, external)
    session = ferrule.InferenceSession("m.onnx")
    harm(name, f"new/{name}")
    assert_array_equal(weights_of(session), w)


@each_harm
def test_a_variant_comes_from_the_file_that_was_opened(harm):
    sessions = {}
    for folder, size in [("small", SMALL), ("large", LARGE), ("replaced", LARGE)]:
        save(folder, VARIED, noise(size))
        sessions[folder] = ferrule.InferenceSession(f"{folder}/m.onnx")
    save("new", VARIED, -noise(LARGE))
    harm("small/m.onnx", "new/m.onnx")
    harm("large/m.onnx", "new/m.onnx")
    os.replace("new/m.onnx", "replaced/m.onnx")
    assert_array_equal(weights_of(sessions["small"], [0]), noise(SMALL))
    assert_array_equal(weights_of(sessions["replaced"], [0]), noise(LARGE))
    with pytest.raises(ferrule.FileError, match="to be read again, but it has changed"):
        weights_of(sessions["large"], [0])


@pytest.mark.parametrize(
    "text",
    [VARIED, "g (float[n] x, float[n] axes) => (y) { h = Add(x, axes)  y = Mul(h, w) }"],
    ids=["unread at opening", "read at opening"],
)
def test_a_session_never_mixes_old_and_new_external_data(text):
    save(".", text, noise(SMALL), external=True)
    save("new", text, -noise(SMALL), external=True)
    session, before = ferrule.InferenceSession("m.onnx"), os.stat("data")
    time.sleep(0.02)  # files' times are coarse
    write_over("data", "new/data")
    os.utime("data", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ferrule.FileError, match='data" to be read again, but it has changed'):
        weights_of(session, [0] if text == VARIED else [0] * SMALL)


# Leaves too little memory to copy the file, and then writes to it during the first compile.
SHORT_OF_MEMORY = """
import os, resource, ferrule
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + (60 << 20), -1))
ferrule._bridge.show_progress = lambda *_: os.pwrite(os.open("data", os.O_WRONLY), b"\\0\\0\\0@", 0)
try:
    ferrule.InferenceSession("m.onnx")
except ferrule.FileError as error:
    print(error, os.listdir("cache"))
print(ferrule.InferenceSession("m.onnx").run(None, {"x": [3]})[0][0])
"""


def test_a_file_too_large_to_copy_is_mapped_and_checked():
    save(".", PRODUCT, noise(SMALL), external=True)
    os.truncate("data", 80 << 20)
    lines = subprocess.check_output([sys.executable, "-c", SHORT_OF_MEMORY], text=True).splitlines()
    assert lines[0].endswith('data" has changed while it was in use []')
    assert lines[1] == "6.0"


# ---- Artifacts.


@pytest.fixture
def artifact(command):
    def make(name, w, *flags):
        save(".", PRODUCT, w)
        command("compile", "m.onnx", "-o", name, *flags)
        return Path(name)

    return make


def fails_its_checksum():
    return pytest.raises(ferrule.InvalidModel, match="its weights fail their checksum")


def test_damaged_weights_are_noticed_wherever_they_are_read(artifact, command):
    small, large = artifact("small.frl", noise(SMALL)), artifact("large.frl", noise(LARGE))
    assert_array_equal(weights_of(ferrule.InferenceSession(large, checking())), noise(LARGE))
    flip_a_bit(small, 4096)
    flip_a_bit(large, 4096 + 4 * LARGE - 1)
    for source, options in [(small, None), (large.read_bytes(), None), (large, checking())]:
        with fails_its_checksum():
            ferrule.InferenceSession(source, options)
    mapped = ferrule.InferenceSession(large)
    with fails_its_checksum():
        pickle.dumps(mapped)
    os.remove("m.onnx")
    assert "its weights fail their checksum" in command("verify", large, status=1)


def test_the_weights_of_each_target_have_a_checksum(command):
    w = noise(40, 2000)
    save(".", "g (float[9, 40] x) => (y) { y = MatMul(x, w) }", w)
    command("compile", "m.onnx", "--target", "generic", "--target", "native")
    image = Path("m.frl").read_bytes()
    assert_allclose(
        ferrule.InferenceSession(image).run(None, {"x": np.eye(9, 40, dtype="f")})[0], w[:9]
    )
    for at in range(4096, len(image), 9973):
        damaged = bytearray(image)
        damaged[at] ^= 1
        if image[at - at % 4 :][:4] in w.tobytes() and image[at]:
            with pytest.raises(ferrule.InvalidModel, match="damaged"):
                ferrule.InferenceSession(damaged)


def test_damaged_weights_in_the_cache_or_a_store(command, cache, monkeypatch):
    w = noise(1_100_000)  # an entry over 4 MiB is not read for its own checksum
    save(".", PRODUCT, w)
    ferrule.InferenceSession("m.onnx")
    command("cache", "export", "store")
    flip_a_bit(*cache.iterdir())
    flip_a_bit(*Path("store").iterdir())
    assert "nothing to export" in command("cache", "export", "other", status=1)
    monkeypatch.setenv("FERRULE_PREBUILT_DIR", "store")
    assert_array_equal(weights_of(ferrule.InferenceSession("m.onnx", checking())), w)


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_writing_over_an_open_artifact(artifact, size):
    w = noise(size)
    old, new = artifact("old.frl", w), artifact("new.frl", -w)
    harms = [shutil.copy, lambda new, path: write_over(path, new)]
    harms += [lambda _, path, size=left: os.truncate(path, size) for left in (0, 8192)]
    for harm in harms:
        session = ferrule.InferenceSession(shutil.copy(old, "open.frl"))
        harm(new, "open.frl")
        if size == SMALL:
            assert_array_equal(weights_of(session), w)
            continue
        for use in weights_of, pickle.dumps:
            with pytest.raises(ferrule.FileError, match="the artifact has been overwritten"):
                use(session)


def test_open_sessions_hold_no_descriptors(artifact):
    """Their code is loaded through the same descriptor, and must not be mixed up."""
    descriptors, expected = len(os.listdir("/proc/self/fd")), []
    for size in SMALL, LARGE:
        w = noise(size)
        save(f"{size}", VARIED, w)
        expected += [(artifact(f"{size}.frl", w), None, w), (f"{size}/m.onnx", [0], w)]
    sessions = []
    for _ in range(375):
        for path, axes, _ in expected:
            sessions.append(ferrule.InferenceSession(path))
            weights_of(sessions[-1], axes)
    assert len(os.listdir("/proc/self/fd")) == descriptors
    for session, (_, axes, w) in zip(sessions, expected * 375, strict=True):
        assert np.array_equal(weights_of(session, axes), w)
        session.trim()
