"""The work of `download`, `convert` and `info FILE`."""

import json
import signal
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from math import prod
from pathlib import Path, PurePosixPath
from typing import Any

import click
from rich.filesize import decimal

from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import warn
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.io import gguf, safetensors, saving
from pyweb_tensor._src.io.contents import Contents, Draft, Progress
from pyweb_tensor._src.io.entries import Entry, Loader, Take, converted, listed
from pyweb_tensor._src.io.files import MissingPartError, is_url, refuse_impostor, whole
from pyweb_tensor._src.io.saving import save
from pyweb_tensor._src.io.sources import ONNX_MODELS, TORCH_WEIGHTS, WEIGHTS, ModelSource
from pyweb_tensor._src.io.transfers import file_name
from pyweb_tensor._src.tensor.tensor import Tensor, new_array
from pyweb_tensor.cli._errors import ToolError
from pyweb_tensor.cli._progress import byte_bars
from pyweb_tensor.onnx import _model as onnx_model
from pyweb_tensor.onnx._model import external_files, read_model, read_weights
from pyweb_tensor.pipelines._gguf import with_gguf_contents
from pyweb_tensor.pipelines._quantizing import PACKED, Quantizer, quantization_of, to_stored

MAX_SHOWN = 200  # Characters of a name or of metadata, in text.
SETTINGS = (
    *("config.json", "generation_config.json", "preprocessor_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"),
    *("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json"),
    *("adapter_config.json", "processor_config.json"),
    *(f"sentence_{x}_config.json" for x in ("roberta", "distilbert", "camembert", "xlm-roberta")),
    *("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"),
)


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
        with closing(_Copier(source, folder)) as copier:
            run_blocking(copier.copy(files) if files else copier.copy_model())
            copier.commit()
        first = next(iter(copier.sizes))
        folder = folder or Path(str(run_blocking(source.locate(first)))[: -len(first)])
    total = sum(copier.sizes.values())
    if as_json:
        _print_json(path=str(folder), bytes=total, files=copier.sizes)
    else:
        click.echo(f"{_count(len(copier.sizes), 'file')}, {decimal(total)}, in", err=True)
        click.echo(folder)


class _Copier:
    """Fetches and checks files. With no `folder`, they stay in the Hub's cache.

    No file of the folder changes before `commit`, so that a failure does not mix two models.
    """

    def __init__(self, source: ModelSource, folder: Path | None) -> None:
        self.sizes: dict[str, int] = {}  # Of the files so far.
        self._source = source
        self._folder = folder
        self._drafts: list[Draft] = []
        self._cleanup = ExitStack()

    def copy(self, names: Sequence[str]) -> Steps[None]:
        for name in names:
            yield from self._copy(name)

    def copy_model(self) -> Steps[None]:
        yield from self._copy_weights()
        settings = yield from self._copy_settings()
        if self._folder:
            yield from self._refuse_leftovers(self._folder, settings)

    def copy_all_but_weights(self, folder: Path) -> Steps[None]:
        yield from self._copy("config.json")
        self._refuse_absent(folder, (yield from self._copy_settings()))

    def _copy_settings(self) -> Steps[list[str]]:
        """Gives the names of all that a pipeline may read."""
        settings = list(SETTINGS)
        for module in json.loads((yield from self._source.read("modules.json")) or "[]"):
            if module.get("path"):
                settings.append(f"{module['path']}/config.json")
        for name in settings:
            yield from self._copy_if_present(name)
        return settings

    def commit(self) -> None:
        for draft in self._drafts:
            draft.commit()

    def close(self) -> None:
        """Remove what has not been committed."""
        self._cleanup.close()

    def _copy_weights(self) -> Steps[None]:
        for name in (WEIGHTS, TORCH_WEIGHTS):  # In the order that a pipeline looks for them.
            if (yield from self._copy_if_present(name)):
                return
            index = name + safetensors.INDEX
            if (yield from self._source.read(index)) is not None:
                homes = yield from self._source.weight_map(index)
                yield from self.copy([*sorted(set(homes.values())), index])
                return
        for name in ONNX_MODELS:
            if (yield from self._copy_if_present(name)):
                return
        error = self._source.lacks(f"no {WEIGHTS}, {TORCH_WEIGHTS} or {ONNX_MODELS[0]}")
        raise FileNotFoundError(f"{error}; check its name, or list the files to get after it")

    def _refuse_leftovers(self, folder: Path, settings: list[str]) -> Steps[None]:
        """A pipeline would take them for this model's. None is deleted: it may be the user's."""
        weights = [path.name for path in safetensors.files_of(folder / WEIGHTS)]
        others = [*ONNX_MODELS]
        if not self.sizes.keys() & {WEIGHTS, WEIGHTS + safetensors.INDEX}:
            others += [TORCH_WEIGHTS, TORCH_WEIGHTS + safetensors.INDEX]
        weights += [name for name in others if (folder / name).exists()]
        for name in weights:  # A model may have its weights in several formats.
            yield from self._copy_if_present(name)
        self._refuse_absent(folder, [*weights, *settings])

    def _refuse_absent(self, folder: Path, names: list[str]) -> None:
        absent = [name for name in names if name not in self.sizes]
        if leftovers := [name for name in absent if (folder / name).exists()]:
            raise ToolError(
                f"{folder} has {', '.join(leftovers)}, which {self._source.name} lacks and which "
                "could change its answers; move that away, or give -o another folder"
            )

    def _copy_if_present(self, name: str) -> Steps[bool]:
        try:
            yield from self._copy(name)
        except FileNotFoundError:
            if name in self.sizes:  # What is missing is a file that this one names.
                raise
        return name in self.sizes

    def _copy(self, name: str) -> Steps[None]:
        def keep(contents: Contents) -> Steps[list[str]]:
            locations = []
            if _is_onnx(name):
                locations = external_files(contents.name, (yield from whole(contents)))
            yield from self._keep(name, contents)
            return locations

        if name not in self.sizes:
            for location in (yield from self._source.with_file(name, keep)):
                yield from self._copy_external_data(name, location)

    def _copy_external_data(self, model: str, location: str) -> Steps[None]:
        name = str(PurePosixPath(model).parent / location)
        try:
            yield from self._source.folder_of(model).with_file(location, partial(self._keep, name))
        except FileNotFoundError as error:
            raise MissingPartError(
                f"{model} keeps tensors in {location!r}, which is not beside it ({error})"
            ) from None

    def _keep(self, name: str, contents: Contents) -> Steps[None]:
        if name.endswith(".safetensors"):
            yield from safetensors.parse(contents, listed)
        elif name.endswith(".gguf"):
            with suppress(NotImplementedError):  # It may be meant for another program.
                yield from gguf.read_header(contents)
        elif not name.endswith(".html"):
            yield from refuse_impostor(contents)
        if self._folder:
            path = self._folder / name
            for parent in reversed(path.parents):
                if not parent.is_dir():
                    parent.mkdir()
                    self._cleanup.callback(_remove_if_empty, parent)
            self._drafts.append(self._cleanup.enter_context(closing(Draft(path))))
            with self._drafts[-1].writing() as file:
                yield from contents.copy_to(file)
        self.sizes[name] = contents.size


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def convert(
    source: str, output: Path, dtype: str | None, max_shard_size: str | None, as_json: bool
) -> None:
    _clean_up_when_terminated()
    if output.suffix in (".safetensors", ".npz"):
        count, sizes = _convert_weights(source, output, dtype, max_shard_size)
        where = output if len(sizes) == 1 else f"the shards of {output}{safetensors.INDEX}"
    elif saving.is_model(source) and not _names_file(output):
        _refuse_to_replace(source, [output])
        with closing(_Copier(ModelSource(source), output)) as copier:
            run_blocking(copier.copy_all_but_weights(output))
            count, sizes = _convert_weights(source, output / WEIGHTS, dtype, max_shard_size)
            copier.commit()
        sizes |= {str(output / name): size for name, size in copier.sizes.items()}
        where = output
    else:
        raise ToolError(
            f"cannot write {output}: its name has to end in .safetensors or .npz, unless it is a "
            "folder and IN is a whole model"
        )
    total = sum(sizes.values())
    if as_json:
        _print_json(tensors=count, bytes=total, files=sizes)
    else:
        click.echo(f"Wrote {_count(count, 'tensor')}, {decimal(total)}, to {where}")


def _names_file(path: Path) -> bool:
    return path.is_file() or (not path.is_dir() and path.suffix.lower() in saving.FILE_SUFFIXES)


def _convert_weights(
    source: str, output: Path, dtype: str | None, max_shard_size: str | None
) -> tuple[int, dict[str, int]]:
    """Gives the number of tensors, and the size of each file."""
    targets = safetensors.files_of(output, max_shard_size is not None)
    _refuse_to_replace(source, targets)
    quantization = quantization_of(dtype)
    if quantization and (_is_onnx(source) or output.suffix == ".npz"):
        raise ToolError(
            f"--dtype {dtype} is for pw.pipeline, so it reads no ONNX and writes no .npz"
        )
    load: Take = Quantizer(quantization) if quantization else Loader(dtype)
    done = 0

    def take(contents: Contents, entry: Entry) -> Steps[Any]:
        nonlocal done
        _refuse_to_replace(contents.name, targets)
        done += entry.end - entry.start
        progress("reading", done, 0)
        return load(contents, entry)

    with byte_bars() as progress:
        if _is_onnx(source):
            tensors, metadata = run_blocking(read_weights(source, progress))
            tensors = {
                name: _cast(name, x, dtypes.optional_dtype(dtype)) for name, x in tensors.items()
            }
        else:
            tensors, metadata = _parse(source, take, progress)
        if dtype and PACKED in metadata:
            raise ToolError(f"{source} is quantized already; convert the original model")
        if output.suffix == ".npz" and PACKED in metadata:
            raise ToolError(f"{source} is quantized, and a .npz file cannot say how to unpack it")
        if quantization:
            tensors, metadata = to_stored(tensors, metadata)
        if output.suffix == ".npz":
            if metadata:
                warn(f"a .npz file has no metadata, so {list(metadata)} is left out")
            if any(getattr(x, "dtype", None) is dtypes.bfloat16 for x in tensors.values()):
                warn("NumPy has no bfloat16, so it is written as float32")
            metadata = {}
        save(tensors, output, metadata, max_shard_size=max_shard_size, progress=progress)
    written = sorted(safetensors.files_of(output)) if max_shard_size else [output]
    return len(tensors), {str(path): path.stat().st_size for path in written}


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
    found: dict[str, Any]
    with byte_bars() as progress:
        if _is_onnx(source):
            model = run_blocking(read_model(source, progress))
            found, metadata = model.graph.initializers, model.metadata.custom_metadata_map
        elif _has_suffix(source, ".gguf"):
            header = run_blocking(with_gguf_contents(source, None, progress, gguf.read_header))
            found = {tensor.name: tensor for tensor in header.tensors}
            metadata = {
                key: f"{len(value)} items" if isinstance(value, list) else str(value)
                for key, value in header.metadata.items()
            }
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
    if isinstance(item, Entry | gguf.Stored):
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
    return _has_suffix(source, ".onnx")


def _has_suffix(source: str, suffix: str) -> bool:
    return (file_name(source) if is_url(source) else source).lower().endswith(suffix)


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
