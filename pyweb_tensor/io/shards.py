"""A checkpoint in several safetensors files, with an index, as `transformers` lays it out."""

import json
import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.errors import FormatError
from pyweb_tensor.core.node import Node
from pyweb_tensor.io.contents import Progress
from pyweb_tensor.io.files import replacing
from pyweb_tensor.io.safetensors import Layout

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
    nodes: Mapping[str, Node], path: Path, metadata: Any, max_size: Any, progress: Progress | None
) -> Steps[None]:
    limit = _bytes_in(max_size)
    groups: list[dict[str, Node]] = [{}]
    size = 0
    for name, node in nodes.items():
        if groups[-1] and size + node.nbytes > limit:
            groups.append({})
            size = 0
        groups[-1][name] = node
        size += node.nbytes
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


def files_of(path: Path) -> list[Path]:
    """The files that a sharded save under this name replaces."""
    shard = rf"{re.escape(path.stem)}(-\d{{5}}-of-\d{{5}})?{re.escape(path.suffix)}"
    pattern = f"{shard}|{re.escape(path.name + INDEX)}"
    return [file for file in path.parent.glob("*") if re.fullmatch(pattern, file.name)]


def _write_all(
    path: Path, layouts: dict[str, Layout], index: str | None, progress: Progress | None
) -> Steps[None]:
    """No file takes its place until all are whole, and the index does so last."""
    written = set(layouts)
    with ExitStack() as stack:
        if index:
            written.add(path.name + INDEX)
            stack.enter_context(replacing(f"{path}{INDEX}")).write(index.encode())
        for name, layout in layouts.items():
            file = stack.enter_context(replacing(path.with_name(name)))
            yield from layout.write(file, name, progress)
    for old in files_of(path):
        if old.name not in written:
            old.unlink()


def _bytes_in(size: Any) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT]?)B?", str(size).upper())
    if not match or not float(match[1]):
        raise ValueError(f"save: max_shard_size is a number of bytes or like '2GB', got {size!r}")
    return float(match[1]) * UNITS[match[2]]
