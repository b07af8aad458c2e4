"""A damaged file raises FormatError, and where it has a checksum, never gives other values."""

import gzip
import io
import struct
import zipfile
from contextlib import suppress

import numpy as np
import pytest
import safetensors.numpy
from support.damage import each_byte_changed

import pyweb_tensor as pw
from pyweb_tensor import torch
from pyweb_tensor._src.io.entries import Loader

ARRAYS = {"w": np.arange(6, dtype="f4").reshape(2, 3), "ids": np.arange(3, dtype="i2")}


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def plain(tree):
    if isinstance(tree, dict):
        return {key: plain(value) for key, value in tree.items()}
    return (str(tree.dtype), tree.tolist()) if hasattr(tree, "dtype") else tree


def with_metadata(data):
    return dict(enumerate(pw.load(data, return_metadata=True)))


def npy_claiming(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    return written(lambda file: np.lib.format.write_array_header_1_0(file, header))


def zipped(member, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr("w.npy", member)
    return file.getvalue()


@pytest.mark.parametrize(
    ("write", "load"),
    [
        pytest.param(lambda f: pw.save(ARRAYS, f, {"by": "me"}), with_metadata, id="save"),
        pytest.param(lambda f: torch.save(ARRAYS | {"n": 12}, f), torch.load, id="torch"),
        pytest.param(lambda f: np.savez(f, **ARRAYS), pw.load, id="npz"),
        pytest.param(lambda f: np.savez_compressed(f, **ARRAYS), pw.load, id="compressed"),
    ],
)
def test_a_changed_byte_is_refused_or_changes_no_value(write, load):
    data = written(write)
    expected = plain(load(data))
    for damaged in each_byte_changed(data, times=6):
        with suppress(pw.FormatError):
            assert plain(load(damaged)) == expected
    for size in range(len(data)):
        with pytest.raises(pw.FormatError):
            load(data[:size])


def test_a_file_with_no_tensor_has_a_checksum_too(tmp_path):
    torch.save({"epoch": 12345}, path := tmp_path / "w.safetensors")
    data = path.read_bytes()
    assert (torch.load(data), safetensors.numpy.load(data)) == ({"epoch": 12345}, {})
    with pytest.raises(pw.FormatError, match="checksum"):
        torch.load(data.replace(b"12345", b"12346"))


def test_a_large_file_is_checked_to_its_end(tmp_path):
    pw.save({"w": np.ones(1_300_000, "f4")}, path := tmp_path / "w")
    assert pw.load(path)["w"].numpy().all()
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    with pytest.raises(pw.FormatError, match="checksum"):
        pw.load(path)


def test_another_program_may_rewrite_a_file(tmp_path):
    torch.save({"w": torch.ones(2)}, path := tmp_path / "w.safetensors")
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
    safetensors.numpy.save_file({"w": np.zeros(2, "f2")}, path, metadata)
    assert torch.load(path)["w"].tolist() == [0, 0]


def test_a_stream_that_cannot_go_back_gets_the_same_bytes():
    with gzip.open(packed := io.BytesIO(), "wb") as stream:
        pw.save(ARRAYS, stream)
    assert gzip.decompress(packed.getvalue()) == written(lambda file: pw.save(ARRAYS, file))


@pytest.mark.filterwarnings("ignore")  # NumPy's, on old spellings in a header.
@pytest.mark.parametrize(
    "data",
    [
        pytest.param(safetensors.numpy.save(ARRAYS, {"by": "them"}), id="safetensors"),
        pytest.param(written(lambda file: np.save(file, ARRAYS["w"])), id="npy"),
        pytest.param(written(lambda file: np.save(file, np.zeros(2, "U2,i4"))), id="records"),
    ],
)
def test_a_file_with_no_checksum_gives_no_stray_error(data):
    for damaged in each_byte_changed(data, times=10):
        with suppress(pw.FormatError):
            pw.load(damaged)


def test_a_damaged_index_is_refused_or_changes_no_value(tmp_path):
    pw.save(ARRAYS, tmp_path / "model.safetensors", max_shard_size=24)
    index = tmp_path / "model.safetensors.index.json"
    for damaged in each_byte_changed(index.read_bytes(), times=3):
        index.write_bytes(damaged)
        with suppress(pw.FormatError):
            assert plain(pw.load(tmp_path)) == plain(ARRAYS)


def test_a_shape_that_does_not_fit_the_bytes():
    long = written(lambda file: np.save(file, np.ones(5000, "f4")))
    shorter = long.replace(b"(5000,)", b"(4000,)")
    stored = zipped(long, zipfile.ZIP_STORED)
    for data, message in [
        (shorter, "too long"),
        (stored.replace(b"(5000,)", b"(4000,)"), "too long|CRC"),
        (npy_claiming((0, 2**70)), "shape"),
        (npy_claiming((1,) * 65) + bytes(4), "shape"),
        (zipped(npy_claiming((2**40,))), "cut off"),
    ]:
        with pytest.raises(pw.FormatError, match=message):
            pw.load(data)


@pytest.mark.parametrize("fields", [1, 2])
def test_an_archive_that_claims_a_huge_size(fields):
    """The directory has a member's packed size, and then its full size."""
    header = npy_claiming((10**9,))
    data = bytearray(zipped(header + bytes(20_000)))
    end = data.index(b"PK\1\2") + 28
    data[end - 4 * fields : end] = struct.pack("<I", len(header) + 4 * 10**9) * fields
    with pytest.raises(pw.FormatError, match="claims 4,000,000,128"):
        pw.load(data)


def test_an_archive_that_does_unpack_to_too_much(monkeypatch):
    monkeypatch.setattr(Loader, "__call__", lambda *_: np.empty(2**60, "u1"))
    with pytest.raises(pw.FormatError, match="unpacks to 4,128 bytes"):
        pw.load(zipped(npy_claiming((1000,)) + bytes(4000)))
