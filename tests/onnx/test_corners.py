"""Values and forms at the edges of operators, where a library can easily mean something else."""

import numpy as np
import onnx
import pytest
from graphs import assert_matches, model, normal, session

import pyweb_tensor as pw

SPECIAL = np.float32([-np.inf, -2, -0.0, 0.25, np.inf, np.nan])
LARGE = np.int32([[50_000, 60_000], [2**31 - 1, 0], [2**30, 2**30]])
HEADS = {"k": normal(1, 2, 4, 3), "v": normal(1, 2, 4, 2)}


def typed(x):
    return onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).lower()


@pytest.mark.parametrize(
    ("opset", "body", "x", "weights"),
    [
        (18, "Pow(x, p)", SPECIAL, {"p": np.float32(0.5)}),
        (18, "Pow(x, p)", SPECIAL, {"p": np.float32([0.5])}),
        (9, "Clip<min = 0.0>(x)", SPECIAL, {}),
        (18, "Clip(x, , top)", SPECIAL, {"top": np.float32(0)}),
        (13, "ReduceL2<axes = [1]>(x)", LARGE, {}),
        (13, "ReduceLogSum<axes = [1]>(x)", LARGE, {}),
        (13, "ReduceMean<axes = [1]>(x)", LARGE, {}),
        (11, "ReduceSum<axes = [0]>(x)", np.full((3000, 2), 1.5, np.float16), {}),
        (18, "Hardmax(x)", normal(3, 0), {}),
        (23, "Attention<softcap = -1.0>(x, k, v)", normal(1, 2, 3, 3), HEADS),
    ],
)
def test_an_input_and_a_constant_get_onnxruntimes_result(opset, body, x, weights):
    rest = f"=> ({typed(x)}[] y) {{ y = {body} }}"
    assert_matches(model(f"({typed(x)}[] x) {rest}", opset, **weights), {"x": x})
    assert_matches(model(f"() {rest}", opset, x=x, **weights), {})


@pytest.mark.parametrize("rounding", ["floor", "round_prefer_ceil"])
@pytest.mark.parametrize("alignment", ["asymmetric", "half_pixel", "half_pixel_symmetric"])
def test_nearest_resizing_picks_onnxruntimes_pixel(alignment, rounding, on_numpy):
    text = f"""(float[n] x, int64[1] size) => (float[] y) {{
        y = Resize<coordinate_transformation_mode = "{alignment}", nearest_mode = "{rounding}">
            (x, , , size)
    }}"""
    pairs = [(old, new) for old in (7, 14, 21, 26) for new in (1, 6, 9, 18, 22, 27, 46)]
    feeds = [{"x": np.arange(old, dtype="f4"), "size": np.int64([new])} for old, new in pairs]
    assert_matches(model(text, 19), *feeds)


def test_an_empty_sequence_ends_in_zeros():
    text = """(float[3, 2, 2] x, int32[2] n) => (float[] h, float[] c) {
        y, h, c = LSTM<hidden_size = 2>(x, w, r, , n, start, start)
    }"""
    proto = model(text, w=normal(1, 8, 2), r=-normal(1, 8, 2), start=normal(1, 2, 2))
    assert_matches(proto, {"x": normal(3, 2, 2), "n": np.int32([2, 0])})


def test_a_mask_of_one_column_broadcasts_in_opset_23():
    text = "(float[] q, bool[] mask) => (float[] y) { y = Attention(q, k, v, mask) }"
    q, column = normal(1, 2, 3, 3), np.array([[True], [False], [True]])
    whole = {"q": q, "mask": column.repeat(4, 1)}
    ours = assert_matches(model(text, 23, **HEADS), whole)
    found, expected = (
        ours.run(None, feed)[0].numpy() for feed in (whole | {"mask": column}, whole)
    )
    np.testing.assert_allclose(found, expected, 1e-6)


def test_whole_factors_keep_a_product_of_integers_exact():
    text = "(int64[1, 1] x) => (int64[] y) { y = Gemm<alpha = 2.0, beta = 3.0>(x, x, x) }"
    n = 2**30 + 1
    assert session(text).run(None, {"x": [[n]]})[0].item() == 2 * n * n + 3 * n


def test_what_has_no_agreed_meaning_is_refused():
    pool = 'MaxPool<kernel_shape = [1], strides = [3], auto_pad = "SAME_UPPER">(x)'
    with pytest.raises(NotImplementedError, match="MaxPool with auto_pad='SAME_UPPER'"):
        session(f"(float[] x) => (float[] y) {{ y = {pool} }}")

    text = "(float[] x) => (float[] y) { y = RotaryEmbedding(x, t, t, at) }"
    with pytest.raises(pw.ShapeError, match=r"position_ids .* \(1,\)"):
        session(text, 23, t=normal(9, 2), at=np.int64([2])).run(None, {"x": normal(1, 2, 3, 4)})

    untyped = model("(float[] x) => (float[] y) { y = LeakyRelu<alpha = 0.5>(x) }")
    untyped.graph.node[0].attribute[0].ClearField("type")
    with pytest.raises(pw.FormatError, match="'alpha' has no type"):
        pw.onnx.InferenceSession(untyped.SerializeToString())
