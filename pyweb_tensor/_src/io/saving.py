"""Saving and loading tensors. Loading never runs code from a file."""

import os
from collections.abc import Coroutine, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload
from urllib.parse import urlsplit

import numpy as np

from pyweb_tensor._src.backends.steps import Steps, run_async, run_blocking
from pyweb_tensor._src.io import numpy_files, safetensors
from pyweb_tensor._src.io.contents import Contents, Progress
from pyweb_tensor._src.io.entries import Loader, Take
from pyweb_tensor._src.io.files import is_url, name_of, with_contents
from pyweb_tensor._src.io.sources import ModelSource, is_name, parse_weights_file
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import DTypeLike

FILE_SUFFIXES = (
    *(".safetensors", ".npy", ".npz", ".json", ".onnx", ".gguf"),
    *(".pt", ".pth", ".bin", ".ckpt"),
)


def parse(source: Any, take: Take, progress: Progress | None) -> Steps[tuple[Any, dict[str, str]]]:
    """What `take` makes of the tensors, by name unless it is a .npy file; and the metadata."""
    if isinstance(source, (str, os.PathLike)):
        if is_model(source):
            return (yield from ModelSource(source, progress=progress).parse_weights(take))
        if index := _index_of(source):
            folder, name = ModelSource.beside(index, progress)
            return (yield from folder.parse_shards(name, take))
    return (yield from with_contents(source, lambda file: _parse_file(file, take), progress))


def is_model(source: Any) -> bool:
    if is_url(source):
        return str(urlsplit(source).path).endswith("/")
    has_owner = isinstance(source, str) and "/" in source and not source.endswith(FILE_SUFFIXES)
    return Path(source).expanduser().is_dir() or (has_owner and is_name(source))


def _index_of(source: Any) -> Any:
    if is_url(source):
        return source if urlsplit(source).path.endswith(safetensors.INDEX) else None
    path = Path(source).expanduser()
    index = path if path.name.endswith(safetensors.INDEX) else Path(f"{path}{safetensors.INDEX}")
    return index if index.exists() and (index == path or not path.exists()) else None


def _parse_file(contents: Contents, take: Take) -> Steps[tuple[Any, dict[str, str]]]:
    head = yield from contents.head(1024)
    # A zip archive starts with 30 bytes and the name of its first member, unless it is empty.
    member = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    is_npz = head[:4] == b"PK\5\6" or (head[:4] == b"PK\3\4" and member.endswith(b".npy"))
    if is_npz:
        return (yield from numpy_files.parse_npz(contents, take)), {}
    if head.startswith(b"\x93NUMPY"):
        return (yield from numpy_files.parse_npy(contents, take, "arr_0")), {}
    return (yield from parse_weights_file(contents, take))


def save(
    tensors: Any = None,
    path: Any = None,
    metadata: Mapping[str, str] | None = None,
    *,
    max_shard_size: int | str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> None:
    """Write a dict of tensors or arrays as safetensors, with `metadata` of strings.

    Past `max_shard_size`, in bytes or like "2GB", it becomes shards and an index. A path that ends
    in .npz gets NumPy's format, and so does one tensor, also as NumPy's `save(file, arr)`.
    A file or its shards are replaced only once the new ones are whole, and keep their permissions.
    """
    tensors, path = options.pop("file", tensors), options.pop("arr", path)
    options.pop("allow_pickle", None)  # It permits a pickle, and none is ever needed.
    if options:
        raise TypeError(f"save: got the unexpected arguments {list(options)}")
    run_blocking(_saving(tensors, path, metadata, max_shard_size, progress))


def save_async(
    tensors: Any,
    path: Any,
    metadata: Mapping[str, str] | None = None,
    *,
    max_shard_size: int | str | None = None,
    progress: Progress | None = None,
) -> Coroutine[Any, Any, None]:
    """Await `save` of the values as they are at this call. This works on every host."""
    return run_async(_saving(tensors, path, metadata, max_shard_size, progress))


def _saving(
    value: Any, path: Any, metadata: Any, max_shard_size: Any, progress: Progress | None
) -> Steps[None]:
    if _is_destination(value) and not isinstance(path, Mapping):
        value, path = path, value
    name = name_of(path)
    is_dict = isinstance(value, Mapping)
    other_format = ".npy" if is_dict else (".safetensors", ".npz")
    if value is None or not _is_destination(path) or name.endswith(other_format):
        raise TypeError("save: call it as save({name: tensor}, path), or save('x.npy', array)")
    if is_dict and not name.endswith(".npz"):
        return safetensors.write(value, path, metadata, max_shard_size, progress)
    if metadata or max_shard_size is not None:
        raise TypeError("save: NumPy's files have no metadata and no shards; use .safetensors")
    if is_dict:
        return numpy_files.write_npz(safetensors.snapshots(value), path, progress)
    if not hasattr(path, "write") and not name.endswith(".npy"):
        path = f"{name}.npy"
    if isinstance(value, Tensor):
        return numpy_files.write_npy(safetensors.snapshots({name: value})[name], path)
    return numpy_files.write_npy(np.array(value), path)


def _is_destination(value: Any) -> bool:
    return isinstance(value, (str, os.PathLike)) or hasattr(value, "write")


if TYPE_CHECKING:

    class Loaded(Tensor, dict[str, Tensor]):  # type: ignore[misc]
        """A tensor or a dict of them. Only the file tells which, so either use has to check."""

        def __getitem__(self, key: Any) -> Tensor: ...  # type: ignore[override]
        def __iter__(self) -> Iterator[Any]: ...


@overload
def load(
    file: Any, mmap_mode: str | None = ..., allow_pickle: bool = ..., *,
    dtype: DTypeLike | None = ..., return_metadata: Literal[False] = ...,
    progress: Progress | None = ...,
) -> "Loaded": ...  # fmt: skip
@overload
def load(
    file: Any, mmap_mode: str | None = ..., allow_pickle: bool = ..., *,
    dtype: DTypeLike | None = ..., return_metadata: bool = ..., progress: Progress | None = ...,
) -> tuple["Loaded", dict[str, str]]: ...  # fmt: skip
def load(
    file: Any,
    mmap_mode: str | None = None,
    allow_pickle: bool = False,
    *,
    dtype: DTypeLike | None = None,
    return_metadata: bool = False,
    progress: Progress | None = None,
) -> Any:
    """The tensors of a safetensors, .npz or PyTorch file by name, or the one of a .npy file.

    `file` is a path, URL, bytes, open file or JS Blob; an index of shards; or a model's folder or
    Hub name. Floats are cast to `dtype`. `progress(file, done, total)` is told of downloaded bytes.
    A damaged file raises `FormatError`, and so does a pickle of anything but plain data,
    whatever `allow_pickle` says.
    """
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(f"load: a tensor never writes to its file, so no mmap_mode={mmap_mode!r}")
    return run_blocking(_loading(file, dtype, return_metadata, progress))


@overload
async def load_async(
    file: Any, *, dtype: DTypeLike | None = ..., return_metadata: Literal[False] = ...,
    progress: Progress | None = ...,
) -> "Loaded": ...  # fmt: skip
@overload
async def load_async(
    file: Any, *, dtype: DTypeLike | None = ..., return_metadata: bool = ...,
    progress: Progress | None = ...,
) -> tuple["Loaded", dict[str, str]]: ...  # fmt: skip
async def load_async(
    file: Any,
    *,
    dtype: DTypeLike | None = None,
    return_metadata: bool = False,
    progress: Progress | None = None,
) -> Any:
    """Await `load`. This works on every host."""
    return await run_async(_loading(file, dtype, return_metadata, progress))


def _loading(file: Any, dtype: Any, with_metadata: bool, progress: Progress | None) -> Steps[Any]:
    found = yield from parse(file, Loader(dtype), progress)
    return found if with_metadata else found[0]
