import ferrule
import numpy as np
import pytest
from layer_model import Model
from onnx import TensorProto
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

NEED_CODEBOOKS = [name for name in GGUF_FORMATS if name[5:8] in ("iq1", "iq2", "iq3")]


def test_pack_and_unpack():
    m = Model(29)
    layouts = [{"bits": 1}, {"bits": 3}, {"bits": 8}]
    layouts += [{"radix": r, "group_size": g} for r, g in [(3, 5), (3, 39), (200, 7)]]
    count = m.input(dtype=np.int64, make=lambda _, sizes: sizes["n"])
    for i, layout in enumerate(layouts):
        radix = layout.get("radix") or 2 ** layout["bits"]
        codes = m.integers(2, "n", 3, high=radix, dtype=np.uint8)
        word = TensorProto.UINT32 if i % 2 else TensorProto.UINT8
        packed = m.node("Pack", codes, axis=1, output_type=word, **layout)
        m.node("Unpack", packed, count, axis=-2, **layout)
    m.check({"n": 0}, {"n": 1}, {"n": 32}, {"n": 83}, against=m.standard(), rtol=0, atol=0)


def test_every_gguf_format():
    """Random bytes make scales of every size, NaN included."""
    m = Model(29)
    for name, kind in GGUF_FORMATS.items():
        if name not in NEED_CODEBOOKS:
            elements, size = GGUF_BLOCK_SIZES[kind]
            blocks = m.input(6 * size, dtype=np.uint8)
            m.node("DequantizePacked", blocks, format=name, shape=[3, 2 * elements])
    with np.errstate(all="ignore"):
        m.check({}, {}, {}, against=m.standard(), rtol=1e-6, atol=1e-36)


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [(NEED_CODEBOOKS[0], 66, NEED_CODEBOOKS[0]), ("gguf:q4_0", 143, "must have size 144")],
)
def test_refuses_what_it_cannot_decode(name, size, message):
    m = Model(29)
    m.node("DequantizePacked", m.input(size, dtype=np.uint8), format=name, shape=[256])
    with pytest.raises(ferrule.Error, match=message):
        m.session()
