"""The safetensors format: a length, a JSON header of that length, and the tensors' bytes.

A file that we write has the CRC-32 of all its other bytes, in a field of its first tensor's entry.
Other readers skip that field, and other writers drop it. In the metadata, which they copy, it would
outlive the bytes that it describes; it is there only if the file has no tensor.
"""

import json
import math
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError, FormatError
from pyweb_tensor._src.graph.modes import refuse_in_jit, tracking
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.symbolic import plain
from pyweb_tensor._src.io.contents import CHUNK_BYTES, Contents, Draft, Progress, replacing
from pyweb_tensor._src.io.entries import MINIFLOATS, Entry, Take, bits_of, is_possible
from pyweb_tensor._src.io.files import impostor, name_of
from pyweb_tensor._src.runtime.reading import read_stored
from pyweb_tensor._src.tensor.handle import Handle, node_of, to_node
from pyweb_tensor._src.tensor.tensor import Tensor

METADATA = "__metadata__"
CHECKSUM = "pyweb_tensor.crc32"
MAX_HEADER_BYTES = 100_000_000
CODES = {dtype: f"{dtype.kind.upper()}{8 * dtype.itemsize}" for dtype in dtypes.ALL}
CODES |= {dtypes.bool_: "BOOL", dtypes.bfloat16: "BF16"}
del CODES[dtypes.complex128]
DTYPES = {code: dtype for dtype, code in CODES.items()}
OTHER_FORMATS = {
    b"PK\3\4": "a zip archive; if it is NumPy's or PyTorch's, see pw.load",
    b"\x80": "a pickle, which can run code; only the weights that torch.save writes are read",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x08": "not a safetensors file; if it is an ONNX model, see pw.onnx.InferenceSession",
    b"GGUF": "a GGUF file, which only pw.pipeline loads",
}
INDEX = ".index.json"  # Follows the name that a single file would have.
UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
STRUCTURE = "pyweb_tensor.structure"


def snapshots(tensors: Mapping[str, Any]) -> dict[str, Node]:
    refuse_in_jit("save: a replay runs no Python; save outside the jitted function")
    return {name: _snapshot(name, value) for name, value in tensors.items()}


def _snapshot(name: str, value: Any) -> Node:
    if not isinstance(name, str) or name == METADATA:
        raise TypeError(f"save: a tensor's name has to be a string, not {METADATA}; got {name!r}")
    if not isinstance(value, (Handle, np.ndarray)):
        raise TypeError(f"save: {name!r} is a {type(value).__name__}, not a tensor or an array")
    if isinstance(value, np.ndarray) and value.dtype.kind not in "biufc":
        raise DTypeError(f"save: {name!r} has dtype {value.dtype}, which is not supported")
    with tracking(False):
        return node_of(value) if isinstance(value, Handle) else to_node(value)


class Layout:
    """One file, checked and ready to be written once."""

    def __init__(self, nodes: Mapping[str, Node], metadata: Any) -> None:
        if metadata is not None and not _is_text(metadata):
            raise TypeError(f"save: metadata has to be a dict of strings, got {metadata!r}")
        # The widest come first, so that each is aligned.
        order = sorted(nodes, key=lambda name: -nodes[name].dtype.itemsize)
        entries: dict[str, dict[str, Any]] = {}
        end = 0
        for name in order:
            node = nodes[name]
            if node.dtype not in CODES:
                raise DTypeError(
                    f"save: safetensors lacks {node.dtype}; split {name!r} into .real, .imag"
                )
            start, end = end, end + node.nbytes
            entries[name] = {"dtype": CODES[node.dtype], "shape": node.shape}
            entries[name]["data_offsets"] = start, end
        metadata = {key: text for key, text in (metadata or {}).items() if key != CHECKSUM}
        (entries[next(iter(nodes))] if nodes else metadata)[CHECKSUM] = "0" * 8
        header = ({METADATA: metadata} if metadata else {}) | {n: entries[n] for n in nodes}
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        if len(text) > MAX_HEADER_BYTES:
            raise ValueError(f"save: the header has {len(text):,} bytes, over {MAX_HEADER_BYTES:,}")
        self._header = len(text).to_bytes(8, "little") + text
        self._size = len(self._header) + end
        self._last_first = [nodes[name] for name in order[::-1]]

    def write(self, file: IO[bytes], name: str, progress: Progress | None) -> Steps[None]:
        """`file` has to be new, and able to seek."""
        digits = _find_checksum(self._header)
        assert digits
        file.write(self._header)
        done, checksum = len(self._header), _crc_around(digits)
        while self._last_first:
            array = yield from read_stored(self._last_first.pop())
            data = array.reshape(-1).view(np.uint8).data
            file.write(data)
            done, checksum = done + array.nbytes, zlib.crc32(data, checksum)
            if progress:
                progress(name, done, self._size)
        file.seek(digits.start(1))
        file.write(b"%08x" % checksum)


def _find_checksum(header: bytes) -> re.Match[bytes] | None:
    return re.search(rb'[{,]"%b":"([^"]*)"' % re.escape(CHECKSUM.encode()), header)


def _crc_around(digits: re.Match[bytes]) -> int:
    return zlib.crc32(digits.string[: digits.start(1)] + digits.string[digits.end(1) :])


class Header(NamedTuple):
    entries: list[Entry]
    metadata: dict[str, str]
    checksum: re.Match[bytes] | None  # Its digits, within the file's bytes up to the first tensor.


def parse(contents: Contents, take: Take) -> Steps[tuple[dict[str, Any], dict[str, str]]]:
    """What `take` makes of each entry, in the header's order, and the metadata."""
    header = yield from read_header(contents)
    return (yield from read_tensors(contents, header, take)), header.metadata


def read_header(contents: Contents) -> Steps[Header]:
    head = yield from contents.head(1024)
    if problem := _problem_with_length(head, contents.size):
        raise contents.damaged(problem)
    data = yield from contents.head(8 + int.from_bytes(head[:8], "little"))
    try:
        entries, metadata = _header(data[8:], contents.size)
    except (ValueError, RecursionError) as error:
        raise contents.damaged(error) from None
    metadata.pop(CHECKSUM, None)
    return Header(entries, metadata, _find_checksum(data))


def read_tensors(contents: Contents, header: Header, take: Take) -> Steps[dict[str, Any]]:
    if header.checksum:
        yield from _verify(contents, header.checksum)
    found = dict.fromkeys(entry.name for entry in header.entries)
    for entry in sorted(header.entries):
        found[entry.name] = yield from take(contents, entry)
    return found


def _verify(contents: Contents, digits: re.Match[bytes]) -> Steps[None]:
    checksum = _crc_around(digits)
    for start in range(len(digits.string), contents.size, CHUNK_BYTES):
        data = yield from contents.read(start, min(CHUNK_BYTES, contents.size - start))
        checksum = zlib.crc32(data.data, checksum)
    if b"%08x" % checksum != digits[1]:
        raise contents.damaged(
            "it is damaged: its bytes do not match the checksum that it was saved with; "
            "use another copy"
        )


def _problem_with_length(head: bytes, size: int) -> str | None:
    if size == 0:
        return "it is empty"
    length = int.from_bytes(head[:8], "little")
    if length > MAX_HEADER_BYTES:
        known = [what for magic, what in OTHER_FORMATS.items() if head.startswith(magic)]
        if head[8:10] == b'{"':
            return f"its header claims {length:,} bytes, over the limit of {MAX_HEADER_BYTES:,}"
        return f"it is {impostor(head) or (known[0] if known else 'not a safetensors file')}"
    if size < 8 + length:
        return f"it is cut off after {size} bytes, inside a header that claims {length}"
    return None


def _header(text: bytes, size: int) -> tuple[list[Entry], dict[str, str]]:
    """Check all that the header claims, before any memory is taken on its word."""
    try:
        header = json.loads(text.decode(), object_pairs_hook=_unique)
    except ValueError as error:
        raise ValueError(f"its header is damaged ({error})") from None
    metadata = (header.pop(METADATA, None) or {}) if isinstance(header, dict) else None
    if not _is_text(metadata):
        raise ValueError("its header is not that of a safetensors file")
    assert metadata is not None
    origin = end = 8 + len(text)
    entries = [_entry(name, fields, origin) for name, fields in header.items()]
    for entry in sorted(entries):
        if entry.start != end:
            raise ValueError(
                f"its header is damaged: {entry.name!r} starts at byte {entry.start - origin}, "
                f"and not at {end - origin}"
            )
        end = entry.end
    if size != end:
        fault = "cut off" if size < end else "too long"
        raise ValueError(f"it is {fault}: it has {size} bytes, and its header says {end}")
    return entries, metadata


def _entry(name: str, fields: Any, origin: int) -> Entry:
    match fields:
        case {"dtype": str(code), "shape": [*shape], "data_offsets": [start, end]} if all(
            type(n) is int and 0 <= n < 2**63 for n in (*shape, start, end)
        ):
            if code not in DTYPES and code not in MINIFLOATS:
                raise ValueError(f"{name!r} has dtype {code:.40}, which is not supported")
            dtype = DTYPES.get(code, code)
            if math.prod(shape) * bits_of(dtype) != 8 * (end - start):
                raise ValueError(
                    f"its header is damaged: it gives {name!r} {end - start} bytes, "
                    f"which is wrong for {code} of shape {shape!s:.200}"
                )
            if is_possible(shape):
                return Entry(origin + start, origin + end, name, dtype, tuple(shape))
    raise ValueError(f"the header's entry for {name!r} is damaged: {fields!s:.200}")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a name appears twice")
    return found


def _is_text(metadata: Any) -> bool:
    return isinstance(metadata, Mapping) and all(
        isinstance(text, str) for pair in metadata.items() for text in pair
    )


# Weights in one safetensors file, or in several with an index, as `transformers` lays it out.


def weight_map(index: bytes, name: str) -> dict[str, str]:
    """The shard of each tensor."""
    try:
        shards = json.loads(index)["weight_map"]
        if all(isinstance(shard, str) for shard in shards.values()):
            return dict(shards)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise FormatError(f"cannot load {name}: it is cut off, or is no index with a weight_map")


def write(
    tensors: Mapping[str, Any],
    destination: Any,
    metadata: Any = None,
    max_size: Any = None,
    progress: Progress | None = None,
) -> Steps[None]:
    """The steps that write the values as they are at this call."""
    nodes = snapshots(tensors)
    if hasattr(destination, "write") and max_size is None:
        return _write_to_stream(destination, Layout(nodes, metadata), progress)
    path = Path(destination).expanduser()
    groups = [nodes] if max_size is None else _grouped(nodes, _bytes_in(max_size))
    if len(groups) == 1:
        return _write_all(path, {path.name: Layout(nodes, metadata)}, None, progress)
    files = {
        f"{path.stem}-{at:05}-of-{len(groups):05}{path.suffix}": group
        for at, group in enumerate(groups, 1)
    }
    index = {
        "metadata": {"total_size": sum(node.nbytes for node in nodes.values())},
        "weight_map": {name: file for file, group in files.items() for name in group},
    }
    layouts = {file: Layout(group, metadata) for file, group in files.items()}
    return _write_all(path, layouts, json.dumps(index, indent=2), progress)


def _grouped(nodes: Mapping[str, Node], limit: float) -> list[dict[str, Node]]:
    groups: list[dict[str, Node]] = [{}]
    size = 0
    for name, node in nodes.items():
        if groups[-1] and size + node.nbytes > limit:
            groups.append({})
            size = 0
        groups[-1][name] = node
        size += node.nbytes
    return groups


def files_of(path: Path, is_sharded: bool = True) -> list[Path]:
    """The files that a save under this name replaces, with the index last.

    Unless the save is sharded, files that are only named like shards, with no index, are not its.
    """
    index = path.with_name(path.name + INDEX)
    shards = []
    if is_sharded or os.path.lexists(index):
        number = r"-\d{5}-of-\d{5}(\.old-[0-9a-f]{8})?"
        pattern = re.escape(path.stem) + number + re.escape(path.suffix)
        shards = [file for file in path.parent.glob("*") if re.fullmatch(pattern, file.name)]
    return [file for file in (path, *sorted(shards), index) if os.path.lexists(file)]


def _remove_stale(path: Path, current: Collection[str]) -> None:
    """Remove what was saved under this name, but for the `current` files."""
    for old in files_of(path, path.name not in current):
        if old.name not in current:
            old.unlink(missing_ok=True)


def _write_to_stream(stream: Any, layout: Layout, progress: Progress | None) -> Steps[None]:
    """The header is finished last, and a pipe or an archive cannot go back to it."""
    with tempfile.TemporaryFile() as file:
        yield from layout.write(file, name_of(stream), progress)
        file.seek(0)
        shutil.copyfileobj(file, stream)
    stream.flush()


def _write_all(
    path: Path, layouts: dict[str, Layout], index: str | None, progress: Progress | None
) -> Steps[None]:
    """Wherever this stops, a load finds all of the old weights or all of the new.

    No file takes its place until all are whole, and the index does so last. A load prefers a
    single file to an index, so either kind may be there while the other is being removed.
    """
    like = next(filter(Path.is_file, files_of(path, index is not None)), None)
    index_path = path.with_name(path.name + INDEX)
    drafts = {}
    with ExitStack() as stack:
        for name, layout in layouts.items():
            drafts[name] = stack.enter_context(closing(Draft(path.with_name(name), like)))
            with drafts[name].writing() as file:
                yield from layout.write(file, name if index else str(path), progress)
        if index:
            drafts[index_path.name] = last = stack.enter_context(closing(Draft(index_path, like)))
            with last.writing() as file:
                file.write(index.encode())
            _set_aside(index_path, layouts)
        for draft in drafts.values():
            draft.commit()
    _remove_stale(path, drafts)


def _set_aside(index: Path, names: Collection[str]) -> None:
    """Point an old index at second names for these shards, which can then be replaced."""
    try:
        text = index.read_bytes()
        homes = weight_map(text, str(index))
    except (FileNotFoundError, FormatError):
        return
    mark, moved = os.urandom(4).hex(), {}
    for name in set(homes.values()).intersection(names):
        if (shard := index.with_name(name).resolve()).is_file():
            moved[name] = f"{Path(name).stem}.old-{mark}{Path(name).suffix}"
            _duplicate(shard, index.with_name(moved[name]))
    if moved:
        homes = {tensor: moved.get(name, name) for tensor, name in homes.items()}
        with replacing(index) as file:
            file.write(json.dumps(json.loads(text) | {"weight_map": homes}, indent=2).encode())


def _duplicate(old: Path, new: Path) -> None:
    try:
        new.hardlink_to(old)
    except (OSError, NotImplementedError):  # FAT and Pyodide have no hard links.
        with old.open("rb") as source, replacing(new, like=old) as file:
            shutil.copyfileobj(source, file)


def _bytes_in(size: Any) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT]?)B?", str(size).upper())
    if not match or not float(match[1]):
        raise ValueError(f"save: max_shard_size is a number of bytes or like '2GB', got {size!r}")
    return float(match[1]) * UNITS[match[2]]


# Nested dicts, lists and tuples of tensors and plain values, in one safetensors file.
#
# Each tensor is named by its dotted path. The rest is JSON in the metadata, in which an object has
# one key, which tells what it stands for: "tensor", "dict", "tuple", or "float" if not finite.


def write_nested(tree: Any, destination: Any, metadata: Mapping[str, str] = {}) -> Steps[None]:
    """The steps that write the tree as it is at this call."""
    tensors: dict[str, Any] = {}
    structure = json.dumps(_encoded(tree, (), tensors), separators=(",", ":"))
    return write(tensors, destination, {**metadata, STRUCTURE: structure})


def rebuilt(
    tensors: dict[str, Tensor], metadata: dict[str, str], convert: Callable[[Tensor], Any] = plain
) -> Any:
    """The tree in what `parse` gave. An ordinary file is a flat dict."""

    def decoded(tagged: dict[str, Any]) -> Any:
        [(tag, content)] = tagged.items()
        if tag == "tensor":
            return convert(tensors[content])
        return {"dict": dict, "tuple": tuple, "float": float}[tag](content)

    if STRUCTURE not in metadata:
        return {name: convert(tensor) for name, tensor in tensors.items()}
    try:
        return json.loads(metadata[STRUCTURE], object_hook=decoded)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FormatError(f"load: the file's {STRUCTURE} is damaged ({error!r})") from None


def _encoded(x: Any, path: tuple[Any, ...], tensors: dict[str, Any]) -> Any:
    x = x.item() if isinstance(x, np.generic) else plain(x)
    if isinstance(x, float) and not math.isfinite(x):
        return {"float": str(x)}
    if x is None or isinstance(x, (str, int, float)):
        return x
    if isinstance(x, Mapping):
        pairs = [[_encoded(y, (*path, key), tensors) for y in (key, x[key])] for key in x]
        return {"dict": pairs}
    if isinstance(x, (list, tuple)):
        items = [_encoded(item, (*path, at), tensors) for at, item in enumerate(x)]
        return items if isinstance(x, list) else {"tuple": items}
    name = ".".join(map(str, path)) or "tensor"
    if not isinstance(x, (Tensor, np.ndarray)):
        raise TypeError(
            f"save: cannot store a {type(x).__name__} at {list(path)}, since nothing is pickled; "
            "save tensors, numbers and strings in dicts, lists and tuples, such as a state_dict()"
        )
    while name in tensors:
        name += "_"
    tensors[name] = x
    return {"tensor": name}
