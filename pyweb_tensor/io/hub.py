"""The Hugging Face Hub: through `huggingface_hub` on the desktop, and by URL in a browser."""

import importlib.util
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pyweb_tensor.io.contents import Progress
from pyweb_tensor.io.statuses import HUB_ERRORS

ENDPOINT = "https://huggingface.co"
# Most models lack one or more of these, and a copy of a whole model has no note that it does.
SIDE_FILES = (
    *("adapter_config.json", "processor_config.json"),
    *("special_tokens_map.json", "added_tokens.json"),
)


def is_name(text: str) -> bool:
    """Whether it reads as `name` or `owner/name`, and not as a path that lacks its file."""
    first = text.partition("/")[0]
    return bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", text, re.A)) and not Path(first).exists()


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
