"""Weights by their address, kept in PyTorch's own cache folder. No code is fetched."""

import os
import re
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from pyweb_tensor import torch
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.io.contents import Contents, replacing
from pyweb_tensor._src.io.files import with_contents
from pyweb_tensor.torch._names import ignored, missing, refused

__all__ = ["download_url_to_file", "get_dir", "load_state_dict_from_url", "set_dir", "urlparse"]

HASH_REGEX = re.compile(r"-([0-9a-f]*)\.")  # In a file's name, the start of its SHA-256.
_chosen: list[str] = []

load: Callable[..., Any] = refused(
    "torch.hub.load", "import the model's code, and get its weights with load_state_dict_from_url"
)


def get_dir() -> str:
    """The folder for downloads: that of `set_dir`, or else `hub` in `$TORCH_HOME`."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"))
    usual = Path(os.environ.get("TORCH_HOME", cache / "torch"), "hub")
    return _chosen[0] if _chosen else str(usual.expanduser())


def set_dir(d: Any) -> None:
    """Choose the folder for downloads."""
    _chosen[:] = [str(Path(d).expanduser())]


def download_url_to_file(
    url: str, dst: Any, hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Save a download, once it is whole and its SHA-256 is found to start with `hash_prefix`."""

    def save(contents: Contents) -> Steps[None]:
        if hash_prefix is not None:
            digest = sha256((yield from contents.read(0, contents.size)).data).hexdigest()
            if not digest.startswith(hash_prefix):
                raise RuntimeError(f"{url} has the SHA-256 {digest}, and not {hash_prefix}...")
        with replacing(Path(dst).expanduser()) as file:
            yield from contents.copy_to(file)

    run_blocking(with_contents(url, save, None if progress else ignored))


def load_state_dict_from_url(
    url: str,
    model_dir: Any = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """`torch.load` of a download, which is kept."""
    folder = Path(get_dir(), "checkpoints") if model_dir is None else Path(model_dir)
    path = folder / (file_name or Path(urlparse(url).path).name)
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        named = HASH_REGEX.search(path.name) if check_hash else None
        download_url_to_file(url, path, named[1] if named else None, progress)
    return torch.load(path, map_location, weights_only=weights_only)


__getattr__ = partial(missing, "torch.hub")
