import asyncio
import io
import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.io import safetensors as io_safetensors

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64"
GOOD = safetensors.numpy.save({"a": np.arange(4, dtype="f4")})
ENTRY = {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}


def read(source):
    return pw.load(source, return_metadata=True)


def with_header(header, data=b"ab"):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return len(text).to_bytes(8, "little") + text + data


def test_every_dtype_goes_both_ways(tmp_path):
    bits = np.random.default_rng(0).integers(0, 100, 48, dtype="u1")
    arrays = {name: bits.view(name).reshape(3, -1) for name in DTYPES.split()}
    arrays |= {
        "bool": bits[:5] > 50,
        "scalar é": np.array(2.5, "f4"),
        "none": np.ones((0, 3), "i1"),
    }
    tensors = pw.load(safetensors.numpy.save(arrays))
    pw.eval(tensors)
    pw.save(tensors, tmp_path / "w", metadata={"by": "é"})
    with safetensors.safe_open(tmp_path / "w", "np") as file:
        assert file.metadata() == {"by": "é"}
        for name, array in arrays.items():
            np.testing.assert_array_equal(tensors[name].numpy(), array, strict=True)
            np.testing.assert_array_equal(file.get_tensor(name), array, strict=True)
    assert list(pw.load(tmp_path / "w")) == list(tensors)


def test_bfloat16_views_and_tracked_tensors():
    theirs = torch.tensor([[1.5, -3e30], [0.1, 7]], dtype=torch.bfloat16)
    ours = pw.load(safetensors.torch.save({"w": theirs}))["w"].requires_grad_()
    assert ours.dtype == pw.bfloat16
    pw.save({"t": ours.T, "row": ours[1], "lazy": ours * 2}, file := io.BytesIO())
    found = safetensors.torch.load(file.getvalue())
    for name, expected in {"t": theirs.T, "row": theirs[1], "lazy": theirs * 2}.items():
        torch.testing.assert_close(found[name], expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"])
def test_every_8_bit_float_is_widened_exactly(name):
    codes = torch.arange(256, dtype=torch.uint8).view(getattr(torch, f"float8_{name}"))
    found = pw.load(safetensors.torch.save({"w": codes}))["w"].numpy()
    np.testing.assert_array_equal(found, codes.float().numpy(), strict=True)


def test_4_bit_floats_come_two_to_a_byte():
    pairs = torch.tensor([[0x21, 0xF3, 0x54]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert pw.load(safetensors.torch.save({"w": pairs}))["w"].tolist() == [[0.5, 1, 1.5, -6, 2, 3]]


def test_save_async_takes_the_values_of_the_call(tmp_path):
    x = pw.ones(3) * 2
    saving = pw.save_async({"x": x}, tmp_path / "w")
    x += 1
    pw.eval(x)
    asyncio.run(saving)
    assert pw.load(tmp_path / "w")["x"].tolist() == [2, 2, 2]


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "w"
    path.write_bytes(GOOD)
    bad = pw.ones(2)[pw.tensor([1, 4]).cumsum()]
    with pytest.raises(IndexError):
        pw.save({"a": pw.ones(2), "b": bad}, path)
    for args in [({"a": 1}, path), (path, {"a": pw.ones(1)}), ({}, path, {"n": 1})]:
        with pytest.raises(TypeError, match="save"):
            pw.save(*args)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], GOOD)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (GOOD[:20], "cut off"),
        (GOOD[:-1], "cut off"),
        (GOOD + b"\n", "too long"),
        (pickle.dumps({"a": 1}), "pickle"),
        (b"version https://git-lfs", "LFS"),
        (b"<!DOCTYPE html>", "web page"),
        ((2**40).to_bytes(8, "little") + GOOD[8:], "header claims .* over the limit"),
        (with_header("{,"), "damaged"),
        (with_header("[]"), "header"),
        (with_header('{"a": 1, "a": 2}'), "twice"),
        (with_header({"a": ENTRY, "b": ENTRY}), "starts at"),
        (with_header({"a": ENTRY | {"dtype": "F6_E2M3"}}), "F6_E2M3"),
        (with_header({"a": ENTRY | {"shape": [2**40]}}), "damaged"),
        (with_header({"a": ENTRY | {"shape": [-1, -2]}}), "damaged"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_bad_file_is_named_for_what_it_is(data, message):
    with pytest.raises(pw.FormatError, match=message):
        pw.load(data)


@pytest.mark.filterwarnings("ignore:numpy.savez has no GPU version")
def test_numpy_s_own_calls_work_and_open_no_pickle(tmp_path):
    pw.save(tmp_path / "x", pw.arange(3))
    np.save(tmp_path / "y", pw.arange(3))
    pw.savez(tmp_path / "z", a=pw.arange(3))
    found = pw.load(tmp_path / "x.npy", allow_pickle=True)
    assert isinstance(found, pw.Tensor)
    with pw.load(tmp_path / "z.npz") as archive:
        assert found.tolist() == np.load(tmp_path / "y.npy").tolist() == archive["a"].tolist()
    np.save(tmp_path / "objects", np.array([{}]))
    torch.save(torch.nn.ReLU(), tmp_path / "model.pt")
    for name in ("objects.npy", "model.pt"):
        with pytest.raises(ValueError, match="pickle"):
            pw.load(tmp_path / name, allow_pickle=True)


def test_a_nested_structure_comes_back_as_it_was():
    plain = {"a": [1, (2.5, None)], 3: {"tensor": "x"}, (1, 2): -np.inf, "big": 2**70, "on": True}
    tree = {"plain": plain, "a.b": pw.ones(1), "a": {"b": pw.zeros(1)}}
    run_blocking(io_safetensors.write_nested(tree, file := io.BytesIO()))
    found = io_safetensors.rebuilt(*read(file.getvalue()), pw.Tensor.tolist)
    assert found == {"plain": plain, "a.b": [1], "a": {"b": [0]}}
    with pytest.raises(TypeError, match="object at"):
        io_safetensors.write_nested({"a": [object()]}, file)
