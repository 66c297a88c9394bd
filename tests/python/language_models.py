"""Tiny language models in the folders that exporters write, and a loop on ONNX Runtime for them."""

import json

import numpy as np
import onnx
import onnxruntime
from onnx_models import parse

VOCABULARY, CONTEXT, WIDTH, HEADS, HEAD = 320, 640, 32, 2, 16
START = 5  # the decoder's first token, after an encoder
LAYERS = range(2)
IDS = "int64[batch, new] input_ids, int64[batch, total] attention_mask"
LOGITS = f"float[batch, new, {VOCABULARY}] logits"


def weights():
    random = np.random.default_rng(0)
    shapes = {f"w{name}{i}": (WIDTH, WIDTH) for name in "qkvxyz" for i in LAYERS}
    shapes |= {"words": (VOCABULARY, WIDTH), "places": (CONTEXT, WIDTH)}
    shapes |= {"head": (WIDTH, VOCABULARY)}
    drawn = {name: random.normal(0, 0.3, shape).astype("f4") for name, shape in shapes.items()}
    integers = {"heads": [0, 0, HEADS, HEAD], "merged": [0, 0, WIDTH], "zero": 0, "one": 1}
    integers |= {"first": [0], "second": [1], "last": [-1], "end": [2**62]}
    return (
        drawn
        | {name: np.int64(value) for name, value in integers.items()}
        | {"gain": np.ones(WIDTH, "f4"), "hidden": np.float32(-1e9), "fading": np.float32(0.05)}
    )


def caches(prefix, length, kinds=("",), typed=True):
    kind_of = f"float[batch, {HEADS}, {length}, {HEAD}] " * typed
    return ", ".join(
        f'{kind_of}"{prefix}.{i}.{kind}{part}"'
        for i in LAYERS
        for kind in kinds
        for part in ("key", "value")
    )


def split_heads(out, source, weight):
    return f"""{weight}_p = MatMul({source}, {weight})  {weight}_h = Reshape({weight}_p, heads)
               {out} = Transpose<perm = [0, 2, 1, 3]>({weight}_h)"""


def attend(out, x, weight, keys, values, visible=None):
    """out = x + attention, with queries from x."""
    o = out
    masked = f"Where({visible}, {o}_s, hidden)" if visible else f"Identity({o}_s)"
    return f"""{split_heads(f"{o}_q", x, weight)}
        {o}_k = Transpose<perm = [0, 1, 3, 2]>({keys})  {o}_s = MatMul({o}_q, {o}_k)
        {o}_m = {masked}  {o}_p = Softmax({o}_m)  {o}_a = MatMul({o}_p, {values})
        {o}_t = Transpose<perm = [0, 2, 1, 3]>({o}_a)  {o}_r = Reshape({o}_t, merged)
        {o}_x = Add({x}, {o}_r)  {o} = LayerNormalization({o}_x, gain)"""


def embed(past_length):
    """Defines x0, and which keys each query sees. `past_length` is an expression of one element."""
    return f"""before_1 = {past_length}  count_1 = Shape<start = 1>(input_ids)
        before = Squeeze(before_1)  count = Squeeze(count_1)  all = Add(before, count)
        rows = Range(before, all, one)  columns = Range(zero, all, one)
        column = Unsqueeze(rows, second)  causal = LessOrEqual(columns, column)
        word = Gather(words, input_ids)  place = Gather(places, POSITIONS)  e = Add(word, place)
        x0 = LayerNormalization(e, gain)"""


def self_attention(i, out, past, present):
    """`past` and `present` are the names of caches, with {} for "key" or "value"."""
    text = ""
    for part in "key", "value":
        new, old = f"new_{part}{i}", past and past.format(part)
        grown = f"Concat<axis = 2>({old}, {new})" if past else f"Identity({new})"
        text += f" {split_heads(new, f'x{i}', f'w{part[0]}{i}')} {present.format(part)} = {grown}"
    names = present.format("key"), present.format("value")
    return f"{text} {attend(out, f'x{i}', f'wq{i}', *names, 'causal')}"


def save(folder, graphs, configuration, **settings):
    folder.mkdir(exist_ok=True)
    for name, graph in graphs.items():
        model = parse(graph, **weights())
        model.opset_import.add(domain="com.microsoft", version=1)
        onnx.save(model, folder / name)
    if configuration == "genai_config.json":
        model = {"context_length": CONTEXT, "decoder": {"filename": name, "head_size": HEAD}}
        config = {"model": model, "search": settings}
    else:
        config = {"max_position_embeddings": CONTEXT} | settings
    (folder / configuration).write_text(json.dumps(config, indent=1))
    return folder


def optimum(folder, **settings):
    """A decoder whose caches grow by a Concat."""
    layers = " ".join(
        self_attention(i, f"x{i + 1}", f'"past_key_values.{i}.{{}}"', f'"present.{i}.{{}}"')
        for i in LAYERS
    )
    start = embed('Shape<start = 2, end = 3>("past_key_values.0.key")')
    graph = f"""g ({IDS}, int64[batch, new] position_ids, {caches("past_key_values", "past")})
        => ({LOGITS}, {caches("present", "total")}) {{
        {start.replace("POSITIONS", "position_ids").replace("causal =", "earlier =")}
        given = Cast<to = 9>(attention_mask)  causal = And(earlier, given)
        {layers} logits = MatMul(x2, head) }}"""
    return save(folder, {"model.onnx": graph}, "config.json", **settings)


def uncached(folder, **settings):
    """A decoder that was exported without its past."""
    start = embed("Identity(first)").replace("POSITIONS", "rows")
    layer = self_attention(0, "x1", None, "{}s")
    graph = f"g ({IDS}) => ({LOGITS}) {{ {start} {layer} logits = MatMul(x1, head) }}"
    return save(folder, {"model.onnx": graph}, "config.json", **settings)


def builder(folder, is_hybrid=False, short_context=None, **settings):
    """GroupQueryAttention. A hybrid also has a state of fixed size, and three kinds of position.

    Past `short_context`, all tokens are encoded another way, as with LongRoPE.
    """
    inputs, outputs = caches("past_key_values", "past"), caches("present", "total")
    body = """lengths = ReduceSum(attention_mask, second)  latest = Sub(lengths, one)
        seqlens = Cast<to = 6>(latest)  total_1 = Shape<start = 1>(attention_mask)
        total_0 = Squeeze(total_1)  total = Cast<to = 6>(total_0)
        word = Gather(words, input_ids)"""
    if is_hybrid:
        inputs += f', int64[3, batch, new] position_ids, float[batch, 1, {WIDTH}] "past.2.conv"'
        outputs += f', float[batch, 1, {WIDTH}] "present.2.conv"'
        body += """ kinds = Gather(places, position_ids)
            place = ReduceSum<keepdims = 0>(kinds, first)
            running = CumSum(word, one)  sums = Add(running, "past.2.conv")
            "present.2.conv" = Slice(sums, last, end, second)
            faint = Mul(sums, fading)  e = Sum(word, place, faint)"""
    elif short_context:
        body += f""" short = Constant<value_int = {short_context}>()  other = Neg(word)
            is_long = Greater(total_0, short)  e = Where(is_long, other, word)"""
    else:
        body += " e = Identity(word)"
    body += " x0 = LayerNormalization(e, gain)"
    for i in LAYERS:
        body += f""" q{i} = MatMul(x{i}, wq{i})  k{i} = MatMul(x{i}, wk{i})
            v{i} = MatMul(x{i}, wv{i})
            a{i}, "present.{i}.key", "present.{i}.value" = com.microsoft.GroupQueryAttention
                <num_heads = {HEADS}, kv_num_heads = {HEADS}> (q{i}, k{i}, v{i},
                "past_key_values.{i}.key", "past_key_values.{i}.value", seqlens, total)
            r{i} = Add(x{i}, a{i})  x{i + 1} = LayerNormalization(r{i}, gain)"""
    graph = f"g ({IDS}, {inputs}) => ({LOGITS}, {outputs}) {{ {body} logits = MatMul(x2, head) }}"
    return save(folder, {"model.onnx": graph}, "genai_config.json", **settings)


def hybrid(folder, **settings):
    return builder(folder, is_hybrid=True, **settings)


def branch(has_past):
    """As in Optimum's merged decoders, the encoder's keys come out empty after the first step."""
    first_key = '"past_key_values.0.decoder.key"'
    body = embed(f"Shape<start = 2, end = 3>({first_key})" if has_past else "Identity(first)")
    for i in LAYERS:
        past = f'"past_key_values.{i}.decoder.{{}}"' if has_past else None
        body += self_attention(i, f"y{i}", past, f'"out.{i}.decoder.{{}}"')
        read = []
        for part, weight in ("key", f"wy{i}"), ("value", f"wz{i}"):
            given, out = f'"past_key_values.{i}.encoder.{part}"', f'"out.{i}.encoder.{part}"'
            if has_past:
                body += f" {out} = Constant<value = float[0, {HEADS}, 1, {HEAD}] {{}}>()"
            else:
                body += " " + split_heads(out, "encoder_hidden_states", weight)
            read.append(given if has_past else out)
        body += " " + attend(f"x{i + 1}", f"y{i}", f"wx{i}", *read)
    outputs = caches("out", "", ("decoder.", "encoder."), typed=False)
    return f"b () => (z, {outputs}) {{ {body.replace('POSITIONS', 'rows')} z = MatMul(x2, head) }}"


def encoder_decoder(folder, **settings):
    encoder = f"""g ({IDS}) => (float[batch, new, {WIDTH}] last_hidden_state) {{
        {embed("Identity(first)").replace("POSITIONS", "rows")} last_hidden_state = Neg(x0) }}"""
    presents = caches("present", "", ("decoder.", "encoder."), typed=False)
    decoder = f"""g (int64[batch, new] input_ids, int64[batch, source] encoder_attention_mask,
        float[batch, source, {WIDTH}] encoder_hidden_states, bool[1] use_cache_branch,
        {caches("past_key_values", "past", ["decoder."])},
        {caches("past_key_values", "kept", ["encoder."])}) => ({LOGITS}, {presents}) {{
        logits, {presents} = If(use_cache_branch)
            <then_branch = {branch(True)}, else_branch = {branch(False)}> }}"""
    graphs = {"encoder_model.onnx": encoder, "decoder_model_merged.onnx": decoder}
    settings = {"is_encoder_decoder": True, "decoder_start_token_id": START} | settings
    return save(folder, graphs, "config.json", **settings)


class Reference:
    """Computes each token from all those before it, on ONNX Runtime, so it carries no cache."""

    def __init__(self, folder):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        paths = sorted(folder.glob("*.onnx"))
        self.decoder, *self.encoders = (onnxruntime.InferenceSession(p, options) for p in paths)

    def logits(self, prompt, answer=()):
        ids = np.int64([[*([START] if self.encoders else prompt), *answer]])
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        for encoder in self.encoders:
            source = np.int64([prompt])
            mask = known["encoder_attention_mask"] = np.ones_like(source)
            feed = {"input_ids": source, "attention_mask": mask}
            known["encoder_hidden_states"] = encoder.run(None, feed)[0]
            known["use_cache_branch"] = np.array([False])
        feed = {}
        for port in self.decoder.get_inputs():
            if port.name == "position_ids":
                feed[port.name] = np.tile(np.arange(ids.size), [3, 1, 1][-len(port.shape) :])
            elif port.name.startswith("past"):
                sizes = [0 if isinstance(size, str) else size for size in port.shape[1:]]
                feed[port.name] = np.zeros([1, *sizes], "f4")
            else:
                feed[port.name] = known[port.name]
        return self.decoder.run(["logits"], feed)[0][0, -1]

    def greedy(self, prompt, count, penalty=1, answer=()):
        answer = list(answer)
        while len(answer) < count:
            logits = self.logits(prompt, answer)
            seen = [*([START] if self.encoders else prompt), *answer]
            answer.append(int(penalized(logits, seen, penalty).argmax()))
        return answer


def penalized(logits, seen, penalty):
    scaled = np.where(logits > 0, logits / penalty, logits * penalty)
    return np.where(np.isin(np.arange(logits.size), seen), scaled, logits)


def tokens(count, seed=0):
    return np.random.default_rng([count, seed]).integers(0, VOCABULARY, count).tolist()
