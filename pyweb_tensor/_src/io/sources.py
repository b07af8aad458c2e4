"""Where a model's files are: in a folder, under a URL, or on the Hugging Face Hub."""

import importlib.util
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from io import StringIO
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.io import safetensors
from pyweb_tensor._src.io.contents import Contents, Progress
from pyweb_tensor._src.io.entries import Loader, Take
from pyweb_tensor._src.io.files import (
    Host,
    MissingPartError,
    Threaded,
    is_url,
    whole,
    with_contents,
)
from pyweb_tensor._src.io.transfers import HUB_ERRORS, file_name
from pyweb_tensor._src.tensor.tensor import Tensor

ENDPOINT = "https://huggingface.co"

# Most models lack one or more of these, and a copy of a whole model has no note that it does.
SIDE_FILES = (
    *("adapter_config.json", "processor_config.json", "genai_config.json"),
    *("special_tokens_map.json", "added_tokens.json"),
)
T = TypeVar("T")
WEIGHTS = "model.safetensors"
TORCH_WEIGHTS = "pytorch_model.bin"
ONNX_MODELS = ("onnx/model.onnx", "model.onnx")


def parse_weights_file(contents: Contents, take: Take) -> Steps[tuple[Any, dict[str, str]]]:
    """What `take` makes of the tensors of a safetensors or PyTorch file, and the metadata."""
    head = yield from contents.head(1024)
    if head.startswith((b"PK", b"\x80")):
        from pyweb_tensor._src.io import torch_files

        if torch_files.is_torch_file(head):
            return (yield from torch_files.parse(contents, take)), {}
    return (yield from safetensors.parse(contents, take))


# The Hugging Face Hub: through `huggingface_hub` on the desktop, and by URL in a browser.


def is_name(text: str) -> bool:
    """Whether it reads as `name` or `owner/name`, and not as a path that lacks its file."""
    first = text.partition("/")[0]
    return bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", text, re.A)) and not Path(first).exists()


def hub_file(location: Any) -> tuple[str, str] | None:
    """The model and its file's name, if this reads as `owner/model/file` and is no path."""
    parts = location.split("/", 2) if isinstance(location, str) else []
    if len(parts) == 3 and is_name(model := "/".join(parts[:2])):
        return model, parts[2]
    return None


def folder_url(model: str, revision: str) -> str:
    endpoint = os.environ.get("HF_ENDPOINT", ENDPOINT).rstrip("/")
    return f"{endpoint}/{model}/resolve/{quote(revision, '')}/"


def cached_file(model: str, revision: str, name: str, progress: Progress | None) -> Path:
    """The file in `huggingface_hub`'s cache, downloaded if need be."""
    with _client(model, name) as client:
        if _is_still_missing(client, model, revision, name):
            raise FileNotFoundError(f"{model} has no {name} on the Hub")
        bar = progress and _bar(name, progress)
        path = Path(client.hf_hub_download(model, name, revision=revision, tqdm_class=bar))
    if progress:
        progress(name, path.stat().st_size, path.stat().st_size)
    return path


def _is_still_missing(client: Any, model: str, revision: str, name: str) -> bool:
    """The cache notes a missing file, but a download ignores that even when the Hub is unwell."""
    cached = client.try_to_load_from_cache(model, name, revision=revision)
    if cached is None:  # Told to stay offline, `transformers` does without these too.
        return name in SIDE_FILES and bool(client.constants.HF_HUB_OFFLINE)
    if cached is not client._CACHED_NO_EXIST:
        return False
    try:
        client.get_hf_file_metadata(client.hf_hub_url(model, name, revision=revision))
    except Exception:  # Its HTTP library, whose errors these are, differs between versions.
        return True
    return False


@contextmanager
def _client(model: str, name: str) -> Iterator[Any]:
    if not importlib.util.find_spec("huggingface_hub"):
        raise ImportError(
            f"{model} is no folder, and a model on the Hub needs the `hub` extra: "
            'pip install "pyweb-tensor[hub]"'
        )
    import huggingface_hub
    from huggingface_hub import errors

    try:
        yield huggingface_hub
    except errors.HFValidationError as error:
        raise ValueError(f"{model} is no folder, and no name on the Hub: {error}") from None
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        cause = error if hasattr(error, "response") else error.__cause__
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, errors.RevisionNotFoundError):
            raise OSError(f"cannot load {model}: {HUB_ERRORS['RevisionNotFound']}") from None
        if isinstance(cause, errors.GatedRepoError):
            raise OSError(
                f"cannot load {model}: {HUB_ERRORS['GatedRepo']}; ask for access on its page, and "
                "run `hf auth login`"
            ) from None
        if status == 401 or isinstance(cause, errors.RepositoryNotFoundError):
            raise OSError(
                f"{model} is no folder, and {HUB_ERRORS['RepoNotFound']}, or for a private one "
                "run `hf auth login`"
            ) from None
        if status == 404:
            raise FileNotFoundError(f"{model} has no {name} on the Hub") from None
        raise OSError(f"cannot fetch {name} of {model} from the Hub: {cause or error}") from error


def _bar(name: str, progress: Progress) -> type:
    """`huggingface_hub` reports progress only to a subclass of tqdm."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, file=StringIO(), disable=False)

        def display(self, *_: Any, **__: Any) -> None:
            if self.n != self.total:
                progress(name, int(self.n), int(self.total or 0))

    return Bar


class ModelSource:
    """The files of one model. `progress(file, done, total)` is told of the bytes downloaded."""

    def __init__(
        self, location: Any, *, revision: str | None = None, progress: Progress | None = None
    ) -> None:
        self.name: str = os.fspath(location)
        self.revision = revision or "main"
        self.progress = progress
        self.is_hub = not is_url(self.name) and not Path(self.name).expanduser().is_dir()
        self._host = Host()
        self._subfolder = ""  # Goes before the name of each file.
        self._companion: Path | None = None  # The file that this is the folder of.
        if self.is_hub and not (isinstance(location, str) and is_name(location)):
            advice = "; name the folder that this file is in" * Path(self.name).is_file()
            raise FileNotFoundError(f"there is no folder {self.name}{advice}")
        if revision and not self.is_hub:
            raise ValueError(f"only a model on the Hub has revisions, and {self.name} is not one")

    @classmethod
    def beside(cls, file: Any, progress: Progress | None = None) -> tuple["ModelSource", str]:
        """The folder that a path or URL is in, and its name there. A URL's query is kept."""
        if not is_url(file):
            path = Path(file).expanduser()
            source = cls(path.parent, progress=progress)
            source._companion = path
            return source, path.name
        parts = urlsplit(file)
        folder = parts._replace(path=parts.path.rpartition("/")[0], fragment="").geturl()
        return cls(folder, progress=progress), file_name(file)

    def folder_of(self, name: str) -> "ModelSource":
        """The folder that one of the model's files is in."""
        folder = copy(self)
        folder._subfolder += name[: name.rfind("/") + 1]
        if not self.is_hub and not is_url(self.name):
            folder._companion = Path(self.name, self._subfolder + name).expanduser()
        return folder

    def locate(self, name: str) -> Steps[Path | str]:
        """A file's path or URL. Its name may come from another file, so it is checked."""
        relative = PureWindowsPath(name)  # It splits at both kinds of slash.
        is_plain = relative.parts and not (
            relative.anchor or ".." in relative.parts or "\0" in name
        )
        if not is_plain or self._is_link_out(name):
            raise FormatError(f"cannot load {self.name}: it names {name!r}, outside its folder")
        name = self._subfolder + name
        if self.is_hub and not browser.IN_PYODIDE:
            path: Path = yield Threaded(
                lambda: cached_file(self.name, self.revision, name, self.progress)
            )
            return path
        folder = folder_url(self.name, self.revision) if self.is_hub else self.name
        if not is_url(folder):
            return Path(folder, name).expanduser()
        parts = urlsplit(folder)
        return parts._replace(path=f"{parts.path.rstrip('/')}/{quote(name)}").geturl()

    def _is_link_out(self, name: str) -> bool:
        """Hugging Face's cache links a model's files to one other folder, which is allowed."""
        if self._companion is None:
            return False
        folder = self._companion.parent.resolve()
        target = (folder / name).resolve()
        return folder not in target.parents and target.parent != self._companion.resolve().parent

    def with_file(self, name: str, use: Callable[[Contents], Steps[T]]) -> Steps[T]:
        """What `use` makes of a file. Raises `FileNotFoundError` if the model has none."""
        place = yield from self.locate(name)
        if is_url(place) and not self.is_hub:  # The Hub says plainly what is missing.
            return (yield from self._host.with_file(str(place), use, self.progress))
        return (yield from with_contents(place, use, self.progress))

    def lacks(self, what: str) -> FileNotFoundError:
        """The error for a file that is needed, such as `lacks("no config.json")`."""
        return FileNotFoundError(f"{self.name} has {what}{self._host.doubt}")

    def read(self, name: str) -> Steps[bytes | None]:
        """A file's bytes, or None if the model has no such file."""
        with suppress(FileNotFoundError):
            return bytes((yield from self.with_file(name, whole)))
        return None

    def load_weights(self, dtype: Any = None) -> Steps[dict[str, Tensor]]:
        """The tensors of model.safetensors or else pytorch_model.bin, with floats as `dtype`."""
        return (yield from self.parse_weights(Loader(dtype)))[0]

    def parse_weights(self, take: Take) -> Steps[tuple[dict[str, Any], dict[str, str]]]:
        """Either kind may be in shards. A missing shard is an error."""
        for name in (WEIGHTS, TORCH_WEIGHTS):
            with suppress(FileNotFoundError):
                return (yield from self.with_file(name, partial(parse_weights_file, take=take)))
            index = name + safetensors.INDEX
            if (data := (yield from self.read(index))) is not None:
                homes = safetensors.weight_map(data, f"{index} of {self.name}")
                return (yield from self._parse_shards(index, homes, take))
        raise self.lacks(f"neither {WEIGHTS} nor {TORCH_WEIGHTS}, and no index of their shards")

    def weight_map(self, index: str) -> Steps[dict[str, str]]:
        if (data := (yield from self.read(index))) is None:
            single = index.removesuffix(safetensors.INDEX)
            raise self.lacks(f"neither {single} nor {index}")
        return safetensors.weight_map(data, f"{index} of {self.name}")

    def parse_shards(self, index: str, take: Take) -> Steps[tuple[dict[str, Any], dict[str, str]]]:
        return (yield from self._parse_shards(index, (yield from self.weight_map(index)), take))

    def _parse_shards(
        self, index: str, homes: dict[str, str], take: Take
    ) -> Steps[tuple[dict[str, Any], dict[str, str]]]:
        found: dict[str, Any] = dict.fromkeys(homes)
        metadata: dict[str, str] = {}
        for shard in sorted(set(homes.values())):
            try:
                part, own = yield from self.with_file(shard, partial(parse_weights_file, take=take))
            except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
                raise MissingPartError(
                    f"cannot load {self.name}: {index} names {shard!r}, which is missing ({error})"
                ) from None
            if lost := [name for name, home in homes.items() if home == shard and name not in part]:
                raise FormatError(
                    f"cannot load {self.name}: {index} puts {lost[0]!r} in {shard}, which lacks it"
                )
            found |= {name: part[name] for name in part if homes.get(name, shard) == shard}
            metadata |= own
        return found, metadata
