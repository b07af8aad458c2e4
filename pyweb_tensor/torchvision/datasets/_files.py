"""Finding a dataset's files: in its folder, at a URL, or else by a download."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.io.files import Host, is_url, whole, with_contents


def read(place: str) -> bytes:
    steps = Host().with_file(place, whole) if is_url(place) else with_contents(place, whole)
    return bytes(run_blocking(steps))


def find(root: Any, *names: str) -> tuple[bytes, str] | None:
    """The contents and the place of the first of these files that a folder or a URL has."""
    for name in names:
        place = f"{root.rstrip('/')}/{name}" if is_url(root) else str(Path(root, name).expanduser())
        try:
            return read(place), place
        except FileNotFoundError:
            continue
    return None


def not_found(root: Any, name: str) -> RuntimeError:
    remedy = "" if is_url(root) else ". You can use download=True to download it"
    return RuntimeError(f"Dataset not found: {root} has no {name}{remedy}")


def download(urls: Iterable[str], md5: str | None) -> tuple[bytes, str]:
    """The contents and the URL of the first copy that arrives whole and has the checksum."""
    failures = []
    for url in urls:
        try:
            data = read(url)
        except (OSError, FormatError) as error:
            failures.append(str(error))
            continue
        if md5 in (None, found := hashlib.md5(data, usedforsecurity=False).hexdigest()):
            return data, url
        failures.append(f"{url} is damaged or another file: its MD5 is {found}, not {md5}")
    lines = "".join(f"\n  {failure}" for failure in failures)
    raise RuntimeError(f"No download worked; pass a folder or URL with the files as root:{lines}")


def keep(path: Path, data: bytes) -> None:
    """Write a file so that an interrupted run leaves none."""
    path = path.expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f"{path.name}.{os.urandom(4).hex()}.part")
    try:
        part.write_bytes(data)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
