"""PyTorch's .pt, .pth and .bin files: a pickle, and beside it the storages that it refers to.

Today's are zip archives. Those from before PyTorch 1.6 are five pickles and then the storages.
"""

import pickle
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from io import BytesIO, RawIOBase
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import DType, as_dtype
from pyweb_tensor._src.graph.functions.creation import check_size
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.io.contents import CHUNK_BYTES, Contents, FileContents, replacing
from pyweb_tensor._src.io.entries import Entry, Take, bits_of, is_possible
from pyweb_tensor._src.io.pickles import RefusedError, Skimmer, Unpickler
from pyweb_tensor._src.runtime.reading import read_stored

MAGIC, LEGACY_VERSION = 0x1950A86A20F9469CFC6C, 1001
ALIGNMENT = 64  # Of a storage in an archive, so that PyTorch can map it.
FIRST_READ_BYTES = 1 << 17
STORAGES = {
    dtypes.bool_: "Bool", dtypes.uint8: "Byte", dtypes.int8: "Char", dtypes.int16: "Short",
    dtypes.int32: "Int", dtypes.int64: "Long", dtypes.float16: "Half", dtypes.bfloat16: "BFloat16",
    dtypes.float32: "Float", dtypes.float64: "Double", dtypes.complex64: "ComplexFloat",
    dtypes.complex128: "ComplexDouble",
}  # fmt: skip
_STORAGE_DTYPES = {"torch.storage.UntypedStorage": dtypes.uint8} | {
    f"{package}.{name}Storage": dtype
    for dtype, name in STORAGES.items()
    for package in ("torch", "torch.cuda")
}
_MINIFLOATS = {
    f"torch.float8_{name}": f"F8_{code}"
    for name, code in {
        "e4m3fn": "E4M3", "e4m3fnuz": "E4M3FNUZ", "e5m2": "E5M2", "e5m2fnuz": "E5M2FNUZ",
        "e8m0fnu": "E8M0",
    }.items()
}  # fmt: skip
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # Its signature, and the sizes of its name and extras.


def is_torch_file(head: bytes) -> bool:
    """Whether these bytes start the older format, or a zip archive that is not NumPy's."""
    if head.startswith(b"PK\3\4"):
        return not head[30 : 30 + int.from_bytes(head[26:28], "little")].endswith(b".npy")
    return head.startswith(b"\x80") and MAGIC.to_bytes(10, "little") in head[:24]


class Member(NamedTuple):
    """Where a storage's bytes are."""

    contents: Contents
    start: int
    size: int


class Storage(NamedTuple):
    """What the pickle says of one."""

    key: str
    dtype: DType
    location: str  # The device that it was saved from.
    offset: int


class Saved:
    """A tensor, as the pickle describes it. The view is known to lie within the storage."""

    def __init__(self, storage: Storage, entry: Entry, view: View, flags: Any) -> None:
        self.storage, self.entry, self.view = storage, entry, view
        self.is_conjugated, self.is_negated = (bool(flags.get(bit)) for bit in ("conj", "neg"))


class Archive:
    """An open file, of either format."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.pickle = b""
        self.members: dict[str, Member] = {}
        self.is_big_endian = False
        self.end = contents.size  # Another file of the older format may follow.

    def names(self, make: Callable[[Saved, bool], Any]) -> dict[str, Any]:
        """The globals that stand for tensors. `make` is also told whether one needs gradients."""

        def rebuild(
            storage: Storage, offset: int, shape: Any, strides: Any, is_tracked: bool = False,
            hooks: Any = None, flags: Any = None, dtype: Any = None,
        ) -> Any:  # fmt: skip
            view = View(tuple(shape), tuple(strides), offset + storage.offset)
            return make(self._saved(storage, view, dtype, flags or {}), bool(is_tracked))

        def rebuild_with_dtype(*args: Any) -> Any:
            return rebuild(*args[:6], *(args[7:] or [None]), *args[6:7])

        return _STORAGE_DTYPES | _MINIFLOATS | {
            "torch._utils._rebuild_tensor": rebuild,
            "torch._utils._rebuild_tensor_v2": rebuild,
            "torch._utils._rebuild_tensor_v3": rebuild_with_dtype,
        }  # fmt: skip

    def _saved(self, storage: Storage, view: View, dtype: Any, flags: Any) -> Saved:
        dtype = dtype if dtype in _MINIFLOATS.values() else as_dtype(dtype or storage.dtype)
        _, start, size = self.members[storage.key]
        count = 8 * size // bits_of(dtype)
        is_sound = is_possible(view.shape) and len(view.strides) == len(view.shape)
        is_sound = is_sound and all(type(n) is int and n >= 0 for n in (*view.strides, view.offset))
        if not is_sound or (0 not in view.shape and view.span()[1] >= count):
            raise ValueError(f"a tensor does not fit its storage of {count} elements: {view}")
        name = f"storage {storage.key}"
        entry = Entry(start, start + size, name, dtype, (count,), self.is_big_endian)
        return Saved(storage, entry, view, flags)

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "module":  # The older format has a class's source beside it.
            return pid[1]
        _, dtype, key, location, _, *rest = pid
        if key not in self.members:
            raise ValueError(f"the storage {key!r:.40} is missing")
        return Storage(key, dtype, str(location), rest[0][1] if rest and rest[0] else 0)

    @contextmanager
    def decoding(self, remedy: str = "") -> Iterator[None]:
        """Around `pickle` and `zipfile`, which raise many kinds of error for bad bytes."""
        try:
            yield
        except RefusedError as error:
            raise RefusedError(
                f"cannot load {self.contents.name}: its pickle needs {error}, which is refused "
                f"because it is not known to be plain data{remedy}"
            ) from None
        except (
            ArithmeticError, AttributeError, EOFError, LookupError, RecursionError, TypeError,
            ValueError, NotImplementedError, pickle.PickleError, struct.error, zipfile.BadZipFile,
            zlib.error,
        ) as error:  # fmt: skip
            problem = f"it is cut off or damaged ({type(error).__name__}: {error!s:.200})"
            raise self.contents.damaged(problem) from error


def open_archive(contents: Contents, verifies: bool = True) -> Steps[Archive]:
    """Find the pickle and the storages. If it `verifies`, they have to match their checksums."""
    archive = Archive(contents)
    if (yield from contents.head(2)) == b"PK":
        yield from _open_zip(archive, verifies)
    else:
        yield from _open_legacy(archive)
    return archive


class _TooShort(Exception):
    """More of the file has to be read."""


class _Tail(RawIOBase):
    """The end of a file, which is all that `zipfile` needs to list its members."""

    def __init__(self, data: bytes, size: int) -> None:
        self._data, self._size, self._position = data, size, 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, count: int = -1) -> bytes:
        start = self._position - self._size + len(self._data)
        if start < 0:
            raise _TooShort
        data = self._data[start : start + count if count >= 0 else None]
        self._position += len(data)
        return data


def _directory(archive: Archive) -> Steps[list[zipfile.ZipInfo]]:
    contents, count = archive.contents, FIRST_READ_BYTES
    while True:
        count = min(count, contents.size)
        tail = (yield from contents.read(contents.size - count, count)).tobytes()
        if b"PK\5\6" not in tail:
            raise contents.damaged(
                f"it is cut off after {contents.size:,} bytes: its zip archive has no end"
            )
        try:
            with archive.decoding(), zipfile.ZipFile(_Tail(tail, contents.size)) as opened:
                return opened.infolist()
        except _TooShort:
            count *= 8


def _open_zip(archive: Archive, verifies: bool) -> Steps[None]:
    listed = {info.filename: info for info in (yield from _directory(archive))}
    pickles = (name for name in listed if name.rpartition("/")[2] == "data.pkl")
    if (first := min(pickles, key=len, default=None)) is None:
        raise archive.contents.damaged(
            "it is a zip archive with no data.pkl, so torch.save did not write it; unpack it"
        )
    folder = first.removesuffix("data.pkl")
    if f"{folder}constants.pkl" in listed:
        raise archive.contents.damaged(
            "it is a TorchScript program, which cannot run here; in PyTorch, save its "
            "state_dict(), or export it to ONNX"
        )
    for name, info in listed.items():
        if name in (first, f"{folder}byteorder"):
            source, start, size = yield from _member(archive, info, True)
            data = (yield from source.read(start, size)).tobytes()
            if name == first:
                archive.pickle = data
            else:
                archive.is_big_endian = data == b"big"
        elif name.startswith(f"{folder}data/") and not info.is_dir():
            archive.members[name.rpartition("/")[2]] = yield from _member(archive, info, verifies)


def _member(archive: Archive, info: zipfile.ZipInfo, verifies: bool) -> Steps[Member]:
    contents, start = archive.contents, info.header_offset + _LOCAL_HEADER.size
    damaged = contents.damaged(f"it is damaged, in {info.filename!r:.200}; use another copy")
    if not _LOCAL_HEADER.size <= start <= contents.size:
        raise damaged
    header = yield from contents.read(info.header_offset, _LOCAL_HEADER.size)
    signature, *sizes = _LOCAL_HEADER.unpack(header.tobytes())
    start, size = start + sum(sizes), info.compress_size
    if signature != b"PK\3\4" or start + size > contents.size:
        raise damaged
    if info.compress_type == zipfile.ZIP_DEFLATED:  # It was unpacked and zipped again.
        packed = yield from contents.read(start, size)
        with archive.decoding():
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed.data, info.file_size + 1)
        contents, start, size = FileContents(contents.name, BytesIO(data)), 0, len(data)
    if size != info.file_size:
        raise damaged
    if verifies and info.CRC:  # PyTorch can be told to write none.
        checksum = 0
        for at in range(0, size, CHUNK_BYTES):
            chunk = yield from contents.read(start + at, min(CHUNK_BYTES, size - at))
            checksum = zlib.crc32(chunk.data, checksum)
        if checksum != info.CRC:
            raise damaged
    return Member(contents, start, size)


def _open_legacy(archive: Archive) -> Steps[None]:
    contents, count = archive.contents, FIRST_READ_BYTES
    while True:
        file = BytesIO((yield from contents.head(count)))
        try:
            with archive.decoding():
                keys, itemsizes = _skim(archive, file, count >= contents.size)
            break
        except _TooShort:
            count *= 8
    end = file.tell()
    for key in keys:
        start = end + 8
        if start <= contents.size:
            length = int.from_bytes((yield from contents.read(end, 8)).tobytes(), "little")
            archive.members[key] = Member(contents, start, length * itemsizes[key])
        if start > contents.size or (end := start + archive.members[key].size) > contents.size:
            raise contents.damaged(f"it is cut off after {contents.size:,} bytes, in a storage")
    archive.end = end


def _skim(archive: Archive, file: BytesIO, is_whole: bool) -> tuple[list[str], dict[str, int]]:
    """Find the main pickle, and give the storages' keys in order and their elements' sizes."""
    try:
        for _ in ("magic number", "version", "system"):
            Skimmer(file).load()
        start, main = file.tell(), Skimmer(file)
        main.load()
        archive.pickle = file.getvalue()[start : file.tell()]
        keys = list(Skimmer(file).load())
    except (EOFError, pickle.UnpicklingError):
        if is_whole:
            raise
        raise _TooShort from None
    kinds = {pid[2]: pid[1].path for pid in main.persistent_ids if pid[0] == "storage"}
    if unknown := set(kinds.values()) - _STORAGE_DTYPES.keys():
        raise RefusedError(f"the global {unknown.pop()!r:.200}")
    return keys, {key: _STORAGE_DTYPES[kinds[key]].itemsize for key in keys}


# Only the tensors, for `pw.load`.


def parse(contents: Contents, take: Take) -> Steps[Any]:
    """What `take` makes of each tensor and array, by its dotted path; or of the only one."""
    archive = yield from open_archive(contents)
    names = archive.names(lambda saved, _: saved) | {
        "torch._utils._rebuild_parameter": lambda data, *_: data,
        "torch._utils._rebuild_parameter_with_state": lambda data, *_: data,
        "torch.nn.parameter.Parameter": lambda data, *_: data,
        "torch._tensor._rebuild_from_type_v2": lambda rebuild, _, args, state: rebuild(*args),
        "torch.Tensor": None,
        "torch.Size": tuple,
        "torch.device": lambda *_: None,
    }
    names |= {f"torch.{dtype.name}": dtype for dtype in dtypes.ALL}
    with archive.decoding("; if you trust the file, see torch.load"):
        tree = Unpickler(archive.pickle, names, archive.persistent_load).load()
        leaves: dict[str, Saved | dtypes.Array] = {}
        _collect(tree, (), leaves, set())
    found = {}
    for name, leaf in leaves.items():
        found[name] = yield from _taken(archive, name, leaf, take)
    return found[""] if isinstance(tree, (Saved, np.ndarray)) and found else found


def _collect(x: Any, path: tuple[Any, ...], leaves: dict[str, Any], seen: set[int]) -> None:
    if isinstance(x, Saved) or (isinstance(x, np.ndarray) and x.dtype.kind in "biufc"):
        name = ".".join(map(str, path))
        while name in leaves:
            name += "_"
        leaves[name] = x
    elif isinstance(x, (dict, list, tuple)) and id(x) not in seen:
        seen.add(id(x))
        for key, item in dict.items(x) if isinstance(x, dict) else enumerate(x):
            _collect(item, (*path, key), leaves, seen)


def _taken(archive: Archive, name: str, leaf: Any, take: Take) -> Steps[Any]:
    """A tensor that is not a run of the file's bytes is put together in memory."""
    if isinstance(leaf, np.ndarray):
        array, entry = (
            leaf,
            Entry(0, 0, name, as_dtype(leaf.dtype), (), leaf.dtype.byteorder == ">"),
        )
    else:
        contents, view, entry = archive.members[leaf.storage.key].contents, leaf.view, leaf.entry
        itemsize = bits_of(entry.dtype) // 8
        count = 0 if 0 in view.shape else view.span()[1] + 1 - view.offset
        start = entry.start + view.offset * itemsize * bool(count)
        entry = entry._replace(start=start, end=start + count * itemsize, name=name)
        is_changed = leaf.is_conjugated or leaf.is_negated
        if not count or (view.is_dense and not is_changed):
            return (yield from take(contents, entry._replace(shape=view.shape)))
        check_size(view.shape, itemsize, None)
        data = yield from contents.read(start, count * itemsize)
        element = as_dtype(entry.dtype).dtype if is_changed else np.dtype(f"V{itemsize}")
        strides = [stride * itemsize for stride in view.strides]
        array = np.ndarray(view.shape, element, data, 0, strides)
        array = np.conj(array) if leaf.is_conjugated else array
        array = -array if leaf.is_negated else array
    entry = entry._replace(start=0, end=array.nbytes, shape=array.shape)
    return (yield from take(FileContents(archive.contents.name, BytesIO(array.tobytes())), entry))


# Writing.


def write(
    data: bytes, storages: Mapping[str, Node], destination: Any, is_zip: bool = True
) -> Steps[None]:
    """Write a pickle and its storages, one at a time. A path changes only once all are written."""
    with replacing(destination) as file:
        yield from (_write_zip if is_zip else _write_legacy)(data, storages, file)
        file.flush()


def _bytes_of(node: Node) -> Steps[Any]:
    return (yield from read_stored(node)).reshape(-1).view(np.uint8).data


def _write_zip(data: bytes, storages: Mapping[str, Node], file: Any) -> Steps[None]:
    # With no `seek` or `tell`, offsets count from here, and a pipe will do.
    forward_only: Any = SimpleNamespace(write=file.write, flush=file.flush)
    with zipfile.ZipFile(forward_only, "w") as archive:
        add = partial(_add, archive)
        add("data.pkl", data)
        add("byteorder", b"little")
        for key, node in storages.items():
            add(f"data/{key}", (yield from _bytes_of(node)))
        add("version", b"3\n")


def _add(archive: zipfile.ZipFile, name: str, data: Any) -> None:
    info = zipfile.ZipInfo(f"archive/{name}")
    is_large = len(data) >= zipfile.ZIP64_LIMIT
    start = archive.start_dir + _LOCAL_HEADER.size + len(info.filename) + 4 + 20 * is_large
    padding = -start % ALIGNMENT
    info.extra = b"FB" + padding.to_bytes(2, "little") + bytes(padding)
    with archive.open(info, "w", force_zip64=is_large) as member:
        for at in range(0, len(data), CHUNK_BYTES):
            member.write(data[at : at + CHUNK_BYTES])


def _write_legacy(data: bytes, storages: Mapping[str, Node], file: Any) -> Steps[None]:
    system = {"protocol_version": LEGACY_VERSION, "little_endian": True}
    system["type_sizes"] = {"short": 2, "int": 4, "long": 4}  # type: ignore[assignment]
    for item in (MAGIC, LEGACY_VERSION, system):
        file.write(pickle.dumps(item, 2))
    file.write(data + pickle.dumps(list(storages), 2))
    for node in storages.values():
        count = prod(node.shape) if node.dtype in STORAGES else node.nbytes
        file.write(count.to_bytes(8, "little"))
        file.write((yield from _bytes_of(node)))
