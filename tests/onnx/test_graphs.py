"""What the node cases leave out: old opsets, rewrites, packed weights and longer control flow."""

import ml_dtypes
import numpy as np
import pytest
from graphs import assert_matches, model, normal, session
from support.compare import counting

import pyweb_tensor as pw

IMAGE = normal(1, 2, 5, 6)
SCALES = "s = Constant<value = float[4] {1, 1, 1.7, 0.6}>()"
NEARLY_ONE = "s = Constant<value = float[4] {1, 1, 1.15, 1.15}>()"


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (11, "y = Softmax(x)"),
        (11, "y = LogSoftmax<axis = 2>(x)"),
        (11, "y = Hardmax(x)"),
        (9, "y = Clip<min = -0.5>(x)"),
        (9, "y = Slice<starts = [1], ends = [-1], axes = [3]>(x)"),
        (9, "y = Pad<pads = [0, 0, 1, -1, 0, 0, 2, 1], value = 3.0>(x)"),
        (9, "y, i = TopK<k = 2>(x)"),
        (11, "a, y = Split<axis = 2, split = [2, 3]>(x)"),
        (
            11,
            "a = ReduceSum<axes = [1]>(x) b = Squeeze<axes = [1]>(a) y = Unsqueeze<axes = [0]>(b)",
        ),
        (9, "s = Constant<value = float[4] {1, 1, 1.7, 2.5}>() y = Upsample(x, s)"),
        (10, f"{SCALES} y = Resize(x, s)"),
        (10, f'{SCALES} y = Resize<mode = "linear">(x, s)'),
        (11, f"{NEARLY_ONE} r = Constant<value = float[0] {{}}>() y = Resize(x, r, s)"),
        (18, f'{NEARLY_ONE} y = Resize<mode = "linear">(x, , s)'),
        (18, "a = Constant<value = int64[0] {}>() y = Squeeze(x, a)"),
        (18, "y = AveragePool<kernel_shape = [2, 3], strides = [2, 2], pads = [0, 2, 1, 0]>(x)"),
        (18, 'y = MaxPool<kernel_shape = [2, 2], auto_pad = "SAME_LOWER">(x)'),
        (18, "a = com.microsoft.FastGelu(x) b = com.microsoft.QuickGelu(a) y = Erf(b)"),
    ],
)
def test_one_op(opset, body):
    assert_matches(model(f"(float[1, 2, 5, 6] x) => (float[] y) {{ {body} }}", opset), {"x": IMAGE})


def test_each_run_slices_by_its_own_bounds():
    text = """(float[4] x, int64[1] a, int64[1] b, int64[1] c) => (float[] y) {
        y = Slice(x, a, b, , c)
    }"""
    bounds = [(0, 2, 1), (1, 2**32 + 2, 2), (-1, -(2**63), -1), (2, 2**63 - 1, -1), (0, 2, 1)]
    feeds = [dict(zip("abc", np.int64(each)[:, None], strict=True), x=normal(4)) for each in bounds]
    assert_matches(model(text), *feeds)


def test_flattening_at_an_axis_out_of_range_is_refused():
    text = "(float[] x) => (float[] y) { y = Flatten<axis = 4>(x) }"
    with pytest.raises(pw.ShapeError, match=r"node 'y'.*\(2, 2, 2\)"):
        session(text).run(None, {"x": normal(2, 2, 2)})


def test_int64_is_exact():
    text = "(int64[n] a, int64[n] b) => (int64[n] q, int64[n] p) { q = Div(a, b) p = Mul(q, b) }"
    q, p = session(text).run(None, {"a": [2**62 + 1, -(2**53) - 3], "b": [1, 2]})
    assert (q.tolist(), p.tolist()) == ([2**62 + 1, -(2**52) - 1], [2**62 + 1, -(2**53) - 2])


@pytest.mark.parametrize("axis", [-1, 1])
def test_spelled_out_norm_gelu_and_attention(axis):
    text = f"""(float[b, n, 8] x, float[b, 1, n] mask) => (float[] y, float[] d)
        <float two = {{2}}, float eps = {{0.001}}, float root = {{1.4142135}},
         float one = {{1}}, float half = {{0.5}}> {{
        m = ReduceMean<axes = [{axis}]>(x) d = Sub(x, m) s = Pow(d, two)
        v = ReduceMean<axes = [{axis}]>(s) e = Add(v, eps) r = Sqrt(e) h = Div(d, r)
        q0 = MatMul(h, wq) q = Add(bq, q0) k0 = MatMul(h, wk) k = Add(k0, bk)
        kt = Transpose<perm = [0, 2, 1]>(k) qk = MatMul(q, kt) scaled = Div(qk, two)
        masked = Add(scaled, mask) p = Softmax<axis = {axis}>(masked) o = MatMul(p, h)
        a = Div(o, root) f = Erf(a) g = Add(f, one) u = Mul(o, g) y = Mul(u, half)
    }}"""
    weights = {"wq": normal(8, 4), "wk": normal(4, 8).T, "bq": normal(4), "bk": -normal(4)}
    feeds = [{"x": normal(2, n, 8), "mask": normal(2, 1, n)} for n in (5, 3)]
    feeds[0]["mask"][1] = np.finfo(np.float32).min
    assert_matches(model(text, 13, **weights), *feeds, tolerance=1e-4)


def test_attention_as_pytorch_exports_it():
    text = """(float[2, n, d] q, float[2, d, n] k, float[n, 1] w) => (float[] y, float[] z) {
        width = Shape<start = -1>(q) wide = Cast<to = 1>(width) root = Sqrt(wide)
        s = Reciprocal(root)
        a = Mul(q, s) b = Mul(k, s) ab = MatMul(a, b) p = Softmax(ab) y = MatMul(p, q)
        c = Mul(w, q) cb = MatMul(c, b) e = Mul(cb, w) r = Softmax(e) z = MatMul(r, q)
    }"""
    feeds = [{"q": normal(2, 3, d), "k": normal(2, d, 3), "w": normal(3, 1)} for d in (4, 9)]
    assert_matches(model(text), *feeds)


def test_batch_norm_after_a_convolution():
    text = """(float[1, 2, 5, 6] x) => (float[] y) {
        c = Conv<pads = [1, 0, 0, 2], strides = [1, 2]>(x, w, b)
        y = BatchNormalization(c, s, t, m, v)
    }"""
    b, s, t, m, v = normal(5, 3)
    assert_matches(model(text, w=normal(3, 2, 3, 3), b=b, s=s, t=t, m=m, v=v * v), {"x": IMAGE})


@pytest.mark.parametrize("kind", [np.int8, ml_dtypes.int4, ml_dtypes.uint4])
def test_quantized_weights_stay_small(kind):
    text = """(float[1, 256] x) => (float[1, 255] y) {
        w = DequantizeLinear<axis = 0, block_size = 32>(q, s) y = Gemm(x, w)
    }"""
    q = (normal(256, 255) * 3).astype(np.int8).astype(kind)
    proto, x = model(text, 21, q=q, s=normal(8, 255)), normal(1, 256)
    before = pw.stats().live_bytes
    ours = pw.onnx.InferenceSession(proto.SerializeToString())
    expected = x @ (q.astype(np.float32) * normal(8, 255).repeat(32, 0))
    np.testing.assert_allclose(ours.run(None, {"x": x})[0].numpy(), expected, atol=1e-3)
    assert pw.stats().live_bytes - before < q.size * (1.4 if kind is np.int8 else 0.8)


@pytest.mark.parametrize("zeros", ["", ", z"])
def test_four_bit_blocks(zeros):
    text = f"""(float[2, 40] x) => (float[2, 6] y) {{
        y = com.microsoft.MatMulNBits<K = 40, N = 6, bits = 4, block_size = 16>(x, q, s{zeros})
    }}"""
    q, z = (np.random.default_rng(0).integers(0, 256, n, np.uint8) for n in ((6, 3, 8), 12))
    assert_matches(model(text, q=q, s=normal(18), z=z), {"x": normal(2, 40)}, tolerance=1e-4)


def test_loops_and_branches_follow_the_data():
    text = """(float[3] x, int64 limit) => (float[3] y, float[n] sums)
        <bool yes = {1}, float end = {1000}> {
        y, sums = Loop(limit, yes, x) <body = b
            (int64 i, bool c, float[3] s) => (bool more, float[3] t, float total) {
            turn = Cast<to = 1>(i) total = ReduceSum<keepdims = 0>(s) is_low = Less(total, turn)
            t = If(is_low) <then_branch = p () => (float[3] u) { u = Abs(s) },
                            else_branch = q () => (float[3] v) { v = Add(s, x) }>
            more = Less(total, end)
        }>
    }"""
    cases = [([1, 2, 3], 40), ([100, 200, 1], 40), ([-1, -2, 0], 5), ([1, 2, 3], 0)]
    feeds = [{"x": np.float32(x), "limit": np.array(limit)} for x, limit in cases]
    assert_matches(model(text), *feeds)


def test_loops_stay_on_the_device():
    text = """(float[3] x, int64 limit) => (float[3] y, float[3] z, float[n] sums)
        <bool yes = {1}, float end = {1000}> {
        doubled = Add(x, x)
        y = Loop(, yes, doubled) <body = a
            (int64 i, bool c, float[3] s) => (bool more, float[3] t) {
            turn = Cast<to = 1>(i) total = ReduceSum<keepdims = 0>(s) is_low = Less(total, turn)
            t = If(is_low) <then_branch = p () => (float[3] u) { u = Abs(s) },
                            else_branch = q () => (float[3] v) { v = Add(s, x) }>
            more = Less(total, end)
        }>
        z, sums = Loop(limit, yes, y) <body = b
            (int64 j, bool d, float[3] r) => (bool same, float[3] w, float sum) {
            same = Identity(d) step = Cast<to = 1>(j) w = Sub(r, step)
            sum = ReduceSum<keepdims = 0>(w)
        }>
    }"""
    feeds = [{"x": np.float32([1, 2, n]), "limit": np.array(50)} for n in (3, 300)]
    ours = assert_matches(model(text), *feeds)
    with counting() as change:
        ours.run(None, {"x": pw.tensor([1.0, 2.0, 3.0]) + 0, "limit": np.array(50)})
    assert change.readbacks == 0 and change.dispatches > 200


def test_a_long_loop_whose_state_grows():
    text = """(float[1] x) => (float[n] y) <int64 limit = {35}> {
        start = Neg(x)
        y = Loop(limit, , start) <body = b (int64 i, bool c, float[k] s) => (bool d, float[m] t) {
            d = Identity(c) t = Concat<axis = 0>(s, x)
        }>
    }"""
    assert_matches(model(text), {"x": normal(1)})


def test_a_long_scan_and_a_function():
    text = """(float[2] s, float[n, 2] x) => (float[2] last, float[n, 2] all) {
        last, all = Scan<num_scan_inputs = 1, body = b
            (float[2] a, float[2] row) => (float[2] c, float[2] d) {
            c = own.Leak<slope = 0.3>(a, row) d = Neg(c)
        }>(s, x)
    }
    <domain: "own", opset_import: ["": 18]>
    Leak <slope> (p, q) => (r) { t = Add(p, q) r = LeakyRelu<alpha: float = @slope>(t) }"""
    assert_matches(model(text), *({"s": normal(2), "x": normal(n, 2)} for n in (3, 40)))


@pytest.mark.parametrize(
    ("op", "gates", "more"), [("LSTM", 4, ""), ("GRU", 3, ", linear_before_reset = 1")]
)
def test_recurrent_layers_with_lengths(op, gates, more):
    text = f"""(float[t, 2, 3] x, int32[2] n) => (float[] y, float[] h) {{
        y, h = {op}<hidden_size = 2, direction = "bidirectional", clip = 0.8{more}>(x, w, r, b, n)
    }}"""
    weights = {
        "w": normal(2, 2 * gates, 3),
        "r": normal(2, 2 * gates, 2),
        "b": normal(2, 4 * gates),
    }
    feeds = [{"x": normal(steps, 2, 3), "n": np.int32([steps, 2])} for steps in (4, 7)]
    assert_matches(model(text, **weights), *feeds)


def test_noise_is_new_at_each_run():
    noisy = session("(float[4000] x) => (float[4000] y) { y = RandomNormalLike<mean = 5.0>(x) }")
    a, b = (noisy.run(None, {"x": normal(4000)})[0].numpy() for _ in range(2))
    assert (a.mean(), (a - b).var()) == pytest.approx((5, 2), abs=0.3)
