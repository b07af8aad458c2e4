import asyncio
import gc
import io
from contextlib import suppress

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import assert_matches, model, normal, session
from support.damage import each_byte_changed

import pyweb_tensor as pw

DENSE = (
    "(float[batch, 8] x) => (float[batch, 4] y, float[batch, 4] z) { y = MatMul(x, w) z = Relu(y) }"
)


@pytest.fixture
def dense():
    return model(DENSE, w=normal(8, 4))


def test_it_describes_itself_as_onnxruntime_does(dense):
    dense.producer_name, dense.model_version = "someone", 3
    onnx.helper.set_model_props(dense, {"licence": "<MIT>"})
    data = dense.SerializeToString()
    ours, theirs = pw.onnx.InferenceSession(data), onnxruntime.InferenceSession(data)
    for method in ("get_inputs", "get_outputs"):
        assert getattr(ours, method)() == [
            (p.name, p.type, p.shape) for p in getattr(theirs, method)()
        ]
    for field, value in ours.get_modelmeta()._asdict().items():
        assert value == getattr(theirs.get_modelmeta(), field)


def test_sources_and_inputs_of_every_kind(dense, tmp_path):
    data, path, x = dense.SerializeToString(), tmp_path / "mo del é.onnx", normal(2, 8)
    path.write_bytes(data)
    sessions = [
        pw.onnx.InferenceSession(s) for s in (path, str(path), bytearray(data), io.BytesIO(data))
    ]
    sessions.append(asyncio.run(pw.onnx.InferenceSession.create(path)))
    for each, given in zip(
        sessions, [x, x.tolist(), pw.tensor(x), pw.tensor(x.T).T, x.astype(">f4")], strict=True
    ):
        z, y = each.run(["z", "y"], {"x": given})
        np.testing.assert_allclose(y.numpy(), x @ normal(8, 4), atol=1e-5)
        np.testing.assert_array_equal(z.numpy(), np.maximum(y.numpy(), 0))


@pytest.mark.parametrize(
    ("names", "feed", "error", "words"),
    [
        (None, {"X": normal(1, 8)}, ValueError, r"no input 'X'.*'x' is missing.*\['batch', 8\]"),
        (None, {"x": normal(1, 9)}, pw.ShapeError, r"\(1, 9\).*'x'.*\['batch', 8\]"),
        (None, {"x": normal(8)}, pw.ShapeError, r"\(8,\).*'x'"),
        (None, {"x": np.ones((1, 8))}, pw.DTypeError, r"float64.*'x', a tensor\(float\)"),
        (None, {"x": [["a"] * 8]}, pw.DTypeError, "'x'"),
        (["w"], {"x": normal(1, 8)}, ValueError, r"\['w'\].*\['y', 'z'\]"),
    ],
)
def test_a_wrong_call_is_named(dense, names, feed, error, words):
    with pytest.raises(error, match=words):
        pw.onnx.InferenceSession(dense.SerializeToString()).run(names, feed)


def test_an_error_inside_names_the_node():
    adding = session("(float[a] x, float[b] y) => (float[a] total) { total = Add(x, y) }")
    with pytest.raises(pw.ShapeError, match=r"Add node 'total'.*\(2,\).*\(3,\)"):
        adding.run(None, {"x": normal(2), "y": normal(3)})
    assert adding.run(None, {"x": [1, 2], "y": [3, 4]})[0].tolist() == [4, 6]


def test_all_that_is_missing_is_named_at_load():
    text = """(float[2] x, bool c) => (string[2] y) {
        a = own.Frob(x)
        b = Add<broadcast = 1>(a, a)
        d = If(c) <then_branch = t () => (float[2] r) { r = Bernoulli(b) },
                   else_branch = e () => (float[2] s) { s = Resize<mode = "area">(b) }>
        y = Cast<to = 8>(d)
    }"""
    with pytest.raises(NotImplementedError) as caught:
        session(text)
    for words in ("own.Frob", "broadcast of Add", "Bernoulli", "mode='area'", "string in Cast"):
        assert words in str(caught.value)
    with pytest.raises(NotImplementedError, match="Relu of opset 99"):
        session("(float[2] x) => (float[2] y) { y = Relu(x) }", 99)


def test_damaged_files_say_so(dense):
    data = dense.SerializeToString()
    for bad, words in [
        (b"", "cut off"),
        (data[:-40], "cut off"),
        (b"<!DOCTYPE html><html>Not found</html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ]:
        with pytest.raises(pw.FormatError, match=words):
            pw.onnx.InferenceSession(bad)
    dense.graph.initializer[0].dims[0] = 2**40
    with pytest.raises(pw.FormatError, match="'w'"):
        pw.onnx.InferenceSession(dense.SerializeToString())
    with pytest.raises(pw.FormatError, match="nothing in it makes"):
        session("(float[2] x) => (float[2] y) { y = Add(x, ghost) }")
    with pytest.raises(pw.FormatError, match="cycle"):
        session("(float[2] x) => (float[2] y) { y = Add(x, z) z = Relu(y) }")


BRANCHING = """(float[1, 2, 4, 4] x, bool c) => (float[] y) <float half = {0.5}> {
    a = Conv<strides = [1, 1], auto_pad = "SAME_UPPER">(x, w)
    b = MaxPool<kernel_shape = [2, 2]>(a) d = Mul(b, half) e = Concat<axis = 1>(d, b)
    y = If(c) <then_branch = t () => (float[] r) { r = Relu(e) },
               else_branch = f () => (float[] s) { s = Neg(e) }>
}"""
BRANCHING_FEED = {"x": normal(1, 2, 4, 4), "c": np.array(True)}


def test_no_damaged_byte_gives_a_stray_error(on_numpy):
    data = model(BRANCHING, w=normal(2, 2, 1, 1)).SerializeToString()
    for damaged in each_byte_changed(data, times=6):
        with suppress(pw.FormatError, NotImplementedError):  # A damaged name is an unknown op.
            loaded = pw.onnx.InferenceSession(damaged)
            with suppress(ValueError, pw.DTypeError), np.errstate(all="ignore"):
                loaded.run(None, BRANCHING_FEED)


def test_an_attribute_of_the_wrong_type_is_damage():
    proto = model("(float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 0.5>(x) }")
    proto.graph.node[0].attribute[0].type = onnx.AttributeProto.INT  # It would be read as 0.
    with pytest.raises(pw.FormatError, match="alpha"):
        pw.onnx.InferenceSession(proto.SerializeToString())
    pool = session("(float[1, 1, 4] x) => (float[] y) { y = MaxPool<kernel_shape = 2>(x) }")
    with pytest.raises(pw.FormatError, match="MaxPool node 'y'"):
        pool.run(None, {"x": normal(1, 1, 4)})


def test_a_dropped_session_frees_its_memory_at_once():
    weight = normal(300, 2, 1, 1)
    gc.collect()
    gc.disable()
    try:
        before = pw.stats().live_bytes
        loaded = session(BRANCHING, w=weight)
        for _ in range(2):
            loaded.run(None, BRANCHING_FEED)[0].numpy()
        assert pw.stats().live_bytes >= before + weight.nbytes
        del loaded
        assert pw.stats().live_bytes <= before
    finally:
        gc.enable()


def test_external_data_comes_only_from_the_models_folder(dense, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    path = folder / "m.onnx"
    onnx.save(dense, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    assert_matches(str(path), {"x": normal(3, 8)})
    with pytest.raises(pw.FormatError, match="path or URL"):
        pw.onnx.InferenceSession(path.read_bytes())
    outside = (folder / "w.bin").rename(tmp_path / "w.bin")
    with pytest.raises(FileNotFoundError, match=r"w\.bin"):
        pw.onnx.InferenceSession(path)
    (folder / "link").symlink_to(outside)
    (folder / "short").write_bytes(outside.read_bytes()[:-1])
    for location, words in [
        ("../w.bin", "outside"),
        (str(outside), "outside"),
        ("link", "outside"),
        ("short", "cut off"),
    ]:
        dense.graph.initializer[0].external_data[0].value = location
        path.write_bytes(dense.SerializeToString())
        with pytest.raises(pw.FormatError, match=words):
            pw.onnx.InferenceSession(path)


@pytest.mark.parametrize("wrap", [np.array, lambda s: pw.tensor(s, dtype=pw.int64) + 0])
def test_a_new_value_of_a_shape_is_never_stale(wrap):
    text = "(float[12] x, int64[2] s) => (float[a, b] y) { t = Abs(s) y = Reshape(x, t) }"
    reshaping, x = session(text), normal(12)
    for shape in ([3, 4], [4, 3], [3, 4], [2, 6]):
        (y,) = reshaping.run(None, {"x": x, "s": wrap(shape)})
        np.testing.assert_array_equal(y.numpy(), x.reshape(shape))


def test_shapes_that_depend_on_data():
    text = """(float[n] x) => (float[k] y, int64[m] r)
        <float zero = {0}, int64 a = {0}, int64 b = {1}> {
        on = Greater(x, zero) at = NonZero(on) flat = Gather(at, a) y = Gather(x, flat)
        top = ReduceMax<keepdims = 0>(x) end = Cast<to = 7>(top) r = Range(a, end, b)
    }"""
    feeds = [{"x": x} for x in (normal(40) * 3, normal(40) * -2, -abs(normal(40)), normal(40) * 3)]
    ours = assert_matches(model(text), *feeds)
    assert asyncio.run(ours.run_async(None, feeds[0]))[0].size == (normal(40) > 0).sum()
    with pytest.warns(RuntimeWarning, match="runs without jit.*ONNX"):
        found = pw.jit(lambda x: ours.run(None, {"x": x}))(normal(40))
    np.testing.assert_array_equal(found[0].numpy(), normal(40)[normal(40) > 0])


def test_results_share_nothing():
    text = "(float[20] x) => (float[] a, float[] b, float[] x) { a = Identity(w) b = Identity(x) }"
    passing, x = session(text, w=normal(20)), pw.tensor(normal(20))
    for _ in range(3):
        for result in passing.run(None, {"x": x}):
            np.testing.assert_array_equal(result.numpy(), normal(20))
            result[:] = 0


def test_an_index_out_of_range_raises():
    lookup = session("(int64[n] ids) => (float[n, 8] y) { y = Gather(w, ids) }", w=normal(5, 8))
    ids = np.array([4, -5])
    for given in (ids, pw.tensor(ids) + 0):
        np.testing.assert_array_equal(
            lookup.run(None, {"ids": given})[0].numpy(), normal(5, 8)[ids]
        )
        for shift in (1, 2**32):
            with pytest.raises(IndexError, match="5"):
                lookup.run(None, {"ids": given + shift})[0].numpy()


def test_it_works_inside_jit_and_grad(dense):
    ours, x = pw.onnx.InferenceSession(dense.SerializeToString()), normal(2, 8)

    def total(x):
        return ours.run(["y"], {"x": x})[0].sum()

    jitted = pw.jit(total)
    for scale in (1, 2):
        assert jitted(x * scale).item() == pytest.approx((x @ normal(8, 4)).sum() * scale, 1e-4)
    np.testing.assert_allclose(pw.grad(total)(pw.tensor(x)).numpy()[0], normal(8, 4).sum(1), 1e-5)
