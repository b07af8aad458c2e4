"""Weights from files, folders and URLs. test_saving.py has the safetensors format itself."""

import asyncio
import io
import json
import os
import tempfile
import tracemalloc

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from huggingface_hub import load_torch_model, save_torch_state_dict

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.io import entries
from pyweb_tensor._src.io.sources import ModelSource
from pyweb_tensor.cli._server import StaticHandler, serve

RANDOM = np.random.default_rng(0)
ARRAYS = {f"layer.{n}": RANDOM.standard_normal((n + 1, 50), "f4") for n in range(4)}
ARRAYS["ids"] = np.arange(7, dtype="i8")
LARGE = RANDOM.standard_normal((1000, 500), "f4")


def assert_same(tensors, arrays):
    assert set(tensors) == set(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(tensors[name].numpy(), array, strict=True)


class CuttingHandler(StaticHandler):
    def copyfile(self, source, destination):
        destination.write(source.read(100 if self.path.endswith("?cut") else -1))


@pytest.fixture
def origin(tmp_path):
    with serve({"/": tmp_path}, handler=CuttingHandler) as origin:
        yield origin


def test_metadata_comes_back():
    data = safetensors.numpy.save(ARRAYS, metadata={"by": "é"})
    tensors, metadata = pw.load(data, return_metadata=True)
    assert metadata == {"by": "é"}
    assert_same(tensors, ARRAYS)


def test_a_file_is_mapped_and_never_written_to(tmp_path):
    safetensors.numpy.save_file({"w": LARGE}, path := tmp_path / "w")
    pw.load(path)
    tracemalloc.start()
    w = pw.load(path)["w"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < LARGE.nbytes / 10
    untouched = pw.load(path)
    w *= 2
    assert_same({"w": w}, {"w": LARGE * 2})
    assert_same(safetensors.torch.load_file(path), {"w": LARGE})
    pw.save({"w": w}, path)
    assert_same(untouched, {"w": LARGE})


@pytest.mark.parametrize("rows", [1, len(LARGE)])
@pytest.mark.parametrize("name", ["w.safetensors", "w.npz", "w.npy"])
@pytest.mark.parametrize("fate", ["emptied", "zeroed", "deleted", "replaced"])
def test_a_tensor_outlives_its_file(tmp_path, name, rows, fate):
    path, array = tmp_path / name, LARGE[:rows]
    is_one = name.endswith(".npy")
    pw.save(array if is_one else {"w": array}, path)
    w = pw.load(path) if is_one else pw.load(path)["w"]
    negated, status = -w, path.stat()
    if fate == "zeroed":  # In a way that neither its size nor its time shows.
        with path.open("r+b") as file:
            file.write(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    elif fate == "emptied":
        path.write_bytes(b"")
    elif fate == "deleted":
        path.unlink()
    else:
        pw.save(np.ones(1) if is_one else {}, path)
    assert_same({"w": w, "negated": negated}, {"w": array, "negated": -array})


def test_a_large_file_loads_with_no_room_for_a_copy(tmp_path, monkeypatch):
    pw.save({"w": LARGE}, path := tmp_path / "w")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    tensors = pw.load(path)
    path.write_bytes(b"")
    assert_same(tensors, {"w": LARGE})


@pytest.mark.parametrize("cast", [None, "float16", "bfloat16", "float64"])
def test_chunks_join_up_in_every_dtype(cast, monkeypatch):
    monkeypatch.setattr(entries, "CHUNK_BYTES", 512)
    pw.eval(pw.ones(1))  # With a device open, a load streams to it.
    values = torch.from_numpy(LARGE[:3, :347] * 9)
    names = ["bool", "int8", "int64", "float16", "bfloat16", "float32", "float8_e4m3fn"]
    theirs = {name: values.to(getattr(torch, name)).contiguous() for name in names}
    theirs |= {f"small {n}": values[n, :100].clone() for n in range(3)}
    pw.save(pw.load(safetensors.torch.save(theirs), dtype=cast), file := io.BytesIO())
    found = safetensors.torch.load(file.getvalue())
    for name, x in theirs.items():
        if x.is_floating_point() and (cast or "float8" in name):
            x = x.to(getattr(torch, cast or "float32"))
        torch.testing.assert_close(found[name], x, rtol=0, atol=0)


def test_a_cast_that_overflows_warns():
    data = safetensors.numpy.save({"w": np.array([1e9], "f4")})
    with pytest.warns(RuntimeWarning, match="'w' has values too large for float16"):
        pw.load(data, dtype="f16")
    with pytest.raises(pw.DTypeError, match="int8"):
        pw.load(data, dtype="int8")


def test_shards_go_both_ways_with_hugging_face(tmp_path, origin):
    theirs = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(3)))
    save_torch_state_dict(theirs.state_dict(), tmp_path, max_shard_size=300)
    expected = {name: x.numpy().copy() for name, x in theirs.state_dict().items()}
    index = "model.safetensors.index.json"
    for source in (tmp_path, tmp_path / index, f"{origin}/", f"{origin}/{index}?download=1"):
        assert_same(pw.load(source), expected)

    path = tmp_path / "model.safetensors"
    path.write_bytes(b"an older file")
    pw.save({name: -x for name, x in pw.load(tmp_path / index).items()}, path, max_shard_size=600)
    shards = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
    assert sorted(file.name for file in tmp_path.iterdir()) == [*shards, index]
    load_torch_model(theirs, tmp_path, strict=True)
    assert_same(theirs.state_dict(), {name: -x for name, x in expected.items()})
    assert_same(pw.load(path), {name: -x for name, x in expected.items()})


def test_a_failed_sharded_save_leaves_the_old_shards(tmp_path):
    pw.save(ARRAYS, path := tmp_path / "model.safetensors", max_shard_size="1KB")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    bad = {name: -x for name, x in ARRAYS.items()} | {"ids": pw.ones(2)[pw.tensor([1, 4]).cumsum()]}
    with pytest.raises(IndexError):
        pw.save(bad, path, max_shard_size="1KB")
    with pytest.raises(ValueError, match="max_shard_size"):
        pw.save(ARRAYS, path, max_shard_size="large")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("shard", "error", "message"),
    [
        ("a", pw.FormatError, "lacks"),
        ("absent", FileNotFoundError, "absent"),
        ("../a", pw.FormatError, "outside"),
        ("/a", pw.FormatError, "outside"),
        (3, pw.FormatError, "weight_map"),
    ],
)
def test_an_index_that_is_wrong(tmp_path, shard, error, message):
    pw.save(ARRAYS, tmp_path / "a")
    index = json.dumps({"weight_map": {"w": shard}})
    (tmp_path / "model.safetensors.index.json").write_text(index)
    with pytest.raises(error, match=message):
        pw.load(tmp_path)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_numpy_files_go_both_ways(tmp_path, write):
    arrays = ARRAYS | {"fortran": LARGE[:3, :4].T, "scalar": np.array(1j), "none": np.ones((0, 2))}
    arrays["fortran"] = np.asfortranarray(arrays["fortran"])
    swapped = {name: x.astype(x.dtype.newbyteorder(">")) for name, x in arrays.items()}
    write(tmp_path / "in.npz", **swapped, words=["a", "b"])
    tensors = pw.load(tmp_path / "in.npz")
    assert tensors.pop("words").tolist() == ["a", "b"]
    assert_same(tensors, arrays)
    pw.save(tensors, tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as archive:
        assert_same(tensors, archive)
    with (tmp_path / "several").open("w+b") as file:
        for tensor in tensors.values():
            pw.save(tensor, file)
        file.seek(0)
        assert_same({name: pw.load(file) for name in tensors}, arrays)


def test_bad_numpy_files():
    np.save(one := io.BytesIO(), LARGE[0])
    np.savez(many := io.BytesIO(), w=LARGE[0])
    np.savez(objects := io.BytesIO(), w=np.array([{}]))
    one, many = one.getvalue(), many.getvalue()
    for data, message in [
        (one[:-1], "cut off"),
        (one[:30], "cut off"),
        (one.replace(b"(500,), }", b"(50000,)}"), "its header says"),
        (many[:-30], "cut off"),
        (many[:900] + b"?" + many[901:], "CRC"),
        (objects.getvalue(), "pickle"),
    ]:
        with pytest.raises(pw.FormatError, match=message):
            pw.load(data, allow_pickle=True)


def test_a_url_reports_its_progress(tmp_path, origin):
    safetensors.numpy.save_file({"w": LARGE}, path := tmp_path / "wé 1.safetensors")
    reports, size = [], path.stat().st_size
    loading = pw.load_async(f"{origin}/{path.name}", progress=lambda *x: reports.append(x))
    assert_same(asyncio.run(loading), {"w": LARGE})
    assert reports == [(path.name, 2**20, size), (path.name, size, size)]
    with pytest.raises(pw.FormatError, match="download was cut off after 100 bytes"):
        pw.load(f"{origin}/{path.name}?cut")
    with pytest.raises(FileNotFoundError, match="404"):
        pw.load(f"{origin}/absent")


def test_a_model_s_other_files(tmp_path, origin):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "tokenizer.json").write_text("version https://git-lfs.github.com/spec/v1")
    for source in map(ModelSource, (tmp_path, origin)):
        assert run_blocking(source.read("config.json")) == b"{}"
        assert run_blocking(source.read("pooling/config.json")) is None
        with pytest.raises(pw.FormatError, match="Git LFS"):
            run_blocking(source.read("tokenizer.json"))
        with pytest.raises(FileNotFoundError, match=r"neither model\.safetensors nor"):
            run_blocking(source.load_weights())
