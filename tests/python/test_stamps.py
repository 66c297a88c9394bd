"""A large model is looked up by its files' stamps, which must never give an old model's results."""

import os
import time
from pathlib import Path

import ferrule
import numpy as np
import onnx
import pytest
from onnx_models import parse

ROWS = 2**22 + 1  # of float32, which is just past the size from which stamps are used
MARK = np.float32(1234.5)
both_layouts = pytest.mark.parametrize("holder", ["model.onnx", "weights"])


def settle():
    """Stamps are recorded only for files that are older than a tick of the file system's clock."""
    time.sleep(0.1)


def save(folder, holder, value=MARK):
    """`holder` is the file that has the table, whose last row is `value`."""
    table = np.zeros(ROWS, "f4")
    table[-1] = value
    model = parse("g (int64[1] i) => (y) { y = Gather(table, i) }", table=table)
    folder.mkdir(exist_ok=True)
    is_external = holder != "model.onnx"
    onnx.save(model, folder / "model.onnx", save_as_external_data=is_external, location=holder)
    settle()
    return folder / "model.onnx"


def last_row(path, **entries):
    options = ferrule.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(f"ferrule.{key}", value)
    return ferrule.InferenceSession(path, options).run(None, {"i": np.int64([-1])})[0].item()


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def overwrite(path, old, new):
    """Keeps the file's inode, its size and its time of modification."""
    before, at = path.stat(), path.read_bytes().index(np.float32(old).tobytes())
    with path.open("r+b") as file:
        file.seek(at)
        file.write(np.float32(new).tobytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@both_layouts
def test_an_unchanged_model_is_not_read_and_a_rewritten_one_is(tmp_path, cache, holder):
    path = save(tmp_path, holder)
    assert last_row(path) == MARK
    before = bytes_read()
    assert last_row(path) == MARK
    assert bytes_read() - before < ROWS
    overwrite(tmp_path / holder, MARK, 77.25)
    assert last_row(path) == 77.25
    overwrite(tmp_path / holder, 77.25, MARK)
    settle()
    assert last_row(path) == last_row(path) == MARK
    (tmp_path / holder).unlink()
    with pytest.raises(ferrule.Error, match=holder):
        last_row(path)


def test_a_name_that_comes_to_mean_another_file(tmp_path, monkeypatch):
    first, second = save(tmp_path / "a", "weights"), save(tmp_path / "b", "weights", 77.25)
    assert first.read_bytes() == second.read_bytes()
    link = tmp_path / "current"
    for path, value in (first, MARK), (second, 77.25), (first, MARK):
        monkeypatch.chdir(path.parent)
        link.unlink(missing_ok=True)
        link.symlink_to(path.parent)
        assert last_row("model.onnx") == last_row(link / "model.onnx") == value
    (tmp_path / "b/weights").replace(tmp_path / "a/weights")
    assert last_row(first) == last_row("model.onnx") == 77.25


def test_other_options_and_a_damaged_cache(tmp_path, cache):
    table = np.full((ROWS // 64 + 1, 64), 1 + 2**-12, "f4")
    path = tmp_path / "model.onnx"
    body = "rows = Gather(table, i)  y = ReduceMax(rows)"
    onnx.save(parse(f"g (int64[1] i) => (y) {{ {body} }}", table=table), path)
    settle()
    exact = table[0, 0]
    assert [last_row(path), last_row(path, weights="float16"), last_row(path)] == [exact, 1, exact]
    with pytest.raises(ferrule.InvalidArgument, match="int3"):
        last_row(path, weights="int3")
    records = list(cache.rglob("*.stamps"))
    assert len(records) == 2
    for damage in lambda data: bytes([data[0] ^ 1]) + data[1:], lambda data: data[:9]:
        for record in records:
            record.write_bytes(damage(record.read_bytes()))
        assert last_row(path) == exact
    for artifact in cache.rglob("*.frl"):
        artifact.unlink()
    assert last_row(path) == exact
