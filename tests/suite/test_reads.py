"""Reading values, and the habits of notebooks."""

import asyncio
import struct
import warnings
import zlib

import numpy as np
import pytest
from support.compare import DTYPES, assert_same, counting, resident, sample

import pyweb_tensor as pw
from pyweb_tensor._src.runtime import reading


def test_asynchronous_reads():
    async def main():
        tensor, out = pw.arange(3) * 2, np.zeros(3, np.int32)
        before = tensor.data()
        tensor += 1
        assert (await before).tolist() == [0, 2, 4]
        assert await tensor.data(out=out) is out
        assert out.tolist() == await tensor.tolist_async() == [1, 3, 5]
        assert await tensor.sum().item_async() == 9
        await pw.synchronize_async()
        shared = pw.arange(5) + 1
        results = await asyncio.gather(*((shared * k).data() for k in range(20)))
        assert [result.tolist() for result in results] == [
            list(np.arange(1, 6) * k) for k in range(20)
        ]

    asyncio.run(main())
    with pytest.raises(pw.ShapeError, match=r"out has shape \(2,\)"):
        pw.ones(3).data(out=np.zeros(2, np.float32))


def test_python_protocols():
    tensor = pw.arange(6).reshape(3, 2) * 1.5
    assert len(tensor) == 3
    assert [row.tolist() for row in tensor] == [[0, 1.5], [3, 4.5], [6, 7.5]]
    assert (float(tensor.max()), int(tensor.max()), round(tensor.max(), 1)) == (7.5, 7, 7.5)
    assert f"{tensor.mean():.3f} {tensor[0, 1]}" == "3.750 1.5"
    assert tensor.sum() > 0
    assert not tensor.sum() < 0
    assert 4.5 in tensor
    assert (tensor == None) is False  # noqa: E711
    assert "abcdef"[tensor.argmax()] == "f"
    np.testing.assert_array_equal(np.asarray(tensor, np.float64), np.arange(6).reshape(3, 2) * 1.5)
    with pytest.raises(ValueError, match=r"\(3, 2\); use .any\(\)"):
        bool(tensor > 0)
    with pytest.raises(TypeError, match="0-d"):
        iter(tensor.sum())


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 3), (5000,), (40, 5, 30), (1001, 1)])
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_printing_matches_numpy(shape, dtype):
    x = sample(shape, dtype)
    assert str(resident(x)) == str(x)
    assert "".join(repr(resident(x)).split()) == "".join(repr(x).split()).replace("array", "tensor")


def test_printing_reads_only_what_it_shows(monkeypatch):
    tensor = resident(sample((500, 500)))
    backend, sizes = tensor.device._backend, []
    read = backend.read
    monkeypatch.setattr(
        backend, "read", lambda ranges: sizes.append(ranges[0].size) or read(ranges)
    )
    repr(tensor)
    assert sizes == [36 * 4]


def test_small_and_already_read_tensors_are_not_read_again():
    made, small, large = pw.tensor([1.0, 2.0]), resident(sample(100)), resident(sample(100_000))
    pw.eval(made + 1)
    large.numpy()
    with counting() as work:
        assert made.tolist() == [1, 2]
        assert [float(value) for value in small] == sample(100).tolist()
        assert_same(large[::7], sample(100_000)[::7])
    assert (work.readbacks, work.dispatches) == (1, 0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_part_of_a_large_tensor_is_read_without_a_kernel(dtype, monkeypatch):
    monkeypatch.setattr(reading, "MAX_READ_BYTES", 4096)
    x = sample(100_000, dtype)
    tensor = resident(x)
    with counting() as work:
        assert_same(tensor[1001:20_006], x[1001:20_006])
        assert_same(tensor[-1], x[-1])
    assert work.dispatches == 0


def test_a_loop_of_tiny_reads_warns_once(device, monkeypatch):
    monkeypatch.setattr(reading, "TINY_READS", 10)
    monkeypatch.setattr(reading, "_tiny_reads", reading._TinyReads())
    tensor = resident(sample(100_000))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for at in range(30):
            float(tensor[at])
    assert len(caught) == (device.kind in ("webgpu", "webgl"))
    assert all(".numpy()" in str(w.message) and w.filename == __file__ for w in caught)


def decode(png):
    width, height = struct.unpack(">II", png[16:24])
    rows = zlib.decompress(png[png.index(b"IDAT") + 4 :])
    return np.frombuffer(rows, np.uint8).reshape(height, -1)[:, 1:].reshape(height, width, -1)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_picture_of_any_float_spans_0_to_1(dtype):
    assert decode(pw.imshow(pw.tensor([[0, 0.25, 1]], dtype)).png).ravel().tolist() == [0, 64, 255]


def test_imshow(tmp_path):
    for channels in (1, 3, 4):
        pixels = sample((5, 7, channels), "uint8")
        np.testing.assert_array_equal(decode(pw.imshow(pw.tensor(pixels))._repr_png_()), pixels)
    pw.imshow(pw.tensor([[-1, 0.5, 1, 9, pw.nan]])).save(tmp_path / "grey.png")
    assert decode((tmp_path / "grey.png").read_bytes()).ravel().tolist() == [0, 128, 255, 255, 0]
    with pytest.raises(pw.ShapeError, match=r"imshow: got shape \(3, 8, 8\)"):
        pw.imshow(pw.ones((3, 8, 8)))


def test_a_range_of_bytes():
    data = np.arange(24, dtype=np.float32).reshape(4, 6)
    x = pw.tensor(data) + 0
    for tensor, expected in [(x, data.tobytes()), (x.T, data.T.tobytes())]:
        for offset, size in [(0, 96), (8, 16), (3, 6), (96, 0)]:
            out = asyncio.run(tensor.read_bytes_async(bytearray(size), offset))
            assert out == expected[offset : offset + size]
    assert asyncio.run(x.read_bytes_async(np.empty((1, 2), np.float32), 4)).tolist() == [[1, 2]]
    for offset in (-1, 93):
        with pytest.raises(IndexError, match="within the tensor's 96"):
            x.read_bytes_async(bytearray(4), offset)
    for out in (b"1234", [0], np.empty(4)[::2]):
        with pytest.raises(TypeError, match="writable contiguous"):
            x.read_bytes_async(out)


@pytest.mark.slow
def test_large_transfers_in_a_row_keep_their_own_bytes():
    """Later ones go through staging that earlier ones have used, whole or in part."""
    rng = np.random.default_rng(0)
    for size in (9 << 20, 9 << 20, (5 << 20) + 3, 12 << 20, (1 << 20) + 1):
        arrays = rng.integers(0, 256, (2, size), np.uint8)
        first, second = map(pw.tensor, arrays)
        pw.eval(first, second)
        for tensor, array in zip((first, second), arrays, strict=True):
            edges = slice(None, None, 4099)
            assert np.array_equal((tensor[edges] + 1).numpy(), array[edges] + 1)
        assert np.array_equal(first.numpy(), arrays[0])
