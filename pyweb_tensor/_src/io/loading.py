"""Telling what a source of tensors is, and handing it to the reader of that format."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.io import numpy_files, safetensors, shards, sources
from pyweb_tensor._src.io.contents import Contents, Progress
from pyweb_tensor._src.io.download import is_url
from pyweb_tensor._src.io.entries import Take
from pyweb_tensor._src.io.files import with_contents
from pyweb_tensor._src.io.sources import ModelSource

FILE_SUFFIXES = (".safetensors", ".npy", ".npz", ".json", ".onnx", ".pt", ".pth", ".bin", ".ckpt")


def parse(source: Any, take: Take, progress: Progress | None) -> Steps[tuple[Any, dict[str, str]]]:
    """What `take` makes of the tensors, by name unless it is a .npy file; and the metadata."""
    if isinstance(source, (str, os.PathLike)):
        if _is_model(source):
            return (yield from ModelSource(source, progress=progress).parse_weights(take))
        if index := _index_of(source):
            folder, name = ModelSource.beside(index, progress)
            return (yield from folder.parse_shards(name, take))
    return (yield from with_contents(source, lambda file: _parse_file(file, take), progress))


def _is_model(source: Any) -> bool:
    if is_url(source):
        return str(urlsplit(source).path).endswith("/")
    is_name = isinstance(source, str) and "/" in source and not source.endswith(FILE_SUFFIXES)
    return Path(source).expanduser().is_dir() or (is_name and sources.is_name(source))


def _index_of(source: Any) -> Any:
    if is_url(source):
        return source if urlsplit(source).path.endswith(shards.INDEX) else None
    path = Path(source).expanduser()
    index = path if path.name.endswith(shards.INDEX) else Path(f"{path}{shards.INDEX}")
    return index if index.exists() and (index == path or not path.exists()) else None


def _parse_file(contents: Contents, take: Take) -> Steps[tuple[Any, dict[str, str]]]:
    head = yield from contents.head(1024)
    # A zip archive starts with 30 bytes and the name of its first member, unless it is empty.
    member = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    is_npz = head[:4] == b"PK\5\6" or (head[:4] == b"PK\3\4" and member.endswith(b".npy"))
    if not is_npz and not head.startswith(b"\x93NUMPY"):
        return (yield from safetensors.parse(contents, take))
    if is_npz:
        return (yield from numpy_files.parse_npz(contents, take)), {}
    return (yield from numpy_files.parse_npy(contents, take, "arr_0")), {}
