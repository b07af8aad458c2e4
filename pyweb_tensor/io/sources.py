"""Where a model's files are: in a folder, under a URL, or on the Hugging Face Hub."""

import os
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.errors import FormatError
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.io import hub, safetensors, shards
from pyweb_tensor.io.contents import Contents, Progress
from pyweb_tensor.io.download import Threaded, file_name, is_url
from pyweb_tensor.io.entries import Loader, Take
from pyweb_tensor.io.files import MissingPartError, whole, with_contents
from pyweb_tensor.io.hosts import Host

T = TypeVar("T")
WEIGHTS = "model.safetensors"
ONNX_MODELS = ("onnx/model.onnx", "model.onnx")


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
        if self.is_hub and not (isinstance(location, str) and hub.is_name(location)):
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
                lambda: hub.cached_file(self.name, self.revision, name, self.progress)
            )
            return path
        folder = hub.folder_url(self.name, self.revision) if self.is_hub else self.name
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
        """The tensors of model.safetensors or its shards, with floats cast to `dtype`."""
        return (yield from self.parse_weights(Loader(dtype)))[0]

    def parse_weights(self, take: Take) -> Steps[tuple[dict[str, Any], dict[str, str]]]:
        with suppress(FileNotFoundError):
            return (yield from self.with_file(WEIGHTS, lambda file: safetensors.parse(file, take)))
        return (yield from self.parse_shards(WEIGHTS + shards.INDEX, take))

    def weight_map(self, index: str) -> Steps[dict[str, str]]:
        if (data := (yield from self.read(index))) is None:
            single = index.removesuffix(shards.INDEX)
            raise self.lacks(f"neither {single} nor {index}")
        return shards.weight_map(data, f"{index} of {self.name}")

    def parse_shards(self, index: str, take: Take) -> Steps[tuple[dict[str, Any], dict[str, str]]]:
        homes = yield from self.weight_map(index)
        found: dict[str, Any] = dict.fromkeys(homes)
        metadata: dict[str, str] = {}
        for shard in sorted(set(homes.values())):
            try:
                part, own = yield from self.with_file(shard, partial(safetensors.parse, take=take))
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
