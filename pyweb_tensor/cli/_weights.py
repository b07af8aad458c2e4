"""The work of `download`, `convert` and `info FILE`."""

import json
import signal
from collections import Counter
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import click
from rich.filesize import decimal

from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import warn
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.io import safetensors, saving
from pyweb_tensor._src.io.contents import Contents, Progress
from pyweb_tensor._src.io.copying import Copier
from pyweb_tensor._src.io.entries import Entry, Loader, Take, converted, listed
from pyweb_tensor._src.io.files import is_url
from pyweb_tensor._src.io.saving import save
from pyweb_tensor._src.io.sources import ModelSource
from pyweb_tensor._src.io.transfers import file_name
from pyweb_tensor._src.tensor.tensor import Tensor, new_array
from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.cli._progress import byte_bars
from pyweb_tensor.onnx._graph import model as onnx_model
from pyweb_tensor.onnx._graph.reader import read_model, read_weights

MAX_SHOWN = 200  # Characters of a name or of metadata, in text.


def download(
    name: str, files: Sequence[str], folder: Path | None, revision: str | None, as_json: bool
) -> None:
    _clean_up_when_terminated()
    with byte_bars() as progress:
        source = ModelSource(name, revision=revision, progress=progress)
        if is_url(name) and not files and file_name(name).endswith(saving.FILE_SUFFIXES):
            source, only = ModelSource.beside(name, progress)
            files = [only]
        if not source.is_hub and not folder:
            raise ToolError(f"{name} is not on the Hub, so say where to put it with -o FOLDER")
        copier = Copier(source, folder)
        run_blocking(copier.copy(files) if files else copier.copy_model())
        first = next(iter(copier.sizes))
        folder = folder or Path(str(run_blocking(source.locate(first)))[: -len(first)])
    total = sum(copier.sizes.values())
    if as_json:
        _print_json(path=str(folder), bytes=total, files=copier.sizes)
    else:
        click.echo(f"{_count(len(copier.sizes), 'file')}, {decimal(total)}, in", err=True)
        click.echo(folder)


def convert(
    source: str, output: Path, dtype: str | None, max_shard_size: str | None, as_json: bool
) -> None:
    if output.suffix not in (".safetensors", ".npz"):
        raise ToolError(f"cannot write {output}: its name has to end in .safetensors or .npz")
    targets = safetensors.files_of(output, max_shard_size is not None)
    _refuse_to_replace(source, targets)
    _clean_up_when_terminated()
    load, done = Loader(dtype), 0

    def take(contents: Contents, entry: Entry) -> Steps[Tensor]:
        nonlocal done
        _refuse_to_replace(contents.name, targets)
        done += entry.end - entry.start
        progress("reading", done, 0)
        return load(contents, entry)

    with byte_bars() as progress:
        if _is_onnx(source):
            tensors, metadata = run_blocking(read_weights(source, progress))
            tensors = {name: _cast(name, x, load.dtype) for name, x in tensors.items()}
        else:
            tensors, metadata = _parse(source, take, progress)
        if output.suffix == ".npz":
            if metadata:
                warn(f"a .npz file has no metadata, so {list(metadata)} is left out")
            if any(getattr(x, "dtype", None) is dtypes.bfloat16 for x in tensors.values()):
                warn("NumPy has no bfloat16, so it is written as float32")
            metadata = {}
        save(tensors, output, metadata, max_shard_size=max_shard_size, progress=progress)
    written = sorted(safetensors.files_of(output)) if max_shard_size else [output]
    sizes = {str(path): path.stat().st_size for path in written}
    total = sum(sizes.values())
    if as_json:
        _print_json(tensors=len(tensors), bytes=total, files=sizes)
    else:
        where = output if len(sizes) == 1 else f"the shards of {output}{safetensors.INDEX}"
        click.echo(f"Wrote {_count(len(tensors), 'tensor')}, {decimal(total)}, to {where}")


def _cast(name: str, x: Tensor, dtype: dtypes.DType | None) -> Tensor:
    if dtype is None or x.dtype.kind != "f":
        return x
    return new_array(stored(converted(name, x.numpy(), dtype), None, dtype))


def _clean_up_when_terminated() -> None:
    """SIGTERM then unwinds as Ctrl+C does, which removes temporary files."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _refuse_to_replace(source: str, targets: list[Path]) -> None:
    for target in filter(Path.exists, targets):
        if not is_url(source) and Path(source).exists() and target.samefile(source):
            raise ToolError(f"writing {target} would replace the input; give -o another name")


def describe(source: str, as_json: bool) -> None:
    with byte_bars() as progress:
        if _is_onnx(source):
            model = run_blocking(read_model(source, progress))
            found, metadata = model.graph.initializers, model.metadata.custom_metadata_map
        else:
            found, metadata = _parse(source, listed, progress)
    rows = [_row(name, item) for name, item in found.items()]
    elements = sum(prod(row["shape"]) for row in rows)
    total = sum(row["bytes"] for row in rows)
    if as_json:
        _print_json(tensors=rows, elements=elements, bytes=total, metadata=metadata)
        return
    table = [("name", "dtype", "shape", "size")]
    table += [(_shown(r["name"]), r["dtype"], str(r["shape"]), decimal(r["bytes"])) for r in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
    kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(r["dtype"] for r in rows).items())
    click.echo(f"\nTensors: {kinds or 'none'}. Values: {elements:,}. Size: {decimal(total)}.")
    for key, value in metadata.items():
        click.echo(f"{_shown(key)}: {_shown(value)}")


def _row(name: str, item: Any) -> dict[str, Any]:
    dtype: object
    if isinstance(item, Entry):
        dtype, shape, size = item.dtype, item.shape, item.end - item.start
    elif isinstance(item, onnx_model.Data):
        dtype = onnx_model.DTYPES.get(item.element) or onnx_model.element_name(item.element)
        shape, size = item.shape, 0 if item.flat is None else item.flat.nbytes
    elif isinstance(item, bytes):  # A member of an archive that is no array.
        dtype, shape, size = "bytes", (len(item),), len(item)
    else:  # An array that no tensor can hold.
        dtype, shape, size = item.dtype, item.shape, item.nbytes
    return {"name": name, "dtype": str(dtype), "shape": shape, "bytes": size}


def _is_onnx(source: str) -> bool:
    return (file_name(source) if is_url(source) else source).lower().endswith(".onnx")


def _parse(source: str, take: Take, progress: Progress) -> tuple[dict[str, Any], dict[str, str]]:
    found, metadata = run_blocking(saving.parse(source, take, progress))
    return found if isinstance(found, dict) else {Path(source).stem: found}, metadata


def _shown(text: str) -> str:
    """A file's text must not steer the terminal."""
    short = text if len(text) <= MAX_SHOWN else f"{text[:MAX_SHOWN]}..."
    return short if short.isprintable() else repr(short)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _print_json(**fields: Any) -> None:
    click.echo(json.dumps(fields))
