"""What users may have stored with release 0.1.0. It stands for their files: never change it.

The values here are those that the release wrote, for the target `generic`. Only the machine code is
replaced, by tests/c/kept/format1_code.c, which computes the same and builds on any machine.
"""

import ctypes
import struct
from pathlib import Path

from standalone import call

# y = Mul(Pow(x, z), w), where x and z are float32[rows, 2], and w is WEIGHTS.
MODEL = bytes.fromhex(
    "080a3a7f0a170a01780a017a1201701a05706f7765722203506f773a000a170a01700a01771201791a057363616c"
    "6522034d756c3a001201672a11080210014201774a08000020410000c8425a170a017812120a100801120c0a0612"
    "04726f77730a0208025a170a017a12120a100801120c0a061204726f77730a02080262030a017942040a00101542"
    "090a056c6f63616c1001"
)
WEIGHTS = struct.pack("<2f", 10, 100)

# The same, with the weights in a file named "w".
MODEL_WITH_EXTERNAL_DATA = bytes.fromhex(
    "080a3aa0010a170a01780a017a1201701a05706f7765722203506f773a000a170a01700a01771201791a05736361"
    "6c6522034d756c3a001201672a32080210014201776a0d0a086c6f636174696f6e1201776a0b0a066f6666736574"
    "1201306a0b0a066c656e67746812013870015a170a017812120a100801120c0a061204726f77730a0208025a170a"
    "017a12120a100801120c0a061204726f77730a02080262030a017942040a00101542090a056c6f63616c1001"
)

# For the words after `ferrule run`, the key under which an exported store has the artifact.
CONTENT_KEYS = {
    "model.onnx": "b810398f9f4716edc8d75f3ca06b1884",
    "model.onnx --no-winograd": "d214a74ed0bd339222c7cb692f64c111",
    "model.onnx --shape x=?x2": "fc8fa70748ff7d7a459756e8b0e9b7d8",
    "model.onnx --const z=z.npy": "ff3d97ce83fe272aae1417a61d2ed1f8",
    "external.onnx": "c887f4afd71aebf97a9f22d07560163f",
}
STORE_NAME = "{key}-874b0962.frl"
CACHE_NAME = "12e35467c798fe4a7a326d3a32cf8f88.frl"

STEP_DETAILS = (
    r'{"sources":["node \"power\" (Pow)","node \"scale\" (Mul)"],"links":[0,1],"inputs":[0,1],'
    r'"outputs":[0],"flops":"4*in0_0","bytes":"24*in0_0 + 8"}'
)

# A session with one thread, in protocol 3.
PICKLE = (
    b"\x80\x03cferrule._session\nInferenceSession\nq\x00)\x81q\x01<model>q\x02N<variant>q\x03\x85q"
    b"\x04\x87q\x05}q\x06(X\x0d\x00\x00\x00_sess_optionsq\x07cferrule._options\nSessionOptions\nq"
    b"\x08)\x81q\x09N}q\n(X\x14\x00\x00\x00intra_op_num_threadsq\x0bK\x01X\x14\x00\x00\x00enable_c"
    b"pu_mem_arenaq\x0c\x88X\x10\x00\x00\x00enable_profilingq\x0d\x89X\x13\x00\x00\x00profile_file"
    b"_prefixq\x0eX\x14\x00\x00\x00onnxruntime_profile_q\x0fX\x12\x00\x00\x00enable_mem_patternq"
    b"\x10\x88X\x10\x00\x00\x00enable_mem_reuseq\x11\x88X\x0e\x00\x00\x00execution_modeq\x12cferru"
    b"le._options\nExecutionMode\nq\x13K\x00\x85q\x14Rq\x15X\x0f\x00\x00\x00execution_orderq\x16cf"
    b"errule._options\nExecutionOrder\nq\x17K\x00\x85q\x18Rq\x19X\x18\x00\x00\x00graph_optimizatio"
    b"n_levelq\x1acferrule._options\nGraphOptimizationLevel\nq\x1bKc\x85q\x1cRq\x1dX\x14\x00\x00"
    b"\x00inter_op_num_threadsq\x1eK\x00X\x12\x00\x00\x00log_severity_levelq\x1fJ\xff\xff\xff\xffX"
    b"\x13\x00\x00\x00log_verbosity_levelq K\x00X\x05\x00\x00\x00logidq!X\x00\x00\x00\x00q\x22X"
    b"\x18\x00\x00\x00optimized_model_filepathq#h\x22X\x19\x00\x00\x00use_deterministic_computeq$"
    b"\x89X\x17\x00\x00\x00use_per_session_threadsq%\x88X\x07\x00\x00\x00_configq&}q'X\x06\x00\x00"
    b"\x00_sizesq(}q)u\x86q*bX\x09\x00\x00\x00_settingsq+}q,(X\x06\x00\x00\x00targetq-NX\x08\x00"
    b"\x00\x00winogradq.\x88X\x07\x00\x00\x00threadsq/K\x01X\x0c\x00\x00\x00keeps_memoryq0\x88X"
    b"\x04\x00\x00\x00seedq1NX\x0c\x00\x00\x00memory_limitq2K\x00X\x06\x00\x00\x00tuningq3NX\x06"
    b"\x00\x00\x00on_cpuq4]q5uX\x0b\x00\x00\x00_falls_backq6\x88X\n\x00\x00\x00_providersq7]q8X"
    b"\x14\x00\x00\x00CPUExecutionProviderq9aX\x07\x00\x00\x00_sourceq:Nu\x86q;b."
)

# The model that tuning.jsonl is for. Its records are the tuner's trials, marked as winners.
TUNED_MODEL = """g (float[1, 16, 12, 12] x, float[n, 64] a, float[5, 1, 16] q) => (y, u, r) {
    c = Conv<pads = [1, 1, 1, 1]>(x, k)  d = Conv<group = 16>(c, dw)
    y = MaxPool<kernel_shape = [2, 2]>(d)
    m = MatMul(a, w)  l = LayerNormalization(m, g)  u = Softmax(l)
    r = GRU<hidden_size = 16>(q, W, R)
}"""
TUNED_WEIGHTS = {
    "k": (16, 16, 3, 3),
    "dw": (16, 1, 3, 3),
    "w": (64, 48),
    "g": (48,),
    "W": (1, 48, 16),
    "R": (1, 48, 16),
}


class _Hash128(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


_xxhash = ctypes.CDLL("libxxhash.so.0")
_xxhash.XXH64.restype, _xxhash.XXH3_128bits.restype = ctypes.c_int64, _Hash128


def _checksum(data):
    return _xxhash.XXH64(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(0))


def _field(value):
    if isinstance(value, str):
        return struct.pack("<q", len(value)) + value.encode().ljust(len(value) // 8 * 8 + 8, b"\0")
    return struct.pack("<d" if isinstance(value, float) else "<q", value)


def _record(tag, *values):
    fields = b"".join(map(_field, values))
    return struct.pack("<2q", tag, len(fields)) + fields


def build_code(folder):
    source = Path(__file__).parents[2] / "c/kept/format1_code.c"
    call("cc", "-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", source, "-o", folder / "so")
    return (folder / "so").read_bytes()


def artifact(code, content_key=CONTENT_KEYS["model.onnx"]):
    weights_at, code_at = 4096, 4104
    sizes = code_at, len(code), _checksum(code), weights_at, 8, 8
    step = "loop", "pow mul", 'node "scale" (Mul)', "float32[rows, 2]", 0.0, 32.0
    ports = (0, "x"), (0, "z"), (1, "y")
    manifest = b"".join(
        [
            *(_record(1, kind, name, 1, 2, -1, "rows", 2, "") for kind, name in ports),
            _record(2, 0, 0, 1, 0),
            _record(3, "model", "graph_name", "g"),
            _record(3, "build", "version", "0.1.0"),
            _record(3, "build", "source_hash", "ea06e8c5f967b1de211ba52b5794adfc"),
            _record(3, "build", "cache_key", CACHE_NAME.removesuffix(".frl")),
            _record(3, "build", "content_key", content_key),
            _record(4, "generic", "", "", "0", *sizes, "", 0, 0, 0),
            _record(5, 0, *step, "cpu", STEP_DETAILS),
            _record(3, "build", "targets", "generic"),
        ]
    )
    end = code_at + len(code)
    header = struct.pack("<5q", 1, end + len(manifest), end, len(manifest), _checksum(manifest))
    return (b"\x89FRL\r\n\x1a\n" + header).ljust(weights_at, b"\0") + WEIGHTS + code + manifest


def cache_entry(contents):
    digest = _xxhash.XXH3_128bits(contents, ctypes.c_size_t(len(contents)))
    return contents + struct.pack(">2Q", digest.high, digest.low)


def pickled(model, variant=None):
    """A session of a model's file has a variant; one of an artifact has none."""

    def blob(data):
        return b"B" + struct.pack("<I", len(data)) + data

    variants = blob(variant) + b"\x85" if variant else b")"
    return PICKLE.replace(b"<variant>q\x03\x85", variants).replace(b"<model>", blob(model), 1)
