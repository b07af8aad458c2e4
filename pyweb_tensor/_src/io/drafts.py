"""Writing a file so that a failure at any moment leaves the old one whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO


class Draft:
    """A temporary file that can take the place of a path, or of what that path links to.

    It has the permissions of the file that it replaces, or else those of the file `like`.
    """

    def __init__(self, path: Any, like: Path | None = None) -> None:
        self._path = path = Path(path).expanduser().resolve()
        if not path.parent.is_dir():
            raise FileNotFoundError(f"save: there is no folder {path.parent}; make it first")
        if path.exists() and not path.is_file():
            raise FileExistsError(f"save: {path} is not a plain file; name one")
        self._like = path if path.exists() else like
        self._temporary = path.with_name(f"{path.name[:50]}.{os.urandom(4).hex()}.tmp")

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        mode = 0o600 if self._like else 0o666  # Nobody else opens it before it has its permissions.
        with open(self._temporary, "xb", opener=partial(os.open, mode=mode)) as file:
            if self._like:
                _copy_permissions(self._like, self._temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())

    def commit(self) -> None:
        self._temporary.replace(self._path)

    def close(self) -> None:
        """Remove it, unless it has been committed."""
        with suppress(OSError):
            self._temporary.unlink()


def _copy_permissions(old: Path, new: Path) -> None:
    """As far as this user and this file system can: group, owner, mode and access lists."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    with suppress(OSError):
        shutil.copystat(old, new)


@contextmanager
def replacing(destination: Any, like: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes a path's place only once it is whole. An open file is used as it is."""
    if hasattr(destination, "write"):
        yield destination
        return
    with closing(Draft(destination, like)) as draft:
        with draft.writing() as file:
            yield file
        draft.commit()
