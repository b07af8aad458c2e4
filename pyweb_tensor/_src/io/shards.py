"""Weights in one safetensors file, or in several with an index, as `transformers` lays it out."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.io.contents import Progress
from pyweb_tensor._src.io.drafts import Draft, replacing
from pyweb_tensor._src.io.files import name_of
from pyweb_tensor._src.io.safetensors import Layout, snapshots

INDEX = ".index.json"  # Follows the name that a single file would have.
UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}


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


def remove_stale(path: Path, current: Collection[str]) -> None:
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
    remove_stale(path, drafts)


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
