"""Compiled code that travels: `ferrule cache`, exported stores and pickles."""

import copy
import json
import os
import pickle
import warnings

import ferrule
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx_models import noise, parse, session_of, session_with

X, W = noise(2, 300), noise(300)
SCALING = parse("g (float[n, 300] x) => (y) { y = Mul(x, w) }", w=W)
SUMMING = parse(
    "g (float[2, 300] x, int64[1] axes) => (y) { y = ReduceMax<keepdims = 0>(x, axes) }"
)


@pytest.fixture
def lose_compiler(monkeypatch, tmp_path):
    def lose():
        monkeypatch.setenv("FERRULE_CC", "/no/cc")
        monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "unused"))

    return lose


def target_of(session):
    return {key: value for _, key, value in session._notes()}["targets"]


def assert_maximum(session, axis):
    assert_array_equal(session.run(None, {"x": X, "axes": np.array([axis])})[0], X.max(axis))


def test_listing_limiting_and_clearing(command, cache, tmp_path, monkeypatch):
    assert "nothing to export" in command("cache", "export", "store", status=1)
    assert "list, clear or export" in command("cache", "export", status=2)
    onnx.save(SCALING, tmp_path / "m.onnx")
    ferrule.InferenceSession(tmp_path / "m.onnx")
    session_with(SCALING, target="generic")
    (cache / "notes.txt").touch()
    for _ in range(2):  # listing is no use of an entry
        newer, older = json.loads(command("cache", "--json"))
        assert (newer["targets"], older["model"]) == ("generic", str(tmp_path / "m.onnx"))
    assert newer["bytes"] == os.path.getsize(newer["path"])
    assert "2 artifacts cached" in command("cache", "list")

    monkeypatch.setenv("FERRULE_CACHE_SIZE", "a lot")
    with pytest.raises(ferrule.InvalidArgument, match="FERRULE_CACHE_SIZE"):
        session_with(SCALING, winograd="0")
    monkeypatch.setenv("FERRULE_CACHE_SIZE", f"{(newer['bytes'] + older['bytes']) // 1000 + 2}K")
    session_with(SCALING, winograd="0")
    assert [os.path.exists(entry["path"]) for entry in (newer, older)] == [True, False]
    assert "2 artifacts removed" in command("cache", "clear")
    assert os.listdir(cache) == ["notes.txt"]


def test_a_store_is_found_by_content_options_and_cpu(
    command, cache, tmp_path, monkeypatch, lose_compiler
):
    best = target_of(session_of(SCALING))
    session_with(SCALING, target="generic")
    assert_maximum(session_of(SUMMING), 0)
    assert "3 artifacts exported" in command("cache", "export", "store")
    store = (tmp_path / "store").rename(tmp_path / "moved")
    assert all(path.stat().st_mode & 0o222 == 0 for path in store.iterdir())
    lose_compiler()
    monkeypatch.setenv("FERRULE_PREBUILT_DIR", str(store))

    assert_array_equal(session_of(SCALING).run(None, {"x": X})[0], X * W)
    assert target_of(session_of(SCALING)) == best
    assert target_of(session_with(SCALING, target="generic")) == "generic"
    assert_maximum(session_of(SUMMING), 0)
    for miss in [
        lambda: session_with(SCALING, winograd="0"),
        lambda: session_of(parse("g (float[n, 300] x) => (y) { y = Mul(x, w) }", w=-W)),
        lambda: assert_maximum(session_of(SUMMING), 1),
    ]:
        with pytest.raises(ferrule.CompilerError, match="moved has no artifact for this model"):
            miss()
    assert not (tmp_path / "unused").exists()


def test_a_store_for_another_cpu_is_passed_over(command, cache, monkeypatch, tmp_path):
    other = "x86-64" if os.uname().machine == "aarch64" else "aarch64"
    with pytest.raises(ferrule.Unsupported, match="architecture"):
        session_with(SCALING, target=other)
    assert other in command("cache", "export", "store")
    monkeypatch.setenv("FERRULE_PREBUILT_DIR", str(tmp_path / "store"))
    assert_array_equal(session_of(SCALING).run(None, {"x": X})[0], X * W)


@pytest.mark.parametrize("columns", [300, 300_000], ids=["copied", "mapped"])
def test_a_pickle_needs_no_file_and_no_compiler(columns, tmp_path, lose_compiler):
    x, w = noise(2, columns), noise(columns)
    onnx.save(parse(f"g (float[n, {columns}] x) => (y) {{ y = Mul(x, w) }}", w=w), tmp_path / "m")
    session = ferrule.InferenceSession(
        tmp_path / "m", ferrule.SessionOptions(intra_op_num_threads=1)
    )
    (tmp_path / "m").unlink()
    lose_compiler()
    other = copy.deepcopy(pickle.loads(pickle.dumps(session)))
    assert_array_equal(other.run(None, {"x": x})[0], x * w)
    assert other.get_inputs() == session.get_inputs()
    assert other.get_session_options().intra_op_num_threads == 1


def test_a_pickle_has_the_variants_so_far(tmp_path, monkeypatch, lose_compiler):
    onnx.save(SUMMING, tmp_path / "m")
    session = ferrule.InferenceSession(tmp_path / "m")
    assert_maximum(session, 0)
    (tmp_path / "m").unlink()
    lose_compiler()
    other = copy.deepcopy(pickle.loads(pickle.dumps(session)))
    assert_maximum(other, 0)
    assert len(pickle.dumps(other)) < len(pickle.dumps(session)) + 100
    with pytest.raises(ferrule.CompilerError, match="the pickled session has no artifact"):
        assert_maximum(other, 1)
    monkeypatch.delenv("FERRULE_CC")
    assert_maximum(other, 1)


def test_tuning_records_warn_and_survive_pickling(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ferrule.FileError, match="records"):
        session_with(SUMMING, tuning="records")
    (tmp_path / "records").write_text("damaged\n")
    with pytest.warns(UserWarning, match="records") as caught:
        session = session_with(SUMMING, tuning="records")
    assert [warning.filename for warning in caught] == [session_with.__code__.co_filename]
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="records"):
        session_with(SCALING, tuning="records")
    monkeypatch.chdir("/")
    with pytest.warns(UserWarning, match="records"):
        other = pickle.loads(pickle.dumps(session))
    assert_maximum(other, 0)
    (entry,) = cache.iterdir()
    assert "tuning_records" in [key for _, key, _ in ferrule.InferenceSession(entry)._notes()]


def test_an_entry_with_damaged_weights_is_not_exported(command, cache):
    session_of(SCALING)
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes().replace(W.tobytes(), (-W).tobytes()))
    assert "nothing to export" in command("cache", "export", "store", status=1)
