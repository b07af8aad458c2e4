"""A tiny 4-bit language model, laid out as onnxruntime-genai's builder does, and a loop over it."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import onnx

from pyweb_tensor._src.transforms.jit import Jitted

WIDTH, HEADS, KEY_HEADS, HEAD_DIM, POSITIONS = 64, 4, 2, 16, 200
PASTS = [f"past_key_values.{at}.{part}" for at in range(2) for part in ("key", "value")]
PRESENTS = [name.replace("past_key_values", "present") for name in PASTS]


def decoder(vocab_size=259, more="", results=""):
    """`more` has further nodes, and `results` declares further outputs."""
    rng, weights = np.random.default_rng(0), {}

    def product(name, x, rows, scale=0.04):
        weights[f"{name}_codes"] = rng.integers(0, 256, (rows, 2, 16), np.uint8)
        weights[f"{name}_scales"] = rng.uniform(-scale, scale, (rows, 2)).astype(np.float32)
        settings = f"K={WIDTH}, N={rows}, bits=4, block_size=32"
        return f"{name} = com.microsoft.MatMulNBits<{settings}>({x}, {name}_codes, {name}_scales)"

    def layer(at):
        pasts, presents = ('"{}", "{}"'.format(*each[2 * at :]) for each in (PASTS, PRESENTS))
        return f"""
            {product(f"qkv{at}", f"x{at}", (HEADS + 2 * KEY_HEADS) * HEAD_DIM)}
            a{at}, {presents} = com.microsoft.GroupQueryAttention
                <num_heads={HEADS}, kv_num_heads={KEY_HEADS}, do_rotary=1>
                (qkv{at}, "", "", {pasts}, last, total, cos, sin)
            {product(f"o{at}", f"a{at}", WIDTH, 0.005)}
            x{at + 1} = com.microsoft.SkipSimplifiedLayerNormalization(o{at}, x{at}, gain{at})
        """

    cache = f"float[batch, {KEY_HEADS}, {{}}, head_dim]"
    text = f"""
        (int64[batch, length] input_ids, int64[batch, total] attention_mask,
         {", ".join(f'{cache.format("past")} "{name}"' for name in PASTS)})
        => (float[batch, length, {vocab_size}] logits,
            {", ".join(f'{cache.format("total")} "{name}"' for name in PRESENTS)} {results}) {{
            axes = Constant<value=int64[1] {{1}}>()
            one = Constant<value=int64 {{1}}>()
            counts = ReduceSum<keepdims=0>(attention_mask, axes)
            less = Sub(counts, axes)
            last = Cast<to=6>(less)
            shape = Shape(attention_mask)
            columns = Gather(shape, one)
            total = Cast<to=6>(columns)
            rows = Constant<value=int64[2] {{{vocab_size}, 32}}>()
            table = Reshape(logits_codes, rows)
            x0 = com.microsoft.GatherBlockQuantized<bits=4, block_size=32>
                (table, input_ids, logits_scales)
            {layer(0)} {layer(1)} {product("mixed", "x2", WIDTH)}
            {product("logits", "mixed", vocab_size)} {more}
        }}
    """
    angles = np.outer(np.arange(POSITIONS), 0.5 ** np.arange(HEAD_DIM // 2)).astype(np.float32)
    weights["gain0"], weights["gain1"] = rng.uniform(-1.5, 1.5, (2, WIDTH)).astype(np.float32)
    weights |= {"cos": np.cos(angles), "sin": np.sin(angles)}
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} decoder {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    return model.SerializeToString()


def first_feed(ids, mask=None):
    ids = np.array(ids, np.int64)
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids) if mask is None else mask}
    return feed | dict.fromkeys(PASTS, np.zeros((len(ids), KEY_HEADS, 0, HEAD_DIM), np.float32))


def greedy(session, feed, count, passed=lambda past: past):
    """The tokens of each step, and the last cache. It takes either library's session."""
    tokens = []
    for _ in range(count):
        logits, *presents = session.run(["logits", *PRESENTS], feed)
        ids = np.array(logits[:, -1:].argmax(-1).tolist(), np.int64)
        mask = np.concatenate([feed["attention_mask"], np.ones_like(ids)], axis=1)
        feed = {"input_ids": ids, "attention_mask": mask}
        feed |= {name: passed(present) for name, present in zip(PASTS, presents, strict=True)}
        tokens.append(ids[:, 0].tolist())
    return tokens, presents


@contextmanager
def counting_recordings():
    """Gives a list, which gets an item each time that `jit` records."""
    found, record = [], Jitted._record

    def counted(self, *args):
        found.append(self)
        return record(self, *args)

    with patch.object(Jitted, "_record", counted):
        yield found
