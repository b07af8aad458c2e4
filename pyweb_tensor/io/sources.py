"""Where a model's files are: in a folder, under a URL, or on the Hugging Face Hub."""

import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.dtypes import optional_dtype
from pyweb_tensor.engine.download import Download, is_url
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.io import safetensors

Progress = Callable[[str, int, int], object]


class ModelSource:
    """The files of one model. `progress(file, done, total)` is told of their bytes."""

    def __init__(
        self, location: Any, *, revision: str | None = None, progress: Progress | None = None
    ) -> None:
        self.name = os.fspath(location)
        self.revision = revision or "main"
        self.progress = progress
        self.is_hub = not is_url(self.name) and not Path(self.name).is_dir()
        if self.is_hub and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", self.name):
            raise FileNotFoundError(f"{self.name} is no folder, URL or name on the Hub")

    @classmethod
    def beside(cls, file: Any, progress: Progress | None = None) -> tuple["ModelSource", str]:
        """The folder that a path or URL is in, and its name there."""
        if is_url(file):
            folder, _, name = file.rpartition("/")
            return cls(folder, progress=progress), name
        return cls(Path(file).absolute().parent, progress=progress), Path(file).name

    def read(self, name: str) -> Steps[bytes | None]:
        """A file's bytes, or None if the model has no such file."""
        try:
            if is_url(self.name):
                return bytes((yield Download(f"{self.name.rstrip('/')}/{quote(name)}")))
            if not self.is_hub:
                return Path(self.name, name).read_bytes()
            if sys.platform == "emscripten":
                hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
                return bytes((yield Download(f"{hub}/{self.name}/resolve/{self.revision}/{name}")))
        except FileNotFoundError:
            return None
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.name, name, revision=self.revision)).read_bytes()
        except errors.RemoteEntryNotFoundError:
            return None

    def load_weights(self, dtype: Any = None) -> Steps[dict[str, Tensor]]:
        """The tensors of model.safetensors or its shards, with floats cast to `dtype`."""
        files = ["model.safetensors"]
        if index := (yield from self.read("model.safetensors.index.json")):
            files = sorted(set(json.loads(index)["weight_map"].values()))
        tensors: dict[str, Tensor] = {}
        for name in files:
            if (data := (yield from self.read(name))) is None:
                raise FileNotFoundError(f"{self.name} has no {name}")
            tensors |= safetensors.read(data)[0]
        if cast := optional_dtype(dtype):
            return {n: t.astype(cast) if t.dtype.kind == "f" else t for n, t in tensors.items()}
        return tensors
